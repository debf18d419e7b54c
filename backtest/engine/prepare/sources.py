"""What a run with combinations needs beyond its own strategies and dates: their members, and a track record.

The record is of portfolios formed at month-ends, whatever the run's own trades are. It reaches back from the first
trade as far as any combination remembers, so a date's choice does not depend on where the run starts.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from backtest.core.errors import SettingsError
from backtest.core.time.calendar import month_of_day
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, Frequency
from backtest.engine.job import ForecastSources, Job, RecordMonth
from backtest.engine.market.schedule import Bounds, Stop, month_end_stops
from backtest.engine.market.timing import Timing, WindowSpec
from backtest.engine.market.universe import Formation, Selection, Universe
from backtest.engine.settings import Settings
from backtest.strategies.estimators.combined.shares import MEMORY, least_record
from backtest.strategies.naming import with_members_for
from backtest.strategies.registry import DataAtHand
from backtest.strategies.strategy import Strategy

if TYPE_CHECKING:  # workers load this module, and need no pandas
    from backtest.data.panel import Panel

_LEAST_ASSETS = 2  # with one, all members hold the same

Record = list[tuple[Formation, Stop]]  # each month's formation, and the month's end


def with_auto_members(strategies: list[Strategy], panel: "Panel", settings: Settings) -> list[Strategy]:
    """The strategies, with `auto`'s members chosen for this store."""
    return [
        with_members_for(one, DataAtHand(one.frequency or settings.run_frequency, panel.has_daily))
        for one in strategies
    ]


def with_members(strategies: list[Strategy]) -> list[Strategy]:
    """The strategies, followed by the members of each in turn."""
    return [*strategies, *(member for strategy in strategies for member in strategy.members)]


def without_members(timing: Timing, strategies: list[Strategy]) -> Timing:
    """From the timing of `with_members(strategies)`. A member's long window does not delay the run."""
    return replace(timing, window_specs=timing.window_specs[: len(strategies)])


def record_frequency(strategy: Strategy, timing: Timing) -> Frequency:
    """Of a combination's record: the run's, or any finer one that a member reads, since more returns tell more."""
    own = timing.window_spec.frequency
    read = {own, *(member.frequency or own for member in strategy.members)}
    if any(member.reads_every_frequency for member in strategy.members) and "daily" in timing.calendars:
        read.add("daily")
    return max(read, key=PERIODS_A_YEAR.__getitem__)


def months_remembered(strategy: Strategy, timing: Timing) -> int:
    """The length of a combination's record. One that could never count is refused, since nothing would be chosen."""
    frequency = record_frequency(strategy, timing)
    memory = strategy.arguments.get("memory") or MEMORY[frequency]
    months = memory.whole_periods(PERIODS_A_YEAR["monthly"])
    per_year = PERIODS_A_YEAR[frequency]
    least = math.ceil(least_record(per_year) / MONTH.periods(per_year))
    if months < least:
        raise SettingsError(
            f"{strategy.label} would never choose: its memory is {memory.words}, and a record of {frequency} returns "
            f"counts only from {least} months. Use memory={least}m or more."
        )
    return months


def record_bounds(strategies: list[Strategy], timing: Timing, bounds: Bounds) -> Bounds:
    """The run's bounds, begun as much earlier as the record needs and the run's window allows."""
    remembered = [months_remembered(one, timing) for one in strategies if one.is_combination]
    if not remembered:
        return bounds
    window_is_full = month_of_day(timing.of_run.ends[timing.window_spec.periods - 1])
    return replace(bounds, first=min(bounds.first, max(bounds.first - max(remembered), window_is_full)))


def select_record(selection: Selection, strategies: list[Strategy], timing: Timing, universe: Universe) -> Record:
    """The months that begin before the last trade. Without combinations there are none."""
    if not any(one.is_combination for one in strategies):
        return []
    last_trade = universe.formations[-1].stop
    first_month = record_bounds(strategies, timing, universe.bounds).first
    ends = month_end_stops(timing.of_ledger, first_month, month_of_day(last_trade.day))
    trades = {formation.stop.day: formation for formation in universe.formations}
    return [
        (trades.get(start.day) or selection.formation(start, end), end)
        for start, end in pairwise(ends)
        if start.day < last_trade.day
    ]


def with_record(universe: Universe, record: Record) -> Universe:
    """The run's universe, and the record's formations among its own in order of date."""
    by_day = {one.stop.day: one for one, _ in record if len(one.assets) >= _LEAST_ASSETS}
    by_day |= {one.stop.day: one for one in universe.formations}
    return replace(universe, formations=[by_day[day] for day in sorted(by_day)])


def with_sources(job: Job, timing: Timing, record: Record) -> Job:
    """The job, with the sources of its forecasts if it has combinations. `timing` is that of `with_members`."""
    if not any(one.is_combination for one in job.strategies):
        return job
    numbers: dict[object, int] = {}  # by what decides a forecast
    distinct: list[tuple[Strategy, WindowSpec]] = []
    number_of = {}  # by position in `with_members`
    for position, strategy in enumerate(with_members(job.strategies)):
        if not strategy.is_combination:
            identity = strategy.fingerprint, timing.window_specs[position]
            if identity not in numbers:
                numbers[identity] = len(distinct)
                distinct.append((strategy, timing.window_specs[position]))
            number_of[position] = numbers[identity]

    members = iter(range(len(job.strategies), len(timing.window_specs)))
    sources = [
        tuple(number_of[next(members)] for _ in strategy.members) if strategy.is_combination else (number_of[position],)
        for position, strategy in enumerate(job.strategies)
    ]
    universe = with_record(job.universe, record)
    index_of = {formation.stop.day: index for index, formation in enumerate(universe.formations)}
    forecasting = replace(
        job,
        strategies=[strategy for strategy, _ in distinct],
        timing=replace(timing, window_specs=[window_spec for _, window_spec in distinct]),
        universe=universe,
    )
    months = [
        RecordMonth(index_of[one.stop.day] if len(one.assets) >= _LEAST_ASSETS else None, one.stop.day, end.day)
        for one, end in record
    ]
    trades = [index_of[formation.stop.day] for formation in job.universe.formations]
    return replace(job, sources=ForecastSources(forecasting, trades, sources, months))
