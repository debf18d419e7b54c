"""What holdings earned and cost in each period of the ledger. The formulas are those of docs/backtest.md."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.units import BASIS_POINT
from backtest.engine.job import Job
from backtest.engine.ledger.drift import Drift, Holding, drift
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.movers import Movers, largest_moves
from backtest.engine.ledger.stakes import Fates, Stake, book_stakes, stakes_in
from backtest.engine.ledger.trades import counted_exits, hand_over
from backtest.engine.market.costs import cost_of_trades

Columns = dict[str, Floats]


@dataclass
class Account:
    """
    Attributes:
        columns: those of returns.parquet, with a value for each period of the ledger.
        stakes: what became of the positions that left while they were halted.
        movers: the held assets that moved most in each period.
    """

    columns: Columns
    stakes: Fates
    movers: Movers


def account_for(job: Job, earnings: Earnings, holdings: list[Holding]) -> Account:
    """From the holding after each stop. The first purchase is free, and the last period pays for its trade."""
    calendar = job.timing.of_ledger
    first = holdings[0].stop.elapsed
    last = holdings[-1].stop.elapsed
    rf = job.market.returns[job.timing.ledger].rf[first:last]
    total: Floats = np.zeros(len(rf))  # Rp
    turnover = np.zeros(len(rf))  # the sum of |w_next - w+|
    cost = np.zeros(len(rf))  # the sum of c |w_next - w+|
    stakes: list[Stake] = []
    shapes: list[Columns] = []
    movers: list[Movers] = []

    for old, new in pairwise(holdings):
        start = old.stop.elapsed - first
        end = new.stop.elapsed - first
        held = drift(job, earnings, old, new.stop)
        total[start:end] = held.total

        handover = hand_over(old.assets, held.final, new.assets)
        traded = np.concatenate([new.assets, handover.exits])
        sizes = np.concatenate([np.abs(new.weights - handover.kept), counted_exits(job, handover)])
        turnover[end - 1] = sizes.sum()
        cost[end - 1] = cost_of_trades(job.market, job.settings, new.stop, traded, sizes)

        stakes += stakes_in(earnings, handover, new.stop)
        shapes.append(_shape(held))
        movers.append(largest_moves(old, held))

    shape = {name: np.concatenate([one[name] for one in shapes]) for name in shapes[0]}
    total, fates = book_stakes(earnings, stakes, total, [one.stop for one in holdings])
    growth = 1 + total - (rf if job.settings.accounting == "paper" else 0)  # trades are a share of the wealth by then
    shorts = np.maximum(shape["gross_exposure"] - shape["net_exposure"], 0) / 2
    fee = job.settings.borrow_bps * BASIS_POINT / calendar.per_year * shorts

    gross = total - rf
    net = gross - growth * cost - fee

    is_ruined = net + rf <= -1
    if is_ruined.any():
        when = calendar.name(calendar.ends[first + int(is_ruined.argmax())])
        raise EstimationError(f"the portfolio lost everything after costs in {when}")
    lengths = np.diff([one.stop.elapsed for one in holdings])
    columns = {
        "gross": gross,
        "net": net,
        "turnover": turnover,
        "rf": rf,
        "cost_base": growth * turnover,
        "borrow_cost": fee,
        "predicted_variance": np.repeat([one.variance for one in holdings[:-1]], lengths) / calendar.per_year,
        "gross_exposure": shape["gross_exposure"],
        "max_weight": shape["max_weight"],
        "min_weight": shape["min_weight"],
        "effective_assets": shape["gross_exposure"] ** 2 / np.maximum(shape["sum_of_squares"], np.finfo(float).tiny),
        "assets": np.repeat([float(len(one.assets)) for one in holdings[:-1]], lengths),
    }
    return Account(columns, fates, Movers.joined(movers))


def _shape(held: Drift) -> Columns:
    """The portfolio's shape at the start of each period."""
    weights = held.weights if held.weights.size else np.zeros((len(held.total), 1))  # all is cash
    return {
        "gross_exposure": np.abs(weights).sum(axis=1),
        "net_exposure": weights.sum(axis=1),
        "sum_of_squares": (weights * weights).sum(axis=1),
        "max_weight": weights.max(axis=1),
        "min_weight": weights.min(axis=1),
    }
