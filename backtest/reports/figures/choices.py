"""What strategies chose at each trade: the shares of a mix's members, and whatever an estimator recorded."""

import math

import numpy as np
import pandas as pd

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.figures.subplots import Line, Subplot, drawn_days

MOST_RECORDED = 12  # subplots in one figure


def members_of(lineup: Lineup) -> list[str]:
    """Of every `best`, `mix` and `auto` that is shown."""
    return list(dict.fromkeys(member for one in lineup.strategies for member in one.members))


def share_subplots(lineup: Lineup, top: int | None, most_points: int) -> list[Subplot]:
    """One for each strategy that has members. Its lines are labelled by member.

    A point is the first return earned with those shares, which hold until the next point.
    """
    last_row = int(np.flatnonzero(lineup.whole.inside)[-1])
    subplots = []
    for label, table in _tables(lineup, top, most_points).items():
        members = lineup.entrants[label].members
        if members:
            rows = table.index.union([last_row])  # the last shares hold to the end
            days = drawn_days(lineup)[rows]
            shares = table.reindex(columns=list(members)).fillna(0).reindex(rows, method="ffill")
            lines = [Line(member, days, shares[member].to_numpy()) for member in members]
            subplots.append(Subplot(lines, "Share", title=lineup.name(label), is_stacked=True))
    return subplots


def recorded_subplots(lineup: Lineup, top: int | None, most_points: int) -> list[Subplot]:
    """One for each name that an estimator gave to `window.record`."""
    lines: dict[str, list[Line]] = {}
    for label, table in _tables(lineup, top, most_points).items():
        if lineup.entrants[label].members:
            continue
        days = drawn_days(lineup)[table.index]
        for name in table:
            is_text = "=" in name  # saved as a 1 under 'name=value', on the dates that it was chosen
            values = table[name].fillna(0) if is_text else table[name]
            lines.setdefault(name, []).append(Line(label, days, values.to_numpy()))
    return [Subplot(own, "Recorded value", title=name) for name, own in lines.items()][:MOST_RECORDED]


def _tables(lineup: Lineup, top: int | None, most_points: int) -> dict[str, pd.DataFrame]:
    """By label: a column for each name, and a row for each return that follows a trade, thinned to fit."""
    tables = {}
    for label in lineup.entrants:
        rows = lineup.details.choices.get((top, label))
        if rows is not None:
            by_trade = rows.pivot(index=["row", "date"], columns="name", values="value")
            table = by_trade[~by_trade.index.get_level_values("row").duplicated()].droplevel("date")
            tables[label] = table.iloc[:: math.ceil(len(table) / most_points)]
    return tables
