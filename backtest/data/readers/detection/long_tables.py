"""Detect tables with one row for each asset and date. A file of one security is one without a column of assets."""

import re
from collections.abc import Collection

import numpy as np

from backtest.core.errors import DataError, UnclearColumnError
from backtest.data.fields import BAR_FIELDS
from backtest.data.options import ImportOptions
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.currencies import CURRENCY, currency_column, names_a_currency
from backtest.data.readers.cells.header import Header, filled_cells, holds_text
from backtest.data.readers.cells.headings import (
    ASSET_NAMES,
    DESCRIPTIVE_NAMES,
    REMARK_NAMES,
    STACKED_FIELD_NAMES,
    simplified,
)
from backtest.data.readers.cells.numbers import MISSING
from backtest.data.readers.cells.vendors import Vendor, vendor_of
from backtest.data.readers.detection.bars import CLOSE, choose_bars, opening_weekdays
from backtest.data.readers.detection.choice import Fields, choose_adjustments, choose_cap, choose_value
from backtest.data.readers.detection.identifier_column import best_matching
from backtest.data.readers.detection.layout import ADJUSTMENT, ASSET, CAP, DATE, VALUE, Layout
from backtest.data.readers.files.sheets import Grid, cell
from backtest.data.store.rows import FLAG_DEFAULTS

_COLUMNS_SEARCHED = 50  # for identifiers, among headings that are not understood
_MOST_FIELDS = 24  # in a file of one security
_FEWEST_FIELDS_BESIDE_COUNTS = 3  # known ones. With fewer, unknown whole numbers are more likely identifiers.
_FEWEST_ROWS_TO_TELL = 4  # that dates repeat, or that a column numbers the rows
_FEWEST_BARS = 10  # rows, so that one column is not the highest by chance
_MOST_IN_A_BAR = 10  # columns
_PRICES_IN_A_BAR = 4
_WIDEST_BAR = 8  # typical moves from one row to the next. Four assets soon drift further apart.
_SECOND_PARTS = {"gvkey": "iid"}  # a company and its issue


def detect_long(
    header: Header, dates: list[int], options: ImportOptions, known: Collection[str], wants_caps: bool
) -> Layout | None:
    """None if the table is wide. The `known` assets, if any, show which of several columns identifies them."""
    source = header.sheet.name
    vendor = vendor_of(header.cells)
    if vendor.date and not options.date_column:
        dates = [header.positions[vendor.date]]
    rows = header.first_rows(dates[0])
    flags = header.columns_of({flag: [simplified(flag)] for flag in FLAG_DEFAULTS})
    unread = ("", *REMARK_NAMES, *map(simplified, flags))
    fields = {at: name for at, name in enumerate(header.cells) if at not in dates and simplified(name) not in unread}
    dates_repeat = _dates_repeat(rows, dates[0])
    assets = _asset_columns(header, fields, rows, vendor, options.asset_column, dates_repeat)
    if len(known) and assets:
        assets = _matching_columns(header, assets, known)
    if not assets and not _is_one_security(source, fields, rows, vendor, options, dates_repeat):
        return None
    fields = {at: name for at, name in fields.items() if at not in assets}
    _refuse_stacked_fields(header, rows, options)

    caps, cap_scale = choose_cap(source, fields, vendor, options)
    if wants_caps and not caps:
        caps = [at for at in fields if not holds_text(rows, at)]
        if len(caps) != 1:
            raise DataError(f"{source} needs a column of market caps headed 'mcap'.")
    shape = "a long table" if assets else "one security, named by its file"
    roles = {DATE: dates, ASSET: assets, VALUE: [], CAP: caps, **flags}
    layout = Layout(header.joining(assets), shape, roles, vendor=vendor, cap_scale=cap_scale)
    if caps and not vendor.caps_are_dollars and not names_a_currency(header.cells[caps[0]]):
        roles[CURRENCY] = currency_column(fields)
    if not wants_caps:
        _choose_values(layout, {at: name for at, name in fields.items() if [at] != caps}, rows, options)
    return layout


def _choose_values(layout: Layout, fields: Fields, rows: Grid, options: ImportOptions) -> None:
    """Give their roles to the returns or prices, to what adjusts them, and to the bars."""
    value, meaning = choose_value(layout.name, fields, rows, layout.vendor, options)
    layout.roles[VALUE] = [value]
    layout.roles[ADJUSTMENT], layout.meaning = choose_adjustments(fields, value, meaning, layout.vendor)
    layout.opening_weekdays = opening_weekdays(fields.values(), layout.vendor)
    if not options.no_bars:
        bars = choose_bars(fields, value, layout.vendor)
        layout.bars_close_with_value = bars.get(CLOSE) == value
        layout.roles |= {name: [bars[name]] for name in BAR_FIELDS if bars.get(name, value) != value}


def _dates_repeat(rows: Grid, date: int) -> bool:
    distinct_rows = len(set(map(tuple, rows)))
    distinct_dates = len({cell(row, date) for row in rows})
    return distinct_rows >= max(_FEWEST_ROWS_TO_TELL, 2 * distinct_dates)


