"""Today's holdings, bought when a past crisis began and held until it ended."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from backtest.api.risk.coverage import Coverage
from backtest.api.risk.models import one_factor
from backtest.core.arrays import Floats, Ints
from backtest.core.time.months import month_name, month_of, parse_month
from backtest.data.panel import Panel
from backtest.reports.comparison.periods import CRISES


def replay(panel: Panel, coverage: Coverage, portfolios: Mapping[str, Floats]) -> dict[str, dict[str, Any]]:
    """By title, each crisis as far as the data reaches by the date. `portfolios` are (J,) weights by prefix.

    For each there is `return`, the deepest `drawdown`, and `estimated`: the share of the gross weight whose assets
    were not yet listed, and moved with their beta until they were.
    """
    stop = coverage.job.universe.stops[0]
    betas = one_factor(coverage, coverage.is_modelled).betas
    found: dict[str, dict[str, Any]] = {}
    for title, bounds in CRISES.items():
        first, last = map(parse_month, bounds.split(":"))
        months, returns = _returns(panel, coverage.codes, max(first, panel.first_month), min(last, stop.month))
        if not len(months):
            continue
        is_known = np.isfinite(returns)
        market = np.nansum(returns, axis=1) / is_known.sum(axis=1)
        has_begun = np.logical_or.accumulate(is_known, axis=0)
        # A first return that is a few days late follows a holiday, and covers it.
        is_late = ~is_known[months == months[0]].any(axis=0)
        returns = np.where(~has_begun & is_late, np.outer(market, betas), np.nan_to_num(returns))
        gains = np.cumprod(1 + np.maximum(returns, -1), axis=0) - 1
        found[title] = {"first": month_name(months[0]), "last": month_name(months[-1])}
        for prefix, weights in portfolios.items():
            wealth = np.append(1, 1 + gains @ weights)
            found[title] |= {
                f"{prefix}return": float(wealth[-1] - 1),
                f"{prefix}drawdown": float((1 - wealth / np.maximum.accumulate(wealth)).max()),
                f"{prefix}estimated": float(np.abs(weights[is_late]).sum() / np.abs(weights).sum()),
            }
    return found


def _returns(panel: Panel, codes: Ints, first: int, last: int) -> tuple[Ints, Floats]:
    """The month of each of m periods, and (m, J) total returns. Days or weeks serve where no month lacks them."""
    if first > last:
        return np.zeros(0, int), np.zeros((0, len(codes)))
    is_wanted = np.isin(np.arange(len(panel.assets)), codes)
    rows = panel.rows(first, last, is_wanted)
    rows = rows.take(~np.isnan(rows["ret"]))
    months = rows.time
    if panel.finest != "monthly":
        fine = panel.fine_rows(first, last, is_wanted)
        fine = fine.take(~np.isnan(fine["ret"]))
        span = last - first + 1
        has_fine = np.isin(rows.asset * span + rows.time - first, fine.asset * span + month_of(fine.time) - first)
        if has_fine.all():
            rows = fine
            months = month_of(fine.time)
    _, firsts, periods = np.unique(rows.time, return_index=True, return_inverse=True)
    table = np.full((len(firsts), len(codes)), np.nan)
    table[periods, codes.searchsorted(rows.asset)] = rows["ret"]
    return months[firsts], table
