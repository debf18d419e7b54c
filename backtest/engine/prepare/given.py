"""Put the histories of weights that a user gives on a run's calendar. A weight is never used before its date."""

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise

import numpy as np

from backtest.core.arrays import Flags, Ints, Names
from backtest.core.errors import DataError, SettingsError, first_few
from backtest.core.time.calendar import month_of_day
from backtest.core.time.known import counts_from, trading_days
from backtest.core.time.months import day_name, first_day, month_name
from backtest.engine.job import Job
from backtest.engine.ledger.drift import Holding, Ruin, drift
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.ledger import standing, without_ended
from backtest.engine.market.eligibility import Eligibility
from backtest.engine.market.given import GivenPortfolio, GivenWeights
from backtest.engine.market.loading import NEVER
from backtest.engine.market.schedule import Bounds, Stop, month_end_stops, stops_at, with_reviews
from backtest.engine.market.timing import Timing
from backtest.engine.market.universe import Formation
from backtest.engine.settings import Settings
from backtest.strategies.portfolio.rules import Rule
from backtest.strategies.strategy import Strategy

BENCHMARK = "benchmark"  # the label of --benchmark
_A_MONTH_APART = 35  # days, at most, between the last closes of two successive months


def read_given(settings: Settings, names: Names, strategies: list[Strategy], rule: Rule) -> dict[str, GivenWeights]:
    """Each history that --weights names, and the rule's benchmark."""
    taken = {one.label.lower() for one in strategies}
    if rule.benchmark is not None and BENCHMARK in taken:
        raise SettingsError(f"--benchmark adds a row named {BENCHMARK}. Give the strategy of that name another label.")
    histories = {} if rule.benchmark is None else {BENCHMARK: rule.benchmark}
    for name, source in settings.given_weights.items():
        if name.lower() in taken | {one.lower() for one in histories}:
            raise SettingsError(f"--weights {name}=... has the name of another row of this run. Choose another name.")
        histories[name] = GivenWeights.read(source, names, settings)
    return histories


def with_given_assets(wanted: Flags, histories: dict[str, GivenWeights]) -> Flags:
    """A mask of assets, with those that the histories hold."""
    wanted = wanted.copy()
    for history in histories.values():
        wanted[history.assets] = True
    return wanted


def start_with_given(
    histories: dict[str, GivenWeights], timing: Timing, settings: Settings, bounds: Bounds, notes: list[str]
) -> Bounds:
    """Every row covers the same dates, so a run begins once each history has. An earlier --start is refused."""
    trading = trading_days(*timing.calendars.values())
    for name, history in histories.items():
        known = np.array([stop.known for stop in month_end_stops(timing.of_ledger, bounds.first, bounds.last)])
        first = bounds.first + int(known.searchsorted(counts_from(history.days[:1], trading)[0]))
        if first == bounds.first:
            continue
        lack = f"The weights of {name} begin on {day_name(history.days[0])}"
        if first >= bounds.last:
            raise DataError(f"{lack}, which leaves no month to hold them: the run ends in {month_name(bounds.last)}.")
        if settings.start is not None:
            raise SettingsError(f"{lack}. Use --start {month_name(first + 1)} or later.")
        notes.append(f"{lack}, so returns start in {month_name(first + 1)}.")
        bounds = replace(bounds, first=first)
    return bounds


def first_month_held(histories: dict[str, GivenWeights], bounds: Bounds) -> int:
    """The earliest month whose returns the histories need: weights from before the run drift up to its start."""
    months = [bounds.first]
    for history in histories.values():
        earlier = history.days[history.days < first_day(bounds.first)]
        if history.is_dated and len(earlier):
            months.append(month_of_day(earlier[-1]))
    return min(months)


def given_portfolio(
    name: str, history: GivenWeights, job: Job, earnings: Earnings, eligibility: Eligibility, notes: list[str]
) -> GivenPortfolio:
    """It trades at the first close that may read each of its dates, and drifts in between."""
    first, *later = _stops(name, history, job, notes)
    try:
        holdings = [_opening(name, history, job, earnings, first, notes)]
        for stop in later:
            if stop.trades:
                holdings.append(_bought(history, job, earnings, stop))
            else:
                holdings.append(standing(job, earnings, holdings[-1], stop))
        at_trades = [_holding_at(job, earnings, holdings, one.stop) for one in job.universe.formations]
    except Ruin as error:
        raise DataError(f"With the weights of {name}, {error.fact}. Check the weights.") from None
    notes += _check_priced(name, job, earnings, holdings)
    formations = [
        Formation(
            own.stop,
            own.until,
            own.date,
            held.assets,
            eligibility.caps_of(held.assets, own.stop),
            np.zeros(len(held.assets), int),
        )
        for own, held in zip(job.universe.formations, at_trades, strict=True)
    ]
    return GivenPortfolio(
        stops=[one.stop for one in holdings],
        held=[(one.assets, one.weights) for one in holdings],
        formations=formations,
        weights=[one.weights for one in at_trades],
    )


