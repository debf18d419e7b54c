from typing import Annotated

import numpy as np

from backtest.core.time.spans import MONTH
from backtest.strategies.covariance import Factored
from backtest.strategies.numerics.moments import small_gram
from backtest.strategies.numerics.shrinkage import intensity
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator
from backtest.strategies.screens.takeovers import LOOKBACK, unpinned
from backtest.strategies.window import Window

_FAST_DECAY = 0.96  # with a shorter memory, a few months under a takeover bid would rule the estimate


@estimator("ewma", citation="RiskMetrics (1996); Schaefer and Strimmer (2005)", low_rank=True, history=str(LOOKBACK))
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
    weights = decay ** (np.arange(periods)[::-1] / window.periods(MONTH))
    weights /= weights.sum()
    is_fast = decay < _FAST_DECAY
    returns = unpinned(window, window.returns, window.frequency) if is_fast else window.returns
    weighted = (returns - weights @ returns) * np.sqrt(weights / (1 - weights @ weights))[:, None]
    variances = np.einsum("tj,tj->j", weighted, weighted)
    if shrink is None:
        squares = float((small_gram(weighted / np.sqrt(variances)) ** 2).sum()) - assets
        shrink = intensity((assets * (assets - 1) + squares) * float(weights @ weights), squares, 1)
    return Factored(np.sqrt(1 - shrink) * weighted.T, shrink * variances)
