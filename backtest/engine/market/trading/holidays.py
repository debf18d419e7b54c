"""Each asset has its own market's calendar, as shown by the assets that trade with it.

An asset's peers are those whose short gaps best match its own. A gap that half of them share is a holiday. An asset
without peers is a market of its own if it trades when the others do not, and then all its short gaps are holidays.

A longer gap is a closure of the asset's market if half of its peers share it. Without peers, many assets must have
stopped on one day and resumed on one day.
"""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.calendar import LONGEST_CLOSURE, MEAN_YEAR
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency
from backtest.core.time.trading_days import weekday_of
from backtest.data.store.rows import row_keys
from backtest.engine.market.series import ReturnSeries
from backtest.engine.market.trading.cells import Cells

LONGEST_HOLIDAY: dict[Frequency, int] = {"daily": 15, "weekly": 2, "monthly": 0}  # periods, as at the lunar new year
_TELLING_SHARE = 0.01  # of the periods. Markets differ on more days than this, and chance on fewer.
_NEARLY_BEST = 0.95  # of the best match. Markets that share only their weekends fall short of it.
_LEAST_OPEN = 0.9  # of 252 days or 52 weeks. No exchange is shut more often.
_FEWEST_SHUT = 3  # assets with the very same gap. Two may be the shares of one company.
_LEAST_SHUT_SHARE = 0.1  # of the assets that trade. Among thousands, a few halts coincide by chance.


class Markets(NamedTuple):
    """The markets of K assets, over some periods.

    Attributes:
        holidays: (K,) how many of each asset's gaps were holidays.
        others, is_peer: the N assets that were compared, and (K, N) whether each is a peer.
        is_alone: (K,) whether an asset is a market of its own.
    """

    holidays: Ints
    others: Ints
    is_peer: Flags
    is_alone: Flags


