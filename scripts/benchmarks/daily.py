"""The daily protocol: windows of 1,260 days, and a trade each month.

We run the whole backtest on all cores. A peer is handed a sample of our screened windows and only finds weights, and
its time is scaled up. A loop of NumPy calls gets the cores through its BLAS, if that helps it. The others could be
spread over processes, so their time on one core is divided by the number of cores. The last column grants every peer
that perfect scaling.
"""

import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import backtest
from backtest import Window
from backtest.core.arrays import Floats
from backtest.core.factor_names import MARKET
from backtest.strategies.estimators.combined.auto import members_for
from backtest.strategies.registry import DataAtHand
from scripts.benchmarks import daily_peers
from scripts.benchmarks.agreement import gap_between, weights_by_date
from scripts.benchmarks.harness import CORES, heading, measure, measure_briefly, new_path, row
from scripts.benchmarks.markets import Market, Source, daily_market

_TRADES = {500: 192, 100: 192, 2000: 24}  # by J
_SAMPLE_SECONDS = 1.5
_MOST_SAMPLED = 12
_ROUNDING = 1e-6
_SHARING = ("lw", "oas", "lw-market", "nl-lw", "sf-nl-lw")
_RECORD_MONTHS = 36
_OWN_ASSETS = 500
_OWN_TRADES = 60
_LIMITS = [0.02, 0.03, 0.04, 0.05, 0.1]  # on one weight


_Inputs = tuple[Floats, ...]  # a peer's arguments


class Contest(NamedTuple):
    strategy: str
    peer: str
    weights_of: Callable[..., Floats]  # of a window's returns and, if it `reads_market`, the market's
    target: float
    tolerance: float  # on the length of the gap between the weights, over the length of ours
    is_blas_bound: bool = False
    most_assets: int = max(_TRADES)
    reads_market: bool = False


_CONTESTS = (
    # Both divide by n where we divide by n - 1.
    Contest("lw", "skfolio", daily_peers.skfolio, 50, 5e-3),
    Contest("lw", "scikit-learn and NumPy", daily_peers.scikit_learn, 3, 5e-3, is_blas_bound=True),
    Contest("nl-lw", "plain NumPy", daily_peers.nonlinear, 2, 1e-3, is_blas_bound=True),
    Contest("sf-nl-lw", "plain NumPy", daily_peers.single_factor_nonlinear, 2, 1e-3, is_blas_bound=True),
    # Some GARCH likelihoods have two peaks, and on about one asset in ten the optimisers climb different ones.
    Contest("dcc-nl", "`arch` and NumPy", daily_peers.dcc, 50, 0.1),
    Contest(
        "afm1-dcc-nl", "`arch` and NumPy", daily_peers.market_plus_dcc, 50, 0.1, most_assets=500, reads_market=True
    ),
)


def protocol(folder: Path, source: Source) -> None:
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target", "Gap in weights", "Ratio if the peer scaled")
    for assets, trades in _TRADES.items():
        market = daily_market(source, assets, trades, folder)
        if market is None:
            continue
        contests = [contest for contest in _CONTESTS if assets <= contest.most_assets]
        names = dict.fromkeys([*(contest.strategy for contest in contests), *_SHARING])
        runs = {name: market.timed(name) for name in names}
        shape = f"J = {assets:,}, {trades} trades"
        for contest in contests:
            ours, result = runs[contest.strategy]
            peer = _timed_peer(contest, market, weights_by_date(result, contest.strategy))
            agreement = f"{peer.gap:.2g}" + ("" if peer.gap < contest.tolerance else f", OVER {contest.tolerance:g}")
            name = f"{contest.peer}, scaled up from {peer.sampled} of the windows"
            verdict = _verdict(peer.seconds / ours, contest.target if assets == 500 else 2)
            job = f"`{contest.strategy}`, {shape}"
            row(job, ours, name, peer.seconds, *verdict, agreement, f"{peer.seconds_if_scaled / ours:.1f}x")

        together, result = market.timed(",".join(_SHARING))
        gap = max(gap_between(weights_by_date(runs[name][1], name), weights_by_date(result, name)) for name in _SHARING)
        assert gap < _ROUNDING, gap
        apart = sum(runs[name][0] for name in _SHARING)
        verdict = _verdict(apart / together, 1.5)
        row(f"`{','.join(_SHARING)}`, {shape}", together, "the same, one by one", apart, *verdict, f"{gap:.2g}", "")


