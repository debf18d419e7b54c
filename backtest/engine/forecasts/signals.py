"""What a portfolio rule may read about a universe: attributes, costs, the benchmark, momentum and beta."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.time.months import day_name
from backtest.core.time.spans import MONTH, YEAR
from backtest.engine.forecasts.windows import window_periods
from backtest.engine.job import Job
from backtest.engine.market.costs import costs_in_bps
from backtest.engine.market.universe import Formation
from backtest.strategies.portfolio.benchmark import OutsideRisk
from backtest.strategies.portfolio.facts import GIVEN_BENCHMARK, Facts
from backtest.strategies.portfolio.one_factor import ENOUGH_PERIODS
from backtest.strategies.screens.screen import Screen


def facts_of(job: Job, formation: Formation, top: int | None) -> Facts:
    """What the job's rule needs, with every asset shown. Each strategy puts in its own screen."""
    assets = formation.held(top)
    settings = job.settings
    costs = None
    if settings.cost_attribute and job.rule.trade_penalty:
        costs = costs_in_bps(job.market, settings, formation.stop, assets) / settings.reference_cost
    facts = Facts(
        assets=job.market.names[assets],
        screen=Screen.everything(len(assets)),
        values=values_of(job, formation, top, job.rule.needs - {GIVEN_BENCHMARK}),
        date=formation.date,
        costs=costs,
    )
    if GIVEN_BENCHMARK not in job.rule.needs:
        return facts
    facts = with_given_benchmark(facts, job, formation, top)
    return replace(facts, outside_risk=outside_risk(job, formation, top)) if job.rule.reads_tracking_error else facts


def values_of(
    job: Job, formation: Formation, top: int | None, names: set[str], outside: Ints | None = None
) -> dict[str, NDArray[Any]]:
    """(J,) values by name, of the universe or else of the sorted codes `outside` it, whose caps are unknown.

    An attribute of the store replaces a computed one of the same name.
    """
    if not names:
        return {}
    assets = formation.held(top) if outside is None else outside
    values = job.market.attributes_at(formation.stop, assets)
    values["mcap"] = formation.caps[formation.among(top)] if outside is None else np.full(len(assets), np.nan)
    for name in names - set(values):
        values[name] = _COMPUTED[name](job, formation, top, assets)
        if outside is not None:
            is_known = np.isfinite(_window_returns(job, formation, top, outside))
            values[name][is_known.sum(axis=0) < min(ENOUGH_PERIODS, len(is_known))] = np.nan
    return {name: values[name] for name in sorted(names)}


def momentum(job: Job, formation: Formation, top: int | None, assets: Ints) -> Floats:
    """(J,) geometric mean returns for a period, over the last year less its latest month. NaN without any."""
    series = job.run_returns.total
    over = formation.stop.periods_over(series.calendar)
    start = over - series.calendar.periods(YEAR)
    stop = over - series.calendar.periods(MONTH)
    returns = series.block(assets, start, stop).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.expm1(np.nansum(np.log1p(returns), axis=0) / np.isfinite(returns).sum(axis=0))


def beta(job: Job, formation: Formation, top: int | None, assets: Ints) -> Floats:
    """(J,) least-squares slopes over the run's window, on the market factor or else on the universe's mean return."""
    returns = job.run_returns
    periods = window_periods(job, formation, top, job.timing.window_spec)
    excess = _window_returns(job, formation, top, assets)
    is_known = np.isfinite(excess)
    excess[~is_known] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if returns.index is None:
            universe = _window_returns(job, formation, top, formation.held(top))
            market = np.nan_to_num(np.nansum(universe, axis=1) / np.isfinite(universe).sum(axis=1))
        else:
            market = returns.index[periods.start : periods.stop]
        # Each asset's sums run over its own known periods.
        counts = is_known.sum(axis=0)
        market_sums = market @ is_known
        covariation = market @ excess - market_sums * excess.sum(axis=0) / counts
        variation = market**2 @ is_known - market_sums**2 / counts
        return covariation / variation


def _window_returns(job: Job, formation: Formation, top: int | None, assets: Ints) -> Floats:
    """(n, J) excess returns over the run's window, NaN where missing."""
    periods = window_periods(job, formation, top, job.timing.window_spec)
    return job.run_returns.excess.block(assets, periods.start, periods.stop)


def with_given_benchmark(facts: Facts, job: Job, formation: Formation, top: int | None) -> Facts:
    """With the weights of the user's benchmark, and the same values for its members outside the universe."""
    inside, outside, weights = _split_benchmark(job, formation, top)
    facts = replace(facts, values={**facts.values, GIVEN_BENCHMARK: inside})
    if not len(outside):
        return facts
    values = values_of(job, formation, top, set(facts.values) - {GIVEN_BENCHMARK}, outside)
    values[GIVEN_BENCHMARK] = weights
    return replace(facts, outside=Facts(job.market.names[outside], Screen.everything(len(outside)), values, facts.date))


def outside_risk(job: Job, formation: Formation, top: int | None) -> OutsideRisk:
    """What tracking error needs to cover the whole of the user's benchmark."""
    _, outside, weights = _split_benchmark(job, formation, top)
    return OutsideRisk.fit(
        universe=_window_returns(job, formation, top, formation.held(top)),
        outside=_window_returns(job, formation, top, outside),
        weights=weights,
        per_year=job.timing.of_run.per_year,
    )


def share_outside(job: Job, formation: Formation, top: int | None) -> float:
    """The share of the user's benchmark, cash apart, that is outside the universe."""
    inside, _, weights = _split_benchmark(job, formation, top)
    outside = np.abs(weights).sum()
    return float(outside / (outside + np.abs(inside).sum())) if inside.any() else 1.0


def _split_benchmark(job: Job, formation: Formation, top: int | None) -> tuple[Floats, Ints, Floats]:
    """The benchmark's (J,) weights in the universe, and the (K,) codes and weights of its members outside.

    Members with no return in the last month are not listed. As in the ledger, the rest take their weight.
    """
    assets, weights = _benchmark_at(job, formation)
    universe = formation.held(top)
    series = job.run_returns.total
    over = formation.stop.periods_over(series.calendar)
    is_inside = np.isin(assets, universe)
    has_return = np.isfinite(series.block(assets, over - series.calendar.periods(MONTH), over)).any(axis=0)
    is_listed = is_inside | has_return
    if not is_listed.any():
        raise DataError(f"On {formation.date}, no member of --benchmark is trading. Give it weights for that date.")
    if weights[is_listed].sum() > 0 and weights.sum() > 0:
        weights = weights * (weights.sum() / weights[is_listed].sum())
    inside = np.zeros(len(universe))
    inside[universe.searchsorted(assets[is_inside])] = weights[is_inside]
    is_outside = is_listed & ~is_inside
    return inside, assets[is_outside], weights[is_outside]


def _benchmark_at(job: Job, formation: Formation) -> tuple[Ints, Floats]:
    known = job.rule.benchmark.known_at(formation.stop, job.market.trading_days)
    if known is None:
        raise DataError(
            f"--benchmark begins on {day_name(int(job.rule.benchmark.days[0]))}, after the portfolio of "
            f"{formation.date}. Give it earlier weights, or start later with --start (--date for weights)."
        )
    return known


_COMPUTED = {"momentum": momentum, "beta": beta}
