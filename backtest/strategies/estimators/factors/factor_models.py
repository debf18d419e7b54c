"""Linear models of the observed factors."""

import numpy as np

from backtest.strategies.covariance import Factored
from backtest.strategies.numerics.columns import sums_of_squares
from backtest.strategies.numerics.regression import regress_on_factors
from backtest.strategies.numerics.repair import repaired
from backtest.strategies.numerics.thresholds import ThresholdRule, adaptive_threshold, fitted_plus_thresholded
from backtest.strategies.parameters import Floor, NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("ff3f", citation="Fama and French (1993)", needs="factors", low_rank=True)
def exact_factor_model(window: Window) -> Factored:
    """Exact factor model: B Sf B' plus diagonal residual variances."""
    fit = regress_on_factors(window)
    variances = sums_of_squares(fit.residuals) / len(fit.residuals)
    return Factored(fit.loadings, variances, fitted=fit.fitted)


@estimator("sfm-poet", citation="Fan, Liao and Mincheva (2011, 2013)", needs="factors")
def thresholded_factor_model(
    window: Window, *, c: NonNegative = 0.5, rule: ThresholdRule = "soft", floor: Floor = 0.5
) -> Factored:
    """Observed factors plus an adaptively thresholded residual covariance."""
    periods, assets = window.returns.shape
    fit = regress_on_factors(window)
    residual = adaptive_threshold(fit.residuals, c * np.sqrt(np.log(assets) / periods), rule)
    return repaired(fit.loadings, residual, floor, fit.fitted)


@estimator("linear-fm", citation="A control for Caner and Daniele", needs="factors")
def linear_control(window: Window, *, c: NonNegative = 3.0, floor: Floor = 0.5) -> Factored:
    """DNN-FM with least squares in place of the networks: it shows what they add."""
    return fitted_plus_thresholded(window.returns, regress_on_factors(window).fitted, c, floor)
