"""What holdings earned and cost in each period of the ledger. The formulas are those of docs/backtest.md."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.calendar import Calendar
from backtest.core.units import BASIS_POINT
from backtest.engine.job import Job
from backtest.engine.ledger.drift import Drift, Holding, Ruin, drift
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
    stops = [one.stop for one in holdings]
    first = stops[0].elapsed
    rf = job.market.returns[job.timing.ledger].rf[first : stops[-1].elapsed]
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

    total, fates = book_stakes(earnings, stakes, total, stops)
    shape = {name: np.concatenate([one[name] for one in shapes]) for name in shapes[0]}
    shorts = shape.pop("shorts")  # the sum of max(-w, 0)

    fee = job.settings.borrow_bps * BASIS_POINT / calendar.per_year * shorts
    gross = total - rf
    # Trades are a share of the wealth at the period's end. The paper's grows by the excess return.
    growth = 1 + total - rf if job.settings.accounting == "paper" else 1 + total
    net = gross - growth * cost - fee
    _check_solvent(net + rf, calendar, first)

    lengths = np.diff([stop.elapsed for stop in stops])
    columns = {
        "gross": gross,
        "net": net,
        "turnover": turnover,
        "rf": rf,
        "cost_base": growth * turnover,
        "borrow_cost": fee,
        "predicted_variance": np.repeat([one.variance for one in holdings[:-1]], lengths) / calendar.per_year,
        **shape,
        "assets": np.repeat([float(len(one.assets)) for one in holdings[:-1]], lengths),
    }
    return Account(columns, fates, Movers.joined(movers))


def _check_solvent(net_total: Floats, calendar: Calendar, first: int) -> None:
    """From the (n,) total returns after costs, in the periods from `first` on."""
    is_ruined = net_total <= -1
    if is_ruined.any():
        when = calendar.name(calendar.ends[first + int(is_ruined.argmax())])
        raise Ruin(f"the portfolio lost everything after costs in {when}")


def _shape(held: Drift) -> Columns:
    """The portfolio's shape at the start of each period."""
    weights = held.weights if held.weights.size else np.zeros((len(held.total), 1))  # all is cash
    gross_exposure = np.abs(weights).sum(axis=1)
    squares = np.maximum((weights * weights).sum(axis=1), np.finfo(float).tiny)  # so that cash alone has 0 assets
    return {
        "shorts": np.maximum(gross_exposure - weights.sum(axis=1), 0) / 2,
        "gross_exposure": gross_exposure,
        "max_weight": weights.max(axis=1),
        "min_weight": weights.min(axis=1),
        "effective_assets": gross_exposure**2 / squares,
    }
