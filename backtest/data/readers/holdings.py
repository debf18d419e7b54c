"""A user's current holdings, as typed or as a broker exports them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from backtest.core.errors import DataError, first_few
from backtest.data.readers.cells.header import Header, header_with
from backtest.data.readers.cells.headings import ASSET_NAMES, simplified
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.cells.numbers import numbers_in
from backtest.data.readers.files.opening import first_sheet

_ASSETS = ("asset", "ticker", "symbol", *ASSET_NAMES)
_WEIGHT = re.compile(r"(current|portfolio)?(weights?|w|held|allocation)(pct|percent|in)?")
_MONEY = re.compile(r"(current|market|mkt|position|total)*(value|val|dollars|mv)(in)?(usd|eur|gbp)?(marketvalue)?")
_SHARE_OF_TOTAL = re.compile(r"(pct|percent)?of(the)?(account|portfolio|assets|total)|pct|percent")
_COUNT = re.compile(r"positions?|shares|quantity|qty|units")
_PRICE = re.compile(r"(last|current|market|close)?price|last")
_VAGUE = re.compile(r"holdings?|amount")
_TOTAL = r"(?i)^((account|grand|portfolio|sub) ?)?totals?:?$"
_HIGHEST_FRACTION = 2.0
_WHOLE_IN_PERCENT = (98.0, 102.0)


def read_holdings(path: Path) -> tuple[pd.Series, float | None]:
    """Weights by identifier, and the portfolio's value if the file gives money. An asset's lots are added up."""
    with first_sheet(path) as sheet:
        header = header_with(sheet, _ASSETS)
        columns, is_money = _amount_columns(header) if header else ([], False)
        if header is None or not columns:
            raise DataError(
                f"{path.name} needs a column 'asset', and a column 'weight' or 'value' in money. "
                "Numbers of shares need a column 'price'."
            )
        asset = header.find(_ASSETS) or 0
        names, *cells = header.texts([asset, *columns])
    is_note = (cells[0] == "") & names.str.contains(r":|(\s.*){3}")
    listed = ~is_note & ~names.str.contains(_TOTAL)
    names = names.filter(listed).str.replace(r"(?i)^cash\b.*", "cash")
    amounts = np.prod([numbers_in(one.filter(listed), names, sheet) for one in cells], axis=0)
    if (names == "").any():
        raise DataError(f"{path.name} has an amount without an identifier. Add it, or remove the row if it is a total.")
    if len(empty := names.filter(np.isnan(amounts))):
        raise DataError(f"{path.name} has no amount for {first_few(empty, len(empty))}. Fill it in, or write 0.")
    held = pd.Series(amounts, identifiers(names.to_list(), header.cells[asset])).groupby(level=0, sort=False).sum()
    total = float(held.sum())
    if is_money:
        if not total > 0:
            raise DataError(f"The values in {path.name} must add up to more than zero.")
        return held / total, total
    says_percent = re.search(r"(?i)%|pct|percent", header.cells[columns[0]]) and total > _HIGHEST_FRACTION
    return held / 100 if says_percent or _WHOLE_IN_PERCENT[0] <= total <= _WHOLE_IN_PERCENT[1] else held, None


def _amount_columns(header: Header) -> tuple[list[int], bool]:
    """The columns whose product is the holding, and whether that is money."""

    def find(pattern: re.Pattern[str]) -> list[int]:
        return [at for at, name in enumerate(header.cells) if pattern.fullmatch(simplified(name))][:1]

    for pattern, is_money in ((_WEIGHT, False), (_MONEY, True), (_SHARE_OF_TOTAL, False)):
        if find(pattern):
            return find(pattern), is_money
    if find(_COUNT) and find(_PRICE):
        return find(_COUNT) + find(_PRICE), True
    return ([], False) if find(_PRICE) else (find(_VAGUE), header.has("amount"))
