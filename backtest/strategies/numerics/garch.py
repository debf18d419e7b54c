"""GARCH(1,1) and DCC(1,1), each with its long-run level fixed at the sample's."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats

_TYPICAL_A = 0.06  # with _TYPICAL_B, a usual fit to a stock's daily returns
_TYPICAL_B = 0.9
_LEAST_DAYS = 200  # an asset with fewer keeps the typical parameters
_LEAST_A = 1e-4  # at zero, b would have no effect and no best value
_MOST_PERSISTENCE = 0.999  # a + b; below one, the variance returns to its long-run level
_AT_BOUND = 1e-12
_MOST_STEPS = 60  # ends the search on a flat likelihood
_CONVERGED = 1e-4  # the expected gain from one more step, in twice the log-likelihood
_RIDGE = 1e-6  # keeps the information matrix invertible where returns do not cluster
_MOST_CORRELATION = 0.999  # a pair's likelihood is infinite at one

# DCC's search is over the share a / (1 - b) of news, and the rate 1 - b at which it is forgotten.
_DCC_START = (0.3, 0.03)
_DCC_BOUNDS = ((1e-3, 0.95), (1e-3, 1.0))
_DCC_LOSS_SCALE = 1e3  # makes the first step of order one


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
    assets = len(series)
    a = np.full(assets, _TYPICAL_A)
    b = np.full(assets, _TYPICAL_B)
    step_lengths = np.ones(assets)
    best = garch_scores(squares, np.arange(assets), a, b)
    active = np.flatnonzero(counts >= _LEAST_DAYS)
    for _ in range(_MOST_STEPS):
        step_a, step_b, gain = step_lengths[active] * _scoring_step(a[active], b[active], best[1:, active])
        goes_on = gain >= _CONVERGED
        if not goes_on.any():
            break
        active = active[goes_on]
        new_a = np.clip(a[active] + step_a[goes_on], _LEAST_A, _MOST_PERSISTENCE)
        new_b = np.clip(b[active] + step_b[goes_on], 0, _MOST_PERSISTENCE - new_a)
        trial = garch_scores(squares, active, new_a, new_b)

        is_better = trial[0] < best[0, active]
        improved = active[is_better]
        a[improved] = new_a[is_better]
        b[improved] = new_b[is_better]
        best[:, improved] = trial[:, is_better]
        step_lengths[improved] = np.minimum(1, 2 * step_lengths[improved])
        step_lengths[active[~is_better]] /= 4
    standard, tomorrow = garch_filter(series, long_run, a, b)
    return Garch(a, b, long_run, tomorrow, standard.T)


def _scoring_step(a: Floats, b: Floats, scores: Floats) -> Floats:
    """The steps in a and in b, and the gain that they promise."""
    by_a, by_b, aa, ab, bb = scores
    aa = aa + _RIDGE
    bb = bb + _RIDGE
    step = np.array([bb * by_a - ab * by_b, aa * by_b - ab * by_a]) / (aa * bb - ab**2)

    # A step that would cross a bound moves along it.
    slide = (by_a - by_b) / (aa - 2 * ab + bb)
    is_too_persistent = (a + b >= _MOST_PERSISTENCE - _AT_BOUND) & (step.sum(axis=0) > 0)
    step = np.where(is_too_persistent, [slide, -slide], step)
    is_b_negative = (b <= 0) & (step[1] < 0)
    step = np.where(is_b_negative, [by_a / aa, np.zeros_like(b)], step)

    gain = step[0] * by_a + step[1] * by_b
    return np.array([*step, gain])


def exponential_volatility(returns: Floats, half_life: float) -> tuple[Floats, Floats]:
    """(n, J) returns over the previous period's exponential volatility, and the volatilities after the last period.

    This is GARCH with a + b = 1. It starts from each asset's mean square, and skips NaN.
    """
    from backtest.strategies.numerics.kernels.volatility import garch_filter

    start = np.nanmean(returns**2, axis=0)
    memory = np.full(returns.shape[1], 0.5 ** (1 / half_life))
    standard, last = garch_filter(np.ascontiguousarray(returns.T), start, 1 - memory, memory)
    return standard.T, np.sqrt(last * start)


def fit_dcc(standard: Floats, target: Floats) -> tuple[float, float]:
    """(a, b) by the composite likelihood of adjacent pairs, for (days, J) standardised returns and a (J, J) target."""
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
        loss, by_a, by_b = _DCC_LOSS_SCALE * np.array(dcc_loss(by_day, adjacent, a, b))
        return loss, np.array([a * by_a, a * by_a - (1 - b) * by_b])

    best = minimize(
        loss_and_slopes,
        np.log(_DCC_START),
        jac=True,
        method="L-BFGS-B",
        bounds=np.log(_DCC_BOUNDS),
        options={"gtol": 1e-3, "ftol": 1e-12},
    )
    return parameters(best.x)
