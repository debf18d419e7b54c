"""Ranks, gaps and shares of wins across the cells of a grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_SAME = 1e-9  # relative: closer figures differ only by rounding


class Measure(NamedTuple):
    """A risk is best when lowest, and its gap is a percentage of the best. Other gaps are differences."""

    title: str
    is_risk: bool

    @property
    def gap_title(self) -> str:
        return "% above the lowest" if self.is_risk else "below the highest"


MEASURES = {
    "sd": Measure("SD before costs", is_risk=True),
    "sd_net": Measure("SD after costs", is_risk=True),
    "sr": Measure("Sharpe ratio before costs", is_risk=False),
    "sr_net": Measure("Sharpe ratio after costs", is_risk=False),
}


def duplicates_among(table: pd.DataFrame) -> dict[Any, Any]:
    """For each column that repeats an earlier one, the first such. Two that are unknown throughout are not alike."""
    values = table.to_numpy(float).T
    copies = {}
    for at, own in enumerate(values):
        same = np.isclose(values[:at], own, rtol=_SAME, atol=0, equal_nan=True).all(axis=1)
        if same.any() and not np.isnan(own).all():
            copies[table.columns[at]] = table.columns[same.argmax()]
    return copies


@dataclass
class Ranking:
    """Tables are cells by strategies. `p_values` are against the baseline, and NaN without one."""

    name: str
    values: pd.DataFrame
    failed: pd.DataFrame
    p_values: pd.DataFrame

    @property
    def measure(self) -> Measure:
        return MEASURES[self.name]

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """From each cell's best: in percent for a risk, and otherwise in the measure's own unit."""
        if self.measure.is_risk:
            return 100 * (self.values.div(self.values.min(axis=1), axis=0) - 1)
        return self.values.rsub(self.values.max(axis=1), axis=0)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Equal figures share a rank and push no other down. A strategy with no figure comes last of all."""
        losses = self.values.to_numpy(float) * (1 if self.measure.is_risk else -1)
        ranks = np.full(losses.shape, np.nan)
        for own, row in zip(losses, ranks, strict=True):
            order = np.argsort(own)[: np.count_nonzero(~np.isnan(own))]
            if len(order):
                is_worse = ~np.isclose(own[order[1:]], own[order[:-1]], rtol=_SAME, atol=0)
                row[:] = len(own)
                row[order] = np.cumsum([1, *is_worse])
        return pd.DataFrame(ranks, self.values.index, self.values.columns)

    @cached_property
    def repeats(self) -> dict[int, int]:
        """Cells whose settings change no figure, as costs leave those before costs, and the cell that each repeats."""
        return duplicates_among(self.values.T)

    @cached_property
    def counted(self) -> pd.Series:
        """By cell, whether it has a figure and repeats no other."""
        return self.values.notna().any(axis=1) & ~self.values.index.isin(list(self.repeats))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """By strategy. One that failed in a counted cell has no mean gap, since that would leave out its worst."""
        ranks = self.ranks[self.counted]
        gaps = self.gaps[self.counted]
        firsts = ranks == 1
        columns = {
            "measure": self.name,
            "cells": len(ranks),
            "failed": self.failed.sum(),
            "win_share": firsts.div(firsts.sum(axis=1), axis=0).mean(),
            "mean_rank": ranks.mean(),
            "best_rank": ranks.min(),
            "worst_rank": ranks.max(),
            "mean_gap": gaps.mean(skipna=False),
            "worst_gap": gaps.max(skipna=False),
        }
        return pd.DataFrame(columns).rename_axis("strategy")

    def by_cell_and_strategy(self) -> pd.DataFrame:
        """This measure's columns of cells.csv."""
        ranks = self.ranks.stack().astype("Int64")
        counted = self.counted.reindex(ranks.index, level="cell")
        columns = {"rank": ranks, "gap": self.gaps.stack(), "counted": counted}
        return pd.DataFrame(columns).add_suffix(f"_{self.name}").reset_index()
