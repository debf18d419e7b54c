"""How the assets that an estimator sees stand for a whole universe."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from backtest.core.arrays import Floats, Ints


@dataclass
class Screen:
    """Hidden assets get no weight, and near-copies share one equally."""

    shown: Ints  # positions in the universe: the first of each group
    group: Ints  # for each asset, its group's position among the shown, or -1 if it is hidden
    copies: Ints  # assets in each group

    @staticmethod
    @lru_cache(maxsize=16)
    def everything(assets: int) -> "Screen":
        screen = Screen(np.arange(assets), np.arange(assets), np.ones(assets, int))
        for array in vars(screen).values():
            array.setflags(write=False)
        return screen

    @property
    def changes_nothing(self) -> bool:
        return len(self.shown) == len(self.group)

    def spread(self, weights: Floats) -> Floats:
        """Weights over the universe, from those of the groups."""
        return weights if self.changes_nothing else np.append(weights / self.copies, 0.0)[self.group]

    def gather(self, weights: Floats) -> Floats:
        """Each group's total."""
        return np.bincount(self.group + 1, weights, len(self.shown) + 1)[1:].astype(float)

    def combine(self, values: Floats) -> Floats:
        """Each group's mean, along the last axis: what a unit of weight on the group earns or is exposed to."""
        if self.changes_nothing:
            return values
        combined = values[..., self.shown]
        for group in np.flatnonzero(self.copies > 1):
            combined[..., group] = values[..., self.group == group].mean(axis=-1)
        return combined
