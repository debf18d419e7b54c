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
    size, count = len(diagonal), len(values)
    vectors, tiny = np.empty((size, count)), _NO_PIVOT * values[-1]
    down, up, block = np.empty((size, _LANES)), np.empty((size, _LANES)), np.empty((size, _LANES))
    shifts = np.empty(_LANES)
    for first in range(0, count, _LANES):
        for lane in range(_LANES):
            shifts[lane] = values[min(first + lane, count - 1)]
        _eliminate(diagonal, off_diagonal, shifts, tiny, down, 1)
        _eliminate(diagonal, off_diagonal, shifts, tiny, up, -1)
        scales = _substitute(off_diagonal, _twists(diagonal, off_diagonal, shifts, down, up), down, up, block)
        for row in range(size):
            found, out = block[row], vectors[row, first:]
            for lane in range(min(_LANES, count - first)):
                out[lane] = found[lane] * scales[lane]
    return vectors


@kernel()
def _eliminate(diagonal: Floats, off_diagonal: Floats, shifts: Floats, tiny: float, out: Floats, step: int) -> None:
    """Fill `out` with the reciprocal pivots of T - shift, from the top if `step` is 1 or the bottom if it is -1."""
    size, last = len(diagonal), np.zeros(_LANES)
    for done in range(size):
        row = done if step > 0 else size - 1 - done
        entry, link = diagonal[row], off_diagonal[min(row, row - step)] ** 2 if done else 0.0
        for lane in range(_LANES):
            pivot = entry - shifts[lane] - link * last[lane]
            out[row, lane] = last[lane] = 1 / (pivot if pivot != 0 else tiny)


@kernel()
def _twists(diagonal: Floats, off_diagonal: Floats, shifts: Floats, down: Floats, up: Floats) -> Floats:
    """The row at which the two eliminations leave the least pivot. The vector is largest near there."""
    size, least, twists = len(diagonal), np.full(_LANES, np.inf), np.zeros(_LANES)
    for row in range(size):
        above, below, entry = down[max(row - 1, 0)], up[min(row + 1, size - 1)], diagonal[row]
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
    size, last, squares = len(block), np.zeros(_LANES), np.zeros(_LANES)
    for row in range(size - 1, -1, -1):  # rows below the twist stay zero on the way up
        link = off_diagonal[row] if row < size - 1 else 0.0
        for lane in range(_LANES):
            block[row, lane] = last[lane] = (row == twists[lane]) - link * down[row, lane] * last[lane]
    for row in range(size):
        link = off_diagonal[row - 1] if row else 0.0
        for lane in range(_LANES):
            found, onward = block[row, lane], -link * up[row, lane] * last[lane]
            block[row, lane] = last[lane] = onward if row > twists[lane] else found
            squares[lane] += last[lane] ** 2
    return 1 / np.sqrt(squares)
