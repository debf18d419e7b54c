"""What an estimator may see."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.errors import EstimationError
from backtest.core.time.calendar import period_name
from backtest.core.time.spans import MONTH, PERIOD_NAMES, PERIODS_A_YEAR, YEAR, Frequency, Span
from backtest.strategies.past import Bars, Past, ShorterPast

Value = TypeVar("Value")

_LEAST_ROWS = 2  # for a variance


@dataclass(frozen=True)
class Access:
    """What an estimator has declared that it reads. The default allows everything.

    Attributes:
        reach: the longest span that `history` and `bars` serve, or None for any.
        inputs: its `needs` and `uses`, or None for all.
        neighbours: the estimators of its plug-in file, by name.
    """

    reach: Span | None = None
    inputs: frozenset[str] | None = None
    neighbours: Mapping[str, Any] = field(default_factory=dict)

    def allows(self, name: str) -> bool:
        return self.inputs is None or name in self.inputs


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
        frequency, per_year: of the rows: 12, 52 or 252, and more days where Saturdays or weekends trade.
        holding: the time until the next rebalancing.
        attributes: (J,) values known at `date`, by name, 'mcap' among them. Unknown ones are NaN or None.
        ends: (n,) the last day of each row, in days since 1970, or None if unknown.
        recorded: what `record` was given.
        memo: the results of `shared`. A copy made by `dataclasses.replace` starts with none.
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
    ends: Ints | None = field(default=None, repr=False)
    access: Access = field(default_factory=Access, repr=False)
    recorded: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        _freeze((self.returns, self.factors, self.assets, self.fitted, self.ends))

    def periods(self, span: Span | str = YEAR) -> float:
        """How many of this window's rows a span such as '6m' covers."""
        return Span.parse(span).periods(self.per_year)

    def has(self, frequency: Frequency) -> bool:
        """Whether `history` can serve that frequency."""
        if frequency != self.frequency and not self.access.allows("daily"):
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
        """(days, J) arrays of the fields of `Panel.bars`, for the rows of `history("daily", span)`, or None."""
        past = self.past
        length = self._within_reach(span)
        if past is None or not self.access.allows("bars") or not self.has("daily"):
            return None
        return self.shared(("bars", length), lambda: past.bars(length))

    def _within_reach(self, span: Span | str | None) -> Span | None:
        length = None if span is None else Span.parse(span)
        if length and self.access.reach and length.years > self.access.reach.years:
            raise EstimationError(f'it asks for {length.words} of history. Declare @estimator(history="{length}")')
        return length

    @property
    def daily(self) -> Floats | None:
        """(days, J) daily total returns of the window's dates, NaN where missing, or None if there are none."""
        return self.history("daily")

    @property
    def centred(self) -> Floats:
        """(n, J) returns less each asset's mean."""
        return self.returns - self.returns.mean(axis=0)

    def earlier(self, span: Span | str) -> "Window":
        """This window without its last `span`, such as '6m'. The assets and their attributes stay."""
        length = Span.parse(span)
        dropped = length.whole_periods(self.per_year)
        kept = len(self.returns) - dropped
        if kept < _LEAST_ROWS:
            raise EstimationError(
                f"it asks for the window of {length.words} earlier, and has only {len(self.returns):,} "
                f"{PERIOD_NAMES[self.frequency]}s. Use a longer --window"
            )
        window = self._rows(slice(kept))
        day = None if window.ends is None else int(window.ends[-1])
        past = self.past and self.past.earlier(dropped / self.per_year, day)
        return replace(window, date=self._name_of(day), past=past)

    def latest(self, span: Span | str) -> "Window":
        """This window's last `span` alone."""
        length = Span.parse(span)
        kept = length.whole_periods(self.per_year)
        if kept > len(self.returns):
            raise EstimationError(
                f"it asks for a window of {length.words}, and has only {len(self.returns):,} "
                f"{PERIOD_NAMES[self.frequency]}s. Use a longer --window"
            )
        if kept == len(self.returns):
            return self
        opens = None if self.ends is None else int(self.ends[-kept - 1])
        past = self.past and ShorterPast(self.past, self.past.earlier(kept / self.per_year, opens))
        return replace(self._rows(slice(-kept, None)), past=past)

    def _rows(self, rows: slice) -> "Window":
        return replace(
            self,
            returns=self.returns[rows],
            factors=None if self.factors is None else self.factors[rows],
            ends=None if self.ends is None else self.ends[rows],
            fitted=None,
        )

    def _name_of(self, day: int | None) -> str:
        if day is None:
            return ""
        return period_name(day, self.frequency)

    def forecast(self, strategy: Any) -> Floats:
        """Another strategy's (J, J) covariance of one period of this window, or its (J,) weights if it gives those.

        `strategy` is text such as 'poet:k=3', a function of a window, or a scikit-learn estimator.
        """
        # Found by name, since every estimator imports this module.
        return import_module("backtest.strategies.forecast").forecast_within(self, strategy)

    def record(self, **values: float | str) -> None:
        """Save what the estimator chose on this date, in the run's table of choices. Text is saved as name=text, 1."""
        for name, value in values.items():
            if isinstance(value, str):
                self.recorded[f"{name}={value}"] = 1.0
            elif isinstance(value, Real | np.bool_) or (isinstance(value, np.ndarray) and not value.ndim):
                self.recorded[name] = float(value)
            else:
                raise EstimationError(f"it records {name} as {type(value).__name__}. Record one number or one text")

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """A function of the returns, computed once for the built-in estimators that see them. It becomes read-only."""
        if key not in self.memo:
            self.memo[key] = _freeze(compute())
        return self.memo[key]

    def share_with(self, other: "Window") -> None:
        """Use the shared results of a window that has these very returns."""
        assert other.returns is self.returns
        object.__setattr__(self, "memo", other.memo)


def _freeze(value: Value) -> Value:
    for part in value if isinstance(value, tuple) else (value,):
        if isinstance(part, np.ndarray):
            part.setflags(write=False)
    return value
