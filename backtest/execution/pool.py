"""Run tasks on this machine or on a Dask cluster."""

from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import Any

from backtest.core.errors import SettingsError
from backtest.execution.tasks import Numbered, Results, TaskFunction, one_thread
from backtest.execution.workers import execute_on_processes

__all__ = ["core_count", "execute", "one_thread"]

_MOST_JOBS = 1024
_TASKS_PER_THREAD = 4  # drawn ahead, so that no thread waits for the caller


def core_count(jobs: int | None) -> int:
    """The number of processes to use: `jobs`, or every core this process may run on."""
    if jobs is None:
        from loky import cpu_count

        return int(cpu_count())
    if not 1 <= jobs <= _MOST_JOBS:
        raise SettingsError(f"--jobs must be from 1 to {_MOST_JOBS}, not {jobs}.")
    return jobs


def execute(
    function: TaskFunction,
    shared: Any,
    tasks: Iterable[Any],
    jobs: int,
    scheduler: str | None = None,
    threads: bool = False,
) -> Results:
    """Yield (index of the task, result) in order of completion.

    Tasks are drawn in the calling thread, at most a few for each job ahead of the results. `shared` goes to
    each worker once. It is pickled while tasks run, so they must not change what its pickle holds.
    With `threads`, tasks run on `jobs` threads of this process, which suits short work that releases the GIL.
    """
    numbered = enumerate(tasks)
    with one_thread():
        if scheduler:
            yield from _on_cluster(function, shared, numbered, scheduler)
        elif jobs == 1:
            yield from ((index, function(shared, task)) for index, task in numbered)
        elif threads:
            yield from _on_threads(function, shared, numbered, jobs)
        else:
            yield from execute_on_processes(function, shared, numbered, jobs)


def _on_cluster(function: TaskFunction, shared: Any, tasks: Numbered, address: str) -> Results:
    first = next(tasks, None)
    if first is None:  # finished work needs no cluster
        return
    from backtest.execution.cluster import execute_on_cluster

    yield from execute_on_cluster(function, shared, chain([first], tasks), address)


def _on_threads(function: TaskFunction, shared: Any, tasks: Numbered, jobs: int) -> Results:
    executor = ThreadPoolExecutor(jobs, initializer=one_thread, initargs=("openmp",))  # its limit is per thread
    running: dict[Future[Any], int] = {}
    try:
        while True:
            for index, task in islice(tasks, _TASKS_PER_THREAD * jobs - len(running)):
                running[executor.submit(function, shared, task)] = index
            if not running:
                return
            done = wait(running, return_when=FIRST_COMPLETED).done
            first = min(done, key=running.__getitem__)
            yield running.pop(first), first.result()
    finally:
        executor.shutdown(cancel_futures=True)
