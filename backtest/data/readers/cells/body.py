"""The rows under a header, read in batches into compact arrays."""

import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.output.spreadsheets import FORMULA_START
from backtest.core.prefetch import one_ahead
from backtest.data.options import Decimal, ImportOptions
from backtest.data.readers.cells.dates import parse_dates, spelled
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.numbers import MISSING, decimal_mark, parse_numbers
from backtest.data.readers.cells.sheets import NoTableError, as_strings
from backtest.data.readers.cells.time_zones import local_days
from backtest.data.readers.cells.vendors import NO_VENDOR, Vendor
from backtest.data.store.rows import Rows, name_array

MAX_ROWS = 300_000_000
_PIECE = 1 << 16
_SAMPLED_FOR_RUNS, _SAMPLED_FOR_DECIMALS = 2000, 20_000
_GUARD = re.compile(f"^'(?={FORMULA_START})")
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1"], 1) | dict.fromkeys(["false", "f", "no", "n", "0"], 0)


class Codes:
    """Numbers for the distinct texts of a column, stable from batch to batch. Empty cells get 0."""

    def __init__(self) -> None:
        self.texts = [""]
        self._spaces: list[int] = []
        self._alive = pl.Series(self.texts, dtype=pl.Categorical(pl.Categories(uuid.uuid4().hex)))

    def encode_runs(self, cells: pl.Series) -> tuple[Ints | None, Ints]:
        """Where runs of one text start, and their codes. Identifiers come in long runs, and hashing is slow."""
        sample = cells.head(_SAMPLED_FOR_RUNS)
        if 4 * sample[1:].ne_missing(sample[:-1]).sum() >= len(sample):
            return None, self.encode(cells)
        starts = np.append(0, cells[1:].ne_missing(cells[:-1]).arg_true().to_numpy() + 1)
        return starts, self.encode(cells.gather(starts))

    def encode(self, cells: pl.Series) -> Ints:
        if cells.dtype.is_temporal():  # spelling each date once is far quicker
            codes, distinct = pd.factorize(cells.to_physical().to_numpy(), use_na_sentinel=False)
            first = np.zeros(len(distinct), int)
            first[codes] = np.arange(len(codes))
            return self.encode(as_strings(cells.gather(first)))[codes]
        texts = as_strings(cells)
        codes = texts.cast(self._alive.dtype).to_physical().fill_null(0).to_numpy().view("int32")
        if len(codes) and codes.max() >= len(self.texts):
            rows = np.flatnonzero(codes >= len(self.texts))
            new = [text.strip() for text in texts.gather(rows[np.unique(codes[rows], return_index=True)[1]]).to_list()]
            self._spaces += [code for code, text in enumerate(new, len(self.texts)) if not text]
            self.texts += new
        return np.where(np.isin(codes, self._spaces), 0, codes) if self._spaces else codes


def _spread(values: Ints, starts: Ints | None, length: int) -> Ints:
    return values if starts is None else np.repeat(values, np.diff(starts, append=length))


