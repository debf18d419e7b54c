"""A validated panel of returns, in memory or in a store."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from backtest.core.arrays import Flags, Ints, Names
from backtest.core.errors import SettingsError
from backtest.core.options import takes
from backtest.core.output.folders import Output, output_folder
from backtest.core.output.spreadsheets import save_csv
from backtest.core.time.months import first_day, last_day, month_name, parse_month
from backtest.core.time.spans import DEFAULT_WINDOWS, Frequency, Span
from backtest.data.fields import saved_in
from backtest.data.options import AuditOptions, ImportOptions
from backtest.data.store import bars as bar_forms
from backtest.data.store import files, saved
from backtest.data.store.attributes import Attributes
from backtest.data.store.contents import Contents
from backtest.data.store.provenance import Provenance
from backtest.data.store.rows import FLAG_DEFAULTS, MONTHLY_COLUMNS, Rows, tally
from backtest.data.store.tables import long_table, wide_table


@dataclass(repr=False, kw_only=True)
class Panel:
    """Total returns by asset and month, and optionally by day or week, with bars, caps, factors and attributes.

    Make one with `import_data`, `Panel.from_frames` or `Panel.open`. An opened store is read on demand.

    Attributes:
        assets: sorted identifiers.
        columns, fine_columns: the fields that it holds by month, and by day or week.
        bar_columns: which of open, high, low and traded the source had.
        finest: 'daily', 'weekly' or 'monthly'.
        factors: factor returns and RF in decimals, by month-end. It may be empty.
        fine_factors: the same by day or, in a weekly panel, by week. It may be empty.
    """

    assets: Names
    first_month: int
    last_month: int
    columns: list[str]
    fine_columns: list[str]
    bar_columns: list[str]
    finest: Frequency
    factors: pd.DataFrame
    fine_factors: pd.DataFrame
    provenance: Provenance
    data_hash: str
    _source: Contents | saved.SavedStore

    @classmethod
    def from_contents(cls, contents: Contents) -> "Panel":
        monthly = contents.monthly
        return cls(
            assets=monthly.names,
            first_month=int(monthly.time.min()),
            last_month=int(monthly.time.max()),
            columns=contents.columns("monthly"),
            fine_columns=contents.columns("fine"),
            bar_columns=contents.columns("bars"),
            finest=contents.finest,
            factors=contents.factors,
            fine_factors=contents.fine_factors,
            provenance=contents.provenance,
            data_hash=contents.digest(),
            _source=contents,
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
        bars: pd.DataFrame | Mapping[str, pd.DataFrame] | None = None,
        attributes: pd.DataFrame | None = None,
        **options: Any,
    ) -> "Panel":
        """Validate pandas tables of monthly, weekly or daily total returns in decimals.

        Args:
            returns, mcap, daily: dates by assets, or long with the columns of `Panel.table`. A long table of daily
                returns may also have open, high, low, close and volume.
            factors: dates by factors, with the risk-free rate in RF. A list may hold a monthly table and a daily one.
            bars: open, high, low, close and volume for the daily returns, as quoted. Either a table of dates by
                assets for each, in a dictionary or under two levels of columns, or one long table. Another panel's
                `bars` will do too.
            attributes: indexed by asset, or with a column `asset` and optionally `date`.
        """
        from backtest.data.importing.frames import contents_of_frames

        chosen = ImportOptions.among(options)
        return cls.from_contents(
            contents_of_frames(
                returns, chosen, mcap=mcap, factors=factors, daily=daily, bars=bars, attributes=attributes
            )
        )

    @classmethod
    @takes()
    def open(cls, path: str | Path) -> "Panel":
        """The store in a folder, saved by this release or an earlier one."""
        store = saved.SavedStore(path)
        manifest = store.manifest
        first, last = manifest["months"]
        in_format_1 = [] if store.finest == "monthly" else ["ret"]
        return cls(
            assets=store.names,
            first_month=parse_month(first),
            last_month=parse_month(last),
            columns=manifest["columns"],
            fine_columns=manifest.get("fine_columns", in_format_1),
            bar_columns=manifest.get("bar_columns", []),
            finest=store.finest,
            factors=store.factors(files.FACTORS),
            fine_factors=store.factors(files.FINE_FACTORS),
            provenance=Provenance(**manifest["provenance"]),
            data_hash=manifest["data_hash"],
            _source=store,
        )

    @takes()
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the panel as a store in that folder."""
        with output_folder(path, "store", overwrite) as output:
            self.commit_to(output)

    def commit_to(self, output: Output) -> None:
        saved.save(self.contents(), self.data_hash, output)

    @property
    def folder(self) -> Path | None:
        """The store that it was opened from, if any."""
        return None if isinstance(self._source, Contents) else self._source.folder

    @property
    def has_daily(self) -> bool:
        return self.finest == "daily"

    @property
    def has_bars(self) -> bool:
        return bool(self.bar_columns)

    def rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        """Monthly rows from month `first` to `last`, for an (assets,) mask of those `wanted`."""
        first, last = self._months(first, last)
        if isinstance(self._source, Contents):
            return _select(self._source.monthly, first, last, wanted)
        return self._source.rows(files.MONTHLY, self.columns, first, last, wanted)

    def fine_rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        """Daily or weekly rows of those months, by day number. Returns are float32."""
        return self._fine_rows(self.fine_columns, first, last, wanted)

    def bar_rows(self, first: int | None = None, last: int | None = None, wanted: Flags | None = None) -> Rows:
        """The same rows as `fine_rows`, with the fields of `bars` as float32 columns, which are NaN where unknown."""
        return bar_forms.for_estimators(self._fine_rows(["ret", *self.bar_columns], first, last, wanted))

    def _months(self, first: int | None, last: int | None) -> tuple[int, int]:
        return self.first_month if first is None else first, self.last_month if last is None else last

    def _fine_rows(
        self, columns: list[str], first: int | None = None, last: int | None = None, wanted: Flags | None = None
    ) -> Rows:
        if self.finest == "monthly":
            raise SettingsError("This panel has only monthly returns. Import daily ones, alone or with --daily.")
        first, last = self._months(first, last)
        start = int(first_day(first))
        end = int(last_day(last))
        if isinstance(self._source, Contents):
            assert self._source.fine is not None
            return _select(self._source.fine.only(columns), start, end, wanted)
        of_returns = [name for name in columns if name in saved_in("fine")]
        rows = self._source.rows(files.rows_file(self.finest), of_returns, start, end, wanted)
        of_bars = [name for name in columns if name in saved_in("bars")]
        if of_bars:
            rows.columns |= self._source.rows(files.BARS, of_bars, start, end, wanted).columns
        return rows

    @property
    def fine_days(self) -> Ints:
        """The sorted, distinct day numbers of all `fine_rows`."""
        return self._day_counts[0]

    @property
    def fine_day_counts(self) -> Ints:
        """The number of rows on each of the `fine_days`."""
        return self._day_counts[1]

    @cached_property
    def _day_counts(self) -> tuple[Ints, Ints]:
        if isinstance(self._source, Contents):
            return tally(chunk.time for chunk in self._fine_rows([]).chunks(files.GROUP_ROWS))
        return self._source.day_counts()

    @cached_property
    def attributes(self) -> Attributes:
        """Sectors, signals and costs: `.names`, and `.known_on(day, asset_codes)`."""
        return self._source.attributes if isinstance(self._source, Contents) else self._source.attributes()

    def contents(self) -> Contents:
        """Everything, read into memory."""
        return Contents(
            monthly=self.rows(),
            fine=None if self.finest == "monthly" else self._fine_rows(self.fine_columns + self.bar_columns),
            finest=self.finest,
            factors=self.factors,
            fine_factors=self.fine_factors,
            attributes=self.attributes,
            tails=self._source.tails if isinstance(self._source, Contents) else self._source.tails(),
            provenance=self.provenance,
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per asset and month: date, asset, ret, mcap, member, eligible, delisted, spans_gap.

        Like every table here, it leaves out the zeros of an asset whose last price repeats to the end.
        """
        return long_table(self.rows().without_padding(), MONTHLY_COLUMNS, is_monthly=True)

    @property
    def returns(self) -> pd.DataFrame:
        """Total returns in decimals, month-ends by assets."""
        return self.table.pivot(index="date", columns="asset", values="ret")

    @property
    def daily(self) -> pd.DataFrame:
        """Total returns in decimals, days by assets. A weekly panel gives its weeks."""
        return wide_table(self.fine_rows().without_padding(), "ret").astype(float)

    @property
    def bars(self) -> pd.DataFrame:
        """Days by (field, asset), so that `bars["high"]` is shaped like `daily`. The fields are not prices.

        `overnight` is the open over the previous close, less 1. `high` and `low` are over that day's close, less 1.
        `traded` is in money.
        """
        if not self.has_bars:
            raise SettingsError("This panel has no bars. Import daily data with open, high, low, close and volume.")
        rows = bar_forms.for_estimators(self._shown_fine_rows())
        return pd.concat({name: wide_table(rows, name) for name in rows.columns}, axis=1, names=["field"])

    def _shown_fine_rows(self) -> Rows:
        return self._fine_rows(self.fine_columns + self.bar_columns).without_padding()

    @takes()
    def export(self, path: str | Path, *, daily: bool = False, flags: bool = False, overwrite: bool = False) -> None:
        """Write date, asset, ret and mcap as CSV, and with `flags` the store's other columns.

        With `daily`, write the days or weeks: date, asset, ret and any bars, on a scale where every close is 100.
        """
        if daily:
            rows = self._shown_fine_rows()
            shown = [name for name in rows.columns if name == "ret" or (flags and name in FLAG_DEFAULTS)]
            table = long_table(rows, shown, is_monthly=False).assign(**bar_forms.as_quotes(rows))
        else:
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
