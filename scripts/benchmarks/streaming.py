"""`ewma` against skfolio's streaming backtest. Both sides are whole runs on one fixed set of assets.

skfolio is fastest when it takes mean returns to be zero, so both sides do. It has no screens, so the assets are ones
that ours leave alone. We still run them.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import backtest
from backtest import Panel, Window
from backtest.core.arrays import Floats
from backtest.strategies.screens.takeovers import LOOKBACK, unpinned
from scripts.benchmarks.agreement import gap_between, weights_by_date
from scripts.benchmarks.harness import heading, measure_briefly, versus
from scripts.benchmarks.markets import Market, Source, daily_market

_ASSETS = 200
_AMONG = 500  # so that enough have whole histories and pass the screens
_TRADES = 192
_DAYS = 1260
_DAYS_A_MONTH = 21
_HALF_LIFE = 84  # days; skfolio remembers all of them, and those before our window then weigh 0.00003
_TOLERANCE = 0.005  # a crash just before our window counts for more than its weight


def online(folder: Path, source: Source) -> None:
    from skfolio.model_selection import online_predict
    from skfolio.moments import EWCovariance, EWMu
    from skfolio.optimization import MeanRisk
    from skfolio.prior import EmpiricalPrior

    market = daily_market(source, _AMONG, _TRADES, folder)
    if market is None:
        return
    start, end = market.options["start"], market.options["end"]
    options = {"frequency": "daily", "start": start, "end": end, "rebalance": f"{_DAYS_A_MONTH}d", "max_correlation": 1}
    daily = market.panel.daily.loc[:end]
    candidates = daily.tail(len(daily.loc[start:]) + _DAYS + 2 * _DAYS_A_MONTH).dropna(axis="columns")
    returns = _untouched_returns(candidates, options)
    strategy = f"ewma:decay={0.5 ** (_DAYS_A_MONTH / _HALF_LIFE)}:shrink=0:demean=false"
    ours, result = Market(Panel.from_frames(returns), options).timed(strategy)
    own = weights_by_date(result, strategy)[returns.columns]

    covariance = EWCovariance(half_life=_HALF_LIFE, assume_centered=True, nearest=False)
    prior = EmpiricalPrior(mu_estimator=EWMu(), covariance_estimator=covariance)
    model = MeanRisk(prior_estimator=prior, min_weights=None, max_weights=None)
    walk = {"warmup_size": returns.index.get_loc(own.index[0]) + 1, "test_size": _DAYS_A_MONTH, "reduce_test": True}
    table = returns.to_numpy()  # with labels, skfolio has more to do
    online_predict(model, table[: walk["warmup_size"] + _DAYS_A_MONTH], **walk)  # imports
    found = []
    theirs = measure_briefly(lambda: found.append(online_predict(model, table, **walk)))

    held = own.to_numpy()[:-1]  # our last portfolio is for the time after the run
    gap = max(gap_between(portfolio.weights, weights) for portfolio, weights in zip(found[0], held, strict=True))
    assert gap < _TOLERANCE, gap
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target")
    job = f"`ewma`, J = {returns.shape[1]}, {len(held)} trades; largest gap in weights {gap:.2g}"
    versus(job, ours, "skfolio's `online_predict`", theirs, 20)


def _untouched_returns(candidates: pd.DataFrame, options: dict[str, Any]) -> pd.DataFrame:
    """The returns of assets that no screen touches at any trade. Screens compare assets, so this takes a few rounds."""
    candidates = candidates[(candidates == 0).sum().sort_values(kind="stable").index]  # the most traded first
    while True:
        chosen = candidates.iloc[:, :_ASSETS].sort_index(axis="columns")
        touched = _touched(chosen, options)
        if not touched:
            return chosen
        candidates = candidates.drop(columns=list(touched))


def _touched(returns: pd.DataFrame, options: dict[str, Any]) -> set[str]:
    """The assets that `ewma` would at some trade not see, or would see stand-ins for."""
    touched: set[str] = set()

    @backtest.estimator("watch", gives="weights", history=str(LOOKBACK))
    def watch(window: Window) -> Floats:
        seen = unpinned(window, window.returns, "daily")
        given = returns.loc[: window.date, window.assets].to_numpy()[-len(seen) :]
        is_intact = np.isclose(seen, given).all(axis=0)
        touched.update(returns.columns.difference(window.assets[is_intact]))
        return np.full(len(window.assets), 1 / len(window.assets))

    backtest.run(Panel.from_frames(returns), {"watch": watch}, jobs=1, **options)
    return touched
