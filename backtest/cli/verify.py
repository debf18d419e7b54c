"""The `backtest verify` command."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import backtest
from backtest.cli import options as opt


def verify(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder made by `backtest run`.")],
    store: Annotated[Path | None, Option("--store", metavar="STORE", help="The run's store, if it has moved.")] = None,
    plugin: Annotated[
        list[Path] | None, Option("--plugin", metavar="FILE.py", help="Run this file in place of the run's plug-ins.")
    ] = None,
    tolerance: Annotated[float | None, Option(help="The largest gap that is no difference. By default 1e-9.")] = None,
    device: Annotated[str | None, Option(metavar="cpu|cuda", help="In place of the run's.")] = None,
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
) -> None:
    """Compute a run again, and say what differs. It runs the run's plug-ins, unless they have changed."""
    chosen: dict[str, Any] = {"tolerance": tolerance, "device": device}
    given = {name: value for name, value in chosen.items() if value is not None}
    found = backtest.verify(run, store, plugins=plugin or (), jobs=jobs, scheduler=scheduler, progress=True, **given)
    print(found)
    if not found:
        raise typer.Exit(1)
