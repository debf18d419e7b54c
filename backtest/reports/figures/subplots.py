"""The numbers behind the figures. The printed ones and those on the page are both drawn from these."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.time.months import first_day
from backtest.core.time.spans import PERIOD_NAMES, YEAR, Span
from backtest.engine.record.metrics import annual_sd, sharpe_ratio
from backtest.reports.comparison.exposures import Exposures
from backtest.reports.comparison.lineup import Lineup, Performance, cut, net_at, side_by_side
from backtest.reports.comparison.measures.performance import drawdowns_within
from backtest.reports.comparison.periods import Period
from backtest.reports.statistics.blocks import by_month, month_starts
from backtest.reports.statistics.inference import running_ratio_margin

_ROLLING = {"monthly": Span(36, "m"), "weekly": Span(52, "w"), "daily": Span(252, "d")}
_COST_POINTS = 21  # the curve is nearly straight
_LEAST_HIGHEST_COST = 100  # basis points, at the end of the axis
_ROOM_PAST_COST = 1.5  # the axis reaches this multiple of the cost that was charged
_TO_MID_MONTH = 14  # days from the first
LOG_SCALE_FROM = 4  # highest wealth over lowest


def drawn_days(lineup: Lineup) -> Floats:
    """Where each return is drawn. A month's is in its middle, since its last day looks like the next month's tick."""
    days = first_day(lineup.months) + _TO_MID_MONTH if lineup.frequency == "monthly" else lineup.days
    return days.astype(float)


class Line(NamedTuple):
    """One strategy in one subplot. NaN breaks it. `band` holds the lower and upper edge of its shading."""

    label: str
    x: Floats
    y: Floats
    band: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class Subplot:
    """One set of axes. On a time axis, x is the day number.

    Attributes:
        is_stacked: the lines are the members of a mix, and their shares are piled up to 1.
        level, mark: where to draw a horizontal and a vertical rule.
        band: what the shading around the lines means.
    """

    lines: list[Line]
    y_label: str
    x_label: str = ""
    title: str = ""
    form: Literal["time", "lines", "points"] = "time"
    is_stacked: bool = False
    is_log: bool = False
    level: float | None = None
    mark: float | None = None
    band: str = ""


@dataclass(frozen=True)
class HeatMap:
    """`ratios` has a row for each of `labels` and a column for each of `periods`."""

    labels: list[str]
    periods: list[str]
    ratios: Floats
    meaning: str
    highest: float = 1.3  # of the colour scale
    # From a ratio of 1 to `highest`. All are light, since a scale that turns dark has a middle that suits no ink.
    colours: tuple[str, ...] = ("#fffdf0", "#fdd276", "#f0833a")


@dataclass(frozen=True)
class SubplotMaker:
    """One size, period and basis. Each method gives a subplot, with one point for every `stride` returns."""

    lineup: Lineup
    top: int | None
    period: Period
    basis: str = "gross"
    stride: int = 1

    @cached_property
    def _group(self) -> dict[str, Performance]:
        return cut(self.lineup.by_size[self.top], self.period.inside)

    @cached_property
    def _returns(self) -> Floats:
        return side_by_side(self._group, self.basis)

    @cached_property
    def _total_returns(self) -> Floats:
        return self._returns + side_by_side(self._group, "rf")

    @cached_property
    def _starts(self) -> Ints:
        """The first row of each point."""
        return np.concatenate([np.arange(one.start, one.stop, self.stride) for one in self.period.stretches])

    def _ends(self, starts: Ints) -> Ints:
        return np.append(starts[1:], len(self._returns)) - 1

    def _broken(self, values: Floats, starts: Ints) -> Floats:
        """With NaN between stretches, so that no line joins them."""
        breaks = np.searchsorted(starts, [one.start for one in self.period.stretches[1:]])
        return np.insert(values.astype(float), breaks.astype(int), np.nan, axis=0)

    def _days(self, starts: Ints) -> Floats:
        return self._broken(drawn_days(self.lineup)[self.period.inside][self._ends(starts)], starts)

    def _lines(self, points: Floats) -> list[Line]:
        x = self._days(self._starts)
        columns = self._broken(points, self._starts).T
        return [Line(label, x, y) for label, y in zip(self._group, columns, strict=True) if np.isfinite(y).any()]

    def _sampled(self, values: Floats) -> list[Line]:
        return self._lines(values[self._ends(self._starts)])

    @cached_property
    def _running_sd(self) -> Floats:
        """An SD of less than a year is too noisy to draw, unless the period is short."""
        least = min(YEAR.whole_periods(self.lineup.per_year), len(self._returns) // 3 + 1)
        return math.sqrt(self.lineup.per_year) * pd.DataFrame(self._returns).expanding(least).std().to_numpy()

    def cumulative_sd(self) -> Subplot:
        return Subplot(self._sampled(self._running_sd), "Annual SD up to each date")

    def rolling_sd(self) -> Subplot:
        """The window reaches back before the period, and skips what is excluded."""
        kept = self.lineup.whole.inside
        whole = side_by_side(self.lineup.by_size[self.top], self.basis)[kept]
        frequency = self.lineup.frequency
        length = max(min(_ROLLING[frequency].whole_periods(self.lineup.per_year), len(whole) // 2), 2)
        sd = math.sqrt(self.lineup.per_year) * pd.DataFrame(whole).rolling(length).std().to_numpy()
        label = f"Annual SD over {length} {PERIOD_NAMES[frequency]}s"
        return Subplot(self._sampled(sd[self.period.inside[kept]]), label)

    def relative_sd(self) -> Subplot:
        """At month-ends."""
        label = f"SD over that of {self.lineup.entrants[self.lineup.baseline or ''].name}"
        if self.lineup.baseline not in self._group:
            return Subplot([], label)
        base = list(self._group).index(self.lineup.baseline)
        months = self.lineup.months[self.period.inside]
        starts = month_starts(months)
        squares = by_month((self._returns - self._returns.mean(axis=0)) ** 2, months)
        sd = self._running_sd[self._ends(starts)]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = self._broken(sd / sd[:, [base]], starts).T
        margins = running_ratio_margin(squares, squares[:, [base]], self.lineup.block(self.period))
        widths = self._broken(np.exp(margins / 2), starts).T  # the margins are of log variances
        days = self._days(starts)
        lines = []
        for name, ratio, width in zip(self._group, ratios, widths, strict=True):
            if name != self.lineup.baseline and np.isfinite(ratio).any():
                band = (ratio / width, ratio * width) if np.isfinite(width).any() else None
                lines.append(Line(name, days, ratio, band))
        return Subplot(lines, label, level=1, band="Approximate 95% interval")

    def wealth(self) -> Subplot:
        wealth = np.concatenate([np.cumprod(1 + self._total_returns[one], axis=0) for one in self.period.stretches])
        is_log = bool(wealth.min() > 0 and wealth.max() > LOG_SCALE_FROM * wealth.min())
        return Subplot(self._sampled(wealth), "Value of 1 invested", is_log=is_log)

    def drawdown(self) -> Subplot:
        """Each point is the deepest of those that it stands for, so that thinning hides no trough."""
        falls = np.column_stack([drawdowns_within(returns, self.period) for returns in self._total_returns.T])
        return Subplot(self._lines(-np.maximum.reduceat(falls, self._starts)), "Drawdown")

    def gross_exposure(self) -> Subplot:
        return Subplot(self._sampled(side_by_side(self._group, "gross_exposure")), "Gross exposure, sum of |w|")

    def sd_against_turnover(self) -> Subplot:
        months = self.period.length
        points = []
        for label, one in self._group.items():
            if not self.lineup.entrants[label].is_factor:
                turnover = one["turnover"].sum() / months
                sd = annual_sd(one[self.basis], self.lineup.per_year)
                points.append(Line(label, np.array([turnover]), np.array([sd])))
        return Subplot(points, "Annual SD", "Turnover per month", form="points")

    def sharpe_against_cost(self) -> Subplot:
        settings = [info["settings"] for info in self.lineup.infos.values()]
        paid = {None if one.get("cost_attribute") else one["cost_bps"] for one in settings}
        highest = max(_LEAST_HIGHEST_COST, _ROOM_PAST_COST * max(cost or 0 for cost in paid))
        costs = np.linspace(0, highest, _COST_POINTS)
        lines = [
            Line(label, costs, np.array([sharpe_ratio(net_at(one, cost), self.lineup.per_year) for cost in costs]))
            for label, one in self._group.items()
        ]
        mark = paid.pop() if len(paid) == 1 else None
        return Subplot(lines, "Net Sharpe ratio", "Cost, basis points", form="lines", mark=mark)


def heat_map(lineup: Lineup, top: int | None, periods: Sequence[Period], basis: str = "gross") -> HeatMap:
    """Each strategy's SD over the lowest among its peers, in each period."""
    group = lineup.by_size[top]
    labels = []
    ratios = []
    for peers in lineup.peers(group):
        sd = np.array(
            [[annual_sd(group[label][basis][one.inside], lineup.per_year) for one in periods] for label in peers]
        )
        labels += peers
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios.append(sd / sd.min(axis=0))
    meaning = "SD over the lowest of its period" + ("" if lineup.are_alike else ", on the same terms")
    return HeatMap(labels, [period.brief for period in periods], np.concatenate(ratios), meaning)


