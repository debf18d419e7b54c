"""Files and archive members as streams of UTF-8 lines, within the size limits."""

import codecs
import gzip
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from backtest.core.errors import DataError

MAX_BYTES = 64 << 30
MAX_EXPANSION = 200  # real exports pack 3 to 20 times
MAX_LINE_BYTES = 16 << 20
MAX_MEMBERS = 50_000
_ALWAYS_UNPACKED = 32 << 20
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Stream:
    name: str
    open: Callable[[], Any]
    most_bytes: int
    path: Path | None = None  # set if the bytes lie unpacked on disk

    def blocks(self, size: int) -> Generator[bytes, None, None]:
        total = 0
        try:
            with self.open() as file:
                while block := _read(file, size):
                    total += len(block)
                    if total > self.most_bytes:
                        raise _too_large(self.name)
                    yield block
        except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise DataError(f"{self.name} cannot be unpacked ({error}). Download it again.") from error

    def lines(self, size: int) -> Iterator[bytes]:
        """Blocks of whole rows, in UTF-8 with LF endings."""
        rest = b""
        for block in self._as_utf8(size):
            block = rest + block
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            cut = block.rfind(b"\n") + 1
            if b'"' in block and block.count(b'"', 0, cut) % 2:  # a quoted cell runs over the line
                cut = block.rfind(b"\n", 0, block.rfind(b'"', 0, cut)) + 1
            rest = block[cut:]
            if len(rest) > MAX_LINE_BYTES:
                raise DataError(f"{self.name} has a line of over {MAX_LINE_BYTES >> 20} MB, or an unclosed quote.")
            if cut:
                yield block[:cut]
        if rest:
            yield rest + b"\n"

    def _as_utf8(self, size: int) -> Iterator[bytes]:
        """Text is what its byte-order mark says, or else strict UTF-8, or else Windows-1252."""
        marked = None
        for number, block in enumerate(self.blocks(size)):
            if number == 0 and (encoding := next((name for mark, name in _MARKS if block.startswith(mark)), None)):
                marked = codecs.getincrementaldecoder(encoding)()
            try:
                yield marked.decode(block).encode() if marked else _unmarked_as_utf8(block)
            except UnicodeError as error:
                raise DataError(
                    f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
                ) from error


def _unmarked_as_utf8(block: bytes) -> bytes:
    try:
        return block if block.isascii() else block.decode().encode()
    except UnicodeError:
        return block.decode("cp1252").encode()


def _read(file: IO[bytes], size: int) -> bytes:
    """Ends on a line, so that no UTF-8 character is cut."""
    return file.read(size) + file.readline(MAX_LINE_BYTES)


def open_streams(path: Path) -> list[Stream]:
    """The file itself, or what it unpacks to."""
    if not path.is_file():
        raise DataError(f"{path} is a folder. Name a file in it." if path.is_dir() else f"{path} does not exist.")
    size = path.stat().st_size
    most = min(MAX_BYTES, max(_ALWAYS_UNPACKED, MAX_EXPANSION * size))
    with path.open("rb") as file:
        magic = file.read(4)
    if size > MAX_BYTES:
        raise _too_large(path.name)
    if magic[:2] == b"\x1f\x8b":
        return [Stream(path.name[: -3 if path.suffix.lower() == ".gz" else None], partial(gzip.open, path), most)]
    if magic == b"PK\x03\x04":
        members = check_archive(path, most)
        if "[Content_Types].xml" not in members and path.suffix.lower() not in WORKBOOKS:
            return [Stream(Path(name).name, partial(_open_member, path, name), most) for name in members]
    return [Stream(path.name, partial(path.open, "rb"), MAX_BYTES, path)]


def check_archive(path: Path, most_bytes: int) -> list[str]:
    """The files in a zip archive, once its unpacked size is known to be within the limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise DataError(f"{path.name} cannot be unpacked ({error}). Download it again.") from error
    if sum(member.file_size for member in members) > most_bytes or len(members) > MAX_MEMBERS:
        raise _too_large(path.name)
    names = [one.filename for one in members if not one.is_dir() and not Path(one.filename).name.startswith(".")]
    if not names:
        raise DataError(f"{path.name} is an empty archive.")
    return names


def _open_member(path: Path, name: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(name)


def _too_large(name: str) -> DataError:
    return DataError(
        f"{name} is past the size limit: {MAX_BYTES >> 30} GB unpacked (2 GB for a workbook), {MAX_EXPANSION} times "
        f"its packed size, and {MAX_MEMBERS:,} files. Export fewer years or columns."
    )
