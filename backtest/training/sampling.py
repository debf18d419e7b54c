"""Batches for training. A *universe* is a random choice of a scene's assets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from backtest.core.arrays import Ints
from backtest.strategies.learned.summary import Summary, batched
from backtest.training.scenes import Scene, log_uniform

_ASSETS_A_BATCH = 900  # over all its universes, so that small ones, which are noisier, come in greater number
_FEWEST_UNIVERSES = 2
_MOST_UNIVERSES = 16
_SMALLEST_UNIVERSE = 20
_LARGEST_UNIVERSE = 0.8  # a quantile of the pools' sizes. The few largest pools would be overfitted
_PORTFOLIO_SHARE = 0.15  # of batches
_BARS_PREFERENCE = 6  # times as likely to be drawn. Only scenes with bars can teach half of the readout
_MOST_REPLACED = 0.1  # of a universe, for its next month to count as the same one


class Batch(NamedTuple):
    """B universes of J assets.

    Attributes:
        months: (B,) at whose ends they stand.
        future: (B, J, periods) returns.
        pairs: the places of the universes that are followed by themselves a month later.
    """

    months: Ints
    summary: Summary
    future: Tensor
    pairs: Ints


class Sampler:
    """Draws universes of one size, from many dates and stores. With `in_pairs`, each is seen in two months running."""

    def __init__(self, scenes: Sequence[Scene], in_pairs: bool) -> None:
        self.scenes = scenes
        self.sizes = np.array([len(scene.future) for scene in scenes])
        self.holds_portfolios = np.array([scene.holds_portfolios for scene in scenes])
        self.preferences = np.array([_BARS_PREFERENCE if scene.has_bars else 1 for scene in scenes])
        stores = np.array([scene.store for scene in scenes])
        usual_sizes = [np.median(self.sizes[stores == store]) for store in np.unique(stores)]
        self.smallest = min(_SMALLEST_UNIVERSE, int(min(usual_sizes)))  # or a narrow store would never be drawn
        self.whole = {(one.store, one.month): one for one in scenes if in_pairs and one.assets is not None}

    def draw(self, rng: np.random.Generator) -> Batch:
        """A batch of assets or of portfolios. It depends only on `rng`."""
        wants_portfolios = rng.random() < _PORTFOLIO_SHARE and self.holds_portfolios.any()
        sizes = np.where(self.holds_portfolios == wants_portfolios, self.sizes, 0)
        largest = np.quantile(sizes[sizes > 0], _LARGEST_UNIVERSE, method="lower")
        size = round(log_uniform(rng, min(self.smallest, largest), largest))
        chances = self.preferences * sizes * (sizes >= size)  # a larger pool has more to teach
        wanted = np.clip(_ASSETS_A_BATCH // size, _FEWEST_UNIVERSES, _MOST_UNIVERSES)

        universes: list[tuple[Scene, Ints]] = []
        pairs = []
        while len(universes) < wanted:
            scene = self.scenes[rng.choice(len(sizes), p=chances / chances.sum())]
            places = np.sort(rng.permutation(len(scene.future))[:size])
            universes.append((scene, places))
            later = self._a_month_later(scene, places, rng)
            if later:
                pairs.append(len(universes) - 1)
                universes.append(later)

        scenes = [scene for scene, _ in universes]
        chosen = torch.from_numpy(np.stack([places for _, places in universes])).to(scenes[0].future.device)
        return Batch(
            months=np.array([scene.month for scene in scenes]),
            summary=batched([scene.summary.of(places) for scene, places in zip(scenes, chosen, strict=True)]),
            future=torch.stack([scene.future[places] for scene, places in zip(scenes, chosen, strict=True)]),
            pairs=np.array(pairs, int),
        )

    def _a_month_later(self, scene: Scene, places: Ints, rng: np.random.Generator) -> tuple[Scene, Ints] | None:
        """The same assets in the next scene, with others in place of those that left. None if there are too few."""
        later = self.whole.get((scene.store, scene.month + 1))
        if scene.assets is None or later is None or later.assets is None or len(later.assets) < len(places):
            return None
        has_left = ~np.isin(scene.assets[places], later.assets)
        if has_left.mean() > _MOST_REPLACED:
            return None
        following = later.assets.searchsorted(scene.assets[places])
        others = np.setdiff1d(np.arange(len(later.assets)), following[~has_left])
        following[has_left] = rng.permutation(others)[: has_left.sum()]
        return later, following
