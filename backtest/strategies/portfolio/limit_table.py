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
from backtest.strategies.portfolio.solver.region import ROUNDING, Exposure, Region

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
            self._check_absence(self.name, facts.positions, facts.date)
            return
        centre = (facts.benchmark * facts.visible)[at] if self.is_active else 0.0
        lower[at] = np.maximum(lower[at], centre + self.least)
        upper[at] = np.minimum(upper[at], centre + self.most)

    def restrict(self, region: Region, facts: Facts) -> Region:
        if self.on == ASSET:
            return region
        holdable = facts.visible | (region.pinned != 0)
        if self.is_on_groups:
            return region.with_exposures(self._on_groups(facts, holdable))
        loadings = facts.numbers(self.on, holdable)
        centre = facts.benchmark_exposure(self.on) if self.is_active else 0.0
        return region.with_exposures([Exposure(loadings, centre + self.least, centre + self.most)])

    def _on_groups(self, facts: Facts, holdable: Flags) -> list[Exposure]:
        """A bound for each group that the row covers. Only the `holdable` assets can have weight."""
        labels = facts.groups(self.on, holdable)
        present = sorted(set(labels[holdable]))
        in_benchmark = facts.benchmark_groups(self.on) if self.is_active else {}
        by_spelling = defaultdict(list)
        for group in dict.fromkeys([*present, *in_benchmark]):
            by_spelling[_spelling(group)].append(group)
        bounded = (
            list(by_spelling.values()) if self.name == EACH else [by_spelling[_spelling(self.name)] or [self.name]]
        )
        exposures = []
        for spellings in bounded:
            loadings = np.sum([labels == group for group in spellings], axis=0, dtype=float)
            centre = sum(in_benchmark.get(group, 0.0) for group in spellings)
            if loadings.any():
                exposures.append(Exposure(loadings, centre + self.least, centre + self.most))
            else:
                self._check_absence(spellings[0], present, facts.date, centre)
        return exposures

    def check_group(self, values: Iterable[object]) -> None:
        """Refuse a group that is not among all the `values` that the attribute ever takes."""
        groups = sorted({group_label(value) for value in values if not is_unknown(value)})
        if self.name != EACH and _spelling(self.name) not in map(_spelling, groups):
            raise unknown(self.on, self.name, groups)

    def _check_absence(self, name: str, present: Iterable[str], date: str, in_benchmark: float = 0.0) -> None:
        """What cannot be held has a weight of 0, which most limits allow."""
        if self.least - ROUNDING <= -in_benchmark <= self.most + ROUNDING:
            return
        near = [] if in_benchmark else get_close_matches(name, list(present), n=1)
        suggestion = f"Did you mean '{near[0]}'? If not, drop" if near else "Drop"
        share = f", which is {in_benchmark:.1%} of the benchmark" if in_benchmark else ""
        raise SettingsError(
            f"On {date}, the limit '{self}' cannot be met: the universe has no {self.on} '{name}' to hold{share}. "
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
