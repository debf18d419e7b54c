"""Tell the rows of cash and of totals from those of assets."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Names
from backtest.core.errors import DataError
from backtest.data.identifiers import match_identifiers
from backtest.data.readers.cells.currencies import CURRENCY_CODES
from backtest.data.readers.cells.numbers import MISSING
from backtest.data.readers.user_tables.table import UserTable

CLASS = "kind of security"
CLASS_HEADINGS = ("(asset|security|sec|instrument|investment|holding)?(class|type)|putcall|callput|optiontype",)

_CASH = rf"^([\W_]*(?i:cash)([\W_].*)?|.*[\W_](?i:cash)([\W_](?i:balance))?\W*|{CURRENCY_CODES})$"
_CASH_CLASS = r"(?i)^(cash|money market|currency$)"
_TOTAL = r"(?i)^(((account|grand|portfolio|fund|net|sub)[ -]?)?totals?( .*)?|.* (sub-?)?totals?|sum|net assets):?$"


def total_names(names: Names, known: Collection[str]) -> Flags:
    """(names,) Total or Sum, unless the store has an asset of just that spelling."""
    return _fit(names, _TOTAL) & ~_among(names, known)


def cash_names(names: Names, known: Collection[str]) -> Flags:
    """(names,) Cash, or a currency, unless the store has an asset of just that spelling."""
    return _fit(names, _CASH) & ~_among(names, known)


def total_rows(table: UserTable, known: Collection[str]) -> Flags:
    """(rows,) The word may stand in the column of assets or, where that is empty, in any other."""
    return total_names(table.assets(), known) | _labelled_elsewhere(table, _TOTAL)


def cash_rows(table: UserTable, known: Collection[str]) -> Flags:
    """(rows,) A row is cash by its name, or by its class if the store has no such asset."""
    assets = table.assets()
    is_cash = cash_names(assets, known) | _labelled_elsewhere(table, _CASH)
    if table.columns(CLASS):
        is_of_cash_class = np.logical_or.reduce([table.fits(at, _CASH_CLASS) for at in table.columns(CLASS)])
        is_asset = _among(assets, match_identifiers(set(assets), known))
        is_cash |= is_of_cash_class & (_fit(assets, _CASH) | ~is_asset)
    return is_cash


def refuse_doubtful_cash(source: str, names: Names, is_cash: Flags) -> None:
    """CASH and USD are tickers too. Such a name is the asset only where the table has its cash elsewhere."""
    is_doubtful = _fit(names, _CASH) & ~is_cash
    if is_doubtful.any() and not is_cash.any():
        name = names[is_doubtful.argmax()]
        raise DataError(
            f"{source}: '{name}' could be cash, or the store's asset of that name. If it is cash, call it "
            "'cash balance'. If it is the asset, add a 'cash balance' of 0."
        )


def _labelled_elsewhere(table: UserTable, pattern: str) -> Flags:
    is_unnamed = _fit(table.assets(), MISSING) & (table.assets() != "NA")
    if not is_unnamed.any():
        return is_unnamed
    return is_unnamed & np.logical_or.reduce([table.fits(at, pattern) for at in table.cells if _may_label(table, at)])


def _may_label(table: UserTable, column: int) -> bool:
    """A column of currencies has a code in every row."""
    return not table.fits(column, f"^({CURRENCY_CODES})$").all()


def _fit(names: Names, pattern: str) -> Flags:
    codes, distinct = pd.factorize(names)
    return np.array([bool(re.match(pattern, name)) for name in distinct], bool)[codes]


def _among(names: Names, others: Collection[str]) -> Flags:
    return np.array(pd.Index(names, dtype=object).isin(list(others)))
