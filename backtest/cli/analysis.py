"""compare and report."""

from typing import Any

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.reports.options import CompareOptions, ReportOptions


@with_options(CompareOptions)
def compare(runs: opt.Runs, out: opt.OutFile = None, overwrite: opt.Overwrite = False, **options: Any) -> None:
    """Compare strategies across periods, with significance."""
    from backtest.core.output.spreadsheets import save_csv
    from backtest.reports.comparison.compare import compare_lineup
    from backtest.reports.comparison.lineup import load_lineup
    from backtest.reports.comparison.periods import choose_periods
    from backtest.reports.tables.formats import NOTE_WIDTH, to_text
    from backtest.reports.tables.layouts import all_tables, by_period

    chosen = CompareOptions.among(options)
    lineup = load_lineup(runs, chosen)
    periods = choose_periods(chosen.periods, lineup.months)
    comparison = compare_lineup(lineup, periods, chosen)
    if out:
        save_csv(comparison, out, overwrite, inputs=runs)
    tables = all_tables(lineup, by_period(lineup, periods, comparison))
    said: set[str] = set()
    for table in tables:  # a terminal needs a long explanation only once
        table.notes = [note for note in table.notes if note not in said]
        said.update(note for note in table.notes if len(note) > NOTE_WIDTH and note not in lineup.caveats)
    print("\n\n".join(map(to_text, tables)))


@with_options(ReportOptions)
def report(
    runs: opt.Runs, out: opt.OutFolder, jobs: opt.Jobs = None, overwrite: opt.Overwrite = False, **options: Any
) -> None:
    """Write figures, tables and a web page for saved runs."""
    backtest.report(runs, out, jobs=jobs, overwrite=overwrite, **options)
    print(out / "index.html")
