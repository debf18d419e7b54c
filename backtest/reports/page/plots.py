"""The page's figures as data: the subplots of every view, for web/plots.js to draw."""

import base64
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.reports.comparison.lineup import BASES, Lineup
from backtest.reports.comparison.names import display_name, estimator_in, size_name
from backtest.reports.comparison.periods import RECESSION_DAYS, Period
from backtest.reports.figures.charts import CHOICES, HEAT_MAP, KINDS, NETWORKS, RECORDED, RESTARTS, ChartKind
from backtest.reports.figures.choices import members_of, recorded_subplots, share_subplots
from backtest.reports.figures.looks import Look, looks_of
from backtest.reports.figures.subplots import (
    LOG_SCALE_FROM,
    Subplot,
    SubplotMaker,
    exposure_subplots,
    heat_map,
    response_subplots,
)
from backtest.reports.tables.notes import basis_phrase

# A point takes 5.3 bytes of the page. Daily lines are thinned to stay within this many.
_POINTS = 1_100_000
_EXPOSURE_POINTS = 200_000
_CHOICE_POINTS = 600  # of a line: about the pixels across a figure
_LINES_A_VIEW = 4.5  # for each strategy: two SDs, wealth, drawdown, and an exposure that both bases share
_MONTHLY_LINES_A_VIEW = 3  # relative SD and its band, which are never thinned
_FEWEST_POINTS = 40  # of a line, however many lines there are
_FREE_OF_COSTS = "It is the same for gross and net returns."
_WHOLE_RUN = "It covers the whole run whatever the period, and does not depend on costs."
View = dict[str, Any]


def size_key(top: int | None) -> str:
    """A value of the switch for size."""
    return str(top or "all")


