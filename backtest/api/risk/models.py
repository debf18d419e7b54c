"""One estimator's covariance of every covered asset.

An asset that estimators are not shown, or that their screen hides, gets a one-factor model: a beta on the mean of the
other assets, whose risk the estimator forecasts, and a variance of its own that is independent of all else.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.api.risk.coverage import ENOUGH_PERIODS, Coverage
from backtest.core.arrays import Flags, Floats
from backtest.engine.forecasts.forecasts import Forecast
from backtest.strategies.covariance import Covariance, cholesky

STALE = "has a stale price"
UNDER_BID = "is under a takeover bid"


@dataclass(frozen=True)
class Model:
    """`matrix` is (J, J), for a year. `apart` says why an asset has the one-factor model, and is empty if not."""

    matrix: Floats
    apart: pd.Series
    repair: float


class OneFactor(NamedTuple):
    """(J,) betas on the mean of the reference assets, and (J,) residual variances for one period."""

    betas: Floats
    variances: Floats


def one_factor(coverage: Coverage, is_reference: Flags) -> OneFactor:
    """By least squares on each asset's own periods. With few of them, it is drawn toward a typical asset."""
    market = coverage.completed[:, is_reference].mean(axis=1, keepdims=True)
    is_known = np.isfinite(coverage.own)
    counts = is_known.sum(axis=0)
    own = _centred(np.nan_to_num(coverage.own), is_known)
    markets = _centred(market * is_known, is_known)
    market_squares = (markets**2).sum(axis=0)
    betas = np.divide((own * markets).sum(axis=0), market_squares, out=np.ones(len(counts)), where=market_squares > 0)
    freedom = np.maximum(counts - 2, 0)
    variances = ((own - markets * betas) ** 2).sum(axis=0) / np.maximum(freedom, 1)
    trust = np.minimum(freedom / max(min(ENOUGH_PERIODS, len(own)) - 2, 1), 1)
    # A lone reference asset is its own market, and has no residual to be typical of others.
    typical = np.median(variances[is_reference]) if is_reference.sum() > 1 else market.var()
    return OneFactor(trust * betas + (1 - trust), trust * variances + (1 - trust) * typical)


def _centred(values: Floats, is_known: Flags) -> Floats:
    return (values - values.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)) * is_known


def model_of(made: Forecast, coverage: Coverage) -> Model:
    """From the forecast of the modelled assets."""
    estimate = made.for_every_asset()
    assert isinstance(estimate, Covariance)
    modelled = np.flatnonzero(coverage.is_modelled)
    is_shown = made.screen.group >= 0
    shown = modelled[is_shown]
    inner = np.asarray(estimate.matrix())[np.ix_(is_shown, is_shown)] * made.per_year
    cholesky(inner)  # refuses a matrix that is not positive definite
    apart = coverage.apart.copy()
    apart.iloc[modelled[made.screen.stale]] = STALE
    apart.iloc[modelled[list(made.screen.under_bid)]] = UNDER_BID

    is_apart = np.ones(len(apart), bool)
    is_apart[shown] = False
    others = np.flatnonzero(is_apart)
    fit = one_factor(coverage, ~is_apart)
    betas = fit.betas[others]
    with_market = inner.mean(axis=1)
    matrix = np.empty((len(apart), len(apart)))
    matrix[np.ix_(shown, shown)] = inner
    matrix[np.ix_(others, shown)] = np.outer(betas, with_market)
    matrix[np.ix_(shown, others)] = np.outer(with_market, betas)
    matrix[np.ix_(others, others)] = np.outer(betas, betas) * with_market.mean()
    matrix[others, others] += fit.variances[others] * coverage.job.timing.of_run.per_year
    return Model(matrix, apart, estimate.repair)
