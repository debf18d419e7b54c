"""Training examples. A scene is one date's pool of assets, from which many universes are drawn."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from backtest.core.arrays import Floats, Ints
from backtest.core.time.spans import YEAR
from backtest.strategies.learned.designs import HISTORY, Design
from backtest.strategies.learned.summary import Summary, batched, summarise

LARGEST_POOL = 400
_SMALLEST_UNIVERSE = 20
_SHORTENED_SHARE = 0.15  # of scenes, which see less history than there is
_PORTFOLIO_SHARE = 0.15  # of universes
_PORTFOLIOS, _LEAST_MEMBERS, _MOST_MEMBERS, _STYLES = 100, 4, 80, 8
_MOST_REPLACED = 0.1  # of a universe, for its next month to count as the same one
_LEAST_FOR_PORTFOLIOS = 100  # assets


class Episode(NamedTuple):
    """Returns of one pool around a month-end, (periods, J) with NaN where unknown.

    Attributes:
        history: at the frequency that the model reads.
        fine_history, future: at the finest frequency that there is.
    """

    months_ago: int
    assets: Ints
    history: Floats
    fine_history: Floats
    future: Floats


class Scene(NamedTuple):
    months_ago: int
    summary: Summary
    future: Tensor  # (J, periods)
    holds_portfolios: bool
    assets: Ints | None  # their codes, if they are stocks with their whole history


class SceneBatch(NamedTuple):
    months_ago: Ints
    summary: Summary
    future: Tensor
    pairs: Ints  # universes that are followed by themselves a month later


def scenes_of(episode: Episode, design: Design, rng: np.random.Generator, device: str) -> Iterator[Scene]:
    """The pool itself, and in a large one portfolios of it, which have the fine structure that stocks lack."""
    history, future = episode.history, reinvested(episode.future)
    assets: Ints | None = episode.assets
    if rng.random() < _SHORTENED_SHARE:
        history = history[-round(_log_uniform(rng, design.periods(YEAR), design.periods(HISTORY))) :]
        assets = None
    tables: list[tuple[Any, Floats, bool]] = [(history, future, False)]
    if len(future.T) >= _LEAST_FOR_PORTFOLIOS:
        members = _random_portfolios(episode.fine_history, rng)
        with np.errstate(invalid="ignore"):
            past = (np.nan_to_num(history) @ members) / (np.isfinite(history).astype(members.dtype) @ members)
        tables.append((past, future @ members, True))
    for past, after, holds_portfolios in tables:
        summary = summarise(torch.tensor(past, dtype=torch.float32, device=device), design)
        if summary.recent.shape[1] == design.periods(YEAR):
            targets = torch.tensor(after.T, dtype=torch.float32, device=device)
            yield Scene(episode.months_ago, summary, targets, holds_portfolios, None if holds_portfolios else assets)


def reinvested(future: Floats) -> Floats:
    """An asset that stops trading earns what the others do.

    Dropping it would select on the future, and zeros would teach that dying stocks are safe.
    """
    is_known = np.isfinite(future)
    mean = np.nansum(future, axis=1, keepdims=True) / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    return np.where(is_known, future, mean)


def _random_portfolios(returns: Floats, rng: np.random.Generator) -> Floats:
    """(J, portfolios) weights. Each holds stocks of like styles, as an industry or a sort on characteristics does."""
    table = torch.tensor(np.nan_to_num(returns), dtype=torch.float32)
    sizes = table.abs().sum(0) / torch.tensor(np.isfinite(returns).sum(axis=0)) + 1e-9
    standard = (table / sizes).clamp(-5, 5)
    components = torch.linalg.eigh(standard.T @ standard)[1].flip(1)[:, :_STYLES]
    components = components * components.sum(0).sign()
    styles = torch.cat([sizes.log()[:, None], components], dim=1).numpy()
    styles = ((styles - styles.mean(axis=0)) / (styles.std(axis=0) + 1e-9))[:, : rng.integers(3, _STYLES + 2)]
    directions = rng.normal(size=(styles.shape[1], _PORTFOLIOS))
    scores = styles @ (directions / np.linalg.norm(directions, axis=0))
    scores += rng.uniform(0.5, 2) * rng.normal(size=scores.shape)
    typical = _log_uniform(rng, _LEAST_MEMBERS, min(_MOST_MEMBERS, len(styles) / 4))
    counts = np.ceil(typical * rng.uniform(0.4, 1.6, _PORTFOLIOS))
    held = (-scores).argsort(axis=0).argsort(axis=0) < counts
    weights = held * rng.lognormal(sigma=0.7, size=held.shape)
    return (weights / weights.sum(axis=0)).astype(np.float32)


class Sampler:
    """Draws batches of universes of one size, from many dates. Each is seen in two months running where it can be."""

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self.scenes = scenes
        self.sizes = np.array([len(scene.future) for scene in scenes])
        self.holds_portfolios = np.array([scene.holds_portfolios for scene in scenes])
        self.whole = {scene.months_ago: scene for scene in scenes if scene.assets is not None}

    def draw(self, rng: np.random.Generator, assets_in_all: int, most_universes: int) -> SceneBatch:
        wants_portfolios = rng.random() < _PORTFOLIO_SHARE and self.holds_portfolios.any()
        sizes = np.where(self.holds_portfolios == wants_portfolios, self.sizes, 0)
        largest = np.quantile(sizes[sizes > 0], 0.8, method="lower")  # the few largest pools would be overfitted
        size = round(_log_uniform(rng, min(_SMALLEST_UNIVERSE, largest), largest))
        chances = np.sqrt(sizes) * (sizes >= size)
        universes: list[tuple[Scene, Ints]] = []
        pairs = []
        while len(universes) < min(max(assets_in_all // size, 2), most_universes):
            drawn = self._universes(self.scenes[rng.choice(len(sizes), p=chances / chances.sum())], size, rng)
            if len(drawn) == 2:
                pairs.append(len(universes))
            universes += drawn
        chosen = [(scene, torch.tensor(places, device=scene.future.device)) for scene, places in universes]
        return SceneBatch(
            np.array([scene.months_ago for scene, _ in chosen]),
            batched([scene.summary.of(places) for scene, places in chosen]),
            torch.stack([scene.future[places] for scene, places in chosen]),
            np.array(pairs, int),
        )

    def _universes(self, scene: Scene, size: int, rng: np.random.Generator) -> list[tuple[Scene, Ints]]:
        """Random places in the scene, and the same assets a month later, with others in place of those that left."""
        places = np.sort(rng.permutation(len(scene.future))[:size])
        later = self.whole.get(scene.months_ago - 1)
        if scene.assets is None or later is None or later.assets is None or len(later.assets) < size:
            return [(scene, places)]
        has_left = ~np.isin(scene.assets[places], later.assets)
        if has_left.mean() > _MOST_REPLACED:
            return [(scene, places)]
        following = later.assets.searchsorted(scene.assets[places])
        others = np.setdiff1d(np.arange(len(later.assets)), following[~has_left])
        following[has_left] = rng.permutation(others)[: has_left.sum()]
        return [(scene, places), (later, following)]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
