"""Recursions over days: exponential volatility, GARCH(1,1), and DCC's likelihood."""

import numpy as np
from numba import njit

from backtest.core.arrays import Floats

_PERSISTENCE = 0.999  # the most that a + b may be


@njit(cache=True, nogil=True, error_model="numpy")
def standardised(returns: Floats, half_life: float, clip: float) -> Floats:
    """(days, J) returns over their running volatility. Zeros are halts, and leave it unchanged."""
    days, assets = returns.shape
    memory, out = 0.5 ** (1 / half_life), np.empty_like(returns)
    usual, traded = np.zeros(assets), np.zeros(assets)
    for t in range(days):
        for j in range(assets):
            usual[j] += returns[t, j] ** 2
            traded[j] += returns[t, j] != 0
    usual /= traded
    variance = usual.copy()
    for t in range(days):
        for j in range(assets):
            value = returns[t, j]
            variance[j] += (1 - memory) * (value**2 - variance[j]) * (value != 0)
            out[t, j] = min(max(value / np.sqrt(0.95 * variance[j] + 0.05 * usual[j]), -clip), clip)
    return out


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _garch_pass(squares: Floats, a: float, b: float, variances: Floats, score: Floats) -> float:
    """Minus twice the log-likelihood of unit-variance data. Fills variances, and the score and information."""
    variance, by_a, by_b, loss, product = 1.0, 0.0, 0.0, 0.0, 1.0
    g_a = g_b = i_aa = i_ab = i_bb = 0.0
    for t in range(len(squares)):
        variances[t] = variance
        if np.isnan(squares[t]):
            continue
        inverse = 1 / variance
        ratio, u, v = squares[t] * inverse, by_a * inverse, by_b * inverse
        loss += ratio
        product *= variance
        if not 1e-100 < product < 1e100:  # logarithms are the slow part, so take few
            loss, product = loss + np.log(product), 1.0
        g_a, g_b = g_a + (ratio - 1) * u, g_b + (ratio - 1) * v
        i_aa, i_ab, i_bb = i_aa + u * u, i_ab + u * v, i_bb + v * v
        by_a, by_b = squares[t] - 1 + b * by_a, variance - 1 + b * by_b
        variance = 1 - a - b + a * squares[t] + b * variance
    variances[-1] = variance
    score[0], score[1], score[2], score[3], score[4] = g_a, g_b, i_aa, i_ab, i_bb
    return loss + np.log(product)


@njit(cache=True, nogil=True, error_model="numpy")
def fit_garch(squares: Floats) -> tuple[Floats, Floats]:
    """GARCH(1,1) with variance targeting, by Fisher scoring, for (J, days) squares that average one.

    Returns (J, 2) parameters a and b, and (J, days + 1) variances that end in tomorrow's.
    """
    assets, days = squares.shape
    parameters, variances = np.empty((assets, 2)), np.empty((assets, days + 1))
    score, trial = np.empty(5), np.empty(5)
    for j in range(assets):
        a, b, length = 0.06, 0.9, 1.0
        loss = _garch_pass(squares[j], a, b, variances[j], score)
        for _ in range(60):
            g_a, g_b, i_aa, i_ab, i_bb = score[0], score[1], score[2] + 1e-6, score[3], score[4] + 1e-6
            determinant = i_aa * i_bb - i_ab**2
            step_a, step_b = (i_bb * g_a - i_ab * g_b) / determinant, (i_aa * g_b - i_ab * g_a) / determinant
            if a + b >= _PERSISTENCE - 1e-12 and step_a + step_b > 0:  # slide along the bound
                step_a = (g_a - g_b) / (i_aa - 2 * i_ab + i_bb)
                step_b = -step_a
            elif b <= 0 and step_b < 0:
                step_a, step_b = g_a / i_aa, 0.0
            if length * (step_a * g_a + step_b * g_b) < 1e-4:
                break
            new_a = min(max(a + length * step_a, 1e-4), _PERSISTENCE)
            new_b = min(max(b + length * step_b, 0.0), _PERSISTENCE - new_a)
            new_loss = _garch_pass(squares[j], new_a, new_b, variances[j], trial)
            if new_loss < loss:
                a, b, loss, length = new_a, new_b, new_loss, min(1.0, 2 * length)
                score[:] = trial
            else:
                length /= 4
        _garch_pass(squares[j], a, b, variances[j], score)
        parameters[j, 0], parameters[j, 1] = a, b
    return parameters, variances


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def dcc_loss(standard: Floats, targets: Floats, a: float, b: float) -> float:
    """Minus twice the mean composite log-likelihood of adjacent pairs, whose long-run correlations are `targets`."""
    days, assets = standard.shape
    own, cross, loss = np.ones(assets), targets.copy(), 0.0
    product, quadratic = np.ones(assets - 1), np.zeros(assets - 1)
    for t in range(days):
        today = standard[t]
        for j in range(assets - 1):
            x, y = today[j], today[j + 1]
            rho = cross[j] / np.sqrt(own[j] * own[j + 1])
            product[j] *= 1 - rho * rho
            quadratic[j] += (x * x - 2 * rho * x * y + y * y) / (1 - rho * rho)
            cross[j] = (1 - a - b) * targets[j] + a * x * y + b * cross[j]
        for j in range(assets):
            own[j] = 1 - a - b + a * today[j] ** 2 + b * own[j]
        if t % 32 == 31 or t == days - 1:
            loss += np.log(product).sum()
            product[:] = 1.0
    return (loss + quadratic.sum()) / (days * (assets - 1))
