import numpy as np
import pytest
from scipy import stats

from backtest.engine.forecasts.tails import standardised, tail_of


def test_standardising_follows_the_recursion():
    returns = np.random.default_rng(0).standard_t(4, 300) * np.linspace(1, 3, 300)
    centred = returns - returns.mean()
    variance = (centred**2).mean()
    scaled = []
    for one in centred:
        scaled.append(one / np.sqrt(variance))
        variance = 0.97 * variance + 0.03 * one**2
    assert standardised(returns) == pytest.approx(stats.zscore(scaled))


def test_normal_shocks_keep_a_normal_tail_when_volatility_changes():
    rng = np.random.default_rng(1)
    returns = rng.standard_normal(40_000) * np.exp(np.sin(np.arange(40_000) / 500))
    normal = stats.norm.ppf(0.99), stats.norm.pdf(stats.norm.ppf(0.99)) / 0.01
    assert tail_of(returns, 0.99) == pytest.approx(normal, rel=0.04)
    assert -np.quantile(returns, 0.01) / returns.std() > 1.15 * normal[0]


def test_it_is_the_tail_of_losses():
    skewed = np.random.default_rng(2).exponential(size=5000)
    assert tail_of(skewed, 0.95).value_at_risk < 1.2 < 1.8 < tail_of(-skewed, 0.95).value_at_risk


def test_a_short_past_gives_no_figure():
    returns = np.random.default_rng(3).standard_normal(99)
    assert np.isnan(tail_of(returns, 0.99)).all()
    assert np.isfinite(tail_of(returns, 0.95)).all()
