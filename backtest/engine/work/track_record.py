"""The members' out-of-sample results, and the forecasts that combinations make of them."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.choices import FAILED
from backtest.engine.forecasts.forecasts import Forecast
from backtest.engine.forecasts.members import Member, combined_forecast
from backtest.engine.forecasts.windows import periods_between
from backtest.engine.job import Book, Job, Place, RecordMonth
from backtest.engine.market.returns import Returns
from backtest.engine.prepare.sources import months_remembered, record_frequency


class PastMonth(NamedTuple):
    """One month of the record behind a choice.

    Attributes:
        places: of the members' portfolios at its start, in the forecasting job.
        periods: those of its returns that are over by the date of the choice.
    """

    places: tuple[Place, ...]
    periods: range


def record_returns(job: Job, book: Book) -> Returns:
    """The market at the frequency of that combination's record."""
    strategy = job.strategies[book.strategy]
    return job.market.returns[record_frequency(strategy, job.timing)]


class MonthsBehind:
    """Which months lie behind each choice of a job's combinations."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._months = job.sources.months if job.sources else []
        self._purchases = [month.bought for month in self._months]
        self._whole: dict[tuple[RecordMonth, Book], PastMonth] = {}

    def behind(self, place: Place) -> list[PastMonth]:
        """Oldest first. Each began before the place's date, and ends by it."""
        job = self._job
        calendar = record_returns(job, place.book).calendar
        trade = job.universe.formations[place.formation].stop
        over = trade.periods_over(calendar)
        stop = bisect_left(self._purchases, trade.day)
        start = max(stop - months_remembered(job.strategy_at(place), job.timing), 0)
        remembered = [month for month in self._months[start:stop] if self._has_enough(month, place.book)]
        months = [self._month(month, place.book) for month in remembered]
        known = [PastMonth(places, range(periods.start, min(periods.stop, over))) for places, periods in months]
        return [month for month in known if len(month.periods)]

    def _has_enough(self, month: RecordMonth, book: Book) -> bool:
        """Whether a backtest of that size could have held the month."""
        if month.formation is None:
            return False
        offered = len(self._job.forecasting.universe.formations[month.formation].assets)
        return offered >= (book.top or self._job.settings.random or 0)

    def _month(self, month: RecordMonth, book: Book) -> PastMonth:
        job = self._job
        assert job.sources is not None and month.formation is not None
        if (month, book) not in self._whole:
            members = job.sources.strategies[book.strategy]
            places = tuple(Place(month.formation, Book(member, book.top)) for member in members)
            periods = periods_between(record_returns(job, book).calendar, month.bought, month.last_day)
            self._whole[month, book] = PastMonth(places, periods)
        return self._whole[month, book]


