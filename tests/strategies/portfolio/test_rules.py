"""Objectives, against oracles and cases worked by hand."""

import numpy as np
import pytest

from backtest import run
from backtest.core.errors import DataError, EstimationError, SettingsError
from backtest.strategies.covariance import Dense, Factored
from backtest.strategies.portfolio.limit_table import TableLimit
from backtest.strategies.portfolio.objectives import OBJECTIVES
from backtest.strategies.portfolio.risk import minimum_variance, risk_shares
from backtest.strategies.portfolio.rules import Rule
from backtest.strategies.portfolio.solver.qp import ActiveSet
from tests.helpers import oracle
from tests.strategies.portfolio.portfolios import facts_of, random_covariance


def weights_of(rule, variances, facts=None, **given):
    """For uncorrelated assets."""
    return rule.choose(Dense(np.diag(variances).astype(float)), facts or facts_of(len(variances)), **given)[0]


@pytest.mark.parametrize("assets", [50, 200])
@pytest.mark.parametrize(
    ("rule", "name", "tolerance"),
    [
        (Rule.of(long_only=True), "w_longonly", 1e-6),
        (Rule.of(gross=1), "w_longonly", 1e-6),
        (Rule.of(gross=1.6), "w_gross1.6", 1e-5),
    ],
)
def test_limits_match_oracle(assets, rule, name, tolerance):
    weights, _ = rule.choose(Dense(oracle(assets, "lw_identity")), facts_of(assets))
    assert np.abs(weights - oracle(assets, name)).sum() < tolerance


def test_gmv_has_no_hidden_bounds():
    weights, _ = minimum_variance(Dense(np.array([[1.0, 1.56], [1.56, 3.12]])), 2)
    assert weights == pytest.approx([1.56, -0.56])


def test_plain_rule_forms_no_matrix(monkeypatch):
    monkeypatch.setattr(Factored, "matrix", None)
    weights, variance = Rule.of().choose(Factored(np.ones((3, 1)), np.array([1.0, 2, 2])), facts_of(3))
    assert weights == pytest.approx([0.5, 0.25, 0.25])
    assert variance == pytest.approx(1.5)


def test_given_weights_stay_as_near_as_they_can():
    rule = Rule.of(max_weight=0.5, objective="risk-parity", trade_penalty=1.0)
    weights, variance = rule.choose(np.array([0.8, 0.4, -0.2]), facts_of(3), held=np.array([0, 0, 1.0]))
    assert weights == pytest.approx([0.5, 0.5, 0])
    assert np.isnan(variance)
    assert rule.choose(np.array([0.7, 0.2, 0.1]), facts_of(3))[0] == pytest.approx([0.5, 0.3, 0.2])


def test_mean_variance_earns_the_top_fifths_signal():
    facts = facts_of(10, momentum=np.arange(10))
    weights = weights_of(Rule.of(objective="mean-variance"), np.ones(10), facts)
    assert weights == pytest.approx(0.1 + (np.arange(10) - 4.5) * (8.5 - 4.5) / 82.5)


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"max_weight": 0.4}, [0, 0, 0.2, 0.4, 0.4]),
        ({"limits": (TableLimit("asset", "A4", None, 0),)}, [0, 0, 0, 1, 0]),
    ],
)
def test_an_unreachable_target_becomes_the_nearest_reachable(limits, expected):
    rule = Rule.of(long_only=True, objective="mean-variance", signal="value", **limits)
    assert weights_of(rule, [1, 2, 3, 4, 5], facts_of(5, value=range(5))) == pytest.approx(expected, abs=1e-12)


def test_variance_breaks_ties_at_an_unreachable_target():
    rule = Rule.of(long_only=True, max_weight=0.5, objective="mean-variance")
    weights = weights_of(rule, [1, 1, 4, 1], facts_of(4, momentum=[0, 1, 1, 2]))
    assert weights == pytest.approx([0, 0.4, 0.1, 0.5])


def test_limits_can_force_more_signal_than_the_target():
    rule = Rule.of(long_only=True, objective="mean-variance", limits=(TableLimit("asset", "A9", 0.99, None),))
    assert weights_of(rule, np.ones(10), facts_of(10, momentum=range(10))) == pytest.approx([0.01, *[0] * 8, 0.99])


def test_a_signal_that_tells_no_assets_apart_leaves_gmv():
    facts = facts_of(2, momentum=[0.1, 0.1])
    assert weights_of(Rule.of(objective="mean-variance"), [1, 4], facts) == pytest.approx([0.8, 0.2])


def test_tracking_error_holds_cap_weights_and_spreads_what_a_limit_cuts():
    facts = facts_of(4, [0, 1, 2, -1], mcap=[6, 3, 1, 5])
    assert weights_of(Rule.of(objective="tracking-error"), [1, 1, 4], facts) == pytest.approx([0.6, 0.3, 0.1, 0])
    capped = Rule.of(objective="tracking-error", max_weight=0.5)
    assert weights_of(capped, [1, 1, 4], facts) == pytest.approx([0.5, 0.38, 0.12, 0])


@pytest.mark.parametrize("seed", range(5))
def test_risk_parity_gives_equal_shares(seed):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0, 1, (40, 3))  # many negative correlations
    matrix = (loadings @ loadings.T + np.diag(10 ** rng.uniform(-4, 0, 40))) * 10.0 ** -rng.integers(8)
    weights, _ = Rule.of(objective="risk-parity").choose(Dense(matrix), facts_of(40))
    assert weights.min() > 0
    assert weights * (matrix @ weights) / (weights @ matrix @ weights) == pytest.approx(1 / 40, rel=1e-8)


