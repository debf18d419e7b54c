"""Calendar arithmetic. Inside the package a month is an integer counted from 1970-01, and so is a day."""

import re
from typing import Any

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import SettingsError

_MONTH = re.compile(r"(\d{4})[-/.]?(\d{1,2})(?:[-/.]?\d{2}(?:[ T].*)?)?")


def parse_month(value: object) -> int:
    """The month of '1996-02', '1996-02-29', '199602' or a date object."""
    match = _MONTH.fullmatch(str(value).strip())
    if not match or not 1 <= int(match[2]) <= 12:
        raise SettingsError(f"'{value}' is not a month. Write it as YYYY-MM, such as 1996-02.")
    return (int(match[1]) - 1970) * 12 + int(match[2]) - 1


def parse_day(date: object) -> int:
    """The day number of '2009-12-15', or of the last day of '2009-12'."""
    month = parse_month(date)
    parts = re.match(r"(\d{4})[-/.]?(\d{2})[-/.]?(\d{2})", str(date).strip())
    try:
        return int(days_of("-".join(parts.groups())) if parts else last_day(month))
    except ValueError:
        raise SettingsError(f"'{date}' is not a date. Write it as YYYY-MM or YYYY-MM-DD.") from None


def month_name(month: int) -> str:
    """Such as '1996-02'."""
    return str(np.datetime64(int(month), "M"))


def day_name(day: int) -> str:
    """Such as '1996-02-29'."""
    return str(np.datetime64(int(day), "D"))


def first_day(months: Any) -> Ints:
    """The day number on which each month begins, in the shape of `months`."""
    return np.asarray(months, "int64").astype("datetime64[M]").astype("datetime64[D]").astype("int32")


def last_day(months: Any) -> Ints:
    """The day number on which each month ends, in the shape of `months`."""
    return first_day(np.asarray(months) + 1) - 1


def month_of(days: Ints) -> Ints:
    """Months of day numbers, by table look-up: NumPy's own conversion is slow on millions of rows."""
    if not len(days):
        return np.zeros(0, "int32")
    low = int(days.min())
    table = np.arange(low, int(days.max()) + 1).astype("datetime64[D]").astype("datetime64[M]")
    return table.astype("int32")[days - low]


def month_ends(months: Ints) -> Any:
    """Month-end timestamps, as the result files hold them."""
    if not len(months):
        return np.zeros(0, "datetime64[us]")
    low = int(months.min())
    table = last_day(np.arange(low, int(months.max()) + 1)).astype("datetime64[D]")
    return table.astype("datetime64[us]")[months - low]


def days_of(dates: Any) -> Ints:
    """Day numbers of timestamps."""
    return np.asarray(dates).astype("datetime64[D]").astype("int32")


def months_of(dates: Any) -> Ints:
    """Month numbers of timestamps."""
    return month_of(days_of(dates))
