"""Each estimator as the risk model of a given portfolio."""

from collections.abc import Sequence

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.names import size_name
from backtest.reports.tables.cells import Number, Table, p_value
from backtest.reports.tables.columns import Measures

_USUAL_DIGITS = 2


def risk_model_table(name: str, title: str, lineup: Lineup, rows: Sequence[Measures]) -> Table:
    """From the `risk_model_rows` of one period, of which there is at least one."""
    level = rows[0]["var_level"]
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
    digits = lineup.options.digits or _USUAL_DIGITS
    by_heading: dict[str, list[Measures]] = {}
    for row in rows:
        size = f", {size_name(row['top'])}" if row["top"] else ""
        by_heading.setdefault(f"Portfolio {row['portfolio']}{size}", []).append(row)
    for heading, own in by_heading.items():
        table.rows.append(heading)
        misses = [round(abs(row["bias"] - 1), digits) for row in own]
        least_miss = min((miss for miss in misses if miss >= 0), default=None)
        for row, miss in zip(own, misses, strict=True):
            table.rows.append(
                [
                    lineup.name(row["strategy"]),
                    Number(row["returns"], 0),
                    Number(row["bias"], digits, is_best=len(own) > 1 and miss == least_miss),
                    Number(row["breaches"], 0),
                    Number(row["var_returns"], 0),
                    Number(100 * row["share_beyond"], digits),
                    p_value(row["p_coverage"]),
                    p_value(row["p_clustering"]),
                ]
            )
    return table
