from typing import Annotated

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError, first_few
from backtest.strategies.covariance import Dense, symmetric, unit_diagonal
from backtest.strategies.numerics.shrinkage import analytical, shrink_nonlinearly
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

_LEAST_DAYS = 200
_DAYS_A_MONTH = 21
_LOWEST_VARIANCE = 0.05  # of the long-run one, so that a fading price draws no extreme weight


@estimator("dcc-nl", citation="Engle, Ledoit and Wolf (2019)", needs="daily")
def dcc_nl(window: Window, *, days: Annotated[int, Between(_LEAST_DAYS)] = 1260) -> Dense:
    """GARCH volatilities and dynamic correlations around a nonlinearly shrunk target, on daily returns."""
    from backtest.strategies.numerics.kernels.volatility import fit_garch

    assert window.daily is not None
    returns = _without_halts(window.daily[-days:])
    if (short := (np.abs(returns) > 0).sum(axis=0) < _LEAST_DAYS).any():
        names = first_few(window.assets[short], int(short.sum()), 3) if len(window.assets) else "some assets"
        raise EstimationError(f"it needs {_LEAST_DAYS} daily returns of each asset, and {names} have fewer")
    centred = returns - np.nanmean(returns, axis=0)
    long_run = np.nanmean(centred**2, axis=0)
    garch, variances = fit_garch(np.ascontiguousarray((centred**2 / long_run).T))
    standard = np.ascontiguousarray(np.nan_to_num(centred / np.sqrt(variances[:, :-1].T * long_run)))
    target = unit_diagonal(shrink_nonlinearly(standard - standard.mean(axis=0), analytical).matrix())
    a, b = fit_dcc(standard, target)

    # The recursion for Q, unrolled to tomorrow.
    weights = a * b ** np.arange(len(standard))[::-1]
    recent = standard * np.sqrt(weights)[:, None]
    tomorrow = unit_diagonal((1 - weights.sum()) * target + recent.T @ recent)
    # Volatilities and correlations return to their long-run values over the month's days.
    ahead = np.arange(_DAYS_A_MONTH)[:, None]
    expected = 1 + garch.sum(axis=1) ** ahead * (np.maximum(variances[:, -1], _LOWEST_VARIANCE) - 1)
    sd = np.sqrt(expected * long_run)
    return Dense(symmetric(target * (sd.T @ sd) + (tomorrow - target) * (sd.T @ (sd * (a + b) ** ahead))))


def fit_dcc(standard: Floats, target: Floats) -> tuple[float, float]:
    """(a, b) by composite likelihood. The search runs over the logarithms of a / (1 - b) and 1 - b."""
    from scipy.optimize import minimize

    from backtest.strategies.numerics.kernels.volatility import dcc_loss

    adjacent = np.clip(np.diagonal(target, 1), -0.999, 0.999)

    def parameters(point: Floats) -> tuple[float, float]:
        return float(np.exp(point.sum())), float(1 - np.exp(point[1]))

    best = minimize(
        lambda point: 1e3 * dcc_loss(standard, adjacent, *parameters(point)),
        np.log([0.3, 0.03]),
        method="L-BFGS-B",
        bounds=np.log([(1e-3, 0.95), (1e-3, 1.0)]),
        options={"eps": 1e-5, "gtol": 1e-3, "ftol": 1e-12},
    )
    return parameters(best.x)


def _without_halts(returns: Floats) -> Floats:
    """Three zeros in a row are a halt, and are read as missing."""
    zero = returns == 0
    inside = np.zeros(zero.shape, bool)
    inside[2:] = zero[2:] & zero[1:-1] & zero[:-2]
    return np.where(inside, np.nan, returns)
