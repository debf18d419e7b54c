"""Assets that would wreck any minimum-variance portfolio: stale ones, takeover targets and near-copies."""

from collections.abc import Callable

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Frequency
from backtest.strategies.screens.screen import Screen
from backtest.strategies.screens.takeovers import LOOKBACK, takeover_targets
from backtest.strategies.window import Window

MAX_CORRELATION = 0.99
HALTED_PERIODS: dict[Frequency, int] = {"monthly": 6, "weekly": 8, "daily": 21}
_UNCHANGED = 1e-12
_ROUNDING = 1e-4
_LEAST_ROWS = 12  # with fewer, unrelated assets are often almost perfectly correlated
_SAMPLED_ROWS = 32
_SAMPLE_SLACK, _SLACK = 15, 5  # times the allowed distance from a correlation of 1
_TILE = 256


def unchanged(changes: Floats) -> Flags:
    return np.abs(changes) < _UNCHANGED


def stale_assets(total: Floats, excess: Floats, frequency: Frequency) -> Flags:
    """Assets whose return has not changed of late, or is mostly zero. Both (n, J) tables may hold NaN."""
    stale = 2 * (total == 0).sum(axis=0) > np.isfinite(total).sum(axis=0)
    for returns in (total, excess):
        recent = returns[-HALTED_PERIODS[frequency] :]
        stale |= unchanged(np.fmax.reduce(recent) - np.fmin.reduce(recent))
    return stale


def under_bid(window: Window, stale: Flags) -> Flags:
    """Assets whose volatility has collapsed, as it does under a takeover bid, while their true risk has not."""
    if not np.count_nonzero(stale):
        return takeover_targets(window.returns, window.per_year, lambda: _lookback(window))
    found = np.zeros(len(stale), bool)
    if not stale.all():
        found[~stale] = takeover_targets(
            window.returns[:, ~stale], window.per_year, lambda: _lookback(window)[:, ~stale]
        )
    return found


def _lookback(window: Window) -> Floats:
    longer = window.history(window.frequency, LOOKBACK)
    return window.returns if longer is None else longer


def find_screen(returns: Floats, hidden: Flags, max_correlation: float, suspects: Flags | None = None) -> Screen:
    """Hide assets whose lack of variance would draw the whole portfolio, and merge near-copies.

    `suspects` is the result of `possible_copies`, where the caller has it.
    """
    if suspects is None:
        suspects = possible_copies(
            returns[sample_rows(len(returns))], lambda chosen: returns[:, chosen], max_correlation
        )
    first = (
        _first_copies(returns, np.flatnonzero(suspects & ~hidden), max_correlation)
        if np.count_nonzero(suspects)
        else None
    )
    if first is None and not np.count_nonzero(hidden):
        return Screen.everything(len(hidden))
    live, group = np.flatnonzero(~hidden), np.full(len(hidden), -1)
    if not len(live):
        raise EstimationError("every asset is halted or has stale prices")
    shown, group[live], copies = np.unique(
        live if first is None else first[live], return_inverse=True, return_counts=True
    )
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


def sample_rows(rows: int) -> slice:
    return slice(None, None, -max(1, rows // _SAMPLED_ROWS))


def possible_copies(sample: Floats, every_row: Callable[[Flags], Floats], max_correlation: float) -> Flags:
    """Assets that track another loosely on the `sample_rows`, and closely on every row of those assets.

    All the correlations would cost as much as `lw`. A gap in its rows makes an asset no suspect.
    """
    distance = 1 - min(max_correlation, MAX_CORRELATION)
    suspects = _correlated(sample, 1 - _SAMPLE_SLACK * distance)
    if suspects.any():
        suspects[suspects] = _correlated(every_row(suspects), 1 - _SLACK * distance)
    return suspects


def _correlated(returns: Floats, threshold: float) -> Flags:
    unit = _unit_columns(np.ascontiguousarray(returns, np.float32))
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
