"""`characteristics-fm` against skfolio's model, and against the covariance that returns were drawn from."""

import numpy as np
import pandas as pd
import pytest

from backtest import Window
from backtest.core.errors import EstimationError
from backtest.strategies.estimators.factors.characteristics import regress_cross_sections
from tests.helpers import estimate

ASSETS = 60
SECTORS = np.arange(ASSETS) % 4
VALUE = np.linspace(-1, 1, ASSETS) / np.linspace(-1, 1, ASSETS).std()
EXPOSURES = np.column_stack([np.ones(ASSETS), VALUE, SECTORS[:, None] == np.arange(4)])
FACTOR_SD = np.array([0.01, 0.004, 0.005, 0.005, 0.005, 0.005])
SPECIFIC_SD = np.random.default_rng(1).uniform(0.008, 0.012, ASSETS)


def window(periods, **fields):
    rng = np.random.default_rng(0)
    returns = (rng.normal(size=(periods, 6)) * FACTOR_SD) @ EXPOSURES.T + rng.normal(
        size=(periods, ASSETS)
    ) * SPECIFIC_SD
    labels = np.array(list("ABCD"), object)[SECTORS]
    attributes = {"mcap": rng.lognormal(0, 0.5, ASSETS), "Sector": labels, "value": VALUE}
    return Window(returns, attributes=attributes, **fields)


def test_the_regressions_match_skfolios():
    from skfolio.containers import AssetPanel
    from skfolio.descriptor import Passthrough
    from skfolio.factor_exposure import FixedWeightedFactor, GlobalFactor, OneHotCategoricalFactors
    from skfolio.prior import CharacteristicsFactorModel

    seen = window(150)
    growth = np.cumprod(1 + seen.returns, axis=0)
    caps = seen.attributes["mcap"] * growth / growth[-1]
    fields = {
        "returns": seen.returns.copy(),
        "market_cap": caps,
        "value": np.tile(VALUE, (150, 1)),
        "size": np.log(caps),
    }
    names = np.array([f"S{number}" for number in range(ASSETS)])
    panel = AssetPanel(fields, pd.date_range("2000-01-31", periods=150, freq="ME").to_numpy(), names)
    panel.add_categorical_field("sector", np.tile(SECTORS, (150, 1)), levels=list("ABCD"))
    raw = {"outlier_transformer": "passthrough", "scoring_transformer": "passthrough"}
    factors = [
        ("market", GlobalFactor()),
        ("sector", OneHotCategoricalFactors("sector", family="industry")),
        *((name, FixedWeightedFactor(descriptors=[(name, Passthrough(name))], **raw)) for name in ("value", "size")),
    ]
    model = CharacteristicsFactorModel(factors=factors, constrained_families=[("industry", None)])
    theirs = model.fit(characteristics=panel).factor_model_.idio_returns

    ours = regress_cross_sections(seen, None, ("value", "size")).residuals
    assert len(ours) == 126
    np.testing.assert_allclose(ours, theirs[-126:], atol=1e-10)


def test_it_recovers_the_covariance_that_returns_came_from():
    truth = (EXPOSURES * FACTOR_SD**2) @ EXPOSURES.T + np.diag(SPECIFIC_SD**2)
    found = estimate("characteristics-fm", window(1500, frequency="daily", per_year=252))
    assert np.linalg.norm(found.matrix() - truth) < 0.15 * np.linalg.norm(truth)
    assert found.residual.mean() == pytest.approx((SPECIFIC_SD**2).mean(), rel=0.05)

    without = estimate("characteristics-fm:styles=beta", window(1500, frequency="daily", per_year=252))
    assert without.residual.mean() > 1.05 * found.residual.mean()


def test_exposures_are_those_of_the_year_before():
    seen = window(120)
    exposures = regress_cross_sections(seen, None, ("momentum", "beta", "volatility")).exposures
    recent = seen.returns[-24:]
    expected = [
        np.log1p(seen.returns[-12:-1]).sum(axis=0),
        np.polyfit(recent.mean(axis=1), recent, 1)[0],
        np.sqrt((recent**2).mean(axis=0)),
    ]
    for column, values in enumerate(expected, 1):
        np.testing.assert_allclose(exposures[:, column], np.clip((values - values.mean()) / values.std(), -3, 3))


@pytest.mark.parametrize(
    ("parameter", "message"), [("groups=country", "Choose from Sector"), ("styles=x", "momentum, value")]
)
def test_an_unknown_name_is_refused(parameter, message):
    with pytest.raises(EstimationError, match=message):
        estimate(f"characteristics-fm:{parameter}", window(60))
