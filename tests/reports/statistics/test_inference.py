import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import t as student
from scipy.stats import ttest_rel

from backtest.reports.statistics.inference import (
    LEAST_MONTHS,
    LEAST_MONTHS_HAC,
    Draws,
    Pair,
    block_length,
    by_month,
    confidence_set_p,
    diebold_mariano_p,
    first_copies,
    holm,
    holm_over_distinct,
    running_ratio_margin,
)
from backtest.reports.statistics.regression import regress
from scripts.benchmarks.plain import bootstrap_p
from tests.helpers import ORACLES

X, Y = np.loadtxt(ORACLES / "pair.csv", delimiter=",", skiprows=1).T


@pytest.mark.parametrize("row", list(pd.read_csv(ORACLES / "pair_tests.csv").itertuples()))
def test_hac_tests_match_oracle(row):
    pair, statistic = (
        Pair(row.scale * X, row.scale * Y, prewhiten=row.se_type == "hac_pw"),
        row.test.replace("logvar", "variance"),
    )
    assert (*pair.estimate(statistic), pair.hac_p(statistic)) == pytest.approx((row.delta, row.se, row.p), rel=1e-8)


def test_bootstrap_matches_oracle():
    starts = np.loadtxt(ORACLES / "pair_boot_starts.csv", delimiter=",", dtype=int)
    assert Pair(X, Y).bootstrap_p(Draws.from_starts(starts, 288, 6)) == {"sharpe": 0.04, "variance": 0.002}


def test_bootstrap_equals_a_loop_where_blocks_do_not_divide_the_months():
    starts, pair = np.random.default_rng(0).integers(77, size=(499, 12)), Pair(X[:77], Y[:77])
    for statistic, p in pair.bootstrap_p(Draws.from_starts(starts, 77, 6)).items():
        delta, se = pair.estimate(statistic)
        assert p == bootstrap_p(X[:77], Y[:77], statistic, starts, 6, abs(delta) / se)


def clustered(rng, rows, per_month, months, spread):
    """Volatility whose logarithm has an SD of `spread` and a half-life of about six months."""
    memory, warm_up = 0.9 ** (1 / per_month), 30 * per_month
    shocks = rng.normal(size=(rows, months * per_month + warm_up)) * spread * np.sqrt(1 - memory**2)
    return np.exp(lfilter([1], [1, -memory], shocks)[:, warm_up:])


@pytest.mark.parametrize(
    ("per_month", "months"),
    [
        (1, LEAST_MONTHS),
        (1, LEAST_MONTHS_HAC),
        (1, 311),
        (4, 240),
        (21, LEAST_MONTHS),
        (21, LEAST_MONTHS_HAC),
        (21, 360),
    ],
)
def test_the_tests_hold_their_size(per_month, months):
    """Two exchangeable series with fat tails, correlation 0.8 and clustered volatility: 5% tests, 1000 times.

    Part of the volatility is each series' own, so that their ratio wanders too. `pytest -s` prints the rates.
    """
    month = np.repeat(np.arange(months), per_month)
    rng, draws, rejections = np.random.default_rng(months), Draws.random(months, 199, 0, block_length(month)), []
    for _ in range(1000):
        volatility = clustered(rng, 1, per_month, months, 0.35) * clustered(rng, 3, per_month, months, 0.1)
        shocks = rng.standard_t(6, volatility.shape) * volatility * 0.025 / per_month**0.5
        first, second = 0.006 / per_month + 0.8**0.5 * shocks[0] + 0.2**0.5 * shocks[1:]
        pair = Pair(first, second, months=month)
        p_values = [*pair.bootstrap_p(draws).values(), pair.hac_p("variance"), pair.hac_p("sharpe")]
        p_values.append(diebold_mariano_p(first**2, second**2, month))
        squares = [by_month((one - one.mean()) ** 2, month)[:, None] for one in (first, second)]
        is_outside = abs(np.log(first.var() / second.var())) > running_ratio_margin(*squares, draws.block)[-1, 0]
        rejections.append([*(p <= 0.05 for p in p_values), is_outside])
    rates = np.mean(rejections, axis=0)
    print(per_month, months, rates)
    assert rates[[0, 1, 4]].max() < 0.07  # three standard errors above 5%
    assert 0.025 < rates[5] < 0.09
    if months >= LEAST_MONTHS_HAC:
        assert rates[:5].min() > 0.01
        assert rates[2:4].max() < 0.11  # the HAC tests are liberal, as the manual says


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
    assert Pair(X, X).hac_p("variance") == 1


def test_copies_are_one_test_and_copies_of_the_baseline_are_none():
    copies = first_copies(np.column_stack([X, Y, X + 1e-15, Y, X - Y]))
    assert copies.tolist() == [0, 1, 0, 1, 4]
    adjusted = holm_over_distinct(np.array([np.nan, 0.01, 1, 0.01, 0.04]), copies, baseline=0)
    np.testing.assert_allclose(adjusted, [np.nan, 0.02, 1, 0.02, 0.04])


def test_the_confidence_set_drops_the_risky_and_keeps_copies():
    p = confidence_set_p(np.column_stack([2 * X, X, Y * 3, X]) ** 2, seed=0)
    assert p[1] == p[3] == 1
    assert max(p[0], p[2]) < 0.01


@pytest.mark.parametrize("months", [40, 287])
def test_the_confidence_set_equals_that_of_arch(months):
    losses = (np.random.default_rng(months).normal(size=(months, 7)) * np.linspace(1.25, 1, 7)) ** 2
    oracle = pytest.importorskip("arch.bootstrap").MCS(losses, 0.1, 1000, 6, bootstrap="circular", seed=3)
    oracle.compute()
    expected = oracle.pvalues["Pvalue"].sort_index().to_numpy()
    assert len(set(expected)) > 2
    np.testing.assert_allclose(confidence_set_p(losses, seed=3), expected)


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
