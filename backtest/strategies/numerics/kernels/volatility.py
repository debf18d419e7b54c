"""Recursions over days: exponential volatility, GARCH(1,1), and DCC's likelihood."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.numerics.kernels.compiled import REORDER, kernel

_LANES = 32  # assets whose recursions run side by side
_DAYS_A_LOGARITHM = 32  # logarithms are the slow part, so they are taken of products
_LONG_RUN_SHARE = 0.05  # of a running variance, so that a calm spell makes no return look huge
_RECENT_SHARE = 0.95

# The rows of `garch_scores`' state: its six results, the parameters, and what the recursion carries.
_LOSS, _BY_A, _BY_B, _AA, _AB, _BB, _A, _B, _VARIANCE, _SLOPE_A, _SLOPE_B, _PRODUCT, _TODAY = range(13)


@kernel()
def standardised(returns: Floats, half_life: float, clip: float) -> Floats:
    """(days, J) returns over their running volatility. Zeros are halts, and leave it unchanged."""
    days, assets = returns.shape
    memory = 0.5 ** (1 / half_life)
    out = np.empty_like(returns)
    usual = np.zeros(assets)
    traded = np.zeros(assets)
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
            volatility = np.sqrt(_RECENT_SHARE * variance[j] + _LONG_RUN_SHARE * usual[j])
            out[t, j] = min(max(value / volatility, -clip), clip)
    return out


@kernel(REORDER)
def unit_squares(series: Floats) -> tuple[Floats, Floats, Floats]:
    """The squares of (J, days) returns over their means, those means, and the number of days that are not NaN."""
    assets, days = series.shape
    squares = np.empty((assets, days))
    means = np.empty(assets)
    counts = np.empty(assets)
    for j in range(assets):
        total = count = 0.0
        for t in range(days):
            value = series[j, t]
            total += value * value if value == value else 0.0
            count += value == value
        means[j] = total / count
        counts[j] = count
        for t in range(days):
            squares[j, t] = series[j, t] ** 2 * (count / total)
    return squares, means, counts


@kernel(REORDER)
def garch_scores(squares: Floats, rows: Ints, a: Floats, b: Floats) -> Floats:
    """(6, k) for k `rows` of `squares`: minus twice the log-likelihood, the two scores, and the information aa, ab, bb.

    A day that is NaN leaves the recursion where it was.
    """
    days = squares.shape[1]
    results = np.empty((_BB + 1, len(rows)))
    for first in range(0, len(rows), _LANES):
        # One array of fixed shape, since the compiler vectorises only if it can see that the rows do not overlap.
        state = np.zeros((_TODAY + 1, _LANES))
        used = min(_LANES, len(rows) - first)
        state[_A, :used] = a[first : first + used]
        state[_B, :used] = b[first : first + used]
        state[_VARIANCE] = 1.0
        state[_PRODUCT] = 1.0
        for t in range(days):
            for k in range(used):
                state[_TODAY, k] = squares[rows[first + k], t]
            for k in range(_LANES):
                square = state[_TODAY, k]
                variance = state[_VARIANCE, k]
                slope_a = state[_SLOPE_A, k]
                slope_b = state[_SLOPE_B, k]
                is_known = square == square
                memory = state[_B, k]
                square, inverse = (square, 1 / variance) if is_known else (0.0, 0.0)
                ratio = square * inverse
                u = slope_a * inverse
                v = slope_b * inverse
                state[_LOSS, k] += ratio
                state[_PRODUCT, k] *= variance if is_known else 1.0
                state[_BY_A, k] += (ratio - 1) * u
                state[_BY_B, k] += (ratio - 1) * v
                state[_AA, k] += u * u
                state[_AB, k] += u * v
                state[_BB, k] += v * v
                state[_SLOPE_A, k] = square - 1 + memory * slope_a if is_known else slope_a
                state[_SLOPE_B, k] = variance - 1 + memory * slope_b if is_known else slope_b
                state[_VARIANCE, k] = (
                    1 + state[_A, k] * (square - 1) + memory * (variance - 1) if is_known else variance
                )
            if (t + 1) % _DAYS_A_LOGARITHM == 0 or t == days - 1:
                for k in range(used):
                    state[_LOSS, k] += np.log(state[_PRODUCT, k])
                    state[_PRODUCT, k] = 1.0
        results[:, first : first + used] = state[: _BB + 1, :used]
    return results


@kernel(REORDER)
def garch_filter(series: Floats, long_run: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """(J, days) returns over the volatility expected the day before, and tomorrow's variance over the long-run one."""
    assets, days = series.shape
    standard = np.empty((assets, days))
    tomorrow = np.empty(assets)
    for j in range(assets):
        variance = long_run[j]
        floor = (1 - a[j] - b[j]) * long_run[j]
        response = a[j]
        memory = b[j]
        for t in range(days):
            value = series[j, t]
            standard[j, t] = variance
            if value == value:
                variance = (floor + response * value * value) + memory * variance
        tomorrow[j] = variance / long_run[j]
        for t in range(days):
            standard[j, t] = series[j, t] / np.sqrt(standard[j, t])
    return standard, tomorrow


@kernel(fastmath=True)
def dcc_loss(standard: Floats, targets: Floats, a: float, b: float) -> tuple[float, float, float]:
    """Minus twice the mean log-likelihood of adjacent pairs, and its slopes by a and b.

    `standard` is (days, J), and `targets` holds the pairs' long-run correlations.
    """
    days, assets = standard.shape
    own = np.ones(assets)
    own_by_a = np.zeros(assets)
    own_by_b = np.zeros(assets)
    cross = targets.copy()
    cross_by_a = np.zeros(assets - 1)
    cross_by_b = np.zeros(assets - 1)
    product = np.ones(assets - 1)
    loss = 0.0
    by_a = 0.0
    by_b = 0.0
    for t in range(days):
        today = standard[t]
        for j in range(assets - 1):
            x = today[j]
            y = today[j + 1]
            left = own[j]
            right = own[j + 1]
            scale = 1 / np.sqrt(left * right)
            rho = cross[j] * scale
            inverse = 1 / (1 - rho * rho)
            quadratic = (x * x - 2 * rho * x * y + y * y) * inverse
            product[j] *= 1 - rho * rho
            loss += quadratic
            by_cross = 2 * inverse * (rho * (quadratic - 1) - x * y) * scale
            half = rho * scale / 2
            by_a += by_cross * (cross_by_a[j] - half * (own_by_a[j] * right + own_by_a[j + 1] * left))
            by_b += by_cross * (cross_by_b[j] - half * (own_by_b[j] * right + own_by_b[j + 1] * left))
        for j in range(assets - 1):
            news = today[j] * today[j + 1] - targets[j]
            past = cross[j] - targets[j]
            cross_by_a[j] = news + b * cross_by_a[j]
            cross_by_b[j] = past + b * cross_by_b[j]
            cross[j] = targets[j] + a * news + b * past
        for j in range(assets):
            news = today[j] ** 2 - 1
            past = own[j] - 1
            own_by_a[j] = news + b * own_by_a[j]
            own_by_b[j] = past + b * own_by_b[j]
            own[j] = 1 + a * news + b * past
        if (t + 1) % _DAYS_A_LOGARITHM == 0 or t == days - 1:
            loss += np.log(product).sum()
            product[:] = 1.0
    count = days * (assets - 1)
    return loss / count, by_a / count, by_b / count
