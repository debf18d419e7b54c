"""The parts of `learned`, against plain forms."""

import numpy as np
import pytest
import torch

from backtest.core.time.spans import MONTH, Span
from backtest.strategies.learned import calibration, model
from backtest.strategies.learned.designs import DESIGNS
from backtest.strategies.learned.forecast import starting_parameters
from backtest.strategies.learned.summary import batched, summarise
from backtest.strategies.learned.universe import universe_of
from backtest.training import loss
from backtest.training.scenes import reinvested
from tests.strategies.windows import market_returns

DAILY = DESIGNS["daily"]


def summary_of(returns):
    return summarise(torch.tensor(returns, dtype=torch.float32), DAILY)


def random_parameters(seed, size):
    generator = torch.Generator().manual_seed(seed)
    start = starting_parameters(DAILY, None, "cpu")
    return {name: one + size * torch.randn(one.shape, generator=generator) for name, one in start.items()}


def test_the_reference_volatility_and_a_view_equal_plain_loops():
    returns = market_returns(200, 5)
    logs = np.log1p(returns)
    usual = np.abs(logs).mean(axis=0)
    total, count, standard = 15 * usual, 15.0, []
    for row in logs:
        standard.append(np.clip(row / (1.35 * total / count), -4, 4))
        total, count = (total + np.abs(row)) * 0.5 ** (1 / 60), (count + 1) * 0.5 ** (1 / 60)
    turbulence = np.square(standard).mean(axis=1)
    weights = 0.5 ** (np.arange(200)[::-1] / 40) / (turbulence + 2 * turbulence.mean())
    weights[:-160] = 0  # beyond four half-lives
    moments = sum(weight * np.outer(row, row) for weight, row in zip(weights, standard, strict=True))
    found = summary_of(returns)
    assert found.volatility.numpy() == pytest.approx(1.35 * total / count, rel=1e-4)
    scale = np.sqrt(moments.diagonal())
    assert found.correlations[0].numpy() == pytest.approx(moments / np.outer(scale, scale), abs=2e-3)
    assert found.spreads[:, 0].numpy() == pytest.approx(scale / np.sqrt(weights.sum()), rel=2e-3)


def test_a_universe_is_cut_from_its_pool():
    pool, chosen = summary_of(market_returns(300, 9)), [1, 4, 8]
    universe = pool.of(torch.tensor(chosen))
    assert torch.equal(universe.correlations, pool.correlations[:, chosen][:, :, chosen])
    assert torch.equal(universe.features, pool.features[chosen])


@pytest.mark.parametrize("seed", range(5))
def test_any_weights_give_a_positive_definite_shape(seed):
    returns = market_returns(30, 60, seed)
    returns[:, 1] = returns[:, 0]
    summary = batched([summary_of(returns)])
    shape = model.shape(random_parameters(seed, 0.3), summary, universe_of(summary, DAILY), DAILY)
    assert torch.linalg.eigvalsh(shape.double()).min() > 0


def test_the_filter_acts_on_eigenvalues():
    matrix = np.corrcoef(market_returns(20, 6).T)
    values, vectors = np.linalg.eigh(matrix)
    found = model._filter(torch.tensor(matrix)[None], torch.tensor(2.0))[0]
    assert found.numpy() == pytest.approx(vectors * (values / (values + 2)) @ vectors.T)


def test_the_loss_and_its_gradient_equal_the_plain_form():
    future = torch.tensor(market_returns(21, 5).T)
    root = torch.tensor(market_returns(9, 5, seed=1) * 100, requires_grad=True)
    shape = root.T @ root
    shape = shape + model._filter(shape[None], torch.tensor(3.0))[0]
    found = loss.risk_and_likelihood(shape[None], future[None], summed=10)[0][0]

    shape = root.T @ root
    shape = shape + shape @ torch.linalg.inv(shape + 3 * torch.eye(5))
    future, precision = future / future.square().mean().sqrt(), torch.linalg.inv(shape)
    earned = precision.sum(0) @ future / precision.sum()
    sums = torch.stack([earned[day : day + 10].sum() for day in range(12)])
    risk = (1 - loss.SUMS_SHARE) * earned.square().mean() + loss.SUMS_SHARE * sums.square().mean() / 10
    likelihood = (torch.trace(future.T @ precision @ future) / future.numel()).log() + torch.logdet(shape) / 5
    expected = risk.log() + loss.LIKELIHOOD_WEIGHT * likelihood
    assert found.item() == pytest.approx(expected.item())
    assert torch.allclose(*(torch.autograd.grad(one, root)[0] for one in (found, expected)), atol=1e-6)


