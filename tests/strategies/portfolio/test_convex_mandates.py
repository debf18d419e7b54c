"""Turnover, tracking error, active weights and a target of volatility, against Clarabel and by hand."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from backtest.core.errors import EstimationError, SettingsError
from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.leverage import VolatilityTarget
from backtest.strategies.portfolio.limit_table import TableLimit
from backtest.strategies.portfolio.objectives import OBJECTIVES
from backtest.strategies.portfolio.rules import Rule
from tests.strategies.portfolio.portfolios import (
    annual_sd,
    chosen,
    constraints_of,
    facts_of,
    minimum,
    random_mandate,
    stated_problem,
)

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def least_turnover(options, facts, w, invested=1, also=()):
    """inf if the other limits clash."""
    constraints = constraints_of(Rule.of(**options | {"max_turnover": None}), facts, w, invested=invested)
    return minimum(cp.norm1(w - facts.held) + facts.sold, [*constraints, *also])


def worst_violation(constraints):
    return max(np.max(one.violation()) for one in constraints)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(12))
def test_every_objective_is_exact_under_turnover_tracking_error_and_active_bounds(seed, objective):
    rng = np.random.default_rng(seed)
    facts, options = random_mandate(rng, int(rng.choice([6, 12, 30])))
    options |= {"objective": objective, "trade_penalty": rng.choice([0, 0, 1e-4]) * facts.screen.changes_nothing}
    rule, w = Rule.of(**options), cp.Variable(len(facts.assets))
    least = least_turnover(options, facts, w)
    if least == np.inf:
        with pytest.raises(SettingsError, match="On 2020-01-31"):
            chosen(rule, facts)
        return
    try:
        found = chosen(rule, facts)
    except EstimationError:
        assert objective == "diversification" and stated_problem(rule, facts, facts.matrix, w)[0] is None
        return
    cap = options["max_turnover"]
    assert rule.excess_turnover(found, facts.held, facts.sold) == pytest.approx(max(least - (cap or 9), 0), abs=1e-6)
    is_over = cap is not None and least > cap
    if is_over:  # Clarabel needs some room, and may use it
        rule = Rule.of(**options | {"max_turnover": least + 1e-7})
    if is_over and (options["max_tracking_error"] or objective == "risk-parity"):  # there, room of e gains sqrt(e)
        w.value = found
        assert worst_violation(constraints_of(rule, facts, w)) < 1e-6
        return
    cost, constraints = stated_problem(rule, facts, facts.matrix, w)
    if objective == "mean-variance":
        signal = facts.values["momentum"][facts.screen.group >= 0]
        reached = facts.values["momentum"] @ w.value
        if abs(reached - np.sort(signal)[-max(1, len(signal) // 5) :].mean()) > 1e-8:
            # The target is out of reach, and only one portfolio comes nearest to it.
            assert facts.values["momentum"] @ found == pytest.approx(reached, abs=1e-7)
            w.value = found
            assert worst_violation(constraints[:-1]) < 1e-8
            return
    cost += 1000 * rule.trade_penalty * cp.norm1(w - facts.held)
    best = minimum(cost, constraints)
    w.value = found
    assert worst_violation(constraints) < 1e-7
    assert cost.value <= best + 1e-4 * best + 2e-6


@pytest.mark.parametrize("seed", range(25))
def test_a_target_invests_the_most_that_its_risk_and_the_limits_allow(seed):
    rng = np.random.default_rng(seed)
    facts, options = random_mandate(rng, 12)
    target = VolatilityTarget(rng.choice([0.03, 0.08, 0.15]), rng.choice([1, 1.5]))
    rule, w, invested = Rule.of(**options, target=target), cp.Variable(12), cp.Variable()
    bounded = [invested >= 1e-3, invested <= target.max_leverage]
    least = least_turnover(options, facts, w, invested, bounded)
    if least == np.inf:
        with pytest.raises(SettingsError, match="sum to at most"):
            chosen(rule, facts)
        return
    found = chosen(rule, facts)
    cap = options["max_turnover"]
    assert rule.excess_turnover(found, facts.held, facts.sold) == pytest.approx(max(least - (cap or 9), 0), abs=1e-5)
    if cap and least > cap:
        return
    constraints, sd = [*constraints_of(rule, facts, w, invested=invested), *bounded], annual_sd(facts, facts.matrix, w)
    calmest = minimum(sd, constraints)
    most = -minimum(-invested, [*constraints, sd <= target.sd])
    w.value, invested.value = found, found.sum()
    assert worst_violation(constraints) < 1e-8
    if calmest > target.sd:
        assert sd.value == pytest.approx(calmest, rel=1e-5)
    else:
        assert found.sum() == pytest.approx(most, abs=1e-5)
        assert sd.value <= target.sd + 1e-9


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_without_binding_limits_a_target_only_scales_the_portfolio(objective):
    facts, _ = random_mandate(np.random.default_rng(2), 12)
    whole, variance = Rule.of(objective=objective, long_only=True).choose(facts.covariance, facts)
    sd = (12 * variance) ** 0.5
    for share, leverage, expected in ((0.5, 1, 0.5), (1.2, 1.5, 1.2), (2, 1.5, 1.5)):
        rule = Rule.of(objective=objective, long_only=True, target=VolatilityTarget(share * sd, leverage))
        assert rule.choose(facts.covariance, facts)[0] == pytest.approx(expected * whole, abs=1e-8)


def test_forced_sales_come_first_and_the_least_excess_is_counted():
    rule, covariance, facts = Rule.of(max_turnover=0.2), Dense(np.eye(3)), facts_of(3)
    assert rule.choose(covariance, facts)[0] == pytest.approx([1 / 3] * 3)  # the first purchase is free
    for held, sold, expected, excess in [
        ([0.8, 0.2, 0], 0, [0.7, 0.2, 0.1], 0),
        ([0.75, 0.2, 0], 0.05, [0.7, 0.2, 0.1], 0),  # the sale and its reinvestment use half of the cap
        ([0.5, 0.2, 0], 0.3, [0.5, 0.25, 0.25], 0.4),
    ]:
        weights, _ = rule.choose(covariance, facts, held=np.array(held), sold=sold)
        assert weights == pytest.approx(expected)
        assert rule.excess_turnover(weights, np.array(held), sold) == pytest.approx(excess)


def test_strategies_that_give_weights_keep_within_turnover_but_have_no_risk_to_limit():
    rule = Rule.of(max_turnover=0.2, max_tracking_error=0.001, target=VolatilityTarget(0.01))
    weights, _ = rule.choose(np.full(3, 1 / 3), facts_of(3), held=np.array([0.8, 0.2, 0]))
    assert weights == pytest.approx([0.7, 0.2, 0.1])


def test_a_given_benchmark_stands_in_for_caps():
    facts = facts_of(3, **{"--benchmark": [0.7, 0.3, 0]}, mcap=[1, 1, 1])
    active = (TableLimit("asset", "*", -0.1, 0.1, is_active=True),)
    for options, expected in [
        ({"objective": "tracking-error"}, [0.7, 0.3, 0]),
        ({"limits": active}, [0.6, 0.3, 0.1]),
    ]:
        assert Rule.of(**options, benchmark=object()).choose(Dense(np.eye(3)), facts)[0] == pytest.approx(expected)


def test_a_cap_on_tracking_error_that_cannot_be_met_is_named():
    rule = Rule.of(long_only=True, max_weight=0.5, max_tracking_error=0.01, max_turnover=0.1)
    with pytest.raises(SettingsError, match=r"1: --max-weight 0.5; --max-tracking-error 0.01\. Loosen"):
        rule.choose(Dense(np.eye(3) / 100), facts_of(3, mcap=[8, 1, 1]), held=np.array([0.4, 0.3, 0.3]))


def test_a_hidden_assets_minimum_counts_toward_the_leverage():
    rule = Rule.of(target=VolatilityTarget(1.0, 1.2), limits=(TableLimit("asset", "A2", 0.1, None),))
    weights, _ = rule.choose(Dense(np.eye(2) / 1000), facts_of(3, [0, 1, -1]))
    assert weights == pytest.approx([0.55, 0.55, 0.1])


@pytest.mark.parametrize("per_year", [12, 52, 252])
def test_a_trade_penalty_is_in_monthly_variance_at_every_frequency(per_year):
    monthly = np.eye(2) / 100
    facts = replace(facts_of(2), per_year=per_year)
    weights, _ = Rule.of(trade_penalty=0.002).choose(Dense(monthly * 12 / per_year), facts, held=np.array([1.0, 0]))
    assert weights == pytest.approx([0.6, 0.4])  # where 0.01 (4w - 2) = 2 x 0.002
