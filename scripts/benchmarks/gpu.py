"""python -m scripts.benchmarks.gpu times `--device cuda` against two cores of the same machine."""

import tempfile
from pathlib import Path

import numpy as np

import backtest
from backtest import Window
from backtest.strategies.estimators.factors.deep_factor_models import SPARSE
from backtest.strategies.networks.network import Network
from scripts.benchmarks.harness import CORES, heading, measure, row, versus
from scripts.benchmarks.markets import Source, daily_market

_WINDOW = 120


def networks() -> None:
    """Every window of the paper's sample, at J = 200."""
    panel = backtest.synthetic_market(200, 431, churn=0)
    returns = panel.returns.to_numpy()
    factors = panel.factors.to_numpy()[:, :3]
    windows = [Window(returns[end - _WINDOW : end], factors[end - _WINDOW : end]) for end in range(_WINDOW, 432)]
    heading("Training on the GPU", "Seconds")
    for name, network in (("dnn-fm", Network()), ("sdnn-fm", SPARSE)):
        on_gpu = network.fit(windows[:1], "cuda")[0]
        assert np.median(np.abs(on_gpu - network.fit(windows[:1], "cpu")[0])) < 1e-5, name
        row(f"`{name}`", measure(lambda: network.fit(windows, "cuda"), 3))


def learned(folder: Path) -> None:
    market = daily_market(Source(0, None, None), 1000, 48, folder)
    heading("Job", "GPU, s", "Peer", "Peer, s", "Ratio", "Target")
    on_cpu, expected = market.timed("learned", jobs=2)
    for jobs in (2, CORES):
        on_gpu, found = market.timed("learned", device="cuda", jobs=jobs)
        assert np.isclose(found.summary["sd"][0], expected.summary["sd"][0], rtol=1e-3)
        versus(f"`learned`, J = 1,000, {jobs} jobs", on_gpu, "two jobs on the CPU", on_cpu, 5)


if __name__ == "__main__":
    networks()
    with tempfile.TemporaryDirectory() as scratch:
        learned(Path(scratch))
