"""What `weights` and `risk` share: the job of one date, and a portfolio's figures by group."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Ints
from backtest.core.errors import DataError
from backtest.core.factor_names import RISK_FREE
from backtest.core.time.calendar import timestamps
from backtest.core.time.months import day_name, last_day, month_name, parse_day, parse_month
from backtest.data.panel import Panel
from backtest.engine.job import Job
from backtest.engine.market.returns import MissingFactors
from backtest.engine.market.timing import frequencies_of
from backtest.engine.prepare.preparation import Prepared, name_strategies, prepare
from backtest.engine.record.exposures import UNKNOWN_GROUP
from backtest.engine.record.run_record import bias_labels
from backtest.engine.settings import Execution, Settings

log = logging.getLogger("backtest")

_MOST_GROUPS = 50  # an attribute with more is no summary
_LONG_WEEKEND = 3  # days by which a month's last close may come before its end


def prepare_at(
    panel: Panel, strategy: Any, settings: Settings, execution: Execution, date: str | None, held: Ints | None = None
) -> tuple[Panel, Prepared]:
    """The job of one date, by default the end of the data, and the panel that it reads.

    Factor files lag prices. Strategies that can do without them then get a panel that has none, and see raw returns.

    Args:
        held: sorted codes of the assets to forecast, in place of the universe.
    """
    day = _day_of(date, panel, settings)
    try:
        return panel, prepare(panel, strategy, execution.plugins, settings, day, held)
    except MissingFactors as error:
        named = name_strategies(strategy, execution.plugins, settings)
        needs_factors = any("factors" in one.estimator.needs for top in named for one in (top, *top.members))
        if needs_factors or error.last_known is None:
            latest = "" if error.last_known is None else f", or use --date {month_name(error.last_known)}"
            raise DataError(f"{error.lack}, which this window needs. Import factors that cover it{latest}.") from None
        log.info(f"{error.lack}, so the estimate uses no factors, and returns that are not in excess of {RISK_FREE}.")
    bare = replace(panel, factors=panel.factors[[]], fine_factors=panel.fine_factors[[]])
    return bare, prepare(bare, strategy, execution.plugins, replace(settings, factors=None), day, held)


def _day_of(date: str | None, panel: Panel, settings: Settings) -> int:
    """A month means its end. So does a day, unless the portfolio is formed on days or weeks."""
    if date is None:
        return int(last_day(panel.last_month))
    frequency = settings.frequency or frequencies_of(panel)[0]
    is_by_month = frequency == "monthly" and settings.rebalance.unit in "my"
    if not is_by_month:
        return parse_day(date)
    month_end = int(last_day(parse_month(date)))
    if month_end - parse_day(date) > _LONG_WEEKEND:
        log.info(f"Monthly returns end at month-ends, so this is as of {day_name(month_end)}, and not of {date}.")
    return month_end


def codes_of(job: Job, names: pd.Index) -> Ints:
    """The store's codes for its identifiers."""
    return job.market.names.searchsorted(names.to_numpy(object))


def add_date_and_caveat(table: pd.DataFrame, job: Job, panel: Panel) -> None:
    """In place: the job's date as the first column and, if the data has any, its caveats as the last."""
    table.insert(0, "date", timestamps(np.array([job.universe.stops[0].day]))[0])
    caveats = bias_labels(panel.provenance.caveats)
    if caveats:
        table["caveat"] = "; ".join(caveats)


def with_row_names(matrix: pd.DataFrame) -> pd.DataFrame:
    """A covariance as it is saved. The first column is headed 'asset', unless an asset has that name."""
    heading = "asset"
    while heading in matrix.columns:
        heading += "_"
    return matrix.rename_axis(heading).reset_index()


def groups_of(job: Job, table: pd.DataFrame, most: int = _MOST_GROUPS) -> dict[str, dict[str, dict[str, float]]]:
    """The sums of a table of numbers by asset: by text attribute of up to `most` groups, by group, by column."""
    groups = {}
    for name, values in job.market.attributes_at(job.universe.stops[0], codes_of(job, table.index)).items():
        if job.market.attributes.is_text(name) and len(set(values)) <= most:
            labels = pd.Series(values, table.index).fillna(UNKNOWN_GROUP)
            groups[name] = table.groupby(labels).sum(min_count=1).to_dict("index")
    return groups
