"""From prices to returns, and from days or weeks to months."""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time import trading_days
from backtest.core.time.months import day_name, month_name, month_of
from backtest.core.time.spans import Frequency
from backtest.data.importing.dating import note_incomplete
from backtest.data.store.provenance import Record
from backtest.data.store.rows import LONGEST_GAP, Rows, concatenate

_CHUNK_ROWS = 2_000_000
_ANY_DAY, _LAST_KNOWN = ("delisted", "unpaid", "spans_gap", "priced"), ("mcap", "exchange")


def months_between(earlier: Ints, later: Ints, frequency: Frequency) -> Ints:
    return later - earlier if frequency == "monthly" else month_of(later) - month_of(earlier)


def returns_from_prices(rows: Rows, frequency: Frequency) -> None:
    """Each return runs from the asset's previous price."""
    rows.columns["priced"] = priced = ~np.isnan(rows["price"])
    at = slice(None) if priced.all() else np.flatnonzero(priced)
    assets, times, prices = rows.asset[at], rows.time[at], rows["price"][at]
    follows = (assets[1:] == assets[:-1]) & (months_between(times[:-1], times[1:], frequency) <= LONGEST_GAP)
    changes = np.full(len(prices), np.nan)
    np.divide(prices[1:], prices[:-1], out=changes[1:], where=follows)
    rows.columns["ret"] = np.full(len(rows), np.nan)
    rows["ret"][at] = changes - 1


def mark_gaps(rows: Rows, periods: Ints, frequency: Frequency) -> None:
    """Flag each return that follows a period without a price. `periods` numbers the rows' own."""
    is_priced = rows["priced"] | ~np.isnan(rows["ret"])
    follows_price = (np.diff(periods) == 1) & is_priced[:-1]
    at = np.flatnonzero(~follows_price & (rows.asset[1:] == rows.asset[:-1])) + 1
    at = at[~np.isnan(rows["ret"][at])]
    rows.columns["spans_gap"] = rows["spans_gap"]
    if len(at):
        priced = np.flatnonzero(is_priced)
        before = priced[np.searchsorted(priced, at) - 1]
        is_near = months_between(rows.time[before], rows.time[at], frequency) <= LONGEST_GAP
        rows["spans_gap"][at[(before < at) & (rows.asset[before] == rows.asset[at]) & is_near]] = True


def compound(fine: Rows, calendar: Ints, frequency: Frequency, record: Record) -> Rows:
    """Monthly rows, with each one's `coverage`: the share of the month's periods that have a return.

    A history's partial first month has no return. Its partial last month keeps its own.
    """
    months = month_of(calendar)
    opening = np.full(months[-1] - months[0] + 1, -(2**30))
    opening[months[::-1] - months[0]] = calendar[::-1]
    if not trading_days.starts_month(calendar, frequency):
        opening[0] -= 1
        if (months == months[0]).sum() > 1:  # one row is only the price that the next month starts from
            record.note(f"Left out {month_name(months[0])}: the data starts on {day_name(calendar[0])}.")
    monthly = concatenate([_compound_chunk(chunk, opening, int(months[0])) for chunk in fine.chunks(_CHUNK_ROWS)])
    monthly.columns["coverage"] = monthly["coverage"] / np.bincount(months - months[0])[monthly.time - months[0]]
    if "spans_gap" in monthly.columns:  # a gap within a month is none between months
        is_priced = monthly["priced"]
        monthly["spans_gap"][1:] &= ~(monthly.consecutive()[1:] & is_priced[:-1])
        monthly.columns["spans_gap"] &= ~np.isnan(monthly["ret"])
    if not trading_days.ends_month(calendar, frequency):
        monthly.keep(monthly.time < months[-1])
        note_incomplete(calendar, record)
    return monthly


def _compound_chunk(fine: Rows, opening: Ints, first_month: int) -> Rows:
    months, known = month_of(fine.time), ~np.isnan(fine["ret"])
    starts = np.flatnonzero(~fine.same_asset() | (np.diff(months, prepend=0) != 0))
    ends = np.append(starts[1:], len(fine)) - 1
    monthly = Rows(fine.names, fine.asset[starts], months[starts])
    traded = np.add.reduceat(known, starts, dtype="int32")
    returns = np.where(traded > 0, np.multiply.reduceat(np.where(known, 1 + fine["ret"], 1), starts) - 1, np.nan)
    firsts = _first_returns(fine, months, known)
    late = firsts[fine.time[firsts] > opening[months[firsts] - first_month]]
    returns[np.searchsorted(starts, late, "right") - 1] = np.nan
    monthly.columns = {"ret": returns, "coverage": traded}
    for name, values in (fine.columns | {"priced": known | fine["priced"]}).items():
        if name in _ANY_DAY:
            monthly.columns[name] = np.logical_or.reduceat(values, starts)
        elif name in _LAST_KNOWN:
            latest = np.maximum.reduceat(np.where(values > 0, np.arange(len(fine)), -1), starts)
            monthly.columns[name] = values[np.where(latest >= 0, latest, ends)]
        elif name not in ("ret", "price"):
            monthly.columns[name] = values[ends]
    return monthly


def _first_returns(fine: Rows, months: Ints, known: Flags) -> Ints:
    """The rows at which a history's returns begin."""
    at = np.flatnonzero(known)
    resumes = (np.diff(months[at], prepend=months[at[:1]]) > LONGEST_GAP) & ~fine["delisted"][at]
    return at[(np.diff(fine.asset[at], prepend=-1) != 0) | resumes]
