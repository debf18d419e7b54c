"""Strategies side by side, period by period, with significance."""

from typing import Any

import pandas as pd

from backtest.core.options import takes
from backtest.execution.pool import one_thread
from backtest.reports.comparison.alignment import Runs
from backtest.reports.comparison.lineup import Lineup, Performance, cut, load_lineup
from backtest.reports.comparison.measures.gaps import gap_columns, gaps_of
from backtest.reports.comparison.measures.performance import (
    against_baseline,
    against_factors,
    risk_and_holdings,
    summary_columns,
)
from backtest.reports.comparison.measures.risk_models import risk_model_rows
from backtest.reports.comparison.measures.significance import PeriodTests
from backtest.reports.comparison.periods import Period, Specs
from backtest.reports.comparison.pooled import compare_pooled, load_pooled
from backtest.reports.options import CompareOptions


@takes(CompareOptions, without=["periods"])
def compare(runs: Runs, periods: Specs = None, *, pool: bool = False, **options: Any) -> pd.DataFrame:
    """One row per period, size and strategy. docs/compare.md lists the columns, which are annual and in decimals.

    Args:
        runs: a `Result` or the path of a run, or several in a list or by name in a dict.
        periods: ranges such as '1996-02:2019-12' and presets such as 'nber'. By default the whole run.
        pool: treat each run and size as a market, and give one row per period and strategy for all of them.
    """
    chosen = CompareOptions.among(options | {"periods": periods})
    if pool:
        with one_thread():
            return compare_pooled(load_pooled(runs, chosen))
    lineup = load_lineup(runs, chosen)
    return compare_lineup(lineup, lineup.timeline.periods(chosen.periods))


def compare_lineup(lineup: Lineup, periods: list[Period]) -> pd.DataFrame:
    """The same, of runs that are loaded."""
    with one_thread():
        table = pd.DataFrame([row for period in periods for row in _rows(lineup, period)])
    table = table.astype({"top": "Int64"} | {name: "boolean" for name in table if name.startswith("in_mcs")})
    if not lineup.are_alike:
        table["terms"] = [lineup.entrants[label].own_terms for label in table["strategy"]]
    return table.assign(caveat="; ".join(lineup.caveat_labels)) if lineup.caveat_labels else table


def _rows(lineup: Lineup, period: Period) -> list[dict[str, Any]]:
    first, last = period.ends
    span = {"period": period.name, "first": first, "last": last}
    if lineup.options.exclude:
        span["excluded"] = period.without
    period_tests = PeriodTests(lineup, period)
    risk_models = risk_model_rows(lineup, period)
    rows = []
    for top, whole in lineup.by_size.items():
        group = cut(whole, period.inside)
        tests = period_tests.results(group)
        alphas = _alphas(lineup, group, period)
        gaps = {gap.winner: gap_columns(gap) for gap in gaps_of(lineup, top, period, "gross")}
        for label, one in group.items():
            row: dict[str, Any] = {"strategy": label, "top": top}
            row |= summary_columns(lineup, top, label, period) | span
            row |= risk_and_holdings(one, period, lineup.options.costs, lineup.per_year)
            if lineup.baseline:
                base = None if label == lineup.baseline else group.get(lineup.baseline)
                row |= against_baseline(one, base, lineup.per_year)
            row |= alphas.get(label, {})
            for held in lineup.details.attributes:
                row |= held.means(top, label, period.inside)
            row |= _as_risk_model(risk_models, top, label)
            rows.append(row | gaps.get(label, {}) | tests[label])
    return rows


def _alphas(lineup: Lineup, group: dict[str, Performance], period: Period) -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = {}
    for run, factors in lineup.factors.items():
        own = {label: one for label, one in group.items() if lineup.entrants[label].run == run}
        in_period = {name: values[period.inside] for name, values in factors.items()}
        found |= against_factors(own, in_period, period.months, lineup.per_year)
    return found


def _as_risk_model(risk_models: list[dict[str, Any]], top: int | None, label: str) -> dict[str, float]:
    """Such as `bias_of_fund`, for each given portfolio whose risk this strategy forecast."""
    own = [row for row in risk_models if row["strategy"] == label and row["top"] in (top, None)]
    measures = ("bias", "share_beyond", "p_coverage", "p_clustering")
    return {f"{name}_of_{row['portfolio']}": row[name] for row in own for name in measures}
