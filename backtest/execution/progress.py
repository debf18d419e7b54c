"""Progress with the time remaining, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 5
_MINUTE = 60
_HOUR = 3600
_NEXT_UNIT_FROM = 1.5  # of that unit, since "1 min" would be too rough for 80 s
_LINE_SPACING = 0.05  # of the time so far, so that a long job writes few lines


def duration(seconds: float) -> str:
    """Such as '12 min'."""
    if seconds < _NEXT_UNIT_FROM * _MINUTE:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / _MINUTE:.0f} min" if seconds < _NEXT_UNIT_FROM * _HOUR else f"{seconds / _HOUR:.1f} h"


@contextmanager
def progress_bar(label: str, total: float, visible: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the work just finished. A log file gets lines in place of a bar."""
    started = time.monotonic()
    last_line = started
    done = 0.0

    def status(work: float) -> str:
        nonlocal done
        done += work
        left = (time.monotonic() - started) * (total - done) / done
        return f"{done / total:.0%}, {duration(left)} remaining"

    def print_line(work: float) -> None:
        nonlocal last_line
        text = status(work)
        now = time.monotonic()
        if now - last_line >= max(_SECONDS_BETWEEN_LINES, _LINE_SPACING * (now - started)):
            last_line = now
            print(f"{label}: {text}", file=sys.stderr, flush=True)

    if not visible or total <= 0:
        yield lambda work: None
    elif not sys.stderr.isatty():
        yield print_line
        print(f"{label}: 100% in {duration(time.monotonic() - started)}", file=sys.stderr)
    else:
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        with Progress(label, BarColumn(), "{task.description}", console=Console(stderr=True)) as bar:
            task = bar.add_task("starting", total=total)
            yield lambda work: bar.update(task, advance=work, description=status(work))
            bar.update(task, completed=total, description=f"done in {duration(time.monotonic() - started)}")
