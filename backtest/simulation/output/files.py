"""A study's tables, in the paper's layout, and the files of a saved study."""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from backtest.core.output.spreadsheets import write_csv
from backtest.reports.tables.cells import Cell, Number, Table, digits_for, with_best
from backtest.reports.tables.formats import save_tables
from backtest.simulation.output.claims import check_claims
from backtest.simulation.results import Simulation

_TITLES = {
    "function_error": "Function error (largest per-asset mean squared error)",
    "covariance_error": "Covariance error (max norm)",
    "precision_error": "Precision error (spectral norm)",
    "gmv_ratio": "True variance of the GMV portfolio over that of the best one",
}
_PROPERTIES = {
    "Signal": "signal", "Noise": "noise", "Signal-to-noise": "signal_to_noise", "Eigmin f": "eigmin_f",
    "Eigmax f": "eigmax_f", "Eigmin u": "eigmin_u", "Eigmax u": "eigmax_u",
}  # fmt: skip
_PAPER_DIGITS = 2
_SMALL = 0.05  # two decimals would leave one figure
_MEANS = "Means, with Monte Carlo standard errors in brackets."


def save_simulation(simulation: Simulation, folder: Path) -> None:
    from backtest.simulation.output.figures import save_figures

    simulation.replications.to_parquet(folder / "replications.parquet", index=False)
    write_csv(simulation.summary, folder / "summary.csv")
    write_csv(simulation.designs, folder / "designs.csv")
    save_tables(_tables(simulation), folder / "tables")
    (folder / "figures").mkdir()
    for design, rows in simulation.summary.groupby("design"):
        save_figures(rows, list(simulation.summary["strategy"].unique()), folder / "figures" / _file_name(design))


def _file_name(design: object) -> str:
    return "design-" + re.sub(r"[^\w-]", "_", str(design))


def _digits(values: pd.Series) -> int:
    """The paper's two decimals, or more for errors as small as those of daily returns."""
    return digits_for(values) if 0 < values.median() < _SMALL else _PAPER_DIGITS


def overview(simulation: Simulation) -> list[Table]:
    """For the terminal: each design's properties, and each strategy's typical scores."""
    headings = {
        "gmv_ratio_median": "GMV ratio",
        "gmv_ratio_unrepaired_median": "unrepaired",
        "function_error": "Function",
        "covariance_error": "Covariance",
        "precision_error_median": "Precision",
        "precision_error_unrepaired_median": "unrepaired",
        "zero_matrix_error_median": "Zero matrix",
        "indefinite_unrepaired": "Indefinite",
    }
    note = (
        "Best GMV ratio first. GMV ratio and precision error are medians; the rest are means. "
        "Several cells are averaged."
    )
    table = Table(
        "overview",
        f"Monte Carlo, {simulation.summary['reps'].max()} replications",
        ["Strategy", *headings.values()],
        notes=[note],
    )
    for design, rows in simulation.summary.groupby("design"):
        table.rows.append(f"Design {design}")
        cells = rows.groupby("strategy")
        means = cells[list(headings)].mean().sort_values("gmv_ratio_median")
        digits = [_digits(means[column]) if "covariance" in column else _PAPER_DIGITS for column in means]
        for name, row in means.iterrows():
            label = f"{name} (some cells)" if cells.size()[name] < cells.size().max() else str(name)
            table.rows.append([label, *map(Number, row, digits)])
    return [*_design_tables(simulation), table]


def _design_tables(simulation: Simulation) -> Iterator[Table]:
    for design, rows in simulation.designs.groupby("design"):
        title = f"Design {design}: signal-to-noise ratio and spectral properties (the paper's Table {design})"
        table = Table(f"design-{design}-properties", title, ["d", *_PROPERTIES], notes=[_MEANS])
        for assets, group in rows.groupby("assets"):
            table.rows.append(f"J = {assets}")
            for row in group.to_dict("records"):
                table.rows.append(
                    [
                        str(row["factors"]),
                        *(Number(row[name], _PAPER_DIGITS, error=row[f"{name}_se"]) for name in _PROPERTIES.values()),
                    ]
                )
        yield table


def _tables(simulation: Simulation) -> Iterator[Table]:
    yield from _design_tables(simulation)
    for design, rows in simulation.summary.groupby("design"):
        for score, title in _TITLES.items():
            if rows[score].notna().any():
                name = f"{_file_name(design)}-{score.replace('_', '-')}"
                yield _score_table(rows[rows[score].notna()], score, name, f"Design {design}: {title}")
    claims = check_claims(simulation)
    if len(claims):
        note = "Numbers of cells. Unclear: within two standard errors, in mean logarithms."
        rows = [[row[0], str(row[1]), *(Number(count, 0) for count in row[2:])] for row in claims.to_numpy().tolist()]
        yield Table(
            "claims",
            "The paper's claims",
            ["Claim", "Design", "Holds", "Unclear", "Reversed"],
            list(rows),
            [note],
        )


def _score_table(rows: pd.DataFrame, score: str, name: str, title: str) -> Table:
    strategies = list(rows["strategy"].unique())
    panels = {"Mean (standard error)": score, "Median": f"{score}_median"}
    if score != "function_error":
        panels |= {
            f"Unrepaired: {heading.lower()}": column.replace(score, f"{score}_unrepaired")
            for heading, column in panels.items()
        }
    digits = _digits(rows[score])
    has_zero = score == "precision_error"
    if has_zero:
        panels["Share of unrepaired matrices that are indefinite"] = "indefinite_unrepaired"
    notes = [f"{rows['reps'].max()} replications. The lowest value in each row is bold."]
    headings = ["d", "n", "J", *strategies]
    table = Table(name, title, [*headings, "Zero matrix"] if has_zero else headings, notes=notes)
    cells = [
        (key, group.set_index("strategy").reindex(strategies))
        for key, group in rows.groupby(["factors", "n", "assets"])
    ]
    for heading, column in panels.items():
        table.rows.append(heading)
        for key, group in cells:
            numbers = with_best(group[column].tolist(), lowest=True, digits=digits)
            for number, error in zip(numbers, group.get(f"{column}_se", ()), strict=False):
                number.error = error
            row: list[Cell] = [*(str(size or "-") for size in key), *numbers]
            if has_zero:
                zero = group["zero_matrix_error_median" if column.endswith("median") else "zero_matrix_error"].max()
                row.append("" if column.startswith("indefinite") else Number(zero, _PAPER_DIGITS))
            table.rows.append(row)
    return table
