from typing import Annotated

import numpy as np

from backtest.strategies.covariance import Factored
from backtest.strategies.numerics.shrinkage import intensity, small_gram
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("ewma", citation="RiskMetrics (1996); Schaefer and Strimmer (2005)", low_rank=True)
def ewma(
    window: Window,
    *,
    decay: Annotated[float, Between(0.5, 1)] = 0.97,
    shrink: Annotated[float, Between(0, 1)] | None = None,
) -> Factored:
    """Exponentially weighted covariance, shrunk toward its diagonal so that it can be inverted.

    Without `shrink`, the intensity is the correlations' sampling variance over their sum of squares.
    """
    months, assets = window.returns.shape
    weights = decay ** np.arange(months)[::-1]
    weights /= weights.sum()
    weighted = (window.returns - weights @ window.returns) * np.sqrt(weights / (1 - weights @ weights))[:, None]
    variances = (weighted**2).sum(axis=0)
    if shrink is None:
        squares = float((small_gram(weighted / np.sqrt(variances)) ** 2).sum()) - assets
        shrink = intensity((assets * (assets - 1) + squares) * float(weights @ weights), squares, 1)
    return Factored(np.sqrt(1 - shrink) * weighted.T, shrink * variances)
