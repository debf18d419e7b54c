import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import t as student
from scipy.stats import ttest_rel

from backtest.reports.statistics.blocks import LEAST_MONTHS, Draws, by_month, studentised
from backtest.reports.statistics.coverage import clustering_p, coverage_p
from backtest.reports.statistics.inference import LEAST_MONTHS_HAC, Pair, diebold_mariano_p, two_sided_p
from backtest.reports.statistics.multiple import (
    first_copies,
    holm,
    holm_over_distinct,
    lowest_loss_p,
    lowest_variance_p,
)
from backtest.reports.statistics.pooling import pool_markets, pooled_test
from backtest.reports.statistics.regression import regress
from scripts.benchmarks.plain import bootstrap_p
from tests.helpers import ORACLES
from tests.reports.statistics.sizes import exchangeable, paired_sizes, pooled_size, set_sizes

X, Y = np.loadtxt(ORACLES / "pair.csv", delimiter=",", skiprows=1).T


@pytest.mark.parametrize("row", list(pd.read_csv(ORACLES / "pair_tests.csv").itertuples()))
def test_hac_tests_match_oracle(row):
    pair, statistic = (
        Pair(row.scale * X, row.scale * Y, prewhiten=row.se_type == "hac_pw"),
        row.test.replace("logvar", "variance"),
    )
    delta, error = pair.estimate(statistic)
    p = pair.sharpe_hac_p() if statistic == "sharpe" else two_sided_p(delta / error)
    assert (delta, error, p) == pytest.approx((row.delta, row.se, row.p), rel=1e-8)


def test_bootstrap_matches_oracle():
    starts = np.loadtxt(ORACLES / "pair_boot_starts.csv", delimiter=",", dtype=int)
    assert Pair(X, Y).bootstrap_p(Draws.from_starts(starts, 288, 6)) == {"sharpe": 0.04, "variance": 0.002}


def test_bootstrap_equals_a_loop_where_blocks_do_not_divide_the_months():
    starts, pair = np.random.default_rng(0).integers(77, size=(499, 12)), Pair(X[:77], Y[:77])
    for statistic, p in pair.bootstrap_p(Draws.from_starts(starts, 77, 6)).items():
        delta, se = pair.estimate(statistic)
        assert p == bootstrap_p(X[:77], Y[:77], statistic, starts, 6, abs(delta) / se)


@pytest.mark.parametrize(
    ("per_month", "months"), [(1, LEAST_MONTHS), (1, LEAST_MONTHS_HAC), (1, 311), (4, 240), (21, 36), (21, 120)]
)
def test_the_paired_tests_hold_their_size(per_month, months):
    rates = paired_sizes(per_month, months)
    assert rates[["variance", "sharpe", "dm"]].max() < 0.07  # three standard errors above 5%
    assert 0.025 < rates["band"] < 0.09
    if months >= LEAST_MONTHS_HAC:
        assert rates.min() > 0.01
        assert rates["hac"] < 0.07


def test_on_daily_returns_the_confidence_set_holds_its_size_where_the_plain_one_does_not():
    rates = set_sizes(21, 48, samples=400)
    assert rates["plain 6"] > 0.3
    assert 0.01 < rates["ours 6"] < 0.145  # three standard errors above 10%
    assert 0.055 < rates["ours 2"] < 0.145


def test_on_daily_losses_the_confidence_set_holds_its_size():
    rng = np.random.default_rng(0)
    month = np.repeat(np.arange(48), 21)
    lowest = [lowest_loss_p(exchangeable(rng, 6, 21, 48) ** 2, month, 7, seed=0).min() for _ in range(100)]
    assert np.mean(np.array(lowest) <= 0.1) < 0.19  # three standard errors above 10%


def test_the_pooled_test_holds_its_size():
    assert 0.01 < pooled_size(60, samples=300) < 0.088  # three standard errors above 5%


def test_studentised_draws_equal_a_loop():
    rng = np.random.default_rng(0)
    influences = rng.standard_t(4, (40, 2))
    starts = rng.integers(40, size=(5, 6))
    errors, drawn = studentised(influences, Draws.from_starts(starts, 40, 6))
    means = np.array([influences[(start + np.arange(6)) % 40].mean(axis=0) for start in range(40)])
    np.testing.assert_allclose(errors, means.std(axis=0) * (6 / 40) ** 0.5)
    for own, t_values in zip(starts, drawn.T, strict=True):
        shift = means[own].mean(axis=0) - influences.mean(axis=0)
        np.testing.assert_allclose(t_values, abs(shift) / means[own].std(axis=0) * 6**0.5)


def test_pooling_gains_from_other_markets_and_nothing_from_the_same_one_twice():
    rng = np.random.default_rng(0)
    month = np.repeat(np.arange(100), 21)
    markets = list(rng.normal(size=(4, len(month), 2)) * [1, 0.97])
    draws = Draws.random(100, 999, 0, 10)

    def margin(returns):
        return pooled_test(pool_markets(returns, [month] * len(returns)), 0, draws)[1][1]

    assert margin(markets[:1] * 4) == pytest.approx(margin(markets[:1]))
    assert margin(markets) == pytest.approx(2.2 / (4 * len(month)) ** 0.5, rel=0.3)  # the SD of a log ratio of SDs


