"""The periods that returns are measured over."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import counted
from backtest.core.time.months import day_name, last_day, month_name, month_of
from backtest.core.time.spans import PERIOD_NAMES, PERIODS_A_YEAR, Frequency, Span

DAYS_A_WEEK = 7
EVERY_DAY_A_YEAR = 365
MEAN_YEAR = 365.25  # days
ORDINARY_CLOSURE = 12  # days from one close to the next, at most: a week of holidays, with a long weekend at each end
LONGEST_CLOSURE = 4  # whole months, as in New York in 1914. Anything longer is a hole in the data.
_FRIDAY = 1  # day numbers, modulo 7
_SUNDAY = 3
_EVERY_DAY_SHARE = 0.9  # of all dates; six-day markets trade on at most 0.86
_WORKING_WEEK = 5  # days
_FEWEST_LONG_WEEKS = 4  # a market of five days a week holds a special session now and then
_LONG_WEEK_SHARE = 0.2  # of all weeks, for the same reason


@dataclass(frozen=True, eq=False)
class Calendar:
    """Consecutive periods, numbered from 0.

    Attributes:
        ends: the day by whose close each period is over.
        dates: the day that each is dated: a month's last day, a week's last trading day, or the day itself.
    """

    frequency: Frequency
    per_year: float
    ends: Ints
    dates: Ints

    @classmethod
    def of_months(cls, first: int, last: int) -> Self:
        """Months `first` to `last`, both included."""
        ends = last_day(np.arange(first, last + 1))
        return cls("monthly", PERIODS_A_YEAR["monthly"], ends, ends)

    @classmethod
    def of_days(cls, days: Ints, frequency: Frequency = "daily") -> Self:
        """From the sorted, distinct dates of daily or weekly data."""
        per_year = days_a_year(days) if frequency == "daily" else PERIODS_A_YEAR[frequency]
        return cls(frequency, per_year, days, days)

    @property
    def trades_every_day(self) -> bool:
        return self.per_year == EVERY_DAY_A_YEAR

    def coarser(self, frequency: Frequency) -> "Calendar":
        """The weeks or months of these periods. A week ends on Friday, or on Sunday where every day trades."""
        if frequency == self.frequency:
            return self
        if frequency == "monthly":
            first, last = month_of(self.ends[[0, -1]]).tolist()
            return self.of_months(first, last)
        weekday = _SUNDAY if self.trades_every_day else _FRIDAY
        ends = np.unique(self.ends + (weekday - self.ends) % DAYS_A_WEEK)
        dates = self.dates[np.searchsorted(self.ends, ends, "right") - 1]
        return Calendar("weekly", PERIODS_A_YEAR["weekly"], ends, dates)

    def __len__(self) -> int:
        return len(self.ends)

    def ended_by(self, day: int) -> int:
        """How many periods are over by the close of `day`."""
        return int(self.ends.searchsorted(day, "right"))

    @property
    def opens_after(self) -> int:
        """The last day before the first period."""
        if self.frequency == "monthly":
            return int(last_day(month_of_day(self.ends[0]) - 1))
        return int(self.ends[0]) - (1 if self.frequency == "daily" else DAYS_A_WEEK)

    def periods_of(self, days: Ints) -> Ints:
        """The period in which each day falls, by table look-up: a search is slow on millions of rows."""
        if not len(days):
            return np.zeros(0, "int32")
        low = int(days.min())
        return self.ends.searchsorted(np.arange(low, int(days.max()) + 1)).astype("int32")[days - low]

    def periods(self, span: Span) -> int:
        """The nearest whole number of these periods to a span, and at least 1."""
        return span.whole_periods(self.per_year)

    def name(self, day: int) -> str:
        """A date as users of this frequency write it."""
        return period_name(day, self.frequency)

    def count(self, periods: int) -> str:
        """Such as '1,260 days'."""
        return counted(periods, PERIOD_NAMES[self.frequency])


def days_a_year(days: Ints) -> int:
    """How many trading days a year has, from (n,) sorted, distinct ones.

    By convention it is 252 for a week of five days, and 365 for one of seven. In between there is no convention, so the
    days are counted, leaving out any long closure.
    """
    ordinary = PERIODS_A_YEAR["daily"]
    if len(days) <= DAYS_A_WEEK:
        return ordinary
    days_by_week = np.bincount((days - days[0]) // DAYS_A_WEEK)
    long_weeks = np.count_nonzero(days_by_week > _WORKING_WEEK)
    if long_weeks and len(days) > _EVERY_DAY_SHARE * (days[-1] - days[0]):
        return EVERY_DAY_A_YEAR
    if long_weeks < max(_FEWEST_LONG_WEEKS, _LONG_WEEK_SHARE * len(days_by_week)):
        return ordinary
    steps = np.diff(days)
    counted = round(MEAN_YEAR / steps[steps <= ORDINARY_CLOSURE].mean())
    return max(counted, ordinary)


def month_of_day(day: int) -> int:
    """The number of the month that one day falls in."""
    return int(np.datetime64(int(day), "D").astype("datetime64[M]").astype(int))


def year_of(day: int) -> int:
    """Such as 1996."""
    return np.datetime64(int(day), "D").item().year


def timestamps(days: Ints) -> np.ndarray:
    """Day numbers as the result files hold them."""
    return days.astype("datetime64[D]").astype("datetime64[us]")


def period_name(day: int, frequency: Frequency) -> str:
    """'YYYY-MM' for the month that holds the day, or 'YYYY-MM-DD' for the week or day that ends on it."""
    return month_name(month_of_day(day)) if frequency == "monthly" else day_name(day)
