"""Whether dates are daily or monthly, and whether they cover their first and last months."""

import numpy as np
from dateutil.easter import easter

from backtest.core.arrays import Ints
from backtest.core.months import first_day, last_day, month_of
from backtest.core.spans import Frequency

_LONGEST_HOLIDAY = 3  # weekdays


def frequency_of(steps: Ints) -> Frequency:
    """From the steps in days between one series' dates."""
    steps = steps[steps > 0]
    typical = np.median(steps) if len(steps) else 30
    return "daily" if typical < 5 else "weekly" if typical <= 14 and len(steps) > 3 else "monthly"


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


def _year(day: int) -> int:
    return int(np.datetime64(int(day), "D").astype("datetime64[Y]").astype(int)) + 1970


def last_trading_days(months: Ints) -> Ints:
    ends = last_day(months)
    holidays = _holidays(range(_year(ends.min()), _year(ends.max()) + 1))
    return np.busday_offset(ends.astype("datetime64[D]"), 0, "backward", holidays=holidays).astype("int32")


def _all_closed(first: int, last: int, calendar: Ints) -> bool:
    """Whether the market was shut from day `first` to `last`.

    A date on which `calendar` never trades, though it fell on a weekday, is a local holiday.
    """
    holidays = _holidays(range(_year(first), _year(first) + 1))
    span = np.arange(first, last + 1).astype("datetime64[D]")
    weekdays = span[np.is_busday(span, holidays=holidays)]
    if len(weekdays) > _LONGEST_HOLIDAY:
        return False
    for day in weekdays:
        years = range(_year(calendar[0]), _year(calendar[-1]) + 1)
        twins = np.array([f"{year}{str(day)[4:]}".replace("02-29", "02-28") for year in years], "datetime64[D]")
        twins = twins[np.is_busday(twins)].astype(int)
        twins = twins[(twins >= calendar[0]) & (twins <= calendar[-1])]
        if not len(twins) or np.isin(twins, calendar).any():
            return False
    return True


def starts_month(calendar: Ints) -> bool:
    """Whether sorted dates begin on their first month's first trading day."""
    return _all_closed(int(first_day(month_of(calendar[:1]))[0]), int(calendar[0]) - 1, calendar)


def ends_month(calendar: Ints) -> bool:
    return _all_closed(int(calendar[-1]) + 1, int(last_day(month_of(calendar[-1:]))[0]), calendar)
