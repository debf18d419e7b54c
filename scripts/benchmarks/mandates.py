"""Daily walk-forwards under a mandate, against skfolio.

Both sides get the same daily returns, windows and Ledoit-Wolf covariance. Ours is the whole backtest. skfolio fits a
sample of the windows on one core, and its time is scaled to all of them and divided by the cores, as if it scaled
perfectly and kept no accounts. That favours it most under a turnover cap, where each window must wait for the last.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import backtest
from backtest.execution.pool import one_thread
from scripts.benchmarks.harness import CORES, heading, measure, row, versus

ASSETS = 500
WINDOW = 1260
MONTHS = 180
SECTORS = 10
SAMPLE = 5
MOST_IN_ASSET = 0.02
LEAST_IN_SECTOR = 0.07
MOST_IN_SECTOR = 0.12
MOST_TURNOVER = 0.03  # low enough to bind at every trade that is sampled
FEW_ASSETS = 150
MOST_NAMES = 60
MOST_WITH_SHORTS = 0.05  # skfolio needs some bound on each weight
MOST_SD_GAP = 0.005
SCIP_SECONDS = 10  # for one window. SCIP then gives the best that it has found
GAP_WINDOWS = 3
GAP_PROBLEMS: list[tuple[int, dict[str, Any]]] = [
    (30, {"max_names": 10, "max_weight": 0.3}),
    (30, {"max_names": 10, "max_weight": 0.3, "long_only": True, "objective": "tracking-error"}),
    (50, {"min_position": 0.03, "max_weight": 0.2}),
    (150, {"max_names": 20, "min_position": 0.02, "max_weight": 0.1, "long_only": True}),
    (150, {"max_names": 60, "max_weight": 0.1, "long_only": True, "objective": "tracking-error"}),
    (150, {"max_names": 60, "max_weight": 0.05}),
]
RISK_SCALE = 100
AGREEMENT = 0.005  # summed over the 500 weights: skfolio's solver stops short of the bounds


def mandates(folder: Path, seed: int) -> None:
    from skfolio.optimization import RiskBudgeting

    returns = _daily_returns(ASSETS, seed)
    sectors = {asset: f"sector{number % SECTORS}" for number, asset in enumerate(returns)}
    attributes = pd.DataFrame({"asset": list(sectors), "sector": list(sectors.values())})
    panel = backtest.Panel.from_frames(returns, attributes=attributes)
    limits = pd.DataFrame(
        [("asset", "*", 0, MOST_IN_ASSET), ("sector", "*", LEAST_IN_SECTOR, MOST_IN_SECTOR)],
        columns=["on", "name", "min", "max"],
    )
    limited = _skfolio(
        max_weights=MOST_IN_ASSET,
        groups={asset: [sector] for asset, sector in sectors.items()},
        linear_constraints=[
            f"{sector} {bound}"
            for sector in sorted(set(sectors.values()))
            for bound in (f">= {LEAST_IN_SECTOR}", f"<= {MOST_IN_SECTOR}")
        ],
    )
    parity = RiskBudgeting(prior_estimator=limited.prior_estimator)
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target")
    _contest("sector and asset limits", panel, returns, {"limits": limits}, limited, 15)
    _contest("risk parity", panel, returns, {"objective": "risk-parity"}, parity, 30)
    _turnover_contest(returns)
    few = _daily_returns(FEW_ASSETS, seed)
    _names_contest(few, 0.0, MOST_IN_ASSET)
    _names_contest(few, -MOST_WITH_SHORTS, MOST_WITH_SHORTS)


def _daily_returns(assets: int, seed: int) -> pd.DataFrame:
    """Without factors or RF, so that both sides estimate on the same raw returns."""
    market = backtest.synthetic_market(assets, MONTHS, seed=seed, churn=0, daily=True)
    rows = market.fine_rows(market.first_month, market.last_month, np.ones(assets, bool))
    days = pd.DatetimeIndex(np.unique(rows.time).astype("datetime64[D]"))
    return pd.DataFrame(rows["ret"].astype(float).reshape(assets, -1).T, days, list(market.assets))


def _ours(data: Any, returns: pd.DataFrame, repeats: int, **options: Any) -> tuple[pd.DataFrame, float]:
    """Weights by date and asset, and the seconds that the whole backtest takes."""

    def run() -> backtest.Result:
        return backtest.run(data, "lw", frequency="daily", window=f"{WINDOW}d", **options)

    weights = run().weights.pivot(index="date", columns="asset", values="weight")
    return weights.reindex(columns=returns.columns).fillna(0), measure(run, repeats)


def _sampled(weights: pd.DataFrame, count: int) -> pd.DatetimeIndex:
    """Dates after the first purchase, evenly spread."""
    return weights.index[np.linspace(1, len(weights) - 1, count, dtype=int)]


def _theirs(peers: list[Any], returns: pd.DataFrame, dates: pd.DatetimeIndex) -> tuple[np.ndarray, float]:
    """Each peer's weights on its date, and the mean seconds for one."""
    windows = [returns[:date].tail(WINDOW) for date in dates]
    with one_thread():
        _skfolio().fit(windows[0].iloc[:, :SECTORS])  # imports are not timed
        seconds = measure(lambda: [peer.fit(window) for peer, window in zip(peers, windows, strict=True)])
    return np.array([peer.weights_ for peer in peers]), seconds / len(dates)


