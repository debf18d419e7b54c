"""Rows as pandas tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from backtest.core.time.calendar import timestamps
from backtest.core.time.months import month_ends
from backtest.data.store.files import to_arrow
from backtest.data.store.rows import Rows, distinct


def long_table(rows: Rows, columns: Iterable[str], *, is_monthly: bool) -> pd.DataFrame:
    """date, asset and the `columns`, with a row for each of the rows. Months are dated at their ends."""
    table = to_arrow(rows, is_monthly, columns).drop_columns("date").to_pandas()
    table.insert(0, "date", month_ends(rows.time) if is_monthly else timestamps(rows.time))
    table["asset"] = table["asset"].astype("str")
    if "member" in table:
        table["member"] = table["member"].astype("boolean")
    return table


def wide_table(rows: Rows, column: str) -> pd.DataFrame:
    """One column of rows by day, as dates by assets, with NaN where there is no row."""
    days = distinct(rows.time)
    values = np.full((len(days), len(rows.names)), np.nan, rows[column].dtype)
    values[days.searchsorted(rows.time), rows.asset] = rows[column]
    dates = pd.DatetimeIndex(timestamps(days), name="date")
    return pd.DataFrame(values, dates, pd.Index(rows.names, dtype="str", name="asset"))
