"""How often dates come, and whether they cover their first and last months."""

from typing import Literal

import numpy as np
from dateutil.easter import easter

from backtest.core.arrays import Ints
from backtest.core.time.calendar import DAYS_A_WEEK, Calendar, year_of
from backtest.core.time.months import first_day, last_day, month_of
from backtest.core.time.spans import Frequency

MONDAY = 0
THURSDAY = 3
FRIDAY = 4
SATURDAY = 5
SUNDAY = 6
_LONGEST_HOLIDAY = 3  # weekdays at the end of a month. More are taken for missing data.
_SHORTEST_WEEK = 5  # days from one weekly date to the next: a weekend with a holiday makes a step of 4
_LONGEST_WEEK = 10  # a holiday may move a weekly date by up to three days
_FEWEST_WEEKS = 3  # fewer steps of about a week may be the stubs of months


def frequency_of(steps: Ints) -> Frequency | None:
    """From the (n,) steps in days between one series' dates. None if there is no step."""
    steps = steps[steps > 0]
    if not len(steps):
        return None
    typical = np.median(steps)
    if typical < _SHORTEST_WEEK:
        return "daily"
    is_sure = len(steps) >= _FEWEST_WEEKS or typical == DAYS_A_WEEK
    return "weekly" if typical <= _LONGEST_WEEK and is_sure else "monthly"


def frequency_of_dates(days: Ints) -> Frequency | None:
    """From (n,) day numbers in any order. None if they are all one day."""
    distinct = np.unique(days)
    return frequency_of(distinct[1:] - distinct[:-1])


def weekday_of(days: Ints) -> Ints:
    """From MONDAY, which is 0, to SUNDAY."""
    return (days + THURSDAY) % DAYS_A_WEEK  # day 0 was a Thursday


def weekday_from(days: Ints, direction: Literal["forward", "backward"], further: int = 0) -> Ints:
    """The nearest day from Monday to Friday, and then `further` such days on."""
    return np.busday_offset(days.astype("datetime64[D]"), further, direction).astype("int32")


def runs_from_sunday(days: Ints) -> bool:
    """Whether the dates fall on every day from Sunday to Thursday, and on no other."""
    return set(weekday_of(days).tolist()) == {SUNDAY, *range(MONDAY, FRIDAY)}


def _holidays(years: range) -> np.ndarray:
    """The US market holidays that can fall at either end of a month."""
    days = []
    for year in years:
        days += [
            np.datetime64(easter(year)) - 2,
            np.busday_offset(f"{year}-01-01", 0, "forward", "Mon Tue Wed Thu Fri Sat"),
        ]
        days += [
            np.busday_offset(f"{year}-05-31", 0, "backward", "Mon"),
            np.busday_offset(f"{year}-09-01", 0, "forward", "Mon"),
        ]
    return np.array(days, "datetime64[D]")


def last_trading_days(months: Ints) -> Ints:
    """(n,): the last day of each month on which US markets are open."""
    ends = last_day(months)
    holidays = _holidays(range(year_of(ends.min()), year_of(ends.max()) + 1))
    return np.busday_offset(ends.astype("datetime64[D]"), 0, "backward", holidays=holidays).astype("int32")


def all_closed(first: int, last: int, calendar: Ints) -> bool:
    """Whether the market was shut from day `first` to `last`.

    A date on which `calendar` never trades, though it fell on a weekday, is a local holiday.
    """
    if Calendar.of_days(calendar).trades_every_day:
        return first > last
    holidays = _holidays(range(year_of(first), year_of(last) + 1))
    span = np.arange(first, last + 1).astype("datetime64[D]")
    weekdays = span[np.is_busday(span, holidays=holidays)]
    if len(weekdays) > _LONGEST_HOLIDAY:
        return False
    for day in weekdays:
        years = range(year_of(calendar[0]), year_of(calendar[-1]) + 1)
        twins = np.array([f"{year}{str(day)[4:]}".replace("02-29", "02-28") for year in years], "datetime64[D]")
        twins = twins[np.is_busday(twins)].astype(int)
        twins = twins[(twins >= calendar[0]) & (twins <= calendar[-1])]
        if not len(twins) or np.isin(twins, calendar).any():
            return False
    return True


def starts_month(calendar: Ints, frequency: Frequency = "daily") -> bool:
    """Whether sorted dates begin with their first month's first trading day, or first week."""
    opening = int(first_day(month_of(calendar[:1]))[0])
    if frequency == "weekly":
        return int(calendar[0]) - DAYS_A_WEEK < opening
    return all_closed(opening, int(calendar[0]) - 1, calendar)


def ends_month(calendar: Ints, frequency: Frequency = "daily") -> bool:
    """Whether sorted dates end with their last month's last trading day, or last week."""
    closing = int(last_day(month_of(calendar[-1:]))[0])
    if frequency == "weekly":
        return int(calendar[-1]) + DAYS_A_WEEK > closing
    return all_closed(int(calendar[-1]) + 1, closing, calendar)
