"""A finished backtest, and its folder."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from backtest.core.errors import OutputError
from backtest.core.folders import Output, output_folder, read_manifest
from backtest.core.spreadsheets import write_csv
from backtest.data.panel import SURVIVORSHIP_BIASED
from backtest.engine.metrics import paper_metrics


@dataclass(repr=False)
class RunRecord:
    """What `run` returns.

    Attributes:
        returns: date, strategy, top, gross, net, turnover and more, dated when the return was earned.
        info: the content of run.json: settings, data, versions, counts, notes, caveats and failures.
    """

    returns: pd.DataFrame
    info: dict[str, Any]
    _weights: pa.Table | Path

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per strategy and size: months, sd, av, sr, turnover, sd_net, av_net, sr_net."""
        rows = [
            {"strategy": strategy, "top": top}
            | paper_metrics(*(track[name].to_numpy() for name in ("gross", "net", "turnover")))
            for strategy, top, track in self.tracks()
        ]
        return self.labelled(pd.DataFrame(rows).astype({"top": "Int64"}))

    @cached_property
    def weights(self) -> pd.DataFrame:
        """date, strategy, top, asset, weight, dated when the portfolio was formed."""
        return to_frame(self._weights_table())

    @property
    def failures(self) -> list[str]:
        """A message for each strategy and size that failed, and so is not in the tables."""
        return list(self.info["failures"])

    @property
    def caveats(self) -> list[str]:
        return list(self.info["caveats"])

    @property
    def labels(self) -> list[str]:
        """Short warnings that every table and figure must carry."""
        biased = any(caveat.startswith(SURVIVORSHIP_BIASED) for caveat in self.caveats)
        return ["survivorship-biased"] * biased + ["raw returns"] * (self.info["returns"] == "raw")

    def labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(caveat="; ".join(self.labels)) if self.labels else table

    def tracks(self) -> Iterator[tuple[str, int | None, pd.DataFrame]]:
        """Each strategy and size with its months."""
        for (strategy, top), track in self.returns.groupby(["strategy", "top"], sort=False, dropna=False):
            yield str(strategy), size_of(top), track

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        with output_folder(path, "run", overwrite) as output:
            self.commit_to(output)

    def commit_to(self, output: Output) -> None:
        write_csv(self.summary, output.staged / "summary.csv")
        self.returns.to_parquet(output.staged / "returns.parquet", index=False)
        text = ["date", "strategy", "top", "asset"]
        pq.write_table(
            self._weights_table(), output.staged / "weights.parquet", store_schema=False, use_dictionary=text
        )
        output.commit(self.info)

    @classmethod
    def open(cls, path: str | Path) -> Self:
        info = {
            key: value
            for key, value in read_manifest(path, "run").items()
            if key not in ("files", "format_version", "writer")
        }
        folder = Path(path).absolute()
        return cls(to_frame(_read(folder / "returns.parquet")), info, folder / "weights.parquet")

    def _weights_table(self) -> pa.Table:
        if not isinstance(self._weights, Path):
            return self._weights
        if RunRecord.open(self._weights.parent).info != self.info:
            raise OutputError(f"{self._weights.parent} was replaced while it was in use. Open it again.")
        return _read(self._weights)

    def __repr__(self) -> str:
        return self.summary.to_string(index=False, float_format="{:.3f}".format)


def size_of(top: Any) -> int | None:
    return None if pd.isna(top) else int(top)


def to_frame(table: pa.Table) -> pd.DataFrame:
    plain = [(field.name, getattr(field.type, "value_type", field.type)) for field in table.schema]
    return table.cast(pa.schema(plain)).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def _read(path: Path) -> pa.Table:
    try:
        return pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise OutputError(f"{path} is damaged ({error}). Run the backtest again.") from error
