"""The `backtest study` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import backtest
from backtest.cli import options as opt
from backtest.cli.backtests import show_result


def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="Such as reports/paper.toml.")],
    out: opt.OutFolder,
    store: Annotated[
        Path | None, Option("--store", metavar="STORE", help="Use this store in place of the file's data.")
    ] = None,
    plugin: opt.Plugins = None,
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Import, backtest and report as one TOML file says, or rank strategies across its [grid]."""
    result = backtest.study(
        file,
        out,
        store=store,
        plugins=plugin or (),
        jobs=jobs,
        scheduler=scheduler,
        overwrite=overwrite,
        progress=True,
    )
    if isinstance(result, backtest.Result):
        show_result(result)
        opt.say(f"Saved the report as {out / 'index.html'}, and the run in {out / 'run'}.")
    else:
        print(result)
        opt.say(f"Saved the table in {out / 'tables'}, the figure in {out / 'figures'} and the runs in {out / 'runs'}.")
    opt.exit_if_failed(result.failures)
