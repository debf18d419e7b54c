"""Caps, daily returns and attributes, matched to the monthly rows asset by asset and date by date."""

import numpy as np
import pandas as pd

from backtest.core.errors import DataError, first_few
from backtest.core.months import day_name, month_name, month_of
from backtest.data.attributes import ALWAYS, Attributes, AttributeTable
from backtest.data.audit import values
from backtest.data.audit.agreement import drop_disagreements
from backtest.data.audit.cells import Audit
from backtest.data.identifiers import match_identifiers, matched
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.provenance import Record
from backtest.data.rows import Rows, codes_in, concatenate, distinct, look_up
from backtest.data.series import Series


def caps_for(monthly: Rows, files: list[Observed], is_update: bool, options: ImportOptions, record: Record) -> Rows:
    """Each month's last cap. None is carried into a later month."""
    audit = Audit(files[0].name, "daily", options, record)
    rows = concatenate([one.rows for one in files])
    rows.columns = {"mcap": rows["mcap"]}
    rows.keep(~np.isnan(rows["mcap"]))
    rows = matched(rows, monthly.names, audit.source, options, record, is_complete=not is_update)
    values.drop_impossible(rows, "mcap", audit)
    values.collapse_duplicates(rows, audit)
    rows.keep(~np.isnan(rows["mcap"]))
    rows.time = month_of(rows.time)
    rows.keep(np.append(np.diff(rows.keys()) != 0, True)[: len(rows)])
    caps = Rows(monthly.names, monthly.asset, monthly.time, {"mcap": look_up(monthly, rows, "mcap")})
    if np.isnan(caps["mcap"]).all():
        raise DataError(f"{audit.source} shares no asset and month with the returns. Check its dates.")
    return caps


def note_months_without_caps(monthly: Rows, record: Record) -> None:
    if "mcap" in monthly.columns:
        lacking = distinct(monthly.time[np.isnan(monthly["mcap"])])
        if len(lacking):
            lacking = np.setdiff1d(lacking, distinct(monthly.time[monthly["mcap"] > 0]))
        if len(lacking):
            record.note(f"No caps for {first_few(map(month_name, lacking), len(lacking), 4)}. --top cannot rank there.")


def checked_daily(
    monthly: Rows, source: str, is_crsp: bool, daily: Series, is_update: bool, options: ImportOptions, record: Record
) -> Rows:
    """The daily rows under the monthly rows' names."""
    if daily.frequency != "daily" or daily.fine is None:
        raise DataError(f"{daily.name} is {daily.frequency}, and --daily takes daily data.")
    matches = match_identifiers(daily.fine.names, monthly.names)
    fine = matched(daily.fine, monthly.names, daily.name, options, record, is_complete=not is_update)
    audit = Audit(daily.name, "daily", options, record)
    values.collapse_duplicates(fine, audit)
    for rows in (daily.monthly, daily.tail):
        rows.asset, rows.names = (
            codes_in(monthly.names, [matches.get(name) for name in rows.names])[rows.asset],
            monthly.names,
        )
        rows.keep(rows.asset >= 0)
        rows.sort()
    drop_disagreements(monthly, daily.monthly, fine, is_crsp and daily.is_crsp, source, audit)
    record.note(f"Attached {int(np.count_nonzero(~np.isnan(fine['ret']))):,} daily returns.")
    return fine


def note_early_ends(monthly: Rows, fine: Rows, record: Record) -> None:
    """Name daily histories that stop while the monthly ones go on."""
    traded = monthly.take(~np.isnan(monthly["ret"]) & ~monthly["delisted"])
    last_month = np.full(len(monthly.names), ALWAYS)
    last_month[traded.asset[traded.ends_asset()]] = traded.time[traded.ends_asset()]
    ends = fine.take(fine.ends_asset())
    early = np.flatnonzero(month_of(ends.time) < last_month[ends.asset])
    if len(early):
        cells = (f"{ends.names[ends.asset[at]]} {day_name(ends.time[at])}" for at in early)
        record.note(
            f"Daily returns end before the monthly ones: {first_few(cells, len(early))}. A run that needs later days will be refused."
        )


def attributes_for(
    monthly: Rows, tables: list[AttributeTable], is_update: bool, options: ImportOptions, record: Record
) -> Attributes:
    parts: dict[str, list[Rows]] = {}
    for table in tables:
        names, codes = np.unique(table.assets, return_inverse=True)
        rows = Rows(names, codes.astype("int32"), table.days.astype("int32"), dict(table.values))
        rows = matched(rows, monthly.names, table.source, options, record, is_complete=not is_update)
        for name, column in rows.columns.items():
            if column.dtype != object and np.isinf(column).any():
                raise DataError(
                    f"{table.source}: {name} is infinite for {rows.names[rows.asset[np.isinf(column).argmax()]]}. Correct it, or leave it empty."
                )
            if not pd.isna(column).all():
                parts.setdefault(name, []).append(Rows(rows.names, rows.asset, rows.time, {"value": column}))
    attributes = Attributes()
    for name, pieces in parts.items():
        if len({piece["value"].dtype for piece in pieces}) > 1:
            raise DataError(f"The attribute {name} is text in one file and numbers in another. Rename one column.")
        attributes.tables[name] = _one_per_date(
            concatenate(pieces), Audit(f"The attribute {name}", "daily", options, record)
        )
    return attributes


def _one_per_date(rows: Rows, audit: Audit) -> Rows:
    rows.sort()
    repeats = np.append(False, np.diff(rows.keys()) == 0)
    if repeats.any():
        grouped = pd.Series(rows["value"]).groupby(rows.keys())
        firsts = np.flatnonzero(~repeats)
        if len(conflicts := firsts[grouped.nunique().to_numpy() > 1]):
            cells = (
                rows.names[rows.asset[at]] + ("" if rows.time[at] == ALWAYS else f" {day_name(rows.time[at])}")
                for at in conflicts
            )
            values.settle_conflicts(first_few(cells, len(conflicts)), audit)
        chosen = grouped.last() if audit.options.duplicates == "last" else grouped.first()
        is_text = rows["value"].dtype == object
        rows = rows.take(firsts)
        rows.columns["value"] = chosen.to_numpy(object, na_value=None) if is_text else chosen.to_numpy()
    return rows
