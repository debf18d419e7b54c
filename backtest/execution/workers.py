"""Run tasks in worker processes on this machine.

loky alone would leave the calling process idle while workers start, and would send them the data one after another.
Here the caller starts on the tasks at once, and workers start together, only if the job lasts. On two cores and real
data that takes monthly `lw` from 0.57 s to 0.07 s, and `poet,rn-fm` from 1.29 s to 0.94 s.
"""

import os
import pickle
import signal
import threading
import time
from collections import deque
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from queue import SimpleQueue
from typing import Any

from backtest.core.errors import BacktestError
from backtest.execution.tasks import Numbered, Results, TaskFunction

_HELP_AFTER_SECONDS = 0.3  # a shorter job ends before another process could start
_TASKS_PER_JOB = 8  # drawn ahead, so that workers have tasks while this process is busy
_FEW_JOBS = 4  # up to here this process is one of the jobs. More workers need it free to feed them
_WATCH_SECONDS = 0.5  # between a worker's looks at whether its parent lives
_ENVIRONMENT = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_ENVIRONMENT["VECLIB_MAXIMUM_THREADS"] = "1"  # Apple's Accelerate ignores threadpoolctl
_ENVIRONMENT["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # or loky takes importing torch for a leak

_worker_shared: Any = None


def execute_on_processes(function: TaskFunction, shared: Any, tasks: Numbered, jobs: int) -> Results:
    """This process starts on the tasks at once, and workers join in if the job lasts."""
    room = _TASKS_PER_JOB * jobs
    unfinished = 0
    with closing(_Workers(function, shared, jobs)) as workers:
        while True:
            for task in islice(tasks, room - unfinished):
                workers.offer(task)
                unfinished += 1
            workers.has_all_tasks = unfinished < room
            if not unfinished:
                return
            own = workers.take_back()
            if own:
                index, argument = own
                yield index, function(shared, argument)
            else:
                yield workers.next_result()
            unfinished -= 1


class _Workers:
    """One executor, which helps itself to the tasks on offer, also while this process is busy with one.

    Three threads meet here: the caller's, a timer's that starts the executor, and the executor's that reports results.
    """

    def __init__(self, function: TaskFunction, shared: Any, jobs: int) -> None:
        self.has_all_tasks = False
        self._function = function
        self._shared = shared
        self._jobs = jobs
        self._size = jobs - 1 if jobs <= _FEW_JOBS else jobs
        self._offered: deque[tuple[int, Any]] = deque()
        self._finished: SimpleQueue[tuple[int, Future[Any]] | BaseException] = SimpleQueue()
        self._starter = threading.Timer(_HELP_AFTER_SECONDS, self._start)
        self._starter.daemon = True
        self._starting = threading.Lock()  # so that no executor starts after `close`
        self._lock = threading.RLock()  # over the offered and submitted tasks
        self._executor: Any = None
        self._submitted = 0
        self._is_ready = False
        self._is_closed = False
        self._caller_computes = False

    def offer(self, task: tuple[int, Any]) -> None:
        """The second task sets the timer that starts the workers."""
        self._offered.append(task)
        if len(self._offered) > 1 and self._starter.ident is None:
            self._starter.start()
        self._feed()

    def take_back(self) -> tuple[int, Any] | None:
        """A task for this process, if it is one of the jobs and has no result to collect."""
        with self._lock:
            may_compute = not self._is_ready or self._size < self._jobs
            self._caller_computes = may_compute and bool(self._offered) and self._finished.empty()
            if self._caller_computes:
                return self._offered.popleft()
        self._feed()
        return None

    def next_result(self) -> tuple[int, Any]:
        """Wait for a worker's result, with its task's index."""
        outcome = self._finished.get()
        try:
            if isinstance(outcome, BaseException):
                raise outcome
            index, future = outcome
            return index, future.result()
        except BrokenExecutor:
            advice = "Repeat the command with fewer --jobs to resume."
            raise BacktestError(f"A worker process died, perhaps for lack of memory. {advice}") from None

    def close(self) -> None:
        self._starter.cancel()
        with self._starting, self._lock:
            self._is_closed = True
        if self._executor is not None:
            self._executor.shutdown(wait=True, kill_workers=True)

    def _start(self) -> None:
        try:
            self._spawn()
        except BrokenPipeError:
            pass  # the workers were stopped, or the executor reports their death
        except Exception as error:
            self._finished.put(error)

    def _spawn(self) -> None:
        """The executor would send its initializer's arguments to one worker before it starts the next.

        So `shared` follows through a pipe of its own, and the workers start together.
        """
        import cloudpickle
        from loky import ProcessPoolExecutor
        from loky.backend import get_context

        payload = cloudpickle.dumps(self._shared)
        context = get_context()
        reader, writer = context.Pipe(duplex=False)
        with writer:
            with reader, self._starting:
                if self.has_all_tasks:
                    self._size = min(self._size, len(self._offered))
                if self._is_closed or not self._size:
                    return
                self._executor = ProcessPoolExecutor(
                    self._size,
                    initializer=_start_worker,
                    initargs=(os.getpid(), reader, context.Lock()),
                    env=_ENVIRONMENT,
                )
                self._executor.submit(int).add_done_callback(self._on_ready)  # no task waits for a start-up
            for _ in range(self._size):
                writer.send_bytes(payload)

    def _on_ready(self, probe: Future[Any]) -> None:
        error = probe.exception()
        if error:
            self._finished.put(error)
        else:
            self._is_ready = True
            self._feed()

    def _on_done(self, index: int, future: Future[Any]) -> None:
        self._finished.put((index, future))
        if future.exception() is None:  # a failure ends the job, and a broken executor takes no more
            with self._lock:
                self._submitted -= 1
            self._feed()

    def _feed(self) -> None:
        with self._lock:
            while self._is_ready and not self._is_closed and self._offered and self._submitted < self._capacity():
                index, task = self._offered.popleft()
                self._submitted += 1
                try:
                    self._executor.submit(_work, self._function, task).add_done_callback(partial(self._on_done, index))
                except BrokenExecutor as error:
                    self._finished.put(error)

    def _capacity(self) -> int:
        """How many tasks the workers may hold at once."""
        if self._size == self._jobs and self._caller_computes:
            return self._jobs - 1
        # A task in reserve hides the round trip. The last ones go to whoever is free first.
        return 2 * self._size if len(self._offered) > self._jobs else self._size


def _start_worker(parent: int, reader: Any, turn: Any) -> None:
    global _worker_shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    try:
        with turn, reader:
            payload = reader.recv_bytes()
    except (EOFError, OSError):  # the parent was killed
        os._exit(1)
    _worker_shared = pickle.loads(payload)


def _exit_with(parent: int) -> None:
    """After `kill -9` nobody tells a worker to stop. On Windows an orphan keeps its parent's id, so ask psutil."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    os._exit(1)


def _work(function: TaskFunction, task: Any) -> Any:
    return function(_worker_shared, task)
