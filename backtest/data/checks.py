"""The validation that every source passes. Each refusal names the cells and what resolves them."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import DataError, first_few
from backtest.core.months import day_name, month_name
from backtest.data.options import ImportOptions, Record
from backtest.data.rows import Rows, distinct, row_keys

HIGHEST_RETURN = 100.0
_SAMPLE = 200_000

Namer = Callable[[int], str]


def name_cells(rows: Rows, chosen: Flags, column: str, when: Namer, most: int = 12) -> str:
    """Some of the chosen cells, with one of each asset before a second of any."""
    at = np.flatnonzero(chosen)
    firsts = at[np.unique(rows.asset[at], return_index=True)[1]]
    shown = sorted(list(dict.fromkeys([*firsts[:most], *at[:most]]))[:most])
    cells = (f"{rows.names[rows.asset[i]]} {when(rows.time[i])} ({rows[column][i]:.6g})" for i in shown)
    return first_few(cells, len(at), most)


def check_units(rows: Rows, source: str, options: ImportOptions, record: Record, is_daily: bool) -> None:
    """Refuse prices or percentages that would pass for decimal returns, in the whole file or in one asset."""
    suspect = rows.take(slice(None, None, max(1, len(rows) // _SAMPLE)))
    verdict, subject = _misread_as(suspect["ret"], is_daily, least=3), "the values"
    if verdict is None:
        limit = 0.3 if is_daily else 0.6
        large = np.bincount(rows.asset[(rows["ret"] > limit) | (rows["ret"] < -limit)], minlength=len(rows.names))
        bounds = np.searchsorted(rows.asset, np.arange(len(rows.names) + 1, dtype="int32"))
        for asset in np.flatnonzero((large >= 12) & (2 * large > np.diff(bounds)))[:1]:
            suspect = rows.take(slice(bounds[asset], bounds[asset + 1]))
            verdict, subject = _misread_as(suspect["ret"], is_daily, least=12), f"the values of {rows.names[asset]}"
    sample = suspect["ret"]
    if options.unit == "percent" and np.nanmax(np.abs(sample), initial=0) < 0.5 and len(sample) >= 24:
        record.caveat(f"{source} was read as percentages, as asked, yet its values are as small as decimals.")
    if verdict == "prices" and options.kind == "returns" and options.unit == "decimal":
        return
    if verdict is None:
        return
    typical = f"[{name_cells(suspect, np.abs(sample) >= np.nanmedian(np.abs(sample)), 'ret', day_name, most=3)}]"
    if verdict == "prices" and options.unit != "percent":
        raise DataError(
            f"{source}: {subject} are all positive {typical}, like prices and not decimal returns. Pass --kind prices, "
            "or --unit percent for percentages. Gross returns need 1 subtracted."
        )
    if verdict == "prices" and len(sample) > 36 and np.nanmedian(sample) > 5:
        raise DataError(f"{source}: {subject} are all positive {typical}, like prices. Pass --kind prices.")
    if verdict == "percent" and options.unit is None:
        raise DataError(
            f"{source}: {subject} look like percentages {typical}, not decimal returns. "
            "Pass --unit percent, or --unit decimal if they are right."
        )


def _misread_as(values: Floats, is_daily: bool, least: int) -> str | None:
    values = values[np.isfinite(values) & (values != 0)]
    if len(values) < least:
        return None
    limit = 0.9 if len(values) < 12 else 0.15 if is_daily else 0.3
    drifts = len(values) >= 24 and np.median(values) > limit / 3.5  # small percentages, or penny prices
    if np.median(np.abs(values)) <= limit and not drifts:
        return None
    return "prices" if (values > 0).mean() > 0.98 else "percent"


def check_values(rows: Rows, source: str, options: ImportOptions, record: Record, when: Namer) -> None:
    rules = {
        "ret": (
            "returns below -100% or above +10,000%",
            lambda values: (values < -1) | (values > HIGHEST_RETURN),
        ),
        "price": ("prices that are not positive", lambda values: (values <= 0) | np.isinf(values)),
        "mcap": ("negative or infinite caps", lambda values: (values < 0) | np.isinf(values)),
    }
    for column, (fault, is_invalid) in rules.items():
        if column not in rows.columns or not (invalid := is_invalid(rows[column])).any():
            continue
        cells = name_cells(rows, invalid, column, when)
        if not options.drop_invalid:
            unit = ", or --unit percent if the file is in percent" * (column == "ret" and options.unit is None)
            raise DataError(
                f"{source} has {fault}: {cells}. Correct them, or pass --drop-invalid to read them as missing{unit}."
            )
        rows.columns[column] = np.where(invalid, np.nan, rows[column])
        record.caveat(f"Read {fault} as missing: {cells}.")


def unify_letter_case(rows: Rows, record: Record) -> bool:
    """Identifiers that differ only in case are one asset, unless they share a date. True if rows may have moved."""
    spellings = defaultdict(list)
    for code, name in enumerate(rows.names):
        spellings[name.casefold()].append(code)
    groups = [codes for codes in spellings.values() if len(codes) > 1]
    if not groups:
        return False
    first = np.arange(len(rows.names), dtype="int32")
    for codes in groups:
        first[codes] = codes[0]
    own = rows.take(np.unique(rows.keys(), return_index=True)[1])
    _, at, counts = np.unique(row_keys(first[own.asset], own.time), return_index=True, return_counts=True)
    clashing = np.isin(first, first[own.asset[at[counts > 1]]])
    first[clashing] = np.flatnonzero(clashing)
    if len(renamed := rows.names[first != np.arange(len(first))]):
        record.note(f"Joined identifiers that differ only in letter case: {first_few(renamed, len(renamed))}.")
    rows.asset = first[rows.asset]
    return True


def collapse_duplicates(rows: Rows, source: str, options: ImportOptions, record: Record, when: Namer) -> None:
    """Keep one of each asset and date. Repeats may fill each other's blanks, and must not disagree."""
    repeats = rows.same_asset()
    repeats[1:] &= rows.time[1:] == rows.time[:-1]
    if not repeats.any():
        return
    involved = np.flatnonzero(repeats | np.append(repeats[1:], False))
    starts = np.flatnonzero(~repeats[involved])
    kept = involved[np.append(starts[1:], len(involved)) - 1 if options.duplicates == "last" else starts]
    for column, values in rows.columns.items():
        if values.dtype.kind != "f":
            merge = np.minimum if column == "eligible" else np.maximum
            values[kept] = merge.reduceat(values[involved], starts)
            continue
        low, high = (merge.reduceat(values[involved], starts) for merge in (np.fmin, np.fmax))
        conflicts = np.flatnonzero(high - low > 1e-9 * np.maximum(np.abs(high), 1e-3))
        if len(conflicts):
            cells = first_few(
                (
                    f"{rows.names[rows.asset[kept[i]]]} {when(rows.time[kept[i]])} "
                    f"({column} {low[i]:.8g} and {high[i]:.8g})"
                    for i in conflicts
                ),
                len(conflicts),
            )
            if not options.duplicates:
                raise DataError(
                    f"{source} has conflicting duplicate rows: {cells}. "
                    f"Correct them, or pass --duplicates first or last."
                )
            record.caveat(f"Kept the {options.duplicates} of conflicting rows: {cells}.")
        values[kept] = np.where(np.isnan(values[kept]), high, values[kept])
    chosen = np.ones(len(rows), bool)
    chosen[involved] = False
    chosen[kept] = True
    record.note(f"Collapsed {len(involved) - len(kept):,} repeated rows.")
    rows.keep(chosen)


def trim_to_returns(rows: Rows, source: str) -> None:
    """Drop months before the first return and after the last. Refuse a whole missing month in between."""
    months = distinct(rows.time[~np.isnan(rows["ret"])])
    if not len(months):
        raise DataError(f"{source} has no return for a whole month, within any --start and --end.")
    missing = np.setdiff1d(np.arange(months[0], months[-1] + 1), months)
    if len(missing):
        raise DataError(
            f"{source} has no returns at all for {first_few(map(month_name, missing), len(missing))}. "
            "Add the missing months, or keep one side of the gap with --start or --end."
        )
    rows.keep((rows.time >= months[0]) & (rows.time <= months[-1]))
