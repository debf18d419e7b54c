"""An estimator forecasts one period of its window's frequency, as a function of that window alone."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from backtest import Window
from backtest.core.errors import EstimationError
from backtest.strategies.numerics import moments
from backtest.strategies.registry import built_in
from tests.helpers import distance, estimate
from tests.strategies.windows import DAYS, market_returns, summed, window_of

CLASSICAL = [
    name
    for name, entry in built_in().items()
    if entry.gives == "covariance" and not entry.fit and name != "learned" and "bars" not in entry.needs
]


def market_window(frequency, span, assets=12, seed=0):
    daily = market_returns(2520, assets + 20, seed)
    periods = len(window_of(daily, frequency, span).returns)
    factors = summed(daily[:, assets:].mean(axis=1, keepdims=True), frequency)[-periods:]
    return window_of(daily[:, :assets], frequency, span, factors=factors, factor_names=("Mkt-RF",))


@pytest.mark.parametrize("name", CLASSICAL)
@pytest.mark.parametrize(("frequency", "span"), [("daily", "1260d"), ("weekly", "260w"), ("monthly", "120m")])
def test_the_forecast_is_for_one_period(name, frequency, span):
    true_variances = DAYS[frequency] * market_returns(2520, 32)[:, :12].var(axis=0)
    found = estimate(name, market_window(frequency, span)).matrix()
    assert found.trace() == pytest.approx(true_variances.sum(), rel=0.2)


def test_threads_and_a_shared_memo_change_no_bit():
    windows = [market_window("daily", "300d", seed=seed) for seed in range(4)]
    alone = [[estimate(name, replace(one)).matrix() for name in CLASSICAL] for one in windows]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda one: [estimate(name, one).matrix() for name in CLASSICAL[::-1]][::-1], windows)
    assert np.array_equal(alone, list(together))


def test_estimators_of_one_window_share_its_moments(monkeypatch):
    grams = Mock(wraps=moments.small_gram)
    spectra = Mock(wraps=moments.spectrum_of)
    monkeypatch.setattr(moments, "small_gram", grams)
    monkeypatch.setattr(moments, "spectrum_of", spectra)
    window = market_window("daily", "300d")
    for name in ("sample", "lw", "oas", "lw-market", "lw-corr", "nl-lw", "qis", "poet"):
        estimate(name, window)
    assert grams.call_count == spectra.call_count == 1


@pytest.mark.parametrize(("frequency", "per_month"), [("monthly", 1), ("weekly", 52 / 12), ("daily", 21)])
def test_ewmas_decay_is_for_a_month(frequency, per_month):
    window = market_window(frequency, "5y", assets=3)
    expected = pd.DataFrame(window.returns).ewm(alpha=1 - 0.97 ** (1 / per_month)).cov().to_numpy()[-3:]
    assert distance(estimate("ewma:shrink=0", window).matrix(), expected) < 1e-10


@pytest.mark.parametrize(
    ("name", "periods", "message"),
    [
        ("nl-lw", 12, "at least 13 {}"),
        ("ensemble", 12, "at least 13 {}"),
        ("ewvol-nl", 12, "at least 13 {}"),
        ("ff3f", 3, "at least 4 {}"),
        ("sample", 5, "more {} than assets"),
    ],
)
@pytest.mark.parametrize(("frequency", "unit"), [("daily", "days"), ("weekly", "weeks"), ("monthly", "months")])
def test_messages_count_in_the_windows_unit(name, periods, message, frequency, unit):
    returns = market_returns(periods, 6)
    with pytest.raises(EstimationError, match=message.format(unit)):
        estimate(name, Window(returns[:, 1:], returns[:, :1], frequency=frequency))
