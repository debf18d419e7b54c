"""Run tasks on this machine or on a Dask cluster.

A task is `function(shared, argument)`. It is pure and runs with one BLAS thread, so its result does not
depend on where or when it runs.
"""

import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import cache
from queue import Empty, Full, Queue
from typing import Any

from threadpoolctl import ThreadpoolController

from backtest.core.errors import BacktestError, SettingsError

TaskFunction = Callable[[Any, Any], Any]
Results = Generator[tuple[int, Any], None, None]

_WORKER_ENVIRONMENT = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_WORKER_ENVIRONMENT["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # or loky takes importing torch for a leak
_HELP_AFTER_SECONDS = 0.3  # a shorter job ends before another process could start
_worker_shared: Any = None


def core_count(jobs: int | None) -> int:
    """The number of processes to use: `jobs`, or every core this process may run on."""
    if jobs is None:
        from loky import cpu_count

        return int(cpu_count())
    if not 1 <= jobs <= 1024:
        raise SettingsError(f"--jobs must be from 1 to 1024, not {jobs}.")
    return jobs


def one_thread() -> Any:
    """Limit BLAS to one thread, until the returned context exits."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@cache
def _thread_pools(_module_count: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so look again only after an import."""
    return ThreadpoolController()


def execute(
    function: TaskFunction, shared: Any, tasks: Sequence[Any], jobs: int, scheduler: str | None = None
) -> Results:
    """Yield (index of the task, result) in order of completion. `shared` goes to each worker once."""
    if scheduler and tasks:
        from backtest.execution.cluster import execute_on_cluster

        yield from execute_on_cluster(function, shared, tasks, scheduler)
        return
    waiting = deque(enumerate(tasks))
    finished: Queue[tuple[int, Any] | BaseException] = Queue(maxsize=4 * jobs)
    delays = [_HELP_AFTER_SECONDS * (1 + rank / 8) for rank in range(min(jobs, len(tasks)) - 1)]
    helpers = [_Helper(function, shared, waiting, finished, delay) for delay in delays]
    try:
        for helper in helpers:
            helper.start()
        with one_thread():
            for _ in tasks:
                yield _next_result(function, shared, waiting, finished)
    finally:
        for helper in helpers:
            helper.stop()


def _next_result(
    function: TaskFunction, shared: Any, waiting: deque[tuple[int, Any]], finished: Queue[Any]
) -> tuple[int, Any]:
    """A helper's result if one is ready. Otherwise this process does a task itself."""
    try:
        outcome = finished.get_nowait()
    except Empty:
        try:
            index, task = waiting.popleft()
        except IndexError:
            outcome = finished.get()
        else:
            return index, function(shared, task)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


class _Helper(threading.Thread):
    """After a delay, starts one worker process and feeds it tasks. So a short job starts few."""

    def __init__(
        self, function: TaskFunction, shared: Any, waiting: deque[tuple[int, Any]], finished: Queue[Any], delay: float
    ) -> None:
        super().__init__(daemon=True)
        self._delay = delay
        self._function, self._shared, self._waiting, self._finished = function, shared, waiting, finished
        self._stopping = threading.Event()
        self._starting = threading.Lock()
        self._executor: Any = None

    def run(self) -> None:
        if self._stopping.wait(self._delay):
            return
        import cloudpickle
        from loky import BrokenProcessPool, ProcessPoolExecutor

        try:
            with self._starting:
                if self._stopping.is_set() or not self._waiting:
                    return
                payload = cloudpickle.dumps(self._shared)
                self._executor = ProcessPoolExecutor(
                    1, initializer=_start_worker, initargs=(payload,), env=_WORKER_ENVIRONMENT
                )
                started = self._executor.submit(int)  # no task waits behind a worker's start-up
            started.result()
            while not self._stopping.is_set():
                try:
                    index, task = self._waiting.popleft()
                except IndexError:
                    return
                self._deliver((index, self._executor.submit(_work, self._function, task).result()))
        except BrokenProcessPool:
            advice = "Repeat the command with fewer --jobs to resume."
            self._deliver(BacktestError(f"A worker process died, perhaps for lack of memory. {advice}"))
        except BaseException as error:
            self._deliver(error)

    def _deliver(self, outcome: Any) -> None:
        while not self._stopping.is_set():
            with suppress(Full):
                return self._finished.put(outcome, timeout=0.05)

    def stop(self) -> None:
        self._stopping.set()
        with self._starting:
            if self._executor is not None:
                self._executor.shutdown(wait=True, kill_workers=True)


def _start_worker(payload: bytes) -> None:
    global _worker_shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(os.getppid(),), daemon=True).start()
    _worker_shared = pickle.loads(payload)


def _exit_with(parent: int) -> None:
    """After `kill -9` nobody tells a worker to stop."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(function: TaskFunction, task: Any) -> Any:
    return function(_worker_shared, task)
