"""From prices to returns, and from days or weeks to months."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time import trading_days
from backtest.core.time.calendar import DAYS_A_WEEK
from backtest.core.time.compounding import compound
from backtest.core.time.months import day_name, first_day, month_name, month_of
from backtest.core.time.spans import Frequency
from backtest.data.fields import FIELDS, Compounding
from backtest.data.importing.dating import note_incomplete
from backtest.data.store.provenance import Record
from backtest.data.store.rows import LONGEST_GAP, Rows, concatenate, distinct

_CHUNK_ROWS = 1 << 19  # rows at a time, so that a huge table needs no temporary arrays of its own size
_LONG_AGO = -(2**30)
_WEEKEND_SHARE = 0.25  # of its days: 2 in 7 for a coin, and 1 in 5 for a market that runs from Sunday to Thursday


def months_between(earlier: Ints, later: Ints, frequency: Frequency) -> Ints:
    """Calendar months from each time to another. Times are months in monthly rows, and otherwise days."""
    return later - earlier if frequency == "monthly" else month_of(later) - month_of(earlier)


def returns_from_prices(rows: Rows, frequency: Frequency) -> None:
    """Add `ret` and `priced` to sorted rows. Each return runs from the asset's previous price."""
    rows.columns["priced"] = ~np.isnan(rows["price"])
    rows.columns["ret"] = np.full(len(rows), np.nan)
    for chunk in rows.only(["price", "priced", "ret"]).chunks(_CHUNK_ROWS):
        at = slice(None) if chunk["priced"].all() else np.flatnonzero(chunk["priced"])
        priced = chunk.only(["price"]).take(at)
        follows = priced.same_asset()[1:]
        follows &= months_between(priced.time[:-1], priced.time[1:], frequency) <= LONGEST_GAP
        growths = np.full(len(priced), np.nan)
        np.divide(priced["price"][1:], priced["price"][:-1], out=growths[1:], where=follows)
        chunk["ret"][at] = growths - 1


def mark_gaps(rows: Rows, calendar: Ints, frequency: Frequency) -> None:
    """Set `spans_gap` for each return that follows a period without a price. `calendar` has the periods' times."""
    rows.add_flag("spans_gap")
    first = rows.time.min()
    period_of = calendar.searchsorted(np.arange(first, rows.time.max() + 1), "right").astype("int32")
    for chunk in rows.only(["ret", "priced", "spans_gap"]).chunks(_CHUNK_ROWS):
        has_return = ~np.isnan(chunk["ret"])
        is_priced = chunk["priced"] | has_return
        periods = period_of[chunk.time - first]
        follows_price = (np.diff(periods) == 1) & is_priced[:-1]
        at = np.flatnonzero(~follows_price & chunk.same_asset()[1:] & has_return[1:]) + 1
        if not len(at):
            continue
        priced = np.flatnonzero(is_priced)
        before = priced[priced.searchsorted(at) - 1]
        has_earlier_price = (before < at) & (chunk.asset[before] == chunk.asset[at])
        is_near = months_between(chunk.time[before], chunk.time[at], frequency) <= LONGEST_GAP
        misses_period = periods[at] - periods[before] > 1
        chunk["spans_gap"][at[has_earlier_price & is_near & misses_period]] = True


@dataclass(frozen=True)
class _Months:
    """For each month from the `first`: the date of its first period, and how many periods it has."""

    frequency: Frequency
    first: int
    openings: Ints
    periods: Ints

    @classmethod
    def of(cls, calendar: Ints, frequency: Frequency, span: range) -> "_Months":
        months = month_of(calendar) - span.start
        openings = np.full(len(span), _LONG_AGO)
        openings[months[::-1]] = calendar[::-1]
        if not trading_days.starts_month(calendar, frequency):
            openings[months[0]] = _LONG_AGO
        return cls(frequency, span.start, openings, np.bincount(months, minlength=len(span)))


def _by_market(fine: Rows, calendar: Ints) -> Iterator[tuple[Rows, Ints]]:
    """The rows with their calendar. Assets that trade at weekends are set apart, or the rest would lack those days."""
    if not (trading_days.weekday_of(calendar) > trading_days.FRIDAY).any():
        yield fine, calendar
        return
    has_return = ~np.isnan(fine["ret"])
    at_weekend = has_return & (trading_days.weekday_of(fine.time) > trading_days.FRIDAY)
    weekend_days = np.bincount(fine.asset[at_weekend], minlength=len(fine.names))
    trades_always = weekend_days > _WEEKEND_SHARE * np.bincount(fine.asset[has_return], minlength=len(fine.names))
    is_always = trades_always[fine.asset]
    others_trade = (has_return | fine["priced"]) & ~is_always
    if not is_always.any() or not others_trade.any():
        yield fine, calendar
        return
    yield fine.take(is_always), calendar
    yield fine.take(~is_always), distinct(fine.time[others_trade])


