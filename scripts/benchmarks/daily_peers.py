"""Minimum-variance weights from one (days, J) window, by other libraries or as a careful user would write them."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats
from scripts.benchmarks.peers import gmv

_DAYS_AHEAD = 21


def skfolio(returns: Floats) -> Floats:
    from skfolio.moments import LedoitWolf
    from skfolio.optimization import MeanRisk
    from skfolio.prior import EmpiricalPrior

    prior = EmpiricalPrior(covariance_estimator=LedoitWolf())
    return MeanRisk(prior_estimator=prior, min_weights=None, max_weights=None).fit(pd.DataFrame(returns)).weights_


def scikit_learn(returns: Floats) -> Floats:
    from sklearn.covariance import ledoit_wolf

    return gmv(ledoit_wolf(returns)[0])


def nonlinear(returns: Floats) -> Floats:
    return gmv(_shrunk(returns))


def single_factor_nonlinear(returns: Floats) -> Floats:
    from scipy.linalg import solve_triangular

    centred = returns - returns.mean(axis=0)
    market = centred.mean(axis=1)
    loadings = centred.T @ market / np.sqrt((len(returns) - 1) * (market @ market))
    target = np.outer(loadings, loadings)
    np.fill_diagonal(target, returns.var(axis=0, ddof=1))
    root = np.linalg.cholesky(target)
    return gmv(root @ _shrunk(solve_triangular(root, centred.T, lower=True).T) @ root.T)


def dcc(returns: Floats) -> Floats:
    return gmv(_dcc_forecast(returns))


def market_plus_dcc(returns: Floats, market: Floats) -> Floats:
    betas = np.polyfit(market, returns, 1)[0]
    return gmv(market.var(ddof=1) * np.outer(betas, betas) + _dcc_forecast(returns - np.outer(market, betas)))


def _shrunk(returns: Floats) -> Floats:
    """Ledoit and Wolf's analytical formula (2020)."""
    (days, assets), root5 = returns.shape, np.sqrt(5)
    freedom, centred = days - 1, returns - returns.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred / freedom)
    values, ratio, h = values[-freedom:], assets / freedom, freedom ** (-1 / 3)
    x = (values[:, None] - values) / (h * values)
    kernel = 3 / (4 * root5) * (1 - x**2 / 5)
    density = (np.maximum(kernel, 0) / (h * values)).mean(axis=1)
    hilbert = ((kernel * np.log(np.abs((root5 - x) / (root5 + x))) - 0.3 * x) / (np.pi * h * values)).mean(axis=1)
    if assets <= freedom:
        shrunk = values / (
            (np.pi * ratio * values * density) ** 2 + (1 - ratio - np.pi * ratio * values * hilbert) ** 2
        )
    else:
        at_zero = 0.3 / h**2 + 3 / (4 * root5 * h) * (1 - 1 / (5 * h**2)) * np.log((1 + root5 * h) / (1 - root5 * h))
        null = np.full(assets - freedom, 1 / ((ratio - 1) * at_zero * np.mean(1 / values)))
        shrunk = np.append(null, 1 / (np.pi**2 * values * (density**2 + hilbert**2)))
    return (vectors * shrunk) @ vectors.T


def _garch(unit: Floats) -> tuple[Floats, Floats]:
    """Standardised returns and the next days' variances. `arch` is held to our model."""
    from arch.univariate import GARCH, ZeroMean

    class Targeted(GARCH):
        def constraints(self) -> tuple[Floats, Floats]:
            """omega + a + b = 1, which makes the long-run variance the sample's, and a + b <= 0.999."""
            left, right = super().constraints()
            rows, bounds = [[1, 1, 1], [-1, -1, -1], [0, -1, -1]], [1 - 1e-6, -1 - 1e-6, -0.999]
            return np.vstack([left, rows]), np.append(right, bounds)

    fit = ZeroMean(unit, volatility=Targeted(), rescale=False).fit(disp="off", show_warning=False, backcast=1.0)
    omega, a, b = fit.params
    tomorrow = omega + a * unit[-1] ** 2 + b * fit.conditional_volatility[-1] ** 2
    return fit.std_resid, 1 + (a + b) ** np.arange(_DAYS_AHEAD) * (tomorrow - 1)


def _dcc_forecast(returns: Floats) -> Floats:
    from scipy.optimize import minimize
    from scipy.signal import lfilter

    centred, sd = returns - returns.mean(axis=0), returns.std(axis=0)
    standard, variances = (np.column_stack(part) for part in zip(*map(_garch, (centred / sd).T), strict=True))
    target = _correlation(_shrunk(standard))
    squares, products, adjacent = standard**2, standard[:, :-1] * standard[:, 1:], np.diagonal(target, 1)

    def loss(point: Floats) -> float:
        """The composite likelihood of adjacent pairs, at a / (1 - b) and b."""
        recursion = [0, point[0] * (1 - point[1])], [1, -point[1]]
        own = 1 + lfilter(*recursion, squares - 1, axis=0)
        rho = (adjacent + lfilter(*recursion, products - adjacent, axis=0)) / np.sqrt(own[:, :-1] * own[:, 1:])
        terms = np.log(1 - rho**2) + (squares[:, :-1] + squares[:, 1:] - 2 * rho * products) / (1 - rho**2)
        return 1e3 * terms.mean()

    share, b = minimize(loss, [0.3, 0.97], method="L-BFGS-B", bounds=[(1e-3, 0.95), (0, 0.999)], tol=1e-7).x
    a = share * (1 - b)
    weights = a * b ** np.arange(len(standard))[::-1]
    tomorrow = _correlation((1 - weights.sum()) * target + (standard.T * weights) @ standard)
    total = np.zeros_like(target)
    for day, volatility in enumerate(sd * np.sqrt(variances)):
        total += (target + (a + b) ** day * (tomorrow - target)) * np.outer(volatility, volatility)
    return total / _DAYS_AHEAD


def _correlation(matrix: Floats) -> Floats:
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
