"""A user's table as columns of text, each with its role, and without the notes among its rows."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np
import pandas as pd
import polars as pl

from backtest.core.arrays import Flags, Floats, Ints, Names
from backtest.core.errors import DataError, SettingsError, first_few, in_short
from backtest.data.identifiers import match_identifiers
from backtest.data.options import DateOrder, Decimal
from backtest.data.readers.cells.batches import TRUTH
from backtest.data.readers.cells.dated_header import holds_units
from backtest.data.readers.cells.dates import NO_DATE, parse_dates, spelled
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.cells.numbers import LIKE_A_NUMBER, MISSING, Parsed, decimal_mark, parse_numbers
from backtest.data.readers.detection.identifier_column import best_matching
from backtest.data.readers.detection.layout import ASSET, DATE, Layout
from backtest.data.readers.files.opening import first_table, open_sheets
from backtest.data.readers.files.sheets import GridSheet, Sheet, as_grid, as_strings, cell
from backtest.data.readers.user_tables.roles import Roles, roles_in
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.provenance import log
from backtest.data.store.rows import name_array

Source: TypeAlias = str | Path | pd.DataFrame | pd.Series
Found = TypeVar("Found")

_ROOM_FOR_NOTES = 200  # cells past the header's last: an unquoted sentence is cut at each comma
_SAMPLED_ROWS = 20_000  # to tell what a column holds, and its decimal mark
_CELLS_NAMED = 4  # in a message
_SURE_NOTE = r"(?i)^(#\s|\*+\s|©|(sources?|notes?|disclaimer|copyright|page|as of|generated|exported|downloaded)[:\s])"
_PROSE = r":(\s|$)|(\s+\S+){3}"
_LIKE_A_TICKER = r"^[A-Z0-9][A-Z0-9./^=-]*$"
_RULED_OFF = r"^[-=_*]*$"
_OPEN_END = r"(?i)^9999|[-/. a-z]9999$|^(present|current|now)"


@dataclass(frozen=True)
class TieBreaks:
    """How to read numbers and dates where the table itself leaves that open."""

    decimal: Decimal | None = None
    date_order: DateOrder | None = None


@dataclass
class UserTable(Layout):
    """A layout that holds its rows.

    Attributes:
        cells: every column as trimmed text, (rows,).
        line_numbers: (rows,) in the file.
        notes: the rows that were set aside, by line.
    """

    cells: dict[int, pl.Series] = field(default_factory=dict)
    line_numbers: Ints = field(default_factory=lambda: np.zeros(0, int))
    notes: dict[int, str] = field(default_factory=dict)
    tie_breaks: TieBreaks = field(default_factory=TieBreaks)

    def __len__(self) -> int:
        return len(self.line_numbers)

    def keep(self, chosen: Flags) -> None:
        """Drop the other rows."""
        self.cells = {at: texts.filter(chosen) for at, texts in self.cells.items()}
        self.line_numbers = self.line_numbers[chosen]

    def without_role(self) -> list[int]:
        """The columns that hold something, and have no role yet."""
        taken = self.columns(*self.roles)
        return [at for at, texts in self.cells.items() if at not in taken and (texts != "").any()]

    def texts(self, role: str) -> pl.Series:
        """(rows,) of a role's best column, all empty if it has none."""
        column = self.column(role)
        return pl.repeat("", len(self), eager=True) if column is None else self.cells[column]

    def fits(self, column: int, pattern: str) -> Flags:
        """(rows,) whether each cell has the pattern."""
        return self.cells[column].str.contains(pattern).to_numpy()

    def distinct(self, column: int) -> list[str]:
        """A column's texts that are not missing, in the order of their first rows."""
        texts = self.cells[column].unique(maintain_order=True)
        return texts.filter(~texts.str.contains(MISSING)).to_list()

    def holds_numbers(self, column: int) -> bool:
        """Whether most of the cells that are not missing do."""
        present = self.cells[column].filter(~self.fits(column, MISSING)).head(_SAMPLED_ROWS)
        return 2 * present.str.contains(LIKE_A_NUMBER).sum() > len(present) and not self.holds_dates(column)

    def holds_dates(self, column: int) -> bool:
        """Whether all cells that are not missing do. A bare number of five or six digits does not count."""
        texts = self.cells[column].head(_SAMPLED_ROWS).unique()
        texts = texts.filter(~texts.str.contains(MISSING) & ~texts.str.contains(_OPEN_END))
        return len(texts) > 0 and not texts.str.contains(r"^\d{5,6}(\.0+)?$").any() and all(map(spelled, texts))

    def parsed(self, column: int) -> Parsed:
        """A column's numbers. Where its own cells leave the decimal mark open, the other columns may settle it."""
        try:
            mark = self._decimal_mark([column])
        except DataError:
            mark = self._decimal_mark([at for at in self.cells if at == column or self.holds_numbers(at)])
        return parse_numbers(self.cells[column], mark)

    def _decimal_mark(self, columns: list[int]) -> Decimal:
        texts = pl.concat([self.cells[at] for at in columns])
        return decimal_mark(texts, self.header.sheet, self.tie_breaks.decimal)

    def numbers(self, column: int) -> Floats:
        """(rows,), NaN where missing. A cell with a percent sign is divided by 100."""
        parsed = self.parsed(column)
        if parsed.unreadable:
            verdict = "is not a number. Correct it" if len(parsed.unreadable) == 1 else "are no numbers. Correct them"
            raise DataError(f"{self.name}: {self.quoted(parsed.unreadable, column)} {verdict}.")
        return parsed.values.to_numpy().copy()

    def flags(self, column: int) -> Flags:
        """(rows,) An empty cell is false, and a tick such as x is true."""
        words = self.cells[column].str.to_lowercase().str.replace(r"[.,]0+$", "")
        values = words.replace_strict(TRUTH | {"": 0, "-": 0, "x": 1}, default=None, return_dtype=pl.Int8)
        if values.null_count():
            cells = self.quoted(values.is_null().arg_true().to_list(), column)
            raise DataError(f"{self.name}: {cells} is neither true nor false. Write one of those.")
        return values.to_numpy().astype(bool)

    def quoted(self, rows: Collection[int], column: int) -> str:
        """Some cells with their places, for a message."""
        assets = self.texts(ASSET)
        places = []
        for row in list(rows)[:_CELLS_NAMED]:
            asset = assets[int(row)]
            what = f"the {self.label(column)} of {asset}" if asset else self.label(column)
            text = self.cells[column][int(row)]
            places.append(f"'{text}', for {what} (line {self.line_numbers[row]})")
        return first_few(places, len(rows))

    def days(self, *columns: int) -> Ints:
        """(columns, rows) day numbers. The columns decide together between day-first and month-first.

        NO_DATE stands for an empty cell, a far-off date, or a word such as 'present'.
        """
        texts = pl.concat([self.cells[at] for at in columns])
        distinct = texts.unique(maintain_order=True)
        days = parse_dates(distinct.to_list(), self.tie_breaks.date_order, self.name, self.header.sheet.is_text_file)
        undated = distinct.filter(days == NO_DATE)
        wrong = undated.filter(~undated.str.contains(MISSING) & ~undated.str.contains(_OPEN_END))
        if len(wrong):
            raise DataError(f"{self.name}: '{wrong[0]}' is not a date. Write dates as YYYY-MM-DD.")
        by_row = texts.replace_strict(distinct, pl.Series(days), return_dtype=pl.Int32).cast(pl.Int32)
        return by_row.to_numpy().reshape(len(columns), len(self))

    def row_days(self) -> Ints:
        """(rows,) ALWAYS if none is dated. As in a pivot table, each date may stand only in the first of its rows."""
        days = self.days(self.only(DATE))[0] if self.columns(DATE) else np.full(len(self), NO_DATE)
        is_dated = days != NO_DATE
        if not is_dated.any():
            return np.full(len(self), ALWAYS, "int32")
        if is_dated.all():
            return days
        distinct_dates = len(np.unique(days[is_dated]))
        may_fill = is_dated[0] and distinct_dates in (1, is_dated.sum())
        if not may_fill:
            raise DataError(f"{self.name}, line {self.line_numbers[is_dated.argmin()]}: the date is missing. Add it.")
        last_dated_row = np.maximum.accumulate(np.where(is_dated, np.arange(len(days)), 0))
        return days[last_dated_row]

    def assets(self) -> Names:
        """(rows,) identifiers, cleaned, as the table spells them."""
        codes, labels = pd.factorize(self.texts(ASSET).to_numpy())
        return name_array(identifiers(list(labels), self.label(self.only(ASSET))))[codes]

    def choose_assets(self, known: Collection[str]) -> None:
        """Give the role ASSET to the one column that best matches the `known` assets. Headings are tried first."""
        headed = self.columns(ASSET)
        best = best_matching(self.header, {at: self.cells[at] for at in headed}, known)
        if best is None:
            best = best_matching(self.header, {at: self.cells[at] for at in self.without_role()}, known)
        unheaded = [at for at in self.without_role() if not cell(self.header.cells, at)]
        if best is None and not headed and not unheaded:
            raise DataError(f"{self.name} needs a column 'asset', with the store's identifiers.")
        if best is None:  # the caller names what does not match
            best = headed[0] if headed else unheaded[-1]
        self.roles[ASSET] = [best]

    def take_lone_dates(self) -> None:
        """Where no heading names the dates and assets repeat, a lone column of dates must be what tells them apart."""
        if not self.columns(DATE) and self.texts(ASSET).is_duplicated().any():
            dated = [at for at in self.without_role() if self.holds_dates(at)]
            if len(dated) == 1:
                self.roles[DATE] = dated

    def set_notes_aside(self, known: Collection[str] = ()) -> None:
        """Sources, disclaimers and section titles. A row with a `known` asset or a date is never one."""
        is_note = self._reads_like_a_note()
        if is_note.any() and ASSET in self.roles:
            assets = self.assets()[is_note]
            matches = match_identifiers(set(assets), known)
            is_note[is_note] = [name not in matches for name in assets]
        is_note[is_note] = [not spelled(text) for text in self.texts(DATE).filter(is_note)]
        for row in np.flatnonzero(is_note).tolist():
            self.notes[int(self.line_numbers[row])] = " ".join(filter(None, (one[row] for one in self.cells.values())))
        self.keep(~is_note)
        self._refuse_shifted_rows()

    def _reads_like_a_note(self) -> Flags:
        frame = pl.DataFrame({str(at): texts for at, texts in self.cells.items()})
        first = pl.coalesce(pl.all().replace("", None)).fill_null("")
        is_alone = pl.sum_horizontal(pl.all() != "") == 1
        has_number = pl.any_horizontal(pl.all().str.contains(LIKE_A_NUMBER))
        overflows = pl.col(frame.columns[-1]) != "" if frame.width > len(self.header.cells) else pl.lit(False)
        starts_a_note = first.str.contains(_SURE_NOTE)
        is_words = first.str.contains(_PROSE) | ((is_alone | overflows) & ~first.str.contains(_LIKE_A_TICKER))
        is_note = (starts_a_note & first.str.contains(":")) | ((starts_a_note | is_words) & ~has_number)
        return frame.select(is_note).to_series().to_numpy().copy()

    def _refuse_shifted_rows(self) -> None:
        surplus = self.cells.pop(len(self.header.cells), None)
        if surplus is not None and (surplus != "").any():
            line = self.line_numbers[(surplus != "").arg_true()[0]]
            raise DataError(
                f"{self.name}, line {line}: more cells than the header has. "
                f"Put quotes around cells that contain '{self.header.sheet.separator}'."
            )

    def log_roles(self) -> None:
        log.info("\n  ".join([f"{self.name}: {self.title}", *self.lines()]))


