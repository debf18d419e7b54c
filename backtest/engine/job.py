"""What a backtest is to compute.

A *book* is one strategy at one portfolio size, which has a ledger of its own. A *place* is one book on one trade
date, and so stands for one forecast and one portfolio.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import UNIT_OF, Frequency, Span
from backtest.engine.market.given import GivenPortfolio
from backtest.engine.market.returns import Market, Returns
from backtest.engine.market.timing import Timing
from backtest.engine.market.universe import Formation, Universe
from backtest.engine.settings import Settings
from backtest.strategies.portfolio.rules import Rule
from backtest.strategies.registry import Offered
from backtest.strategies.strategy import Strategy


class Book(NamedTuple):
    """One strategy, by its index in the job, at one portfolio size. None stands for every eligible asset."""

    strategy: int
    top: int | None


class Place(NamedTuple):
    """One book at one formation, by its index in the job's universe."""

    formation: int
    book: Book


class RecordMonth(NamedTuple):
    """A month of the members' track record.

    Attributes:
        formation: the index of their portfolios for it, or None if it had too few assets.
        bought, last_day: the last trading day before it, and its own.
    """

    formation: int | None
    bought: int
    last_day: int


@dataclass(frozen=True)
class ForecastSources:
    """Where the forecasts of a job with combinations come from.

    Attributes:
        job: each distinct strategy or member once, on the trade dates and on the month-ends of the track record.
        formations: for each of the run's formations, its index in `job`.
        strategies: for each of the run's strategies, its own index in `job`, or else its members'.
        months: those of the track record, oldest first.
    """

    job: "Job"
    formations: list[int]
    strategies: list[tuple[int, ...]]
    months: list[RecordMonth]


@dataclass(frozen=True, kw_only=True)
class Job:
    """It goes to each worker once. `rule` has its trade penalty in monthly variance.

    `given` are the user's own portfolios, by label.
    """

    settings: Settings
    strategies: list[Strategy]
    timing: Timing
    universe: Universe
    market: Market
    rule: Rule
    sources: ForecastSources | None = None
    given: dict[str, GivenPortfolio] = field(default_factory=dict)

    @property
    def books(self) -> list[Book]:
        return [Book(index, top) for index in range(len(self.strategies)) for top in self.settings.sizes]

    @property
    def places(self) -> list[Place]:
        """In order of date."""
        books = self.books
        return [Place(formation, book) for formation in range(len(self.universe.formations)) for book in books]

    @property
    def forecasting(self) -> "Job":
        """The job whose places are this one's forecasts. Without combinations, it is this job itself."""
        return self.sources.job if self.sources else self

    def sources_of(self, place: Place) -> list[Place]:
        """The place in `forecasting` that has this one's forecast or, for a combination, those of its members."""
        if self.sources is None:
            return [place]
        formation = self.sources.formations[place.formation]
        return [Place(formation, Book(one, place.book.top)) for one in self.sources.strategies[place.book.strategy]]

    def strategy_at(self, place: Place) -> Strategy:
        return self.strategies[place.book.strategy]

    @property
    def scores_given(self) -> bool:
        """Whether estimators forecast the risk of given portfolios."""
        return bool(self.given) and self.settings.score

    def given_on(self, day: int) -> list[tuple[Formation, Floats]]:
        """What each given portfolio holds, if its risk is scored and the run trades on that day."""
        if not self.scores_given or day not in self._formation_on:
            return []
        index = self._formation_on[day]
        return [(one.formations[index], one.weights[index]) for one in self.given.values()]

    @cached_property
    def _formation_on(self) -> dict[int, int]:
        return {formation.stop.day: index for index, formation in enumerate(self.universe.formations)}

    @property
    def run_returns(self) -> Returns:
        return self.market.returns[self.timing.window_spec.frequency]

    @cached_property
    def reads_attributes(self) -> bool:
        return any(one.reads_attributes for one in self.strategies)

    @property
    def needs_matrices(self) -> bool:
        """Whether a portfolio or its scores take more of a forecast than its minimum-variance weights."""
        return not self.rule.is_plain or self.rule.depends_on_path or self.settings.score

    def frequencies_read(self, strategy: int) -> list[Frequency]:
        """Those at which the strategy, by its index, may read returns. Its window's comes first."""
        own = self.timing.window_specs[strategy].frequency
        others = self.market.returns if self.strategies[strategy].reads_every_frequency else ()
        return list(dict.fromkeys([own, *others]))

    def reads_in_words(self, strategy: int) -> str:
        """What the strategy, by its index, reads other than the run's window. Empty where that is nothing."""
        if self.strategies[strategy].is_combination:
            assert self.sources is not None
            phrases = [self.sources.job.reads_in_words(member) for member in self.sources.strategies[strategy]]
            distinct = [phrase for phrase in dict.fromkeys(phrases) if phrase]
            through_members = f" (they read {'; '.join(distinct)})" if distinct else ""
            return f"the members' past results{through_members}"
        window_spec = self.timing.window_specs[strategy]
        phrases = []
        if window_spec != self.timing.window_spec:
            phrases.append(f"a window of {self.timing.calendars[window_spec.frequency].count(window_spec.periods)}")
        has_bars = "bars" in self.strategies[strategy].inputs and self.market.bars
        for frequency, span in self._spans_read(strategy).items():
            series = f"{frequency} returns and bars" if has_bars and frequency == "daily" else f"{frequency} returns"
            if span:
                phrases.append(f"up to {span.words} of {series}")
            elif has_bars or frequency != window_spec.frequency:
                phrases.append(series)
        return " and ".join(phrases)

    def _spans_read(self, strategy: int) -> dict[Frequency, Span | None]:
        """The longest that the strategy, by its index, estimates from. None stands for its window's own dates."""
        one = self.strategies[strategy]
        window_spec = self.timing.window_specs[strategy]
        calendar = self.timing.calendars[window_spec.frequency]
        finest = max(self.frequencies_read(strategy), key=lambda own: self.timing.calendars[own].per_year)
        if one.estimator.reads:
            years = math.inf if window_spec.expands else window_spec.periods / calendar.per_year
            return one.estimator.reads(Offered(window_spec.frequency, years, finest), one.arguments)
        reach = one.estimator.history
        return {finest: reach if reach and calendar.periods(reach) > window_spec.periods else None}

    def failure(self, place: Place, cause: object) -> EstimationError:
        """The error that says which book failed, when, and why."""
        formation = self.universe.formations[place.formation]
        book = place.book
        window_spec = self.timing.window_specs[book.strategy]
        date = self.timing.of_ledger.name(formation.stop.day)
        unit = UNIT_OF[window_spec.frequency].removesuffix("m")  # a bare number means months
        where = f"in {date} (J = {len(formation.held(book.top))}, window {window_spec.periods}{unit})"
        return EstimationError(f"{self.strategies[book.strategy].label} failed {where}: {str(cause).rstrip('.')}.")
