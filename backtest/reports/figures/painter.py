"""Charts drawn for print. They carry no title: their captions are in figures.tex."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter, MonthLocator, YearLocator
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from backtest.core.arrays import Floats
from backtest.engine.record.run_record import RunRecord
from backtest.reports.comparison.lineup import Lineup, load_lineup
from backtest.reports.comparison.names import wrapped
from backtest.reports.comparison.periods import RECESSION_DAYS
from backtest.reports.figures.charts import Album, Chart
from backtest.reports.figures.panes import HeatMap, Pane
from backtest.reports.figures.style import Styles, add_footnote, journal_style, panels, save

_RECESSION_GREY, _BAND_OPACITY = "0.89", 0.2
_CHARACTERS_ACROSS, _CHARACTERS_AN_INCH = 100, 15
_TICKS_ACROSS = 15
_TEXT_HEIGHT = 0.14  # inches a line
_DARK_FROM = 0.42  # of the heat map's scale, where numbers turn white
_DAYS_A_YEAR, _DAYS_A_MONTH = 365.25, 30.4
_MOST_NUMBERED_COLUMNS, _MOST_NAMED_COLUMNS, _MOST_ROOMY_COLUMNS = 32, 40, 15


@dataclass(frozen=True)
class Painter:
    """`footnote` holds the caveats that every figure must carry."""

    styles: Styles
    footnote: str

    @classmethod
    def of(cls, lineup: Lineup) -> Self:
        names = {label: one.full_name for label, one in lineup.entrants.items()}
        return cls(Styles(list(names), names, lineup.estimators), " ".join(lineup.warnings))

    def figure(self, chart: Chart) -> Figure:
        with journal_style():
            content = chart.content
            figure = self._heat_map(content) if isinstance(content, HeatMap) else self._panes(chart, content)
            add_footnote(figure, self.footnote)
        return figure

    def save(self, chart: Chart, folder: Path, formats: Iterable[str]) -> None:
        with journal_style():
            save(self.figure(chart), folder / chart.name, "", formats)

    def _panes(self, chart: Chart, panes: list[Pane]) -> Figure:
        columns = min(chart.columns, len(panes))
        titles = [wrapped(pane.title, _CHARACTERS_ACROSS // columns - 4) for pane in panes]
        shares_x = panes[0].form == "time" and chart.shares_y != "none"
        height = chart.row_height + _TEXT_HEIGHT * max(title.count("\n") for title in titles)
        figure, axes = panels(len(panes), height, columns, sharex=shares_x, sharey=chart.shares_y)
        is_shaded = False
        for one, pane, title in zip(axes, panes, titles, strict=True):
            self._draw(one, pane, markers=5 if chart.row_height > 2 else 2)
            one.set_title(title)
            one.set_xlabel(pane.x_label)
            if pane.form == "time" and pane.lines:
                is_shaded |= _time_axis(
                    one, np.concatenate([line.x for line in pane.lines]), _TICKS_ACROSS // columns + 1
                )
        if len(panes) > columns and len({pane.y_label for pane in panes}) == 1:
            figure.supylabel(wrapped(panes[0].y_label, int(figure.get_figheight() * _CHARACTERS_AN_INCH)), fontsize=8)
        else:
            for one, pane in zip(axes[::columns], panes[::columns], strict=True):
                one.set_ylabel(wrapped(pane.y_label, int(chart.row_height * _CHARACTERS_AN_INCH)))
        lines = [line for pane in panes for line in pane.lines]
        keys = [Patch(color=_RECESSION_GREY, label="NBER recession")] if is_shaded else []
        if banded := [line.label for line in lines if line.band]:
            colour = self.styles[banded[0]]["color"]
            keys.append(Patch(facecolor=colour, alpha=_BAND_OPACITY, label=panes[0].band))
        drawn = {line.label for line in lines} if chart.names_in_legend else set()
        shown = [label for label in self.styles.names if label in drawn]
        self.styles.legend(figure, panes[0].form != "points", shown, keys)
        return figure

    def _draw(self, axes: Axes, pane: Pane, markers: int) -> None:
        for line in pane.lines:
            if line.band:
                colour = self.styles[line.label]["color"]
                axes.fill_between(line.x, *line.band, color=colour, alpha=_BAND_OPACITY, linewidth=0)
            self.styles.line(axes, line.label, line.x, line.y, markers)
        if pane.form == "points":
            axes.margins(0.08)
            for point in axes.lines:
                point.set_markersize(6)
        if pane.level is not None:
            axes.axhline(pane.level, color="0.3", linewidth=0.6)
        if pane.mark is not None:
            axes.axvline(pane.mark, color="0.7", linewidth=0.8, zorder=0)
        if pane.is_log:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if axes.dataLim.y1 < 300 else (1,)))
            axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.yaxis.set_minor_formatter(NullFormatter())

    def _heat_map(self, chart: HeatMap) -> Figure:
        names = [wrapped(self.styles.names[label], 32) for label in chart.labels]
        count = len(chart.periods)
        row_height = 0.08 + _TEXT_HEIGHT * max(len(name.splitlines()) for name in names)
        figure, (axes,) = panels(1, 1.0 + row_height * len(names))
        mesh = axes.pcolormesh(
            chart.ratios, cmap="cividis_r", vmin=1, vmax=chart.highest, edgecolors="white", linewidth=0.5
        )
        if count <= _MOST_NUMBERED_COLUMNS:
            for (row, column), ratio in np.ndenumerate(chart.ratios):
                look = {
                    "color": "white" if ratio > 1 + _DARK_FROM * (chart.highest - 1) else "black",
                    "weight": "bold" if ratio == 1 else "normal",
                    "size": 7 if count <= _MOST_ROOMY_COLUMNS else 4.5,
                }
                text = f"{ratio:.2f}" if np.isfinite(ratio) else ""
                axes.text(column + 0.5, row + 0.5, text, look, ha="center", va="center", in_layout=False)
        named = slice(None, None, -(-count // _MOST_NAMED_COLUMNS))
        periods = ["\n".join(wrapped(part, 24) for part in text.splitlines()) for text in chart.periods[named]]
        slant: dict[str, Any] = {
            "rotation": 45 if count <= _MOST_ROOMY_COLUMNS else 70,
            "ha": "right",
            "rotation_mode": "anchor",
        }
        axes.set_xticks(np.arange(count)[named] + 0.5, periods, fontsize=7, **slant if count > 4 else {})
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(mesh, label=wrapped(chart.meaning, 8 + 4 * len(names)), extend="max", fraction=0.04, pad=0.02)
        return figure


def _time_axis(axes: Axes, days: Floats, most_ticks: int) -> bool:
    """Matplotlib's dates are day numbers too. Returns whether a recession was shaded."""
    first, last = float(np.nanmin(days)), float(np.nanmax(days))
    if last - first > 2 * _DAYS_A_YEAR:
        years = next(step for step in (1, 2, 5, 10, 20, 50, 100) if last - first <= step * most_ticks * _DAYS_A_YEAR)
        axes.xaxis.set(major_locator=YearLocator(years), major_formatter=DateFormatter("%Y"))
    else:
        months = int(np.ceil((last - first + 1) / _DAYS_A_MONTH / (most_ticks - 2)))
        axes.xaxis.set(major_locator=MonthLocator(interval=months), major_formatter=DateFormatter("%Y-%m"))
    margin = max((last - first) / 100, 1)
    axes.set_xlim(first - margin, last + margin)
    recessions = [(start, end) for start, end in RECESSION_DAYS if start < last and end > first]
    for start, end in recessions:
        axes.axvspan(start, end, color=_RECESSION_GREY, linewidth=0, zorder=0)
    return bool(recessions)


def save_main_figure(result: RunRecord, folder: Path) -> None:
    """The paper's Figure 1, with one panel for each size."""
    lineup = load_lineup(result, returns_only=True)
    Painter.of(lineup).save(Album(lineup).across_sizes("cumulative-sd"), folder, ["png"])
