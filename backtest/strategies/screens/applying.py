"""Take a window through a screen, and an estimate back through it."""

from dataclasses import dataclass, replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.covariance import Covariance, Dense, Estimate, solve_dense
from backtest.strategies.past import Bars, Past
from backtest.strategies.screens.copies import MAX_CORRELATION, possible_copies, sample_rows
from backtest.strategies.screens.failed_bids import with_stand_ins
from backtest.strategies.screens.screen import Screen
from backtest.strategies.screens.screening import find_screen
from backtest.strategies.screens.stale import stale_assets
from backtest.strategies.window import Window

_LEAST_GAP = 1e-6  # the variance by which copies differ, as a share of their own


def screened(window: Window, screen: Screen) -> Window:
    """The window without hidden assets, and with the mean of each group of near-copies in their place.

    The stretch of a failed bid has stand-ins.
    """
    if screen.changes_nothing and not screen.failed_bids:
        return window
    return replace(
        window,
        returns=screen.combine(with_stand_ins(window.returns, screen.failed_bids)),
        assets=window.assets[screen.shown] if len(window.assets) else window.assets,
        attributes={name: values[screen.shown] for name, values in window.attributes.items()},
        past=window.past and _ScreenedPast(window.past, screen),
    )


@dataclass(frozen=True)
class _ScreenedPast:
    whole: Past
    screen: Screen

    def per_year(self, frequency: Frequency) -> float | None:
        return self.whole.per_year(frequency)

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        return self._mean_of_known(self.whole.total_returns(frequency, span))

    def bars(self, span: Span | None) -> Bars | None:
        bars = self.whole.bars(span)
        if bars is None:
            return None
        means = Bars(*map(self._mean_of_known, bars))
        return means._replace(traded=means.traded * self.screen.copies)

    def earlier(self, years: float, day: int | None) -> Past:
        return _ScreenedPast(self.whole.earlier(years, day), self.screen)

    def _mean_of_known(self, table: Floats) -> Floats:
        means = table[:, self.screen.shown]
        for members in self.screen.merged:
            copies = table[:, members]
            known = np.isfinite(copies)
            with np.errstate(invalid="ignore"):
                means[:, self.screen.group[members[0]]] = np.where(known, copies, 0).sum(axis=1) / known.sum(axis=1)
        return means


def screened_alone(window: Window, max_correlation: float = MAX_CORRELATION) -> tuple[Window, Screen]:
    """`screened`, for a window that comes from no store, and so has no total returns beside its own."""
    is_stale = stale_assets(window.returns, window.returns, window.frequency)
    sample = window.returns[sample_rows(len(window.returns))]
    may_be_copy = possible_copies(sample, lambda chosen: window.returns[:, chosen], max_correlation)
    screen = find_screen(window, is_stale, may_be_copy, max_correlation)
    return screened(window, screen), screen


def for_every_asset(estimate: Estimate, returns: Floats, screen: Screen) -> Estimate:
    """An estimate over the screen's groups, as one over all the assets that has the same minimum-variance weights.

    Copies differ from their group's mean by as much as they did in the (n, J) `returns`, independently of all else.
    A hidden asset is the minimum-variance portfolio plus the typical asset's variance, which earns it no weight.
    """
    if not isinstance(estimate, Covariance):
        return screen.spread(estimate)
    if screen.changes_nothing:
        return estimate
    inner = estimate.matrix()
    matrix = inner[np.ix_(screen.group, screen.group)]
    for members in screen.merged:
        group = screen.group[members[0]]
        size = len(members)
        apart = returns[:, members] - returns[:, members].mean(axis=1, keepdims=True)
        gap = max(apart.var(axis=0, ddof=1).sum() / (size - 1), _LEAST_GAP * inner[group, group])
        matrix[np.ix_(members, members)] += gap * (np.eye(size) - 1 / size)
    hidden = screen.hidden
    if len(hidden):
        least_variance = 1 / solve_dense(inner, np.ones(len(inner))).sum()
        matrix[hidden] = least_variance
        matrix[:, hidden] = least_variance
        matrix[hidden, hidden] += np.median(inner.diagonal())
    return Dense(matrix, repair=estimate.repair, was_indefinite=estimate.was_indefinite, model=estimate.model)
