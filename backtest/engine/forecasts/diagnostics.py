"""What a window's networks learned, beside least squares on the same factors."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.networks.network import Trained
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
        epoch, l1: (J,) as trained.
        responses: (K, len(GRID), 3), the 10th, 50th and 90th percentile across assets of the network less least
            squares, in the asset's SDs, with one factor moved along GRID and the others at their means.
    """
    assert window.factors is not None
    (periods, count), assets = window.factors.shape, window.returns.shape[1]
    if later_factors is None or later_returns is None:
        later_factors, later_returns = np.zeros((0, count)), np.zeros((0, assets))
    factor_mean, mean = window.factors.mean(axis=0), window.returns.mean(axis=0)
    factors, centred = window.factors - factor_mean, window.returns - mean

    basis, strength, directions = np.linalg.svd(factors, full_matrices=False)
    kept = strength > _RANK_TOLERANCE * np.abs(window.factors).max()
    exposures = basis[:, kept].T @ centred
    slopes = (directions[kept].T / strength[kept]) @ exposures
    total = _squares(centred)
    total[total <= periods * _FLAT**2] = np.nan

    moves = (np.diag(np.sqrt(_squares(factors) / (periods - 1)))[:, None] * GRID[:, None]).reshape(-1, count)
    points = np.vstack([moves, later_factors - factor_mean])
    learned, linear = trained.predict(factor_mean + points), mean + points @ slopes
    gaps = (learned[: len(moves)] - linear[: len(moves)]) / np.sqrt(total / (periods - 1))

    is_known = np.isfinite(later_returns) & np.isfinite(later_factors).all(axis=1, keepdims=True)
    forecasts = {"sse_out": learned[len(moves) :], "sse_out_ols": linear[len(moves) :], "sst_out": mean}
    return {
        "r2_in": 1 - _squares(window.returns - trained.fitted) / total,
        "r2_in_ols": _squares(exposures) / total,
        **{
            name: np.where(is_known.any(axis=0), _squares(np.where(is_known, later_returns - forecast, 0)), np.nan)
            for name, forecast in forecasts.items()
        },
        "epoch": trained.epoch,
        "l1": trained.l1,
        "responses": _percentiles(gaps[:, np.isfinite(total)]).reshape(count, len(GRID), -1),
    }


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->j", values, values)


def _percentiles(rows: Floats) -> Floats:
    """As `np.quantile` along each row, which alone would cost more than the rest of `examine`."""
    if not rows.size:
        return np.full((len(rows), len(_QUANTILES)), np.nan)
    ordered, places = np.sort(rows), _QUANTILES * (rows.shape[1] - 1)
    below, above = ordered[:, np.floor(places).astype(int)], ordered[:, np.ceil(places).astype(int)]
    return below + (above - below) * (places % 1)
