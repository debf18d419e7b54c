"""The one rule for completing short histories."""

import numpy as np

from backtest.core.arrays import Floats

_BETA_SPREAD = 0.4  # the SD of true betas about one
_LEAST_PERIODS = 4  # with fewer, an asset is taken for a typical one


def completed(returns: Floats) -> Floats:
    """(n, J) returns with each NaN replaced so that the asset keeps its own beta and volatility.

    A missing return is the asset's beta times the equal-weighted market, plus noise the size of its residuals,
    larger in turbulent periods. A beta is drawn toward one as far as its own history leaves it in doubt (Vasicek
    1973). The noise is fixed, so the result depends on `returns` alone. Without NaN, `returns` itself comes back.
    """
    missing = np.isnan(returns)
    short = np.flatnonzero(missing.any(axis=0))
    if not len(short):
        return returns
    filled = np.array(returns, order="F")
    filled[missing] = 0.0
    present = np.maximum(returns.shape[1] - missing.sum(axis=1), 1)
    market, turbulence = filled.sum(axis=1) / present, (np.abs(filled).sum(axis=1) / present) ** 2
    turbulence += turbulence.mean() + np.finfo(float).tiny  # residuals swell less than returns do
    own, known = filled[:, short], np.asfortranarray(~missing[:, short], float)
    betas, variances = _market_model(own, known, market)

    counts = known.sum(axis=0)
    if (is_unknown := counts < _LEAST_PERIODS).any():
        squares = np.einsum("tj,tj->j", filled, filled) / np.maximum(len(filled) - missing.sum(axis=0), 1)
        betas[is_unknown], variances[is_unknown] = 1.0, np.median(squares)
    own_turbulence = np.where(is_unknown, turbulence.mean(), turbulence @ known / np.maximum(counts, 1))
    stand_ins = np.random.default_rng(0).standard_normal((len(short), len(returns)))
    stand_ins *= np.outer(np.sqrt(variances / own_turbulence), np.sqrt(turbulence))
    stand_ins += np.outer(betas, market)
    filled[:, short] = np.where(missing[:, short], stand_ins.T, own)
    return filled


def mostly_listed(returns: Floats) -> Floats:
    """The periods since half of the assets first had returns. Earlier ones have too little to be completed from."""
    return returns[(2 * np.isfinite(returns).sum(axis=1) >= returns.shape[1]).argmax() :]


def _market_model(own: Floats, known: Floats, market: Floats) -> tuple[Floats, Floats]:
    """Each asset's beta and residual variance over the periods that are `known`. `own` is zero in the others."""
    counts = np.maximum(known.sum(axis=0), _LEAST_PERIODS)
    sums, market_sums = own.sum(axis=0), market @ known
    market_squares = np.maximum(market**2 @ known - market_sums**2 / counts, np.finfo(float).tiny)
    products = market @ own - sums * market_sums / counts
    squares = np.einsum("tj,tj->j", own, own) - sums**2 / counts
    variances = np.maximum(squares - products**2 / market_squares, 0) / (counts - 2)
    doubt = variances / _BETA_SPREAD**2
    return (products + doubt) / (market_squares + doubt), variances
