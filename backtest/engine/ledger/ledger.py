"""One book's holdings, from stop to stop."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.decisions import Decision
from backtest.engine.job import Job
from backtest.engine.ledger.drift import Drift, Holding
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.market.schedule import Stop


class Ledger:
    """`holdings` has an entry for each stop so far, and `decisions` one for each trade."""

    def __init__(self, job: Job, earnings: Earnings, top: int | None) -> None:
        self._job, self._earnings, self._top = job, earnings, top
        self.holdings: list[Holding] = []
        self.decisions: list[Decision] = []

    def trade(self, decision: Decision) -> None:
        """Hold until the next formation, then trade to its decided portfolio."""
        formation = self._job.universe.formations[len(self.decisions)]
        assets = formation.held(self._top)
        self.hold_until(formation.stop.elapsed - 1)
        if decision.pending:
            decision.settle(self._drifted_onto(assets, formation.stop) if self.holdings else None)
        self.holdings.append(Holding(formation.stop, assets, decision.weights, decision.variance))
        self.decisions.append(decision)

    def hold_until(self, elapsed: int) -> None:
        """Between rebalancings, only positions that ended are sold, and the rest take up the proceeds."""
        stops = self._job.universe.stops
        while len(self.holdings) < len(stops) and (stop := stops[len(self.holdings)]).elapsed <= elapsed:
            old, drift = self.holdings[-1], self._drift(stop)
            goes_on = drift.is_known.any(axis=0) & (self._earnings.delisting_days[old.assets] > stop.known)
            weights = drift.weights[-1, goes_on]
            if weights.sum() <= 0:
                raise EstimationError(
                    f"nothing of value is left to hold in {self._job.timing.of_ledger.name(stop.day)}"
                )
            self.holdings.append(Holding(stop, old.assets[goes_on], weights / weights.sum(), old.variance))

    def _drift(self, until: Stop) -> Drift:
        return Drift(self._job, self._earnings, self.holdings[-1:], until)

    def _drifted_onto(self, wanted: Ints, until: Stop) -> Floats:
        drift = self._drift(until)
        at = np.minimum(drift.assets.searchsorted(wanted), len(drift.assets) - 1)
        return np.where(drift.assets[at] == wanted, drift.weights[-1, at], 0.0)
