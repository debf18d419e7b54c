"""A seeded market for tests and benchmarks."""

from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.options import takes
from backtest.core.time.months import first_day, month_ends, month_of, parse_month
from backtest.data.panel import Panel
from backtest.data.store.attributes import ALWAYS, Attributes
from backtest.data.store.contents import Contents
from backtest.data.store.provenance import Provenance
from backtest.data.store.rows import Rows, concatenate, name_array

_FACTORS = ["Mkt-RF", "SMB", "HML"]
_FACTOR_SD = np.array([0.045, 0.025, 0.025])
_FACTOR_MEAN = np.array([0.006, 0.001, 0.002])
_SECTORS = 10
_FAILURE_RETURN = -0.3
_OVERNIGHT_SHARE = 0.2  # of a day's variance
_BAR_HALF_LIFE = 10  # days


@takes()
def synthetic_market(
    assets: int = 100,
    months: int = 240,
    *,
    seed: int = 0,
    start: str = "1990-01",
    churn: float = 0.3,
    lifetime: float = 180.0,
    daily: bool = False,
    bars: bool = False,
    sectors: bool = False,
) -> Panel:
    """Three factors and ten sectors, with fat tails, clustered volatility, caps, listings and delistings.

    Args:
        churn: the share of assets that list and delist at random. The rest live throughout.
        lifetime: their mean life in months.
        daily: draw weekday returns, which compound to the monthly ones, with daily factors and RF.
        bars: with `daily`, also draw opens, highs, lows and money traded. The returns stay the same.
        sectors: give each asset its sector as the attribute `sector`.
    """
    rng = np.random.default_rng(seed)
    first = parse_month(start)
    days = np.arange(int(first_day(first)), int(first_day(first + months)))
    days = days[np.is_busday(days.astype("datetime64[D]"))]
    month = month_of(days) - first if daily else np.arange(months)
    opens = np.searchsorted(month, np.arange(months + 1))
    share = 1 / np.diff(opens)[month]  # of a month, for each period
    market_volatility = _clustered(rng, months)[month] * np.sqrt(share)
    common = _fat_tailed(rng, len(month), 3 + _SECTORS) * market_volatility[:, None]
    factors = common[:, :3] * _FACTOR_SD + _FACTOR_MEAN * share[:, None]
    rf = 0.002 * _clustered(rng, months)

    names = name_array(f"S{number:05d}" for number in range(assets))
    monthly_parts, daily_parts = [], []
    for asset in range(assets):
        born, dies = _life(rng, months, lifetime) if asset >= round(assets * (1 - churn)) else (0, months + 1)
        end = min(dies, months)
        span = slice(opens[born], opens[end])
        own = np.sqrt(_clustered(rng, end - born)[month[span] - born] * market_volatility[span] * np.sqrt(share[span]))
        noise = rng.uniform(0.04, 0.11) * own * _fat_tailed(rng, len(own), 1)[:, 0]
        exposed = (
            factors[span] @ rng.normal([1, 0.2, 0.1], [0.3, 0.5, 0.5]) + 0.025 * common[span, 3 + asset % _SECTORS]
        )
        returns = np.maximum(exposed + noise + rf[month[span]] * share[span], -0.9)
        if dies <= months and rng.random() < 0.4:
            returns[-1] = (1 + returns[-1]) * (1 + _FAILURE_RETURN) - 1
        growth = np.multiply.reduceat(1 + returns, opens[born:end] - opens[born])
        columns = {"ret": growth - 1, "mcap": rng.lognormal(21, 1.2) * np.cumprod(growth)}
        columns["delisted"] = np.arange(born, end) == dies - 1
        monthly_parts.append(_rows(names, asset, first + np.arange(born, end), columns))
        if daily:
            leaves = (np.arange(len(returns)) == len(returns) - 1) & (dies <= months)
            daily_parts.append(_rows(names, asset, days[span], {"ret": returns.astype("float32"), "delisted": leaves}))

    table = pd.DataFrame(np.add.reduceat(factors, opens[:-1]), columns=_FACTORS).assign(RF=rf)
    table.index = pd.DatetimeIndex(month_ends(first + np.arange(months)), name="date")
    provenance = Provenance([{"file": "synthetic_market", "layout": f"seed {seed}"}], [], ["The data is synthetic."])
    contents = Contents(monthly=concatenate(monthly_parts), factors=table, provenance=provenance)
    if daily:
        dates = pd.DatetimeIndex(days.astype("datetime64[D]").astype("datetime64[us]"), name="date")
        contents.fine = concatenate(daily_parts)
        contents.finest = "daily"
        if bars:
            contents.fine.columns |= _bars(rng, contents.fine)
        contents.fine_factors = pd.DataFrame(factors, dates, _FACTORS).assign(RF=rf[month] * share)
    if sectors:
        codes = np.arange(assets, dtype="int32")
        labels = name_array(f"Sector {code % _SECTORS}" for code in codes)
        contents.attributes = Attributes({"sector": Rows(names, codes, np.full_like(codes, ALWAYS), {"value": labels})})
    return Panel.from_contents(contents)


def _rows(names: Names, asset: int, times: Ints, columns: dict[str, Any]) -> Rows:
    return Rows(names, np.full(len(times), asset, "int32"), times.astype("int32"), columns)


def _bars(rng: np.random.Generator, days: Rows) -> dict[str, Floats]:
    """A Brownian path through each day, given its return, with the asset's recent volatility."""
    moves = np.log1p(days["ret"].astype(float))
    variances = pd.Series(moves**2).groupby(days.asset).ewm(halflife=_BAR_HALF_LIFE).mean().to_numpy()
    spread = np.sqrt(_OVERNIGHT_SHARE * (1 - _OVERNIGHT_SHARE) * variances)
    in_session = (1 - _OVERNIGHT_SHARE) * moves + spread * rng.standard_normal(len(days))
    # The extremes of a Brownian bridge from the open to the close, measured from the close.
    reach = np.sqrt(in_session**2 + 2 * (1 - _OVERNIGHT_SHARE) * variances * rng.exponential(size=(2, len(days))))
    bars = {
        "open": np.expm1(-in_session),
        "high": np.expm1((reach[0] - in_session) / 2),
        "low": np.expm1((-reach[1] - in_session) / 2),
        "traded": rng.lognormal(16, 0.4, len(days)) * (1 + np.abs(moves) / np.sqrt(variances)),
    }
    return {name: values.astype("float32") for name, values in bars.items()}


def _life(rng: np.random.Generator, months: int, lifetime: float) -> tuple[int, int]:
    length = 1 + int(rng.exponential(lifetime))
    born = int(rng.integers(1 - length, months))
    return max(born, 0), born + length


def _fat_tailed(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    """Student's t with five degrees of freedom and unit variance."""
    return rng.standard_t(5, (rows, columns)) * np.sqrt(3 / 5)


def _clustered(rng: np.random.Generator, months: int, memory: float = 0.93) -> Floats:
    """Volatility around 1, whose logarithm is an AR(1)."""
    weights = memory ** np.arange(60)
    return np.exp(
        0.3 * np.convolve(rng.standard_normal(months + 59), weights / np.linalg.norm(weights), "valid") - 0.09
    )
