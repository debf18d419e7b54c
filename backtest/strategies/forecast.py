"""The one path from a window to a forecast, for backtests, `weights`, simulations and scikit-learn."""

from dataclasses import replace
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Span
from backtest.strategies import plugins
from backtest.strategies.covariance import Covariance, Dense, Estimate, Precision, as_array, symmetric
from backtest.strategies.naming import one_strategy
from backtest.strategies.registry import built_in
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Access, Window

_NO_REACH = Span(0, "d")
_SUM_TOLERANCE = 1e-8  # of weights about 1
_SYMMETRY_TOLERANCE = 1e-6  # of the largest entry, which admits single precision


def shown_to(strategy: Strategy, window: Window, fitted: Floats | None = None) -> Window:
    """The window with only what the strategy declares, so that its company in a run changes nothing.

    Built-in estimators share the window's results. Any other gets its own arrays, since compiled code can write even
    into a read-only one.
    """
    entry = strategy.estimator
    inputs = strategy.inputs
    shown = replace(
        window,
        factors=window.factors if "factors" in inputs else None,
        factor_names=window.factor_names if "factors" in inputs else (),
        past=window.past if strategy.reads_history else None,
        attributes=window.attributes if strategy.reads_attributes else {},
        device=window.device if "device" in inputs else "cpu",
        seed=window.seed if strategy.seed is None else strategy.seed,
        fitted=fitted,
        access=Access(entry.history or _NO_REACH, inputs, entry.neighbours),
        recorded={},
    )
    if entry.is_built_in:
        shown.share_with(window)
        return shown
    return replace(
        shown,
        returns=np.copy(shown.returns),
        factors=None if shown.factors is None else np.copy(shown.factors),
        assets=np.copy(shown.assets),
        attributes={name: np.copy(values) for name, values in shown.attributes.items()},
    )


def forecast(
    strategy: Strategy, window: Window, fitted: Floats | None = None, recorded: dict[str, float] | None = None
) -> Estimate:
    """The strategy's checked output for a screened window of J assets: a covariance of one period, or (J,) weights.

    Args:
        fitted: its (n, J) per-asset fits, if they are made already.
        recorded: receives what the estimator gives to `window.record`.
    """
    entry = strategy.estimator
    assets = window.returns.shape[1]
    if strategy.is_combination:
        raise EstimationError(f"{entry.name} goes by its members' past results, so it works only on a store's history")
    if assets == 1 and entry.gives != "weights":  # there is nothing to choose
        return Dense(window.returns.var(ddof=1).reshape(1, 1))
    with plugins.named_failures():
        if fitted is None:
            fitted = window.fitted
        if strategy.fit and fitted is None:
            fitted = strategy.fit.fit([shown_to(strategy, window)], window.device)[0]
        shown = shown_to(strategy, window, fitted)
        with plugins.turn_of(entry):
            output = entry.function(shown, **strategy.arguments)
        if recorded is not None:
            recorded |= shown.recorded
        if isinstance(output, Covariance):
            if not entry.is_built_in:
                _check(np.asarray(output.matrix()), (assets, assets))
            return output
        values = _in_asset_order(output, window)
    shape = (assets,) if entry.gives == "weights" else (assets, assets)
    if values.size == assets == 1:
        values = values.reshape(shape)
    _check(values, shape)
    if entry.gives == "weights":
        return values
    return Precision(symmetric(values)) if entry.gives == "precision" else Dense(symmetric(values))


def forecast_within(window: Window, choice: Any) -> Floats:
    """`window.forecast`: a (J, J) covariance or (J,) weights, in an array that the caller may change."""
    strategy = one_strategy(choice, built_in() | dict(window.access.neighbours))
    _check_declared(window, strategy)
    for name in strategy.estimator.needs:
        if not _has_input(window, name):
            raise EstimationError(f"it asks for a forecast by {strategy.label}, which needs {name} data. There is none")
    if strategy.frequency not in (None, window.frequency):
        raise EstimationError(f"window.forecast cannot change the frequency from {window.frequency}")
    own = window if strategy.window is None else window.latest(strategy.window)
    if own.fitted is not None:  # those fits are the caller's
        own = replace(own, fitted=None)
    try:
        return as_array(forecast(strategy, own))
    except EstimationError as error:
        raise EstimationError(f"in its forecast by {strategy.label}, {error}") from error


def _check_declared(window: Window, strategy: Strategy) -> None:
    """Without all that it reads in a run, the strategy would give another forecast under the same name."""
    access = window.access
    entry = strategy.estimator
    lacking = sorted(name for name in strategy.inputs - {"caps", "device"} if not access.allows(name))
    declarations = [f"uses={tuple(lacking)!r}"] if lacking else []
    if entry.history and access.reach and entry.history.years > access.reach.years:
        declarations.append(f"history='{entry.history}'")
    if declarations:
        raise EstimationError(
            f"it asks for a forecast by {strategy.label}, which reads more than it declares. "
            f"Add {', '.join(declarations)} to its @estimator(...)"
        )


def _has_input(window: Window, name: str) -> bool:
    """For one of an estimator's `needs`."""
    if name == "factors":
        return window.factors is not None
    if name == "daily":
        return window.has("daily")
    if name == "bars":
        return window.bars() is not None
    if name == "caps":
        return "mcap" in window.attributes
    return True  # there is always a device


def _check(values: Floats, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise EstimationError(f"it returned shape {values.shape}, where {shape} was expected")
    if not np.isfinite(values).all():
        raise EstimationError("it returned NaN or infinite values")
    if values.ndim == 1 and abs(values.sum() - 1) > _SUM_TOLERANCE:
        raise EstimationError(f"its weights sum to {values.sum():.6g}, not 1")
    if values.ndim == 2 and np.abs(values - values.T).max() > _SYMMETRY_TOLERANCE * np.abs(values).max():
        raise EstimationError("it returned a matrix that is not symmetric")


def _in_asset_order(output: Any, window: Window) -> Floats:
    """A pandas result that is labelled by asset may come in any order."""
    if output is None:
        raise EstimationError("it returned nothing")
    if hasattr(output, "reindex") and set(output.index) == set(window.assets):
        output = output.loc[window.assets] if output.ndim == 1 else output.loc[window.assets, window.assets]
    return np.array(output, dtype=float)
