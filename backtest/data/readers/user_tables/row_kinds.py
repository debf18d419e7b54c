"""Tell the rows of cash and of totals from those of assets."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Names
from backtest.core.errors import DataError
from backtest.data.identifiers import match_identifiers
from backtest.data.readers.user_tables.table import UserTable

CLASS = "kind of security"
CLASS_HEADINGS = ("(asset|security|sec|instrument|investment|holding)?(class|type)|putcall|callput|optiontype",)

_STARTS_OR_ENDS_WITH_CASH = r"(?i)^([\W_]*cash([\W_].*)?|(?!total).*[\W_]cash([\W_]balance)?\W*)$"
_MAJOR_CURRENCY = "^(USD|EUR|GBP|JPY|CHF|CAD|AUD|HKD)$"  # other codes, such as NOK, are more often tickers
_ALSO_A_TICKER = "(?i)^(cash|usd)$"
_CASH_CLASS = r"(?i)^(cash|money market|currency$)"
_SECURITY_CLASS = r"(?i)equit|stock|share|etf|fund|futur"
_TOTAL_OF = "equit|stock|long|short|holding|position|portfolio|assets|net|value|market|invest|securit|fund|account"
_TOTAL = rf"(?i)^((grand|net|sub)?[ -]?totals?( ({_TOTAL_OF}).*)?|.* (sub-?)?totals?|sum|net assets):?$"
_NO_NAME = "^-*$"


def total_names(names: Names, known: Collection[str]) -> Flags:
    """(names,) Total or Sum, unless the store has such an asset."""
    return _unless_known(names, _fit(names, _TOTAL), known)


def cash_names(names: Names, known: Collection[str]) -> Flags:
    """(names,) Cash or a currency, unless the store has such an asset."""
    return _unless_known(names, _reads_as_cash(names), known)


def total_rows(table: UserTable, known: Collection[str]) -> Flags:
    """(rows,) The word may stand in the column of assets or, where that is empty, in any other."""
    return total_names(table.assets(), known) | _labelled_elsewhere(table, _TOTAL)


def cash_rows(table: UserTable, known: Collection[str]) -> Flags:
    """(rows,) A row is cash by its name, or by its class."""
    assets = table.assets()
    is_cash = cash_names(assets, known) | _labelled_elsewhere(table, _STARTS_OR_ENDS_WITH_CASH)
    for at in table.columns(CLASS):
        is_of_cash_class = table.fits(at, _CASH_CLASS)
        others = assets[is_of_cash_class & ~_reads_as_cash(assets)]
        if not match_identifiers(set(others), known):  # a broker's Type may say that stocks are in a cash account
            is_cash |= is_of_cash_class
    return is_cash


def security_rows(table: UserTable) -> Flags:
    """(rows,) whether a row's class says that it is no cash."""
    is_security = np.zeros(len(table), bool)
    for at in table.columns(CLASS):
        is_security |= table.fits(at, _SECURITY_CLASS)
    return is_security


def refuse_doubtful_cash(source: str, names: Names, is_cash: Flags) -> None:
    """CASH and USD are tickers too. Such a name is the asset only where the table has its cash elsewhere."""
    is_doubtful = _fit(names, _ALSO_A_TICKER) & ~is_cash
    if is_doubtful.any() and not is_cash.any():
        name = names[is_doubtful.argmax()]
        raise DataError(
            f"{source}: '{name}' could be cash, or the store's asset of that name. If it is cash, call it "
            "'cash balance'. If it is the asset, add a 'cash balance' of 0."
        )


def _reads_as_cash(names: Names) -> Flags:
    return _fit(names, _STARTS_OR_ENDS_WITH_CASH) | _fit(names, _MAJOR_CURRENCY)


def _unless_known(names: Names, is_label: Flags, known: Collection[str]) -> Flags:
    """A plain word is an asset only in the store's own spelling: 'Cash' is not the stock CASH."""
    matches = match_identifiers(set(names[is_label]), known)
    assets = [name for name, match in matches.items() if name == match or not name.strip("$_- ").isalpha()]
    return is_label & ~pd.Index(names, dtype=object).isin(assets)


def _labelled_elsewhere(table: UserTable, pattern: str) -> Flags:
    """(rows,) without an identifier, and with the pattern in another cell."""
    is_unnamed = _fit(table.assets(), _NO_NAME)
    is_labelled = np.zeros(len(table), bool)
    for texts in table.cells.values():
        is_labelled[is_unnamed] |= _fit(texts.filter(is_unnamed).to_numpy(), pattern)
    return is_labelled


def _fit(names: Names, pattern: str) -> Flags:
    codes, distinct = pd.factorize(names)
    return np.array([bool(re.match(pattern, name)) for name in distinct], bool)[codes]
