"""Refuse a user's estimator whose forecast depends on anything but its window."""

import pickle
from collections import defaultdict
from dataclasses import replace
from itertools import islice

import numpy as np

from backtest.core.errors import SettingsError
from backtest.engine.forecasts.forecasts import FAILURES
from backtest.engine.forecasts.windows import window_makers, window_periods
from backtest.engine.job import Job, Place
from backtest.strategies.covariance import as_array
from backtest.strategies.forecast import forecast
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Window

_TOLERANCE = 1e-5  # of the largest entry: single precision may add in another order from call to call


def may_keep_state(strategy: Strategy) -> bool:
    """Whether it is one to check. One with per-asset fits would cost too much."""
    return not strategy.estimator.is_built_in and not strategy.fit


def check_pure(job: Job, places: list[Place]) -> None:
    """For each user's estimator at those places: a window must give one answer, whether or not it follows another."""
    by_strategy: dict[int, list[Place]] = defaultdict(list)
    for place in sorted(places, key=lambda place: place.formation):
        strategy = job.strategy_at(place)
        if may_keep_state(strategy):
            by_strategy[place.book.strategy].append(place)
    for own in by_strategy.values():
        full = (place for place in own if place.book == own[0].book and _has_full_window(job, place))
        first_two = list(islice(full, 2))
        if first_two:
            _check(job, first_two)


def _has_full_window(job: Job, place: Place) -> bool:
    """A combination's member may have none at first."""
    window_spec = job.timing.window_specs[place.book.strategy]
    formation = job.universe.formations[place.formation]
    return len(window_periods(job, formation, place.book.top, window_spec)) >= window_spec.periods


def _check(job: Job, places: list[Place]) -> None:
    strategy = job.strategy_at(places[0])
    makers = window_makers(job, places)
    try:
        windows = [makers.of(place).seen_by(strategy)[0] for place in places]
    except FAILURES:
        return  # the backtest reports it, with its date
    check_one_answer(strategy, windows[0], windows[-1], f"the window of {windows[-1].date}")


def check_one_answer(strategy: Strategy, first: Window, second: Window, name: str) -> None:
    """The second window, called `name`, must give the same answer alone as after the first."""
    try:
        used = _fresh_copy(strategy)
        unused = _fresh_copy(strategy)
        forecast(used, first)
        after_another = as_array(forecast(used, second))
        alone = as_array(forecast(unused, second))
    except FAILURES:
        return  # the work itself reports it, and says where
    if np.abs(after_another - alone).max() > _TOLERANCE * np.abs(alone).max():
        raise SettingsError(
            f"{strategy.label} gave two answers for {name}, so its results would depend on "
            "--jobs and on what ran before. Keep nothing between calls, and draw random numbers from "
            "np.random.default_rng(window.seed). To build on earlier dates, use window.earlier."
        )


def _fresh_copy(strategy: Strategy) -> Strategy:
    """With its own copy of whatever its function keeps, as a worker process would get it."""
    import cloudpickle

    try:
        function, arguments = pickle.loads(cloudpickle.dumps((strategy.estimator.function, strategy.arguments)))
    except (pickle.PicklingError, TypeError, ImportError):  # it can run in this process alone
        return strategy
    return replace(strategy, estimator=replace(strategy.estimator, function=function), arguments=arguments)
