"""Portfolio rules: from a forecast to weights."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError, unknown
from backtest.strategies.covariance import Covariance, Estimate
from backtest.strategies.portfolio.clashes import clash
from backtest.strategies.portfolio.facts import GIVEN_BENCHMARK, MONTHS_A_YEAR, Facts
from backtest.strategies.portfolio.leverage import VolatilityTarget
from backtest.strategies.portfolio.limit_table import ASSET, TableLimit
from backtest.strategies.portfolio.limits import (
    OPTION_LIMITS,
    Limit,
    LongOnly,
    MaxGross,
    MaxNames,
    MaxTrackingError,
    MaxTurnover,
    MaxWeight,
    MinPosition,
    OptionLimit,
)
from backtest.strategies.portfolio.objectives import OBJECTIVES, Choice
from backtest.strategies.portfolio.optimiser import best_weights, nearest_weights, region_of
from backtest.strategies.portfolio.risk import minimum_variance
from backtest.strategies.portfolio.solver.linear import Totals
from backtest.strategies.portfolio.solver.region import ROUNDING, InfeasibleError

_TURNOVER_ROUNDING = 1e-8  # the solver meets the cap to within this, over thousands of assets
_SD_ROUNDING = 5e-5  # it would be printed as 0.00%


class _NoShortsForParity(LongOnly):
    def __str__(self) -> str:
        return "--objective risk-parity (no shorts)"


class _NoShortsForGross(LongOnly):
    """What --gross 1 means where weights sum to 1. The solver finds bounds easier than a cap that always binds."""

    def __str__(self) -> str:
        return "--gross 1"


@dataclass(frozen=True)
class Rule:
    """An objective, and all that bounds it.

    Attributes:
        trade_penalty: monthly variance for each unit traded.
        option_limits, limits: those that options set, and the rows of the table.
        benchmark: the user's, which stands in for cap weights. The rule reads each date's weights from the facts.
    """

    objective: str = "variance"
    signal: str | None = None
    trade_penalty: float = 0.0
    option_limits: tuple[OptionLimit, ...] = ()
    limits: tuple[TableLimit, ...] = ()
    target: VolatilityTarget | None = None
    benchmark: Any = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From the rule's fields, and the options of OPTION_LIMITS. None or False sets no limit."""
        values = {kind: options.pop(kind.option, None) for kind in OPTION_LIMITS}
        limits = tuple(kind(value) for kind, value in values.items() if value is not None and value is not False)
        return cls(option_limits=limits, **options)

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise unknown("--objective", self.objective, OBJECTIVES)
        if self.objective == "mean-variance":
            object.__setattr__(self, "signal", self.signal or "momentum")
        elif self.signal is not None:
            raise SettingsError(f"--signal {self.signal} has no effect without --objective mean-variance. Add that.")

    @property
    def every_limit(self) -> list[Limit]:
        return [*self.option_limits, *self.limits]

    def value_of(self, kind: type[OptionLimit]) -> float | None:
        return next((limit.value for limit in self.option_limits if isinstance(limit, kind)), None)

    @property
    def reads_benchmark(self) -> bool:
        return self.objective == "tracking-error" or any(limit.reads_benchmark for limit in self.every_limit)

    @property
    def reads_tracking_error(self) -> bool:
        return self.objective == "tracking-error" or self.value_of(MaxTrackingError) is not None

    @property
    def needs(self) -> set[str]:
        """The names that `Facts.values` must hold."""
        names = {limit.on for limit in self.limits} - {ASSET}
        if self.signal:
            names.add(self.signal)
        if self.reads_benchmark:
            names.add("mcap" if self.benchmark is None else GIVEN_BENCHMARK)
        return names

    @property
    def depends_on_path(self) -> bool:
        """Whether a portfolio can be chosen only once the holdings before the trade are known."""
        return bool(self.trade_penalty) or any(limit.depends_on_path for limit in self.every_limit)

    @property
    def holds_cash(self) -> bool:
        """Whether weights may sum to other than 1."""
        return self.target is not None

    @property
    def is_plain(self) -> bool:
        """Unconstrained minimum variance, which takes one solve and no dense matrix."""
        return self.objective == "variance" and not (self.trade_penalty or self.every_limit or self.target)

    def without_covariance(self) -> "Rule":
        """What is left of the rule for a strategy that gives weights."""
        kept = tuple(limit for limit in self.option_limits if not limit.needs_covariance)
        return Rule(option_limits=kept, limits=self.limits, benchmark=self.benchmark)

    def check_feasible(self, assets: int) -> None:
        """Refuse limits that clash whatever the forecast, in a universe of so many assets."""
        largest = self.value_of(MaxWeight)
        if largest is None:
            return
        smallest = self.value_of(MinPosition) or 0.0
        if smallest > largest:
            raise SettingsError(f"--min-position {smallest:g} is above --max-weight {largest:g}. Loosen one of them.")
        names = int(min(assets, self.value_of(MaxNames) or assets))
        if largest * names < 1 - ROUNDING and not self.holds_cash:
            among = f"--max-names {names}" if names < assets else f"{assets} assets"
            raise SettingsError(
                f"--max-weight {largest:g} is infeasible with {among}, since weights sum to 1. "
                f"It must be at least 1/{names} = {1 / names:.4g}."
            )

    def check_groups(self, values: Mapping[str, Iterable[object]]) -> None:
        """Refuse a mistyped group, given every value that each attribute ever takes.

        One date cannot tell a typing error from a group that is absent just then, whose maximum holds trivially.
        """
        distinct = {name: set(values[name]) for name in self.needs & set(values)}
        for limit in self.limits:
            if limit.is_on_groups and limit.on in distinct:
                limit.check_group(distinct[limit.on])

    def excess_turnover(self, weights: Floats, held: Floats | None, sold: float) -> float:
        """How far a trade between (J,) weights, with `sold` outside them, is over the cap. 0 if it is within it."""
        cap = self.value_of(MaxTurnover)
        if cap is None or held is None:
            return 0.0
        excess = float(np.abs(weights - held).sum()) + sold - cap
        return excess if excess > _TURNOVER_ROUNDING else 0.0

    def excess_sd(self, variance: float) -> float:
        """How far the SD of an annual variance is over the target of volatility. 0 if it is not."""
        if self.target is None:
            return 0.0
        excess = math.sqrt(abs(variance)) - self.target.sd
        return excess if excess > _SD_ROUNDING else 0.0

    def choose(
        self,
        estimate: Estimate,
        facts: Facts,
        warm: Floats | None = None,
        held: Floats | None = None,
        sold: float = 0.0,
    ) -> tuple[Floats, float]:
        """(J,) weights, and their predicted variance for one period: NaN for a strategy that gives weights.

        Args:
            estimate: a covariance or weights, over the groups of `facts.screen`.
            warm: (J,) weights near the answer, which only save time.
            held, sold: as in `Facts`.
        """
        screen = facts.screen
        if not isinstance(estimate, Covariance):
            if not self.every_limit:
                return screen.spread(estimate), math.nan
            return self.without_covariance()._nearest(estimate, replace(facts, held=held, sold=sold)), math.nan
        # This also refuses a matrix that is not positive definite, whatever the objective.
        least_risky, variance = minimum_variance(estimate, len(screen.shown))
        if self.is_plain:
            return screen.spread(least_risky), variance
        facts = replace(facts, covariance=estimate, held=held, sold=sold)
        try:
            choice = self._choice(facts, least_risky, warm)
            weights = best_weights(OBJECTIVES[self.objective], choice, self.target)
        except InfeasibleError:
            raise self._clash(facts) from None
        return choice.region.spread(weights), float(weights @ facts.matrix @ weights)

    def _nearest(self, target: Floats, facts: Facts) -> Floats:
        try:
            region = region_of(self._limits_in_force(), facts)
            return region.spread(nearest_weights(region, target, Totals.fixed(region)))
        except InfeasibleError:
            raise self._clash(facts) from None

    def _choice(self, facts: Facts, least_risky: Floats, warm: Floats | None) -> Choice:
        screen = facts.screen
        region = region_of(self._limits_in_force(), facts)
        if region.most_names or region.least_position:
            warm = None  # last digits can turn a search, and a result must not depend on how work was split
        start = facts.held if self.depends_on_path and facts.held is not None else warm
        held = None
        penalty = None
        if self.trade_penalty and facts.held is not None:
            held = screen.gather(facts.held)
            penalty = self.trade_penalty * MONTHS_A_YEAR / facts.per_year * screen.combine(facts.relative_costs())
        return Choice(
            facts=facts,
            region=region,
            least_risky=least_risky,
            signal=self.signal,
            warm=screen.gather(start) if start is not None and start.any() else None,
            held=held,
            penalty=penalty,
        )

    def _limits_in_force(self) -> list[Limit]:
        if self.objective == "risk-parity" and not self.value_of(LongOnly):
            return [_NoShortsForParity(True), *self.every_limit]
        if self.value_of(MaxGross) == 1 and not self.holds_cash:
            return [_NoShortsForGross(True), *self.every_limit]
        return self.every_limit

    def _clash(self, facts: Facts) -> SettingsError:
        return clash(self._limits_in_force(), facts, self.target)