def _refuse_stacked_fields(header: Header, rows: Grid, options: ImportOptions) -> None:
    stacked = header.find(STACKED_FIELD_NAMES)
    if stacked is None:
        return
    has_unnamed_values = header.has("value") and not options.value_column
    if has_unnamed_values or len({cell(row, stacked) for row in rows}) > 1:
        raise DataError(
            f"{header.sheet.name} stacks several fields in '{header.cells[stacked]}'. Give each its own column."
        )


def _asset_columns(
    header: Header, fields: Fields, rows: Grid, vendor: Vendor, named: str | None, is_certain: bool
) -> list[int]:
    """The columns that identify an asset, if any. Unless one `is_certain`, it may be a ticker over returns."""
    if named:
        parts = [named] if named in header.cells else named.split(",")
        return [header.named(part.strip()) for part in parts]
    names = [name for name in (vendor.asset, *ASSET_NAMES) if name and header.has(name)]
    found = [header.find([name]) or 0 for name in names]
    found = [at for at in found if is_certain or holds_text(rows, at) or _holds_whole_numbers(rows, at)]
    if found:
        at = next((at for at in found if _identifies_every_row(rows, at)), found[0])
        second = _SECOND_PARTS.get(simplified(header.cells[at]), "-")
        return [at, header.positions[second]] if header.has(second) else [at]
    unknown = [
        at for at, name in fields.items() if not headings.is_field(name) and simplified(name) not in DESCRIPTIVE_NAMES
    ]
    texts = [at for at in unknown[:_COLUMNS_SEARCHED] if holds_text(rows, at)]
    has_values = len(fields) == 2 or any(map(vendor.meaning_of, fields.values()))
    return texts if len(texts) == 1 and has_values else []


def _matching_columns(header: Header, usual: list[int], known: Collection[str]) -> list[int]:
    """The `usual` columns of identifiers, unless another matches more of the `known` assets."""
    others = [
        header.positions[name] for name in ASSET_NAMES if header.has(name) and header.positions[name] not in usual
    ]
    if not others:
        return usual
    columns = [usual[0], *others]
    texts = header.joining(usual).distinct_texts(columns)
    best = best_matching(header, dict(zip(columns, texts, strict=True)), known)
    return usual if best is None or best == usual[0] else [best]


def _holds_whole_numbers(rows: Grid, column: int) -> bool:
    cells = filled_cells(rows, column)
    return bool(cells) and all(re.fullmatch(r"\d+([.,]0+)?", text) for text in cells)


def _identifies_every_row(rows: Grid, column: int) -> bool:
    cells = [cell(row, column) for row in rows]
    counts = [str(number) for number in range(len(cells) + 1)]
    numbers_rows = len(cells) >= _FEWEST_ROWS_TO_TELL and cells in (counts[:-1], counts[1:])
    return not numbers_rows and not any(text != "NA" and re.match(MISSING, text) for text in cells)


def _is_one_security(
    source: str, fields: Fields, rows: Grid, vendor: Vendor, options: ImportOptions, dates_repeat: bool
) -> bool:
    names = list(fields.values())
    values = [name for name in names if vendor.meaning_of(name) or headings.cap_scale(name)]
    known = [name for name in names if name in values or headings.is_field(name)]
    unknown = [at for at, name in fields.items() if name not in known][:_COLUMNS_SEARCHED]
    has_returns = any(meaning.kind == "returns" for meaning in filter(None, map(vendor.meaning_of, values)))
    has_counts = any(_holds_whole_numbers(rows, at) for at in unknown)
    may_number_assets = has_returns and has_counts and len(known) < _FEWEST_FIELDS_BESIDE_COUNTS
    if len(names) > 1 and (dates_repeat or may_number_assets):
        raise UnclearColumnError(f"{source} looks like a long table. Pass --asset-column and --value-column.")
    if options.value_column:
        return True
    if len(names) > _MOST_FIELDS and 2 * len(known) < len(names):
        return False
    has_only_fields = len(known) == len(names)
    telling = [name for name in values if vendor.meaning_of(name) or has_only_fields]
    if not all(map(headings.could_be_ticker, telling)) or (has_only_fields and any(map(vendor.meaning_of, names))):
        return True
    if not all(map(headings.could_be_ticker, names)) and _holds_a_range(rows, list(fields)):
        raise UnclearColumnError(
            f"{source} looks like one security's open, high, low and close ({', '.join(names)}), under headings that "
            "are not understood. Pass --kind prices, and --value-column with the heading of the close."
        )
    return False


def _holds_a_range(rows: Grid, columns: list[int]) -> bool:
    """Whether four columns stay within a few moves of each other, one always highest and one always lowest."""
    if len(rows) < _FEWEST_BARS or len(columns) > _MOST_IN_A_BAR:
        return False
    plain = [[cell(row, at).replace(",", ".") for row in rows] for at in columns]
    table = np.array([one for one in plain if all(re.fullmatch(r"\d+\.?\d*", text) for text in one)], float)
    for first in range(len(table) - _PRICES_IN_A_BAR + 1):
        four = table[first : first + _PRICES_IN_A_BAR]
        high = four.max(axis=0)
        low = four.min(axis=0)
        is_bounded = (four == high).all(axis=1).any() and (four == low).all(axis=1).any()
        if is_bounded and 0 < np.median(high - low) < _WIDEST_BAR * np.median(np.abs(np.diff(four))):
            return True
    return False
