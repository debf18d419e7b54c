"""Have each forecast made once, on whatever cores there are, and hand it to all who want it."""

import logging
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing

from backtest.core.errors import EstimationError
from backtest.engine.forecasts.fitting import Fits, make_fits
from backtest.engine.forecasts.members import Member
from backtest.engine.forecasts.windows import window_makers
from backtest.engine.job import Job, Place
from backtest.engine.settings import Execution
from backtest.engine.work.budget import affordable_cores
from backtest.engine.work.keys import ForecastKeys
from backtest.engine.work.planning import plan, uses_threads
from backtest.engine.work.purity import check_pure
from backtest.engine.work.tasks import Done, Order, Task, run_task
from backtest.engine.work.track_record import TrackRecord
from backtest.engine.work.walk import Walk
from backtest.execution.checkpoint import Checkpoint
from backtest.execution.pool import core_count, execute, one_thread
from backtest.execution.progress import duration, progress_bar

log = logging.getLogger("backtest")

_WORTH_SAYING_SECONDS = 5
_CENTRAL_CELLS = 5e7  # of returns, in one batch for the GPU


def trains_centrally(job: Job) -> bool:
    """A GPU is fed by one process, in large batches, while the cores do the rest."""
    return job.settings.device != "cpu"


def walk_forward(walks: list[Walk], checkpoint: Checkpoint, execution: Execution, progress: bool) -> None:
    """Finish the walks. Their jobs must differ only in what they do with a forecast."""
    dispatcher = Dispatcher([walk.job for walk in walks], checkpoint, execution, progress)
    track_record = dispatcher.track_record
    unfinished = [walk.resume(dispatcher.keys) for walk in walks]
    total = sum(len(walk.job.places) for walk in walks)
    reused = total - sum(map(len, unfinished))
    if reused:
        log.info(f"Reused {reused:,} of {total:,} portfolios from finished work.")
    orders = dispatcher.orders_for(unfinished)
    with one_thread():
        for walk in walks:
            walk.receive({}, track_record)
    with closing(dispatcher.run(orders)) as results:
        for done in results:
            for walk, decisions in zip(walks, done.decisions, strict=True):
                walk.receive(decisions, track_record)
            track_record.release()
            if not any(walk.ledgers for walk in walks):
                break
    for failure in track_record.first_failures():
        log.info(f"A member is left out wherever it fails. {failure}")


