"""Our estimators with scikit-learn's interface."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from backtest.core.arrays import Floats
from backtest.core.errors import DataError, EstimationError, SettingsError, first_few
from backtest.core.months import months_of
from backtest.execution.pool import one_thread
from backtest.strategies.covariance import Covariance, inverse
from backtest.strategies.numerics.networks import check_device
from backtest.strategies.strategy import choose_strategies
from backtest.strategies.window import GivenPast, Window


class CovarianceEstimator(BaseEstimator):
    """Any registered covariance estimator, as `fit`, `covariance_` and `precision_`.

    Args:
        strategy: a name with any parameters, such as 'dnn-fm' or 'poet:k=3'.
        factors: factor returns by date, for callers such as skfolio that pass only X. Each fit takes the
            months of its own X.
        random_state: the seed of the networks.
        device: 'cpu' or 'cuda'.

    Attributes:
        covariance_, precision_: (J, J), symmetric and positive definite.
        location_: (J,) mean returns.
        repair_: how far the published formula was altered for safety, from 0 to 1.
    """

    def __init__(
        self, strategy: str = "ensemble", factors: Any = None, random_state: int = 0, device: str = "cpu"
    ) -> None:
        self.strategy = strategy
        self.factors = factors
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None, *, factors: Any = None, daily: Any = None) -> Self:
        """Estimate from (n, J) monthly excess returns, (n, K) factors and (days, J) daily returns."""
        check_device(self.device)
        strategy, *others = choose_strategies(self.strategy, {})
        if others or strategy.estimator.gives == "weights":
            raise SettingsError(f"'{self.strategy}' is not one covariance estimator.")
        returns = np.array(validate_data(self, X, ensure_min_samples=3, ensure_min_features=2), float, order="F")
        names = np.array([str(name) for name in getattr(X, "columns", range(returns.shape[1]))], object)
        if (constant := np.ptp(returns, axis=0) < 1e-12).any():
            raise EstimationError(f"These assets have no variance: {first_few(names[constant], int(constant.sum()))}.")
        factors = self.factors if factors is None else factors
        for name, given in (("factors", factors), ("daily", daily)):
            if given is None and name in strategy.estimator.needs:
                raise SettingsError(f"{strategy.label} needs {name}: pass fit(X, {name}=...).")
        if isinstance(daily, pd.DataFrame) and isinstance(X, pd.DataFrame):
            daily = daily[X.columns]
            if _is_dated(daily) and _is_dated(X):
                daily = daily[np.isin(_months(daily), _months(X))]  # later days would be look-ahead
        load_daily = None if daily is None else GivenPast({"daily": np.array(daily, float)})
        window = Window(returns, _aligned(factors, X), names, seed=self.random_state, past=load_daily)
        with one_thread():
            if strategy.fit:
                window = replace(window, fitted=strategy.fit.fit([window], self.device)[0])
            estimate = strategy.estimate(window)
            assert isinstance(estimate, Covariance)
            self.covariance_ = estimate.matrix()
            self.precision_ = inverse(self.covariance_)
        self.location_, self.repair_ = returns.mean(axis=0), estimate.repair
        return self


def _is_dated(table: Any) -> bool:
    return isinstance(getattr(table, "index", None), pd.DatetimeIndex | pd.PeriodIndex)


def _months(table: Any) -> Any:
    index = table.index
    return months_of(index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index.tz_localize(None))


def _aligned(factors: Any, returns: Any) -> Floats | None:
    if factors is None:
        return None
    if isinstance(factors, pd.DataFrame):
        factors = factors.drop(columns="RF", errors="ignore")
    if _is_dated(factors) and _is_dated(returns) and not factors.index.equals(returns.index):
        factors = factors.set_axis(_months(factors)).reindex(_months(returns))
    values = np.array(factors, float).reshape(len(factors), -1)
    if len(values) != len(returns) or not np.isfinite(values).all():
        raise DataError("The factors must have a value for each row of X. Give both a date index, or equal lengths.")
    return values
