"""Text, Excel, Parquet, Stata and SAS files behind one interface: a grid of cells."""

import ast
import csv
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow.parquet as pq

from backtest.core.errors import DataError, unknown
from backtest.data.readers.cells.streams import WORKBOOKS, Stream, check_archive, open_streams

HEAD_ROWS = 300
MAX_COLUMNS = 100_000
_MAX_WORKBOOK_BYTES = 2 << 30
_BLOCK_BYTES = 8 << 20
_BATCH_CELLS = 4_000_000

_OTHER_FORMATS = {
    "an R data file": ((b"RDX2\n", b"RDX3\n", b"X\n\0\0"), (".rds", ".rda", ".rdata"), "write.csv"),
    "a MATLAB data file": ((b"MATLAB 5.0", b"MATLAB 7.3"), (".mat",), "writetable"),
    "a Python pickle": ((b"\x80\x04\x95", b"\x80\x05\x95"), (".pkl", ".pickle"), "to_csv"),
    "a Feather or HDF5 file": ((b"ARROW1", b"\x89HDF"), (), "to_csv"),
}

Grid = list[list[str]]


class NoTableError(DataError):
    """A sheet holds no table of the kind wanted, so the next sheet may be tried."""


class Sheet(ABC):
    """`head` holds the first rows as trimmed text. The rest is read in batches, by column number."""

    name: str
    head: Grid
    separator = ""

    @property
    def width(self) -> int:
        return max(map(len, self.head), default=0)

    @abstractmethod
    def batches(self, skip: int, columns: list[int], width: int) -> Iterator[list[pl.Series]]:
        """The chosen columns of the rows after the first `skip`, in a table `width` cells wide."""

    @abstractmethod
    def cells(self) -> Grid:
        """Every row as text. Only for files that must be seen whole, such as those of several tables."""


