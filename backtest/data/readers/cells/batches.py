"""Some rows of a table, and their cells as numbers, codes or flags."""

import unicodedata
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError, UnclearColumnError
from backtest.data.options import Decimal
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.names import without_zero_fraction
from backtest.data.readers.cells.numbers import MISSING, leniently, parse_numbers
from backtest.data.readers.files.sheets import as_strings, cell

TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], 1) | dict.fromkeys(["false", "f", "no", "n", "0"], 0)
_SAMPLED_FOR_RUNS = 2000  # rows
_SHORTEST_USEFUL_RUN = 4  # rows, on average. Finding shorter runs costs more than it saves.
_UNKNOWN = -1


class Runs(NamedTuple):
    """A column's codes, one for each run of equal cells. Where `starts` is None, each row is its own run."""

    starts: Ints | None
    codes: Ints

    def spread(self, values: Ints, length: int) -> Ints:
        """(length,) from a value for each run."""
        return values if self.starts is None else np.repeat(values, np.diff(self.starts, append=length))


class Codes:
    """Numbers for the distinct texts of a column, stable from batch to batch. Empty cells get 0."""

    def __init__(self) -> None:
        self.texts = [""]
        self._blank_codes: list[int] = []  # of texts that are only spaces
        # polars forgets its categories once no series has them.
        self._categories = pl.Series(self.texts, dtype=pl.Categorical(pl.Categories(uuid.uuid4().hex)))

    def encode_runs(self, cells: pl.Series) -> Runs:
        """Identifiers come in long runs, and hashing every cell is slow."""
        sample = cells.head(_SAMPLED_FOR_RUNS)
        if _SHORTEST_USEFUL_RUN * sample[1:].ne_missing(sample[:-1]).sum() >= len(sample):
            return Runs(None, self.encode(cells))
        starts = np.append(0, cells[1:].ne_missing(cells[:-1]).arg_true().to_numpy() + 1)
        return Runs(starts, self.encode(cells.gather(starts)))

    def encode(self, cells: pl.Series) -> Ints:
        """(rows,) positions in `texts`."""
        if cells.dtype.is_temporal():  # spelling each date once is far quicker
            codes, distinct = pd.factorize(cells.to_physical().to_numpy(), use_na_sentinel=False)
            example_rows = np.zeros(len(distinct), int)
            example_rows[codes] = np.arange(len(codes))
            return self.encode(as_strings(cells.gather(example_rows)))[codes]
        texts = as_strings(cells)
        codes = texts.cast(self._categories.dtype).to_physical().fill_null(0).to_numpy().view("int32")
        if len(codes) and codes.max() >= len(self.texts):
            self._learn(texts, codes)
        return np.where(np.isin(codes, self._blank_codes), 0, codes) if self._blank_codes else codes

    def _learn(self, texts: pl.Series, codes: Ints) -> None:
        new_rows = np.flatnonzero(codes >= len(self.texts))
        _, firsts = np.unique(codes[new_rows], return_index=True)
        new_texts = [text.strip() for text in texts.gather(new_rows[firsts]).to_list()]
        self._blank_codes += [code for code, text in enumerate(new_texts, len(self.texts)) if not text]
        self.texts += new_texts


@dataclass
class Findings:
    """What the batches of one table have shown so far, by column."""

    header: Header
    decimal: Decimal | None = None
    codes: dict[int, Codes] = field(default_factory=lambda: defaultdict(Codes))
    percent_columns: set[int] = field(default_factory=set)


