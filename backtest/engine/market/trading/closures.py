"""Whole months in which a market is closed, as Athens was in July 2015.

Every price stands still. Such a month earns 0, halts nobody, is no gap in any history, and has no trade.
"""

from dataclasses import replace

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.calendar import LONGEST_CLOSURE
from backtest.data.store.rows import Rows, concatenate, distinct


def closed_months(rows: Rows, wanted: Flags | None) -> Ints:
    """The months of each closure: none of the `wanted` assets moves in them, and some move before and after."""
    moves = np.abs(rows["ret"]) > 0
    if wanted is not None:
        moves &= wanted[rows.asset]
    open_months = distinct(rows.time[moves])
    lengths = np.diff(open_months) - 1
    closures = np.flatnonzero((lengths > 0) & (lengths <= LONGEST_CLOSURE))
    return np.array([month for at in closures for month in range(open_months[at] + 1, open_months[at + 1])], np.int32)


def with_closures_filled(rows: Rows, closed: Ints, wanted: Flags | None) -> Rows:
    """Monthly rows in which the `wanted` assets stand through each closed month as they did in the month before."""
    for month in closed.tolist():
        is_wanted = np.ones(len(rows), bool) if wanted is None else wanted[rows.asset]
        is_replaced = is_wanted & (rows.time == month) & ~rows["delisted"]
        ended = rows.asset[(rows.time <= month) & rows["delisted"]]
        before = rows.take(is_wanted & (rows.time == month - 1) & ~np.isin(rows.asset, ended))
        returns = np.where(np.isnan(before["ret"]), np.nan, 0.0)
        standing = replace(before, time=before.time + 1, columns=before.columns | {"ret": returns})
        rows = concatenate([rows.take(~is_replaced), standing])
        rows.sort()
    return rows
