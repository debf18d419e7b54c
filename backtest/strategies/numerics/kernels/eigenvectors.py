"""Eigenvectors of a tridiagonal matrix from its eigenvalues, by twisted factorisation (Parlett and Dhillon 1997).

Each takes O(n) work on its own, so many are found side by side in the processor's vector lanes.
"""

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.numerics.kernels.compiled import kernel

_LANES = 32
_NO_PIVOT = 1e-100  # of the largest eigenvalue; stands in for a pivot of exactly zero


@kernel()
def tridiagonal_vectors(diagonal: Floats, off_diagonal: Floats, values: Floats) -> Floats:
    """(n, k) unit eigenvectors for k ascending eigenvalues, which must be distinct."""
    size = len(diagonal)
    count = len(values)
    vectors = np.empty((size, count))
    tiny = _NO_PIVOT * values[-1]
    down = np.empty((size, _LANES))
    up = np.empty((size, _LANES))
    block = np.empty((size, _LANES))
    shifts = np.empty(_LANES)
    for first in range(0, count, _LANES):
        for lane in range(_LANES):
            shifts[lane] = values[min(first + lane, count - 1)]
        _eliminate(diagonal, off_diagonal, shifts, tiny, down, 1)
        _eliminate(diagonal, off_diagonal, shifts, tiny, up, -1)
        scales = _substitute(off_diagonal, _twists(diagonal, off_diagonal, shifts, down, up), down, up, block)
        for row in range(size):
            found = block[row]
            out = vectors[row, first:]
            for lane in range(min(_LANES, count - first)):
                out[lane] = found[lane] * scales[lane]
    return vectors


@kernel()
def _eliminate(diagonal: Floats, off_diagonal: Floats, shifts: Floats, tiny: float, out: Floats, step: int) -> None:
    """Fill `out` with the reciprocal pivots of T - shift, from the top if `step` is 1 or the bottom if it is -1."""
    size = len(diagonal)
    last = np.zeros(_LANES)
    for done in range(size):
        row = done if step > 0 else size - 1 - done
        entry = diagonal[row]
        link = off_diagonal[min(row, row - step)] ** 2 if done else 0.0
        for lane in range(_LANES):
            pivot = entry - shifts[lane] - link * last[lane]
            out[row, lane] = last[lane] = 1 / (pivot if pivot != 0 else tiny)


@kernel()
def _twists(diagonal: Floats, off_diagonal: Floats, shifts: Floats, down: Floats, up: Floats) -> Floats:
    """The row at which the two eliminations leave the least pivot. The vector is largest near there."""
    size = len(diagonal)
    least = np.full(_LANES, np.inf)
    twists = np.zeros(_LANES)
    for row in range(size):
        above = down[max(row - 1, 0)]
        below = up[min(row + 1, size - 1)]
        entry = diagonal[row]
        link_above = off_diagonal[row - 1] ** 2 if row else 0.0
        link_below = off_diagonal[row] ** 2 if row < size - 1 else 0.0
        for lane in range(_LANES):
            pivot = abs(entry - shifts[lane] - link_above * above[lane] - link_below * below[lane])
            twists[lane] = row if pivot < least[lane] else twists[lane]
            least[lane] = min(pivot, least[lane])
    return twists


@kernel()
def _substitute(off_diagonal: Floats, twists: Floats, down: Floats, up: Floats, block: Floats) -> Floats:
    """Fill `block` with vectors that are one at their twists, and return the reciprocals of their lengths."""
    size = len(block)
    last = np.zeros(_LANES)
    squares = np.zeros(_LANES)
    for row in range(size - 1, -1, -1):  # rows below the twist stay zero on the way up
        link = off_diagonal[row] if row < size - 1 else 0.0
        for lane in range(_LANES):
            block[row, lane] = last[lane] = (row == twists[lane]) - link * down[row, lane] * last[lane]
    for row in range(size):
        link = off_diagonal[row - 1] if row else 0.0
        for lane in range(_LANES):
            found = block[row, lane]
            onward = -link * up[row, lane] * last[lane]
            block[row, lane] = last[lane] = onward if row > twists[lane] else found
            squares[lane] += last[lane] ** 2
    return 1 / np.sqrt(squares)
