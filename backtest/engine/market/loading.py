"""Read from a panel the stretch of months that a backtest needs, each part once."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.time.calendar import Calendar
from backtest.core.time.months import last_day
from backtest.core.time.spans import Frequency
from backtest.data.store.rows import Rows
from backtest.engine.market.schedule import Stop
from backtest.engine.market.series import ReturnSeries

if TYPE_CHECKING:  # workers load this module, and need no pandas
    from backtest.data.panel import Panel

NEVER = np.iinfo(np.int32).max


class Loader:
    """Months `first` to `last`, of every asset until `narrow` names those that are held."""

    def __init__(self, panel: "Panel", calendars: dict[Frequency, Calendar], first: int, last: int) -> None:
        self._panel = panel
        self._calendars = calendars
        self._months = max(first, panel.first_month), last
        self._wanted: Flags | None = None
        self._series: dict[Frequency, ReturnSeries] = {}
        self._fine_rows: Rows | None = None
        self.monthly_rows = panel.rows(*self._months)

    def narrow(self, wanted: Flags) -> None:
        self._wanted = wanted
        if not wanted.all():
            self.monthly_rows = self.monthly_rows.take(wanted[self.monthly_rows.asset])
            self._series = {frequency: series.only(wanted) for frequency, series in self._series.items()}

    @property
    def fine_rows(self) -> Rows:
        if self._fine_rows is None:
            self._fine_rows = self._panel.fine_rows(*self._months, self._wanted)
        return self._fine_rows

    def series(self, frequency: Frequency) -> ReturnSeries:
        """Total returns."""
        if frequency not in self._series:
            calendar = self._calendars[frequency]
            if frequency == "monthly":
                rows = self.monthly_rows
                periods = rows.time - self._panel.first_month
            else:
                rows = self.fine_rows
                periods = calendar.periods_of(rows.time)
            self._series[frequency] = ReturnSeries.of(calendar, rows, periods, rows["ret"])
        return self._series[frequency]

    def bars(self) -> dict[str, ReturnSeries]:
        """Each field of the daily bars."""
        rows = self._panel.bar_rows(*self._months, self._wanted)
        calendar = self._calendars["daily"]
        periods = calendar.periods_of(rows.time)
        return {name: ReturnSeries.of(calendar, rows, periods, values) for name, values in rows.columns.items()}

    @cached_property
    def delisting_days(self) -> Ints:
        """For each asset: the day itself where that is known, or else the end of its month."""
        days = np.full(len(self._panel.assets), NEVER)
        rows = self.monthly_rows
        np.minimum.at(days, rows.asset[rows["delisted"]], last_day(rows.time[rows["delisted"]]))
        if self._fine_rows is not None and "delisted" in self._fine_rows.columns:
            rows = self._fine_rows
            np.minimum.at(days, rows.asset[rows["delisted"]], rows.time[rows["delisted"]])
        return days

    def members_on(self, stop: Stop, assets: Ints, by_month: Flags) -> Flags:
        """Membership on the stop's own day where that is known, or else at the latest month-end."""
        if self._membership is None or stop.known == last_day(stop.month):
            return by_month
        today = self._membership.block(assets, stop.elapsed - 1, stop.elapsed)[0]
        return np.where(np.isnan(today), by_month, today == 1)

    @cached_property
    def _membership(self) -> ReturnSeries | None:
        rows = self.fine_rows
        calendar = self._calendars[self._panel.finest]
        if "member" not in rows.columns:
            return None
        return ReturnSeries.of(calendar, rows, calendar.periods_of(rows.time), rows["member"].astype(np.float32))
