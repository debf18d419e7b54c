"""QuEST (Ledoit and Wolf 2017): find the population eigenvalues whose sample spectrum fits the observed one."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.covariance import solve_dense

_MOST_STEPS = 40  # later ones fit noise, and barely move the shrunk values
_CONVERGED = 2e-3  # relative fall in the squared error
_TINY = 1e-300  # stands in for a divisor of zero
_SIGNAL_RANGE = (0.01, 0.99)  # of the sample spectrum's variance, the share that the search starts by taking as real
_LOWEST_TAU = 1e-4  # of the smallest non-null sample eigenvalue
_MORE_DAMPING = 5  # after a step that failed
_LESS_DAMPING = 3  # after one that worked
_LEAST_DAMPING = 1e-6
_MOST_NEWTON_STEPS = 100


class Prediction(NamedTuple):
    """For the min(J, m) non-null sample eigenvalues, ascending."""

    sample: Floats
    shrunk: Floats
    jacobian: Floats  # of `sample`, by population eigenvalue


def predict(tau: Floats, freedom: int) -> Prediction:
    """The QuEST function at ascending population eigenvalues."""
    from backtest.strategies.numerics.kernels.quest_map import trace_spectrum

    assets = len(tau)
    real, heights = trace_spectrum(tau, freedom)
    height = np.sqrt(heights)
    offsets = tau - real[:, None]
    closeness = 1 / (offsets**2 + heights[:, None])
    pull = closeness @ tau
    modulus = real**2 + heights
    # The number of sample eigenvalues below each point: the density's integral, in closed form.
    angles = np.arctan2(height[:, None], offsets).sum(axis=1) + (assets - freedom) * np.arctan2(height, real)
    below = np.maximum.accumulate((angles + height * pull) / np.pi)
    average = _slice_averages(below, np.arange(max(assets - freedom, 0), assets + 1))
    jacobian = (average * modulus / freedom) @ closeness
    return Prediction(jacobian @ tau, average @ (freedom / pull), jacobian)


def _slice_averages(knots: Floats, edges: Ints) -> Floats:
    """The matrix that averages a piecewise linear function between consecutive edges."""
    widths = np.diff(knots)
    covered = np.clip(edges[:, None] - knots[:-1], 0, widths)
    upper = covered**2 / (2 * np.maximum(widths, _TINY))
    integrals = np.zeros((len(edges), len(knots)))
    integrals[:, :-1] = covered - upper
    integrals[:, 1:] += upper
    return np.diff(integrals, axis=0)


def population_eigenvalues(values: Floats, assets: int, freedom: int) -> Floats:
    """(J,) ascending, from the non-null sample eigenvalues.

    It is least squares by Levenberg and Marquardt, in logarithms so that eigenvalues stay positive.
    """
    every = np.concatenate([np.zeros(assets - len(values)), values])
    mean = every.mean()
    spread = every.var()
    noise = assets / freedom * mean**2
    signal = np.clip(1 - noise / max(spread, _TINY), *_SIGNAL_RANGE)
    tau = mean + np.sqrt(signal) * (every - mean)
    bounds = np.log(max(every[0], _LOWEST_TAU * values[0])), np.log(values[-1])
    now = predict(tau, freedom)
    damping = 1.0
    error = float(((now.sample - values) ** 2).sum())
    for _ in range(_MOST_STEPS):
        slopes = now.jacobian * tau
        normal = slopes.T @ slopes
        normal.flat[:: assets + 1] += damping * tau**2
        step = np.clip(solve_dense(normal, slopes.T @ (values - now.sample)), -1, 1)
        trial = np.sort(np.exp(np.clip(np.log(tau) + step, *bounds)))
        then = predict(trial, freedom)
        gain = 1 - float(((then.sample - values) ** 2).sum()) / max(error, _TINY)
        if gain <= 0:
            damping *= _MORE_DAMPING
            continue
        tau = trial
        now = then
        error = error * (1 - gain)
        damping = max(damping / _LESS_DAMPING, _LEAST_DAMPING)
        if gain < _CONVERGED:
            break
    return tau


def shrunk_values(tau: Floats, freedom: int) -> tuple[Floats, float]:
    """The shrunk non-null eigenvalues, and the value for the null ones."""
    ratio = len(tau) / freedom
    root = 0.0
    if ratio <= 1:
        return predict(tau, freedom).shrunk, np.nan
    for _ in range(_MOST_NEWTON_STEPS):  # for sum tau / (tau + root) = m, which they rise steadily to
        terms = tau / (tau + root)
        root += (terms.sum() - freedom) / (terms**2 / tau).sum()
        if terms.sum() < freedom * (1 + 1e-12):
            break
    return predict(tau, freedom).shrunk, float(root / (ratio - 1))


def quest(values: Floats, assets: int, freedom: int) -> tuple[Floats, float]:
    """The `Shrinker` of Ledoit and Wolf (2017)."""
    return shrunk_values(population_eigenvalues(values, assets, freedom), freedom)
