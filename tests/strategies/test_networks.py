from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from backtest import Window, run
from backtest.core.errors import SettingsError
from backtest.simulation.designs import Cell, draw
from backtest.strategies.estimators.deep_factor_models import SPARSE
from backtest.strategies.numerics.kernels import trainer
from backtest.strategies.numerics.networks import Network
from backtest.strategies.numerics.regression import regress_on_factors
from scripts.benchmarks.plain import fit_networks
from tests.helpers import distance, oracle_window


def first_assets(count):
    return Window(oracle_window(50).returns[:, :count], oracle_window(50).factors)


@pytest.mark.parametrize(
    "network",
    [
        Network(epochs=60),
        replace(SPARSE, epochs=40),
        Network(depth=3, width=5, dropout=0.1, patience=3),
        Network(depth=1, epochs=2),
    ],
)
def test_batched_training_equals_a_plain_loop(network):
    window = first_assets(5)
    expected = fit_networks(network, window.returns, window.factors, shared_masks=True)
    assert distance(network.fit([window], "cpu")[0], expected) < 1e-4


@pytest.mark.parametrize("network", [Network(), SPARSE])
def test_a_fit_depends_on_its_own_asset_alone(network, monkeypatch):
    alone = network.fit([first_assets(1)], "cpu")[0]
    together = network.fit([oracle_window(200), first_assets(50)], "cpu")[1]
    monkeypatch.setattr(trainer, "_CPU_TILE_FLOATS", 30_000)
    assert np.array_equal(together[:, :1], alone)
    assert np.array_equal(network.fit([first_assets(23)], "cpu")[0], together[:, :23])


def test_the_gpus_products_give_the_same_fits(monkeypatch):
    expected = replace(SPARSE, epochs=30).fit([first_assets(6)], "cpu")[0]
    monkeypatch.setattr(trainer, "_product", lambda left, right, out: partial(torch.bmm, left, right, out=out))
    assert distance(replace(SPARSE, epochs=30).fit([first_assets(6)], "cpu")[0], expected) < 1e-4


@pytest.mark.parametrize("network", [Network(), SPARSE])
def test_networks_learn_the_first_design_four_times_better_than_ols(network):
    sample = draw(Cell(1, 240, 50, 3), replication=0, seed=0)
    window = Window(sample.returns, sample.factors)
    fits = network.fit([window], "cpu")[0], regress_on_factors(window).fitted
    learned, linear = (((fit - sample.truth) ** 2).mean() for fit in fits)
    assert learned < linear / 4


def test_the_seed_matters():
    fits = [Network().fit([replace(first_assets(3), seed=seed)], "cpu")[0] for seed in (0, 0, 1)]
    assert np.array_equal(fits[0], fits[1])
    assert distance(fits[0], fits[2]) > 0.01


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU is present")
def test_cuda_without_a_gpu_is_a_clear_error(market):
    with pytest.raises(SettingsError, match="--device cpu"):
        run(market, "dnn-fm", device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_agrees_with_the_cpu(market):
    cpu, cuda = (run(market, "dnn-fm,sdnn-fm", device=device, jobs=1).summary["sd"] for device in ("cpu", "cuda"))
    assert list(cuda) == pytest.approx(list(cpu), rel=0.01)
