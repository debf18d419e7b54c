"""Detect tables with assets across: one column each, or several fields each under one or two rows of headings."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from backtest.core.arrays import Floats
from backtest.core.errors import DataError
from backtest.core.factor_names import factors_among
from backtest.data.observed import Meaning
from backtest.data.options import ImportOptions
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.body import identifier
from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.header import Header, cell
from backtest.data.readers.cells.headings import DATE_NAMES, REMARK_NAMES, simplified
from backtest.data.readers.cells.numbers import numbers_in
from backtest.data.readers.cells.sheets import Grid
from backtest.data.readers.cells.vendors import DATASTREAM, NO_VENDOR, YFINANCE, Vendor, vendor_of
from backtest.data.readers.detection.choice import Fields, as_told, choose_cap, choose_value
from backtest.data.readers.detection.layout import CAP, DATE, FACTOR, VALUE, AssetColumns, Layout

_ROW_NUMBERS = ("unnamed0", "row", "no", "")
_PARTS_OF_DATES = ("year", "month", "dateff")
_ROWS_ABOVE = 4
_BLOOMBERG_KEY = re.compile(r"(?i) (equity|index|comdty|curncy)$")
_DATASTREAM_CODE = re.compile(r"(.+?)\((\w+)\)(~.*)?")
_DATASTREAM_NAME = re.compile(r"(.+) - (.+)")


class _Label(NamedTuple):
    asset: str
    field: str
    date: int
    description: str = ""


_Labels = tuple[dict[int, _Label], Vendor] | None


def detect_fields(header: Header, dates: list[int], options: ImportOptions, wants_caps: bool) -> Layout | None:
    """For tables whose headings give both an asset and a field. None for any other."""
    below = header.sheet.head[header.row :]
    first_dated = next((at for at, row in enumerate(below) if spelled(cell(row, dates[0]))), 1)
    above = [row for row in header.sheet.head[: header.row] if any(row)][-_ROWS_ABOVE:]
    heading_rows = [*above, header.cells, *filter(any, below[1:first_dated])]
    finders: tuple[Callable[[Grid, Header, int], _Labels], ...] = (_in_codes, _in_two_rows, _in_one_heading)
    found = next(filter(None, (find(heading_rows, header, dates[0]) for find in finders)), None)
    if found is None:
        return None
    labels, vendor = found
    labels = {at: label for at, label in labels.items() if not _is_remark(at, heading_rows)}
    groups: dict[tuple[int, str], Fields] = defaultdict(dict)
    for at, label in labels.items():
        groups[label.date, label.asset][at] = label.field

    rows, series, meanings, scales = header.first_rows(dates[0]), [], {}, set()
    for (date, asset), fields in groups.items():
        source = f"{header.sheet.name} ({asset})"
        caps, scale = choose_cap(source, fields, vendor, options)
        if wants_caps and not caps:
            raise DataError(f"{source} has no field of market caps.")
        value, meaning = (caps[0], Meaning()) if wants_caps else choose_value(source, fields, rows, vendor, options)
        meanings[meaning] = f"'{fields[value]}' for {asset}"
        scales |= {scale} if caps else set()
        is_dead = bool(re.search(r"(?i)\b(dead\b|delist)", labels[value].description))
        series.append(AssetColumns(identifier(asset), date, value, next(iter(caps), None), is_dead))
    if len({(one.kind, one.is_log, one.is_excess) for one in meanings}) > 1 or len(scales) > 1:
        raise DataError(
            f"{header.sheet.name} mixes {' with '.join(meanings.values())}. Give every asset the same fields."
        )
    roles = {
        DATE: list(dict.fromkeys([*dates, *(one.date for one in series)])),
        VALUE: [] if wants_caps else [one.value for one in series],
        CAP: [one.cap for one in series if one.cap is not None],
    }
    header = Header(header.sheet, header.row, [cell(header.cells, at) for at in range(header.sheet.width)])
    meaning = max(meanings, key=lambda one: (one.lacks_dividends, not one.is_adjusted))
    shape = f"fields of {len(series):,} asset{'' if len(series) == 1 else 's'}"
    names = {at: label.field for at, label in labels.items()}
    return Layout(header, shape, roles, meaning, vendor, series, max(scales, default=1.0), names)


def _is_remark(column: int, heading_rows: Grid) -> bool:
    texts = [simplified(cell(row, column)) for row in heading_rows]
    return not any(texts) or any(text in REMARK_NAMES for text in texts)


def _in_codes(heading_rows: Grid, header: Header, date: int) -> _Labels:
    """Datastream's U:IBM(RI), or IBM - TOT RETURN IND."""
    rows = {simplified(cell(row, date)): row for row in heading_rows}
    labels = {}
    for at in range(date + 1, header.sheet.width):
        name = cell(rows.get("name", []), at)
        if match := _DATASTREAM_CODE.fullmatch(cell(rows.get("code", []), at)) or _DATASTREAM_NAME.fullmatch(name):
            labels[at] = _Label(match[1], "MV" if simplified(match[2]) == "marketvalue" else match[2], date, name)
    known = (*DATASTREAM.values, *DATASTREAM.cap)
    return (labels, DATASTREAM) if any(simplified(label.field) in known for label in labels.values()) else None


