"""A validated panel of monthly returns, in memory or in a store."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from backtest.core.arrays import Flags
from backtest.core.digests import digest
from backtest.core.errors import OutputError
from backtest.core.folders import Output, output_folder, read_manifest
from backtest.core.months import first_day, last_day, month_ends, month_name, parse_month
from backtest.core.spreadsheets import save_csv
from backtest.data import store
from backtest.data.rows import Rows, name_array

SURVIVORSHIP_BIASED = "Survivorship-biased"


@dataclass
class Provenance:
    """Where a panel came from. Caveats follow the data into every result."""

    sources: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


@dataclass(repr=False)
class Panel:
    """Monthly total returns by asset, with optional caps, factors and daily returns.

    Make one with `import_data`, `Panel.from_frames` or `Panel.open`. An opened store is read on demand.

    Attributes:
        assets: sorted identifiers.
        factors: factor returns and RF in decimals, by month-end. It may be empty.
    """

    assets: Any
    first_month: int
    last_month: int
    columns: list[str]
    factors: pd.DataFrame
    provenance: Provenance
    data_hash: str
    _monthly: Rows | Path
    _daily: Rows | Path | None

    @classmethod
    def from_rows(cls, monthly: Rows, daily: Rows | None, factors: pd.DataFrame, provenance: Provenance) -> "Panel":
        """Wrap rows that are already sorted and validated."""
        parts: list[object] = [list(monthly.names), list(factors.columns), factors.index.to_numpy().tobytes()]
        parts.append(factors.to_numpy(float).tobytes())
        for rows in filter(None, (monthly, daily)):
            arrays = {"asset": rows.asset, "time": rows.time, **dict(sorted(rows.columns.items()))}
            parts += [list(arrays), *(np.ascontiguousarray(array).data for array in arrays.values())]
        span = int(monthly.time.min()), int(monthly.time.max())
        columns = [name for name in store.MONTHLY_COLUMNS if name in monthly.columns]
        return cls(monthly.names, *span, columns, factors, provenance, digest(*parts), monthly, daily)

    @classmethod
    def from_frames(
        cls,
        returns: pd.DataFrame,
        *,
        mcap: pd.DataFrame | None = None,
        factors: pd.DataFrame | None = None,
        daily: pd.DataFrame | None = None,
    ) -> "Panel":
        """Validate pandas tables of total returns in decimals.

        `returns`, `mcap` and `daily` are dates by assets. `returns` and `daily` may instead be long, with
        the columns of `Panel.table`. `factors` is dates by factors, and its column RF is the risk-free rate.
        """
        from backtest.data.frames import panel_from_frames

        return panel_from_frames(returns, mcap, factors, daily)

    @classmethod
    def open(cls, path: str | Path) -> "Panel":
        folder, manifest = Path(path).absolute(), read_manifest(path, "store")
        saved = pq.ParquetFile(folder / store.FACTORS).read()
        factors = pd.DataFrame(
            {name: saved[name].to_numpy() for name in saved.column_names[1:]},
            index=pd.DatetimeIndex(saved["date"].to_numpy(), name="date"),
        )
        first, last = (parse_month(month) for month in manifest["months"])
        daily = folder / store.DAILY if store.DAILY in manifest["files"] else None
        provenance = Provenance(**manifest["provenance"])
        assets, columns = name_array(manifest["assets"]), manifest["columns"]
        monthly = folder / store.MONTHLY
        return cls(assets, first, last, columns, factors, provenance, manifest["data_hash"], monthly, daily)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        with output_folder(path, "store", overwrite) as output:
            self.commit_to(output)

    def commit_to(self, output: Output) -> None:
        store.write_rows(self.rows(), output.staged / store.MONTHLY, is_daily=False)
        if self.has_daily:
            store.write_rows(self.fine_rows(), output.staged / store.DAILY, is_daily=True)
        columns = {name: self.factors[name].to_numpy() for name in self.factors}
        pq.write_table(pa.table({"date": self.factors.index.to_numpy(), **columns}), output.staged / store.FACTORS)
        output.commit(
            {
                "data_hash": self.data_hash,
                "months": [month_name(self.first_month), month_name(self.last_month)],
                "columns": self.columns,
                "provenance": vars(self.provenance),
                "assets": list(self.assets),
            }
        )

    @property
    def has_daily(self) -> bool:
        return self._daily is not None

    def rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        """Monthly rows from month `first` to `last`, for a mask of `wanted` assets."""
        first, last = self.first_month if first is None else first, self.last_month if last is None else last
        return self._select(self._monthly, self.columns, first, last, wanted)

    def fine_rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        assert self._daily is not None
        start = first_day(self.first_month if first is None else first)
        end = last_day(self.last_month if last is None else last)
        return self._select(self._daily, ["ret"], int(start), int(end), wanted)

    def _select(self, source: Rows | Path, columns: list[str], first: int, last: int, wanted: Flags | None) -> Rows:
        if isinstance(source, Path):
            rows = store.read_rows(source, self.assets, columns, first, last, wanted)
            if read_manifest(source.parent, "store")["data_hash"] != self.data_hash:
                raise OutputError(f"{source.parent} was replaced while it was in use. Open it again.")
            return rows
        chosen = (source.time >= first) & (source.time <= last)
        if wanted is not None:
            chosen &= wanted[source.asset]
        return source.take(slice(None) if chosen.all() else chosen)

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per asset and month: date, asset, ret, mcap, member, eligible, delisted, spans_gap."""
        rows = self.rows()
        table = store.to_arrow(rows, is_daily=False).drop_columns("date").to_pandas()
        table.insert(0, "date", month_ends(rows.time))
        return table.astype({"asset": "str", "member": "boolean"})

    @property
    def returns(self) -> pd.DataFrame:
        """Total returns, month-ends by assets."""
        return self.table.pivot(index="date", columns="asset", values="ret")

    def export(self, path: str | Path, *, flags: bool = False, overwrite: bool = False) -> None:
        """Write date, asset, ret and mcap as CSV, and with `flags` the store's other columns."""
        table = self.table if flags else self.table[["date", "asset", "ret", "mcap"]]
        save_csv(table, path, overwrite)

    def info(self, window: int = 120) -> pd.Series:
        """Span, coverage, the largest J available, extreme returns, delistings and provenance."""
        from backtest.data.info import describe

        return describe(self, window)

    @property
    def extent(self) -> str:
        return f"{len(self.assets):,} assets from {month_name(self.first_month)} to {month_name(self.last_month)}"

    def __repr__(self) -> str:
        return f"<Panel of {self.extent}>"


PanelSource: TypeAlias = Panel | pd.DataFrame | str | Path


def as_panel(data: PanelSource) -> Panel:
    """A panel, the path of a store, or a table of returns."""
    if isinstance(data, Panel):
        return data
    if isinstance(data, str | Path):
        return Panel.open(data)
    return Panel.from_frames(pd.DataFrame(data))
