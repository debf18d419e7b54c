"""One book's holdings from stop to stop, and their accounting in each period."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError, EstimationError, first_few
from backtest.engine.decisions import Decision
from backtest.engine.earnings import Earnings
from backtest.engine.job import Job
from backtest.engine.mandate import BASIS_POINT
from backtest.engine.schedule import Stop

# The ledger's table. `total` is Rp, `growth` is what drift divides by, and `cost` is a share of wealth.
COLUMNS = (
    "total", "growth", "gross_exposure", "max_weight", "min_weight", "sum_of_squares",
    "assets", "variance", "turnover", "cost",
)  # fmt: skip
_AT = {name: column for column, name in enumerate(COLUMNS)}
_NOTHING_LEFT = 1e-12


class Holding(NamedTuple):
    """The portfolio after a stop, with its predicted variance for a year."""

    stop: Stop
    assets: Ints
    weights: Floats
    variance: float


class Drifted(NamedTuple):
    """The last holding's weights at the next stop, and which of its assets had a return last, or at all."""

    weights: Floats
    is_priced: Flags
    has_traded: Flags


class Ledger:
    def __init__(self, job: Job, earnings: Earnings, top: int | None) -> None:
        self._job, self._earnings, self._top = job, earnings, top
        self._calendar, self._rf = job.clocks.of_ledger, job.market.returns[job.clocks.ledger].rf
        self._stops = job.universe.stops
        self._first = self._stops[0].elapsed
        self._late: dict[int, float] = defaultdict(float)  # by period: gains on stakes sold in a gap
        self.table = np.zeros((self._stops[-1].elapsed - self._first, len(COLUMNS)))
        self.holdings: list[Holding] = []
        self.decisions: list[Decision] = []
        self.counts: Counter[str] = Counter()

    def trade(self, decision: Decision) -> None:
        """Hold until the next formation, then trade to its decided portfolio."""
        formation = self._job.universe.formations[len(self.decisions)]
        assets = formation.held(self._top)
        self.hold_until(formation.stop.elapsed - 1)
        drifted = self._earn(formation.stop) if self.holdings else None
        if decision.pending:
            decision.settle(None if drifted is None else _reindexed(self.holdings[-1].assets, drifted.weights, assets))
        self._move(Holding(formation.stop, assets, decision.weights, decision.variance), drifted)
        self.decisions.append(decision)

    def hold_until(self, elapsed: int) -> None:
        """Between rebalancings, only positions that ended are sold, and the rest take up the proceeds."""
        while len(self.holdings) < len(self._stops) and (stop := self._stops[len(self.holdings)]).elapsed <= elapsed:
            old, drifted = self.holdings[-1], self._earn(stop)
            goes_on = drifted.has_traded & (self._earnings.delisting_days[old.assets] > stop.known)
            weights = drifted.weights[goes_on]
            if weights.sum() <= 0:
                raise EstimationError(f"nothing of value is left to hold in {self._calendar.name(stop.day)}")
            self._move(Holding(stop, old.assets[goes_on], weights / weights.sum(), old.variance), drifted)

    def _earn(self, stop: Stop) -> Drifted:
        """Book the periods since the last stop: w+ = w (1 + R) / (1 + Rp). The paper drifts by excess returns."""
        old = self.holdings[-1]
        start = old.stop.elapsed
        returns = self._earnings.between(old.assets, start, stop.elapsed)
        is_known = ~np.isnan(returns)
        returns[~is_known] = 0
        is_papers = self._job.settings.accounting == "paper"
        values = old.weights * np.cumprod(
            1 + (returns - self._rf[start : stop.elapsed, None] if is_papers else returns), 0
        )
        worth = values.sum(axis=1)
        if worth.min() <= _NOTHING_LEFT:
            self._refuse_ruin(start, worth)
        values /= worth[:, None]
        held = np.concatenate([old.weights[None], values[:-1]])
        rows = self.table[start - self._first : stop.elapsed - self._first]
        rows[:, _AT["total"]] = np.einsum("tj,tj->t", held, returns)
        rows[:, _AT["growth"]] = 1 + rows[:, _AT["total"]] - (self._rf[start : stop.elapsed] if is_papers else 0)
        rows[:, _AT["gross_exposure"]] = np.abs(held).sum(axis=1)
        rows[:, _AT["max_weight"]], rows[:, _AT["min_weight"]] = held.max(axis=1), held.min(axis=1)
        rows[:, _AT["sum_of_squares"]] = np.einsum("tj,tj->t", held, held)
        rows[:, _AT["assets"]], rows[:, _AT["variance"]] = len(old.assets), old.variance
        if self._late:
            self._add_late_gains(start, rows[:, _AT["total"]])
        return Drifted(values[-1], is_known[-1], is_known.any(axis=0))

    def _refuse_ruin(self, start: int, worth: Floats) -> None:
        at = int(np.argmax(worth <= _NOTHING_LEFT))
        raise EstimationError(
            f"the portfolio lost everything in {self._calendar.name(self._calendar.ends[start + at])} (a return of "
            f"{worth[at] / (worth[at - 1] if at else 1) - 1:.0%}). "
            "Limit its positions with --long-only, --gross or --max-weight"
        )

    def _add_late_gains(self, start: int, totals: Floats) -> None:
        """`_late` holds shares of the wealth at the start of the period, so it shrinks as that grows."""
        for at in range(len(totals)):
            if start + at in self._late:
                totals[at] += self._late.pop(start + at)
            for period in self._late:
                self._late[period] /= 1 + totals[at]

    def _move(self, new: Holding, drifted: Drifted | None) -> None:
        """Trade from the drifted holdings. The first purchase is free."""
        if drifted is not None:
            old, settings = self.holdings[-1], self._job.settings
            trades = np.zeros(len(self._job.market.names))
            trades[old.assets] = drifted.weights
            trades[new.assets] -= new.weights
            # The paper sums over the new portfolio alone, which leaves exits out.
            counted = new.assets if settings.accounting == "paper" else np.flatnonzero(trades)
            sizes = np.abs(trades[counted])
            row = self.table[new.stop.elapsed - 1 - self._first]
            row[_AT["turnover"]] = sizes.sum()
            cost = (
                sizes @ self._costs(new.stop, counted) if settings.cost_attribute else settings.cost_bps * sizes.sum()
            )
            row[_AT["cost"]] = cost * BASIS_POINT
            if not drifted.is_priced.all():
                self._sell_unpriced(old, drifted, new)
        self.holdings.append(new)

    def _costs(self, stop: Stop, assets: Ints) -> Floats:
        name = str(self._job.settings.cost_attribute)
        costs = self._job.market.attributes.known_on(stop.known, assets)[name]
        if len(lacking := self._job.market.names[assets[~(costs >= 0)]]):
            raise DataError(
                f"On {self._calendar.name(stop.day)}, these traded assets have no {name}, or a negative one: "
                f"{first_few(lacking, len(lacking))}. Import their costs, or leave them out with --assets."
            )
        return costs

    def _sell_unpriced(self, old: Holding, drifted: Drifted, new: Holding) -> None:
        """A holding with no return is sold at its last price. A return that closes the gap is booked on arrival."""
        is_sold = ~drifted.is_priced & (drifted.weights != 0) & ~np.isin(old.assets, new.assets)
        for asset, stake in zip(old.assets[is_sold].tolist(), drifted.weights[is_sold].tolist(), strict=True):
            closing = self._earnings.closing_return(asset, new.stop.elapsed)
            if closing and closing[0] < self._stops[-1].elapsed:
                self._late[closing[0]] += stake * closing[1]
                self.counts["missing_closed_later"] += 1
            elif self._earnings.delisting_days[asset] > new.stop.known:
                self.counts["missing_earned_zero"] += 1


def _reindexed(assets: Ints, weights: Floats, wanted: Ints) -> Floats:
    at = np.minimum(assets.searchsorted(wanted), len(assets) - 1)
    return np.where(assets[at] == wanted, weights[at], 0.0)
