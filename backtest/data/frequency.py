"""From checked values by day to returns by month."""

from datetime import date

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError
from backtest.core.months import day_name, first_day, last_day, month_name, month_of, parse_month
from backtest.core.spans import Frequency
from backtest.data import checks, trading_days
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.rows import Rows, concatenate, distinct

_CHUNK_ROWS = 2_000_000
_BAR_DAYS = 4  # a monthly bar is dated this close to its month's start


def prepare(observed: Observed, options: ImportOptions, record: Record) -> Frequency:
    """Sort one file, bring it to decimals, and find its frequency."""
    rows = observed.rows
    if "price" in rows.columns:
        rows.keep(~np.isnan(rows["price"]) | rows["delisted"])
    if not len(rows):
        raise DataError(f"{observed.name} has no values.")
    rows.sort()
    head = rows.take(slice(_CHUNK_ROWS // 4))
    frequency = trading_days.frequency_of(np.diff(head.time)[head.same_asset()[1:]])
    if "ret" in rows.columns and not observed.unit_is_known:
        checks.check_units(rows, observed.name, options, record, frequency == "daily")
        if options.unit == "percent":
            rows.columns["ret"] = rows["ret"] / 100
    return frequency


def returns_from_prices(rows: Rows) -> None:
    """Each return runs from the asset's previous price, however long ago."""
    prices = rows.columns.pop("price")
    priced = ~np.isnan(prices)
    at = slice(None) if priced.all() else np.flatnonzero(priced)
    assets, prices = rows.asset[at], prices[at]
    changes = np.full(len(prices), np.nan)
    np.divide(prices[1:], prices[:-1], out=changes[1:], where=assets[1:] == assets[:-1])
    changes -= 1
    rows.columns["ret"] = np.full(len(rows), np.nan)
    rows["ret"][at] = changes


def mark_gaps(rows: Rows, is_priced: Flags) -> None:
    """A return spans a gap if the asset had a price before, but not in the month before."""
    at = np.flatnonzero(is_priced)
    spans = np.zeros(len(rows), bool)
    spans[at[1:]] = (np.diff(rows.asset[at]) == 0) & (np.diff(rows.time[at]) > 1)
    rows.columns["spans_gap"] = rows["spans_gap"] | (spans & ~np.isnan(rows["ret"]))


def dates_to_months(rows: Rows, record: Record) -> None:
    """For monthly data. A last month that is still running is left out."""
    days, rows.time = rows.time, month_of(rows.time)
    calendar = distinct(days)
    months = month_of(calendar)
    has_bars = "price" in rows.columns and (calendar - first_day(months) < _BAR_DAYS).mean() > 0.5
    dropped = np.zeros(len(rows), bool)
    if has_bars:
        record.note("Prices dated at the start of a month are read as that month's close, as Yahoo dates them.")
        # Yahoo adds the latest quote under its own date, after the bar of the same month.
        repeats_month = rows.same_asset()[1:] & (np.diff(rows.time) == 0) & (np.diff(days) > 0)
        dropped[:-1] = repeats_month & rows.ends_asset()[1:]
    if _stops_mid_month(calendar, has_bars):
        dropped |= rows.time == months[-1]
        _note_incomplete(calendar, record)
    rows.keep(~dropped)


def _note_incomplete(calendar: Ints, record: Record) -> None:
    month = month_name(month_of(calendar)[-1])
    record.note(f"Left out {month}: the month is incomplete (it ends on {day_name(calendar[-1])}).")


def _stops_mid_month(calendar: Ints, has_bars: bool) -> bool:
    months = month_of(calendar)
    ends = calendar[np.append(np.diff(months) > 0, True)]
    day_of_month = ends - first_day(month_of(ends))
    if months[-1] == parse_month(date.today()):
        return True
    if has_bars:
        has_live_row = day_of_month[-1] >= _BAR_DAYS or (months == months[-1]).sum() > 1
        return bool(has_live_row and not trading_days.ends_month(calendar))
    # Dates that all fall on one day of the month are only labels.
    is_month_ends = len(set(day_of_month)) > 1 and np.median(last_day(month_of(ends[:-1])) - ends[:-1]) < 7
    return bool(is_month_ends and not trading_days.ends_month(calendar))


def compound(daily: Rows, record: Record, bridges_gaps: bool, is_weekly: bool) -> Rows:
    """Monthly rows. An asset's partial first month has no return; its partial last month keeps its own."""
    calendar = distinct(daily.time)
    months = month_of(calendar)
    opening = np.full(months[-1] - months[0] + 1, -(2**30))
    opening[months[::-1] - months[0]] = calendar[::-1]
    if not (month_of(calendar[:1] - 7)[0] < months[0] if is_weekly else trading_days.starts_month(calendar)):
        opening[0] -= 1
        record.note(f"Left out {month_name(months[0])}: the data starts on {day_name(calendar[0])}.")
    monthly = concatenate([_compound_chunk(chunk, opening, int(months[0])) for chunk in daily.chunks(_CHUNK_ROWS)])
    traded = monthly.columns.pop("days")
    if bridges_gaps:
        mark_gaps(monthly, monthly.columns["priced"])
    else:
        goes_on = ~monthly.ends_asset() & ~np.isnan(monthly["ret"])
        if thin := int((goes_on & (2 * traded < np.bincount(months - months[0])[monthly.time - months[0]])).sum()):
            record.caveat(f"{thin:,} monthly returns compound fewer than half of their month's days.")
    del monthly.columns["priced"]
    if not (month_of(calendar[-1:] + 7)[0] > months[-1] if is_weekly else trading_days.ends_month(calendar)):
        monthly.keep(monthly.time < months[-1])
        _note_incomplete(calendar, record)
    return monthly


def _compound_chunk(daily: Rows, opening: Ints, first_month: int) -> Rows:
    months, known = month_of(daily.time), ~np.isnan(daily["ret"])
    starts = np.flatnonzero(~daily.same_asset() | (np.diff(months, prepend=0) != 0))
    ends = np.append(starts[1:], len(daily)) - 1
    monthly = Rows(daily.names, daily.asset[starts], months[starts])
    traded = np.add.reduceat(known, starts, dtype="int32")
    returns = np.where(traded > 0, np.multiply.reduceat(np.where(known, 1 + daily["ret"], 1), starts) - 1, np.nan)
    with_return = np.flatnonzero(known)
    firsts = with_return[np.diff(daily.asset[with_return], prepend=-1) != 0]
    late = firsts[daily.time[firsts] > opening[months[firsts] - first_month]]
    returns[np.searchsorted(starts, late, "right") - 1] = np.nan
    is_priced = known | daily["priced"] if "priced" in daily.columns else known
    monthly.columns = {"ret": returns, "days": traded, "priced": np.logical_or.reduceat(is_priced, starts)}
    for name, values in daily.columns.items():
        if name in ("delisted", "spans_gap", "unpaid"):
            monthly.columns[name] = np.logical_or.reduceat(values, starts)
        elif name in ("mcap", "exchange"):  # the last that is known
            latest = np.maximum.reduceat(np.where(values > 0, np.arange(len(daily)), -1), starts)
            monthly.columns[name] = values[np.where(latest >= 0, latest, ends)]
        elif name not in monthly.columns:
            monthly.columns[name] = values[ends]
    return monthly
