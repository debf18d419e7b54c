"""Factors and the risk-free rate: French files, WRDS tables, FRED bills, or any wide table."""

import re

import numpy as np
import pandas as pd

from backtest.core.errors import DataError
from backtest.core.months import month_ends, month_of
from backtest.data.factors import FactorTable, canonical_name, monthly_table
from backtest.data.options import ImportOptions, Record
from backtest.data.readers import french
from backtest.data.readers.layout import find_dated_table
from backtest.data.readers.sheets import Sheet
from backtest.data.readers.tables import read_columns, value_columns

_BILLS = re.compile(r"(?i)[DW]?TB\d+(MS|WK|YR)?|D?GS[13]MO?|D?FF|FEDFUNDS")
_NOT_FACTORS = ("year", "month", "dateff")


def read_factor_sheet(sheet: Sheet, options: ImportOptions, record: Record) -> FactorTable:
    if french.is_french(sheet):
        block = french.read_blocks(sheet, options)[0]
        table = monthly_table(sheet.name, block.names, block.days, block.values / 100, record)
        table.layout, table.details = "French factors in percent", french.vintage(sheet)
        return table
    header, date = find_dated_table(sheet, options)
    columns = [at for at in value_columns(header, date) if header.cells[at].lower() not in _NOT_FACTORS]
    names = [header.cells[at] for at in columns]
    days, values, percent = read_columns(header, date, columns, options)
    if len(names) == 1 and _BILLS.fullmatch(names[0]):
        yearly = pd.Series(values[:, 0] * (100 if percent else 1)).groupby(month_of(days)).mean()
        rates = pd.DataFrame({"RF": yearly.to_numpy() / 1200}, month_ends(yearly.index.to_numpy() + 1))
        return FactorTable(sheet.name, f"FRED's {names[0]}, as RF = last month's mean / 1200", rates, is_bill=True)
    if header.has("usrec", "observationdate") and len(names) == 1 and canonical_name(names[0]) != "RF":
        raise DataError(f"{sheet.name}: FRED's {names[0]} is not a T-bill rate. Use TB3MS or DTB3.")

    values = np.where(np.isin(values, french.MISSING_CODES), np.nan, values)
    plain = np.array([at not in percent for at in columns])
    is_percent = _is_percent(names, values * np.where(plain, 1, np.nan), len(set(month_of(days))) < len(days) / 2)
    values[:, plain] /= 100 if is_percent else 1
    table = monthly_table(sheet.name, names, days, values, record)
    table.layout = f"factors in {'percent' if is_percent or percent else 'decimals'}"
    return table


def _is_percent(names: list[str], values: np.ndarray, is_daily: bool) -> bool:
    """A typical factor moves 0.02 a month, or 2 in percent. No bill has paid 0.03 a month in dollars."""
    is_rf = np.array([canonical_name(name) == "RF" for name in names])
    sizes = np.abs(values if is_rf.all() else values[:, ~is_rf])
    sizes = sizes[sizes > 0]
    limit = (0.002 if is_daily else 0.03) if is_rf.all() else (0.06 if is_daily else 0.2)
    return bool(len(sizes) and (sizes.max() if is_rf.all() else np.median(sizes)) > limit)
