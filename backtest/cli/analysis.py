"""compare and report."""

from typing import Annotated

from typer import Option

import backtest
from backtest.cli import options as opt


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
    from backtest.core.spreadsheets import save_csv
    from backtest.reports.comparison import compare_tracks
    from backtest.reports.layouts import period_tables
    from backtest.reports.periods import choose_periods
    from backtest.reports.tables import to_text
    from backtest.reports.tracks import load_tracks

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
