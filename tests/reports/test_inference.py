import numpy as np
import pandas as pd
import pytest

from backtest.reports.inference import LEAST_MONTHS, LEAST_MONTHS_HAC, Draws, Pair, confidence_set_p, holm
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


@pytest.mark.parametrize("months", [LEAST_MONTHS, LEAST_MONTHS_HAC, 311])
def test_the_tests_hold_their_size(months):
    """Two exchangeable series with fat tails, correlation 0.8 and clustered volatility: 5% tests, 1000 times."""
    rng, draws, rejections = np.random.default_rng(months), Draws.random(months, 199, 0), []
    for _ in range(1000):
        volatility = np.exp(0.15 * np.convolve(rng.normal(size=months + 29), 0.9 ** np.arange(30), "valid"))
        shocks = rng.standard_t(6, (3, months)) * volatility
        pair = Pair(*0.006 + 0.025 * (0.8**0.5 * shocks[0] + 0.2**0.5 * shocks[1:]))
        rejections.append([*pair.bootstrap_p(draws).values(), pair.hac_p("variance"), pair.hac_p("sharpe")])
    rates = (np.array(rejections) <= 0.05).mean(axis=0)
    assert rates[:2].max() < 0.07  # three standard errors above 5%
    if months >= LEAST_MONTHS_HAC:
        assert rates == pytest.approx(0.05, abs=0.025)


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])), [0.09, np.nan, 0.04, 0.09, 0.6])


def test_identical_series_do_not_differ():
    assert Pair(X, X).bootstrap_p(Draws.random(288, 99, 0)) == {"sharpe": 1, "variance": 1}
    assert Pair(X, X).hac_p("variance") == 1


def test_the_confidence_set_drops_the_risky_and_keeps_twins():
    p = confidence_set_p(np.column_stack([2 * X, X, Y * 3, X]), seed=0)
    assert p[1] == p[3] == 1
    assert max(p[0], p[2]) < 0.01
