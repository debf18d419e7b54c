"""A run as users meet it. Tables and figures are imported only when one is asked for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from backtest.core.errors import SettingsError, unknown
from backtest.core.options.signatures import takes
from backtest.engine.record.run_record import RunRecord
from backtest.reports.options import CompareOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(RunRecord):
    """What `run` returns: the tables of a finished backtest. A notebook shows it as the paper's table."""

    def _repr_html_(self) -> str:
        from backtest.reports.tables.layouts import run_tables
        from backtest.reports.tables.markup import to_html

        return "".join(map(to_html, run_tables(self)))

    @takes(CompareOptions, without=["periods"])
    def plot(
        self,
        kind: str = "cumulative-sd",
        *,
        top: int | None = None,
        net: bool = False,
        periods: str | Iterable[str] | None = None,
        **options: Any,
    ) -> "Figure":
        """One of the report's figures, as a Matplotlib figure.

        Args:
            kind: its file name in a report, less any size, such as 'wealth', 'heat-map' or 'exposure-by-sector'.
            top: the one size to show. By default all, or the largest where a figure holds only one.
            net: measure returns after costs.
            periods: the columns of the heat map.
        """
        from dataclasses import replace

        from backtest.reports.comparison.lineup import load_lineup
        from backtest.reports.figures.charts import PrintedCharts
        from backtest.reports.figures.painter import Painter

        chosen = CompareOptions(periods=periods, **options)  # type: ignore[arg-type]
        lineup = load_lineup(self, chosen, needs_baseline=True)
        if top is not None:
            if top not in lineup.by_size:
                sizes = ", ".join(str(size or "all assets") for size in lineup.by_size)
                raise SettingsError(f"This run has no result for top={top}. It has: {sizes}.")
            lineup = replace(lineup, by_size={top: lineup.by_size[top]})
        printed = PrintedCharts(lineup, "net" if net else "gross")
        charts = {chart.kind: chart for chart in printed.charts(lineup.timeline.report_periods(chosen.periods))}
        if kind not in charts:
            raise unknown("figure for this run", str(kind), charts)
        return Painter.of(lineup).figure(charts[kind])
