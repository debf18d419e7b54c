"""A forecast against what then happened. It is scored where it is made, so that no matrix travels."""

import numpy as np
from scipy.linalg import solve_triangular

from backtest.core.arrays import Floats
from backtest.core.score_names import FROBENIUS, QLIKE, STANDARDISED_EW
from backtest.engine.forecasts.windows import later_periods
from backtest.engine.job import Job, Place
from backtest.engine.market.universe import Formation
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import cholesky
from backtest.strategies.screens.screen import Screen

LOSSES = (QLIKE, FROBENIUS, STANDARDISED_EW)  # the columns of `losses`


def later_excess(job: Job, formation: Formation, top: int | None) -> Floats:
    """(m, J) over the holding period, at the run's frequency. An asset with no return earns 0, as in the ledger."""
    returns = job.run_returns
    periods = later_periods(job, formation, job.timing.window_spec.frequency)
    total = returns.total.block(formation.held(top), periods.start, periods.stop)
    return np.nan_to_num(total) - returns.rf[periods.start : periods.stop, None]


def scores_of(job: Job, place: Place, matrix: Floats, screen: Screen) -> Piece:
    """A decision's scores. `matrix` is the forecast for one period of the run, over the screen's groups."""
    later = later_excess(job, job.universe.formations[place.formation], place.book.top)
    return {"losses": losses(matrix, later, screen)}


def losses(matrix: Floats, later: Floats, screen: Screen) -> Floats:
    """(m, 3): LOSSES for each period, given the forecast for one such period over the screen's groups.

    QLIKE is (log det S + r' inv(S) r) / J. The last is the equal-weighted return over its predicted SD.
    """
    if not len(later):
        return np.zeros((0, len(LOSSES)))
    returns = screen.combine(later)
    assets = len(matrix)
    factor = cholesky(matrix)
    whitened = solve_triangular(factor, returns.T, lower=True, check_finite=False)
    qlike = (2 * np.log(factor.diagonal()).sum() + (whitened**2).sum(axis=0)) / assets
    equal = screen.copies / screen.copies.sum()
    standardised = returns @ equal / np.sqrt(equal @ matrix @ equal)
    return np.column_stack([qlike, _frobenius(matrix, returns), standardised])


def _frobenius(matrix: Floats, returns: Floats) -> Floats:
    """(m,) values whose mean over the first k periods is L_k, the mean squared entry of S - mean(r r') over those.

    So their mean is the loss of the whole holding period, and none reads a later return.
    """
    counts = np.arange(1, len(returns) + 1)
    fits = np.einsum("tj,tj->t", returns @ matrix, returns).cumsum()  # of r'Sr
    squares = ((returns @ returns.T) ** 2).cumsum(axis=0).cumsum(axis=1).diagonal()  # |sum(r r')|²
    totals = counts * np.vdot(matrix, matrix) - 2 * fits + squares / counts  # k L_k J²
    return np.diff(totals, prepend=0) / len(matrix) ** 2
