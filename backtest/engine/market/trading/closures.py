"""Whole months in which a market is closed, as Athens was in July 2015.

Every price stands still. Such a month earns 0, halts nobody, is no gap in any history, and has no trade.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.calendar import LONGEST_CLOSURE
from backtest.data.store.rows import Rows, concatenate, distinct

_FEWEST_ZEROS = 3  # assets. One or two may stand still for a month by chance.


def closed_months(rows: Rows, wanted: Flags | None) -> Ints:
    """The months of each closure: none of the `wanted` assets moves in them, and some move before and after."""
    rows = rows.only(["ret"])
    if wanted is not None:
        rows = rows.take(wanted[rows.asset])
    open_months = distinct(rows.time[np.abs(rows["ret"]) > 0])
    closed = []
    for last_open, reopened in pairwise(open_months.tolist()):
        months = range(last_open + 1, reopened)
        if len(months) <= LONGEST_CLOSURE:
            closed += [month for month in months if not _may_be_chance(rows, month)]
    return np.array(closed, np.int32)


def _may_be_chance(rows: Rows, month: int) -> bool:
    zeros = np.count_nonzero(rows["ret"][rows.time == month] == 0)
    return bool(0 < zeros < _FEWEST_ZEROS)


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
