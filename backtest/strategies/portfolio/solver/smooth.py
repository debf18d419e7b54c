"""The least x'Hx / 2 + linear'x within bounds on each x and on some sums, which DAQP solves."""

from typing import NamedTuple

import daqp
import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from backtest.core.arrays import Floats
from backtest.strategies.lapack import Cholesky

_DAQP_EQUALITY = 5  # its code for a constraint that always binds
_DAQP_INFINITY = 1e30
_MANY = 120  # variables, from which DAQP's own factorisation is slower than LAPACK's and the Python around it
_MOST_WATCHED = 0.4  # of the bounds. With more, there is little left to gain


class Sums(NamedTuple):
    """least <= rows @ x <= most, for (k, n) rows. The first is an equality."""

    rows: Floats
    least: Floats
    most: Floats


class Solution(NamedTuple):
    """The (n,) optimum, and the (k,) shadow prices of the sums."""

    values: Floats
    prices: Floats


def solve_smooth(
    hessian: Floats, linear: Floats, low: Floats, high: Floats, sums: Sums, tolerance: float
) -> Solution | None:
    """For a positive definite (n, n) H and (n,) bounds. None if no x is allowed, to within the tolerance."""
    if len(linear) >= _MANY:
        solution = _with_few_bounds(hessian, linear, low, high, sums, tolerance)
        if solution is not None:
            return solution
    return _by_daqp(hessian, linear, low, high, sums, tolerance)


def _by_daqp(
    hessian: Floats, linear: Floats, low: Floats, high: Floats, sums: Sums, tolerance: float
) -> Solution | None:
    kinds = np.zeros(len(low) + len(sums.rows), np.intc)
    kinds[len(low)] = _DAQP_EQUALITY
    values, _, status, details = daqp.solve(
        np.ascontiguousarray(hessian),
        linear,
        np.ascontiguousarray(sums.rows),
        np.minimum(np.append(high, sums.most), _DAQP_INFINITY),
        np.maximum(np.append(low, sums.least), -_DAQP_INFINITY),
        kinds,
        primal_tol=tolerance,
        iter_limit=1000 + 20 * len(linear),  # far more than it takes without a cycle
    )
    return Solution(values, details["lam"][len(low) :]) if status >= 1 else None


def _with_few_bounds(
    hessian: Floats, linear: Floats, low: Floats, high: Floats, sums: Sums, tolerance: float
) -> Solution | None:
    """Watch only the bounds that get broken. None where that does not pay, or does not settle the matter.

    With H = LL', the objective is the squared length of L'(x - ideal). Only the k directions that the watched
    constraints span can help to meet them, so DAQP gets a problem of k variables.
    """
    try:
        factor = Cholesky(hessian).packed
    except np.linalg.LinAlgError:
        return None
    count = len(linear)
    no_bounds = np.empty(0)
    ideal = cho_solve((factor, True), -linear, check_finite=False)
    watched = np.zeros(0, int)
    while len(watched) <= _MOST_WATCHED * count:
        rows = np.vstack([sums.rows, np.arange(count) == watched[:, None]])
        basis, sides = np.linalg.qr(solve_triangular(factor, rows.T, lower=True, check_finite=False))
        at_ideal = rows @ ideal
        least = np.append(sums.least, low[watched])
        most = np.append(sums.most, high[watched])
        shifted = Sums(sides.T, least - at_ideal, most - at_ideal)
        small = _by_daqp(np.eye(len(sides)), np.zeros(len(sides)), no_bounds, no_bounds, shifted, tolerance)
        if small is None:
            return None
        values = ideal + solve_triangular(factor, basis @ small.values, lower=True, trans="T", check_finite=False)
        is_broken = (values < low - tolerance) | (values > high + tolerance)
        if is_broken[watched].any():  # by rounding
            return None
        if not is_broken.any():
            return Solution(values, small.prices[: len(sums.rows)])
        watched = np.append(watched, np.flatnonzero(is_broken))
    return None
