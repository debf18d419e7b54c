"""What holdings went on to earn. Only the accounting reads this."""

from collections import defaultdict

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.calendar import month_of_day
from backtest.core.time.months import first_day, last_day
from backtest.data.store.rows import LONGEST_GAP, Rows, row_keys
from backtest.engine.job import Job
from backtest.engine.market.loading import Loader
from backtest.engine.market.schedule import Stop

_ROUNDING = 1e-3  # of a month's daily returns against its monthly one


class Earnings:
    """Total returns on the ledger's calendar."""

    def __init__(self, job: Job, loader: Loader) -> None:
        self._series = job.market.returns[job.timing.ledger].total
        self._calendar = self._series.calendar
        self.delisting_days = loader.delisting_days
        monthly = loader.monthly_rows
        self._closing_months = _closing(monthly)
        self._closing_days: set[int] = set()
        self._monthly_only: dict[int, dict[int, float]] = defaultdict(dict)  # by asset, then period
        if job.timing.ledger != "monthly":
            self._closing_days = _closing(loader.fine_rows)
            self._reconcile(monthly, job.universe.bounds.first)
        self._has_extras = np.isin(np.arange(len(monthly.names)), list(self._monthly_only))

    def between(self, assets: Ints, start: int, stop: int) -> Floats:
        """(stop - start, J) total returns in those periods of the ledger. NaN where an asset has none."""
        table = np.ascontiguousarray(self._series.block(assets, start, stop), float)
        for column in np.flatnonzero(self._has_extras[assets]).tolist() if self._monthly_only else ():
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

    def have_ended(self, assets: Ints, since: Stop, stop: Stop) -> Flags:
        """(J,): whether each asset is delisted by the stop, or has had no return since the one before."""
        is_silent = np.isnan(self.between(assets, since.elapsed, stop.elapsed)).all(axis=0)
        return is_silent | (self.delisting_days[assets] <= stop.known)

    def closing_return(self, asset: int, sold: int) -> tuple[int, float] | None:
        """The period and size of the return that closes the gap in which an asset was sold, if one does in time."""
        ends, one = self._calendar.ends, np.array([asset])
        month = month_of_day(ends[sold - 1])
        start = self._calendar.ended_by(int(last_day(month - LONGEST_GAP - 1)))
        returns = self.between(one, start, self._calendar.ended_by(int(last_day(month + LONGEST_GAP))))[:, 0]
        known = start + np.flatnonzero(~np.isnan(returns))
        before, after = known[known < sold], known[known >= sold]
        if not len(before) or not len(after):
            return None
        arrives = int(after[0])
        month = month_of_day(ends[arrives])
        if month - month_of_day(ends[before[-1]]) > LONGEST_GAP:
            return None
        by_month, by_day = row_keys(one.repeat(2), np.array([month, ends[arrives]])).tolist()
        closes = by_month in self._closing_months or by_day in self._closing_days
        return (arrives, float(returns[arrives - start])) if closes else None

    def _reconcile(self, monthly: Rows, first_month: int) -> None:
        """What only the monthly data has is earned on the month's last day: a delisting return, or a whole month."""
        series, calendar = self._series, self._calendar
        rows = monthly.take(~np.isnan(monthly["ret"]) & (monthly.time > first_month))
        starts = calendar.ends.searchsorted(first_day(rows.time))
        stops = calendar.ends.searchsorted(last_day(rows.time), "right")
        # Days may stop part of the way through a month, and the return that resumes them may span that gap again.
        has_stopped = np.isnan(series.at(rows.asset, stops - 1))
        is_suspect = has_stopped | rows["delisted"] | (np.roll(has_stopped, 1) & rows.consecutive())
        has_begun = (series.first[rows.asset] < starts) & (series.end[rows.asset] > 0)
        for row in np.flatnonzero(is_suspect & (stops > starts) & has_begun).tolist():
            days = series.block(rows.asset[[row]], starts[row], stops[row]).astype(float)
            growth = np.nanprod(1 + days)
            extra = (1 + rows["ret"][row]) / growth - 1 if growth > 0 else 0.0
            if abs(extra) > _ROUNDING or np.isnan(days).all():
                self._monthly_only[int(rows.asset[row])][int(stops[row]) - 1] = float(extra)


def _closing(rows: Rows) -> set[int]:
    closes = np.flatnonzero(rows["spans_gap"] | rows["delisted"])
    return set(row_keys(rows.asset[closes], rows.time[closes]).tolist())
