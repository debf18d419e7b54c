"""Which names to hold, under a cap on their number or a least position.

These limits are not convex, so this is a search. It thins out the portfolio that ignores them, and then tries drops,
additions and swaps, the most promising first. Each try is solved exactly under every convex limit. It also goes on
from tries that are a little worse, and so leaves most local optima. Nothing in it is random or timed.
"""

import heapq
import math
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.strategies.portfolio.solver.integer import allowed_sides
from backtest.strategies.portfolio.solver.linear import Totals
from backtest.strategies.portfolio.solver.problem import Problem, tracking_problem, within_reach
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region, without_dust
from backtest.strategies.portfolio.solver.swaps import NOBODY, Move, Neighbours

_THINNING = 4  # each round drops one in this many of the names that are in the way
_MOVES_FROM_EACH = 40  # the estimates rank well enough that later ones hardly ever gain
_PATIENCE = 100  # tries in a row without a gain, for portfolios of up to _CHEAP_NAMES
_CHEAP_NAMES = 50  # above this a try costs the square of the names, so patience falls as that rises
_LEAST_PATIENCE = 5
_TRIES_PER_PATIENCE = 6
_GAIN = 1e-9  # as a share of the variance: less is rounding
_HALVINGS = 6  # of the gap between a cap on turnover that is too low for tracking error and one that is enough


class _Try(NamedTuple):
    value: float
    weights: Floats


def sides_of(weights: Floats) -> Ints:
    """1 for a long, -1 for a short, and 0 for what is not held."""
    return np.sign(weights).astype(int)


def best_sides(problem: Problem, relaxed: Floats) -> Ints:
    """(G,) sides for the problem, whose optimum without limits on names is `relaxed`. Raises InfeasibleError."""
    region = problem.region
    starts = [_thinned(problem, relaxed)]
    if region.turnover and region.surplus_names(region.turnover.at_rest) <= 0:
        starts.append(_tried(problem, sides_of(region.turnover.at_rest), None))
    if not any(starts) and region.tracking:
        follower = tracking_problem(region)
        starts.append(_tried(problem, best_sides(follower, without_dust(follower.solve(relaxed))), None))
    elif not any(starts):
        starts.append(_tried(problem, allowed_sides(region, relaxed, Totals.fixed(region), may_exceed=False), None))
    if not any(starts):
        raise InfeasibleError
    return _improved(problem, min(filter(None, starts), key=lambda start: start.value))


def best_sides_at_any_cost(problem: Problem, relaxed: Floats, totals: Totals) -> Ints:
    """`best_sides`, at another of the `totals` if it must be, and then with as little more turnover as it must."""
    region = problem.region
    try:
        return best_sides(problem, relaxed)
    except InfeasibleError:
        if region.turnover is None and totals.least == totals.most:
            raise
    if region.tracking:
        sides = _sides_that_track(region, relaxed, totals)
    else:
        sides = allowed_sides(region, relaxed, totals, may_exceed=True)
    eased = within_reach(region.on_sides(sides), totals)
    problem = replace(problem, region=replace(region, turnover=eased.turnover).with_total(eased.total))
    start = _tried(problem, sides, None)
    return _improved(problem, start) if start else sides


def _sides_that_track(region: Region, relaxed: Floats, totals: Totals) -> Ints:
    """Sides that can meet the cap on tracking error, with about the least turnover that any need."""
    assert region.tracking
    tracking = region.tracking
    follower = tracking_problem(region)
    fully_invested = follower.region.with_total(1 - float(region.pinned.sum()))

    def closest(cap: float | None) -> Floats:
        """The weights that track best, within a cap on turnover or without one."""
        within = replace(fully_invested, turnover=None) if cap is None else fully_invested.with_turnover_cap(cap)
        problem = replace(follower, region=within_reach(within, totals))
        sides = best_sides_at_any_cost(problem, without_dust(problem.solve(relaxed)), totals)
        return without_dust(replace(follower, region=within_reach(within.on_sides(sides), totals)).solve())

    found = closest(None)
    if not tracking.allows(found):
        raise InfeasibleError
    if region.turnover:
        too_low = region.turnover.most
        for _ in range(_HALVINGS):
            cap = (too_low + region.turnover.of(found)) / 2
            weights = closest(cap)
            if tracking.allows(weights) and region.turnover.of(weights) < region.turnover.of(found):
                found = weights
            else:
                too_low = cap
    return sides_of(found)


