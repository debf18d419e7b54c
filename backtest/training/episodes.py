"""Pools of assets around each month-end of a store. Nothing dated on or after the cut-off is kept."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.digests import digest
from backtest.core.errors import SettingsError
from backtest.core.time.calendar import Calendar, month_of_day
from backtest.core.time.compounding import compound, run_starts
from backtest.core.time.months import day_name, last_day
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, YEAR, Frequency, Span
from backtest.data.panel import Panel
from backtest.data.store.eligibility import history_lengths, investable
from backtest.data.store.rows import Rows
from backtest.strategies.learned.designs import BAR_HISTORY, HISTORY, ModelDesign
from backtest.strategies.screens.takeovers import LOOKBACK, pinned_periods

# How long a portfolio is judged for, by the store's finest frequency. Coarse returns need longer to measure a variance.
_TARGETS: dict[Frequency, Span] = {"daily": MONTH, "weekly": Span(3, "m"), "monthly": YEAR}
_LARGEST_POOL = 400  # assets. This and the next bound the memory that a store needs
_MOST_DATES = 600
_LEAST_DATES = 12
_LEAST_ASSETS = 5
_DATES_A_READ = 60
_LEAST_TRADED = 0.5  # of the last year's periods. A price that mostly stands still would teach that it is safe
_HALT = Span(1, "w")  # without a move, whether the store has blanks or zeros
_LEAST_HALT = 2  # periods; one still week or month is chance
_MONTHS_A_YEAR = PERIODS_A_YEAR["monthly"]
_BAR_COLUMNS = ("overnight", "high", "low")


class Episode(NamedTuple):
    """Returns of one pool of J assets around the end of `month`, (periods, J) with NaN where unknown.

    Attributes:
        assets: (J,) their codes in the store.
        history: at the frequency that the model reads.
        bars: (3, days, J) for the last rows of `history`, if the store has bars and the model reads them.
        fine_history: at the finest frequency that there is.
        future: at the finest frequency. It is NaN in a halt, and stops short where it would reach the cut-off.
    """

    month: int
    assets: Ints
    history: Floats
    bars: Floats | None
    fine_history: Floats
    future: Floats


def target_periods(finest: Frequency) -> int:
    """How many of a store's finest periods judge a portfolio."""
    return _TARGETS[finest].whole_periods(PERIODS_A_YEAR[finest])


def future_periods(finest: Frequency, design: ModelDesign) -> int:
    """How many of them serve that and also the design's horizons."""
    horizons = [horizon.whole_periods(PERIODS_A_YEAR[finest]) for horizon in design.horizons]
    return max([target_periods(finest), *horizons])


