"""A store's contents from pandas tables."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.factor_names import RISK_FREE, canonical_name
from backtest.core.time.months import days_of
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.audit.rates import Written, in_decimals
from backtest.data.fields import BAR_FIELDS
from backtest.data.importing.assemble import Inputs, assemble
from backtest.data.importing.factors import FactorTable, factor_table
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions, RateUnit
from backtest.data.store.attributes import ALWAYS, AttributeTable
from backtest.data.store.contents import Contents
from backtest.data.store.provenance import Record
from backtest.data.store.rows import FLAG_DEFAULTS, Rows, from_wide, look_up, name_array, with_names

_HIGHEST_TYPICAL_RF = 0.25  # a year
_OVERNIGHT = "overnight"  # the field that marks a table as one like `Panel.bars`


def contents_of_frames(
    returns: pd.DataFrame,
    options: ImportOptions,
    *,
    mcap: pd.DataFrame | None,
    factors: pd.DataFrame | list[pd.DataFrame] | None,
    daily: pd.DataFrame | None,
    bars: pd.DataFrame | Mapping[str, pd.DataFrame] | None,
    attributes: pd.DataFrame | None,
) -> Contents:
    """`Panel.from_frames` describes the tables."""
    record = Record()
    with record.refusing_faults():
        tables = [factors] if isinstance(factors, pd.DataFrame) else factors or []
        inputs = Inputs(
            main=[_observe(returns, "returns", "ret")],
            factors=[_factors(table, options, record) for table in tables if not table.empty],
            daily=[] if daily is None else [_observe(daily, "daily", "ret")],
            caps=[] if mcap is None else [_observe(mcap, "mcap", "mcap")],
            attributes=[] if attributes is None else [_attributes(attributes)],
        )
        if bars is not None:
            _attach_bars((inputs.daily or inputs.main)[0].rows, bars)
        contents = assemble(inputs, options, record)
    if bars is not None and contents.finest != "daily":
        raise DataError("bars go with daily returns. Pass those as returns, or as daily.")
    return replace(contents, provenance=record.provenance)


def _observe(table: pd.DataFrame, name: str, column: str) -> Observed:
    if not {"date", "asset"} <= set(table.columns):
        table = table.set_index("date") if "date" in table.columns else table
        return Observed(name, from_wide(list(table.columns), _days(table.index, name), {column: _values(table, name)}))
    if column not in table or table["asset"].isna().any():
        raise DataError(f"A long {name} table needs date, asset and {column}, and an asset in every row.")
    codes, labels = pd.factorize(table["asset"])
    names, order = np.unique(name_array(labels), return_inverse=True)
    columns = {one: _values(table[[one]], name)[:, 0].copy() for one in ("ret", "mcap", column) if one in table}
    if column == "ret":
        columns |= {field: _bar_values(table[heading]) for field, heading in _bar_headings(table.columns).items()}
    for flag, default in FLAG_DEFAULTS.items():
        if flag in table:
            columns[flag] = table[flag].astype("boolean").fillna(default).to_numpy(bool, copy=True)
    return Observed(name, Rows(names, order.astype("int32")[codes], _days(pd.Index(table["date"]), name), columns))


def _bar_headings(headings: Iterable[Any]) -> dict[str, Any]:
    """The heading of each field of bars, among those that there are."""
    by_spelling = {re.sub(r"[\W_]", "", str(heading).lower()): heading for heading in headings}
    found = {}
    for name, field in BAR_FIELDS.items():
        spellings = [spelling for spelling in field.headings if spelling in by_spelling]
        if spellings:
            found[name] = by_spelling[spellings[0]]
    return found


def _bar_values(column: pd.Series) -> Floats:
    return pd.to_numeric(column, errors="coerce").to_numpy("float32", na_value=np.nan, copy=True)


def _attach_bars(rows: Rows, bars: pd.DataFrame | Mapping[str, pd.DataFrame]) -> None:
    """Give each row of returns the bar of its asset and date."""
    if isinstance(bars, pd.DataFrame):
        labels = list(bars.columns.unique(0))
        is_long = bars.columns.nlevels == 1 and {"date", "asset"} <= set(bars.columns)
        is_readable = is_long or bars.columns.nlevels == 2
    else:
        labels = list(bars)
        is_long = False
        is_readable = True
    headings = _usable_headings(labels)
    if not is_readable or not headings:
        raise DataError(
            "bars needs close, with open, high, low or volume on its scale: a table of dates by assets for each, "
            "or one long table with date and asset."
        )
    for name, heading in headings.items():
        if is_long:
            assert isinstance(bars, pd.DataFrame)
            table = bars[["date", "asset"]].assign(**{name: _bar_values(bars[heading])})
        else:
            table = pd.DataFrame(bars[heading])
        quoted = with_names(_observe(table, "bars", name).rows, rows.names)
        quoted.sort()
        rows.columns[name] = look_up(rows, quoted, name).astype("float32")
    if all(np.isnan(rows[name]).all() for name in headings):
        raise DataError("bars shares no asset and date with the returns. Give both the same identifiers and dates.")
    if _OVERNIGHT in headings:
        _to_quotes(rows)


def _usable_headings(labels: list[Any]) -> dict[str, Any]:
    """By field. Prices need a close, unless they are ratios to it, as in `Panel.bars`. Money traded needs none."""
    headings = _bar_headings(labels)
    if "close" in headings:
        return headings
    if _OVERNIGHT in labels:
        return headings | {_OVERNIGHT: _OVERNIGHT}
    return headings if headings.keys() == {"traded"} else {}


def _to_quotes(rows: Rows) -> None:
    """From the fields of `Panel.bars` to prices on a scale where every close is 1."""
    if "low" in rows.columns and (rows["low"] > 0).any():
        raise DataError("Beside overnight, high and low must be over the close, less 1. For prices, add the close.")
    for name in rows.columns.keys() & {"high", "low"}:
        rows.columns[name] += 1
    overnight = rows.columns.pop(_OVERNIGHT)
    with np.errstate(divide="ignore", invalid="ignore"):  # after a total loss; the audit reads that bar as missing
        rows.columns["open"] = (1 + overnight) / (1 + rows["ret"])
    rows.columns["close"] = np.ones(len(rows), "float32")


def _factors(table: pd.DataFrame, options: ImportOptions, record: Record) -> FactorTable:
    """Tables are in decimals by contract, so a unit is questioned only where that cannot be so."""
    table = table.set_index("date") if "date" in table.columns else table
    names = [str(name) for name in table.columns]
    values = _values(table, "factors")
    written = Written("factors", names, _days(table.index, "factors"), values, np.zeros(len(names), bool))
    rates = values[:, [canonical_name(name) == RISK_FREE for name in names]]
    rates = rates[~np.isnan(rates)] * PERIODS_A_YEAR[written.frequency]
    is_plausible = not len(rates) or np.median(rates) <= _HIGHEST_TYPICAL_RF
    assumed: RateUnit | None = "decimal" if is_plausible else None
    options = replace(options, factor_unit="decimal", rf_unit=options.rf_unit or assumed)
    return factor_table(in_decimals(written, options, record))


def _attributes(table: pd.DataFrame) -> AttributeTable:
    if "asset" not in table.columns:
        table = (table if "asset" in table.index.names else table.rename_axis("asset")).reset_index()
    days = _days(pd.Index(table["date"]), "attributes") if "date" in table.columns else np.full(len(table), ALWAYS)
    values = {}
    for name, column in table.drop(columns=["asset", "date"], errors="ignore").infer_objects().items():
        if pd.api.types.is_numeric_dtype(column):
            values[str(name)] = column.to_numpy(float, na_value=np.nan)
        else:
            values[str(name)] = column.astype("str").to_numpy(object, na_value=None)
    return AttributeTable("attributes", name_array(table["asset"]), days, values)


def _days(dates: pd.Index, name: str) -> Ints:
    if isinstance(dates, pd.PeriodIndex):
        dates = dates.to_timestamp(how="end")
    try:
        if pd.api.types.is_numeric_dtype(dates):
            raise TypeError("they are numbers")
        stamps = dates if isinstance(dates, pd.DatetimeIndex) else pd.to_datetime(dates, format="ISO8601")
        if stamps.hasnans:
            raise ValueError("some are missing")
    except (ValueError, TypeError) as error:
        raise DataError(f"The dates of {name} must be timestamps, periods or ISO text: {error}") from error
    return days_of(stamps.tz_localize(None))


def _values(table: pd.DataFrame, name: str) -> Floats:
    try:
        return table.to_numpy(float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise DataError(f"{name} holds something other than numbers: {error}") from error
