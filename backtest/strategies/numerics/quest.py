"""QuEST (Ledoit and Wolf 2017): find the population eigenvalues whose sample spectrum fits the observed one."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.covariance import solve_dense

_MOST_STEPS = 40
_CONVERGED = 2e-3  # relative fall in the squared error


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
    height, offsets = np.sqrt(heights), tau - real[:, None]
    closeness = 1 / (offsets**2 + heights[:, None])
    pull, modulus = closeness @ tau, real**2 + heights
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
    upper = covered**2 / (2 * np.maximum(widths, 1e-300))
    integrals = np.zeros((len(edges), len(knots)))
    integrals[:, :-1] = covered - upper
    integrals[:, 1:] += upper
    return np.diff(integrals, axis=0)


def population_eigenvalues(values: Floats, assets: int, freedom: int) -> Floats:
    """Least squares by Levenberg and Marquardt, in logarithms so that eigenvalues stay positive."""
    every = np.concatenate([np.zeros(assets - len(values)), values])
    mean, spread = every.mean(), every.var()
    signal = np.clip(1 - assets / freedom * mean**2 / max(spread, 1e-300), 0.01, 0.99)
    tau = mean + np.sqrt(signal) * (every - mean)
    bounds = np.log(max(every[0], 1e-4 * values[0])), np.log(values[-1])
    now, damping = predict(tau, freedom), 1.0
    error = float(((now.sample - values) ** 2).sum())
    for _ in range(_MOST_STEPS):
        slopes = now.jacobian * tau
        normal = slopes.T @ slopes
        normal.flat[:: assets + 1] += damping * tau**2
        step = np.clip(solve_dense(normal, slopes.T @ (values - now.sample)), -1, 1)
        trial = np.sort(np.exp(np.clip(np.log(tau) + step, *bounds)))
        then = predict(trial, freedom)
        gain = 1 - float(((then.sample - values) ** 2).sum()) / max(error, 1e-300)
        if gain <= 0:
            damping *= 5
            continue
        tau, now, error, damping = trial, then, error * (1 - gain), max(damping / 3, 1e-6)
        if gain < _CONVERGED:
            break
    return tau


def shrunk_values(tau: Floats, freedom: int) -> tuple[Floats, float]:
    """The shrunk non-null eigenvalues, and the value for the null ones."""
    ratio, root = len(tau) / freedom, 0.0
    if ratio <= 1:
        return predict(tau, freedom).shrunk, np.nan
    for _ in range(100):  # Newton's method for sum tau / (tau + root) = m rises steadily to the root
        terms = tau / (tau + root)
        root += (terms.sum() - freedom) / (terms**2 / tau).sum()
        if terms.sum() < freedom * (1 + 1e-12):
            break
    return predict(tau, freedom).shrunk, float(root / (ratio - 1))


def quest(values: Floats, assets: int, freedom: int) -> tuple[Floats, float]:
    return shrunk_values(population_eigenvalues(values, assets, freedom), freedom)
