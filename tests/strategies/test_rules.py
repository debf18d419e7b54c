import cvxpy as cp
import numpy as np
import pytest

from backtest import run
from backtest.core.errors import SettingsError
from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.rules import Rule, minimum_variance
from tests.helpers import oracle


@pytest.mark.parametrize("assets", [50, 200])
@pytest.mark.parametrize(
    ("rule", "name", "tolerance"),
    [
        (Rule(long_only=True), "w_longonly", 1e-6),
        (Rule(gross=1), "w_longonly", 1e-6),
        (Rule(gross=1.6), "w_gross1.6", 1e-5),
    ],
)
def test_limits_match_oracle(assets, rule, name, tolerance):
    weights = rule.optimise(oracle(assets, "lw_identity"), np.ones(assets, int))
    assert np.abs(weights - oracle(assets, name)).sum() < tolerance


def test_gmv_has_no_hidden_bounds():
    weights, _ = minimum_variance(Dense(np.array([[1.0, 1.56], [1.56, 3.12]])), 2)
    assert weights == pytest.approx([1.56, -0.56])


@pytest.mark.parametrize("seed", range(150))
def test_any_mix_of_limits_and_costs_is_solved_exactly(seed):
    rng = np.random.default_rng(seed)
    assets = int(rng.choice([2, 3, 10, 20, 40]))
    loadings = rng.normal(1, 0.5, (assets, 2))
    matrix = (loadings @ loadings.T + np.diag(rng.uniform(0.05, 2, assets))) / 1000
    rule = Rule(
        long_only=rng.random() < 0.25,
        max_weight=rng.choice([None, 1 / assets, 2 / assets, min(1, 3 / assets)]),
        gross=rng.choice([None, 1.2, 1.6, 2.0]),
        trade_penalty=rng.choice([0, 1e-5, 2e-4, 1.0]),
    )
    held = rng.normal(1 / assets, 1 / assets, assets) * (rng.random(assets) < 0.8)
    held = held / held.sum() if seed % 2 and held.sum() > 0.3 else held
    found = rule.optimise(matrix, np.ones(assets, int), held if seed % 3 else None, held)

    w = cp.Variable(assets)
    cost = 1000 * (cp.quad_form(w, matrix) + rule.trade_penalty * cp.norm1(w - held))
    limits = [cp.sum(w) == 1, cp.norm1(w) <= (rule.gross or 1e3), cp.abs(w) <= (rule.max_weight or 1e3)]
    best = cp.Problem(cp.Minimize(cost), limits + [w >= 0] * rule.long_only).solve(cp.CLARABEL)
    w.value = found
    assert found.sum() == pytest.approx(1, abs=1e-10)
    assert rule.allows(found * (1 - 1e-10), np.ones(assets, int))
    assert cost.value <= best + 1e-6 * (1 + best)


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"gross": 0.9}, "at least 1"),
        ({"max_weight": 0.05, "top": 10}, "1/10"),
        ({"max_weight": 0.01}, "infeasible"),
        ({"max_weight": -1}, "positive"),
    ],
)
def test_infeasible_limits_are_refused(market, limits, message):
    with pytest.raises(SettingsError, match=message):
        run(market, "lw", **limits)
