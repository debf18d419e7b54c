"""The number of names and the least position, against a full search."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from backtest.core.errors import SettingsError
from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.leverage import VolatilityTarget
from backtest.strategies.portfolio.limit_table import TableLimit
from backtest.strategies.portfolio.objectives import OBJECTIVES
from backtest.strategies.portfolio.rules import Rule
from tests.strategies.portfolio.portfolios import cap_weights, chosen, facts_of, gathering, random_mandate

MOST_GAP = 0.005  # in SD


def sd_of(objective, facts, weights):
    risky = gathering(facts) @ (weights - cap_weights(facts) if objective == "tracking-error" else weights)
    return float(np.sqrt(risky @ facts.matrix @ risky))


def full_search(options, facts):
    """The least (excess turnover, SD) over every set of names and sides, each solved as a convex problem."""
    convex = options | {"max_names": None, "min_position": None}
    least, assets = options["min_position"], range(len(facts.assets))
    longs = [(least, None)] if least else [(-1, 1)]
    sides = longs if options["long_only"] or not least else [*longs, (None, -least)]
    found = []
    for count in range(1, options["max_names"] + 1) if least else [options["max_names"]]:
        for names, bounds in product(combinations(assets, count), product(sides, repeat=count)):
            ranges = dict.fromkeys(assets, (0, 0)) | {
                at: ends for at, ends in zip(names, bounds, strict=True) if facts.screen.group[at] >= 0
            }
            rows = tuple(TableLimit("asset", f"A{at}", *ends) for at, ends in ranges.items())
            rule = Rule.of(**convex | {"limits": options["limits"] + rows})
            with suppress(SettingsError):
                weights = chosen(rule, facts)
                if np.count_nonzero(weights) <= options["max_names"]:
                    excess = rule.excess_turnover(weights, facts.held, facts.sold)
                    found.append((round(excess, 6), sd_of(options["objective"], facts, weights)))
    return min(found, default=None)


def small_mandate(seed, assets):
    rng = np.random.default_rng(seed)
    facts, options = random_mandate(rng, assets)
    names = int(rng.integers(3, 5))
    held = facts.held * (np.arange(assets) < names + rng.integers(2))
    options |= {
        "objective": str(rng.choice(["variance", "tracking-error"])),
        "max_names": names,
        "min_position": rng.choice([None, 0.15]) if options["long_only"] or names == 3 else None,
        "max_weight": rng.choice([None, 0.45]),
        "max_turnover": rng.choice([None, None, 0.5]),
        "max_tracking_error": rng.choice([None, None, 0.06]),
        "limits": tuple(limit for limit in options["limits"] if limit.name != "*" or limit.on == "sector"),
    }
    return replace(facts, held=held / np.abs(held).sum() * (1 - facts.sold)), options


def assert_names_are_limited(options, weights):
    held = np.abs(weights[weights != 0])
    assert len(held) <= options["max_names"]
    assert held.min() >= (options["min_position"] or 0) - 1e-12


@pytest.mark.parametrize("seed", [*range(6), 32, 74])  # in the last two, the best names are two moves from any allowed
def test_the_search_is_as_good_as_a_full_one(seed, monkeypatch, assets=8):
    monkeypatch.setattr(Rule, "_clash", lambda *_: SettingsError())  # naming each clash would take most of the time
    facts, options = small_mandate(seed, assets)
    rule, best = Rule.of(**options), full_search(options, facts)
    if best is None:
        with pytest.raises(SettingsError):
            chosen(rule, facts)
        return
    weights = chosen(rule, facts)
    assert_names_are_limited(options, weights)
    assert weights.sum() == pytest.approx(1)
    assert rule.excess_turnover(weights, facts.held, facts.sold) == pytest.approx(best[0], abs=1e-4)
    assert sd_of(options["objective"], facts, weights) <= best[1] * (1 + MOST_GAP)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_limit_holds_at_once_under_every_objective(objective):
    facts, _ = random_mandate(np.random.default_rng(5), 16)
    options = {"max_names": 8, "min_position": 0.04, "max_weight": 0.2, "gross": 1.3, "max_tracking_error": 0.06}
    sectors = (TableLimit("sector", "*", -0.15, 0.1, is_active=True),)
    rule = Rule.of(objective=objective, max_turnover=1.0, limits=sectors, target=VolatilityTarget(0.1), **options)
    weights = chosen(rule, facts)
    assert_names_are_limited(options, weights)
    assert np.abs(weights).max() <= 0.2 + 1e-12
    assert np.abs(weights - facts.held).sum() + facts.sold <= 1 + 1e-9
    assert sd_of("tracking-error", facts, weights) * 12**0.5 <= 0.06 + 1e-9
    active = np.array([(weights - cap_weights(facts))[facts.values["sector"] == f"S{at}"].sum() for at in range(3)])
    assert np.abs(active + 0.025).max() <= 0.125 + 1e-9
    assert sd_of("variance", facts, weights) * 12**0.5 <= 0.1 + 1e-9
    assert weights.sum() <= 1 + 1e-12


def test_risk_parity_has_equal_shares_among_the_names_that_it_holds():
    facts, _ = random_mandate(np.random.default_rng(0), 12)
    weights = gathering(facts) @ chosen(Rule.of(objective="risk-parity", max_names=4), facts)
    shares = weights * (facts.matrix @ weights) / (weights @ facts.matrix @ weights)
    assert shares[weights != 0] == pytest.approx([0.25] * 4)


def test_each_near_copy_and_each_pinned_asset_counts_as_a_name():
    facts, covariance = facts_of(5, [0, 0, 1, 2, -1]), Dense(np.diag([1.0, 1.5, 1.5]))
    assert Rule.of(max_names=2).choose(covariance, facts)[0] == pytest.approx([0, 0, 0.5, 0.5, 0])
    rule = Rule.of(max_names=4, min_position=0.1, limits=(TableLimit("asset", "A4", 0.01, None),))
    weights, _ = rule.choose(covariance, facts)
    assert (weights[0], weights[1], weights[2:4].max(), weights[4]) == pytest.approx((0.27, 0.27, 0.36, 0.1))


def test_given_weights_lose_their_smallest_positions():
    given = np.array([0.5, 0.3, 0.14, 0.06])
    assert Rule.of(max_names=2).choose(given, facts_of(4))[0] == pytest.approx([0.6, 0.4, 0, 0])
    assert Rule.of(min_position=0.2).choose(given, facts_of(4))[0] == pytest.approx([0.5, 0.3, 0.2, 0])


def test_too_few_names_for_the_other_limits_are_named():
    rule = Rule.of(long_only=True, max_names=2, limits=(TableLimit("sector", "*", 0.1, None),))
    with pytest.raises(SettingsError, match=r"1: --max-names 2; sector,\*,0.1,\. Loosen"):
        rule.choose(Dense(np.eye(6)), facts_of(6, sector=list("xyzxyz")))
    with pytest.raises(SettingsError, match="--max-names 10"):
        Rule.of(max_names=10, max_weight=0.05).check_feasible(100)


def test_each_near_copy_has_the_least_position():
    weights, _ = Rule.of(min_position=0.15).choose(Dense(np.diag([3.0, 1])), facts_of(3, [0, 0, 1]))
    assert weights == pytest.approx([0.15, 0.15, 0.7])
