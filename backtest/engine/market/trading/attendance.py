"""Whether an asset is trading at a stop, and how much of its history it lacks. Nothing after the stop is read."""

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.calendar import Calendar
from backtest.core.time.spans import YEAR
from backtest.engine.market.schedule import Stop
from backtest.engine.market.series import ReturnSeries
from backtest.engine.market.trading.cells import Cells
from backtest.engine.market.trading.halts import BLANKS_TO_HALT, Halts
from backtest.engine.market.trading.holidays import LONGEST_HOLIDAY, Holidays


class Attendance:
    """Halts on the ledger's calendar, less the holidays of each asset's own market."""

    def __init__(self, series: ReturnSeries, halts: Halts, off_calendar: Cells) -> None:
        self.calendar = series.calendar
        self.halts = halts
        self.holidays = Holidays(series, halts.missing, off_calendar)
        self._everyone = np.arange(len(series.first))

    def are_halted(self, assets: Ints, stop: Stop) -> Flags:
        """(J,), for sorted codes: whether each asset is not trading although its market is open."""
        is_halted = self.halts.at(assets, stop.elapsed)
        if is_halted.any():
            is_halted[is_halted] = ~self._are_on_holiday(assets[is_halted], stop.elapsed)
        return is_halted

    def _are_on_holiday(self, assets: Ints, elapsed: int) -> Flags:
        frequency = self.calendar.frequency
        start = elapsed - self.calendar.periods(YEAR)
        since = self.halts.silent_since(assets, elapsed)
        may_be = elapsed - since <= LONGEST_HOLIDAY[frequency]
        may_be &= self.holidays.short_gaps.count(assets, start, since) > 0  # it has had holidays before
        if may_be.any():
            traded_to = self.halts.silent_since(self._everyone, elapsed)
            markets = self.holidays.markets(assets[may_be], start, elapsed, traded_to)
            is_silent = traded_to[markets.others] <= elapsed - BLANKS_TO_HALT[frequency]
            peers = markets.is_peer.sum(axis=1)
            silent_peers = (markets.is_peer & is_silent).sum(axis=1)
            is_shared = (peers > 0) & (2 * silent_peers >= peers)
            may_be[may_be] = markets.is_alone | is_shared
        return may_be


class History:
    """Counts what assets lack of the last `length` periods of the run's `series`, which may be coarser than the ledger.

    Up to `allowed` periods may be missing.
    """

    def __init__(self, attendance: Attendance, series: ReturnSeries, length: int, allowed: float) -> None:
        self._attendance = attendance
        self._calendar = series.calendar
        self._first = np.where(series.end > 0, series.first, len(series.calendar))
        self._end = series.end
        self._length = length
        self._allowed = allowed
        self._missing = attendance.halts.missing
        self._holidays = attendance.holidays
        if series.calendar.frequency != attendance.calendar.frequency:
            blanks = Cells.where(series, np.isnan(series.values))
            self._missing = blanks | _whole_periods(self._missing, attendance.calendar, series.calendar)
            self._holidays = Holidays(series, self._missing, Cells(np.zeros(0, np.int64)))
        self._ever_missing = self._missing.count(np.arange(len(self._end)), 0, self._end)

    def are_too_young(self, assets: Ints, stop: Stop) -> Flags:
        """(J,): whether each asset's returns begin too late."""
        return self._before_first(assets, stop.periods_over(self._calendar)) > self._allowed

    def have_gaps(self, assets: Ints, stop: Stop) -> Flags:
        """(J,), for sorted codes: whether each lacks too many of the periods in which its own market was open."""
        end = stop.periods_over(self._calendar)
        most_lacking = self._before_first(assets, end) + self._ever_missing[assets]
        # A cheap upper bound, later gaps included. It clears only assets that the exact count would clear.
        may_fail = (most_lacking > self._allowed) | (self._end[assets] < end)
        fails = np.zeros(len(assets), bool)
        if may_fail.any():
            fails[may_fail] = self._lack_too_many(assets[may_fail], stop)
        return fails

    def _lack_too_many(self, assets: Ints, stop: Stop) -> Flags:
        end = stop.periods_over(self._calendar)
        start = end - self._length
        traded_to = self._traded_to(assets, stop)
        lacking = self._before_first(assets, end) + self._missing.count(assets, start, traded_to)
        lacking += np.maximum(traded_to - self._end[assets], 0)
        fails = lacking > self._allowed
        if not fails.any():
            return fails
        lacking[fails] -= self._shut_periods(assets[fails], start, stop)
        fails = lacking > self._allowed
        may_pass = fails & (lacking - self._holidays.short_gaps.count(assets, start, traded_to) <= self._allowed)
        if may_pass.any():
            everyone = self._traded_to(np.arange(len(self._first)), stop)
            holidays = self._holidays.markets(assets[may_pass], start, end, everyone).holidays
            fails[may_pass] = lacking[may_pass] - holidays > self._allowed
        return fails

    def _shut_periods(self, assets: Ints, start: int, stop: Stop) -> Ints:
        """(J,): how many of the run's periods from `start` fell in a finished closure of each asset's market."""
        ledger = self._attendance.calendar
        holidays = self._attendance.holidays
        first = ledger.ended_by(int(self._calendar.ends[start - 1])) if start > 0 else 0
        suspects = assets[holidays.long_gaps.count(assets, first, stop.elapsed) > 0]
        if not len(suspects):
            return np.zeros(len(assets), int)
        traded_to = self._attendance.halts.silent_since(np.arange(len(self._first)), stop.elapsed)
        shut = holidays.closures(suspects, first, stop.elapsed, traded_to)
        if ledger.frequency != self._calendar.frequency:
            shut = _whole_periods(shut, ledger, self._calendar)
            # Two weeks or less are counted with the holidays.
            shut = shut.take(~np.isin(shut.keys, self._holidays.short_gaps.keys))
        return shut.count(assets, start, stop.periods_over(self._calendar))

    def _before_first(self, assets: Ints, end: int) -> Ints:
        return np.maximum(self._first[assets] - (end - self._length), 0)

    def _traded_to(self, assets: Ints, stop: Stop) -> Ints:
        """How many of the run's periods were over when each asset's present silence began."""
        ledger = self._attendance.calendar
        since = self._attendance.halts.silent_since(assets, stop.elapsed)
        if ledger.frequency == self._calendar.frequency:
            return since
        over = self._calendar.ends.searchsorted(ledger.ends[np.minimum(since, stop.elapsed - 1)])
        return np.where(since < stop.elapsed, over, stop.periods_over(self._calendar))


def _whole_periods(cells: Cells, fine: Calendar, coarse: Calendar) -> Cells:
    """The coarse cells whose fine ones are all among `cells`."""
    cells = cells.take(cells.periods < len(fine))
    period_of = coarse.periods_of(fine.ends)
    keys, counts = np.unique(cells.keys - cells.periods + period_of[cells.periods], return_counts=True)
    return Cells(keys[counts == np.bincount(period_of)[Cells(keys).periods]])
