"""Exponentially weighted moving averages."""

from typing import Annotated

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH
from backtest.strategies.covariance import Covariance, Dense, Factored, unit_diagonal
from backtest.strategies.numerics.columns import sums_of_squares
from backtest.strategies.numerics.moments import fading_gram, fading_weights, small_gram, weighted_gram
from backtest.strategies.numerics.shrinkage import intensity
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator, only_the_window
from backtest.strategies.screens.takeovers import LOOKBACK, unpinned
from backtest.strategies.window import Window

_FAST_DECAY = 0.96  # with a shorter memory, a few months under a takeover bid would rule the estimate


@estimator(
    "ewma",
    citation="RiskMetrics (1996); Schaefer and Strimmer (2005)",
    low_rank=True,
    history=str(LOOKBACK),
    reads=only_the_window,
)
def ewma(
    window: Window,
    *,
    decay: Annotated[float, Between(0.5, 1)] = 0.97,
    shrink: Annotated[float, Between(0, 1)] | None = None,
    demean: bool = True,
) -> Covariance:
    """Exponentially weighted covariance, shrunk toward its diagonal so that it can be inverted.

    `decay` is the weight left after a month, at every frequency.
    Without `shrink`, the intensity is the correlations' sampling variance over their sum of squares.
    With `demean=false`, mean returns are taken to be zero, as in RiskMetrics.
    """
    periods, assets = window.returns.shape
    is_fast = decay < _FAST_DECAY
    returns = unpinned(window, window.returns, window.frequency) if is_fast else window.returns
    memory = decay ** (1 / window.periods(MONTH))
    weights = fading_weights(periods, memory)
    total = weights.sum()
    concentration = float(weights @ weights) / total**2  # one over the effective number of periods
    means = weights @ returns / total if demean else np.zeros(assets)
    divisor = total * (1 - concentration) if demean else total

    if assets > periods:
        weighted = (returns - means) * np.sqrt(weights / divisor)[:, None]
        variances = sums_of_squares(weighted)
        if shrink is None:
            shrink = _intensity(small_gram(weighted / np.sqrt(variances)), assets, concentration)
        return Factored(np.sqrt(1 - shrink) * weighted.T, shrink * variances)

    gram = fading_gram(window, memory) if returns is window.returns else weighted_gram(returns, weights)
    matrix = gram / divisor
    if demean:
        matrix -= total / divisor * np.outer(means, means)
    if shrink is None:
        shrink = _intensity(unit_diagonal(matrix), assets, concentration)
    shrunk = (1 - shrink) * matrix
    np.fill_diagonal(shrunk, matrix.diagonal())
    return Dense(shrunk)


def _intensity(correlations: Floats, assets: int, concentration: float) -> float:
    """From the correlation matrix, or from any other with the same sum of squares."""
    squared_correlations = float((correlations**2).sum()) - assets
    noise = (assets * (assets - 1) + squared_correlations) * concentration
    return intensity(noise, squared_correlations, 1)
