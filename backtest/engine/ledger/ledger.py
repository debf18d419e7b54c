"""What one strategy holds at one size, from stop to stop."""

from backtest.engine.forecasts.decisions import Decision
from backtest.engine.job import Job
from backtest.engine.ledger.drift import Holding, Ruin, drift
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.trades import counted_exits, hand_over
from backtest.engine.market.schedule import Stop

_ROUNDING = 1e-9  # of weights that sum to 1


class Ledger:
    """`holdings` has an entry for each stop so far, and `decisions` one for each trade."""

    def __init__(self, job: Job, earnings: Earnings, top: int | None) -> None:
        self._job = job
        self._earnings = earnings
        self._top = top
        self.holdings: list[Holding] = []
        self.decisions: list[Decision] = []

    def trade(self, decision: Decision) -> None:
        """Hold until the next formation, then trade to its decided portfolio."""
        formation = self._job.universe.formations[len(self.decisions)]
        assets = formation.held(self._top)
        self.hold_until(formation.stop.elapsed - 1)
        if decision.pending and self.holdings:
            old = self.holdings[-1]
            drifted = drift(self._job, self._earnings, old, formation.stop).final
            handover = hand_over(old.assets, drifted, assets)
            decision.settle(handover.kept, float(counted_exits(self._job, handover).sum()))
        elif decision.pending:
            decision.settle(None)
        self.holdings.append(Holding(formation.stop, assets, decision.weights, decision.variance))
        self.decisions.append(decision)

    def hold_until(self, elapsed: int) -> None:
        """Pass the stops without a trade, up to the close at which `elapsed` periods are over."""
        stops = self._job.universe.stops
        while len(self.holdings) < len(stops) and stops[len(self.holdings)].elapsed <= elapsed:
            stop = stops[len(self.holdings)]
            self.holdings.append(standing(self._job, self._earnings, self.holdings[-1], stop))


def standing(job: Job, earnings: Earnings, holding: Holding, stop: Stop) -> Holding:
    """The holding at a later stop without a trade."""
    drifted = holding._replace(stop=stop, weights=drift(job, earnings, holding, stop).final)
    return without_ended(job, earnings, drifted) if stop.sells_ended else drifted


def without_ended(job: Job, earnings: Earnings, holding: Holding) -> Holding:
    """Positions that are delisted or halted at the holding's stop leave, and the rest take up the proceeds."""
    goes_on = ~earnings.have_ended(holding.assets, holding.stop)
    if goes_on.all():
        return holding
    invested = holding.weights.sum()
    remaining = holding.weights[goes_on].sum()
    if remaining > 0 and invested > 0:
        scale = invested / remaining
    elif invested < 1 - _ROUNDING:  # nothing else can take up the proceeds, so they join the cash
        scale = 1.0
    else:
        raise Ruin(f"nothing of value is left to hold in {job.timing.of_ledger.name(holding.stop.day)}")
    return holding._replace(assets=holding.assets[goes_on], weights=holding.weights[goes_on] * scale)
