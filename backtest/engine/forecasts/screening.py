"""Decide which of a window's assets are hidden from estimators, and which are merged."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.engine.forecasts.suspects import Suspects, find_suspects, shared_stops
from backtest.engine.job import Job
from backtest.engine.market.timing import WindowSpec
from backtest.strategies.screens.cash import HIGHEST_SD
from backtest.strategies.screens.copies import possible_copies_with_gaps
from backtest.strategies.screens.screen import Screen
from backtest.strategies.screens.screening import find_screen
from backtest.strategies.screens.stale import stale_assets
from backtest.strategies.window import Window

_NO_VARIANCE = 1e-20  # a year; less is rounding


class Screener:
    """Screens the windows of a few successive dates. `is_held` marks the market's assets that any of them has."""

    def __init__(self, job: Job, is_held: Flags) -> None:
        self._job = job
        self._is_held = is_held
        self._suspects: dict[tuple[WindowSpec, range], Suspects] = {}

    def screen(
        self, window: Window, window_spec: WindowSpec, assets: Ints, periods: range, excess: Floats, has_gap: Flags
    ) -> Screen:
        """The screen of a window over the market's (J,) `assets` and `periods`.

        `excess` has its (n, J) returns before they were completed, and `has_gap` marks the assets that needed it.
        """
        max_correlation = self._job.settings.max_correlation
        suspects = self._suspected(window_spec, periods)
        may_be_stale = suspects.stale[assets]
        may_be_copy = suspects.copies[assets]
        if has_gap.any():
            may_be_stale |= has_gap
            may_be_copy |= possible_copies_with_gaps(excess, has_gap, max_correlation)
        is_stale = self._stale(window, assets, periods, excess, may_be_stale)
        is_cash = None
        if self._job.settings.keep_cash:
            is_cash = self._kept_cash(window, assets, periods)
            is_stale &= ~is_cash
        return find_screen(window, is_stale, may_be_copy, max_correlation, is_cash=is_cash, with_gaps=excess)

    def _suspected(self, window_spec: WindowSpec, periods: range) -> Suspects:
        stops = shared_stops(self._job, window_spec, periods.stop)
        if (window_spec, stops) not in self._suspects:
            self._suspects[window_spec, stops] = find_suspects(self._job, window_spec, stops, self._is_held)
        return self._suspects[window_spec, stops]

    def _stale(self, window: Window, assets: Ints, periods: range, excess: Floats, may_be_stale: Flags) -> Flags:
        is_stale = np.zeros(len(assets), bool)
        if may_be_stale.any():
            total = self._total_returns(window, assets[may_be_stale], periods)
            is_stale[may_be_stale] = stale_assets(total, excess[:, may_be_stale], window.frequency)
        return is_stale

    def _kept_cash(self, window: Window, assets: Ints, periods: range) -> Flags:
        """Cash is no stale price, if it earns something and has variance to estimate."""
        variances = window.returns.var(axis=0) * window.per_year
        earns = (self._total_returns(window, assets, periods) > 0).any(axis=0)
        return (variances > _NO_VARIANCE) & (variances < HIGHEST_SD**2) & earns

    def _total_returns(self, window: Window, assets: Ints, periods: range) -> Floats:
        return self._job.market.returns[window.frequency].total.block(assets, periods.start, periods.stop)
