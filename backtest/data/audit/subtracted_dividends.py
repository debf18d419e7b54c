"""Prices that were adjusted by subtracting dividends or roll gaps, as their going below zero shows."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import first_few
from backtest.data.audit.cells import Audit
from backtest.data.store.rows import Rows, run_lengths

_SHORTEST_RUN = 3  # of negative prices that move. One or two are bad cells, and a constant is a code.
_LARGEST_CROSSING = 20  # typical moves. A sign that merely flips, as on CRSP's quotes, jumps by twice the price.


def drop_subtracted(rows: Rows, audit: Audit) -> None:
    """Such an asset's positive prices give wrong returns too, so all of them are rejected. The rows are sorted."""
    if "price" not in rows.columns:
        return
    prices = rows["price"]
    bounds = rows.bounds()
    spoilt = []
    for asset in np.unique(rows.asset[prices < 0]).tolist():
        own = prices[bounds[asset] : bounds[asset + 1]]
        if _passes_through_zero(own[~np.isnan(own)]):
            spoilt.append(asset)
    if spoilt:
        audit.reject(
            "assets whose prices run below zero, which shows that dividends or roll gaps were subtracted",
            f"every price of {first_few(rows.names[spoilt], len(spoilt))}",
            ". Subtraction distorts the source's other assets too, so prefer prices that are adjusted by ratios",
        )
        rows.columns["price"] = np.where(np.isin(rows.asset, spoilt), np.nan, prices)


def _passes_through_zero(prices: Floats) -> bool:
    is_negative = prices < 0
    moves = np.abs(np.diff(prices))
    continues_below = np.append(False, is_negative[1:] & is_negative[:-1] & (moves > 0))
    if run_lengths(continues_below).max() < _SHORTEST_RUN:
        return False
    crossings = moves[is_negative[1:] != is_negative[:-1]]
    return not len(crossings) or bool(np.median(crossings) < _LARGEST_CROSSING * np.median(moves[moves > 0]))
