"""Files of Kenneth French's Data Library: prose, then titled blocks of percent returns."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.units import PERCENT_IN_ONE
from backtest.data.audit.units import MISSING_CODES
from backtest.data.observed import Meaning, Observed
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.vendors import Vendor
from backtest.data.readers.detection.layout import DATE, VALUE, Layout
from backtest.data.readers.files.sheets import Grid, GridSheet, Sheet
from backtest.data.readers.tables import read_columns
from backtest.data.store.provenance import Record
from backtest.data.store.rows import from_wide

FRENCH = Vendor("French's library")
_PROSE = re.compile(r"(?i)CRSP database|Missing data are indicated|(Value|Equal) Weighted Returns|Kenneth R\. French")
_PORTFOLIO = re.compile(r"(?i)SMALL Lo\w+|Agric|NoDur|Cnsmr|Lo (10|20|30)")
_MILLION = 1e6  # the library's unit of size, in dollars
_PROSE_CELLS = 20  # a sentence is cut at its commas
_VINTAGE_ROWS = 10
_ROWS_SAMPLED = 50
_COLUMNS_SAMPLED = 200
_NAMES_SAMPLED = 8  # each set of portfolios has a telling name among its first


@dataclass
class Block:
    """One of a file's tables. Its title is in lower case."""

    title: str
    header: Header


@dataclass
class PortfolioLayout(Layout):
    firms: Block | None = None
    sizes: Block | None = None


def is_french(sheet: Sheet) -> bool:
    """By its prose or, where someone cut that off, by percentages with two of: its keys, names and missing code."""
    keyed = [at for at, row in enumerate(sheet.head) if row and spelled(row[0])]
    if not keyed or not keyed[0]:
        return False
    if any(_PROSE.search(" ".join(row[:_PROSE_CELLS])) for row in sheet.head[: keyed[0]]):
        return True
    header = sheet.head[keyed[0] - 1]
    cells = [text for at in keyed[:_ROWS_SAMPLED] for text in sheet.head[at][1:_COLUMNS_SAMPLED]]
    has_code = any(re.fullmatch(r"-99[.,]990*", text) for text in cells)
    has_names = any(map(_PORTFOLIO.fullmatch, header[:_NAMES_SAMPLED]))
    is_keyed = sheet.head[keyed[0]][0].isdigit() and "ret" not in map(simplified, header)
    is_percent = 2 * sum(bool(re.match(r"-?([1-9]|0[.,][2-9])", text)) for text in cells) > len(cells)
    return is_percent and has_code + has_names + is_keyed >= 2


def vintage(sheet: Sheet) -> dict[str, str]:
    match = re.search(r"(?i)(\d{6}) CRSP database", " ".join(" ".join(row) for row in sheet.head[:_VINTAGE_ROWS]))
    return {"vintage": match[1]} if match else {}


def find_blocks(sheet: Sheet) -> list[Block]:
    """The monthly, weekly or daily blocks. Annual ones are skipped."""
    rows = [(line, row) for line, row in enumerate(sheet.cells()) if any(row)]
    blocks = []
    text = []
    for is_data, group in groupby(rows, lambda item: _is_data(item[1])):
        lines, cells = zip(*group, strict=True)
        if not is_data:
            text = list(cells)
        elif text and spelled(cells[0][0]):
            blocks.append(_block(sheet, text, list(cells), lines[0]))
    if not blocks:
        raise DataError(f"{sheet.name} looks like a French library file, but has no monthly or daily table.")
    return blocks


def _is_data(row: list[str]) -> bool:
    is_keyed = re.fullmatch(r"\d{4,8}", row[0]) or spelled(row[0])
    return bool(is_keyed) and not re.search(r"[a-df-z]{4}", " ".join(row[1:]))