class _Arrays:
    """Each distinct array is stored once, as base64 of 32-bit floats, and referred to by its number."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}

    def add(self, values: Floats) -> int:
        text = base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()
        return self.numbers.setdefault(text, len(self.numbers))


def page_figures(lineup: Lineup, periods: Sequence[Period]) -> dict[str, Any]:
    """What web/plots.js reads as `data`."""
    views = _Views(lineup, periods)
    figures = [views.of_kind(name, kind) for name, kind in KINDS.items()]
    figures += [views.heat_maps(), *views.of_whole_run()]
    return {
        "figures": [figure for figure in figures if any(map(_has_content, figure["views"].values()))],
        "arrays": list(views.arrays.numbers),
        "strategies": _strategies(lineup),
        "recessions": RECESSION_DAYS,
        "isMonthly": lineup.frequency == "monthly",
        "logScaleFrom": LOG_SCALE_FROM,
        "footnotes": lineup.footnotes,
    }


def _has_content(view: View) -> bool:
    return "ratios" in view or any(subplot["lines"] for subplot in view["subplots"])


class _Views:
    """A view is a figure at one setting of the switches that it follows, and its key is their values joined by '|'.

    `facts`, `dates` and `remarks` describe a view anywhere. `switches` is for readers of the page alone.
    """

    def __init__(self, lineup: Lineup, periods: Sequence[Period]) -> None:
        self.arrays = _Arrays()
        self._lineup = lineup
        self._periods = periods
        self._labels = list(lineup.entrants)
        self._members = members_of(lineup)

    def of_kind(self, name: str, kind: ChartKind) -> dict[str, Any]:
        lineup = self._lineup
        longest_stride = _stride(lineup, self._periods)
        views = {}
        for top, basis, period in product(lineup.by_size, BASES, self._periods):
            stride = max(min(longest_stride, int(period.inside.sum()) // _FEWEST_POINTS), 1)
            maker = SubplotMaker(lineup, top, period, basis, stride)
            subplot = kind.subplot(maker)
            facts = self._facts(top, basis if kind.depends_on_costs else None)
            view = self._view([subplot], facts, period, "" if kind.depends_on_costs else _FREE_OF_COSTS)
            view["remarks"] = _remarks(name, subplot, maker)
            view["since"] = period.ends[0] if kind.accumulates and len(period.stretches) == 1 else ""
            views[f"{size_key(top)}|{period.name}|{basis}"] = view
        return _figure(name, kind.title, kind.caption, ["size", "period", "basis"], views)

    def heat_maps(self) -> dict[str, Any]:
        views = {}
        for top, basis in product(self._lineup.by_size, BASES):
            grid = heat_map(self._lineup, top, self._periods, basis)
            views[f"{size_key(top)}|{basis}"] = vars(grid) | {
                "facts": self._facts(top, basis),
                "dates": self._lineup.whole.dates,
                "remarks": "" if self._lineup.are_alike else f"{grid.meaning}.",
                "switches": "It shows every period, whichever is chosen.",
                "labels": [self._labels.index(label) for label in grid.labels],
                "ratios": [self.arrays.add(row) for row in grid.ratios],
            }
        return _figure("heat-map", "SD by period", HEAT_MAP, ["size", "basis"], views)

    def of_whole_run(self) -> Iterator[dict[str, Any]]:
        lineup = self._lineup
        attributes = lineup.details.attributes
        yield self._by_size("choices", "Shares over time", CHOICES, partial(share_subplots, lineup), _CHOICE_POINTS)
        recorded = partial(recorded_subplots, lineup)
        yield self._by_size("recorded", "Recorded values", RECORDED, recorded, _CHOICE_POINTS, shares_y=False)
        for held in attributes:
            lines = sum(len(one.groups) * len(one.tables) for one in attributes)
            points = max(_EXPOSURE_POINTS // lines, _FEWEST_POINTS)
            name = f"exposure-by-{held.stem}"
            subplots = partial(exposure_subplots, lineup, held)
            yield self._by_size(name, f"Exposure by {held.attribute}", held.meaning, subplots, points)
        if len(lineup.details.responses):
            view = self._view(response_subplots(lineup), "Every size", lineup.whole, "It does not follow the switches.")
            yield _figure("networks", "Inside the networks", NETWORKS, [], {"": view})

    def _by_size(
        self,
        name: str,
        title: str,
        caption: str,
        subplots: Callable[[int | None, int], list[Subplot]],
        most_points: int,
        shares_y: bool = True,
    ) -> dict[str, Any]:
        views = {}
        for top in self._lineup.by_size:
            view = self._view(subplots(top, most_points), size_name(top), self._lineup.whole, _WHOLE_RUN)
            views[size_key(top)] = view | {"sharesY": shares_y}
        return _figure(name, title, caption, ["size"], views)

    def _facts(self, top: int | None, basis: str | None) -> str:
        costs = f" {basis_phrase(self._lineup, basis)}" if basis else ""
        return f"{size_name(top)}, {self._lineup.frequency} returns{costs}"

    def _view(self, subplots: list[Subplot], facts: str, period: Period, switches: str) -> View:
        return {
            "facts": facts,
            "dates": period.caption,
            "without": period.without,
            "switches": switches,
            "sharesY": True,
            "subplots": [vars(one) | {"lines": self._lines(one)} for one in subplots or [Subplot([], "")]],
        }

    def _lines(self, subplot: Subplot) -> list[list[int]]:
        """Each is its place in `_strategies`, and then the numbers of its arrays."""
        lines = []
        for line in subplot.lines:
            if subplot.is_stacked:
                place = len(self._labels) + self._members.index(line.label)
            else:
                place = self._labels.index(line.label)
            lines.append([place, *map(self.arrays.add, (line.x, line.y, *(line.band or ())))])
        return lines


def _figure(name: str, title: str, caption: str, follows: list[str], views: dict[str, View]) -> dict[str, Any]:
    return {"name": name, "title": title, "caption": caption, "follows": follows, "views": views}


def _stride(lineup: Lineup, periods: Sequence[Period]) -> int:
    """How many returns each point stands for, so that the page keeps to its budget."""
    views = len(BASES) * sum(map(len, lineup.by_size.values()))
    returns = sum(int(period.inside.sum()) for period in periods)
    months = sum(period.month_count for period in periods)
    points_wanted = _LINES_A_VIEW * views * returns
    points_left = max(_POINTS - _MONTHLY_LINES_A_VIEW * views * months, 1)
    return math.ceil(points_wanted / points_left)


def _remarks(name: str, subplot: Subplot, maker: SubplotMaker) -> str:
    remarks = []
    if subplot.form == "time" and name != "relative-sd" and maker.stride > 1:
        which = "deepest" if name == "drawdown" else "last"
        remarks.append(f"Each point is the {which} of {maker.stride} {maker.lineup.frequency} values.")
    if name in ("wealth", "drawdown") and len(maker.period.stretches) > 1:
        remarks.append(RESTARTS)
    return " ".join(remarks)


def _strategies(lineup: Lineup) -> list[dict[str, Any]]:
    """The entrants, and then the members of mixes. A member has no label, since it cannot be hidden."""

    def drawn(look: Look) -> dict[str, Any]:
        return {"colour": look.colour, "dash": look.dash, "symbol": look.symbol, "outline": look.outline}

    looks = looks_of(lineup.estimators)
    entrants = [
        {"label": label, "name": one.full_name, "summary": one.summary} | drawn(looks[label])
        for label, one in lineup.entrants.items()
    ]
    member_looks = looks_of({member: estimator_in(member) for member in members_of(lineup)})
    return entrants + [{"name": display_name(member)} | drawn(look) for member, look in member_looks.items()]