def _bought(history: GivenWeights, job: Job, earnings: Earnings, stop: Stop) -> Holding:
    """The latest weights that are known at the stop."""
    portfolio = history.known_at(stop, job.market.trading_days)
    assert portfolio is not None  # `start_with_given` saw to it
    holding = Holding(stop, *portfolio, np.nan)
    is_benchmark = history is job.rule.benchmark  # an index holds only what is trading
    return without_ended(job, earnings, holding) if is_benchmark else holding


def _opening(name: str, history: GivenWeights, job: Job, earnings: Earnings, stop: Stop, notes: list[str]) -> Holding:
    """At the run's first stop: the latest weights as they have drifted, so that no return depends on --start."""
    if not history.is_dated:
        notes.append(
            f"The weights of {name} have no dates, so every trade restores them. "
            "If they are today's, its results have look-ahead."
        )
        return _bought(history, job, earnings, stop)
    ledger = job.timing.of_ledger
    closes = counts_from(history.days, job.market.trading_days)
    close = int(closes[closes <= stop.known][-1])
    elapsed = int(ledger.ends.searchsorted(close)) + 1
    if elapsed >= stop.elapsed:
        return _bought(history, job, earnings, stop)
    rf = job.market.returns[job.timing.ledger].rf[elapsed : stop.elapsed]
    if close <= ledger.opens_after or np.isnan(rf).any():
        notes.append(f"The weights of {name} on {day_name(close)} are older than the data, so they start undrifted.")
        return _bought(history, job, earnings, stop)
    [then] = stops_at(ledger, [elapsed])
    return standing(job, earnings, _bought(history, job, earnings, then), stop)


def _stops(name: str, history: GivenWeights, job: Job, notes: list[str]) -> list[Stop]:
    """Its trades and, as for a strategy, a review at each month-end between trades that are further apart."""
    universe = job.universe
    if not history.is_dated:
        return universe.stops
    ledger = job.timing.of_ledger
    first = universe.stops[0]
    last = universe.stops[-1]
    every_close = counts_from(history.days, job.market.trading_days)
    closes = every_close[(every_close > first.known) & (every_close <= last.known)]
    trades = np.unique(np.append(ledger.ends.searchsorted(closes) + 1, first.elapsed))
    notes += _notes_on_dates(name, history, job, closes)

    ends = np.array([one.elapsed for one in month_end_stops(ledger, universe.bounds.first, universe.bounds.last)])
    # The trade after the run's last counts too, or a shorter run would have other reviews.
    after_the_run = every_close[every_close > last.known].min(initial=NEVER)
    is_rare = np.diff(ledger.ends[trades - 1], append=after_the_run) > _A_MONTH_APART
    reviews = ends[is_rare[trades.searchsorted(ends, "right") - 1]]
    return with_reviews(ledger, trades.tolist(), reviews.tolist(), last.elapsed)


def _notes_on_dates(name: str, history: GivenWeights, job: Job, closes: Ints) -> list[str]:
    notes = []
    ledger = job.timing.of_ledger
    trading = job.market.trading_days
    traded_on = trading[trading.searchsorted(ledger.ends[ledger.ends.searchsorted(closes)], "right") - 1]
    late = np.count_nonzero(traded_on > closes)
    if late:
        period = ledger.count(1).removeprefix("1 ")
        notes.append(
            f"{late:,} of the dates of {name} fall within a {period}, so those trades wait for its end. "
            "With daily data, --frequency daily trades on the day."
        )
    end = job.universe.stops[-1].day
    if end - history.days[-1] > np.diff(history.days).max(initial=0) + _A_MONTH_APART:
        notes.append(
            f"The last weights of {name}, of {day_name(history.days[-1])}, are held without trading to the end of the "
            f"run. --end {month_name(month_of_day(history.days[-1]) + 1)} stops a month after them."
        )
    return notes


def _holding_at(job: Job, earnings: Earnings, holdings: list[Holding], stop: Stop) -> Holding:
    """Where the portfolio stands at a stop that may not be one of its own."""
    latest = holdings[bisect_right(holdings, stop.elapsed, key=lambda one: one.stop.elapsed) - 1]
    if latest.stop.elapsed == stop.elapsed:
        return latest
    return latest._replace(stop=stop, weights=drift(job, earnings, latest, stop).final)


def _check_priced(name: str, job: Job, earnings: Earnings, holdings: list[Holding]) -> list[str]:
    """Refuse a position in an asset that has not begun to trade. One that has stopped earns nothing, with a note."""
    names = job.market.names
    series = job.market.returns[job.timing.ledger].total
    idle: set[int] = set()
    for held, following in pairwise(holdings):
        unlisted = names[held.assets[series.first[held.assets] >= following.stop.elapsed]]
        if len(unlisted):
            raise DataError(
                f"On {day_name(held.stop.day)}, {name} holds assets whose returns begin later: "
                f"{first_few(unlisted, len(unlisted))}. Import their earlier returns, or list them as cash until then."
            )
        returns = earnings.between(held.assets, held.stop.elapsed, following.stop.elapsed)
        has_none = np.isnan(returns).all(axis=0) & earnings.have_ended(held.assets, held.stop)
        idle.update(held.assets[has_none].tolist())
    listed = first_few(names[sorted(idle)], len(idle))
    return [f"{name} holds assets at times when they have no returns, and they earn 0 then: {listed}."] if idle else []