def _block(sheet: Sheet, text: Grid, data: Grid, line: int) -> Block:
    names = [name for name in text[-1] if name]
    width = max(sum(map(bool, row)) for row in data) - 1
    names = names[1:] if len(names) == width + 1 else names
    if len(names) != width or any(any(row[width + 1 :]) for row in data):
        raise DataError(
            f"{sheet.name}, line {line}: {len(names)} headings stand over {width} columns. Use the CSV version."
        )
    cells = ["date", *names]
    padding = [[""] for _ in range(line - 1)]  # so that errors give true lines
    grid = GridSheet(sheet.name, [*padding, cells, *data])
    title = " ".join(text[-2]).lower() if len(text) > 1 else ""
    return Block(title, Header(grid, line - 1, cells))


def read_block(header: Header, options: ImportOptions) -> tuple[Ints, Floats]:
    """(T,) day numbers in order, and (T, columns) values as the library writes them: returns are in percent."""
    columns = list(range(1, len(header.cells)))
    days, values, signed = read_columns(header, 0, columns, options)
    values = values * np.where(np.isin(columns, list(signed)), PERCENT_IN_ONE, 1)
    values[np.isin(values.round(6), MISSING_CODES)] = np.nan
    order = np.argsort(days, kind="stable")
    return days[order], values[order]


def detect_portfolios(sheet: Sheet, options: ImportOptions) -> PortfolioLayout:
    blocks = find_blocks(sheet)
    weighting = options.weighting or "value"
    returns = _titled(blocks, rf"{weighting}.weight(ed)? returns")
    if returns is None and options.weighting and _titled(blocks, "weight(ed)? returns"):
        raise DataError(f"{sheet.name} has no {weighting}-weighted returns. Drop --weighting.")
    returns = returns or blocks[0]
    if returns.header.has("mktrf", "mom"):
        raise DataError(f"{sheet.name} holds factors, not assets. Pass it through --factors.")
    weighted = next((f"{word}-weighted " for word in ("equal", "value") if word in returns.title), "")
    return PortfolioLayout(
        returns.header,
        f"{weighted}portfolios",
        {DATE: [0], VALUE: list(range(1, len(returns.header.cells)))},
        Meaning("returns", is_percent=options.unit != "decimal", is_adjusted=True),
        FRENCH,
        details=vintage(sheet),
        firms=_titled(blocks, "number of firms"),
        sizes=_titled(blocks, "average (firm size|market cap)"),
    )


def read_portfolios(layout: PortfolioLayout, options: ImportOptions, record: Record) -> Observed:
    days, values = read_block(layout.header, options)
    columns = {"ret": values / (PERCENT_IN_ONE if layout.meaning.is_percent else 1)}
    at_start = _opening_caps(layout, days, options)
    if at_start is not None:
        # French dates a size at the start of its month, so the next row holds this month-end's.
        at_end = np.vstack([at_start[1:], np.full(values.shape[1], np.nan)])
        columns["mcap"] = np.where(at_end > 0, at_end, at_start * (1 + columns["ret"]))
        record.note("A portfolio's cap is its number of firms times their average size, at each month-end.")
    rows = from_wide(layout.header.cells[1:], days, columns)
    return Observed(layout.name, rows, Meaning("returns", is_adjusted=True), is_decimal=True)


def _opening_caps(layout: PortfolioLayout, days: Ints, options: ImportOptions) -> Floats | None:
    """(T, portfolios) in dollars, if the file counts and sizes the same portfolios on the same dates."""
    if not (layout.firms and layout.sizes):
        return None
    if not layout.firms.header.cells == layout.sizes.header.cells == layout.header.cells:
        return None
    firm_days, firms = read_block(layout.firms.header, options)
    size_days, sizes = read_block(layout.sizes.header, options)
    if not (np.array_equal(firm_days, days) and np.array_equal(size_days, days)):
        return None
    return firms * sizes * _MILLION


def _titled(blocks: list[Block], pattern: str) -> Block | None:
    return next((block for block in blocks if re.search(pattern, block.title)), None)
