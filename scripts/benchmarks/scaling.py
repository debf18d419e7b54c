"""More cores, and longer windows."""

import time
from pathlib import Path

import numpy as np

from backtest import Window
from backtest.core.arrays import Floats
from backtest.execution.pool import execute, one_thread
from backtest.strategies.networks.network import Network
from scripts.benchmarks import plain
from scripts.benchmarks.harness import heading, measure, versus

_FEW_JOBS, _MANY_JOBS = 2, 16
_TASKS, _MEAN_SECONDS = (600, 1000), 0.1  # on two cores, 30 s, and the 50 s that the paper's two networks take
_SHARED_BYTES = 10_000_000
_DAYS, _FACTORS = 1260, 3
_SAMPLE = 40  # networks that the loop trains
_SAME_FIT = 1e-3  # in the asset's SDs
_SAME_SHARE = 0.9  # rounding can move a close call on when to stop, and so a whole fit


def cores(folder: Path, seed: int) -> None:
    """Tasks that sleep need no core of their own, so any machine shows what starting and feeding workers costs."""

    def job(naps: list[float], jobs: int) -> None:
        results = execute(lambda shared, nap: time.sleep(nap) or nap, bytes(_SHARED_BYTES), naps, jobs)
        assert dict(results) == dict(enumerate(naps))

    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target")
    for tasks in _TASKS:
        naps = np.random.default_rng(seed).exponential(_MEAN_SECONDS, tasks).tolist()
        few, many = (measure(lambda: job(naps, jobs)) for jobs in (_FEW_JOBS, _MANY_JOBS))
        name = f"{tasks:,} uneven tasks that sleep, {_MANY_JOBS} jobs, start-up included"
        versus(name, many, f"{_FEW_JOBS} jobs", few, 6)


def daily_networks(folder: Path, seed: int) -> None:
    import torch

    torch.set_num_threads(1)
    network, rng = Network(), np.random.default_rng(seed)
    heading("Job", "Ours, s", "Peer", "Peer, s", "Ratio", "Target")
    for assets in (100, 500, 2000):
        factors = 0.01 * rng.standard_t(5, (_DAYS, _FACTORS))
        noise = 0.015 * rng.standard_t(5, (_DAYS, assets))
        window = Window(factors @ rng.normal([[1], [0], [0]], 0.4, (_FACTORS, assets)) + noise, factors)
        sample, theirs = window.returns[:, :_SAMPLE], []
        with one_thread():
            ours = network.fit([window], "cpu")[0]  # imports and compiles, untimed on both sides
            plain.fit_networks(network, sample[:, :1], factors)
            seconds = measure(lambda: network.fit([window], "cpu"), 3)
            loop = measure(lambda: theirs.append(plain.fit_networks(network, sample, factors)))
        same = _same_fits(ours[:, :_SAMPLE], theirs[0], sample)
        assert same >= _SAME_SHARE * _SAMPLE, f"only {same} of {_SAMPLE} fits agree"
        job = f"`dnn-fm` networks, {_DAYS:,} days, J = {assets:,}, one core"
        versus(job, seconds, f"`torch.nn` loop, scaled up from {_SAMPLE} ({same} the same)", loop * assets / _SAMPLE, 8)


def _same_fits(ours: Floats, theirs: Floats, returns: Floats) -> int:
    return int((np.abs(ours - theirs).max(axis=0) < _SAME_FIT * returns.std(axis=0)).sum())
