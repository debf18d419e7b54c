"""The estimators that track volatility, each against the same method written out plainly."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backtest import Window
from backtest.core.errors import EstimationError
from backtest.core.time.spans import Span
from backtest.strategies.numerics.garch import fit_dcc, fit_garch
from backtest.strategies.numerics.kernels.volatility import dcc_loss
from backtest.strategies.past import Bars, GivenPast
from tests.helpers import distance, estimate
from tests.strategies.windows import correlation, market_returns, window_of


def simulated_dcc(days, assets, a, b, seed):
    rng, target = np.random.default_rng(seed), 0.4 + 0.6 * np.eye(assets)
    q, shocks = target, np.empty((days, assets))
    for day in range(days):
        shocks[day] = np.linalg.cholesky(correlation(q)) @ rng.normal(size=assets)
        q = (1 - a - b) * target + a * np.outer(shocks[day], shocks[day]) + b * q
    return shocks, target


def with_garch(shocks, a, b):
    variance, returns = 1.0, np.empty_like(shocks)
    for day, shock in enumerate(shocks):
        returns[day] = np.sqrt(variance) * shock
        variance = 1 - a - b + a * returns[day] ** 2 + b * variance
    return returns


def clustered_returns(days, assets, seed=2):
    return 0.01 * with_garch(simulated_dcc(days, assets, 0.05, 0.9, seed)[0], 0.08, 0.88) * np.linspace(1, 2, assets)


def shrunk(standard):
    return correlation(estimate("nl-lw", Window(standard.copy())).matrix())


def test_garch_matches_arch():
    from arch import arch_model

    returns = with_garch(np.random.default_rng(0).normal(size=4000), 0.08, 0.88)
    returns /= np.sqrt(np.mean(returns**2))
    expected, found = arch_model(returns, mean="Zero").fit(disp="off", backcast=1.0), fit_garch(returns[:, None])
    assert [*found.a, *found.b] == pytest.approx(expected.params.iloc[1:].to_numpy(), abs=5e-3)
    assert distance(found.standard[:, 0], expected.std_resid) < 1e-2


def test_garch_recovers_each_assets_parameters():
    a, b = np.tile([[0.03, 0.08, 0.2, 0.3], [0.95, 0.88, 0.6, 0.0]], 10)
    returns = with_garch(np.random.default_rng(0).normal(size=(6000, 40)), a, b) * np.geomspace(1e-3, 1, 40)
    returns[:2000, ::3] = np.nan
    found = fit_garch(returns)
    assert found.a.reshape(10, 4).mean(axis=0) == pytest.approx(a[:4], abs=0.012)
    assert found.b.reshape(10, 4).mean(axis=0) == pytest.approx(b[:4], abs=0.03)
    alone = fit_garch(returns[2000:, [33]])
    assert [*alone.a, *alone.b, *alone.tomorrow] == pytest.approx([found.a[33], found.b[33], found.tomorrow[33]])


def test_garch_is_not_fitted_to_a_few_months():
    found = fit_garch(clustered_returns(150, 2))
    assert (found.a.tolist(), found.b.tolist()) == ([0.06] * 2, [0.9] * 2)


@pytest.mark.parametrize(("a", "b"), [(0.04, 0.92), (0.015, 0.975), (0.1, 0.7)])
def test_dcc_recovers_its_parameters_from_returns(a, b):
    standard = fit_garch(with_garch(simulated_dcc(4000, 16, a, b, seed=1)[0], 0.08, 0.88)).standard
    found_a, found_b = fit_dcc(standard, shrunk(standard))
    assert found_a == pytest.approx(a, rel=0.15)
    assert 1 - found_b == pytest.approx(1 - b, rel=0.2)


def test_the_composite_likelihood_and_its_slopes():
    shocks, target = simulated_dcc(70, 5, 0.05, 0.9, seed=0)

    def plain(a, b):
        q, total = target, 0.0
        for shock in shocks:
            for pair in ([j, j + 1] for j in range(4)):
                r = correlation(q[np.ix_(pair, pair)])
                total += np.log(np.linalg.det(r)) + shock[pair] @ np.linalg.solve(r, shock[pair])
            q = (1 - a - b) * target + a * np.outer(shock, shock) + b * q
        return total / (70 * 4)

    slopes = [(plain(0.1 + da, 0.8 + db) - plain(0.1 - da, 0.8 - db)) / 2e-6 for da, db in 1e-6 * np.eye(2)]
    assert dcc_loss(shocks, np.full(4, 0.4), 0.1, 0.8) == pytest.approx([plain(0.1, 0.8), *slopes], rel=1e-6)


def plain_dcc(daily, days_ahead):
    """The mean forecast for a day. Only the fitted parameters are the product's."""
    centred = daily - daily.mean(axis=0)
    garch, long_run = fit_garch(centred), centred.var(axis=0)
    variance, standard = long_run, np.empty_like(centred)
    for day, returns in enumerate(centred):
        standard[day] = returns / np.sqrt(variance)
        variance = (1 - garch.a - garch.b) * long_run + garch.a * returns**2 + garch.b * variance
    q = target = shrunk(standard)
    a, b = fit_dcc(standard, target)
    for shock in standard:
        q = (1 - a - b) * target + a * np.outer(shock, shock) + b * q
    total, r = 0, correlation(q)
    for _ in range(days_ahead):
        total = total + r * np.sqrt(np.outer(variance, variance))
        r, variance = (1 - a - b) * target + (a + b) * r, long_run + (garch.a + garch.b) * (variance - long_run)
    return total / days_ahead


