"""Runs brought to one frequency and one set of dates."""

import logging
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd

from backtest.core.arrays import Ints
from backtest.core.errors import SettingsError
from backtest.core.factor_names import RISK_FREE
from backtest.core.time.months import days_of, first_day, last_day, month_name, month_of
from backtest.core.time.spans import Frequency
from backtest.engine.record.run_record import RunRecord
from backtest.reports.comparison.names import listed

log = logging.getLogger("backtest")

Run = RunRecord | str | Path
Runs = Run | Iterable[Run] | Mapping[str, Run]
NamedRuns = dict[str, RunRecord]


def by_name(runs: Runs) -> dict[str, Run]:
    """A run without a name gets that of its folder, and a number where two would share it."""
    if runs is None:  # the converter of arguments reads it as an empty list
        return {}
    if isinstance(runs, Mapping):
        return {str(name): run for name, run in runs.items()}
    given = [runs] if isinstance(runs, RunRecord | str | Path) else list(runs)
    names = ["run" if isinstance(run, RunRecord) else Path(run).resolve().name for run in given]
    names = [f"{name}-{at}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]
    return dict(zip(names, given, strict=True))


def folders_among(runs: Mapping[str, Run]) -> list[str | Path]:
    """The runs that were given as paths."""
    return [run for run in runs.values() if not isinstance(run, RunRecord)]


def opened(runs: Runs) -> NamedRuns:
    """Each run's record, by its name."""
    records = {name: run if isinstance(run, RunRecord) else RunRecord.open(run) for name, run in by_name(runs).items()}
    if not records:
        raise SettingsError("Name at least one run.")
    return records


def at_one_frequency(records: NamedRuns, asked: Frequency | None) -> NamedRuns:
    """Runs of different frequencies or calendars meet on their monthly returns, so that no return is dropped."""
    own = list(dict.fromkeys(record.frequency for record in records.values()))
    if asked != "monthly":
        if asked and own != [asked]:
            other = next(one for one in own if one != asked)
            raise SettingsError(
                f"A {other} run has no {asked} returns. "
                f"Use --frequency monthly, or run it again with --frequency {asked}."
            )
        if len(own) > 1:
            log.info(f"These runs are {listed(list(own))}, so they are compared on their monthly returns.")
        elif _share_a_calendar(records):
            return records
        elif asked:
            raise SettingsError("These runs trade on different days. Compare them with --frequency monthly, or --pool.")
        else:
            log.info("These runs trade on different days, so they are compared on their monthly returns.")
    return {name: record.at_frequency("monthly") for name, record in records.items()}


def days_of_run(record: RunRecord) -> Ints:
    """The dates of its returns."""
    return np.unique(days_of(record.returns["date"]))


def _share_a_calendar(records: NamedRuns) -> bool:
    """Whether they have the same dates in the months that they all cover, and the same number a year."""
    calendars = [days_of_run(record) for record in records.values()]
    first = first_day(month_of(np.array([one[0] for one in calendars])).max())
    last = last_day(month_of(np.array([one[-1] for one in calendars])).min())
    shared = [one[(one >= first) & (one <= last)] for one in calendars]
    is_one_year = len({record.per_year for record in records.values()}) == 1
    return is_one_year and all(np.array_equal(one, shared[0]) for one in shared)


def common_days(records: NamedRuns, benchmark: pd.Series | None) -> Ints:
    """The dates of the returns that all runs have, and the benchmark too."""
    days: Ints = reduce(np.intersect1d, map(days_of_run, records.values()))
    if not len(days):
        raise SettingsError("These runs have no month in common. For runs of different markets, use --pool.")
    is_cut = len(records) > 1
    if benchmark is not None:
        known = np.isin(days, benchmark.dropna().index)
        if not known.any() or np.any(np.diff(np.flatnonzero(known)) > 1):
            raise SettingsError(
                f"{benchmark.name} has no return on {np.count_nonzero(~known):,} of the run's {len(days):,} dates. "
                "Import the whole factor and run again, or choose another --baseline."
            )
        days = days[known]
        is_cut = is_cut or not known.all()
    if is_cut:
        months = np.unique(month_of(days))
        log.info(f"Comparing on the {len(months)} common months, {month_name(months[0])} to {month_name(months[-1])}.")
    return days


def factors_of(records: NamedRuns) -> dict[str, pd.Series]:
    """Each factor by day number, from the first run that has it. Raw returns cannot be set against factors."""
    factors: dict[str, pd.Series] = {}
    for record in records.values():
        if record.info["returns"] == "excess":
            table = record.factors.drop(columns=RISK_FREE, errors="ignore").dropna(axis="columns", how="all")
            for name in table:
                factors.setdefault(str(name), table[name].set_axis(days_of(table.index)))
    return factors
