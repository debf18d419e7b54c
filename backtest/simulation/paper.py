"""The paper's three data-generating processes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.simulation.draws import Cell, Draw, estimators_seed, numbered_factors

_WEAK_EXPONENTS = (0.5, 0.4, 0.4, 0.3, 0.3, 0.2)  # row m of design 3 has floor(J^a) entries; the last repeats
_BAND_LAGS = (1, 2, 3)  # equation (24)
_BAND_SD = 0.5
_SQUARE_VARIANCE = 2.0  # of the square of a standard normal
_ROUNDING = 1e-9  # so that a power that is a whole number is not floored to the one below


@dataclass(kw_only=True)
class PaperDraw(Draw):
    """Y = g(X) + u, with the (J, .) roots of both parts' covariances."""

    loadings: Floats  # Sigma_f = loadings @ loadings.T
    mixing: Floats  # u = mixing @ e

    def properties(self) -> dict[str, float]:
        """With the columns of Tables 1 to 3."""
        assets = len(self.mixing)
        common = np.linalg.eigvalsh(self.loadings @ self.loadings.T)
        own = np.linalg.eigvalsh(self.mixing @ self.mixing.T)
        return super().properties() | {
            "signal": float((self.loadings.sum(axis=0) ** 2).sum() / assets),
            "noise": float((self.mixing.sum(axis=0) ** 2).sum() / assets),
            "eigmin_f": common[0],
            "eigmax_f": common[-1],
            "eigmin_u": own[0],
            "eigmax_u": own[-1],
        }


class _Function(NamedTuple):
    """g(X) = terms @ coefficients: (n, m) uncorrelated terms, their (m,) variances, and (m, J) coefficients."""

    terms: Floats
    variances: Floats
    coefficients: Floats


def paper_draw(cell: Cell, replication: int, seed: int) -> PaperDraw:
    """The same numbers for the same cell, replication and seed, whatever else is run."""
    rng = np.random.default_rng([seed, *map(int, cell), replication])
    x = rng.standard_normal((cell.n, cell.factors))
    function = _additive(cell, x, rng) if cell.design == 1 else _quadratic(cell, x, rng)
    mixing = np.eye(cell.assets)
    for lag in _BAND_LAGS:
        below = np.arange(lag, cell.assets)
        mixing[below, below - lag] = rng.normal(0, _BAND_SD, len(below))
    truth = function.terms @ function.coefficients
    returns = truth + rng.standard_normal((cell.n, cell.assets)) @ mixing.T
    loadings = function.coefficients.T * np.sqrt(function.variances)
    return PaperDraw(
        returns=returns,
        covariance=loadings @ loadings.T + mixing @ mixing.T,
        seed=estimators_seed(rng),
        factors=x,
        factor_names=numbered_factors(cell.factors),
        truth=truth,
        loadings=loadings,
        mixing=mixing,
    )


def _additive(cell: Cell, x: Floats, rng: np.random.Generator) -> _Function:
    """Equation (23): odd factors enter squared."""
    is_odd = np.arange(cell.factors) % 2 == 0
    return _Function(
        terms=np.where(is_odd, x**2, x),
        variances=np.where(is_odd, _SQUARE_VARIANCE, 1.0),
        coefficients=rng.standard_normal((cell.factors, cell.assets)),
    )


def _quadratic(cell: Cell, x: Floats, rng: np.random.Generator) -> _Function:
    """Equation (25), with psi = (x1^2, x1 x2, ..., x1 xd, x2^2, ...)."""
    first, second = np.triu_indices(cell.factors)
    alpha = rng.uniform(-1, 1, (cell.factors, cell.assets))
    beta = rng.uniform(-0.5, 0.5, (len(first), cell.assets))
    if cell.design == 3:
        beta[cell.factors :] = 0  # the paper gives cardinalities for d rows, and this reading reproduces Table 3
        for matrix in (alpha, beta):
            for row in range(cell.factors):
                exponent = _WEAK_EXPONENTS[min(row, len(_WEAK_EXPONENTS) - 1)]
                kept = math.floor(cell.assets**exponent + _ROUNDING)
                matrix[row, rng.permutation(cell.assets)[kept:]] = 0
    return _Function(
        terms=np.column_stack([x, x[:, first] * x[:, second]]),
        variances=np.append(np.ones(cell.factors), np.where(first == second, _SQUARE_VARIANCE, 1.0)),
        coefficients=np.vstack([alpha, beta]),
    )