def test_a_jump_is_clipped_in_proportion_to_its_assets_sd():
    shape = torch.diag(torch.tensor([1.0, 100.0]))[None]
    future = torch.tensor([[[1.0, -1, 1, -1, 11], [10, -10, 10, -10, -110]]])  # the mean move is 3 SDs
    assert torch.equal(loss.without_jumps(future, shape), future)
    future[..., -1] *= 21 / 11  # and now 5
    clipped = loss.without_jumps(future, shape)
    assert clipped[0, :, -1].tolist() == pytest.approx([20, -200])
    assert torch.equal(clipped[..., :-1], future[..., :-1])


@pytest.mark.parametrize("seed", range(3))
def test_calibration_sets_both_variances_and_leaves_the_minimum_where_it_was(seed):
    parameters, summary = random_parameters(seed, 0.03), batched([summary_of(market_returns(400, 25, seed))])
    views = universe_of(summary, DAILY)
    shape = model.shape(parameters, summary, views, DAILY).double()
    shape = (shape + shape.mT) / 2
    found = calibration.portfolios(shape, summary, views.context, DAILY)
    wanted = calibration.forecast_variances(parameters, found, DAILY, period="weekly", holding=MONTH)
    matrix = calibration.with_variances(shape, found.variances, wanted)[0].numpy()
    logs = (found.features * parameters["levels"]).sum(-1) + (found.lead_lag * parameters["weekly"]).sum(-1)
    _, least, mean = (found.variances * found.unit * logs.exp())[0].tolist()
    direction = np.linalg.solve(matrix, np.ones(25))
    assert direction / direction.sum() == pytest.approx(found.weights[0].numpy(), abs=1e-8)
    assert (1 / direction.sum(), matrix.mean()) == pytest.approx((least, mean), rel=1e-5)


def test_the_gap_stands_at_its_place_among_the_features():
    summary = batched([summary_of(market_returns(400, 25))])
    views = universe_of(summary, DAILY)
    shape = model.shape(random_parameters(0, 0.03), summary, views, DAILY).double()
    found = calibration.portfolios(shape, summary, views.context, DAILY)
    matrix = shape[0].numpy()
    gap = np.log(1 / np.linalg.inv(matrix).sum() / matrix.mean())
    assert found.features[0, :, calibration.gap_place(DAILY)].tolist() == pytest.approx([gap] * 3, rel=1e-4)


def test_it_stays_a_covariance_when_equal_weights_are_forecast_below_the_minimum():
    shape = torch.tensor(np.cov(market_returns(400, 25).T))[None]
    matrix = calibration.with_variances(shape, calibration.minimum(shape)[1], shape.new_tensor([[1.0, 0.5, 0.1]]))
    assert torch.linalg.eigvalsh(matrix).min() > 0


def test_a_delisted_stock_keeps_its_last_return_and_then_earns_what_the_others_do():
    future = np.array([[-0.3, 0.01, 0.03], [np.nan, 0.02, 0.04]])
    assert reinvested(future) == pytest.approx(np.array([[-0.3, 0.01, 0.03], [0.03, 0.02, 0.04]]))


@pytest.mark.parametrize(
    ("holding", "expected"),
    [("1d", 0.5), ("1w", 0.5), ("1m", 1), ("21d", 1), ("2m", 2), ("3m", 3), ("1y", 3)],
)
def test_the_level_moves_from_a_months_to_a_horizons_and_no_further(holding, expected):
    parameters, summary = starting_parameters(DAILY, None, "cpu"), batched([summary_of(market_returns(300, 5))])
    parameters["held_1w"][:, 0], parameters["held_3m"][:, 0] = np.log(0.5), np.log(3)
    universe = universe_of(summary, DAILY)
    found = calibration.portfolios(model.shape(parameters, summary, universe, DAILY), summary, universe.context, DAILY)
    variances = calibration.forecast_variances(parameters, found, DAILY, period="daily", holding=Span.parse(holding))
    assert (variances / found.variances / found.unit).numpy() == pytest.approx(expected, rel=1e-5)
