"""What a portfolio rule may read about a universe: attributes, costs, the benchmark, momentum and beta."""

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
from backtest.strategies.portfolio.facts import GIVEN_BENCHMARK, Facts
from backtest.strategies.screens.screen import Screen


def facts_of(job: Job, formation: Formation, top: int | None) -> Facts:
    """What the job's rule needs, with every asset shown. Each strategy puts in its own screen."""
    assets = formation.held(top)
    settings = job.settings
    costs = None
    if settings.cost_attribute and job.rule.trade_penalty:
        costs = costs_in_bps(job.market, settings, formation.stop, assets) / settings.reference_cost
    return Facts(
        assets=job.market.names[assets],
        screen=Screen.everything(len(assets)),
        values=values_of(job, formation, top, job.rule.needs),
        date=formation.date,
        costs=costs,
    )


def values_of(job: Job, formation: Formation, top: int | None, names: set[str]) -> dict[str, NDArray[Any]]:
    """(J,) values by name. An attribute of the store replaces a computed one of the same name."""
    if not names:
        return {}
    known = job.market.attributes_at(formation.stop, formation.held(top))
    known["mcap"] = formation.caps[formation.among(top)]
    return {name: known[name] if name in known else _COMPUTED[name](job, formation, top) for name in sorted(names)}


def momentum(job: Job, formation: Formation, top: int | None) -> Floats:
    """(J,) geometric mean returns for a period, over the last year less its latest month. NaN without any."""
    series = job.run_returns.total
    over = formation.stop.periods_over(series.calendar)
    start = over - series.calendar.periods(YEAR)
    stop = over - series.calendar.periods(MONTH)
    returns = series.block(formation.held(top), start, stop).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.expm1(np.nansum(np.log1p(returns), axis=0) / np.isfinite(returns).sum(axis=0))


def beta(job: Job, formation: Formation, top: int | None) -> Floats:
    """(J,) least-squares slopes over the run's window, on the market factor or else on the universe's mean return."""
    returns = job.run_returns
    periods = window_periods(job, formation, top, job.timing.window_spec)
    excess = returns.excess.block(formation.held(top), periods.start, periods.stop)
    is_known = np.isfinite(excess)
    excess[~is_known] = 0
    with np.errstate(divide="ignore", invalid="ignore"):
        if returns.index is None:
            market = np.nan_to_num(excess.sum(axis=1) / is_known.sum(axis=1))
        else:
            market = returns.index[periods.start : periods.stop]
        # Each asset's sums run over its own known periods.
        counts = is_known.sum(axis=0)
        market_sums = market @ is_known
        covariation = market @ excess - market_sums * excess.sum(axis=0) / counts
        variation = market**2 @ is_known - market_sums**2 / counts
        return covariation / variation


def given_benchmark(job: Job, formation: Formation, top: int | None) -> Floats:
    """(J,) weights in the user's benchmark, which are 0 for assets that it does not list."""
    assets, weights = _benchmark_at(job, formation)
    by_code = np.zeros(len(job.market.names))
    by_code[assets] = weights
    return by_code[formation.held(top)]


def benchmark_coverage(job: Job, formation: Formation, top: int | None) -> float:
    """The share of the user's benchmark, cash included, that is in the universe. Unlisted assets do not count."""
    assets, weights = _benchmark_at(job, formation)
    series = job.run_returns.total
    over = formation.stop.periods_over(series.calendar)
    is_listed = np.isfinite(series.block(assets, over - series.calendar.periods(MONTH), over)).any(axis=0)
    is_covered = np.isin(assets, formation.held(top))
    whole = np.abs(weights[is_listed | is_covered]).sum() + abs(1 - weights.sum())
    return float(np.abs(weights[is_covered]).sum() / whole) if whole else 0.0


def _benchmark_at(job: Job, formation: Formation) -> tuple[Ints, Floats]:
    known = job.rule.benchmark.known_at(formation.stop, job.market.trading_days)
    if known is None:
        raise DataError(
            f"--benchmark begins on {day_name(int(job.rule.benchmark.days[0]))}, after the portfolio of "
            f"{formation.date}. Give it earlier weights, or start later with --start (--date for weights)."
        )
    return known


_COMPUTED = {"momentum": momentum, "beta": beta, GIVEN_BENCHMARK: given_benchmark}
