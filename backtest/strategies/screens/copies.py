"""Near-copies, such as two share classes. An estimator would hold a huge long in one against a short in the other.

Two assets are near-copies if they are highly correlated and alike in volatility, or differ only by rounding.
Each asset in a group is a near-copy of every other.
"""

from collections.abc import Callable

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.strategies.numerics.columns import unit_columns

MAX_CORRELATION = 0.99
_MOST_SD_RATIO = 1.1  # share classes differ by a few percent; neighbouring bond maturities by a fifth or more
_ROUNDING = 1e-4  # the last digit of returns that are saved to four places
_FLAT = 1e-24  # stands in for the sum of squares of a constant
_LEAST_ROWS = 12  # with fewer, unrelated assets are often almost perfectly correlated

# The quick search looks first at a sample of the rows. Slacks multiply the allowed distance from a correlation of 1.
_SAMPLED_ROWS = 32
_RECENT_ROWS = 64
_SAMPLE_SLACK = 15
_SLACK = 5
_TILE = 256  # assets at a time, so that their correlations stay in the cache


def first_of_each_group(returns: Floats, suspects: Ints, max_correlation: float) -> Ints:
    """For each asset, the position of the first in its group. Only `suspects` can be merged.

    The (n, J) returns may hold NaN. Each pair is judged on the rows that both have.
    """
    first = np.arange(returns.shape[1])
    if len(suspects) < 2:
        return first
    correlation, is_copy = _near_copies(returns[:, suspects], max_correlation)
    pairs = np.argwhere(np.triu(is_copy, 1))
    closest_first = np.argsort(-correlation[pairs[:, 0], pairs[:, 1]], kind="stable")
    group = np.arange(len(suspects))
    for left, right in pairs[closest_first]:
        members = np.flatnonzero((group == group[left]) | (group == group[right]))
        if is_copy[np.ix_(members, members)].all():
            group[members] = members[0]
    first[suspects] = suspects[group]
    return first


def _near_copies(returns: Floats, max_correlation: float) -> tuple[Floats, Flags]:
    """The (J, J) correlations, and which pairs are near-copies."""
    is_known, values = _known_and_values(returns)
    shared_rows = np.maximum(is_known.T @ is_known, 1)
    # Entry (i, j) is of asset i, over the rows that it shares with j.
    sums = values.T @ is_known
    squares = np.maximum((values**2).T @ is_known - sums**2 / shared_rows, _FLAT)
    products = values.T @ values - sums * sums.T / shared_rows
    correlation = np.minimum(products / np.sqrt(squares * squares.T), 1)

    is_alike = np.maximum(squares, squares.T) <= _MOST_SD_RATIO**2 * np.minimum(squares, squares.T)
    is_copy = (correlation > max_correlation) & is_alike & (shared_rows >= _LEAST_ROWS)
    np.fill_diagonal(is_copy, True)
    for left, right in np.argwhere(~is_copy & (correlation > MAX_CORRELATION)):
        differs = np.abs(returns[:, left] - returns[:, right]) >= _ROUNDING  # False where either is missing
        is_copy[left, right] = not differs.any()
    return correlation, is_copy


def _known_and_values(returns: Floats) -> tuple[Floats, Floats]:
    """1 where a return is known and else 0, and the returns with 0 for NaN."""
    is_known = np.isfinite(returns)
    return is_known.astype(float), np.where(is_known, returns, 0.0)


def sample_rows(rows: int) -> slice:
    """Evenly spread over so many rows, from the last."""
    return slice(None, None, -max(1, rows // _SAMPLED_ROWS))


def possible_copies(sample: Floats, every_row: Callable[[Flags], Floats], max_correlation: float) -> Flags:
    """(J,) assets that track another loosely on the `sample_rows`, and closely on every row of those assets.

    All the correlations would cost as much as `lw`. A gap in its rows makes an asset no suspect.
    """
    suspects = _correlated(sample, _loosened(max_correlation, _SAMPLE_SLACK))
    if suspects.any():
        suspects[suspects] = _correlated(every_row(suspects), _loosened(max_correlation, _SLACK))
    return suspects


def possible_copies_with_gaps(returns: Floats, has_gap: Flags, max_correlation: float) -> Flags:
    """(J,) assets of the pairs that `possible_copies` cannot judge: those that track each other on the latest rows."""
    recent = returns[-_RECENT_ROWS:]
    is_known, values = _known_and_values(recent)
    gapped = np.flatnonzero(has_gap)
    products = values[:, gapped].T @ values
    own_squares = (values[:, gapped] ** 2).T @ is_known
    other_squares = is_known[:, gapped].T @ values**2
    threshold = _loosened(max_correlation, _SAMPLE_SLACK)
    is_close = products > threshold * np.sqrt(own_squares * other_squares)
    is_close[np.arange(len(gapped)), gapped] = False
    suspects = np.array(is_close.any(axis=0))
    suspects[gapped] |= is_close.any(axis=1)
    return suspects


def _loosened(max_correlation: float, slack: float) -> float:
    """The correlation that is `slack` times as far from 1 as any that can merge a pair."""
    return 1 - slack * (1 - min(max_correlation, MAX_CORRELATION))


def _correlated(returns: Floats, threshold: float) -> Flags:
    unit = unit_columns(np.ascontiguousarray(returns, np.float32))
    unit[np.isnan(unit)] = 0
    suspects = np.zeros(unit.shape[1], bool)
    for start in range(0, unit.shape[1], _TILE):
        tile = unit[:, start : start + _TILE].T.copy() @ unit[:, start:]
        np.fill_diagonal(tile, -np.inf)
        if tile.max() > threshold:
            is_close = tile > threshold
            suspects[start : start + _TILE] |= is_close.any(axis=1)
            suspects[start:] |= is_close.any(axis=0)
    return suspects
