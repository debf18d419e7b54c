"""Detect tables with one column for each asset."""

import re

import polars as pl

from backtest.core.arrays import Floats
from backtest.core.errors import DataError
from backtest.core.factor_names import factors_among
from backtest.data.observed import Meaning
from backtest.data.options import ImportOptions
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import REMARK_NAMES, ROW_NUMBER_NAMES, simplified
from backtest.data.readers.cells.names import identifier
from backtest.data.readers.cells.numbers import numbers_in
from backtest.data.readers.detection.choice import as_told
from backtest.data.readers.detection.labels import splits_of
from backtest.data.readers.detection.layout import CAP, DATE, FACTOR, VALUE, AssetColumns, Layout
from backtest.data.readers.files.sheets import Grid, cell

_PARTS_OF_DATES = ("year", "month", "dateff")


def value_columns(header: Header, dates: list[int]) -> list[int]:
    """Every column beside the date, except empty ones, remarks and a saved row index."""
    rows = header.first_rows(dates[0])
    date = dates[0]
    for at, name in enumerate(header.cells):
        if not name and at > date and any(cell(row, at) for row in rows):
            raise DataError(f"{header.sheet.name}: column {at + 1} has values but no heading. Name it or remove it.")
    columns = [
        at
        for at, name in enumerate(header.cells)
        if name
        and at not in dates
        and simplified(name) not in REMARK_NAMES
        and name.lower() not in _PARTS_OF_DATES
        and not (at < date and simplified(name) in ROW_NUMBER_NAMES)
    ]
    if not columns:
        raise DataError(f"{header.sheet.name} has dates but no column of values.")
    return columns


def detect_wide(header: Header, dates: list[int], options: ImportOptions, wants_caps: bool) -> Layout:
    """One column for each asset. Factors among them are set apart, and so is a stray field such as Volume."""
    columns = value_columns(header, dates)
    rows = header.first_rows(dates[0])
    names = [header.cells[at] for at in columns]
    factors = [columns[at] for at in factors_among(names, lambda at: _first_numbers(header, rows, columns[at]))]
    assets = [at for at in columns if at not in factors and not _is_stray_field(header.cells[at], names)]
    if not assets or (factors and header.has("dateff")):
        raise DataError(f"{header.sheet.name} holds factors or fields, not assets. Pass factors through --factors.")
    series = [
        AssetColumns(identifier(header.cells[at]), dates[0], at, at if wants_caps else None) for at in assets + factors
    ]
    roles = {DATE: dates, CAP if wants_caps else VALUE: assets, FACTOR: factors}
    return Layout(header, "a wide table", roles, as_told(Meaning(), options), series=series)


def _first_numbers(header: Header, rows: Grid, column: int) -> Floats:
    cells = pl.Series([cell(row, column) for row in rows], dtype=pl.String)
    return numbers_in(cells, [header.cells[column]] * len(cells), header.sheet, "point")


def _is_stray_field(heading: str, names: list[str]) -> bool:
    """Such as Volume, or KO Volume beside KO. Open, High and Low may be tickers or portfolios."""
    if re.fullmatch(r"(?i)volume|turnover|market.?cap|mcap|dividends|vwap", heading):
        return True
    return any(
        headings.words_of(field) & {"another field", "event"} and asset in names
        for asset, field in splits_of(heading, is_suffix=True)
    )
