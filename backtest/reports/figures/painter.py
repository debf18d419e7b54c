"""Charts drawn for print. They carry no title: their captions are in figures.tex."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import DateFormatter, MonthLocator, YearLocator
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from backtest.core.arrays import Floats
from backtest.engine.record.run_record import RunRecord
from backtest.reports.comparison.lineup import Lineup, load_lineup
from backtest.reports.comparison.names import wrapped
from backtest.reports.comparison.periods import RECESSION_DAYS
from backtest.reports.figures.charts import Chart, PrintedCharts
from backtest.reports.figures.choices import members_of
from backtest.reports.figures.style import Styles, add_footnote, journal_style, panels, save
from backtest.reports.figures.subplots import HeatMap, Subplot

_RECESSION_GREY = "0.89"
_BAND_OPACITY = 0.2
# What fits across a figure, in the journal style's font.
_CHARACTERS_ACROSS = 100
_CHARACTERS_AN_INCH = 15
_TICKS_ACROSS = 15
_TEXT_HEIGHT = 0.14  # inches a line
_DAYS_A_YEAR = 365.25
_DAYS_A_MONTH = _DAYS_A_YEAR / 12
# As a heat map gains columns, its numbers shrink, then they go, and then some headings go.
_MOST_ROOMY_COLUMNS = 15
_MOST_NUMBERED_COLUMNS = 32
_MOST_NAMED_COLUMNS = 40
_MOST_LEVEL_COLUMNS = 4  # with more, their names slant
_LONGEST_ROW_NAME = 32  # characters on one line
_LONGEST_COLUMN_NAME = 24
_ONLY_POWERS_FROM = 300  # on a log scale that reaches this, ticks at 2 and 5 would crowd


@dataclass(frozen=True)
class Painter:
    """`footnote` holds the terms and caveats that every figure must carry."""

    styles: Styles
    member_styles: Styles
    footnote: str

    @classmethod
    def of(cls, lineup: Lineup) -> Self:
        names = {label: one.full_name for label, one in lineup.entrants.items()}
        styles = Styles(list(names), names, lineup.estimators)
        return cls(styles, Styles(members_of(lineup)), " ".join(lineup.footnotes))

    def figure(self, chart: Chart) -> Figure:
        with journal_style():
            content = chart.content
            figure = self._heat_map(content) if isinstance(content, HeatMap) else self._subplots(chart, content)
            add_footnote(figure, self.footnote)
        return figure

    def save(self, chart: Chart, folder: Path, formats: Iterable[str]) -> None:
        with journal_style():
            save(self.figure(chart), folder / chart.name, "", formats)

    def _subplots(self, chart: Chart, subplots: list[Subplot]) -> Figure:
        columns = min(chart.columns, len(subplots))
        titles = [wrapped(subplot.title, _CHARACTERS_ACROSS // columns - 4) for subplot in subplots]
        shares_x = subplots[0].form == "time" and chart.shares_y != "none"
        height = chart.row_height + _TEXT_HEIGHT * max(title.count("\n") for title in titles)
        figure, axes = panels(len(subplots), height, columns, sharex=shares_x, sharey=chart.shares_y)
        is_shaded = False
        for one, subplot, title in zip(axes, subplots, titles, strict=True):
            if subplot.is_stacked:
                self._stack(one, subplot)
            else:
                self._draw(one, subplot, markers=5 if chart.row_height > 2 else 2)
            one.set_title(title)
            one.set_xlabel(subplot.x_label)
            if subplot.form == "time" and subplot.lines:
                days = np.concatenate([line.x for line in subplot.lines])
                is_shaded |= _time_axis(one, days, most_ticks=_TICKS_ACROSS // columns + 1)
        _label_y_axes(figure, axes, subplots, columns, chart.row_height)
        if subplots[0].is_stacked:
            self.member_styles.legend(figure, shown=[], keys=self._member_keys(subplots))
        else:
            self._legend(figure, subplots, chart.names_in_legend, is_shaded)
        return figure

    def _legend(self, figure: Figure, subplots: list[Subplot], with_names: bool, has_recessions: bool) -> None:
        lines = [line for subplot in subplots for line in subplot.lines]
        keys = [Patch(color=_RECESSION_GREY, label="NBER recession")] if has_recessions else []
        banded = [line.label for line in lines if line.band]
        if banded:
            colour = self.styles[banded[0]]["color"]
            keys.append(Patch(facecolor=colour, alpha=_BAND_OPACITY, label=subplots[0].band))
        drawn = {line.label for line in lines} if with_names else set()
        shown = [label for label in self.styles.names if label in drawn]
        self.styles.legend(figure, lines=subplots[0].form != "points", shown=shown, keys=keys)

    def _stack(self, axes: Axes, subplot: Subplot) -> None:
        colours = [self.member_styles[line.label]["color"] for line in subplot.lines]
        shares = [line.y for line in subplot.lines]
        axes.stackplot(subplot.lines[0].x, shares, colors=colours, step="post", edgecolor="white", linewidth=0.2)
        axes.set_ylim(0, 1)

    def _member_keys(self, subplots: list[Subplot]) -> list[Patch]:
        styles = self.member_styles
        members = dict.fromkeys(line.label for subplot in subplots for line in subplot.lines)
        return [Patch(color=styles[member]["color"], label=styles.names[member]) for member in members]

    def _draw(self, axes: Axes, subplot: Subplot, markers: int) -> None:
        for line in subplot.lines:
            if line.band:
                colour = self.styles[line.label]["color"]
                axes.fill_between(line.x, *line.band, color=colour, alpha=_BAND_OPACITY, linewidth=0)
            self.styles.line(axes, line.label, line.x, line.y, markers)
        if subplot.form == "points":
            axes.margins(0.08)
            for point in axes.lines:
                point.set_markersize(6)
        if subplot.level is not None:
            axes.axhline(subplot.level, color="0.3", linewidth=0.6)
        if subplot.mark is not None:
            axes.axvline(subplot.mark, color="0.7", linewidth=0.8, zorder=0)
        if subplot.is_log:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if axes.dataLim.y1 < _ONLY_POWERS_FROM else (1,)))
            axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.yaxis.set_minor_formatter(NullFormatter())

    def _heat_map(self, chart: HeatMap) -> Figure:
        names = [wrapped(self.styles.names[label], _LONGEST_ROW_NAME) for label in chart.labels]
        count = len(chart.periods)
        row_height = 0.08 + _TEXT_HEIGHT * max(len(name.splitlines()) for name in names)
        figure, (axes,) = panels(1, 1.0 + row_height * len(names))
        scale = LinearSegmentedColormap.from_list("heat", chart.colours)
        mesh = axes.pcolormesh(chart.ratios, cmap=scale, vmin=1, vmax=chart.highest, edgecolors="white", linewidth=0.5)
        if count <= _MOST_NUMBERED_COLUMNS:
            for (row, column), ratio in np.ndenumerate(chart.ratios):
                look = {
                    "weight": "bold" if ratio == 1 else "normal",
                    "size": 7 if count <= _MOST_ROOMY_COLUMNS else 4.5,
                }
                text = f"{ratio:.2f}" if np.isfinite(ratio) else ""
                axes.text(column + 0.5, row + 0.5, text, look, ha="center", va="center", in_layout=False)
        named = slice(None, None, math.ceil(count / _MOST_NAMED_COLUMNS))
        periods = [
            "\n".join(wrapped(part, _LONGEST_COLUMN_NAME) for part in text.splitlines())
            for text in chart.periods[named]
        ]
        slant: dict[str, Any] = {
            "rotation": 45 if count <= _MOST_ROOMY_COLUMNS else 70,
            "ha": "right",
            "rotation_mode": "anchor",
        }
        if count <= _MOST_LEVEL_COLUMNS:
            slant = {}
        axes.set_xticks(np.arange(count)[named] + 0.5, periods, fontsize=7, **slant)
        axes.set_yticks(np.arange(len(names)) + 0.5, names)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(mesh, label=wrapped(chart.meaning, 8 + 4 * len(names)), extend="max", fraction=0.04, pad=0.02)
        return figure


def _label_y_axes(figure: Figure, axes: list[Axes], subplots: list[Subplot], columns: int, row_height: float) -> None:
    """Once for the figure where its rows share a label, and otherwise at the start of each row."""
    if len(subplots) > columns and len({subplot.y_label for subplot in subplots}) == 1:
        characters = int(figure.get_figheight() * _CHARACTERS_AN_INCH)
        figure.supylabel(wrapped(subplots[0].y_label, characters), fontsize=8)
        return
    for one, subplot in zip(axes[::columns], subplots[::columns], strict=True):
        one.set_ylabel(wrapped(subplot.y_label, int(row_height * _CHARACTERS_AN_INCH)))


def _time_axis(axes: Axes, days: Floats, most_ticks: int) -> bool:
    """Matplotlib's dates are day numbers too. Returns whether a recession was shaded."""
    first = float(np.nanmin(days))
    last = float(np.nanmax(days))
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
    Painter.of(lineup).save(PrintedCharts(lineup).across_sizes("cumulative-sd"), folder, ["png"])
