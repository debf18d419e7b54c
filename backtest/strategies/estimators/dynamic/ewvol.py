"""Exponential volatilities with shrunk correlations."""

import numpy as np

from backtest.core.time.spans import Span
from backtest.strategies.covariance import Covariance, Dense, Rescaled
from backtest.strategies.estimators.dynamic.fine_returns import HISTORY, Days, fine_returns, fine_spans
from backtest.strategies.numerics.completion import completed
from backtest.strategies.numerics.garch import exponential_volatility
from backtest.strategies.numerics.shrinkage import shrunk_correlation
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

_HALF_LIFE = Span(60, "d")
_LEAST_HALF_LIFE_PERIODS = 12  # a volatility from fewer is mostly noise
_CLIP = 4.2  # standard deviations, so that no one day decides a correlation


@estimator(
    "ewvol-nl", citation="RiskMetrics (1996); Ledoit and Wolf (2020)", uses="daily", history=HISTORY, reads=fine_spans
)
def exponential_nonlinear(window: Window, *, half_life: Span | None = None, days: Days = None) -> Covariance:
    """Exponential volatilities, and nonlinearly shrunk correlations of the returns divided by them.

    Without `half_life`, it is 60 days or 12 periods, whichever is longer.
    """
    fine = fine_returns(window, days)
    per_year = fine.per_year
    default = max(_HALF_LIFE.periods(per_year), _LEAST_HALF_LIFE_PERIODS)
    periods = half_life.periods(per_year) if half_life else default
    standard, volatility = exponential_volatility(fine.values, periods)
    np.clip(standard, -_CLIP, _CLIP, out=standard)
    correlation = shrunk_correlation(completed(standard))
    return Rescaled(Dense(correlation), volatility * np.sqrt(per_year / window.per_year))