def _in_two_rows(heading_rows: Grid, header: Header, date: int) -> _Labels:
    """A row of tickers and a row of fields, in either order. Each ticker may have its own column of dates."""
    for fields in heading_rows:
        vendor = vendor_of(fields[date + 1 :])
        named = [text for at, text in enumerate(fields) if text and at != date and simplified(text) not in DATE_NAMES]
        known = [text for text in named if headings.is_field(text) or vendor.meaning_of(text)]
        has_values = any(vendor.meaning_of(text) or headings.cap_scale(text) for text in known)
        if not has_values or len(known) < len(named) / 2:
            continue
        tickers = _ticker_row([row for row in heading_rows if row is not fields], fields, date, vendor)
        if tickers is None:
            continue
        if {"price", "ticker"} <= {simplified(cell(row, date)) for row in (fields, tickers)}:
            vendor = YFINANCE
        labels, width = {}, header.sheet.width
        for at, (ticker, field) in enumerate(zip(_filled(tickers, width), _filled(fields, width), strict=True)):
            if at == date or simplified(cell(fields, at)) in DATE_NAMES:
                date = at
            elif ticker and (cell(fields, at) or cell(tickers, at)):
                labels[at] = _Label(ticker, field, date)
        return labels, vendor
    return None


def _ticker_row(rows: Grid, fields: list[str], date: int, vendor: Vendor) -> list[str] | None:
    """Fields that repeat need a row of tickers. Above others, a row that does not say it has tickers is a title."""
    rows = [row for row in rows if not any(map(spelled, row))]
    named = [text for at, text in enumerate(fields) if text and at != date]
    if any(simplified(text) in headings.ASSET_NAMES for text in named):
        return None  # a long table
    for row in reversed(rows):
        says_so = simplified(cell(row, date)) in ("ticker", "tickers", "symbol", "symbols") and any(row[date + 1 :])
        if says_so or any(map(_BLOOMBERG_KEY.search, row)):
            return row
    needs_tickers = len(set(named)) < len(named) or vendor.name == "Bloomberg" or not all(fields[date + 1 :])
    candidates = [row for row in rows if any(row[date + 1 :]) or vendor.name == "Bloomberg"]
    return max(reversed(candidates), key=lambda row: len(set(row))) if needs_tickers and candidates else None


def _filled(cells: list[str], width: int) -> list[str]:
    """A heading that spans several columns stands only over the first."""
    filled = [cell(cells, at) for at in range(width)]
    for at in range(1, width):
        filled[at] = filled[at] or filled[at - 1]
    return filled