def own_costs(folder: Path, source: Source) -> None:
    """What our dearer strategies cost beside our cheaper ones."""
    market = daily_market(source, _OWN_ASSETS, _OWN_TRADES + _RECORD_MONTHS, folder)
    market.options["start"] = f"{pd.Period(market.options['start']) + _RECORD_MONTHS}"
    members = members_for(DataAtHand(frequency="daily", has_daily=True))
    learned = market.timed("learned")[0]
    with_bars = "with bars" if market.panel.has_bars else "without bars"
    auto = market.timed("auto")[0]
    pairs = [
        ("`average-oracle:window=252d`", market.timed("average-oracle:window=252d")[0], "nl-lw", 2),
        (f"`learned` {with_bars}", learned, "dcc-nl", 1.5),
        ("`auto`", auto, members, 1.15),
    ]
    heading(f"J = {_OWN_ASSETS}, {_OWN_TRADES} trades", "Seconds", "Beside", "Seconds", "Ratio", "At most")
    for job, seconds, other, most in pairs:
        _beside(job, seconds, f"`{other}`", market.timed(other)[0], most)
    record_starts = f"{pd.Period(market.options['start']) - _RECORD_MONTHS}"
    _beside(
        "`auto`",
        auto,
        "the same, also over the years of its record",
        market.timed(members, start=record_starts)[0],
        1.15,
    )
    _grid_beside_one_cell(market, folder)


def _grid_beside_one_cell(market: Market, folder: Path) -> None:
    """Both sides start with no saved work. They read the store, run, save and compare, and draw no figure."""
    store = market.panel.folder
    strategies = ["learned", "ew"]
    settings = "\n".join(f"{name} = {json.dumps(value)}" for name, value in market.options.items())
    file = folder / "grid.toml"
    file.write_text(
        f"[run]\nstrategies = {json.dumps(strategies)}\n{settings}\n"
        f"[grid]\nmax_weight = {_LIMITS}\n[report]\nformats = []\n"
    )

    def one_cell() -> None:
        limit = statistics.median(_LIMITS)
        result = backtest.run(store, strategies, out=new_path(folder), figure=False, max_weight=limit, **market.options)
        backtest.compare(result)

    one_cell()  # imports, and loads the solver
    one = measure_briefly(one_cell)
    five = measure_briefly(lambda: backtest.study(file, new_path(folder), store=store))
    _beside("A grid of five limits for `learned`", five, "`run` and `compare` of the middle one", one, 1.5)


def _beside(job: str, seconds: float, other: str, other_seconds: float, most: float) -> None:
    ratio = seconds / other_seconds
    row(job, seconds, other, other_seconds, f"{ratio:.2f}x", f"{most:g}x {'met' if ratio <= most else 'MISSED'}")


class _PeerTime(NamedTuple):
    seconds: float
    seconds_if_scaled: float
    sampled: int
    gap: float  # the largest, in weights


def _timed_peer(contest: Contest, market: Market, ours: pd.DataFrame) -> _PeerTime:
    window, gap = _window_and_gap(contest, market, ours, ours.index[0])
    windows = [window]
    gaps = [gap]
    alone = _seconds_a_window(contest, windows, 1)
    count = min(int(_SAMPLE_SECONDS / alone), _MOST_SAMPLED)
    if count > 1:
        for date in ours.index[np.linspace(0, len(ours) - 2, count, dtype=int)[1:]]:
            window, gap = _window_and_gap(contest, market, ours, date)
            windows.append(window)
            gaps.append(gap)
        alone = _seconds_a_window(contest, windows, 1)
    spread = min(alone, _seconds_a_window(contest, windows, CORES)) if contest.is_blas_bound else alone / CORES
    return _PeerTime(spread * len(ours), alone / CORES * len(ours), len(windows), max(gaps))


_SEEN: dict[str, tuple[_Inputs, Floats]] = {}  # by date: what the peer was given, and its weights


def _window_and_gap(contest: Contest, market: Market, ours: pd.DataFrame, date: pd.Timestamp) -> tuple[_Inputs, float]:
    """The peer runs as a plug-in, so that its weights reach the assets through our screens."""
    _SEEN.clear()
    month = f"{date + pd.offsets.MonthBegin():%Y-%m}"
    uses = ("factors",) if contest.reads_market else ()
    peer = backtest.estimator("peer", gives="weights", uses=uses)(partial(_peer_weights, contest))
    theirs = weights_by_date(market.run({"peer": peer}, start=month, end=month, jobs=1), "peer").iloc[0]
    inputs, _ = _SEEN[min(_SEEN)]
    return inputs, gap_between(theirs.reindex(ours.columns, fill_value=0), ours.loc[date])


def _peer_weights(contest: Contest, window: Window) -> Floats:
    if window.date not in _SEEN:
        returns = np.array(window.returns, order="C")
        inputs = (returns, _market_of(window)) if contest.reads_market else (returns,)
        _SEEN[window.date] = inputs, contest.weights_of(*inputs)
    weights = _SEEN[window.date][1]
    return weights / weights.sum()


def _market_of(window: Window) -> Floats:
    """As `afm1-dcc-nl` defines it."""
    if window.factors is not None and MARKET in window.factor_names:
        return window.factors[:, window.factor_names.index(MARKET)]
    return window.returns.mean(axis=1)


def _seconds_a_window(contest: Contest, windows: list[_Inputs], threads: int) -> float:
    with threadpool_limits(threads):
        return measure(lambda: [contest.weights_of(*inputs) for inputs in windows]) / len(windows)


def _verdict(ratio: float, target: float) -> tuple[str, str]:
    return f"{ratio:.1f}x", f"{target:g}x {'met' if ratio >= target else 'MISSED'}"
