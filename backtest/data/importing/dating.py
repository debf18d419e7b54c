"""From the dates that files give to the periods that their values belong to."""

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import DataError
from backtest.core.time import trading_days
from backtest.core.time.calendar import DAYS_A_WEEK
from backtest.core.time.months import day_name, first_day, last_day, month_name, month_of, parse_month
from backtest.core.time.spans import Frequency
from backtest.core.time.trading_days import FRIDAY, MONDAY, weekday_from, weekday_of
from backtest.data.audit.cells import Audit
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, distinct

MID_MONTH = "Each month's return ends on about"
_BAR_DAYS = 4  # a monthly bar is dated this close to its month's start
_CLOSING_DAYS = 4  # and a month's close this close to its end
_ROWS_SAMPLED = 500_000  # of each file, for its frequency
_STEPS_TO_TELL = 4  # fewer could be a holiday or a gap


def shared_frequency(files: list[Observed]) -> Frequency | None:
    """Of sorted files. One with only a few dates goes along with the others."""
    steps = {}
    for at, one in enumerate(files):
        head = one.rows.take(slice(_ROWS_SAMPLED))
        steps[at] = np.diff(head.time)[head.same_asset()[1:]]
    found = {trading_days.frequency_of(own): files[at].name for at, own in steps.items() if len(own) >= _STEPS_TO_TELL}
    found.pop(None, None)
    if len(found) > 1:
        listing = " and ".join(f"{name} is {frequency}" for frequency, name in found.items())
        raise DataError(f"{listing}. Import one frequency, and pass daily files for monthly ones through --daily.")
    if found:
        return next(iter(found))
    pooled = trading_days.frequency_of(np.concatenate(list(steps.values())))
    has_file_per_date = pooled is None and len(files) > 1
    if has_file_per_date:
        return trading_days.frequency_of(np.diff(distinct(np.concatenate([one.rows.time for one in files]))))
    return pooled


def is_mid_month(calendar: Ints) -> bool:
    months = month_of(calendar)
    is_inside = (calendar - first_day(months) >= _BAR_DAYS) & (last_day(months) - calendar >= _CLOSING_DAYS)
    return len(set(months[is_inside].tolist())) > len(set(months[~is_inside].tolist()))


def to_periods(rows: Rows, calendar: Ints, dates_are_exact: bool, audit: Audit) -> None:
    """Time sorted rows by month, or by the last day of their week, or by day. They stay sorted."""
    shift = audit.options.shift
    if audit.frequency == "monthly":
        _to_months(rows, calendar, dates_are_exact, audit)
        if shift:
            rows.time = rows.time + np.int32(shift)
    elif audit.frequency == "weekly":
        ends = _week_ends(calendar, dates_are_exact or shift == 0, audit.record)
        _redate(rows, calendar, ends + DAYS_A_WEEK * (shift or 0))
    elif shift:
        _redate(rows, calendar, _moved_days(calendar, shift))


def _redate(rows: Rows, calendar: Ints, dates: Ints) -> None:
    days = rows.time
    rows.time = dates.astype("int32")[np.searchsorted(calendar, rows.time)]
    if "price" in rows.columns:  # a week's last quote is its close
        rows.keep(np.append(~rows.same_asset()[1:] | (np.diff(rows.time) != 0) | (np.diff(days) == 0), True))


def _week_ends(calendar: Ints, dates_are_exact: bool, record: Record) -> Ints:
    """One date for each week, though markets' holidays differ."""
    weeks = calendar - weekday_of(calendar)
    if not dates_are_exact and (weekday_of(calendar) == MONDAY).mean() > 0.5:
        record.note("Weeks dated by their Monday are read as closing on that Friday, as Yahoo dates them.")
        return weeks + FRIDAY
    return calendar[np.searchsorted(weeks, weeks, "right") - 1]


