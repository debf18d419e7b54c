"""The runs' tables other than their returns, cut to the dates of a lineup."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from backtest.core.time.months import days_of, last_day, month_of
from backtest.engine.record.run_record import size_of
from backtest.reports.comparison.alignment import NamedRuns, days_of_run
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.exposures import Exposures, by_attribute
from backtest.reports.comparison.periods import Timeline

ByStrategy = dict[tuple[int | None, str], pd.DataFrame]  # by size and label


@dataclass(frozen=True)
class Details:
    """Each table has the lineup's labels in `strategy`, and in `row` the lineup's return that it belongs to.

    A table is empty where the runs did not save it.
    """

    attributes: list[Exposures]
    fits: pd.DataFrame
    responses: pd.DataFrame
    choices: ByStrategy
    movers: ByStrategy
    risk_forecasts: pd.DataFrame


def load_details(records: NamedRuns, shown: list[Entrant], timeline: Timeline) -> Details:
    """From the runs at their own frequencies."""

    def gathered(name: str, dated: Literal["at the trade", "when earned"]) -> pd.DataFrame:
        return _gathered(records, shown, timeline, name, is_at_trade=dated == "at the trade")

    return Details(
        attributes=by_attribute(gathered("exposures", "at the trade")),
        fits=gathered("fits", "at the trade"),
        responses=gathered("responses", "at the trade"),
        choices=_by_strategy(gathered("choices", "at the trade")),
        movers=_by_strategy(gathered("movers", "when earned")),
        risk_forecasts=gathered("risk_forecasts", "when earned"),
    )


def _gathered(
    records: NamedRuns, shown: list[Entrant], timeline: Timeline, name: str, is_at_trade: bool
) -> pd.DataFrame:
    """What is dated at a trade belongs to the first return that the portfolio earned."""
    kept_days = timeline.days[timeline.whole.inside]
    parts = []
    for run, record in records.items():
        labels = {one.strategy: one.label for one in shown if one.run == run}
        table = getattr(record, name)
        if table.empty:
            continue
        # On the run's own calendar: a month's last trading day may come before the month's end.
        own = days_of_run(record)
        dates = days_of(table["date"])
        position = own.searchsorted(dates, "right" if is_at_trade else "left")
        earned = own[np.minimum(position, len(own) - 1)]
        if timeline.frequency == "monthly":
            earned = last_day(month_of(earned if is_at_trade else dates))
        is_kept = (position < len(own)) & np.isin(earned, kept_days) & table["strategy"].isin(labels).to_numpy()
        table = table[is_kept]
        rows = timeline.days.searchsorted(earned[is_kept])
        parts.append(table.assign(strategy=table["strategy"].map(labels), row=rows))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _by_strategy(table: pd.DataFrame) -> ByStrategy:
    if table.empty:
        return {}
    groups = table.groupby(["top", "strategy"], dropna=False, sort=False)
    return {(size_of(top), str(label)): rows for (top, label), rows in groups}
