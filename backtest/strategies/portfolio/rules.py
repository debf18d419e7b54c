"""Portfolio rules: from a forecast to weights."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError, unknown
from backtest.strategies.covariance import Covariance
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.limits import Box, Limit, Restriction
from backtest.strategies.portfolio.objectives import OBJECTIVES, Choice
from backtest.strategies.portfolio.risk import minimum_variance, risk_shares
from backtest.strategies.portfolio.solver.clashes import clash
from backtest.strategies.portfolio.solver.qp import Problem
from backtest.strategies.portfolio.solver.region import ROUNDING, InfeasibleError, Region

__all__ = ["Facts", "Limit", "Rule", "minimum_variance", "risk_shares"]

_MOST_GROSS = 20  # more is taken for a percentage
_DUST = 1e-10  # where many limits bind at once, rounding leaves such weights in place of zeros


@dataclass(frozen=True)
class Rule:
    """An objective, limits on the weights, and a penalty per unit traded, in the covariance's units."""

    long_only: bool = False
    max_weight: float | None = None
    gross: float | None = None
    trade_penalty: float = 0.0
    objective: str = "variance"
    signal: str | None = None
    limits: tuple[Limit, ...] = ()

    def __post_init__(self) -> None:
        if self.gross is not None and not 1 <= self.gross <= _MOST_GROSS:
            fault = "is infeasible: weights sum to 1, so gross exposure is at least 1"
            raise SettingsError(
                f"--gross {self.gross:g} {'looks like a percentage' if self.gross > 1 else fault}. "
                "A 130/30 portfolio is --gross 1.6."
            )
        if self.max_weight is not None and not 0 < self.max_weight <= 1:
            fault = "looks like a percentage" if self.max_weight > 1 else "must be positive"
            raise SettingsError(f"--max-weight {self.max_weight:g} {fault}. It is a fraction: 0.05 means 5%.")
        if self.objective not in OBJECTIVES:
            raise unknown("--objective", self.objective, OBJECTIVES)
        if self.objective == "mean-variance":
            object.__setattr__(self, "signal", self.signal or "momentum")
        elif self.signal is not None:
            raise SettingsError(f"--signal {self.signal} has no effect without --objective mean-variance. Add that.")

    @property
    def needs(self) -> set[str]:
        """The names that `Facts.values` must hold."""
        names = {limit.on for limit in self.limits} - {"asset"}
        if self.signal:
            names.add(self.signal)
        if self.objective == "tracking-error":
            names.add("mcap")
        return names

    @property
    def depends_on_path(self) -> bool:
        """Whether a portfolio can be chosen only once the holdings before the trade are known."""
        return bool(self.trade_penalty)

    @property
    def is_plain(self) -> bool:
        """Unconstrained minimum variance, which takes one solve and no dense matrix."""
        return self.objective == "variance" and not self.trade_penalty and not self._is_limited

    @property
    def _is_limited(self) -> bool:
        return bool(self.long_only or self.max_weight or self.gross or self.limits)

    def check_feasible(self, assets: int) -> None:
        if self.max_weight is not None and self.max_weight * assets < 1 - ROUNDING:
            raise SettingsError(
                f"--max-weight {self.max_weight:g} is infeasible with {assets} assets, since weights sum to 1. "
                f"It must be at least 1/{assets} = {1 / assets:.4g}."
            )

    def check_groups(self, values: Mapping[str, Iterable[object]]) -> None:
        """Refuse a mistyped group, given every value that each attribute ever takes.

        One date cannot tell a typing error from a group that is absent just then, whose maximum holds trivially.
        """
        distinct = {name: set(values[name]) for name in self.needs & set(values)}
        for limit in self.limits:
            if limit.is_on_groups and limit.on in distinct:
                limit.check_group(distinct[limit.on])

    def choose(
        self, estimate: Covariance | Floats, facts: Facts, warm: Floats | None = None, held: Floats | None = None
    ) -> tuple[Floats, float]:
        """Weights over the universe, and their predicted variance (NaN for a strategy that gives weights).

        Args:
            estimate: a covariance or weights, over the groups of `facts.screen`.
            warm: weights over the universe near the answer, which only save time.
            held: weights over the universe, from which trades are penalised.
        """
        screen = facts.screen
        try:
            if not isinstance(estimate, Covariance):
                return self._nearest(estimate, facts), math.nan
            if self.is_plain:
                weights, variance = minimum_variance(estimate, len(screen.shown))
                return screen.spread(weights), variance
            return self._optimum(estimate, facts, warm, held if self.trade_penalty else None)
        except InfeasibleError:
            is_parity = isinstance(estimate, Covariance) and self.objective == "risk-parity"
            raise clash(self._restrictions(is_parity), self.gross, facts) from None

    def _nearest(self, target: Floats, facts: Facts) -> Floats:
        if not self._is_limited:
            return facts.screen.spread(target)
        region = self._region(facts, is_parity=False)
        if region.contains(target):
            return region.spread(target)
        per_copy = 1 / facts.screen.copies  # so that distance is measured over assets, not groups
        return region.spread(Problem(np.diag(per_copy), -2 * per_copy * target, region).solve(target))

    def _optimum(
        self, covariance: Covariance, facts: Facts, warm: Floats | None, held: Floats | None
    ) -> tuple[Floats, float]:
        screen, start = facts.screen, warm if held is None else held
        choice = Choice(
            covariance=covariance,
            facts=facts,
            region=self._region(facts, is_parity=self.objective == "risk-parity"),
            signal=self.signal,
            warm=screen.gather(start) if start is not None and start.any() else None,
            held=None if held is None else screen.gather(held),
            penalty=None if held is None else self.trade_penalty * screen.combine(facts.relative_costs()),
        )
        weights = OBJECTIVES[self.objective](choice)
        weights = np.where(np.abs(weights) < _DUST, 0.0, weights)
        return choice.region.spread(weights), float(weights @ choice.matrix @ weights)

    def _restrictions(self, is_parity: bool) -> list[Restriction]:
        boxes = []
        if self.long_only or self.gross == 1:
            boxes.append(Box("--long-only" if self.long_only else "--gross 1", 0.0, math.inf))
        elif is_parity:
            boxes.append(Box("--objective risk-parity (no shorts)", 0.0, math.inf))
        if self.max_weight:
            boxes.append(Box(f"--max-weight {self.max_weight:g}", -self.max_weight, self.max_weight))
        return [*boxes, *self.limits]

    def _region(self, facts: Facts, is_parity: bool) -> Region:
        has_shorts = not (self.long_only or self.gross == 1 or is_parity)
        return Region.of(self._restrictions(is_parity), self.gross if has_shorts else None, facts)
