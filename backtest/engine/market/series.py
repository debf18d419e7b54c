"""Returns on a calendar, held as one unbroken stretch for each asset."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.lazy import lazy
from backtest.core.mixing import mixed
from backtest.core.time.calendar import Calendar
from backtest.core.time.compounding import compound


@dataclass
class ReturnSeries:
    """Asset a's value in period p is `values[origin[a] + p]`, for `first[a] <= p < end[a]`. Gaps are NaN."""

    calendar: Calendar
    values: Floats
    origin: Ints
    first: Ints
    end: Ints
    has_gaps: Flags

    @classmethod
    def of(cls, calendar: Calendar, assets: Ints, periods: Ints, values: Floats, names: Sized) -> Self:
        """From (n,) rows sorted by asset and period, with codes in `names`. Returns that share a period compound."""
        is_missing = np.isnan(values)
        if is_missing.any():
            assets = assets[~is_missing]
            periods = periods[~is_missing]
            values = values[~is_missing]
        breaks, steps = _breaks(assets, periods)
        if (steps == 0).any():
            starts = np.delete(np.arange(len(assets)), breaks[steps == 0])
            values = compound(values.astype(float), starts)
            assets = assets[starts]
            periods = periods[starts]
            breaks, steps = _breaks(assets, periods)

        edges = assets.searchsorted(np.arange(len(names) + 1, dtype=assets.dtype))
        has_rows = edges[1:] > edges[:-1]
        first = np.zeros(len(names), np.int64)
        end = np.zeros(len(names), np.int64)
        first[has_rows] = periods[edges[:-1][has_rows]]
        end[has_rows] = periods[edges[1:][has_rows] - 1] + 1
        origin = np.cumsum(end - first) - end
        has_gaps = end - first > np.diff(edges)
        if has_gaps.any():
            values = np.insert(values, breaks.repeat(steps - 1), np.nan)
        return cls(calendar, np.ascontiguousarray(values), origin, first, end, has_gaps)

    def only(self, wanted: Flags) -> "ReturnSeries":
        """Without the other assets' values."""
        values = np.concatenate([self.of_asset(asset) for asset in np.flatnonzero(wanted).tolist()])
        first = self.first * wanted
        end = self.end * wanted
        return ReturnSeries(self.calendar, values, np.cumsum(end - first) - end, first, end, self.has_gaps & wanted)

    def with_values(self, assets: Ints, periods: Ints, values: Floats) -> "ReturnSeries":
        """A copy with these (n,) cells set, which may lie after an asset's end. Itself, if there are none."""
        if not len(assets):
            return self
        end = self.end.copy()
        np.maximum.at(end, assets, periods + 1)
        origin = np.cumsum(end - self.first) - end
        changed = np.insert(self.values, (self.origin + self.end).repeat(end - self.end), np.nan)
        changed[origin[assets] + periods] = values
        has_gaps = np.zeros(len(end), bool)
        has_gaps[(origin + end).searchsorted(np.flatnonzero(np.isnan(changed)), "right")] = True
        return ReturnSeries(self.calendar, changed, origin, self.first, end, has_gaps)

    def coarser(self, calendar: Calendar) -> "ReturnSeries":
        """Compounded to the longer periods of another calendar."""
        assets = np.arange(len(self.first), dtype=np.int32).repeat(self.end - self.first)
        own = np.arange(len(self.values)) - self.origin.repeat(self.end - self.first)
        return self.of(calendar, assets, calendar.periods_of(self.calendar.ends)[own], self.values, self.first)

    @lazy
    def zeros(self) -> Ints:
        """How many values of each asset are zero."""
        return np.diff(np.flatnonzero(self.values == 0).searchsorted(self.origin + self.end), prepend=0)

    def less(self, by_period: Floats) -> "ReturnSeries":
        """Each value less its period's, in double precision."""
        values = self.values.astype(float)
        if by_period.any():
            for asset in np.flatnonzero(self.end > self.first).tolist():
                origin = self.origin[asset]
                first = self.first[asset]
                end = self.end[asset]
                values[origin + first : origin + end] -= by_period[first:end]
        return replace(self, values=values)

    def block(self, assets: Ints, start: int, stop: int) -> Floats:
        """(stop - start, J), a copy in Fortran order, with NaN where an asset has no value."""
        is_whole = (self.first[assets] <= start) & (self.end[assets] >= stop)
        if stop > start and is_whole.any():
            starts = self.origin[assets] + start
            starts[~is_whole] = 0  # any stretch will do, so that one copy makes the table. It is blanked below
            table = self._stretches(stop - start)[starts]
            if is_whole.all():
                return table.T
            table[~is_whole] = np.nan
        else:
            table = np.full((len(assets), stop - start), np.nan, self.values.dtype)
        low, high = self._clipped(assets, start, stop)
        for row in np.flatnonzero(~is_whole & (low < high)).tolist():
            origin = self.origin[assets[row]]
            table[row, low[row] - start : high[row] - start] = self.values[origin + low[row] : origin + high[row]]
        return table.T

    def whole(self, assets: Ints, periods: range) -> Floats | None:
        """`block`, or None if any value is missing."""
        if np.count_nonzero((self.first[assets] > periods.start) | (self.end[assets] < periods.stop)):
            return None
        table = self._stretches(len(periods))[self.origin[assets] + periods.start]
        return None if np.count_nonzero(self.has_gaps[assets]) and np.isnan(table.min()) else table.T

    def at(self, assets: Ints, periods: Ints) -> Floats:
        """The value of each asset in its own periods, which are broadcast against it."""
        if not len(self.values):
            return np.full(np.broadcast(assets, periods).shape, np.nan)
        values = self.values.take(self.origin[assets] + periods, mode="clip").astype(float, copy=False)
        values[(periods < self.first[assets]) | (periods >= self.end[assets])] = np.nan
        return values

    def _stretches(self, length: int) -> Floats:
        """A view of every run of `length` values. NumPy's sliding_window_view costs more than the copy itself."""
        values = self.values
        return np.ndarray((len(values) - length + 1, length), values.dtype, values, strides=values.strides * 2)

    def _clipped(self, assets: Ints, start: int | Ints, stop: int | Ints) -> tuple[Ints, Ints]:
        first = self.first[assets]
        end = self.end[assets]
        return np.minimum(np.maximum(first, start), end), np.maximum(np.minimum(end, stop), first)

    def of_asset(self, asset: int) -> Floats:
        """A view of its values, from its first period to its last."""
        return self.values[self.origin[asset] + self.first[asset] : self.origin[asset] + self.end[asset]]

    def sums_between(self, running: Ints, assets: Ints, start: int | Ints, stop: int | Ints) -> Ints:
        """Each asset's sum over those periods, from running sums over `values` that begin with a zero."""
        low, high = self._clipped(assets, start, stop)
        return running[self.origin[assets] + high] - running[self.origin[assets] + low]

    def running_checksums(self) -> NDArray[np.uint64]:
        """For `sums_between`: a sum that changes with any value or its date."""
        dates = self.calendar.ends.astype(np.int64).view(np.uint64) + np.uint64(1 << 40)  # so that none is 0
        by_period = mixed(dates) | np.uint64(1)  # odd, so that a product loses no bit
        running = np.zeros(len(self.values) + 1, np.uint64)
        for asset in np.flatnonzero(self.end > self.first).tolist():
            values = self.of_asset(asset)
            first = self.first[asset]
            end = self.end[asset]
            bits = values.astype(float).view(np.uint64)
            terms = ((bits ^ (bits >> np.uint64(32))) + np.uint64(1)) * by_period[first:end]
            running[self.origin[asset] + first + 1 : self.origin[asset] + end + 1] = terms * ~np.isnan(values)
        return np.cumsum(running, out=running)


def _breaks(assets: Ints, periods: Ints) -> tuple[Ints, Ints]:
    """The rows whose period does not follow on their asset's row before, and by how many periods they are later."""
    rows = np.flatnonzero(np.diff(periods) != 1) + 1
    rows = rows[assets[rows] == assets[rows - 1]]
    return rows, periods[rows] - periods[rows - 1]