class RowBatch:
    """Some rows of a body, without the empty ones, notes and repeated headers."""

    def __init__(self, body: "Body", cells: dict[int, pl.Series], lines: Ints, date: Ints) -> None:
        self._body, self.cells, self.lines, self.date = body, cells, lines, date
        self._encoded: dict[int, tuple[Ints | None, Ints]] = {}

    def __len__(self) -> int:
        return len(self.lines)

    def filled(self, columns: list[int]) -> Ints:
        """The rows in which any of these columns has something."""
        return reduce(or_, (self.cells[at].is_not_null() for at in columns)).arg_true().to_numpy().astype(int)

    def take(self, rows: Ints, columns: Iterable[int]) -> "RowBatch":
        cells = {at: self.cells[at].gather(rows) for at in columns}
        return RowBatch(self._body, cells, self.lines[rows], self.date[rows])

    def numbers(self, column: int | None, missing: str = MISSING) -> Floats:
        return np.full(len(self), np.nan) if column is None else self.table([column], missing)[:, 0]

    def table(self, columns: list[int], missing: str = MISSING) -> Floats:
        """(rows, columns) floats."""
        body, cells = self._body, [self.cells[column] for column in columns]
        if len({one.dtype for one in cells}) > 1:
            return np.column_stack([self.numbers(column, missing) for column in columns])
        stacked = pl.concat(cells)
        parsed = parse_numbers(stacked, body.decimal or "point", missing)
        if parsed.unreadable:
            position = parsed.unreadable[0]
            column, row = divmod(position, len(self))
            raise DataError(
                f"{self.place(row, columns[column])}: '{stacked[position]}' is not a number. "
                "Correct it, or name the right columns with --asset-column and --value-column."
            )
        values = parsed.values.to_numpy()
        if parsed.percent_signs:
            if parsed.percent_signs < np.count_nonzero(np.nan_to_num(values)):
                self._refuse_mixed_units(columns, stacked, values)
            body.percent_columns.update(at for at in columns if self.cells[at].str.contains("%").any())
        return values.reshape(len(columns), len(self)).T

    def _refuse_mixed_units(self, columns: list[int], stacked: pl.Series, values: Floats) -> None:
        signed = stacked.str.contains("%").fill_null(False).to_numpy().reshape(len(columns), -1)
        plain = (np.nan_to_num(values) != 0).reshape(signed.shape) & ~signed & signed.any(axis=1, keepdims=True)
        if plain.any():
            column, row = np.argwhere(plain)[0].tolist()
            raise DataError(
                f"{self.place(row, columns[column])} lacks the percent sign that others in its column have."
            )

    def lookup(self, column: int, meanings: Mapping[str, int], otherwise: int) -> Ints:
        """Small integers for codes such as exchanges, ignoring letter case."""
        starts, codes = self._runs(column)
        texts = (_whole(unicodedata.normalize("NFKC", text).lower()) for text in self._body.codes_of(column).texts)
        return _spread(np.array([meanings.get(text, otherwise) for text in texts], "int8")[codes], starts, len(self))

    def flags(self, column: int, default: bool) -> Any:
        values = self.lookup(column, TRUTH | {"": default}, -1)
        if (values < 0).any():
            row = int(values.argmin())
            raise DataError(f"{self.place(row, column)}: '{self.cells[column][row]}' is neither true nor false.")
        return values.astype(bool)

    def codes(self, column: int) -> Ints:
        starts, codes = self._runs(column)
        return _spread(codes, starts, len(self))

    def _runs(self, column: int) -> tuple[Ints | None, Ints]:
        if column not in self._encoded:
            self._encoded[column] = self._body.codes_of(column).encode_runs(self.cells[column])
        return self._encoded[column]

    def place(self, row: int, column: int) -> str:
        header = self._body.header
        name = header.cells[column] if column < len(header.cells) and header.cells[column] else column + 1
        return f"{header.sheet.name}, line {self.lines[row]}, column {name}"


