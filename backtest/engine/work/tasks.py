"""The work that a core does: forecasts and portfolios for a few dates."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.decisions import Decision, decide
from backtest.engine.forecasts.fitting import FITTED, Fits, make_fits
from backtest.engine.forecasts.scores import later_excess, losses
from backtest.engine.forecasts.signals import facts_of
from backtest.engine.forecasts.windows import WindowSources, window_sources
from backtest.engine.job import Book, Job, Place
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import Covariance
from backtest.strategies.forecast import forecast
from backtest.strategies.portfolio.rules import Facts

Decisions = dict[Place, Decision | str]  # the text names a failure


@dataclass(frozen=True)
class Task:
    """Places in order of date, and the per-asset fits of theirs that are already made."""

    places: list[Place]
    fits: Fits = field(default_factory=dict)


@dataclass(frozen=True)
class Done:
    """`decisions` has nothing of a book after its first failure. `fits` holds only new ones."""

    decisions: Decisions
    fits: Fits
    seconds: float


def run_task(job: Job, task: Task) -> Done:
    started, sources = time.perf_counter(), window_sources(job, task.places)
    unfitted = [place for place in task.places if job.strategies[place[1].strategy].fit and place not in task.fits]
    new_fits = make_fits(job, sources, unfitted)
    fits = task.fits | new_fits
    decisions: Decisions = {}
    latest: dict[Book, Floats] = {}  # by asset, to warm-start the solver
    failed: set[Book] = set()
    facts: dict[int | None, Facts] = {}
    current = task.places[0][0]
    for place in task.places:
        formation, book = place
        if formation != current:
            sources.forget(current)
            current, facts = formation, {}
        if book in failed:
            continue
        if book.top not in facts:
            facts[book.top] = facts_of(job, job.universe.formations[formation], book.top)
        assets = job.universe.formations[formation].held(book.top)
        try:
            warm = latest[book][assets] if book in latest else None
            decision = decisions[place] = _decide(job, sources, place, facts[book.top], fits.get(place), warm)
        except (EstimationError, np.linalg.LinAlgError) as error:
            decisions[place] = job.failure(place, error)
            failed.add(book)
            continue
        if not job.rule.is_plain and not decision.pending:
            latest[book] = np.zeros(len(job.market.names))
            latest[book][assets] = decision.weights
    return Done(decisions, new_fits, time.perf_counter() - started)


def _decide(
    job: Job, sources: WindowSources, place: Place, facts: Facts, fit: Piece | str | None, warm: Floats | None
) -> Decision:
    if isinstance(fit, str):
        raise EstimationError(fit)
    formation, book = place
    strategy = job.strategies[book.strategy]
    window, screen = sources.get(formation, book.top, job.timing.window_specs[book.strategy]).seen_by(strategy)
    estimate = forecast(strategy, window, fit[FITTED].T.astype(float) if fit else None)
    decision = decide(
        job,
        estimate,
        facts if screen.changes_nothing else replace(facts, screen=screen),
        window.per_year,
        warm,
    )
    if fit:
        decision.details = {name: values for name, values in fit.items() if name != FITTED}
    if job.settings.score and isinstance(estimate, Covariance):
        matrix = estimate.matrix() * (window.per_year / job.timing.of_run.per_year)
        later = later_excess(job, job.universe.formations[formation], book.top)
        decision.details["losses"] = losses(matrix, later, screen)
    return decision
