"""Read from a panel the stretch of months that a backtest needs, each part once."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.months import last_day
from backtest.core.time.spans import Frequency
from backtest.data.store.rows import Rows
from backtest.engine.market.schedule import Stop
from backtest.engine.market.series import ReturnSeries
from backtest.engine.market.timing import Timing
from backtest.engine.market.trading.attendance import Attendance
from backtest.engine.market.trading.cells import Cells
from backtest.engine.market.trading.closures import closed_months, with_closures_filled
from backtest.engine.market.trading.halts import MOST_TO_HALT, Halts

if TYPE_CHECKING:  # workers load this module, and need no pandas
    from backtest.data.panel import Panel

NEVER = np.iinfo(np.int32).max


class Loader:
    """Months `first` to `last`, of the `wanted` assets or of all, until `narrow` names those that are held.

    Attributes:
        closed_months: those in which none of the wanted assets trades, because their market is closed.
        monthly_rows: those of every asset, until `narrow`.
        earned: total returns on the ledger's calendar, just as the store has them.
        attendance: who is trading when.
    """

    def __init__(self, panel: "Panel", timing: Timing, first: int, last: int, wanted: Flags | None = None) -> None:
        self._panel = panel
        self._calendars = timing.calendars
        self._ledger = timing.ledger
        self._months = max(first, panel.first_month), last
        self._wanted = wanted
        rows = panel.rows(*self._months)
        self.closed_months = closed_months(rows, wanted)
        self.monthly_rows = with_closures_filled(rows, self.closed_months, wanted)
        self.earned, halts = self._read(timing.ledger)
        self.attendance = Attendance(self.earned, halts, self._off_calendar())
        # A short halt is a price that did not move, and the next return covers it. A month is too long for that.
        zeros = 0 if timing.ledger == "monthly" else MOST_TO_HALT[timing.ledger] - 1
        self._series = {timing.ledger: halts.respelt(self.earned, zeros)}

    def narrow(self, wanted: Flags) -> None:
        """Forget the assets outside this mask."""
        self._wanted = wanted
        if not wanted.all():
            is_shared = self.earned is self._series[self._ledger]
            self.monthly_rows = self.monthly_rows.take(wanted[self.monthly_rows.asset])
            self._series = {frequency: series.only(wanted) for frequency, series in self._series.items()}
            self.earned = self._series[self._ledger] if is_shared else self.earned.only(wanted)

    @cached_property
    def fine_rows(self) -> Rows:
        """Days or weeks, on their own dates."""
        return self._within_calendar(self._panel.fine_rows(*self._months, self._wanted))

    def series(self, frequency: Frequency) -> ReturnSeries:
        """Total returns as estimators see them, with every halt spelt alike."""
        if frequency not in self._series:
            if frequency in ("monthly", self._panel.finest):
                series, halts = self._read(frequency)
                self._series[frequency] = halts.respelt(series, zeros=0)
            else:
                self._series[frequency] = self.series(self._panel.finest).coarser(self._calendars[frequency])
        return self._series[frequency]

    def bars(self) -> dict[str, ReturnSeries]:
        """Each field of the daily bars. A day outside the calendar has none, and neither has the day after it."""
        rows = self._within_calendar(self._panel.bar_rows(*self._months, self._wanted))
        calendar = self._calendars["daily"]
        periods = calendar.periods_of(rows.time)
        is_off = calendar.ends[periods] != rows.time
        if is_off.any():
            is_off[1:] |= is_off[:-1] & rows.same_asset()[1:] & (periods[1:] == periods[:-1])
            rows = rows.take(~is_off)
            periods = periods[~is_off]
        return {name: ReturnSeries.of(calendar, rows.asset, periods, rows[name], rows.names) for name in rows.columns}

    @cached_property
    def delisting_days(self) -> Ints:
        """For each asset: the day itself where that is known, or else the end of its month."""
        days = np.full(len(self._panel.assets), NEVER)
        rows = self.monthly_rows
        np.minimum.at(days, rows.asset[rows["delisted"]], last_day(rows.time[rows["delisted"]]))
        if self._ledger != "monthly" and "delisted" in self.fine_rows.columns:
            rows = self.fine_rows
            np.minimum.at(days, rows.asset[rows["delisted"]], rows.time[rows["delisted"]])
        return days

    def members_on(self, stop: Stop, assets: Ints, by_month: Flags) -> Flags:
        """(J,) membership on the stop's own day where that is known, or else `by_month`, at the latest month-end."""
        if stop.known == last_day(stop.month) or "member" not in self.fine_rows.columns:
            return by_month
        today = self._membership.at(assets, np.array(stop.elapsed - 1))
        return np.where(np.isnan(today), by_month, today == 1)

    @cached_property
    def _membership(self) -> ReturnSeries:
        rows = self.fine_rows
        calendar = self._calendars[self._ledger]
        is_on = calendar.ends[self._fine_periods] == rows.time
        flags = rows["member"][is_on].astype(np.float32)
        return ReturnSeries.of(calendar, rows.asset[is_on], self._fine_periods[is_on], flags, rows.names)

    @cached_property
    def _fine_periods(self) -> Ints:
        return self._calendars[self._panel.finest].periods_of(self.fine_rows.time)

    def _within_calendar(self, rows: Rows) -> Rows:
        last = self._calendars[self._panel.finest].ends[-1]
        return rows if rows.time.max(initial=last) <= last else rows.take(rows.time <= last)

    def _read(self, frequency: Frequency) -> tuple[ReturnSeries, Halts]:
        """Months, or the store's finest returns. One on a day outside the calendar compounds into the next."""
        calendar = self._calendars[frequency]
        if frequency == "monthly":
            rows = self.monthly_rows
            rows = rows if self._wanted is None else rows.take(self._wanted[rows.asset])
            periods = rows.time - self._panel.first_month
        else:
            rows = self.fine_rows
            periods = self._fine_periods
        series = ReturnSeries.of(calendar, rows.asset, periods, rows["ret"], rows.names)
        if "untraded" not in rows.columns or not rows["untraded"].any():
            return series, Halts(series)
        traded = np.where(rows["untraded"], np.nan, rows["ret"])
        return series, Halts(ReturnSeries.of(calendar, rows.asset, periods, traded, rows.names))

    def _off_calendar(self) -> Cells:
        """The ledger's cells that take in a return from a day outside its calendar."""
        calendar = self._calendars[self._ledger]
        if self._ledger != "daily" or len(calendar) == len(self._panel.fine_days):
            return Cells(np.zeros(0, np.int64))
        rows = self.fine_rows
        is_off = calendar.ends[self._fine_periods] != rows.time
        return Cells.of(rows.asset[is_off], self._fine_periods[is_off])
