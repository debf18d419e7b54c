"""Files of Kenneth French's Data Library: prose, then titled blocks of percent returns."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.readers.body import Header, simplified
from backtest.data.readers.dates import spelled
from backtest.data.readers.sheets import Grid, GridSheet, Sheet
from backtest.data.readers.tables import read_columns
from backtest.data.rows import from_wide

MISSING_CODES = (-99.99, -999.0)
_PROSE = re.compile(r"(?i)CRSP database|Missing data are indicated|(Value|Equal) Weighted Returns|Kenneth R\. French")
_PORTFOLIO = re.compile(r"(?i)SMALL Lo\w+|Agric|NoDur|Cnsmr|Lo (10|20|30)")


@dataclass
class Block:
    title: str
    names: list[str]
    days: Ints
    values: Floats


def is_french(sheet: Sheet) -> bool:
    """By its prose or, where someone cut that off, by percentages with two of: its keys, names and missing code."""
    keyed = [at for at, row in enumerate(sheet.head) if row and spelled(row[0])]
    if not keyed or not keyed[0]:
        return False
    if any(_PROSE.search(" ".join(row[:20])) for row in sheet.head[: keyed[0]]):
        return True
    header, cells = sheet.head[keyed[0] - 1], [text for at in keyed[:50] for text in sheet.head[at][1:200]]
    has_code = any(re.fullmatch(r"-99[.,]990*", text) for text in cells)
    has_names = any(map(_PORTFOLIO.fullmatch, header[:8]))
    is_keyed = sheet.head[keyed[0]][0].isdigit() and "ret" not in map(simplified, header)
    is_percent = 2 * sum(bool(re.match(r"-?([1-9]|0[.,][2-9])", text)) for text in cells) > len(cells)
    return is_percent and has_code + has_names + is_keyed >= 2


def vintage(sheet: Sheet) -> dict[str, str]:
    match = re.search(r"(?i)(\d{6}) CRSP database", " ".join(" ".join(row) for row in sheet.head[:10]))
    return {"vintage": match[1]} if match else {}


def read_blocks(sheet: Sheet, options: ImportOptions) -> list[Block]:
    """The monthly or daily blocks. Annual ones are skipped."""
    rows = [(line, row) for line, row in enumerate(sheet.cells()) if any(row)]
    blocks, text = [], []
    for is_data, group in groupby(rows, lambda item: _is_data(item[1])):
        lines, cells = zip(*group, strict=True)
        if not is_data:
            text = list(cells)
        elif text and spelled(cells[0][0]):
            blocks.append(_block(sheet, text, list(cells), lines[0], options))
    if not blocks:
        raise DataError(f"{sheet.name} looks like a French library file, but has no monthly or daily table.")
    return blocks


def _is_data(row: list[str]) -> bool:
    return bool(re.fullmatch(r"\d{4,8}", row[0]) or spelled(row[0])) and not re.search(
        r"[a-df-z]{4}", " ".join(row[1:])
    )


def _block(sheet: Sheet, text: Grid, data: Grid, line: int, options: ImportOptions) -> Block:
    names = [name for name in text[-1] if name]
    width = max(sum(map(bool, row)) for row in data) - 1
    names = names[1:] if len(names) == width + 1 else names
    if len(names) != width or any(any(row[width + 1 :]) for row in data):
        raise DataError(
            f"{sheet.name}, line {line}: {len(names)} headings stand over {width} columns. Use the CSV version."
        )
    cells = ["date", *names]
    grid = GridSheet(sheet.name, [*[[]] * (line - 1), cells, *data])  # padded, so that errors give true lines
    days, values, percent = read_columns(Header(grid, line - 1, cells), 0, list(range(1, width + 1)), options)
    values = values * np.where([at + 1 in percent for at in range(width)], 100, 1)
    values[np.isin(values.round(6), MISSING_CODES)] = np.nan
    return Block(" ".join(" ".join(row) for row in text[-2:-1]).lower(), names, days, values)


def read_portfolios(sheet: Sheet, options: ImportOptions, record: Record) -> Observed:
    blocks = read_blocks(sheet, options)
    weighting = options.weighting or "value"
    returns = _titled(blocks, rf"{weighting}.weight(ed)? returns")
    if returns is None and options.weighting and _titled(blocks, "weight(ed)? returns"):
        raise DataError(f"{sheet.name} has no {weighting}-weighted returns. Drop --weighting.")
    returns = returns or blocks[0]
    if {"mktrf", "mom"} & set(map(simplified, returns.names)):
        raise DataError(f"{sheet.name} holds factors, not assets. Pass it through --factors.")
    order = np.argsort(returns.days, kind="stable")
    days, values = returns.days[order], returns.values[order] / (1 if options.unit == "decimal" else 100)
    rows = from_wide(returns.names, days, values)
    firms, size = _titled(blocks, "number of firms"), _titled(blocks, "average (firm size|market cap)")
    if (
        firms
        and size
        and all(np.array_equal(one.days, returns.days) and one.names == returns.names for one in (firms, size))
    ):
        # French dates a size at the start of its month, so the next row holds this month-end's.
        at_start = (firms.values * size.values * 1e6)[order]
        at_end = np.vstack([at_start[1:], np.full(len(returns.names), np.nan)])
        at_end = np.where(at_end > 0, at_end, at_start * (1 + values))
        by_name = np.argsort(np.array(returns.names, object), kind="stable")
        rows.columns["mcap"] = at_end[np.searchsorted(days, rows.time), by_name[rows.asset]]
        record.note("A portfolio's cap is its number of firms times their average size, at each month-end.")
    title = "equal-weighted " if "equal" in returns.title else "value-weighted " if "value" in returns.title else ""
    return Observed(
        sheet.name, f"French {title}portfolios in percent", rows, unit_is_known=True, details=vintage(sheet)
    )


def _titled(blocks: list[Block], pattern: str) -> Block | None:
    return next((block for block in blocks if re.search(pattern, block.title)), None)