def test_risk_parity_leaves_out_what_the_limits_shut_out():
    facts = facts_of(4, sector=list("xxyy"))
    rule = Rule.of(objective="risk-parity", limits=(TableLimit("sector", "x", 1, None),))
    assert weights_of(rule, [1, 4, 1, 9], facts) == pytest.approx([2 / 3, 1 / 3, 0, 0])


def test_diversification_of_uncorrelated_assets_is_inverse_volatility():
    assert weights_of(Rule.of(objective="diversification"), [1, 4, 4]) == pytest.approx([0.5, 0.25, 0.25])


def test_diversification_never_returns_the_worst_ratio():
    """inv(S) s sums to less than 0 here, so scaling it to sum to 1 would flip its sign."""
    correlation = np.array([[1, 0.7, 0.7], [0.7, 1, 0.1], [0.7, 0.1, 1]])
    covariance = Dense(correlation * np.outer([1, 10, 10], [1, 10, 10]))
    with pytest.raises(EstimationError, match="--long-only"):
        Rule.of(objective="diversification").choose(covariance, facts_of(3))
    weights, _ = Rule.of(objective="diversification", long_only=True).choose(covariance, facts_of(3))
    assert weights == pytest.approx([0, 0.5, 0.5])


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_refuses_a_singular_matrix_and_takes_one_asset(objective):
    rule = Rule.of(objective=objective, long_only=True)
    with pytest.raises(EstimationError, match="singular"):
        rule.choose(Dense(np.ones((2, 2))), facts_of(2, momentum=[1, 2], mcap=[1, 2]))
    assert weights_of(rule, [3], facts_of(1, momentum=[1], mcap=[1])) == pytest.approx([1])


def test_each_asset_trades_at_its_own_cost():
    rule, held = Rule.of(trade_penalty=0.1), np.array([0.9, 0.1])
    assert weights_of(rule, [1, 1]) == pytest.approx([0.5, 0.5])
    # The slope of variance, 4 w - 2, meets the cost of selling one asset and buying the other.
    assert weights_of(rule, [1, 1], held=held) == pytest.approx([0.55, 0.45])
    assert weights_of(rule, [1, 1], facts_of(2, costs=[1, 7]), held=held) == pytest.approx([0.7, 0.3])
    merged = facts_of(3, [0, 1, 1], costs=[1, 5, 9])
    assert weights_of(rule, [1, 1], merged, held=np.array([0.9, 0.05, 0.05])) == pytest.approx([0.7, 0.15, 0.15])
    with pytest.raises(DataError, match=r"2020-01-31.*no cost.*A1"):
        weights_of(rule, [1, 1], facts_of(2, costs=[1, np.nan]), held=held)


def test_a_high_penalty_keeps_allowed_holdings_exactly():
    rng = np.random.default_rng(0)
    held, facts = rng.dirichlet(np.ones(30)), facts_of(30, sector=list("xyz") * 10)
    rule = Rule.of(long_only=True, trade_penalty=1.0, limits=(TableLimit("sector", "*", None, 0.6),))
    assert np.array_equal(rule.choose(Dense(random_covariance(rng, 30)), facts, held=held)[0], held)


def test_ordinary_group_limits_are_settled_by_their_prices_alone(monkeypatch):
    monkeypatch.setattr(ActiveSet, "_steepest_moves", None)
    matrix, facts = random_covariance(np.random.default_rng(0), 60), facts_of(60, sector=list("xxxy") * 15)
    rule = Rule.of(long_only=True, limits=(TableLimit("sector", "x", None, 0.3),))
    weights, _ = rule.choose(Dense(matrix), facts)
    assert weights[3::4].sum() == pytest.approx(0.7)


def test_risk_shares():
    shares = risk_shares(np.array([[1.0, 1], [1, 4]]), np.array([1.1, -0.1]))
    assert shares == pytest.approx(np.array([1.1, -0.07]) / 1.03)


def test_needs_and_repr_cover_the_rule():
    limits = (TableLimit("asset", "A", 0, None), TableLimit("sector", "*", None, 0.3), TableLimit("beta", "", None, 1))
    assert Rule.of(objective="mean-variance", limits=limits).needs == {"momentum", "sector", "beta"}
    assert Rule.of(objective="tracking-error").needs == {"mcap"}
    assert repr(Rule.of(limits=limits)) != repr(Rule.of(limits=(*limits[:2], TableLimit("beta", "", None, 1 + 1e-12))))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gross": 0.9}, "at least 1"),
        ({"gross": 130}, "percentage"),
        ({"max_weight": 5}, "percentage"),
        ({"max_weight": -1}, "positive"),
        ({"max_weight": np.nan}, "positive"),
        ({"signal": "value"}, "--objective mean-variance"),
        ({"objective": "risk_parity"}, "Did you mean 'risk-parity'"),
    ],
)
def test_bad_rules_are_refused(settings, message):
    with pytest.raises(SettingsError, match=message):
        Rule.of(**settings)


@pytest.mark.parametrize(
    ("limits", "message"), [({"max_weight": 0.05, "top": 10}, "1/10"), ({"max_weight": 0.01}, "infeasible")]
)
def test_too_few_assets_for_the_cap_are_refused(market, limits, message):
    with pytest.raises(SettingsError, match=message):
        run(market, "lw", **limits)
