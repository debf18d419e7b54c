"""The daily protocol: windows of 1,260 days, and a trade each month.

We run the whole backtest on all cores. A peer only finds weights, for a sample of the windows, and its time is scaled
up. A loop of NumPy calls gets the cores through its BLAS, if that helps it. The others could be spread over processes,
so their time on one core is divided by the number of cores. The last column grants every peer that perfect scaling.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

import backtest
from backtest import Panel, Result
from backtest.core.arrays import Floats
from scripts.benchmarks import daily_peers
from scripts.benchmarks.harness import CORES, heading, measure, row

_DAYS, _MONTHS_BEFORE = 1260, 60
_TRADES = {500: 192, 100: 192, 2000: 24}  # by J
_TARGETS_AT = 500
_SAMPLE_SECONDS, _MOST_SAMPLED = 1.5, 24
_REPEAT_SECONDS, _MOST_REPEATS = 18.0, 9
_ROUNDING = 1e-6
_SHARING = ("lw", "oas", "lw-market", "nl-lw", "sf-nl-lw")


class Contest(NamedTuple):
    strategy: str
    peer: str
    weights_of: Callable[[Floats], Floats]
    target: float
    tolerance: float  # on the length of the gap between the weights, over the length of ours
    is_blas_bound: bool = False
    most_assets: int = max(_TRADES)


_CONTESTS = (
    # Both divide by n where we divide by n - 1.
    Contest("lw", "skfolio", daily_peers.skfolio, 50, 5e-3),
    Contest("lw", "scikit-learn and NumPy", daily_peers.scikit_learn, 3, 5e-3, is_blas_bound=True),
    Contest("nl-lw", "plain NumPy", daily_peers.nonlinear, 2, 1e-3, is_blas_bound=True),
    Contest("sf-nl-lw", "plain NumPy", daily_peers.single_factor_nonlinear, 2, 1e-3, is_blas_bound=True),
    # About one GARCH likelihood in seven has two peaks, and the optimisers climb different ones.
    Contest("dcc-nl", "`arch` and NumPy", daily_peers.dcc, 50, 0.1),
    Contest("afm1-dcc-nl", "`arch` and NumPy", daily_peers.market_plus_dcc, 50, 0.1, most_assets=500),
)


def protocol(folder: Path, seed: int) -> None:
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target", "Gap in weights", "Ratio if the peer scaled")
    for assets, trades in _TRADES.items():
        returns = _daily_returns(assets, trades, seed)
        panel, start = Panel.from_frames(returns), f"{returns.index[0] + pd.DateOffset(months=_MONTHS_BEFORE):%Y-%m}"
        contests = [contest for contest in _CONTESTS if assets <= contest.most_assets]
        names = dict.fromkeys([*(contest.strategy for contest in contests), *_SHARING])
        runs = {name: _timed_run(panel, name, start) for name in names}
        shape = f"J = {assets:,}, {trades} trades"
        for contest in contests:
            ours, result = runs[contest.strategy]
            theirs, scaled, sampled, gap = _timed_peer(contest, returns, _weights(result, contest.strategy))
            agreement = f"{gap:.2g}" if gap < contest.tolerance else f"{gap:.2g}, OVER {contest.tolerance:g}"
            peer = f"{contest.peer}, scaled up from {sampled} of the windows"
            verdict = _verdict(theirs / ours, contest.target, assets)
            row(f"`{contest.strategy}`, {shape}", ours, peer, theirs, *verdict, agreement, f"{scaled / ours:.1f}x")

        together, result = _timed_run(panel, ",".join(_SHARING), start)
        gap = max(_gap(_weights(runs[name][1], name), _weights(result, name)) for name in _SHARING)
        assert gap < _ROUNDING, gap
        apart = sum(runs[name][0] for name in _SHARING)
        verdict = _verdict(apart / together, 1.5, assets)
        row(f"`{','.join(_SHARING)}`, {shape}", together, "the same, one by one", apart, *verdict, f"{gap:.2g}", "")


def _daily_returns(assets: int, trades: int, seed: int) -> pd.DataFrame:
    market = backtest.synthetic_market(assets, _MONTHS_BEFORE + trades, seed=seed, churn=0, daily=True)
    rows = market.fine_rows()
    days = pd.DatetimeIndex(np.unique(rows.time).astype("datetime64[D]"))
    return pd.DataFrame(rows["ret"].reshape(assets, -1).T.astype(float), days, market.returns.columns)


def _timed_run(panel: Panel, strategies: str, start: str) -> tuple[float, Result]:
    results = []

    def run(end: str | None = None) -> None:
        results.append(backtest.run(panel, strategies, frequency="daily", start=start, end=end))

    run(end=f"{pd.Period(start) + 1}")  # imports, and loads the compiled kernels
    seconds = measure(run)
    repeats = min(int(_REPEAT_SECONDS / seconds), _MOST_REPEATS)
    return measure(run, repeats) if repeats >= 3 else seconds, results[-1]


def _weights(result: Result, strategy: str) -> pd.DataFrame:
    own = result.weights[result.weights["strategy"] == strategy]
    return own.pivot(index="date", columns="asset", values="weight")


def _timed_peer(contest: Contest, returns: pd.DataFrame, ours: pd.DataFrame) -> tuple[float, float, int, float]:
    """Its seconds on all cores, the same with perfect scaling, the windows timed, and the largest gap in weights."""
    values, found = returns.to_numpy(), {}

    def seconds_a_window(dates: pd.Index, threads: int) -> float:
        ends = dict(zip(dates, returns.index.searchsorted(dates, side="right"), strict=True))
        with threadpool_limits(threads):
            total = measure(
                lambda: found.update(
                    {date: contest.weights_of(values[end - _DAYS : end]) for date, end in ends.items()}
                )
            )
        return total / len(dates)

    contest.weights_of(values[:_DAYS, :20])
    dates = ours.index[:1]
    alone = seconds_a_window(dates, 1)
    if alone < _SAMPLE_SECONDS / 2:
        count = min(int(_SAMPLE_SECONDS / alone), _MOST_SAMPLED, len(ours))
        dates = ours.index[np.linspace(0, len(ours) - 1, count, dtype=int)]
        alone = seconds_a_window(dates, 1)
    spread = min(alone, seconds_a_window(dates, CORES)) if contest.is_blas_bound else alone / CORES
    gap = max(_gap(found[date], ours.loc[date]) for date in found)
    return spread * len(ours), alone / CORES * len(ours), len(dates), gap


def _gap(theirs: ArrayLike, ours: ArrayLike) -> float:
    return float(np.linalg.norm(np.subtract(theirs, ours)) / np.linalg.norm(ours))


def _verdict(ratio: float, target: float, assets: int) -> tuple[str, str]:
    outcome = "met" if ratio >= target else "MISSED"
    return f"{ratio:.1f}x", f"{target:g}x {outcome}" if assets == _TARGETS_AT else ""
