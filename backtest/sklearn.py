"""Our estimators with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError, EstimationError, SettingsError, first_few
from backtest.core.factor_names import RISK_FREE
from backtest.core.time.calendar import DAYS_A_WEEK, Calendar
from backtest.core.time.months import days_of, last_day, month_of
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency
from backtest.core.time.trading_days import frequency_of_dates
from backtest.engine.market.factors import compounded
from backtest.engine.market.timing import own_window
from backtest.execution.pool import one_thread
from backtest.strategies.covariance import Covariance, inverse
from backtest.strategies.forecast import forecast
from backtest.strategies.naming import choose_strategies
from backtest.strategies.networks.network import check_device
from backtest.strategies.past import GivenPast
from backtest.strategies.screens.applying import for_every_asset, screened_alone
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Window

_LONGEST_CLOSURE = 2 * DAYS_A_WEEK  # days by which daily returns may stop before X does
_NO_RANGE = 1e-12  # returns that differ by less are constant


def minimum_variance_score(estimator: Any, X_test: Any, y: Any = None) -> float:
    """For `scoring=`: minus the SD of the estimate's minimum-variance portfolio over (m, J) later returns."""
    weights = estimator.precision_.sum(axis=1) / estimator.precision_.sum()
    returns = validate_data(estimator, X_test, reset=False, dtype=float, ensure_min_samples=2)
    return -float(np.std(returns @ weights, ddof=1))


class CovarianceEstimator(BaseEstimator):
    """Any registered covariance estimator, as `fit`, `score`, `covariance_` and `precision_`.

    Args:
        strategy: a name with any parameters, such as 'dnn-fm' or 'poet:k=3'. X's dates give its frequency;
            without dates it is monthly, unless the name sets one, as in 'dcc-nl:frequency=daily'.
        factors: factor returns by date, for callers such as skfolio that pass only X. Each fit takes the
            dates of its own X.
        random_state: the seed of the networks.
        device: 'cpu' or 'cuda'.

    Attributes:
        covariance_, precision_: (J, J) for one period of X, symmetric and positive definite.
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
        """Estimate from (n, J) excess returns, (n, K) factors and (days, J) daily returns."""
        check_device(self.device)
        strategy, *others = choose_strategies(self.strategy, {})
        if strategy.is_combination:
            raise SettingsError(f"{strategy.label} goes by its members' past results. Use it in `run` or `weights`.")
        if others or strategy.estimator.gives == "weights":
            raise SettingsError(f"'{self.strategy}' is not one covariance estimator.")
        returns = np.array(validate_data(self, X, ensure_min_samples=3, ensure_min_features=2), float, order="F")
        window = self._window(strategy, X, returns, self.factors if factors is None else factors, daily)
        constant = np.ptp(window.returns, axis=0) < _NO_RANGE
        if constant.any():
            names = first_few(window.assets[constant], int(constant.sum()))
            raise EstimationError(f"These assets have no variance: {names}.")
        for name, is_given in (("factors", window.factors is not None), ("daily", window.has("daily"))):
            if name in strategy.estimator.needs and not is_given:
                raise SettingsError(f"{strategy.label} needs {name}: pass fit(X, {name}=...).")
        with one_thread():
            shown, screen = screened_alone(window)
            estimate = for_every_asset(forecast(strategy, shown), window.returns, screen)
            assert isinstance(estimate, Covariance)
            self.covariance_ = np.array(estimate.matrix())
            self.precision_ = inverse(self.covariance_)
        self.location_ = returns.mean(axis=0)
        self.repair_ = estimate.repair
        return self

    def score(self, X_test: Any, y: Any = None) -> float:
        """The mean Gaussian log-likelihood of (m, J) later returns, as scikit-learn's covariance estimators give."""
        check_is_fitted(self)
        centred = validate_data(self, X_test, reset=False, dtype=float) - self.location_
        squared_distance = ((centred @ self.precision_) * centred).sum(axis=1).mean()
        log_determinant = np.linalg.slogdet(2 * np.pi * self.covariance_)[1]
        return float(-(squared_distance + log_determinant) / 2)

    def _window(self, strategy: Strategy, table: Any, returns: Floats, factors: Any, daily: Any) -> Window:
        days = _days(table)
        if days is not None and (np.diff(days) <= 0).any():
            raise DataError("The dates of X must rise, with the oldest first.")
        frequency = (strategy.frequency or "monthly") if days is None else _frequency(days)
        if strategy.frequency not in (None, frequency):
            raise SettingsError(f"X is {frequency}, and '{self.strategy}' asks for {strategy.frequency} returns.")
        calendar = None if days is None else _calendar(days, frequency)
        per_year = PERIODS_A_YEAR[frequency] if calendar is None else calendar.per_year
        tables: dict[Frequency, Floats] = {frequency: returns}
        if daily is not None:
            tables["daily"] = _daily(daily, table, calendar)
        factor_names, values = ((), None) if factors is None else _aligned(factors, len(returns), calendar)
        span = own_window(strategy, frequency)
        rows = slice(-span.whole_periods(per_year) if span else None, None)
        return Window(
            returns=returns[rows].copy(order="F"),
            factors=None if values is None else values[rows],
            factor_names=factor_names,
            assets=np.array([str(name) for name in getattr(table, "columns", range(returns.shape[1]))], object),
            date="" if calendar is None else calendar.name(calendar.ends[-1]),
            seed=self.random_state,
            frequency=frequency,
            per_year=per_year,
            device=self.device,
            past=GivenPast(tables),
        )