def load_table(header: Header, shape: str, roles: Roles, tie_breaks: TieBreaks) -> UserTable:
    """The rows under a header, without empty rows, rules, units and repeated headers."""
    sheet = header.sheet
    width = len(header.cells)
    columns = list(range(width + sheet.is_text_file))  # one more shows rows whose cells have shifted
    parts: list[list[pl.Series]] = [[pl.Series(dtype=pl.String)] for _ in columns]
    for batch in sheet.batches(header.row + 1, columns, width + _ROOM_FOR_NOTES):
        for part, values in zip(parts, batch, strict=True):
            part.append(as_strings(values).str.strip_chars().fill_null(""))
    cells = {at: pl.concat(part, rechunk=True) for at, part in zip(columns, parts, strict=True)}
    line_numbers = np.arange(len(cells[0])) + header.row + 2
    found = roles_in(header.cells, roles)
    table = UserTable(header, shape, found, cells=cells, line_numbers=line_numbers, tie_breaks=tie_breaks)
    is_empty = np.logical_and.reduce([table.fits(at, _RULED_OFF) for at in columns])
    is_header = np.logical_and.reduce([(cells[at] == cell(header.cells, at)).to_numpy() for at in columns])
    is_filler = is_empty | is_header
    first_row = [texts[0] for texts in cells.values()] if len(table) else []
    if any(first_row) and holds_units(first_row):
        is_filler[0] = True
        units = {at: unit for at, unit in enumerate(first_row[:width]) if unit not in ("", "-")}
        table.labels = {at: f"{header.cells[at]} {unit}" for at, unit in units.items()}
    table.keep(~is_filler)
    return table


