"""What is measured for one strategy over one period. Keys are the columns of a comparison."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.engine.record.metrics import annual_mean, annual_sd, drawdowns, sharpe_ratio, summary_row
from backtest.reports.comparison.lineup import BASES, Lineup, Performance, net_at, side_by_side
from backtest.reports.comparison.periods import Period
from backtest.reports.statistics.blocks import LEAST_MONTHS
from backtest.reports.statistics.inference import two_sided_p
from backtest.reports.statistics.regression import regress

HIGHEST_BREAK_EVEN_BPS = 200  # four times the paper's cost: nobody would make these trades at more
_COSTS_TRIED = (0, 50, 100, HIGHEST_BREAK_EVEN_BPS)  # a gap in Sharpe ratios is nearly straight between them
_SAME_SHARPE = 1e-9


def summary_columns(lineup: Lineup, top: int | None, label: str, period: Period) -> dict[str, float]:
    """The columns of summary.csv, with the range of J."""
    one = {name: values[period.inside] for name, values in lineup.by_size[top][label].items()}
    monthly_gross = None
    if (top, label) in lineup.monthly_gross:
        by_month = lineup.monthly_gross[top, label]
        whole_months = [month for month, share in period.month_shares.items() if share == 1]
        monthly_gross = by_month[by_month.index.isin(whole_months)].to_numpy()
    found = summary_row(one, period.month_count, lineup.per_year, monthly_gross)
    found["turnover"] *= period.month_count / period.length  # a period by the day may hold part of a month
    return found | {"fewest_assets": one["assets"].min(), "most_assets": one["assets"].max()}


def drawdowns_within(returns: Floats, period: Period) -> Floats:
    """The share of its peak that wealth has lost, from the period's (T,) total returns.

    Wealth starts again in each stretch, so that separate recessions never make one fall.
    """
    return np.concatenate([drawdowns(returns[stretch]) for stretch in period.stretches])


def risk_and_holdings(one: Performance, period: Period, costs: Iterable[float], per_year: float) -> dict[str, float]:
    """For a strategy that is cut to the period. `costs` are in basis points."""
    found = {}
    for basis, suffix in BASES.items():
        total_returns = one[basis] + one["rf"]
        found[f"max_drawdown{suffix}"] = drawdowns_within(total_returns, period).max()
    found |= {
        "gross_exposure": one["gross_exposure"].mean(),
        "max_weight": one["max_weight"].max(),
        "min_weight": one["min_weight"].min(),
        "effective_assets": one["effective_assets"].mean(),
        "predicted_sd": math.sqrt(per_year * one["predicted_variance"].mean()),
    }
    for cost in costs:
        net = net_at(one, cost)
        for name, measure in (("sd", annual_sd), ("av", annual_mean), ("sr", sharpe_ratio)):
            found[f"{name}_net_{cost:g}bps"] = measure(net, per_year)
    return found


def against_baseline(one: Performance, base: Performance | None, per_year: float) -> dict[str, Any]:
    """Tracking error, information ratio and break-even cost. They are NaN without `base`."""
    found: dict[str, Any] = {}
    for basis, suffix in BASES.items():
        active = one[basis] - base[basis] if base else np.full(len(one[basis]), np.nan)
        found[f"tracking_error{suffix}"] = annual_sd(active, per_year)
        found[f"information_ratio{suffix}"] = sharpe_ratio(active, per_year)
    cost, side = break_even(one, base, per_year) if base else (np.nan, "")
    return found | {"break_even_bps": cost, "break_even_side": side}


def break_even(one: Performance, base: Performance, per_year: float) -> tuple[float, str]:
    """The cost in basis points, paid by both, at which their net Sharpe ratios are equal, and where `one` wins.

    It wins 'below' or 'above' that cost. Where there is no such cost, it wins 'always' or 'never'.
    Costs at which both lose money do not count: of two negative ratios, the riskier strategy has the higher.
    """
    from scipy.optimize import brentq

    def ratios(cost: float) -> tuple[float, float]:
        return sharpe_ratio(net_at(one, cost), per_year), sharpe_ratio(net_at(base, cost), per_year)

    def advantage(cost: float) -> float:
        own, other = ratios(cost)
        return own - other

    advantages = {cost: advantage(cost) for cost in _COSTS_TRIED}
    clear = [cost for cost, gap in advantages.items() if abs(gap) > _SAME_SHARPE]
    if not clear or max(ratios(0)) <= 0:
        return np.nan, ""
    for low, high in pairwise(clear):
        if advantages[low] * advantages[high] < 0:
            cost = float(brentq(advantage, low, high, xtol=1e-9))
            if max(ratios(cost)) > 0:
                return cost, "below" if advantages[low] > 0 else "above"
    return np.nan, "always" if advantages[clear[0]] > 0 else "never"


def against_factors(
    group: dict[str, Performance], factors: dict[str, Floats], months: Ints, per_year: float
) -> dict[str, dict[str, float]]:
    """Annual alpha and loadings by strategy, on the dates that have every factor. Few months get no errors."""
    found: dict[str, dict[str, float]] = {label: {} for label in group}
    if not factors or not group:
        return found
    matrix = np.column_stack(list(factors.values()))
    known = ~np.isnan(matrix).any(axis=1)
    count = len(np.unique(months[known]))
    for basis, suffix in BASES.items():
        fit = regress(side_by_side(group, basis)[known], matrix[known])
        if fit is None:
            continue
        errors = fit.errors if count >= LEAST_MONTHS else np.full_like(fit.errors, np.nan)
        for at, row in enumerate(found.values()):
            alpha, *betas = fit.coefficients[:, at]
            alpha_error, *beta_errors = errors[:, at]
            row |= {f"alpha{suffix}": per_year * alpha, f"alpha{suffix}_se": per_year * alpha_error}
            row[f"p_alpha{suffix}"] = two_sided_p(alpha / alpha_error) if alpha_error > 0 else np.nan
            for name, beta, error in zip(factors, betas, beta_errors, strict=True):
                row |= {f"beta_{name}{suffix}": beta, f"beta_{name}{suffix}_se": error}
            row |= {f"r2{suffix}": fit.r_squared[at], "alpha_months": count}
    return found
