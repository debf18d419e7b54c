"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

Store = Annotated[Path, Argument(metavar="STORE", help="A folder made by `backtest data import`.")]
Runs = Annotated[list[Path], Argument(metavar="RUN", help="Folders made by `backtest run`.")]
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
Jobs = Annotated[int | None, Option(help="Processes to use. By default one per core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")]


def say(message: str) -> None:
    print(message, file=sys.stderr)


def exit_if_failed(failures: list[str]) -> None:
    for failure in failures:
        say(f"Error: {failure}")
    if failures:
        say("The other results are saved.")
        raise typer.Exit(1)
