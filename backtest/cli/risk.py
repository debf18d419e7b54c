"""The `backtest risk` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.engine.settings import NOT_FOR_RISK, Execution, Settings

_HELP = {
    "top": "Show estimators this many of the largest assets, beside yours. By default all.",
    "assets": "Show estimators only the assets that this file lists, beside yours.",
    "random": "Show estimators N assets drawn by --seed, beside yours.",
    "rebalance": "How far ahead to forecast, such as 3m, 1w or 21d.",
}


@with_options(Settings, Execution, without=NOT_FOR_RISK, reworded=_HELP)
def risk(
    store: opt.Store,
    strategy: Annotated[
        list[str], Option("-s", "--strategy", metavar="NAMES", help="Such as learned. Several go side by side.")
    ],
    holdings: Annotated[Path, Option(metavar="FILE", help="What you hold: asset, and weight or value.")],
    benchmark: Annotated[Path | None, Option(metavar="FILE", help="Its weights, with or without dates.")] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM[-DD]", help="By default the end of the data.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write each position's weight and risk.")] = None,
    covariance: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the annualised covariance.")] = None,
    breakdown: Annotated[Path | None, Option(metavar="FILE.csv", help="Write every other figure.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.pdf", help="Write one page with figures: .pdf, .html, .png or .svg.")
    ] = None,
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """The forecast risk of what you hold, and where it comes from."""
    from backtest.api.risk.tables import screen_of
    from backtest.reports.tables.formats import to_text

    table = backtest.risk(
        store,
        strategy,
        holdings=holdings,
        benchmark=benchmark,
        date=date,
        out=out,
        covariance=covariance,
        breakdown=breakdown,
        report=report,
        overwrite=overwrite,
        **options,
    )
    print("\n\n".join(map(to_text, screen_of(table))))
