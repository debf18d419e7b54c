"""The tree of commands."""

from typing import Annotated, Any

import typer

from backtest import __version__
from backtest.cli import analysis, backtests, data, risk, simulate, study, train, verify, weights
from backtest.cli.derived import GroupedCommand

_PLAIN: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    **_PLAIN,
)
data_app = typer.Typer(help="Import, fetch, inspect and export returns.", **_PLAIN)
fetch_app = typer.Typer(help="Download from French's library or WRDS.", **_PLAIN)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gmv-backtest {__version__}")
        raise typer.Exit


@app.callback()
def backtest(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find out which covariance estimator gives the lowest-risk portfolio. Start with `backtest demo`."""


for command in (
    backtests.demo,
    backtests.strategies,
    backtests.run,
    analysis.compare,
    analysis.report,
    verify.verify,
    study.study,
    weights.weights,
    risk.risk,
    train.train,
    simulate.simulate,
):
    app.command(cls=GroupedCommand)(command)
app.add_typer(data_app, name="data")
data_app.command("import", cls=GroupedCommand)(data.import_files)
data_app.command()(data.info)
data_app.command()(data.export)
data_app.add_typer(fetch_app, name="fetch")
fetch_app.command()(data.french)
fetch_app.command()(data.wrds)
