"""The one path from a window to a forecast, for backtests, `weights`, simulations and scikit-learn."""

from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Span
from backtest.strategies import plugins
from backtest.strategies.covariance import Covariance, Dense, Estimate, Precision, symmetric
from backtest.strategies.screens.applying import for_every_asset, screened_alone  # noqa: F401
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Window

_NO_REACH = Span(0, "d")


def shown_to(strategy: Strategy, window: Window, fitted: Floats | None = None) -> Window:
    """The window with only what the strategy declares, so that its company in a run changes nothing."""
    inputs = strategy.inputs
    return window.changed(
        factors=window.factors if "factors" in inputs else None,
        factor_names=window.factor_names if "factors" in inputs else (),
        past=window.past if strategy.reads_history else None,
        only_own_frequency=not strategy.reads_every_frequency,
        hides_bars="bars" not in inputs,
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
