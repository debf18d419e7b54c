"""Rows as Parquet, sorted by asset so that a reader can skip the ones it does not need."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from backtest.core.arrays import Flags
from backtest.core.errors import OutputError
from backtest.core.months import last_day, month_of
from backtest.core.prefetch import one_ahead
from backtest.data.rows import FLAG_DEFAULTS, Rows, concatenate

MONTHLY, DAILY, FACTORS = "monthly.parquet", "daily.parquet", "factors.parquet"
MONTHLY_COLUMNS = ("ret", "mcap", *FLAG_DEFAULTS)
_GROUP_ROWS = 1 << 18


def to_arrow(rows: Rows, is_daily: bool) -> pa.Table:
    """Unknown values are null: every `member` without a membership table, every `mcap` without caps."""
    low, high = (int(rows.asset[0]), int(rows.asset[-1]) + 1) if len(rows) else (0, 0)
    days = rows.time if is_daily or not len(rows) else _last_days(rows.time)
    table = {
        "date": pa.array(days, pa.int32()).view(pa.date32()),
        "asset": pa.DictionaryArray.from_arrays(rows.asset - low, pa.array(rows.names[low:high], pa.string())),
    }
    for name in ("ret",) if is_daily else MONTHLY_COLUMNS:
        if name in ("mcap", "member") and name not in rows.columns:
            table[name] = pa.nulls(len(rows), pa.float64() if name == "mcap" else pa.bool_())
        else:
            table[name] = pa.array(rows[name], from_pandas=True)
    return pa.table(table)


def _last_days(months: Any) -> Any:
    low = months.min()
    return last_day(np.arange(low, months.max() + 1))[months - low]


def write_rows(rows: Rows, path: Path, is_daily: bool) -> None:
    schema = to_arrow(rows.take(slice(0, 0)), is_daily).schema
    packing = {name: "none" if name in ("ret", "mcap") else "snappy" for name in schema.names}  # floats barely pack
    with pq.ParquetWriter(
        path, schema, store_schema=False, use_dictionary=["asset"], write_statistics=["asset"], compression=packing
    ) as file:
        for table in one_ahead(to_arrow(chunk, is_daily) for chunk in rows.chunks(_GROUP_ROWS)):
            file.write_table(table)


def read_rows(path: Path, names: Any, columns: list[str], first: int, last: int, wanted: Flags | None) -> Rows:
    """The rows from time `first` to `last`, of the `wanted` assets."""
    parts = []
    try:
        with pq.ParquetFile(path, read_dictionary=["asset"]) as file:
            for group in range(file.num_row_groups):
                bounds = file.metadata.row_group(group).column(1).statistics
                low, high = np.searchsorted(names, [bounds.min, bounds.max])
                if wanted is not None and not wanted[low : high + 1].any():
                    continue
                table = file.read_row_group(group, ["date", "asset", *columns], use_threads=False)
                rows = _from_arrow(table, names, is_daily=path.name == DAILY)
                inside = (rows.time >= first) & (rows.time <= last)
                rows.keep(inside if wanted is None else inside & wanted[rows.asset])
                parts.append(rows)
            if not parts:
                empty = file.schema_arrow.empty_table().select(["date", "asset", *columns])
                parts.append(_from_arrow(empty, names, is_daily=True))
    except (pa.ArrowException, OSError) as error:
        raise OutputError(f"{path} is damaged ({error}). Import the data again.") from error
    return concatenate(parts)


def _from_arrow(table: pa.Table, names: Any, is_daily: bool) -> Rows:
    days = table["date"].combine_chunks().view(pa.int32()).to_numpy()
    assets = table["asset"].combine_chunks()
    codes = np.searchsorted(names, assets.dictionary.to_numpy(zero_copy_only=False)).astype("int32")
    columns = {name: table[name].to_numpy() for name in table.column_names[2:]}
    return Rows(names, codes[assets.indices.to_numpy()], days if is_daily else month_of(days), columns)
