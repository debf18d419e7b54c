"""A panel from pandas tables."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.months import days_of
from backtest.data import assemble
from backtest.data.factors import join_factors, monthly_table
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.panel import Panel
from backtest.data.rows import FLAG_DEFAULTS, Rows, from_wide, name_array


def panel_from_frames(
    returns: pd.DataFrame, mcap: pd.DataFrame | None, factors: pd.DataFrame | None, daily: pd.DataFrame | None
) -> Panel:
    options, record = ImportOptions(), Record()
    tables = []
    if factors is not None:
        names = [str(name) for name in factors.columns]
        tables.append(
            monthly_table("factors", names, _days(factors.index, "factors"), _values(factors, "factors"), record)
        )
    joined = join_factors(tables, record)
    series = assemble.to_months([_observe(returns, "returns")], options, record)
    if mcap is not None:
        assemble.attach_caps(series, _observe(mcap, "mcap"), options, record)
    if daily is not None:
        assemble.attach_daily(series, [_observe(daily, "daily")], options, record)
    assemble.finish_rows(series, joined, options, record, keeps_blanks=False)
    return assemble.to_panel(series, joined, record)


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
