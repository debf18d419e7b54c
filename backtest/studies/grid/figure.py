"""A grid's one figure: for each measure, every cell's ranks beside its gaps, under the shares of wins."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.names import wrapped
from backtest.reports.figures.style import WIDTH, Styles, journal_style, save
from backtest.studies.grid.ranks import Ranking
from backtest.studies.grid.table import cell_names

# In inches.
_ROW_HEIGHT = 0.14
_WINS_HEIGHT = 0.4
_MARGINS = 1.0
_MOST_NAMED = 60  # cells: with more, a row is too thin for text
_LONGEST_NAME = 48  # characters of a cell's name: longer ones would squeeze the plots
_LONGEST_STRATEGY = 18  # characters on one slanted line
_SMALL = 6.5  # points
_DARK_SHARE = 0.45  # of the ranks, whose numbers are white


def save_grid_figure(
    rankings: Sequence[Ranking],
    settings: pd.DataFrame,
    entrants: Sequence[Entrant],
    stem: Path,
    footnote: str,
    formats: Iterable[str],
) -> None:
    names = {one.label: one.name for one in entrants}
    styles = Styles(list(names), names, {one.label: one.estimator for one in entrants})
    titles = dict(zip(settings.index, cell_names(settings), strict=True))
    shown = [[cell for cell in titles if cell not in ranking.repeats] for ranking in rankings]
    heights = [size for cells in shown for size in (_WINS_HEIGHT, _ROW_HEIGHT * np.clip(len(cells), 4, _MOST_NAMED))]
    with journal_style():
        figure = Figure((WIDTH, sum(heights) + _MARGINS * len(rankings)), layout="constrained")
        grid = figure.add_gridspec(len(heights), 2, height_ratios=heights, width_ratios=[1, 1.15])
        for at, (ranking, cells) in enumerate(zip(rankings, shown, strict=True)):
            ranks = figure.add_subplot(grid[2 * at + 1, 0])
            _draw_wins(figure.add_subplot(grid[2 * at, 0], sharex=ranks), ranking, styles)
            _draw_ranks(ranks, ranking, {cell: titles[cell] for cell in cells}, list(names.values()))
            _draw_gaps(figure.add_subplot(grid[2 * at + 1, 1], sharey=ranks), ranking, cells, styles)
        styles.legend(figure, lines=False)
        key = "Rank 1 is the best, and the darkest."
        if any(ranking.failed.any(axis=None) for ranking in rankings):
            key += " A cross is a failure."
        save(figure, stem, f"{key} {footnote}", formats)


def _draw_wins(axes: Axes, ranking: Ranking, styles: Styles) -> None:
    shares = ranking.summary["win_share"].fillna(0)
    bars = axes.bar(range(len(shares)), shares, color=[styles[label]["color"] for label in shares.index])
    axes.bar_label(bars, [f"{share:.0%}" for share in shares], fontsize=_SMALL, padding=1)
    axes.set(ylim=(0, 1.45 * max(shares.max(), 0.01)), yticks=[])
    axes.set_title(ranking.measure.title, loc="left")
    axes.set_ylabel("Share of wins", rotation=0, ha="right", va="center")
    axes.spines["left"].set_visible(False)
    axes.tick_params(bottom=False, labelbottom=False)


def _draw_ranks(axes: Axes, ranking: Ranking, titles: dict[int, str], names: list[str]) -> None:
    cells = list(titles)
    count = len(names)
    ranks = ranking.ranks.loc[cells].to_numpy()
    failed = ranking.failed.loc[cells].to_numpy(bool)
    # The scale runs past the last rank, so that white is left for failures.
    shades = np.where(failed, np.nan, ranks)
    axes.imshow(shades, "Blues_r", vmin=1, vmax=1 + 1.1 * count, aspect="auto", interpolation="nearest")
    axes.plot(*np.nonzero(failed)[::-1], "x", color="firebrick", scalex=False, scaley=False)
    axes.set_xticks(range(count), [wrapped(name, _LONGEST_STRATEGY) for name in names], fontsize=_SMALL)
    for label in axes.get_xticklabels():
        label.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(cells) > _MOST_NAMED:
        step = len(cells) // 10
        axes.set_yticks(range(0, len(cells), step), [str(cell) for cell in cells[::step]])
        axes.set_ylabel("Cell, as numbered in the table")
        return
    fits = max(map(len, titles.values())) <= _LONGEST_NAME
    axes.set_yticks(
        range(len(cells)), list(titles.values()) if fits else [f"Cell {cell}" for cell in cells], fontsize=_SMALL
    )
    for row, column in np.argwhere(~np.isnan(shades)):
        colour = "white" if ranks[row, column] - 1 < _DARK_SHARE * count else "black"
        axes.text(column, row, f"{ranks[row, column]:.0f}", color=colour, fontsize=_SMALL, ha="center", va="center")


def _draw_gaps(axes: Axes, ranking: Ranking, cells: list[int], styles: Styles) -> None:
    gaps = ranking.gaps.loc[cells]
    for label in gaps:
        (dots,) = axes.plot(gaps[label], range(len(cells)), scaley=False, clip_on=False, **styles[label])
        dots.set_linestyle("")
    # Near the best, small gaps decide the ranks. Far from it, one poor strategy would crowd them together.
    widest = np.nanmax(gaps.to_numpy(), initial=0) or 1.0
    axes.set_xscale("function", functions=(lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x)))
    axes.set_xlim(-widest / 1000, widest * 1.05)
    ticks = [float(f"{widest * share:.1g}") for share in (0, 0.03, 0.12, 0.3, 0.6)]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlabel(f"Gap, {ranking.measure.gap_title} (square-root scale)")
    axes.tick_params(left=False, labelleft=False)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color="0.9", linewidth=0.5)
