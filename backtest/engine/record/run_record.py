"""A finished backtest, and its folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from backtest.core.errors import OutputError, SettingsError
from backtest.core.options import takes
from backtest.core.output.folders import Output, damaged, output_folder, read_manifest, verify_file
from backtest.core.output.spreadsheets import write_csv
from backtest.core.time.months import parse_month
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency
from backtest.data.store.provenance import SURVIVORSHIP_BIASED
from backtest.engine.record.metrics import summary_row
from backtest.engine.settings import Settings

FIT_COLUMNS = (
    *("date", "strategy", "asset"),
    *("r2_in", "r2_in_ols", "sse_out", "sse_out_ols", "sst_out", "epoch", "l1", "sse_out_ols_train"),
)
EXCLUDED_COLUMNS = ("date", "asset", "reason")
CHOICE_COLUMNS = ("date", "strategy", "top", "name", "value")
RESPONSE_COLUMNS = ("date", "strategy", "factor", "z", "low", "median", "high")
EXPOSURE_COLUMNS = ("date", "strategy", "top", "attribute", "group", "exposure")
_MONTHLY = "monthly-"  # begins the names of a daily or weekly run's tables by month
_REPETITIVE = ("date", "strategy", "top", "asset", "attribute", "group", "factor", "reason", "name")


@dataclass(repr=False)
class RunRecord:
    """The tables of a backtest. Those of a saved one are read on demand.

    Attributes:
        returns: date, strategy, top, gross, net, turnover and more, dated when the return was earned.
        info: the content of run.json: settings, data, versions, counts, notes, caveats and failures.
    """

    _public_name: ClassVar[str] = "Result"  # the subclass that users know, for messages

    returns: pd.DataFrame
    info: dict[str, Any]
    _tables: dict[str, pa.Table | Path]
    _saved_info: dict[str, Any] | None = None

    @classmethod
    def like(cls, record: "RunRecord") -> Self:
        return cls(record.returns, record.info, record._tables, record._saved_info)

    @property
    def frequency(self) -> Frequency:
        return self.info["frequency"]

    @property
    def per_year(self) -> float:
        return self.info["per_year"]

    def at_frequency(self, frequency: str) -> Self:
        """The same portfolios, with their returns compounded to months. A run is its own view at its own frequency."""
        if frequency == self.frequency:
            return self
        if frequency != "monthly":
            raise SettingsError(f"A {self.frequency} run has no {frequency} view. Run it with --frequency {frequency}.")
        tables = {name: table for name, table in self._tables.items() if name != "factor-returns"}
        tables = {name.removeprefix(_MONTHLY): table for name, table in tables.items() if name != f"{_MONTHLY}returns"}
        info = self.info | {"frequency": frequency, "per_year": PERIODS_A_YEAR["monthly"]}
        return type(self)(to_frame(self._table(f"{_MONTHLY}returns")), info, tables, self._saved_info)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per strategy and size: months, sd, av, sr, turnover, sd_net, av_net, sr_net, and any scores."""
        first, last = map(parse_month, self.info["months"])
        by_month = self.at_frequency("monthly")
        rows = []
        for (strategy, top, table), (_, _, monthly) in zip(self.tracks(), by_month.tracks(), strict=True):
            columns = {str(name): column.to_numpy() for name, column in table.items()}
            monthly_gross = None if by_month is self else monthly["gross"].to_numpy()
            numbers = summary_row(columns, last - first + 1, self.per_year, monthly_gross)
            rows.append({"strategy": strategy, "top": top} | numbers)
        return self.labelled(pd.DataFrame(rows).astype({"top": "Int64"}))

    @cached_property
    def weights(self) -> pd.DataFrame:
        """date, strategy, top, asset, weight, dated when the portfolio was formed."""
        return to_frame(self._table("weights"))

    @cached_property
    def factors(self) -> pd.DataFrame:
        """The store's factors and RF, by the dates of `returns`."""
        return self._frame("factor-returns", ("date",)).set_index("date")

    @cached_property
    def exposures(self) -> pd.DataFrame:
        """At each trade, the weight in each group of a text attribute, and w'x of a numeric one."""
        return self._frame("exposures", EXPOSURE_COLUMNS)

    @cached_property
    def fits(self) -> pd.DataFrame:
        """For each network: its fit in and out of sample beside least squares, its best epoch and its L1 strength."""
        return self._frame("fits", FIT_COLUMNS)

    @cached_property
    def responses(self) -> pd.DataFrame:
        """The networks less least squares, with each factor z SDs from its mean: percentiles across assets."""
        return self._frame("responses", RESPONSE_COLUMNS)

    @cached_property
    def excluded(self) -> pd.DataFrame:
        """date, asset, reason: each asset that a trade left out. Empty in a run of format 1 or 2."""
        return self._frame("excluded", EXCLUDED_COLUMNS)

    @cached_property
    def choices(self) -> pd.DataFrame:
        """date, strategy, top, name, value: the shares in `best` and `mix`, and whatever an estimator records."""
        return self._frame("choices", CHOICE_COLUMNS)

    @cached_property
    def movers(self) -> pd.DataFrame:
        """For each portfolio and period, the five held assets with the largest returns, up or down."""
        return self._frame("movers", ("date", "strategy", "top", "asset", "asset_return", "contribution"))

    @cached_property
    def risk_forecasts(self) -> pd.DataFrame:
        """With `weights` and `score`: each estimator's forecast of the risk of each given portfolio."""
        return self._frame("risk-forecasts", ("date", "portfolio", "strategy", "top", "standardised", "beyond"))

    @property
    def table_names(self) -> list[str]:
        """Those of its Parquet files, less the suffix."""
        return ["returns", *self._tables]

    def table(self, name: str) -> pd.DataFrame:
        """One of `table_names`."""
        return self.returns if name == "returns" else to_frame(self._table(name))

    @property
    def failures(self) -> list[str]:
        """A message for each strategy and size that failed, and so is not in the tables."""
        return list(self.info["failures"])

    @property
    def caveats(self) -> list[str]:
        """What is known to bias the store's data, such as holding survivors only."""
        return list(self.info["caveats"])

    @property
    def labels(self) -> list[str]:
        """Short warnings that every table and figure must carry."""
        labels = bias_labels(self.caveats)
        if self.info["returns"] == "raw":
            labels.append("raw returns")
        return labels

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(caveat="; ".join(self.labels)) if self.labels else table

    def tracks(self) -> Iterator[tuple[str, int | None, pd.DataFrame]]:
        """Each strategy and size with its periods."""
        for (strategy, top), table in self.returns.groupby(["strategy", "top"], sort=False, dropna=False):
            yield str(strategy), size_of(top), table

    @takes()
    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the folder that `backtest run --out` writes. `overwrite` replaces an earlier run."""
        with output_folder(path, "run", overwrite) as output:
            self.commit_to(output)

    def commit_to(self, output: Output) -> None:
        write_csv(self.summary, output.staged / "summary.csv")
        self.returns.to_parquet(output.staged / "returns.parquet", index=False)
        for name in self._tables:
            table = self._table(name)
            repetitive = [column for column in _REPETITIVE if column in table.column_names]
            pq.write_table(table, output.staged / f"{name}.parquet", store_schema=False, use_dictionary=repetitive)
        output.commit(self.info)

    @classmethod
    @takes()
    def open(cls, path: str | Path) -> Self:
        """Read the folder of a run that this release or an earlier one saved."""
        folder = Path(path).absolute()
        manifest = read_manifest(path, "run")
        info = {key: value for key, value in manifest.items() if key not in ("files", "format_version", "writer")}
        tables: dict[str, Any] = {
            Path(name).stem: folder / name for name in manifest["files"] if name.endswith(".parquet")
        }
        for file in tables.values():
            verify_file(folder, "run", file.name)
        record = cls(to_frame(_read(tables.pop("returns"))), info, tables, manifest)
        if manifest["format_version"] == 1:
            record._migrate_from_format_1()
        return record

    def _migrate_from_format_1(self) -> None:
        """Every run was monthly, and only the weights said how many assets were held."""
        info = dict(self.info)
        self.info = info
        info["settings"] = Settings().as_json() | info["settings"]
        info |= {"frequency": "monthly", "per_year": PERIODS_A_YEAR["monthly"]}
        info["estimators"] = {label: label.partition(":")[0] for label in info["strategies"]}
        info["summaries"] = dict.fromkeys(info["strategies"], "")
        info["models"] = {label: [] for label in info["strategies"]}
        books = self.weights.groupby(["strategy", "top"], sort=False, dropna=False)
        sizes = [held.groupby("date").size().to_numpy() for _, held in books]
        self.returns["assets"] = [float(size) for by_date in sizes for size in by_date[:-1]]
        info["counts"] = [
            counts | {"fewest_assets": int(by_date.min()), "most_assets": int(by_date.max())}
            for counts, by_date in zip(info["counts"], sizes, strict=True)
        ]

    def _frame(self, name: str, columns: tuple[str, ...]) -> pd.DataFrame:
        return to_frame(self._table(name)) if name in self._tables else pd.DataFrame(columns=list(columns))

    def _table(self, name: str) -> pa.Table:
        source = self._tables[name]
        if not isinstance(source, Path):
            return source
        if read_manifest(source.parent, "run") != self._saved_info:
            raise OutputError(f"{source.parent} was replaced while it was in use. Open it again.")
        verify_file(source.parent, "run", source.name)
        return _read(source)

    def __repr__(self) -> str:
        return self.summary.to_string(index=False, float_format="{:.3f}".format)


def bias_labels(caveats: list[str]) -> list[str]:
    return ["survivorship-biased"] if any(caveat.startswith(SURVIVORSHIP_BIASED) for caveat in caveats) else []


def size_of(top: Any) -> int | None:
    """A cell of the column `top`. None stands for every eligible asset."""
    return None if pd.isna(top) else int(top)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """With plain text in place of dictionaries, and whole numbers that may be missing."""
    plain = [(field.name, getattr(field.type, "value_type", field.type)) for field in table.schema]
    return table.cast(pa.schema(plain)).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def _read(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(path, "run", error) from error