class Holidays:
    """Tells holidays among the `missing` cells of a series.

    `off_calendar` has the cells that took in a return from a day outside the calendar.
    """

    def __init__(self, series: ReturnSeries, missing: Cells, off_calendar: Cells) -> None:
        self._calendar = series.calendar
        self._first = series.first
        self._exists = series.end > 0
        self._off_calendar = off_calendar
        starts, lengths = missing.runs()
        is_short = lengths <= LONGEST_HOLIDAY[self._calendar.frequency]
        self.short_gaps = missing.take(is_short.repeat(lengths))

        longest = self._calendar.per_year * (LONGEST_CLOSURE + 1) / PERIODS_A_YEAR["monthly"]
        has_resumed = starts.periods + lengths < series.end[starts.assets]
        is_long = ~is_short & (lengths < longest) & has_resumed
        if self._calendar.frequency == "monthly":  # months cannot tell a shut market from a hole in the data
            is_long[:] = False
        self.long_gaps = missing.take(is_long.repeat(lengths))
        spans = row_keys(starts.periods[is_long], lengths[is_long])
        _, span_of, counts = np.unique(spans, return_inverse=True, return_counts=True)
        self._sharers = counts[span_of].repeat(lengths[is_long])  # of each cell's gap, from its first day to its last

    def markets(self, assets: Ints, start: int, stop: int, traded_to: Ints) -> Markets:
        """Of the (K,) sorted `assets`, from period `start` up to `stop`.

        `traded_to` has, for every asset of the store, the end of its last period with a trade. No later gap is read.
        """
        start = max(start, 0)
        longest = LONGEST_HOLIDAY[self._calendar.frequency]
        is_witness = self._exists & (self._first <= start + longest) & (traded_to >= stop - longest)
        is_witness[assets] = True
        witnesses = np.flatnonzero(is_witness)
        has_gaps = self.short_gaps.count(witnesses, start, traded_to[witnesses]) > 0
        others = np.union1d(witnesses[has_gaps], assets)
        table = self.short_gaps.table(others, start, traded_to[others])
        rows = others.searchsorted(assets)
        has_any = table.any(axis=0)
        gaps = table[:, has_any].astype(np.float32)
        own = gaps[rows]
        is_away = self.long_gaps.table(assets, start, traded_to[assets], table.shape[1])[:, has_any]

        shared = _overlaps(own, gaps.T)
        unshared = _overlaps((1 - own) * ~is_away, gaps.T)  # periods in which the asset traded and the other did not
        shared[np.arange(len(rows)), rows] = 0
        unshared[np.arange(len(rows)), rows] = np.inf
        match = shared - unshared
        telling = _TELLING_SHARE * (stop - start)
        is_peer = match >= np.maximum(_NEARLY_BEST * match.max(axis=1, keepdims=True), telling)
        peers = is_peer.sum(axis=1)
        is_closed = 2 * _overlaps(is_peer, gaps) >= np.maximum(peers, 1)[:, None]

        off_days = self._off_calendar.count(assets, start, stop)
        nobody_covers = has_gaps.all() & (unshared.min(axis=1) >= telling)
        is_foreign = (off_days >= telling) | nobody_covers | self._skip_a_weekday(table[rows], start)
        is_alone = is_foreign & (peers == 0)
        holidays = (own * (is_closed | is_alone[:, None])).sum(axis=1).astype(int)

        years = (self._calendar.ends[stop - 1] - self._calendar.ends[start]) / MEAN_YEAR
        open_periods = stop - start - holidays + off_days
        is_market = open_periods >= _LEAST_OPEN * PERIODS_A_YEAR[self._calendar.frequency] * years
        return Markets(holidays * is_market, others, is_peer & is_market[:, None], is_alone & is_market)

    def closures(self, assets: Ints, start: int, stop: int, traded_to: Ints) -> Cells:
        """The cells of long gaps in which the asset's whole market was shut. The arguments are those of `markets`."""
        start = max(start, 0)
        shut = Cells(np.zeros(0, np.int64))
        peerless = assets
        candidates = assets[self.may_have_peers(assets, start, stop, traded_to[assets])]
        if len(candidates):
            shut, has_peers = self._shut_with_peers(candidates, start, stop, traded_to)
            peerless = np.setdiff1d(assets, candidates[has_peers], assume_unique=True)

        longest = LONGEST_HOLIDAY[self._calendar.frequency]
        trading = np.count_nonzero(self._exists & (self._first < stop) & (traded_to >= stop - longest))
        shared = self.long_gaps.take(self._sharers >= max(_FEWEST_SHUT, _LEAST_SHUT_SHARE * trading))
        is_past = (shared.periods >= start) & (shared.periods < traded_to[shared.assets])
        of_peerless = shared.take(is_past & np.isin(shared.assets, peerless))
        return shut | of_peerless

    def _shut_with_peers(self, assets: Ints, start: int, stop: int, traded_to: Ints) -> tuple[Cells, Flags]:
        """The cells of long gaps that half of the asset's peers share, and (K,) whether it has any peers."""
        markets = self.markets(assets, start, stop, traded_to)
        gaps = self.long_gaps.table(markets.others, start, traded_to[markets.others])
        peers = markets.is_peer.sum(axis=1)
        peers_shut = _overlaps(markets.is_peer, gaps)
        is_shut = gaps[markets.others.searchsorted(assets)] & (2 * peers_shut >= np.maximum(peers, 1)[:, None])
        rows, columns = np.nonzero(is_shut)
        return Cells.of(assets[rows], start + columns), peers > 0

    def may_have_peers(self, assets: Ints, start: int, stop: int, traded_to: Ints) -> Flags:
        """(K,): whether each asset has enough short gaps to tell its market by. `traded_to` is (K,) too."""
        return self.short_gaps.count(assets, start, traded_to) >= _TELLING_SHARE * (stop - start)

    def _skip_a_weekday(self, gaps: Flags, start: int) -> Flags:
        """For (K, periods) gaps: whether each asset never trades on one of the calendar's days of the week."""
        skips = np.zeros(len(gaps), bool)
        if self._calendar.frequency == "daily":
            weekdays = weekday_of(self._calendar.ends[start : start + gaps.shape[1]])
            for weekday in np.unique(weekdays):
                skips |= gaps[:, weekdays == weekday].mean(axis=1) >= _LEAST_OPEN
        return skips


def _overlaps(left: Flags | Floats, right: Flags | Floats) -> Floats:
    """The product of two tables of 0 and 1, in single precision, which counts exactly."""
    with np.errstate(invalid="ignore"):  # OpenBLAS's AVX-512 kernels can raise this flag on tiny, finite tables
        return left.astype(np.float32, copy=False) @ right.astype(np.float32, copy=False)
