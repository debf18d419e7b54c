"""What `learned` makes of opens, highs and lows."""

import numpy as np
import pytest
import torch

from backtest import Window
from backtest.core.time.spans import MONTH
from backtest.strategies.learned.bars import days_of
from backtest.strategies.learned.designs import DESIGNS
from backtest.strategies.learned.standardised import standardise
from backtest.strategies.learned.summary import summary_on
from backtest.strategies.numerics.completion import completed
from backtest.strategies.past import Bars, GivenPast
from tests.helpers import distance, estimate
from tests.strategies.screens.test_takeovers import weight_of_first, with_bid
from tests.strategies.windows import correlation, market_returns

DAILY = DESIGNS["daily"]
OF_BARS = [place for place, view in enumerate(DAILY.views) if view.reads_bars]
LATE = "2025-06"
STEPS, STEPS_A_NIGHT = 40, 10


def traded(days, assets, seed=0):
    """Returns, and (3, days, assets) bars, of prices that move in many small steps."""
    paths = market_returns(days * STEPS, assets, seed).reshape(days, STEPS, assets).cumsum(axis=1) / STEPS**0.5
    session, close = paths[:, STEPS_A_NIGHT - 1 :], paths[:, -1]
    return np.expm1(close), np.expm1([session[:, 0], session.max(axis=1) - close, session.min(axis=1) - close])


def window_with(returns, bars):
    past = GivenPast({"daily": returns}, daily_bars=None if bars is None else Bars(*bars, np.ones_like(returns)))
    return Window(completed(returns), date=LATE, frequency="daily", per_year=252, past=past)


def learned(returns, bars):
    return estimate("learned", window_with(returns, bars)).matrix()


def views(returns, bars):
    return summary_on("cpu", returns, DAILY, MONTH, bars).correlations[OF_BARS].numpy()


@pytest.mark.parametrize(
    ("opening", "high", "low", "expected"),
    [
        (101, 104, 100, (101, 104, 100)),
        (np.nan, 104, 101, (100, 104, 100)),  # the day starts at the previous close, which the range then reaches
    ],
)
def test_a_bar_worked_by_hand(opening, high, low, expected):
    """The price closes at 100 and then at 102."""
    history = standardise(torch.full((30, 1), 0.02, dtype=torch.float64), DAILY)
    days = days_of(torch.tensor([opening / 100, high / 102, low / 102]).double().view(3, 1, 1) - 1, history)
    opening, high, low = np.log(expected)
    overnight, intraday = opening - np.log(100), np.log(102) - opening
    wick = ((high - opening) + (low - opening) - intraday) / 0.2274**0.5
    sd = history.volatility.item()
    assert days.parts.flatten().numpy() * sd == pytest.approx([overnight, intraday, wick], rel=1e-3, abs=1e-7)
    variance = overnight**2 + (high - low) ** 2 / 2 - 0.3863 * intraday**2
    assert days.volatilities.item() * sd == pytest.approx(variance**0.5, rel=1e-3)


def test_bars_measure_correlations_more_exactly_than_closes_do():
    truth = np.corrcoef(market_returns(400 * STEPS, 30).T)
    returns, bars = traded(400, 30)
    errors = [np.std(views(returns, given)[0] - truth) for given in (bars, None)]
    assert errors[0] < 0.75 * errors[1]


def test_bars_that_are_all_missing_are_no_bars():
    returns, bars = traded(400, 8)
    assert distance(learned(returns, bars * np.nan), learned(returns, None)) < 1e-5
    assert distance(learned(returns, bars), learned(returns, None)) > 1e-2


@pytest.mark.parametrize("without", [1, 10, 20, 29])
def test_assets_without_bars_seem_neither_safer_nor_less_correlated(without):
    returns, bars = traded(600, 30)
    whole = learned(returns, bars)
    bars[:, :, :without] = np.nan
    mixed = learned(returns, bars)
    across = np.s_[:without, without:]
    least = min(correlation(one)[across].mean() for one in (whole, learned(returns, None)))
    assert correlation(mixed)[across].mean() > least - 0.03  # or each group would seem to diversify the other
    ratios = np.sqrt(mixed.diagonal() / whole.diagonal())
    assert ratios[:without].mean() / ratios[without:].mean() == pytest.approx(1, abs=0.12)


def test_a_day_without_bars_keeps_its_returns():
    returns, bars = traded(300, 6)
    bars[:, -3] = np.nan
    before = views(returns, bars)
    returns[-3, :2] = 0.04, -0.04
    assert (views(returns, bars)[:, 0, 1] < before[:, 0, 1] - 0.005).all()


def test_wide_ranges_raise_the_forecast_although_closes_are_calm():
    returns, bars = traded(600, 20)
    before = learned(returns, bars).diagonal()
    bars[1:, -10:, 0] *= 3
    ratios = learned(returns, bars).diagonal() / before
    assert ratios[0] > 1.3 * ratios[1:].max()


def test_a_holiday_takes_its_row_of_bars_with_it():
    returns, bars = traded(300, 12)
    holiday = learned(np.insert(returns, 290, np.nan, axis=0), np.insert(bars, 290, np.nan, axis=1))
    assert distance(holiday, learned(returns, bars)) < 1e-5


def test_the_narrow_bars_of_a_takeover_target_do_not_draw_the_portfolio():
    returns = with_bid(6, 0.05, 0)
    sizes = np.abs(returns)
    bars = np.array([returns / 3, sizes, -sizes])
    assert abs(weight_of_first("learned", window_with(returns, bars))) < 0.25
    wider = bars.copy()
    wider[:, -60:, 0] *= 5
    assert np.array_equal(learned(returns, wider), learned(returns, bars))


def test_order_does_not_matter_and_odd_bars_still_give_a_covariance():
    returns, bars = traded(300, 12)
    bars[:, :, 0] = 0  # always locked at its limit
    bars[0, :, 1] = np.nan
    bars[:, :, 2] = np.nan
    returns[-1, 3], bars[:, -1, 3] = -1, (-1, 1e6, -1)
    returns[:200, 4] = np.nan
    order = np.random.default_rng(0).permutation(12)
    expected = learned(returns, bars)
    assert np.linalg.eigvalsh(expected).min() > 0
    assert distance(learned(returns[:, order], bars[..., order]), expected[np.ix_(order, order)]) < 1e-3
