"""Training examples. A scene is the summary of one date's pool of assets, with the returns that followed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import eigh
from torch import Tensor

from backtest.core.arrays import Floats, Ints
from backtest.core.time.spans import MONTH, YEAR
from backtest.strategies.learned.designs import HISTORY, ModelDesign
from backtest.strategies.learned.summary import Summary, summary_on
from backtest.strategies.learned.tensors import TINY
from backtest.training.episodes import Episode

# Shares of the scenes, which see less than there is, as users' data often has less.
_SHORTENED_SHARE = 0.15
_WITHOUT_BARS_SHARE = 0.1
_SOME_BARS_SHARE = 0.1

# Random portfolios, about as many and as broad as in French's sorts on two characteristics.
_PORTFOLIOS = 100
_LEAST_FOR_PORTFOLIOS = 100  # assets
_MEMBERS = (4, 80)  # the range of a scene's typical portfolio
_LARGEST_SHARE_HELD = 0.25  # of the pool, or portfolios would be near-copies
_MEMBERS_ABOUT_TYPICAL = (0.4, 1.6)
_STYLES = (3, 9)  # the range of how many are sorted on: volatility, and then principal components
_SORTING_NOISE = (0.5, 2.0)  # the range of its SD, beside a style's SD of 1
_LOG_CAP_SD = 0.7  # within a portfolio
_LARGEST_MOVE = 5  # in mean absolute returns, so that no jump makes a principal component


class Scene(NamedTuple):
    """J assets or portfolios at the end of `month`, from the store at the place `store`.

    Attributes:
        future: (J, periods) returns, which are NaN from the cut-off on.
        assets: (J,) their codes, if they are assets with all of their history.
        has_bars: whether they are assets whose bars the model reads. The summary may have been given fewer.
    """

    store: int
    month: int
    summary: Summary
    future: Tensor
    holds_portfolios: bool
    assets: Ints | None
    has_bars: bool


def scenes_of(
    episode: Episode, design: ModelDesign, rng: np.random.Generator, *, store: int, ahead: int, device: str
) -> Iterator[Scene]:
    """The pool itself, and in a large one portfolios of it, which have the fine structure that stocks lack.

    Each has a future of `ahead` periods.
    """
    history = episode.history
    assets: Ints | None = episode.assets
    if rng.random() < _SHORTENED_SHARE:
        history = history[-round(log_uniform(rng, design.periods(YEAR), design.periods(HISTORY))) :]
        assets = None
    future = np.full((ahead, len(episode.assets)), np.nan, np.float32)
    future[: len(episode.future)] = reinvested(episode.future)

    summary = summary_on(device, history, design, MONTH, _thinned(episode.bars, rng))
    if summary.recent.shape[1] < design.periods(YEAR):
        return
    yield Scene(
        store,
        episode.month,
        summary,
        torch.tensor(future.T, device=device),
        holds_portfolios=False,
        assets=assets,
        has_bars=episode.bars is not None,
    )

    if len(episode.assets) >= _LEAST_FOR_PORTFOLIOS:
        members = _random_portfolios(episode.fine_history, rng)
        with np.errstate(invalid="ignore"):
            past = (np.nan_to_num(history) @ members) / (np.isfinite(history).astype(members.dtype) @ members)
        summary = summary_on(device, past, design, MONTH, None)
        yield Scene(
            store,
            episode.month,
            summary,
            torch.tensor(members.T @ future.T, device=device),
            holds_portfolios=True,
            assets=None,
            has_bars=False,
        )


def reinvested(future: Floats) -> Floats:
    """(periods, J) returns, in which an asset that stops trading earns what the others do.

    Dropping it would select on the future, and zeros would teach that dying stocks are safe.
    """
    is_known = np.isfinite(future)
    mean = np.nansum(future, axis=1, keepdims=True) / np.maximum(is_known.sum(axis=1, keepdims=True), 1)
    return np.where(is_known, future, mean)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A draw whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _thinned(bars: Floats | None, rng: np.random.Generator) -> Floats | None:
    """Now and then no bars, or none for some assets and the earlier days."""
    luck = rng.random()
    if bars is None or luck < _WITHOUT_BARS_SHARE:
        return None
    if luck >= _WITHOUT_BARS_SHARE + _SOME_BARS_SHARE:
        return bars
    _, days, assets = bars.shape
    has_bars = rng.random(assets) < rng.random() ** 0.5
    return np.where(has_bars, bars[:, rng.integers(days) :], np.nan)


def _random_portfolios(returns: Floats, rng: np.random.Generator) -> Floats:
    """(J, portfolios) weights. Each holds stocks of like styles, as an industry or a sort on characteristics does."""
    styles = _styles(returns)[:, : rng.integers(*_STYLES, endpoint=True)]
    directions = rng.normal(size=(styles.shape[1], _PORTFOLIOS))
    scores = styles @ (directions / np.linalg.norm(directions, axis=0))
    scores += rng.uniform(*_SORTING_NOISE) * rng.normal(size=scores.shape)
    fewest, most = _MEMBERS
    typical = log_uniform(rng, fewest, min(most, _LARGEST_SHARE_HELD * len(styles)))
    counts = np.ceil(typical * rng.uniform(*_MEMBERS_ABOUT_TYPICAL, _PORTFOLIOS))
    ranks = (-scores).argsort(axis=0).argsort(axis=0)
    weights = (ranks < counts) * rng.lognormal(sigma=_LOG_CAP_SD, size=ranks.shape)
    return (weights / weights.sum(axis=0)).astype(np.float32)


def _styles(returns: Floats) -> Floats:
    """(J, styles), each with a mean of 0 and an SD of 1."""
    known = np.nan_to_num(returns)
    sizes = np.abs(known).sum(axis=0) / np.isfinite(returns).sum(axis=0, dtype=known.dtype) + TINY
    standard = np.clip(known / sizes, -_LARGEST_MOVE, _LARGEST_MOVE)
    assets = len(sizes)
    _, components = eigh(standard.T @ standard, subset_by_index=(assets - max(_STYLES) + 1, assets - 1))
    components = components[:, ::-1] * np.sign(components[:, ::-1].sum(axis=0))
    styles = np.column_stack([np.log(sizes), components])
    return (styles - styles.mean(axis=0)) / (styles.std(axis=0) + TINY)
