"""Sigma = delta T + (1 - delta) S, for several targets T."""

from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Covariance, Dense, Factored, Rescaled, solve_dense
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.shrinkage import intensity, sampling_noise
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


def _squared_norm(gram: Floats, divisor: int) -> float:
    return float(np.vdot(gram, gram)) / divisor**2


@dataclass
class _Ridge(Covariance):
    """Sigma = weight X'X + ridge I. It solves with the small Gram matrix that the intensity needed anyway."""

    centred: Floats
    gram: Floats
    weight: float
    ridge: float

    def _shrunk(self, gram: Floats) -> Floats:
        shrunk = gram * self.weight
        shrunk.flat[:: len(gram) + 1] += self.ridge
        return shrunk

    def solve(self, right: Floats) -> Floats:
        if len(self.gram) == len(right) or not self.ridge > 0:
            return solve_dense(self.matrix(), right)
        inner = solve_dense(self._shrunk(self.gram), self.centred @ right)
        return (right - self.weight * (self.centred.T @ inner)) / self.ridge

    def matrix(self) -> Floats:
        return self._shrunk(self.gram if len(self.gram) == self.centred.shape[1] else self.centred.T @ self.centred)


def _toward_identity(centred: Floats, gram: Floats, divisor: int, delta: float) -> Covariance:
    return _Ridge(centred, gram, (1 - delta) / divisor, delta * gram.trace() / (divisor * centred.shape[1]))


def _toward_one_factor(window: Window, loadings: Floats, variances: Floats, delta: float) -> Covariance:
    """The target is l l' with the sample variances on its diagonal."""
    periods, assets = window.returns.shape
    weight, own = (1 - delta) / (periods - 1), delta * (variances - loadings**2)
    if assets > periods:
        return Factored(np.column_stack([moments.centred(window).T * np.sqrt(weight), np.sqrt(delta) * loadings]), own)
    shrunk = moments.gram(window) * weight
    shrunk.flat[:: assets + 1] += own
    return Factored(np.sqrt(delta) * loadings[:, None], shrunk)


@estimator("lw", citation="Ledoit and Wolf (2004a)", low_rank=True)
def toward_identity(window: Window) -> Covariance:
    """Linear shrinkage toward a multiple of the identity."""
    centred = moments.centred(window)
    freedom, assets = len(centred) - 1, centred.shape[1]
    gram = moments.gram(window)
    norm = _squared_norm(gram, freedom)
    distance = norm - (gram.trace() / freedom) ** 2 / assets
    delta = intensity(sampling_noise(centred, norm, freedom), distance, freedom)
    return _toward_identity(centred, gram, freedom, delta)


@estimator("oas", citation="Chen, Wiesel, Eldar and Hero (2010)", low_rank=True)
def oracle_approximating(window: Window) -> Covariance:
    """Oracle-approximating shrinkage toward the identity, in scikit-learn's form."""
    centred = moments.centred(window)
    periods, assets = centred.shape
    gram = moments.gram(window)
    norm, squared_trace = _squared_norm(gram, periods), (gram.trace() / periods) ** 2
    delta = intensity(norm + squared_trace, norm - squared_trace / assets, periods + 1)
    return _toward_identity(centred, gram, periods, delta)


@estimator("lw-market", citation="Ledoit and Wolf (2003)", low_rank=True)
def toward_market(window: Window) -> Covariance:
    """Linear shrinkage toward a one-factor model of the equal-weighted return."""
    x = moments.centred(window)
    freedom, squares = len(x) - 1, x**2
    variances = squares.sum(axis=0) / freedom
    market = x.mean(axis=1)
    market /= np.sqrt(market @ market / freedom)
    loadings = x.T @ market / freedom
    projected, own = x @ loadings, squares @ loadings**2
    # Sums over i != j, each written as the full sum less its diagonal, so that no (J, J) array is needed.
    explained = projected @ projected / freedom - loadings**2 @ variances
    third = market @ (squares.sum(axis=1) * projected - (squares * x) @ loadings) / freedom - explained
    fourth = market**2 @ (projected**2 - own) / freedom - explained
    norm = _squared_norm(moments.gram(window), freedom)
    rho = np.einsum("tj,tj->", squares, squares) / freedom - variances @ variances + 2 * third - fourth
    distance = norm - variances @ variances - 2 * explained + (loadings @ loadings) ** 2 - (loadings**4).sum()
    delta = intensity(sampling_noise(x, norm, freedom) - rho, distance, freedom)
    return _toward_one_factor(window, loadings, variances, delta)


@estimator("lw-corr", citation="Ledoit and Wolf (2004b)", low_rank=True)
def toward_constant_correlation(window: Window) -> Covariance:
    """Linear shrinkage toward a constant correlation."""
    x = moments.centred(window)
    freedom, assets, squares = len(x) - 1, x.shape[1], x**2
    variances = squares.sum(axis=0) / freedom
    sd = np.sqrt(variances)
    summed, projected = x @ (1 / sd), x @ sd
    mean = (summed @ summed / freedom - assets) / (assets * (assets - 1))
    diagonal_noise = np.einsum("tj,tj->", squares, squares) / freedom - variances @ variances
    along_sd = projected @ projected / freedom
    cross = ((squares * x) @ (1 / sd)) @ projected / freedom - along_sd - diagonal_noise
    norm, diagonal = _squared_norm(moments.gram(window), freedom), variances @ variances
    distance = norm - diagonal - 2 * mean * (along_sd - diagonal) + mean**2 * (variances.sum() ** 2 - diagonal)
    delta = intensity(sampling_noise(x, norm, freedom) - diagonal_noise - mean * cross, distance, freedom)
    if mean >= 0:
        return _toward_one_factor(window, np.sqrt(mean) * sd, variances, delta)
    standard = x / sd
    correlation = (1 - delta) * standard.T @ standard / freedom + delta * mean
    np.fill_diagonal(correlation, 1)
    return Rescaled(Dense(correlation), sd)
