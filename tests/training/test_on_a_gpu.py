"""`learned` and `train` on a GPU, against the CPU."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from backtest import run, synthetic_market, train
from backtest.strategies.learned import weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
DAILY = {"frequency": "daily", "window": "1y", "score": True}


@pytest.fixture(scope="module")
def market():
    return synthetic_market(30, 48, seed=1, start="2010-01", daily=True, bars=True)


@pytest.mark.parametrize("jobs", [1, 4])
def test_learned_agrees_with_the_cpu(market, jobs):
    cpu = run(market, "learned", jobs=1, **DAILY).summary
    cuda = run(market, "learned", device="cuda", jobs=jobs, **DAILY).summary
    for measure in ("sd", "turnover", "bias"):
        assert cuda[measure][0] == pytest.approx(cpu[measure][0], rel=1e-3)


def test_threads_may_reach_the_first_factorisation_of_a_process_together():
    script = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from backtest.core.time.spans import MONTH
from backtest.strategies.learned.designs import DESIGNS
from backtest.strategies.learned.forecast import forecast

def one(seed):
    returns = np.random.default_rng(seed).normal(0, 0.01, (300, 20))
    return forecast(returns, DESIGNS["daily"], None, bars=None, period="daily", holding=MONTH, device="cuda")

list(ThreadPoolExecutor(8).map(one, range(8)))
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr


def test_training_agrees_with_the_cpu(market, tmp_path):
    files = [
        train(market, until="2012-12", steps=10, device=one, out=tmp_path / f"{one}.npz") for one in ("cpu", "cuda")
    ]
    cpu, cuda = (weights.load(file).arrays["daily"]["readout"].ravel() for file in files)
    assert np.corrcoef(cpu, cuda)[0, 1] > 0.95
    specs = [f"{file.stem}=learned:model={file}" for file in files]
    sds = run(market, specs, start="2013-01", device="cuda", jobs=4, **DAILY).summary["sd"]
    assert sds[1] == pytest.approx(sds[0], rel=0.02)
