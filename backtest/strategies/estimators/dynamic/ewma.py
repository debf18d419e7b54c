"""Exponentially weighted moving averages."""

from typing import Annotated

import numpy as np

from backtest.core.time.spans import MONTH
from backtest.strategies.covariance import Factored
from backtest.strategies.numerics.columns import sums_of_squares
from backtest.strategies.numerics.moments import small_gram
from backtest.strategies.numerics.shrinkage import intensity
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator, only_the_window
from backtest.strategies.screens.takeovers import LOOKBACK, unpinned
from backtest.strategies.window import Window

_FAST_DECAY = 0.96  # with a shorter memory, a few months under a takeover bid would rule the estimate


@estimator(
    "ewma",
    citation="RiskMetrics (1996); Schaefer and Strimmer (2005)",
    low_rank=True,
    history=str(LOOKBACK),
    reads=only_the_window,
)
def ewma(
    window: Window,
    *,
    decay: Annotated[float, Between(0.5, 1)] = 0.97,
    shrink: Annotated[float, Between(0, 1)] | None = None,
) -> Factored:
    """Exponentially weighted covariance, shrunk toward its diagonal so that it can be inverted.

    `decay` is the weight left after a month, at every frequency.
    Without `shrink`, the intensity is the correlations' sampling variance over their sum of squares.
    """
    periods, assets = window.returns.shape
    months_ago = np.arange(periods)[::-1] / window.periods(MONTH)
    weights = decay**months_ago
    weights /= weights.sum()
    is_fast = decay < _FAST_DECAY
    returns = unpinned(window, window.returns, window.frequency) if is_fast else window.returns
    unbiased_weights = weights / (1 - weights @ weights)
    weighted = (returns - weights @ returns) * np.sqrt(unbiased_weights)[:, None]
    variances = sums_of_squares(weighted)
    if shrink is None:
        gram = small_gram(weighted / np.sqrt(variances))
        squared_correlations = float((gram**2).sum()) - assets
        noise = (assets * (assets - 1) + squared_correlations) * float(weights @ weights)
        shrink = intensity(noise, squared_correlations, 1)
    return Factored(np.sqrt(1 - shrink) * weighted.T, shrink * variances)
