"""Small universes, and the same problems stated for cvxpy."""

import cvxpy as cp
import numpy as np

from backtest.strategies.portfolio.rules import Facts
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


def constraints_of(rule, facts, w, total=1):
    """The rule's limits on `w`, over the whole universe. With a variable `total`, they are those on w / total."""
    group = facts.screen.group
    found = [cp.sum(w) == total, w == cp.multiply(group >= 0, w[facts.screen.shown[group]])]
    if rule.long_only or rule.objective == "risk-parity":
        found.append(w >= 0)
    if rule.gross:
        found.append(cp.norm1(w) <= rule.gross * total)
    if rule.max_weight:
        found.append(cp.abs(w) <= rule.max_weight * total)
    for limit in rule.limits:
        column = facts.assets if limit.on == "asset" else facts.values[limit.on]
        if limit.name:
            names = sorted(set(column[group >= 0])) if limit.name == "*" else [limit.name]
            exposure = np.array([column == name for name in names], float) @ w
        else:
            exposure = column @ w
        if limit.min is not None:
            found.append(exposure >= limit.min * total)
        if limit.max is not None:
            found.append(exposure <= limit.max * total)
    return found
