"""Positions that left the portfolio without a price."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.trades import Handover
from backtest.engine.market.schedule import Stop


class Stake(NamedTuple):
    """A position that left at `stop`, as a share of the wealth then."""

    stop: Stop
    asset: int
    weight: float


def stakes_in(earnings: Earnings, handover: Handover, stop: Stop) -> list[Stake]:
    """The exits that have no return in the period that ends at the stop."""
    if not len(handover.exits):
        return []
    is_unpriced = np.isnan(earnings.between(handover.exits, stop.elapsed - 1, stop.elapsed)[0])
    assets = handover.exits[is_unpriced].tolist()
    weights = handover.exit_weights[is_unpriced].tolist()
    return [Stake(stop, asset, weight) for asset, weight in zip(assets, weights, strict=True)]


def book_stakes(
    earnings: Earnings, stakes: list[Stake], total: Floats, stops: list[Stop]
) -> tuple[Floats, dict[str, int]]:
    """A return that closes a gap is earned when it arrives, on the stake sold, as a share of the wealth by then."""
    periods = range(stops[0].elapsed, stops[-1].elapsed)
    total = total.copy()
    unpriced = {"missing_closed_later": 0, "missing_earned_zero": 0}
    arrivals = []
    for stake in stakes:
        closing = earnings.closing_return(stake.asset, stake.stop.elapsed)
        if closing and closing[0] in periods:
            arrivals.append((closing[0] - periods.start, stake.stop.elapsed - periods.start, stake.weight * closing[1]))
            unpriced["missing_closed_later"] += 1
        elif earnings.delisting_days[stake.asset] > stake.stop.known:
            unpriced["missing_earned_zero"] += 1
    for arrives, sold, gain in sorted(arrivals):
        total[arrives] += gain / np.prod(1 + total[sold:arrives])
    return total, unpriced
