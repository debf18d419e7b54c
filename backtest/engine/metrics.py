"""Annualised statistics of monthly returns."""

import numpy as np

from backtest.core.arrays import Floats

MONTHS_A_YEAR = 12


def annual_sd(returns: Floats) -> float:
    """sqrt(12) std, with divisor n - 1."""
    return float(np.sqrt(MONTHS_A_YEAR) * returns.std(ddof=1)) if len(returns) > 1 else np.nan


def annual_mean(returns: Floats) -> float:
    return float(MONTHS_A_YEAR * returns.mean())


def sharpe_ratio(returns: Floats) -> float:
    sd = annual_sd(returns)
    return annual_mean(returns) / sd if sd > 1e-14 else np.nan


def paper_metrics(gross: Floats, net: Floats, turnover: Floats) -> dict[str, float]:
    """The columns of summary.csv."""
    return {
        "months": len(gross),
        "sd": annual_sd(gross),
        "av": annual_mean(gross),
        "sr": sharpe_ratio(gross),
        "turnover": float(turnover.mean()),
        "sd_net": annual_sd(net),
        "av_net": annual_mean(net),
        "sr_net": sharpe_ratio(net),
    }


def drawdowns(returns: Floats) -> Floats:
    """The share of its peak that wealth has lost at each date. Wealth starts at its first peak, 1."""
    wealth = np.cumprod(1 + returns)
    return 1 - wealth / np.maximum.accumulate(np.maximum(wealth, 1))
