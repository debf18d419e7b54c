"""The answer of `risk` on one sheet of paper."""

import base64
import io
import textwrap
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from backtest.api.risk.history import REST
from backtest.api.risk.tables import (
    Breakdown,
    dates_of,
    notes_of,
    screen_of,
    short,
    sources_of,
    summary_table,
    title_of,
)
from backtest.core.time.spans import PERIOD_NAMES
from backtest.reports.figures.style import journal_style
from backtest.reports.tables.cells import plain_text
from backtest.reports.tables.markup import to_html

_SHEET = (8.27, 11.0)  # inches: it fits on both A4 and Letter
_MARGIN = 0.06  # of the sheet
_MOST_BARS = 8  # in a panel, before the others are summed
_MOST_ATTRIBUTES = 2
_TEXT_WIDTH = 145  # characters of the notes' type that fit across the sheet
_HEADLINE_WIDTH = 105
_BAR_ROOM = 0.8  # of a row
_TOP_SHARE = 0.23  # of the height, for the totals and the crises
_HEADINGS_WIDTH = 24  # characters, for all the strategies' labels above the totals
_MOST_NAMED = 3
_TABLE_EDGE = 0.95  # of the width of its panel
_NUMBERS_SHARE = 0.45
_TYPE_SIZE = 8  # points
_MOST_IN_FULL_SIZE = 4  # columns of numbers that fit at that size
_LEGEND_WIDTH = 110
_KEY_WIDTH = 8
_MODEL_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#999933", "#332288")
_GREY = "0.72"
_DARK = "0.3"
_HTML = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ max-width: 55rem; margin: auto; font-family: sans-serif }} img {{ width: 100% }}
details {{ overflow-x: auto; margin: 1rem }} td {{ text-align: right; padding: 0 .5rem }} th {{ text-align: left }}
@page {{ margin: 0 }} @media print {{ details {{ display: none }} img {{ display: block; width: auto; height: 99vh }} }}
</style>
<img alt="{headline}" src="data:image/svg+xml;base64,{image}">
<details><summary>The figures as tables</summary>{tables}</details></html>
"""


def save_page(table: pd.DataFrame, file: Path) -> None:
    """In the format that the file's suffix names."""
    kind = file.suffix.lower().removeprefix(".")
    with journal_style():
        figure = _sheet(table)
        if kind != "html":
            figure.savefig(file, format=kind)
            return
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None})
    page = _HTML.format(
        title=escape(title_of(table)),
        headline=escape(_headline(table)),
        image=base64.b64encode(image.getvalue()).decode(),
        tables="".join(map(to_html, screen_of(table))),
    )
    file.write_text(page, "utf-8")


def _headline(table: pd.DataFrame) -> str:
    attrs = table.attrs
    words = f"By {next(iter(attrs['models']))}, the portfolio's SD is {attrs['predicted_sd']:.1%} a year"
    if "tracking_error" in attrs:
        words += f", and its tracking error {attrs['tracking_error']:.1%}"
    loss = attrs["value_at_risk_95"]
    if np.isnan(loss):
        return f"{words}."
    in_money = "" if attrs["value"] is None else f" ({loss * attrs['value']:,.0f})"
    period = PERIOD_NAMES[attrs["frequency"]]
    return f"{words}. In one {period} out of twenty it should lose more than {loss:.1%}{in_money}."


def _sheet(table: pd.DataFrame) -> Figure:
    figure = Figure(_SHEET, layout="constrained")
    figure.get_layout_engine().set(rect=(_MARGIN, 0.1, 1 - 2 * _MARGIN, 0.8), hspace=0.04)  # type: ignore[union-attr, call-arg]
    figure.text(_MARGIN, 0.965, title_of(table), fontsize=15, weight="bold", va="top")
    figure.text(_MARGIN, 0.937, textwrap.fill(_headline(table), _HEADLINE_WIDTH), fontsize=9.5, va="top")
    notes = textwrap.fill(" ".join(notes_of(table)), _TEXT_WIDTH, max_lines=6)
    figure.text(_MARGIN, 0.092, notes, fontsize=7, color=_DARK, va="top")

    sources = list(sources_of(table, _MOST_BARS, _MOST_ATTRIBUTES))
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[_TOP_SHARE, 1 - _TOP_SHARE])[:, 0]
    if table.attrs["crises"]:
        left, right = top.subplots(1, 2, width_ratios=[5, 2])
        _draw_crises(right, table)
    else:
        left = top.subplots()
    _draw_summary(left, table)

    has_benchmark = "tracking_error" in table.attrs
    rows = [len(one.shares) for one in sources]
    grid = bottom.subplots(len(sources), 1 + has_benchmark, height_ratios=rows, squeeze=False, sharey="row")
    for axes, source in zip(grid, sources, strict=True):
        _draw_source(axes[0], source, is_active=False)
        if has_benchmark:
            _draw_source(axes[1], source, is_active=True)
    _draw_legend(bottom, table)
    return figure


