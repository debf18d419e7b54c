"""demo, strategies and run."""

import textwrap
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.engine.settings import Execution, Settings

if TYPE_CHECKING:
    from backtest.api.result import Result

_DEMO_START = "1992-04"
_NEXT_STEPS = """
Next, on this run:
  backtest compare {out} --period nber --baseline ew
  backtest report {out} --out {out}/report

On your own data:
  backtest data fetch french ff3 --out data
  backtest data import returns.csv --factors data/F-F_Research_Data_Factors_CSV.zip --out data/mine
  backtest run data/mine --top 50,100,200 --out data/mine-run"""


def show_result(result: "Result") -> None:
    from backtest.reports.tables.formats import to_text
    from backtest.reports.tables.layouts import run_tables

    print("\n\n".join(map(to_text, run_tables(result))))


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder, backtest-demo.")] = None,
    jobs: opt.Jobs = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Run the paper's eight strategies on real data, offline."""
    from backtest.data.demo import demo_panel

    if out is None:
        names = (Path(f"backtest-demo-{number}" if number > 1 else "backtest-demo") for number in count(1))
        out = next(name for name in names if overwrite or not (name / "run.json").exists())
    opt.say("30 portfolios from Kenneth French's Data Library, with a 120-month window.")
    show_result(backtest.run(demo_panel(), start=_DEMO_START, jobs=jobs, out=out, overwrite=overwrite, progress=True))
    print(f"\nSaved the run in {out}, and its figure as {out / 'cumulative-sd.png'}.")
    print(_NEXT_STEPS.format(out=out))


def strategies(plugin: opt.Plugins = None) -> None:
    """List the strategies, with their parameters and citations."""
    from backtest.strategies.listing import describe_strategies

    for entry in describe_strategies(plugin or ()):
        details = [
            f"{label}: {entry[label.lower()]}" for label in ("Needs", "Parameters", "Citation") if entry[label.lower()]
        ]
        for name, text in zip([entry["name"], "", "", ""], [entry["summary"], *details], strict=False):
            print(textwrap.fill(f"{name:<14} {text}", 100, subsequent_indent=" " * 15))
    print("\nSet parameters as in -s poet:k=3:rule=hard. scikit-learn's go by path: -s sklearn.covariance.OAS")
    print("Each also takes frequency, window, seed and a label: -s 'SF 1y=sf-nl-lw:frequency=daily:window=252d'")


@with_options(Settings, Execution)
def run(
    store: opt.Store,
    out: opt.OutFolder,
    strategies: opt.Strategies = None,
    figure: Annotated[bool, Option(help="Save the cumulative-SD figure.")] = True,
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """Backtest strategies on a store. Repeat an interrupted command to resume it."""
    result = backtest.run(
        store, strategies or None, out=out, figure=figure, overwrite=overwrite, progress=True, **options
    )
    show_result(result)
    opt.say(f"Saved the run in {out}.")
    opt.exit_if_failed(result.failures)
