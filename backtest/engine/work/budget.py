"""Whether a job fits in memory, and on how many cores."""

from collections.abc import Sequence

from backtest.engine.job import Job
from backtest.engine.work.planning import carried_cells, most_dates
from backtest.execution.memory import jobs_that_fit

_FLOAT_BYTES = 8
_PYTHON_BYTES = 150e6  # a process with NumPy and SciPy loaded
_TORCH_BYTES = 500e6
_DENSE_MATRICES = 8  # (J, J) arrays that an estimator or the solver holds at once
_WINDOW_COPIES = 12  # (n, J) arrays likewise: a rough allowance for screening, centring and fitting
_PENDING_TASKS = 8  # for each core, as many as the workers draw ahead
_BYTES_PER_WEIGHT = 50  # in the ledger and the result's table


def affordable_cores(job: Job, cores: int, beside: Sequence[Job] = ()) -> int:
    """At most `cores`. A job that does not fit on one is refused. Those `beside` it share its forecasts."""
    jobs = [job, *beside]
    assets = job.universe.largest
    strategies = job.forecasting.strategies
    is_low_rank = all(one.estimator.low_rank for one in strategies) and not any(one.needs_matrices for one in jobs)
    cells = 0 if is_low_rank else _DENSE_MATRICES * assets**2
    cells += _PENDING_TASKS * most_dates(jobs) * carried_cells(jobs)
    cells += _WINDOW_COPIES * assets * _longest_window(job.forecasting)
    uses_torch = any(one.fit or "device" in one.inputs for one in strategies)
    libraries = _PYTHON_BYTES + (_TORCH_BYTES if uses_torch else 0)
    each = libraries + sum(one.market.nbytes for one in jobs) + _FLOAT_BYTES * cells
    held = sum(min(book.top or assets, assets) for one in jobs for book in one.books)
    results = _BYTES_PER_WEIGHT * held * len(job.universe.stops)
    return jobs_that_fit(cores, each, results, f"Hold fewer than {assets:,} assets, with --top.")


def _longest_window(job: Job) -> int:
    """The most rows of returns that a strategy reads at once."""
    calendars = job.timing.calendars
    lengths = []
    for number, (strategy, window_spec) in enumerate(zip(job.strategies, job.timing.window_specs, strict=True)):
        calendar = calendars[window_spec.frequency]
        rows = len(calendar) if window_spec.expands else window_spec.periods
        lengths.append(rows)
        if strategy.reads_history:
            reach = strategy.estimator.history
            years = max(rows / calendar.per_year, reach.years if reach else 0)
            for read in (calendars[frequency] for frequency in job.frequencies_read(number)):
                lengths.append(min(round(years * read.per_year), len(read)))
    return max(lengths)
