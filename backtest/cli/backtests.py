"""demo, strategies, run and weights."""

import textwrap
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import backtest
from backtest.cli import options as opt

if TYPE_CHECKING:
    from backtest.reports.result import Result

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
    from backtest.reports.layouts import paper_table
    from backtest.reports.tables import to_text

    title = f"Out-of-sample results: {' to '.join(result.info['months'])}, {result.summary['months'].max()} months"
    print(
        to_text(
            paper_table(result.summary, "", title, f"{result.info['settings']['cost_bps']:g}", None, result.caveats)
        )
    )


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder, backtest-demo.")] = None,
    jobs: opt.Jobs = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Run the paper's eight strategies on real data, offline."""
    from backtest.data.demo import demo_panel

    if out is None:
        names = (Path(f"backtest-demo{f'-{number}' * (number > 1)}") for number in count(1))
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
            print(textwrap.fill(f"{name:<10} {text}", 100, subsequent_indent=" " * 11))
    print("\nSet parameters as in -s poet:k=3:rule=hard. scikit-learn's go by path: -s sklearn.covariance.OAS")


def run(
    store: opt.Store,
    out: opt.OutFolder,
    strategies: opt.Strategies = None,
    top: Annotated[
        str | None,
        Option(metavar="SIZES", help="Hold the J largest assets, such as 50,100,200. By default all."),
    ] = None,
    window: opt.Window = 120,
    cost_bps: opt.CostBps = 50.0,
    start: opt.Start = None,
    end: opt.End = None,
    seed: opt.Seed = 0,
    factors: opt.Factors = None,
    long_only: opt.LongOnly = False,
    max_weight: opt.MaxWeight = None,
    gross: opt.Gross = None,
    cost_aware: opt.CostAware = False,
    trade_penalty: opt.TradePenalty = None,
    rebalance: opt.Rebalance = 1,
    expanding: opt.Expanding = False,
    borrow_bps: Annotated[float, Option(help="Yearly fee on short positions, in basis points.")] = 0.0,
    accounting: Annotated[
        Literal["standard", "paper"],
        Option(help="paper: drift by excess returns, exits left out of turnover."),
    ] = "standard",
    plugin: opt.Plugins = None,
    device: opt.Device = "cpu",
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    figure: Annotated[bool, Option(help="Save the cumulative-SD figure.")] = True,
    overwrite: opt.Overwrite = False,
) -> None:
    """Backtest strategies on a store. Repeat an interrupted command to resume it."""
    result = backtest.run(
        store, strategies or None, top=opt.numbers(top, int, "--top"), window=window, cost_bps=cost_bps, start=start,
        end=end, seed=seed, factors=factors, long_only=long_only, max_weight=max_weight, gross=gross,
        cost_aware=cost_aware, trade_penalty=trade_penalty, rebalance=rebalance, expanding=expanding,
        borrow_bps=borrow_bps, accounting=accounting, plugins=plugin or (), device=device, jobs=jobs,
        scheduler=scheduler, out=out, figure=figure, overwrite=overwrite, progress=True,
    )  # fmt: skip
    show_result(result)
    opt.say(f"Saved the run in {out}.")
    opt.exit_if_failed(result.failures)


def weights(
    store: opt.Store,
    strategy: Annotated[str, Option("-s", "--strategy", metavar="NAME", help="Such as ensemble or poet:k=3.")],
    top: Annotated[int | None, Option(help="Hold the J largest assets. By default all.")] = None,
    date: Annotated[
        str | None, Option(metavar="YYYY-MM", help="Form it at this month's end. By default the last.")
    ] = None,
    holdings: Annotated[
        Path | None,
        Option(metavar="FILE", help="What you hold (asset, and weight or value), for a trade list."),
    ] = None,
    out: opt.OutFile = None,
    window: opt.Window = 120,
    cost_bps: opt.CostBps = 50.0,
    start: Annotated[
        str | None,
        Option(metavar="YYYY-MM", help="The backtest's first month, for --cost-aware and --rebalance."),
    ] = None,
    seed: opt.Seed = 0,
    factors: opt.Factors = None,
    long_only: opt.LongOnly = False,
    max_weight: opt.MaxWeight = None,
    gross: opt.Gross = None,
    cost_aware: opt.CostAware = False,
    trade_penalty: opt.TradePenalty = None,
    rebalance: opt.Rebalance = 1,
    expanding: opt.Expanding = False,
    plugin: opt.Plugins = None,
    device: opt.Device = "cpu",
    jobs: opt.Jobs = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """The portfolio to hold now, or at a given date."""
    from backtest.core.spreadsheets import save_csv
    from backtest.reports.tables import Number, Table, to_text

    held = backtest.weights(
        store, strategy, top=top, date=date, holdings=holdings, window=window, cost_bps=cost_bps, start=start,
        seed=seed, factors=factors, long_only=long_only, max_weight=max_weight, gross=gross, cost_aware=cost_aware,
        trade_penalty=trade_penalty, rebalance=rebalance, expanding=expanding, plugins=plugin or (), device=device,
        jobs=jobs,
    )  # fmt: skip
    if out:
        save_csv(held, out, overwrite)
    columns = [name for name in ("weight", "held", "trade", "trade_value") if name in held]
    table = Table(
        "",
        f"{strategy} at {held['date'].iloc[0]:%Y-%m-%d}",
        ["asset", *columns],
        notes=list(held.get("caveat", [])[:1]),
    )
    for row in held.sort_values("weight", ascending=False, kind="stable").to_dict("records"):
        table.rows.append(
            [
                row["asset"],
                *(f"{row[name]:z,.2f}" if name == "trade_value" else Number(row[name], 6) for name in columns),
            ]
        )
    print(to_text(table))
