"""Sheets with a ticker and a field above each column: yfinance, Bloomberg and Datastream."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.months import first_day, month_of
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.readers.body import Header, simplified
from backtest.data.readers.dates import spelled
from backtest.data.readers.layout import DATE_NAMES, REMARK_NAMES, cell
from backtest.data.readers.tables import note_empty, read_columns
from backtest.data.rows import Rows, concatenate, from_wide

# Best first.
_PRICE_FIELDS = (
    "adjclose",
    "close",
    "totreturnindexgrossdvds",
    "totreturnindexnetdvds",
    "ri",
    "totreturnind",
)
_WITHOUT_DIVIDENDS = ("pxlast", "p", "pi", "price", "priceindex")
_CAP_FIELDS = ("curmktcap", "mv", "marketvalue")  # in millions
_PADDED_DAYS = 85


class _Column(NamedTuple):
    ticker: str
    field: str
    at: int
    date: int
    is_dead: bool = False


def read_vendor_sheet(header: Header, date: int, options: ImportOptions, record: Record) -> Observed | None:
    """None if the sheet has none of these layouts."""
    above = [row for row in header.sheet.head[: header.row] if any(row)][-4:]
    for layout, find in (("yfinance", _yfinance), ("Datastream", _datastream), ("Bloomberg", _bloomberg)):
        if columns := [one for one in find(header, date, above) if not _is_remark(one.at, [*above, header.cells])]:
            header = Header(header.sheet, header.row, [cell(header.cells, at) for at in range(header.sheet.width)])
            rows = _read(header, columns, layout, options, record)
            return Observed(header.sheet.name, f"{layout} prices", rows)
    return None


def _is_remark(column: int, headings: list[list[str]]) -> bool:
    texts = [simplified(cell(row, column)) for row in headings]
    return not any(texts) or any(text in REMARK_NAMES for text in texts)


def _yfinance(header: Header, date: int, above: list[list[str]]) -> list[_Column]:
    has_date_row = not any(text for at, text in enumerate(header.cells) if at != date)
    pair = above[-2:] if has_date_row else [*above[-1:], header.cells]
    if len(pair) < 2:
        return []
    for fields, tickers in (pair, pair[::-1]):
        if {"close", "adjclose"} & set(map(simplified, fields)) and (
            has_date_row or "ticker" in map(simplified, tickers[:1])
        ):
            named = zip(_filled(tickers), _filled(fields), strict=False)
            return [
                _Column(ticker, simplified(field), at, date) for at, (ticker, field) in enumerate(named) if at != date
            ]
    return []


def _bloomberg(header: Header, date: int, above: list[list[str]]) -> list[_Column]:
    titles = [row for row in above if not any(map(spelled, row))]
    if not header.has("totreturnindexgrossdvds", "totreturnindexnetdvds", "pxlast") or not titles:
        return []
    with_keys = [row for row in titles if any(re.search(r"(?i) (equity|index|comdty|curncy)$", text) for text in row)]
    if not with_keys and header.has("ticker", "security"):
        return []
    tickers, columns = _filled((with_keys or titles[-1:])[0]), []
    for at, name in enumerate(map(simplified, header.cells)):
        if name in DATE_NAMES:
            date = at
        elif name:
            columns.append(_Column(tickers[min(at, len(tickers) - 1)], name, at, date))
    return columns


def _datastream(header: Header, date: int, above: list[list[str]]) -> list[_Column]:
    rows = {simplified(cell(row, date)): row for row in [*above, header.cells]}
    columns = []
    for at in range(date + 1, header.sheet.width):
        name = cell(rows.get("name", []), at)
        match = re.fullmatch(r"(.+?)\((\w+)\)(~.*)?", cell(rows.get("code", []), at)) or re.fullmatch(
            r"(.+) - (.+)", name
        )
        if match:
            columns.append(_Column(match[1], simplified(match[2]), at, date, bool(re.search(r"\b(DEAD|DELIST)", name))))
    return columns if any(column.field in _PRICE_FIELDS + _WITHOUT_DIVIDENDS for column in columns) else []


def _filled(cells: list[str]) -> list[str]:
    """A heading that spans several columns stands only over the first."""
    filled = list(cells)
    for at in range(1, len(filled)):
        filled[at] = filled[at] or filled[at - 1]
    return filled


def _read(header: Header, columns: list[_Column], layout: str, options: ImportOptions, record: Record) -> Rows:
    source = header.sheet.name
    fields = (simplified(options.value_column),) if options.value_column else _PRICE_FIELDS + _WITHOUT_DIVIDENDS
    groups: dict[tuple[int, str], dict[str, _Column]] = defaultdict(dict)
    for column in columns:
        if groups[column.date, column.ticker].setdefault(column.field, column) != column:
            raise DataError(f"{source} has two '{column.field}' columns for {column.ticker}. Remove one.")
    by_date: dict[int, list[tuple[_Column, _Column | None]]] = defaultdict(list)
    for (date, ticker), offered in groups.items():
        price, cap = (
            next((offered[name] for name in names if name in offered), None) for names in (fields, _CAP_FIELDS)
        )
        if price is None:
            raise DataError(f"{source} has no price or total-return field for {ticker}. Name one with --value-column.")
        if price.field in _WITHOUT_DIVIDENDS:
            record.caveat(f"{layout} prices leave out dividends, so average returns are too low.")
        by_date[date].append((price, cap))

    parts, empty = [], []
    for date, pairs in by_date.items():
        wanted = [column.at for pair in pairs for column in pair if column]
        days, table, _ = read_columns(header, date, wanted, options)
        order = np.argsort(days, kind="stable")
        days, values = days[order], dict(zip(wanted, table[order].T, strict=True))
        if layout == "Datastream":
            days = _as_month_ends(days, record)
        for price, cap in pairs:
            rows = from_wide([price.ticker], days, values[price.at][:, None], "price")
            if cap:
                rows.columns["mcap"] = 1e6 * values[cap.at][np.searchsorted(days, rows.time)]
            if layout == "Datastream" and len(rows):
                _cut_padding(rows, price.is_dead, record)
            empty += [price.ticker] * (not len(rows))
            parts.append(rows)
    note_empty(source, empty, record)
    return concatenate(parts)


def _as_month_ends(days: Ints, record: Record) -> Ints:
    """Datastream gives the value on the date shown. On the 1st, that ends the month before."""
    starts = first_day(month_of(days))
    if (days - starts > 3).any():
        return days
    record.note("Datastream values from the start of each month stand for the end of the month before.")
    return starts - 1


def _cut_padding(rows: Rows, is_dead: bool, record: Record) -> None:
    """Datastream repeats a dead stock's last value, which would read as returns of zero."""
    prices: Floats = rows["price"]
    last_change = int(np.flatnonzero(prices != prices[-1]).max(initial=-1)) + 1
    if last_change < len(rows) - 1 and (is_dead or rows.time[-1] - rows.time[last_change] > _PADDED_DAYS):
        rows.keep(np.arange(len(rows)) <= last_change)
        rows.columns["delisted"] = (np.arange(len(rows)) == last_change) & is_dead
        record.note("Cut the repeated last values of dead Datastream series.")
