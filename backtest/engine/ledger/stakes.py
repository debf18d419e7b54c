"""Nobody sells what is not trading.

A halted position leaves the portfolio at its last price, but the stake stays the holder's. All that it earns is
booked, each return on its own date, until the first trade at which the asset is trading again.
"""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.compounding import growth
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.trades import Handover
from backtest.engine.market.schedule import Stop


class Stake(NamedTuple):
    """A position that left at `stop` while it was halted. `weight` is its share of the wealth then."""

    stop: Stop
    asset: int
    weight: float


class Fates(NamedTuple):
    """The asset of each stake that earned something, and of each that did not although it was never delisted."""

    moved_again: list[int]
    never_moved: list[int]


class _Gain(NamedTuple):
    """`amount` is earned in `period`, as a share of the wealth when `left` periods were over. Both count from 0."""

    period: int
    left: int
    amount: float


def stakes_in(earnings: Earnings, handover: Handover, stop: Stop) -> list[Stake]:
    """The exits that cannot be sold at the stop."""
    if not len(handover.exits):
        return []
    is_halted = earnings.are_halted(handover.exits, stop)
    assets = handover.exits[is_halted].tolist()
    weights = handover.exit_weights[is_halted].tolist()
    return [Stake(stop, asset, weight) for asset, weight in zip(assets, weights, strict=True)]


def book_stakes(earnings: Earnings, stakes: list[Stake], total: Floats, stops: list[Stop]) -> tuple[Floats, Fates]:
    """The portfolio's (n,) returns from the first stop to the last, with the stakes' gains added."""
    first = stops[0].elapsed
    fates = Fates([], [])
    gains: list[_Gain] = []
    for stake in stakes:
        left = stake.stop.elapsed - first
        returns = _until_sold(earnings, stake, stops)
        value = stake.weight
        for step in np.flatnonzero(returns).tolist():
            gains.append(_Gain(left + step, left, value * returns[step]))
            value *= 1 + returns[step]
        if returns.any():
            fates.moved_again.append(stake.asset)
        elif earnings.delisting_days[stake.asset] > stake.stop.known:
            fates.never_moved.append(stake.asset)

    total = total.copy()
    for gain in sorted(gains):
        wealth = growth(total[gain.left : gain.period])  # W, with the gains of earlier periods
        total[gain.period] += gain.amount / wealth  # V R / W
    return total, fates


def _until_sold(earnings: Earnings, stake: Stake, stops: list[Stop]) -> Floats:
    """The stake's returns, from its stop to the first trade at which it is trading again, or to the last stop."""
    start = stake.stop.elapsed
    returns = earnings.of_one_company(stake.asset, start, stops[-1].elapsed)
    moves = start + np.flatnonzero(returns)
    if not len(moves):
        return returns
    for stop in stops:
        is_later_trade = stop.trades and stop.elapsed > start
        is_sold = is_later_trade and not earnings.are_halted(np.array([stake.asset]), stop)[0]
        if is_sold or stop.elapsed > moves[-1]:
            return returns[: stop.elapsed - start]
    return returns
