"""Read headings that give both an asset and a field, in one cell or in two rows."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from backtest.core.errors import DataError
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import (
    ASSET_NAMES,
    DATE_NAMES,
    REMARK_NAMES,
    ROW_NUMBER_NAMES,
    TICKER_ROW_NAMES,
    simplified,
)
from backtest.data.readers.cells.vendors import (
    BLOOMBERG,
    BLOOMBERG_KEY,
    DATASTREAM,
    NO_VENDOR,
    YFINANCE,
    Vendor,
    vendor_of,
)
from backtest.data.readers.files.sheets import Grid, cell

_ROWS_ABOVE = 4  # the header, at most: names, tickers, descriptions and fields
_DATASTREAM_CODE = re.compile(r"(.+?)\((\w+)\)(~.*)?")
_DATASTREAM_NAME = re.compile(r"(.+) - (.+)")


class Label(NamedTuple):
    """What the headings say of one column. `date` is the column of its dates."""

    asset: str
    field: str
    date: int
    description: str = ""
    currency: str = ""


@dataclass
class Labels:
    by_column: dict[int, Label]
    vendor: Vendor


def find_labels(header: Header, date: int, wanted: str | None) -> Labels | None:
    """None unless the headings name both assets and fields. `wanted` is the field that the user names, if any."""
    rows = _heading_rows(header, date)
    width = header.sheet.width
    labels = _in_codes(rows, date, width) or _in_two_rows(rows, date, width, wanted) or _in_one_heading(header, date)
    if labels:
        labels.by_column = {at: label for at, label in labels.by_column.items() if not _is_remark(at, rows)}
    return labels


def _heading_rows(header: Header, date: int) -> Grid:
    """The header, with the rows just above it and those between it and the first date."""
    head = header.sheet.head
    above = [row for row in head[: header.row] if any(row)][-_ROWS_ABOVE:]
    below = head[header.row :]
    first_dated = next((at for at, row in enumerate(below) if spelled(cell(row, date))), 1)
    return [*above, header.cells, *filter(any, below[1:first_dated])]


def _is_remark(column: int, heading_rows: Grid) -> bool:
    texts = [simplified(cell(row, column)) for row in heading_rows]
    return not any(texts) or any(text in REMARK_NAMES for text in texts)


def _in_codes(heading_rows: Grid, date: int, width: int) -> Labels | None:
    """Datastream's U:IBM(RI), or IBM - TOT RETURN IND."""
    rows = {simplified(cell(row, date)): row for row in heading_rows}
    labels = {}
    for at in range(date + 1, width):
        name = cell(rows.get("name", []), at)
        code = cell(rows.get("code", []), at)
        match = _DATASTREAM_CODE.fullmatch(code) or _DATASTREAM_NAME.fullmatch(name)
        if match:
            field = "MV" if simplified(match[2]) == "marketvalue" else match[2]
            labels[at] = Label(match[1], field, date, name, cell(rows.get("currency", []), at))
    known = (*DATASTREAM.values, *DATASTREAM.cap)
    is_datastream = any(simplified(label.field) in known for label in labels.values())
    return Labels(labels, DATASTREAM) if is_datastream else None


def _in_two_rows(heading_rows: Grid, date: int, width: int, wanted: str | None) -> Labels | None:
    """A row of tickers and a row of fields, in either order. A vendor's codes beat a row that describes them."""
    for fields in sorted(heading_rows, key=lambda row: vendor_of(row[date + 1 :]) is not BLOOMBERG):
        vendor = vendor_of(fields[date + 1 :])
        if not _is_row_of_fields(fields, date, vendor, wanted):
            continue
        tickers = _ticker_row([row for row in heading_rows if row is not fields], fields, date, vendor)
        if tickers is None:
            continue
        if {simplified(cell(fields, date)), simplified(cell(tickers, date))} == {"price", "ticker"}:
            vendor = YFINANCE
        return Labels(_paired(tickers, fields, date, width), vendor)
    return None


def _is_row_of_fields(row: list[str], date: int, vendor: Vendor, wanted: str | None) -> bool:
    """It names values, and either repeats them or is mostly understood. Tickers do neither."""
    named = [text for at, text in enumerate(row) if text and at != date and simplified(text) not in DATE_NAMES]
    values = [text for text in named if vendor.meaning_of(text) or headings.cap_scale(text)]
    repeatable = values + [text for text in named if wanted and simplified(text) == simplified(wanted)]
    if vendor is BLOOMBERG or any(named.count(text) > 1 for text in set(repeatable)):
        return True
    known = [text for text in named if headings.is_field(text) or vendor.meaning_of(text)]
    return bool(values) and 2 * len(known) >= len(named)


