"""Per-asset fits, made for many windows at once and shared between portfolio sizes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.diagnostics import examine
from backtest.engine.forecasts.windows import WindowMakers, later_periods
from backtest.engine.job import Book, Job, Place
from backtest.execution.checkpoint import Piece
from backtest.strategies import plugins
from backtest.strategies.forecast import shown_to
from backtest.strategies.networks.network import Network, Trained
from backtest.strategies.window import Window

Fits = dict[Place, Piece | EstimationError]
FITTED = "fitted"  # (J, n). A piece's other arrays are diagnostics


def fit_identity(job: Job, strategy: int) -> object:
    """Strategies with the same identity share their fits."""
    one = job.strategies[strategy]
    if not isinstance(one.fit, Network):
        return one.fingerprint, job.timing.window_specs[strategy]
    seed = job.settings.seed if one.seed is None else one.seed
    return one.fit, seed, "factors" in one.inputs, job.timing.window_specs[strategy]


def is_examined(job: Job, book: Book) -> bool:
    """The largest size has every asset of the others, so only its networks are described."""
    return isinstance(job.strategies[book.strategy].fit, Network) and book.top == job.settings.sizes[-1]


def make_fits(job: Job, makers: WindowMakers, places: Iterable[Place]) -> Fits:
    """The per-asset fits of those places, with the networks' diagnostics where they are examined."""
    groups = defaultdict(list)
    for place in places:
        groups[fit_identity(job, place.book.strategy)].append(place)
    fits: Fits = {}
    for group in groups.values():
        fits |= _fit_together(job, makers, group)
    return fits


def _fit_together(job: Job, makers: WindowMakers, places: list[Place]) -> Fits:
    try:
        with plugins.named_failures():
            return _fit_group(job, makers, places)
    except EstimationError as error:
        if len(places) == 1:
            return {places[0]: error}
    fits: Fits = {}
    for place in places:  # one at a time, to find which fail
        fits |= _fit_together(job, makers, [place])
    return fits


def _fit_group(job: Job, makers: WindowMakers, places: list[Place]) -> Fits:
    strategy = job.strategy_at(places[0])
    assert strategy.fit is not None
    batch, columns_of = _distinct_assets(job, makers, places)
    trained = strategy.fit.train(batch, job.settings.device) if isinstance(strategy.fit, Network) else None
    fitted = [one.fitted for one in trained] if trained else strategy.fit.fit(batch, job.settings.device)
    fits: Fits = {}
    for place in places:
        columns = columns_of[place.formation, place.book.top]
        piece = {FITTED: _compact(np.array([fitted[one.window][:, one.column] for one in columns]))}
        if trained and is_examined(job, place.book):
            piece |= _diagnostics(job, makers, place, trained[columns[0].window])
        fits[place] = piece
    return fits


class _InBatch(NamedTuple):
    window: int
    column: int


def _distinct_assets(
    job: Job, makers: WindowMakers, places: list[Place]
) -> tuple[list[Window], dict[tuple[int, int | None], list[_InBatch]]]:
    """Windows in which each date's assets appear once, and where each formation and size finds its own in them."""
    strategy = job.strategy_at(places[0])
    batch: list[Window] = []
    found: dict[tuple[int, bytes], _InBatch] = {}  # by formation and returns
    columns_of = {}
    for place in sorted(places, key=lambda place: (place.formation, -(place.book.top or 0))):
        if (place.formation, place.book.top) in columns_of:
            continue
        window = shown_to(strategy, makers.of(place).seen_by(strategy)[0])
        keys = [(place.formation, column.tobytes()) for column in window.returns.T]
        new = [column for column, key in enumerate(keys) if key not in found]
        if new:
            found |= {keys[column]: _InBatch(len(batch), at) for at, column in enumerate(new)}
            batch.append(window if len(new) == len(keys) else _columns(window, new))
        columns_of[place.formation, place.book.top] = [found[key] for key in keys]
    return batch, columns_of


def _columns(window: Window, chosen: list[int]) -> Window:
    attributes = {name: values[chosen] for name, values in window.attributes.items()}
    returns = window.returns[:, chosen]
    return replace(window, returns=returns, assets=window.assets[chosen], attributes=attributes, past=None)


def _compact(values: Floats) -> Floats:
    """In single precision, if that loses nothing."""
    narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _diagnostics(job: Job, makers: WindowMakers, place: Place, trained: Trained) -> Piece:
    maker = makers.of(place)
    frequency = maker.window_spec.frequency
    returns = job.market.returns[frequency]
    window, screen = maker.seen_by(job.strategy_at(place))
    later = later_periods(job, job.universe.formations[place.formation], frequency)
    earned = screen.combine(returns.excess.block(maker.assets, later.start, later.stop))
    return {"shown": screen.shown, **examine(trained, window, returns.factors[later.start : later.stop], earned)}
