"""The dates on which a portfolio is traded or reviewed."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from backtest.core.errors import DataError, SettingsError
from backtest.core.time.calendar import DAYS_A_WEEK, Calendar, month_of_day
from backtest.core.time.months import day_name, last_day, month_name, month_of, parse_month
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, Span
from backtest.engine.market.timing import Timing
from backtest.engine.settings import Settings

LONGEST_CLOSURE = 12  # days without trading; more is a hole in the data


class Stop(NamedTuple):
    """The close of a period of the ledger.

    Attributes:
        elapsed: how many of the ledger's periods are over.
        day: its date.
        known: the last day whose data is in hand: a weekend that ends a month or week adds nothing new.
        month: the latest month that is over, whose caps and flags are known.
        trades: whether the portfolio is rebalanced. If not, only positions that ended are sold.
    """

    elapsed: int
    day: int
    known: int
    month: int
    trades: bool

    def periods_over(self, calendar: Calendar) -> int:
        """How many periods of any calendar are over at this close. Only their returns may be read."""
        return calendar.ended_by(self.known)


@dataclass(frozen=True)
class Bounds:
    """Months at whose ends the first portfolio is formed, the last return is earned, and the data ends."""

    first: int
    last: int
    latest: int


def find_bounds(timing: Timing, settings: Settings, only_month: int | None) -> Bounds:
    """With `only_month`, those of a single portfolio in place of a backtest."""
    latest = min(_last_month(timing.calendars["monthly"]), _last_month(timing.of_ledger))
    earliest = -np.iinfo(np.int32).max
    longest = ""
    for window_spec in (timing.window_spec, *timing.window_specs):
        calendar = timing.calendars[window_spec.frequency]
        filled = (
            month_of_day(calendar.ends[window_spec.periods - 1]) if window_spec.periods <= len(calendar) else latest + 1
        )
        if filled + (only_month is None) > latest:
            raise SettingsError(
                f"The store has {calendar.count(len(calendar))}, too few for a window of {window_spec.periods:,}"
                f"{' and a month to hold' if only_month is None else ''}. Use a shorter --window."
            )
        if filled > earliest:
            earliest = filled
            longest = calendar.count(window_spec.periods)
    if only_month is not None:
        if not earliest <= only_month <= latest:
            raise SettingsError(f"--date must be from {month_name(earliest)} to {month_name(latest)}.")
        return Bounds(only_month, only_month, only_month)
    first = earliest if settings.start is None else parse_month(settings.start) - 1
    last = latest if settings.end is None else parse_month(settings.end)
    if settings.start and settings.end and first >= last:
        raise SettingsError(f"--start {settings.start} is after --end {settings.end}.")
    for option, month in (("--start", first + 1), ("--end", last)):
        if not earliest < month <= latest:
            raise SettingsError(
                f"{option} {month_name(month)} is outside the months that can be tested with a window of "
                f"{longest}: {month_name(earliest + 1)} to {month_name(latest)}."
            )
    return Bounds(first, last, latest)


def _last_month(calendar: Calendar) -> int:
    """The last that the calendar covers to its end."""
    month = month_of_day(calendar.ends[-1])
    return month if last_day(month) - calendar.ends[-1] < DAYS_A_WEEK else month - 1


def stops_at(ledger: Calendar, elapsed: list[int]) -> list[Stop]:
    counts = np.array(elapsed)
    days = ledger.ends[counts - 1]
    months = month_of(days)
    following = ledger.ends[np.minimum(counts, len(ledger) - 1)]
    known = np.where(counts < len(ledger), np.minimum(following - 1, last_day(months)), last_day(months))
    over = np.where(known == last_day(months), months, months - 1)
    return list(map(Stop, elapsed, days.tolist(), known.tolist(), over.tolist(), repeat(True)))


def month_ends(ledger: Calendar, first: int, last: int) -> list[Stop]:
    """The last trading day of each of those months."""
    return stops_at(ledger, ledger.ends.searchsorted(last_day(np.arange(first, last + 1)), "right").tolist())


def make_schedule(ledger: Calendar, rebalance: Span, bounds: Bounds) -> list[Stop]:
    """Every stop, from the first purchase to the end. Where trades are rarer than months, month-ends are stops too."""
    ends = month_ends(ledger, bounds.first, bounds.last)
    start = ends[0].elapsed
    finish = ends[-1].elapsed
    if rebalance.unit in "my":
        trades = [stop.elapsed for stop in ends[:: rebalance.whole_periods(PERIODS_A_YEAR["monthly"])]]
    elif rebalance.unit == "w" and ledger.frequency == "daily":
        weeks = ledger.coarser("weekly").ends
        closes = ledger.ends.searchsorted(weeks[weeks <= ends[-1].known], "right")
        trades = [start, *closes[closes > start][rebalance.count - 1 :: rebalance.count].tolist()]
    else:
        trades = list(range(start, finish + 1, rebalance.count))
    reviews = {stop.elapsed for stop in ends} if rebalance.years > MONTH.years else {finish}
    is_trade = set(trades)
    return [stop._replace(trades=stop.elapsed in is_trade) for stop in stops_at(ledger, sorted(is_trade | reviews))]


def check_no_holes(calendar: Calendar, after: int, through: int, asker: str) -> None:
    """Refuse daily or weekly data that stops for a while, or for good, between two days."""
    begun = max(calendar.ended_by(after) - 1, 0)
    days = np.append(calendar.ends[begun : calendar.ended_by(through)], through)
    holes = np.flatnonzero(np.diff(days) > LONGEST_CLOSURE + (DAYS_A_WEEK if calendar.frequency == "weekly" else 0))
    if len(holes):
        stopped = int(days[holes[0]])
        whole = _last_month(replace(calendar, ends=np.array([stopped])))
        raise DataError(
            f"{asker} needs {calendar.frequency} returns, and they stop after {day_name(stopped)}. "
            f"Import the later ones, or end at {month_name(whole)} with --end (--date for weights)."
        )
