"""The walk forward: hand out tasks, save their results, and feed them to the ledgers in order."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from backtest.core.errors import EstimationError
from backtest.engine.forecasts.decisions import Decision
from backtest.engine.forecasts.fitting import Fits, make_fits
from backtest.engine.forecasts.windows import window_sources
from backtest.engine.job import Book, Job, Place
from backtest.engine.ledger.accounting import Account, account_for
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.ledger import Ledger
from backtest.engine.work.budget import affordable_jobs
from backtest.engine.work.keys import Keys
from backtest.engine.work.planning import plan, uses_threads
from backtest.engine.work.tasks import Decisions, Task, run_task
from backtest.execution.checkpoint import Checkpoint
from backtest.execution.pool import execute, one_thread
from backtest.execution.progress import duration, progress_bar

log = logging.getLogger("backtest")

_WORTH_SAYING_SECONDS = 5
_CENTRAL_CELLS = 5e7  # of returns, in one batch for the GPU


def trains_centrally(job: Job) -> bool:
    """A GPU is fed by one process, in large batches, while the cores do the rest."""
    return job.settings.device != "cpu"


class Walk:
    """After `run`, `ledgers` and `accounts` hold the books that finished, and `failures` a message for each other."""

    def __init__(self, job: Job, earnings: Earnings, checkpoint: Checkpoint) -> None:
        self._job, self._earnings, self._checkpoint = job, earnings, checkpoint
        self._keys = Keys(job, earnings) if checkpoint.is_kept else None
        self._arrived: Decisions = {}
        self.ledgers = {book: Ledger(job, earnings, book.top) for book in job.books}
        self.accounts: dict[Book, Account] = {}
        self.failures: dict[Book, str] = {}

    def run(self, jobs: int, scheduler: str | None, progress: bool) -> None:
        job = self._job
        jobs = affordable_jobs(job, jobs)
        with one_thread():
            planned = plan(job, self._reuse_saved(), jobs)
        timer = _Timer(job, planned, jobs)
        tasks = self._tasks(planned, central=trains_centrally(job) and not scheduler)
        results = execute(run_task, job, tasks, jobs, scheduler, threads=uses_threads(job, jobs))
        with progress_bar("Backtest", sum(map(len, planned)), progress) as advance, closing(results):
            for index, done in results:
                self._save_fits(done.fits)
                self._receive(done.decisions, is_new=True)
                if progress and not scheduler:
                    timer.record(planned[index], done.seconds)
                advance(len(planned[index]))
                if not self.ledgers:
                    break

    def _reuse_saved(self) -> list[Place]:
        """Book what is saved, and return the places that are not."""
        places = [(index, book) for index in range(len(self._job.universe.formations)) for book in self._job.books]
        if self._keys is None:
            return places
        keys = self._keys.decisions
        pieces = self._checkpoint.get_many(keys.values())
        saved: Decisions = {
            place: Decision.from_piece(pieces[keys[place]]) for place in places if keys[place] in pieces
        }
        if saved:
            log.info(f"Reused {len(saved):,} of {len(places):,} portfolios from finished work.")
        unfinished = [place for place in places if place not in saved]
        self._receive(saved, is_new=False)
        return unfinished

    def _tasks(self, planned: list[list[Place]], central: bool) -> Iterator[Task]:
        ahead: Fits = {}
        for index, places in enumerate(planned):
            if central and any(place not in ahead for place in self._fitted(places)):
                ahead = self._fit_ahead(planned[index:])
            yield Task(
                places, {place: ahead[place] for place in self._fitted(places)} if central else self._saved_fits(places)
            )

    def _fitted(self, places: list[Place]) -> list[Place]:
        return [place for place in places if self._job.strategies[place[1].strategy].fit]

    def _fit_ahead(self, coming: list[list[Place]]) -> Fits:
        job, cells, places = self._job, 0, []
        for fitted in map(self._fitted, coming):
            places += fitted
            cells += sum(
                (book.top or job.universe.largest) * job.timing.window_specs[book.strategy].periods
                for _, book in fitted
            )
            if cells >= _CENTRAL_CELLS:
                break
        saved = self._saved_fits(places)
        new = make_fits(job, window_sources(job, places), [place for place in places if place not in saved])
        self._save_fits(new)
        return saved | new

    def _saved_fits(self, places: list[Place]) -> Fits:
        keys = {place: self._keys.fits[place] for place in self._fitted(places)} if self._keys else {}
        pieces = self._checkpoint.get_many(keys.values()) if keys else {}
        return {place: pieces[key] for place, key in keys.items() if key in pieces}

    def _save_fits(self, fits: Fits) -> None:
        if self._keys and fits:
            self._checkpoint.put(
                {self._keys.fits[place]: fit for place, fit in fits.items() if not isinstance(fit, str)}
            )

    def _receive(self, decisions: Decisions, is_new: bool) -> None:
        """Enter in each ledger what is due. A cost-aware decision is finished, and so can be saved, only then."""
        finished = {place: one for place, one in decisions.items() if isinstance(one, Decision) and not one.pending}
        to_save = finished if is_new else {}
        self._arrived |= {place: one for place, one in decisions.items() if place[1] in self.ledgers}
        for book in dict.fromkeys(book for _, book in decisions):
            while book in self.ledgers and (place := (len(self.ledgers[book].decisions), book)) in self._arrived:
                decision = self._arrived.pop(place)
                was_pending = isinstance(decision, Decision) and decision.pending is not None
                if failure := decision if isinstance(decision, str) else self._book(place, decision):
                    self.failures[book] = failure
                    del self.ledgers[book]
                elif was_pending and isinstance(decision, Decision):
                    to_save[place] = decision
        if self._keys:
            self._checkpoint.put({self._keys.decisions[place]: one.to_piece() for place, one in to_save.items()})

    def _book(self, place: Place, decision: Decision) -> str | None:
        """Enter one decision in its ledger, or say why the book fails."""
        job, ledger = self._job, self.ledgers[place[1]]
        try:
            ledger.trade(decision)
            if len(ledger.decisions) == len(job.universe.formations):
                ledger.hold_until(job.universe.stops[-1].elapsed)
                self.accounts[place[1]] = account_for(job, self._earnings, ledger.holdings)
        except EstimationError as error:
            return job.failure(place, error)
        return None


class _Timer:
    """Announces slow strategies once two of their tasks are done, since the first also imports and compiles."""

    def __init__(self, job: Job, planned: list[list[Place]], jobs: int) -> None:
        self._job, self._jobs = job, jobs
        self._places: dict[str, int] = defaultdict(int)
        self._rates: dict[str, list[float]] = defaultdict(list)
        for places in planned:
            self._places[self._labels(places)] += len(places)

    def _labels(self, places: list[Place]) -> str:
        return ", ".join(self._job.strategies[index].label for index in sorted({book.strategy for _, book in places}))

    def record(self, places: list[Place], seconds: float) -> None:
        labels = self._labels(places)
        self._rates[labels].append(seconds / len(places))
        expected = min(self._rates[labels]) * self._places[labels] / self._jobs
        if len(self._rates[labels]) == 2 and expected > _WORTH_SAYING_SECONDS:
            log.info(f"{labels}: expected to take about {duration(expected)}.")
