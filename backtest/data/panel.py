"""A validated panel of returns, in memory or in a store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from backtest.core.arrays import Flags, Ints, Names
from backtest.core.errors import OutputError
from backtest.core.options import takes
from backtest.core.output.folders import Output, output_folder, read_manifest
from backtest.core.output.spreadsheets import save_csv
from backtest.core.time.months import first_day, last_day, month_ends, month_name, parse_month
from backtest.core.time.spans import DEFAULT_WINDOWS, PERIODS_A_YEAR, Frequency, Span
from backtest.data.options import AuditOptions, ImportOptions
from backtest.data.store import files as store
from backtest.data.store.attributes import Attributes
from backtest.data.store.contents import Contents, no_factors
from backtest.data.store.provenance import Provenance
from backtest.data.store.rows import MONTHLY_COLUMNS, Rows, distinct, name_array


@dataclass(repr=False, kw_only=True)
class Panel:
    """Total returns by asset and month, and optionally by day or week, with caps, factors and attributes.

    Make one with `import_data`, `Panel.from_frames` or `Panel.open`. An opened store is read on demand.

    Attributes:
        assets: sorted identifiers.
        columns, fine_columns: what `rows` and `fine_rows` hold.
        finest: the frequency of `fine_rows`, or 'monthly' if there are none.
        factors: factor returns and RF in decimals, by month-end. It may be empty.
        fine_factors: the same by day or, in a weekly panel, by week. It may be empty.
        folder: the store that it was opened from, if any.
    """

    assets: Names
    first_month: int
    last_month: int
    columns: list[str]
    fine_columns: list[str]
    finest: Frequency
    factors: pd.DataFrame
    fine_factors: pd.DataFrame
    provenance: Provenance
    data_hash: str
    folder: Path | None = None
    _held: Contents | None = None

    @classmethod
    def from_contents(cls, contents: Contents) -> "Panel":
        monthly = contents.monthly
        return cls(
            assets=monthly.names,
            first_month=int(monthly.time.min()),
            last_month=int(monthly.time.max()),
            columns=[name for name in MONTHLY_COLUMNS if name in monthly.columns],
            fine_columns=[] if contents.fine is None else list(contents.fine.columns),
            finest=contents.finest,
            factors=contents.factors,
            fine_factors=contents.fine_factors,
            provenance=contents.provenance,
            data_hash=contents.digest(),
            _held=contents,
        )

    @classmethod
    @takes(AuditOptions)
    def from_frames(
        cls,
        returns: pd.DataFrame,
        *,
        mcap: pd.DataFrame | None = None,
        factors: pd.DataFrame | list[pd.DataFrame] | None = None,
        daily: pd.DataFrame | None = None,
        attributes: pd.DataFrame | None = None,
        **options: Any,
    ) -> "Panel":
        """Validate pandas tables of monthly, weekly or daily total returns in decimals.

        `returns`, `mcap` and `daily` are dates by assets, or long with the columns of `Panel.table`. `factors` is
        dates by factors, with the risk-free rate in RF; a list may hold a monthly table and a daily one.
        `attributes` is indexed by asset, or has a column `asset` and optionally `date`.
        """
        from backtest.data.importing.frames import contents_of_frames

        return cls.from_contents(
            contents_of_frames(
                returns, ImportOptions.among(options), mcap=mcap, factors=factors, daily=daily, attributes=attributes
            )
        )

    @classmethod
    def open(cls, path: str | Path) -> "Panel":
        folder, manifest = Path(path).absolute(), read_manifest(path, "store")
        files, (first, last) = manifest["files"], manifest["months"]
        finest: Frequency = (
            "daily" if "daily.parquet" in files else "weekly" if "weekly.parquet" in files else "monthly"
        )
        return cls(
            assets=name_array(manifest["assets"]),
            first_month=parse_month(first),
            last_month=parse_month(last),
            columns=manifest["columns"],
            fine_columns=manifest.get("fine_columns", [] if finest == "monthly" else ["ret"]),
            finest=finest,
            factors=store.read_factors(folder / store.FACTORS),
            fine_factors=store.read_factors(folder / store.FINE_FACTORS)
            if store.FINE_FACTORS in files
            else no_factors(),
            provenance=Provenance(**manifest["provenance"]),
            data_hash=manifest["data_hash"],
            folder=folder,
        )

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        with output_folder(path, "store", overwrite) as output:
            self.commit_to(output)

    def commit_to(self, output: Output) -> None:
        store.write_rows(self.rows(), output.staged / store.MONTHLY)
        store.write_factors(self.factors, output.staged / store.FACTORS)
        if self.finest != "monthly":
            store.write_rows(self.fine_rows(), output.staged / f"{self.finest}.parquet")
        if not self.fine_factors.empty:
            store.write_factors(self.fine_factors, output.staged / store.FINE_FACTORS)
        if self.attributes.names:
            store.write_attributes(self.attributes, output.staged / store.ATTRIBUTES)
        for frequency, tail in self._tails().items():
            if len(tail):
                store.write_rows(tail, output.staged / store.tail_file(frequency))
        output.commit(
            {
                "data_hash": self.data_hash,
                "months": [month_name(self.first_month), month_name(self.last_month)],
                "columns": self.columns,
                "fine_columns": self.fine_columns,
                "provenance": vars(self.provenance),
                "assets": list(self.assets),
            }
        )

    @property
    def has_daily(self) -> bool:
        return self.finest == "daily"

    def rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        """Monthly rows from month `first` to `last`, for a mask of `wanted` assets."""
        first, last = self.first_month if first is None else first, self.last_month if last is None else last
        if self._held:
            return _select(self._held.monthly, first, last, wanted)
        return self._read(store.MONTHLY, self.columns, first, last, wanted)

    def fine_rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        """Daily or weekly rows of those months, by day number."""
        start = int(first_day(self.first_month if first is None else first))
        end = int(last_day(self.last_month if last is None else last))
        if self._held:
            assert self._held.fine is not None
            return _select(self._held.fine, start, end, wanted)
        return self._read(f"{self.finest}.parquet", self.fine_columns, start, end, wanted)

    @cached_property
    def fine_days(self) -> Ints:
        """The sorted, distinct day numbers of all `fine_rows`."""
        if self.folder is None:
            return distinct(self.fine_rows().time)
        self._files_if_unchanged(self.folder)
        return store.read_days(self.folder / f"{self.finest}.parquet")

    def _read(self, file: str, columns: list[str], first: int, last: int, wanted: Flags | None) -> Rows:
        assert self.folder is not None
        try:
            return store.read_rows(self.folder / file, self.assets, columns, first, last, wanted)
        finally:
            self._files_if_unchanged(self.folder)

    def _files_if_unchanged(self, folder: Path) -> list[str]:
        manifest = read_manifest(folder, "store")
        if manifest["data_hash"] != self.data_hash:
            raise OutputError(f"{folder} was replaced while it was in use. Open it again.")
        return manifest["files"]

    @cached_property
    def attributes(self) -> Attributes:
        """Sectors, signals and costs: `.names`, and `.known_on(day, asset_codes)`."""
        if self.folder and store.ATTRIBUTES in self._files_if_unchanged(self.folder):
            return store.read_attributes(self.folder / store.ATTRIBUTES, self.assets)
        return self._held.attributes if self._held else Attributes()

    def _tails(self) -> dict[Frequency, Rows]:
        if self.folder is None:
            return self._held.tails if self._held else {}
        files = {frequency: store.tail_file(frequency) for frequency in PERIODS_A_YEAR}
        saved = self._files_if_unchanged(self.folder)
        return {frequency: store.read_tail(self.folder / file) for frequency, file in files.items() if file in saved}

    def contents(self) -> Contents:
        """Everything, read into memory."""
        return Contents(
            monthly=self.rows(),
            fine=None if self.finest == "monthly" else self.fine_rows(),
            finest=self.finest,
            factors=self.factors,
            fine_factors=self.fine_factors,
            attributes=self.attributes,
            tails=self._tails(),
            provenance=self.provenance,
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per asset and month: date, asset, ret, mcap, member, eligible, delisted, spans_gap."""
        rows = self.rows()
        table = store.to_arrow(rows, True, MONTHLY_COLUMNS).drop_columns("date").to_pandas()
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

    def info(self, window: int | str | Span = DEFAULT_WINDOWS["monthly"]) -> pd.Series:
        """Span, coverage, the largest J available, extreme returns, delistings and provenance."""
        from backtest.data.store.info import describe

        return pd.concat([describe(self.contents(), window), pd.Series({"Data hash": self.data_hash})])

    @property
    def extent(self) -> str:
        return f"{len(self.assets):,} assets from {month_name(self.first_month)} to {month_name(self.last_month)}"

    def __repr__(self) -> str:
        return f"<Panel of {self.extent}>"


def _select(rows: Rows, first: int, last: int, wanted: Flags | None) -> Rows:
    chosen = (rows.time >= first) & (rows.time <= last)
    if wanted is not None:
        chosen &= wanted[rows.asset]
    return rows.take(slice(None) if chosen.all() else chosen)


PanelSource: TypeAlias = Panel | pd.DataFrame | str | Path


def as_panel(data: PanelSource) -> Panel:
    """A panel, the path of a store, or a table of returns."""
    if isinstance(data, Panel):
        return data
    if isinstance(data, str | Path):
        return Panel.open(data)
    return Panel.from_frames(pd.DataFrame(data))
