"""The best weights under all the limits, which give way in a fixed order.

An objective's own target and a target of volatility give way first. The cap on turnover gives way next, and only as
far as the other limits need. Those never give way.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.leverage import VolatilityTarget
from backtest.strategies.portfolio.limits import Limit
from backtest.strategies.portfolio.objectives import Choice, Objective, Optimum
from backtest.strategies.portfolio.solver.linear import Totals
from backtest.strategies.portfolio.solver.names import best_sides, best_sides_at_any_cost
from backtest.strategies.portfolio.solver.problem import (
    Problem,
    best_total_for_tracking,
    with_reachable_cap,
    within_reach,
)
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region, without_dust


def region_of(limits: list[Limit], facts: Facts) -> Region:
    """What the limits allow. Raises InfeasibleError where that is plainly nothing."""
    lower = np.full(len(facts.assets), -np.inf)
    upper = np.full(len(facts.assets), np.inf)
    for limit in sorted(limits, key=lambda limit: limit.narrows_last):
        limit.narrow(lower, upper, facts)
    region = Region.between(lower, upper, facts.screen)
    for limit in limits:
        region = limit.restrict(region, facts)
    return region


def best_weights(objective: Objective, choice: Choice, target: VolatilityTarget | None) -> Floats:
    """(G,) weights. Names are chosen for the objective's last problem, and it then has its say among them."""
    region = choice.region
    totals = _totals(region, target)

    def best_in(region: Region) -> Optimum:
        return objective(replace(choice, region=region))

    def convex_optimum(region: Region) -> Optimum:
        region = with_reachable_cap(region, totals)
        optimum = target.optimum(best_in, region, choice.facts) if target else best_in(region)
        return optimum._replace(weights=without_dust(optimum.weights))

    relaxed = convex_optimum(region)
    if region.meets_limits_on_names(relaxed.weights):
        return relaxed.weights
    sides = None
    pull = relaxed.pull
    has_own_target = len(relaxed.region.rows) > len(region.rows)
    if has_own_target:
        with suppress(InfeasibleError):
            sides = best_sides(choice.problem(relaxed.region, pull), relaxed.weights)
        pull = choice.facts.matrix @ relaxed.weights  # failing that, track the portfolio that meets it
    if sides is None:
        without_target = replace(region, turnover=relaxed.region.turnover).with_total(relaxed.region.total)
        sides = best_sides_at_any_cost(choice.problem(without_target, pull), relaxed.weights, totals)
    return convex_optimum(region.on_sides(sides)).weights


def nearest_weights(region: Region, wanted: Floats, totals: Totals) -> Floats:
    """The allowed (G,) weights that are nearest to the wanted ones, in the sum of squares over assets."""
    if region.contains(wanted) and region.meets_limits_on_names(wanted):
        return wanted
    per_copy = 1 / region.screen.copies

    def problem_in(region: Region) -> Problem:
        return Problem(np.diag(per_copy), -2 * per_copy * wanted, within_reach(region, totals))

    problem = problem_in(region)
    relaxed = without_dust(problem.solve(None if region.turnover else wanted))
    if region.meets_limits_on_names(relaxed):
        return relaxed
    sides = best_sides_at_any_cost(problem, relaxed, totals)
    return without_dust(problem_in(region.on_sides(sides)).solve(relaxed))


def can_meet(limits: list[Limit], facts: Facts, target: VolatilityTarget | None) -> bool:
    """Whether any weights are found that meet these limits."""
    try:
        region = region_of(limits, facts)
        totals = _totals(region, target)
        if region.tracking:
            region = region.with_total(best_total_for_tracking(region, totals))
        nearest_weights(region, np.zeros(len(region.lower)), totals)
    except InfeasibleError:
        return False
    return True


def _totals(region: Region, target: VolatilityTarget | None) -> Totals:
    return target.totals(region) if target else Totals.fixed(region)