class TextSheet(Sheet):
    def __init__(self, stream: Stream) -> None:
        self.name, self._stream = stream.name, stream
        lines = list(islice(self._lines(), HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise DataError(f"{self.name} is not a table in CSV, Excel, Parquet, Stata or SAS format.")
        self.separator = _separator(lines)
        self.head = self._split(lines)

    def _lines(self) -> Iterator[str]:
        for block in self._stream.lines(1 << 18):
            yield from block.decode().split("\n")[:-1]

    def _split(self, lines: list[str]) -> Grid:
        if self.separator == " ":
            lines = [line.replace("\t", " ") for line in lines]
        try:
            rows = (
                next(csv.reader([line.strip(" ")], delimiter=self.separator, skipinitialspace=True)) for line in lines
            )
            return [[cell.strip() for cell in row] for row in rows]
        except csv.Error as error:
            raise DataError(f"{self.name} is not a table: {error}.") from error

    def cells(self) -> Grid:
        return self._split(list(self._lines()))

    def batches(self, skip: int, columns: list[int], width: int) -> Iterator[list[pl.Series]]:
        separator = "\t" if self.separator == " " else self.separator
        # One column more than the table has catches rows whose cells have shifted.
        header = separator.join(map(str, range(width + 1))).encode() + b"\n"
        wanted, line = sorted({*columns, width}), skip
        for block in self._stream.lines(_BLOCK_BYTES):
            while skip and block:
                *skipped, block = block.split(b"\n", skip)
                skip -= len(skipped)
            if self.separator == " ":
                block = _spaces_to_tabs(block)
            try:
                batch = pl.read_csv(
                    header + block,
                    separator=separator,
                    infer_schema=False,
                    quote_char='"' if b'"' in block else None,
                    columns=wanted,
                    truncate_ragged_lines=True,
                )
            except pl.exceptions.PolarsError as error:
                raise DataError(f"{self.name} has unbalanced quotes after line {line}.") from error
            surplus = batch[str(width)].str.strip_chars().str.len_bytes() > 0
            if surplus.any():
                raise DataError(
                    f"{self.name}, line {line + surplus.arg_true()[0] + 1}: more cells than the header has. "
                    f"Put quotes around cells that contain '{separator}'."
                )
            line += len(batch)
            yield [batch[str(column)] for column in columns]


def _spaces_to_tabs(block: bytes) -> bytes:
    parts = re.sub(rb"(?m)^[ \t]+", b"", block).split(b'"')
    parts[::2] = (re.sub(rb"[ \t]+", b"\t", unquoted) for unquoted in parts[::2])
    return b'"'.join(parts)


def _separator(lines: list[str]) -> str:
    """The first candidate that most rows with numbers have. Commas come late: they may be decimal."""
    unquoted = [re.sub(r'"[^"]*"', "0", line[:2000]).strip(" ") for line in lines]
    numeric = [line for line in unquoted if re.search(r"\d", line)]
    if 2 * len(numeric) < sum(map(bool, unquoted)):  # a table of text
        numeric = [line for line in unquoted if line]
    counts = {mark: sum(mark in line for line in numeric) for mark in "\t;|, "}
    prose = sum(" " in line and not line[0].isdigit() for line in numeric)
    counts[" "] -= prose
    return next(mark for mark, count in counts.items() if (count and 2 * count >= max(counts.values())) or mark == " ")


class GridSheet(Sheet):
    def __init__(self, name: str, rows: Grid, separator: str = "") -> None:
        self.name, self.head, self._rows, self.separator = name, rows[:HEAD_ROWS], rows, separator

    def cells(self) -> Grid:
        return self._rows

    def batches(self, skip: int, columns: list[int], width: int) -> Iterator[list[pl.Series]]:
        body = self._rows[skip:]
        yield [
            pl.Series([row[at] or None if at < len(row) else None for row in body], dtype=pl.String) for at in columns
        ]


class TypedSheet(Sheet):
    """Parquet, Stata or SAS: named, typed columns."""

    def __init__(self, name: str, path: Path, kind: str) -> None:
        self.name, self._path, self._kind = name, path, kind
        with closing(self._frames(None, HEAD_ROWS)) as frames:
            first = next(frames, pl.DataFrame())
        self._names = first.columns
        self.head = [*_header_rows(first.columns), *_as_grid(first.iter_rows())]

    def cells(self) -> Grid:
        return [
            *_header_rows(self._names),
            *(row for one in self._frames(None, 1000) for row in _as_grid(one.iter_rows())),
        ]

    def batches(self, skip: int, columns: list[int], width: int) -> Iterator[list[pl.Series]]:
        names = [self._names[column] for column in columns]
        for frame in self._frames(list(dict.fromkeys(names)), max(1000, _BATCH_CELLS // len(self._names))):
            yield [frame[name] for name in names]

    def _frames(self, names: list[str] | None, rows: int) -> Any:
        reader: Any
        try:
            if self._kind == "parquet":
                with pq.ParquetFile(self._path) as file:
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


def as_strings(cells: pl.Series) -> pl.Series:
    """Typed cells as a text file would have them."""
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.strftime("%F %T%:z" if cells.dtype.time_zone else "%F %T")
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def _header_rows(names: list[str]) -> Grid:
    """pandas saves two-level column names, as yfinance has them, as the text of tuples."""
    pairs = [ast.literal_eval(name) if re.fullmatch(r"\('[^'\\]*', '[^'\\]*'\)", name) else None for name in names]
    if not any(pairs):
        return [["" if name.startswith("__index_level_") else name.strip() for name in names]]
    levels = [[pair[level] if pair else "" for pair in pairs] for level in (0, 1)]
    return [*levels, ["" if pair else name for pair, name in zip(pairs, names, strict=True)]]


def _as_grid(rows: Iterable[Iterable[Any]]) -> Grid:
    return [[_as_text(cell) for cell in row] for row in rows]


def _as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return "" if cell is None or cell != cell else str(cell).strip()


def _workbook_sheets(name: str, path: Path, chosen: str | None) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    with path.open("rb") as file:
        if file.read(2) == b"PK":
            check_archive(path, _MAX_WORKBOOK_BYTES)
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
    return [GridSheet(f"{name}[{title}]" if len(grids) > 1 else name, _as_grid(grid)) for title, grid in grids.items()]


def open_sheets(path: Path, chosen: str | None, cleanup: ExitStack) -> Iterator[tuple[str, list[Sheet]]]:
    """For each file in `path`, its name and its sheets that are not empty. Only a workbook has several."""
    for stream in open_streams(path):
        with closing(stream.blocks(64)) as blocks:
            magic = next(blocks, b"")
        _refuse_other_formats(stream.name, magic)
        kind = _binary_kind(magic, Path(stream.name).suffix.lower())
        sheets: list[Sheet]
        if kind is None:
            sheets = [TextSheet(stream)]
        elif kind == "workbook":
            sheets = _workbook_sheets(stream.name, _on_disk(stream, cleanup), chosen)
        else:
            sheets = [TypedSheet(stream.name, _on_disk(stream, cleanup), kind)]
        if any(sheet.width > MAX_COLUMNS for sheet in sheets):
            raise DataError(f"{stream.name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
        yield stream.name, [sheet for sheet in sheets if any(map(any, sheet.head))]


@contextmanager
def first_sheet(path: Path) -> Iterator[Sheet]:
    with ExitStack() as cleanup:
        name, sheets = next(open_sheets(path, None, cleanup))
        if not sheets:
            raise DataError(f"{name} is empty.")
        yield sheets[0]


def _refuse_other_formats(name: str, magic: bytes) -> None:
    for what, (starts, suffixes, how) in _OTHER_FORMATS.items():
        if magic.startswith(starts) or Path(name).suffix.lower() in suffixes:
            raise DataError(f"{name} is {what}, which is not read. Export the table as CSV, with {how}.")


def _binary_kind(magic: bytes, suffix: str) -> str | None:
    if magic.startswith(b"PAR1"):
        return "parquet"
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix in WORKBOOKS[:3]:
        return "workbook"
    return {".dta": "stata", ".sas7bdat": "SAS", ".parquet": "parquet"}.get(suffix)


def _on_disk(stream: Stream, cleanup: ExitStack) -> Path:
    if stream.path:
        return stream.path
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "unpacked"
    with path.open("wb") as file:
        file.writelines(stream.blocks(_BLOCK_BYTES))
    return path
