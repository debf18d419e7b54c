import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Window, run
from backtest.core.errors import EstimationError
from backtest.strategies.estimators.factors.poet import bai_ng_criterion
from backtest.strategies.numerics import quest, shrinkage
from backtest.strategies.numerics.kernels.lasso import nodewise_lasso
from backtest.strategies.numerics.regression import regress_on_factors
from backtest.strategies.numerics.repair import lift_needed
from backtest.strategies.portfolio.rules import minimum_variance
from scripts.benchmarks.plain import nodewise_omega
from tests.helpers import ORACLES, by_month, distance, estimate, oracle, oracle_window

both_sizes = pytest.mark.parametrize("assets", [50, 200])


@both_sizes
@pytest.mark.parametrize(
    ("spec", "name", "tolerance"),
    [
        ("lw", "lw_identity", 1e-10),
        ("lw-market", "lw_market", 1e-10),
        ("lw-corr", "lw_constcorr", 1e-10),
        ("qis", "qis", 1e-10),
        ("nl-lw", "analytical", 1e-7),
        ("sf-nl-lw", "sf_analytical", 1e-7),
        ("quest", "quest", 3e-2),
        ("sf-quest", "sf_quest", 3e-2),
        ("ff3f", "ff3_exact", 1e-10),
        ("poet:floor=none", "poet_K3_soft_C0.5", 1e-10),
        ("poet:k=3:rule=hard:floor=none", "poet_K3_hard_C0.5", 1e-10),
        ("sfm-poet:floor=none", "sfm_poet_soft_C0.5", 1e-10),
    ],
)
def test_matches_oracle(assets, spec, name, tolerance):
    assert distance(estimate(spec, oracle_window(assets)).matrix(), oracle(assets, name)) < tolerance


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("poet:k=3:rule=scad", "poet_K3_scad_C0.5"),
        ("poet:k=3:c=1", "poet_K3_soft_C1"),
        ("poet:k=3:c=1.5:rule=hard", "poet_K3_hard_C1.5"),
        ("sfm-poet:c=2:rule=hard", "sfm_poet_hard_C2"),
    ],
)
def test_threshold_rules_match_oracle(spec, name):
    assert distance(estimate(f"{spec}:floor=none", oracle_window(50)).matrix(), oracle(50, name)) < 1e-10


@both_sizes
@pytest.mark.parametrize("spec", ["lw", "oas", "lw-market", "nl-lw", "sf-nl-lw", "ff3f", "ewma", "poet", "ensemble"])
def test_solve_inverts_the_matrix(assets, spec):
    covariance = estimate(spec, oracle_window(assets))
    assert distance(covariance.solve(covariance.matrix()), np.eye(assets)) < 1e-9


def test_bai_ng_criterion():
    values = np.linalg.svd(oracle_window(50).centred, compute_uv=False) ** 2 / 120
    assert bai_ng_criterion(values, 120, 50, 8)[2:5] == pytest.approx([-5.14594972, -5.15664237, -5.15627807], abs=1e-8)


@both_sizes
def test_nodewise_matches_oracle(assets):
    window = oracle_window(assets)
    assert distance(estimate("rn-fm", window).solve(np.eye(assets)), oracle(assets, "rnfm_precision_tight")) < 1e-6
    residuals = regress_on_factors(window).residuals
    chosen = nodewise_lasso(residuals.T @ residuals / 120, 120, 10.0)[1]
    assert list(chosen) == list(pd.read_csv(ORACLES / f"p{assets}/rnfm_nodes_tight.csv")["grid_index"])


@pytest.mark.parametrize("seed", range(3))
def test_lasso_paths_match_scikit_learn_on_correlated_residuals(seed):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 12)) + 0.3 * rng.normal(size=(60, 12))
    omega = nodewise_lasso(residuals.T @ residuals / 60, 60, 10.0)[0]
    assert distance(omega, nodewise_omega(residuals, points=100, tolerance=1e-13)) < 1e-6