class Body:
    """Iterate for batches, `keep` arrays from each, then take them whole."""

    def __init__(
        self,
        header: Header,
        date: int,
        numeric: list[int],
        other: list[int],
        options: ImportOptions,
        vendor: Vendor = NO_VENDOR,
    ) -> None:
        self._vendor = vendor
        self.header, self._date, self._numeric, self._options = header, date, numeric, options
        self._columns = list(dict.fromkeys([date, *numeric, *other]))
        self._codes: dict[int, Codes] = {}
        self._is_date = np.zeros(0, bool)
        self._kept: dict[str, tuple[Any, bytearray]] = {}
        self.decimal: Decimal | None = None
        self.percent_columns: set[int] = set()
        self.kept_rows = 0
        self.may_be_empty = False

    def codes_of(self, column: int) -> Codes:
        if column not in self._codes:
            self._codes[column] = Codes()
        return self._codes[column]

    def __iter__(self) -> Iterator[RowBatch]:
        sheet, line, count = self.header.sheet, self.header.row + 1, 0
        for series in one_ahead(sheet.batches(line, self._columns, len(self.header.cells))):
            cells = dict(zip(self._columns, series, strict=True))
            batch = self._dated_rows(cells, np.arange(line + 1, line + 1 + len(series[0])))
            line, count = line + len(series[0]), count + len(batch)
            if line > MAX_ROWS:
                raise DataError(f"{sheet.name} has more than {MAX_ROWS:,} rows, which is the limit.")
            if len(batch):
                self.decimal = self.decimal or self._decide_decimal(batch)
                yield batch
        if not count and not self.may_be_empty:
            raise NoTableError(f"{sheet.name} has a header but no rows with a date.")

    def _decide_decimal(self, batch: RowBatch) -> Decimal:
        texts = [
            batch.cells[column].head(_SAMPLED_FOR_DECIMALS)
            for column in self._numeric
            if batch.cells[column].dtype == pl.String
        ]
        sheet = self.header.sheet
        return decimal_mark(pl.concat(texts), sheet, self._options.decimal) if texts else "point"

    def _dated_rows(self, cells: dict[int, pl.Series], lines: Ints) -> RowBatch:
        codes = self.codes_of(self._date)
        batch = RowBatch(self, cells, lines, codes.encode(cells[self._date]))
        news = [spelled(text) is not None for text in codes.texts[len(self._is_date) :]]
        self._is_date = np.append(self._is_date, np.array(news, bool))
        if self._is_date[1:].all() and batch.date.all():
            return batch
        dated = self._is_date[batch.date]
        is_heading = np.array([bool(text) and text == self.header.cells[self._date] for text in codes.texts])
        undated = np.flatnonzero(~dated & ~is_heading[batch.date])
        for column in self._numeric if len(undated) else ():  # a value shows that an undated row is no mere note
            has_value = (
                cells[column].gather(undated).cast(pl.String).str.contains(r"^[\s(+\-−$]*[.,]?\d[\d.,eE+\-/\s%)]*$")
            )
            if has_value.any():
                row = int(undated[has_value.arg_true()[0]])
                text = codes.texts[batch.date[row]]
                raise DataError(
                    f"{batch.place(row, self._date)}: '{text}' is not a date. "
                    f"Write dates as YYYY-MM-DD, or remove the row."
                )
        return batch.take(np.flatnonzero(dated), cells)

    def keep(self, **arrays: Any) -> None:
        """Buffers grow in place, so that a huge file is never held twice."""
        for name, values in arrays.items():
            self._kept.setdefault(name, (values.dtype, bytearray()))[1].extend(
                np.ascontiguousarray(values).data.cast("B")
            )

    def keep_rows(self, batch: RowBatch, asset: int | None, columns: Mapping[str, Any]) -> None:
        codes = np.zeros(len(batch), "int32") if asset is None else batch.codes(asset)
        if asset is not None and not codes.all():
            raise DataError(f"{batch.place(int(codes.argmin()), asset)}: the identifier is empty.")
        self.kept_rows += len(batch)
        self.keep(asset=codes, date=batch.date, **columns)

    def take(self, name: str) -> Any:
        kind, buffer = self._kept.pop(name, ("int32", bytearray()))
        return np.frombuffer(buffer, kind)

    def days_of_codes(self) -> Ints:
        texts, sheet = self.codes_of(self._date).texts, self.header.sheet
        days = parse_dates(texts, self._options.date_order, sheet.name, bool(sheet.separator))
        return local_days(texts, days, self._vendor, self._options.timezone, sheet.name)

    def days_in(self, column: int) -> Ints:
        """By code, the dates of another column. Both columns decide between day-first and month-first."""
        texts = self.codes_of(column).texts
        both = [*texts, *self.codes_of(self._date).texts]
        return parse_dates(both, self._options.date_order, self.header.sheet.name, False)[: len(texts)]

    def take_days(self) -> Ints:
        return _translated(self.take("date"), self.days_of_codes())

    def take_rows(self, asset: int | str) -> Rows:
        """The rows from `keep_rows`. `asset` is their column, or the one name that they share."""
        texts = [asset] if isinstance(asset, str) else self.codes_of(asset).texts
        heading = "" if isinstance(asset, str) else self.header.cells[asset]
        first = 0 if isinstance(asset, str) else 1  # code 0 is the empty cell
        names, codes = np.unique(name_array(identifiers(texts[first:], heading)), return_inverse=True)
        rows = Rows(names, _translated(self.take("asset"), np.append(np.zeros(first, int), codes)), self.take_days())
        rows.columns = {name: self.take(name) for name in list(self._kept)}
        return rows


def _translated(codes: Ints, table: Ints) -> Ints:
    """In place and in pieces: fresh memory costs more than the look-up."""
    table = table.astype("int32")
    for start in range(0, len(codes), _PIECE):
        codes[start : start + _PIECE] = table.take(codes[start : start + _PIECE])
    return codes


def identifiers(texts: list[str], heading: str) -> list[str]:
    """The cells of a column of identifiers, cleaned."""
    if simplified(heading) == "permno":
        return [text if text.isascii() and text.isdigit() else _permno(text) for text in texts]
    return list(map(identifier, texts))


def _permno(text: str) -> str:
    """A PERMNO is a whole number, however a spreadsheet formatted it."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"\d{2,3}[,. ]\d{3}", text):
        return re.sub(r"\D", "", text)
    return _whole(text)


def _whole(text: str) -> str:
    """574 for 574.0, as a column with blanks is often written."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def identifier(text: str) -> str:
    """With accents in one form, and without the apostrophe that keeps a name from running as a formula."""
    return _GUARD.sub("", unicodedata.normalize("NFC", _whole(text)))
