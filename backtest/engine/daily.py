"""Daily returns, held as one unbroken series per asset."""

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.months import first_day
from backtest.data.rows import Rows, distinct


class DailyReturns:
    def __init__(self, rows: Rows) -> None:
        self._calendar = distinct(rows.time)
        self._series: dict[int, tuple[int, Floats]] = {}
        for asset, span in rows.spans():
            positions = np.searchsorted(self._calendar, rows.time[span])
            series = np.full(positions[-1] - positions[0] + 1, np.nan, np.float32)
            series[positions - positions[0]] = rows["ret"][span]
            self._series[asset] = int(positions[0]), series

    @property
    def nbytes(self) -> int:
        return sum(series.nbytes for _, series in self._series.values())

    def between(self, first_month: int, last_month: int, assets: Ints) -> Floats:
        """(days, J), over the days on which any of these assets has a return."""
        start, end = np.searchsorted(self._calendar, first_day([first_month, last_month + 1])).tolist()
        table = np.full((len(assets), end - start), np.nan)
        for row, asset in zip(table, assets.tolist(), strict=True):
            begins, series = self._series.get(asset, (0, row[:0]))
            low, high = max(start, begins), min(end, begins + len(series))
            if low < high:
                row[low - start : high - start] = series[low - begins : high - begins]
        traded = ~np.isnan(table).all(axis=0)
        return (table if traded.all() else table[:, traded]).T
