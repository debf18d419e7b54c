"""Annualised statistics of returns that come `per_year` times a year."""

from collections.abc import Mapping

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.score_names import SCORE_COLUMNS
from backtest.core.time.spans import PERIODS_A_YEAR

_NO_RISK = 1e-14  # an annual SD that is rounding alone


def annual_sd(returns: Floats, per_year: float) -> float:
    """sqrt(per_year) std, with divisor n - 1."""
    return float(np.sqrt(per_year) * returns.std(ddof=1)) if len(returns) > 1 else np.nan


def annual_mean(returns: Floats, per_year: float) -> float:
    """per_year times the mean of (n,) returns."""
    return float(per_year * returns.mean())


def sharpe_ratio(returns: Floats, per_year: float) -> float:
    """The annual mean of (n,) excess returns over their annual SD. NaN if they never vary."""
    sd = annual_sd(returns, per_year)
    return annual_mean(returns, per_year) / sd if sd > _NO_RISK else np.nan


def paper_metrics(gross: Floats, net: Floats, turnover: Floats, months: int, per_year: float) -> dict[str, float]:
    """The columns of summary.csv. Turnover is per month."""
    return {
        "months": months,
        "sd": annual_sd(gross, per_year),
        "av": annual_mean(gross, per_year),
        "sr": sharpe_ratio(gross, per_year),
        "turnover": float(turnover.sum() / months),
        "sd_net": annual_sd(net, per_year),
        "av_net": annual_mean(net, per_year),
        "sr_net": sharpe_ratio(net, per_year),
    }


def score_metrics(columns: Mapping[str, Floats]) -> dict[str, float]:
    """Mean losses, and bias statistics: the SD of returns over their predicted SD, which is 1 when calibrated."""
    qlike, frobenius, own, equal = (columns[name][np.isfinite(columns[name])] for name in SCORE_COLUMNS)
    return {
        "qlike": float(qlike.mean()) if len(qlike) else np.nan,
        "frobenius": float(frobenius.mean()) if len(frobenius) else np.nan,
        "bias": annual_sd(own, 1),
        "bias_ew": annual_sd(equal, 1),
    }


def summary_row(
    columns: Mapping[str, Floats], months: int, per_year: float, monthly_gross: Floats | None = None
) -> dict[str, float]:
    """The numbers in one strategy's row of summary.csv.

    Args:
        columns: those of returns.parquet, each (n,), over `months` months. Scores are summarised if they are there.
        monthly_gross: (months,), in a daily or weekly run. It gives `sd_monthly`.
    """
    gross, net, turnover = (np.asarray(columns[name]) for name in ("gross", "net", "turnover"))
    row = paper_metrics(gross, net, turnover, months, per_year)
    if monthly_gross is not None:
        row["sd_monthly"] = annual_sd(monthly_gross, PERIODS_A_YEAR["monthly"])
    if SCORE_COLUMNS[0] in columns:
        row |= score_metrics({name: np.asarray(columns[name]) for name in SCORE_COLUMNS})
    return row


def drawdowns(returns: Floats) -> Floats:
    """The share of its peak that wealth has lost at each date. Wealth starts at its first peak, 1."""
    wealth = np.cumprod(1 + returns)
    return 1 - wealth / np.maximum.accumulate(np.maximum(wealth, 1))