class Dispatcher:
    """Runs the tasks of some jobs that share their forecasts. It saves fits and members, and keeps the track record."""

    def __init__(self, jobs: list[Job], checkpoint: Checkpoint, execution: Execution, progress: bool) -> None:
        assert len({_universes(job) for job in jobs}) == 1, "an option does not declare that it affects the universe"
        self._jobs = jobs
        self._forecasting = jobs[0].forecasting
        self._checkpoint = checkpoint
        self._scheduler = execution.scheduler
        self._progress = progress
        self._cores = affordable_cores(jobs[0], core_count(execution.jobs), beside=jobs[1:])
        self.keys = ForecastKeys(self._forecasting) if checkpoint.is_kept else None
        self.track_record = TrackRecord(jobs[0])

    def orders_for(self, unfinished: list[list[Place]], with_matrices: bool = False) -> list[Order]:
        """The forecasts behind each job's unfinished places, less the members' that are saved."""
        orders: dict[Place, Order] = {}
        for number, (job, places) in enumerate(zip(self._jobs, unfinished, strict=True)):
            combined = []
            for place in places:
                if job.strategy_at(place).is_combination:
                    combined.append(place)
                else:
                    [source] = job.sources_of(place)
                    orders.setdefault(source, Order(source)).portfolios.append((number, place))
            self.track_record.ask_for(combined, with_matrices or job.needs_matrices)
        saved = self._saved_members()
        self.track_record.receive(saved)
        for source, with_matrix in self.track_record.wanted.items():
            if source not in saved:
                order = orders.setdefault(source, Order(source))
                order.is_member = True
                order.with_matrix = with_matrix
        return list(orders.values())

    def run(self, orders: list[Order]) -> Generator[Done, None, None]:
        """Each task's results as it finishes. By then its members are in the track record."""
        with one_thread():
            check_pure(self._forecasting, [order.place for order in orders])
        planned = plan(self._jobs, orders, self._cores)
        timer = _Timer(self._forecasting, planned, self._cores)
        threads = uses_threads(self._forecasting, self._cores)
        results = execute(run_task, self._jobs, self._tasks(planned), self._cores, self._scheduler, threads=threads)
        with progress_bar("Backtest", len(orders), self._progress) as advance, closing(results):
            for index, done in results:
                self._save(done.fits, done.members)
                self.track_record.receive(done.members)
                yield done
                if self._progress and not self._scheduler:
                    timer.record(planned[index], done.seconds)
                advance(len(planned[index]))

    def _tasks(self, planned: list[list[Order]]) -> Iterator[Task]:
        is_central = trains_centrally(self._forecasting) and not self._scheduler
        ahead: Fits = {}
        for index, orders in enumerate(planned):
            fitted = self._fitted(orders)
            if not is_central:
                yield Task(orders, self._saved_fits(fitted))
                continue
            if any(place not in ahead for place in fitted):
                ahead = self._fit_ahead(planned[index:])
            yield Task(orders, {place: ahead[place] for place in fitted})

    def _fitted(self, orders: list[Order]) -> list[Place]:
        return [order.place for order in orders if self._forecasting.strategy_at(order.place).fit]

    def _fit_ahead(self, coming: list[list[Order]]) -> Fits:
        """The fits of as many of the coming tasks as make one batch."""
        job = self._forecasting
        places = []
        cells = 0
        for orders in coming:
            for place in self._fitted(orders):
                places.append(place)
                cells += (place.book.top or job.universe.largest) * job.timing.window_specs[place.book.strategy].periods
            if cells >= _CENTRAL_CELLS:
                break
        saved = self._saved_fits(places)
        new = make_fits(job, window_makers(job, places), [place for place in places if place not in saved])
        self._save(new, {})
        return saved | new

    def _saved_fits(self, places: list[Place]) -> Fits:
        if not self.keys or not places:
            return {}
        keys = {place: self.keys.fits[place] for place in places}
        pieces = self._checkpoint.get_many(keys.values())
        return {place: pieces[key] for place, key in keys.items() if key in pieces}

    def _saved_members(self) -> dict[Place, Member]:
        if not self.keys:
            return {}
        places = [place for place, with_matrix in self.track_record.wanted.items() if not with_matrix]
        keys = {place: self.keys.member(place) for place in places}
        pieces = self._checkpoint.get_many(keys.values())
        return {place: Member.from_piece(pieces[key]) for place, key in keys.items() if key in pieces}

    def _save(self, fits: Fits, members: dict[Place, Member | EstimationError]) -> None:
        """A failure is not saved, and so is tried again."""
        if not self.keys:
            return
        pieces = {self.keys.fits[place]: fit for place, fit in fits.items() if not isinstance(fit, EstimationError)}
        pieces |= {self.keys.member(place): one.to_piece() for place, one in members.items() if isinstance(one, Member)}
        self._checkpoint.put(pieces)


def _universes(job: Job) -> tuple[tuple[int, bytes], ...]:
    return tuple((formation.stop.day, formation.assets.tobytes()) for formation in job.universe.formations)


class _Timer:
    """Announces slow strategies once two of their tasks are done, since the first also imports and compiles."""

    def __init__(self, job: Job, planned: list[list[Order]], cores: int) -> None:
        self._job = job
        self._cores = cores
        self._counts: dict[str, int] = defaultdict(int)
        self._rates: dict[str, list[float]] = defaultdict(list)
        for orders in planned:
            self._counts[self._labels(orders)] += len(orders)

    def _labels(self, orders: list[Order]) -> str:
        strategies = sorted({order.place.book.strategy for order in orders})
        return ", ".join(self._job.strategies[index].label for index in strategies)

    def record(self, orders: list[Order], seconds: float) -> None:
        labels = self._labels(orders)
        self._rates[labels].append(seconds / len(orders))
        expected = min(self._rates[labels]) * self._counts[labels] / self._cores
        if len(self._rates[labels]) == 2 and expected > _WORTH_SAYING_SECONDS:
            log.info(f"{labels}: expected to take about {duration(expected)}.")
