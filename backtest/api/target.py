"""The portfolio that a backtest holds on one date, and its forecast."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from backtest.core.errors import first_few
from backtest.core.time.calendar import month_of_day
from backtest.core.time.months import month_name, parse_month
from backtest.core.time.spans import MONTH
from backtest.data.panel import Panel
from backtest.engine.forecasts.decisions import Decision, rule_for
from backtest.engine.forecasts.forecasts import FAILURES, Forecast, portfolio_of
from backtest.engine.forecasts.signals import (
    facts_of,
    outside_risk,
    share_outside,
    values_of,
    with_given_benchmark,
)
from backtest.engine.job import Job
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.ledger.ledger import standing
from backtest.engine.prepare.mandate import MOST_OUTSIDE, check_outside
from backtest.engine.prepare.preparation import prepare
from backtest.engine.settings import Execution
from backtest.engine.work.dispatch import walk_forward
from backtest.engine.work.single import forecast_on_only_date
from backtest.engine.work.walk import Walk
from backtest.execution.checkpoint import Checkpoint
from backtest.execution.pool import one_thread
from backtest.strategies.covariance import Covariance
from backtest.strategies.portfolio.benchmark import Replica
from backtest.strategies.portfolio.facts import Facts

log = logging.getLogger("backtest")


@dataclass(frozen=True)
class Target:
    """Every table is by the store's identifiers.

    Attributes:
        weights: shares of wealth. What they leave of 1 is cash.
        matrix: the annual covariance of the whole universe, if the strategy has one.
        replica: of the given benchmark or of cap weights, over the rows of `matrix`, if there is a tracking error.
        screened: why each asset of the universe that the screen hid has no weight.
        excess_turnover: by how much the trade from the holdings is over --max-turnover.
    """

    weights: pd.Series
    matrix: pd.DataFrame | None
    replica: Replica | None
    screened: dict[str, str]
    excess_turnover: float


def target_of(panel: Panel, strategy: Any, job: Job, execution: Execution, held: pd.Series | None) -> Target:
    """For the job of one date. A rule that depends on the path trades from `held`, or else follows the backtest."""
    [place] = job.places
    made = forecast_on_only_date(job, execution.jobs)
    facts = replace(facts_of(job, job.universe.formations[0], place.book.top), screen=made.screen)
    names = pd.Index(facts.assets, dtype="str")
    try:
        with one_thread():
            decision = portfolio_of(job, place, made, facts, None)
            _settle(decision, names, held)
            whole = made.for_every_asset()
            matrix = whole.matrix() * made.per_year if isinstance(whole, Covariance) else None
    except FAILURES as error:
        raise job.failure(place, error) from error
    screened = dict.fromkeys(names[decision.stale], "has a price that has stopped moving")
    screened |= dict.fromkeys(names[decision.under_bid], "is under a takeover bid")
    _describe(made, decision, list(screened))

    weights = pd.Series(decision.weights, names)
    follows_path = rule_for(job, job.strategies[0], made.estimate).depends_on_path or job.settings.rebalance != MONTH
    if held is None and follows_path and _has_begun(job):
        weights = _replayed(panel, strategy, job, execution, weights)
    return Target(
        weights=weights,
        matrix=None if matrix is None else pd.DataFrame(matrix, names, names),
        replica=_replica(job, facts, made),
        screened=screened,
        excess_turnover=decision.excess_turnover,
    )


def _settle(decision: Decision, universe: pd.Index, held: pd.Series | None) -> None:
    if held is None:
        decision.settle(None)
    else:
        sold = float(held.drop(universe, errors="ignore").abs().sum())
        decision.settle(held.reindex(universe, fill_value=0.0).to_numpy(), sold)


def _describe(made: Forecast, decision: Decision, hidden: list[str]) -> None:
    if decision.repair:
        log.info(f"The covariance was repaired (by {decision.repair:.0%}).")
    if hidden:
        log.info(f"Halted, stale or under a takeover bid, and so given no weight: {first_few(hidden, len(hidden))}.")
    if decision.excess_sd:
        log.info(f"The limits keep the predicted SD {100 * decision.excess_sd:.2f} points above --target-vol.")
    if made.choices:
        log.info(f"It chose: {', '.join(f'{name} {value:.3g}' for name, value in made.choices.items())}.")


def _replica(job: Job, facts: Facts, made: Forecast) -> Replica | None:
    if not isinstance(made.estimate, Covariance):
        return None
    facts = replace(facts, covariance=made.estimate, per_year=made.per_year)
    if job.rule.reads_tracking_error:
        return facts.replica
    formation = job.universe.formations[0]
    top = job.settings.sizes[0]
    if job.rule.benchmark is None:
        facts = replace(facts, values=values_of(job, formation, top, {"mcap"}))
        return facts.replica if (facts.values["mcap"][facts.visible] > 0).all() else None
    share = share_outside(job, formation, top)
    if share > MOST_OUTSIDE:
        log.info(f"{share:.0%} of --benchmark is outside the universe. For tracking error, use `risk`.")
        return None
    for note in check_outside(job):
        log.info(note)
    facts = with_given_benchmark(facts, job, formation, top)
    return replace(facts, outside_risk=outside_risk(job, formation, top)).replica


def _has_begun(job: Job) -> bool:
    """Whether a backtest would have made its first purchase before the month of the job's date."""
    month = month_of_day(job.universe.stops[0].day)
    if job.settings.start is not None:
        return month >= parse_month(job.settings.start)
    windows = (job.timing.window_spec, *job.timing.window_specs)
    return month > max(month_of_day(job.timing.calendars[one.frequency].ends[one.periods - 1]) for one in windows)


def _replayed(panel: Panel, strategy: Any, job: Job, execution: Execution, fresh: pd.Series) -> pd.Series:
    """What a backtest holds at the close of the job's date. If it begins later, that is the `fresh` portfolio."""
    day = job.universe.stops[0]
    prepared = prepare(panel, strategy, execution.plugins, replace(job.settings, end=month_name(month_of_day(day.day))))
    earnings = Earnings(prepared.job, prepared.loader)
    checkpoint = Checkpoint()
    walk = Walk(prepared.job, earnings, checkpoint)
    walk_forward([walk], checkpoint, execution, progress=False)
    [book] = prepared.job.books
    if book in walk.failures:
        raise walk.failures[book]
    earlier = [one for one in walk.ledgers[book].holdings if one.stop.day <= day.day]
    if not earlier:
        return fresh
    holding = earlier[-1]
    traded = max(one.stop.day for one in earlier if one.stop.trades)
    if holding.stop.day < day.day:
        holding = standing(prepared.job, earnings, holding, day)
    if traded < day.day:
        log.info(f"The backtest last traded on {job.timing.of_ledger.name(traded)}. These are its weights as drifted.")
    return pd.Series(holding.weights, pd.Index(job.market.names[holding.assets], dtype="str"))