class TrackRecord:
    """Collects members' forecasts in any order, and gives a combination's once all the earlier ones are in.

    Attributes:
        wanted: the places of the forecasting job that were asked for, and whether each must bring its matrix.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._months = MonthsBehind(job)
        self.wanted: dict[Place, bool] = {}
        self._awaited: Counter[int] = Counter()  # by formation
        self._first_awaited = math.inf
        self._members: dict[Place, Member | EstimationError] = {}
        self._with_matrix: set[Place] = set()
        self._made: dict[Place, Forecast] = {}
        self._earned: dict[tuple[PastMonth, Book], Floats] = {}

    def ask_for(self, places: Iterable[Place], with_matrices: bool) -> None:
        """Say which places of combinations will be forecast."""
        for place in places:
            for month in self._months.behind(place):
                for source in month.places:
                    self.wanted.setdefault(source, False)
            for source in self._job.sources_of(place):
                self.wanted[source] = with_matrices or self.wanted.get(source, False)
        self._awaited = Counter(source.formation for source in self.wanted)
        self._first_awaited = min(self._awaited, default=math.inf)

    def receive(self, members: Mapping[Place, Member | EstimationError]) -> None:
        """Take in members' forecasts, or their failures."""
        self._members |= members
        self._with_matrix |= {place for place in members if self.wanted[place]}
        self._awaited -= Counter(place.formation for place in members)
        self._first_awaited = min(self._awaited, default=math.inf)

    def is_ready(self, place: Place) -> bool:
        """Whether every member's forecast up to the place's date is in."""
        return self._job.sources_of(place)[0].formation < self._first_awaited

    def release(self) -> None:
        """Let go of the matrices of the dates that are ready, once their portfolios are chosen."""
        self._made.clear()
        for place in [place for place in self._with_matrix if place.formation < self._first_awaited]:
            self._with_matrix.remove(place)
            member = self._members[place]
            if isinstance(member, Member):
                self._members[place] = member.without_matrix()

    def forecast(self, place: Place) -> Forecast:
        """Of a combination, from the members that work on that date."""
        if place not in self._made:
            self._made[place] = self._combined(place)
        return self._made[place]

    def _combined(self, place: Place) -> Forecast:
        job = self._job
        strategy = job.strategy_at(place)
        outcomes = [self._members[source] for source in job.sources_of(place)]
        works = np.array([isinstance(one, Member) for one in outcomes])
        if not works.any():
            raise EstimationError(f"every member failed. {outcomes[0]}")
        shares = np.zeros(len(outcomes))
        per_year = record_returns(job, place.book).calendar.per_year
        shares[works] = strategy.estimator.function(_without_gaps(self._record(place)[:, works]), per_year)
        labels = [member.label for member in strategy.members]
        choices = dict(zip(labels, shares.tolist(), strict=True))
        choices |= {FAILED + labels[index]: 1.0 for index in np.flatnonzero(~works)}
        held = [one for one, share in zip(outcomes, shares, strict=True) if share > 0 and isinstance(one, Member)]
        return combined_forecast(held, shares[shares > 0], job.timing.of_run.per_year, choices)

    def _record(self, place: Place) -> Floats:
        """(periods, M) excess returns of the members' minimum-variance portfolios. NaN where a member had none."""
        tables: list[Floats] = [np.zeros((0, len(self._job.strategy_at(place).members)))]
        for month in self._months.behind(place):
            if (month, place.book) not in self._earned:
                self._earned[month, place.book] = self._earned_in(month, place.book)
            tables.append(self._earned[month, place.book])
        return np.vstack(tables)

    def _earned_in(self, month: PastMonth, book: Book) -> Floats:
        returns = record_returns(self._job, book)
        periods = month.periods
        assets = self._job.forecasting.universe.formations[month.places[0].formation].held(book.top)
        total = np.nan_to_num(returns.total.block(assets, periods.start, periods.stop))  # no return earns 0
        earned = np.full((len(periods), len(month.places)), np.nan)
        for column, source in enumerate(month.places):
            member = self._members[source]
            if isinstance(member, Member):
                earned[:, column] = total @ member.weights
        return earned - returns.rf[periods.start : periods.stop, None]

    def first_failures(self) -> list[EstimationError]:
        """The earliest failure of each member that had any on a trade date."""
        trades = set(self._job.sources.formations if self._job.sources else ())
        first: dict[int, EstimationError] = {}
        for place in sorted(self._members, key=lambda place: place.formation):
            outcome = self._members[place]
            if isinstance(outcome, EstimationError) and place.formation in trades:
                first.setdefault(place.book.strategy, outcome)
        return list(first.values())


def _without_gaps(record: Floats) -> Floats:
    """Where a member had no portfolio, it is charged the largest move of the others, so that failing never pays."""
    known = record[np.isfinite(record).any(axis=1)]
    largest = np.take_along_axis(known, np.nan_to_num(np.abs(known), nan=-1).argmax(axis=1, keepdims=True), axis=1)
    return np.where(np.isnan(known), largest, known)
