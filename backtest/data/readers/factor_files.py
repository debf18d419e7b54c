"""Factors and the risk-free rate: French files, WRDS tables, FRED bills, or any wide or long table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.core.factor_names import MARKET, RISK_FREE, canonical_name
from backtest.core.time.months import month_ends, month_of
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.core.units import PERCENT_IN_ONE
from backtest.data.audit.rates import Written, in_decimals
from backtest.data.importing.factors import FactorTable, factor_table, table_of_rows
from backtest.data.options import ImportOptions
from backtest.data.readers import french
from backtest.data.readers.cells.dated_header import find_dated_table, with_headings_above
from backtest.data.readers.cells.header import holds_text
from backtest.data.readers.cells.vendors import NO_VENDOR, Vendor
from backtest.data.readers.detection.choice import choose_value
from backtest.data.readers.detection.layout import ASSET, DATE, FACTOR, VALUE, Layout
from backtest.data.readers.detection.wide_tables import value_columns
from backtest.data.readers.files.sheets import Sheet
from backtest.data.readers.tables import read_columns, read_table
from backtest.data.store.provenance import Record

_BILLS = re.compile(r"(?i)[DW]?TB\d+(MS|WK|YR)?|D?GS[13]MO?|D?FF|FEDFUNDS")
_FACTOR_HEADINGS = ("name", "factor", "factorname", "characteristic", "signalname")
_FRED = Vendor("FRED")
_WRDS = Vendor("WRDS")
_YEARLY_RATE = f"{RISK_FREE}, as last month's mean / 1200"
_LONG_TABLE = "a long table of factors"
_NEVER_A_RATE = (MARKET, "SMB", "HML", "Mom")


def detect_factors(sheet: Sheet, options: ImportOptions) -> Layout:
    if french.is_french(sheet):
        header = french.find_blocks(sheet)[0].header
        roles = {DATE: [0], FACTOR: list(range(1, len(header.cells)))}
        return Layout(header, "factors in percent", roles, vendor=french.FRENCH, details=french.vintage(sheet))
    header, dates = find_dated_table(sheet, None)
    header = with_headings_above(header, dates[0])
    columns = value_columns(header, dates)
    rows = header.first_rows(dates[0])
    numeric = [at for at in columns if not holds_text(rows, at)]
    name = header.find(_FACTOR_HEADINGS)
    if name is not None and name not in numeric:
        value, meaning = choose_value(sheet.name, {at: header.cells[at] for at in numeric}, rows, NO_VENDOR, options)
        return Layout(header, _LONG_TABLE, {DATE: dates, ASSET: [name], VALUE: [value]}, meaning)
    if not numeric:
        raise DataError(f"{sheet.name} has dates but no column of numbers.")
    lone = header.cells[numeric[0]] if len(numeric) == 1 else ""
    if _BILLS.fullmatch(lone):
        return Layout(header, "a T-bill rate", {DATE: dates, _YEARLY_RATE: numeric}, vendor=_FRED)
    if lone and options.rf_unit and canonical_name(lone) not in _NEVER_A_RATE:
        return Layout(header, "a risk-free rate", {DATE: dates, FACTOR: numeric}, labels={numeric[0]: RISK_FREE})
    if lone and header.has("usrec", "observationdate") and canonical_name(lone) != RISK_FREE:
        raise DataError(f"{sheet.name}: FRED's {lone} is not a T-bill rate. Use TB3MS or DTB3.")
    vendor = _WRDS if header.has("dateff") else NO_VENDOR
    return Layout(header, "factors", {DATE: dates, FACTOR: numeric}, vendor=vendor)


def read_factors(layout: Layout, options: ImportOptions, record: Record) -> FactorTable:
    """Each period's factor returns and risk-free rate, in decimals."""
    if layout.shape == _LONG_TABLE:
        observed = read_table(layout, options, record)
        written = table_of_rows(layout.name, observed.rows)
        written.is_signed[:] = observed.is_decimal
        return factor_table(in_decimals(written, options, record))
    columns = layout.columns(_YEARLY_RATE) or layout.columns(FACTOR)
    names = [layout.label(at) for at in columns]
    if layout.vendor is french.FRENCH:
        days, values = french.read_block(layout.header, options)
        return factor_table(Written(layout.name, names, days, values / PERCENT_IN_ONE))
    days, values, signed = read_columns(layout.header, layout.only(DATE), columns, options)
    if layout.vendor is _FRED:
        return _bill_returns(layout.name, days, values[:, 0] * (PERCENT_IN_ONE if signed else 1))
    if layout.vendor is _WRDS:
        options = replace(options, factor_unit="decimal", rf_unit="decimal")
    written = Written(layout.name, names, days, values, np.isin(columns, list(signed)))
    return factor_table(in_decimals(written, options, record))


def _bill_returns(name: str, days: Ints, yields: Floats) -> FactorTable:
    """A month earns a twelfth of the mean yield of the month before. `yields` are in percent a year."""
    means = pd.Series(yields).groupby(month_of(days)).mean()
    rates = means.to_numpy() / (PERCENT_IN_ONE * PERIODS_A_YEAR["monthly"])
    following_months = means.index.to_numpy() + 1
    return FactorTable(name, pd.DataFrame({RISK_FREE: rates}, month_ends(following_months)), is_bill=True)
