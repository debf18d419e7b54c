"""What objectives and limits know about the assets on one date."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Flags, Floats, Names
from backtest.core.errors import DataError, SettingsError, first_few, unknown
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.strategies.covariance import Covariance
from backtest.strategies.screens.screen import Screen

GIVEN_BENCHMARK = "--benchmark"  # its name among the values, which no attribute has
MONTHS_A_YEAR = PERIODS_A_YEAR["monthly"]


@dataclass(frozen=True)
class Facts:
    """Every array is (J,), over the whole universe, hidden assets included.

    Attributes:
        values: arrays by name: floats with NaN, or text with None, where a value is unknown.
        costs: each asset's trading cost, as a multiple of the one that the rule's penalty stands for.
        covariance: the forecast over the screen's groups, for one of `per_year` periods a year, if there is one.
        held: the weights before the trade, as shares of wealth. None for a first purchase.
        sold: the sum of |w| of the holdings that have left the universe, and so are sold whatever is chosen.
    """

    assets: Names
    screen: Screen
    values: Mapping[str, NDArray[Any]]
    date: str
    costs: Floats | None = None
    covariance: Covariance | None = None
    per_year: float = MONTHS_A_YEAR
    held: Floats | None = None
    sold: float = 0.0

    def content(self) -> list[object]:
        """All that is read from the store and the user's tables, for the keys of saved work."""
        arrays = [*self.values.values(), *([] if self.costs is None else [self.costs])]
        return [one.tolist() if one.dtype == object else one.tobytes() for one in arrays]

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
        """The given benchmark's weights, or else cap weights, scaled to sum to 1 over the visible assets."""
        if GIVEN_BENCHMARK in self.values:
            sizes = self.numbers(GIVEN_BENCHMARK, self.visible)
        else:
            sizes = self.numbers("mcap", self.visible)
            self.refuse(self.visible & (sizes <= 0), "an mcap that is not positive")
        if not sizes.sum() > 0:
            raise DataError(f"On {self.date}, no asset of the benchmark can be held. Choose other dates with --start.")
        return sizes / sizes.sum()

    @cached_property
    def benchmark_as_given(self) -> Floats:
        """The same, but a given benchmark is not scaled up for its members outside the universe."""
        return self.numbers(GIVEN_BENCHMARK, self.visible) if GIVEN_BENCHMARK in self.values else self.benchmark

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

    def refuse(self, faulty: Flags, fault: str) -> None:
        if faulty.any():
            count = int(faulty.sum())
            raise DataError(
                f"On {self.date}, {count:,} of the assets {'has' if count == 1 else 'have'} {fault}: "
                f"{first_few(self.assets[faulty], count)}. Import the missing values, "
                "or hold other assets or dates with --assets or --start."
            )

    def _known(self, name: str, needed: Flags) -> NDArray[Any]:
        if name not in self.values:
            raise unknown("attribute", name, self.values)
        values = self.values[name]
        is_text = values.dtype == object
        missing = np.array([is_unknown(value) for value in values]) if is_text else ~np.isfinite(values)
        self.refuse(needed & missing, f"no {name}")
        return values


def is_unknown(value: object) -> bool:
    return value is None or value != value


def group_label(value: object) -> str:
    """Sector codes are stored as floats, and written as 45."""
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
