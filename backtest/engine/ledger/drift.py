"""How a portfolio grows between two stops."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.engine.job import Job
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.market.schedule import Stop

_NOTHING_LEFT = 1e-12  # of the wealth at the last stop: zero, but for rounding


class Ruin(EstimationError):
    """Nothing is left to hold. `fact` says when, and the message adds the `remedy` for a strategy."""

    def __init__(self, fact: str, remedy: str = "") -> None:
        super().__init__(f"{fact}. {remedy}" if remedy else fact)
        self.fact = fact


class Holding(NamedTuple):
    """The portfolio after a stop.

    Attributes:
        assets: (J,) codes, in order.
        weights: (J,) shares of wealth. The rest, 1 - sum(w), is cash.
        variance: predicted, for a year.
    """

    stop: Stop
    assets: Ints
    weights: Floats
    variance: float


class Drift(NamedTuple):
    """A holding over the m periods of the ledger up to the next stop.

    Attributes:
        returns: (m, J) total returns R, with 0 where an asset has none.
        weights: (m, J) weights w at the start of each period.
        total: (m,) the portfolio's return, Rp = w'R + (1 - sum(w)) RF.
        final: (J,) the weights w+ at the next stop, before any trade.
    """

    returns: Floats
    weights: Floats
    total: Floats
    final: Floats


def drift(job: Job, earnings: Earnings, holding: Holding, until: Stop) -> Drift:
    """Apply w+ = w (1 + R) / (1 + Rp) in each period: a weight is a position's value over the value of them all."""
    returns = earnings.earned(holding.assets, holding.stop.elapsed, until.elapsed)
    rf = job.market.returns[job.timing.ledger].rf[holding.stop.elapsed : until.elapsed]
    growth = 1 + returns
    cash_growth = 1 + rf
    if job.settings.accounting == "paper":  # it drifts by excess returns
        growth -= rf[:, None]
        cash_growth -= rf

    values = holding.weights * growth.cumprod(axis=0)
    cash = (1 - holding.weights.sum()) * cash_growth.cumprod()
    wealth = values.sum(axis=1) + cash
    if wealth.min() <= _NOTHING_LEFT:
        raise _ruin(job, holding, wealth)

    drifted = values / wealth[:, None]
    weights = np.concatenate([holding.weights[None], drifted[:-1]])
    total = (weights * returns).sum(axis=1) + (1 - weights.sum(axis=1)) * rf
    return Drift(returns, weights, total, drifted[-1])


def _ruin(job: Job, holding: Holding, wealth: Floats) -> Ruin:
    calendar = job.timing.of_ledger
    step = int(np.argmax(wealth <= _NOTHING_LEFT))
    when = calendar.name(calendar.ends[holding.stop.elapsed + step])
    before = wealth[step - 1] if step else 1
    return Ruin(
        f"the portfolio lost everything in {when} (a return of {wealth[step] / before - 1:.0%})",
        "Limit its positions with --long-only, --gross or --max-weight",
    )
