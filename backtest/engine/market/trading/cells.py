"""Sparse sets of cells. A cell is one asset in one period."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.data.store.rows import row_keys
from backtest.engine.market.series import ReturnSeries

_PERIOD_BITS = 32  # as in row_keys


@dataclass(frozen=True)
class Cells:
    """`keys` are the cells' `row_keys`, sorted and distinct, so an asset's successive periods differ by 1."""

    keys: Ints

    @classmethod
    def of(cls, assets: Ints, periods: Ints) -> Self:
        """From (n,) assets and periods, in any order and with any repeats."""
        return cls(np.unique(row_keys(assets, periods)))

    @classmethod
    def where(cls, series: ReturnSeries, is_chosen: Flags) -> Self:
        """From a flag for each of the series' values."""
        positions = np.flatnonzero(is_chosen)
        counts = np.diff(positions.searchsorted(series.origin + series.end), prepend=0)
        shifts = row_keys(np.arange(len(counts)), -series.origin)
        return cls(positions + shifts.repeat(counts))

    def __len__(self) -> int:
        return len(self.keys)

    def __or__(self, other: "Cells") -> "Cells":
        keys = np.sort(np.concatenate([self.keys, other.keys]), kind="stable")  # it merges sorted parts
        return Cells(keys[np.diff(keys, prepend=-1) > 0])

    def take(self, chosen: Flags) -> "Cells":
        return Cells(self.keys[chosen])

    @property
    def assets(self) -> Ints:
        return self.keys >> _PERIOD_BITS

    @property
    def periods(self) -> Ints:
        return self.keys & ((1 << _PERIOD_BITS) - 1)

    def runs(self) -> tuple["Cells", Ints]:
        """The first cell of each run of successive ones, and the run's length."""
        starts = np.flatnonzero(np.diff(self.keys, prepend=-2) != 1)
        return Cells(self.keys[starts]), np.diff(starts, append=len(self))

    def count(self, assets: Ints, start: int | Ints, stop: int | Ints) -> Ints:
        """(J,): how many cells each asset has from period `start` up to `stop`."""
        low, high = self._bounds(assets, start, stop)
        return high - low

    def table(self, assets: Ints, start: int, stop: int | Ints, least_width: int = 0) -> Flags:
        """(J, periods): the same cells as flags, with a column for each period from `start` to the latest `stop`."""
        low, high = self._bounds(assets, start, stop)
        rows = np.arange(len(assets)).repeat(high - low)
        positions = np.arange(len(rows)) + (high - np.cumsum(high - low))[rows]
        table = np.zeros((len(assets), max(int(np.max(stop)) - start, least_width)), bool)
        table[rows, Cells(self.keys[positions]).periods - start] = True
        return table

    def _bounds(self, assets: Ints, start: int | Ints, stop: int | Ints) -> tuple[Ints, Ints]:
        origins = assets.astype(np.int64) << _PERIOD_BITS
        return self.keys.searchsorted(origins + start), self.keys.searchsorted(origins + np.maximum(stop, start))