@pytest.mark.parametrize(
    ("frequency", "holding", "days_ahead", "days_a_period"),
    [("monthly", "1m", 21, 21), ("monthly", "3m", 63, 21), ("weekly", "1w", 5, 252 / 52), ("daily", "1d", 1, 1)],
)
def test_dcc_equals_the_plain_recursion(frequency, holding, days_ahead, days_a_period):
    daily = clustered_returns(630, 4)
    found = estimate("dcc-nl", window_of(daily, frequency, holding=Span.parse(holding))).matrix()
    assert distance(found, days_a_period * plain_dcc(daily, days_ahead)) < 1e-6


@pytest.mark.parametrize(
    ("frequency", "span", "spec", "days"),
    [
        ("daily", "1400d", "dcc-nl", 1400),
        ("daily", "300d", "dcc-nl", 300),
        ("daily", "300d", "dcc-nl:days=500", 500),
        ("daily", "600d", "dcc-nl:days=250", 250),
        ("monthly", "70m", "dcc-nl", 1260),
    ],
)
def test_which_days_are_read(frequency, span, spec, days):
    daily = clustered_returns(1470, 3)
    found = estimate(spec, window_of(daily, frequency, span)).matrix()
    assert distance(found / (21 if frequency == "monthly" else 1), plain_dcc(daily[-days:], 21)) < 1e-6


@pytest.mark.parametrize(
    ("frequency", "names", "market"),
    [("daily", ("SMB", "Mkt-RF"), "factor"), ("daily", ("SMB", "HML"), "mean"), ("monthly", ("SMB", "Mkt-RF"), "mean")],
)
def test_the_factor_model_is_the_market_plus_dcc_of_its_residuals(frequency, names, market):
    shocks = clustered_returns(630, 8)
    factors, daily = shocks[:, :2], shocks[:, 2:] + shocks[:, [1]] * np.linspace(0.5, 1.5, 6)
    series = factors[:, 1] if market == "factor" else daily.mean(axis=1)
    betas = np.polyfit(series, daily, 1)[0]
    expected = series.var(ddof=1) * np.outer(betas, betas) + plain_dcc(daily - np.outer(series, betas), 21)
    factors = window_of(factors, frequency).returns
    found = estimate("afm1-dcc-nl", window_of(daily, frequency, factors=factors, factor_names=names)).matrix()
    assert distance(found / (21 if frequency == "monthly" else 1), expected) < 1e-6


def test_a_day_that_the_window_left_out_does_not_shift_the_market():
    daily = market_returns(400, 13)
    market, daily = daily[:, :1], daily[:, 1:]
    plain = window_of(daily, "daily", factors=market, factor_names=("Mkt-RF",))
    holiday = np.insert(daily, 390, [0.01] + [np.nan] * 11, axis=0)
    found = estimate("afm1-dcc-nl:days=300", replace(plain, past=GivenPast({"daily": holiday})))
    assert distance(found.matrix(), estimate("afm1-dcc-nl:days=300", plain).matrix()) < 1e-9


