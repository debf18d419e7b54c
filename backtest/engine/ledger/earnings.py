"""What holdings went on to earn. Only the accounting reads this."""

from collections import defaultdict

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.calendar import month_of_day
from backtest.core.time.compounding import MONTH_ROUNDING, growth
from backtest.core.time.months import first_day, last_day, month_of
from backtest.data.store.rows import LONGEST_GAP, Rows
from backtest.engine.job import Job
from backtest.engine.market.loading import NEVER, Loader
from backtest.engine.market.schedule import Stop


class Earnings:
    """Total returns on the ledger's calendar, and who is trading.

    Attributes:
        delisting_days: for each of the store's assets, a day or NEVER.
    """

    def __init__(self, job: Job, loader: Loader) -> None:
        self._series = loader.earned
        self._calendar = self._series.calendar
        self._attendance = loader.attendance
        self.delisting_days = loader.delisting_days
        self._monthly_only: dict[int, dict[int, float]] = defaultdict(dict)  # by asset, then period
        if job.timing.ledger != "monthly":
            self._reconcile(loader.monthly_rows, loader.fine_rows, job.universe.bounds.first)
        self._has_monthly_only = np.isin(np.arange(len(job.market.names)), list(self._monthly_only))

    def between(self, assets: Ints, start: int, stop: int) -> Floats:
        """(stop - start, J) total returns in those periods of the ledger. NaN where an asset has none."""
        table = np.ascontiguousarray(self._series.block(assets, start, stop), float)
        for column in np.flatnonzero(self._has_monthly_only[assets]).tolist():
            for period, extra in self._monthly_only[int(assets[column])].items():
                if start <= period < stop:
                    own = np.nan_to_num(table[period - start, column])
                    table[period - start, column] = (1 + own) * (1 + extra) - 1
        return table

    def earned(self, assets: Ints, start: int, stop: int) -> Floats:
        """`between`, with 0 where an asset has no return."""
        table = self.between(assets, start, stop)
        table[np.isnan(table)] = 0
        return table

    def are_halted(self, assets: Ints, stop: Stop) -> Flags:
        """(J,), for sorted codes: whether each asset cannot be sold at the stop. A monthly return shows that it can."""
        is_halted = self._attendance.are_halted(assets, stop)
        for column in np.flatnonzero(is_halted & self._has_monthly_only[assets]).tolist():
            since = self._attendance.halts.silent_since(assets[[column]], stop.elapsed)[0]
            priced = self._monthly_only[int(assets[column])]
            is_halted[column] = not any(since <= period < stop.elapsed for period in priced)
        return is_halted

    def have_ended(self, assets: Ints, stop: Stop) -> Flags:
        """(J,), for sorted codes: whether each asset is delisted or halted at the stop."""
        return (self.delisting_days[assets] <= stop.known) | self.are_halted(assets, stop)

    def content_between(self, assets: Ints, stop: Stop, until: Stop) -> list[bytes]:
        """All that decides what a holding of these assets becomes between two stops."""
        ended = np.minimum(self.delisting_days[assets], until.known + 1)
        halted = self._attendance.halts.missing.table(assets, stop.elapsed, until.elapsed)
        returns = self.between(assets, stop.elapsed, until.elapsed)
        return [returns.tobytes(), ended.tobytes(), halted.tobytes()]

    def of_one_company(self, asset: int, start: int, stop: int) -> Floats:
        """(stop - start,) returns of the company that had this identifier at `start`, and 0 where it has none.

        They end with the month of its delisting, or at a blank gap of over ten months: the identifier may be reused.
        """
        since = min(max(int(self._series.first[asset]), 0), start)
        returns = self.between(np.array([asset]), since, stop)[:, 0]
        known = since + np.flatnonzero(~np.isnan(returns))
        months_apart = np.diff(month_of(self._calendar.ends[known]))
        follows_gap = known[1:][months_apart > LONGEST_GAP]
        end = int(follows_gap[follows_gap >= start].min(initial=stop))
        if self.delisting_days[asset] != NEVER:
            month_end = int(last_day(month_of_day(self.delisting_days[asset])))
            end = min(end, self._calendar.ended_by(month_end))
        returns[max(end - since, 0) :] = 0
        return np.nan_to_num(returns[start - since :])

    def _reconcile(self, monthly: Rows, fine: Rows, first_month: int) -> None:
        """What only the monthly data has is earned on the month's last day: a delisting return, or a whole month."""
        series = self._series
        rows = monthly.take(~np.isnan(monthly["ret"]) & (monthly.time > first_month))
        month_starts = first_day(np.arange(first_month, rows.time.max(initial=first_month) + 2))
        first_periods = self._calendar.ends.searchsorted(month_starts)
        months = rows.time - first_month
        starts = first_periods[months]
        stops = first_periods[months + 1]
        # Days may stop part of the way through a month, and the return that resumes them may span that gap again.
        has_stopped = np.isnan(series.at(rows.asset, stops - 1))
        had_stopped = np.roll(has_stopped, 1) & rows.consecutive()
        may_differ = has_stopped | had_stopped | rows["delisted"]
        has_begun = (series.first[rows.asset] < starts) & (series.end[rows.asset] > 0)
        bounds = fine.bounds()
        for row in np.flatnonzero(may_differ & (stops > starts) & has_begun).tolist():
            asset = int(rows.asset[row])
            own = slice(bounds[asset], bounds[asset + 1])
            low, high = fine.time[own].searchsorted(month_starts[months[row] : months[row] + 2])
            by_day = growth(fine["ret"][own][low:high].astype(float))
            extra = (1 + rows["ret"][row]) / by_day - 1 if by_day > 0 else 0.0
            rounding = MONTH_ROUNDING if high > low else 0  # a month without days has nothing to round
            if abs(extra) > rounding:
                self._monthly_only[asset][int(stops[row]) - 1] = float(extra)
