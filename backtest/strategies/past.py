"""Where a window's longer history comes from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from backtest.core.arrays import Floats
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span

_ROUNDING = 5e-7  # periods, by which a whole number may come out too high


class Bars(NamedTuple):
    """(days, J) arrays whose rows are those of the daily returns, NaN where an asset has no bar that day.

    Attributes:
        overnight: the open over the previous close, less 1, free of splits and dividends.
        high, low: over that day's close, less 1.
        traded: the money that changed hands.
    """

    overnight: Floats
    high: Floats
    low: Floats
    traded: Floats


class Past(Protocol):
    """The source of a window's returns at other frequencies and over other spans."""

    def per_year(self, frequency: Frequency) -> float | None:
        """None where there are no returns at that frequency."""

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        """(periods, J), up to the window's date. Without a span, over the window's own."""

    def bars(self, span: Span | None) -> Bars | None:
        """For the rows of `total_returns("daily", span)`. None where there are no bars."""

    def earlier(self, years: float, day: int | None) -> "Past":
        """This past as it stood `years` ago, which was the close of `day` if the window knows its dates."""


@dataclass(frozen=True)
class GivenPast:
    """A `Past` of (periods, J) arrays in hand, by frequency, each ending at the window's date.

    `daily_bars` has the rows of the daily table.
    """

    tables: Mapping[Frequency, Floats]
    daily_bars: Bars | None = field(default=None, kw_only=True)

    def per_year(self, frequency: Frequency) -> float | None:
        return PERIODS_A_YEAR[frequency] if frequency in self.tables else None

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        table = self.tables[frequency]
        return table[-span.whole_periods(PERIODS_A_YEAR[frequency]) :] if span else table[:]

    def bars(self, span: Span | None) -> Bars | None:
        if self.daily_bars is None:
            return None
        days = len(self.total_returns("daily", span))
        return Bars(*(table[len(table) - days :] for table in self.daily_bars))

    def earlier(self, years: float, day: int | None) -> "GivenPast":
        def cut(table: Floats, frequency: Frequency) -> Floats:
            # A period that was only partly over was not yet known.
            unknown = math.ceil(years * PERIODS_A_YEAR[frequency] - _ROUNDING)
            return table[: max(len(table) - unknown, 0)]

        tables = {frequency: cut(table, frequency) for frequency, table in self.tables.items()}
        bars = self.daily_bars and Bars(*(cut(table, "daily") for table in self.daily_bars))
        return replace(self, tables=tables, daily_bars=bars)


@dataclass(frozen=True)
class ShorterPast:
    """The past of a window that has lost its first rows. `before` is `whole` as it stood at the last of those."""

    whole: Past
    before: Past

    def per_year(self, frequency: Frequency) -> float | None:
        return self.whole.per_year(frequency)

    def total_returns(self, frequency: Frequency, span: Span | None) -> Floats:
        return self.whole.total_returns(frequency, span)[self._lost(frequency, span) :]

    def bars(self, span: Span | None) -> Bars | None:
        bars = self.whole.bars(span)
        lost = self._lost("daily", span)
        return bars and Bars(*(table[lost:] for table in bars))

    def earlier(self, years: float, day: int | None) -> "ShorterPast":
        return ShorterPast(self.whole.earlier(years, day), self.before)

    def _lost(self, frequency: Frequency, span: Span | None) -> int:
        """A span counts back from the window's date, so only the window's own dates lose rows."""
        return 0 if span else len(self.before.total_returns(frequency, None))