def to_months(fine: Rows, calendar: Ints, frequency: Frequency, record: Record) -> Rows:
    """Monthly rows, with each one's `coverage`: the share of the month's periods that have a return.

    A history's partial first month has no return. Its partial last month keeps its own.
    """
    months = month_of(calendar)
    has_one_date = (months == months[0]).sum() == 1  # it is only the price that the next month starts from
    if not (trading_days.starts_month(calendar, frequency) or has_one_date):
        record.note(f"Left out {month_name(months[0])}: the data starts on {day_name(calendar[0])}.")
    parts = []
    for rows, own_calendar in _by_market(fine, calendar):
        own_months = _Months.of(own_calendar, frequency, range(months[0], months[-1] + 1))
        parts += [_to_months(chunk, own_months) for chunk in rows.chunks(_CHUNK_ROWS)]
    monthly = concatenate(parts)
    monthly.sort()
    if "spans_gap" in monthly.columns:  # a gap within a month is none between months
        follows_price = monthly.consecutive()[1:] & monthly["priced"][:-1]
        monthly["spans_gap"][1:] &= ~follows_price
        monthly.columns["spans_gap"] &= ~np.isnan(monthly["ret"])
    if not trading_days.ends_month(calendar, frequency):
        monthly.keep(monthly.time < months[-1])
        note_incomplete(calendar, record)
    return monthly


def _to_months(fine: Rows, calendar: _Months) -> Rows:
    months = month_of(fine.time)
    has_return = ~np.isnan(fine["ret"])
    starts = np.flatnonzero(~fine.same_asset() | (np.diff(months, prepend=0) != 0))
    monthly = Rows(fine.names, fine.asset[starts], months[starts])
    is_still = ~(np.abs(fine["ret"]) > 0)
    implied = {"priced": has_return | fine["priced"], "untraded": is_still | fine["untraded"]}
    for name, values in (fine.columns | implied).items():
        rule = FIELDS[name].compounding if name in FIELDS else "last"
        if rule:
            monthly.columns[name] = _of_each_month(values, starts, rule)
    returns = np.add.reduceat(has_return, starts, dtype="int32")
    monthly.columns["coverage"] = returns / np.maximum(calendar.periods[monthly.time - calendar.first], 1)
    firsts = _first_returns(fine, months, has_return)
    late = firsts[fine.time[firsts] > calendar.openings[months[firsts] - calendar.first]]
    late = late[~_covers_month(fine, late, months, calendar)]
    monthly["ret"][starts.searchsorted(late, "right") - 1] = np.nan
    monthly.columns["untraded"] &= ~np.isnan(monthly["ret"])
    return monthly


def _covers_month(fine: Rows, firsts: Ints, months: Ints, calendar: _Months) -> Flags:
    """For first returns that come after other assets' in their month, whether only a holiday of their own was missed.

    One that runs from a price in the last week of the month before misses nothing. In the file's first month, an
    asset is judged as it would be in a file of its own.
    """
    before = firsts - 1
    follows_price = (firsts > 0) & (fine.asset[before] == fine.asset[firsts]) & fine["priced"][before]
    days_early = first_day(months[firsts]) - fine.time[before]
    covers = follows_price & (days_early > 0) & (days_early <= DAYS_A_WEEK)
    bounds = fine.bounds()
    for one in np.flatnonzero(~follows_price & (months[firsts] == calendar.first)).tolist():
        own = slice(firsts[one], bounds[fine.asset[firsts[one]] + 1])
        own_days = fine.time[own][~np.isnan(fine["ret"][own])]
        covers[one] = trading_days.starts_month(own_days, calendar.frequency)
    return covers


def _of_each_month(values: Any, starts: Ints, rule: Compounding) -> Any:
    """A value for each run of rows, from one of the `starts` up to the next."""
    if rule == "product":
        return compound(values, starts)
    if rule == "any":
        return np.logical_or.reduceat(values, starts)
    if rule == "all":
        return np.logical_and.reduceat(values, starts)
    lasts = np.append(starts[1:], len(values)) - 1
    if rule == "last positive" and not (values[lasts] > 0).all():
        latest = np.maximum.reduceat(np.where(values > 0, np.arange(len(values)), -1), starts)
        lasts = np.where(latest >= 0, latest, lasts)
    return values[lasts]


def _first_returns(fine: Rows, months: Ints, has_return: Flags) -> Ints:
    """The rows at which a history's returns begin."""
    at = np.flatnonzero(has_return)
    is_new_asset = np.diff(fine.asset[at], prepend=-1) != 0
    follows_long_gap = np.diff(months[at], prepend=months[at[:1]]) > LONGEST_GAP
    return at[is_new_asset | (follows_long_gap & ~fine["delisted"][at])]
