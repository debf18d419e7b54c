"""Dates that were stamped in UTC, which can put local midnight on the day before."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from backtest.core.arrays import Ints
from backtest.core.errors import DataError, SettingsError
from backtest.core.time.months import last_day, month_of
from backtest.core.time.trading_days import SUNDAY, runs_from_sunday, weekday_of
from backtest.data.readers.cells.dates import NO_DATE
from backtest.data.readers.cells.vendors import Vendor

_CLOCK = re.compile(r"(?i)[ t](\d\d):(\d\d)(:\d\d(\.\d+)?)? ?(?P<utc>z|utc|\+00(:?00)?)?$")
_EARLIEST_MIDNIGHT = timedelta(hours=10)  # in UTC, at the date line
_HALF_HOUR = timedelta(minutes=30)  # markets' zones differ from UTC by multiples of this
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def local_days(texts: Sequence[str], days: Ints, vendor: Vendor, timezone: str | None, source: str) -> Ints:
    """(texts,) day numbers in the market's own zone, for a column's distinct texts and the `days` written in them."""
    dated = days != NO_DATE
    days = days.copy()
    by_clock = defaultdict(list)
    for at, text in enumerate(texts):
        match = _CLOCK.search(text) if ":" in text else None
        if match and dated[at]:
            clock = timedelta(hours=int(match[1]), minutes=int(match[2]))
            by_clock[clock, bool(match["utc"])].append(at)
    for (clock, is_utc), group in by_clock.items():
        if timezone and is_utc:
            moments = (_EPOCH + timedelta(int(day)) + clock for day in days[group])
            days[group] = [(moment.astimezone(_zone(timezone)).date() - _EPOCH.date()).days for moment in moments]
        elif clock >= _EARLIEST_MIDNIGHT and not clock % _HALF_HOUR:
            if runs_from_sunday(days[group]) or (is_utc and vendor.stamps_midnight):
                days[group] += 1
            elif is_utc and len(group) > 1 and (days[group] == last_day(month_of(days[group]))).all():
                raise DataError(
                    f"{source}: '{texts[group[0]]}' could be that month's close, or the start of the next month east "
                    "of Greenwich. Pass the market's --timezone, such as Asia/Tokyo, or --timezone UTC."
                )
    if vendor.sundays_start_weeks and (weekday_of(days[dated]) == SUNDAY).all():
        days[dated] += 1
    return days


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise SettingsError(f"--timezone must be a name such as Asia/Tokyo or UTC, not '{name}'.") from None
