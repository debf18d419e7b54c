"""Assets that hedge each other almost exactly."""

from dataclasses import replace

import numpy as np
import pytest

from backtest.strategies.learned.designs import DESIGNS
from tests.helpers import estimate
from tests.strategies.windows import DAYS, market_returns, window_of

LATE = "2025-06"


def with_a_basket(days, assets, noise):
    """The first asset is short three others, as a dollar index is short its currencies."""
    returns = market_returns(days, assets) / 2
    returns[:, 0] = -returns[:, 1:4].mean(axis=1)
    returns[:, 0] += noise * returns[:, 0].std() * np.random.default_rng(1).normal(size=days)
    return returns


def least_risk(covariance):
    direction = np.linalg.solve(covariance, np.ones(len(covariance)))
    return direction / direction.sum()


@pytest.mark.parametrize("date", ["", LATE])
@pytest.mark.parametrize(("frequency", "assets"), [("daily", 8), ("daily", 60), ("daily", 200), ("weekly", 20)])
def test_a_close_hedge_is_found_and_its_risk_is_forecast(frequency, assets, date):
    returns = with_a_basket(3000, assets, noise=0.15)
    past, future = returns[:2000], returns[2000:]
    covariance = estimate("learned", window_of(past, frequency, stored=(), date=date)).matrix() / DAYS[frequency]
    held = least_risk(covariance)
    realised = (future @ held).std()
    assert realised < 1.5 * (future @ least_risk(np.cov(returns.T))).std()
    assert 0.5 < realised / np.sqrt(held @ covariance @ held) < 2


@pytest.mark.parametrize(("days", "assets"), [(1260, 10), (1260, 100), (60, 30), (60, 100)])
def test_chance_makes_no_hedge_of_ordinary_stocks(days, assets, monkeypatch):
    window = window_of(market_returns(days, assets), "daily", date=LATE)
    held = least_risk(estimate("learned", window).matrix())
    monkeypatch.setitem(DESIGNS, "daily", replace(DESIGNS["daily"], finds_hedges=False))
    assert held == pytest.approx(least_risk(estimate("learned", window).matrix()), abs=0.01)
