"""compare, report, study and simulate."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import backtest
from backtest.cli import options as opt
from backtest.cli.backtests import show_result


def compare(
    runs: opt.Runs,
    period: opt.Periods = None,
    baseline: opt.Baseline = None,
    costs: opt.Costs = None,
    draws: opt.Draws = 4999,
    seed: opt.Seed = 0,
    out: opt.OutFile = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Compare strategies across periods, with significance."""
    from backtest.reports.comparison import compare_tracks
    from backtest.reports.layouts import period_tables
    from backtest.reports.periods import choose_periods
    from backtest.reports.tables import to_text
    from backtest.reports.tracks import load_tracks
    from backtest.spreadsheets import save_csv

    tracks = load_tracks(runs)
    baseline = baseline and tracks.find(baseline)
    comparison = compare_tracks(
        tracks,
        choose_periods(period, tracks.months),
        baseline,
        opt.numbers(costs, float, "--costs"),
        draws,
        seed,
    )
    if out:
        save_csv(comparison, out, overwrite)
    print("\n\n".join(map(to_text, period_tables(comparison, tracks.costs, baseline, tracks.caveats))))


def report(
    runs: opt.Runs,
    out: opt.OutFolder,
    period: opt.Periods = None,
    baseline: opt.Baseline = None,
    costs: opt.Costs = None,
    draws: opt.Draws = 4999,
    seed: opt.Seed = 0,
    formats: Annotated[str, Option(help="Of the figures.")] = "pdf,svg,png",
    jobs: opt.Jobs = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write figures, tables and a web page for saved runs."""
    levels = opt.numbers(costs, float, "--costs")
    backtest.report(
        runs,
        out,
        period,
        baseline=baseline,
        costs=levels,
        draws=draws,
        seed=seed,
        formats=formats,
        jobs=jobs,
        overwrite=overwrite,
    )
    print(out / "index.html")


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
    """Import, backtest and report as one TOML file says."""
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
    show_result(result)
    opt.say(f"Saved the report as {out / 'index.html'}, and the run in {out / 'run'}.")
    opt.exit_if_failed(result.failures)


def simulate(
    out: opt.OutFolder,
    design: Annotated[str | None, Option(metavar="LIST", help="Of 1, 2, 3. By default 1.")] = None,
    n: Annotated[str | None, Option("--n", metavar="LIST", help="Sample sizes. By default 120.")] = None,
    assets: Annotated[str | None, Option(metavar="LIST", help="Values of J. By default 50.")] = None,
    factors: Annotated[str | None, Option(metavar="LIST", help="Values of d. By default 3.")] = None,
    reps: Annotated[int, Option(help="Replications of each cell.")] = 500,
    paper: Annotated[bool, Option("--paper", help="The paper's whole grid, for every list not given.")] = False,
    strategies: opt.Strategies = None,
    seed: opt.Seed = 0,
    plugin: opt.Plugins = None,
    device: opt.Device = "cpu",
    jobs: opt.Jobs = None,
    scheduler: opt.Scheduler = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Run the paper's Monte Carlo study. Repeat an interrupted command to resume it."""
    from backtest.reports.tables import to_text
    from backtest.simulation.output import overview

    simulation = backtest.simulate(
        strategies or None, design=opt.numbers(design, int, "--design"), n=opt.numbers(n, int, "--n"),
        assets=opt.numbers(assets, int, "--assets"), factors=opt.numbers(factors, int, "--factors"), reps=reps,
        paper=paper, seed=seed, plugins=plugin or (), device=device, jobs=jobs, scheduler=scheduler, out=out,
        overwrite=overwrite, progress=True,
    )  # fmt: skip
    print("\n\n".join(map(to_text, overview(simulation))))
    opt.say(f"Saved every cell's tables and figures in {out}.")
    opt.exit_if_failed(simulation.failures)
