"""The data that workers need: returns, factors and attributes of the assets that are ever held."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.errors import DataError
from backtest.core.factor_names import MARKET, RISK_FREE
from backtest.core.lazy import lazy
from backtest.core.time.calendar import Calendar, month_of_day
from backtest.core.time.months import month_name
from backtest.core.time.spans import Frequency
from backtest.data.store.attributes import Attributes
from backtest.engine.market.schedule import Stop
from backtest.engine.market.series import ReturnSeries


class MissingFactors(DataError):
    """RF or a factor is unknown for a period that is needed, as `lack` says. All are known through `last_known`."""

    def __init__(self, lack: str, last_known: int | None) -> None:
        remedy = "start later with --start" if last_known is None else f"use --end {month_name(last_known)}"
        super().__init__(f"{lack}, which this backtest needs. Import factors that cover it, or {remedy}.")
        self.lack = lack
        self.last_known = last_known


@dataclass
class Returns:
    """The market at one frequency. `rf`, `factors` and `index` have a row for each period of the calendar."""

    total: ReturnSeries
    rf: Floats
    factor_names: tuple[str, ...]
    factors: Floats
    index: Floats | None  # the market factor

    @property
    def calendar(self) -> Calendar:
        return self.total.calendar

    @lazy
    def excess(self) -> ReturnSeries:
        """Total returns less RF."""
        return self.total.less(self.rf)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in list(vars(self).items()) if name != "excess"}

    def check_known(self, start: int, stop: int, with_factors: bool) -> None:
        """Raise MissingFactors unless RF, and the factors if asked, are known in all those periods."""
        names = [*self.factor_names, RISK_FREE] if with_factors else [RISK_FREE]
        values = np.column_stack([self.factors, self.rf]) if with_factors else self.rf[:, None]
        self._check(names, values, start, stop)

    def check_index(self, start: int, stop: int) -> None:
        """The same for the market factor, where the store has it."""
        if self.index is not None:
            self._check([MARKET], self.index[:, None], start, stop)

    def _check(self, names: list[str], values: Floats, start: int, stop: int) -> None:
        is_missing = np.isnan(values[start:stop])
        if not is_missing.any():
            return
        period, column = np.argwhere(is_missing)[0]
        day = int(self.calendar.ends[start + period])
        lack = f"{names[column]} is missing for {self.calendar.name(day)}"
        is_late = np.isfinite(values[: start + period, column]).any()
        raise MissingFactors(lack, month_of_day(day) - 1 if is_late else None)


@dataclass
class Market:
    """
    Attributes:
        names: the store's identifiers. An asset's code is its position here.
        trading_days: the days with a close, which decide when a dated fact is known.
        bars: by field, on the daily calendar, if a strategy asks for them and the store has them.
    """

    names: Names
    returns: dict[Frequency, Returns]
    attributes: Attributes
    has_rf: bool
    trading_days: Ints
    bars: dict[str, ReturnSeries] | None = None

    def attributes_at(self, stop: Stop, assets: Ints) -> dict[str, NDArray[Any]]:
        """Each attribute as known at the stop, (J,): floats with NaN where unknown, or texts with None."""
        return self.attributes.known_on(stop.known, assets)

    @property
    def nbytes(self) -> int:
        """With the excess returns that each process adds in double precision."""
        totals = [one.total.values for one in self.returns.values()]
        bars = sum(one.values.nbytes for one in (self.bars or {}).values())
        excess = sum(values.size for values in totals) * np.dtype(float).itemsize
        return bars + sum(values.nbytes for values in totals) + excess
