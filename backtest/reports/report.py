"""The report: figures, tables and a page."""

from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.core.invocation import current_command
from backtest.core.options import takes
from backtest.core.output.folders import Output, output_folder
from backtest.core.output.spreadsheets import write_csv
from backtest.execution.fingerprint import package_versions
from backtest.execution.pool import core_count, execute
from backtest.reports.comparison.alignment import NamedRuns, Runs, by_name, folders_among, opened
from backtest.reports.comparison.compare import compare_lineup
from backtest.reports.comparison.lineup import Lineup, load_lineup
from backtest.reports.comparison.periods import Period
from backtest.reports.figures.charts import Chart, PrintedCharts
from backtest.reports.options import ReportOptions
from backtest.reports.page.page import write_page
from backtest.reports.tables.formats import save_tables
from backtest.reports.tables.latex import document, escaped
from backtest.reports.tables.layouts import all_tables, by_period

_MOST_JOBS = 4  # each process loads Matplotlib, and a report has few figures


@takes(ReportOptions, without=["periods"])
def report(
    runs: Runs,
    out: str | Path,
    periods: str | Iterable[str] | None = None,
    *,
    jobs: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Write index.html, comparison.csv, figures/ and tables/ under `out`, and return the comparison.

    Arguments are those of `compare`. The default periods are the whole run, NBER phases, crises and
    decades, and the default baseline is `ew`, or else the first strategy.
    """
    chosen = ReportOptions.among(options | {"periods": periods})
    runs = by_name(runs)
    with output_folder(out, "report", overwrite, inputs=folders_among(runs)) as output:
        records = opened(runs)
        comparison = write_report(records, output, chosen, jobs)
        output.commit(_replication(records, chosen))
    return comparison


def _replication(records: NamedRuns, options: ReportOptions) -> dict[str, Any]:
    """For report.json: what it takes to make the report, and the runs behind it, again."""
    runs = {
        name: {"data_hash": record.info["data_hash"], **record.info.get("replication", {})}
        for name, record in records.items()
    }
    return {"command": current_command(), "options": options.as_json(), "versions": package_versions(), "runs": runs}


def write_report(runs: Runs, output: Output, options: ReportOptions, jobs: int | None = None) -> pd.DataFrame:
    """Stage the report's files in `output`."""
    from backtest.reports.figures.painter import Painter

    lineup = load_lineup(runs, options, needs_baseline=True)
    periods = lineup.timeline.report_periods(options.periods)
    charts = list(PrintedCharts(lineup).charts(periods))
    folder = output.staged.absolute()
    figure_files = [f"figures/{chart.name}.{kind}" for chart in charts for kind in options.formats]
    output.claim(
        ["index.html", "comparison.csv", "figures.tex", "tables/tables.tex", "tables/tables.xlsx", *figure_files]
    )
    (folder / "figures").mkdir()
    _write_captions(charts, options.formats, folder / "figures.tex")
    # The tables and the page are the longest task, and go first.
    tasks: list[Callable[[], Any]] = [
        partial(_write_tables_and_page, lineup, periods, figure_files, current_command(), folder)
    ]
    tasks += [
        partial(Painter.of(lineup).save, chart, folder / "figures", options.formats)
        for chart in charts
        if options.formats
    ]
    with closing(execute(_call, None, tasks, min(core_count(jobs), _MOST_JOBS))) as results:
        comparison: pd.DataFrame = dict(results)[0]
    return comparison


def _call(_shared: None, task: Callable[[], Any]) -> Any:
    return task()


def _write_tables_and_page(
    lineup: Lineup, periods: list[Period], figure_files: list[str], command: str | None, folder: Path
) -> pd.DataFrame:
    comparison = compare_lineup(lineup, periods)
    write_csv(comparison, folder / "comparison.csv")
    layouts = by_period(lineup, periods, comparison)
    table_files = [f"tables/{name}" for name in save_tables(all_tables(lineup, layouts), folder / "tables")]
    files = ["comparison.csv", *table_files, *figure_files, "figures.tex"]
    write_page(lineup, layouts, files, command, folder / "index.html")
    return comparison


def _write_captions(charts: list[Chart], formats: Iterable[str], path: Path) -> None:
    """A document of the figures. It shows them where they come in a format that LaTeX reads."""
    is_readable = bool({"pdf", "png"} & set(formats))
    body = []
    for chart in charts:
        picture = rf"\includegraphics[width=\linewidth,height=0.85\textheight,keepaspectratio]{{figures/{chart.name}}}"
        caption = rf"\caption{{{escaped(chart.caption)}}}\label{{fig:{chart.name}}}"
        body += [r"\begin{figure}[p]\centering", picture if is_readable else f"% {picture}", caption]
        body.append(r"\end{figure}\clearpage")
    path.write_text(document(body), "utf-8")
