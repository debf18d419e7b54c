"""The equal-weighted portfolio."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("ew", citation="DeMiguel, Garlappi and Uppal (2009)", gives="weights", ignores_risk=True, low_rank=True)
def equal_weights(window: Window) -> Floats:
    """Equal weights, 1/J."""
    assets = window.returns.shape[1]
    return np.full(assets, 1 / assets)
