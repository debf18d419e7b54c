"""Factor tables: one spelling per name, one row per month, and several files joined."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.months import day_name, month_ends, month_name, month_of
from backtest.data import trading_days
from backtest.data.options import Record

FACTOR_NAMES = {
    "mktrf": "Mkt-RF", "smb": "SMB", "hml": "HML", "rmw": "RMW", "cma": "CMA", "mom": "Mom", "umd": "Mom",
    "rf": "RF", "riskfree": "RF", "riskfreerate": "RF",
}  # fmt: skip
_HIGHEST_RF = 0.2


@dataclass
class FactorTable:
    name: str
    layout: str
    values: pd.DataFrame
    is_bill: bool = False
    from_daily: bool = False
    fine: pd.DataFrame | None = None
    details: dict[str, str] = field(default_factory=dict)


def canonical_name(name: str) -> str:
    return FACTOR_NAMES.get(re.sub(r"[\W_]", "", name.lower()), name.strip())


def monthly_table(source: str, names: list[str], days: Ints, values: Floats, record: Record) -> FactorTable:
    """Validate decimal factor returns, and compound daily ones."""
    table = pd.DataFrame(values, index=days, columns=[canonical_name(name) for name in names]).sort_index()
    if table.columns.has_duplicates:
        raise DataError(f"{source} has two columns for {table.columns[table.columns.duplicated()][0]}.")
    limits = np.where(table.columns == "RF", _HIGHEST_RF, 5)
    for row, column in np.argwhere((table.to_numpy() <= -1) | (table.to_numpy() > limits))[:1]:
        raise DataError(
            f"{source}: {table.columns[column]} is {table.iat[row, column]:g} on {day_name(table.index[row])}, "
            "which is no return in decimals. Give every column as a return per period, in one unit."
        )
    is_daily = trading_days.frequency_of(np.diff(np.unique(days))) != "monthly"
    dates = table.index.to_numpy()
    grouped = table.groupby(dates if is_daily else month_of(dates))
    if len(grouped) < len(table) and (conflicts := (grouped.nunique() > 1).any(axis=1)).any():
        when = (day_name if is_daily else month_name)(int(conflicts.idxmax()))
        raise DataError(f"{source} has conflicting duplicate rows for {when}. Remove one.")
    table, fine = grouped.first(), None
    if is_daily:
        fine = table.copy().set_axis(table.index.to_numpy().astype("datetime64[D]").astype("datetime64[us]"))
        table = _compounded(table)
        record.note(f"{source}: compounded daily factors to months. The monthly file is more exact.")
    table.index = pd.DatetimeIndex(month_ends(table.index.to_numpy()), name="date")
    return FactorTable(source, "factors", table, from_daily=is_daily, fine=fine)


def _compounded(daily: pd.DataFrame) -> pd.DataFrame:
    days, has_market = daily.index.to_numpy(), {"Mkt-RF", "RF"} <= set(daily.columns)
    if has_market:
        daily["Mkt-RF"] += daily["RF"]
    months = month_of(days)
    monthly = ((1 + daily).groupby(months).prod() - 1).mask(daily.isna().groupby(months).any())
    if has_market:
        monthly["Mkt-RF"] -= monthly["RF"]
    return monthly.iloc[0 if trading_days.starts_month(days) else 1 : None if trading_days.ends_month(days) else -1]


def join_fine_factors(tables: list[FactorTable], record: Record) -> pd.DataFrame:
    return join_factors([FactorTable(one.name, one.layout, one.fine) for one in tables if one.fine is not None], record)


def join_factors(tables: list[FactorTable], record: Record) -> pd.DataFrame:
    """Where files share a column, a T-bill file wins, then monthly files, then the first given."""
    joined: dict[str, pd.Series] = {}
    for table in sorted(tables, key=lambda table: (not table.is_bill, table.from_daily)):
        for name, column in table.values.items():
            first = joined.setdefault(str(name), column)
            if first is column:
                continue
            if (first - column).abs().max() > 1e-9:
                record.note(f"{name} in {table.name} differs from that of another file, which is used.")
            else:
                joined[str(name)] = first.combine_first(column)
    if not joined:
        return pd.DataFrame(index=pd.DatetimeIndex([], name="date", dtype="datetime64[us]"))
    return pd.DataFrame(joined).sort_index().dropna(how="all").rename_axis("date")
