"""Whether a job fits in memory, and on how many cores."""

from backtest.engine.job import Job
from backtest.engine.work.planning import most_dates, pending_cells
from backtest.execution.memory import jobs_that_fit

_FLOAT_BYTES = 8
_PYTHON_BYTES = 150e6
_TORCH_BYTES = 500e6
_DENSE_MATRICES = 8  # (J, J) arrays that an estimator or the solver holds at once
_WINDOW_COPIES = 12
_PENDING_TASKS = 8  # for each core
_BYTES_PER_WEIGHT = 50  # in the ledger and the result's table


def affordable_jobs(job: Job, jobs: int) -> int:
    """At most `jobs`. A job that does not fit on one core is refused."""
    assets, strategies = job.universe.largest, job.strategies
    is_low_rank = all(one.estimator.low_rank for one in strategies) and job.rule.is_plain and not job.settings.score
    cells = 0 if is_low_rank else _DENSE_MATRICES * assets**2
    if job.rule.trade_penalty:
        cells += _PENDING_TASKS * most_dates(job) * pending_cells(job)
    cells += _WINDOW_COPIES * assets * _longest_window(job)
    uses_torch = any(one.fit or "device" in one.inputs for one in strategies)
    each = _PYTHON_BYTES + (_TORCH_BYTES if uses_torch else 0) + job.market.nbytes + _FLOAT_BYTES * cells
    held = sum(min(top or assets, assets) for top in job.settings.sizes) * len(strategies)
    results = _BYTES_PER_WEIGHT * held * len(job.universe.stops)
    return jobs_that_fit(jobs, each, results, f"Hold fewer than {assets:,} assets, with --top.")


def _longest_window(job: Job) -> int:
    calendars, lengths = job.timing.calendars, []
    finest = max(calendars.values(), key=lambda calendar: calendar.per_year)
    for strategy, window_spec in zip(job.strategies, job.timing.window_specs, strict=True):
        calendar = calendars[window_spec.frequency]
        lengths.append(len(calendar) if window_spec.expands else window_spec.periods)
        if strategy.reads_history:
            reach = strategy.estimator.history
            years = max(lengths[-1] / calendar.per_year, reach.years if reach else 0)
            read = finest if strategy.reads_every_frequency else calendar
            lengths.append(min(round(years * read.per_year), len(read)))
    return max(lengths)
