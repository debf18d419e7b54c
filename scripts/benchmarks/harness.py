"""Timing, peak memory and the table of results."""

import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from backtest.execution.pool import core_count

CORES = core_count(None)
_REPEAT_SECONDS = 5.0
_MOST_REPEATS = 7


@dataclass
class Cost:
    seconds: float
    gigabytes: float


def measure(work: Callable[[], Any], repeats: int = 1) -> float:
    """The median of `repeats` wall-clock times."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return sorted(times)[len(times) // 2]


def measure_briefly(work: Callable[[], Any]) -> float:
    """The median of as many wall-clock times as fit in a few seconds, and at least one."""
    times = [measure(work)]
    while len(times) < _MOST_REPEATS and sum(times) + times[-1] < _REPEAT_SECONDS:
        times.append(measure(work))
    return statistics.median(times)


def process(*arguments: Any, repeats: int = 1) -> Cost:
    """A whole Python process. Memory is the peak of resident sizes summed over it and its children."""
    peak = 0

    def watch(child: psutil.Popen, done: threading.Event) -> None:
        nonlocal peak
        family, polls = [child], 0
        while not done.wait(0.05):
            with suppress(psutil.Error):
                if (polls := polls + 1) % 10 == 0:  # listing processes takes CPU time from the one being timed
                    family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))

    def once() -> None:
        child = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        threading.Thread(target=watch, args=(child, done := threading.Event()), daemon=True).start()
        said = child.communicate()[1].decode()
        done.set()
        if child.returncode:
            raise RuntimeError(said)

    return Cost(measure(once, repeats), peak / 1e9)


def command(*arguments: Any, repeats: int = 1) -> Cost:
    return process("-m", "backtest", *arguments, repeats=repeats)


def new_path(folder: Path) -> Path:
    """For output that must find no saved work."""
    return Path(tempfile.mkdtemp(dir=folder)) / "out"


def row(*cells: Any) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def versus(job: str, ours: float, peer: str, theirs: float, target: float) -> None:
    verdict = "met" if theirs / ours >= target else "MISSED"
    row(job, ours, peer, theirs, f"{theirs / ours:.1f}x", f"{target:g}x {verdict}")