def test_a_short_market_weighs_as_much_as_a_long_one():
    rng = np.random.default_rng(0)
    long, short = rng.normal(size=(4000, 2)), rng.normal(size=(1000, 2)) * [1, 2]
    pool = pool_markets([long, short], [np.arange(4000), np.arange(1000) + 2000])
    assert np.diff(pool.log_sds)[0] == pytest.approx(np.log(2) / 2, abs=0.04)
    _, margins = pooled_test(pool, 0, Draws.random(4000, 499, 0, 1))
    assert margins[1] == pytest.approx(1.96 * (1 / 4000 + 1 / 1000) ** 0.5 / 2, rel=0.15)


def test_breaches_are_counted_and_their_clusters_found():
    assert coverage_p(np.array([True, True, True]), 0.1) == pytest.approx(0.001)
    assert coverage_p(np.arange(100) < 10, 0.1) == 1
    assert clustering_p(np.array([0, 1, 1, 0, 0], bool)) == pytest.approx(5 / 6)  # 1 - C(2,2) / C(4,2)
    assert clustering_p(np.arange(500) // 5 == 7) < 1e-6
    assert clustering_p(np.arange(500) % 100 == 7) == 1
    assert np.isnan(clustering_p(np.zeros(9, bool)))


def test_daily_returns_give_the_tests_more_power_than_their_months():
    rng, month = np.random.default_rng(0), np.repeat(np.arange(60), 21)
    first, second = rng.normal(size=(2, len(month))) * [[0.01], [0.0115]]
    draws = Draws.random(60, 999, 0)
    assert Pair(first, second, months=month).bootstrap_p(draws)["variance"] < 0.02
    assert Pair(*(one.reshape(60, 21).sum(axis=1) for one in (first, second))).bootstrap_p(draws)["variance"] > 0.1


def test_months_of_unequal_length_do_not_change_the_estimate():
    month = np.sort(np.random.default_rng(0).integers(40, size=len(X)))
    assert Pair(X, Y, months=month).estimate("variance")[0] == pytest.approx(np.log(X.var() / Y.var()))
    assert by_month(X, month).mean() == pytest.approx(X.mean())


def test_diebold_mariano_is_a_t_test_where_gaps_are_independent_and_ignores_the_unit():
    first, second = np.random.default_rng(1).exponential([[1], [1.1]], (2, 3000))
    t_value = -student.ppf(diebold_mariano_p(first, second) / 2, df=83)
    assert t_value == pytest.approx(abs(ttest_rel(first, second).statistic), rel=0.15)
    assert diebold_mariano_p(1e-12 * first, 1e-12 * second) == pytest.approx(diebold_mariano_p(first, second))
    assert diebold_mariano_p(first, first) == 1


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])), [0.09, np.nan, 0.04, 0.09, 0.6])


def test_identical_series_do_not_differ():
    assert Pair(X, X).bootstrap_p(Draws.random(288, 99, 0)) == {"sharpe": 1, "variance": 1}
    assert Pair(X, X).sharpe_hac_p() == 1


def test_copies_are_one_test_and_copies_of_the_baseline_are_none():
    copies = first_copies(np.column_stack([X, Y, X + 1e-15, Y, X - Y]))
    assert copies.tolist() == [0, 1, 0, 1, 4]
    adjusted = holm_over_distinct(np.array([np.nan, 0.01, 1, 0.01, 0.04]), copies, baseline=0)
    np.testing.assert_allclose(adjusted, [np.nan, 0.02, 1, 0.02, 0.04])


@pytest.mark.parametrize("per_month", [1, 3])
def test_the_confidence_set_drops_the_risky_and_keeps_copies(per_month):
    returns = np.column_stack([2 * X, X, Y * 3, X])
    months = np.arange(len(X)) // per_month
    for p in (lowest_variance_p(returns, months, 6, seed=0), lowest_loss_p(returns**2, months, 6, seed=0)):
        assert p[1] == p[3] == 1
        assert max(p[0], p[2]) < 0.05
    assert lowest_variance_p(returns[:, :1], months, 6, seed=0).tolist() == [1]


@pytest.mark.parametrize("months", [40, 287])
def test_the_confidence_set_equals_that_of_arch(months):
    losses = (np.random.default_rng(months).normal(size=(months, 7)) * np.linspace(1.25, 1, 7)) ** 2
    oracle = pytest.importorskip("arch.bootstrap").MCS(losses, 0.1, 1000, 6, bootstrap="circular", seed=3)
    oracle.compute()
    expected = oracle.pvalues["Pvalue"].sort_index().to_numpy()
    assert len(set(expected)) > 2
    np.testing.assert_allclose(lowest_loss_p(losses, np.arange(months), 6, seed=3), expected)


@pytest.mark.parametrize("count", [60, 2000])
def test_loadings_and_their_errors_equal_those_of_statsmodels(count):
    statsmodels = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(count)
    factors = rng.normal(size=(count, 3))
    returns = 0.1 + factors @ rng.normal(size=(3, 2)) + lfilter([1], [1, -0.5], rng.standard_t(5, (count, 2)), axis=0)
    found = regress(returns, factors)
    for at in range(2):
        errors = {"maxlags": {60: 3, 2000: 7}[count], "use_correction": True}
        fit = statsmodels.OLS(returns[:, at], statsmodels.add_constant(factors)).fit(cov_type="HAC", cov_kwds=errors)
        np.testing.assert_allclose(found.coefficients[:, at], fit.params)
        np.testing.assert_allclose(found.errors[:, at], fit.bse)
        assert found.r_squared[at] == pytest.approx(fit.rsquared)
    assert regress(returns, factors[:, [0, 0]]) is None