def _days(table: Any) -> Ints | None:
    """The day numbers of a table's rows, if it has dates."""
    index = getattr(table, "index", None)
    if isinstance(index, pd.PeriodIndex):
        return days_of(index.to_timestamp(how="end"))
    return days_of(index.tz_localize(None)) if isinstance(index, pd.DatetimeIndex) else None


def _frequency(days: Ints) -> Frequency:
    return frequency_of_dates(days) or "monthly"


def _calendar(days: Ints, frequency: Frequency) -> Calendar:
    if frequency != "monthly":
        return Calendar.of_days(days, frequency)
    ends = last_day(month_of(days))
    return Calendar(frequency, PERIODS_A_YEAR[frequency], ends, ends)


def _daily(daily: Any, table: Any, calendar: Calendar | None) -> Floats:
    """(days, J) daily returns of X's assets and periods."""
    if isinstance(daily, pd.DataFrame) and isinstance(table, pd.DataFrame):
        daily = daily[table.columns]
    days = _days(daily)
    values = np.array(daily, float)
    if days is None or calendar is None:
        return values
    inside = np.flatnonzero((days > calendar.opens_after) & (days <= calendar.ends[-1]))  # later is look-ahead
    if not len(inside) or days[inside].max() < calendar.ends[-1] - _LONGEST_CLOSURE:
        raise DataError("The daily returns stop before X does. Pass later ones, or an earlier X.")
    return values[inside[np.argsort(days[inside])]]


def _aligned(factors: Any, rows: int, calendar: Calendar | None) -> tuple[tuple[str, ...], Floats]:
    """The factors' names, and their returns over each period of X. Finer ones are compounded."""
    days = _days(factors)
    table = pd.DataFrame(factors)
    if days is not None and calendar is not None:
        frequency = _frequency(days)
        if PERIODS_A_YEAR[frequency] < PERIODS_A_YEAR[calendar.frequency]:
            raise DataError(
                f"X is {calendar.frequency} and the factors are {frequency}. Pass {calendar.frequency} ones."
            )
        ends = _calendar(days, frequency).ends
        inside = (ends > calendar.opens_after) & (ends <= calendar.ends[-1])
        if frequency == calendar.frequency:
            table = table.set_axis(ends)[inside].groupby(level=0).first().reindex(calendar.ends)
        else:
            periods = calendar.periods_of(ends[inside])
            table = compounded(table[inside], periods, rows).iloc[np.unique(periods)]
    table = table.drop(columns=RISK_FREE, errors="ignore")
    values = table.to_numpy(float, copy=True)
    if len(values) != rows or not np.isfinite(values).all():
        raise DataError("The factors must have a value for each row of X. Give both a date index, or equal lengths.")
    return tuple(map(str, table.columns)), values