def _skfolio(**limits: Any) -> Any:
    from skfolio.moments import LedoitWolf
    from skfolio.optimization import MeanRisk
    from skfolio.prior import EmpiricalPrior

    return MeanRisk(prior_estimator=EmpiricalPrior(covariance_estimator=LedoitWolf()), **limits)


def _report(job: str, weights: pd.DataFrame, ours: float, peer: str, theirs: float, target: float) -> None:
    versus(
        f"Daily `lw`, J = {weights.shape[1]}, {job}, {len(weights)} monthly trades, API",
        ours,
        f"skfolio, over {CORES} cores; {peer}",
        theirs * len(weights) / CORES,
        target,
    )


def _agreement(ours: pd.DataFrame, theirs: np.ndarray) -> str:
    gap = np.abs(ours.to_numpy() - theirs).sum(axis=1).max()
    assert gap < AGREEMENT, gap
    return f"{len(theirs)} windows timed; weights differ by {gap:.0e} in all"


def _contest(
    job: str, panel: backtest.Panel, returns: pd.DataFrame, options: dict[str, Any], peer: Any, target: float
) -> None:
    from sklearn.base import clone

    weights, ours = _ours(panel, returns, 3, **options)
    dates = _sampled(weights, SAMPLE)
    found, theirs = _theirs([clone(peer) for _ in dates], returns, dates)
    _report(job, weights, ours, _agreement(weights.loc[dates], found), theirs, target)


def _turnover_contest(returns: pd.DataFrame) -> None:
    """skfolio trades from our drifted holdings. Its own max_turnover is for each asset, so it gets a constraint."""
    weights, ours = _ours(backtest.Panel.from_frames(returns), returns, 3, long_only=True, max_turnover=MOST_TURNOVER)
    dates = _sampled(weights, SAMPLE)
    peers = []
    for date in dates:
        before = weights.index[weights.index.get_loc(date) - 1]
        grown = weights.loc[before] * (1 + returns[(returns.index > before) & (returns.index <= date)]).prod()
        held = (grown / grown.sum()).to_numpy()
        assert abs(np.abs(weights.loc[date] - held).sum() - MOST_TURNOVER) < 1e-6, "the cap does not bind"
        peers.append(_skfolio(add_constraints=_turnover_cap(held)))
    found, theirs = _theirs(peers, returns, dates)
    job = f"long-only, turnover up to {MOST_TURNOVER:.0%}"
    _report(job, weights, ours, _agreement(weights.loc[dates], found), theirs, 20)


def _turnover_cap(held: np.ndarray) -> Any:
    import cvxpy as cp

    return lambda w: cp.norm1(w - held) <= MOST_TURNOVER


