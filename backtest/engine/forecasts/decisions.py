"""From a forecast to the portfolio that a strategy holds."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.engine.job import Job
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import Covariance, Dense, Estimate
from backtest.strategies.portfolio.copies import are_held_unequally, taken_apart
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.limits import MaxTurnover
from backtest.strategies.portfolio.rules import Rule
from backtest.strategies.screens.screen import Screen
from backtest.strategies.strategy import Strategy

_NUMBERS = ("variance", "repair", "was_indefinite", "hidden", "merged", "excess_turnover", "excess_sd")
_POSITIONS = ("stale", "under_bid", "failed_bids", "copies")


@dataclass
class _Solved(Dense):
    """A matrix that has passed its one factorisation, with inv(Sigma) 1."""

    direction: Floats

    def solve(self, right: Floats) -> Floats:
        is_ones = right.ndim == 1 and (right == 1).all()
        return self.direction if is_ones else super().solve(right)


@dataclass(frozen=True)
class Pending:
    """What a decision that depends on the path keeps until the holdings are known."""

    estimate: Estimate
    facts: Facts
    rule: Rule


def _nobody() -> Ints:
    return np.zeros(0, int)


@dataclass(kw_only=True)
class Decision:
    """A portfolio over a formation's universe.

    Attributes:
        weights: (J,) shares of wealth. What they leave of 1 is cash.
        variance: predicted, for a year.
        repair, was_indefinite: as in the covariance.
        hidden, merged: how many assets the screen took out.
        stale, under_bid, failed_bids: positions in the universe, as in the screen.
        copies: (n, 2) positions of each merged asset, and of the first of its near-copies.
        excess_turnover: by how much the trade is over --max-turnover, where nothing less would do.
        excess_sd: by how much the predicted annual SD is over --target-vol, where the limits allow no less.
        model: the trained weights behind the forecast, if any.
        details: scores, the networks' diagnostics and what estimators record, where there are any.
    """

    weights: Floats
    variance: float = np.nan
    repair: float = 0.0
    was_indefinite: bool = False
    hidden: float = 0
    merged: float = 0
    stale: Ints = field(default_factory=_nobody)
    under_bid: Ints = field(default_factory=_nobody)
    failed_bids: Ints = field(default_factory=_nobody)
    copies: Ints = field(default_factory=lambda: np.zeros((0, 2), int))
    excess_turnover: float = 0.0
    excess_sd: float = 0.0
    model: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    pending: Pending | None = None

    def settle(self, held: Floats | None, sold: float = 0.0) -> None:
        """Finish a pending decision. Without holdings, the purchase is free.

        Args:
            held: (J,) shares of wealth, over the universe.
            sold: the sum of |w| of the holdings outside it, which count toward this trade's turnover.
        """
        pending = self.pending
        if pending is None:
            return
        estimate = pending.estimate
        facts = pending.facts
        cap = pending.rule.value_of(MaxTurnover)
        if cap and held is not None and are_held_unequally(facts.screen, held, cap):
            estimate, facts = taken_apart(estimate, facts)
        self.weights, variance = pending.rule.choose(estimate, facts, held=held, sold=sold)
        self.variance = variance * facts.per_year
        self.excess_sd = pending.rule.excess_sd(self.variance)
        self.excess_turnover = pending.rule.excess_turnover(self.weights, held, sold)
        self.pending = None

    def to_piece(self) -> Piece:
        numbers = np.array([getattr(self, name) for name in _NUMBERS], float)
        positions = {name: getattr(self, name) for name in _POSITIONS if len(getattr(self, name))}
        return {"weights": self.weights, "numbers": numbers, "model": np.array([self.model])} | positions | self.details

    @classmethod
    def from_piece(cls, piece: Piece) -> Self:
        details = dict(piece)
        fields: dict[str, Any] = dict(zip(_NUMBERS, details.pop("numbers").tolist(), strict=True))
        fields["was_indefinite"] = bool(fields["was_indefinite"])
        fields |= {name: details.pop(name) for name in _POSITIONS if name in details}
        return cls(weights=details.pop("weights"), model=str(details.pop("model")[0]), details=details, **fields)


def is_benchmark(strategy: Strategy) -> bool:
    """Cap weights are what other portfolios are measured against, so no limit binds them."""
    return strategy.estimator.name == "vw"


def rule_for(job: Job, strategy: Strategy, estimate: Estimate) -> Rule:
    """As much of the job's rule as binds this strategy."""
    if is_benchmark(strategy):
        return Rule()
    return job.rule if isinstance(estimate, Covariance) else job.rule.without_covariance()


def decide(
    job: Job, estimate: Estimate, facts: Facts, per_year: float, warm: Floats | None, strategy: Strategy
) -> Decision:
    """The decision, which is left pending if it depends on the path. The estimate is never altered.

    Args:
        estimate: over the groups of `facts.screen`, and for one of `per_year` periods a year.
        warm: (J,) weights near the answer, which only save time.
    """
    rule = rule_for(job, strategy, estimate)
    decision = _screened(facts.screen)
    if isinstance(estimate, Covariance):
        decision.repair = estimate.repair
        decision.was_indefinite = estimate.was_indefinite
        decision.model = estimate.model
    if not rule.is_plain:
        facts = replace(facts, per_year=per_year)
    if rule.depends_on_path:
        decision.pending = Pending(_ready_to_settle(estimate, len(facts.screen.shown)), facts, rule)
    else:
        decision.weights, variance = rule.choose(estimate, facts, warm)
        decision.variance = variance * per_year
        decision.excess_sd = rule.excess_sd(decision.variance)
    return decision


def _screened(screen: Screen) -> Decision:
    """A decision with no weights yet, which says what the screen did."""
    decision = Decision(weights=np.zeros(0))
    if screen.failed_bids:
        decision.failed_bids = np.array(sorted(screen.failed_bids))
    if screen.changes_nothing:
        return decision
    decision.stale = screen.stale
    decision.under_bid = np.array(screen.under_bid, int)
    pairs = [(position, members[0]) for members in screen.merged for position in members[1:]]
    decision.copies = np.array(pairs, int).reshape(-1, 2)
    decision.hidden = int((screen.group < 0).sum())
    decision.merged = len(pairs)
    return decision


def _ready_to_settle(estimate: Estimate, groups: int) -> Estimate:
    """Decisions are settled one after another, so all that needs no holdings is done before."""
    if not isinstance(estimate, Covariance):
        return estimate
    return _Solved(estimate.matrix(), estimate.solve(np.ones(groups)))
