"""The one path from a window to a forecast, for backtests, `weights`, simulations and scikit-learn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Frequency, Span
from backtest.strategies import plugins
from backtest.strategies.covariance import Covariance, Dense, Precision, solve_dense, symmetric
from backtest.strategies.screens.screen import Screen
from backtest.strategies.screens.screening import MAX_CORRELATION, find_screen, stale_assets, under_bid
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Past, Window

Estimate = Covariance | Floats  # a covariance, or weights that sum to one
_NO_REACH = Span(0, "d")
_LEAST_GAP = 1e-6  # the variance by which copies differ, as a share of their own


def screened(window: Window, screen: Screen) -> Window:
    """The window without hidden assets, and with the mean of each group of near-copies in their place."""
    if screen.changes_nothing:
        return window
    return replace(
        window,
        returns=screen.combine(window.returns),
        assets=window.assets[screen.shown] if len(window.assets) else window.assets,
        attributes={name: values[screen.shown] for name, values in window.attributes.items()},
        past=window.past and _ScreenedPast(window.past, screen),
        memo={},
    )


@dataclass(frozen=True)
class _ScreenedPast:
    whole: Past
    screen: Screen

    def per_year(self, frequency: Frequency) -> float | None:
        return self.whole.per_year(frequency)

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        table = self.whole.total_returns(frequency, span)
        known = np.isfinite(table)
        with np.errstate(invalid="ignore"):
            return self.screen.combine(np.where(known, table, 0)) / self.screen.combine(known.astype(float))


def shown_to(strategy: Strategy, window: Window, fitted: Floats | None = None) -> Window:
    """The window with only what the strategy declares, so that its company in a run changes nothing."""
    inputs = strategy.inputs
    return window.changed(
        factors=window.factors if "factors" in inputs else None,
        factor_names=window.factor_names if "factors" in inputs else (),
        past=window.past if strategy.reads_history else None,
        only_own_frequency=not strategy.reads_every_frequency,
        reach=strategy.estimator.history or _NO_REACH,
        attributes=window.attributes if strategy.reads_attributes else {},
        device=window.device if "device" in inputs else "cpu",
        seed=window.seed if strategy.seed is None else strategy.seed,
        fitted=fitted,
    )


def forecast(strategy: Strategy, window: Window, fitted: Floats | None = None) -> Estimate:
    """The strategy's checked output for a screened window. `fitted` holds its per-asset fits, if they are made."""
    entry, assets = strategy.estimator, window.returns.shape[1]
    if assets == 1 and entry.gives != "weights":  # there is nothing to choose
        return Dense(window.returns.var(ddof=1).reshape(1, 1))
    with plugins.named_failures():
        fitted = window.fitted if fitted is None else fitted
        if strategy.fit and fitted is None:
            fitted = strategy.fit.fit([shown_to(strategy, window)], window.device)[0]
        output = entry.function(shown_to(strategy, window, fitted), **strategy.arguments)
        if isinstance(output, Covariance):
            if not entry.is_built_in:
                _check(np.asarray(output.matrix()), (assets, assets))
            return output
        values = _in_asset_order(output, window)
    shape = (assets,) if entry.gives == "weights" else (assets, assets)
    values = _check(values.reshape(shape) if values.size == assets == 1 else values, shape)
    if entry.gives == "weights":
        return values
    return (Precision if entry.gives == "precision" else Dense)(symmetric(values))


def _check(values: Floats, shape: tuple[int, ...]) -> Floats:
    if values.shape != shape:
        raise EstimationError(f"it returned shape {values.shape}, where {shape} was expected")
    if not np.isfinite(values).all():
        raise EstimationError("it returned NaN or infinite values")
    if values.ndim == 1 and abs(values.sum() - 1) > 1e-8:
        raise EstimationError(f"its weights sum to {values.sum():.6g}, not 1")
    if values.ndim == 2 and np.abs(values - values.T).max() > 1e-6 * np.abs(values).max():
        raise EstimationError("it returned a matrix that is not symmetric")
    return values


def _in_asset_order(output: Any, window: Window) -> Floats:
    """A pandas result that is labelled by asset may come in any order."""
    if output is None:
        raise EstimationError("it returned nothing")
    if hasattr(output, "reindex") and set(output.index) == set(window.assets):
        output = output.loc[window.assets] if output.ndim == 1 else output.loc[window.assets, window.assets]
    return np.array(output, dtype=float)


def screened_alone(window: Window, max_correlation: float = MAX_CORRELATION) -> tuple[Window, Screen]:
    """`screened`, for a window that comes from no store, and so has no total returns beside its own."""
    stale = stale_assets(window.returns, window.returns, window.frequency)
    screen = find_screen(window.returns, stale | under_bid(window, stale), max_correlation)
    return screened(window, screen), screen


def for_every_asset(estimate: Estimate, returns: Floats, screen: Screen) -> Estimate:
    """An estimate over the screen's groups, as one over all the assets that has the same minimum-variance weights.

    Copies differ from their group's mean by as much as they did in `returns`, independently of all else. A hidden
    asset is the minimum-variance portfolio plus the typical asset's variance, which earns it no weight.
    """
    if not isinstance(estimate, Covariance):
        return screen.spread(estimate)
    if screen.changes_nothing:
        return estimate
    inner = estimate.matrix()
    matrix = inner[np.ix_(screen.group, screen.group)]
    for merged in np.flatnonzero(screen.copies > 1):
        members, size = np.flatnonzero(screen.group == merged), int(screen.copies[merged])
        apart = returns[:, members] - returns[:, members].mean(axis=1, keepdims=True)
        gap = max(apart.var(axis=0, ddof=1).sum() / (size - 1), _LEAST_GAP * inner[merged, merged])
        matrix[np.ix_(members, members)] += gap * (np.eye(size) - 1 / size)
    if len(hidden := np.flatnonzero(screen.group < 0)):
        matrix[hidden] = matrix[:, hidden] = 1 / solve_dense(inner, np.ones(len(inner))).sum()
        matrix[hidden, hidden] += np.median(inner.diagonal())
    return Dense(matrix, repair=estimate.repair, model=estimate.model)
