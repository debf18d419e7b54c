"""Cash among the assets, which would take the whole of any minimum-variance portfolio."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.engine.market.series import ReturnSeries

CASH_SD, CASH_SHARE_OF_MEDIAN = 0.01, 0.1
_SHORTEST_WINDOW, _FEWEST_RETURNS = 12, 6  # over fewer periods, stocks look calm by chance


class CashFinder:
    """Cash has an annual SD under 1% over the window, and under a tenth of the median asset's.

    A price that has never moved is stale, and not cash.
    """

    def __init__(self, series: ReturnSeries, window: int, min_history: int) -> None:
        self._series, self._window = series, max(window, _SHORTEST_WINDOW)
        self._is_ever_calm = self._ever_calm(max(1, min(window, min_history) // 3))

    def _ever_calm(self, length: int) -> Flags:
        """Most assets are ruled out once and for all: a window's squared deviations include those of any part of it."""
        series = self._series
        parts = series.values[: len(series.values) // length * length].reshape(-1, length)
        squares = np.einsum("pt,pt->p", parts, parts) - np.einsum("pt->p", parts) ** 2 / length
        if len(gapped := np.flatnonzero(np.isnan(squares))):
            known = np.nan_to_num(parts[gapped])
            counts = np.maximum(np.isfinite(parts[gapped]).sum(axis=1), 1)
            squares[gapped] = (known**2).sum(axis=1) - known.sum(axis=1) ** 2 / counts
        calm = np.flatnonzero(squares * series.calendar.per_year < 2 * CASH_SD**2 * self._window)  # twice, for rounding
        is_ever_calm = np.zeros(len(series.first), bool)
        is_ever_calm[(series.origin + series.end).searchsorted(calm * length, "right")] = True
        return is_ever_calm

    def among(self, assets: Ints, day: int) -> Flags | None:
        """Which of these assets are cash in the window that ends by `day`. None if none can be."""
        is_cash = self._is_ever_calm[assets]
        if not is_cash.any():
            return None
        stop = self._series.calendar.ended_by(day)
        sd = self._annual_sd(assets[is_cash], stop)
        is_calm = sd < CASH_SD
        if is_calm.any():
            is_calm &= sd < CASH_SHARE_OF_MEDIAN * np.median(self._annual_sd(assets, stop))
            past = self._series.block(assets[is_cash][is_calm], 0, stop)
            is_calm[is_calm] = (np.abs(past) > 0).any(axis=0) & (np.isfinite(past).sum(axis=0) >= _FEWEST_RETURNS)
        is_cash[is_cash] = is_calm
        return is_cash

    def _annual_sd(self, assets: Ints, stop: int) -> Floats:
        returns = self._series.block(assets, stop - self._window, stop)
        return np.nanstd(returns, axis=0, ddof=1, dtype=float) * np.sqrt(self._series.calendar.per_year)
