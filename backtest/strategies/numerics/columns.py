"""Column-by-column arithmetic on tables with a row for each period."""

from functools import lru_cache

import numpy as np

from backtest.core.arrays import Floats

_FLAT = 1e-12  # a shorter column is a constant, up to rounding


def sums_of_squares(table: Floats) -> Floats:
    """(J,) for an (n, J) table, without an array of its squares."""
    return np.einsum("tj,tj->j", table, table)


@lru_cache(maxsize=64)
def decay(length: int, half_life: float) -> Floats:
    """Weights for so many rows, oldest first, that halve every `half_life` rows back and sum to one."""
    weights = 0.5 ** (np.arange(length)[::-1] / half_life)
    weights /= weights.sum()
    weights.flags.writeable = False
    return weights


def unit_columns(table: Floats) -> Floats:
    """The (n, J) table centred, with columns of length one, so that U'U holds correlations. Constants become zero."""
    centred = table - table.mean(axis=0)
    lengths = np.sqrt(sums_of_squares(centred))
    centred /= np.maximum(lengths, _FLAT)
    return centred
