"""Small universes, and the same problems stated for cvxpy."""

from dataclasses import replace

import cvxpy as cp
import numpy as np

from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.limit_table import TableLimit
from backtest.strategies.screens.screen import Screen


def facts_of(assets, group=None, costs=None, **values):
    """Assets A0, A1, ... `group` gives each one's position among the shown, or -1 to hide it."""
    screen = Screen.everything(assets)
    if group is not None:
        group = np.array(group)
        shown = np.array([np.argmax(group == one) for one in range(group.max() + 1)])
        screen = Screen(shown, group, np.bincount(group[group >= 0]))
    arrays = {
        name: np.array(column, object if any(isinstance(one, str) for one in column) else float)
        for name, column in values.items()
    }
    names = np.array([f"A{index}" for index in range(assets)], object)
    return Facts(names, screen, arrays, "2020-01-31", None if costs is None else np.array(costs, float))


def random_covariance(rng, assets):
    loadings = rng.normal([1, 0], 0.5, (assets, 2))
    return (loadings @ loadings.T + np.diag(rng.uniform(0.05, 2, assets))) / 1000


def minimum(cost, constraints):
    return cp.Problem(cp.Minimize(cost), constraints).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10)


def gathering(facts):
    """The matrix that adds the universe's weights up by group."""
    return (facts.screen.group == np.arange(len(facts.screen.shown))[:, None]).astype(float)


def cap_weights(facts):
    caps = facts.values["mcap"] * (facts.screen.group >= 0)
    return caps / caps.sum()


def annual_sd(facts, matrix, w):
    return cp.norm2(np.linalg.cholesky(12 * matrix).T @ gathering(facts) @ w)


def constraints_of(rule, facts, w, total=1, invested=1):
    """The rule's convex limits on `w`, over the whole universe. With a variable `total`, they are those on w / total.

    Turnover is measured from `facts.held`, and tracking error by `facts.matrix`.
    """
    group = facts.screen.group
    options = {limit.option: limit.value for limit in rule.option_limits}
    found = [cp.sum(w) == total * invested, w == cp.multiply(group >= 0, w[facts.screen.shown[group]])]
    if "long_only" in options or rule.objective == "risk-parity":
        found.append(w >= 0)
    if "gross" in options:
        found.append(cp.norm1(w) <= options["gross"] * total)
    if "max_weight" in options:
        found.append(cp.abs(w) <= options["max_weight"] * total)
    if "max_turnover" in options:
        found.append(cp.norm1(w - facts.held * total) <= (options["max_turnover"] - facts.sold) * total)
    if "max_tracking_error" in options:
        active = w - cap_weights(facts) * total
        found.append(annual_sd(facts, facts.matrix, active) <= options["max_tracking_error"] * total)
    for limit in rule.limits:
        column = facts.assets if limit.on == "asset" else facts.values[limit.on]
        bounded = w - cap_weights(facts) * total if limit.is_active else w
        if limit.name:
            names = sorted(set(column[group >= 0])) if limit.name == "*" else [limit.name]
            exposure = np.array([column == name for name in names], float) @ bounded
        else:
            exposure = column @ bounded
        if limit.min is not None:
            found.append(exposure >= limit.min * total)
        if limit.max is not None:
            found.append(exposure <= limit.max * total)
    return found


def stated_problem(rule, facts, matrix, w):
    """The documented objective before penalties, over the universe's weights `w`, and the constraints."""
    gather = gathering(facts)
    constraints, visible = constraints_of(rule, facts, w), facts.screen.group >= 0
    target, volatilities = np.zeros(len(matrix)), np.sqrt(matrix.diagonal())
    if rule.objective == "mean-variance":
        signal = facts.values["momentum"]
        goal = np.sort(signal[visible])[::-1][: max(1, visible.sum() // 5)].mean()
        minimum(cp.abs(100 * (signal @ w - goal)), constraints)
        constraints.append(100 * signal @ w == 100 * signal @ w.value)
    elif rule.objective == "tracking-error":
        target = gather @ facts.values["mcap"] / facts.values["mcap"][visible].sum()
    elif rule.objective == "risk-parity":
        minimum(-cp.sum(cp.minimum(gather @ w, 1e-4)), constraints)
        holdable, scale = gather @ w.value > 1e-6, cp.Variable(nonneg=True)
        barrier = cp.sum(cp.log(gather[holdable] @ w)) / holdable.sum()
        minimum(cp.quad_form(gather @ w, 1000 * matrix) / 2 - barrier, constraints_of(rule, facts, w, scale))
        target = gather @ w.value / scale.value
    elif rule.objective == "diversification":
        scale = cp.Variable(nonneg=True)
        cone = [*constraints_of(rule, facts, w, scale), 30 * volatilities @ gather @ w == 1]
        minimum(cp.quad_form(gather @ w, 1000 * matrix), cone)
        if scale.value < 1e-4:
            return None, constraints
        best = gather @ w.value / scale.value
        target = np.linalg.solve(matrix, volatilities) * (best @ matrix @ best) / (best @ volatilities)
    return cp.quad_form(gather @ w - target, 1000 * matrix), constraints


def random_mandate(rng, assets):
    """Facts with a covariance and holdings, and options that draw on every convex limit."""
    group = np.arange(assets)
    if rng.random() < 0.3:  # the last asset is hidden, and the one before it is a copy of the first
        group[-2:] = 0, -1
    facts = facts_of(
        assets,
        group,
        costs=np.ones(assets),
        sector=rng.permutation([f"S{index % 3}" for index in range(assets)]).tolist(),
        beta=rng.normal(1, 0.4, assets),
        momentum=rng.normal(0.01, 0.02, assets),
        mcap=rng.lognormal(0, 0.7, assets),
    )
    sold = rng.choice([0, 0, 0.03, 0.2])
    held = rng.normal(1, rng.choice([0.3, 1]), assets) * (rng.random(assets) < 0.8)
    held[0] += 1
    covariance = Dense(random_covariance(rng, len(facts.screen.shown)))
    menu = [
        TableLimit("sector", "*", None, 0.45),
        TableLimit("sector", "*", -0.05, 0.05, is_active=True),
        TableLimit("asset", "*", -1.5 / assets, 2 / assets, is_active=True),
        TableLimit("asset", "A1", 0.02, None, is_active=True),
        TableLimit("beta", "", -0.05, 0.05, is_active=True),
    ]
    options = {
        "long_only": bool(rng.random() < 0.5),
        "max_weight": rng.choice([None, None, min(4 / assets, 1)]),
        "gross": rng.choice([None, None, 1.3]),
        "max_turnover": rng.choice([None, 0.05, 0.2, 0.6]),
        "max_tracking_error": rng.choice([None, None, 0.01, 0.04]),
        "limits": tuple(limit for limit in menu if rng.random() < 0.2),
    }
    return replace(facts, covariance=covariance, held=held / held.sum() * (1 - sold), sold=sold), options


def chosen(rule, facts):
    return rule.choose(facts.covariance, facts, held=facts.held, sold=facts.sold)[0]
