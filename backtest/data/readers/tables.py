"""Long and wide tables of returns, prices or caps: detect the layout, then read what it says."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.body import Body
from backtest.data.readers.cells.dated_header import find_dated_table
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.numbers import LETTER_OR_MISSING, MISSING
from backtest.data.readers.cells.vendors import NO_VENDOR, Vendor
from backtest.data.readers.detection.field_tables import detect_fields
from backtest.data.readers.detection.layout import ASSET, CAP, DATE, VALUE, AssetColumns, Layout
from backtest.data.readers.detection.long_tables import detect_long
from backtest.data.readers.detection.wide_tables import detect_wide
from backtest.data.readers.files.sheets import Sheet
from backtest.data.store.rows import FLAG_DEFAULTS, Rows, concatenate, from_wide


def detect_table(sheet: Sheet, options: ImportOptions, known: Collection[str], wants_caps: bool = False) -> Layout:
    """The layout of a table of returns or prices or, if it `wants_caps`, of market caps alone.

    The `known` assets are those that a side file must match.
    """
    header, dates = find_dated_table(sheet, options.date_column)
    layout = None if options.asset_column else detect_fields(header, dates, options, wants_caps)
    layout = layout or detect_long(header, dates, options, known, wants_caps)
    return layout or detect_wide(header, dates, options, wants_caps)


def read_table(layout: Layout, options: ImportOptions) -> Observed:
    """Rows by asset and day. Caps are in money, and a column with percent signs is in decimals."""
    column = "price" if layout.meaning.kind == "prices" else "ret"
    rows, signs = (_read_wide if layout.series else _read_long)(layout, column, options)
    signed = bool(signs) and all(signs)
    if "mcap" in rows.columns:
        rows.columns["mcap"] = rows["mcap"] * layout.cap_scale
    return Observed(
        layout.name,
        rows,
        replace(layout.meaning, is_percent=False) if signed else layout.meaning,
        is_decimal=signed,
        has_signs=any(signs),
        dates_are_exact=layout.vendor.dates_are_exact,
        dead=frozenset(one.asset for one in layout.series if one.is_dead),
    )


def _read_long(layout: Layout, column: str, options: ImportOptions) -> tuple[Rows, list[bool]]:
    asset = layout.column(ASSET)
    value = layout.column(VALUE)
    caps = layout.columns(CAP)
    flags = {flag: layout.only(flag) for flag in FLAG_DEFAULTS if flag in layout.roles}
    others = [*flags.values(), *layout.columns(ASSET)[:1]]
    body = Body(layout.header, layout.only(DATE), [*layout.columns(VALUE), *caps], others, options, layout.vendor)
    missing = LETTER_OR_MISSING if asset is not None and simplified(layout.label(asset)) == "permno" else MISSING
    for batch in body:
        columns: dict[str, Any] = {flag: batch.flags(at, FLAG_DEFAULTS[flag]) for flag, at in flags.items()}
        if value is not None:
            columns[column] = batch.numbers(value, missing)
        if caps:
            columns["mcap"] = batch.table(caps).prod(axis=1)
        body.keep_rows(batch, asset, columns)
    return body.take_rows(Path(layout.name).stem if asset is None else asset), [value in body.percent_columns]


def read_columns(
    header: Header, date: int, columns: list[int], options: ImportOptions, vendor: Vendor = NO_VENDOR
) -> tuple[Ints, Floats, set[int]]:
    """Days, (days, columns) values, and the columns that had percent signs."""
    body = Body(header, date, columns, [], options, vendor)
    for batch in body:
        body.keep(date=batch.date, values=batch.table(columns))
    return body.take_days(), body.take("values").reshape(-1, len(columns)), body.percent_columns


def _read_wide(layout: Layout, column: str, options: ImportOptions) -> tuple[Rows, list[bool]]:
    by_date: dict[int, list[AssetColumns]] = defaultdict(list)
    for one in layout.series:
        by_date[one.date].append(one)
    parts = []
    signs = []
    for date, group in by_date.items():
        with_caps = [(at, one.cap) for at, one in enumerate(group) if one.cap is not None and one.cap != one.value]
        wanted = [*(one.value for one in group), *(cap for _, cap in with_caps)]
        days, table, signed = read_columns(layout.header, date, wanted, options, layout.vendor)
        values = table[:, : len(group)]
        is_signed = np.isin(wanted[: len(group)], list(signed))
        if signed and layout.meaning.is_percent:
            values[:, ~is_signed] /= 100
            is_signed[:] = True
        is_empty = np.isnan(values).all(axis=0)
        signs += is_signed[~is_empty].tolist()
        columns = {column if layout.columns(VALUE) else "mcap": values}
        if with_caps:
            columns["mcap"] = np.full(values.shape, np.nan)
            columns["mcap"][:, [at for at, _ in with_caps]] = table[:, len(group) :]
        parts.append(from_wide([one.asset for one in group], days, columns))
    return concatenate(parts), signs
