"""A combination's forecast, from its members' forecasts and its shares.

Member m has the precision matrix P_m, the minimum-variance weights w_m and their variance v_m = 1 / 1'P_m 1. With
shares s_m, the combination's precision is sum(s_m v_m P_m) / v, where v = sum(s_m v_m). So its own
minimum-variance weights are sum(s_m w_m), and their variance is v.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.lazy import lazy
from backtest.engine.forecasts.forecasts import FAILURES, Forecast
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import Covariance, inverse, solve_dense, symmetric
from backtest.strategies.portfolio.risk import minimum_variance
from backtest.strategies.screens.screen import Screen


@dataclass(frozen=True)
class Member:
    """What a combination needs of one member's forecast for J assets. Variances are for one period of the run.

    Attributes:
        weights, variance: its (J,) minimum-variance portfolio.
        matrix: (J, J), only where a job needs more than that portfolio. It is never saved.
        of_holdings: as in a `Forecast`, with their matrices. They are never saved.
    """

    weights: Floats
    variance: float
    screen: Screen
    repair: float
    was_indefinite: bool
    model: str
    matrix: Floats | None = None
    of_holdings: dict[bytes, "Member"] = field(default_factory=dict)

    @classmethod
    def of(cls, made: Forecast, per_year: float, with_matrix: bool) -> Self:
        """`per_year` is the run's."""
        estimate = made.estimate
        assert isinstance(estimate, Covariance)
        scale = made.per_year / per_year
        weights, variance = minimum_variance(estimate, len(made.screen.shown))
        whole = made.for_every_asset() if with_matrix else None
        of_holdings: dict[bytes, Member] = {}
        for key, own in made.of_holdings.items():
            with suppress(*FAILURES):
                member = Member.of(own, per_year, with_matrix=True)
                of_holdings[key] = replace(member, screen=Screen.everything(len(member.weights)))
        return cls(
            weights=made.screen.spread(weights),
            variance=variance * scale,
            screen=made.screen,
            repair=estimate.repair,
            was_indefinite=estimate.was_indefinite,
            model=estimate.model,
            matrix=whole.matrix() * scale if isinstance(whole, Covariance) else None,
            of_holdings=of_holdings,
        )

    def without_matrix(self) -> Self:
        return replace(self, matrix=None, of_holdings={})

    def to_piece(self) -> Piece:
        return {
            "weights": self.weights,
            "numbers": np.array([self.variance, self.repair, self.was_indefinite], float),
            "group": self.screen.group,
            "under_bid": np.array(self.screen.under_bid, int),
            "model": np.array([self.model]),
        }

    @classmethod
    def from_piece(cls, piece: Piece) -> Self:
        variance, repair, was_indefinite = piece["numbers"].tolist()
        screen = _screen_of(piece["group"][None], tuple(piece["under_bid"].tolist()))
        return cls(piece["weights"], variance, screen, repair, bool(was_indefinite), str(piece["model"][0]))


@dataclass
class _Mixed(Covariance):
    """Over the groups of `screen`. The minimum-variance portfolio is known without any member's matrix."""

    members: list[Member]
    shares: Floats
    screen: Screen

    @lazy
    def _variance(self) -> float:
        return float(self.shares @ [member.variance for member in self.members])

    def solve(self, right: Floats) -> Floats:
        if right.ndim == 1 and (right == 1).all():
            weights = self.shares @ np.array([member.weights for member in self.members])
            return self.screen.gather(weights) / self._variance
        return solve_dense(self.matrix(), right)

    def matrix(self) -> Floats:
        return self._matrix

    @lazy
    def _matrix(self) -> Floats:
        if len(self.members) == 1:
            return self._over_groups(self.members[0])
        precision = np.zeros((len(self.screen.shown),) * 2)
        for share, member in zip(self.shares, self.members, strict=True):
            precision += share * member.variance / self._variance * inverse(self._over_groups(member))
        return inverse(precision)

    def _over_groups(self, member: Member) -> Floats:
        assert member.matrix is not None
        if self.screen.changes_nothing:
            return member.matrix
        return symmetric(self.screen.combine(self.screen.combine(member.matrix).T))


def combined_forecast(members: list[Member], shares: Floats, per_year: float, choices: dict[str, float]) -> Forecast:
    """From the members that have a share, and those (M,) shares."""
    under_bid = tuple(sorted({asset for member in members for asset in member.screen.under_bid}))
    screen = _screen_of(np.array([member.screen.group for member in members]), under_bid)
    estimate = _Mixed(
        members,
        shares,
        screen,
        repair=float(shares @ [member.repair for member in members]),
        was_indefinite=any(member.was_indefinite for member in members),
        model=next((member.model for member in members if member.model), ""),
    )
    of_holdings = {}
    for key in {key for member in members for key in member.of_holdings}:
        works = np.array([key in member.of_holdings for member in members])
        own = [member.of_holdings[key] for member in members if key in member.of_holdings]
        of_holdings[key] = combined_forecast(own, shares[works] / shares[works].sum(), per_year, {})
    return Forecast(estimate, screen, per_year, choices=choices, of_holdings=of_holdings)


def _screen_of(groups: Ints, under_bid: tuple[int, ...]) -> Screen:
    """From (M, J) `Screen.group` of M members. It hides what they all hide, and merges what they all merge."""
    assets = groups.shape[1]
    if (groups == np.arange(assets)).all(axis=1).any():
        return Screen.everything(assets)
    group = np.full(assets, -1)
    numbers: dict[tuple[int, ...], int] = {}
    shown: list[int] = []
    for asset, seen in enumerate(map(tuple, groups.T.tolist())):
        if max(seen) < 0:
            continue
        if seen not in numbers:
            numbers[seen] = len(shown)
            shown.append(asset)
        group[asset] = numbers[seen]
    hidden_under_bid = tuple(asset for asset in under_bid if group[asset] < 0)
    return Screen(np.array(shown), group, np.bincount(group[group >= 0]), hidden_under_bid)
