"""At each trade: the summed weight of each group of a text attribute, and w'x of a numeric one."""

import numpy as np
import pandas as pd
import pyarrow as pa

from backtest.engine.job import Job
from backtest.engine.market.universe import Formation
from backtest.engine.record.tracks import Track

UNKNOWN_GROUP = "(unknown)"
_MOST_GROUPS = 250  # an attribute with more is a name, not a grouping


def exposures(job: Job, tracks: list[Track]) -> list[pa.Table]:
    """One for each attribute and track."""
    if not job.market.attributes.names:
        return []
    tables = _exposures(job, job.universe.formations, [one for one in tracks if one.book])
    for label, given in job.given.items():
        tables += _exposures(job, given.formations, [one for one in tracks if one.label == label])
    return tables


def _exposures(job: Job, formations: list[Formation], tracks: list[Track]) -> list[pa.Table]:
    """Of tracks whose weights are over these formations."""
    known = [job.market.attributes_at(one.stop, one.assets) for one in formations]
    trades = np.repeat(np.arange(len(formations)), [len(one.assets) for one in formations])
    ranks = np.concatenate([one.ranks for one in formations])
    days = np.array([one.stop.day for one in formations])
    tables = []
    for name in job.market.attributes.names:
        values = np.concatenate([one[name] for one in known])
        codes = np.zeros(len(values), int)
        groups = np.array([""])
        if job.market.attributes.is_text(name):
            codes, groups = pd.factorize(np.where(pd.isna(values), UNKNOWN_GROUP, values), sort=True)
            values = np.ones(len(codes))
        if not 0 < len(groups) <= _MOST_GROUPS:
            continue
        cells = np.arange(len(days) * len(groups))
        labels = {
            "attribute": pa.repeat(name, len(cells)),
            "group": pa.array(groups, pa.string()).take(cells % len(groups)),
        }
        for track in tracks:
            held = slice(None) if track.top is None else ranks < track.top
            weights = np.concatenate(track.weights)
            amounts = np.where(weights == 0, 0.0, weights * values[held])
            exposure = np.bincount((trades * len(groups) + codes)[held], amounts, len(cells))
            tables.append(track.table(days.repeat(len(groups)), labels | {"exposure": exposure}))
    return tables
