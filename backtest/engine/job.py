"""What a backtest is to compute."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from backtest.engine.market.returns import Market, Returns
from backtest.engine.market.timing import Timing, WindowSpec
from backtest.engine.market.universe import Universe
from backtest.engine.settings import Settings
from backtest.strategies.portfolio.rules import Rule
from backtest.strategies.strategy import Strategy


class Book(NamedTuple):
    """One strategy, by its index, at one portfolio size."""

    strategy: int
    top: int | None


Place = tuple[int, Book]  # a formation's index, and a book


@dataclass(frozen=True, kw_only=True)
class Job:
    """It goes to each worker once. `rule` has its trade penalty in monthly variance."""

    settings: Settings
    strategies: list[Strategy]
    timing: Timing
    universe: Universe
    market: Market
    rule: Rule

    @property
    def books(self) -> list[Book]:
        return [Book(index, top) for index in range(len(self.strategies)) for top in self.settings.sizes]

    @property
    def run_returns(self) -> Returns:
        return self.market.returns[self.timing.window_spec.frequency]

    @cached_property
    def reads_attributes(self) -> bool:
        return any(one.reads_attributes for one in self.strategies)

    def is_cheap(self, window_spec: WindowSpec) -> bool:
        """Whether every strategy with this window spec, fits aside, does little beyond a Gram matrix."""
        seers = [one for one, own in zip(self.strategies, self.timing.window_specs, strict=True) if own == window_spec]
        return all(one.fit or (one.estimator.low_rank and one.estimator.is_built_in) for one in seers)

    def failure(self, place: Place, cause: object) -> str:
        formation, book = self.universe.formations[place[0]], place[1]
        window_spec, date = self.timing.window_specs[book.strategy], self.timing.of_ledger.name(formation.stop.day)
        unit = "" if window_spec.frequency == "monthly" else window_spec.frequency[0]
        where = f"in {date} (J = {len(formation.held(book.top))}, window {window_spec.periods}{unit})"
        return f"{self.strategies[book.strategy].label} failed {where}: {str(cause).rstrip('.')}."
