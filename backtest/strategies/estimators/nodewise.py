from dataclasses import dataclass

import numpy as np

from backtest.arrays import Floats
from backtest.errors import EstimationError
from backtest.strategies.covariance import Covariance, symmetric
from backtest.strategies.parameters import Floor, NonNegative
from backtest.strategies.registry import estimator
from backtest.strategies.regression import regress_on_factors
from backtest.strategies.repair import blend_needed, blend_with_diagonal
from backtest.strategies.window import Window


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


@estimator("rn-fm", citation="Caner, Medeiros and Vasconcelos (2023)", needs="factors")
def residual_nodewise(window: Window, *, floor: Floor = 0.01, margin: NonNegative = 10.0) -> Nodewise:
    """Residual nodewise regression: a lasso of each factor residual on the others, chosen by GIC."""
    from backtest.strategies.kernels.lasso import nodewise_lasso

    fit = regress_on_factors(window)
    months = len(fit.residuals)
    gram = fit.residuals.T @ fit.residuals / months
    if (exact := gram.diagonal() <= 1e-12 * window.returns.var(axis=0)).any():
        raise EstimationError(f"the factors explain {exact.sum()} of the assets exactly. Leave those out")
    omega, _ = nodewise_lasso(gram, months, margin)
    published = Nodewise(fit.loadings, omega, fitted=fit.fitted)
    blend = blend_needed(symmetric(omega), floor)
    if not blend:
        return published
    lifted = blend_with_diagonal(omega, blend)
    return Nodewise(fit.loadings, lifted, fitted=fit.fitted, repair=blend, unrepaired=published)
