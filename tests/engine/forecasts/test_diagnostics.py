from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from backtest import Window
from backtest.engine.forecasts.diagnostics import GRID, examine
from backtest.strategies.networks.network import Network


@pytest.fixture(scope="module")
def case():
    """Twelve assets that are convex in the first factor and linear in the second, with six later periods."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((306, 2))
    returns = 0.02 * (z[:, :1] ** 2 + z[:, 1:] * rng.uniform(0.5, 1, 12) + 0.3 * rng.standard_normal((306, 12)))
    factors = 0.01 + z * [0.04, 0.02]
    window = Window(returns[:300], factors[:300])
    return Network().train([window], "cpu")[0], window, factors[300:], returns[300:]


def test_fit_statistics_match_scikit_learn_and_skip_what_is_unknown(case):
    trained, window, factors, returns = case
    factors, returns = factors.copy(), returns.copy()
    factors[0, 1] = returns[3:, 1] = returns[:, 2] = np.nan
    found, ols = examine(trained, window, factors, returns), LinearRegression().fit(window.factors, window.returns)
    for name, fitted in {"r2_in": trained.fitted, "r2_in_ols": ols.predict(window.factors)}.items():
        np.testing.assert_allclose(found[name], r2_score(window.returns, fitted, multioutput="raw_values"))
    forecasts = {
        "sse_out": trained.predict(factors[1:]),
        "sse_out_ols": ols.predict(factors[1:]),
        "sse_out_ols_train": LinearRegression().fit(window.factors[:240], window.returns[:240]).predict(factors[1:]),
        "sst_out": window.returns.mean(axis=0),
    }
    for name, forecast in forecasts.items():
        expected = np.nansum((returns[1:] - forecast) ** 2, axis=0)
        expected[2] = np.nan
        np.testing.assert_allclose(found[name], expected, rtol=1e-5)


def test_responses_follow_their_definition_and_find_the_curve(case):
    trained, window, *_ = case
    responses = examine(*case)["responses"]
    ols = LinearRegression().fit(window.factors, window.returns)
    for factor in range(2):
        points = np.tile(window.factors.mean(axis=0), (len(GRID), 1))
        points[:, factor] += GRID * window.factors[:, factor].std(ddof=1)
        gaps = (trained.predict(points) - ols.predict(points)) / window.returns.std(axis=0, ddof=1)
        np.testing.assert_allclose(responses[factor], np.percentile(gaps, [10, 50, 90], axis=1).T, atol=1e-5)
    curved, straight = responses[:, np.isin(GRID, [-2, 0, 2]), 1] @ [0.5, -1, 0.5]
    assert curved > 2 > 0.5 > abs(straight)


@pytest.mark.parametrize("later", [(None, None), (np.zeros((0, 2)), np.zeros((0, 12)))])
def test_the_last_window_has_no_out_of_sample_figures(case, later):
    found = examine(*case[:2], *later)
    assert np.isnan([found["sse_out"], found["sse_out_ols"], found["sst_out"]]).all()
    np.testing.assert_allclose(found["r2_in"], examine(*case)["r2_in"])


def test_a_flat_asset_and_a_repeated_factor_change_nothing_else(case):
    window = case[1]
    wider = replace(window, factors=window.factors[:, [0, 1, 1]])
    padded = replace(wider, returns=np.column_stack([window.returns, np.full(300, 0.001)]))
    without, found = (examine(Network(epochs=5).train([one], "cpu")[0], one, None, None) for one in (wider, padded))
    np.testing.assert_allclose(found["r2_in_ols"], [*examine(*case)["r2_in_ols"], np.nan])
    np.testing.assert_allclose(found["responses"], without["responses"], atol=1e-6)
