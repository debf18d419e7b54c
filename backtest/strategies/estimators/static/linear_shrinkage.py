"""Sigma = delta T + (1 - delta) S, for several targets T.

X is the (n, J) centred returns, and S = X'X / m for m = n - 1 degrees of freedom. In Ledoit and Wolf's notation, delta
is (pi - rho) / (m gamma): pi sums the variances of the entries of S, rho their covariances with T's, and gamma is the
squared distance from S to T.
"""

from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Covariance, Dense, Factored, Rescaled, not_positive_definite, solve_dense
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.shrinkage import intensity
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


def _squared_norm(gram: Floats, divisor: int) -> float:
    return float(np.vdot(gram, gram)) / divisor**2


def _sampling_noise(window: Window, squared_norm: float) -> float:
    """pi: the summed asymptotic variances of the entries of S, given ||S||^2."""
    lengths = moments.squared_lengths(window)
    return float(lengths @ lengths / (len(lengths) - 1) - squared_norm)


def _diagonal_noise(squares: Floats, variances: Floats) -> float:
    """The part of pi on the diagonal, from the (n, J) squares of X."""
    return float(np.einsum("tj,tj->", squares, squares) / (len(squares) - 1) - variances @ variances)


def _plus_ridge(gram: Floats, weight: float, ridge: float | Floats) -> Floats:
    shrunk = gram * weight
    shrunk.flat[:: len(gram) + 1] += ridge
    return shrunk


@dataclass
class _Ridge(Covariance):
    """Sigma = weight X'X + ridge I, for J > n. It solves with XX', which the intensity needed anyway."""

    centred: Floats
    gram: Floats
    weight: float
    ridge: float

    def solve(self, right: Floats) -> Floats:
        if not self.ridge > 0:
            raise not_positive_definite()
        inner = solve_dense(_plus_ridge(self.gram, self.weight, self.ridge), self.centred @ right)
        return (right - self.weight * (self.centred.T @ inner)) / self.ridge

    def matrix(self) -> Floats:
        return _plus_ridge(self.centred.T @ self.centred, self.weight, self.ridge)


def _toward_identity(window: Window, divisor: int, delta: float) -> Covariance:
    periods, assets = window.returns.shape
    gram = moments.gram(window)
    weight = (1 - delta) / divisor
    ridge = delta * gram.trace() / (divisor * assets)
    if assets > periods:
        return _Ridge(moments.centred(window), gram, weight, ridge)
    return Dense(_plus_ridge(gram, weight, ridge))


def _toward_one_factor(window: Window, loadings: Floats, variances: Floats, delta: float) -> Covariance:
    """The target is l l' with the sample variances on its diagonal."""
    periods, assets = window.returns.shape
    weight = (1 - delta) / (periods - 1)
    own = delta * (variances - loadings**2)
    if assets > periods:
        return Factored(np.column_stack([moments.centred(window).T * np.sqrt(weight), np.sqrt(delta) * loadings]), own)
    return Factored(np.sqrt(delta) * loadings[:, None], _plus_ridge(moments.gram(window), weight, own))


@estimator("lw", citation="Ledoit and Wolf (2004a)", low_rank=True)
def toward_identity(window: Window) -> Covariance:
    """Linear shrinkage toward a multiple of the identity."""
    freedom = len(window.returns) - 1
    assets = window.returns.shape[1]
    gram = moments.gram(window)
    norm = _squared_norm(gram, freedom)
    distance = norm - (gram.trace() / freedom) ** 2 / assets
    delta = intensity(_sampling_noise(window, norm), distance, freedom)
    return _toward_identity(window, freedom, delta)


@estimator("oas", citation="Chen, Wiesel, Eldar and Hero (2010)", low_rank=True)
def oracle_approximating(window: Window) -> Covariance:
    """Oracle-approximating shrinkage toward the identity, in scikit-learn's form."""
    periods, assets = window.returns.shape
    gram = moments.gram(window)
    norm = _squared_norm(gram, periods)
    squared_trace = (gram.trace() / periods) ** 2
    delta = intensity(norm + squared_trace, norm - squared_trace / assets, periods + 1)
    return _toward_identity(window, periods, delta)


@estimator("lw-market", citation="Ledoit and Wolf (2003)", low_rank=True)
def toward_market(window: Window) -> Covariance:
    """Linear shrinkage toward a one-factor model of the equal-weighted return."""
    x = moments.centred(window)
    freedom = len(x) - 1
    squares = x**2
    variances = squares.sum(axis=0) / freedom
    market = x.mean(axis=1)
    market /= np.sqrt(market @ market / freedom)
    loadings = x.T @ market / freedom
    projected = x @ loadings
    own = squares @ loadings**2

    # Sums over i != j, each written as the full sum less its diagonal, so that no (J, J) array is needed.
    explained = projected @ projected / freedom - loadings**2 @ variances
    cubes = squares.sum(axis=1) * projected - (squares * x) @ loadings
    third_moments = market @ cubes / freedom - explained
    fourth_moments = market**2 @ (projected**2 - own) / freedom - explained
    rho = _diagonal_noise(squares, variances) + 2 * third_moments - fourth_moments

    norm = _squared_norm(moments.gram(window), freedom)
    target_norm = (loadings @ loadings) ** 2 - (loadings**4).sum()
    distance = norm - variances @ variances - 2 * explained + target_norm
    delta = intensity(_sampling_noise(window, norm) - rho, distance, freedom)
    return _toward_one_factor(window, loadings, variances, delta)


@estimator("lw-corr", citation="Ledoit and Wolf (2004b)", low_rank=True)
def toward_constant_correlation(window: Window) -> Covariance:
    """Linear shrinkage toward a constant correlation."""
    x = moments.centred(window)
    freedom = len(x) - 1
    assets = x.shape[1]
    squares = x**2
    variances = squares.sum(axis=0) / freedom
    sd = np.sqrt(variances)
    summed = x @ (1 / sd)
    projected = x @ sd
    mean_correlation = (summed @ summed / freedom - assets) / (assets * (assets - 1))
    diagonal_noise = _diagonal_noise(squares, variances)
    along_sd = projected @ projected / freedom
    cross = ((squares * x) @ (1 / sd)) @ projected / freedom - along_sd - diagonal_noise
    norm = _squared_norm(moments.gram(window), freedom)
    diagonal = variances @ variances
    overlap = mean_correlation * (along_sd - diagonal)
    target_norm = mean_correlation**2 * (variances.sum() ** 2 - diagonal)
    distance = norm - diagonal - 2 * overlap + target_norm
    rho = diagonal_noise + mean_correlation * cross
    delta = intensity(_sampling_noise(window, norm) - rho, distance, freedom)
    if mean_correlation >= 0:
        return _toward_one_factor(window, np.sqrt(mean_correlation) * sd, variances, delta)
    standard = x / sd
    correlation = (1 - delta) * standard.T @ standard / freedom + delta * mean_correlation
    np.fill_diagonal(correlation, 1)
    return Rescaled(Dense(correlation), sd)
