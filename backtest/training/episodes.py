"""Pools of assets around each month-end of a store. Nothing dated on or after the cut-off is kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import SettingsError
from backtest.core.time.calendar import Calendar, month_of_day
from backtest.core.time.months import day_name, last_day
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, YEAR, Frequency, Span
from backtest.data.panel import Panel
from backtest.data.store.eligibility import history_lengths, investable
from backtest.strategies.learned.designs import HISTORY
from backtest.training.scenes import LARGEST_POOL, Episode

# Coarse returns need longer to measure a variance.
_TARGETS: dict[Frequency, Span] = {"daily": MONTH, "weekly": Span(3, "m"), "monthly": YEAR}
_MOST_DATES, _LEAST_DATES, _LEAST_ASSETS = 600, 12, 5
_DATES_A_READ = 60
_LEAST_TRADED = 0.5  # of the last year's periods
_MONTHS_A_YEAR = PERIODS_A_YEAR["monthly"]


@dataclass(frozen=True)
class TrainingData:
    """
    Attributes:
        cut_off: the store's last date up to `until`. It is left out, so that a portfolio may be formed on it.
        calendar: the finest periods before the cut-off.
        pools: asset codes, by the month at whose end they could be bought.
    """

    panel: Panel
    cut_off: int
    calendar: Calendar
    pools: dict[int, Ints]

    @classmethod
    def of(cls, panel: Panel, until: int, seed: int) -> Self:
        is_monthly = panel.finest == "monthly"
        days = last_day(np.arange(panel.first_month, panel.last_month + 1)) if is_monthly else panel.fine_days
        days = days[days <= until]
        if len(days) < _LEAST_DATES:
            raise too_little(until)
        calendar = Calendar.of_days(days[:-1], panel.finest)
        pools = _pools(panel, calendar, seed)
        if len(pools) < _LEAST_DATES:
            raise too_little(until)
        return cls(panel, int(days[-1]), calendar, pools)

    def episodes(self, frequency: Frequency) -> Iterator[tuple[int, Episode]]:
        """By month, read a few years at a time, so that a store of any size fits in memory."""
        fine, coarse, months = self.calendar, self.calendar.coarser(frequency), list(self.pools)
        for at in range(0, len(months), _DATES_A_READ):
            block = months[at : at + _DATES_A_READ]
            codes = np.unique(np.concatenate([self.pools[month] for month in block]))
            first = max(0, fine.ended_by(int(last_day(block[0] - 1))) - fine.periods(HISTORY))
            end = fine.ended_by(int(last_day(block[-1]))) + _target_periods(fine)
            returns = self._table(codes, first, end)
            periods = coarse.periods_of(fine.ends[first:end])
            compounded = returns if coarse is fine else _compounded(returns, periods - periods[0])
            for month in block:
                day, columns = int(last_day(month)), np.searchsorted(codes, self.pools[month])
                now = fine.ended_by(day) - first
                history = compounded[: coarse.ended_by(day) - periods[0]][-coarse.periods(HISTORY) :]
                traded = np.abs(returns[:now][-fine.periods(YEAR) :, columns]) > 0
                columns = columns[traded.sum(axis=0) >= _LEAST_TRADED * fine.periods(YEAR)]
                if len(columns) >= _LEAST_ASSETS:
                    past, future = returns[:now][-fine.periods(HISTORY) :], returns[now : now + _target_periods(fine)]
                    tables = (table[:, columns] for table in (history, past, future))
                    yield month, Episode(month_of_day(self.cut_off) - month, codes[columns], *tables)

    def _table(self, codes: Ints, first: int, end: int) -> Floats:
        """(periods, assets) returns, delisting returns among them."""
        ends = self.calendar.ends[first:end]
        wanted = np.isin(np.arange(len(self.panel.assets)), codes)
        is_monthly = self.panel.finest == "monthly"
        read = self.panel.rows if is_monthly else self.panel.fine_rows
        rows = read(month_of_day(ends[0]), month_of_day(ends[-1]), wanted)
        days = last_day(rows.time) if is_monthly else rows.time
        kept = (days >= ends[0]) & (days <= ends[-1])
        table = np.full((len(ends), len(codes)), np.nan, np.float32)
        columns = (np.cumsum(wanted) - 1)[rows.asset[kept]]
        table[self.calendar.periods_of(days[kept]) - first, columns] = rows["ret"][kept]
        return table


def too_little(until: int) -> SettingsError:
    return SettingsError(
        f"There is too little to train on before {day_name(until)}. It takes {_LEAST_DATES} month-ends at which "
        f"{_LEAST_ASSETS} assets have over a year of returns, and more to follow. Use a later --until, or more data."
    )


def _target_periods(calendar: Calendar) -> int:
    return _TARGETS[calendar.frequency].whole_periods(PERIODS_A_YEAR[calendar.frequency])


def _pools(panel: Panel, calendar: Calendar, seed: int) -> dict[int, Ints]:
    """Random eligible assets, at each month-end whose targets end before the cut-off. Their fate plays no part."""
    rows = panel.rows(last=month_of_day(calendar.ends[-1]))
    rows = rows.take(investable(rows, history_lengths(rows), _MONTHS_A_YEAR + 1, needs_cap=False))
    months, counts = np.unique(rows.time, return_counts=True)
    ended = calendar.ends.searchsorted(last_day(months), "right")
    has_targets = ended + _target_periods(calendar) <= len(calendar)
    months = months[has_targets & (ended > calendar.periods(YEAR)) & (counts >= _LEAST_ASSETS)]
    if len(months) > _MOST_DATES:
        months = np.sort(np.random.default_rng(seed).choice(months, _MOST_DATES, replace=False))
    rows = rows.take(np.isin(rows.time, months))
    # One order serves a whole year, so that pools overlap from month to month.
    known, rng, pools = np.unique(rows.asset), np.random.default_rng(seed), {}
    for year in np.unique(months // _MONTHS_A_YEAR):
        order = rng.permutation(known)
        for month in months[months // _MONTHS_A_YEAR == year]:
            pools[int(month)] = np.sort(order[np.isin(order, rows.asset[rows.time == month])][:LARGEST_POOL])
    return pools


def _compounded(returns: Floats, periods: Ints) -> Floats:
    """Rows compounded by their period, counted from 0. A period with no return is NaN."""
    starts = np.flatnonzero(np.diff(periods, prepend=-1))
    growth = np.multiply.reduceat(1 + np.nan_to_num(returns), starts)
    table = np.full((periods[-1] + 1, returns.shape[1]), np.nan, returns.dtype)
    table[periods[starts]] = np.where(np.logical_or.reduceat(np.isfinite(returns), starts), growth - 1, np.nan)
    return table