def test_nodewise_keeps_its_hedge_among_close_substitutes():
    from backtest.data.demo import demo_panel

    sd = run(demo_panel(), "ew,rn-fm,rn-fm:floor=none", start="1980-01", end="1999-12", jobs=1).summary["sd"]
    assert sd[1] < 0.85 * sd[0] < sd[2]


@both_sizes
def test_quest_forward_map_and_fit_given_tau(assets):
    tau, sample, shrunk = oracle(assets, "quest_forward").T.copy()
    found = quest.predict(tau, 119)
    assert distance(found.sample, sample[-119:]) < 5e-3
    assert distance(found.shrunk, shrunk[-119:]) < 5e-3
    fitted = np.sort(oracle(assets, "quest_tau"))
    given = shrinkage.shrink_nonlinearly(oracle_window(assets).centred, lambda _, __, m: quest.shrunk_values(fitted, m))
    assert distance(given.matrix(), oracle(assets, "quest")) < 1e-2


@both_sizes
def test_hrp_matches_oracle(assets):
    assert distance(estimate("hrp", oracle_window(assets)), oracle(assets, "w_hrp")) < 1e-10


@both_sizes
def test_oas_matches_scikit_learn(assets):
    from sklearn.covariance import oas

    assert distance(estimate("oas", oracle_window(assets)).matrix(), oas(oracle_window(assets).returns)[0]) < 1e-12


def test_glasso_matches_scikit_learn():
    from sklearn.covariance import graphical_lasso

    returns = oracle_window(50).returns
    expected = graphical_lasso(np.corrcoef(returns.T), 0.1, tol=1e-9, enet_tol=1e-11, max_iter=500)[0]
    found = estimate("glasso:alpha=0.1:tolerance=1e-8", oracle_window(50)).matrix()
    assert distance(found, expected * np.outer(returns.std(axis=0), returns.std(axis=0))) < 1e-6


def test_glassos_default_penalty():
    found, penalty = estimate("glasso", oracle_window(50)), np.sqrt(np.log(50) / 120) / 2
    assert distance(found.matrix(), estimate(f"glasso:alpha={penalty}", oracle_window(50)).matrix()) < 1e-12


def test_the_sample_covariance_matches_numpy():
    assert distance(estimate("sample", oracle_window(50)).matrix(), np.cov(oracle_window(50).returns.T)) < 1e-12


def test_a_negative_mean_correlation_is_kept():
    returns = oracle_window(50).returns[:, :6]
    returns = returns - 0.9 * returns.mean(axis=1, keepdims=True)
    found = estimate("lw-corr", Window(returns)).matrix() / np.outer(*[returns.std(axis=0, ddof=1)] * 2)
    assert found.mean() == pytest.approx(np.corrcoef(returns.T).mean())
    assert found[np.triu_indices(6, 1)].std() < np.corrcoef(returns.T)[np.triu_indices(6, 1)].std()


def test_poet_leaves_a_small_panel_its_residuals():
    assert estimate("poet", Window(oracle_window(50).returns[:, :6])).loadings.shape[1] <= 2


def test_a_repeated_factor_adds_nothing():
    window = oracle_window(50)
    twice = Window(window.returns, window.factors[:, [0, 1, 2, 0]])
    assert distance(estimate("ff3f", twice).matrix(), oracle(50, "ff3_exact")) < 1e-10


def test_cap_weights_use_the_caps_of_the_formation_date():
    returns = by_month({"A": [0.01, 0.03, -0.02, 0.1, 0.0], "B": [0.02, -0.01, 0.04, -0.1, 0.2]})
    caps = by_month({"A": [1e9, 1e9, 3e9, 1e9, 9e9], "B": [1e9, 1e9, 1e9, 4e9, 1e9]})
    result = run(Panel.from_frames(returns, mcap=caps), "vw", window=3, jobs=1)
    assert result.returns["gross"].tolist() == pytest.approx([0.75 * 0.1 - 0.25 * 0.1, 0.8 * 0.2])


def test_cap_weights_name_an_asset_without_a_cap():
    window = Window(np.zeros((3, 2)), assets=np.array(["A", "B"], object), attributes={"mcap": np.array([1, np.nan])})
    with pytest.raises(EstimationError, match="no market cap for B"):
        estimate("vw", window)


