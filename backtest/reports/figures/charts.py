"""Which figures a report has, and what each one says."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from backtest.core.time.months import month_name, parse_month
from backtest.reports.comparison.lineup import BASES, Lineup
from backtest.reports.comparison.names import size_name
from backtest.reports.comparison.periods import RANGES, Period
from backtest.reports.figures.choices import MOST_RECORDED, recorded_subplots, share_subplots
from backtest.reports.figures.subplots import (
    HeatMap,
    Subplot,
    SubplotMaker,
    exposure_subplots,
    heat_map,
    response_subplots,
)
from backtest.reports.statistics.blocks import LEAST_MONTHS
from backtest.reports.tables.notes import basis_phrase

_PRINT_POINTS = 1500  # of a line: more than a printer resolves


class ChartKind(NamedTuple):
    """A figure of one subplot for each size, period and basis."""

    title: str
    caption: str
    subplot: Callable[[SubplotMaker], Subplot]
    depends_on_costs: bool = True
    accumulates: bool = False  # each value depends on every return since the period began


KINDS = {
    "cumulative-sd": ChartKind(
        "Cumulative SD",
        "Annual SD of all returns up to each date, drawn once there are enough of them.",
        SubplotMaker.cumulative_sd,
        accumulates=True,
    ),
    "rolling-sd": ChartKind(
        "Rolling SD", "Annual SD over a moving window, which may reach back before the period.", SubplotMaker.rolling_sd
    ),
    "relative-sd": ChartKind(
        "SD relative to the baseline",
        "SD up to each date over that of the baseline. The interval starts once there are enough months for a test. "
        "Where it lies below 1, it marks lower risk.",
        SubplotMaker.relative_sd,
        accumulates=True,
    ),
    "wealth": ChartKind(
        "Wealth", "Value of 1 invested, risk-free return included.", SubplotMaker.wealth, accumulates=True
    ),
    "drawdown": ChartKind(
        "Drawdown", "The share of its peak that wealth has lost.", SubplotMaker.drawdown, accumulates=True
    ),
    "sd-turnover": ChartKind(
        "Risk and trading", "Annual SD against turnover. Lower left is best.", SubplotMaker.sd_against_turnover
    ),
    "sharpe-cost": ChartKind(
        "Sharpe ratio and costs",
        "Net Sharpe ratio of the same trades at other costs. A vertical rule marks the cost that was charged.",
        SubplotMaker.sharpe_against_cost,
        depends_on_costs=False,
    ),
    "exposure": ChartKind(
        "Gross exposure",
        "Gross exposure: 1 means no short positions.",
        SubplotMaker.gross_exposure,
        depends_on_costs=False,
    ),
}
HEAT_MAP = "Each strategy's SD over the lowest SD of the same period, in numbers and in colour."
CHOICES = "The share of each member at each trade, chosen from earlier results alone."
RECORDED = (
    f"What the estimators recorded at each trade, up to {MOST_RECORDED} values. The run's choices.parquet has all."
)
RESTARTS = "Each stretch starts again from 1."
NETWORKS = (
    "The nonlinearity that the networks learned: their fit less that of least squares, as one factor moves and the "
    "others stay at their means. Lines are the median asset, averaged over the windows. Zero is a linear model."
)


@dataclass(frozen=True)
class Chart:
    """A figure for print.

    Attributes:
        kind, top: they make its file name. `top` is None also where it shows every size.
        shares_y: "all" subplots have one scale, or each "row", or "none". With "none" their dates may differ too.
    """

    kind: str
    caption: str
    content: list[Subplot] | HeatMap
    top: int | None = None
    columns: int = 3
    row_height: float = 2.7  # inches
    shares_y: str = "all"
    names_in_legend: bool = True

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.top}" if self.top else self.kind


class PrintedCharts:
    """The figures for print, of the whole run on one basis."""

    def __init__(self, lineup: Lineup, basis: str = "gross") -> None:
        self._lineup = lineup
        self._basis = basis
        self._whole = lineup.whole

    def _maker(self, top: int | None, period: Period | None = None, basis: str | None = None) -> SubplotMaker:
        stride = math.ceil(len(self._lineup.days) / _PRINT_POINTS)
        return SubplotMaker(self._lineup, top, period or self._whole, basis or self._basis, stride)

    def _caption(self, text: str, *facts: str) -> str:
        scope = ", ".join(filter(None, [*facts, self._whole.dates]))
        return f"{text} {scope[0].upper()}{scope[1:]}."

    @property
    def _returns(self) -> str:
        return f"{self._lineup.frequency} returns {basis_phrase(self._lineup, self._basis)}"

    def across_sizes(self, name: str) -> Chart:
        kind = KINDS[name]
        sizes = self._lineup.by_size
        subplots = [replace(kind.subplot(self._maker(top)), title=size_name(top)) for top in sizes]
        caption = self._caption(kind.caption, self._returns if kind.depends_on_costs else "")
        return Chart(name, caption, subplots, columns=2 if len(sizes) == 4 else 3)

    def _four_panels(self) -> Chart:
        """Two samples by two sizes. The first sample is the paper's, or else two thirds of the run."""
        months = np.unique(self._whole.months)
        sizes = list(self._lineup.by_size)
        paper_ends = parse_month(RANGES["paper-1"].partition(":")[2])
        count = int(np.searchsorted(months, paper_ends, "right"))
        ending = "as in Caner and Daniele"
        if not LEAST_MONTHS <= count < len(months):
            ending = "after two thirds of the run"
            count = 2 * len(months) // 3 + 1
        samples = self._lineup.timeline.periods(f":{month_name(months[count - 1])}")[0], self._whole
        cases = [(period, top) for period in samples for top in dict.fromkeys([sizes[0], sizes[-1]])]
        subplots = [
            replace(
                self._maker(top, period).cumulative_sd(),
                title=f"({letter}) {size_name(top)}, {' to '.join(period.ends)}",
            )
            for letter, (period, top) in zip("abcd", cases, strict=False)
        ]
        words = f"{KINDS['cumulative-sd'].caption[:-1]}, in two samples. The first ends {ending}."
        caption = self._caption(words, self._returns)
        return Chart("cumulative-sd-four-panels", caption, subplots, columns=2, row_height=2.4, shares_y="none")

    def _relative_sd(self, top: int | None) -> Chart:
        whole = self._maker(top).relative_sd()
        subplots = [replace(whole, lines=[line], title=self._lineup.name(line.label)) for line in whole.lines]
        caption = self._caption(KINDS["relative-sd"].caption, size_name(top), self._returns)
        height = 1.4 if len(subplots) > 4 else 2.2
        return Chart("relative-sd", caption, subplots, top, columns=4, row_height=height, names_in_legend=False)

    def _wealth(self, top: int | None) -> Chart:
        makers = [self._maker(top, basis=basis) for basis in BASES]
        titles = [basis_phrase(self._lineup, basis).capitalize() for basis in BASES]
        above = [replace(maker.wealth(), title=title) for maker, title in zip(makers, titles, strict=True)]
        is_log = any(subplot.is_log for subplot in above)
        subplots = [*(replace(subplot, is_log=is_log) for subplot in above), *(maker.drawdown() for maker in makers)]
        restarts = f" {RESTARTS}" if len(self._whole.stretches) > 1 else ""
        caption = self._caption(f"Wealth and drawdown, risk-free return included.{restarts}", size_name(top))
        return Chart("wealth", caption, subplots, top, columns=2, row_height=2.1, shares_y="row")

    def charts(self, periods: Sequence[Period]) -> Iterator[Chart]:
        """Those that have something to show. `periods` are the columns of the heat maps."""
        for chart in self._candidates(periods):
            if isinstance(chart.content, HeatMap) or any(subplot.lines for subplot in chart.content):
                yield chart

    def _candidates(self, periods: Sequence[Period]) -> Iterator[Chart]:
        lineup = self._lineup
        yield from (self.across_sizes("cumulative-sd"), self._four_panels(), self.across_sizes("rolling-sd"))
        for top in lineup.by_size:
            if lineup.baseline:
                yield self._relative_sd(top)
            caption = self._caption(HEAT_MAP, size_name(top), self._returns)
            yield Chart("heat-map", caption, heat_map(lineup, top, periods, self._basis), top)
            yield self._wealth(top)
            for held in lineup.details.attributes:
                subplots = exposure_subplots(lineup, held, top, _PRINT_POINTS)
                caption = self._caption(held.meaning, size_name(top))
                yield Chart(
                    f"exposure-by-{held.stem}", caption, subplots, top, row_height=1.5 if len(subplots) > 3 else 2.7
                )
            shares = share_subplots(lineup, top, _PRINT_POINTS)
            yield Chart("choices", self._caption(CHOICES, size_name(top)), shares, top, columns=1, row_height=1.8)
            recorded = recorded_subplots(lineup, top, _PRINT_POINTS)
            caption = self._caption(RECORDED, size_name(top))
            yield Chart("recorded", caption, recorded, top, row_height=1.8, shares_y="none")
        yield from map(self.across_sizes, ("sd-turnover", "sharpe-cost", "exposure"))
        if len(lineup.details.responses):
            yield Chart("networks", self._caption(NETWORKS), response_subplots(lineup), row_height=2.4)
