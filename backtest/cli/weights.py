"""The `backtest weights` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.engine.settings import ONLY_FOR_RUNS, Execution, Settings

if TYPE_CHECKING:
    import pandas as pd

    from backtest.reports.tables.cells import Cell, Table

_DIGITS = {"weight": 6, "risk_share": 4, "held": 6, "trade": 6}


@with_options(Settings, Execution, without=ONLY_FOR_RUNS)
def weights(
    store: opt.Store,
    strategy: Annotated[str, Option("-s", "--strategy", metavar="NAME", help="Such as learned or poet:k=3.")],
    date: Annotated[
        str | None, Option(metavar="YYYY-MM[-DD]", help="Form it on this day or month-end. By default the last.")
    ] = None,
    holdings: Annotated[
        Path | None, Option(metavar="FILE", help="What you hold (asset, and weight or value), for a trade list.")
    ] = None,
    out: opt.OutFile = None,
    covariance: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the annualised covariance.")] = None,
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """The portfolio to hold now, or at a given date, with its risk and trades."""
    from backtest.reports.tables.cells import Table
    from backtest.reports.tables.formats import to_text

    held = backtest.weights(
        store, strategy, date=date, holdings=holdings, out=out, covariance=covariance, overwrite=overwrite, **options
    )
    columns = [name for name in (*_DIGITS, "trade_value", "reason") if name in held and _says_something(held[name])]
    rows = held if "trade" in held else held[held["weight"] != 0]
    notes = _notes(held, benchmark=Path(options["benchmark"]).name if options.get("benchmark") else "cap weights")
    table = Table("", f"{strategy} at {held['date'].iloc[0]:%Y-%m-%d}", ["asset", *columns], notes=notes)
    for row in rows.sort_values("weight", ascending=False, kind="stable").to_dict("records"):
        table.rows.append([row["asset"], *(_cell(name, row[name]) for name in columns)])
    print("\n\n".join(map(to_text, [table, *_group_tables(held, columns)])))


def _says_something(column: "pd.Series") -> bool:
    return bool((column.notna() & (column != "")).any())


def _cell(column: str, value: Any) -> "Cell":
    from backtest.reports.tables.cells import Number

    if column in _DIGITS:
        return Number(value, _DIGITS[column])
    return f"{value:z,.2f}" if column == "trade_value" else value


def _notes(held: "pd.DataFrame", benchmark: str) -> list[str]:
    totals = held.attrs
    notes = []
    if totals["predicted_sd"] > 0:
        notes.append(
            f"Predicted annual SD: {totals['predicted_sd']:.2%}. risk_share is each asset's share of the variance."
        )
    if totals["tracking_error"] >= 0:
        notes.append(f"Predicted annual tracking error against {benchmark}: {totals['tracking_error']:.2%}.")
    if totals["cash"]:
        notes.append(f"{'Cash' if totals['cash'] > 0 else 'Borrowed'}: {abs(totals['cash']):.2%} of the portfolio.")
    if "turnover" in totals:
        in_money = "" if totals["value"] is None else f" ({totals['cost'] * totals['value']:,.2f})"
        notes.append(
            f"Turnover: {totals['turnover']:.2%} of the portfolio, purchases plus sales. "
            f"Estimated cost: {totals['cost']:.3%}{in_money}."
        )
    if totals.get("excess_turnover"):
        notes.append(
            f"That is {totals['excess_turnover']:.2%} over --max-turnover: the least that forced sales, the investing "
            "of cash and the other limits allow."
        )
    return [*notes, *held.get("caveat", [])[:1]]


def _group_tables(held: "pd.DataFrame", shown: list[str]) -> list["Table"]:
    from backtest.reports.tables.cells import Table

    columns = [name for name in ("weight", "risk_share") if name in shown]
    tables = []
    for attribute, groups in held.attrs["groups"].items():
        table = Table("", f"By {attribute}", [attribute, *columns])
        for group, sums in sorted(groups.items(), key=lambda item: -item[1]["weight"]):
            if sums["weight"]:
                table.rows.append([group, *(_cell(name, sums[name]) for name in columns)])
        tables.append(table)
    return tables
