"""The paper's three data-generating processes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats

_WEAK_EXPONENTS = (0.5, 0.4, 0.4, 0.3, 0.3, 0.2)  # row m of design 3 has floor(J^a) entries; the last repeats


class Cell(NamedTuple):
    design: int
    n: int
    assets: int
    factors: int


@dataclass
class Draw:
    """One replication: Y = g(X) + u, with the population covariances of both parts."""

    factors: Floats
    truth: Floats  # g(X)
    returns: Floats
    loadings: Floats  # Sigma_f = loadings @ loadings.T
    mixing: Floats  # u = mixing @ e
    seed: int  # for the estimators

    @cached_property
    def covariance(self) -> Floats:
        return self.loadings @ self.loadings.T + self.mixing @ self.mixing.T

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    def properties(self) -> dict[str, float]:
        """The columns of Tables 1 to 3, and the precision error of a matrix of zeros."""
        assets = len(self.mixing)
        common, own = (np.linalg.eigvalsh(root @ root.T) for root in (self.loadings, self.mixing))
        return {
            "signal": float((self.loadings.sum(axis=0) ** 2).sum() / assets),
            "noise": float((self.mixing.sum(axis=0) ** 2).sum() / assets),
            "eigmin_f": common[0],
            "eigmax_f": common[-1],
            "eigmin_u": own[0],
            "eigmax_u": own[-1],
            "zero_matrix_error": 1 / np.linalg.eigvalsh(self.covariance)[0],
        }


def draw(cell: Cell, replication: int, seed: int) -> Draw:
    """The same numbers for the same cell, replication and seed, whatever else is run."""
    rng = np.random.default_rng([seed, *cell, replication])
    x = rng.standard_normal((cell.n, cell.factors))
    terms, variances, coefficients = (_additive if cell.design == 1 else _quadratic)(cell, x, rng)
    mixing = np.eye(cell.assets)
    for lag in (1, 2, 3):  # equation (24)
        below = np.arange(lag, cell.assets)
        mixing[below, below - lag] = rng.normal(0, 0.5, len(below))
    truth = terms @ coefficients
    returns = truth + rng.standard_normal((cell.n, cell.assets)) @ mixing.T
    # The terms are uncorrelated, so their variances are all that Sigma_f needs.
    return Draw(x, truth, returns, coefficients.T * np.sqrt(variances), mixing, int(rng.integers(2**31)))


def _additive(cell: Cell, x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Equation (23): odd factors enter squared."""
    is_odd = np.arange(cell.factors) % 2 == 0
    return (
        np.where(is_odd, x**2, x),
        np.where(is_odd, 2.0, 1.0),
        rng.standard_normal((cell.factors, cell.assets)),
    )


def _quadratic(cell: Cell, x: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Equation (25), with psi = (x1^2, x1 x2, ..., x1 xd, x2^2, ...)."""
    first, second = np.triu_indices(cell.factors)
    alpha = rng.uniform(-1, 1, (cell.factors, cell.assets))
    beta = rng.uniform(-0.5, 0.5, (len(first), cell.assets))
    if cell.design == 3:
        beta[cell.factors :] = 0  # the paper gives cardinalities for d rows, and this reading reproduces Table 3
        for matrix in (alpha, beta):
            for row in range(cell.factors):
                kept = math.floor(cell.assets ** _WEAK_EXPONENTS[min(row, 5)] + 1e-9)
                matrix[row, rng.permutation(cell.assets)[kept:]] = 0
    variances = np.append(np.ones(cell.factors), np.where(first == second, 2.0, 1.0))
    return np.column_stack([x, x[:, first] * x[:, second]]), variances, np.vstack([alpha, beta])
