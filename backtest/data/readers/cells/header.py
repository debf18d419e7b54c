"""A table's header: the row that names its columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from backtest.core.errors import DataError, unknown
from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.numbers import LIKE_A_NUMBER, MISSING
from backtest.data.readers.files.sheets import Batches, Grid, Sheet, as_strings, cell

HEADINGS_SEARCHED = 500  # of a row. Only a wide table has more, and its headings are assets.
_HEADINGS_OFFERED = 50  # in a message
_CELLS_SAMPLED = 20  # enough to tell text from numbers


@dataclass
class Header:
    """The `cells` of a sheet's `row`. `positions` has the first column of each simplified heading."""

    sheet: Sheet
    row: int
    cells: list[str]
    positions: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.positions = {simplified(text): at for at, text in reversed(list(enumerate(self.cells)))}

    def find(self, names: Iterable[str]) -> int | None:
        """The column with the first of these simplified names."""
        found = next((name for name in names if name in self.positions), None)
        if found is not None and sum(simplified(text) == found for text in self.cells) > 1:
            raise DataError(
                f"{self.sheet.name} has two columns named '{self.cells[self.positions[found]]}'. Remove one."
            )
        return None if found is None else self.positions[found]

    def columns_of(self, roles: Mapping[str, Iterable[str]]) -> dict[str, list[int]]:
        """The column of each role that has one, from the names that each goes by."""
        found = {role: self.find(names) for role, names in roles.items()}
        return {role: [at] for role, at in found.items() if at is not None}

    def has(self, *names: str) -> bool:
        return any(name in self.positions for name in names)

    def named(self, name: str) -> int:
        """The column that a user names."""
        column = self.cells.index(name) if name in self.cells else self.find([simplified(name)])
        if column is None:
            raise unknown(f"column of {self.sheet.name}", name, filter(None, self.cells[:_HEADINGS_OFFERED]))
        return column

    def first_rows(self, date: int | None = None) -> Grid:
        """The rows of the sheet's head that lie under the header: those with a date, if its column is given."""
        rows = [row for row in self.sheet.head[self.row + 1 :] if any(row) and row != self.cells]
        return rows if date is None else [row for row in rows if spelled(cell(row, date))]

    def texts(self, columns: list[int]) -> list[pl.Series]:
        """Whole columns as trimmed text, without empty rows and repeated headers."""
        batches = self.sheet.batches(self.row + 1, columns, len(self.cells))
        parts = [[as_strings(one).str.strip_chars().fill_null("") for one in batch] for batch in batches]
        whole = [pl.concat(part) for part in zip(*parts, strict=True)] or [pl.Series(dtype=pl.String) for _ in columns]
        is_filler = pl.repeat(True, len(whole[0]), eager=True)
        for at, texts in zip(columns, whole, strict=True):
            is_filler &= texts.is_in(["", "-", self.cells[at]])
        return [texts.filter(~is_filler) for texts in whole]

    def distinct_texts(self, columns: list[int]) -> list[pl.Series]:
        """The distinct cells of whole columns, as trimmed text."""
        parts = [[pl.Series(dtype=pl.String)] for _ in columns]
        for batch in self.sheet.batches(self.row + 1, columns, len(self.cells)):
            for part, cells in zip(parts, batch, strict=True):
                part.append(as_strings(cells.unique()).str.strip_chars().drop_nulls())
        return [pl.concat(part).unique() for part in parts]

    def joining(self, columns: list[int]) -> "Header":
        """The same table, in which the first of these columns holds them all with hyphens between."""
        return Header(_JoinedSheet(self, columns), self.row, self.cells) if len(columns) > 1 else self


class _JoinedSheet(Sheet):
    def __init__(self, header: Header, columns: list[int]) -> None:
        self._sheet = header.sheet
        self._row = header.row
        self._columns = columns
        self.name = header.sheet.name
        self.separator = header.sheet.separator
        self.head = self._join(header.sheet.head)

    def _join(self, grid: Grid) -> Grid:
        first = self._columns[0]
        joined = grid[: self._row + 1]
        for row in grid[self._row + 1 :]:
            text = "-".join(filter(None, (cell(row, at).removesuffix(".0") for at in self._columns)))
            joined.append([*row[:first], text, *row[first + 1 :]])
        return joined

    def cells(self) -> Grid:
        return self._join(self._sheet.cells())

    def batches(self, skip: int, columns: list[int], width: int, singles: Collection[int] = ()) -> Batches:
        for batch in self._sheet.batches(skip, [*columns, *self._columns], width, singles):
            parts = [pl.lit(as_strings(one).str.strip_chars().str.strip_suffix(".0")) for one in batch[len(columns) :]]
            joined = pl.select(pl.concat_str(parts, separator="-", ignore_nulls=True)).to_series()
            yield [joined if at == self._columns[0] else one for at, one in zip(columns, batch, strict=False)]


def header_with(sheet: Sheet, *name_sets: Sequence[str]) -> Header | None:
    """The first row that has a column from each set of names."""
    for row, cells in enumerate(sheet.head):
        headings = {simplified(text) for text in cells[:HEADINGS_SEARCHED] if text and text[0] not in "-.0123456789"}
        if not any(headings.isdisjoint(names) for names in name_sets):
            return Header(sheet, row, cells)
    return None


def filled_cells(rows: Grid, column: int) -> list[str]:
    """Some of a column's cells that are not missing."""
    texts = (cell(row, column) for row in rows)
    present = (text for text in texts if not re.match(MISSING, text))
    return list(islice(present, _CELLS_SAMPLED))


def holds_text(rows: Grid, column: int) -> bool:
    """Whether most of a column's cells are no numbers."""
    texts = filled_cells(rows, column)
    return 2 * sum(not re.match(LIKE_A_NUMBER, text) for text in texts) > len(texts)
