import os
import threading
import time
from contextlib import closing
from itertools import count

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from backtest.core.errors import BacktestError
from backtest.execution import workers
from backtest.execution.pool import execute

WAYS = [{"jobs": 1}, {"jobs": 3}, {"jobs": 3, "threads": True}]


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(workers, "_HELP_AFTER_SECONDS", 0)


@pytest.mark.parametrize("way", WAYS)
def test_each_task_is_answered_once_under_its_index(way):
    results = list(execute(lambda shared, task: shared * task, 3, iter(range(10, 110)), **way))
    assert sorted(results) == [(index, 3 * (index + 10)) for index in range(100)]
    assert not list(execute(divmod, 1, [], **way))


@pytest.mark.parametrize("way", WAYS)
def test_tasks_are_drawn_lazily_in_the_calling_thread(way):
    drawn = []
    endless = (drawn.append(threading.current_thread()) for _ in count())
    with closing(execute(lambda shared, task: None, None, endless, **way)) as results:
        for received in range(1, 100):
            next(results)
            assert len(drawn) <= received + 8 * way["jobs"]
    assert set(drawn) == {threading.current_thread()}


@pytest.mark.parametrize("way", WAYS)
def test_tasks_get_one_blas_thread_and_the_caller_gets_its_own_back(way):
    def blas_threads(*_):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        before = blas_threads()
        assert dict(execute(blas_threads, None, range(2), **way)) == {0: {1}, 1: {1}}
        assert blas_threads() == before


def test_threads_run_side_by_side_and_pass_on_errors():
    meeting = threading.Barrier(3, timeout=30)
    assert {place for _, place in execute(lambda *_: meeting.wait(), None, range(3), 3, threads=True)} == {0, 1, 2}
    with pytest.raises(ZeroDivisionError):
        list(execute(divmod, 1, [1, 0, 1], 2, threads=True))


def test_a_short_job_starts_no_process(monkeypatch):
    monkeypatch.setattr(workers, "_HELP_AFTER_SECONDS", 60)
    assert {pid for _, pid in execute(lambda *_: os.getpid(), None, range(200), 8)} == {os.getpid()}


def test_a_scheduler_is_not_called_without_tasks():
    assert not list(execute(divmod, 1, iter([]), 1, scheduler="no address"))


@pytest.mark.parametrize("few", [4, 1], ids=["this process is a job", "this process only feeds"])
def test_workers_get_the_data_once_and_never_outnumber_the_jobs(eager, monkeypatch, few):
    def work(shared, task):
        started = time.monotonic()
        time.sleep(0.02)
        return os.getpid(), id(shared), len(shared), started, time.monotonic()

    monkeypatch.setattr(workers, "_FEW_JOBS", few)
    rows, expected = [], 1 + (1 if few == 4 else 2)
    with closing(execute(work, bytes(3_000_000), count(), 2)) as results:
        while len({row[0] for row in rows[:-20]}) < expected and len(rows) < 3000:
            rows.append(next(results)[1])
    pids, _, sizes, starts, ends = map(np.array, zip(*rows, strict=True))
    assert len(set(pids)) == len({row[:2] for row in rows}) == expected
    assert set(sizes) == {3_000_000}
    assert ((starts[:, None] <= starts) & (starts < ends[:, None])).sum(axis=0).max() == 2


@pytest.mark.parametrize(
    ("fault", "error", "text"),
    [(lambda: 1 / 0, ZeroDivisionError, "division"), (lambda: os._exit(1), BacktestError, "worker process died")],
)
def test_a_fault_in_a_worker_reaches_the_caller(eager, fault, error, text):
    def work(parent, task):
        return time.sleep(0.02) if os.getpid() == parent else fault()

    with pytest.raises(error, match=text):
        list(execute(work, os.getpid(), range(3000), 2))
