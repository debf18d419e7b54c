"""What a book's holdings earned and cost in each period of the ledger."""

from dataclasses import dataclass, field

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError, EstimationError, first_few
from backtest.core.units import BASIS_POINT
from backtest.data.store.rows import row_keys
from backtest.engine.job import Job
from backtest.engine.ledger.drift import Drift, Holding
from backtest.engine.ledger.earnings import Earnings

Columns = dict[str, Floats]
_CELLS_AT_ONCE = 30_000  # they stay in the cache


@dataclass
class Account:
    """`columns` are those of returns.parquet. `unpriced` counts the holdings sold with no return, by their fate."""

    columns: Columns = field(default_factory=dict)
    unpriced: dict[str, int] = field(default_factory=lambda: {"missing_closed_later": 0, "missing_earned_zero": 0})


@dataclass(frozen=True)
class _Sale:
    """A stake sold at its last price, when `elapsed` periods were over."""

    elapsed: int
    known: int
    asset: int
    stake: float


def account_for(job: Job, earnings: Earnings, holdings: list[Holding]) -> Account:
    """gross = Rp - RF, and net = gross - cost (1 + Rp) turnover - the borrowing fee. The first purchase is free."""
    calendar, first, last = job.timing.of_ledger, holdings[0].stop.elapsed, holdings[-1].stop.elapsed
    step = max(1, _CELLS_AT_ONCE * (len(holdings) - 1) // ((last - first) * job.universe.largest))
    sales: list[_Sale] = []
    parts = [_entries(job, earnings, holdings[at : at + step + 1], sales) for at in range(0, len(holdings) - 1, step)]
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rf, account = job.market.returns[job.timing.ledger].rf[first:last], Account()
    growth = 1 + table["total"] - (rf if job.settings.accounting == "paper" else 0)
    _book_late_returns(earnings, sales, table["total"], range(first, last), account)

    shorts = np.maximum(table["gross_exposure"] - 1, 0) / 2
    borrow = job.settings.borrow_bps * BASIS_POINT / calendar.per_year * shorts
    net = table["total"] - rf - table["cost"] * growth - borrow
    if (is_ruined := net + rf <= -1).any():
        when = calendar.name(calendar.ends[first + int(is_ruined.argmax())])
        raise EstimationError(f"the portfolio lost everything after costs in {when}")
    account.columns = {
        "gross": table["total"] - rf,
        "net": net,
        "turnover": table["turnover"],
        "rf": rf,
        "cost_base": growth * table["turnover"],
        "borrow_cost": borrow,
        "predicted_variance": table["variance"] / calendar.per_year,
        "gross_exposure": table["gross_exposure"],
        "max_weight": table["max_weight"],
        "min_weight": table["min_weight"],
        "effective_assets": table["gross_exposure"] ** 2 / table["sum_of_squares"],
        "assets": table["assets"].astype(float),
    }
    return account


def _entries(job: Job, earnings: Earnings, holdings: list[Holding], sales: list[_Sale]) -> Columns:
    """For the periods from the first holding's stop to the last's. Stakes sold without a price join `sales`."""
    old, new = holdings[:-1], holdings[1:]
    drift = Drift(job, earnings, old, new[-1].stop)
    held = drift.weights[:-1]
    by_step = {
        "total": drift.sums(held * drift.returns),
        "gross_exposure": drift.sums(np.abs(held)),
        "sum_of_squares": drift.sums(held * held),
        "max_weight": np.maximum.reduceat(held, drift.offsets, axis=1),
        "min_weight": np.minimum.reduceat(held, drift.offsets, axis=1),
    }
    entries = {name: values.T[drift.is_held.T] for name, values in by_step.items()}
    entries["assets"] = drift.sizes.repeat(drift.lengths)
    entries["variance"] = np.repeat([one.variance for one in old], drift.lengths)

    numbers = np.arange(len(old))
    old_stops, new_stops = numbers.repeat(drift.sizes), numbers.repeat([len(one.assets) for one in new])
    new_assets, trades = np.concatenate([one.assets for one in new]), np.concatenate([one.weights for one in new])
    old_keys, new_keys = row_keys(old_stops, drift.assets), row_keys(new_stops, new_assets)
    at = np.minimum(new_keys.searchsorted(old_keys), len(new_keys) - 1)
    stays, drifted = new_keys[at] == old_keys, drift.weights[-1]
    trades[at[stays]] -= drifted[stays]
    exits = np.flatnonzero(~stays & (drifted != 0))
    counted = exits[:0] if job.settings.accounting == "paper" else exits  # the paper sums over the new portfolio alone
    stops, sizes = np.append(new_stops, old_stops[counted]), np.abs(np.append(trades, drifted[counted]))
    costs = _costs(job, new, stops, np.append(new_assets, drift.assets[counted]), sizes)
    for name, amounts in (("turnover", sizes), ("cost", sizes * costs * BASIS_POINT)):
        entries[name] = np.zeros(len(entries["total"]))
        entries[name][drift.lengths.cumsum() - 1] = np.bincount(stops, amounts, len(new))

    for column in exits[~drift.is_known[drift.lengths[old_stops[exits]] - 1, exits]]:
        stop = new[old_stops[column]].stop
        sales.append(_Sale(stop.elapsed, stop.known, int(drift.assets[column]), float(drifted[column])))
    return entries


def _costs(job: Job, holdings: list[Holding], stops: Ints, assets: Ints, sizes: Floats) -> Floats | float:
    """In basis points, for each trade: `stops` has its position in `holdings`."""
    name = job.settings.cost_attribute
    if name is None:
        return job.settings.cost_bps
    costs = np.zeros(len(assets))
    for number, holding in enumerate(holdings):
        traded = np.flatnonzero((stops == number) & (sizes > 0))
        costs[traded] = job.market.attributes.known_on(holding.stop.known, assets[traded])[name]
        if len(lacking := job.market.names[assets[traded][~(costs[traded] >= 0)]]):
            raise DataError(
                f"On {job.timing.of_ledger.name(holding.stop.day)}, these traded assets have no {name}, or a negative "
                f"one: {first_few(lacking, len(lacking))}. Import their costs, or leave them out with --assets."
            )
    return costs


def _book_late_returns(
    earnings: Earnings, sales: list[_Sale], totals: Floats, periods: range, account: Account
) -> None:
    """A return that closes a gap is earned when it arrives, on the stake sold, as a share of the wealth by then."""
    arrivals = []
    for sale in sales:
        closing = earnings.closing_return(sale.asset, sale.elapsed)
        if closing and closing[0] in periods:
            arrivals.append((closing[0] - periods.start, sale.elapsed - periods.start, sale.stake * closing[1]))
            account.unpriced["missing_closed_later"] += 1
        elif earnings.delisting_days[sale.asset] > sale.known:
            account.unpriced["missing_earned_zero"] += 1
    for arrives, sold, gain in sorted(arrivals):
        totals[arrives] += gain / np.prod(1 + totals[sold:arrives])