def _headings(labels: list[str]) -> list[str]:
    """The labels or, where they would not fit, numbers that the legend explains."""
    do_fit = len(labels) * max(map(len, labels)) <= _HEADINGS_WIDTH and len(labels) <= _MOST_NAMED
    return labels if do_fit else [f"({number})" for number in range(1, len(labels) + 1)]


def _draw_legend(part: SubFigure, table: pd.DataFrame) -> None:
    labels = list(table.attrs["models"])
    texts = [one if one == label else f"{one} {label}" for one, label in zip(_headings(labels), labels, strict=True)]
    texts = [textwrap.fill(text, _LEGEND_WIDTH - _KEY_WIDTH) for text in texts]
    keys = [Patch(color=_colour(number), label=text) for number, text in enumerate(texts)]
    keys.append(Patch(color=_GREY, label="Weight, or active weight" if "tracking_error" in table.attrs else "Weight"))
    widths = [len(str(key.get_label())) + _KEY_WIDTH for key in keys]
    columns = len(keys) if sum(widths) <= _LEGEND_WIDTH else max(_LEGEND_WIDTH // max(widths), 1)
    part.legend(handles=keys, loc="outside upper center", ncols=columns)


def _draw_summary(axes: Axes, table: pd.DataFrame) -> None:
    summary = summary_table(table)
    axes.axis("off")
    count = len(summary.header) - 1
    step = _NUMBERS_SHARE / count
    size = min(_TYPE_SIZE, _TYPE_SIZE * _MOST_IN_FULL_SIZE / count)
    header = ["", *_headings(summary.header[1:])]
    for line, row in enumerate([header, *summary.rows]):
        for column, cell in enumerate(row):
            place = _TABLE_EDGE - (count - column) * step if column else 0
            style = {"ha": "right" if column else "left", "weight": "normal" if line else "bold"}
            axes.text(place, -line, plain_text(cell), va="bottom", fontsize=size if column else _TYPE_SIZE, **style)  # type: ignore[arg-type]
    axes.axhline(-0.1, xmax=_TABLE_EDGE, color="black", linewidth=0.6)
    axes.set(xlim=(0, 1), ylim=(-len(summary.rows), 1))


def _draw_source(axes: Axes, source: Breakdown, is_active: bool) -> None:
    shares = source.active_shares if is_active else source.shares
    assert shares is not None
    bars = {_colour(number): column for number, (_, column) in enumerate(shares.items())}
    if REST in shares.index:
        bars = {_DARK: shares.iloc[:, 0]}  # the same for every estimator
    else:
        bars[_GREY] = source.weights["active_weight" if is_active else "weight"]
    is_uncrowded = len(bars) <= 2
    _draw_bars(axes, bars, [short(str(name)) for name in shares.index], labelled=int(is_uncrowded))
    axes.set_title(f"Share of {'active ' if is_active else ''}variance by {short(source.title)}", loc="left")


def _draw_crises(axes: Axes, table: pd.DataFrame) -> None:
    crises = table.attrs["crises"]
    falls = -pd.DataFrame(crises).T.filter(like="drawdown")
    title = "Deepest fall in past crises"
    if "benchmark_drawdown" in falls:
        title += "\n(benchmark in light grey)"
    names = []
    for name, crisis in crises.items():
        unlisted = f", {crisis['estimated']:.0%} unlisted" if crisis["estimated"] else ""
        names.append(f"{name}\n{dates_of(crisis)}\nreturn {crisis['return']:+.0%}{unlisted}")
    bars = {colour: falls[column] for colour, column in zip((_DARK, _GREY), falls, strict=False)}
    _draw_bars(axes, bars, names, labelled=len(bars))
    axes.margins(x=0.35)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    axes.set_title(title, loc="right")


def _draw_bars(axes: Axes, bars: dict[str, pd.Series], names: list[str], labelled: int) -> None:
    """A row for each name, with a bar of each colour. The first `labelled` colours have their numbers."""
    thickness = _BAR_ROOM / len(bars)
    for number, (colour, values) in enumerate(bars.items()):
        places = np.arange(len(names)) - _BAR_ROOM / 2 + (number + 0.5) * thickness
        drawn = axes.barh(places, np.nan_to_num(values.to_numpy(float)), thickness, color=colour)
        if number < labelled:
            axes.bar_label(drawn, ["" if pd.isna(one) else f"{one:z.0%}" for one in values], padding=2, fontsize=6.5)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def _colour(number: int) -> str:
    return _MODEL_COLOURS[number % len(_MODEL_COLOURS)]
