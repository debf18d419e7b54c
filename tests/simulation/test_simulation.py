from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backtest import simulate
from backtest.core.errors import EstimationError, OutputError, SettingsError, StrategyFailedWarning
from backtest.simulation import gpu, runner, tasks
from backtest.simulation.designs import draw
from backtest.simulation.draws import Cell
from backtest.simulation.output.claims import check_claims
from backtest.simulation.scoring import SCORES, score
from backtest.strategies.covariance import Dense
from backtest.strategies.forecast import forecast
from backtest.strategies.naming import choose_strategies
from backtest.strategies.networks.network import Network

# Signal and the largest eigenvalue of Sigma_f for d = 1, 3, 5, 7, from the paper's Tables 1 to 3.
PAPER = {
    (1, 50): ([2.08, 5.36, 8.37, 10.67], [99.72, 119.91, 133.74, 144.75]),
    (1, 100): ([1.90, 4.84, 8.08, 10.97], [199.68, 227.13, 245.50, 260.92]),
    (1, 200): ([1.84, 4.85, 8.24, 11.35], [399.81, 438.71, 462.72, 484.49]),
    (2, 50): ([0.50, 1.77, 3.33, 5.27], [17.03, 22.34, 26.61, 31.04]),
    (2, 100): ([0.50, 1.74, 3.36, 5.23], [33.68, 40.73, 46.20, 51.32]),
    (2, 200): ([0.53, 1.78, 3.40, 5.26], [66.77, 76.71, 83.53, 90.03]),
    (3, 50): ([0.07, 0.13, 0.19, 0.22], [2.44, 2.69, 2.76, 2.79]),
    (3, 100): ([0.05, 0.10, 0.12, 0.14], [3.41, 3.62, 3.66, 3.72]),
    (3, 200): ([0.04, 0.07, 0.08, 0.09], [4.65, 4.80, 4.92, 4.83]),
}
EIGMAX_U = {50: 5.81, 100: 6.28, 200: 6.73}


@pytest.mark.parametrize(("design", "assets"), PAPER)
def test_the_designs_reproduce_the_papers_tables(design, assets):
    reps = 500
    for factors, signal, eigmax in zip((1, 3, 5, 7), *PAPER[design, assets], strict=True):
        found = pd.DataFrame(draw(Cell(design, 15, assets, factors), rep, 0).properties() for rep in range(reps))
        expected = pd.Series(
            {"signal": signal, "eigmax_f": eigmax, "noise": 1.735, "eigmax_u": EIGMAX_U[assets], "eigmin_f": 0}
        )
        error = found.std() * np.sqrt(1 / reps + 1 / 500)  # ours and the paper's
        assert ((found.mean() - expected).abs() - 4 * error).max() < 0.005, found.mean()  # it prints two decimals


@pytest.mark.parametrize("design", [1, 2, 3])
def test_draws_have_the_stated_covariance(design):
    sample = draw(Cell(design, 100_000, 6, 3), 0, 0)
    assert np.abs(np.cov(sample.returns.T) - sample.covariance).max() < 0.04 * sample.covariance.max()
    assert np.count_nonzero(np.tril(sample.mixing @ sample.mixing.T, -4)) == 0


def test_scores_by_hand():
    sample = draw(Cell(1, 20, 4, 1), 0, 0)
    truth, precision, off = sample.covariance, sample.precision, sample.truth + np.array([0, 2, 1, 0])
    found = dict(
        zip(SCORES, score(Dense(2 * truth, fitted=off, repair=0.5, unrepaired=Dense(-truth)), sample), strict=True)
    )
    norm = np.linalg.norm(precision, 2)
    assert list(found.values()) == pytest.approx([4, 0.5, truth.max(), norm / 2, 1, 0, 2 * truth.max(), 2 * norm, 1, 1])
    assert score(np.full(4, 0.25), sample)[SCORES.index("gmv_ratio")] == pytest.approx(truth.mean() * precision.sum())


