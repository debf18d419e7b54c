"""Which assets may be held at a month-end. Nothing after that month-end is read."""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.data.store.rows import Rows, run_lengths

# The reasons not to hold an asset that one monthly row can show, as excluded.parquet words them.
DELISTED = "was delisted"
FILTERED = "fails the source's filters"
NO_MEMBER = "is not a member"
NO_CAP = "has no market cap"


def history_lengths(rows: Rows) -> Ints:
    """(rows,): the number of consecutive monthly returns that end at each row."""
    known = ~np.isnan(rows["ret"])
    continues = rows.consecutive()
    continues[1:] &= known[:-1]
    return run_lengths(continues) * known


def row_failures(rows: Rows, needs_cap: bool) -> dict[str, Flags]:
    """Each reason not to hold an asset that one monthly row can show, with (rows,) flags for where it applies.

    Import clears `eligible` after a delisting, so each row can be judged alone.
    """
    failures = {
        DELISTED: rows["delisted"],
        FILTERED: ~rows["eligible"],
        NO_MEMBER: ~rows["member"],
    }
    if needs_cap:
        failures[NO_CAP] = ~(rows["mcap"] > 0)
    return failures


def investable(rows: Rows, history: Ints, window: int, needs_cap: bool) -> Flags:
    """(rows,): whether a row has no failure, and a `history` of at least `window` months."""
    fails = np.logical_or.reduce(list(row_failures(rows, needs_cap).values()))
    return (history >= window) & ~fails