@dataclass(frozen=True)
class TrainingData:
    """One store, up to a cut-off.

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
        """`until` is a day number. A store with too little before it is refused."""
        is_monthly = panel.finest == "monthly"
        days = last_day(np.arange(panel.first_month, panel.last_month + 1)) if is_monthly else panel.fine_days
        days = days[days <= until]
        if len(days) < _LEAST_DATES:
            raise TooLittleError(panel, until)
        calendar = Calendar.of_days(days[:-1], panel.finest)
        pools = _pools(panel, calendar, seed)
        if len(pools) < _LEAST_DATES:
            raise TooLittleError(panel, until)
        return cls(panel, int(days[-1]), calendar, pools)

    def episodes(self, design: ModelDesign) -> Iterator[Episode]:
        """By month, read a few years at a time, so that a store of any size fits in memory."""
        months = list(self.pools)
        for at in range(0, len(months), _DATES_A_READ):
            yield from self._episodes_of(months[at : at + _DATES_A_READ], design)

    def _episodes_of(self, months: list[int], design: ModelDesign) -> Iterator[Episode]:
        fine = self.calendar
        coarse = fine.coarser(design.frequency)
        ahead = future_periods(fine.frequency, design)
        codes = np.unique(np.concatenate([self.pools[month] for month in months]))
        first = max(0, fine.ended_by(int(last_day(months[0] - 1))) - fine.periods(HISTORY))
        end = fine.ended_by(int(last_day(months[-1]))) + ahead
        returns = self._returns(codes, first, end)
        bars = self._bars(codes, first, end) if design.reads_bars and self.panel.has_bars else None
        is_halted = _is_halted(returns, max(fine.periods(_HALT), _LEAST_HALT))
        periods = coarse.periods_of(fine.ends[first:end])
        compounded = returns if coarse is fine else _by_period(returns, periods - periods[0])

        for month in months:
            day = int(last_day(month))
            now = fine.ended_by(day) - first
            past = returns[:now][-fine.periods(HISTORY) :]
            columns = np.searchsorted(codes, self.pools[month])
            columns = columns[~is_halted[now - 1, columns]]
            columns = columns[_moves_freely(past[-fine.periods(LOOKBACK) :, columns], fine)]
            if len(columns) < _LEAST_ASSETS:
                continue
            history = compounded[: coarse.ended_by(day) - periods[0]][-coarse.periods(HISTORY) :]
            later = np.s_[now : now + ahead, columns]
            yield Episode(
                month,
                assets=codes[columns],
                history=history[:, columns],
                bars=None if bars is None else bars[:, :now][:, -fine.periods(BAR_HISTORY) :, columns],
                fine_history=past[:, columns],
                future=np.where(is_halted[later], np.nan, returns[later]),
            )

    def _returns(self, codes: Ints, first: int, end: int) -> Floats:
        """(periods, assets) for the finest periods from `first` up to `end`. Delisting returns are among them."""
        read = self.panel.rows if self.panel.finest == "monthly" else self.panel.fine_rows
        return self._tables(read, ["ret"], codes, first, end)[0]

    def _bars(self, codes: Ints, first: int, end: int) -> Floats:
        return self._tables(self.panel.bar_rows, _BAR_COLUMNS, codes, first, end)

    def _tables(self, read: Callable[..., Rows], names: Sequence[str], codes: Ints, first: int, end: int) -> Floats:
        """(names, periods, assets)."""
        ends = self.calendar.ends[first:end]
        wanted = np.isin(np.arange(len(self.panel.assets)), codes)
        rows = read(month_of_day(ends[0]), month_of_day(ends[-1]), wanted)
        days = last_day(rows.time) if self.panel.finest == "monthly" else rows.time
        kept = (days >= ends[0]) & (days <= ends[-1])
        periods = self.calendar.periods_of(days[kept]) - first
        columns = (np.cumsum(wanted) - 1)[rows.asset[kept]]
        tables = np.full((len(names), len(ends), len(codes)), np.nan, np.float32)
        for table, name in zip(tables, names, strict=True):
            table[periods, columns] = rows[name][kept]
        return tables


class TooLittleError(SettingsError):
    """A store has too little before the cut-off."""

    def __init__(self, panel: Panel, until: int) -> None:
        where = f" in {panel.folder}" if panel.folder else ""
        super().__init__(
            f"There is too little to train on{where} before {day_name(until)}. It takes {_LEAST_DATES} month-ends at "
            f"which {_LEAST_ASSETS} assets have over a year of returns, and more to follow. "
            "Use a later --until, or other data."
        )


def _pools(panel: Panel, calendar: Calendar, seed: int) -> dict[int, Ints]:
    """Random eligible assets, at each month-end whose targets end before the cut-off. Their fate plays no part."""
    rows = panel.rows(last=month_of_day(calendar.ends[-1]))
    rows = rows.take(investable(rows, history_lengths(rows), _MONTHS_A_YEAR + 1, needs_cap=False))
    months, counts = np.unique(rows.time, return_counts=True)
    ended = calendar.ends.searchsorted(last_day(months), "right")
    has_targets = ended + target_periods(calendar.frequency) <= len(calendar)
    months = months[has_targets & (ended > calendar.periods(YEAR)) & (counts >= _LEAST_ASSETS)]
    if len(months) > _MOST_DATES:
        months = np.sort(np.random.default_rng(seed).choice(months, _MOST_DATES, replace=False))
    return {int(month): _drawn(rows.asset[rows.time == month], panel, seed, month) for month in months}


def _drawn(codes: Ints, panel: Panel, seed: int, month: int) -> Ints:
    """A pool's worth of the assets. An asset's lot holds for a year, so that pools overlap from month to month."""
    if len(codes) <= _LARGEST_POOL:
        return codes
    year = int(month) // _MONTHS_A_YEAR
    lots = [digest(seed, year, name) for name in panel.assets[codes]]
    return np.sort(codes[np.argsort(lots)[:_LARGEST_POOL]])


def _is_halted(returns: Floats, length: int) -> Flags:
    """For (periods, J) returns: whether the price has stood still for the last `length` periods."""
    periods = np.arange(len(returns), dtype="int32")[:, None]
    last_move = np.maximum.accumulate(np.where(np.abs(returns) > 0, periods, -1))
    return periods - last_move >= length


def _moves_freely(past: Floats, calendar: Calendar) -> Flags:
    """(J,) whether a price is neither stale nor pinned by a bid. `learned` is never shown such a price in use."""
    year = calendar.periods(YEAR)
    is_free = (np.abs(past[-year:]) > 0).sum(axis=0) >= _LEAST_TRADED * year
    if is_free.any():
        is_free[is_free] = pinned_periods(past[:, is_free], calendar.per_year) == 0
    return is_free


def _by_period(returns: Floats, periods: Ints) -> Floats:
    """Rows compounded by their period, counted from 0. A period with no return is NaN."""
    starts = run_starts(periods)
    table = np.full((periods[-1] + 1, returns.shape[1]), np.nan, returns.dtype)
    table[periods[starts]] = compound(returns, starts)
    return table
