"""Decide which of a window's assets are hidden from estimators, and which are merged."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.engine.forecasts.suspects import Suspects, find_suspects, shared_stops
from backtest.engine.job import Job
from backtest.engine.market.cash import CASH_SD
from backtest.engine.market.timing import LEAST_PERIODS, WindowSpec
from backtest.strategies.screens.screen import Screen
from backtest.strategies.screens.screening import find_screen, stale_assets, under_bid
from backtest.strategies.window import Window

_NO_VARIANCE = 1e-20


class Screener:
    """Screens the windows of a few successive dates. `is_held` marks the market's assets that any of them has."""

    def __init__(self, job: Job, is_held: Flags) -> None:
        self._job = job
        self._is_held = is_held
        self._suspects: dict[tuple[WindowSpec, range], Suspects] = {}

    def screen(
        self, window: Window, window_spec: WindowSpec, assets: Ints, periods: range, gappy: Floats | None
    ) -> Screen:
        """The screen of a window over the market's (J,) `assets` and `periods`.

        `gappy` has its (n, J) excess returns before they were completed, or is None if none was missing.
        """
        nobody, most = np.zeros(len(assets), bool), self._job.settings.max_correlation
        if gappy is not None:  # copies are judged on the rows since the youngest asset listed
            recent = max(len(gappy) - int(np.isfinite(gappy).argmax(axis=0).max()), LEAST_PERIODS)
            return find_screen(window.returns[-recent:], self._hidden(window, assets, periods, gappy, ~nobody), most)
        stale, copies = (nobody if one is None else one[assets] for one in self._suspected(window_spec, periods))
        return find_screen(window.returns, self._hidden(window, assets, periods, window.returns, stale), most, copies)

    def _suspected(self, window_spec: WindowSpec, periods: range) -> Suspects:
        stops = shared_stops(self._job, window_spec, periods.stop)
        if (window_spec, stops) not in self._suspects:
            self._suspects[window_spec, stops] = find_suspects(self._job, window_spec, stops, self._is_held)
        return self._suspects[window_spec, stops]

    def _hidden(self, window: Window, assets: Ints, periods: range, excess: Floats, may_be_stale: Flags) -> Flags:
        def total(chosen: Flags) -> Floats:
            return self._job.market.returns[window.frequency].total.block(assets[chosen], periods.start, periods.stop)

        stale = may_be_stale.copy()
        if np.count_nonzero(stale):
            stale[may_be_stale] = stale_assets(total(may_be_stale), excess[:, may_be_stale], window.frequency)
        hidden = stale | under_bid(window, stale)
        if self._job.settings.keep_cash and hidden.any():  # cash is no stale price, if it has variance to estimate
            variances = np.nanvar(excess[:, hidden], axis=0) * window.per_year
            earns = np.nanmax(total(hidden), axis=0) > 0
            hidden[hidden] = ~((variances > _NO_VARIANCE) & (variances < CASH_SD**2) & earns)
        return hidden