class RowBatch:
    """Rows that are read together.

    Attributes:
        cells: the columns that were asked for, each (rows,).
        lines: (rows,) line numbers in the file.
        date: (rows,) codes of the date cells.
    """

    def __init__(self, findings: Findings, cells: dict[int, pl.Series], lines: Ints, date: Ints) -> None:
        self.cells = cells
        self.lines = lines
        self.date = date
        self._findings = findings
        self._encoded: dict[int, Runs] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def filled(self, columns: list[int]) -> Ints:
        """The rows in which any of these columns has something."""
        is_filled = reduce(or_, (self.cells[at].is_not_null() for at in columns))
        return is_filled.arg_true().to_numpy().astype(int)

    def take(self, rows: Ints, columns: Iterable[int]) -> "RowBatch":
        cells = {at: self.cells[at].gather(rows) for at in columns}
        return RowBatch(self._findings, cells, self.lines[rows], self.date[rows])

    def numbers(self, column: int | None, missing: str = MISSING) -> Floats:
        """(rows,), NaN where a cell matches `missing` or there is no such column."""
        return np.full(len(self), np.nan) if column is None else self.table([column], missing)[:, 0]

    def table(self, columns: list[int], missing: str = MISSING) -> Floats:
        """(rows, columns). A cell with a percent sign is divided by 100, and one that is no number is refused."""
        cells = [self.cells[column] for column in columns]
        if len({one.dtype for one in cells}) > 1:
            return np.column_stack([self.numbers(column, missing) for column in columns])
        stacked = pl.concat(cells)
        parsed = parse_numbers(stacked, self._findings.decimal or "point", missing)
        if parsed.unreadable:
            position = parsed.unreadable[0]
            column, row = divmod(position, len(self))
            raise UnclearColumnError(
                f"{self.place(row, columns[column])}: '{stacked[position]}' is not a number. "
                "Correct it, or name the right columns with --asset-column and --value-column."
            )
        values = parsed.values.to_numpy()
        if parsed.percent_signs:
            if parsed.percent_signs < np.count_nonzero(np.nan_to_num(values)):
                self._refuse_mixed_units(columns, stacked, values)
            self._findings.percent_columns.update(at for at in columns if self.cells[at].str.contains("%").any())
        return values.reshape(len(columns), len(self)).T

    def _refuse_mixed_units(self, columns: list[int], stacked: pl.Series, values: Floats) -> None:
        has_sign = stacked.str.contains("%").fill_null(False).to_numpy().reshape(len(columns), -1)
        is_nonzero = (np.nan_to_num(values) != 0).reshape(has_sign.shape)
        lacks_sign = is_nonzero & ~has_sign & has_sign.any(axis=1, keepdims=True)
        if lacks_sign.any():
            column, row = np.argwhere(lacks_sign)[0].tolist()
            raise DataError(
                f"{self.place(row, columns[column])} lacks the percent sign that others in its column have."
            )

    def bars(self, columns: list[int]) -> list[Floats]:
        """Each column as (rows,) in single precision. A cell that is no number is missing, and 1.08M is a number."""
        mark = self._findings.decimal or "point"
        cells = [_numbers_or_text(self.cells[at]) for at in columns]
        frame = pl.DataFrame({str(place): one for place, one in enumerate(cells)})
        plain = frame.select(pl.all().cast(pl.Float32, strict=False)).get_columns()  # all columns at once
        arrays = []
        for written, values in zip(cells, plain, strict=True):
            is_plain = written.dtype.is_numeric() or (mark == "point" and values.null_count() == written.null_count())
            arrays.append((values if is_plain else leniently(written, mark).cast(pl.Float32)).to_numpy())
        return arrays

    def lookup(self, column: int, meanings: Mapping[str, int], otherwise: int) -> Ints:
        """(rows,) small integers for codes such as exchanges. The keys of `meanings` are in lower case."""
        runs = self._runs(column)
        texts = self._findings.codes[column].texts
        by_code = np.array([meanings.get(_as_key(text), otherwise) for text in texts], "int8")
        return runs.spread(by_code[runs.codes], len(self))

    def flags(self, column: int, default: bool) -> Flags:
        """(rows,), `default` where a cell is empty."""
        values = self.lookup(column, TRUTH | {"": default}, _UNKNOWN)
        if (values == _UNKNOWN).any():
            row = int(values.argmin())
            raise DataError(f"{self.place(row, column)}: '{self.cells[column][row]}' is neither true nor false.")
        return values.astype(bool)

    def codes(self, column: int) -> Ints:
        """(rows,) positions among the column's distinct texts."""
        runs = self._runs(column)
        return runs.spread(runs.codes, len(self))

    def _runs(self, column: int) -> Runs:
        if column not in self._encoded:
            self._encoded[column] = self._findings.codes[column].encode_runs(self.cells[column])
        return self._encoded[column]

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        header = self._findings.header
        return f"{header.sheet.name}, line {self.lines[row]}, column {cell(header.cells, column) or column + 1}"


@lru_cache(maxsize=1 << 16)
def _as_key(text: str) -> str:
    return without_zero_fraction(unicodedata.normalize("NFKC", text).lower())


def _numbers_or_text(cells: pl.Series) -> pl.Series:
    """Cells of any other type are missing."""
    if cells.dtype.is_numeric() or cells.dtype == pl.String:
        return cells
    return pl.repeat(None, len(cells), dtype=pl.Float32, eager=True)
