"""The rows under a header, read in batches into compact arrays."""

import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.prefetch import one_ahead
from backtest.core.spreadsheets import FORMULA_START
from backtest.data.options import Decimal, ImportOptions
from backtest.data.readers.dates import parse_dates, spelled
from backtest.data.readers.numbers import MISSING, decimal_mark, parse_numbers
from backtest.data.readers.sheets import Sheet
from backtest.data.rows import Rows, name_array

MAX_ROWS = 300_000_000
_GUARD = re.compile(f"^'(?={FORMULA_START})")
_TRUTH = {
    "true": 1,
    "t": 1,
    "yes": 1,
    "y": 1,
    "1": 1,
    "1.0": 1,
    "false": 0,
    "f": 0,
    "no": 0,
    "n": 0,
    "0": 0,
    "0.0": 0,
}


def simplified(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


@dataclass
class Header:
    sheet: Sheet
    row: int
    cells: list[str]
    positions: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        self.positions = {simplified(cell): at for at, cell in reversed(list(enumerate(self.cells)))}

    def find(self, names: Iterable[str]) -> int | None:
        """The column with the first of these simplified names."""
        found = next((name for name in names if name in self.positions), None)
        if found is not None and sum(simplified(cell) == found for cell in self.cells) > 1:
            raise DataError(
                f"{self.sheet.name} has two columns named '{self.cells[self.positions[found]]}'. Remove one."
            )
        return None if found is None else self.positions[found]

    def has(self, *names: str) -> bool:
        return any(name in self.positions for name in names)


def header_with(sheet: Sheet, *name_sets: Sequence[str]) -> Header | None:
    """The first row that has a column from each set of names."""
    for row, cells in enumerate(sheet.head):
        header = Header(sheet, row, cells[:500])
        if all(header.has(*names) for names in name_sets):
            return Header(sheet, row, cells)
    return None


class Codes:
    """Numbers for the distinct texts of a column, stable from batch to batch. Empty cells get 0."""

    def __init__(self) -> None:
        self.texts = [""]
        self._spaces: list[int] = []
        self._categories = pl.Categories(uuid.uuid4().hex)
        self._alive = pl.Series(self.texts, dtype=pl.Categorical(self._categories))

    def encode(self, cells: pl.Series) -> Ints:
        changes = cells[1:].ne_missing(cells[:-1])
        if 4 * changes.sum() < len(cells):  # identifiers and codes come in long runs, and hashing is the slow part
            starts = np.append(0, changes.arg_true().to_numpy() + 1)
            return np.repeat(self._hash(cells.gather(starts)), np.diff(starts, append=len(cells)))
        return self._hash(cells)

    def _hash(self, cells: pl.Series) -> Ints:
        codes = _as_strings(cells).cast(self._alive.dtype).to_physical().fill_null(0).to_numpy().view("int32")
        if len(codes) and (count := int(codes.max()) + 1) > len(self.texts):
            new = {code: str(self._categories[code]).strip() for code in range(len(self.texts), count)}
            self.texts += new.values()
            self._spaces += [code for code, text in new.items() if not text]
        return np.where(np.isin(codes, self._spaces), 0, codes) if self._spaces else codes


def _as_strings(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Datetime:
        cells = cells.dt.date()  # the local date
    elif cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


class Batch:
    """Some rows of a body, without the empty ones, notes and repeated headers."""

    def __init__(self, body: "Body", cells: dict[int, pl.Series], lines: Ints, date: Ints) -> None:
        self._body, self.cells, self.lines, self.date = body, cells, lines, date

    def __len__(self) -> int:
        return len(self.lines)

    def numbers(self, column: int | None, missing: str = MISSING) -> Floats:
        return np.full(len(self), np.nan) if column is None else self.table([column], missing)[:, 0]

    def table(self, columns: list[int], missing: str = MISSING) -> Floats:
        """(rows, columns) floats."""
        body, cells = self._body, [self.cells[column] for column in columns]
        if len({one.dtype for one in cells}) > 1:
            return np.column_stack([self.numbers(column, missing) for column in columns])
        stacked = pl.concat(cells)
        parsed = parse_numbers(stacked, body.decimal or "point", missing)
        for position in parsed.unreadable[:1]:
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
        for column, row in np.argwhere(plain)[:1].tolist():
            raise DataError(
                f"{self.place(row, columns[column])} lacks the percent sign that others in its column have."
            )

    def lookup(self, column: int, meanings: Mapping[str, int], otherwise: int) -> Ints:
        """Small integers for codes such as exchanges, ignoring letter case."""
        codes = self._body.codes_of(column)
        encoded = codes.encode(self.cells[column])
        return np.array(
            [meanings.get(unicodedata.normalize("NFKC", text).lower(), otherwise) for text in codes.texts], "int8"
        )[encoded]

    def flags(self, column: int, default: bool) -> Any:
        values = self.lookup(column, _TRUTH | {"": default}, -1)
        for row in np.flatnonzero(values < 0)[:1].tolist():
            raise DataError(f"{self.place(row, column)}: '{self.cells[column][row]}' is neither true nor false.")
        return values.astype(bool)

    def codes(self, column: int) -> Ints:
        return self._body.codes_of(column).encode(self.cells[column])

    def place(self, row: int, column: int) -> str:
        header = self._body.header
        name = header.cells[column] if column < len(header.cells) and header.cells[column] else column + 1
        return f"{header.sheet.name}, line {self.lines[row]}, column {name}"


class Body:
    """Iterate for batches, `keep` arrays from each, then take them whole."""

    def __init__(self, header: Header, date: int, numeric: list[int], other: list[int], options: ImportOptions) -> None:
        self.header, self._date, self._numeric, self._options = header, date, numeric, options
        self._columns = list(dict.fromkeys([date, *numeric, *other]))
        self._codes: dict[int, Codes] = {}
        self._is_date = np.zeros(0, bool)
        self._kept: dict[str, tuple[Any, bytearray]] = {}
        self.decimal: Decimal | None = options.decimal if header.sheet.separator else None
        self.percent_columns: set[int] = set()
        self.witnesses = numeric  # a value in one of these shows that an undated row is no mere note
        self.kept_rows = 0
        self.may_be_empty = False

    def codes_of(self, column: int) -> Codes:
        if column not in self._codes:
            self._codes[column] = Codes()
        return self._codes[column]

    def share_codes(self, column: int, other: int) -> None:
        self._codes[column] = self.codes_of(other)

    def __iter__(self) -> Iterator[Batch]:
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
            raise DataError(f"{sheet.name} has a header but no rows with a date.")

    def _decide_decimal(self, batch: Batch) -> Decimal:
        texts = [batch.cells[column].head(20_000) for column in self._numeric if batch.cells[column].dtype == pl.String]
        sheet = self.header.sheet
        return self._options.decimal or (
            decimal_mark(pl.concat(texts), sheet.name, sheet.separator) if texts else "point"
        )

    def _dated_rows(self, cells: dict[int, pl.Series], lines: Ints) -> Batch:
        codes = self.codes_of(self._date)
        batch = Batch(self, cells, lines, codes.encode(cells[self._date]))
        news = [spelled(text) is not None for text in codes.texts[len(self._is_date) :]]
        self._is_date = np.append(self._is_date, np.array(news, bool))
        dated = self._is_date[batch.date]
        if dated.all():
            return batch
        is_heading = np.array([bool(text) and text == self.header.cells[self._date] for text in codes.texts])
        undated = np.flatnonzero(~dated & ~is_heading[batch.date])
        for column in self.witnesses if len(undated) else ():
            has_value = (
                cells[column].gather(undated).cast(pl.String).str.contains(r"^[\s(+\-−$]*[.,]?\d[\d.,eE+\-/\s%)]*$")
            )
            for row in undated[has_value.arg_true().to_numpy()[:1]].tolist():
                text = codes.texts[batch.date[row]]
                raise DataError(
                    f"{batch.place(row, self._date)}: '{text}' is not a date. "
                    f"Write dates as YYYY-MM-DD, or remove the row."
                )
        mask = pl.Series(dated)
        return Batch(self, {at: one.filter(mask) for at, one in cells.items()}, lines[dated], batch.date[dated])

    def keep(self, **arrays: Any) -> None:
        """Buffers grow in place, so that a huge file is never held twice."""
        for name, values in arrays.items():
            self._kept.setdefault(name, (values.dtype, bytearray()))[1].extend(
                np.ascontiguousarray(values).data.cast("B")
            )

    def keep_rows(self, batch: Batch, asset: int | None, columns: Mapping[str, Any]) -> None:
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
        return parse_dates(texts, self._options.date_order, sheet.name, bool(sheet.separator))

    def take_days(self) -> Ints:
        return self.days_of_codes().take(self.take("date"))

    def take_rows(self, asset: int | str) -> Rows:
        """The rows from `keep_rows`. `asset` is their column, or the one name that they share."""
        texts = [asset] if isinstance(asset, str) else self.codes_of(asset).texts
        if not isinstance(asset, str) and simplified(self.header.cells[asset]) == "permno":
            texts = [text if text.isascii() and text.isdigit() else _permno(text) for text in texts]
        first = 0 if isinstance(asset, str) else 1  # code 0 is the empty cell
        names, codes = np.unique(name_array(map(identifier, texts[first:])), return_inverse=True)
        rows = Rows(names, np.append([0] * first, codes).astype("int32").take(self.take("asset")), self.take_days())
        rows.columns = {name: self.take(name) for name in list(self._kept)}
        return rows


def _permno(text: str) -> str:
    """A PERMNO is a whole number, however a spreadsheet formatted it."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"\d{2,3}[,. ]\d{3}", text):
        return re.sub(r"\D", "", text)
    return re.sub(r"\.0+$", "", text)


def identifier(text: str) -> str:
    """With accents in one form, and without the apostrophe that keeps a name from running as a formula."""
    return _GUARD.sub("", unicodedata.normalize("NFC", text))
