"""The work that a core does: the forecasts of a few dates, and every portfolio that is made of them."""

import time
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.engine.forecasts.decisions import Decision
from backtest.engine.forecasts.fitting import Fits, make_fits
from backtest.engine.forecasts.forecasts import FAILURES, Forecast, make_forecast, portfolio_of
from backtest.engine.forecasts.holdings import forecasts_of_holdings
from backtest.engine.forecasts.members import Member
from backtest.engine.forecasts.signals import facts_of
from backtest.engine.forecasts.windows import WindowMakers, window_makers
from backtest.engine.job import Book, Job, Place
from backtest.strategies.covariance import Covariance
from backtest.strategies.networks.network import check_device
from backtest.strategies.portfolio.facts import Facts

Decisions = dict[Place, Decision | EstimationError]


@dataclass
class Order:
    """One forecast, and who wants it.

    Attributes:
        place: in the forecasting job.
        portfolios: the places that it decides, each with the number of its job.
        is_member: whether a combination wants it, and `with_matrix` whether its matrix too.
    """

    place: Place
    portfolios: list[tuple[int, Place]] = field(default_factory=list)
    is_member: bool = False
    with_matrix: bool = False


@dataclass(frozen=True)
class Task:
    """Orders in order of date, and the per-asset fits of theirs that are already made."""

    orders: list[Order]
    fits: Fits = field(default_factory=dict)


@dataclass
class Done:
    """What a task sends back.

    Attributes:
        decisions: a table for each job, with nothing of a book after its first failure.
        fits: only those that the task made.
    """

    decisions: list[Decisions]
    members: dict[Place, Member | EstimationError]
    fits: Fits
    seconds: float


def run_task(jobs: list[Job], task: Task) -> Done:
    """The jobs differ only in what they do with a forecast."""
    started = time.perf_counter()
    forecasting = jobs[0].forecasting
    places = [order.place for order in task.orders]
    makers = window_makers(forecasting, places)
    unfitted = [place for place in places if forecasting.strategy_at(place).fit and place not in task.fits]
    if unfitted or any("device" in forecasting.strategy_at(place).inputs for place in places):
        check_device(forecasting.settings.device)  # a cluster's client cannot check for its workers
    new_fits = make_fits(forecasting, makers, unfitted)
    fits = task.fits | new_fits
    has_given = any(job.scores_given for job in jobs)
    deciders = [Decider(job) for job in jobs]
    members: dict[Place, Member | EstimationError] = {}
    for formation, orders in groupby(task.orders, lambda order: order.place.formation):
        of_holdings: dict[int, dict[bytes, Forecast]] = {}  # by strategy, since every size has the same
        for order in orders:
            portfolios = [(deciders[number], place) for number, place in order.portfolios]
            portfolios = [(decider, place) for decider, place in portfolios if place.book not in decider.failed]
            if not portfolios and not order.is_member:
                continue
            made = _attempt(forecasting, makers, order.place, fits)
            strategy = order.place.book.strategy
            if has_given and isinstance(made, Forecast) and isinstance(made.estimate, Covariance):
                if strategy not in of_holdings:
                    of_holdings[strategy] = forecasts_of_holdings(jobs, order.place)
                made = replace(made, of_holdings=of_holdings[strategy])
            for decider, place in portfolios:
                decider.decide(place, made)
            if order.is_member:
                members[order.place] = _as_member(forecasting, order, made)
        makers.forget(formation)
    return Done([decider.decisions for decider in deciders], members, new_fits, time.perf_counter() - started)


def _attempt(job: Job, makers: WindowMakers, place: Place, fits: Fits) -> Forecast | Exception:
    try:
        return make_forecast(job, makers, place, fits.get(place))
    except FAILURES as error:
        return error


def _as_member(job: Job, order: Order, made: Forecast | Exception) -> Member | EstimationError:
    if isinstance(made, Exception):
        return job.failure(order.place, made)
    try:
        return Member.of(made, job.timing.of_run.per_year, order.with_matrix)
    except FAILURES as error:
        return job.failure(order.place, error)


class Decider:
    """Turns forecasts into one job's portfolios, in order of date."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._latest: dict[Book, Floats] = {}  # weights by asset of the market, from which the solver starts
        self._facts: dict[int | None, tuple[int, Facts]] = {}  # by size: the latest formation, and its facts
        self.decisions: Decisions = {}
        self.failed: set[Book] = set()

    def decide(self, place: Place, made: Forecast | Exception) -> None:
        """Enter in `decisions` the place's portfolio, or why it has none."""
        try:
            if isinstance(made, Exception):
                raise made
            self.decisions[place] = self.portfolio(place, made)
        except FAILURES as error:
            self.decisions[place] = self._job.failure(place, error)
            self.failed.add(place.book)

    def start_from(self, place: Place, decision: Decision) -> None:
        """Have the solver begin that book's next portfolio at this one."""
        job = self._job
        if not job.rule.is_plain and not decision.pending:
            assets = job.universe.formations[place.formation].held(place.book.top)
            self._latest[place.book] = np.zeros(len(job.market.names))
            self._latest[place.book][assets] = decision.weights

    def portfolio(self, place: Place, made: Forecast) -> Decision:
        """Raises one of FAILURES."""
        job = self._job
        formation = job.universe.formations[place.formation]
        top = place.book.top
        if top not in self._facts or self._facts[top][0] != place.formation:
            self._facts[top] = place.formation, facts_of(job, formation, top)
        _, facts = self._facts[top]
        warm = self._latest[place.book][formation.held(top)] if place.book in self._latest else None
        decision = portfolio_of(job, place, made, facts, warm)
        self.start_from(place, decision)
        return decision
