"""Impossible values, repeated rows and missing months."""

from collections import defaultdict

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time.calendar import LONGEST_CLOSURE
from backtest.core.time.months import month_name
from backtest.data.audit.cells import Audit
from backtest.data.fields import BAR_FIELDS
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, distinct, row_keys, run_lengths

HIGHEST_RETURN = 100.0  # no listed stock has gained so much in a month
_RULES = {
    "ret": ("returns below -100% or above +10,000%", -1.0, HIGHEST_RETURN),
    "price": ("prices that are not positive", np.finfo(float).tiny, np.finfo(float).max),
    "mcap": ("negative or infinite caps", 0.0, np.finfo(float).max),
}
_NEED_EVERY_VOTE = ("eligible",)  # among repeated rows. One vote sets any other flag.


def drop_impossible(rows: Rows, column: str, audit: Audit) -> None:
    """Reject the values of `ret`, `price` or `mcap` that lie outside their possible range."""
    if column not in rows.columns or not len(rows):
        return
    values = rows[column]
    fault, low, high = _RULES[column]
    if np.fmin.reduce(values) < low or np.fmax.reduce(values) > high:
        is_invalid = (values < low) | (values > high)
        audit.reject(fault, audit.cells(rows, np.flatnonzero(is_invalid), column))
        rows.columns[column] = np.where(is_invalid, np.nan, values)


def unify_letter_case(rows: Rows, record: Record) -> bool:
    """Identifiers that differ only in case are one asset, unless they share a date. True if rows may have moved."""
    if len({name.casefold() for name in rows.names}) == len(rows.names):
        return False
    spellings = defaultdict(list)
    for code, name in enumerate(rows.names):
        spellings[name.casefold()].append(code)
    first = np.arange(len(rows.names), dtype="int32")
    for codes in spellings.values():
        first[codes] = codes[0]
    own = rows.only([]).take(np.unique(rows.keys(), return_index=True)[1])  # each spelling's dates, once
    _, at, counts = np.unique(row_keys(first[own.asset], own.time), return_index=True, return_counts=True)
    clashing = np.isin(first, first[own.asset[at[counts > 1]]])
    first[clashing] = np.flatnonzero(clashing)
    renamed = rows.names[first != np.arange(len(first))]
    if len(renamed):
        record.note(f"Joined identifiers that differ only in letter case: {first_few(renamed, len(renamed))}.")
    rows.asset = first[rows.asset]
    return True


def collapse_duplicates(rows: Rows, audit: Audit) -> int:
    """Keep one of each asset and date, and count the rest. Repeats may fill each other's blanks, not disagree."""
    repeats = rows.same_asset()
    repeats[1:] &= rows.time[1:] == rows.time[:-1]
    if not repeats.any():
        return 0
    involved = np.flatnonzero(repeats | np.append(repeats[1:], False))
    starts = np.flatnonzero(~repeats[involved])
    lasts = np.append(starts[1:], len(involved)) - 1
    kept = involved[lasts if audit.options.duplicates == "last" else starts]
    for column, values in rows.columns.items():
        if values.dtype.kind != "f":
            merge = np.minimum if column in _NEED_EVERY_VOTE else np.maximum
            values[kept] = merge.reduceat(values[involved], starts)
            continue
        low = np.fmin.reduceat(values[involved], starts)
        high = np.fmax.reduceat(values[involved], starts)
        conflicts = np.flatnonzero(~np.isclose(low, high, rtol=1e-9, atol=1e-12, equal_nan=True))
        if len(conflicts) and column not in BAR_FIELDS:
            cells = (
                f"{rows.names[rows.asset[kept[i]]]} {audit.when(rows.time[kept[i]])} "
                f"({column} {low[i]:.8g} and {high[i]:.8g})"
                for i in conflicts
            )
            settle_conflicts(first_few(cells, len(conflicts)), audit)
        values[kept] = np.where(np.isnan(values[kept]), high, values[kept])
        if column in BAR_FIELDS and not audit.options.duplicates:
            values[kept[conflicts]] = np.nan
    chosen = np.ones(len(rows), bool)
    chosen[involved] = False
    chosen[kept] = True
    rows.keep(chosen)
    return len(involved) - len(kept)


def settle_conflicts(cells: str, audit: Audit) -> None:
    """Refuse repeated rows that disagree, unless --duplicates says which to keep."""
    if not audit.options.duplicates:
        raise DataError(
            f"{audit.source} has conflicting duplicate rows: {cells}. Correct them, or pass --duplicates first or "
            "last. If they are different securities, name every column that tells them apart: --asset-column A,B."
        )
    audit.record.caveat(f"Kept the {audit.options.duplicates} of conflicting rows: {cells}.")


def trim_to_returns(rows: Rows, source: str) -> None:
    """Drop months before the first return and after the last."""
    months = distinct(rows.time[~np.isnan(rows["ret"])])
    if not len(months):
        raise DataError(f"{source} has no return for a whole month, within any --start and --end.")
    rows.keep((rows.time >= months[0]) & (rows.time <= months[-1]))


def empty_months(rows: Rows) -> Ints:
    """Those in which no asset has a return, between the first return of monthly rows and the last."""
    months = distinct(rows.time[~np.isnan(rows["ret"])])
    return np.setdiff1d(np.arange(months[0], months[-1] + 1), months)


def settle_empty_months(months: Ints, spans_closures: bool, source: str, record: Record) -> None:
    """A closed market and a forgotten file look alike. So they pass only where the next return `spans_closures`."""
    if not len(months):
        return
    listing = first_few(map(month_name, months), len(months))
    longest = run_lengths(np.append(False, np.diff(months) == 1)).max()
    if not spans_closures or longest > LONGEST_CLOSURE:
        raise DataError(
            f"{source} has no returns at all for {listing}. Add the missing months, or keep one side of the gap with "
            "--start or --end. If the market was closed, give each asset a return of 0, or its last price, at the end "
            "of each such month."
        )
    record.caveat(f"There are no prices for {listing}, which is read as a closed market.")
