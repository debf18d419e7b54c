"""One estimator's covariance of every covered asset.

An asset that estimators are not shown, or that their screen hides, gets a one-factor model: a beta on the mean of the
other assets, whose risk the estimator forecasts, and a variance of its own that is independent of all else.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.api.risk.coverage import Coverage
from backtest.core.arrays import Flags, Floats
from backtest.engine.forecasts.forecasts import Forecast
from backtest.strategies.covariance import Covariance, cholesky
from backtest.strategies.portfolio.one_factor import OneFactor

STALE = "has a stale price"
UNDER_BID = "is under a takeover bid"


@dataclass(frozen=True)
class Model:
    """`matrix` is (J, J), for a year. `apart` says why an asset has the one-factor model, and is empty if not."""

    matrix: Floats
    apart: pd.Series
    repair: float


def one_factor(coverage: Coverage, is_reference: Flags) -> OneFactor:
    """Every covered asset, on the mean of the reference assets."""
    return OneFactor.fit(coverage.own, coverage.completed[:, is_reference].mean(axis=1), is_reference)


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
