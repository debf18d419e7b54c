"""Each estimator's forecast of the risk of each given portfolio, against what that portfolio then earned."""

import numpy as np
import pyarrow as pa

from backtest.core.arrays import Floats, Ints
from backtest.engine.forecasts.scores import later_excess
from backtest.engine.forecasts.tails import tail_of
from backtest.engine.forecasts.windows import later_periods, window_periods
from backtest.engine.job import Job
from backtest.engine.ledger.statements import Periods
from backtest.engine.market.given import GivenPortfolio
from backtest.engine.record.tracks import Track

VAR_LEVEL = 0.95  # a window of months has too few returns for a higher one


def risk_forecasts(job: Job, tracks: list[Track], periods: Periods) -> list[pa.Table]:
    """For each period of the run, under the latest forecast made before it began.

    `standardised` is the portfolio's excess return over its forecast SD. `beyond` is 1 if it lost more than its
    value at risk, and otherwise 0. Both are NaN where there is no forecast.
    """
    forecasters = [one for one in tracks if any("given_variances" in decision.details for decision in one.decisions)]
    tables = []
    for number, (name, given) in enumerate(job.given.items() if forecasters else ()):
        trades, returns, value_at_risk = _outcomes(job, given, periods)
        for track in forecasters:
            variances = np.array([_variance(decision.details, number) for decision in track.decisions])
            standardised = returns / np.sqrt(variances[trades])
            beyond = np.where(np.isnan(standardised + value_at_risk), np.nan, standardised < -value_at_risk)
            table = track.table(periods.dates, {"standardised": standardised, "beyond": beyond})
            tables.append(table.add_column(1, "portfolio", pa.repeat(name, len(table))))
    return tables


def _variance(details: dict[str, Floats], number: int) -> float:
    variance = details["given_variances"][number] if "given_variances" in details else np.nan
    return variance if variance > 0 else np.nan


def _outcomes(job: Job, given: GivenPortfolio, periods: Periods) -> tuple[Ints, Floats, Floats]:
    """For each period: the trade whose forecast covers it, the excess return of the weights held at that trade, and
    their value at risk in SDs. The last two are NaN where no forecast covers it.
    """
    trades = np.zeros(len(periods.numbers), int)
    returns = np.full(len(trades), np.nan)
    value_at_risk = np.full(len(trades), np.nan)
    window_spec = job.timing.window_spec
    for trade, (formation, weights) in enumerate(zip(given.formations, given.weights, strict=True)):
        rows = periods.numbers.searchsorted(later_periods(job, formation, window_spec.frequency))
        if len(rows) and len(weights):
            window = window_periods(job, formation, None, window_spec)
            past = job.run_returns.excess.block(formation.assets, window.start, window.stop)
            trades[rows] = trade
            returns[rows] = later_excess(job, formation, None) @ weights
            is_known = ~np.isnan(past).all(axis=1)
            value_at_risk[rows] = tail_of(np.nan_to_num(past[is_known]) @ weights, VAR_LEVEL).value_at_risk
    return trades, returns, value_at_risk
