"""Cut the forecasts that are still to be made into tasks."""

from collections import defaultdict
from itertools import groupby

from backtest.core.time.calendar import year_of
from backtest.engine.forecasts.fitting import fit_identity
from backtest.engine.forecasts.windows import rolls
from backtest.engine.job import Job
from backtest.engine.work.tasks import Order

_TASKS_PER_CORE = 8  # so that the last to finish keeps no core waiting long
_MOST_DATES = 12  # in a task, whose results are saved only when it ends
_MOST_FITTED_CELLS = 4e6  # of the returns that a task fits at once: 32 MB
_MOST_CARRIED_CELLS = 1e7  # of the matrices that a task sends back
_THREADED_CELLS = 1e5  # in a window: with fewer, Python's own work outweighs the linear algebra
_MOST_THREADS = 4  # with more cores, processes are used, since threads queue for the GIL


def plan(jobs: list[Job], orders: list[Order], cores: int) -> list[list[Order]]:
    """In order of date. A task has strategies that share their fits, or else those that share a window."""
    forecasting = jobs[0].forecasting
    kinds = [
        fit_identity(forecasting, number) if one.fit else forecasting.timing.window_specs[number]
        for number, one in enumerate(forecasting.strategies)
    ]
    kind_numbers = [kinds.index(kind) for kind in kinds]
    blocks = _blocks(jobs, sorted({order.place.formation for order in orders}), cores, len(set(kinds)))
    tasks: dict[tuple[int, int], list[Order]] = defaultdict(list)
    for order in sorted(orders, key=_date_size_strategy):
        tasks[blocks[order.place.formation], kind_numbers[order.place.book.strategy]].append(order)
    return [tasks[key] for key in sorted(tasks)]


def _date_size_strategy(order: Order) -> tuple[int, int, int]:
    return order.place.formation, order.place.book.top or 0, order.place.book.strategy


def carried_cells(jobs: list[Job]) -> int:
    """Of the matrices that come back from one date: those of members, and of decisions that wait for the holdings."""
    first = jobs[0]
    matrices = sum(len(job.strategies) for job in jobs if job.rule.depends_on_path)
    if first.sources and any(job.needs_matrices for job in jobs):
        matrices += len(first.forecasting.strategies)
    return matrices * sum((top or first.universe.largest) ** 2 for top in first.settings.sizes)


def most_dates(jobs: list[Job]) -> int:
    """That one task may have, for the sake of memory."""
    forecasting = jobs[0].forecasting
    most = min(_MOST_DATES, int(_MOST_CARRIED_CELLS / max(carried_cells(jobs), 1)))
    for strategy, window_spec in zip(forecasting.strategies, forecasting.timing.window_specs, strict=True):
        if strategy.fit:
            most = min(most, int(_MOST_FITTED_CELLS / (forecasting.universe.largest * window_spec.periods)))
    return max(most, 1)


def _blocks(jobs: list[Job], formations: list[int], cores: int, kinds: int) -> dict[int, int]:
    """The number of each formation's block."""
    forecasting = jobs[0].forecasting
    size = most_dates(jobs)
    starts_warm = any(not job.rule.is_plain and not job.rule.depends_on_path for job in jobs)
    updates_moments = any(rolls(forecasting, window_spec) for window_spec in forecasting.timing.window_specs)
    if not starts_warm and not updates_moments:
        if cores > 1:
            size = max(1, min(size, len(formations) * kinds // (_TASKS_PER_CORE * cores)))
        return {formation: at // size for at, formation in enumerate(formations)}
    # Starting from the date before moves last digits. So these blocks follow the calendar, and not the cores.
    blocks: dict[int, int] = {}
    for _, year in groupby(formations, lambda formation: year_of(forecasting.universe.formations[formation].stop.day)):
        first = len(blocks)
        blocks |= {formation: first + at // size for at, formation in enumerate(year)}
    return blocks


def uses_threads(job: Job, cores: int) -> bool:
    """Threads start at once, but run side by side only inside long calls to compiled code."""
    if job.settings.device != "cpu" and any("device" in one.inputs for one in job.strategies):
        return True  # one process owns the GPU
    if any(one.fit or not one.estimator.is_built_in for one in job.strategies):
        return False
    cells = job.universe.largest * max(window_spec.periods for window_spec in job.timing.window_specs)
    is_long_enough = cells >= _THREADED_CELLS and cells * len(job.books) >= 2 * _THREADED_CELLS
    return cores <= _MOST_THREADS and is_long_enough
