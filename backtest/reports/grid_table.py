"""A grid's one table."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from backtest.reports.cells import Cell, Number, Row, Table, digits_for, stars
from backtest.reports.entrants import Entrant
from backtest.reports.grid_ranks import Ranking

_LONGEST_VALUE = 24  # characters


@dataclass
class _Ranked(Number):
    rank: int = 0

    @property
    def suffix(self) -> str:
        return f" ({self.rank})" if self.rank else ""


def cell_names(settings: pd.DataFrame) -> list[str]:
    """Such as '3. window=60, top=100'. Cells are numbered as in cells.csv."""
    return [
        f"{cell}. {', '.join(f'{axis}={_short(text)}' for axis, text in row.items() if text) or 'as in [run]'}"
        for cell, row in settings.iterrows()
    ]


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"...{text[3 - _LONGEST_VALUE :]}"


def grid_table(
    rankings: Sequence[Ranking],
    settings: pd.DataFrame,
    entrants: Sequence[Entrant],
    baseline: Entrant | None,
    notes: Sequence[str],
) -> Table:
    """`settings` has a row for each cell, and the columns that vary."""
    names = dict(zip(settings.index, cell_names(settings), strict=True))
    rows: list[Row] = []
    for ranking in rankings:
        count = int(ranking.counted.sum())
        rows.append(f"{ranking.measure.title} (rank), {count:,} cell{'' if count == 1 else 's'}")
        digits = digits_for(ranking.values.to_numpy().ravel())
        rows += [[names[cell], *_figures(ranking, cell, digits)] for cell in names if cell not in ranking.repeats]
        rows += _summary(ranking)
    own = ["Strategies are ranked within each cell, and a tie shares the win."]
    if any(ranking.repeats for ranking in rankings):
        own.append("A cell whose figures repeat another's, as when only costs differ, is shown and counted once.")
    if any(ranking.failed.any(axis=None) for ranking in rankings):
        own.append("A strategy that failed ranks last in that cell. A cell where all failed is not counted.")
    if baseline and any(ranking.p_values.notna().any(axis=None) for ranking in rankings):
        own.append(
            f"*, **, ***: differs from {baseline.name} at 10%, 5%, 1% (Ledoit-Wolf block bootstrap, "
            "Holm-adjusted within the cell)."
        )
    own.append("The cells share their data, so a share of wins is not a test.")
    header = ["Cell", *(one.name for one in entrants)]
    return Table("robustness", "Ranks and gaps across the grid", header, rows, [" ".join(own), *notes])


def _figures(ranking: Ranking, cell: int, digits: int) -> list[Cell]:
    figures: list[Cell] = []
    for label, value in ranking.values.loc[cell].items():
        if ranking.failed.at[cell, label]:
            figures.append("failed")
        else:
            rank = 0 if pd.isna(value) else int(ranking.ranks.at[cell, label])
            figures.append(_Ranked(value, digits, rank == 1, stars(ranking.p_values.at[cell, label]), rank=rank))
    return figures


def _summary(ranking: Ranking) -> list[Row]:
    summary, gap = ranking.summary, ranking.measure.gap_title
    gap_digits = 1 if ranking.measure.is_risk else 3
    lines = {
        "Share of wins, %": (100 * summary["win_share"], 0),
        "Mean rank": (summary["mean_rank"], 1),
        f"Mean gap, {gap}": (summary["mean_gap"], gap_digits),
        f"Worst gap, {gap}": (summary["worst_gap"], gap_digits),
    }
    return [[title, *(Number(value, digits) for value in values)] for title, (values, digits) in lines.items()]