def test_the_command_runs_the_papers_six(cli, tmp_path):
    said = cli("simulate", "--n", "30,240", "--assets", 8, "--reps", 6, "--jobs", 1, "--out", tmp_path)
    summary, replications = pd.read_csv(tmp_path / "summary.csv"), pd.read_parquet(tmp_path / "replications.parquet")
    assert list(summary["strategy"][:6]) == ["sfm-poet", "dnn-fm", "sdnn-fm", "nl-lw", "sf-nl-lw", "rn-fm"]
    first = replications["gmv_ratio"][:6]
    assert summary.loc[0, ["gmv_ratio", "gmv_ratio_se", "gmv_ratio_median"]].tolist() == pytest.approx(
        [first.mean(), first.sem(), first.median()]
    )
    assert (replications["gmv_ratio"] >= 1).all()
    assert "Zero matrix" in said.out
    assert "Zero matrix" in (tmp_path / "tables/design-1-precision-error.tex").read_text()
    assert "dnn-fm: function error falls with n,1,1,0,0" in (tmp_path / "tables/claims.csv").read_text()
    assert (tmp_path / "figures/design-1-assets-8.pdf").exists()


def test_a_cell_does_not_depend_on_the_rest_of_the_grid():
    alone = simulate("lw", assets=10, reps=3, jobs=1)
    among = simulate("ew,lw", design=[1, 2], assets=[5, 10], reps=4, jobs=1).replications
    chosen = among.query("strategy == 'lw' and design == 1 and assets == 10 and replication < 3")
    pd.testing.assert_frame_equal(chosen.reset_index(drop=True), alone.replications, check_exact=True)
    assert check_claims(alone).empty


def test_a_failing_strategy_leaves_only_its_own_cells():
    with pytest.warns(StrategyFailedWarning, match="sample failed in design 1, n = 20, J = 30"):
        summary = simulate("sample,lw", n=20, assets=[5, 30], reps=2, jobs=1).summary
    assert summary[["assets", "strategy"]].values.tolist() == [[5, "sample"], [5, "lw"], [30, "lw"]]


@pytest.fixture
def trainings(monkeypatch):
    """The CPU stands in for a GPU. Holds the device and the windows of each call to train."""
    calls, train = [], Network.train
    monkeypatch.setattr(runner, "check_device", lambda device: None)
    monkeypatch.setattr(Network, "train", lambda self, *call: calls.append(call[::-1]) or train(self, call[0], "cpu"))
    return calls


@pytest.mark.parametrize(("batch_returns", "batches"), [(10**6, 1), (1000, 2)])
def test_a_gpu_trains_replications_together_with_the_same_results(trainings, monkeypatch, batch_returns, batches):
    monkeypatch.setattr(gpu, "_BATCH_RETURNS", batch_returns)
    strategies = "lw,dnn-fm:epochs=9,dnn-fm:epochs=9:c=1,dnn-fm:epochs=9:seed=4,sdnn-fm:epochs=9"
    options = {"n": [30, 40], "assets": 5, "reps": 4, "jobs": 1}
    together = simulate(strategies, device="cuda", **options).replications
    assert [device for device, _ in trainings] == ["cuda"] * 3 * batches
    assert sum(len(windows) for _, windows in trainings) == 3 * 8
    pd.testing.assert_frame_equal(together, simulate(strategies, **options).replications, check_exact=True)
    assert together.groupby("strategy")["function_error"].sum().nunique() == 4  # only c shares a fit


def test_a_gpu_trains_only_what_is_not_saved(trainings, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "save_simulation", lambda *_: None)
    for reps in (2, 5, 5):
        simulate("dnn-fm:epochs=2,ew", assets=3, reps=reps, device="cuda", jobs=1, out=tmp_path, overwrite=True)
    assert [len(windows) for _, windows in trainings] == [2, 3]


