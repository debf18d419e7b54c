"""What a window's networks learned, beside least squares on the same factors."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.networks.network import Trained
from backtest.strategies.numerics.columns import sums_of_squares
from backtest.strategies.window import Window

GRID = np.linspace(-3, 3, 13)  # a factor's distance from its mean, in its SDs
_QUANTILES = np.array([0.1, 0.5, 0.9])
_RANK_TOLERANCE = 1e-10  # repeated or constant factors add nothing
_FLAT = 1e-12  # an asset with a smaller SD has no R-squared and no response


def examine(
    trained: Trained, window: Window, later_factors: Floats | None, later_returns: Floats | None
) -> dict[str, Floats | Ints]:
    """Fit statistics for each of the window's J assets, and the shape of the fits across them.

    Args:
        later_factors, later_returns: (m, K) and (m, J) over the holding period, or None. A period counts for
            an asset where its return and all the factors are known.

    Returns:
        r2_in, r2_in_ols: (J,) R-squared over the whole window.
        sse_out, sse_out_ols, sst_out: (J,) later sums of squares about the networks, least squares and the
            window's mean. NaN where no period counts.
        sse_out_ols_train: (J,) the same about least squares on only the periods that the networks trained on.
        epoch, l1: (J,) as trained.
        responses: (K, len(GRID), 3), the 10th, 50th and 90th percentile across assets of the network less least
            squares, in the asset's SDs, with one factor moved along GRID and the others at their means.
    """
    assert window.factors is not None
    periods, count = window.factors.shape
    if later_factors is None or later_returns is None:
        later_factors = np.zeros((0, count))
        later_returns = np.zeros((0, window.returns.shape[1]))
    mean = window.returns.mean(axis=0)
    total = sums_of_squares(window.returns - mean)
    total[total <= periods * _FLAT**2] = np.nan
    linear = _LeastSquares(window.factors, window.returns)
    split = trained.training_periods
    linear_on_training = _LeastSquares(window.factors[:split], window.returns[:split])

    is_known = np.isfinite(later_returns) & np.isfinite(later_factors).all(axis=1, keepdims=True)

    def later_squares(forecast: Floats) -> Floats:
        squares = sums_of_squares(np.where(is_known, later_returns - forecast, 0))
        return np.where(is_known.any(axis=0), squares, np.nan)

    points = _grid_points(window.factors)
    predicted = trained.predict(np.vstack([points, later_factors]))
    at_points, later = np.split(predicted, [len(points)])
    gaps = (at_points - linear.predict(points)) / np.sqrt(total / (periods - 1))
    return {
        "r2_in": 1 - sums_of_squares(window.returns - trained.fitted) / total,
        "r2_in_ols": linear.explained / total,
        "sse_out": later_squares(later),
        "sse_out_ols": later_squares(linear.predict(later_factors)),
        "sse_out_ols_train": later_squares(linear_on_training.predict(later_factors)),
        "sst_out": later_squares(mean),
        "epoch": trained.epoch,
        "l1": trained.l1,
        "responses": _percentiles(gaps[:, np.isfinite(total)]).reshape(count, len(GRID), -1),
    }


class _LeastSquares:
    """(n, J) returns regressed on a constant and (n, K) factors."""

    def __init__(self, factors: Floats, returns: Floats) -> None:
        self._factor_mean = factors.mean(axis=0)
        self._mean = returns.mean(axis=0)
        basis, strength, directions = np.linalg.svd(factors - self._factor_mean, full_matrices=False)
        kept = strength > _RANK_TOLERANCE * np.abs(factors).max()
        exposures = basis[:, kept].T @ (returns - self._mean)
        self._slopes = (directions[kept].T / strength[kept]) @ exposures
        self.explained = sums_of_squares(exposures)

    def predict(self, factors: Floats) -> Floats:
        return self._mean + (factors - self._factor_mean) @ self._slopes


def _grid_points(factors: Floats) -> Floats:
    """(K len(GRID), K) factor returns: each factor in turn moves along GRID, with the others at their means."""
    one_sd_moves = np.diag(factors.std(axis=0, ddof=1))
    moves = one_sd_moves[:, None] * GRID[:, None]
    return factors.mean(axis=0) + moves.reshape(-1, factors.shape[1])


def _percentiles(rows: Floats) -> Floats:
    """As `np.quantile` along each row, which alone would cost more than the rest of `examine`."""
    if not rows.size:
        return np.full((len(rows), len(_QUANTILES)), np.nan)
    ordered = np.sort(rows)
    places = _QUANTILES * (rows.shape[1] - 1)
    below = ordered[:, np.floor(places).astype(int)]
    above = ordered[:, np.ceil(places).astype(int)]
    return below + (above - below) * (places % 1)
