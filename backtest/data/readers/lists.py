"""Small undated tables that a run reads: holdings, lists of assets, and limits."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import polars as pl

from backtest.core.arrays import Floats
from backtest.core.errors import DataError
from backtest.data.readers.body import Header, header_with, identifier
from backtest.data.readers.layout import ASSET_NAMES, cell
from backtest.data.readers.numbers import decimal_mark, parse_numbers
from backtest.data.readers.sheets import GridSheet, Sheet, open_sheets


def _whole_sheet(path: Path) -> Sheet:
    with ExitStack() as cleanup:
        sheet = next(open_sheets(path, None, cleanup))[0]
        whole = GridSheet(sheet.name, sheet.cells())
        whole.separator = sheet.separator
        return whole


def _rows_under(header: Header) -> list[list[str]]:
    return [row for row in header.sheet.cells()[header.row + 1 :] if any(row) and row != header.cells]


def _numbers(texts: Sequence[str], labels: Sequence[str], sheet: Sheet) -> Floats:
    cells = pl.Series(texts, dtype=pl.String)
    parsed = parse_numbers(cells, decimal_mark(cells, sheet.name, sheet.separator))
    if parsed.unreadable:
        at = parsed.unreadable[0]
        raise DataError(f"{sheet.name}: {labels[at]}, '{texts[at]}', is not a number.")
    return parsed.values.to_numpy()


def read_assets(path: Path) -> list[str]:
    """The distinct identifiers in a list, or in a table's column of them."""
    sheet = _whole_sheet(path)
    header = header_with(sheet, ASSET_NAMES)
    if header is None:
        names = [text for row in sheet.cells() for text in row]
    else:
        names = [cell(row, header.find(ASSET_NAMES) or 0) for row in _rows_under(header)]
    return list(dict.fromkeys(identifier(name) for name in names if name))


def read_limits(path: Path) -> pd.DataFrame:
    """Columns on and name as text, and min and max as floats that are NaN where empty."""
    sheet = _whole_sheet(path)
    header = header_with(sheet, ["on"], ["min", "max"])
    if header is None:
        raise DataError(f"{sheet.name} needs the columns on, name, min and max, with rows such as sector,*,,0.25.")
    rows = _rows_under(header)
    on, name, low, high = (
        ["" if at is None else cell(row, at) for row in rows]
        for at in (header.find([heading]) for heading in ("on", "name", "min", "max"))
    )
    labels = [f"a bound on {kind} {which}".strip() for kind, which in zip(on, name, strict=True)]
    bounds = _numbers([*low, *high], labels * 2, sheet).reshape(2, -1)
    return pd.DataFrame({"on": on, "name": list(map(identifier, name)), "min": bounds[0], "max": bounds[1]})
