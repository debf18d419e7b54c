from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from backtest import design, simulate
from backtest.core.errors import SettingsError
from backtest.simulation.designs import draw
from backtest.simulation.draws import Cell
from backtest.simulation.dynamic import DynamicMarket
from backtest.simulation.tasks import window_of
from backtest.strategies.forecast import forecast
from backtest.strategies.naming import choose_strategies

PLUGIN = """
import numpy as np
from backtest import design

@design("equal", frequency="weekly")
def equal(rng, n, assets, rho: float = 0.3):
    covariance = 1e-4 * (rho + (1 - rho) * np.eye(assets))
    return rng.multivariate_normal(np.zeros(assets), covariance, n), covariance
"""


def test_the_dynamic_designs_truth_is_what_its_future_holds():
    rng = np.random.default_rng(0)
    market = DynamicMarket(rng, 3, 2)
    calm = market.covariance(5)
    while market.covariance(5).trace() < 2 * calm.trace():
        market.step(rng)
    futures = (deepcopy(market) for _ in range(3000))
    returns = np.array([future.step(rng)[0] for future in futures for _ in range(5)])
    truth = market.covariance(5)
    assert returns.T @ returns / len(returns) == pytest.approx(truth, abs=0.04 * truth.max())


def test_its_distant_forecast_is_its_long_run_covariance():
    market = DynamicMarket(np.random.default_rng(0), 4, 1)
    rng = np.random.default_rng(1)
    for _ in range(50):
        market.step(rng)
    distant = 3000 * market.covariance(3000) - 2999 * market.covariance(2999)
    common = 0.16**2 * (np.outer(market._mean_loadings, market._mean_loadings) + 0.25**2 * np.eye(4)) / 252
    assert distant == pytest.approx(common + np.diag(market._residuals.long_run), rel=0.01, abs=1e-7)


def test_its_correlations_change():
    rng = np.random.default_rng(1)
    market = DynamicMarket(rng, 2, 1)
    correlations = []
    for _ in range(1000):
        market.step(rng)
        matrix = market.covariance(1)
        correlations.append(matrix[0, 1] / np.sqrt(matrix[0, 0] * matrix[1, 1]))
    assert np.ptp(correlations) > 0.3


def test_daily_estimators_can_be_simulated():
    summary = simulate("ew,dcc-nl", design="dynamic", n=300, assets=10, reps=3, jobs=1).summary.set_index("strategy")
    assert 1 < summary.loc["dcc-nl", "gmv_ratio"] < summary.loc["ew", "gmv_ratio"]


def test_learned_uses_trained_weights():
    window, _ = window_of(draw(Cell("dynamic", 300, 6, 1), 0, 0))
    assert forecast(choose_strategies("learned", {})[0], window).model not in ("", "untrained")


def test_a_plugins_design_runs_from_the_command_line(cli, tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(PLUGIN)
    out = tmp_path / "out"
    said = cli(
        *("simulate", "--plugin", plugin, "--design", "1,equal:rho=0.6", "-s", "ew,sample", "--n", 40),
        *("--assets", 5, "--reps", 60, "--jobs", 1, "--out", out),
    )
    own = pd.read_csv(out / "summary.csv").set_index(["design", "strategy"]).loc["equal:rho=0.6"]
    assert own.loc["ew", "gmv_ratio"] == pytest.approx(1)
    # Kempf and Memmel (2006): the sample portfolio's expected variance is (n - 2) / (n - J - 1) times the least.
    assert own.loc["sample", "gmv_ratio"] == pytest.approx(38 / 34, abs=3 * own.loc["sample", "gmv_ratio_se"])
    assert own["zero_matrix_error"].tolist() == pytest.approx([1e4 / 0.4] * 2)
    assert "Design equal:rho=0.6" in said.out
    assert "0.0000" in (out / "tables/design-equal_rho_0_6-covariance-error.md").read_text()


def test_an_edited_design_is_drawn_again(tmp_path, monkeypatch):
    monkeypatch.setattr("backtest.simulation.runner.save_simulation", lambda *_: None)
    plugin = tmp_path / "mine.py"
    found = []
    for scale in ("1e-4", "2e-4"):
        plugin.write_text(PLUGIN.replace("1e-4", scale))
        options = {"assets": 3, "reps": 2, "jobs": 1, "out": tmp_path / "out", "overwrite": True}
        found.append(simulate("lw", design="equal", plugins=plugin, **options).summary.loc[0])
    assert found[1]["covariance_error"] == pytest.approx(2 * found[0]["covariance_error"])
    assert found[0]["n"] == 260


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, n, assets: rng.normal(size=(n, assets)), r"must return \(returns, covariance\)"),
        (lambda rng, n, assets: (rng.normal(size=(assets, n)), np.eye(assets)), r"shape \(120, 4\), not \(4, 120\)"),
        (lambda rng, n, assets: (rng.normal(size=(n, assets)), np.ones((assets, assets))), "not positive definite"),
        (lambda rng, n, assets: (rng.normal(size=(n, assets)), np.tri(assets)), "not symmetric"),
        (lambda rng, n, assets: (np.full((n, assets), np.nan), np.eye(assets)), "NaN"),
        (lambda rng, n, assets: (np.random.default_rng().normal(size=(n, assets)), np.eye(assets)), "from `rng`"),
        (lambda rng, n, assets: 1 / 0, "raised ZeroDivisionError"),
        (lambda rng, n, assets: (rng.normal(size=(n, assets)), np.eye(assets)), "ff3f needs factors"),
        (lambda size: None, "must begin as in"),
    ],
)
def test_a_faulty_design_is_refused(function, message, monkeypatch):
    monkeypatch.setattr("backtest.simulation.designs._registries", [{}])
    with pytest.raises(SettingsError, match=message):
        design("mine")(function)
        simulate("ff3f", design="mine", assets=4, reps=2, jobs=1)


def test_a_mistyped_design_gets_a_suggestion():
    with pytest.raises(SettingsError, match="Did you mean 'dynamic'"):
        simulate(design="dinamic")
