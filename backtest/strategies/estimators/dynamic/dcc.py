"""Dynamic conditional correlations, of daily returns or of their residuals from the market."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.factor_names import MARKET
from backtest.strategies.covariance import Covariance, Dense, Factored
from backtest.strategies.estimators.dynamic.fine_returns import HISTORY, Days, fine_returns, fine_spans, total_returns
from backtest.strategies.numerics.columns import sums_of_squares
from backtest.strategies.numerics.completion import completed
from backtest.strategies.numerics.garch import Garch, fit_dcc, fit_garch
from backtest.strategies.numerics.shrinkage import shrunk_correlation
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

_LOWEST_VARIANCE = 0.05  # of the long-run one, so that a fading price draws no extreme weight
_NEGLIGIBLE = 1e-13  # as a day's weight in a correlation
_EXPLAINED = 1e-12  # a residual variance below this share of the total is rounding

# The values of De Nard, Engle, Ledoit and Wolf (2022).
_OVERNIGHT_SHARE = 0.25  # of a day's variance
_OVERNIGHT_WEIGHT = 0.17  # on the overnight estimate of that variance, which is the noisier
_STEEPNESS = 10_000  # a return within a basis point or two of zero has no clear sign


@estimator("dcc-nl", citation="Engle, Ledoit and Wolf (2019)", needs="daily", history=HISTORY, reads=fine_spans)
def dcc_nl(window: Window, *, days: Days = None) -> Covariance:
    """GARCH volatilities and dynamic correlations around a nonlinearly shrunk target, on daily returns."""
    fine = fine_returns(window, days)
    garch = fit_garch(fine.values - np.nanmean(fine.values, axis=0))
    return Dense(_forecast(window, garch, completed(garch.standard), fine.per_year))


@estimator(
    "afm1-dcc-nl",
    citation="De Nard, Ledoit and Wolf (2021)",
    needs="daily",
    uses="factors",
    history=HISTORY,
    reads=fine_spans,
)
def market_plus_dcc_nl(window: Window, *, days: Days = None) -> Covariance:
    """A static market factor, plus DCC-NL of the residuals. Without a daily Mkt-RF, the market is equal-weighted."""
    fine = fine_returns(window, days)
    returns = completed(fine.values)
    is_missing = np.isnan(fine.values)
    market = _market(window, returns, fine.is_aligned)
    market = market - market.mean()
    residuals = returns - returns.mean(axis=0)
    totals = sums_of_squares(residuals)
    betas = market @ residuals / (market @ market)
    explained = betas**2 * (market @ market)
    if np.any(explained > (1 - _EXPLAINED) * totals):  # an asset is the market itself
        return dcc_nl(window, days=days)
    residuals -= np.outer(betas, market).T
    garch = fit_garch(np.where(is_missing, np.nan, residuals))
    # Residuals have no market to be completed from, so those of the completed returns stand in.
    standard = np.where(is_missing, residuals / np.sqrt(garch.long_run), garch.standard)
    loadings = betas * market.std(ddof=1) * np.sqrt(fine.per_year / window.per_year)
    return Factored(loadings[:, None], _forecast(window, garch, standard, fine.per_year))


@estimator(
    "idr-dcc-nl", citation="De Nard, Engle, Ledoit and Wolf (2022)", needs="bars", history=HISTORY, reads=fine_spans
)
def range_dcc_nl(window: Window, *, days: Days = None) -> Covariance:
    """DCC-NL of returns whose size comes from each day's opening gap and its range from high to low."""
    fine = fine_returns(window, days, _regularised_returns)
    garch = fit_garch(fine.values)
    return Dense(_forecast(window, garch, completed(garch.standard), fine.per_year))


def _regularised_returns(window: Window, span: str | None) -> Floats:
    """Each day's volatility by its bar, with the sign of its return. A day without a bar keeps its return."""
    returns = total_returns(window, span)
    bars = window.bars(span)
    if bars is None:
        return returns
    with np.errstate(divide="ignore"):  # a price of zero makes no bar
        overnight_variance = np.log1p(bars.overnight) ** 2
        log_range = np.log1p(bars.high) - np.log1p(bars.low)
    daytime_variance = log_range**2 / (4 * np.log(2))  # Parkinson (1980)
    variance = _OVERNIGHT_WEIGHT / _OVERNIGHT_SHARE * overnight_variance
    variance += (1 - _OVERNIGHT_WEIGHT) / (1 - _OVERNIGHT_SHARE) * daytime_variance
    sign = np.tanh(_STEEPNESS * returns / 2)
    return np.where(np.isfinite(variance), sign * np.sqrt(variance), returns)


def _market(window: Window, returns: Floats, is_aligned: bool) -> Floats:
    if is_aligned and window.factors is not None and MARKET in window.factor_names:
        return window.factors[-len(returns) :, window.factor_names.index(MARKET)]
    return returns.mean(axis=1)


def _forecast(window: Window, garch: Garch, standard: Floats, per_year: float) -> Floats:
    """The (J, J) covariance of one of the window's periods, on average over its holding period.

    `standard` has (days, J) returns over their GARCH volatilities, with `per_year` rows a year.
    """
    target = shrunk_correlation(standard)
    a, b = fit_dcc(standard, target)

    # The recursion, unrolled: tomorrow's Q is kept * target + recent' recent.
    weights = a * b ** np.arange(len(standard))[::-1]
    kept = 1 - weights.sum()
    does_matter = weights > _NEGLIGIBLE
    recent = standard[does_matter] * np.sqrt(weights[does_matter])[:, None]
    q_diagonal = kept + sums_of_squares(recent)

    # Day by day, volatilities return to their long-run values, and correlations fade from Q's to the target.
    ahead = np.arange(window.holding.whole_periods(per_year))[:, None]
    tomorrow = np.maximum(garch.tomorrow, _LOWEST_VARIANCE)
    expected = 1 + (garch.a + garch.b) ** ahead * (tomorrow - 1)
    sd = np.sqrt(expected * garch.long_run * per_year / (window.per_year * len(ahead)))
    fading = (a + b) ** ahead
    on_q = sd * np.sqrt(fading / q_diagonal)
    faded_to_target = sd * np.sqrt(1 - fading)
    target_within_q = on_q * np.sqrt(kept)
    on_target = np.vstack([faded_to_target, target_within_q])
    forecast = recent.T @ recent
    forecast *= on_q.T @ on_q
    forecast += target * (on_target.T @ on_target)
    return forecast
