"""When an asset is not trading, judged from the past alone.

A silence is a run of periods in which an asset's price does not move. Files spell it with blanks, a repeated price or
zero returns. It is a halt from the period in which it has lasted too long to be chance, until the price next moves.
"""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.spans import YEAR, Frequency
from backtest.data.store.rows import row_keys
from backtest.engine.market.series import ReturnSeries
from backtest.engine.market.trading.cells import Cells

BLANKS_TO_HALT: dict[Frequency, int] = {"daily": 3, "weekly": 1, "monthly": 1}  # a day or two may be a holiday
FEWEST_TO_HALT = 3  # periods: prices do repeat once or twice by chance
MOST_TO_HALT: dict[Frequency, int] = {"daily": 21, "weekly": 8, "monthly": 6}  # even for a price that often repeats
_FEWEST_MOVES = 6  # in the year before. With fewer, nothing says how often the price repeats by chance.
_CASH_MOVES = 0.02  # the size of a year's moves. The price of cash does stand still for years.
_NEVER = np.iinfo(np.int32).max


class Halts:
    """The silences of a series, in which a period that is known to have had no trade is NaN.

    Attributes:
        missing: the cells that are blank or lie in a halt. Those of a silence that is still going on depend on
            how it ends, so only the cells before `silent_since` may be read.
    """

    def __init__(self, series: ReturnSeries) -> None:
        self._series = series
        frequency = series.calendar.frequency
        zeros = Cells.where(series, series.values == 0)
        blanks = _after_the_end(series, MOST_TO_HALT[frequency])
        if series.has_gaps.any():
            blanks |= Cells.where(series, np.isnan(series.values))
        silent = zeros | blanks
        self._starts, lengths = silent.runs()
        stops = self._starts.periods + lengths
        self._stops = np.where(stops > series.end[self._starts.assets], _NEVER, stops)

        # For each silence, the number of periods that are over when it becomes a halt.
        self._halted_from = self._too_long(silent, zeros, lengths)
        blank_starts, blank_lengths = blanks.runs()
        enough = blank_starts.take(blank_lengths >= BLANKS_TO_HALT[frequency])
        np.minimum.at(self._halted_from, self._silence_of(enough.keys), enough.periods + BLANKS_TO_HALT[frequency])
        self.missing = blanks | silent.take((self._halted_from <= stops).repeat(lengths))

    def at(self, assets: Ints, elapsed: int) -> Flags:
        """(J,): whether each asset is halted once `elapsed` periods are over. One with no return yet is."""
        silences, is_silent = self._current(assets, elapsed)
        is_unborn = (self._series.first[assets] >= elapsed) | (self._series.end[assets] == 0)
        return (is_silent & (self._halted_from[silences] <= elapsed)) | is_unborn

    def silent_since(self, assets: Ints, elapsed: int) -> Ints:
        """(J,): the first period of each asset's present silence, or `elapsed` if it has just moved."""
        silences, is_silent = self._current(assets, elapsed)
        return np.where(is_silent, Cells(self._starts.keys[silences]).periods, elapsed)

    def respelt(self, series: ReturnSeries, zeros: int) -> ReturnSeries:
        """The series with every halt spelt alike: up to `zeros` periods of zero returns, and then blanks.

        Each value depends only on those before it.
        """
        cells = self.missing.take(self.missing.periods < series.end.max(initial=0))
        silences = self._silence_of(cells.keys)
        is_early = cells.keys - self._starts.keys[silences] < zeros
        is_blank = np.isnan(series.at(cells.assets, cells.periods))
        to_zero = is_early & is_blank
        to_blank = ~is_early & ~is_blank & (cells.periods + 1 >= self._halted_from[silences])
        changed = cells.take(to_zero | to_blank)
        values = np.where(to_zero, 0.0, np.nan)[to_zero | to_blank]
        return series.with_values(changed.assets, changed.periods, values)

    def _silence_of(self, keys: Ints) -> Ints:
        """The latest silence to begin by each cell."""
        return self._starts.keys.searchsorted(keys, "right") - 1

    def _current(self, assets: Ints, elapsed: int) -> tuple[Ints, Flags]:
        silences = self._silence_of(row_keys(assets, np.full(len(assets), elapsed - 1)))
        is_own = (silences >= 0) & (Cells(self._starts.keys[silences]).assets == assets)
        return silences, is_own & (self._stops[silences] >= elapsed)

    def _too_long(self, silent: Cells, zeros: Cells, lengths: Ints) -> Ints:
        """For each silence, when it outlasts chance: after 3 periods, and one more for each brief repeat of late."""
        series = self._series
        calendar = series.calendar
        is_open = _anything_moves(series, silent)  # a closed market halts nobody
        opened = np.append(0, np.cumsum(is_open))
        is_brief = lengths < FEWEST_TO_HALT
        repeats = silent.take(is_brief.repeat(lengths))
        if len(zeros) < len(silent) and series.has_gaps.any():
            repeats = repeats.take(np.isin(repeats.keys, zeros.keys, assume_unique=True, kind="sort"))
        if not is_open[series.first[series.end > 0].min(initial=0) : series.end.max(initial=0)].all():
            repeats = repeats.take(is_open[repeats.periods])

        long = self._starts.take(~is_brief)
        assets = long.assets
        starts = long.periods
        since = np.maximum(starts - calendar.periods(YEAR), series.first[assets])
        moves = starts - since - silent.count(assets, since, starts)
        most = MOST_TO_HALT[calendar.frequency]
        needed = np.minimum(FEWEST_TO_HALT + repeats.count(assets, since, starts), most)
        needed[moves < _FEWEST_MOVES] = most
        moments = opened.searchsorted(opened[starts] + needed)

        is_halt = (moments <= starts + lengths[~is_brief]) & (moments <= series.end[assets] + most)
        for at in np.flatnonzero(is_halt & (moves > 0)).tolist():
            origin = series.origin[assets[at]]
            before = series.values[origin + since[at] : origin + starts[at]]
            yearly_squares = np.nansum(before**2) / moves[at] * calendar.per_year
            is_halt[at] = yearly_squares >= _CASH_MOVES**2
        halted_from = np.full(len(lengths), _NEVER, np.int64)
        halted_from[~is_brief] = np.where(is_halt, moments, _NEVER)
        return halted_from


def _after_the_end(series: ReturnSeries, count: int) -> Cells:
    """The `count` cells after each asset's last value, which are blank like those of any other gap."""
    assets = np.flatnonzero(series.end > 0)
    return Cells((row_keys(assets, series.end[assets])[:, None] + np.arange(count)).ravel())


def _anything_moves(series: ReturnSeries, silent: Cells) -> Flags:
    """For each period of the calendar, whether any price moves in it."""
    count = len(series.calendar)
    padding = MOST_TO_HALT[series.calendar.frequency]  # `silent` has that many cells after each asset's end
    exists = series.end > 0
    size = count + padding + 1
    arrivals = np.bincount(series.first[exists], minlength=size)
    departures = np.bincount(series.end[exists] + padding, minlength=size)
    return (np.cumsum(arrivals - departures) > np.bincount(silent.periods, minlength=size))[:count]
