"""Daily walk-forwards under a mandate, against skfolio.

Both sides get the same daily returns, windows and Ledoit-Wolf covariance. Ours is the whole backtest. skfolio fits a
sample of the windows on one core, and its time is scaled to all of them and divided by the cores, as if it scaled
perfectly and kept no accounts.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import backtest
from backtest.execution.pool import one_thread
from scripts.benchmarks.harness import CORES, heading, measure, versus

ASSETS, WINDOW, MONTHS, SECTORS, SAMPLE = 500, 1260, 180, 10, 5
MOST_IN_ASSET, LEAST_IN_SECTOR, MOST_IN_SECTOR = 0.02, 0.07, 0.12
AGREEMENT = 0.005  # summed over the 500 weights: skfolio's solver stops short of the bounds


def mandates(folder: Path, seed: int) -> None:
    from skfolio.moments import LedoitWolf
    from skfolio.optimization import MeanRisk, RiskBudgeting
    from skfolio.prior import EmpiricalPrior

    returns = _daily_returns(seed)
    sectors = {asset: f"sector{number % SECTORS}" for number, asset in enumerate(returns)}
    attributes = pd.DataFrame({"asset": list(sectors), "sector": list(sectors.values())})
    panel = backtest.Panel.from_frames(returns, attributes=attributes)
    limits = pd.DataFrame(
        [("asset", "*", 0, MOST_IN_ASSET), ("sector", "*", LEAST_IN_SECTOR, MOST_IN_SECTOR)],
        columns=["on", "name", "min", "max"],
    )
    prior = EmpiricalPrior(covariance_estimator=LedoitWolf())
    limited = MeanRisk(
        prior_estimator=prior,
        max_weights=MOST_IN_ASSET,
        groups={asset: [sector] for asset, sector in sectors.items()},
        linear_constraints=[
            f"{sector} {bound}"
            for sector in sorted(set(sectors.values()))
            for bound in (f">= {LEAST_IN_SECTOR}", f"<= {MOST_IN_SECTOR}")
        ],
    )
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target")
    _contest("sector and asset limits", panel, returns, {"limits": limits}, limited, 15)
    _contest("risk parity", panel, returns, {"objective": "risk-parity"}, RiskBudgeting(prior_estimator=prior), 30)


def _daily_returns(seed: int) -> pd.DataFrame:
    """Without factors or RF, so that both sides estimate on the same raw returns."""
    market = backtest.synthetic_market(ASSETS, MONTHS, seed=seed, churn=0, daily=True)
    rows = market.fine_rows(market.first_month, market.last_month, np.ones(ASSETS, bool))
    days = pd.DatetimeIndex(np.unique(rows.time).astype("datetime64[D]"))
    return pd.DataFrame(rows["ret"].astype(float).reshape(ASSETS, -1).T, days, list(market.assets))


def _contest(
    job: str, panel: backtest.Panel, returns: pd.DataFrame, options: dict[str, Any], peer: Any, target: float
) -> None:
    def run() -> backtest.Result:
        return backtest.run(panel, "lw", frequency="daily", window=f"{WINDOW}d", **options)

    weights = run().weights.pivot(index="date", columns="asset", values="weight").fillna(0)
    ours = measure(run, 3)
    dates = weights.index[np.linspace(0, len(weights) - 1, SAMPLE, dtype=int)]
    found: list[Any] = []
    with one_thread():
        peer.fit(returns.head(WINDOW))
        sample = measure(lambda: found.extend(peer.fit(returns[:date].tail(WINDOW)).weights_ for date in dates))
    gap = (
        np.abs(weights.reindex(index=dates, columns=returns.columns, fill_value=0).to_numpy() - found).sum(axis=1).max()
    )
    assert gap < AGREEMENT, gap
    versus(
        f"Daily `lw`, J = {ASSETS}, {job}, {len(weights)} monthly trades, API",
        ours,
        f"skfolio, {SAMPLE} windows timed, over {CORES} cores; weights differ by {gap:.0e} in all",
        sample / SAMPLE * len(weights) / CORES,
        target,
    )
