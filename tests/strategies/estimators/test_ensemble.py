"""The ensemble against docs/estimators/dynamic.md, written out plainly."""

import numpy as np
import pytest

from backtest import Window
from backtest.strategies.past import GivenPast
from tests.helpers import distance, estimate, oracle_window
from tests.strategies.windows import correlation, market_returns, summed, window_of


def weights_of(periods, half_life):
    weights = 0.5 ** (np.arange(periods, 0, -1) / half_life)
    return weights / weights.sum()


def volatility(returns, *half_lives):
    return np.prod([weights_of(len(returns), one) @ returns**2 for one in half_lives], axis=0) ** 0.25


def calmed(series, standard, half_life, calm):
    turbulence = (standard**2).mean(axis=1, keepdims=True)
    damped = series / np.sqrt(turbulence + calm * turbulence.mean())
    return (damped - damped.mean(axis=0)) * np.sqrt(weights_of(len(series), half_life))[:, None]


def market_and_residual(rows, factors=None):
    unit = rows / np.linalg.norm(rows, axis=0)
    market = unit.mean(axis=1)
    if factors is not None:
        market = 0.75 * market + 0.25 * factors @ np.linalg.pinv(factors) @ market
    loadings = unit.T @ market / np.linalg.norm(market)
    return np.outer(loadings, loadings), unit.T @ unit - np.outer(loadings, loadings)


def monthly_view(centred, factors):
    (months, assets), standard = centred.shape, centred / centred.std(axis=0)
    if factors is not None:
        factors = calmed(factors - factors.mean(axis=0), standard, 48, 0.5)
    market, residual = market_and_residual(calmed(standard, standard, 48, 0.5), factors)
    cut = 0.5 * (np.sqrt(np.log(assets) * (weights_of(months, 48) ** 2).sum()) + assets**-0.5)
    links = np.sign(residual) * np.maximum(np.abs(correlation(residual)) - cut, 0) * (1 - np.eye(assets))
    links *= min(1, -0.5 / np.linalg.eigvalsh(links)[0])
    sparse = (links + np.eye(assets)) * np.sqrt(np.outer(residual.diagonal(), residual.diagonal()))
    return 0.75 * market + sparse, volatility(centred, 6, 24)


def daily_views(daily):
    usual = variance = (daily**2).mean(axis=0)
    standard = np.empty_like(daily)
    for day, returns in enumerate(daily):
        variance = variance + (1 - 0.5 ** (1 / 30)) * (returns**2 - variance)
        standard[day] = np.clip(returns / np.sqrt(0.95 * variance + 0.05 * usual), -4, 4)

    def sums(table, days):
        return np.lib.stride_tricks.sliding_window_view(table[1:], days, axis=0).sum(axis=2)

    for days, half_life, volatility_days, half_lives in [(10, 300, 5, (30, 250)), (3, 150, 1, (20, 120))]:
        market, residual = market_and_residual(calmed(sums(standard, days), sums(standard, days), half_life, 0.5))
        kept = 0.4 * residual + 0.6 * np.diag(residual.diagonal())
        yield 0.75 * market + kept, volatility(sums(daily, volatility_days), *half_lives)


def plain_weights(monthly, factors=None, daily=None):
    centred, sd = monthly - monthly.mean(axis=0), monthly.std(axis=0)
    year = monthly[-12:].sum(axis=0) / (np.sqrt(12) * sd)
    outlook = np.exp(-0.07 * np.clip(year - year.mean(), -2.5, 2.5))

    def minimum_variance(inner, scale):
        direction = np.linalg.solve(inner * np.outer(scale, scale), np.ones(len(scale)))
        return direction / direction.sum()

    views = [monthly_view(centred, factors), *([] if daily is None else daily_views(daily))]
    portfolios = [minimum_variance(inner, scale * outlook) for inner, scale in views]
    responsive = np.average(portfolios, axis=0, weights=[0.3, 0.35, 0.35][: len(views)])
    tilted = calmed(centred / sd, centred / sd, 90, 3) * sd**0.75 * volatility(centred, 6, 24) ** 0.25
    steady = minimum_variance(estimate("sf-nl-lw", Window(tilted)).matrix(), np.ones(len(sd)))
    share = np.interp(np.corrcoef(monthly.T).mean(), (0.2, 0.8), (0.05, 0.95))
    return share * steady + (1 - share) * responsive


def minimum_variance_of(spec, window):
    direction = estimate(spec, window).solve(np.ones(window.returns.shape[1]))
    return direction / direction.sum()


def test_monthly_returns_and_factors():
    window = oracle_window(50)
    assert distance(minimum_variance_of("ensemble", window), plain_weights(window.returns, window.factors)) < 1e-7


@pytest.mark.parametrize(
    ("frequency", "span", "days"),
    [("monthly", "120m", 1260), ("weekly", "260w", 1260), ("daily", "1260d", 1260), ("daily", "300d", 300)],
)
def test_every_frequency_blends_ten_years_of_months_with_the_windows_days(frequency, span, days):
    daily = market_returns(3150, 25)
    window, months = window_of(daily, frequency, span), summed(daily, "monthly")[-120:]
    assert distance(minimum_variance_of("ensemble", window), plain_weights(months, daily=daily[-days:])) < 1e-7
    assert distance(minimum_variance_of("ensemble:daily=0", window), plain_weights(months)) < 1e-7


def test_the_daily_view_counts_for_less_where_it_covers_few_assets():
    daily = market_returns(1260, 20)
    monthly = summed(daily, "monthly")
    daily[:, 10:] = np.nan
    window = Window(monthly, past=GivenPast({"daily": daily}))
    both, slow = (minimum_variance_of(spec, window) for spec in ("ensemble:steady=0", "ensemble:steady=0:daily=0"))
    assert both[10:] == pytest.approx(slow[10:] * 0.3 / (0.3 + 0.7 / 4))


def test_its_variances_are_the_recent_ones_in_the_median():
    window = oracle_window(50)
    ratios = estimate("ensemble", window).matrix().diagonal() / volatility(window.centred, 6, 24) ** 2
    assert np.median(ratios) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("frequency", "per_year"), [("daily", 252), ("weekly", 52)])
def test_a_window_with_no_past_serves_every_view_itself(frequency, per_year):
    sd = np.geomspace(0.5, 2, 25)
    window = Window(summed(market_returns(1260, 25) * sd, frequency), frequency=frequency, per_year=per_year)
    best = minimum_variance_of("sample", window)
    for spec in ("ensemble:daily=0", "ensemble:monthly=0:steady=0"):
        assert np.corrcoef(minimum_variance_of(spec, window), best)[0, 1] > 0.9
