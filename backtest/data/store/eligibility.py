"""Which assets may be held at a month-end. Nothing after that month-end is read."""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.data.store.rows import Rows, run_lengths


def history_lengths(rows: Rows) -> Ints:
    """For each row, the number of consecutive monthly returns that end there."""
    known = ~np.isnan(rows["ret"])
    continues = rows.consecutive()
    continues[1:] &= known[:-1]
    return run_lengths(continues) * known


def investable(rows: Rows, history: Ints, window: int, needs_cap: bool) -> Flags:
    """Import clears `eligible` after a delisting, so each row can be judged alone."""
    allowed = (history >= window) & rows["eligible"] & ~rows["delisted"] & rows["member"]
    return allowed & (rows["mcap"] > 0) if needs_cap else allowed
