"""GARCH(1,1) and DCC(1,1), each with its long-run level fixed at the sample's."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats

_TYPICAL_GARCH = (0.06, 0.9)
_LEAST_DAYS = 200  # an asset with fewer keeps the typical parameters
_LEAST_A, _MOST_PERSISTENCE = 1e-4, 0.999
_MOST_STEPS = 60
_CONVERGED = 1e-4  # the expected gain from one more step, in twice the log-likelihood
_RIDGE = 1e-6
_MOST_CORRELATION = 0.999


class Garch(NamedTuple):
    """For each asset, h = 1 - a - b + a e^2 + b h, with h and e^2 in units of the `long_run` variance."""

    a: Floats
    b: Floats
    long_run: Floats
    tomorrow: Floats  # h
    standard: Floats  # (days, J) returns over their volatility, NaN where they were


def fit_garch(centred: Floats) -> Garch:
    """Fit every column of (days, J) returns, which may hold NaN, by Fisher scoring."""
    from backtest.strategies.numerics.kernels.volatility import garch_filter, garch_scores, unit_squares

    series = np.ascontiguousarray(centred.T)
    squares, long_run, counts = unit_squares(series)
    a, b = (np.full(len(series), start) for start in _TYPICAL_GARCH)
    active, lengths = np.flatnonzero(counts >= _LEAST_DAYS), np.ones(len(series))
    best = garch_scores(squares, np.arange(len(series)), a, b)
    for _ in range(_MOST_STEPS):
        step_a, step_b, gain = lengths[active] * _scoring_step(a[active], b[active], best[1:, active])
        goes_on = gain >= _CONVERGED
        if not goes_on.any():
            break
        active = active[goes_on]
        new_a = np.clip(a[active] + step_a[goes_on], _LEAST_A, _MOST_PERSISTENCE)
        new_b = np.clip(b[active] + step_b[goes_on], 0, _MOST_PERSISTENCE - new_a)
        trial = garch_scores(squares, active, new_a, new_b)
        is_better = trial[0] < best[0, active]
        improved = active[is_better]
        a[improved], b[improved], best[:, improved] = new_a[is_better], new_b[is_better], trial[:, is_better]
        lengths[active] = np.where(is_better, np.minimum(1, 2 * lengths[active]), lengths[active] / 4)
    standard, tomorrow = garch_filter(series, long_run, a, b)
    return Garch(a, b, long_run, tomorrow, standard.T)


def _scoring_step(a: Floats, b: Floats, scores: Floats) -> Floats:
    """The steps in a and in b, and the gain that they promise."""
    by_a, by_b, aa, ab, bb = scores
    aa, bb = aa + _RIDGE, bb + _RIDGE
    step = np.array([bb * by_a - ab * by_b, aa * by_b - ab * by_a]) / (aa * bb - ab**2)
    slide = (by_a - by_b) / (aa - 2 * ab + bb)
    step = np.where((a + b >= _MOST_PERSISTENCE - 1e-12) & (step.sum(axis=0) > 0), [slide, -slide], step)
    step = np.where((b <= 0) & (step[1] < 0), [by_a / aa, np.zeros_like(b)], step)
    return np.array([*step, step[0] * by_a + step[1] * by_b])


def exponential_volatility(returns: Floats, half_life: float) -> tuple[Floats, Floats]:
    """(n, J) returns over the previous period's exponential volatility, and the volatilities after the last period.

    This is GARCH with a + b = 1. It starts from each asset's mean square, and skips NaN.
    """
    from backtest.strategies.numerics.kernels.volatility import garch_filter

    start, memory = np.nanmean(returns**2, axis=0), np.full(returns.shape[1], 0.5 ** (1 / half_life))
    standard, last = garch_filter(np.ascontiguousarray(returns.T), start, 1 - memory, memory)
    return standard.T, np.sqrt(last * start)


def fit_dcc(standard: Floats, target: Floats) -> tuple[float, float]:
    """(a, b) by the composite likelihood of adjacent pairs. The search is over log(a / (1 - b)) and log(1 - b)."""
    from scipy.optimize import minimize

    from backtest.strategies.numerics.kernels.volatility import dcc_loss

    if len(target) == 1:
        return 0.0, 0.0
    by_day = np.ascontiguousarray(standard)
    adjacent = np.clip(np.diagonal(target, 1), -_MOST_CORRELATION, _MOST_CORRELATION)

    def parameters(point: Floats) -> tuple[float, float]:
        return float(np.exp(point.sum())), float(1 - np.exp(point[1]))

    def loss_and_slopes(point: Floats) -> tuple[float, Floats]:
        a, b = parameters(point)
        loss, by_a, by_b = 1e3 * np.array(dcc_loss(by_day, adjacent, a, b))  # so that the first step is of order one
        return loss, np.array([a * by_a, a * by_a - (1 - b) * by_b])

    best = minimize(
        loss_and_slopes,
        np.log([0.3, 0.03]),
        jac=True,
        method="L-BFGS-B",
        bounds=np.log([(1e-3, 0.95), (1e-3, 1.0)]),
        options={"gtol": 1e-3, "ftol": 1e-12},
    )
    return parameters(best.x)
