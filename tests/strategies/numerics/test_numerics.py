import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from backtest import Window
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import cholesky, inverse, solve_dense
from backtest.strategies.lapack import Tridiagonal
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.completion import completed, mostly_listed
from backtest.strategies.numerics.kernels import eigenvectors
from backtest.strategies.numerics.kernels.eigenvectors import tridiagonal_vectors
from tests.helpers import ROOT, distance, estimate
from tests.strategies.windows import market_returns


@pytest.mark.parametrize("size", [1, 2, 70, 130])
@pytest.mark.parametrize("arrange", [np.ascontiguousarray, np.asfortranarray, lambda table: table.repeat(2, 0)[::2]])
def test_lapack_matches_numpy_in_any_layout(size, arrange):
    returns = market_returns(200, size)
    matrix, right = arrange(returns.T @ returns), arrange(returns[:3].T)
    assert distance(cholesky(matrix), np.linalg.cholesky(matrix)) < 1e-12
    assert distance(inverse(matrix), np.linalg.inv(matrix)) < 1e-11
    assert distance(solve_dense(matrix, right), np.linalg.solve(matrix, right)) < 1e-11
    assert Tridiagonal.of(matrix).smallest_eigenvalue() == pytest.approx(np.linalg.eigvalsh(matrix)[0])
    assert np.array_equal(matrix, returns.T @ returns)


@pytest.mark.parametrize(("matrix", "right"), [(np.ones((2, 3)), np.ones(2)), (np.eye(3), np.ones(2))])
def test_wrong_shapes_never_reach_lapack(matrix, right):
    with pytest.raises(ValueError, match="not shape"):
        solve_dense(matrix, right)


@pytest.mark.parametrize("size", [3, 130])
def test_an_indefinite_matrix_has_no_factor(size):
    with pytest.raises(EstimationError, match="not positive definite"):
        cholesky(np.eye(size) - 0.5)


def test_eigenvectors_of_a_matrix_that_splits_and_has_zero_pivots():
    diagonal, off_diagonal = np.array([2.0, 2.0, 2.0, 7.0, 5.0]), np.array([1.0, 1.0, 0.0, 0.0])
    values = np.array([2 - np.sqrt(2), 2, 2 + np.sqrt(2), 5, 7])
    vectors = tridiagonal_vectors(diagonal, off_diagonal, values)
    matrix = np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)
    assert distance((vectors * values) @ vectors.T, matrix) < 1e-14


@pytest.mark.parametrize(("periods", "assets"), [(400, 150), (150, 400), (420, 310), (310, 420), (310, 310)])
@pytest.mark.parametrize("spec", ["qis", "sf-nl-lw", "poet:k=2"])
def test_large_spectra_agree_with_numpys(monkeypatch, periods, assets, spec):
    returns = market_returns(periods, assets)
    found = estimate(spec, Window(returns))
    monkeypatch.setattr(moments, "_REDUCED_FROM", np.inf)
    expected, tolerance = estimate(spec, Window(returns)).matrix(), 1e-3 if periods == assets else 1e-7
    assert distance(found.matrix(), expected) < tolerance
    for right in (np.ones(assets), returns[:3].T):
        assert distance(found.solve(right), np.linalg.solve(expected, right)) < tolerance


@pytest.mark.parametrize("is_repeated", [False, True])
def test_eigenvectors_are_orthogonal_even_where_eigenvalues_repeat(monkeypatch, is_repeated):
    compiled = Mock(wraps=eigenvectors.tridiagonal_vectors)
    monkeypatch.setattr(eigenvectors, "tridiagonal_vectors", compiled)
    returns = market_returns(400, 300)
    returns = np.linalg.qr(returns - returns.mean(axis=0))[0] if is_repeated else returns
    basis = moments.spectrum(Window(returns)).basis
    assert compiled.called != is_repeated
    assert distance(basis.along(basis.vectors()), np.eye(300)) < 1e-9


def test_completion_keeps_each_assets_beta_and_volatility():
    rng, betas, own = np.random.default_rng(0), np.array([0.0, 0.5, 2.0]), np.array([0.001, 0.005, 0.01])
    others = market_returns(6000, 8)
    young = np.outer(others.mean(axis=1), betas) + own * rng.normal(size=(6000, 3))
    young[:3000] = np.nan
    filled = completed(returns := np.hstack([young, others]))
    assert np.array_equal(filled[3000:], returns[3000:])
    assert np.polyfit(others[:3000].mean(axis=1), filled[:3000, :3], 1)[0] == pytest.approx(betas, abs=0.15)
    assert filled[:3000, :3].std(axis=0) == pytest.approx(young[3000:].std(axis=0), rel=0.07)


def test_completion_keeps_a_young_stock_in_its_sector():
    returns = market_returns(1260, 40)
    returns[:, :6] += np.random.default_rng(7).normal(0, 0.02, (1260, 1))
    young = returns.copy()
    young[:-252, 0] = np.nan
    found, expected = (np.corrcoef(table[:-252].T)[0] for table in (completed(young), returns))
    assert found[1:6].mean() == pytest.approx(expected[1:6].mean(), abs=0.05)
    assert found[6:].mean() == pytest.approx(expected[6:].mean(), abs=0.05)
    assert completed(young)[:, 0].std() == pytest.approx(returns[:, 0].std(), rel=0.1)


def test_a_beta_from_a_few_returns_is_drawn_toward_one():
    returns = market_returns(2000, 60)
    returns[:-8, :25] = np.nan
    betas = np.polyfit(returns[:-8, 25:].mean(axis=1), completed(returns)[:-8, :25], 1)[0]
    own = np.polyfit(returns[-8:, 25:].mean(axis=1), returns[-8:, :25], 1)[0]
    assert betas.std() < 0.7 * own.std()


def test_completion_is_more_turbulent_when_the_market_was():
    returns = np.random.default_rng(1).normal(size=(3000, 40)) * np.repeat([3, 1, 1], 1000)[:, None]
    returns[:2000, 0] = np.nan
    filled = completed(returns)[:, 0]
    assert 1.3 < filled[:1000].std() / filled[1000:2000].std() < 3


def test_a_history_starts_when_half_of_the_assets_have_one():
    returns = np.where(np.arange(6)[:, None] >= [0, 2, 3, 5], 1.0, np.nan)
    assert len(mostly_listed(returns)) == 4


@pytest.mark.parametrize("known", [0, 1, 3])
def test_an_asset_with_almost_no_returns_is_completed_as_a_typical_one(known):
    returns = market_returns(500, 10)
    returns[: 500 - known, 0] = np.nan
    filled = completed(returns)
    assert 1 < filled[:, 0].std() / returns[:, 1:].std() < 1.4
    assert np.corrcoef(filled[:, 0], filled[:, 1:].mean(axis=1))[0, 1] > 0.3


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in each folder's place stops even root
    (tmp_path / "doubling.py").write_text(
        "from backtest.strategies.numerics.kernels.compiled import kernel\n"
        "@kernel()\ndef twice(x):\n    return 2 * x\n"
        "print(twice(21), twice.stats.cache_path)"
    )
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "__pycache__"))
    environment = os.environ | blocked | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, tmp_path / "doubling.py"], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["42", "None"], done.stderr
