"""A grid's one table."""

from collections.abc import Sequence

import pandas as pd

from backtest.core.errors import counted
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.tables.cells import (
    USUAL_DIGITS,
    Cell,
    Number,
    Row,
    Table,
    digits_for,
    digits_to_tell_apart,
    stars,
)
from backtest.reports.tables.notes import stars_meaning
from backtest.studies.grid.ranks import Ranking

_LONGEST_VALUE = 24  # characters
_PERCENT_DIGITS = 1


def cell_names(settings: pd.DataFrame) -> list[str]:
    """Such as '3. window=60, top=100'. Cells are numbered as in cells.csv."""
    names = []
    for cell, row in settings.iterrows():
        choices = ", ".join(f"{axis}={_short(text)}" for axis, text in row.items() if text)
        names.append(f"{cell}. {choices or 'as in [run]'}")
    return names


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"...{text[3 - _LONGEST_VALUE :]}"


def grid_table(
    rankings: Sequence[Ranking],
    settings: pd.DataFrame,
    entrants: Sequence[Entrant],
    baseline: Entrant | None,
    notes: Sequence[str],
    digits: int | None = None,
) -> Table:
    """`settings` has a row for each cell, and the columns that vary. `digits` is --digits."""
    names = dict(zip(settings.index, cell_names(settings), strict=True))
    rows: list[Row] = []
    for ranking in rankings:
        count = int(ranking.counted.sum())
        rows.append(f"{ranking.measure.title}, {counted(count, 'cell')}")
        values = ranking.values.to_numpy()
        places = digits or digits_to_tell_apart(values, digits_for(values.ravel()))
        rows += [[names[cell], *_figures(ranking, cell, places)] for cell in names if cell not in ranking.repeats]
        rows += _summary(ranking)
    own = [
        "Strategies are ranked within each cell, before rounding, and a tie shares the win. "
        "Mean and worst ranks stand beside the gaps."
    ]
    if any(ranking.repeats for ranking in rankings):
        own.append("A cell whose figures repeat another's, as when only costs differ, is shown and counted once.")
    if any(ranking.failed.any(axis=None) for ranking in rankings):
        own.append("A strategy that failed ranks last in that cell. A cell where all failed is not counted.")
    if baseline and any(ranking.p_values.notna().any(axis=None) for ranking in rankings):
        own.append(stars_meaning(baseline.name, "Holm-adjusted within the cell"))
    own.append("The cells share their data, so a share of wins is not a test.")
    return Table(
        name="robustness",
        title="Ranks and gaps across the grid",
        header=["Cell", *(heading for _ in entrants for heading in ("Value", "Rank"))],
        rows=rows,
        notes=[" ".join(own), *notes],
        groups=[("", 1), *((one.name, 2) for one in entrants)],
    )


def _figures(ranking: Ranking, cell: int, digits: int) -> list[Cell]:
    figures: list[Cell] = []
    for label, value in ranking.values.loc[cell].items():
        rank = ranking.ranks.at[cell, label]
        figure = Number(value, digits, is_best=rank == 1, marks=stars(ranking.p_values.at[cell, label]))
        figures += ["failed" if ranking.failed.at[cell, label] else figure, Number(rank, 0)]
    return figures


def _summary(ranking: Ranking) -> list[Row]:
    summary = ranking.summary
    gap = ranking.measure.gap_title
    gap_digits = _PERCENT_DIGITS if ranking.measure.is_risk else USUAL_DIGITS

    def row(title: str, values: pd.Series, digits: int, ranks: pd.Series | None = None, rank_digits: int = 0) -> Row:
        cells: list[Cell] = [title]
        for label, value in values.items():
            cells += [Number(value, digits), "" if ranks is None else Number(ranks[label], rank_digits)]
        return cells

    return [
        row("Share of wins, %", 100 * summary["win_share"], 0),
        row(f"Mean gap, {gap}", summary["mean_gap"], gap_digits, summary["mean_rank"], rank_digits=1),
        row(f"Worst gap, {gap}", summary["worst_gap"], gap_digits, summary["worst_rank"]),
    ]
