"""Eigenvalues learned from what earlier windows' eigenvectors went on to do."""

from typing import Annotated

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import Span
from backtest.strategies.covariance import Basis, Covariance, Rescaled, Spectral
from backtest.strategies.estimators.dynamic.fine_returns import HISTORY, Days, fine_returns
from backtest.strategies.numerics.columns import unit_columns
from backtest.strategies.numerics.completion import completed, mostly_listed, well_known
from backtest.strategies.numerics.moments import Spectrum, small_gram, spectrum_of
from backtest.strategies.parameters import Between
from backtest.strategies.registry import estimator
from backtest.strategies.screens.takeovers import LOOKBACK
from backtest.strategies.window import Window

# The least time after a window over which its eigenvectors are scored. Less is mostly noise.
_LEAST_AFTER = Span(1, "m")
_LEAST_PERIODS_AFTER = 12
_LEAST_IN_ALL = Span(1, "y")  # over all the pairs; with less, the variances jump from trade to trade and add turnover
_RESERVED = 0.2  # of the history, at least, follows the first earlier window

# A pair gives one variance for each asset, and neighbouring ranks are pooled. So more assets need fewer pairs.
_ENOUGH_VARIANCES = 2000
_FEWEST_PAIRS = 4  # with fewer, one odd month shapes the result, and portfolios of real stocks are riskier
_MOST_PAIRS = 24
_YEARS_A_PAIR = 1
_WINDOWS_OF_HISTORY = 4  # at least, so that the fewest pairs hardly overlap


@estimator("average-oracle", citation="Bongiorno, Challet and Loeper (2023)", uses="daily", history=HISTORY)
def average_oracle(window: Window, *, pairs: Annotated[int, Between(1)] | None = None, days: Days = None) -> Covariance:
    """Today's correlation eigenvectors, with the variances that those of earlier windows went on to have.

    Without `pairs`, there are 2,000 / J of them, from 4 to 24.
    """
    returns, frequency, per_year, _ = fine_returns(window, days)
    periods, assets = returns.shape
    if pairs is None:
        pairs = min(max(round(_ENOUGH_VARIANCES / assets), _FEWEST_PAIRS), _MOST_PAIRS)
    past = window.history(frequency, _reach(pairs, periods / per_year))
    earlier = returns[:0] if past is None else mostly_listed(well_known(past))[:-periods]
    history = completed(np.concatenate([earlier.T, returns.T], axis=1).T)
    after = max(
        window.holding.whole_periods(per_year),
        _LEAST_AFTER.whole_periods(per_year),
        _LEAST_IN_ALL.whole_periods(per_year) // pairs,
        _LEAST_PERIODS_AFTER,
    )
    variances = _oracle_variances(history, periods, after, pairs)

    vectors = _correlation_spectrum(history[-periods:]).basis.vectors()
    unseen, seen = np.split(variances, [assets - vectors.shape[1]])
    null_variance = float(unseen.mean() if len(unseen) else seen[0])
    diagonal = null_variance + vectors**2 @ (seen - null_variance)
    volatility = np.nanstd(returns, axis=0, ddof=1) * np.sqrt(per_year / window.per_year)
    return Rescaled(Spectral(Basis(vectors), seen, null_variance), volatility / np.sqrt(diagonal))


def _reach(pairs: int, window_years: float) -> Span:
    """The history to spread the pairs over. The screens have read `LOOKBACK` already, so that much is free."""
    years = max(_YEARS_A_PAIR * pairs, _WINDOWS_OF_HISTORY * window_years, LOOKBACK.years)
    return Span(round(min(years, Span.parse(HISTORY).years)), "y")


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
