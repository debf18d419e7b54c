"""How much of the wealth to invest, for a target of volatility. The rest is cash, or is borrowed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from backtest.core.errors import SettingsError
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.objectives import Optimum
from backtest.strategies.portfolio.solver.linear import Totals, reachable_totals
from backtest.strategies.portfolio.solver.problem import best_total_for_tracking, crossing, least_overshoot, lowest
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region

_MOST_LEVERAGE = 20  # more is taken for a percentage
_LEAST_INVESTED = 1e-3  # objectives are ratios, which mean nothing at 0
_ON_TARGET = 1e-10  # as a share of the target


@dataclass(frozen=True)
class VolatilityTarget:
    """The weights sum to as much as keeps the predicted annual SD at `sd`, and to `max_leverage` at most."""

    sd: float
    max_leverage: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.sd <= 1:
            fault = "looks like a percentage" if self.sd > 1 else "must be positive"
            raise SettingsError(f"--target-vol {self.sd:g} {fault}. It is a fraction: 0.08 means 8% a year.")
        if not _LEAST_INVESTED < self.max_leverage <= _MOST_LEVERAGE:
            raise SettingsError(
                f"--max-leverage {self.max_leverage:g} must be above {_LEAST_INVESTED:g} and at most {_MOST_LEVERAGE}. "
                "It is the most that weights may sum to: 1.5 borrows half of the wealth."
            )

    def totals(self, region: Region) -> Totals:
        """What the region's weights may sum to."""
        return Totals(_LEAST_INVESTED, self.max_leverage - float(region.pinned.sum()))

    def optimum(self, best_in: Callable[[Region], Optimum], region: Region, facts: Facts) -> Optimum:
        """The objective's best at the total that meets the target or, if the limits allow none, comes nearest."""
        least, most = _allowed_totals(region, self.totals(region))

        @cache
        def best_at(total: float) -> Optimum:
            return best_in(region.with_total(total))

        def overshoot(total: float) -> float:
            weights = best_at(total).weights
            return float((weights @ facts.matrix @ weights * facts.per_year) ** 0.5 / self.sd - 1)

        if overshoot(most) <= 0:
            return best_at(most)
        # Where no limit binds, risk is in proportion to the total.
        total = max(most / (1 + overshoot(most)), least)
        if abs(overshoot(total)) < _ON_TARGET:
            return best_at(total)
        if overshoot(total) > 0:
            total = least if overshoot(least) <= 0 else lowest(overshoot, least, most)
        if overshoot(total) > 0:
            return best_at(total)
        return best_at(crossing(overshoot, inside=total, outside=most))


def _allowed_totals(region: Region, totals: Totals) -> Totals:
    """Those at which every convex limit can be met. They have no gaps."""
    least, most = reachable_totals(region, totals)
    if region.tracking is None:
        return Totals(least, most)

    def overshoot(total: float) -> float:
        return least_overshoot(region.with_total(total))

    inside = best_total_for_tracking(region, totals)
    if overshoot(inside) > _ON_TARGET:
        raise InfeasibleError
    return Totals(crossing(overshoot, inside, least), crossing(overshoot, inside, most))
