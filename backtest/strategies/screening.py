"""Assets that would wreck any minimum-variance portfolio: stale ones, takeover targets and near-copies."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import EstimationError
from backtest.core.spans import Frequency
from backtest.strategies.numerics.takeovers import LOOKBACK, takeover_targets
from backtest.strategies.portfolio.screen import Screen
from backtest.strategies.window import Window

MAX_CORRELATION = 0.99
HALTED_PERIODS: dict[Frequency, int] = {"monthly": 6, "weekly": 8, "daily": 21}
_UNCHANGED = 1e-12
_ROUNDING = 1e-4
_LEAST_ROWS = 12  # with fewer, unrelated assets are often almost perfectly correlated
_SAMPLED_ROWS = 32
_SAMPLE_SLACK = 15  # times the allowed distance from a correlation of 1
_TILE = 256


def stale_assets(total: Floats, excess: Floats, frequency: Frequency) -> Flags:
    """Assets whose return has not changed of late, or is mostly zero. Both (n, J) tables may hold NaN."""
    stale = np.zeros(total.shape[1], bool)
    is_zero = total == 0
    if np.count_nonzero(is_zero):
        zeros = np.add.reduce(is_zero.view(np.uint8), axis=0, dtype=np.int32)
        if len(suspects := np.flatnonzero(zeros > 1)):
            stale[suspects] = 2 * zeros[suspects] > np.isfinite(total[:, suspects]).sum(axis=0)
    since = max(len(total) - HALTED_PERIODS[frequency], 0)
    for returns in (total,) if excess is total else (total, excess):
        if not np.abs(returns[-1] - returns[since]).min() >= _UNCHANGED:  # true of NaN too
            stale |= np.fmax.reduce(returns[since:]) - np.fmin.reduce(returns[since:]) < _UNCHANGED
    return stale


def under_bid(window: Window, stale: Flags) -> Flags:
    """Assets whose volatility has collapsed, as it does under a takeover bid, while their true risk has not."""
    count = np.count_nonzero(stale)
    live: Flags | slice = ~stale if count else slice(None)

    def history() -> Floats:
        longer = window.history(window.frequency, LOOKBACK)
        return (window.returns if longer is None else longer)[:, live]

    found = np.zeros(len(stale), bool)
    if count < len(stale):
        found[live] = takeover_targets(window.returns[:, live], window.per_year, history)
    return found


def find_screen(returns: Floats, hidden: Flags, max_correlation: float, suspects: Flags | None = None) -> Screen:
    """Hide assets whose lack of variance would draw the whole portfolio, and merge near-copies.

    `suspects` is the result of `possible_copies`, where the caller has it.
    """
    live = np.flatnonzero(~hidden)
    if not len(live):
        raise EstimationError("every asset is halted or has stale prices")
    suspects = possible_copies(returns, max_correlation) if suspects is None else suspects
    first = _first_copies(returns, np.flatnonzero(suspects & ~hidden), max_correlation)
    group = np.full(len(hidden), -1)
    if first is None:
        group[live] = np.arange(len(live))
        return Screen(live, group, np.ones(len(live), int))
    shown, group[live], copies = np.unique(first[live], return_inverse=True, return_counts=True)
    return Screen(shown, group, copies)


def _first_copies(returns: Floats, suspects: Ints, max_correlation: float) -> Ints | None:
    """For each asset, the first of its near-copies. None if there are none."""
    if len(suspects) < 2:
        return None
    unit = _unit_columns(returns[:, suspects])
    correlation = np.triu(unit.T @ unit, 1)
    first, merged = np.arange(returns.shape[1]), False
    for left, right in np.argwhere(correlation > min(max_correlation, MAX_CORRELATION)):
        pair = suspects[[left, right]]
        if first[pair[0]] == first[pair[1]]:
            continue
        is_correlated = len(returns) >= _LEAST_ROWS and min(correlation[left, right], 1) > max_correlation
        if is_correlated or np.ptp(returns[:, pair], axis=1).max() < _ROUNDING:
            first[first == first[pair].max()], merged = first[pair].min(), True
    return first if merged else None


def possible_copies(returns: Floats, max_correlation: float) -> Flags:
    """Assets that track another loosely on a sample of the rows. All the correlations would cost as much as `lw`.

    A gap in the sample makes an asset no suspect, so pass rows that have none.
    """
    threshold = 1 - _SAMPLE_SLACK * (1 - min(max_correlation, MAX_CORRELATION))
    sample = returns[:: -max(1, len(returns) // _SAMPLED_ROWS)]
    unit = _unit_columns(np.ascontiguousarray(sample, np.float32))
    unit[np.isnan(unit)] = 0
    suspects = np.zeros(unit.shape[1], bool)
    for start in range(0, unit.shape[1], _TILE):
        tile = unit[:, start : start + _TILE].T.copy() @ unit[:, start:]
        np.fill_diagonal(tile, -np.inf)
        if tile.max() > threshold:
            close = tile > threshold
            suspects[start : start + _TILE] |= close.any(axis=1)
            suspects[start:] |= close.any(axis=0)
    return suspects


def _unit_columns(returns: Floats) -> Floats:
    centred = returns - returns.sum(axis=0) / len(returns)
    return centred / np.maximum(np.sqrt(np.einsum("tj,tj->j", centred, centred)), _UNCHANGED)
