"""A panel from pandas tables."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.months import days_of
from backtest.data import assemble
from backtest.data.attributes import ALWAYS, Attributes
from backtest.data.contents import Contents
from backtest.data.factors import join_factors, join_fine_factors, monthly_table
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.rows import FLAG_DEFAULTS, Rows, codes_in, from_wide, name_array


def contents_of_frames(
    returns: pd.DataFrame,
    *,
    mcap: pd.DataFrame | None,
    factors: pd.DataFrame | list[pd.DataFrame] | None,
    daily: pd.DataFrame | None,
    attributes: pd.DataFrame | None,
) -> Contents:
    options, record = ImportOptions(), Record()
    tables = []
    for one in [factors] if isinstance(factors, pd.DataFrame) else factors or []:
        names = [str(name) for name in one.columns]
        tables.append(monthly_table("factors", names, _days(one.index, "factors"), _values(one, "factors"), record))
    joined = join_factors(tables, record)
    series = assemble.to_months([_observe(returns, "returns")], options, record)
    if mcap is not None:
        assemble.attach_caps(series, _observe(mcap, "mcap"), options, record)
    if daily is not None:
        assemble.attach_daily(series, [_observe(daily, "daily")], options, record)
    assemble.finish_rows(series, joined, options, record, keeps_blanks=False)
    contents = assemble.to_contents(series, joined, join_fine_factors(tables, record), record)
    if attributes is not None:
        table = attributes if "asset" in attributes else attributes.rename_axis("asset").reset_index()
        codes = codes_in(contents.monthly.names, name_array(table["asset"]))
        days = _days(pd.Index(table["date"]), "attributes") if "date" in table else np.full_like(codes, ALWAYS)
        contents.attributes = Attributes()
        for name in table.columns.drop(["asset", "date"], errors="ignore"):
            is_number = pd.api.types.is_numeric_dtype(table[name])
            values = table[name].to_numpy(float) if is_number else table[name].to_numpy(object, na_value=None)
            rows = Rows(contents.monthly.names, codes, days, {"value": values}).take(codes >= 0)
            rows.sort()
            contents.attributes.tables[str(name)] = rows
    return contents


def _observe(table: pd.DataFrame, name: str) -> Observed:
    if not {"date", "asset"} <= set(table.columns):
        table = table.set_index("date") if "date" in table.columns else table
        return Observed(
            name,
            "a wide table",
            from_wide(list(table.columns), _days(table.index, name), _values(table, name)),
        )
    numbers = [column for column in ("ret", "mcap") if column in table]
    if ("mcap" if name == "mcap" else "ret") not in numbers or table["asset"].isna().any():
        raise DataError(
            f"A long {name} table needs date, asset and {'mcap' if name == 'mcap' else 'ret'}, "
            f"and an asset in every row."
        )
    codes, labels = pd.factorize(table["asset"])
    names, order = np.unique(name_array(labels), return_inverse=True)
    columns = {column: _values(table[[column]], name)[:, 0].copy() for column in numbers}
    for flag, default in FLAG_DEFAULTS.items():
        if flag in table:
            columns[flag] = table[flag].astype("boolean").fillna(default).to_numpy(bool, copy=True)
    return Observed(
        name,
        "a long table",
        Rows(names, order.astype("int32")[codes], _days(pd.Index(table["date"]), name), columns),
    )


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
