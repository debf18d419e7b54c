"""A stock whose price a takeover bid has pinned must not draw the portfolio, and other assets are left alone."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run
from backtest.strategies.numerics.completion import completed
from backtest.strategies.screens.failed_bids import failed_bids
from backtest.strategies.screens.takeovers import pinned_periods, takeover_targets, unpinned
from tests.helpers import estimate
from tests.strategies.windows import market_returns, summed, window_of


def with_bid(months, depth, jump=0.3, days=1512):
    daily = market_returns(days, 30, seed=months)
    daily[-21 * months :, 0] = depth * 0.018 * np.random.default_rng(1).normal(size=21 * months)
    daily[-21 * months - 1, 0] += jump
    return daily


def weight_of_first(spec, window):
    direction = estimate(spec, window).solve(np.ones(30))
    return direction[0] / direction.sum()


@pytest.mark.parametrize("spec", ["dcc-nl", "afm1-dcc-nl", "ewvol-nl", "ensemble", "ewma:decay=0.8"])
@pytest.mark.parametrize(("frequency", "span"), [("daily", "1260d"), ("daily", "252d"), ("monthly", "60m")])
def test_estimators_that_track_volatility_hold_little_of_it(spec, frequency, span):
    for months, depth, jump in [(1, 0.02, 0), (2, 0.2, 0.3), (6, 0.05, 0), (12, 0.1, 0.3), (12, 0.2, 0)]:
        assert abs(weight_of_first(spec, window_of(with_bid(months, depth, jump), frequency, span))) < 0.25


@pytest.mark.parametrize("spec", ["ewvol-nl", "ensemble", "ewma:decay=0.9"])
@pytest.mark.parametrize("frequency", ["weekly", "monthly"])
def test_the_same_without_daily_returns(spec, frequency):
    assert abs(weight_of_first(spec, window_of(with_bid(12, 0.05, jump=0, days=2520), frequency, stored=()))) < 0.1


@pytest.mark.parametrize(("months", "jump"), [(1, 0.3), (5, 0.0), (12, 0.3)])
def test_the_bid_is_dated_to_the_week(months, jump):
    lengths = pinned_periods(with_bid(months, 0.1, jump), 252)
    assert abs(lengths[0] - 21 * months) < 5
    assert not lengths[1:].any()


def test_only_the_pinned_returns_are_replaced_and_by_ordinary_ones():
    daily = with_bid(5, 0.1)
    restored = unpinned(window_of(daily, "daily"), daily, "daily")
    assert np.array_equal(restored[:-105], daily[:-105])
    assert np.array_equal(restored[:, 1:], daily[:, 1:])
    assert restored[-105:, 0].std() == pytest.approx(daily[:, 1:].std(), rel=0.3)
    assert np.corrcoef(restored[-105:, 0], daily[-105:].mean(axis=1))[0, 1] > 0.3


def test_a_doubtful_collapse_is_replaced_but_hides_nothing():
    daily = market_returns(1008, 30)
    daily[:, 0] = 0.012 * np.sign(daily[:, 0]) * np.where(np.arange(1008) < 808, 1, 0.45)
    assert pinned_periods(daily, 252)[0] == 200
    assert not takeover_targets(daily[-252:], 252, lambda: daily).any()


def scaled(*changes):
    daily = market_returns(1008, 30)
    for cells, factor in changes:
        daily[cells] *= factor
    return daily


@pytest.mark.parametrize(
    "daily",
    [
        pytest.param(scaled(), id="ordinary stocks"),
        pytest.param(scaled((np.s_[:, 0], 0.1)), id="a bond fund"),
        pytest.param(scaled((np.s_[:, 0], 0.2), (np.s_[-200:, 0], 0.2)), id="a bond fund whose rates are held still"),
        pytest.param(scaled((np.s_[-200:], 0.2), (np.s_[:, 0], 0.5)), id="a market that calms"),
        pytest.param(scaled((np.s_[-60:, 1:], 5)), id="an asset that sits out a crisis"),
        pytest.param(scaled((np.s_[:-200, 0], 5)), id="a wild stock that settles down"),
        pytest.param(scaled((np.s_[:-30, 0], np.nan)), id="a young stock"),
    ],
)
def test_what_is_no_bid_is_left_alone(daily):
    assert unpinned(window_of(daily, "daily"), daily, "daily") is daily
    assert not takeover_targets(np.nan_to_num(daily[-252:]), 252, lambda: daily).any()
    assert not failed_bids(completed(daily), 252)


@pytest.mark.parametrize(
    ("frequency", "periods", "months", "is_hidden"),
    [
        ("daily", 252, 1, False),
        ("daily", 252, 3, True),
        ("daily", 252, 15, True),
        ("daily", 1260, 3, False),
        ("daily", 1260, 7, True),
        ("monthly", 60, 12, True),
    ],
)
def test_a_long_bid_hides_the_stock_from_every_estimator(frequency, periods, months, is_hidden):
    history = summed(with_bid(months, 0.05), frequency)
    found = takeover_targets(history[-periods:], 252 if frequency == "daily" else 12, lambda: history)
    assert found.tolist() == [is_hidden] + [False] * 29


@pytest.mark.parametrize(("frequency", "window"), [("daily", "252d"), ("monthly", "48m")])
def test_no_strategy_of_a_backtest_holds_much_of_it(frequency, window):
    days = pd.bdate_range(end="2015-12-31", periods=1512)
    daily = pd.DataFrame(with_bid(13, 0.08, jump=0), days, [f"S{number:02}" for number in range(30)])
    names = "sample,lw,nl-lw,poet,hrp,glasso,ewma,dcc-nl,average-oracle:pairs=2,ensemble"
    result = run(Panel.from_frames(daily), names, frequency=frequency, window=window, start="2015-11", jobs=1)
    assert result.weights["strategy"].nunique() == 10
    assert result.weights.query("asset == 'S00'")["weight"].abs().max() < 0.1


def with_failed_bid(months, ended_months_ago, fall=-0.1):
    daily = market_returns(1512, 30, seed=months)
    rows = slice(1512 - 21 * (months + ended_months_ago), 1512 - 21 * ended_months_ago)
    daily[rows, 0] = 0.001 * np.random.default_rng(1).normal(size=21 * months)
    daily[rows.stop, 0] = fall
    return daily, rows


@pytest.mark.parametrize(("months", "ago", "periods"), [(18, 1, 504), (6, 10, 504), (4, 3, 252), (15, 30, 1260)])
def test_a_failed_bid_is_dated_to_the_week(months, ago, periods):
    daily, rows = with_failed_bid(months, ago)
    found = failed_bids(daily[-periods:], 252)
    assert list(found) == [0]
    assert abs(found[0].start + 1512 - periods - rows.start) < 5
    assert abs(found[0].stop + 1512 - periods - rows.stop) < 5


def test_calm_is_no_sign_of_a_bid_among_bond_funds():
    daily, _ = with_failed_bid(6, 10)
    daily[:, 20:] *= 0.15
    assert not failed_bids(daily[-504:], 252)


@pytest.mark.parametrize(("frequency", "window"), [("daily", "504d"), ("weekly", "104w"), ("monthly", "36m")])
@pytest.mark.parametrize("fall", [-0.1, 0.0])
def test_after_a_failed_bid_the_stock_is_held_as_an_ordinary_one(frequency, window, fall):
    days = pd.bdate_range(end="2015-12-31", periods=1512)
    daily = pd.DataFrame(with_failed_bid(18, 6, fall)[0], days, [f"S{number:02}" for number in range(30)])
    names = "lw,nl-lw,poet,hrp,ewma,dcc-nl,ewvol-nl,average-oracle:pairs=2,ensemble"
    result = run(Panel.from_frames(daily), names, frequency=frequency, window=window, start="2015-10", jobs=1)
    weights = result.weights.query("asset == 'S00'").groupby("strategy")["weight"].max()
    assert len(weights) == 9
    assert weights.max() < 0.25, weights
