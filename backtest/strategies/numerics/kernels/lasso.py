"""All J nodewise lassos from one Gram matrix, by following each exact solution path."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.numerics.kernels.compiled import REORDER, kernel

GRID_POINTS = 100


@kernel(REORDER)
def nodewise_lasso(gram: Floats, periods: int, margin: float) -> tuple[Floats, Ints]:
    """The residual precision matrix Omega, and the grid index that GIC chose for each asset.

    `gram` is U'U / n. A path is left once its GIC is `margin` coefficients' worth above its best, or it has
    n / 2 coefficients: nearer to a perfect fit, log RSS falls without limit and GIC picks noise.
    """
    assets = len(gram)
    most = min(assets - 1, periods)
    ratio = (1e-2 if periods < assets - 1 else 1e-4) ** (1 / (GRID_POINTS - 1))
    price = np.log(assets) * np.log(np.log(periods)) / periods
    omega, chosen = np.zeros((assets, assets)), np.zeros(assets, np.int64)
    active, signs = np.zeros(most + 1, np.int64), np.zeros(most + 1)
    gamma, direction, factor = np.zeros(most + 1), np.zeros(most + 1), np.zeros((most + 1, most + 1))
    slope, delays = np.zeros(assets), np.zeros(assets)

    for j in range(assets):
        covariance = gram[j].copy()  # of each other residual with the current error
        barred = np.zeros(assets)  # infinite for assets that may not enter
        barred[j], covariance[j] = np.inf, 0.0
        entering = int(np.argmax(np.abs(covariance)))
        level = abs(covariance[entering])
        best, tau2, size, index, grid_level = np.log(gram[j, j]), gram[j, j], 0, 1, level * ratio

        for _ in range(20 * most if level > 0 else 0):
            if entering >= 0:
                barred[entering] = np.inf
                if size < most and _extend_factor(factor, gram, active, size, entering):
                    active[size], signs[size], gamma[size] = entering, np.sign(covariance[entering]), 0.0
                    size += 1
            _solve(factor, signs, size, direction)
            slope[:] = 0.0
            for a in range(size):
                row, speed = gram[active[a]], direction[a]
                for k in range(assets):
                    slope[k] += speed * row[k]

            # How far the penalty can fall before an asset enters or leaves.
            for k in range(assets):
                up = max(level - covariance[k], 0.0) / (1 - slope[k]) if slope[k] < 1 - 1e-11 else np.inf
                down = max(level + covariance[k], 0.0) / (1 + slope[k]) if slope[k] > 1e-11 - 1 else np.inf
                delays[k] = min(up, down) + barred[k]
            entering, leaving, fall = -1, -1, level
            for k in range(assets):
                if delays[k] < fall:
                    entering, fall = k, delays[k]
            for a in range(size):
                if 0 < -gamma[a] / direction[a] < fall:
                    entering, leaving, fall = -1, a, -gamma[a] / direction[a]

            while index < GRID_POINTS and 2 * size <= periods and grid_level >= level - fall:
                explained, norm = 0.0, 0.0
                for a in range(size):
                    value = gamma[a] + (level - grid_level) * direction[a]
                    explained += value * gram[j, active[a]]
                    norm += abs(value)
                criterion = np.log(gram[j, j] - explained - grid_level * norm) + size * price
                if criterion < best:
                    best, tau2, chosen[j] = criterion, gram[j, j] - explained, index
                    omega[j] = 0.0
                    for a in range(size):
                        omega[j, active[a]] = -(gamma[a] + (level - grid_level) * direction[a])
                index = GRID_POINTS if criterion > best + margin * price else index + 1
                grid_level *= ratio
            if index >= GRID_POINTS or 2 * size > periods:
                break

            level -= fall
            for k in range(assets):
                covariance[k] -= fall * slope[k]
            for a in range(size):
                gamma[a] += fall * direction[a]
            if leaving >= 0:
                barred[active[leaving]] = 0.0
                size -= 1
                for a in range(leaving, size):
                    active[a], signs[a], gamma[a] = active[a + 1], signs[a + 1], gamma[a + 1]
                    _extend_factor(factor, gram, active, a, active[a])

        omega[j, j] = 1.0
        for k in range(assets):
            omega[j, k] /= tau2
    return omega, chosen


@kernel(REORDER)
def _extend_factor(factor: Floats, gram: Floats, active: Ints, size: int, asset: int) -> bool:
    """Add a row to the Cholesky factor of the active Gram matrix, unless the asset is redundant."""
    left = gram[asset, asset]
    for a in range(size):
        value = gram[asset, active[a]]
        for b in range(a):
            value -= factor[size, b] * factor[a, b]
        factor[size, a] = value / factor[a, a]
        left -= factor[size, a] ** 2
    factor[size, size] = np.sqrt(max(left, 0.0))
    return left > 1e-11 * gram[asset, asset]


@kernel(REORDER)
def _solve(factor: Floats, right: Floats, size: int, out: Floats) -> None:
    for a in range(size):
        value = right[a]
        for b in range(a):
            value -= factor[a, b] * out[b]
        out[a] = value / factor[a, a]
    for a in range(size - 1, -1, -1):
        out[a] /= factor[a, a]
        for b in range(a):
            out[b] -= factor[a, b] * out[a]
