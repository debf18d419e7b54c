"""Refuse a job that cannot fit, before it starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from backtest.core.errors import SettingsError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> float:
    """Of this machine, or of its container where that has less."""
    available = float(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no container, or one whose limit is "max"
        available = min(available, float(_CONTAINER_LIMIT.read_text()))
    return available


def jobs_that_fit(jobs: int, bytes_per_job: float, bytes_once: float, remedy: str) -> int:
    """At most `jobs`, and fewer where memory is short."""
    available = available_bytes()
    fitting = int((available - bytes_once) // bytes_per_job)
    if fitting < 1:
        raise SettingsError(
            f"This needs about {(bytes_once + bytes_per_job) / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. {remedy}"
        )
    return min(jobs, fitting)
