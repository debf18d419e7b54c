"""compare and report."""

from typing import Annotated, Any

from typer import Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.reports.options import CompareOptions, ReportOptions

Pool = Annotated[bool, Option("--pool", help="One test of risk over runs of several markets, each on its own dates.")]
AllTables = Annotated[bool, Option("--all-tables", help="Print every table, in place of the finding and the main one.")]
_WHERE_THE_REST_IS = (
    "--all-tables prints the tables of risk, significance, benchmarks, scores and exposures, and why the winner wins. "
    "--out FILE.csv saves every column. `backtest report` writes all of them, with figures."
)
_WHERE_THE_REST_OF_A_POOL_IS = "--out FILE.csv saves these figures, and the same after costs."


@with_options(CompareOptions)
def compare(
    runs: opt.Runs,
    out: opt.OutFile = None,
    overwrite: opt.Overwrite = False,
    pool: Pool = False,
    all_tables: AllTables = False,
    **options: Any,
) -> None:
    """Compare strategies across periods, with significance."""
    from backtest.core.output.spreadsheets import save_csv
    from backtest.reports.comparison.compare import compare_lineup
    from backtest.reports.comparison.lineup import load_lineup
    from backtest.reports.comparison.pooled import compare_pooled, load_pooled
    from backtest.reports.tables import layouts
    from backtest.reports.tables.pooled import pooled_sections
    from backtest.reports.tables.terminal import as_text, brief_parts, without_repeated_notes

    chosen = CompareOptions.among(options)
    if pool:
        pooled = load_pooled(runs, chosen)
        comparison = compare_pooled(pooled)
        text = as_text([*without_repeated_notes(pooled_sections(pooled, comparison)), _WHERE_THE_REST_OF_A_POOL_IS])
    else:
        lineup = load_lineup(runs, chosen)
        periods = lineup.timeline.periods(chosen.periods)
        comparison = compare_lineup(lineup, periods)
        tables = layouts.by_period(lineup, periods, comparison)
        if all_tables:
            text = as_text(without_repeated_notes(layouts.all_tables(lineup, tables)))
        else:
            text = as_text([*brief_parts(lineup, tables), _WHERE_THE_REST_IS])
    if out:
        save_csv(comparison, out, overwrite, inputs=runs)
    print(text)


@with_options(ReportOptions)
def report(
    runs: opt.Runs, out: opt.OutFolder, jobs: opt.Jobs = None, overwrite: opt.Overwrite = False, **options: Any
) -> None:
    """Write figures, tables and a web page for saved runs."""
    backtest.report(runs, out, jobs=jobs, overwrite=overwrite, **options)
    print(out / "index.html")