def plain_ewvol(returns, half_life):
    squares = pd.DataFrame(np.vstack([(returns**2).mean(axis=0), returns**2]))
    volatility = np.sqrt(squares.ewm(halflife=half_life, adjust=False).mean().to_numpy())
    return shrunk(np.clip(returns / volatility[:-1], -4.2, 4.2)) * np.outer(volatility[-1], volatility[-1])


def test_ewvol_equals_its_plain_form():
    daily = clustered_returns(630, 6)
    daily[400, 2] = 0.3  # to be clipped
    assert distance(estimate("ewvol-nl", window_of(daily, "daily")).matrix(), plain_ewvol(daily, 60)) < 1e-9
    monthly = window_of(daily, "monthly")
    assert distance(estimate("ewvol-nl:half_life=1m", monthly).matrix(), 21 * plain_ewvol(daily, 21)) < 1e-9
    assert distance(estimate("ewvol-nl", Window(monthly.returns)).matrix(), plain_ewvol(monthly.returns, 12)) < 1e-9


def plain_average_oracle(history, length, pair_length, after, pairs):
    from sklearn.isotonic import isotonic_regression

    def vectors(returns):
        return np.linalg.eigh(np.corrcoef(returns.T))[1]

    oracles, null = [], history.shape[1] - (pair_length - 1)
    for end in np.linspace(pair_length, len(history) - after, pairs).round().astype(int):
        earlier = vectors(history[end - pair_length : end])
        oracles.append(np.diag(earlier.T @ np.corrcoef(history[end : end + after].T) @ earlier))
    mean, today = np.mean(oracles, axis=0), history[-length:]
    if null > 0:
        mean[:null] = mean[:null].mean()
    cleaned = (vectors(today) * isotonic_regression(mean)) @ vectors(today).T
    return correlation(cleaned) * np.outer(today.std(axis=0, ddof=1), today.std(axis=0, ddof=1))


@pytest.mark.parametrize(("assets", "holding", "after"), [(12, "1d", 21), (12, "3m", 63), (90, "1m", 21)])
def test_the_average_oracle_equals_its_plain_form(assets, holding, after):
    daily = market_returns(420, assets)
    found = estimate("average-oracle:pairs=16", window_of(daily, "daily", "63d", holding=Span.parse(holding)))
    assert distance(found.matrix(), plain_average_oracle(daily, 63, 63, after, 16)) < 1e-9


@pytest.mark.parametrize(
    ("spec", "assets", "length", "pairs", "years", "after"),
    [
        ("average-oracle", 20, 63, 24, 10, 21),
        ("average-oracle", 290, 150, 7, 7, 36),
        ("average-oracle", 600, 63, 4, 4, 63),
        ("average-oracle:pairs=2", 20, 63, 2, 4, 126),
        ("average-oracle:pairs=2", 140, 378, 2, 6, 126),
    ],
)
def test_the_average_oracle_takes_fewer_pairs_for_more_assets(spec, assets, length, pairs, years, after):
    daily = market_returns(11 * 252, assets)
    found = estimate(spec, window_of(daily, "daily", f"{length}d"))
    expected = plain_average_oracle(daily[-252 * years :], length, length, after, pairs)
    assert distance(found.matrix(), expected) < 1e-9
    assert distance(expected @ found.solve(np.ones(assets)), np.ones(assets)) < 1e-9


def test_the_average_oracle_finds_its_pairs_inside_a_window_that_has_no_past():
    monthly = window_of(market_returns(2520, 10), "monthly").returns
    found = estimate("average-oracle:pairs=4", Window(monthly)).matrix()
    assert distance(found, plain_average_oracle(monthly, 120, 96, 12, 4)) < 1e-9


