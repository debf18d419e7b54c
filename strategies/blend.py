"""A covariance estimator with one parameter: backtest run STORE --plugin strategies/blend.py -s blend:share=0.3"""

import numpy as np

from backtest import estimator


@estimator("blend")
def blend(window, share=0.5):
    """The sample covariance, blended with its own diagonal."""
    sample = np.cov(window.returns, rowvar=False)
    return (1 - share) * sample + share * np.diag(np.diag(sample))