def _ticker_row(rows: Grid, fields: list[str], date: int, vendor: Vendor) -> list[str] | None:
    """Fields that repeat need a row of tickers. Above others, a row that does not say it has tickers is a title."""
    rows = [row for row in rows if not any(map(spelled, row))]
    named = [text for at, text in enumerate(fields) if text and at != date]
    if any(simplified(text) in ASSET_NAMES for text in named):
        return None  # a long table
    for row in reversed(rows):
        says_so = simplified(cell(row, date)) in TICKER_ROW_NAMES and any(row[date + 1 :])
        has_keys = any(BLOOMBERG_KEY.search(text) and not headings.meaning_of(text) for text in row)
        if says_so or has_keys:
            return row
    fields_repeat = len(set(named)) < len(named) or not all(fields[date + 1 :])
    if not (fields_repeat or vendor is BLOOMBERG):
        return None
    candidates = [row for row in rows if any(row[date + 1 :]) or vendor is BLOOMBERG]
    return max(reversed(candidates), key=lambda row: len(set(row)), default=None)


def _paired(tickers: list[str], fields: list[str], date: int, width: int) -> dict[int, Label]:
    """Each ticker may have its own column of dates."""
    labels = {}
    for at, (ticker, field) in enumerate(zip(_spanning(tickers, width), _spanning(fields, width), strict=True)):
        if at == date or simplified(cell(fields, at)) in DATE_NAMES:
            date = at
        elif ticker and (cell(fields, at) or cell(tickers, at)):
            labels[at] = Label(ticker, field, date)
    return labels


def _spanning(row: list[str], width: int) -> list[str]:
    """A heading that spans several columns stands only over the first."""
    filled = [cell(row, at) for at in range(width)]
    for at in range(1, width):
        filled[at] = filled[at] or filled[at - 1]
    return filled


def _in_one_heading(header: Header, date: int) -> Labels | None:
    """Such as BRK.B.Close, or adj_close_KO."""
    if header.has(*ASSET_NAMES):
        return None
    unread = (*REMARK_NAMES, *ROW_NUMBER_NAMES)
    names = {at: name for at, name in enumerate(header.cells) if at != date and simplified(name) not in unread}
    if len(names) > 1 and len(set(names.values())) == 1:  # one field, whose assets stand in another row
        return None
    for is_suffix in (True, False):
        ways = {at: splits_of(name, is_suffix) for at, name in names.items()}
        assets = set(map(_asset_with_values, ways.values()))
        labels = {}
        for at, splits in ways.items():
            fitting = [Label(asset, field, date) for asset, field in splits if asset in assets]
            if fitting:
                labels[at] = max(fitting, key=lambda label: len(label.asset))
        strays = [name for at, name in names.items() if at not in labels]
        if len(labels) <= len(strays) or any(map(headings.meaning_of, strays)):
            continue
        if strays:
            raise DataError(
                f"{header.sheet.name}: '{strays[0]}' lacks the asset and the price or return field that the other "
                "headings have. Rename or remove it."
            )
        return Labels(labels, NO_VENDOR)
    return None


def _asset_with_values(splits: list[tuple[str, str]]) -> str | None:
    """A heading's asset, if its longest known field holds returns, prices or caps."""
    for asset, field in splits:
        if headings.is_field(field):
            return asset if headings.meaning_of(field) or headings.cap_scale(field) else None
    return None


def splits_of(heading: str, is_suffix: bool) -> list[tuple[str, str]]:
    """Every way to part a heading into an asset and a field, longest field first."""
    parts = [(heading[: mark.start()], heading[mark.end() :]) for mark in re.finditer(r"[._ :|-]+", heading)]
    splits = parts if is_suffix else [(after, before) for before, after in reversed(parts)]
    if splits and headings.is_field(heading):  # Adj Close is one field, and LOW.Close is Lowe's
        splits = [
            (asset, field) for asset, field in splits if re.fullmatch("[A-Z]{1,4}", asset) and not field.isupper()
        ]
    return [(asset, field) for asset, field in splits if asset and len(simplified(field)) > 1]
