"""The held assets that moved most in each period, which show whether a few events decided a result."""

from typing import NamedTuple, Self

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.engine.ledger.drift import Drift, Holding

MOVERS_A_PERIOD = 5  # enough to explain a day, and few enough to save for every one


class Movers(NamedTuple):
    """One entry for each period of the ledger and mover: its code, its total return R, and w R."""

    periods: Ints
    assets: Ints
    returns: Floats
    contributions: Floats

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def largest_moves(holding: Holding, held: Drift) -> Movers:
    """By |R|, whatever the weight, so that strategies with one universe have the same movers."""
    count = min(MOVERS_A_PERIOD, len(holding.assets))
    steps = np.arange(len(held.total)).repeat(count)
    columns = np.zeros(0, int)
    if count:
        by_size = np.abs(held.returns).argpartition(-count, axis=1)
        columns = by_size[:, -count:].ravel()
    returns = held.returns[steps, columns]
    return Movers(
        holding.stop.elapsed + steps, holding.assets[columns], returns, held.weights[steps, columns] * returns
    )