def exposure_subplots(lineup: Lineup, held: Exposures, top: int | None, most_points: int) -> list[Subplot]:
    """One subplot for each group, dated by each portfolio's first return."""
    tables = {label: held.tables[top, label] for label in lineup.entrants if (top, label) in held.tables}
    tables = {label: table.iloc[:: math.ceil(len(table) / most_points)] for label, table in tables.items()}
    days = {label: drawn_days(lineup)[table.index] for label, table in tables.items()}
    y_label = "Weight" if held.groups != [held.attribute] else "Exposure"
    subplots = []
    for group in held.groups:
        lines = [Line(label, days[label], table[group].to_numpy()) for label, table in tables.items()]
        subplots.append(Subplot(lines, y_label, title=group))
    return subplots


def response_subplots(lineup: Lineup) -> list[Subplot]:
    """One subplot for each factor: the network's fit less that of least squares, averaged over the windows."""
    subplots = []
    for factor, rows in lineup.details.responses.groupby("factor", sort=False):
        lines = []
        for label, own in rows.groupby("strategy", sort=False):
            means = own.groupby("z")[["low", "median", "high"]].mean()
            low, median, high = means.to_numpy(float).T
            lines.append(Line(str(label), means.index.to_numpy(float), median, (low, high)))
        x_label = f"{factor}, SDs from its mean"
        band = "10th to 90th percentile of assets"
        subplots.append(Subplot(lines, "Network less OLS, in asset SDs", x_label, form="lines", level=0, band=band))
    return subplots
