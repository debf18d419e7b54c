"""When a stock's moves count as collapsed. A move is an absolute return."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.spans import Span


class Collapse(NamedTuple):
    """Over k periods, moves have collapsed if they are below depth exp(-chance / k) of their usual size."""

    depth: float
    chance: float

    def bound(self, periods: Floats | Ints) -> Floats:
        """That share, for each number of periods."""
        return self.depth * np.exp(-self.chance / periods)


LIKELY = Collapse(0.55, 7.0)  # ordinary stocks do this in about two months of a thousand
CERTAIN = Collapse(0.42, 12.0)  # and this in none of 70,000
STEP = Span(1, "w")  # a bid is dated this finely
HARMFUL_SHARE = 0.2  # of a window; a shorter pinned stretch does its estimates little harm
STILL = 1e-6  # of the usual moves; stands in for none at all, which has no logarithm


def sums_by_step(values: Floats | Flags, step: int) -> Floats:
    """(..., n / step) from (..., n) values. A product is far quicker than a sum over so short an axis."""
    sums = values.reshape(-1, step) @ np.ones(step)
    return sums.reshape(*values.shape[:-1], values.shape[-1] // step)
