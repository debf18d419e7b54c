import importlib
import os
import resource
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

import backtest
from backtest.core.errors import OutputError, SettingsError
from backtest.execution import checkpoint
from tests.helpers import start, wait_until

# Logs each call, and holds the years from 2004 on for as long as a file named `gate` exists.
PLUGIN = """
import os, time, numpy as np
from pathlib import Path
from backtest import estimator
from helper import SHARE

FOLDER = os.path.dirname(__file__)

@estimator("logged")
def logged(window, ridge=0.01):
    with open(f"{FOLDER}/calls", "a") as calls:
        print(window.date, os.getpid(), file=calls)
    while window.date > "2004" and Path(FOLDER, "gate").exists():
        time.sleep(0.02)
    return SHARE * np.cov(window.returns.T) + ridge * np.eye(len(window.assets))
"""
PURITY_CALLS = 3


class Job:
    def __init__(self, folder, store):
        self.folder, self.store, self.out = folder, store, folder / "run"
        self.plugin, self.gate = folder / "plugin.py", folder / "gate"
        self.plugin.write_text(PLUGIN)
        (folder / "helper.py").write_text("SHARE = 1")

    def calls(self, forget=False):
        log = self.folder / "calls"
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        if forget:
            log.unlink(missing_ok=True)
        return lines

    def waiting(self):
        return {int(line[1]) for line in self.calls() if len(line) == 2 and line[0] > "2004"}

    def start(self, *more, **options):
        return start(
            "run",
            self.store,
            "-s",
            "logged,lw",
            "--window",
            60,
            "--plugin",
            self.plugin,
            "--out",
            self.out,
            "--no-figure",
            *more,
            **options,
        )

    def run(self, strategies="logged,lw", data=None, **options):
        defaults = {"window": 60, "jobs": 1, "out": self.out, "overwrite": True, "figure": False}
        return backtest.run(data or self.store, strategies, plugins=[self.plugin], **defaults | options)

    def assert_saved_result_is_right(self, **options):
        saved, fresh = backtest.Result.open(self.out), self.run(out=None, **options)
        pd.testing.assert_frame_equal(saved.returns, fresh.returns, check_exact=True)
        pd.testing.assert_frame_equal(saved.weights, fresh.weights, check_exact=True)


@pytest.fixture
def job(tmp_path, store):
    return Job(tmp_path, store)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("interruption", "cost_aware"), [(signal.SIGINT, False), (signal.SIGKILL, False), (signal.SIGKILL, True)]
)
def test_an_interrupted_run_resumes_to_the_same_result(job, interruption, cost_aware):
    arguments = ["--jobs", 2, *["--cost-aware"] * cost_aware]
    job.gate.touch()
    process = job.start(*arguments, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler))
    wait_until(lambda: len(job.waiting()) == 2)
    with pytest.raises(OutputError, match="Another process"):
        job.run()
    process.send_signal(interruption)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode != 0
    wait_until(lambda: all(map(has_ended, job.waiting())))
    assert [file.name for file in job.out.iterdir()] == [".work"]

    job.gate.unlink()
    job.calls(forget=True)
    process = job.start(*arguments)
    assert "Reused" in process.communicate(timeout=60)[1]
    assert len(job.calls()) < 80
    job.assert_saved_result_is_right(cost_aware=cost_aware)


def test_a_full_disk_is_reported_and_loses_nothing(job):
    process = job.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)))
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert "Cannot write to" in said
    assert "Traceback" not in said
    assert "Reused" in job.start().communicate(timeout=60)[1]
    job.assert_saved_result_is_right()


def test_only_new_work_is_computed(job):
    job.run("logged")
    assert len(job.calls(forget=True)) == 91 + PURITY_CALLS
    job.run("lw,logged", cost_bps=10)
    assert not job.calls()
    job.assert_saved_result_is_right(strategies="lw,logged", cost_bps=10)

    job.calls(forget=True)
    for strategies, reps in (("logged", 3), ("logged,lw", 5)):
        backtest.simulate(
            strategies, assets=4, reps=reps, plugins=[job.plugin], out=job.folder / "simulation", overwrite=True, jobs=1
        )
    assert len(job.calls()) == 5 + 2 * PURITY_CALLS


