"""The limits that options set. To add one, write its class, list it in OPTION_LIMITS, and declare its option."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.portfolio.solver.region import InfeasibleError, Region, Tracking, Turnover

_MOST_GROSS = 20  # more is taken for a percentage
_MOST_TURNOVER = 4  # selling all and buying anew is 2, and a portfolio with shorts may take twice that


class Limit:
    """One thing that the weights must obey. Its `str` is how the user wrote it."""

    depends_on_path: ClassVar[bool] = False  # it reads `facts.held`
    needs_covariance: ClassVar[bool] = False  # it reads `facts.matrix`, and so leaves strategies without one alone
    narrows_last: ClassVar[bool] = False  # it rounds the bounds that the others set

    @property
    def reads_benchmark(self) -> bool:
        return False

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        """Tighten the assets' own (J,) bounds, in place. Every limit does so before any restricts."""

    def restrict(self, region: Region, facts: Facts) -> Region:
        """The region, with whatever this limit asks of the portfolio as a whole."""
        return region


@dataclass(frozen=True)
class OptionLimit(Limit):
    """A limit whose one number is the value of the option that `option` names."""

    option: ClassVar[str]
    value: float

    @property
    def flag(self) -> str:
        return "--" + self.option.replace("_", "-")

    def __str__(self) -> str:
        return self.flag if self.value is True else f"{self.flag} {self.value:g}"

    def check_fraction(self, most: float = 1) -> None:
        if not 0 < self.value <= most:
            fault = "looks like a percentage" if self.value > most else "must be positive"
            raise SettingsError(f"{self} {fault}. It is a fraction: 0.05 means 5%.")


@dataclass(frozen=True)
class LongOnly(OptionLimit):
    """w >= 0."""

    option = "long_only"

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        np.maximum(lower, 0.0, out=lower)


@dataclass(frozen=True)
class MaxWeight(OptionLimit):
    """|w| <= value."""

    option = "max_weight"

    def __post_init__(self) -> None:
        self.check_fraction()

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        np.maximum(lower, -self.value, out=lower)
        np.minimum(upper, self.value, out=upper)


@dataclass(frozen=True)
class MaxGross(OptionLimit):
    """sum |w| <= value."""

    option = "gross"

    def __post_init__(self) -> None:
        if self.value > _MOST_GROSS:
            raise SettingsError(f"{self} looks like a percentage. A 130/30 portfolio is --gross 1.6.")
        if not self.value >= 1:
            raise SettingsError(
                f"{self} is infeasible when fully invested: it must be at least 1, and a 130/30 portfolio is "
                "--gross 1.6. To invest less, use --target-vol with --max-leverage."
            )

    def restrict(self, region: Region, facts: Facts) -> Region:
        return replace(region, gross=self.value - float(np.abs(region.pinned).sum()))


@dataclass(frozen=True)
class MaxTurnover(OptionLimit):
    """sum |w - held| <= value, with forced sales counted first. The first purchase is free."""

    option = "max_turnover"
    depends_on_path = True

    def __post_init__(self) -> None:
        self.check_fraction(_MOST_TURNOVER)

    def restrict(self, region: Region, facts: Facts) -> Region:
        if facts.held is None:
            return region
        forced = facts.sold + float(np.abs(region.pinned - facts.held)[~facts.visible].sum())
        return replace(region, turnover=Turnover.starting_at(facts.held, facts.screen, self.value - forced))


@dataclass(frozen=True)
class MaxTrackingError(OptionLimit):
    """sqrt((w - v)'S(w - v) + floor) <= value, for a year. `benchmark.py` defines v and the floor."""

    option = "max_tracking_error"
    needs_covariance = True

    def __post_init__(self) -> None:
        self.check_fraction()

    @property
    def reads_benchmark(self) -> bool:
        return True

    def restrict(self, region: Region, facts: Facts) -> Region:
        replica = facts.replica
        room = self.value**2 - replica.floor
        if room <= 0:
            raise InfeasibleError
        for_a_period = (room / facts.per_year) ** 0.5
        return replace(region, tracking=Tracking(facts.matrix, facts.screen.gather(replica.weights), for_a_period))


@dataclass(frozen=True)
class MaxNames(OptionLimit):
    """At most `value` weights are not 0."""

    option = "max_names"

    def restrict(self, region: Region, facts: Facts) -> Region:
        left = int(self.value) - np.count_nonzero(region.pinned)
        if left < 1:
            raise InfeasibleError
        return replace(region, most_names=int(left))


@dataclass(frozen=True)
class MinPosition(OptionLimit):
    """w = 0 or |w| >= value."""

    option = "min_position"
    narrows_last = True

    def __post_init__(self) -> None:
        self.check_fraction()

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        lower[(lower > 0) & (lower < self.value)] = self.value
        lower[(lower < 0) & (lower > -self.value)] = 0.0
        upper[(upper < 0) & (upper > -self.value)] = -self.value
        upper[(upper > 0) & (upper < self.value)] = 0.0

    def restrict(self, region: Region, facts: Facts) -> Region:
        return replace(region, least_position=self.value)


OPTION_LIMITS: tuple[type[OptionLimit], ...] = (
    LongOnly,
    MaxWeight,
    MaxGross,
    MaxTurnover,
    MaxTrackingError,
    MaxNames,
    MinPosition,
)
