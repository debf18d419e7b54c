"""Strategies side by side, period by period, with significance."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.options import takes
from backtest.core.time.months import month_name
from backtest.execution.pool import one_thread
from backtest.reports.comparison.alignment import Runs
from backtest.reports.comparison.lineup import Lineup, cut, load_lineup
from backtest.reports.comparison.measures import against_baseline, against_factors, basics, risk_and_holdings
from backtest.reports.comparison.periods import Period, choose_periods
from backtest.reports.comparison.significance import PeriodTests
from backtest.reports.options import CompareOptions
from backtest.reports.statistics.inference import LEAST_MONTHS, Draws, block_length


@takes(CompareOptions, without=["periods"])
def compare(runs: Runs, periods: str | Iterable[str] | None = None, **options: Any) -> pd.DataFrame:
    """One row per period, size and strategy. docs/compare.md lists the columns.

    Args:
        runs: a `Result` or the path of a run, or several in a list or by name in a dict.
        periods: ranges such as '1996-02:2019-12' and presets such as 'nber'. By default the whole run.
    """
    chosen = CompareOptions.among(options | {"periods": periods})
    lineup = load_lineup(runs, chosen)
    return compare_lineup(lineup, choose_periods(chosen.periods, lineup.months), chosen)


def compare_lineup(lineup: Lineup, periods: list[Period], options: CompareOptions) -> pd.DataFrame:
    with one_thread():
        table = pd.DataFrame([row for period in periods for row in _rows(lineup, period, options)])
    table = table.astype({"top": "Int64"} | {name: "boolean" for name in table if name.startswith("in_mcs")})
    if not lineup.are_alike:
        table["terms"] = [lineup.entrants[label].own_terms for label in table["strategy"]]
    return table.assign(caveat="; ".join(lineup.labels)) if lineup.labels else table


def _rows(lineup: Lineup, period: Period, options: CompareOptions) -> list[dict[str, Any]]:
    months = lineup.months[period.inside]
    count = len(np.unique(months))
    span = {"period": period.name, "first": month_name(months[0]), "last": month_name(months[-1])}
    is_tested = lineup.baseline and count >= LEAST_MONTHS
    draws = Draws.random(count, options.draws, options.seed, block_length(months)) if is_tested else None
    factors = {name: values[period.inside] for name, values in lineup.factors.items()}
    rows = []
    for top, whole in lineup.by_size.items():
        group = cut(whole, period.inside)
        tests = PeriodTests(lineup, group, months, draws, options.seed).results()
        alphas = against_factors(group, factors, months, lineup.per_year)
        for label, one in group.items():
            row: dict[str, Any] = {"strategy": label, "top": top}
            row |= basics(lineup, top, label, period) | span
            row |= risk_and_holdings(one, period, options.costs, lineup.per_year)
            if lineup.baseline:
                base = None if label == lineup.baseline else group.get(lineup.baseline)
                row |= against_baseline(one, base, lineup.per_year)
            if not lineup.entrants[label].is_factor:
                row |= alphas[label]
            for held in lineup.attributes:
                row |= held.means(top, label, period.inside)
            rows.append(row | tests[label])
    return rows
