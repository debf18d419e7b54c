"""Zeros before a listing and repeated prices after a death, which would pass for returns without risk."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import first_few
from backtest.core.time.months import last_day
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.audit.cells import Audit
from backtest.data.observed import Origin
from backtest.data.store.rows import Rows, distinct

_SHORTEST, _LONGEST_QUIET_START = 45, 360  # days
_CHANCE_OF_PRICES, _CHANCE_OF_RETURNS = 1e-3, 1e-5  # of so long a run in an asset that still trades
_CASH = 0.02  # the size of a year's moves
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


@dataclass
class Padding:
    """Finds runs of zero returns at either end of a history.

    Attributes:
        dead: assets that their file calls delisted. A name that says so counts too.
        ended: assets whose stored returns have stopped.
    """

    rows: Rows
    origin: Origin
    dead: set[str]
    ended: set[str]
    audit: Audit

    def cut(self) -> None:
        rows = self.rows
        if not len(rows):
            return
        lasts = rows.lasts()
        firsts = np.append(0, lasts[:-1] + 1)
        opening, closing = rows.time[firsts].min(), rows.time[lasts].max()
        starts_still = self._is_still(firsts) & self._is_still(np.minimum(firsts + 1, lasts))
        ends_still = self._is_still(lasts)
        if self.origin.is_crsp:  # its quiet spells are real, though someone may have filled a table's blanks
            starts_still &= rows.time[firsts] == opening
            ends_still &= (rows.time[lasts] == closing) & ~rows["delisted"][lasts]
        kept, before, after = np.ones(len(rows), bool), [], []
        for first, last in zip(firsts[starts_still].tolist(), lasts[starts_still].tolist(), strict=True):
            if count := self._zeros_before(slice(first, last + 1), starts_with_file=rows.time[first] == opening):
                kept[first : first + count] = False
                before.append(f"{rows.names[rows.asset[first]]} until {self.audit.when(rows.time[first + count - 1])}")
        for first, last in zip(firsts[ends_still].tolist(), lasts[ends_still].tolist(), strict=True):
            if count := self._zeros_after(slice(first, last + 1)):
                name, start = rows.names[rows.asset[first]], last + 1 - count
                kept[start : last + 1] = False
                after.append(f"{name} from {self.audit.when(rows.time[start])}")
                if start > first and (self._is_dead(name) or rows["delisted"][start : last + 1].any()):
                    rows.columns["delisted"] = rows["delisted"]
                    rows["delisted"][start - 1] = True
        for cuts, what in ((before, "zero returns before a listing"), (after, "repeated last values of dead assets")):
            if cuts:
                self.audit.record.note(f"Cut the {what}: {first_few(cuts, len(cuts))}.")
        rows.keep(kept)

    def _is_still(self, at: Ints | slice) -> Flags:
        return ~(np.abs(self.rows["ret"][at]) > 0)

    def _is_dead(self, name: str) -> bool:
        return name in self.dead or bool(_DEAD.search(name))

    def _zeros_before(self, span: slice, starts_with_file: bool) -> int:
        """How many rows to cut. A history that starts later than its file was not filled in, and is only quiet."""
        count = int(self._is_still(span).argmin())
        shortest = _SHORTEST if starts_with_file else _LONGEST_QUIET_START
        zeros = np.flatnonzero(self.rows["ret"][span][:count] == 0)
        is_long = len(zeros) and self._days(span, int(zeros[0]), count) >= shortest
        return count if is_long and self._is_beyond_chance(span, slice(count)) else 0

    def _zeros_after(self, span: slice) -> int:
        name, moves = self.rows.names[self.rows.asset[span.start]], np.flatnonzero(~self._is_still(span))
        start, length = int(moves.max(initial=-1)) + 1, span.stop - span.start
        if not (self.rows["ret"][span][start:] == 0).any():
            return 0
        is_known = self._is_dead(name) or (name in self.ended and self.rows["stored"][span][moves].all())
        is_long = start and self._days(span, start - 1, length - 1) >= _SHORTEST
        return length - start if is_known or (is_long and self._is_beyond_chance(span, slice(start, None))) else 0

    def _days(self, span: slice, first: int, last: int) -> int:
        times = self.rows.time[span][[first, last]]
        return int(np.diff(last_day(times) if self.audit.frequency == "monthly" else times)[0])

    def _is_beyond_chance(self, span: slice, run: slice) -> bool:
        """Given how often the asset stands still otherwise, while others move. Cash does stand still for years."""
        returns = self.rows["ret"][span]
        others = np.delete(returns, run)
        others = others[~np.isnan(others)]
        if np.sqrt(np.mean(others**2) * PERIODS_A_YEAR[self.audit.frequency]) < _CASH:
            return False
        stands_still = (np.count_nonzero(others == 0) + 1) / (len(others) + 2)
        chance = stands_still ** np.count_nonzero(returns[run] == 0)
        is_unlikely = chance < (_CHANCE_OF_PRICES if self.origin.is_prices else _CHANCE_OF_RETURNS)
        return bool(is_unlikely and np.isin(self.rows.time[span][run], self._moving_times).mean() >= 0.5)

    @cached_property
    def _moving_times(self) -> Ints:
        return distinct(self.rows.time[~self._is_still(slice(None))])
