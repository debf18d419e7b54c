"""Eigenvalues learned from what earlier windows' eigenvectors went on to do."""

from typing import Annotated

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import Span
from backtest.strategies.covariance import Covariance, Dense, Rescaled, Spectral, unit_diagonal
from backtest.strategies.estimators.dynamic.fine_returns import HISTORY, Days, fine_returns
from backtest.strategies.numerics.columns import unit_columns
from backtest.strategies.numerics.completion import completed, mostly_listed, well_known
from backtest.strategies.numerics.moments import Spectrum, small_gram, spectrum_of
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window

# The least time after a window over which its eigenvectors are scored. Less is mostly noise.
_LEAST_AFTER = Span(1, "m")
_LEAST_PERIODS_AFTER = 12
_RESERVED = 0.2  # of the history, at least, follows the first earlier window


@estimator("average-oracle", citation="Bongiorno, Challet and Loeper (2023)", uses="daily", history=HISTORY)
def average_oracle(window: Window, *, pairs: Annotated[int, Between(1)] = 24, days: Days = None) -> Covariance:
    """Today's correlation eigenvectors, with the variances that those of earlier windows went on to have."""
    returns, frequency, per_year, _ = fine_returns(window, days)
    past = window.history(frequency, HISTORY)
    earlier = returns[:0] if past is None else mostly_listed(well_known(past))[: -len(returns)]
    history = completed(np.concatenate([earlier.T, returns.T], axis=1).T)
    after = max(window.holding.whole_periods(per_year), _LEAST_AFTER.whole_periods(per_year), _LEAST_PERIODS_AFTER)
    variances = _oracle_variances(history, len(returns), after, pairs)

    today = _correlation_spectrum(history[-len(returns) :])
    unseen, seen = np.split(variances, [len(variances) - len(today.values)])
    null_variance = unseen.mean() if len(unseen) else seen[0]
    cleaned = Spectral(today.basis, seen, float(null_variance))
    volatility = np.nanstd(returns, axis=0, ddof=1) * np.sqrt(per_year / window.per_year)
    return Rescaled(Dense(unit_diagonal(cleaned.matrix())), volatility)


def _oracle_variances(history: Floats, length: int, after: int, pairs: int) -> Floats:
    """By ascending rank, the mean of diag(V' C V), for eigenvectors V of a window and the correlations C after it.

    The pairs are spread evenly over the history. Where it is short, so are they.
    """
    from scipy.optimize import isotonic_regression

    periods, assets = history.shape
    after = min(after, periods // 3)
    length = min(length, periods - max(after, round(_RESERVED * periods)))
    ends = np.unique(np.linspace(periods - after, length, pairs).round().astype(int))
    total = np.zeros(assets)
    for end in ends:
        earlier = _correlation_spectrum(history[end - length : end])
        later = unit_columns(history[end : end + after])
        along = (earlier.basis.along(later.T) ** 2).sum(axis=1)
        unseen = assets - len(along)  # null directions have no order, so they share what is left
        left = (later**2).sum() - along.sum()
        total[:unseen] += left / max(unseen, 1)
        total[unseen:] += along
    # The true means rise with rank. Making these rise pools neighbours, which does the work of many more pairs.
    return isotonic_regression(total / len(ends)).x


def _correlation_spectrum(returns: Floats) -> Spectrum:
    """Its eigenvalues are the correlation matrix's over n - 1."""
    unit = unit_columns(returns)
    return spectrum_of(unit, small_gram(unit))