def test_a_failure_in_a_batch_is_traced_to_its_replication(trainings, monkeypatch):
    train, bad_seed = Network.train, draw(Cell(1, 120, 4, 3), 2, 0).seed

    def fragile(network, windows, device):
        if any(window.seed == bad_seed for window in windows):
            raise EstimationError("a network diverged")
        return train(network, windows, device)

    monkeypatch.setattr(Network, "train", fragile)
    with pytest.warns(StrategyFailedWarning, match="J = 4, d = 3, replication 2: a network diverged"):
        summary = simulate("dnn-fm:epochs=2", assets=[3, 4], reps=3, device="cuda", jobs=1).summary
    assert list(summary["assets"]) == [3]


def test_estimators_get_the_inputs_and_checks_of_a_backtest():
    seen = []

    def lopsided(window):
        seen.append(window.factors)
        return np.triu(np.cov(window.returns.T))

    with pytest.raises(EstimationError, match="not symmetric"):
        simulate(lopsided, assets=4, reps=1, jobs=1)
    assert seen == [None]


def test_near_copies_are_merged_and_still_scored(monkeypatch):
    cell = Cell(1, 60, 5, 1)
    sample = draw(cell, 0, 0)
    monkeypatch.setattr(tasks, "draw", lambda *_: replace(sample, returns=sample.returns[:, [0, 1, 2, 3, 3]]))
    experiment = tasks.Experiment(choose_strategies("sample,sfm-poet", {}), seed=0)
    plain, factored = tasks.run_task(experiment, tasks.SimulationTask(cell, 0, (0, 1))).values()
    merged = np.linalg.solve(np.cov(sample.returns[:, :4].T), np.ones(4))
    weights = merged[[0, 1, 2, 3, 3]] / [1, 1, 1, 2, 2] / merged.sum()
    ratio = SCORES.index("gmv_ratio")
    assert plain[ratio] == pytest.approx(score(weights, sample)[ratio])
    assert np.isfinite(factored).all()


def test_a_strategy_that_needs_caps_is_refused(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text("import backtest\nbacktest.estimator('by-size', needs='caps')(lambda window: None)")
    with pytest.raises(SettingsError, match="by-size needs market caps"):
        simulate(plugins=plugin)


def test_a_plugin_is_never_replaced(tmp_path):
    simulate("ew", assets=3, reps=1, jobs=1, out=tmp_path)
    plugin = tmp_path / "designs.csv"
    plugin.write_text("import backtest\nbacktest.estimator('mine')(lambda window: window.centred.T @ window.centred)")
    with pytest.raises(OutputError, match="is an input"):
        simulate("mine", assets=3, reps=1, jobs=1, plugins=plugin, out=tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"design": 4}, "1 to 3"),
        ({"reps": 0}, "--reps"),
        ({"reps": 20_000, "paper": True}, "at most 18,518"),
        ({"strategies": "dcc-nl"}, "needs daily returns"),
        ({"strategies": "lw:frequency=weekly"}, "design 1 is monthly"),
        ({"strategies": "lw:window=60m"}, "Set --n"),
        ({"assets": 99_999}, "GB of memory"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        simulate(**options)


def test_a_draw_with_a_hidden_asset_scores_an_indefinite_unrepaired_estimate():
    sample = draw(Cell(2, 60, 200, 5), 97, 0)
    window, screen = tasks.window_of(sample)
    assert len(screen.hidden) == 1
    estimate = forecast(choose_strategies("sfm-poet", [])[0], window, None)
    assert np.linalg.eigvalsh(estimate.unrepaired.matrix())[0] < 0

    unrepaired = tasks._unscreened(estimate, sample, screen).unrepaired.matrix()
    assert unrepaired[np.ix_(screen.shown, screen.shown)] == pytest.approx(estimate.unrepaired.matrix())
    assert np.ptp(np.delete(unrepaired[screen.hidden[0]], screen.hidden[0])) == 0
