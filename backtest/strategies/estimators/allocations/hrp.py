import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.numerics import moments
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("hrp", citation="Lopez de Prado (2016)", gives="weights")
def hierarchical_risk_parity(window: Window) -> Floats:
    """Hierarchical risk parity: order assets by single-linkage clusters, then split risk between halves."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    centred = moments.centred(window)
    assets = centred.shape[1]
    if assets == 1:
        return np.ones(1)
    lengths = np.linalg.norm(centred, axis=0)
    unit = centred / lengths
    distances = np.sqrt(np.clip((1 - (unit.T @ unit)[np.triu_indices(assets, 1)]) / 2, 0, 1))
    order = leaves_list(linkage(distances, "single"))

    # Running sums give the inverse-variance portfolio of any run of assets by one subtraction.
    inverse = lengths[order] ** -2
    series = np.cumsum(np.vstack([np.zeros(len(centred)), centred.T[order] * inverse[:, None]]), axis=0)
    totals = np.cumsum(np.append(0, inverse))
    weights, edges = np.ones(assets), np.array([0, assets])
    while len(edges) <= assets:
        sizes = np.diff(edges)
        starts, ends = edges[:-1][sizes > 1], edges[1:][sizes > 1]
        middles = (starts + ends) // 2
        first, second = (
            ((series[high] - series[low]) ** 2).sum(axis=1) / (totals[high] - totals[low]) ** 2
            for low, high in ((starts, middles), (middles, ends))
        )
        edges = np.union1d(edges, middles)
        shares = np.ones(len(edges) - 1)
        shares[np.searchsorted(edges, starts)] = second / (first + second)
        shares[np.searchsorted(edges, middles)] = first / (first + second)
        weights *= np.repeat(shares, np.diff(edges))
    return weights[np.argsort(order)]
