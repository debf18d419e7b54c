"""The answer of `risk` as tables that fit on one screen."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from backtest.api.risk.analysis import LEVELS
from backtest.api.risk.coverage import COMPLETED
from backtest.api.risk.history import REST
from backtest.core.errors import counted, first_few
from backtest.core.time.spans import PERIOD_NAMES
from backtest.reports.tables.cells import Cell, Number, Table

_ROWS_ON_SCREEN = 4  # of each source of risk, before the others are summed
_ATTRIBUTES_ON_SCREEN = 1
_LONGEST_NAME = 26  # characters, of an asset or a group
_NAMES_IN_A_NOTE = 4
_FEW_LOSSES = 5  # beyond a value at risk
_LEAST_CASH = 5e-4  # less is the rounding of weights


class Breakdown(NamedTuple):
    """One way to split the risk, with the largest shares first.

    Attributes:
        weights: by row, `weight` and perhaps `active_weight`. For factors these are exposures.
        shares, active_shares: by row, a column for each strategy.
    """

    title: str
    weights: pd.DataFrame
    shares: pd.DataFrame
    active_shares: pd.DataFrame | None


def sources_of(table: pd.DataFrame, most_rows: int, most_attributes: int) -> Iterator[Breakdown]:
    """By asset, by the attributes that have the fewest groups but several, and by factor."""
    models = table.attrs["models"]
    by_asset = {str(label): rows.set_index("asset") for label, rows in table.groupby("strategy", sort=False)}
    yield _source("asset", by_asset, most_rows)
    counts = {name: len(groups) for name, groups in table.attrs["groups"].items() if len(groups) > 1}
    attributes = sorted(counts, key=counts.__getitem__)
    for name in attributes[:most_attributes]:
        yield _source(name, {label: pd.DataFrame(one["groups"][name]).T for label, one in models.items()}, most_rows)
    if table.attrs["factors"]:
        factors = pd.DataFrame(table.attrs["factors"]).T
        factors = factors.rename(columns={"exposure": "weight", "active_exposure": "active_weight"})
        yield _source("factor", dict.fromkeys(models, factors), most_rows)


def _source(title: str, by_model: dict[str, pd.DataFrame], most_rows: int) -> Breakdown:
    first = next(iter(by_model.values()))
    has_benchmark = "active_weight" in first
    sizes = first[["risk_share", "active_risk_share"] if has_benchmark else ["risk_share"]].abs().max(axis=1)
    is_by_factor = title == "factor" and REST in sizes.index
    order = (sizes.drop(REST) if is_by_factor else sizes).sort_values(ascending=False, kind="stable").index
    shown = order if len(order) <= most_rows + 1 else order[:most_rows]
    others = order[len(shown) :]

    def brief(rows: pd.DataFrame, adds_up: bool = True) -> pd.DataFrame:
        parts = [rows.loc[shown]]
        if len(others):
            summed = rows.loc[others].sum(min_count=1) * (1 if adds_up else float("nan"))
            parts.append(summed.to_frame(f"({len(others):,} others)").T)
        if is_by_factor:
            parts.append(rows.loc[[REST]])
        return pd.concat(parts)

    def shares(column: str) -> pd.DataFrame:
        return brief(pd.DataFrame({label: rows[column] for label, rows in by_model.items()}))

    weights = brief(first[["weight", "active_weight"] if has_benchmark else ["weight"]], adds_up=not is_by_factor)
    return Breakdown(title, weights, shares("risk_share"), shares("active_risk_share") if has_benchmark else None)


def short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def title_of(table: pd.DataFrame) -> str:
    held = table.loc[table["weight"] != 0, "asset"].nunique()
    return f"Risk of {counted(held, 'holding')} at {table['date'].iloc[0]:%Y-%m-%d}"


def summary_table(table: pd.DataFrame) -> Table:
    """The totals, with a column for each strategy."""
    attrs = table.attrs
    models = attrs["models"]
    found = Table("summary", title_of(table), ["", *models])

    def add(heading: str, key: str, scale: float = 100) -> None:
        if key in attrs:
            found.rows.append([heading, *(Number(scale * one[key], 2) for one in models.values())])

    add("Predicted SD, % a year", "predicted_sd")
    add("Tracking error, % a year", "tracking_error")
    if "tracking_error" in attrs:
        add("Beta to the benchmark", "beta", scale=1)
    add(f"Past beta to {attrs['market']}", "market_beta", scale=1)
    period = PERIOD_NAMES[attrs["frequency"]]
    for level in LEVELS:
        add(f"{level}% value at risk, % in a {period}", f"value_at_risk_{level}")
        add(f"{level}% expected shortfall, % in a {period}", f"expected_shortfall_{level}")
    return found


def brief_summary_table(table: pd.DataFrame) -> Table:
    """The totals, with a line for each strategy."""
    attrs = table.attrs
    annual = {"predicted_sd": "Predicted SD", "tracking_error": "Tracking error"}
    betas = {"market_beta": f"{attrs['market']}, past"}
    if "tracking_error" in attrs:
        betas = {"beta": "Benchmark"} | betas
    else:
        del annual["tracking_error"]
    tails: dict[str, str] = {}
    for level in LEVELS:
        tails |= {f"value_at_risk_{level}": f"VaR {level}", f"expected_shortfall_{level}": f"ES {level}"}
    columns = annual | betas | tails
    found = Table("summary", title_of(table), ["", *columns.values()])
    loss = f"Loss in a {PERIOD_NAMES[attrs['frequency']]}, %"
    found.groups = [("", 1), ("% a year", len(annual)), ("Beta to", len(betas)), (loss, len(tails))]
    for label, one in attrs["models"].items():
        found.rows.append([label, *(Number(one[key] * (1 if key in betas else 100), 2) for key in columns)])
    return found


def sources_table(table: pd.DataFrame) -> Table:
    labels = list(table.attrs["models"])
    found = Table("sources", "Where the risk comes from, in percent", ["", "Weight", *labels])
    found.groups = [("", 2), ("Share of variance", len(labels))]
    if "tracking_error" in table.attrs:
        found.header += ["Active", *labels]
        found.groups += [("", 1), ("Share of active variance", len(labels))]
    sources = list(sources_of(table, _ROWS_ON_SCREEN, _ATTRIBUTES_ON_SCREEN))
    headings = [short(f"By {source.title}") for source in sources]
    width = max(map(len, headings))
    for heading, source in zip(headings, sources, strict=True):
        parts = [source.weights["weight"], source.shares]
        if source.active_shares is not None:
            parts += [source.weights["active_weight"], source.active_shares]
        for at, (name, row) in enumerate(pd.concat(parts, axis=1).iterrows()):
            margin = ("" if at else heading).ljust(width)
            found.rows.append([f"{margin}  {short(str(name))}", *(Number(100 * value, 1) for value in row)])
    return found


def dates_of(crisis: Mapping[str, Any]) -> str:
    return f"{crisis['first']} to {crisis['last']}" + ("" if crisis["is_whole"] else " (part)")


def crises_table(table: pd.DataFrame) -> Table:
    columns = {"Return": "return", "Drawdown": "drawdown"}
    if "tracking_error" in table.attrs:
        columns |= {"Benchmark's return": "benchmark_return", "Its drawdown": "benchmark_drawdown"}
    columns["Unlisted"] = "estimated"
    found = Table("crises", "The same holdings in past crises, peak to trough, in percent", ["", *columns])
    for title, crisis in table.attrs["crises"].items():
        numbers: list[Cell] = [Number(100 * crisis[key], 1) for key in columns.values()]
        found.rows.append([f"{title}, {dates_of(crisis)}", *numbers])
    return found


def notes_of(table: pd.DataFrame) -> list[str]:
    attrs = table.attrs
    period = PERIOD_NAMES[attrs["frequency"]]
    periods = counted(attrs["periods"], period)
    assets = counted(attrs["universe"], "asset")
    notes = [f"Estimated on {periods} of {assets}."]
    if abs(attrs["cash"]) > _LEAST_CASH:
        notes.append(f"Cash is {attrs['cash']:.1%}.")
    if pd.isna(attrs[f"value_at_risk_{LEVELS[-1]}"]):
        notes.append("A dash means that the window is too short for that level.")
    elif attrs["periods"] * (100 - LEVELS[-1]) / 100 < _FEW_LOSSES:
        notes.append(f"The {LEVELS[-1]}% figures rest on very few {period}s, and are rough.")
    for why, rows in table[table["note"] != ""].groupby("note", sort=False):
        names = rows["asset"].unique()
        how = "Missing history is completed" if why == COMPLETED else f"Covered by beta and own variance, as each {why}"
        notes.append(f"{how}: {first_few(names, len(names), _NAMES_IN_A_NOTE)}.")
    if any(crisis["estimated"] for crisis in attrs["crises"].values()):
        notes.append("Unlisted is the share of the holdings that had no price yet; they move with their beta.")
    if not attrs["crises"]:
        notes.append("The data reaches no named crisis by this date.")
    repairs = [f"{label} by {one['repair']:.0%}" for label, one in attrs["models"].items() if one["repair"]]
    if repairs:
        notes.append(f"Repaired {', '.join(repairs)}.")
    if "caveat" in table:
        notes.append(f"The data is {table['caveat'].iloc[0]}.")
    return notes


def screen_of(table: pd.DataFrame) -> list[Table]:
    tables = [one for one in (brief_summary_table(table), sources_table(table), crises_table(table)) if one.rows]
    terms = ["VaR: value at risk. ES: expected shortfall."]
    if table.attrs["factors"]:
        terms.append("A factor's weight is the exposure over the window.")
    tables[-1].notes.append(" ".join(terms + notes_of(table)))
    return tables
