"""CSV and other delimited text."""

import csv
import re
from collections.abc import Collection, Iterator
from itertools import islice

import polars as pl

from backtest.core.errors import DataError
from backtest.data.readers.files.sheets import HEAD_ROWS, Batches, Grid, Sheet
from backtest.data.readers.files.streams import Stream

_HEAD_BYTES = 1 << 18  # most files' first rows, in one read
_BLOCK_BYTES = 8 << 20  # large enough to keep the parser's threads busy, and small beside the arrays kept
_SEPARATORS = "\t;|, "  # in order of trust: a comma may be decimal, and a space is in any sentence
_CHARACTERS_SEARCHED = 2000  # of each line, for a separator


class TextSheet(Sheet):
    def __init__(self, stream: Stream) -> None:
        self.name = stream.name
        self._stream = stream
        lines = list(islice(self._lines(), HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise DataError(f"{self.name} is not a table in CSV, Excel, Parquet, Stata or SAS format.")
        self.separator = _separator(lines)
        self.head = self._split(lines)

    def cells(self) -> Grid:
        return self._split(list(self._lines()))

    def batches(self, skip: int, columns: list[int], width: int, singles: Collection[int] = ()) -> Batches:
        line = skip
        singles = singles if self.separator == "," else ()  # elsewhere a point may mark thousands
        for block in self._stream.lines(_BLOCK_BYTES):
            while skip and block:
                *skipped, block = block.split(b"\n", skip)
                skip -= len(skipped)
            try:
                batch = self._parse(block, columns, width, singles, line)
            except DataError:
                if not singles:
                    raise
                singles = ()  # some are not plain numbers, so from here on they come as text
                batch = self._parse(block, columns, width, singles, line)
            line += len(batch)
            yield [batch[str(column)] for column in columns]

    def _lines(self) -> Iterator[str]:
        for block in self._stream.lines(_HEAD_BYTES):
            yield from block.decode().split("\n")[:-1]

    def _split(self, lines: list[str]) -> Grid:
        if self.separator == " ":
            lines = [line.replace("\t", " ") for line in lines]
        rows = []
        for line in lines:  # one at a time, so that a stray quote in a title cannot swallow the header
            try:
                row = next(csv.reader([line.strip(" ")], delimiter=self.separator, skipinitialspace=True))
            except csv.Error as error:
                raise DataError(f"{self.name} is not a table: {error}.") from error
            rows.append([text.strip() for text in row])
        return rows

    def _parse(
        self, block: bytes, columns: list[int], width: int, singles: Collection[int], lines_before: int
    ) -> pl.DataFrame:
        """Columns named by their numbers. Parsing the `singles` at once takes half the time of casting their text."""
        separator = self.separator
        if separator == " ":
            separator = "\t"
            block = _spaces_to_tabs(block)
        # One column more than the table has catches rows whose cells have shifted.
        header = separator.join(map(str, range(width + 1))).encode() + b"\n"
        try:
            batch = pl.read_csv(
                header + block,
                separator=separator,
                infer_schema=False,
                schema_overrides={str(column): pl.Float32 for column in singles},
                quote_char='"' if b'"' in block else None,
                columns=sorted({*columns, width}),
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError as error:
            raise DataError(f"{self.name} has unbalanced quotes after line {lines_before}.") from error
        has_surplus = batch[str(width)].str.strip_chars().str.len_bytes() > 0
        if has_surplus.any():
            line = lines_before + has_surplus.arg_true()[0] + 1
            raise DataError(
                f"{self.name}, line {line}: more cells than the header has. "
                f"Put quotes around cells that contain '{separator}'."
            )
        return batch


def _spaces_to_tabs(block: bytes) -> bytes:
    parts = re.sub(rb"(?m)^[ \t]+", b"", block).split(b'"')
    parts[::2] = (re.sub(rb"[ \t]+", b"\t", unquoted) for unquoted in parts[::2])
    return b'"'.join(parts)


def _separator(lines: list[str]) -> str:
    """The most trusted separator that at least half as many rows have as have the commonest one."""
    unquoted = [re.sub(r'"[^"]*"', "0", line[:_CHARACTERS_SEARCHED]).strip(" ") for line in lines]
    filled = [line for line in unquoted if line]
    numeric = [line for line in filled if re.search(r"\d", line)]
    is_table_of_text = 2 * len(numeric) < len(filled)
    rows = filled if is_table_of_text else numeric
    counts = {mark: sum(mark in line for line in rows) for mark in _SEPARATORS}
    counts[" "] -= sum(" " in line and not line[0].isdigit() for line in rows)  # prose
    commonest = max(counts.values())
    return next((mark for mark, count in counts.items() if count and 2 * count >= commonest), " ")
