"""Synthetic CRSP exports of full size.

As a script, python crsp.py FILE OUT [--daily] imports one with plain pandas.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:  # the peer must not pay for importing it
    import polars as pl


def write_export(path: Path, securities: int, mean_rows: int, daily: bool, seed: int, bars: bool = False) -> int:
    """A legacy web export over 100 years. Returns its number of rows."""
    import polars as pl

    rng = np.random.default_rng(seed)
    dates = pl.Series(pd.date_range("1925-01-01", "2024-12-31", freq="B" if daily else "BME").strftime("%Y-%m-%d"))
    total = 0
    with path.open("wb") as file:
        for first in range(0, securities, 500):
            lengths = np.clip(rng.exponential(mean_rows, 500).astype(int), 3, len(dates))
            starts = np.clip(rng.integers(-lengths // 2, len(dates) - lengths // 2), 0, len(dates) - lengths)
            owner = np.repeat(np.arange(500), lengths)
            age = np.arange(len(owner)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
            ends = (age == lengths[owner] - 1) & ((starts + lengths)[owner] < len(dates))
            table = pl.DataFrame(
                {
                    "PERMNO": 10000 + first + owner,
                    "date": dates.gather(starts[owner] + age),
                    "SHRCD": rng.choice([10, 11, 11, 11, 18], 500)[owner],
                    "EXCHCD": rng.integers(1, 4, 500)[owner],
                    "TICKER": pl.Series([f"T{first + at}" for at in range(500)]).gather(owner),
                    "COMNAM": pl.Series([f"MADE UP {first + at} CORP" for at in range(500)]).gather(owner),
                    "DLSTCD": rng.choice([233, 552, 574], 500)[owner],
                    "DLRET": pl.Series(["0.020000", "-0.400000", "S"]).gather(rng.integers(3, size=500)[owner]),
                    "PRC": (rng.lognormal(3, 1, len(owner)) * rng.choice([1, -1], len(owner), p=[0.9, 0.1])).round(3),
                    "RET": np.maximum(rng.standard_t(5, len(owner)) * (0.02 if daily else 0.1), -0.9).round(6),
                    "SHROUT": rng.integers(100, 900_000, 500)[owner],
                }
            ).with_columns(
                pl.when(pl.Series(ends)).then(pl.col("DLSTCD", "DLRET")),
                pl.when(pl.Series(age > 0)).then(pl.col("RET").cast(pl.String)).otherwise(pl.lit("C")).alias("RET"),
            )
            if bars:
                table = _with_bars(table, rng)
            table.write_csv(file, include_header=not first)
            total += len(table)
    return total


def _with_bars(table: "pl.DataFrame", rng: np.random.Generator) -> "pl.DataFrame":
    close = table["PRC"].abs().to_numpy()
    opening = close * rng.lognormal(0, 0.015, len(close))
    high = np.maximum(opening, close) * rng.uniform(1, 1.02, len(close))
    low = np.minimum(opening, close) / rng.uniform(1, 1.02, len(close))
    volume = rng.integers(100, 5_000_000, len(close))
    return table.with_columns(OPENPRC=opening.round(3), ASKHI=high.round(3), BIDLO=low.round(3), VOL=volume)


def import_daily_with_pandas(source: str, out: str) -> None:
    """Daily returns with their bars, and the months that they compound to."""
    columns = [
        "PERMNO",
        "date",
        "SHRCD",
        "EXCHCD",
        "DLSTCD",
        "PRC",
        "RET",
        "SHROUT",
        "OPENPRC",
        "ASKHI",
        "BIDLO",
        "VOL",
    ]
    raw = pd.read_csv(source, usecols=columns, dtype={"RET": "str"}).drop_duplicates(["PERMNO", "date"])
    ret = pd.to_numeric(raw["RET"], errors="coerce")
    close = raw["PRC"].abs()
    daily = {
        "date": pd.to_datetime(raw["date"]),
        "asset": raw["PERMNO"],
        "ret": ret,
        "overnight": raw["OPENPRC"] * (1 + ret) / close - 1,
        "high": raw["ASKHI"] / close - 1,
        "low": raw["BIDLO"] / close - 1,
        "traded": raw["VOL"] * close,
    }
    pd.DataFrame(daily).sort_values(["asset", "date"]).to_parquet(out, index=False)
    by_day = pd.DataFrame({"growth": 1 + ret, "mcap": close * raw["SHROUT"] * 1000})
    months = by_day.groupby([raw["PERMNO"], daily["date"].dt.to_period("M")]).agg({"growth": "prod", "mcap": "last"})
    months.reset_index().to_parquet(f"{out}.monthly", index=False)


def import_with_pandas(source: str, out: str) -> None:
    columns = ["PERMNO", "date", "SHRCD", "EXCHCD", "DLSTCD", "DLRET", "PRC", "RET", "SHROUT"]
    raw = pd.read_csv(source, usecols=columns, dtype={"RET": "str", "DLRET": "str"}).drop_duplicates(["PERMNO", "date"])
    ret, payoff = (pd.to_numeric(raw[name], errors="coerce") for name in ("RET", "DLRET"))
    failed = (raw["DLSTCD"] == 500) | raw["DLSTCD"].between(520, 584)
    payoff = payoff.mask(payoff.isna() & failed, np.where(raw["EXCHCD"] == 3, -0.55, -0.3))
    table = {
        "date": pd.to_datetime(raw["date"]) + pd.offsets.MonthEnd(0),
        "asset": raw["PERMNO"],
        "ret": ((1 + ret) * (1 + payoff.fillna(0)) - 1).fillna(payoff),
        "mcap": raw["PRC"].abs() * raw["SHROUT"] * 1000,
        "eligible": raw["SHRCD"].isin([10, 11]) & raw["EXCHCD"].isin([1, 2, 3]),
        "delisted": raw["DLSTCD"] >= 200,
    }
    pd.DataFrame(table).sort_values(["asset", "date"]).to_parquet(out, index=False)


if __name__ == "__main__":
    source, out, *flags = sys.argv[1:]
    (import_daily_with_pandas if "--daily" in flags else import_with_pandas)(source, out)
