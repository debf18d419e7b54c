"""Cut a job's unfinished places into tasks."""

from collections import defaultdict
from itertools import groupby

from backtest.core.time.calendar import year_of
from backtest.engine.forecasts.fitting import fit_identity
from backtest.engine.forecasts.windows import rolls
from backtest.engine.job import Job, Place

_TASKS_PER_JOB = 8  # so that the last to finish keeps no core waiting long
_MOST_DATES = 12
_MOST_FITTED_CELLS = 4e6
_MOST_PENDING_CELLS = 1e7  # of the matrices that a cost-aware task carries out
_THREADED_CELLS = 1e5  # in a window: with fewer, Python's own work outweighs the linear algebra
_MOST_THREADS = 4


def plan(job: Job, places: list[Place], jobs: int) -> list[list[Place]]:
    """In order of date. A task has strategies that share their fits, or else those that share a window."""
    kinds = [
        fit_identity(job, number) if one.fit else job.timing.window_specs[number]
        for number, one in enumerate(job.strategies)
    ]
    blocks = _blocks(job, sorted({formation for formation, _ in places}), jobs, len(set(kinds)))
    tasks: dict[tuple[int, int], list[Place]] = defaultdict(list)
    numbers = [kinds.index(kind) for kind in kinds]
    for formation, book in places:
        tasks[blocks[formation], numbers[book.strategy]].append((formation, book))
    return [sorted(tasks[key], key=lambda place: (place[0], place[1].top or 0)) for key in sorted(tasks)]


def pending_cells(job: Job) -> int:
    """Of the matrices that one date's cost-aware decisions keep."""
    return len(job.strategies) * sum((top or job.universe.largest) ** 2 for top in job.settings.sizes)


def most_dates(job: Job) -> int:
    """That one task may have, for the sake of memory."""
    assets, most = job.universe.largest, _MOST_DATES
    if job.rule.trade_penalty:
        most = min(most, int(_MOST_PENDING_CELLS / pending_cells(job)))
    for strategy, window_spec in zip(job.strategies, job.timing.window_specs, strict=True):
        if strategy.fit:
            most = min(most, int(_MOST_FITTED_CELLS / (assets * window_spec.periods)))
    return max(most, 1)


def _blocks(job: Job, formations: list[int], jobs: int, kinds: int) -> dict[int, int]:
    """The number of each formation's block."""
    size = most_dates(job)
    is_chained = not (job.rule.is_plain or job.rule.trade_penalty) or any(
        rolls(job, window_spec) for window_spec in job.timing.window_specs
    )
    if not is_chained:
        size = max(1, min(size, len(formations) * kinds // (_TASKS_PER_JOB * jobs))) if jobs > 1 else size
        return {formation: at // size for at, formation in enumerate(formations)}
    # Starting from the date before moves last digits. So these blocks follow the calendar, and not the cores.
    blocks: dict[int, int] = {}
    for _, year in groupby(formations, lambda formation: year_of(job.universe.formations[formation].stop.day)):
        first = len(blocks)
        blocks |= {formation: first + at // size for at, formation in enumerate(year)}
    return blocks


def uses_threads(job: Job, jobs: int) -> bool:
    """Threads start at once, but run side by side only inside long calls to compiled code."""
    if not all(one.estimator.is_built_in for one in job.strategies):
        return False
    if any("device" in one.inputs for one in job.strategies):
        return job.settings.device != "cpu"  # one process owns the GPU
    if any(one.fit for one in job.strategies):
        return False
    cells = job.universe.largest * max(window_spec.periods for window_spec in job.timing.window_specs)
    return jobs <= _MOST_THREADS and cells >= _THREADED_CELLS and cells * len(job.books) >= 2 * _THREADED_CELLS
