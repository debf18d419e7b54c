"""Train many replications at once in this process, which owns the GPU, while the cores score others."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, groupby

from backtest.simulation.tasks import DESIGN, Experiment, FitKey, SimulationTask, fit_key, fit_windows, window_of

_BATCH_RETURNS = 5_000_000  # some 40,000 assets at n = 120
BATCH_BYTES = 100 * _BATCH_RETURNS  # two batches of draws, and their fits


def fitted_ahead(experiment: Experiment, tasks: list[SimulationTask], device: str) -> Iterator[SimulationTask]:
    """The same work, as tasks that need no per-asset fit and tasks that bring theirs."""
    batches = _batches(tasks)
    with ThreadPoolExecutor(1) as owner:
        trainings = (owner.submit(_with_fits, experiment, batch, device) for batch in batches)
        coming = next(trainings, None)
        for batch in batches:
            assert coming is not None
            yield from _parts(experiment, batch, with_fit=False)
            trained = coming.result()
            coming = next(trainings, None)
            yield from trained


def _batches(tasks: list[SimulationTask]) -> list[list[SimulationTask]]:
    """Networks train together only if their inputs have one shape, so such tasks go side by side."""
    ordered = sorted(tasks, key=lambda task: (task.cell.n, task.cell.factors))
    totals = accumulate(task.cell.n * task.cell.assets for task in ordered)
    groups = groupby(zip(totals, ordered, strict=True), lambda pair: pair[0] // _BATCH_RETURNS)
    return [[task for _, task in group] for _, group in groups]


def _parts(experiment: Experiment, tasks: list[SimulationTask], with_fit: bool) -> Iterator[SimulationTask]:
    has_fit = {DESIGN: False} | {index: one.fit is not None for index, one in enumerate(experiment.strategies)}
    for task in tasks:
        wanted = tuple(index for index in task.wanted if has_fit[index] == with_fit)
        if wanted:
            yield replace(task, wanted=wanted, fits={})


def _with_fits(experiment: Experiment, batch: list[SimulationTask], device: str) -> list[SimulationTask]:
    tasks = list(_parts(experiment, batch, with_fit=True))
    windows = [window_of(experiment.draw(task.cell, task.replication))[0] for task in tasks]
    keys: list[FitKey] = [fit_key(strategy) for strategy in experiment.strategies]
    for key, strategy in dict(zip(keys, experiment.strategies, strict=True)).items():
        needing = [at for at, task in enumerate(tasks) if any(keys[index] == key for index in task.wanted)]
        if not needing:
            continue
        fits = fit_windows(strategy, [windows[at] for at in needing], device)
        for at, fitted in zip(needing, fits, strict=True):
            tasks[at].fits[key] = fitted
    return tasks
