"""Zeros before a listing and repeated prices after a death, which would pass for returns without risk.

Only later data can tell a death from a halt, so a run must read both as they are. The zeros that end a history are
therefore kept, and flagged as `padding` for the tables that people read. That holds too where the file calls the asset
dead, since the name was given later: its last move is flagged `dead`, which only those tables show as a delisting.

These steps see a store's whole history, so that one import and many updates agree.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import first_few
from backtest.core.time.months import last_day, month_of
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.audit.cells import Audit
from backtest.data.observed import Origin
from backtest.data.store.rows import Rows, distinct

_SHORTEST = 45  # days. Two monthly zeros reach it, and one does not.
_LONGEST_QUIET_START = 360  # days, of a history that starts later than its file, and so was not filled in
_FEWEST_ZEROS_IN_PRICES = 2
_FEWEST_ZEROS_IN_RETURNS = 3  # rounding makes zeros more common in returns
_FEWEST_ZEROS_IN_CRSP = 6  # its small stocks do stand still for months
_CHANCE_OF_PRICES = 1e-3  # of so long a run in an asset that still trades
_CHANCE_OF_RETURNS = 1e-5
_CASH = 0.02  # a year: the size of its moves, and the most that it earns on leaving a rate of zero
_OTHERS_MOVE = 0.5  # of the run's periods, or else the whole market was shut
_DEAD = re.compile(r"(?i)[\W_](dead|delist(ed)?)(\b|_)")


def drop_leading_zero_prices(rows: Rows, audit: Audit) -> None:
    if not (rows["price"] == 0).any():
        return
    padded = np.zeros(len(rows), bool)
    for _, span in rows.spans():
        padded[span] = np.logical_and.accumulate(rows["price"][span] == 0)
    if padded.any():
        names = rows.names[np.unique(rows.asset[padded])]
        audit.record.note(f"Read the zeros before a first price as missing: {first_few(names, len(names))}.")
        rows.keep(~padded)


def says_dead(name: str) -> bool:
    return bool(_DEAD.search(name))


def name_in_life(name: str) -> str:
    """Without what Datastream adds to it after a death, as in 'ACME DEAD - DELIST.15/01/14'."""
    return _DEAD.split(name)[0].rstrip(" -") if says_dead(name) else name


def _is_still(returns: Floats) -> Flags:
    return ~(np.abs(returns) > 0)


@dataclass
class Padding:
    """Finds runs of zero returns at either end of a history, in sorted rows.

    Attributes:
        months: the monthly rows that were compounded from these, if any. They are cut and flagged with them.
        dead: assets that their file calls delisted. A name that says so counts too.
    """

    rows: Rows
    months: Rows | None
    origin: Origin
    dead: frozenset[str]
    audit: Audit

    def settle(self) -> None:
        """Cut or flag the padding, in place."""
        self.dead |= set(self.rows.names[self.rows.asset[self.rows["dead"]]])
        for table in self._tables:
            table.columns.pop("padding", None)
            table.columns.pop("dead", None)
        if not len(self.rows):
            return
        listings = []
        for zeros in self._before_listings():
            self._flag("cut", zeros.stop, np.less)
            self._flag("partial", zeros.stop - 1, np.equal)
            listings.append(f"{self._name(zeros)} until {self._when(zeros.stop - 1)}")
        deaths = []
        stops = []
        for span, last_move in self._still_ends():
            cell = f"{self._name(span)} from {self._when(last_move + 1)}"
            has_moved = last_move >= span.start
            is_dead = self._is_dead(self._name(span))
            if is_dead and has_moved:
                deaths.append(cell)
                self._flag("padding", last_move, np.greater)
                self._flag("dead", last_move, np.equal)
            elif is_dead:
                deaths.append(cell)
                self._flag("cut", span.start, np.greater_equal)
            elif has_moved and self._is_beyond_chance(span, last_move):
                stops.append(cell)
                self._flag("padding", last_move, np.greater)
        for table in self._tables:
            if "partial" in table.columns:  # the month that has the last of the zeros
                table["ret"][table.columns.pop("partial")] = np.nan
            if "cut" in table.columns:
                table.keep(~table.columns.pop("cut"))
        self._note("Cut the zero returns before a listing", listings)
        self._note("Dead assets repeat their last values, which runs read as a halt and tables leave out", deaths)
        self._note("Last values repeat to the end, which runs read as a halt and tables leave out", stops)

    @property
    def _tables(self) -> list[Rows]:
        return [self.rows] if self.months is None else [self.rows, self.months]

    def _flag(self, flag: str, at: int, compare: np.ufunc) -> None:
        """Set a flag on the rows and months of one row's asset, where their time compares so with that row's."""
        name = self.rows.names[self.rows.asset[at]]
        time = self.rows.time[at : at + 1]
        for table in self._tables:
            code = table.names.searchsorted(name)
            own = slice(*table.asset.searchsorted(np.array([code, code + 1], "int32")))
            if code < len(table.names) and table.names[code] == name:
                if flag not in table.columns:
                    table.columns[flag] = np.zeros(len(table), bool)
                table[flag][own] |= compare(table.time[own], time if table is self.rows else month_of(time))

    def _note(self, finding: str, cells: list[str]) -> None:
        if cells:
            self.audit.record.note(f"{finding}: {first_few(cells, len(cells))}.")

    def _name(self, span: slice) -> str:
        return self.rows.names[self.rows.asset[span.start]]

    def _when(self, at: int) -> str:
        return self.audit.when(self.rows.time[at])

    def _is_dead(self, name: str) -> bool:
        return name in self.dead or says_dead(name)

    @cached_property
    def _ends(self) -> tuple[Ints, Ints]:
        """Each asset's first and last row."""
        lasts = self.rows.lasts()
        return np.append(0, lasts[:-1] + 1), lasts

    def _before_listings(self) -> Iterator[slice]:
        """The rows before an asset's first move, where they are padding. Nothing after that move is read."""
        rows = self.rows
        returns = rows["ret"]
        firsts, lasts = self._ends
        opening = rows.time[firsts].min()
        starts_still = _is_still(returns[firsts]) & _is_still(returns[np.minimum(firsts + 1, lasts)])
        if self.origin.is_crsp:  # its quiet spells are real, though someone may have filled a table's blanks
            starts_still &= rows.time[firsts] == opening
        for first, last in zip(firsts[starts_still].tolist(), lasts[starts_still].tolist(), strict=True):
            first_move = first + int(_is_still(returns[first : last + 1]).argmin())
            zeros = first + np.flatnonzero(returns[first:first_move] == 0)
            if not len(zeros):
                continue
            shortest = _SHORTEST if rows.time[first] == opening else _LONGEST_QUIET_START
            is_long = self._days(zeros[0], first_move) >= shortest and len(zeros) >= self._fewest_before_listing
            is_interest = 0 < returns[first_move] * PERIODS_A_YEAR[self.audit.frequency] <= _CASH
            if is_long and not is_interest and self._others_move(slice(first, first_move)):
                yield slice(first, first_move)

    @property
    def _fewest_before_listing(self) -> int:
        if self.origin.is_crsp:
            return _FEWEST_ZEROS_IN_CRSP
        return _FEWEST_ZEROS_IN_PRICES if self.origin.is_prices else _FEWEST_ZEROS_IN_RETURNS

    def _still_ends(self) -> Iterator[tuple[slice, int]]:
        """The rows of each asset that ends in zeros without a delisting, and the position of its last move.

        For an asset that never moves, that is the position before its rows.
        """
        rows = self.rows
        returns = rows["ret"]
        delisted = rows["delisted"]
        firsts, lasts = self._ends
        ends_still = _is_still(returns[lasts])
        if self.origin.is_crsp:
            ends_still &= rows.time[lasts] == rows.time[lasts].max()
        for first, last in zip(firsts[ends_still].tolist(), lasts[ends_still].tolist(), strict=True):
            span = slice(first, last + 1)
            last_move = first + int(np.flatnonzero(~_is_still(returns[span])).max(initial=-1))
            zeros = slice(last_move + 1, span.stop)
            if (returns[zeros] == 0).any() and not delisted[zeros].any():
                yield span, last_move

    def _days(self, first: int, last: int) -> int:
        """From one row to another."""
        times = self.rows.time[[first, last]]
        days = last_day(times) if self.audit.frequency == "monthly" else times
        return int(days[1] - days[0])

    def _is_beyond_chance(self, span: slice, last_move: int) -> bool:
        """Given how often the asset stood still before, while others move. Cash does stand still for years."""
        if self._days(last_move, span.stop - 1) < _SHORTEST:
            return False
        zeros = slice(last_move + 1, span.stop)
        before = self.rows["ret"][span.start : zeros.start].astype(float)
        before = before[~np.isnan(before)]
        if np.sqrt(np.mean(before**2) * PERIODS_A_YEAR[self.audit.frequency]) < _CASH:
            return False
        stands_still = (np.count_nonzero(before == 0) + 1) / (len(before) + 2)
        chance = stands_still ** np.count_nonzero(self.rows["ret"][zeros] == 0)
        limit = _CHANCE_OF_PRICES if self.origin.is_prices else _CHANCE_OF_RETURNS
        return bool(chance < limit) and self._others_move(zeros)

    def _others_move(self, run: slice) -> bool:
        return bool(np.isin(self.rows.time[run], self._moving_times).mean() >= _OTHERS_MOVE)

    @cached_property
    def _moving_times(self) -> Ints:
        return distinct(self.rows.time[~_is_still(self.rows["ret"])])
