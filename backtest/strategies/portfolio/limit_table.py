"""Limits on assets, groups and exposures, and the table that states them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import SettingsError, unknown
from backtest.strategies.portfolio.facts import Facts, group_label, is_unknown
from backtest.strategies.portfolio.limits import Limit
from backtest.strategies.portfolio.solver.region import Exposure, Region

if TYPE_CHECKING:
    import pandas as pd

EACH = "*"
ASSET = "asset"
BETA = "beta"
_ACTIVE = re.compile(r"active[\s_:-]+", re.IGNORECASE)


@dataclass(frozen=True)
class TableLimit(Limit):
    """A row of the limits table. A bound of None is no bound.

    Attributes:
        on: "asset", "beta" or an attribute.
        name: an asset or a group, whose weight is bounded; "*" for each of them; or "" to bound w'x for a numeric x.
        is_active: the bounds are on the portfolio's figure less the benchmark's.
    """

    on: str
    name: str = ""
    min: float | None = None
    max: float | None = None
    is_active: bool = False

    def __post_init__(self) -> None:
        bounds = [end for end in (self.min, self.max) if end is not None]
        if not self.on:
            raise self._refusal("does not say what it is on. Write asset, beta or an attribute")
        if not bounds:
            raise self._refusal("has no min and no max. Give one, or drop the row")
        if not all(map(math.isfinite, bounds)):
            raise self._refusal("has a bound that is not finite. Leave a bound empty for none")
        if bounds != sorted(bounds):
            raise self._refusal("has its min above its max")
        if self.on == ASSET and not self.name:
            raise self._refusal("names no asset. Name one, or write * for each")
        if self.on == BETA and self.name:
            raise self._refusal(
                "has a name, but beta is limited for the whole portfolio. Leave the name empty: beta,,0.8,1.2"
            )
        if self.name and max(map(abs, bounds)) > 1:
            raise self._refusal("looks like a percentage. Weights are fractions: 0.25 means 25%")

    def __str__(self) -> str:
        on = f"active {self.on}" if self.is_active else self.on
        return ",".join([on, self.name, *("" if end is None else f"{end:g}" for end in (self.min, self.max))])

    def _refusal(self, fault: str) -> SettingsError:
        return SettingsError(f"The limit '{self}' {fault}.")

    @property
    def least(self) -> float:
        return -math.inf if self.min is None else self.min

    @property
    def most(self) -> float:
        return math.inf if self.max is None else self.max

    @property
    def reads_benchmark(self) -> bool:
        return self.is_active

    @property
    def is_on_groups(self) -> bool:
        return self.on != ASSET and bool(self.name)

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        if self.on != ASSET:
            return
        at = slice(None) if self.name == EACH else facts.positions.get(self.name)
        if at is None:
            self._check_absence(facts.positions, facts.date)
            return
        centre = facts.benchmark_as_given[at] if self.is_active else 0.0
        lower[at] = np.maximum(lower[at], centre + self.least)
        upper[at] = np.minimum(upper[at], centre + self.most)

    def restrict(self, region: Region, facts: Facts) -> Region:
        exposures = []
        for loadings in self._loadings(facts, facts.visible | (region.pinned != 0)):
            centre = float(loadings @ facts.benchmark) if self.is_active else 0.0
            exposures.append(Exposure(loadings, centre + self.least, centre + self.most))
        return region.with_exposures(exposures)

    def _loadings(self, facts: Facts, holdable: Flags) -> list[Floats]:
        """The (J,) x of each w'x that is bounded. Only the `holdable` assets can have weight."""
        if self.on == ASSET:
            return []
        if not self.name:
            return [facts.numbers(self.on, holdable)]
        labels = facts.groups(self.on, holdable)
        present = sorted(set(labels[holdable]))
        by_spelling = defaultdict(list)
        for group in present:
            by_spelling[_spelling(group)].append(group)
        bounded = [groups for spelling, groups in by_spelling.items() if _spelling(self.name) in (EACH, spelling)]
        if not bounded and self.name != EACH:
            self._check_absence(present, facts.date)
        return [np.sum([labels == group for group in groups], axis=0, dtype=float) for groups in bounded]

    def check_group(self, values: Iterable[object]) -> None:
        """Refuse a group that is not among all the `values` that the attribute ever takes."""
        groups = sorted({group_label(value) for value in values if not is_unknown(value)})
        if self.name != EACH and _spelling(self.name) not in map(_spelling, groups):
            raise unknown(self.on, self.name, groups)

    def _check_absence(self, present: Iterable[str], date: str) -> None:
        """What cannot be held has a weight of 0, in the benchmark too, which most limits allow."""
        if self.least <= 0 <= self.most:
            return
        near = get_close_matches(self.name, list(present), n=1)
        suggestion = f"Did you mean '{near[0]}'? If not, drop" if near else "Drop"
        raise SettingsError(
            f"On {date}, the limit '{self}' cannot be met: the universe has no {self.on} '{self.name}' to hold. "
            f"{suggestion} that bound, or choose other assets or dates with --top, --assets or --start."
        )


def limits_from_table(table: "pd.DataFrame", attributes: Iterable[str] = ()) -> tuple[TableLimit, ...]:
    """From the columns on and name, as text, and min and max, as numbers that are NaN where there is no bound.

    A limit on one of the store's `attributes`, such as active_share, is not taken for an active one.
    """
    taken = {name.lower() for name in attributes}
    limits = [_from_row(taken, *row) for row in table[["on", "name", "min", "max"]].itertuples(index=False)]
    if not limits:
        raise SettingsError("The table of limits has no rows. Add one, such as sector,*,,0.25, or drop --limits.")
    return tuple(dict.fromkeys(limits))


def _from_row(attributes: set[str], on: str, name: str, least: float, most: float) -> TableLimit:
    prefix = None if on.lower() in attributes else _ACTIVE.match(on)
    on = on[prefix.end() :] if prefix else on
    return TableLimit(
        on=on.lower() if on.lower() in (ASSET, BETA) else on,
        name=name,
        min=None if math.isnan(least) else float(least),
        max=None if math.isnan(most) else float(most),
        is_active=bool(prefix),
    )


def _spelling(group: str) -> str:
    """What is left of a group's name without its case, its spacing and a final period. A+ and A- stay apart."""
    return "".join(group.casefold().split()).rstrip(".")
