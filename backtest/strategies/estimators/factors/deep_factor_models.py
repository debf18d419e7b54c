"""Caner and Daniele, "Deep Learning Based Residuals in Nonlinear Factor Models"."""

from backtest.strategies.covariance import Factored
from backtest.strategies.networks.network import Network
from backtest.strategies.numerics.thresholds import fitted_plus_thresholded
from backtest.strategies.parameters import Floor, NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

SPARSE = Network(dropout=0.2, l1=(0.0003, 0.001, 0.003))


@estimator("dnn-fm", citation="Caner and Daniele, sections 2 to 5", needs="factors", fit=Network())
def deep(window: Window, *, c: NonNegative = 3.0, floor: Floor = 0.5) -> Factored:
    """One neural network per asset on the factors, plus a thresholded residual covariance."""
    assert window.fitted is not None
    return fitted_plus_thresholded(window.returns, window.fitted, c, floor)


@estimator("sdnn-fm", citation="Caner and Daniele, section 6", needs="factors", fit=SPARSE)
def sparse_deep(window: Window, *, c: NonNegative = 3.0, floor: Floor = 0.5) -> Factored:
    """DNN-FM with dropout and an L1 penalty whose strength is chosen on validation."""
    return deep(window, c=c, floor=floor)
