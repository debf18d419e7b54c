"""Each estimator as the risk model of a given portfolio."""

import math
from collections.abc import Mapping, Sequence

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.names import size_name
from backtest.reports.tables.cells import Number, Row, Table, p_value
from backtest.reports.tables.columns import Measures

_BIAS_DIGITS = 2


def risk_model_table(name: str, title: str, lineup: Lineup, by_period: Mapping[str, Sequence[Measures]]) -> Table:
    """From each period's `risk_model_rows`, at least one in all, under its caption. That may be empty."""
    by_heading: dict[str, list[Measures]] = {}
    for caption, rows in by_period.items():
        for row in rows:
            size = size_name(row["top"]) if row["top"] else ""
            heading = ", ".join(filter(None, [f"Portfolio {row['portfolio']}", size, caption]))
            by_heading.setdefault(heading, []).append(row)
    level = next(iter(by_heading.values()))[0]["var_level"]
    note = (
        "Bias: the SD of the portfolio's returns over the SD that the estimator forecast for them. It is 1 when risk "
        "is forecast rightly, and above 1 when risk is underestimated. The nearest to 1 is bold. "
        f"Share: of the periods with a {level:.0%} value at risk, those that lost more. It should be {1 - level:.0%}. "
        "Coverage: the p-value that it is, by the binomial test. Clusters: the p-value that a breach is no likelier "
        "after a breach, by Fisher's test. A small p-value counts against the estimator. "
        "The periods are those of the run."
    )
    table = Table(
        name,
        title,
        ["Estimator", "Periods", "Bias", "Breaches", "Of", "Share, %", "Coverage", "Clusters"],
        notes=[note],
        groups=[("", 3), (f"Beyond the {level:.0%} value at risk", 5)],
    )
    for heading, rows in by_heading.items():
        table.rows += [heading, *_rows(lineup, rows)]
    return table


def _rows(lineup: Lineup, rivals: Sequence[Measures]) -> list[Row]:
    """For the estimators that forecast one portfolio's risk in one period."""
    digits = lineup.options.digits or _BIAS_DIGITS
    misses = [round(abs(one["bias"] - 1), digits) for one in rivals]
    least_miss = min((miss for miss in misses if not math.isnan(miss)), default=None)
    return [
        [
            lineup.name(one["strategy"]),
            Number(one["returns"], 0),
            Number(one["bias"], digits, is_best=len(rivals) > 1 and miss == least_miss),
            Number(one["breaches"], 0),
            Number(one["var_returns"], 0),
            Number(100 * one["share_beyond"], digits),
            p_value(one["p_coverage"]),
            p_value(one["p_clustering"]),
        ]
        for one, miss in zip(rivals, misses, strict=True)
    ]
