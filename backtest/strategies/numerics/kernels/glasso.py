"""The graphical lasso by block coordinate descent (Friedman, Hastie and Tibshirani 2008)."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.numerics.kernels.compiled import kernel

# Limits that only a problem that does not converge reaches.
_MOST_SWEEPS = 500
_MOST_CANDIDATE_SETS = 100
_MOST_CYCLES = 10_000


@kernel(fastmath=True)
def graphical_lasso(sample: Floats, alpha: float, tolerance: float) -> tuple[Floats, bool]:
    """The fitted correlation matrix, and whether it converged. The diagonal is not penalised."""
    size = len(sample)
    largest = np.abs(sample - np.eye(size)).max()
    start = min(1.0, alpha / max(largest, 1e-12))  # positive definite, and within alpha of the sample
    fitted = (1 - start) * sample + start * np.eye(size)
    slopes = np.zeros((size, size))
    change = 0.1
    column = np.empty(size)
    block = np.empty((size, size))
    for _ in range(_MOST_SWEEPS):
        precision = max(change * 1e-2, tolerance * 1e-1)  # early sweeps need no exact lassos
        change = 0.0
        for j in range(size):
            _lasso(fitted, sample[j], j, alpha, precision, slopes[j], column, block)
            column[j] = 1.0
            for k in range(size):
                change = max(change, abs(column[k] - fitted[j, k]))
                fitted[j, k] = fitted[k, j] = column[k]
        if change < tolerance:
            return fitted, True
    return fitted, False


@kernel(fastmath=True)
def _lasso(
    gram: Floats,
    target: Floats,
    j: int,
    alpha: float,
    precision: float,
    slopes: Floats,
    fit: Floats,
    block: Floats,
) -> None:
    """Update `slopes` from their last values, and leave gram @ slopes in `fit`. Only candidates are cycled."""
    size = len(target)
    candidates = np.empty(size, np.int64)
    errors = np.empty(size)
    for attempt in range(_MOST_CANDIDATE_SETS):
        fit[:] = 0.0
        for k in range(size):
            if slopes[k] != 0:
                slope = slopes[k]
                row = gram[k]
                for other in range(size):
                    fit[other] += slope * row[other]
        count = 0
        newcomers = 0
        for k in range(size):
            enters = slopes[k] == 0 and k != j and abs(target[k] - fit[k]) > alpha + precision
            if enters or slopes[k] != 0:
                candidates[count] = k
                errors[count] = target[k] - fit[k]
                count = count + 1
                newcomers = newcomers + enters
        if attempt and not newcomers:
            return
        for a in range(count):
            for b in range(count):
                block[a, b] = gram[candidates[a], candidates[b]]
        for _ in range(_MOST_CYCLES):
            moved = 0.0
            for a in range(count):
                free = slopes[candidates[a]] + errors[a]
                step = free - min(max(free, -alpha), alpha) - slopes[candidates[a]]
                if step != 0:
                    slopes[candidates[a]] = free - min(max(free, -alpha), alpha)
                    moved = max(moved, abs(step))
                    for b in range(count):
                        errors[b] -= step * block[a, b]
            if moved < precision:
                break
