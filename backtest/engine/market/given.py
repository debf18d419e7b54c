"""Weights that a user gives: a history to backtest, or a benchmark."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from backtest.core.arrays import Floats, Ints, Names
from backtest.core.time.known import counts_from
from backtest.data.store.attributes import ALWAYS
from backtest.engine.market.schedule import Stop
from backtest.engine.market.universe import Formation
from backtest.engine.settings import Settings


@dataclass(frozen=True, eq=False)
class GivenWeights:
    """A whole portfolio for each of D dates.

    Attributes:
        days: (D,) rising dates, or ALWAYS alone if the table has none.
        assets: (K,) sorted codes.
        weights: (D, K) shares of wealth. The rest of each row is cash.
    """

    days: Ints
    assets: Ints
    weights: Floats

    @classmethod
    def read(cls, source: Path | Any, names: Names, settings: Settings, *, is_benchmark: bool = False) -> Self:
        """From a file or a DataFrame, for a store with these identifiers."""
        from backtest.data.readers.user_tables.weights import read_benchmark, read_weights

        reader = read_benchmark if is_benchmark else read_weights
        history = reader(source, names, decimal=settings.decimal, date_order=settings.date_order)
        return cls(history.days, history.assets, history.weights)

    @property
    def is_dated(self) -> bool:
        return bool(self.days[0] != ALWAYS)

    def known_at(self, stop: Stop, trading_days: Ints) -> tuple[Ints, Floats] | None:
        """The codes and weights of the latest portfolio known at the stop, or None if there is none yet."""
        known = np.flatnonzero(counts_from(self.days, trading_days) <= stop.known)
        return self.portfolio(int(known[-1])) if len(known) else None

    def portfolio(self, row: int) -> tuple[Ints, Floats]:
        """The codes and weights of one date's positions."""
        is_held = self.weights[row] != 0
        return self.assets[is_held], self.weights[row, is_held]


@dataclass(frozen=True, eq=False)
class GivenPortfolio:
    """Given weights on a run's calendar.

    Attributes:
        stops: its own, from the run's first to the run's last.
        held: the codes and the weights after each of those stops.
        formations, weights: what it holds at each of the run's own trades, where estimators forecast its risk.
            A formation may have no assets.
    """

    stops: list[Stop]
    held: list[tuple[Ints, Floats]]
    formations: list[Formation]
    weights: list[Floats]