def test_unshrunk_ewma_matches_pandas():
    returns = oracle_window(50).returns[:, :6]
    expected = pd.DataFrame(returns).ewm(alpha=0.03).cov().loc[119].to_numpy()
    assert distance(estimate("ewma:shrink=0", Window(returns)).matrix(), expected) < 1e-12


@both_sizes
def test_ewma_shrinks_correlations_by_their_sampling_variance(assets):
    window = oracle_window(assets)
    plain = estimate("ewma:shrink=0", window).matrix()
    weights, off_diagonal = 0.97 ** np.arange(120), ~np.eye(assets, dtype=bool)
    squares = (plain**2 / np.outer(plain.diagonal(), plain.diagonal()))[off_diagonal]
    shrink = (weights**2).sum() / weights.sum() ** 2 * (1 + squares).sum() / squares.sum()
    assert 0.02 < shrink < 0.9
    assert distance(estimate("ewma", window).matrix(), plain * (1 - shrink * off_diagonal)) < 1e-12


def test_the_guard_lifts_the_smallest_eigenvalues_near_a_square_window():
    window = Window(oracle_window(200).returns[:, :115])
    published, guarded = (estimate(spec, window) for spec in ("nl-lw:guard=false", "nl-lw"))
    floor = np.median(published.values[17:34])
    assert guarded.values == pytest.approx(np.append([floor] * 17, np.maximum(published.values[17:], floor)))
    assert guarded.repair >= 17 / 115
    assert np.array_equal(guarded.unrepaired.values, published.values)


def test_linear_control_follows_the_papers_formula():
    window = oracle_window(50)
    design = np.column_stack([np.ones(120), window.factors])
    fitted = design @ np.linalg.lstsq(design, window.returns)[0]
    products = np.einsum("tj,tk->tjk", *[window.returns - fitted] * 2)
    s = products.mean(axis=0)
    kept = (np.abs(s) >= 3 * np.sqrt(np.log(50) / 120) * np.abs(products - s).mean(axis=0)) | np.eye(50, dtype=bool)
    assert 50 < kept.sum() < 500
    assert distance(estimate("linear-fm:floor=none", window).matrix(), np.cov(fitted.T, ddof=0) + s * kept) < 1e-12


@both_sizes
def test_an_indefinite_matrix_is_refused_or_repaired_to_the_floor(assets):
    with pytest.raises(EstimationError, match="not positive definite"):
        minimum_variance(estimate("poet:k=3:rule=hard:floor=none", oracle_window(assets)), assets)
    repaired = estimate("poet:k=3:rule=hard:floor=0.3", oracle_window(assets))
    scale = repaired.residual.diagonal() ** -0.5
    assert np.linalg.eigvalsh(repaired.residual * np.outer(scale, scale))[0] == pytest.approx(0.3)
    assert repaired.repair > 0
    assert distance(repaired.unrepaired.matrix(), oracle(assets, "poet_K3_hard_C0.5")) < 1e-10


def test_large_matrices_get_the_exact_repair():
    noise = np.random.default_rng(0).normal(size=(450, 450))
    matrix = np.triu(noise * (np.abs(noise) > 2.2) / 8, 1)
    matrix += matrix.T + np.eye(450)
    smallest = np.linalg.eigvalsh(matrix)[0]
    assert lift_needed(matrix, 0.5).blend == pytest.approx((0.5 - smallest) / (1 - smallest), abs=1e-9)
    assert lift_needed(matrix, 0.5).was_indefinite == (smallest <= 0)


@pytest.mark.parametrize("assets", [40, 200])
@pytest.mark.parametrize("spec", ["nl-lw", "qis", "quest"])
def test_null_eigenvalues_are_not_taken_for_real_ones(spec, assets):
    residuals = regress_on_factors(oracle_window(200)).residuals[:, :assets].copy()
    residuals[:, 0] = residuals[:, 1:4].mean(axis=1)
    weights, _ = minimum_variance(estimate(spec, Window(residuals)), assets)
    assert np.abs(weights).sum() < 2
