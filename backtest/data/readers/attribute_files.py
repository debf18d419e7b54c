"""Attributes: a column of assets, an optional date from which each row is known, and any others."""

import re

import numpy as np
import pandas as pd
import polars as pl

from backtest.core.errors import DataError
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.dates import NO_DATE, parse_dates
from backtest.data.readers.cells.header import header_with
from backtest.data.readers.cells.headings import ASSET_NAMES, DATE_NAMES, simplified
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.cells.numbers import LIKE_A_NUMBER, MISSING, numbers_in
from backtest.data.readers.detection.layout import ASSET, DATE, Layout
from backtest.data.readers.files.sheets import NoTableError, Sheet
from backtest.data.store.attributes import ALWAYS, AttributeTable
from backtest.data.store.rows import name_array

_ATTRIBUTES = "attributes"
_DATES = (*DATE_NAMES, "asof", "asofdate", "effectivedate", "knownfrom", "validfrom", "from", "startdate")
_GROUPS = re.compile(r"(sector|industry|group|country|region|exchange|class|^sic|^siccd|gics|naics|icb)(code|id)?$")


def detect_attributes(sheet: Sheet, _: ImportOptions) -> Layout:
    header = header_with(sheet, ASSET_NAMES)
    if header is not None:
        asset = header.find(ASSET_NAMES) or 0
        date = header.find(_DATES)
        columns = [at for at, name in enumerate(header.cells) if name and at not in (asset, date)]
        if columns:
            roles = {DATE: [] if date is None else [date], ASSET: [asset], _ATTRIBUTES: columns}
            return Layout(header, "undated attributes" if date is None else "attributes by date", roles)
    raise NoTableError(f"{sheet.name} needs a column 'asset', optionally 'date', and a column for each attribute.")


def read_attributes(layout: Layout, options: ImportOptions) -> AttributeTable:
    columns = [layout.only(ASSET), *layout.columns(DATE), *layout.columns(_ATTRIBUTES)]
    cells = dict(zip(columns, layout.header.texts(columns), strict=True))
    is_filled = np.any([(texts != "").to_numpy() for at, texts in cells.items() if at != columns[0]], axis=0)
    cells = {at: texts.filter(is_filled) for at, texts in cells.items()}
    assets = cells[columns[0]]
    if (assets == "").any():
        raise DataError(f"{layout.name} has a row without an identifier. Add it, or remove the row.")
    codes, labels = pd.factorize(assets.to_numpy())
    days = np.full(len(assets), ALWAYS, "int32")
    if layout.columns(DATE):
        at, texts = pd.factorize(cells[layout.only(DATE)].to_numpy())
        parsed = parse_dates(list(texts), options.date_order, layout.name, bool(layout.header.sheet.separator))
        if wrong := [text for text in texts[parsed == NO_DATE] if text]:
            raise DataError(f"{layout.name}: '{wrong[0]}' is not a date. Write dates as YYYY-MM-DD.")
        days = np.where(parsed == NO_DATE, ALWAYS, parsed)[at]
    values = {
        layout.label(at): _values(cells[at], assets, layout.label(at), layout, options)
        for at in layout.columns(_ATTRIBUTES)
    }
    if len(values) < len(layout.columns(_ATTRIBUTES)):
        raise DataError(f"{layout.name} has two columns of one name. Rename one.")
    return AttributeTable(
        layout.name, name_array(identifiers(list(labels), layout.label(columns[0])))[codes], days, values
    )


def _values(texts: pl.Series, assets: pl.Series, name: str, layout: Layout, options: ImportOptions) -> np.ndarray:
    """Numbers where most cells are, except for the codes of a classification."""
    is_missing = texts.str.contains(MISSING)
    if re.search("country|region", simplified(name)):
        is_missing &= texts != "NA"  # Namibia, or North America
    present = texts.filter(~is_missing)
    is_code = _GROUPS.search(simplified(name)) and present.str.contains(r"^\d+(\.0)?$").all()
    if 2 * present.str.contains(LIKE_A_NUMBER).sum() > len(present) and not is_code:
        return numbers_in(texts, f"the {name} of " + assets, layout.header.sheet, options.decimal)
    labels = texts.str.strip_suffix(".0") if is_code else texts.str.normalize("NFKC").str.replace_all(r"\s+", " ")
    # One group must not become two through letter case.
    labels = (
        labels.to_frame("label").select(pl.col("label").first().over(pl.col("label").str.to_lowercase())).to_series()
    )
    return np.where(is_missing.to_numpy(), None, labels.to_numpy())  # type: ignore[call-overload]
