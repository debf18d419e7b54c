"""Tell a file's format, and open its sheets."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from backtest.core.errors import DataError
from backtest.data.readers.files.binary import TypedSheet, workbook_sheets
from backtest.data.readers.files.sheets import NoTableError, Sheet
from backtest.data.readers.files.streams import WORKBOOKS, ZIP_START, Stream, open_streams
from backtest.data.readers.files.text import TextSheet

MAX_COLUMNS = 100_000
_START_BYTES = 64  # longer than any format's signature
_COPIED_BYTES = 8 << 20
_OLD_EXCEL_START = b"\xd0\xcf\x11\xe0"
_ALWAYS_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb")  # whereas many a text file is named .xls
_KIND_OF_SUFFIX = {".dta": "stata", ".sas7bdat": "SAS", ".parquet": "parquet"}
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".prn", ".gz", ".zip", *_KIND_OF_SUFFIX, *WORKBOOKS)

Found = TypeVar("Found")


class _UnreadFormat(NamedTuple):
    what: str
    starts: tuple[bytes, ...]
    suffixes: tuple[str, ...]
    exporter: str


_UNREAD_FORMATS = (
    _UnreadFormat("an R data file", (b"RDX2\n", b"RDX3\n", b"X\n\0\0"), (".rds", ".rda", ".rdata"), "write.csv"),
    _UnreadFormat("a MATLAB data file", (b"MATLAB 5.0", b"MATLAB 7.3"), (".mat",), "writetable"),
    _UnreadFormat("a Python pickle", (b"\x80\x04\x95", b"\x80\x05\x95"), (".pkl", ".pickle"), "to_csv"),
    _UnreadFormat("a Feather or HDF5 file", (b"ARROW1", b"\x89HDF"), (), "to_csv"),
)


def open_sheets(path: Path, chosen: str | None, cleanup: ExitStack) -> Iterator[tuple[str, list[Sheet]]]:
    """For each file in `path`, its name and its sheets that are not empty. Only a workbook has several."""
    for stream in open_streams(path):
        kind = _kind_of(stream)
        sheets: list[Sheet]
        if kind == "text":
            sheets = [TextSheet(stream)]
        elif kind == "workbook":
            sheets = workbook_sheets(stream.name, _on_disk(stream, cleanup), chosen)
        else:
            sheets = [TypedSheet(stream.name, _on_disk(stream, cleanup), kind)]
        if any(sheet.width > MAX_COLUMNS for sheet in sheets):
            raise DataError(f"{stream.name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
        yield stream.name, [sheet for sheet in sheets if any(map(any, sheet.head))]


def first_table(name: str, sheets: list[Sheet], find: Callable[[Sheet], Found]) -> tuple[Found, Sheet]:
    """What `find` gives for the first sheet in which it finds a table, and that sheet."""
    failure = NoTableError(f"{name} is empty.")
    for sheet in sheets:
        try:
            return find(sheet), sheet
        except NoTableError as error:
            failure = error
    raise failure


def _kind_of(stream: Stream) -> str:
    with closing(stream.blocks(_START_BYTES)) as blocks:
        start = next(blocks, b"")
    suffix = Path(stream.name).suffix.lower()
    for unread in _UNREAD_FORMATS:
        if start.startswith(unread.starts) or suffix in unread.suffixes:
            raise DataError(
                f"{stream.name} is {unread.what}, which is not read. Export the table as CSV, with {unread.exporter}."
            )
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith((ZIP_START, _OLD_EXCEL_START)) or suffix in _ALWAYS_WORKBOOKS:
        return "workbook"
    return _KIND_OF_SUFFIX.get(suffix, "text")


def _on_disk(stream: Stream, cleanup: ExitStack) -> Path:
    if stream.path:
        return stream.path
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "unpacked"
    with path.open("wb") as file:
        file.writelines(stream.blocks(_COPIED_BYTES))
    return path
