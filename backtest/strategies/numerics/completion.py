"""The one rule for completing short histories."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.strategies.numerics.columns import sums_of_squares

LEAST_KNOWN = 0.1  # of the assets: a period with fewer says too little of the market to complete the rest
_BETA_SPREAD = 0.4  # the SD of true betas about one
_SEED = 0x5EED_F111  # none that simulated returns might have come from, or the noise would repeat them
_YOUNG = 0.9  # of the periods; an asset that has more gains too little from its peers to pay for finding them
_LEAST_FOR_PEERS = 24  # periods; with fewer, chance picks the peers
_PEER_EVIDENCE = 2.0  # standard errors by which a peer's correlation must exceed zero
_TINY = float(np.finfo(float).tiny)
_LEAST_PERIODS = 4  # with fewer, an asset is taken for a typical one


def completed(returns: Floats) -> Floats:
    """(n, J) returns with each NaN replaced so that the asset keeps its own beta and volatility.

    A missing return is the asset's fit on the market and on its peers, plus noise the size of its residuals, larger
    in turbulent periods. The market is the mean of the assets with the longest histories. The noise is fixed, so the
    result depends on `returns` alone. Without NaN, `returns` itself comes back.
    """
    short = np.flatnonzero(np.isnan(returns.sum(axis=0)))
    if not len(short):
        return returns
    filled = np.array(returns, order="F")
    missing = np.isnan(filled[:, short])
    filled[:, short] = np.where(missing, 0.0, filled[:, short])
    lengths = np.full(returns.shape[1], len(returns))
    lengths[short] -= missing.sum(axis=0)
    in_market = lengths >= np.median(lengths)
    market_counts = in_market.sum() - missing[:, in_market[short]].sum(axis=1)

    # From here on, arrays have a row for each of the k short assets.
    own = filled.T[short]
    known = np.ascontiguousarray(~missing.T)
    counts = lengths[short]
    is_member = in_market[short, None]

    # An asset is no part of its own market, or its own noise would pass for beta.
    sum_of_others = filled @ in_market - own * is_member
    count_of_others = market_counts - (known & is_member)
    markets = sum_of_others / np.maximum(count_of_others, 1)
    betas, variances = _market_model(own, markets * known, counts)
    fits = betas[:, None] * markets

    is_young = (counts >= _LEAST_FOR_PEERS) & (counts < _YOUNG * len(returns)) & ~is_member[:, 0]
    if is_young.any():
        from_peers, explained = _peer_model(own[is_young], known[is_young], markets[is_young], filled, in_market)
        fits[is_young] += from_peers
        variances[is_young] *= 1 - explained

    is_unknown = counts < _LEAST_PERIODS
    if is_unknown.any():
        mean_squares = sums_of_squares(filled) / np.maximum(lengths, 1)
        fits[is_unknown] = markets[is_unknown]
        variances[is_unknown] = np.median(mean_squares[in_market])

    mean_moves = np.abs(filled) @ in_market / np.maximum(market_counts, 1)
    turbulence = mean_moves**2
    turbulence += turbulence.mean() + _TINY  # residuals swell less than returns do
    own_turbulence = known @ turbulence / np.maximum(counts, 1)
    own_turbulence[is_unknown] = turbulence.mean()
    variance_per_turbulence = variances / own_turbulence

    asset, period = np.nonzero(~known)
    noise = np.random.default_rng(_SEED).standard_normal(len(asset))
    noise *= np.sqrt(variance_per_turbulence[asset] * turbulence[period])
    filled[period, short[asset]] = fits[asset, period] + noise
    return filled


def is_well_known(returns: Floats) -> Flags:
    """The (n,) periods that `well_known` keeps."""
    return np.isfinite(returns).mean(axis=1) >= LEAST_KNOWN


def well_known(returns: Floats) -> Floats:
    """(n, J) returns without the periods that too few assets have returns for, such as holidays."""
    is_kept = is_well_known(returns)
    return returns if is_kept.all() else np.asfortranarray(returns[is_kept])


def mostly_listed(returns: Floats) -> Floats:
    """(n, J) returns since half of the assets first had any. Earlier periods have too little to be completed from."""
    has_half = 2 * np.isfinite(returns).sum(axis=1) >= returns.shape[1]
    return returns[has_half.argmax() :]


def _market_model(own: Floats, markets: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Each asset's beta and residual variance. Both (k, n) arrays are zero but in its `counts` known periods.

    A beta is drawn toward one as far as the asset's history leaves it in doubt (Vasicek 1973).
    """
    counts = np.maximum(counts, _LEAST_PERIODS)

    def products_of(first: Floats, second: Floats) -> Floats:
        return np.einsum("jt,jt->j", first, second) - first.sum(axis=1) * second.sum(axis=1) / counts

    squares = products_of(own, own)
    products = products_of(own, markets)
    market_squares = np.maximum(products_of(markets, markets), _TINY)
    variances = np.maximum(squares - products**2 / market_squares, 0) / (counts - 2)
    doubt = variances / _BETA_SPREAD**2
    betas = (products + doubt) / (market_squares + doubt)
    return betas, variances


def _peer_model(own: Floats, known: Flags, markets: Floats, filled: Floats, in_market: Flags) -> tuple[Floats, Floats]:
    """The (k, n) fit of each asset's residuals on its peers', and the share of their variance that it explains.

    Its peers are the market's assets that its residuals are clearly correlated with. Without them, a young bank
    would seem to share nothing with the old ones, and to diversify them.
    """
    counts = known.sum(axis=1, keepdims=True)

    def centred(series: Floats) -> Floats:
        return series - (series * known).sum(axis=1, keepdims=True) / counts

    def products(first: Floats, second: Floats) -> Floats:
        return np.einsum("jt,jt,jt->j", first, second, known)[:, None]

    def residuals_of(series: Floats) -> Floats:
        series = centred(series)
        return series - market * (products(series, market) / (products(market, market) + _TINY))

    market = centred(markets)
    residuals = residuals_of(own) * known
    squares = products(residuals, residuals) + _TINY
    sizes = np.sqrt(known.astype(float) @ filled**2 + _TINY)
    correlations = residuals @ filled / sizes / np.sqrt(squares)
    beyond_chance = np.maximum(correlations - _PEER_EVIDENCE / np.sqrt(counts), 0)
    weights = beyond_chance**2 * in_market / sizes
    peers = residuals_of(weights @ filled.T)
    overlaps = products(peers, residuals)
    slopes = overlaps / (products(peers, peers) + _TINY)
    explained = np.minimum(slopes * overlaps / squares, 1)
    return slopes * peers, explained[:, 0]
