"""Summary rows arranged as tables."""

import math
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from backtest.engine.result import size_of
from backtest.reports.tables import Number, Table, with_best
from backtest.reports.tracks import size_name

# Heading, column, whether lower is better, and the column of its p-value.
_GROSS = (
    ("SD", "sd", True, "p_sd"),
    ("AV", "av", False, ""),
    ("SR", "sr", False, "p_sr"),
    ("PT", "turnover", True, ""),
)
_NET = (("SD", "sd_net", True, "p_sd_net"), ("AV", "av_net", False, ""), ("SR", "sr_net", False, "p_sr_net"))
_RISK = {
    "Drawdown": "max_drawdown", "Net drawdown": "max_drawdown_net", "Exposure": "gross_exposure", "Max w": "max_weight",
    "Min w": "min_weight", "Effective J": "effective_assets", "Predicted SD": "predicted_sd", "SD": "sd",
}  # fmt: skip
_SIGNIFICANCE = {
    "p(SD)": "p_sd", "Holm": "p_sd_holm", "HAC": "p_sd_hac", "p(SR)": "p_sr", "Holm ": "p_sr_holm", "HAC ": "p_sr_hac",
    "p(net SR)": "p_sr_net", "Holm  ": "p_sr_net_holm", "p(MCS)": "mcs_p", "Break-even bp": "break_even_bps",
}  # fmt: skip


def stars(p: float) -> str:
    return "" if math.isnan(p) else "*" * sum(p < level for level in (0.1, 0.05, 0.01))


def by_size(rows: pd.DataFrame) -> Iterator[tuple[int | None, pd.DataFrame]]:
    for top, group in rows.groupby("top", dropna=False):
        yield size_of(top), group


def file_name(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:40]


def paper_table(
    rows: pd.DataFrame, name: str, title: str, costs: str, baseline: str | None, caveats: list[str]
) -> Table:
    """One period in the layout of the paper's Tables 13 and 14."""
    strategies = list(rows["strategy"].unique())
    table = Table(name, title, ["Model", *strategies])
    for heading, metrics in (
        ("Without transaction costs", _GROSS),
        (f"With transaction costs of {costs} bp", _NET),
    ):
        table.rows.append(heading)
        for top, group in by_size(rows):
            table.rows.append(size_name(top))
            group = group.set_index("strategy").reindex(strategies)
            for label, column, lowest, test in metrics:
                cells = with_best(group[column].tolist(), lowest)
                for cell, p in zip(cells, group.get(f"{test}_holm", ()), strict=False):
                    cell.marks = stars(p)
                table.rows.append([label, *cells])
    table.notes.append(
        "SD, AV, SR: annualised standard deviation, average return and Sharpe ratio. PT: monthly turnover."
    )
    if baseline:
        table.notes.append(
            f"*, **, ***: differs from {baseline} at 10%, 5%, 1% (Ledoit-Wolf block bootstrap, Holm-adjusted)."
        )
    table.notes += _notes(rows) + caveats
    return table


def _notes(rows: pd.DataFrame) -> list[str]:
    return [f"{note[0].upper()}{note[1:]}." for note in dict.fromkeys(rows.get("note", ())) if note]


def _listing(rows: pd.DataFrame, name: str, title: str, columns: dict[str, str], notes: list[str]) -> Table:
    columns = {heading: column for heading, column in columns.items() if column in rows}
    table = Table(name, title, ["Strategy", *map(str.strip, columns)], notes=notes)
    for top, group in by_size(rows):
        table.rows.append(size_name(top))
        for row in group.to_dict("records"):
            table.rows.append([row["strategy"], *(_number(row, column) for column in columns.values())])
    return table


def _number(row: dict[Any, Any], column: str) -> Number:
    is_p = column.startswith("p_") or column == "mcs_p"
    return Number(row[column], 0 if column in ("effective_assets", "break_even_bps") else 4 if is_p else 3)


def risk_table(rows: pd.DataFrame, name: str, title: str, caveats: list[str]) -> Table:
    at_costs = {f"SR at {column[7:-3]} bp": column for column in rows if re.fullmatch(r"sr_net_.*bps", column)}
    return _listing(rows, name, title, _RISK | at_costs, caveats)


def significance_table(rows: pd.DataFrame, name: str, title: str, baseline: str | None, caveats: list[str]) -> Table:
    notes = ["p(MCS) above 0.10: in the 90% model confidence set for the lowest variance."]
    if baseline:
        notes.append(
            f"p: block bootstrap test of no difference from {baseline}, then its Holm adjustment, and the HAC test. "
            "Break-even: the cost at which the net Sharpe ratios are equal."
        )
    return _listing(rows, name, title, _SIGNIFICANCE, notes + _notes(rows) + caveats)


def period_title(rows: pd.DataFrame) -> str:
    row = rows.iloc[0]
    span = f"{row['first']} to {row['last']}, {row['months']} months"
    return span if row["period"] in ("all", f"{row['first']}:{row['last']}") else f"{row['period']} ({span})"


def period_tables(comparison: pd.DataFrame, costs: str, baseline: str | None, caveats: list[str]) -> Iterator[Table]:
    """For each period: the paper's table, then risk, then significance."""
    taken: set[str] = set()
    for period, rows in comparison.groupby("period", sort=False):
        stem, title = file_name(str(period)), period_title(rows)
        stem = f"{stem}-{len(taken) + 1}" if stem in taken or not stem else stem
        taken.add(stem)
        yield from [
            paper_table(rows, f"performance-{stem}", f"Out-of-sample results: {title}", costs, baseline, caveats),
            risk_table(rows, f"risk-{stem}", f"Risk and holdings: {title}", caveats),
            significance_table(rows, f"significance-{stem}", f"Significance: {title}", baseline, caveats),
        ]