def _names_contest(returns: pd.DataFrame, least: float, most: float) -> None:
    """Both sides may stop short of the optimum, so they are compared by predicted SD."""
    from sklearn.covariance import ledoit_wolf

    panel = backtest.Panel.from_frames(returns)
    weights, ours = _ours(panel, returns, 1, long_only=least == 0, max_weight=most, max_names=MOST_NAMES)
    dates = _sampled(weights, 3)
    limits = {"min_weights": least, "max_weights": most, "cardinality": MOST_NAMES}
    # Daily variances are below SCIP's tolerances unless they are scaled.
    solver = {"solver": "SCIP", "solver_params": {"limits/time": SCIP_SECONDS}, "scale_objective": 1e4}
    found, theirs = _theirs([_skfolio(**limits, **solver, scale_constraints=1e2) for _ in dates], returns, dates)
    gaps = []
    for date, peers in zip(dates, found, strict=True):
        own = weights.loc[date].to_numpy()
        assert max(np.count_nonzero(own), np.count_nonzero(np.abs(peers) > 1e-6)) <= MOST_NAMES
        matrix, _ = ledoit_wolf(returns[:date].tail(WINDOW))
        gaps.append(np.sqrt((own @ matrix @ own) / (peers @ matrix @ peers)) - 1)
    assert max(gaps) < MOST_SD_GAP, gaps
    binds = (np.count_nonzero(weights, axis=1) == MOST_NAMES).mean()
    job = f"weights from {least:.0%} to {most:.0%}, {MOST_NAMES} names (all used at {binds:.0%} of trades)"
    peer = f"SCIP, {SCIP_SECONDS} s at most, {len(dates)} windows; our SD is {min(gaps):+.2%} to {max(gaps):+.2%}"
    _report(job, weights, ours, peer, theirs, 5)


def names_gap(folder: Path, seed: int) -> None:
    """Predicted SD under limits on names, against SCIP's best and against the lower bound that it proves."""
    from sklearn.covariance import ledoit_wolf

    heading("Problem", "Windows", "Proved optimal", "Our SD over SCIP's, mean", "Most", "Over its bound, most")
    for assets, options in GAP_PROBLEMS:
        returns = _daily_returns(assets, seed)
        benchmark = pd.Series(np.random.default_rng(seed).lognormal(0, 1, assets), returns.columns)
        benchmark /= benchmark.sum()
        tracks = options.get("objective") == "tracking-error"
        given = {"benchmark": benchmark.rename_axis("asset").reset_index(name="weight")} if tracks else {}
        gaps = []
        for date in returns.resample("ME").last().index[-1 : -1 - 24 * GAP_WINDOWS : -24]:
            held = backtest.weights(
                returns, "lw", frequency="daily", window=f"{WINDOW}d", date=f"{date:%Y-%m}", **options, **given
            )
            matrix = ledoit_wolf(returns[:date].tail(WINDOW))[0]
            matrix /= matrix.diagonal().mean()
            centre = benchmark.to_numpy() * tracks
            ours = held.set_index("asset")["weight"].reindex(returns.columns).to_numpy() - centre
            gaps.append(np.sqrt(ours @ matrix @ ours) / _scip_sds(matrix, centre, options) - 1)
        over_best, over_bound = np.array(gaps).T
        proved = int((over_bound - over_best < 1e-4).sum())
        problem = f"J = {assets}, " + ", ".join(f"{name}={value}" for name, value in options.items())
        row(
            problem, len(gaps), proved, f"{over_best.mean():+.3%}", f"{over_best.max():+.3%}", f"{over_bound.max():.2%}"
        )


def _scip_sds(matrix: np.ndarray, centre: np.ndarray, options: dict[str, Any]) -> np.ndarray:
    """The SD of w - centre for the best w that SCIP finds, and its lower bound on that of any."""
    from pyscipopt import Model

    count = len(matrix)
    most = options["max_weight"]
    least = options.get("min_position", 0.0)
    model = Model()
    model.hideOutput()
    model.setParam("timing/clocktype", 1)  # the processor's time, so that a busy machine changes little
    model.setParam("limits/time", SCIP_SECONDS)
    model.setParam("limits/gap", 1e-5)
    weights = model.addMatrixVar(count, lb=-most, ub=most)
    is_long = model.addMatrixVar(count, vtype="B")
    is_short = model.addMatrixVar(count, vtype="B", ub=0 if options.get("long_only") else 1)
    model.addCons(weights.sum() == 1)
    model.addCons((is_long + is_short).sum() <= options.get("max_names", count))
    model.addMatrixCons(is_long + is_short <= 1)
    model.addMatrixCons(weights <= most * is_long - least * is_short)
    model.addMatrixCons(weights >= least * is_long - most * is_short)
    # Independent risks, scaled to be well above SCIP's tolerances.
    risks = model.addMatrixVar(count, lb=None)
    model.addMatrixCons(risks == RISK_SCALE * np.linalg.cholesky(matrix).T @ (weights - centre))
    squares = model.addMatrixVar(count)
    model.addMatrixCons(risks * risks <= squares)
    model.setObjective(squares.sum())
    model.optimize()
    found = np.array(model.getVal(weights), float) - centre
    return np.array([np.sqrt(found @ matrix @ found), np.sqrt(model.getDualbound()) / RISK_SCALE])
