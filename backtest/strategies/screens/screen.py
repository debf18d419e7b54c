"""How the assets that an estimator sees stand for a whole universe."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from backtest.core.arrays import Floats, Ints

HIDDEN = -1  # in place of a group; as an index it is the last


@dataclass
class Screen:
    """Hidden assets get no weight, and near-copies share one equally. Assets are positions in the universe.

    Attributes:
        shown: the first asset of each group.
        group: for each asset, its group's position among the shown, or `HIDDEN`.
        copies: how many assets each group has.
        under_bid: the hidden assets whose price a takeover bid has pinned. The other hidden ones are stale.
        failed_bids: for an asset whose price was pinned earlier in the window, those rows.
    """

    shown: Ints
    group: Ints
    copies: Ints
    under_bid: tuple[int, ...] = ()
    failed_bids: dict[int, slice] = field(default_factory=dict)

    @staticmethod
    @lru_cache(maxsize=16)
    def everything(assets: int) -> "Screen":
        """The screen that shows each of so many assets on its own."""
        screen = Screen(np.arange(assets), np.arange(assets), np.ones(assets, int))
        for array in (screen.shown, screen.group, screen.copies):
            array.setflags(write=False)
        return screen

    @property
    def changes_nothing(self) -> bool:
        """Whether every asset is shown on its own."""
        return len(self.shown) == len(self.group)

    @property
    def hidden(self) -> Ints:
        """The assets that are in no group."""
        return np.flatnonzero(self.group == HIDDEN)

    @property
    def stale(self) -> Ints:
        """The assets that are hidden because their price has stopped moving."""
        return np.setdiff1d(self.hidden, self.under_bid)

    @property
    def merged(self) -> list[Ints]:
        """The assets of each group that has several."""
        return [np.flatnonzero(self.group == group) for group in np.flatnonzero(self.copies > 1)]

    def spread(self, weights: Floats) -> Floats:
        """(J,) weights over the universe, from the (G,) weights of the groups."""
        if self.changes_nothing:
            return weights
        by_group = np.append(weights / self.copies, 0.0)  # `HIDDEN` picks the zero
        return by_group[self.group]

    def gather(self, weights: Floats) -> Floats:
        """Each group's total, (G,), from (J,) weights over the universe."""
        hidden_then_groups = np.bincount(self.group - HIDDEN, weights, len(self.shown) + 1)
        return hidden_then_groups[1:].astype(float)

    def combine(self, values: Floats) -> Floats:
        """Each group's mean, from (..., J) to (..., G): what a unit of weight on the group earns or is exposed to."""
        if self.changes_nothing:
            return values
        combined = values[..., self.shown]
        for group in np.flatnonzero(self.copies > 1):
            combined[..., group] = values[..., self.group == group].mean(axis=-1)
        return combined
