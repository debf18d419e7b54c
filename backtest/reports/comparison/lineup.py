"""The strategies of one or more runs, lined up on their common dates."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import SettingsError, unknown
from backtest.core.time.months import days_of, last_day, month_name, month_of, months_of
from backtest.core.time.spans import Frequency
from backtest.core.units import BASIS_POINT
from backtest.engine.record.run_record import size_of
from backtest.reports.comparison.alignment import NamedRuns, Runs, at_one_frequency, common_days, factors_of, opened
from backtest.reports.comparison.entrants import (
    Entrant,
    chosen,
    entrants_of,
    factor_entrant,
    matching,
    only_match,
    renamed,
    with_own_terms,
)
from backtest.reports.comparison.exposures import Exposures, by_attribute
from backtest.reports.options import CompareOptions

Performance = dict[str, Floats]  # one strategy at one size: the numeric columns of returns.parquet
_KEYS = ("date", "strategy", "top")


@dataclass(frozen=True)
class Lineup:
    """Everything that tables and figures are made from.

    Attributes:
        days: the date of each return.
        entrants: by label, in the order shown. `by_size` and the tables use the same labels.
        monthly_gross: by size and label, a daily or weekly run's returns by month.
        factors: those that alpha is measured against, on `days`. NaN where unknown.
        fits, responses: the runs' tables of these names.
        infos: each run's run.json.
    """

    days: Ints
    frequency: Frequency
    per_year: float
    entrants: dict[str, Entrant]
    by_size: dict[int | None, dict[str, Performance]]
    monthly_gross: dict[tuple[int | None, str], pd.Series]
    baseline: str | None
    factors: dict[str, Floats]
    attributes: list[Exposures]
    fits: pd.DataFrame
    responses: pd.DataFrame
    infos: dict[str, dict[str, Any]]
    labels: list[str]
    caveats: list[str]

    @cached_property
    def months(self) -> Ints:
        """The month of each return."""
        return month_of(self.days)

    @property
    def strategies(self) -> list[Entrant]:
        return [one for one in self.entrants.values() if not one.is_factor]

    @property
    def estimators(self) -> dict[str, str]:
        """By label. Strategies that share one are drawn as variants."""
        return {label: one.estimator or label for label, one in self.entrants.items()}

    @property
    def dates(self) -> str:
        return f"{month_name(self.months[0])} to {month_name(self.months[-1])}"

    @property
    def warnings(self) -> list[str]:
        """The caveats behind `labels`, which every figure carries. A label is how its caveat begins."""
        return [caveat for caveat in self.caveats if caveat.lower().startswith(tuple(self.labels))]

    @property
    def are_alike(self) -> bool:
        return len(self.peers(self.entrants)) == 1

    def name(self, label: str) -> str:
        return self.entrants[label].full_name

    def peers(self, labels: Iterable[str]) -> list[list[str]]:
        """Groups of strategies that ran on the same terms, and so may be ranked. A factor is in none."""
        groups: dict[str, list[str]] = {}
        for label in labels:
            if not self.entrants[label].is_factor:
                groups.setdefault(self.entrants[label].own_terms, []).append(label)
        return list(groups.values())


def load_lineup(
    runs: Runs, options: CompareOptions | None = None, needs_baseline: bool = False, returns_only: bool = False
) -> Lineup:
    """With `needs_baseline`, the default baseline is `ew`, or else the first strategy.

    `returns_only` leaves out exposures and networks, which can take longer to load than everything else.
    """
    options = options or CompareOptions()
    as_run = opened(runs)
    everyone = renamed(entrants_of(as_run), options.rename)
    baseline = _baseline(everyone, as_run, options.baseline) if options.baseline else None
    shown = with_own_terms(chosen(everyone, options.strategies, baseline))
    if needs_baseline and not baseline:
        baseline = next((one for one in shown if one.strategy == "ew"), shown[0])

    infos = {one.run: as_run[one.run].info for one in shown if not one.is_factor}
    if len({info["returns"] for info in infos.values()}) > 1:
        raise SettingsError("Some of these runs have raw returns and some excess returns. Import RF for all of them.")
    records = at_one_frequency({run: as_run[run] for run in infos}, options.frequency)
    first = next(iter(records.values()))
    factors = factors_of(records)
    benchmark = _factor(factors, baseline.label, first.frequency) if baseline and baseline.is_factor else None
    days = common_days(records, benchmark)
    by_size = _performances(records, shown, days)
    if benchmark is not None:
        for top, group in by_size.items():
            held = _held_free(benchmark.loc[days].to_numpy(), like=next(iter(group.values())))
            by_size[top] = {str(benchmark.name): held} | group
    run_factors = [name for name in first.info["settings"]["factors"] or () if name in factors]
    for_alpha = [_factor(factors, name, first.frequency) for name in options.factors or run_factors or factors]
    exposures, fits, responses = (
        _gathered({} if returns_only else as_run, shown, name, days, first.frequency)
        for name in ("exposures", "fits", "responses")
    )
    return Lineup(
        days=days,
        frequency=first.frequency,
        per_year=first.per_year,
        entrants={one.label: one for one in shown},
        by_size=by_size,
        monthly_gross={} if first.frequency == "monthly" else _monthly_gross(records, shown),
        baseline=baseline.label if baseline else None,
        factors={str(one.name): one.reindex(days).to_numpy() for one in for_alpha},
        attributes=by_attribute(exposures),
        fits=fits,
        responses=responses,
        infos=infos,
        labels=list(dict.fromkeys(label for record in records.values() for label in record.labels)),
        caveats=list(dict.fromkeys(caveat for record in records.values() for caveat in record.caveats)),
    )


def _baseline(entrants: list[Entrant], records: NamedRuns, name: str) -> Entrant:
    """A store that has a factor at any frequency has it by month."""
    factors = factors_of(at_one_frequency(records, "monthly"))
    if not factors and not matching(entrants, name):
        mistake = unknown("baseline", name, [one.label for one in entrants])
        raise SettingsError(f"{mistake} For a factor, run again on a store that has it and RF.")
    return only_match([*entrants, *map(factor_entrant, factors)], name, "baseline")


def _factor(factors: dict[str, pd.Series], name: str, frequency: Frequency) -> pd.Series:
    by_lower = {known.lower(): series for known, series in factors.items()}
    if name.lower() not in by_lower:
        remedy = "" if frequency == "monthly" else " A monthly factor needs --frequency monthly."
        raise SettingsError(f"{unknown(f'{frequency} factor', name, factors)}{remedy}")
    return by_lower[name.lower()]


def _performances(records: NamedRuns, shown: list[Entrant], days: Ints) -> dict[int | None, dict[str, Performance]]:
    found: dict[int | None, dict[tuple[str, str], Performance]] = {}
    for run, record in records.items():
        table = record.returns[np.isin(days_of(record.returns["date"]), days)]
        columns = {name: table[name].to_numpy(float, na_value=np.nan) for name in table if name not in _KEYS}
        for (strategy, top), rows in table.groupby(["strategy", "top"], dropna=False).indices.items():
            found.setdefault(size_of(top), {})[run, strategy] = {name: one[rows] for name, one in columns.items()}
    by_size = {
        top: {one.label: found[top][one.run, one.strategy] for one in shown if (one.run, one.strategy) in found[top]}
        for top in sorted(found, key=lambda top: top or np.inf)
    }
    return {top: group for top, group in by_size.items() if group}


def _monthly_gross(records: NamedRuns, shown: list[Entrant]) -> dict[tuple[int | None, str], pd.Series]:
    labels = {(one.run, one.strategy): one.label for one in shown}
    return {
        (top, labels[run, strategy]): table["gross"].set_axis(months_of(table["date"]))
        for run, record in records.items()
        for strategy, top, table in record.at_frequency("monthly").tracks()
        if (run, strategy) in labels
    }


def _held_free(returns: Floats, like: Performance) -> Performance:
    """A factor as if it were a strategy, with no costs and no holdings."""
    unknowns = {name: np.full(len(returns), np.nan) for name in like}
    free = {name: np.zeros(len(returns)) for name in ("cost_base", "borrow_cost")}
    return unknowns | free | {"gross": returns, "net": returns, "rf": like["rf"]}


def _gathered(records: NamedRuns, shown: list[Entrant], name: str, days: Ints, frequency: Frequency) -> pd.DataFrame:
    """One of the runs' tables by formation date, cut to the portfolios that first earn in the periods of `days`."""
    parts = []
    for run, record in records.items():
        labels = {one.strategy: one.label for one in shown if one.run == run}
        table = getattr(record, name)
        table = table[table["strategy"].isin(labels) & (table["date"] < record.returns["date"].max())]
        if len(table):
            # On the run's own calendar: a month's last trading day may come before the month's end.
            own = np.unique(days_of(record.returns["date"]))
            earning = own[own.searchsorted(days_of(table["date"]), "right")]
            earning = last_day(month_of(earning)) if frequency == "monthly" else earning
            table = table.assign(strategy=table["strategy"].map(labels), row=days.searchsorted(earning))
            parts.append(table[np.isin(earning, days)])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def net_at(performance: Performance, cost_bps: float) -> Floats:
    """Net returns of the same trades at another cost."""
    return performance["gross"] - cost_bps * BASIS_POINT * performance["cost_base"] - performance["borrow_cost"]


def cut(group: dict[str, Performance], rows: Any) -> dict[str, Performance]:
    """Each strategy on some of its rows, given as flags or as a slice."""
    return {label: {name: values[rows] for name, values in one.items()} for label, one in group.items()}


def side_by_side(group: dict[str, Performance], column: str) -> Floats:
    """(periods, strategies), with NaN for a run that lacks the column."""
    return np.column_stack([one.get(column, np.full(len(one["gross"]), np.nan)) for one in group.values()])
