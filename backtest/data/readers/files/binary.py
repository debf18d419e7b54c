"""Excel workbooks, and Parquet, Stata and SAS files."""

import ast
import re
from collections.abc import Collection, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow.parquet as pq

from backtest.core.errors import DataError, unknown
from backtest.data.readers.files.sheets import HEAD_ROWS, Batches, Grid, GridSheet, Sheet, as_grid
from backtest.data.readers.files.streams import MAX_WORKBOOK_BYTES, check_archive

_BATCH_CELLS = 4_000_000  # about 32 MB of floats
_FEWEST_BATCH_ROWS = 1000  # however wide the table, since each batch has a cost for each column
_TWO_LEVEL_NAME = re.compile(r"\('[^'\\]*', '[^'\\]*'\)")


class TypedSheet(Sheet):
    """Parquet, Stata or SAS: named, typed columns. The names are its first rows."""

    def __init__(self, name: str, path: Path, kind: str) -> None:
        self.name = name
        self._path = path
        self._kind = kind
        with closing(self._frames(None, HEAD_ROWS)) as frames:
            first = next(frames, pl.DataFrame())
        self._names = first.columns
        self.head = [*_header_rows(first.columns), *as_grid(first.iter_rows())]

    def cells(self) -> Grid:
        grid = _header_rows(self._names)
        for frame in self._frames(None, _FEWEST_BATCH_ROWS):
            grid += as_grid(frame.iter_rows())
        return grid

    def batches(self, skip: int, columns: list[int], width: int, singles: Collection[int] = ()) -> Batches:
        names = [self._names[column] for column in columns]
        rows = max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // len(self._names))
        for frame in self._frames(list(dict.fromkeys(names)), rows):
            yield [frame[name] for name in names]

    def _frames(self, names: list[str] | None, rows: int) -> Generator[pl.DataFrame, None, None]:
        reader: Any
        try:
            if self._kind == "parquet":
                with pq.ParquetFile(self._path, pre_buffer=False) as file:  # or it keeps every byte that it reads
                    yield from map(pl.DataFrame, file.iter_batches(rows, columns=names))
                return
            if self._kind == "stata":
                reader = pd.read_stata(self._path, columns=names, chunksize=rows, convert_categoricals=False)
            else:
                reader = pd.read_sas(self._path, format="sas7bdat", chunksize=rows, encoding="latin-1")
            with reader:
                yield from (pl.from_pandas(frame[names] if names else frame) for frame in reader)
        except MemoryError:
            raise
        except Exception as error:  # these readers raise many kinds on a damaged file
            raise DataError(f"{self.name} is not a readable {self._kind} file ({error}).") from error


def _header_rows(names: list[str]) -> Grid:
    """pandas saves two-level column names, as yfinance has them, as the text of tuples."""
    pairs = [ast.literal_eval(name) if _TWO_LEVEL_NAME.fullmatch(name) else None for name in names]
    if not any(pairs):
        return [["" if name.startswith("__index_level_") else name.strip() for name in names]]
    levels = [[pair[level] if pair else "" for pair in pairs] for level in (0, 1)]
    plain_names = ["" if pair else name for pair, name in zip(pairs, names, strict=True)]
    return [*levels, plain_names]


def workbook_sheets(name: str, path: Path, chosen: str | None) -> list[Sheet]:
    """Every sheet, or the `chosen` one. A workbook of one sheet gives it whatever its title."""
    from python_calamine import CalamineError, CalamineWorkbook

    with path.open("rb") as file:
        if file.read(2) == b"PK":
            check_archive(path, MAX_WORKBOOK_BYTES)
        file.seek(0)
        try:
            book = CalamineWorkbook.from_filelike(file)
            titles = [title for title in book.sheet_names if chosen is None or title.lower() == chosen.lower()]
            if chosen and not titles and len(book.sheet_names) > 1:
                raise unknown(f"sheet of {name}", chosen, book.sheet_names)
            grids = {
                title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
                for title in titles or book.sheet_names
            }
        except CalamineError as error:
            raise DataError(f"{name} is not a readable workbook ({error}).") from error
    return [GridSheet(f"{name}[{title}]" if len(grids) > 1 else name, as_grid(grid)) for title, grid in grids.items()]
