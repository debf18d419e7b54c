"""All J nodewise lassos from one Gram matrix, by following each exact solution path."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.numerics.kernels.compiled import REORDER, kernel

GRID_POINTS = 100
# The smallest penalty on the grid, over the largest, as in glmnet.
_GRID_END = 1e-4
_WIDE_GRID_END = 1e-2  # with more assets than periods
_KINKS_PER_ASSET = 20  # a path has about one; the limit ends one that rounding makes cycle
_ROUNDING = 1e-11


@kernel(REORDER)
def nodewise_lasso(gram: Floats, periods: int, margin: float) -> tuple[Floats, Ints]:
    """The residual precision matrix Omega, and the grid index that GIC chose for each asset.

    `gram` is U'U / n. A path is left once its GIC is `margin` coefficients' worth above its best, or it has
    n / 2 coefficients: nearer to a perfect fit, log RSS falls without limit and GIC picks noise.
    """
    assets = len(gram)
    most = min(assets - 1, periods)
    grid_end = _WIDE_GRID_END if periods < assets - 1 else _GRID_END
    ratio = grid_end ** (1 / (GRID_POINTS - 1))
    price = np.log(assets) * np.log(np.log(periods)) / periods  # of a coefficient, in GIC
    omega = np.zeros((assets, assets))
    chosen = np.zeros(assets, np.int64)
    active = np.zeros(most + 1, np.int64)
    signs = np.zeros(most + 1)
    gamma = np.zeros(most + 1)
    direction = np.zeros(most + 1)
    factor = np.zeros((most + 1, most + 1))
    slope = np.zeros(assets)
    delays = np.zeros(assets)

    for j in range(assets):
        covariance = gram[j].copy()  # of each other residual with the current error
        barred = np.zeros(assets)  # infinite for assets that may not enter
        barred[j] = np.inf
        covariance[j] = 0.0
        entering = int(np.argmax(np.abs(covariance)))
        level = abs(covariance[entering])
        best = np.log(gram[j, j])
        tau2 = gram[j, j]
        size = 0
        index = 1
        grid_level = level * ratio

        for _ in range(_KINKS_PER_ASSET * most if level > 0 else 0):
            if entering >= 0:
                barred[entering] = np.inf
                if size < most and _extend_factor(factor, gram, active, size, entering):
                    active[size] = entering
                    signs[size] = np.sign(covariance[entering])
                    gamma[size] = 0.0
                    size += 1
            _solve(factor, signs, size, direction)
            slope[:] = 0.0
            for a in range(size):
                row = gram[active[a]]
                speed = direction[a]
                for k in range(assets):
                    slope[k] += speed * row[k]

            # How far the penalty can fall before an asset enters or leaves.
            for k in range(assets):
                up = max(level - covariance[k], 0.0) / (1 - slope[k]) if slope[k] < 1 - _ROUNDING else np.inf
                down = max(level + covariance[k], 0.0) / (1 + slope[k]) if slope[k] > _ROUNDING - 1 else np.inf
                delays[k] = min(up, down) + barred[k]
            entering = -1
            leaving = -1
            fall = level
            for k in range(assets):
                if delays[k] < fall:
                    entering = k
                    fall = delays[k]
            for a in range(size):
                if 0 < -gamma[a] / direction[a] < fall:
                    entering = -1
                    leaving = a
                    fall = -gamma[a] / direction[a]

            # Score the penalties of the grid that this stretch of the path passes.
            while index < GRID_POINTS and 2 * size <= periods and grid_level >= level - fall:
                explained = 0.0
                norm = 0.0
                for a in range(size):
                    value = gamma[a] + (level - grid_level) * direction[a]
                    explained += value * gram[j, active[a]]
                    norm += abs(value)
                criterion = np.log(gram[j, j] - explained - grid_level * norm) + size * price
                if criterion < best:
                    best = criterion
                    tau2 = gram[j, j] - explained
                    chosen[j] = index
                    omega[j] = 0.0
                    for a in range(size):
                        omega[j, active[a]] = -(gamma[a] + (level - grid_level) * direction[a])
                index = GRID_POINTS if criterion > best + margin * price else index + 1
                grid_level *= ratio
            if index >= GRID_POINTS or 2 * size > periods:
                break

            # Move to the end of the stretch.
            level -= fall
            for k in range(assets):
                covariance[k] -= fall * slope[k]
            for a in range(size):
                gamma[a] += fall * direction[a]
            if leaving >= 0:
                barred[active[leaving]] = 0.0
                size -= 1
                for a in range(leaving, size):
                    active[a] = active[a + 1]
                    signs[a] = signs[a + 1]
                    gamma[a] = gamma[a + 1]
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
    return left > _ROUNDING * gram[asset, asset]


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
