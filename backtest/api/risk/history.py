"""What today's weights would have earned over the window says about their beta and their factors."""

import logging

import numpy as np
import pandas as pd

from backtest.api.risk.coverage import Coverage
from backtest.core.arrays import Floats
from backtest.core.factor_names import MARKET
from backtest.data.panel import Panel
from backtest.engine.market import factors

log = logging.getLogger("backtest")

REST = "(the rest)"
EQUAL_WEIGHTS = "equal weights"
_PERIODS_A_FACTOR = 4  # at least, or chance would explain much of the variance
_LEAST_SHARE = 0.5  # of the window, that the factors must cover


def factor_returns(panel: Panel, coverage: Coverage, wanted: tuple[str, ...] | None) -> pd.DataFrame:
    """(n, K) over the window, NaN where unknown: those wanted, or all the store's. K is 0 if too few are known."""
    timing = coverage.job.timing
    calendar = timing.of_run
    names = factors.available_factors(panel, calendar.frequency)
    if wanted:
        names = factors.chosen_factors(panel, calendar.frequency, wanted)
    table = factors.on_calendar(panel, calendar, timing.calendars.get(panel.finest, calendar))
    table = table[names].iloc[coverage.periods].reset_index(drop=True)
    table = table.loc[:, table.notna().mean() >= _LEAST_SHARE]
    if len(table.dropna()) < max(_PERIODS_A_FACTOR * table.shape[1], _LEAST_SHARE * len(table)):
        table = table[[]]
    left_out = [name for name in names if name not in table]
    if left_out:
        log.info(f"The window has too few returns of {', '.join(left_out)} to say what risk comes from them.")
    return table


def by_factor(returns: Floats, table: pd.DataFrame) -> pd.DataFrame:
    """`exposure` and `risk_share` for each of the (n, K) factors and for the rest, from a portfolio's (n,) returns.

    Exposures b are least-squares slopes. Factor k's share is b_k cov(f_k, r) / var(r), so the K add up to R squared.
    """
    is_known = table.notna().all(axis=1).to_numpy()
    explaining = table[is_known].to_numpy(float) - table[is_known].mean().to_numpy()
    explained = returns[is_known] - returns[is_known].mean()
    exposures = np.linalg.lstsq(explaining, explained, rcond=None)[0]
    variation = explained @ explained
    shares = exposures * (explaining.T @ explained) / variation if variation else np.full(len(exposures), np.nan)
    columns = {"exposure": np.append(exposures, np.nan), "risk_share": np.append(shares, 1 - shares.sum())}
    return pd.DataFrame(columns, [*table.columns, REST])


def market_beta(returns: Floats, table: pd.DataFrame, coverage: Coverage) -> tuple[float, str]:
    """The slope of a portfolio's (n,) returns on the market alone, and what stood for the market."""
    if MARKET not in table:
        table = pd.DataFrame({EQUAL_WEIGHTS: coverage.completed[:, coverage.is_modelled].mean(axis=1)})
    name = MARKET if MARKET in table else EQUAL_WEIGHTS
    return float(by_factor(returns, table[[name]])["exposure"].iloc[0]), name
