"""Every objective under random limits and costs, against an interior-point solver."""

from dataclasses import replace

import cvxpy as cp
import daqp
import numpy as np
import pytest

from backtest.core.errors import EstimationError, SettingsError
from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.limit_table import TableLimit
from backtest.strategies.portfolio.objectives import OBJECTIVES
from backtest.strategies.portfolio.rules import Rule
from tests.strategies.portfolio.portfolios import constraints_of, facts_of, minimum, random_covariance, stated_problem


def random_problem(rng, objective):
    assets = int(rng.choice([6, 12, 30, 60]))
    group = np.arange(assets)
    if rng.random() < 0.3:  # the last asset is hidden, and the one before it is a copy of the first
        group[-2:] = 0, -1
    facts = facts_of(
        assets,
        group,
        costs=[1, *rng.uniform(0, 3, assets - 3), 1, 1],
        sector=rng.permutation([f"S{index % 3}" for index in range(assets)]).tolist(),
        country=rng.permutation([f"C{index % 4}" for index in range(assets)]).tolist(),
        beta=rng.normal(1, 0.4, assets),
        momentum=rng.normal(0.01, 0.02, assets),
        mcap=rng.lognormal(22, 1, assets),
    )
    menu = [
        TableLimit("sector", "*", None, 0.4),
        TableLimit("sector", "*", 1 / 3, 1 / 3),  # redundant, given that weights sum to 1
        TableLimit("sector", "S0", 0.3, None),
        TableLimit("country", "C1", None, 0),
        TableLimit("country", "*", 0.1, 0.35),
        TableLimit("beta", "", 0.95, 1.05),
        TableLimit("mcap", "", 6e9, None),
        TableLimit("asset", "A1", 0.1, 0.2),
        TableLimit("asset", "A0", None, 0.02),
        TableLimit("asset", "*", -0.02, 0.3),
    ]
    rule = Rule.of(
        long_only=bool(rng.random() < 0.4),
        max_weight=rng.choice([None, None, 2 / assets, 4 / assets]),
        gross=rng.choice([None, None, 1.2, 1.6]),
        trade_penalty=rng.choice([0, 0, 1e-5, 2e-4, 0.1]),
        objective=objective,
        limits=tuple(limit for limit in menu if rng.random() < 0.22),
    )
    return rule, facts, random_covariance(rng, len(facts.screen.shown))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", [*range(30), 395])
def test_any_objective_under_any_limits_is_solved_exactly(seed, objective):
    rng = np.random.default_rng(seed)
    rule, facts, matrix = random_problem(rng, objective)
    assets, screen = len(facts.assets), facts.screen
    w = cp.Variable(assets)
    scaled = replace(facts, values={**facts.values, "mcap": facts.values["mcap"] / 1e9})
    in_billions = replace(rule, limits=tuple(replace(one, min=6) if one.on == "mcap" else one for one in rule.limits))
    if minimum(0, constraints_of(in_billions, scaled, w)) == np.inf:
        with pytest.raises(SettingsError, match="On 2020-01-31"):
            rule.choose(Dense(matrix), facts)
        return
    cost, constraints = stated_problem(in_billions, scaled, matrix, w)
    if cost is None:
        with pytest.raises(EstimationError, match="no maximum"):
            rule.choose(Dense(matrix), facts)
        return

    # Holdings are either arbitrary, or last month's optimum, which sits on the same limits.
    held = screen.spread(rng.normal(1, 1, len(matrix)) * (rng.random(len(matrix)) < 0.8) / len(matrix))
    if seed % 2:
        held, _ = replace(rule, objective="variance", signal=None).choose(Dense(matrix + matrix[::-1, ::-1]), facts)
    found, variance = rule.choose(Dense(matrix), facts, held=held)
    cost += 1000 * rule.trade_penalty * cp.norm1(cp.multiply(facts.costs * (screen.group >= 0), w - held))
    best = minimum(cost, constraints)
    expected, w.value = w.value, found
    assert max(np.max(one.violation()) for one in constraints) < 1e-7
    assert cost.value <= best + 2e-6 * (1 + best)
    if objective == "risk-parity" and not rule.trade_penalty:
        assert found == pytest.approx(expected, abs=1e-4)
    assert variance == pytest.approx(screen.gather(found) @ matrix @ screen.gather(found))

    cold, warm = (rule.choose(Dense(matrix), facts, warm=start)[0] for start in (None, held))
    assert warm == pytest.approx(cold, abs=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_given_weights_move_to_the_nearest_allowed(seed):
    rng = np.random.default_rng(seed)
    facts = facts_of(12, [*range(10), 0, -1], sector=list("xyz") * 4)
    rule = Rule.of(max_weight=0.15, gross=1.1, limits=(TableLimit("sector", "*", 0.25, 0.4),))
    given = rng.dirichlet(np.ones(10)) * 1.5 - 0.05
    w = cp.Variable(12)
    minimum(cp.sum_squares(w - facts.screen.spread(given)), constraints_of(rule, facts, w))
    assert rule.choose(given, facts)[0] == pytest.approx(w.value, abs=1e-5)


@pytest.mark.parametrize("options", [{"max_weight": 0.04}, {"max_weight": 0.06, "gross": 2.5}])
def test_many_free_weights_are_solved_exactly_by_watching_few_bounds(options, monkeypatch):
    facts = facts_of(150, sector=list("xyz") * 50)
    matrix = random_covariance(np.random.default_rng(0), 150)
    rule = Rule.of(limits=(TableLimit("sector", "x", None, 0.1),), **options)
    sizes, solve = [], daqp.solve
    monkeypatch.setattr(daqp, "solve", lambda *given, **more: sizes.append(len(given[0])) or solve(*given, **more))
    found, _ = rule.choose(Dense(matrix), facts, warm=Rule.of(**options).choose(Dense(matrix), facts)[0])
    w = cp.Variable(150)
    minimum(cp.quad_form(w, 1e5 * matrix), constraints_of(rule, facts, w))
    assert found == pytest.approx(w.value, abs=1e-6)
    assert max(sizes) < 120