def _in_one_heading(_: Grid, header: Header, date: int) -> _Labels:
    """Such as BRK.B.Close, or adj_close_KO."""
    names = {at: name for at, name in enumerate(header.cells) if name and at != date}
    names = {at: name for at, name in names.items() if simplified(name) not in (*REMARK_NAMES, *_ROW_NUMBERS)}
    if header.has(*headings.ASSET_NAMES):
        return None
    for is_suffix in (True, False):
        cuts = {at: _cuts(name, is_suffix) for at, name in names.items()}
        assets = {asset for ways in cuts.values() if (asset := _asset_with_values(ways))}
        labels = {}
        for at, ways in cuts.items():
            if fitting := [(asset, field) for asset, field in ways if asset in assets]:
                labels[at] = _Label(*max(fitting, key=lambda way: len(way[0])), date)
        strays = [name for at, name in names.items() if at not in labels]
        if len(labels) <= len(strays) or any(map(headings.meaning_of, strays)):
            continue
        if strays:
            raise DataError(
                f"{header.sheet.name}: '{strays[0]}' lacks the asset and the price or return field that the other "
                "headings have. Rename or remove it."
            )
        return labels, NO_VENDOR
    return None


def _asset_with_values(ways: list[tuple[str, str]]) -> str | None:
    asset, field = next(((asset, field) for asset, field in ways if headings.is_field(field)), ("", ""))
    return asset if headings.meaning_of(field) or headings.cap_scale(field) else None


def _cuts(heading: str, is_suffix: bool) -> list[tuple[str, str]]:
    """Every way to part a heading into an asset and a field, longest field first."""
    parts = [(heading[: mark.start()], heading[mark.end() :]) for mark in re.finditer(r"[._ :|-]+", heading)]
    ways = parts if is_suffix else [(after, before) for before, after in reversed(parts)]
    if ways and headings.is_field(heading):  # Adj Close is one field, and LOW.Close is Lowe's
        ways = [(asset, field) for asset, field in ways if re.fullmatch("[A-Z]{1,4}", asset) and not field.isupper()]
    return [(asset, field) for asset, field in ways if asset and len(simplified(field)) > 1]


def value_columns(header: Header, dates: list[int]) -> list[int]:
    """Every column beside the date, except empty ones, remarks and a saved row index."""
    rows, date = header.first_rows(dates[0]), dates[0]
    for at, name in enumerate(header.cells):
        if not name and at > date and any(cell(row, at) for row in rows):
            raise DataError(f"{header.sheet.name}: column {at + 1} has values but no heading. Name it or remove it.")
    columns = [
        at
        for at, name in enumerate(header.cells)
        if name
        and at not in dates
        and simplified(name) not in REMARK_NAMES
        and name.lower() not in _PARTS_OF_DATES
        and not (at < date and simplified(name) in _ROW_NUMBERS)
    ]
    if not columns:
        raise DataError(f"{header.sheet.name} has dates but no column of values.")
    return columns


def detect_wide(header: Header, dates: list[int], options: ImportOptions, wants_caps: bool) -> Layout:
    """One column for each asset. Factors among them are set apart, and so is a stray field such as Volume."""
    columns, rows = value_columns(header, dates), header.first_rows(dates[0])
    names = [header.cells[at] for at in columns]
    factors = [columns[at] for at in factors_among(names, lambda at: _first_numbers(header, rows, columns[at]))]
    assets = [at for at in columns if at not in factors and not _is_stray_field(header.cells[at], names)]
    if not assets or (factors and header.has("dateff")):
        raise DataError(f"{header.sheet.name} holds factors or fields, not assets. Pass factors through --factors.")
    series = [
        AssetColumns(identifier(header.cells[at]), dates[0], at, at if wants_caps else None) for at in assets + factors
    ]
    roles = {DATE: dates, CAP if wants_caps else VALUE: assets, FACTOR: factors}
    return Layout(header, "a wide table", roles, as_told(Meaning(), options), series=series)


def _first_numbers(header: Header, rows: Grid, column: int) -> Floats:
    cells = pl.Series([cell(row, column) for row in rows], dtype=pl.String)
    return numbers_in(cells, [header.cells[column]] * len(cells), header.sheet, "point")


def _is_stray_field(heading: str, names: list[str]) -> bool:
    """Such as Volume, or KO Volume beside KO. Open, High and Low may be tickers or portfolios."""
    if re.fullmatch(r"(?i)volume|turnover|market.?cap|mcap|dividends|vwap", heading):
        return True
    return any(
        headings.words_of(field) & {"another field", "event"} and asset in names
        for asset, field in _cuts(heading, True)
    )
