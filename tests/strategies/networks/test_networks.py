from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from backtest import Window, run
from backtest.core.errors import SettingsError
from backtest.simulation.designs import Cell, draw
from backtest.strategies.estimators.factors.deep_factor_models import SPARSE
from backtest.strategies.networks import batches, passes, trainer
from backtest.strategies.networks.network import Network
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
    monkeypatch.setattr(batches, "_CPU_PACE", trainer.Pace(batch_floats=60_000, tile_floats=30_000, stride=1))
    assert np.array_equal(together[:, :1], alone)
    assert np.array_equal(network.fit([first_assets(23)], "cpu")[0], together[:, :23])


def long_window(periods, assets, seed=0, factors=3):
    sample = draw(Cell(1, periods, 12, factors), replication=0, seed=0)
    return Window(sample.returns[:, :assets], sample.factors, seed=seed)


@pytest.mark.parametrize(
    ("network", "periods", "factors"),
    [
        (Network(epochs=40), 1260, 3),
        (replace(SPARSE, epochs=20), 320, 1),
        (Network(depth=3, width=5, dropout=0.1, patience=3, epochs=30, validation=0.5), 257, 7),
        (Network(depth=1, width=1, epochs=9), 252, 2),
    ],
)
def test_long_windows_train_as_a_plain_loop_does(network, periods, factors, monkeypatch):
    monkeypatch.delattr(passes.Passes, "steps")
    window = long_window(periods, 3, factors=factors)
    expected = fit_networks(network, window.returns, window.factors, shared_masks=True)
    assert distance(network.fit([window], "cpu")[0], expected) < 1e-4


def test_a_long_fit_depends_on_its_own_asset_and_seed_alone():
    network = replace(SPARSE, patience=2)
    together = network.fit([long_window(300, 12, seed) for seed in (0, 1, 2)], "cpu")
    for seed, assets in ((1, 1), (2, 7)):
        assert np.array_equal(network.fit([long_window(300, assets, seed)], "cpu")[0], together[seed][:, :assets])


def assert_same(first, second):
    for name in ("fitted", "epoch", "l1"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.mark.parametrize("network", [Network(patience=2), replace(SPARSE, patience=3, epochs=29)])
def test_the_gpus_pace_gives_the_same_networks_with_few_looks_at_them(network, monkeypatch):
    (expected,), looks, retire = network.train([first_assets(50)], "cpu"), [], trainer.NetworkBatch._retire
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (10**9, 10**9))
    monkeypatch.setattr(batches, "_CPU_PACE", batches._pace("cuda"))
    monkeypatch.setattr(trainer.NetworkBatch, "_retire", lambda *given: looks.append(retire(*given)))
    assert_same(network.train([first_assets(50)], "cpu")[0], expected)
    assert len(looks) <= (expected.epoch.max() + network.patience) / 8 + 2


@pytest.mark.parametrize("network", [Network(epochs=30), replace(SPARSE, epochs=30)])
def test_windows_with_their_own_seeds_train_in_one_batch(network, monkeypatch):
    windows = [replace(first_assets(count), seed=seed) for count, seed in ((7, 5), (3, 2), (9, 5), (4, 11))]
    apart, made = [network.train([window], "cpu")[0] for window in windows], []
    monkeypatch.setattr(batches, "NetworkBatch", lambda *given: made.append(given) or trainer.NetworkBatch(*given))
    for together, alone in zip(network.train(windows, "cpu"), apart, strict=True):
        assert_same(together, alone)
    assert len(made) == 1


def test_a_trained_network_predicts_its_own_fitted_values():
    window = first_assets(9)
    (trained,) = SPARSE.train([window], "cpu")
    np.testing.assert_allclose(trained.predict(window.factors[5:40]), trained.fitted[5:40], atol=1e-6)
    assert np.array_equal(trained.fitted, trained.fitted.astype(np.float32))


def test_the_reported_epoch_and_strength_reproduce_the_fit():
    (trained,) = SPARSE.train([first_assets(8)], "cpu")
    assert len(set(trained.l1)) > 1
    for asset, (epoch, l1) in enumerate(zip(trained.epoch.tolist(), trained.l1, strict=True)):
        exact, short = (replace(SPARSE, epochs=steps, l1=(l1,)) for steps in (epoch, epoch - 1))
        assert np.array_equal(exact.fit([first_assets(8)], "cpu")[0][:, asset], trained.fitted[:, asset])
        assert not np.array_equal(short.fit([first_assets(8)], "cpu")[0][:, asset], trained.fitted[:, asset])


def test_the_gpus_products_give_the_same_fits(monkeypatch):
    expected = replace(SPARSE, epochs=30).fit([first_assets(6)], "cpu")[0]
    monkeypatch.setattr(passes, "_product", lambda left, right, out: partial(torch.bmm, left, right, out=out))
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
