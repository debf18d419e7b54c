"""The strategies of one or more runs, lined up on their common dates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import SettingsError, unknown
from backtest.core.time.months import days_of, month_of, months_of
from backtest.core.time.spans import Frequency
from backtest.core.units import BASIS_POINT
from backtest.engine.record.run_record import size_of
from backtest.reports.comparison.alignment import NamedRuns, Runs, at_one_frequency, common_days, factors_of, opened
from backtest.reports.comparison.details import Details, load_details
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
from backtest.reports.comparison.periods import Period, Timeline
from backtest.reports.comparison.terms import CHECKSUM_NOTE, differences
from backtest.reports.options import CompareOptions
from backtest.reports.statistics.blocks import block_length

Performance = dict[str, Floats]  # one strategy at one size: the numeric columns of returns.parquet
BASES = {"gross": "", "net": "_net"}  # a column of returns, and the suffix of what is measured on it
_KEYS = ("date", "strategy", "top")


@dataclass(frozen=True)
class Lineup:
    """Everything that tables and figures are made from.

    Attributes:
        options: what the user asked for.
        timeline: the date of each return, and what is excluded.
        entrants: by label, in the order shown. `by_size` and the tables use the same labels.
        by_size: each entrant's returns on `days`, in decimals. The size None is all eligible assets.
        monthly_gross: by size and label, a daily or weekly run's returns by month.
        factors: for each run, those that its alpha is measured against, on `days`. NaN where unknown.
        details: the runs' other tables.
        infos: each run's run.json.
        caveat_labels: the gravest of the `caveats` in a word or two, such as 'raw returns'.
    """

    options: CompareOptions
    timeline: Timeline
    per_year: float
    entrants: dict[str, Entrant]
    by_size: dict[int | None, dict[str, Performance]]
    monthly_gross: dict[tuple[int | None, str], pd.Series]
    baseline: str | None
    factors: dict[str, dict[str, Floats]]
    details: Details
    infos: dict[str, dict[str, Any]]
    caveat_labels: list[str]
    caveats: list[str]

    @property
    def days(self) -> Ints:
        """The date of each return."""
        return self.timeline.days

    @property
    def frequency(self) -> Frequency:
        return self.timeline.frequency

    @cached_property
    def months(self) -> Ints:
        """The month of each return."""
        return month_of(self.days)

    @cached_property
    def whole(self) -> Period:
        """Every return that is not excluded."""
        return self.timeline.whole

    @property
    def factor_names(self) -> list[str]:
        return list(dict.fromkeys(name for factors in self.factors.values() for name in factors))

    def block(self, period: Period) -> int:
        """The length of the bootstrap's blocks, in months."""
        return self.options.block or block_length(period.months)

    @property
    def strategies(self) -> list[Entrant]:
        return [one for one in self.entrants.values() if not one.is_factor]

    @property
    def estimators(self) -> dict[str, str]:
        """By label. Strategies that share one are drawn as variants."""
        return {label: one.estimator or label for label, one in self.entrants.items()}

    @property
    def warnings(self) -> list[str]:
        """The caveats behind `caveat_labels`, which every figure carries. A label is how its caveat begins."""
        return [caveat for caveat in self.caveats if caveat.lower().startswith(tuple(self.caveat_labels))]

    @property
    def terms_by_run(self) -> list[str]:
        """A sentence for each run whose name stands for its terms, and the meaning of any checksum among them."""
        terms = {one.run: one.own_terms for one in self.strategies if one.is_named_by_run}
        sentences = [f"Run {run}: {own}." for run, own in terms.items()]
        if "data" in differences([one.terms for one in self.strategies]):
            sentences.append(CHECKSUM_NOTE)
        return sentences

    @property
    def footnotes(self) -> list[str]:
        """What a figure must say wherever it is shown."""
        return [*self.terms_by_run, *self.warnings]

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

    `returns_only` leaves out the `Details`, which can take longer to load than everything else.
    """
    options = options or CompareOptions()
    as_run = opened(runs)
    everyone = renamed(entrants_of(as_run), options.rename)
    baseline = _baseline(everyone, as_run, options.baseline) if options.baseline else None
    shown = with_own_terms(chosen(everyone, options.strategies, baseline))
    if needs_baseline and not baseline:
        baseline = default_baseline(shown)

    as_run = {one.run: as_run[one.run] for one in shown if not one.is_factor}
    if len({record.info["returns"] for record in as_run.values()}) > 1:
        raise SettingsError(
            "Some of these runs have raw returns and some excess returns. "
            "Import RF for all of them or, for runs of different markets, use --pool."
        )
    records = at_one_frequency(as_run, options.frequency)
    first = next(iter(records.values()))
    benchmark = None
    if baseline and baseline.is_factor:
        benchmark = _factor(factors_of(records), baseline.label, first.frequency)
    days = common_days(records, benchmark)
    timeline = Timeline(days, first.frequency).without(options.exclude)
    by_size = _performances(records, shown, days)
    if benchmark is not None:
        for top, group in by_size.items():
            held = _held_free(benchmark.loc[days].to_numpy(), like=next(iter(group.values())))
            by_size[top] = {str(benchmark.name): held} | group
    return Lineup(
        options=options,
        timeline=timeline,
        per_year=first.per_year,
        entrants={one.label: one for one in shown},
        by_size=by_size,
        monthly_gross={} if first.frequency == "monthly" else _monthly_gross(records, shown),
        baseline=baseline.label if baseline else None,
        factors=_factors_for_alpha(records, options.factors, timeline),
        details=load_details({} if returns_only else as_run, shown, timeline),
        infos={run: record.info for run, record in as_run.items()},
        caveat_labels=list(dict.fromkeys(label for record in records.values() for label in record.labels)),
        caveats=list(dict.fromkeys(caveat for record in records.values() for caveat in record.caveats)),
    )


def default_baseline(entrants: list[Entrant]) -> Entrant:
    """`ew`, or else the first."""
    return next((one for one in entrants if one.strategy == "ew"), entrants[0])


def _factors_for_alpha(records: NamedRuns, asked: Sequence[str], timeline: Timeline) -> dict[str, dict[str, Floats]]:
    """Each run is set against the factors of its own data: two markets' factors may share a name."""
    everyones = factors_of(records)
    first_run_used = next(iter(records.values())).info["settings"]["factors"] or ()
    by_default = [name for name in first_run_used if name in everyones] or list(everyones)
    names = [str(_factor(everyones, name, timeline.frequency).name) for name in asked or by_default]
    found = {}
    for run, record in records.items():
        same_data = {name: one for name, one in records.items() if one.info["data_hash"] == record.info["data_hash"]}
        own = factors_of(same_data)
        found[run] = {name: own[name].reindex(timeline.days).to_numpy() for name in names if name in own}
    return found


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
    by_size = {}
    for top in sorted(found, key=lambda top: top or np.inf):
        present = [one for one in shown if (one.run, one.strategy) in found[top]]
        if present:
            by_size[top] = {one.label: found[top][one.run, one.strategy] for one in present}
    return by_size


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


def net_at(performance: Performance, cost_bps: float) -> Floats:
    """(T,) net returns of the same trades at another cost, in basis points of each trade."""
    return performance["gross"] - cost_bps * BASIS_POINT * performance["cost_base"] - performance["borrow_cost"]


def cut(group: dict[str, Performance], rows: Any) -> dict[str, Performance]:
    """Each strategy on some of its rows, given as flags or as a slice."""
    return {label: {name: values[rows] for name, values in one.items()} for label, one in group.items()}


def side_by_side(group: dict[str, Performance], column: str) -> Floats:
    """(periods, strategies), with NaN for a run that lacks the column."""
    return np.column_stack([one.get(column, np.full(len(one["gross"]), np.nan)) for one in group.values()])