@pytest.mark.parametrize("name", ["dcc-nl", "afm1-dcc-nl", "ewvol-nl", "average-oracle", "ensemble"])
@pytest.mark.parametrize("frequency", ["daily", "monthly"])
def test_a_young_stock_keeps_its_volatility_and_correlation(name, frequency):
    def ratios(seed):
        daily = market_returns(1260, 20, seed)
        young = daily.copy()
        young[:-252, :4], young[:-21, 4] = np.nan, np.nan
        whole, found = (estimate(name, window_of(returns, frequency)).matrix() for returns in (daily, young))
        sd = np.sqrt(found.diagonal() / whole.diagonal())
        return sd[:4].mean(), correlation(found)[:4, 5:].mean() / correlation(whole)[:4, 5:].mean(), sd[4]

    sd, alike, sd_after_a_month = np.mean([ratios(seed) for seed in range(5)], axis=0)
    assert sd == pytest.approx(1, abs=0.07)
    assert alike == pytest.approx(1, abs=0.15)
    assert sd_after_a_month == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("name", ["dcc-nl", "afm1-dcc-nl", "ewvol-nl", "average-oracle"])
def test_a_stock_of_two_quiet_days_is_taken_for_a_typical_one(name):
    daily = market_returns(630, 10)
    daily[:-2, 0], daily[-2:, 0] = np.nan, [1e-4, 2e-4]
    variances = estimate(name, window_of(daily, "weekly")).matrix().diagonal()
    assert 0.7 < variances[0] / np.median(variances) < 2


def test_a_halt_is_no_evidence_of_calm():
    halted, missing = market_returns(630, 5), market_returns(630, 5)
    halted[300:400, 0], missing[300:302, 0], missing[302:400, 0] = 0, 0, np.nan
    found, expected = (estimate("dcc-nl", window_of(daily, "daily")).matrix() for daily in (halted, missing))
    assert distance(found, expected) < 1e-12


def test_a_fading_variance_has_a_floor():
    daily = market_returns(630, 5) * np.geomspace(1, 0.01, 630)[:, None]
    found = estimate("dcc-nl", window_of(daily, "daily", holding=Span(1, "d"))).matrix().diagonal()
    assert found == pytest.approx(0.05 * daily.var(axis=0))


def test_young_stocks_keep_what_their_residuals_have_in_common():
    rng = np.random.default_rng(5)
    market, shared = rng.normal(0, 0.01, (2, 1260, 1))
    daily = market + shared + rng.normal(0, 0.005, (1260, 12))
    daily[:-252, :3] = np.nan
    found = estimate("afm1-dcc-nl", window_of(daily, "daily", factors=market, factor_names=("Mkt-RF",))).matrix()
    assert correlation(found)[:3, 3:].mean() == pytest.approx(2 / 2.25, abs=0.025)


def test_an_asset_without_daily_returns_is_named():
    daily = market_returns(630, 3)
    daily[:, 1] = np.nan
    with pytest.raises(EstimationError, match="no daily returns of B"):
        estimate("dcc-nl", window_of(daily, "monthly", assets=np.array(list("ABC"), object)))


def test_the_range_model_is_dcc_of_regularised_returns():
    rng = np.random.default_rng(0)
    returns = clustered_returns(400, 5)
    closes = 100 * np.cumprod(1 + returns, axis=0)
    previous = closes / (1 + returns)
    opens = previous * (1 + 0.3 * returns + rng.normal(0, 0.002, returns.shape))
    highs = np.maximum(opens, closes) * (1 + rng.uniform(0, 0.01, returns.shape))
    lows = np.minimum(opens, closes) * (1 - rng.uniform(0, 0.01, returns.shape))
    highs[:50, 0] = np.nan
    variance = 0.17 / 0.25 * np.log(opens / previous) ** 2 + 0.83 / 0.75 * np.log(highs / lows) ** 2 / (4 * np.log(2))
    regularised = np.tanh(5000 * returns) * np.sqrt(variance)
    regularised[:50, 0] = returns[:50, 0]

    # With its mirror image, a series has a mean of zero, so dcc-nl removes nothing from it.
    bars = Bars(opens / previous - 1, highs / closes - 1, lows / closes - 1, closes)
    past = GivenPast({"daily": np.vstack([returns, -returns])}, daily_bars=Bars(*(np.vstack([x, x]) for x in bars)))
    found = estimate("idr-dcc-nl", Window(past.tables["daily"], frequency="daily", per_year=252, past=past))
    expected = estimate("dcc-nl", window_of(np.vstack([regularised, -regularised]), "daily"))
    np.testing.assert_allclose(found.matrix(), expected.matrix(), rtol=1e-5)
