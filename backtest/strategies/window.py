"""What an estimator may see."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.errors import EstimationError
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, YEAR, Frequency, Span
from backtest.strategies.past import Bars, GivenPast, Past  # noqa: F401

Value = TypeVar("Value")


class Before(NamedTuple):
    """An earlier window of the same length, from whose moments this one's may be updated.

    Its rows from `shift` on are this one's first rows, in the columns that they share. `columns` has, for each of
    this one's assets, its column there, or -1.
    """

    returns: Floats
    memo: dict[Hashable, Any]
    shift: int
    columns: Ints


@dataclass(frozen=True)
class Window:
    """The past, read-only, with n periods and J assets sorted by identifier.

    An estimator forecasts the covariance of one such period, on average over the time `holding`.

    Attributes:
        returns: (n, J) returns in excess of RF, oldest first, with no gaps: short histories are completed.
        factors: (n, K) returns of the factors `factor_names`, or None if there are none.
        assets: (J,) identifiers.
        date: when the portfolio is formed: 'YYYY-MM' for months, or else 'YYYY-MM-DD'. Empty if unknown.
        seed: the strategy's seed.
        fitted: (n, J) fitted values, for an estimator registered with a per-asset `fit`.
        frequency, per_year: of the rows: 12, 52, 252, or 365 where weekends trade.
        holding: the time until the next rebalancing.
        attributes: (J,) values known at `date`, by name, 'mcap' among them. Unknown ones are NaN or None.
    """

    returns: Floats
    factors: Floats | None = None
    assets: Names = field(default_factory=lambda: np.zeros(0, object))
    date: str = ""
    seed: int = 0
    fitted: Floats | None = None
    frequency: Frequency = "monthly"
    per_year: float = PERIODS_A_YEAR["monthly"]
    holding: Span = MONTH
    factor_names: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    device: str = "cpu"
    past: Past | None = field(default=None, repr=False)
    reach: Span | None = field(default=None, repr=False)  # the longest span that `history` serves
    only_own_frequency: bool = field(default=False, repr=False)
    hides_bars: bool = field(default=False, repr=False)
    before: "Before | None" = field(default=None, repr=False)
    memo: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        _freeze((self.returns, self.factors, self.assets, self.fitted))

    def changed(self, **fields: Any) -> "Window":
        """A copy that shares the memo, so the returns must stay. It is several times quicker than `replace`."""
        window = object.__new__(Window)
        vars(window).update(vars(self), **fields)
        _freeze(window.fitted)
        return window

    def periods(self, span: Span | str = YEAR) -> float:
        """How many of this window's rows a span such as '6m' covers."""
        return Span.parse(span).periods(self.per_year)

    def has(self, frequency: Frequency) -> bool:
        """Whether `history` can serve that frequency."""
        if self.only_own_frequency and frequency != self.frequency:
            return False
        return self.past is not None and self.past.per_year(frequency) is not None

    def history(self, frequency: Frequency, span: Span | str | None = None) -> Floats | None:
        """(periods, J) total returns up to `date`, NaN where missing, or None if there are none at that frequency.

        They cover the window's own dates or, as far as the data reaches, a span up to the estimator's `history`.
        """
        past = self.past
        length = self._within_reach(span)
        if past is None or not self.has(frequency):
            return None
        return self.shared(("history", frequency, length), lambda: past.total_returns(frequency, length))

    def bars(self, span: Span | str | None = None) -> Bars | None:
        """(days, J) opens, highs, lows and money traded for the rows of `history("daily", span)`, or None."""
        past = self.past
        length = self._within_reach(span)
        if past is None or self.hides_bars or not self.has("daily"):
            return None
        return self.shared(("bars", length), lambda: past.bars(length))

    def _within_reach(self, span: Span | str | None) -> Span | None:
        length = None if span is None else Span.parse(span)
        if length and self.reach and length.years > self.reach.years:
            raise EstimationError(f'it asks for {length.words} of history. Declare @estimator(history="{length}")')
        return length

    @property
    def daily(self) -> Floats | None:
        """(days, J) daily total returns of the window's dates, NaN where missing, or None if there are none."""
        return self.history("daily")

    @property
    def centred(self) -> Floats:
        """Returns less each asset's mean."""
        return self.returns - self.returns.mean(axis=0)

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """A function of the returns, computed once for all the estimators that see them. Arrays become read-only."""
        if key not in self.memo:
            self.memo[key] = _freeze(compute())
        return self.memo[key]


def _freeze(value: Value) -> Value:
    for part in value if isinstance(value, tuple) else (value,):
        if isinstance(part, np.ndarray):
            part.setflags(write=False)
    return value
