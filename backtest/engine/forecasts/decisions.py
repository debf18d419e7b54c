"""From a forecast to the portfolio that a book holds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.engine.job import Job
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import Covariance, Dense
from backtest.strategies.forecast import Estimate
from backtest.strategies.portfolio.rules import Facts, Rule
from backtest.strategies.strategy import Strategy

_NUMBERS = ("variance", "repair", "hidden", "merged", "excess_turnover")


@dataclass
class _Solved(Dense):
    """A matrix that has passed its one factorisation, with inv(Sigma) 1."""

    direction: Floats

    def solve(self, right: Floats) -> Floats:
        return self.direction if right.ndim == 1 and (right == 1).all() else super().solve(right)


@dataclass(frozen=True)
class Pending:
    """What a cost-aware decision keeps until the holdings are known."""

    estimate: Covariance
    facts: Facts
    rule: Rule
    per_year: float


@dataclass(kw_only=True)
class Decision:
    """A portfolio over a formation's universe.

    Attributes:
        variance: predicted, for a year.
        hidden, merged: how many assets the screen took out.
        model: the trained weights behind the forecast, if any.
        details: scores and the networks' diagnostics, where there are any.
    """

    weights: Floats
    variance: float = np.nan
    repair: float = 0.0
    hidden: float = 0
    merged: float = 0
    excess_turnover: float = 0.0
    model: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    pending: Pending | None = None

    def settle(self, held: Floats | None, sold: float = 0.0) -> None:
        """Finish a cost-aware decision. Without holdings, the purchase is free."""
        if self.pending:
            self.weights, variance = self.pending.rule.choose(self.pending.estimate, self.pending.facts, held=held)
            self.variance, self.pending = variance * self.pending.per_year, None

    def to_piece(self) -> Piece:
        numbers = np.array([getattr(self, name) for name in _NUMBERS], float)
        return {"weights": self.weights, "numbers": numbers, "model": np.array([self.model]), **self.details}

    @classmethod
    def from_piece(cls, piece: Piece) -> Self:
        details = dict(piece)
        numbers: dict[str, Any] = dict(zip(_NUMBERS, details.pop("numbers").tolist(), strict=True))
        return cls(weights=details.pop("weights"), model=str(details.pop("model")[0]), details=details, **numbers)


def decide(
    job: Job, estimate: Estimate, facts: Facts, per_year: float, warm: Floats | None, strategy: Strategy | None = None
) -> Decision:
    """`estimate` is over the groups of `facts.screen`, and for one of `per_year` periods a year."""
    screen, rule = facts.screen, job.rule
    hidden = 0 if screen.changes_nothing else int((screen.group < 0).sum())
    decision = Decision(weights=np.zeros(0), hidden=hidden, merged=len(screen.group) - hidden - len(screen.shown))
    if isinstance(estimate, Covariance):
        decision.repair, decision.model = estimate.repair, estimate.model
        if rule.trade_penalty:
            solved = _Solved(estimate.matrix(), estimate.solve(np.ones(len(screen.shown))))
            for_period = replace(rule, trade_penalty=rule.trade_penalty * PERIODS_A_YEAR["monthly"] / per_year)
            decision.pending = Pending(solved, facts, for_period, per_year)
            return decision
    decision.weights, variance = rule.choose(estimate, facts, warm)
    decision.variance = variance * per_year
    return decision