@pytest.mark.parametrize("change", ["data", "window", "seed", "limits", "parameter", "plugin", "helper", "package"])
def test_stale_work_is_never_reused(job, monkeypatch, change):
    job.run(start="2006-02")
    job.calls(forget=True)
    if change in ("plugin", "helper"):
        (job.folder / f"{change}.py").write_text(PLUGIN + "\n# edited" if change == "plugin" else "SHARE = 0.5")
    if change == "package":
        monkeypatch.setattr(checkpoint, "code_fingerprint", lambda: "another release")
    options = {
        "data": {"data": backtest.synthetic_market(30, 150, seed=4, start="1995-01")},
        "window": {"window": 61},
        "seed": {"seed": 1},
        "limits": {"long_only": True},
        "parameter": {"strategies": "logged:ridge=0.02"},
    }
    job.run(start="2006-02", **options.get(change, {}))
    assert len(job.calls()) == 18 + PURITY_CALLS


def test_the_number_of_workers_changes_nothing(market, monkeypatch):
    monkeypatch.setattr("backtest.execution.workers._HELP_AFTER_SECONDS", 0)
    one, three = (backtest.run(market, "sdnn-fm,rn-fm,ensemble", window=48, gross=1.3, jobs=jobs) for jobs in (1, 3))
    pd.testing.assert_frame_equal(one.weights, three.weights, check_exact=True)


def test_a_dead_worker_is_a_clear_error(job):
    job.gate.touch()
    process = job.start("--jobs", 2)
    wait_until(lambda: len(job.waiting()) == 2)
    os.kill((job.waiting() - {process.pid}).pop(), signal.SIGKILL)
    job.gate.unlink()
    assert "A worker process died" in process.communicate(timeout=60)[1]


@pytest.fixture
def cluster(free_port, tmp_path_factory):
    """A scheduler and two workers on loopback, in a folder of their own."""
    port, folder = free_port(), tmp_path_factory.mktemp("cluster")
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["dask_scheduler", "--port", str(port)],
        *[["dask_worker", address, "--nthreads", "1", "--no-nanny"]] * 2,
    ]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", f"distributed.cli.{name}", *rest, *local], cwd=folder, stderr=subprocess.DEVNULL
        )
        for name, *rest in commands
    ]
    yield address, processes[1:]
    for process in processes:
        process.kill()
        process.wait()


def test_a_cluster_survives_the_loss_of_a_worker(job, cluster):
    address, workers = cluster
    job.gate.touch()
    process = job.start("--scheduler", address)
    wait_until(lambda: job.waiting() == {worker.pid for worker in workers} or process.poll() is not None)
    workers[0].kill()
    job.gate.unlink()
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 0, said
    job.assert_saved_result_is_right()
    there, here = (
        backtest.simulate("lw,sfm-poet", assets=6, reps=5, jobs=1, scheduler=at).replications for at in (address, None)
    )
    pd.testing.assert_frame_equal(there, here, check_exact=True)


def test_a_missing_scheduler_is_a_clear_error(market, free_port, monkeypatch):
    monkeypatch.setattr("backtest.execution.cluster._TIMEOUT_SECONDS", 0.3)
    with pytest.raises(SettingsError, match="No Dask scheduler answers"):
        backtest.run(market, "ew", scheduler=f"tcp://127.0.0.1:{free_port()}")


def test_an_edited_module_is_not_reused_through_the_api(market, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sds = []
    for body in ("np.eye(5)", "np.cov(window.returns.T)"):
        (tmp_path / "edited.py").write_text(f"import numpy as np\ndef mine(window):\n    return {body}\n")
        mine = importlib.import_module("edited").mine
        sds.append(
            backtest.run(market, mine, top=5, out=tmp_path / "run", overwrite=True, figure=False).summary["sd"][0]
        )
        del sys.modules["edited"]
    assert sds[0] != sds[1]
