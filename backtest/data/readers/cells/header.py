"""Find a table's header and date column under whatever stands above them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from backtest.core.errors import DataError, unknown
from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.headings import ASSET_NAMES, DATE_NAMES, simplified
from backtest.data.readers.cells.numbers import LIKE_A_NUMBER, MISSING
from backtest.data.readers.cells.sheets import Grid, GridSheet, NoTableError, Sheet, as_strings

_COLUMNS_SEARCHED, _HEADINGS_SEARCHED = 60, 500
_MOST_SUBHEADINGS = 3  # rows of names and units under a header
_CELLS_SAMPLED = 20


def cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


@dataclass
class Header:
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

    def has(self, *names: str) -> bool:
        return any(name in self.positions for name in names)

    def named(self, name: str) -> int:
        """The column that a user names."""
        column = self.cells.index(name) if name in self.cells else self.find([simplified(name)])
        if column is None:
            raise unknown(f"column of {self.sheet.name}", name, filter(None, self.cells[:50]))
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

    def joining(self, columns: list[int]) -> "Header":
        """The same table, in which the first of these columns holds them all with hyphens between."""
        return Header(_JoinedSheet(self, columns), self.row, self.cells) if len(columns) > 1 else self


class _JoinedSheet(Sheet):
    def __init__(self, header: Header, columns: list[int]) -> None:
        self._sheet, self._row, self._columns = header.sheet, header.row, columns
        self.name, self.separator, self.head = header.sheet.name, header.sheet.separator, self._join(header.sheet.head)

    def _join(self, grid: Grid) -> Grid:
        first, joined = self._columns[0], grid[: self._row + 1]
        for row in grid[self._row + 1 :]:
            text = "-".join(filter(None, (cell(row, at).removesuffix(".0") for at in self._columns)))
            joined.append([*row[:first], text, *row[first + 1 :]])
        return joined

    def cells(self) -> Grid:
        return self._join(self._sheet.cells())

    def batches(self, skip: int, columns: list[int], width: int) -> Iterator[list[pl.Series]]:
        for batch in self._sheet.batches(skip, [*columns, *self._columns], width):
            parts = [pl.lit(as_strings(one).str.strip_chars().str.strip_suffix(".0")) for one in batch[len(columns) :]]
            joined = pl.select(pl.concat_str(parts, separator="-", ignore_nulls=True)).to_series()
            yield [joined if at == self._columns[0] else one for at, one in zip(columns, batch, strict=False)]


def header_with(sheet: Sheet, *name_sets: Sequence[str]) -> Header | None:
    """The first row that has a column from each set of names."""
    for row, cells in enumerate(sheet.head):
        headings = {simplified(text) for text in cells[:_HEADINGS_SEARCHED] if text and text[0] not in "-.0123456789"}
        if not any(headings.isdisjoint(names) for names in name_sets):
            return Header(sheet, row, cells)
    return None


def filled_cells(rows: Grid, column: int) -> list[str]:
    """Some of a column's cells that are not missing."""
    texts = (cell(row, column) for row in rows)
    present = (text for text in texts if not re.match(MISSING, text))
    return [text for text, _ in zip(present, range(_CELLS_SAMPLED), strict=False)]


def holds_text(rows: Grid, column: int) -> bool:
    texts = filled_cells(rows, column)
    return 2 * sum(not re.match(LIKE_A_NUMBER, text) for text in texts) > len(texts)


def find_dated_table(sheet: Sheet, date_column: str | None) -> tuple[Header, list[int]]:
    """The header, and the column of dates. Where year, month and day stand apart, the first now holds them all."""
    apart = None if date_column else header_with(sheet, ["year"], ["month"])
    if apart and not apart.has(*(name for name in DATE_NAMES if name not in ("month", "day"))):
        parts = [apart.positions[name] for name in ("year", "month", "day") if apart.has(name)]
        if (joined := apart.joining(parts)).first_rows(parts[0]):
            return joined, parts
    sheet = _with_dates_down(sheet)
    rows = [(at, row) for at, row in enumerate(sheet.head) if any(row)]
    names = (simplified(date_column),) if date_column else DATE_NAMES
    columns = (at for at in range(sheet.width) if not _COLUMNS_SEARCHED <= at < sheet.width - 2)
    candidates = [found for at in columns if (found := _date_candidate([row for _, row in rows], at, names))]
    if not candidates:
        raise NoTableError(f"{sheet.name} has no column of dates. Write them as YYYY-MM-DD, under the heading 'date'.")
    *_, column, above, first = min(candidates)
    if first == 0:
        raise NoTableError(f"{sheet.name} has no header row above its dates. Add one that names the columns.")
    (line, cells), values = rows[above], rows[first][1]
    if column == 0 and len(values) == len(cells) + 1 and values[-1] and simplified(cells[0]) not in names:
        cells = ["", *cells]  # R and French's text files give the date column no heading
    header = Header(sheet, line, cells)
    return header, [header.named(date_column) if date_column else column]


def _date_candidate(rows: Grid, column: int, names: Sequence[str]) -> tuple[int, ...] | None:
    """A column's claim to be the dates, lowest best, ending with the column, its header row and its first row."""
    texts = [cell(row, column) for row in rows]
    dates = [spelled(text) for text in texts]
    for first, date in enumerate(dates):
        if not date:
            continue
        above = first - 1 - (first > 1 and _holds_units(rows[first - 1]))
        for higher in range(first - 1, max(first - 2 - _MOST_SUBHEADINGS, -1), -1):
            is_wide_enough = sum(map(bool, rows[higher])) >= sum(map(bool, rows[first])) / 2
            if simplified(texts[higher]) in names and (higher == first - 1 or is_wide_enough):
                above = higher
                break
            if any(map(spelled, rows[higher])):
                break
        heading = simplified(texts[above]) if first else ""
        if heading in names or all(dates[first : first + 2]):
            rank = names.index(heading) if heading in names else len(names)
            return rank, not first, bool(date.serial), -sum(map(bool, dates)), column, above, first
    return None


def _holds_units(row: list[str]) -> bool:
    return all(re.fullmatch(r"[-%$€£]?|[(\[].*[)\]]", text) for text in row)


def _with_dates_down(sheet: Sheet) -> Sheet:
    """Turn a table that has its dates along the header. Its other labels become rows above the identifiers."""
    for at, row in enumerate(sheet.head[:20]):
        labels = next((column for column, text in enumerate(row) if spelled(text)), 0)
        dates = [spelled(text) for text in row[labels : labels + _COLUMNS_SEARCHED] if text]
        runs_down = any(spelled(cell(below, 0)) for below in sheet.head[at : at + 3]) and all(
            map(str.isdigit, row[1:4])
        )
        if labels and len(dates) >= 3 and all(date and not date.serial for date in dates) and not runs_down:
            rows = [one for one in sheet.cells()[at:] if any(one)]
            turned = [[cell(one, column) for one in rows] for column in range(max(map(len, rows)))]
            identifiers = Header(sheet, at, row[:labels]).find(ASSET_NAMES) or 0
            turned.insert(labels - 1, ["date", *turned.pop(identifiers)[1:]])
            return GridSheet(sheet.name, turned, sheet.separator)
    return sheet