def _moved_days(calendar: Ints, shift: int) -> Ints:
    """By trading days, or by calendar days where that is what puts the dates on weekdays."""
    if (weekday_of(calendar) > FRIDAY).any() and (weekday_of(calendar + shift) <= FRIDAY).all():
        return calendar + shift
    steps = range(1, abs(shift) + 1)
    before = [weekday_from(calendar[:1], "forward", -step) for step in reversed(steps)]
    after = [weekday_from(calendar[-1:], "backward", step) for step in steps]
    return np.concatenate([*before, calendar, *after])[abs(shift) + shift :][: len(calendar)]


def _to_months(rows: Rows, calendar: Ints, dates_are_exact: bool, audit: Audit) -> None:
    """A last month that is still running is left out."""
    days = rows.time
    record = audit.record
    rows.time = month_of(days)
    months = month_of(calendar)
    has_bars = "price" in rows.columns and (calendar - first_day(months) < _BAR_DAYS).mean() > 0.5
    dropped = np.zeros(len(rows), bool)
    if has_bars and dates_are_exact:
        record.note("Prices taken at the start of each month stand for the end of the month before.")
        rows.time -= 1
        return
    if has_bars:
        record.note(
            "Prices dated at the start of a month are read as that month's close, as Yahoo dates them. "
            f"If the file was saved before {month_name(months[-1])} was over, pass --end {month_name(months[-1] - 1)}."
        )
        # Yahoo adds the latest quote under its own date, after the bar of the same month.
        repeats_month = rows.same_asset()[1:] & (np.diff(rows.time) == 0) & (np.diff(days) > 0)
        dropped[:-1] = repeats_month & rows.ends_asset()[1:]
    if _stops_mid_month(calendar, has_bars):
        dropped |= rows.time == months[-1]
        note_incomplete(calendar, record)
    rows.keep(~dropped)


def note_incomplete(calendar: Ints, record: Record) -> None:
    month = month_name(month_of(calendar)[-1])
    record.note(f"Left out {month}: the month is incomplete (it ends on {day_name(calendar[-1])}).")


def _stops_mid_month(calendar: Ints, has_bars: bool) -> bool:
    months = month_of(calendar)
    ends = calendar[np.append(np.diff(months) > 0, True)]
    day_of_month = ends - first_day(month_of(ends))
    if has_bars:
        has_live_row = day_of_month[-1] >= _BAR_DAYS or (months == months[-1]).sum() > 1
        return bool(has_live_row and not trading_days.ends_month(calendar))
    # Dates that all fall on one day of the month are only labels.
    is_month_ends = len(set(day_of_month)) > 1 and np.median(last_day(month_of(ends[:-1])) - ends[:-1]) < _CLOSING_DAYS
    return bool(is_month_ends and not trading_days.ends_month(calendar))


def settle_mid_month_prices(calendar: Ints, has_factors: bool, audit: Audit) -> None:
    day = int(np.median(calendar - first_day(month_of(calendar)))) + 1
    finding = f"{audit.source} has monthly prices from about day {day} of each month, such as {day_name(calendar[0])}"
    if has_factors:
        raise DataError(f"{finding}, which do not match factors for calendar months. Use month-end or daily prices.")
    if not audit.options.mid_month:
        raise DataError(
            f"{finding}, and a store's months end at month-ends. Use month-end or daily prices, or pass --mid-month "
            "to file each return under the month in which it ends."
        )
    audit.record.caveat(f"{MID_MONTH} day {day}, and not on the month-end that it is filed under.")


def cut(rows: Rows, options: ImportOptions, frequency: Frequency, margin: int = 0) -> None:
    """Keep --start to --end, and `margin` months before them."""
    if options.start:
        first = parse_month(options.start) - margin
        rows.keep(rows.time >= (first if frequency == "monthly" else first_day(first)))
    if options.end:
        last = parse_month(options.end)
        rows.keep(rows.time <= (last if frequency == "monthly" else last_day(last)))
