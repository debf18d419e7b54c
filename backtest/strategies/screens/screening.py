"""One window's screen, from the rules for stale prices, takeover bids and near-copies."""

from dataclasses import replace

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import EstimationError
from backtest.strategies.screens.copies import first_of_each_group
from backtest.strategies.screens.failed_bids import failed_bids
from backtest.strategies.screens.screen import HIDDEN, Screen
from backtest.strategies.screens.takeovers import LOOKBACK, takeover_targets
from backtest.strategies.window import Window


def find_screen(
    window: Window,
    is_stale: Flags,
    may_be_copy: Flags,
    max_correlation: float,
    *,
    is_cash: Flags | None = None,
    with_gaps: Floats | None = None,
) -> Screen:
    """Hide the assets whose lack of variance would draw the whole portfolio, and merge near-copies.

    Args:
        is_stale: (J,) from `stale_assets`.
        may_be_copy: (J,) from `possible_copies`.
        is_cash: (J,) assets that the user chose to keep, however calm they are.
        with_gaps: the window's (n, J) returns before they were completed, where those are known.
    """
    is_under_bid = _under_bid(window, is_stale)
    if is_cash is not None:
        is_under_bid &= ~is_cash
    is_hidden = is_stale | is_under_bid
    if is_hidden.all():
        raise EstimationError("every asset is halted or has stale prices")
    observed = window.returns if with_gaps is None else with_gaps
    first = first_of_each_group(observed, np.flatnonzero(may_be_copy & ~is_hidden), max_correlation)
    screen = _grouped(first, is_hidden)

    pinned_rows = failed_bids(window.returns, window.per_year)
    pinned_rows = {asset: rows for asset, rows in pinned_rows.items() if not is_hidden[asset]}
    if not pinned_rows and screen.changes_nothing:
        return screen
    return replace(screen, under_bid=tuple(np.flatnonzero(is_under_bid).tolist()), failed_bids=pinned_rows)


def _under_bid(window: Window, is_stale: Flags) -> Flags:
    """Stale assets are no part of the universe that a target is compared with."""
    is_target = np.zeros(len(is_stale), bool)
    if is_stale.all():
        return is_target
    live = ~is_stale if is_stale.any() else np.s_[:]

    def history() -> Floats:
        longer = window.history(window.frequency, LOOKBACK)
        return (window.returns if longer is None else longer)[:, live]

    is_target[live] = takeover_targets(window.returns[:, live], window.per_year, history)
    return is_target


def _grouped(first: Ints, is_hidden: Flags) -> Screen:
    assets = len(first)
    if not is_hidden.any() and (first == np.arange(assets)).all():
        return Screen.everything(assets)
    shown, groups, copies = np.unique(first[~is_hidden], return_inverse=True, return_counts=True)
    group = np.full(assets, HIDDEN)
    group[~is_hidden] = groups
    return Screen(shown, group, copies)
