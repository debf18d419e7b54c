"""Kende's squeeze kernel as a plug-in, from the package squeeze-kernel."""

from squeeze_kernel import SqueezeKernel

import backtest


@backtest.estimator("squeeze-kernel", citation="Kende (2026)")
def squeeze_kernel(window, lam=0.996):
    """The streaming estimator, fed the window's days in order."""
    stream = SqueezeKernel(lam)
    for day in window.returns:
        stream.update(day)
    return stream.covariance()
