"""A strategy that gives weights directly, and reads daily returns where the store has them."""

import numpy as np

from backtest import estimator


@estimator("inverse-vol", gives="weights", uses="daily")
def inverse_volatility(window):
    """Weights in proportion to one over the last year's volatility."""
    last_year = window.returns[-12:] if window.daily is None else window.daily[-252:]
    inverse = 1 / np.nanstd(last_year, axis=0)
    return inverse / inverse.sum()
