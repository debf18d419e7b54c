"""What the trading around a jump says of it. A split leaves trading as it was, and a crash does not.

A range is the log of a period's high over its low. 'Usual' is the median over the periods before the jump.
"""

from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import Frequency
from backtest.data.store.rows import Rows

_USUAL_PERIODS = {"daily": 20, "weekly": 15, "monthly": 12}
_FEWEST_USUAL = 8
_LATER_PERIODS = 3

# A split's day: the jump is over by the open. These limits are in multiples of the usual.
_DAY_RANGE = 4.0
_WIDEST_DAY = 0.22  # not in multiples. Hardly a crash has a narrower range.
_DAY_TRADED = 6.0
_ALONE = 2.5  # for either, where the other is unknown and so cannot speak against a split
_CALM = 0.04  # and then the daily SD around it must be under this, as it is not after a crash
_LONGEST_STEP = 7  # days since the last price. Over a longer halt a price can drift to any ratio.
_MISS_IN_RANGES = 2.0  # by which the open may miss the split's ratio
_LEAST_MISS = 0.05
_MOST_MISS = 0.1
_CRASH_TRADED = 10.0  # with a range above a split's, only news brings this about

# A split's week or month: its range holds the jump, and its volume mixes old shares and new.
_WIDEST_USUAL = {"weekly": 0.11, "monthly": 0.22}  # a livelier asset can halve in a period by chance
_RANGE_LEFT = 1.5  # once the jump is taken out
_NEIGHBOURS_RANGE = 1.6
_PERIOD_TRADED = {"weekly": 1.5, "monthly": 1.0}  # valued at the new price, which halves the old shares' worth
_LEAST_TRADED_LATER = 0.7  # a crash leaves less money to trade
_PERIOD_MISS = 1.2


@dataclass(frozen=True)
class Trading:
    """One asset's periods around a jump, which is at position `jump` among them. NaN is unknown.

    Attributes:
        sizes: log returns.
        opens: logs of the open over the close.
        traded: money, in multiples of the usual.
    """

    frequency: Frequency
    jump: int
    sizes: Floats
    opens: Floats
    ranges: Floats
    traded: Floats
    follows_halt: bool

    @classmethod
    def around(cls, rows: Rows, at: int, frequency: Frequency) -> "Trading":
        """For one of the sorted rows."""
        start = rows.asset.searchsorted(rows.asset[at])
        stop = rows.asset.searchsorted(rows.asset[at], "right")
        first = int(max(start, at - _USUAL_PERIODS[frequency]))
        own = rows.take(slice(first, min(stop, at + 1 + _LATER_PERIODS)))
        jump = at - first

        def column(name: str) -> Floats:
            return own.columns.get(name, np.full(len(own), np.nan))

        with np.errstate(divide="ignore", invalid="ignore"):
            return cls(
                frequency,
                jump,
                sizes=np.log1p(own["ret"]),
                opens=np.log1p(column("open")),
                ranges=np.log1p(column("high")) - np.log1p(column("low")),
                traded=column("traded") / _usual(column("traded")[:jump]),
                follows_halt=jump == 0 or own.time[jump] - own.time[jump - 1] > _LONGEST_STEP,
            )

    def shows_split(self, ratios: Floats, sd_around: float) -> bool:
        """Whether the price fell by about one of these log ratios, and trading was otherwise as usual."""
        if self.frequency == "daily":
            return self._is_day_of_split(ratios, sd_around)
        return self._is_period_of_split(ratios)

    def shows_crash(self) -> bool:
        is_wide = self.ranges[self.jump] > _DAY_RANGE * self._usual_range
        return self.frequency == "daily" and bool(is_wide and self.traded[self.jump] > _CRASH_TRADED)

    @property
    def _usual_range(self) -> float:
        return _usual(self.ranges[: self.jump])

    def _is_day_of_split(self, ratios: Floats, sd_around: float) -> bool:
        """With a range and volume no later day is needed, so a split on a file's last day is seen too."""
        own_range = self.ranges[self.jump]
        widening = own_range / self._usual_range
        traded = self.traded[self.jump]
        if np.isnan(widening) or np.isnan(traded):
            is_ordinary = np.fmax(widening, traded) <= _ALONE and sd_around <= _CALM
        else:
            is_ordinary = widening <= _DAY_RANGE and traded <= _DAY_TRADED
        if not is_ordinary or self.follows_halt or np.fmax(own_range, self._usual_range) > _WIDEST_DAY:
            return False
        gap = self.sizes[self.jump] + np.nan_to_num(self.opens[self.jump])
        allowed = np.fmax(_MISS_IN_RANGES * self._usual_range, _LEAST_MISS)
        return bool(np.abs(gap + ratios).min() <= min(allowed, _MOST_MISS))

    def _is_period_of_split(self, ratios: Floats) -> bool:
        usual = self._usual_range
        if not usual <= _WIDEST_USUAL[self.frequency] or self.jump + 1 == len(self.sizes):
            return False
        misses = np.abs(self.sizes[self.jump] + ratios)
        range_left = self.ranges[self.jump] - ratios[misses.argmin()]
        return bool(
            misses.min() <= _PERIOD_MISS * usual
            and range_left <= _RANGE_LEFT * usual
            and self.ranges[[self.jump - 1, self.jump + 1]].max() <= _NEIGHBOURS_RANGE * usual
            and self.traded[self.jump] <= _PERIOD_TRADED[self.frequency]
            and np.median(self.traded[self.jump + 1 :]) >= _LEAST_TRADED_LATER
        )


def _usual(values: Floats) -> float:
    """The median, or NaN where too few are known or most are zero."""
    known = values[np.isfinite(values)]
    median = float(np.median(known)) if len(known) >= _FEWEST_USUAL else np.nan
    return median if median > 0 else np.nan
