"""Per-asset fits, made for many windows at once and shared between portfolio sizes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.diagnostics import examine
from backtest.engine.forecasts.windows import WindowSources, later_periods
from backtest.engine.job import Book, Job, Place
from backtest.execution.checkpoint import Piece
from backtest.strategies import plugins
from backtest.strategies.forecast import shown_to
from backtest.strategies.networks.network import Network, Trained
from backtest.strategies.window import Window

Fits = dict[Place, Piece | str]  # the text is the cause of a failure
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


def make_fits(job: Job, sources: WindowSources, places: Iterable[Place]) -> Fits:
    groups = defaultdict(list)
    for place in places:
        groups[fit_identity(job, place[1].strategy)].append(place)
    fits: Fits = {}
    for group in groups.values():
        fits |= _fit_together(job, sources, group)
    return fits


def _fit_together(job: Job, sources: WindowSources, places: list[Place]) -> Fits:
    try:
        with plugins.named_failures():
            return _fit_group(job, sources, places)
    except EstimationError as error:
        if len(places) == 1:
            return {places[0]: str(error)}
    fits: Fits = {}
    failed: dict[Book, str] = {}
    for place in places:  # one at a time, to find where each book fails
        fits[place] = failed.get(place[1]) or _fit_together(job, sources, [place])[place]
        if isinstance(cause := fits[place], str):
            failed[place[1]] = cause
    return fits


def _fit_group(job: Job, sources: WindowSources, places: list[Place]) -> Fits:
    strategy, window_spec = job.strategies[places[0][1].strategy], job.timing.window_specs[places[0][1].strategy]
    assert strategy.fit is not None
    batch: list[Window] = []
    found: dict[tuple[int, bytes], tuple[int, int]] = {}  # by formation and returns: window of the batch, and column
    columns_of: dict[tuple[int, int | None], list[tuple[int, int]]] = {}
    for formation, top in sorted({(at, book.top) for at, book in places}, key=lambda pair: (pair[0], -(pair[1] or 0))):
        window = shown_to(strategy, sources.get(formation, top, window_spec).seen_by(strategy)[0])
        keys = [(formation, column.tobytes()) for column in window.returns.T]
        if new := [column for column, key in enumerate(keys) if key not in found]:
            found |= {keys[column]: (len(batch), at) for at, column in enumerate(new)}
            batch.append(window if len(new) == len(keys) else _columns(window, new))
        columns_of[formation, top] = [found[key] for key in keys]

    trained = strategy.fit.train(batch, job.settings.device) if isinstance(strategy.fit, Network) else None
    fitted = [one.fitted for one in trained] if trained else strategy.fit.fit(batch, job.settings.device)
    fits: Fits = {}
    for formation, book in places:
        columns = columns_of[formation, book.top]
        piece = {FITTED: _compact(np.array([fitted[window][:, column] for window, column in columns]))}
        if trained and is_examined(job, book):
            piece |= _diagnostics(job, sources, (formation, book), trained[columns[0][0]])
        fits[formation, book] = piece
    return fits


def _columns(window: Window, chosen: list[int]) -> Window:
    attributes = {name: values[chosen] for name, values in window.attributes.items()}
    returns, assets = window.returns[:, chosen], window.assets[chosen]
    return replace(window, returns=returns, assets=assets, attributes=attributes, past=None, memo={})


def _compact(values: Floats) -> Floats:
    narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def _diagnostics(job: Job, sources: WindowSources, place: Place, trained: Trained) -> Piece:
    formation, book = place
    window_spec = job.timing.window_specs[book.strategy]
    source, returns = sources.get(formation, book.top, window_spec), job.market.returns[window_spec.frequency]
    window, screen = source.seen_by(job.strategies[book.strategy])
    later = later_periods(job, job.universe.formations[formation], window_spec.frequency)
    earned = screen.combine(returns.excess.block(source.assets, later.start, later.stop))
    return {"shown": screen.shown, **examine(trained, window, returns.factors[later.start : later.stop], earned)}
