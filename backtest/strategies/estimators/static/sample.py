"""The sample covariance."""

from backtest.core.errors import EstimationError
from backtest.core.time.spans import PERIOD_NAMES
from backtest.strategies.covariance import Dense
from backtest.strategies.numerics import moments
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("sample", citation="Markowitz (1952)")
def sample(window: Window) -> Dense:
    """The sample covariance. It needs more periods than assets."""
    periods, assets = window.returns.shape
    if assets >= periods:
        raise EstimationError(
            f"the sample covariance is singular unless there are more {PERIOD_NAMES[window.frequency]}s than assets. "
            "Use a smaller --top, a longer --window, or lw"
        )
    return Dense(moments.gram(window) / (periods - 1))
