"""Limits on assets, groups and exposures, and the table that states them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import SettingsError, unknown
from backtest.strategies.portfolio.facts import Facts, group_label

if TYPE_CHECKING:
    import pandas as pd

EACH = "*"
COLUMNS = ("on", "name", "min", "max")
Exposure = tuple[Floats, float, float]  # loadings over the universe, and the least and most of w'loadings


class Restriction(Protocol):
    """One thing that the weights must obey. Its `str` is how the user wrote it."""

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        """Tighten the assets' own bounds, in place."""

    def exposures(self, facts: Facts, holdable: Flags) -> list[Exposure]:
        """Bounds on weighted sums. Only the `holdable` assets can have weight."""


@dataclass(frozen=True)
class Box:
    """The same bounds for every asset, set by an option."""

    option: str
    least: float
    most: float

    def __str__(self) -> str:
        return self.option

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        np.maximum(lower, self.least, out=lower)
        np.minimum(upper, self.most, out=upper)

    def exposures(self, facts: Facts, holdable: Flags) -> list[Exposure]:
        return []


@dataclass(frozen=True)
class Limit:
    """A row of the limits table. A bound of None is no bound.

    Attributes:
        on: "asset", "beta" or an attribute.
        name: an asset or a group, whose weight is bounded; "*" for each of them; or "" to bound w'x for a numeric x.
    """

    on: str
    name: str = ""
    min: float | None = None
    max: float | None = None

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise SettingsError(f"The limit '{self}' {problem}.")

    def __str__(self) -> str:
        return ",".join([self.on, self.name, *("" if end is None else f"{end:g}" for end in (self.min, self.max))])

    def _problem(self) -> str | None:
        bounds = [end for end in (self.min, self.max) if end is not None]
        if not self.on:
            return "does not say what it is on. Write asset, beta or an attribute"
        if not bounds:
            return "has no min and no max. Give one, or drop the row"
        if not all(map(math.isfinite, bounds)):
            return "has a bound that is not finite. Leave a bound empty for none"
        if bounds != sorted(bounds):
            return "has its min above its max"
        if self.on == "asset" and not self.name:
            return "names no asset. Name one, or write * for each"
        if self.on == "beta" and self.name:
            return "has a name, but beta is limited for the whole portfolio. Leave the name empty: beta,,0.8,1.2"
        if self.name and max(map(abs, bounds)) > 1:
            return "looks like a percentage. Weights are fractions: 0.25 means 25%"
        return None

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @property
    def is_on_groups(self) -> bool:
        return self.on != "asset" and bool(self.name)

    def narrow(self, lower: Floats, upper: Floats, facts: Facts) -> None:
        if self.on != "asset":
            return
        at = slice(None) if self.name == EACH else facts.positions.get(self.name)
        if at is None:
            self._check_absence(facts.positions, facts.date)
            return
        least, most = self.bounds
        lower[at], upper[at] = np.maximum(lower[at], least), np.minimum(upper[at], most)

    def exposures(self, facts: Facts, holdable: Flags) -> list[Exposure]:
        if self.on == "asset":
            return []
        if not self.name:
            return [(facts.numbers(self.on, holdable), *self.bounds)]
        labels = facts.groups(self.on, holdable)
        present = sorted(set(labels[holdable]))
        if self.name == EACH:
            return [((labels == group).astype(float), *self.bounds) for group in present]
        if spellings := self._spellings(present):
            return [(np.isin(labels, spellings).astype(float), *self.bounds)]
        self._check_absence(present, facts.date)
        return []

    def check_group(self, values: Iterable[object]) -> None:
        """Refuse a group that is not among all the `values` that the attribute ever takes."""
        groups = sorted({group_label(value) for value in values if value is not None and value == value})
        if self.name != EACH and not self._spellings(groups):
            raise unknown(self.on, self.name, groups)

    def _spellings(self, groups: list[str]) -> list[str]:
        if self.name in groups:
            return [self.name]
        return [group for group in groups if group.casefold() == self.name.casefold()]

    def _check_absence(self, present: Iterable[str], date: str) -> None:
        """What cannot be held has a weight of 0, which most limits allow."""
        least, most = self.bounds
        if least <= 0 <= most:
            return
        near = get_close_matches(self.name, list(present), n=1)
        suggestion = f"Did you mean '{near[0]}'? If not, drop" if near else "Drop"
        raise SettingsError(
            f"On {date}, the limit '{self}' cannot be met: the universe has no {self.on} '{self.name}' to hold. "
            f"{suggestion} that bound, or choose other assets or dates with --top, --assets or --start."
        )


def limits_from_table(table: "pd.DataFrame") -> tuple[Limit, ...]:
    """The limits in a table with the columns on, name, min and max. Cells may be text or numbers."""
    headings = [str(heading).strip().lower() for heading in table.columns]
    if sorted(heading for heading in headings if heading in COLUMNS) != sorted(COLUMNS):
        raise SettingsError(
            f"A table of limits needs the columns {','.join(COLUMNS)}, once each, and this has {','.join(headings)}."
        )
    table = table.set_axis(headings, axis=1)[list(COLUMNS)].astype(object)
    rows = [[group_label(cell) for cell in row] for row in table.where(table.notna(), "").to_numpy()]
    limits = tuple(dict.fromkeys(_from_row(*row) for row in rows if any(row)))
    if not limits:
        raise SettingsError("The table of limits has no rows. Add one, such as sector,*,,0.25, or drop --limits.")
    return limits


def _from_row(on: str, name: str, *bounds: str) -> Limit:
    try:
        numbers: list[Any] = [_bound(text) for text in bounds]
    except ValueError:
        raise SettingsError(
            f"The limit '{','.join([on, name, *bounds])}' has a bound that is not a number, such as 0.05 or 5%."
        ) from None
    return Limit(on.lower() if on.lower() in ("asset", "beta") else on, name, *numbers)


def _bound(text: str) -> float | None:
    if not text:
        return None
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)
