"""The store's factors and risk-free rate, on any calendar."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import unknown
from backtest.core.factor_names import MARKET, RISK_FREE, canonical_name
from backtest.core.time.calendar import DAYS_A_WEEK, Calendar, month_of_day
from backtest.core.time.compounding import compound_factors, run_starts
from backtest.core.time.months import days_of, last_day, month_of, months_of
from backtest.core.time.spans import MONTH
from backtest.data.panel import Panel
from backtest.engine.market.returns import Returns
from backtest.engine.market.series import ReturnSeries

MONTHS_CARRIED = 3  # after the end of RF. The usual files lag by one or two.
FF3 = (MARKET, "SMB", "HML")
_LONGEST_STEP = DAYS_A_WEEK + 4  # days: a week and a long weekend. A longer step is a hole in the factors.


def available_factors(panel: Panel, frequency: str) -> list[str]:
    """The store's factors at that frequency, without RF."""
    table = panel.factors if frequency == "monthly" else panel.fine_factors
    return [str(name) for name in table if name != RISK_FREE]


def chosen_factors(panel: Panel, frequency: str, wanted: tuple[str, ...] | None) -> list[str]:
    """The factors named, or else FF3, or else all that the store has at that frequency."""
    available = available_factors(panel, frequency)
    if wanted is None:
        return list(FF3) if set(FF3) <= set(available) else available
    by_lower = {name.lower(): name for name in available}
    for name in wanted:
        if canonical_name(name).lower() not in by_lower:
            raise unknown("factor" if frequency == "monthly" else f"{frequency} factor", name, available)
    return list(dict.fromkeys(by_lower[canonical_name(name).lower()] for name in wanted))


def has_risk_free(panel: Panel) -> bool:
    """Whether the store has RF at any frequency."""
    return RISK_FREE in panel.factors or RISK_FREE in panel.fine_factors


def on_calendar(panel: Panel, calendar: Calendar, finest: Calendar) -> pd.DataFrame:
    """Every factor and RF for each period, NaN where unknown. `finest` is the store's own calendar."""
    if calendar.frequency == "monthly":
        by_month = panel.factors.set_axis(months_of(panel.factors.index))
        return _with_rate_carried(by_month.reindex(month_of(calendar.ends)).reset_index(drop=True), calendar)
    table = _on_trading_days(panel.fine_factors, finest)
    if RISK_FREE in panel.factors:
        spread = pd.Series(_spread_evenly(panel.factors[RISK_FREE], finest.ends))
        table[RISK_FREE] = table[RISK_FREE].fillna(spread) if RISK_FREE in table else spread
    table = _with_rate_carried(table, finest)
    return table if calendar is finest else compounded(table, calendar.periods_of(finest.ends), len(calendar))


def last_rate_day(panel: Panel) -> int | None:
    """The last day that the store's RF covers, if it has any."""
    rates = [table[RISK_FREE].dropna() for table in (panel.factors, panel.fine_factors) if RISK_FREE in table]
    return max((int(days_of(one.index[-1:])[0]) for one in rates if len(one)), default=None)


def _with_rate_carried(table: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """Factor files lag prices, and a bill's rate moves slowly. So its last month's mean stands in for a while."""
    if RISK_FREE not in table or table[RISK_FREE].isna().all():
        return table
    known = np.flatnonzero(table[RISK_FREE].notna())
    rates = table[RISK_FREE].to_numpy(float, copy=True)
    last_month = month_of_day(calendar.ends[known[-1]]) + MONTHS_CARRIED
    carried_to = calendar.ended_by(int(last_day(last_month)))
    latest = known[-calendar.periods(MONTH) :]
    rates[known[-1] + 1 : carried_to] = rates[latest].mean()
    return table.assign(**{RISK_FREE: rates})


def beside(total: ReturnSeries, table: pd.DataFrame, factor_names: list[str], has_rf: bool) -> Returns:
    """Returns with the factors of a table from `on_calendar`."""
    rf = table.reindex(columns=[RISK_FREE]).to_numpy(float)[:, 0] if has_rf else np.zeros(len(table))
    index = table[MARKET].to_numpy(float) if MARKET in table else None
    return Returns(total, rf, tuple(factor_names), table[factor_names].to_numpy(float), index)


def compounded(table: pd.DataFrame, periods: Ints, count: int) -> pd.DataFrame:
    """(count, K): each period's return, from the rows whose rising `periods` name it. 0 where none does."""
    returns = np.zeros((count, table.shape[1]))
    if len(periods):
        starts = run_starts(periods)
        returns[periods[starts]] = compound_factors(table.to_numpy(float), list(table.columns), starts)
    return pd.DataFrame(returns, columns=table.columns)


def _on_trading_days(factors: pd.DataFrame, calendar: Calendar) -> pd.DataFrame:
    """The factors' market may be shut when the assets' is open, and the reverse."""
    if factors.empty:
        return pd.DataFrame(index=range(len(calendar)))
    days = days_of(factors.index)
    ends = calendar.ends
    inside = (days > calendar.opens_after) & (days <= ends[-1])
    table = compounded(factors[inside], calendar.periods_of(days[inside]), len(calendar))
    before = days.searchsorted(ends, "right") - 1
    after = days.searchsorted(ends)
    is_covered = (before >= 0) & (after < len(days))
    is_covered &= days[np.minimum(after, len(days) - 1)] - days[before] <= _LONGEST_STEP
    table[~is_covered] = np.nan
    return table


def _spread_evenly(monthly: pd.Series, days: Ints) -> Floats:
    """Each month's rate, in equal logs over its trading days."""
    months = month_of(days)
    rates = monthly.set_axis(months_of(monthly.index)).reindex(months).to_numpy(float)
    days_in_month = np.bincount(months - months[0])[months - months[0]]
    return np.expm1(np.log1p(rates) / days_in_month)
