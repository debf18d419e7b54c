"""The rows under a header, read in batches into compact arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from backtest.core.arrays import Ints
from backtest.core.errors import DataError
from backtest.core.prefetch import one_ahead
from backtest.data.options import Decimal, ImportOptions
from backtest.data.readers.cells.batches import Findings, RowBatch
from backtest.data.readers.cells.dates import are_dates, parse_dates
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import is_summary
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.cells.numbers import decimal_mark
from backtest.data.readers.cells.time_zones import local_days
from backtest.data.readers.cells.vendors import NO_VENDOR, Vendor
from backtest.data.readers.files.sheets import NoTableError
from backtest.data.store.rows import Rows, name_array

MAX_ROWS = 300_000_000
_CACHED_ROWS = 1 << 16  # as many as stay in the processor's cache
_SAMPLED_FOR_DECIMALS = 20_000  # rows
_LIKE_A_VALUE = r"^[\s(+\-−$]*[.,]?\d[\d.,eE+\-/\s%)]*$"


class Body:
    """Iterate for batches of the dated rows, `keep` arrays from each, then take them whole.

    Args:
        date: the column of dates.
        numeric: the columns that decide the decimal mark, and that tell a row of data from a note.
        other: any further columns to read.
        bars: columns to read with `RowBatch.bars`.
    """

    def __init__(
        self,
        header: Header,
        date: int,
        numeric: list[int],
        other: list[int],
        options: ImportOptions,
        vendor: Vendor = NO_VENDOR,
        bars: Sequence[int] = (),
        may_be_empty: bool = False,
    ) -> None:
        self.header = header
        self.kept_rows = 0
        self._date = date
        self._numeric = numeric
        self._columns = list(dict.fromkeys([date, *numeric, *other, *bars]))
        self._only_bars = set(bars) - {date, *numeric, *other}
        self._options = options
        self._vendor = vendor
        self._may_be_empty = may_be_empty
        self._findings = Findings(header)
        self._is_date = np.zeros(0, bool)  # by code of the date column
        self._kept: dict[str, tuple[Any, bytearray]] = {}

    @property
    def percent_columns(self) -> set[int]:
        """The columns read so far that had percent signs."""
        return self._findings.percent_columns

    def __iter__(self) -> Iterator[RowBatch]:
        sheet = self.header.sheet
        lines_read = self.header.row + 1
        has_rows = False
        batches = sheet.batches(lines_read, self._columns, len(self.header.cells), self._only_bars)
        for series in one_ahead(batches):
            lines = np.arange(lines_read + 1, lines_read + 1 + len(series[0]))
            lines_read += len(lines)
            if lines_read > MAX_ROWS:
                raise DataError(f"{sheet.name} has more than {MAX_ROWS:,} rows, which is the limit.")
            batch = self._dated_rows(dict(zip(self._columns, series, strict=True)), lines)
            if len(batch):
                has_rows = True
                self._findings.decimal = self._findings.decimal or self._decide_decimal(batch)
                yield batch
        if not has_rows and not self._may_be_empty:
            raise NoTableError(f"{sheet.name} has a header but no rows with a date.")

    def _decide_decimal(self, batch: RowBatch) -> Decimal:
        columns = [batch.cells[at] for at in self._numeric]
        texts = [cells.head(_SAMPLED_FOR_DECIMALS) for cells in columns if cells.dtype == pl.String]
        return decimal_mark(pl.concat(texts), self.header.sheet, self._options.decimal) if texts else "point"

    def _dated_rows(self, cells: dict[int, pl.Series], lines: Ints) -> RowBatch:
        """Without empty rows, notes, totals and repeated headers."""
        codes = self._findings.codes[self._date]
        batch = RowBatch(self._findings, cells, lines, codes.encode(cells[self._date]))
        new_texts = codes.texts[len(self._is_date) :]
        self._is_date = np.append(self._is_date, are_dates(new_texts))
        if self._is_date[1:].all() and batch.date.all():
            return batch
        is_dated = self._is_date[batch.date]
        heading = self.header.cells[self._date]
        is_no_data = np.array([bool(text) and (text == heading or is_summary(text)) for text in codes.texts])
        undated = np.flatnonzero(~is_dated & ~is_no_data[batch.date])
        if len(undated):
            self._refuse_undated_values(batch, undated)
        return batch.take(np.flatnonzero(is_dated), cells)

    def _refuse_undated_values(self, batch: RowBatch, undated: Ints) -> None:
        """A value shows that an undated row is no mere note."""
        for column in self._numeric:
            has_value = batch.cells[column].gather(undated).cast(pl.String).str.contains(_LIKE_A_VALUE)
            if has_value.any():
                row = int(undated[has_value.arg_true()[0]])
                text = self._findings.codes[self._date].texts[batch.date[row]]
                raise DataError(
                    f"{batch.place(row, self._date)}: '{text}' is not a date. "
                    f"Write dates as YYYY-MM-DD, or remove the row."
                )

    def keep(self, **arrays: Any) -> None:
        """Buffers grow in place, so that a huge file is never held twice."""
        for name, values in arrays.items():
            _, buffer = self._kept.setdefault(name, (values.dtype, bytearray()))
            buffer.extend(np.ascontiguousarray(values).data.cast("B"))

    def keep_rows(self, batch: RowBatch, asset: int | None, columns: Mapping[str, Any]) -> None:
        """Keep (rows,) `columns`, with each row's date and, if there is a column of them, its asset."""
        codes = np.zeros(len(batch), "int32") if asset is None else batch.codes(asset)
        if asset is not None and not codes.all():
            raise DataError(f"{batch.place(int(codes.argmin()), asset)}: the identifier is empty.")
        self.kept_rows += len(batch)
        self.keep(asset=codes, date=batch.date, **columns)

    def take(self, name: str) -> Any:
        """All that was kept under this name, as one flat array."""
        kind, buffer = self._kept.pop(name, ("int32", bytearray()))
        return np.frombuffer(buffer, kind)

    def texts_in(self, column: int) -> list[str]:
        """The distinct cells of a column whose codes were asked for."""
        return self._findings.codes[column].texts

    def days_in(self, column: int) -> Ints:
        """By code, the day numbers of another column of dates. Both columns decide between day- and month-first."""
        texts = self._findings.codes[column].texts
        both = [*texts, *self._findings.codes[self._date].texts]
        return parse_dates(both, self._options.date_order, self.header.sheet.name, False)[: len(texts)]

    def take_days(self) -> Ints:
        """(rows,) day numbers of the rows that were kept."""
        texts = self._findings.codes[self._date].texts
        sheet = self.header.sheet
        written = parse_dates(texts, self._options.date_order, sheet.name, sheet.is_text_file)
        by_code = local_days(texts, written, self._vendor, self._options.timezone, sheet.name)
        return _translated(self.take("date"), by_code)

    def take_rows(self, asset: int | str) -> Rows:
        """The rows from `keep_rows`, timed in days. `asset` is their column, or the one name that they share."""
        if isinstance(asset, str):
            names = name_array(identifiers([asset], ""))
            by_code = np.zeros(1, int)
        else:
            texts = self._findings.codes[asset].texts[1:]  # code 0 is the empty cell
            names, positions = np.unique(name_array(identifiers(texts, self.header.cells[asset])), return_inverse=True)
            by_code = np.append(0, positions)
        rows = Rows(names, _translated(self.take("asset"), by_code), self.take_days())
        rows.columns = {name: self.take(name) for name in list(self._kept)}
        return rows


def _translated(codes: Ints, table: Ints) -> Ints:
    """In place and in pieces: fresh memory costs more than the look-up."""
    table = table.astype("int32")
    for start in range(0, len(codes), _CACHED_ROWS):
        piece = slice(start, start + _CACHED_ROWS)
        codes[piece] = table.take(codes[piece])
    return codes
