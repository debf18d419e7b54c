"""Long and wide tables of returns, prices or caps: detect the layout, then read what it says."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.units import PERCENT_IN_ONE
from backtest.data.fields import BAR_FIELDS
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.batches import RowBatch
from backtest.data.readers.cells.body import Body
from backtest.data.readers.cells.currencies import CURRENCY, currencies_among
from backtest.data.readers.cells.dated_header import find_dated_table, with_headings_above
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.numbers import LETTER_OR_MISSING, MISSING
from backtest.data.readers.detection.bars import CLOSE
from backtest.data.readers.detection.field_tables import detect_fields
from backtest.data.readers.detection.layout import ADJUSTMENT, ASSET, CAP, DATE, VALUE, AssetColumns, Layout
from backtest.data.readers.detection.long_tables import detect_long
from backtest.data.readers.detection.wide_tables import detect_wide
from backtest.data.readers.files.sheets import Sheet
from backtest.data.store.provenance import Record
from backtest.data.store.rows import FLAG_DEFAULTS, Rows, concatenate, from_wide


@dataclass
class _Read:
    """Rows, whether each column of values had percent signs, and the currencies of the caps."""

    rows: Rows
    has_signs: list[bool]
    currencies: list[str]


def detect_table(sheet: Sheet, options: ImportOptions, known: Collection[str], wants_caps: bool = False) -> Layout:
    """The layout of a table of returns or prices or, if it `wants_caps`, of market caps alone.

    The `known` assets are those that a side file must match.
    """
    header, dates = find_dated_table(sheet, options.date_column)
    layout = None if options.asset_column else detect_fields(header, dates, options, wants_caps)
    if layout:
        return layout
    header = with_headings_above(header, dates[0])
    return detect_long(header, dates, options, known, wants_caps) or detect_wide(header, dates, options, wants_caps)


def read_table(layout: Layout, options: ImportOptions, record: Record) -> Observed:
    """Rows by asset and day. Caps are in money, and a column with percent signs is in decimals."""
    column = "price" if layout.meaning.kind == "prices" else "ret"
    read = _read_wide(layout, column, options) if layout.series else _read_long(layout, column, options)
    rows = read.rows
    if len(read.currencies) > 1:
        _drop_caps(layout, rows, read.currencies, record)
    if "mcap" in rows.columns:
        rows.columns["mcap"] = rows["mcap"] * layout.cap_scale
    for name, unit in layout.vendor.bar_units.items():
        if name in rows.columns:
            rows.columns[name] = rows[name] * unit
    is_decimal = bool(read.has_signs) and all(read.has_signs)
    return Observed(
        layout.name,
        rows,
        replace(layout.meaning, is_percent=False) if is_decimal else layout.meaning,
        is_decimal=is_decimal,
        has_signs=any(read.has_signs),
        dates_are_exact=layout.vendor.dates_are_exact,
        dead=frozenset(one.asset for one in layout.series if one.is_dead),
    )


def _drop_caps(layout: Layout, rows: Rows, currencies: list[str], record: Record) -> None:
    """Yen would outrank dollars. Returns are of use without caps, and a file of caps alone is not."""
    finding = f"{layout.name} has caps in several currencies ({first_few(currencies, len(currencies))})"
    remedy = "If they are all in dollars, head them 'mcap_usd'."
    if not layout.columns(VALUE):
        raise DataError(f"{finding}, which cannot be ranked. Convert them to one. {remedy}")
    record.caveat(f"{finding}, so they are left out. Pass caps in one currency through --caps. {remedy}")
    rows.columns.pop("mcap", None)


def _read_long(layout: Layout, column: str, options: ImportOptions) -> _Read:
    asset = layout.column(ASSET)
    value = layout.column(VALUE)
    caps = layout.columns(CAP)
    factors = layout.columns(ADJUSTMENT)
    flags = {flag: layout.only(flag) for flag in FLAG_DEFAULTS if flag in layout.roles}
    bars = {name: layout.only(name) for name in BAR_FIELDS if name in layout.roles}
    if layout.bars_close_with_value and (factors or column != "price"):
        bars[CLOSE] = layout.only(VALUE)
    others = [*flags.values(), *layout.columns(ASSET)[:1], *layout.columns(CURRENCY)]
    numeric = layout.columns(VALUE, CAP, ADJUSTMENT)
    body = Body(layout.header, layout.only(DATE), numeric, others, options, layout.vendor, list(bars.values()))
    missing = LETTER_OR_MISSING if asset is not None and simplified(layout.label(asset)) == "permno" else MISSING
    for batch in body:
        columns: dict[str, Any] = {flag: batch.flags(at, FLAG_DEFAULTS[flag]) for flag, at in flags.items()}
        if value is not None:
            columns[column] = batch.numbers(value, missing)
        if caps:
            columns["mcap"] = batch.table(caps).prod(axis=1)
        columns |= {_factor_name(at): batch.numbers(at) for at in factors}
        columns |= dict(zip(bars, batch.bars(list(bars.values())), strict=True))
        for at in layout.columns(CURRENCY):
            batch.codes(at)
        body.keep_rows(batch, asset, columns)
    rows = body.take_rows(Path(layout.name).stem if asset is None else asset)
    if factors:
        _adjust(rows, layout)
    currencies = currencies_among(text for at in layout.columns(CURRENCY) for text in body.texts_in(at))
    return _Read(rows, [value in body.percent_columns], currencies)


def _factor_name(column: int) -> str:
    return f"factor {column}"


def _adjust(rows: Rows, layout: Layout) -> None:
    """Apply a vendor's cumulative factors to its raw prices. A blank factor has not changed since the last."""
    rows.sort()
    for at in layout.columns(ADJUSTMENT):
        written = pd.Series(rows.columns.pop(_factor_name(at)))
        factors = written.where(written > 0)
        if factors.hasnans:
            factors = factors.groupby(rows.asset).ffill().groupby(rows.asset).bfill().fillna(1.0)
        adjustment = layout.vendor.adjustments[simplified(layout.label(at))]
        scale = factors.to_numpy() ** adjustment.power
        rows.columns["price"] = rows["price"] * scale
        for name in ("mcap", "volume") if adjustment.is_unit_of_price else ():
            if name in rows.columns:
                rows.columns[name] = (rows[name] * scale).astype(rows[name].dtype)


