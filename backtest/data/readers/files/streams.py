"""Files and archive members as streams of UTF-8 lines, within the size limits."""

import codecs
import gzip
import math
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from backtest.core.errors import DataError

MAX_BYTES = 64 << 30
MAX_EXPANSION = 200  # real exports pack 3 to 20 times
MAX_LINE_BYTES = 16 << 20
MAX_MEMBERS = 50_000
MAX_WORKBOOK_BYTES = 2 << 30  # a workbook is held in memory whole
_ALWAYS_UNPACKED = 32 << 20  # a small file of zeros packs very well, and does no harm
_GZIP_START = b"\x1f\x8b"
ZIP_START = b"PK\x03\x04"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_WIDEST_CHARACTER = 4  # bytes
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Stream:
    """The bytes of one file, which can be read again and again."""

    name: str
    open: Callable[[], Any]
    most_bytes: int
    path: Path | None = None  # set if the bytes lie unpacked on disk

    def blocks(self, size: int) -> Generator[bytes, None, None]:
        """Of `size` bytes, and the rest of the line in which those end."""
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
        blocks = self.blocks(size)
        for block in blocks:
            if block.isascii():
                yield block
                continue
            try:
                for text in codecs.iterdecode(chain([block], blocks), _encoding_of(block)):
                    yield text.removeprefix("\ufeff").encode()
            except UnicodeError as error:
                raise DataError(
                    f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
                ) from error


def _encoding_of(block: bytes) -> str:
    """The first that decodes it. A table is no prose, so the sample that is judged as language is all but empty."""
    whole_characters = block + bytes(-len(block) % _WIDEST_CHARACTER)
    found = from_bytes(whole_characters, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS).best()
    return found.encoding if found else "utf_8"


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
        start = file.read(len(ZIP_START))
    if size > MAX_BYTES:
        raise _too_large(path.name)
    if start.startswith(_GZIP_START):
        name = path.stem if path.suffix.lower() == ".gz" else path.name
        return [Stream(name, partial(gzip.open, path), most)]
    if start == ZIP_START:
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
        f"{name} is past the size limit: {MAX_BYTES >> 30} GB unpacked ({MAX_WORKBOOK_BYTES >> 30} GB for a workbook), "
        f"{MAX_EXPANSION} times its packed size, and {MAX_MEMBERS:,} files. Export fewer years or columns."
    )
