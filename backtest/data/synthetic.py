"""A seeded market for tests and benchmarks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.errors import SettingsError
from backtest.core.factor_names import MARKET, RISK_FREE
from backtest.core.options import takes
from backtest.core.time.calendar import timestamps
from backtest.core.time.compounding import run_starts
from backtest.core.time.months import first_day, month_ends, month_of, parse_month
from backtest.data.panel import Panel
from backtest.data.store.attributes import ALWAYS, Attributes
from backtest.data.store.contents import Contents
from backtest.data.store.provenance import Provenance
from backtest.data.store.rows import Rows, concatenate, name_array

_FACTORS = [MARKET, "SMB", "HML"]
# Sizes are for a month, and near those of large US stocks.
_FACTOR_SD = np.array([0.045, 0.025, 0.025])
_FACTOR_MEAN = np.array([0.006, 0.001, 0.002])
_LOADING_MEAN = (1, 0.2, 0.1)
_LOADING_SD = (0.3, 0.5, 0.5)
_SECTORS = 10
_SECTOR_SD = 0.025
_OWN_SD = (0.04, 0.11)  # the least and the most
_RF = 0.002
_LOG_CAP = (21, 1.2)  # its mean and SD
_WORST_RETURN = -0.9
_SHARE_OF_FAILURES = 0.4  # among delistings
_FAILURE_RETURN = -0.3
_CLASS_NOISE = 0.1  # of the first class's SD, which gives a correlation of 0.995
_CLASS_CAP = (0.5, 1.0)  # of the first class's cap
_VOLATILITY_MEMORY = 0.93
_VOLATILITY_LAGS = 60  # months, by when that memory has faded
_LOG_VOLATILITY_SD = 0.3
_OVERNIGHT_SHARE = 0.2  # of a day's variance
_BAR_HALF_LIFE = 10  # days
_LOG_TRADED = (16, 0.4)  # its mean and SD on a day without a move: about 9 million in money


@dataclass(frozen=True)
class _Common:
    """What all assets share. `rf` is by month, and the rest by period: a weekday, or a month.

    Attributes:
        month: counted from the first.
        share: of its month.
    """

    month: Ints
    share: Floats
    volatility: Floats
    factors: Floats
    sectors: Floats
    rf: Floats


@dataclass(frozen=True)
class _History:
    periods: slice
    returns: Floats
    first_cap: float
    sector: int
    is_delisted: bool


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
    share_classes: int = 0,
) -> Panel:
    """Three factors and ten sectors, with fat tails, clustered volatility, caps, listings and delistings.

    Args:
        churn: the share of assets that list and delist at random. The rest live throughout.
        lifetime: their mean life in months.
        daily: draw weekday returns, which compound to the monthly ones, with daily factors and RF.
        bars: with `daily`, also draw opens, highs, lows and money traded. The returns stay the same.
        sectors: give each asset its sector as the attribute `sector`.
        share_classes: add a near-copy of each of so many first assets, with its own cap. The others stay the same.
    """
    if not 0 <= share_classes <= assets:
        raise SettingsError(f"share_classes must be from 0 to the {assets} assets, not {share_classes}.")
    if bars and not daily:
        raise SettingsError("Bars are daily, so bars=True needs daily=True.")
    rng = np.random.default_rng(seed)
    first = parse_month(start)
    days = np.arange(int(first_day(first)), int(first_day(first + months)))
    days = days[np.is_busday(days.astype("datetime64[D]"))]
    common = _draw_common(rng, month_of(days) - first if daily else np.arange(months))
    names = name_array(f"S{number:05d}" for number in range(assets + share_classes))
    lasting = round(assets * (1 - churn))

    histories = []
    for asset in range(assets):
        born, dies = (0, months + 1) if asset < lasting else _life(rng, months, lifetime)
        histories.append(_draw_history(rng, common, asset % _SECTORS, born, dies))
    histories += [_second_class(rng, history) for history in histories[:share_classes]]

    monthly_parts = []
    daily_parts = []
    for asset, history in enumerate(histories):
        own_months = common.month[history.periods]
        starts = run_starts(own_months)
        growth = np.multiply.reduceat(1 + history.returns, starts)
        columns = {"ret": growth - 1, "mcap": history.first_cap * np.cumprod(growth)}
        monthly_parts.append(_rows(names, asset, first + own_months[starts], columns, history.is_delisted))
        if daily:
            columns = {"ret": history.returns.astype("float32")}
            daily_parts.append(_rows(names, asset, days[history.periods], columns, history.is_delisted))

    dates = pd.DatetimeIndex(month_ends(first + np.arange(months)), name="date")
    factors = pd.DataFrame(np.add.reduceat(common.factors, run_starts(common.month)), dates, _FACTORS)
    factors[RISK_FREE] = common.rf
    provenance = Provenance([{"file": "synthetic_market", "layout": f"seed {seed}"}], [], ["The data is synthetic."])
    contents = Contents(monthly=concatenate(monthly_parts), factors=factors, provenance=provenance)
    if daily:
        contents.fine = concatenate(daily_parts)
        contents.finest = "daily"
        contents.fine_factors = pd.DataFrame(common.factors, pd.DatetimeIndex(timestamps(days), name="date"), _FACTORS)
        contents.fine_factors[RISK_FREE] = common.rf[common.month] * common.share
        if bars:
            contents.fine.columns |= _bars(rng, contents.fine)
    if sectors:
        codes = np.arange(len(names), dtype="int32")
        labels = name_array(f"Sector {history.sector}" for history in histories)
        contents.attributes = Attributes({"sector": Rows(names, codes, np.full_like(codes, ALWAYS), {"value": labels})})
    return Panel.from_contents(contents)


def _draw_common(rng: np.random.Generator, month: Ints) -> _Common:
    months = int(month[-1]) + 1
    share = 1 / np.bincount(month)[month]
    volatility = _clustered(rng, months)[month] * np.sqrt(share)
    shocks = _fat_tailed(rng, len(month), len(_FACTORS) + _SECTORS) * volatility[:, None]
    factors = shocks[:, : len(_FACTORS)] * _FACTOR_SD + _FACTOR_MEAN * share[:, None]
    sectors = shocks[:, len(_FACTORS) :] * _SECTOR_SD
    return _Common(month, share, volatility, factors, sectors, _RF * _clustered(rng, months))


def _draw_history(rng: np.random.Generator, common: _Common, sector: int, born: int, dies: int) -> _History:
    """From the month `born` up to the month `dies`, which may lie beyond the last."""
    end = min(dies, len(common.rf))
    periods = slice(common.month.searchsorted(born), common.month.searchsorted(end))
    month = common.month[periods]
    share = common.share[periods]
    own_volatility = _clustered(rng, end - born)[month - born]
    volatility = np.sqrt(own_volatility * common.volatility[periods] * np.sqrt(share))
    noise = rng.uniform(*_OWN_SD) * volatility * _fat_tailed(rng, len(month), 1)[:, 0]
    explained = common.factors[periods] @ rng.normal(_LOADING_MEAN, _LOADING_SD) + common.sectors[periods, sector]
    returns = np.maximum(explained + noise + common.rf[month] * share, _WORST_RETURN)
    is_delisted = dies == end
    if is_delisted and rng.random() < _SHARE_OF_FAILURES:
        returns[-1] = (1 + returns[-1]) * (1 + _FAILURE_RETURN) - 1
    return _History(periods, returns, rng.lognormal(*_LOG_CAP), sector, is_delisted)


def _second_class(rng: np.random.Generator, history: _History) -> _History:
    noise = _CLASS_NOISE * history.returns.std() * rng.standard_normal(len(history.returns))
    returns = np.maximum(history.returns + noise, _WORST_RETURN)
    return replace(history, returns=returns, first_cap=history.first_cap * rng.uniform(*_CLASS_CAP))


def _rows(names: Names, asset: int, times: Ints, columns: dict[str, Any], is_delisted: bool) -> Rows:
    delisted = np.zeros(len(times), bool)
    delisted[-1] = is_delisted
    return Rows(names, np.full(len(times), asset, "int32"), times.astype("int32"), columns | {"delisted": delisted})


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
        "traded": rng.lognormal(*_LOG_TRADED, len(days)) * (1 + np.abs(moves) / np.sqrt(variances)),
    }
    return {name: values.astype("float32") for name, values in bars.items()}


def _life(rng: np.random.Generator, months: int, lifetime: float) -> tuple[int, int]:
    length = 1 + int(rng.exponential(lifetime))
    born = int(rng.integers(1 - length, months))
    return max(born, 0), born + length


def _fat_tailed(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    """Student's t with five degrees of freedom and unit variance."""
    return rng.standard_t(5, (rows, columns)) * np.sqrt(3 / 5)


def _clustered(rng: np.random.Generator, months: int) -> Floats:
    """Volatility whose square has a mean of 1, and whose logarithm is an AR(1)."""
    weights = _VOLATILITY_MEMORY ** np.arange(_VOLATILITY_LAGS)
    shocks = rng.standard_normal(months + _VOLATILITY_LAGS - 1)
    standard = np.convolve(shocks, weights / np.linalg.norm(weights), "valid")
    return np.exp(_LOG_VOLATILITY_SD * standard - _LOG_VOLATILITY_SD**2)
