"""Hierarchical risk parity."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.columns import unit_columns
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("hrp", citation="Lopez de Prado (2016)", gives="weights")
def hierarchical_risk_parity(window: Window) -> Floats:
    """Hierarchical risk parity: order assets by single-linkage clusters, then split risk between halves."""
    centred = moments.centred(window)
    if centred.shape[1] == 1:
        return np.ones(1)
    order = _cluster_order(centred)
    weights = np.empty(len(order))
    weights[order] = _split_risk(centred.T[order])
    return weights


def _cluster_order(centred: Floats) -> Ints:
    """The assets of (n, J) returns, with correlated ones side by side."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    unit = unit_columns(centred)
    pairs = np.triu_indices(centred.shape[1], 1)
    correlations = (unit.T @ unit)[pairs]
    distances = np.sqrt(np.clip((1 - correlations) / 2, 0, 1))
    return leaves_list(linkage(distances, "single"))


def _split_risk(series: Floats) -> Floats:
    """(J,) weights for (J, n) centred returns. Each run of assets is halved, and the calmer half gets more."""
    assets, periods = series.shape
    inverse_variances = np.linalg.norm(series, axis=1) ** -2
    # Running sums give the inverse-variance portfolio of any run of assets by one subtraction.
    summed_series = np.cumsum(np.vstack([np.zeros(periods), series * inverse_variances[:, None]]), axis=0)
    summed_weights = np.cumsum(np.append(0, inverse_variances))

    def variances(starts: Ints, ends: Ints) -> Floats:
        squares = ((summed_series[ends] - summed_series[starts]) ** 2).sum(axis=1)
        return squares / (summed_weights[ends] - summed_weights[starts]) ** 2

    weights = np.ones(assets)
    edges = np.array([0, assets])
    while len(edges) <= assets:
        can_split = np.diff(edges) > 1
        starts = edges[:-1][can_split]
        ends = edges[1:][can_split]
        middles = (starts + ends) // 2
        first = variances(starts, middles)
        second = variances(middles, ends)

        edges = np.union1d(edges, middles)
        shares = np.ones(len(edges) - 1)
        shares[np.searchsorted(edges, starts)] = second / (first + second)
        shares[np.searchsorted(edges, middles)] = first / (first + second)
        weights *= np.repeat(shares, np.diff(edges))
    return weights
