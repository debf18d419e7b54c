"""The dates on which a portfolio is traded or reviewed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import SettingsError
from backtest.core.time.calendar import Calendar, month_of_day
from backtest.core.time.known import known_through, trading_days
from backtest.core.time.months import last_day, month_name, parse_month
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, Span
from backtest.core.time.trading_days import ends_month
from backtest.engine.market.timing import Timing
from backtest.engine.settings import Settings


class Stop(NamedTuple):
    """The close of a period of the ledger.

    Attributes:
        elapsed: how many of the ledger's periods are over.
        day: its label.
        known: the last day that is over, since nothing more trades before it ends. See `core/time/known.py`.
        month: the latest month that is over, whose caps and flags are known.
        trades: whether the portfolio is rebalanced.
        sells_ended: whether delisted and halted positions leave, as they do at a trade or a review. A run's last
            stop may be neither.
    """

    elapsed: int
    day: int
    known: int
    month: int
    trades: bool
    sells_ended: bool = True

    def periods_over(self, calendar: Calendar) -> int:
        """How many periods of any calendar are over at this close. Only their returns may be read."""
        return calendar.ended_by(self.known)


@dataclass(frozen=True)
class Bounds:
    """Months at whose ends the first portfolio is formed and the last return is earned."""

    first: int
    last: int


def find_bounds(timing: Timing, settings: Settings, only_month: int | None) -> Bounds:
    """With `only_month`, those of a single portfolio in place of a backtest."""
    latest = min(last_whole_month(timing.calendars["monthly"]), last_whole_month(timing.of_ledger))
    earliest = -np.iinfo(np.int32).max
    longest = ""
    for window_spec in (timing.window_spec, *timing.window_specs):
        calendar = timing.calendars[window_spec.frequency]
        is_ever_full = window_spec.periods <= len(calendar)
        filled = month_of_day(calendar.ends[window_spec.periods - 1]) if is_ever_full else latest + 1
        months_held = 1 if only_month is None else 0
        if filled + months_held > latest:
            raise SettingsError(
                f"The store has {calendar.count(len(calendar))}, too few for a window of {window_spec.periods:,}"
                f"{' and a month to hold' if months_held else ''}. Use a shorter --window."
            )
        if filled > earliest:
            earliest = filled
            longest = calendar.count(window_spec.periods)
    if only_month is not None:
        if not earliest <= only_month <= latest:
            raise SettingsError(f"--date must be from {month_name(earliest)} to {month_name(latest)}.")
        return Bounds(only_month, only_month)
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
    return Bounds(first, last)


def last_whole_month(calendar: Calendar, through: int | None = None) -> int:
    """The last month that the calendar covers to its end, or would if it stopped on the day `through`."""
    days = calendar.ends if through is None else calendar.ends[: calendar.ended_by(through)]
    month = month_of_day(days[-1])
    return month if calendar.frequency == "monthly" or ends_month(days, calendar.frequency) else month - 1


def stops_at(ledger: Calendar, elapsed: list[int]) -> list[Stop]:
    """Trades at the closes by which so many of the ledger's periods are over."""
    days = ledger.ends[np.array(elapsed, int) - 1]
    known, months = known_through(days, trading_days(ledger))
    rows = zip(elapsed, days.tolist(), known.tolist(), months.tolist(), strict=True)
    return [Stop(*row, trades=True) for row in rows]


def month_end_stops(ledger: Calendar, first: int, last: int) -> list[Stop]:
    """The last trading day of each of those months."""
    return stops_at(ledger, ledger.ends.searchsorted(last_day(np.arange(first, last + 1)), "right").tolist())


def make_schedule(ledger: Calendar, rebalance: Span, bounds: Bounds, closed_months: Ints) -> list[Stop]:
    """Every stop, from the first purchase to the end. Where trades are rarer than months, month-ends are stops too."""
    ends = month_end_stops(ledger, bounds.first, bounds.last)
    start = ends[0].elapsed
    finish = ends[-1].elapsed
    if start == finish:
        raise SettingsError(f"Nothing traded in {month_name(bounds.last)}. Choose another --start or --end.")
    if rebalance.unit in "my":
        trades = [stop.elapsed for stop in ends[:: rebalance.whole_periods(PERIODS_A_YEAR["monthly"])]]
    elif rebalance.unit == "w" and ledger.frequency == "daily":
        weeks = ledger.coarser("weekly").ends
        closes = ledger.ends.searchsorted(weeks[weeks <= ends[-1].known], "right")
        trades = [start, *closes[closes > start][rebalance.count - 1 :: rebalance.count].tolist()]
    else:
        trades = list(range(start, finish + 1, rebalance.count))
    if ledger.frequency == "monthly":  # days and weeks have no periods in a closure
        trades = _after_closures(trades, ends, closed_months)
    reviews = [stop.elapsed for stop in ends] if rebalance.years > MONTH.years else []
    return with_reviews(ledger, trades, reviews, finish)


def _after_closures(trades: list[int], ends: list[Stop], closed_months: Ints) -> list[int]:
    """After the first purchase, a trade that falls in a closed month waits for the next month-end that is open."""
    open_ends = np.array([stop.elapsed for stop in ends if stop.month not in closed_months], int)
    positions = open_ends.searchsorted(trades[1:])
    return [trades[0], *open_ends[positions[positions < len(open_ends)]].tolist()]


def with_reviews(ledger: Calendar, trades: list[int], reviews: list[int], finish: int) -> list[Stop]:
    """The stops at which so many periods are over, in order. At a review, only the positions that ended are sold."""
    trading = set(trades)
    selling = trading.union(reviews)
    stops = stops_at(ledger, sorted(selling | {finish}))
    return [stop._replace(trades=stop.elapsed in trading, sells_ended=stop.elapsed in selling) for stop in stops]
