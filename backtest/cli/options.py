"""Options that several commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from backtest.core.errors import SettingsError

Number = TypeVar("Number", int, float)

Store = Annotated[Path, Argument(metavar="STORE", help="A folder made by `backtest data import`.")]
Runs = Annotated[list[Path], Argument(metavar="RUN...", help="Folders made by `backtest run`.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.")]
OutFile = Annotated[Path | None, Option("--out", metavar="FILE.csv", help="Also write a CSV file.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]
Strategies = Annotated[
    list[str] | None,
    Option("-s", "--strategies", metavar="NAMES", help="Such as ew,ff3f,poet:k=3. By default the paper's."),
]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE.py", help="A file that registers your own estimators."),
]
Window = Annotated[int, Option(help="Months of history for each estimate.")]
CostBps = Annotated[float, Option(help="Cost per unit traded, in basis points.")]
Start = Annotated[str | None, Option(metavar="YYYY-MM", help="The first month.")]
End = Annotated[str | None, Option(metavar="YYYY-MM", help="The last month.")]
Seed = Annotated[int, Option(help="The same seed gives the same results.")]
Factors = Annotated[
    str | None, Option(metavar="NAMES", help="Factor columns, such as Mkt-RF,SMB,HML,Mom. By default FF3.")
]
LongOnly = Annotated[bool, Option("--long-only", help="No short positions.")]
MaxWeight = Annotated[float | None, Option(help="The largest position, long or short, such as 0.05.")]
Gross = Annotated[float | None, Option(help="The largest sum of |w|. 1.6 is 130/30.")]
CostAware = Annotated[bool, Option("--cost-aware", help="Weigh variance against the cost of trading.")]
TradePenalty = Annotated[float | None, Option(help="Set --cost-aware's penalty, in monthly variance per unit traded.")]
Rebalance = Annotated[int, Option(help="Months between rebalancings.")]
Expanding = Annotated[bool, Option("--expanding", help="Estimate on all the history that the held assets share.")]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where the networks are trained.")]
Jobs = Annotated[int | None, Option(help="Processes to use. By default one per core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")]
Periods = Annotated[
    list[str] | None,
    Option(
        "--period",
        metavar="PERIOD",
        help="1996-02:2019-12, or all, paper, nber, crises, dotcom, gfc, covid, years, decades. Repeatable.",
    ),
]
Baseline = Annotated[str | None, Option(metavar="NAME", help="Test the other strategies against this one.")]
Costs = Annotated[str | None, Option(metavar="BPS", help="Other cost levels, such as 10,25,100.")]
Draws = Annotated[int, Option(help="Bootstrap draws.")]
MembersOn = Annotated[
    str | None,
    Option(
        metavar="DATE",
        help="The paper's survivorship-biased rule: members on this date that have every return.",
    ),
]


def numbers(text: str | None, kind: Callable[[str], Number], option: str) -> list[Number]:
    try:
        return [kind(part) for part in (text or "").replace(",", " ").split()]
    except ValueError:
        raise SettingsError(
            f"{option} takes {'whole ' * (kind is int)}numbers with commas between them, not '{text}'."
        ) from None


def say(message: str) -> None:
    print(message, file=sys.stderr)


def exit_if_failed(failures: list[str]) -> None:
    for failure in failures:
        say(f"Error: {failure}")
    if failures:
        say("The other results are saved.")
        raise typer.Exit(1)
