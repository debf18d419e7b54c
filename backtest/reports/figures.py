"""The figures of a backtest."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from numpy.lib.stride_tricks import sliding_window_view

from backtest.core.arrays import Floats, Ints
from backtest.core.months import month_name, parse_month
from backtest.data.panel import SURVIVORSHIP_BIASED
from backtest.engine.metrics import annual_sd, drawdowns, sharpe_ratio
from backtest.engine.result import RunRecord
from backtest.reports.inference import LEAST_MONTHS, Pair
from backtest.reports.layouts import by_size
from backtest.reports.periods import RANGES, RECESSIONS
from backtest.reports.style import Styles, journal_style, panels, save, short
from backtest.reports.tracks import Track, Tracks, load_tracks, net_at, size_name

ROLLING_MONTHS = 36
_SETTLING_MONTHS = 12  # an SD of fewer months is too noisy to draw


def cumulative_sd(returns: Floats) -> Floats:
    """The annual SD of all returns up to each month, NaN for the first."""
    return np.sqrt(12) * pd.Series(returns).expanding().std().to_numpy()


def _years(months: Ints | int) -> Floats:
    return 1970 + (np.asarray(months) + 1) / 12


@dataclass
class Painter:
    """Each method draws one figure."""

    tracks: Tracks

    def __post_init__(self) -> None:
        self.styles = Styles(self.tracks.strategies)

    @property
    def footnote(self) -> str:
        biased = [caveat for caveat in self.tracks.caveats if caveat.startswith(SURVIVORSHIP_BIASED)]
        return " ".join(biased + ["Raw returns, with no risk-free rate."] * ("raw returns" in self.tracks.labels))

    def _by_size(self, label: str, lines: bool = True) -> tuple[Figure, dict[int | None, Axes]]:
        sizes = list(self.tracks.by_size)
        columns = 2 if len(sizes) == 4 else 3
        figure, axes = panels(len(sizes), 2.9, columns, len(self.tracks.strategies), sharey=True)
        for top, one in zip(sizes, axes, strict=True):
            one.set_title(size_name(top))
        for one in axes[::columns]:
            one.set_ylabel(label)
        self.styles.legend(figure, lines)
        return figure, dict(zip(sizes, axes, strict=True))

    def _over_time(self, axes: Axes, top: int | None, series: Callable[[Track], Floats], shown: slice) -> None:
        months = self.tracks.months[shown]
        for strategy, track in self.tracks.by_size[top].items():
            self.styles.line(axes, strategy, _years(months), series(track)[shown])
        _shade_recessions(axes, months)

    def _each_size(self, label: str, series: Callable[[Track], Floats], start: int) -> Figure:
        figure, axes = self._by_size(label)
        for top, one in axes.items():
            self._over_time(one, top, series, slice(start, None))
        return figure

    @property
    def _settled(self) -> int:
        return min(_SETTLING_MONTHS - 1, len(self.tracks.months) // 3)

    def cumulative_sd(self) -> Figure:
        return self._each_size("Annual SD up to each date", lambda track: cumulative_sd(track["gross"]), self._settled)

    def four_panels(self) -> Figure:
        """Two samples by two sizes. The first sample is the paper's where the run goes past it."""
        months, sizes = self.tracks.months, list(self.tracks.by_size)
        shorter = int(np.searchsorted(months, parse_month(RANGES["paper-1"][8:]), "right"))
        shorter = shorter if LEAST_MONTHS <= shorter < len(months) else 2 * len(months) // 3 + 1
        cases = [(end, top) for end in (shorter, len(months)) for top in dict.fromkeys([sizes[0], sizes[-1]])]
        figure, axes = panels(len(cases), 2.5, 2, len(self.tracks.strategies))
        for letter, one, (end, top) in zip("abcd", axes, cases, strict=False):
            self._over_time(one, top, lambda track: cumulative_sd(track["gross"]), slice(self._settled, end))
            one.set_title(f"({letter}) {size_name(top)}, {month_name(months[0])} to {month_name(months[end - 1])}")
        for one in axes[::2]:
            one.set_ylabel("Annual SD up to each date")
        self.styles.legend(figure)
        return figure

    def rolling_sd(self) -> Figure:
        length = max(min(ROLLING_MONTHS, len(self.tracks.months) // 2), min(2, len(self.tracks.months)))

        def rolling(track: Track) -> Floats:
            return np.append(
                np.zeros(length - 1),
                [annual_sd(part, 12) for part in sliding_window_view(track["gross"], length)],
            )

        return self._each_size(f"Annual SD over {length} months", rolling, length - 1)

    def exposure(self) -> Figure:
        return self._each_size("Gross exposure, sum of |w|", lambda track: track["gross_exposure"], 0)

    def relative_sd(self, top: int | None, baseline: str) -> Figure:
        group, months = self.tracks.by_size[top], self.tracks.months
        others = [name for name in group if name != baseline]
        figure, axes = panels(len(others), 1.5 if len(others) > 4 else 2.4, 4, sharex=True, sharey=True)
        ends = np.unique(np.linspace(LEAST_MONTHS, len(months), 40).astype(int))
        for name, one in zip(others, axes, strict=True):
            pairs = (Pair(group[name]["gross"][:end], group[baseline]["gross"][:end]) for end in ends)
            delta, se = np.array([pair.estimate("variance") for pair in pairs]).T
            x, band = _years(months[ends - 1]), np.exp((delta + 1.96 * np.outer([-1, 1], se)) / 2)
            one.fill_between(x, *band, color=self.styles[name]["color"], alpha=0.22, linewidth=0)
            self.styles.line(one, name, x, np.exp(delta / 2))
            one.axhline(1, color="0.3", linewidth=0.6)
            one.set_title(short(name, 24))
            one.locator_params(axis="x", nbins=3, integer=True)
        figure.suptitle(
            f"SD up to each date over that of {short(baseline, 30)}, with approximate 95% bands. {size_name(top)}",
            fontsize=8.5,
        )
        return figure

    def wealth(self, top: int | None) -> Figure:
        figure, axes = panels(4, 2.2, 2, len(self.tracks.strategies), sharex=True, sharey="row")
        for column, title, above, below in zip(("gross", "net"), ("before", "after"), axes[:2], axes[2:], strict=True):

            def total(track: Track, column: str = column) -> Floats:
                return track[column] + track["rf"]

            self._over_time(above, top, lambda track: np.cumprod(1 + total(track)), slice(None))
            self._over_time(below, top, lambda track: -100 * drawdowns(total(track)), slice(None))
            above.set_title(f"{size_name(top)}, {title} costs")
        low, high = axes[0].get_ylim()
        if high > 4 * max(low, 0):
            axes[0].set_yscale("log")
            axes[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 else (1,)))
            axes[0].yaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes[0].yaxis.set_minor_formatter(NullFormatter())
        axes[0].set_ylabel("Value of 1 invested")
        axes[2].set_ylabel("Drawdown, %")
        self.styles.legend(figure)
        return figure

    def sd_against_turnover(self) -> Figure:
        figure, axes = self._by_size("Annual SD", lines=False)
        for top, one in axes.items():
            for name, track in self.tracks.by_size[top].items():
                one.plot(track["turnover"].mean(), annual_sd(track["gross"], 12), markersize=6, **self.styles[name])
            one.margins(0.08)
            one.set_xlabel("Monthly turnover")
        return figure

    def sharpe_against_cost(self) -> Figure:
        figure, axes = self._by_size("Net Sharpe ratio")
        paid = max(info["settings"]["cost_bps"] for info in self.tracks.infos.values())
        costs = np.linspace(0, max(100, 1.5 * paid), 51)
        for top, one in axes.items():
            for name, track in self.tracks.by_size[top].items():
                self.styles.line(one, name, costs, [sharpe_ratio(net_at(track, cost), 12) for cost in costs])
            one.axvline(paid, color="0.8", linewidth=0.8, zorder=0)
            one.set_xlabel("Cost, basis points")
        return figure

    def heat_map(self, top: int | None, comparison: pd.DataFrame) -> Figure:
        rows = dict(by_size(comparison))[top]
        sd = rows.pivot(index="strategy", columns="period", values="sd").loc[
            rows["strategy"].unique(), rows["period"].unique()
        ]
        above_best = (100 * (sd / sd.min() - 1)).to_numpy()
        figure, (axes,) = panels(1, 0.9 + 0.22 * len(sd))
        mesh = axes.pcolormesh(above_best, cmap="cividis_r", vmin=0, vmax=30, edgecolors="white", linewidth=0.5)
        for (row, column), value in np.ndenumerate(sd.to_numpy() if sd.shape[1] <= 30 else np.zeros((0, 0))):
            gap, size = above_best[row, column], 7 if sd.shape[1] <= 15 else 4.5
            look = {
                "color": "white" if gap > 14 else "black",
                "weight": "bold" if gap == 0 else "normal",
                "size": size,
            }
            axes.text(
                column + 0.5,
                row + 0.5,
                f"{100 * value:.1f}".replace("nan", ""),
                look,
                ha="center",
                va="center",
                in_layout=False,
            )
        named = slice(None, None, -(-sd.shape[1] // 40))
        names = [short(name, 24) for name in sd.columns[named]]
        axes.set_xticks(
            np.arange(sd.shape[1])[named] + 0.5,
            names,
            rotation=35 if len(names) <= 15 else 60,
            ha="right",
            rotation_mode="anchor",
        )
        axes.set_yticks(np.arange(len(sd)) + 0.5, [short(name, 30) for name in sd.index])
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        axes.set_title(f"Annual SD in %, by period. {size_name(top)}")
        figure.colorbar(mesh, label="% above the lowest", extend="max", fraction=0.04, pad=0.02)
        return figure


def _shade_recessions(axes: Axes, months: Ints) -> None:
    axes.locator_params(axis="x", integer=True)
    for first, last in RECESSIONS:
        if first <= months[-1] and last >= months[0]:
            start, end = _years(max(first - 1, months[0])), _years(min(last, months[-1]))
            axes.axvspan(float(start), float(end), color="0.89", linewidth=0, zorder=0)


def save_main_figure(result: RunRecord, folder: Path) -> None:
    """The paper's Figure 1, with one panel for each size."""
    painter = Painter(load_tracks(result))
    with journal_style():
        save(painter.cumulative_sd(), folder / "cumulative-sd", painter.footnote, ["png"])
