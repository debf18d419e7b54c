"""The risk of an asset that no estimator forecasts: a beta on the mean of other assets, and a variance of its own."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats

ENOUGH_PERIODS = 24  # for an asset's own returns to say what its risk is


class OneFactor(NamedTuple):
    """(J,) betas, (J,) residual variances for one period, and (n, J) residuals, 0 where a return is missing."""

    betas: Floats
    variances: Floats
    residuals: Floats

    @classmethod
    def fit(cls, returns: Floats, market: Floats, is_reference: Flags) -> "OneFactor":
        """By least squares on each asset's own periods. With few of them, it is drawn toward a typical asset.

        Args:
            returns: (n, J), NaN where missing.
            market: (n,) the mean return of the assets that `is_reference`, (J,), marks.
        """
        is_known = np.isfinite(returns)
        counts = is_known.sum(axis=0)
        own = centred(returns)
        markets = centred(np.where(is_known, market[:, None], np.nan))
        squares = (markets**2).sum(axis=0)
        betas = np.divide((own * markets).sum(axis=0), squares, out=np.ones(len(counts)), where=squares > 0)
        residuals = own - markets * betas
        freedom = np.maximum(counts - 2, 0)
        variances = (residuals**2).sum(axis=0) / np.maximum(freedom, 1)
        trust = np.minimum(freedom / max(min(ENOUGH_PERIODS, len(own)) - 2, 1), 1)
        # A lone reference asset is its own market, and has no residual to be typical of others.
        typical = np.median(variances[is_reference]) if is_reference.sum() > 1 else market.var()
        return cls(trust * betas + (1 - trust), trust * variances + (1 - trust) * typical, residuals)


def centred(returns: Floats) -> Floats:
    """(n, J) returns less each column's mean, and 0 where they are NaN."""
    is_known = np.isfinite(returns)
    known = np.where(is_known, returns, 0.0)
    return (known - known.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)) * is_known
