"""Our estimators for use inside skfolio, which accepts only its own subclasses."""

from skfolio.moments import BaseCovariance

from backtest import sklearn


class CovarianceEstimator(sklearn.CovarianceEstimator, BaseCovariance):
    """Pass it wherever skfolio takes a `covariance_estimator`."""

    assume_centered = False  # skfolio's `score` and `mahalanobis` read it
