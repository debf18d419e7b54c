"""A precision matrix of factor residuals, from one lasso for each asset."""

from dataclasses import dataclass, replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.strategies.covariance import Covariance, solve_dense, symmetric
from backtest.strategies.numerics.regression import regress_on_factors
from backtest.strategies.numerics.repair import blend_with_diagonal, lift_needed
from backtest.strategies.parameters import Floor, NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

_MOST_EXCESS = 1.25  # variance over the least; single stocks stay below 1.15
_EXPLAINED = 1e-12  # a residual variance below this share of the total is rounding


@dataclass
class Nodewise(Covariance):
    """G = Omega - Omega L [I + L' Os L]^-1 L' Omega, with Os the symmetric part of Omega.

    G is not symmetric, and GMV weights are its row sums. Where a matrix is needed, Os stands in throughout.
    """

    loadings: Floats
    omega: Floats

    def solve(self, right: Floats) -> Floats:
        spread = self.omega @ self.loadings
        core = np.eye(self.loadings.shape[1]) + symmetric(self.loadings.T @ spread)
        product = self.omega @ right
        return product - spread @ np.linalg.solve(core, self.loadings.T @ product)

    def matrix(self) -> Floats:
        return self.loadings @ self.loadings.T + symmetric(np.linalg.inv(symmetric(self.omega)))

    def hedges(self) -> bool:
        """Whether the row sums are near the least variance, by the model's own symmetric covariance.

        Where residuals are strongly correlated, as among portfolios, G's asymmetry undoes the factor
        hedge, and its weights are riskier than equal ones.
        """
        ones = np.ones(len(self.omega))
        even = symmetric(self.omega)
        direction = self.solve(ones)
        weights = direction / direction.sum()
        variance = ((weights @ self.loadings) ** 2).sum() + weights @ solve_dense(even, weights)
        least_variance = 1 / Nodewise(self.loadings, even).solve(ones).sum()
        return bool(direction.sum() > 0 and variance / least_variance < _MOST_EXCESS)


@estimator("rn-fm", citation="Caner, Medeiros and Vasconcelos (2023)", needs="factors")
def residual_nodewise(window: Window, *, floor: Floor = 0.1, margin: NonNegative = 10.0) -> Nodewise:
    """Residual nodewise regression: a lasso of each factor residual on the others, chosen by GIC."""
    from backtest.strategies.numerics.kernels.lasso import nodewise_lasso

    fit = regress_on_factors(window)
    periods = len(fit.residuals)
    gram = fit.residuals.T @ fit.residuals / periods
    is_exact = gram.diagonal() <= _EXPLAINED * window.returns.var(axis=0)
    if is_exact.any():
        raise EstimationError(f"the factors explain {is_exact.sum()} of the assets exactly. Leave those out")
    omega, _ = nodewise_lasso(gram, periods, margin)
    published = Nodewise(fit.loadings, omega, fitted=fit.fitted)
    if floor is None:
        return published
    blend, was_indefinite = lift_needed(symmetric(omega), floor)
    lifted = Nodewise(
        fit.loadings, blend_with_diagonal(omega, blend), fitted=fit.fitted, repair=blend, was_indefinite=was_indefinite
    )
    if not lifted.hedges():
        lifted = replace(lifted, omega=symmetric(lifted.omega), repair=1.0)
    return replace(lifted, unrepaired=published) if lifted.repair else published
