"""The scikit-learn and skfolio adapters."""

from functools import cache

import numpy as np
import pytest
from sklearn.covariance import EmpiricalCovariance
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from backtest import skfolio, weights
from backtest.core.errors import DataError
from backtest.sklearn import CovarianceEstimator, minimum_variance_score
from tests.helpers import market_frames

frames = cache(market_frames)


def months():
    return (1 + frames()["daily"]).resample("ME").prod() - 1


def test_later_days_are_not_seen():
    daily = frames()["daily"]
    cut, whole = (
        CovarianceEstimator("dcc-nl").fit(months().loc[:"1992-06"], daily=given).covariance_
        for given in (daily.loc[:"1992-06"], daily)
    )
    assert np.array_equal(cut, whole)
    with pytest.raises(DataError, match="stop before"):
        CovarianceEstimator("dcc-nl").fit(months(), daily=daily.loc[:"1992-06"])


def test_daily_returns_take_daily_factors_of_their_own_dates():
    returns, factors = frames()["daily"].iloc[100:400], frames()["fine_factors"]
    aligned = CovarianceEstimator("ff3f", factors=factors).fit(returns).covariance_
    plain = CovarianceEstimator("ff3f").fit(returns.to_numpy(), factors=factors.iloc[100:400, :3].to_numpy())
    assert aligned == pytest.approx(plain.covariance_)
    with pytest.raises(DataError, match="X is daily and the factors are monthly"):
        CovarianceEstimator("ff3f", factors=frames()["factors"]).fit(returns)


def test_daily_factors_are_compounded_for_monthly_returns():
    monthly, daily = (
        CovarianceEstimator("ff3f", factors=frames()[name]).fit(months()).covariance_
        for name in ("factors", "fine_factors")
    )
    assert daily == pytest.approx(monthly, abs=0.05 * monthly.max())


@pytest.mark.parametrize("name", ["nl-lw", "dcc-nl"])
def test_it_screens_and_forecasts_as_the_backtest_does(name):
    table = frames()["daily"].tail(500).assign(twin=lambda table: table["S00001"] * 1.001)
    table.loc[table.index.day % 3 > 0, "S00002"] = 0.0
    held = weights(table, name, frequency="daily", window="400d")
    model = CovarianceEstimator(name).fit(table.tail(400).astype("float32"))
    assert model.precision_.sum(axis=1) / model.precision_.sum() == pytest.approx(held["weight"].to_numpy(), abs=1e-4)


def test_skfolio_can_score_it():
    train, test = months().iloc[:36], months().iloc[36:]
    model = skfolio.CovarianceEstimator("lw").fit(train)
    centred = test.to_numpy() - model.location_
    quadratic = np.einsum("tj,jk,tk->t", centred, model.precision_, centred)
    expected = -(quadratic.mean() + np.linalg.slogdet(2 * np.pi * model.covariance_)[1]) / 2
    assert model.score(test) == pytest.approx(expected)


def test_its_score_is_scikit_learns():
    train, test = months().iloc[:36], months().iloc[36:]
    ours = CovarianceEstimator("lw").fit(train)
    theirs = EmpiricalCovariance().fit(train)
    theirs.covariance_, theirs.precision_ = ours.covariance_, ours.precision_
    assert ours.score(test) == pytest.approx(theirs.score(test))
    with pytest.raises(ValueError, match="same order"):
        ours.score(test.iloc[:, ::-1])


@pytest.mark.parametrize("scoring", [None, minimum_variance_score])
def test_a_grid_search_finds_the_number_of_factors(scoring):
    rng = np.random.default_rng(0)
    returns = 0.01 * (rng.standard_normal((300, 3)) @ rng.normal(0.5, 1, (3, 30)) + rng.standard_normal((300, 30)))
    grid = {"strategy": ["poet:k=1:c=100", "poet:k=3:c=100"]}
    search = GridSearchCV(CovarianceEstimator(), grid, cv=TimeSeriesSplit(3), scoring=scoring, error_score="raise")
    assert search.fit(returns).best_params_ == {"strategy": "poet:k=3:c=100"}
