"""Small undated tables that a run reads: lists of assets, and limits."""

import re
from pathlib import Path

import pandas as pd
import polars as pl

from backtest.core.errors import DataError
from backtest.data.readers.cells.header import header_with
from backtest.data.readers.cells.headings import ASSET_NAMES
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.cells.numbers import numbers_in
from backtest.data.readers.files.opening import first_sheet

_ASSETS = (*ASSET_NAMES, "assets", "tickers", "symbols")


def read_assets(path: Path) -> list[str]:
    """The distinct identifiers in a list, or in a table's column of them."""
    with first_sheet(path) as sheet:
        header = header_with(sheet, _ASSETS)
        rows = sheet.cells()
    if header is not None and sum(map(any, rows[: header.row])) < 3 and header.first_rows():
        column = header.find(_ASSETS) or 0
        heading = header.cells[column]
        rows = [row for row in rows[header.row + 1 :] if row != header.cells]
        is_one_column = sum(map(bool, header.cells)) == 1
        rows = rows if is_one_column else [row[column : column + 1] for row in rows]
    else:
        heading = ""
    if sheet.separator == " " and len(rows) > 1:
        rows = [[" ".join(row)] for row in rows]  # one on each line, such as IBM US Equity
    names = [name.strip() for row in rows for text in row for name in re.split(r"[,;]\s*(?!\d{3}$)", text)]
    return list(dict.fromkeys(identifiers([name for name in names if name], heading)))


def read_limits(path: Path) -> pd.DataFrame:
    """Columns on and name as text, and min and max as floats that are NaN where empty."""
    with first_sheet(path) as sheet:
        header = header_with(sheet, ["on"], ["min", "max"])
        if header is None:
            raise DataError(f"{sheet.name} needs the columns on, name, min and max, with rows such as sector,*,,0.25.")
        columns = {name: at for name in ("on", "name", "min", "max") if (at := header.find([name])) is not None}
        cells = dict(zip(columns, header.texts(list(columns.values())), strict=True))
    blank = pl.repeat("", len(cells["on"]), eager=True)
    on, name, low, high = (cells.get(heading, blank) for heading in ("on", "name", "min", "max"))
    labels = (on + " " + name).str.strip_chars()
    bounds = numbers_in(pl.concat([low, high]), pl.concat([labels, labels]), sheet).reshape(2, -1)
    names = identifiers(name.to_list(), "")
    table = pd.DataFrame({"on": on.to_list(), "name": names, "min": bounds[0], "max": bounds[1]})
    is_note = (name == "") & (low == "") & (high == "") & on.str.contains(" ")
    return table[~is_note.to_numpy()].reset_index(drop=True)
