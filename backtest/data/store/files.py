"""A store's Parquet files. Rows are sorted by asset, so that a reader can skip the ones it does not need."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from backtest.core.arrays import Flags, Ints, Names
from backtest.core.output.folders import damaged
from backtest.core.prefetch import one_ahead
from backtest.core.time.months import last_day, month_of
from backtest.data.store.attributes import ALWAYS, Attributes
from backtest.data.store.rows import MONTHLY_COLUMNS, Rows, concatenate, tally

MONTHLY = "monthly.parquet"
BARS = "bars.parquet"
FACTORS = "factors.parquet"
FINE_FACTORS = "fine_factors.parquet"
ATTRIBUTES = "attributes.parquet"
GROUP_ROWS = 1 << 18
_NULL_IF_ABSENT = {"mcap": pa.float64(), "member": pa.bool_()}


def to_arrow(rows: Rows, is_monthly: bool, columns: Iterable[str]) -> pa.Table:
    """Unknown values are null: every monthly `member` without a membership table, every `mcap` without caps."""
    codes = slice(int(rows.asset[0]), int(rows.asset[-1]) + 1) if len(rows) else slice(0, 0)
    days = _last_days(rows.time) if is_monthly and len(rows) else rows.time
    table = {
        "date": pa.array(days, pa.int32()).view(pa.date32()),
        "asset": pa.DictionaryArray.from_arrays(rows.asset - codes.start, pa.array(rows.names[codes], pa.string())),
    }
    for name in columns:
        if name in _NULL_IF_ABSENT and name not in rows.columns:
            table[name] = pa.nulls(len(rows), _NULL_IF_ABSENT[name])
        else:
            table[name] = pa.array(rows[name], from_pandas=True)
    return pa.table(table)


def _last_days(months: Ints) -> Ints:
    low = months.min()
    return last_day(np.arange(low, months.max() + 1))[months - low]


def _is_monthly(path: Path) -> bool:
    return path.name.startswith("monthly")


def rows_file(frequency: str) -> str:
    return f"{frequency}.parquet"


def tail_file(kind: str) -> str:
    return f"{kind}_tail.parquet"


def read_tail(path: Path) -> Rows:
    with _opened(path) as file:
        table = file.read().unify_dictionaries()
    rows = _from_arrow(table, np.unique(table["asset"].to_numpy()))
    return replace(rows, time=month_of(rows.time)) if _is_monthly(path) else rows


def write_rows(rows: Rows, path: Path) -> None:
    """Sorted rows. The monthly file has the same first columns in every store."""
    is_monthly = _is_monthly(path)
    always = MONTHLY_COLUMNS if path.name == MONTHLY else ()
    columns = list(dict.fromkeys([*always, *rows.columns]))
    schema = to_arrow(rows.take(slice(0, 0)), is_monthly, columns).schema
    packing = {one.name: "none" if pa.types.is_floating(one.type) else "snappy" for one in schema}  # floats barely pack
    with pq.ParquetWriter(
        path,
        schema,
        store_schema=False,
        write_batch_size=GROUP_ROWS,
        use_dictionary=["asset"],
        write_statistics=["asset"],
        compression=packing,
    ) as file:
        for table in one_ahead(to_arrow(chunk, is_monthly, columns) for chunk in rows.chunks(GROUP_ROWS)):
            file.write_table(table)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path, pre_buffer=False, read_dictionary=None if "factors" in path.name else ["asset"]
        ) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise damaged(path, "store", error) from error


def read_rows(path: Path, names: Names, columns: list[str], first: int, last: int, wanted: Flags | None) -> Rows:
    """The rows from time `first` to `last`, of the `wanted` assets."""
    parts = []
    with _opened(path) as file:
        groups = _groups_with(file, names, wanted)
        tables = (file.read_row_group(group, ["date", "asset", *columns], use_threads=False) for group in groups)
        for table in one_ahead(tables):
            rows = _from_arrow(table, names)
            if _is_monthly(path):
                rows.time = month_of(rows.time)
            inside = (rows.time >= first) & (rows.time <= last)
            rows.keep(inside if wanted is None else inside & wanted[rows.asset])
            parts.append(rows)
        if not parts:
            parts.append(_from_arrow(file.schema_arrow.empty_table().select(["date", "asset", *columns]), names))
    return concatenate(parts)


def _groups_with(file: pq.ParquetFile, names: Names, wanted: Flags | None) -> list[int]:
    """The row groups that may hold one of the `wanted` assets."""
    groups = []
    for group in range(file.num_row_groups):
        bounds = file.metadata.row_group(group).column(1).statistics
        low, high = np.searchsorted(names, [bounds.min, bounds.max])
        if wanted is None or wanted[low : high + 1].any():
            groups.append(group)
    return groups


def read_day_counts(path: Path) -> tuple[Ints, Ints]:
    """The sorted, distinct dates of a file of rows, and the number of rows on each."""
    with _opened(path) as file:
        groups = (file.read_row_group(group, ["date"], use_threads=False) for group in range(file.num_row_groups))
        return tally(_days(table) for table in groups)


def _days(table: pa.Table) -> Ints:
    return table["date"].combine_chunks().view(pa.int32()).fill_null(ALWAYS).to_numpy()


def _from_arrow(table: pa.Table, names: Names) -> Rows:
    assets = table["asset"].combine_chunks()
    codes = np.searchsorted(names, assets.dictionary.to_numpy(zero_copy_only=False)).astype("int32")
    columns = {name: table[name].to_numpy() for name in table.column_names[2:]}
    return Rows(names, codes[assets.indices.to_numpy()], _days(table), columns)


def write_factors(factors: pd.DataFrame, path: Path) -> None:
    columns = {name: factors[name].to_numpy() for name in factors}
    pq.write_table(pa.table({"date": factors.index.to_numpy(), **columns}), path)


def read_factors(path: Path) -> pd.DataFrame:
    with _opened(path) as file:
        saved = file.read()
    columns = {name: saved[name].to_numpy() for name in saved.column_names[1:]}
    return pd.DataFrame(columns, index=pd.DatetimeIndex(saved["date"].to_numpy(), name="date"))


def write_attributes(attributes: Attributes, path: Path) -> None:
    """One row for each value: date (null if undated), asset, attribute, and number or text."""
    tables = []
    for name, rows in attributes.tables.items():
        blank = [None] * len(rows)
        is_text = attributes.is_text(name)
        table = {
            "date": pa.array(rows.time, pa.int32(), mask=rows.time == ALWAYS).view(pa.date32()),
            "asset": pa.array(rows.names[rows.asset], pa.string()),
            "attribute": pa.repeat(name, len(rows)),
            "number": pa.array(blank if is_text else rows["value"], pa.float64(), from_pandas=True),
            "text": pa.array(rows["value"] if is_text else blank, pa.string()),
        }
        tables.append(pa.table(table))
    pq.write_table(pa.concat_tables(tables), path)


def read_attributes(path: Path, names: Names) -> Attributes:
    with _opened(path) as file:
        saved = file.read().unify_dictionaries()
    tables = {}
    for name in saved["attribute"].unique().to_pylist():
        own = saved.filter(pc.field("attribute") == name)
        column = "number" if own["text"].null_count == len(own) else "text"
        tables[name] = _from_arrow(own.select(["date", "asset", column]).rename_columns({column: "value"}), names)
    return Attributes(tables)