def read_source(source: Source, what: str, read: Callable[[Sheet], Found]) -> Found:
    """What `read` makes of a pandas table, which is called `what`, or of a file's first sheet that holds a table."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return read(FrameSheet(source, what))
    if not isinstance(source, str | os.PathLike):
        raise SettingsError(f"{what} must be a path or a pandas table, not {in_short(source)}.")
    with ExitStack() as cleanup:
        files = list(open_sheets(Path(source), None, cleanup))
        if len(files) > 1:
            raise DataError(
                f"{Path(source).name} holds {len(files):,} files. Unpack it, and name the one that is meant."
            )
        name, sheets = files[0]
        found, sheet = first_table(name, sheets, read)
    unread = [other.name for other in sheets if other is not sheet]
    if unread:
        log.info(f"Not read: {first_few(unread, len(unread))}.")
    return found


class FrameSheet(GridSheet):
    """A pandas table as it would be saved. A Series holds weights."""

    def __init__(self, table: pd.DataFrame | pd.Series, name: str) -> None:
        frame = table.to_frame("weight") if isinstance(table, pd.Series) else table
        only_counts_rows = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
        headings = [str(heading) for heading in frame.columns]
        if isinstance(table, pd.Series) or not only_counts_rows:
            headings = [*(str(level or "") for level in frame.index.names), *headings]
            frame = frame.reset_index(allow_duplicates=True)
        values = frame.astype(object).where(frame.notna(), None).to_numpy()
        super().__init__(name, [headings, *as_grid(values)])