def _tried(problem: Problem, sides: Ints, warm: Floats | None) -> _Try | None:
    """The optimum on these sides, or None if they allow none."""
    with suppress(InfeasibleError, EstimationError):  # the latter where they allow one only to within rounding
        weights = without_dust(replace(problem, region=problem.region.on_sides(sides)).solve(warm))
        return _Try(problem.value(weights), weights)
    return None


def _thinned(problem: Problem, relaxed: Floats) -> _Try | None:
    """Drop the names that are missed least, a few at a time. Then drop small positions for as long as that gains."""
    region = problem.region
    any_size = replace(problem, region=replace(region, least_position=0.0))
    weights = relaxed
    best = None
    while True:
        surplus = region.surplus_names(weights)
        if surplus > 0:
            neighbours = Neighbours(any_size, weights)
            costs = neighbours.costs_of_moving_to(np.zeros(len(weights)))
            dropped = neighbours.held[np.argsort(costs, kind="stable")[: math.ceil(surplus / _THINNING)]]
        else:
            found = _tried(problem, sides_of(weights), weights)
            if best and not (found and found.value < best.value):
                return best
            best = found
            small = region.too_small(weights)
            if not len(small):
                return best
            dropped = small[np.argsort(np.abs(weights[small]), kind="stable")[: math.ceil(len(small) / _THINNING)]]
        sides = sides_of(weights)
        sides[dropped] = 0
        thinner = _tried(any_size, sides, weights)
        if thinner is None:
            return best
        weights = thinner.weights


def _improved(problem: Problem, start: _Try) -> Ints:
    """The sides of the best portfolio that moves lead to.

    The queue holds moves by the value that they promise, and tries by the value that they have.
    """
    names = np.count_nonzero(start.weights)
    patience = max(_LEAST_PATIENCE, int(_PATIENCE * min(1, _CHEAP_NAMES / names) ** 2))
    least_gain = _GAIN * float(start.weights @ problem.matrix @ start.weights)
    has_sides = problem.region.least_position > 0
    best = start
    order = count()
    queue: list[tuple[float, int, _Try, Move | None]] = [(start.value, next(order), start, None)]
    seen = {_key(start.weights, has_sides)}
    tries = 0
    last_gain = 0
    while queue and tries - last_gain < patience and tries < _TRIES_PER_PATIENCE * patience:
        _, _, parent, move = heapq.heappop(queue)
        if move is None:
            for one in Neighbours(problem, parent.weights).best_moves(_MOVES_FROM_EACH):
                heapq.heappush(queue, (parent.value + one.change, next(order), parent, one))
            continue
        moved = _after(parent.weights, move)
        if not moved.any() or _key(moved, has_sides) in seen:
            continue
        seen.add(_key(moved, has_sides))
        tries += 1
        # Names that break a limit may be one move from better ones. They wait until nothing else is left.
        found = _tried(problem, sides_of(moved), moved) or _Try(np.inf, moved)
        is_gain = found.value < best.value - least_gain
        if is_gain:
            best = found
            last_gain = tries
            queue.clear()
        heapq.heappush(queue, (found.value, next(order), found, None))
    return sides_of(best.weights)


def _after(weights: Floats, move: Move) -> Floats:
    moved = weights.copy()
    if move.sold != NOBODY:
        moved[move.sold] = 0
    if move.bought != NOBODY:
        moved[move.bought] = move.amount
    return moved


def _key(weights: Floats, has_sides: bool) -> bytes:
    """Without a least position, a name that is held may take either side."""
    return (sides_of(weights) if has_sides else weights != 0).tobytes()
