"""Stage three: one strategy's holdings, month by month, and their accounting."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.core.months import month_name
from backtest.engine.blocks import Decision
from backtest.engine.market import Market
from backtest.engine.outcomes import Outcomes
from backtest.strategies.portfolio.rules import Rule


class Holding(NamedTuple):
    """The portfolio at the end of a month."""

    month: int
    rows: Ints
    weights: Floats
    predicted_variance: float


class Earned(NamedTuple):
    """A month's entry in returns.parquet."""

    month: int
    gross: float
    net: float
    turnover: float
    rf: float
    cost_base: float  # net = gross - cost x cost_base - borrow_cost
    borrow_cost: float
    predicted_variance: float
    gross_exposure: float
    max_weight: float
    min_weight: float
    effective_assets: float


def settle(decision: Decision, rule: Rule, held: Floats | None) -> None:
    """Finish a cost-aware decision, now that the holdings are known. The first purchase is free."""
    if decision.pending is None:
        return
    matrix, screen = decision.pending
    held = None if held is None else screen.gather(held)
    weights = screen.gather(decision.weights)
    if held is not None or not rule.allows(weights, screen.copies):
        weights = rule.optimise(matrix, screen.copies, held, held)
        decision.weights, decision.variance = screen.spread(weights), float(weights @ matrix @ weights)
    decision.pending = None


class Ledger:
    def __init__(self, market: Market, outcomes: Outcomes, top: int | None) -> None:
        self._market, self._outcomes, self._top = market, outcomes, top
        self._rows, self._rule = market.universe.rows, market.settings.rule
        self.holdings: list[Holding] = []
        self.earned: list[Earned] = []
        self.counts: Counter[str] = Counter()
        self.blends: list[float] = []

    def rebalance(self, month: int, decision: Decision) -> None:
        """Drift up to `month`, then trade to the decided portfolio."""
        self.drift_until(month - 1)
        rows = self._market.universe.held(month, self._top)
        if decision.pending:
            held = self._by_asset(*self._drifted())[self._rows.asset[rows]] if self.holdings else None
            settle(decision, self._rule, held)
        self._hold(Holding(month, rows, decision.weights, decision.variance))
        self.counts.update(windows=1, stale_assets=decision.stale, merged_assets=decision.merged)
        if decision.repair:
            self.blends.append(decision.repair)

    def drift_until(self, month: int) -> None:
        """Between rebalancings, only positions that ended are sold, and the rest take up the proceeds."""
        while self.holdings and (last := self.holdings[-1]).month < month:
            rows, weights = self._drifted()
            if weights.sum() <= 0:
                raise EstimationError(f"nothing of value is left to hold in {month_name(last.month + 1)}")
            self._hold(Holding(last.month + 1, rows, weights / weights.sum(), last.predicted_variance))

    def _drifted(self) -> tuple[Ints, Floats]:
        """Next month's rows and weights of the positions that go on, from what is known by then."""
        _, rows, weights, _ = self.holdings[-1]
        known = self._outcomes.known[rows]
        grown, _ = self._grow(weights, self._outcomes.earned[rows] * known)
        goes_on = known & ~self._rows["delisted"][rows + known]
        return rows[goes_on] + 1, grown[goes_on]

    def _grow(self, weights: Floats, returns: Floats) -> tuple[Floats, float]:
        """w+ = w (1 + R) / (1 + Rp), and 1 + Rp. The paper drifts by excess returns."""
        month = self.holdings[-1].month + 1
        if self._market.settings.accounting == "paper":
            returns = returns - self._market.rf(month)
        growth = 1 + float(weights @ returns)
        if growth <= 1e-12:
            raise EstimationError(
                f"the portfolio lost everything in {month_name(month)} (a return of {growth - 1:.0%}). "
                "Limit its positions with --long-only, --gross or --max-weight"
            )
        return weights * (1 + returns) / growth, growth

    def _by_asset(self, rows: Ints, weights: Floats) -> Floats:
        spread = np.zeros(len(self._rows.names))
        spread[self._rows.asset[rows]] = weights
        return spread

    def _hold(self, new: Holding) -> None:
        if self.holdings:
            self.earned.append(self._account(self.holdings[-1], new))
        self.holdings.append(new)

    def _account(self, old: Holding, new: Holding) -> Earned:
        settings, outcomes, weights = self._market.settings, self._outcomes, old.weights
        returns, rf = outcomes.earned[old.rows], self._market.rf(new.month)
        drifted, growth = self._grow(weights, returns)
        trades = self._by_asset(old.rows, drifted)
        trades[self._rows.asset[new.rows]] -= new.weights
        # The paper sums over the new portfolio alone, which leaves exits out.
        counted = trades[self._rows.asset[new.rows]] if settings.accounting == "paper" else trades
        turnover = float(np.abs(counted).sum())
        gross, exposure = float(weights @ returns) - rf, float(np.abs(weights).sum())
        borrow = settings.borrow_bps / 1e4 / 12 * max(exposure - 1, 0) / 2
        net = gross - settings.cost_bps / 1e4 * growth * turnover - borrow
        if net + rf <= -1:
            raise EstimationError(f"the portfolio lost everything after costs in {month_name(new.month)}")
        if not outcomes.known[old.rows].all():
            missing = old.rows[~outcomes.known[old.rows] & (weights != 0)]
            later = int(outcomes.closed_later[missing].sum())
            self.counts.update(missing_closed_later=later, missing_earned_zero=len(missing) - later)
        shape = exposure, float(weights.max()), float(weights.min()), exposure**2 / float(weights @ weights)
        return Earned(new.month, gross, net, turnover, rf, growth * turnover, borrow, old.predicted_variance, *shape)
