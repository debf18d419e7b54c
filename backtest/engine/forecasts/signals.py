"""What a portfolio rule may read about a universe: attributes, costs, momentum and beta."""

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH, YEAR
from backtest.engine.forecasts.windows import window_periods
from backtest.engine.job import Job
from backtest.engine.market.universe import Formation
from backtest.strategies.portfolio.rules import Facts
from backtest.strategies.screens.screen import Screen


def facts_of(job: Job, formation: Formation, top: int | None) -> Facts:
    """With every asset shown. Each strategy puts in its own screen."""
    assets, needs, settings = formation.held(top), job.rule.needs, job.settings
    values, costs = {}, None
    if needs or (settings.cost_attribute and job.rule.trade_penalty):
        known = job.market.attributes.known_on(formation.stop.known, assets)
        known["mcap"] = formation.caps[formation.among(top)]
        for name in needs - known.keys():
            known[name] = (momentum if name == "momentum" else beta)(job, formation, top)
        values = {name: known[name] for name in sorted(needs)}
        if settings.cost_attribute and job.rule.trade_penalty:
            costs = known[settings.cost_attribute] / settings.reference_cost
    return Facts(
        assets=job.market.names[assets],
        screen=Screen.everything(len(assets)),
        values=values,
        date=formation.date,
        costs=costs,
    )


def momentum(job: Job, formation: Formation, top: int | None) -> Floats:
    """The geometric mean return over the last year, less its latest month. NaN for an asset with none."""
    series = job.run_returns.total
    stop = series.calendar.ended_by(formation.stop.known)
    start, skip = stop - series.calendar.periods(YEAR), series.calendar.periods(MONTH)
    returns = series.block(formation.held(top), start, stop - skip).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.expm1(np.nansum(np.log1p(returns), axis=0) / np.isfinite(returns).sum(axis=0))


def beta(job: Job, formation: Formation, top: int | None) -> Floats:
    """The least-squares slope over the run's window, on Mkt-RF or else on the universe's mean return."""
    returns, periods = job.run_returns, window_periods(job, formation, top, job.timing.window_spec)
    excess = returns.excess.block(formation.held(top), periods.start, periods.stop)
    known = np.isfinite(excess)
    excess[~known] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if returns.index is None:
            market = np.nan_to_num(excess.sum(axis=1) / known.sum(axis=1))
        else:
            market = returns.index[periods.start : periods.stop]
        counts, sums = known.sum(axis=0), market @ known
        return (market @ excess - sums * excess.sum(axis=0) / counts) / (market**2 @ known - sums**2 / counts)
