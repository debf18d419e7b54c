"""What objectives and limits know about the assets on one date."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Flags, Floats, Names
from backtest.core.errors import DataError, SettingsError, first_few, unknown
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.strategies.covariance import Covariance
from backtest.strategies.portfolio.benchmark import OutsideRisk, Replica
from backtest.strategies.screens.screen import Screen

GIVEN_BENCHMARK = "--benchmark"  # its name among the values, which no attribute has
MONTHS_A_YEAR = PERIODS_A_YEAR["monthly"]
_REMEDY = "Import the missing values, or hold other assets or dates with --assets or --start"


@dataclass(frozen=True)
class Facts:
    """Every array is (J,), over the whole universe, hidden assets included.

    Attributes:
        values: arrays by name: floats with NaN, or text with None, where a value is unknown.
        costs: each asset's trading cost, as a multiple of the one that the rule's penalty stands for.
        outside: the same facts about a given benchmark's members that are outside the universe, if there are any.
        outside_risk: set where the rule reads the tracking error against a given benchmark.
        covariance: the forecast over the screen's groups, for one of `per_year` periods a year, if there is one.
        held: the weights before the trade, as shares of wealth. None for a first purchase.
        sold: the sum of |w| of the holdings that have left the universe, and so are sold whatever is chosen.
    """

    assets: Names
    screen: Screen
    values: Mapping[str, NDArray[Any]]
    date: str
    costs: Floats | None = None
    outside: "Facts | None" = None
    outside_risk: OutsideRisk | None = None
    covariance: Covariance | None = None
    per_year: float = MONTHS_A_YEAR
    held: Floats | None = None
    sold: float = 0.0

    def content(self) -> list[object]:
        """All that is read from the store and the user's tables, for the keys of saved work."""
        arrays = [*self.values.values(), *([] if self.costs is None else [self.costs])]
        arrays += map(np.asarray, astuple(self.outside_risk) if self.outside_risk else ())
        own = [one.tolist() if one.dtype == object else one.tobytes() for one in arrays]
        return [*own, *(self.outside.content() if self.outside else ())]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {str(asset): position for position, asset in enumerate(self.assets)}

    @cached_property
    def visible(self) -> Flags:
        return self.screen.group >= 0

    @cached_property
    def matrix(self) -> Floats:
        """The (G, G) covariance."""
        assert self.covariance
        return self.covariance.matrix()

    @cached_property
    def benchmark(self) -> Floats:
        """The given benchmark's weights as they are, or else cap weights that sum to 1 over the visible assets."""
        if GIVEN_BENCHMARK in self.values:
            return self.values[GIVEN_BENCHMARK]
        caps = self.numbers("mcap", self.visible)
        self.refuse(self.visible & (caps <= 0), "an mcap that is not positive")
        return caps / caps.sum()

    @cached_property
    def replica(self) -> Replica:
        """The whole benchmark, as nearly as the visible assets can follow it."""
        if self.outside_risk is None:
            return Replica(self.benchmark)
        assert self.covariance
        return self.outside_risk.replica(self.benchmark, self.screen, self.covariance, self.per_year)

    def benchmark_groups(self, name: str) -> dict[str, float]:
        """The whole benchmark's weight in each group of an attribute."""
        weights: dict[str, float] = defaultdict(float)
        for part in filter(None, (self, self.outside)):
            is_member = part.benchmark != 0
            remedy = (
                _REMEDY if part is self else "They are in --benchmark. Import the missing values, or list them as cash"
            )
            part._known(name, is_member, remedy)
            for group, weight in zip(part.groups(name, is_member)[is_member], part.benchmark[is_member], strict=True):
                weights[group] += float(weight)
        return weights

    def benchmark_exposure(self, name: str) -> float:
        """v'x for the whole benchmark. A member that cannot be held and has no x takes the mean of the others."""
        self.numbers(name, self.visible)
        parts = list(filter(None, (self, self.outside)))
        weights = np.concatenate([part.benchmark for part in parts])
        values = np.concatenate([part.values[name] for part in parts])
        is_known = np.isfinite(values)
        mean = np.average(values[is_known], weights=np.abs(weights[is_known]) if weights[is_known].any() else None)
        return float(weights @ np.where(is_known, values, mean))

    def numbers(self, name: str, needed: Flags) -> Floats:
        """A numeric value, which the `needed` assets must have. It is 0 for the others."""
        values = self._known(name, needed)
        if values.dtype == object:
            raise SettingsError(
                f"{name} holds text, such as '{values[needed][0]}', where numbers are needed. "
                f"To limit its groups, name one or write *: {name},*,,0.25."
            )
        return np.where(needed, values, 0.0)

    def groups(self, name: str, needed: Flags) -> Names:
        """A value as each asset's group, which the `needed` assets must have. It is None for the others."""
        labels = np.full(len(needed), None)
        labels[needed] = [group_label(value) for value in self._known(name, needed)[needed]]
        return labels

    def relative_costs(self) -> Floats:
        if self.costs is None:
            return np.ones(len(self.assets))
        self.refuse(self.visible & ~(np.isfinite(self.costs) & (self.costs >= 0)), "no cost, or a negative one")
        return self.costs

    def refuse(self, faulty: Flags, fault: str, remedy: str = _REMEDY) -> None:
        if faulty.any():
            count = int(faulty.sum())
            raise DataError(
                f"On {self.date}, {count:,} of the assets {'has' if count == 1 else 'have'} {fault}: "
                f"{first_few(self.assets[faulty], count)}. {remedy}."
            )

    def _known(self, name: str, needed: Flags, remedy: str = _REMEDY) -> NDArray[Any]:
        if name not in self.values:
            raise unknown("attribute", name, self.values)
        values = self.values[name]
        is_text = values.dtype == object
        missing = np.array([is_unknown(value) for value in values]) if is_text else ~np.isfinite(values)
        self.refuse(needed & missing, f"no {name}", remedy)
        return values


def is_unknown(value: object) -> bool:
    return value is None or value != value


def group_label(value: object) -> str:
    """Sector codes are stored as floats, and written as 45."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
