"""The Marchenko-Pastur map from population eigenvalues, traced along its support.

Each point of the limiting sample spectrum has a complex parameter u = s + iy, with
sum_k tau_k^2 / |tau_k - u|^2 = m. Everything else follows from u in closed form.
"""

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.numerics.kernels.compiled import kernel

_POINTS_PER_EIGENVALUE = 2
_LEAST_POINTS = 24
_MOST_POINTS = 500  # in one interval of the support; more barely move the shrunk values
_HALVINGS_FOR_ROOT = 48  # to the precision of a double
_HALVINGS_FOR_MINIMUM = 25  # phi is flat there, so half the digits do


@kernel(fastmath=True)
def _phi(tau: Floats, s: float, freedom: int) -> tuple[float, float]:
    """sum tau^2 / (tau - s)^2 / m, and a number with the sign of its slope."""
    value = slope = 0.0
    for k in range(len(tau)):
        inverse = 1 / (tau[k] - s)
        term = (tau[k] * inverse) ** 2
        value = value + term
        slope = slope + term * inverse
    return value / freedom, slope


@kernel()
def _bisect(tau: Floats, freedom: int, below: float, above: float, for_minimum: bool) -> float:
    """Where phi crosses 1 between a point `below` 1 and one `above` it, or else where phi is least."""
    for _ in range(_HALVINGS_FOR_MINIMUM if for_minimum else _HALVINGS_FOR_ROOT):
        middle = (below + above) / 2
        value, slope = _phi(tau, middle, freedom)
        is_short = slope < 0 if for_minimum else value < 1
        if is_short:
            below = middle
        else:
            above = middle
    return below


@kernel()
def _support(tau: Floats, freedom: int) -> list[tuple[float, float, int]]:
    """The intervals of s in which phi > 1, each with the number of taus in it."""
    reach = 1.001 * np.sqrt((tau**2).sum() / freedom)
    intervals = []
    low = _bisect(tau, freedom, tau[0] - reach, tau[0], False)
    first = 0
    for k in range(1, len(tau)):
        left = tau[k - 1]
        right = tau[k]
        if (left ** (2 / 3) + right ** (2 / 3)) ** 3 >= freedom * (right - left) ** 2:
            continue  # these two alone keep phi above 1
        least = _bisect(tau, freedom, left, right, True)
        if _phi(tau, least, freedom)[0] < 1:
            intervals.append((low, _bisect(tau, freedom, least, left, False), k - first))
            low = _bisect(tau, freedom, least, right, False)
            first = k
    intervals.append((low, _bisect(tau, freedom, tau[-1] + reach, tau[-1], False), len(tau) - first))
    return intervals


@kernel(fastmath=True)
def _height(tau: Floats, s: float, freedom: int) -> float:
    """y^2, by Newton's method on the reciprocal of the sum, which is concave and so never overshoots."""
    height = 0.0
    for k in range(len(tau)):
        height = max(height, tau[k] ** 2 / freedom - (tau[k] - s) ** 2)
    for _ in range(50):
        value = slope = 0.0
        for k in range(len(tau)):
            inverse = 1 / ((tau[k] - s) ** 2 + height)
            value = value + tau[k] ** 2 * inverse
            slope = slope + (tau[k] * inverse) ** 2
        if value < freedom * (1 + 1e-11):
            break
        height += value * (value / freedom - 1) / slope
    return height


@kernel()
def trace_spectrum(tau: Floats, freedom: int) -> tuple[Floats, Floats]:
    """Real parts s and squared heights y^2 of a grid over the support, for ascending `tau`."""
    real = [0.0][:0]
    heights = [0.0][:0]
    for low, high, inside in _support(tau, freedom):
        points = min(_LEAST_POINTS + _POINTS_PER_EIGENVALUE * inside, _MOST_POINTS)
        for index in range(points + 1):
            s = low + (high - low) * np.sin(np.pi / 2 * index / points) ** 2
            real.append(s)
            heights.append(_height(tau, s, freedom) if 0 < index < points else 0.0)
    return np.array(real), np.array(heights)
