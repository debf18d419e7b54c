"""The page's figures as data: the subplots of every view, for web/plots.js to draw."""

import base64
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.measures import BASES
from backtest.reports.comparison.names import size_name
from backtest.reports.comparison.periods import RECESSION_DAYS, Period
from backtest.reports.figures.charts import HEAT_MAP, KINDS, NETWORKS
from backtest.reports.figures.looks import looks_of
from backtest.reports.figures.subplots import Subplot, SubplotMaker, exposure_subplots, heat_map, response_subplots
from backtest.reports.tables.notes import basis_phrase

# A point takes 5.3 bytes of the page. Daily lines are thinned to stay within this many.
_POINTS = 1_100_000
_EXPOSURE_POINTS = 200_000
_LINES_A_VIEW = 4.5  # for each strategy: two SDs, wealth, drawdown, and an exposure that both bases share
_MONTHLY_LINES_A_VIEW = 3  # relative SD and its band, which are never thinned
_FEWEST_POINTS = 40  # of a line, however many lines there are


def size_key(top: int | None) -> str:
    return str(top or "all")


class _Arrays:
    """Each distinct array is stored once, as base64 of 32-bit floats, and referred to by its number."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def add(self, values: Floats) -> int:
        text = base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()
        return self.numbers.setdefault(text, len(self.numbers))


def page_figures(lineup: Lineup, periods: Sequence[Period]) -> dict[str, Any]:
    arrays = _Arrays()
    labels = list(lineup.entrants)

    def encoded(subplots: list[Subplot], scope: str) -> dict[str, Any]:
        def lines(subplot: Subplot) -> list[list[int]]:
            return [
                [labels.index(line.label), *map(arrays.add, (line.x, line.y, *(line.band or ())))]
                for line in subplot.lines
            ]

        return {"scope": scope, "subplots": [vars(subplot) | {"lines": lines(subplot)} for subplot in subplots]}

    stride = _stride(lineup, periods)
    figures = {name: _figure(name, kind.title, kind.caption, "size", "period", "basis") for name, kind in KINDS.items()}
    figures["heat-map"] = _figure("heat-map", "SD by period", HEAT_MAP, "size", "basis")
    for top in lineup.by_size:
        for basis in BASES:
            returns = f"{lineup.frequency} returns {basis_phrase(lineup, basis)}"
            for period in periods:
                view = SubplotMaker(
                    lineup, top, period, basis, max(min(stride, int(period.inside.sum()) // _FEWEST_POINTS), 1)
                )
                for name, kind in KINDS.items():
                    subplot = kind.subplot(view)
                    key = f"{size_key(top)}|{period.name}|{basis}"
                    costs = returns if kind.depends_on_costs else "the same for gross and net returns"
                    scope = f"{size_name(top)}, {costs}. {period.caption(lineup.months)}."
                    figures[name]["views"][key] = encoded([subplot], scope + _remarks(name, subplot, view))
            grid = heat_map(lineup, top, periods, basis)
            figures["heat-map"]["views"][f"{size_key(top)}|{basis}"] = vars(grid) | {
                "scope": f"{size_name(top)}, {returns}. It shows every period, whichever is chosen.",
                "labels": [labels.index(label) for label in grid.labels],
                "ratios": [arrays.add(row) for row in grid.ratios],
            }
    exposure_lines = sum(len(held.groups) * len(held.tables) for held in lineup.attributes)
    for held in lineup.attributes:
        name = f"exposure-by-{held.stem}"
        figures[name] = _figure(name, f"Exposure by {held.attribute}", held.meaning, "size")
        for top in lineup.by_size:
            subplots = exposure_subplots(lineup, held, top, max(_EXPOSURE_POINTS // exposure_lines, _FEWEST_POINTS))
            scope = f"{size_name(top)}. It covers the whole run whatever the period, and does not depend on costs."
            figures[name]["views"][size_key(top)] = encoded(subplots, scope)
    if len(lineup.responses):
        figures["networks"] = _figure("networks", "Inside the networks", NETWORKS)
        scope = "It covers the whole run and every size, whatever the switches say."
        figures["networks"]["views"][""] = encoded(response_subplots(lineup), scope)
    return {
        "figures": list(figures.values()),
        "arrays": list(arrays.numbers),
        "strategies": _strategies(lineup),
        "recessions": RECESSION_DAYS,
        "dateFormat": "%Y-%m" if lineup.frequency == "monthly" else "%Y-%m-%d",
        "warnings": lineup.warnings,
    }


def _figure(name: str, title: str, caption: str, *follows: str) -> dict[str, Any]:
    """Its views are keyed by the values of the switches that it follows, joined by '|'."""
    return {"name": name, "title": title, "caption": caption, "follows": follows, "views": {}}


def _stride(lineup: Lineup, periods: Sequence[Period]) -> int:
    views = len(BASES) * sum(map(len, lineup.by_size.values()))
    returns = sum(int(period.inside.sum()) for period in periods)
    months = sum(len(np.unique(lineup.months[period.inside])) for period in periods)
    return math.ceil(_LINES_A_VIEW * views * returns / max(_POINTS - _MONTHLY_LINES_A_VIEW * views * months, 1))


def _remarks(name: str, subplot: Subplot, view: SubplotMaker) -> str:
    remarks = ""
    if subplot.form == "time" and name != "relative-sd" and view.stride > 1:
        which = "deepest" if name == "drawdown" else "last"
        remarks += f" Each point is the {which} of {view.stride} {view.lineup.frequency} values."
    if name in ("wealth", "drawdown") and len(view.period.stretches) > 1:
        remarks += " Each stretch starts again from 1."
    return remarks


def _strategies(lineup: Lineup) -> list[dict[str, Any]]:
    looks = looks_of(lineup.estimators)
    return [
        {"label": label, "name": one.full_name, "summary": one.summary}
        | {"colour": looks[label].colour, "dash": looks[label].dash, "symbol": looks[label].symbol}
        for label, one in lineup.entrants.items()
    ]