def read_columns(
    header: Header, date: int, columns: list[int], options: ImportOptions
) -> tuple[Ints, Floats, set[int]]:
    """(T,) day numbers, (T, columns) values, and the columns that had percent signs."""
    body = Body(header, date, columns, [], options)
    for batch in body:
        body.keep(date=batch.date, values=batch.table(columns))
    return body.take_days(), body.take("values").reshape(-1, len(columns)), body.percent_columns


def _read_wide(layout: Layout, column: str, options: ImportOptions) -> _Read:
    by_date: dict[int, list[AssetColumns]] = defaultdict(list)
    for one in layout.series:
        by_date[one.date].append(one)
    main = column if layout.columns(VALUE) else "mcap"
    parts = [_read_assets(layout, assets, main, options) for assets in by_date.values()]
    has_signs = [flag for part in parts for flag in part.has_signs]
    return _Read(concatenate([part.rows for part in parts]), has_signs, layout.cap_currencies)


def _read_assets(layout: Layout, assets: list[AssetColumns], main: str, options: ImportOptions) -> _Read:
    """Those that share one column of dates. Their values go into the field `main`."""
    values = [one.value for one in assets]
    caps = {place: one.cap for place, one in enumerate(assets) if one.cap is not None and one.cap != one.value}
    bars = {
        name: {place: one.bars[name] for place, one in enumerate(assets) if name in one.bars} for name in BAR_FIELDS
    }
    if main == "price" and all(CLOSE not in one.bars or one.bars[CLOSE] == one.value for one in layout.series):
        del bars[CLOSE]  # the price stands for it
    bars = {name: columns for name, columns in bars.items() if columns}
    numeric = [*values, *caps.values()]
    bar_columns = [at for columns in bars.values() for at in columns.values()]
    body = Body(layout.header, assets[0].date, numeric, [], options, layout.vendor, bar_columns)
    for batch in body:
        body.keep(date=batch.date, **{main: batch.table(values)})
        if caps:
            body.keep(mcap=_spread(batch.table(list(caps.values())).T, list(caps), batch, len(assets)))
        for name, columns in bars.items():
            body.keep(**{name: _spread(batch.bars(list(columns.values())), list(columns), batch, len(assets))})
    tables = {name: body.take(name).reshape(-1, len(assets)) for name in [main, *(["mcap"] if caps else []), *bars]}
    has_signs = np.isin(values, list(body.percent_columns))
    if has_signs.any() and layout.meaning.is_percent:
        tables[main][:, ~has_signs] /= PERCENT_IN_ONE
        has_signs[:] = True
    is_empty = np.isnan(tables[main]).all(axis=0)
    rows = from_wide([one.asset for one in assets], body.take_days(), tables)
    return _Read(rows, has_signs[~is_empty].tolist(), [])


def _spread(columns: Any, places: list[int], batch: RowBatch, assets: int) -> Floats:
    """(rows, assets) from the (rows,) `columns` of the assets at `places`, with NaN for the others."""
    table = np.full((assets, len(batch)), np.nan, columns[0].dtype)
    table[places] = columns
    return table.T
