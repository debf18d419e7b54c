"""A sheet: the grid of cells that every file format is read as."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import polars as pl

from backtest.core.errors import DataError

HEAD_ROWS = 300  # room for a long preamble, and enough rows below it to tell what each column holds
_LARGEST_EXACT_INTEGER = 1e15  # of a float

Grid = list[list[str]]
Batches = Iterator[list[pl.Series]]


class NoTableError(DataError):
    """A sheet holds no table of the kind wanted, so the next sheet may be tried."""


class Sheet(ABC):
    """Rows of cells, addressed by column number.

    Attributes:
        head: the first rows, as trimmed text. Detection sees only these.
        separator: what parts the cells of a text file. It is empty for other formats.
    """

    name: str
    head: Grid
    separator = ""

    @property
    def width(self) -> int:
        return max(map(len, self.head), default=0)

    @property
    def is_text_file(self) -> bool:
        return bool(self.separator)

    @abstractmethod
    def batches(self, skip: int, columns: list[int], width: int, singles: Collection[int] = ()) -> Batches:
        """The chosen columns of the rows after the first `skip`, in a table `width` cells wide.

        Those among `singles` are wanted only as numbers in single precision, and may come as such.
        """

    @abstractmethod
    def cells(self) -> Grid:
        """Every row as text. Only for files that must be seen whole, such as those of several tables."""


class GridSheet(Sheet):
    """A sheet that is held in memory."""

    def __init__(self, name: str, rows: Grid, separator: str = "") -> None:
        self.name = name
        self.head = rows[:HEAD_ROWS]
        self.separator = separator
        self._rows = rows

    def cells(self) -> Grid:
        return self._rows

    def batches(self, skip: int, columns: list[int], width: int, singles: Collection[int] = ()) -> Batches:
        body = self._rows[skip:]
        yield [pl.Series([cell(row, at) or None for row in body], dtype=pl.String) for at in columns]


def cell(row: list[str], column: int) -> str:
    """A row's cell, which is empty past the row's end."""
    return row[column] if column < len(row) else ""


def as_strings(cells: pl.Series) -> pl.Series:
    """Typed cells as a text file would have them."""
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.strftime("%F %T%:z" if cells.dtype.time_zone else "%F %T")
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def as_grid(rows: Iterable[Iterable[Any]]) -> Grid:
    """Rows of Python values as a text file would have them."""
    return [[_as_text(value) for value in row] for row in rows]


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_EXACT_INTEGER:
        return str(int(value))
    is_missing = value is None or value != value
    return "" if is_missing else str(value).strip()
