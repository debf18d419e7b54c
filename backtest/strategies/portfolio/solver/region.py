"""The weights that a set of limits allows.

The solvers choose one weight for each of the screen's G groups: an asset, or near-copies that share their weight
equally. The universe has J assets, hidden ones included.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.strategies.screens.screen import Screen

ROUNDING = 1e-12  # two weights this close are the same
_SUM_ROUNDING = 1e-8  # what an estimator's own weights may be off by, in all
_SD_ROUNDING = 1e-9  # the share by which a search may overshoot a limit on tracking error


class InfeasibleError(Exception):
    """No weights meet the limits. The rule finds out which of them clash."""


class Exposure(NamedTuple):
    """least <= w'loadings <= most, for (J,) loadings."""

    loadings: Floats
    least: float
    most: float


@dataclass(frozen=True)
class Turnover:
    """A cap on the sum of |trades|.

    Attributes:
        knots: (m, G). Row k has the group's weight at which its k-th member does not trade.
        shares: (m, G). The part of the group's weight that this member gets, or 0 where there is no such member.
        most: the cap, less what must be traded outside the groups. It may be negative.
    """

    knots: Floats
    shares: Floats
    most: float

    @classmethod
    def starting_at(cls, held: Floats, screen: Screen, most: float) -> Self:
        """From (J,) holdings."""
        knots = np.tile(held[screen.shown] * screen.copies, (screen.copies.max(), 1))
        is_member = np.arange(len(knots))[:, None] < screen.copies
        for group in np.flatnonzero(screen.copies > 1):
            members = held[screen.group == group]
            knots[: len(members), group] = np.sort(members) * len(members)
        return cls(knots, is_member / screen.copies, most)

    def by_group(self, weights: Floats) -> Floats:
        """(..., G) amounts traded to reach (..., G) weights."""
        return (self.shares * np.abs(weights[..., None, :] - self.knots)).sum(axis=-2)

    def of(self, weights: Floats) -> float:
        return float(self.by_group(weights).sum())

    def slope_above(self, weights: Floats) -> Floats:
        """(..., G) change in turnover for each unit that a weight rises."""
        return np.where(weights[..., None, :] >= self.knots, self.shares, -self.shares).sum(axis=-2)

    def slope_below(self, weights: Floats) -> Floats:
        return np.where(weights[..., None, :] > self.knots, self.shares, -self.shares).sum(axis=-2)

    @property
    def at_rest(self) -> Floats:
        """(G,) weights that trade least: those at each group's median knot."""
        members = (self.shares > 0).sum(axis=0)
        return self.knots[members // 2, np.arange(len(members))]


@dataclass(frozen=True)
class Tracking:
    """A cap on sqrt((w - v)'S(w - v)), for a (G, G) covariance S of one period and a (G,) benchmark v."""

    matrix: Floats
    benchmark: Floats
    most: float

    def overshoot(self, weights: Floats) -> float:
        """The tracking error over its cap, less 1."""
        active = weights - self.benchmark
        return float(np.sqrt(np.abs(active @ self.matrix @ active)) / self.most - 1)

    def allows(self, weights: Floats) -> bool:
        return self.overshoot(weights) <= _SD_ROUNDING


@dataclass(frozen=True)
class Region:
    """(G,) weights w with sum(w) = total, lower <= w <= upper, and least <= rows @ w <= most.

    Attributes:
        pinned: (J,) weights that the limits force on hidden assets. Everything else is net of them.
        levels: what was taken off each row to make it start at 0. Its bounds allow for that, at this total.
        gross: a cap on the sum of |w|.
        most_names, least_position: the two limits that are not convex. Only `names.py` enforces them.
    """

    screen: Screen
    pinned: Floats
    lower: Floats
    upper: Floats
    total: float
    rows: Floats
    levels: Floats
    least: Floats
    most: Floats
    gross: float | None = None
    turnover: Turnover | None = None
    tracking: Tracking | None = None
    most_names: int | None = None
    least_position: float = 0.0

    @classmethod
    def between(cls, lower: Floats, upper: Floats, screen: Screen) -> Self:
        """Weights that sum to 1, within each asset's own (J,) bounds."""
        pinned = np.where(screen.group >= 0, 0.0, np.clip(0.0, lower, upper))
        group_lower = -_tightest(-lower, screen)
        group_upper = _tightest(upper, screen)
        if (lower > upper).any() or (group_lower > group_upper).any():
            raise InfeasibleError
        return cls(
            screen=screen,
            pinned=pinned,
            lower=group_lower,
            upper=group_upper,
            total=1 - float(pinned.sum()),
            rows=np.empty((0, len(screen.shown))),
            levels=np.empty(0),
            least=np.empty(0),
            most=np.empty(0),
        )

    @property
    def invested(self) -> float:
        """The sum of all weights, pinned ones included. It is 1 unless cash is held or borrowed."""
        return self.total + float(self.pinned.sum())

    def with_exposures(self, exposures: Sequence[Exposure]) -> Self:
        if not exposures:
            return self
        loadings = np.array([one.loadings for one in exposures])
        rows = self.screen.combine(loadings)
        # Rows that span 0 to 1 suit the solvers' tolerances, whatever the attribute's unit.
        floor = rows.min(axis=1)
        spread = np.ptp(rows, axis=1)
        is_flat = spread <= ROUNDING * np.abs(floor)
        unit = np.where(is_flat, np.maximum(np.abs(floor), 1), spread)
        rows = np.where(is_flat[:, None], 0.0, rows - floor[:, None]) / unit[:, None]
        offset = loadings @ self.pinned + floor * self.total
        least = (np.array([one.least for one in exposures]) - offset) / unit
        most = (np.array([one.most for one in exposures]) - offset) / unit
        # Without shorts, a group capped at 0 is its members capped at 0, which the solver finds much easier.
        is_in_closed_group = (rows[(most == 0) & (floor == 0)] > 0).any(axis=0)
        is_shut_out = is_in_closed_group & (self.lower == 0) & (self.lower >= 0).all()
        return replace(
            self,
            upper=np.where(is_shut_out, 0.0, self.upper),
            rows=np.vstack([self.rows, rows]),
            levels=np.append(self.levels, floor / unit),
            least=np.append(self.least, least),
            most=np.append(self.most, most),
        )

    def with_total(self, total: float) -> Self:
        shift = self.levels * (total - self.total)
        return replace(self, total=total, least=self.least - shift, most=self.most - shift)

    def with_turnover_cap(self, most: float) -> Self:
        assert self.turnover
        return replace(self, turnover=replace(self.turnover, most=most))

    def on_sides(self, sides: Ints) -> Self:
        """The convex part in which each group is long, short or left out, as its side is 1, -1 or 0."""
        lower = np.where(sides == 0, np.maximum(self.lower, 0.0), self.lower)
        upper = np.where(sides == 0, np.minimum(self.upper, 0.0), self.upper)
        if self.least_position:
            smallest = self.least_position * self.screen.copies
            lower = np.where(sides > 0, np.maximum(lower, smallest), lower)
            upper = np.where(sides < 0, np.minimum(upper, -smallest), upper)
        if (lower > upper).any():
            raise InfeasibleError
        return replace(self, lower=lower, upper=upper)

    def spread(self, weights: Floats) -> Floats:
        """(J,) weights, from those of the groups."""
        return self.screen.spread(weights) + self.pinned

    def contains(self, weights: Floats) -> bool:
        """Whether the weights meet every convex limit."""
        return self.meets_linear_limits(weights) and (self.tracking is None or self.tracking.allows(weights))

    def meets_linear_limits(self, weights: Floats) -> bool:
        if (weights < self.lower).any() or (weights > self.upper + ROUNDING).any():
            return False
        exposures = self.rows @ weights
        return bool(
            abs(weights.sum() - self.total) < _SUM_ROUNDING
            and (self.gross is None or np.abs(weights).sum() <= self.gross + ROUNDING)
            and (self.turnover is None or self.turnover.of(weights) <= self.turnover.most + ROUNDING)
            and (exposures >= self.least - ROUNDING).all()
            and (exposures <= self.most + ROUNDING).all()
        )

    def surplus_names(self, weights: Floats) -> int:
        """How many more assets are held than may be. It is negative if there is room for more."""
        most = len(self.pinned) if self.most_names is None else self.most_names
        return int(self.screen.copies[weights != 0].sum()) - most

    def too_small(self, weights: Floats) -> Ints:
        """The groups that are held, at less than the least position."""
        smallest = self.least_position * self.screen.copies
        return np.flatnonzero((weights != 0) & (np.abs(weights) < smallest - ROUNDING))

    def meets_limits_on_names(self, weights: Floats) -> bool:
        return self.surplus_names(weights) <= 0 and not len(self.too_small(weights))


def snap(weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """Weights that are on a bound but for rounding are put on it."""
    return np.where(weights < lower + ROUNDING, lower, np.where(weights > upper - ROUNDING, upper, weights))


def without_dust(weights: Floats) -> Floats:
    """Where many limits bind at once, rounding leaves tiny weights in place of zeros."""
    return np.where(np.abs(weights) < 100 * ROUNDING, 0.0, weights)


def _tightest(upper: Floats, screen: Screen) -> Floats:
    """Each group's ceiling: its members share its weight equally, so the lowest of theirs decides."""
    lowest = upper[screen.shown]
    for group in np.flatnonzero(screen.copies > 1):
        lowest[group] = upper[screen.group == group].min()
    return lowest * screen.copies
