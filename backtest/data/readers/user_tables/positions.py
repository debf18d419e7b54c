"""Positions, as typed or as a broker, a fund or an index exports them. Holdings and weights are read through this."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Floats, Ints, Names
from backtest.core.errors import DataError, first_few
from backtest.core.units import PERCENT_IN_ONE
from backtest.data.identifiers import match_identifiers
from backtest.data.readers.cells.dated_header import find_dated_table, with_headings_above
from backtest.data.readers.cells.header import Header, holds_text
from backtest.data.readers.cells.headings import is_summary
from backtest.data.readers.cells.names import identifier
from backtest.data.readers.detection.layout import ASSET, DATE
from backtest.data.readers.detection.wide_tables import value_columns
from backtest.data.readers.files.sheets import NoTableError, Sheet
from backtest.data.readers.user_tables import row_kinds
from backtest.data.readers.user_tables.amounts import (
    AMOUNT_ROLES,
    KINDS_OF_AMOUNT,
    WEIGHT,
    Amounts,
    needs_amounts,
    read_amounts,
)
from backtest.data.readers.user_tables.roles import (
    ASSET_HEADINGS,
    DATE_HEADINGS,
    Roles,
    find_header,
    holds_data,
    roles_in,
)
from backtest.data.readers.user_tables.row_kinds import CLASS, CLASS_HEADINGS
from backtest.data.readers.user_tables.table import FrameSheet, TieBreaks, UserTable, load_table
from backtest.data.store.rows import name_array

CASH = ""  # stands for cash among assets: no asset has an empty name
_PORTFOLIO = "portfolios, added up"
POSITION_ROLES: Roles = {
    DATE: DATE_HEADINGS,
    **AMOUNT_ROLES,
    ASSET: ASSET_HEADINGS,
    CLASS: CLASS_HEADINGS,
}
_PORTFOLIO_HEADINGS = {_PORTFOLIO: ("(account|portfolio|fund|strategy|model|index|benchmark)(name|id|number)?|top",)}
_DERIVATIVE = r"(?i)^(put|call|opt|fop|war)$|\b(options?|warrants?|puts?|calls?)\b"
_HIGHEST_FRACTION = 2.0  # of a total under a heading that says percent. Lower ones are fractions all the same.
_WHOLE_IN_PERCENT = (90.0, 110.0)  # totals that no fractions have
_SUM_TOLERANCE = 1e-4  # of an unlabelled total, relative


@dataclass
class Positions:
    """A table's entries, each (entries,). An asset may have several on one day.

    Attributes:
        days: day numbers, all ALWAYS if the table has no dates.
        assets: the store's identifiers, or CASH.
        amounts: money if `is_money`, and otherwise fractions. Shorts are negative.
        hint: a likely cause of a wrong total, as a sentence, if the table shows one.
    """

    source: str
    days: Ints
    assets: Names
    amounts: Floats
    is_money: bool
    hint: str = ""


def read_positions(sheet: Sheet, roles: Roles, known: Collection[str], tie_breaks: TieBreaks) -> Positions:
    """From a long table, or from a wide one with dates down and assets across."""
    header = find_header(sheet, roles, KINDS_OF_AMOUNT)
    if header is not None and _is_long(header, roles, known):
        return _long_positions(load_table(header, "positions", roles, tie_breaks), known)
    try:
        header, dates = find_dated_table(sheet, None)
    except NoTableError:
        raise needs_amounts(sheet.name, NoTableError) from None
    header = with_headings_above(header, dates[0])
    if not match_identifiers(map(identifier, header.cells), known):
        raise needs_amounts(sheet.name, NoTableError)
    return _wide_positions(load_table(header, "weights, with assets across", {}, tie_breaks), dates, known)


def _is_long(header: Header, roles: Roles, known: Collection[str]) -> bool:
    """W and VAL head amounts, and are tickers too. A wide table has several assets among its headings, and no text."""
    found = roles_in(header.cells, roles)
    rows = header.first_rows()
    has_text = any(holds_text(rows, at) for at in found.get(ASSET, ()))
    is_row_of_data = ASSET not in found and holds_data(header.cells)
    return has_text or not (is_row_of_data or len(match_identifiers(header.cells, known)) > 1)


def _long_positions(table: UserTable, known: Collection[str]) -> Positions:
    _choose_assets(table, known)
    table.set_notes_aside(known)
    table.keep(~row_kinds.total_rows(table, known))
    if not len(table):
        raise DataError(f"{table.name} has a header but no positions.")
    table.take_lone_dates()
    table.roles[DATE] = table.columns(DATE)[:1]
    assets = table.assets()
    is_cash = row_kinds.cash_rows(table, known)
    if not _names_no_cash(table):
        is_open = ~row_kinds.security_rows(table)
        row_kinds.refuse_doubtful_cash(table.name, assets[is_open], is_cash[is_open])
    amounts = read_amounts(table, is_cash)
    _refuse_derivatives(table, amounts.values)
    is_unnamed = (assets == "") & ~is_cash
    is_total = _is_unlabelled_total(table.name, amounts.values, is_unnamed)
    is_blank = np.isnan(amounts.values) & ~is_unnamed
    if is_blank.any():
        names = first_few(dict.fromkeys(assets[is_blank]), len(set(assets[is_blank])))
        raise DataError(f"{table.name} has no amount for {names}. Fill it in, or write 0.")
    kept = ~is_total & ~np.isnan(amounts.values)
    table.keep(kept)
    hint = _several_portfolios(table)
    table.log_roles()
    amounts.values = amounts.values[kept]
    return _matched(table.name, table.row_days(), np.where(is_cash, CASH, assets)[kept], amounts, known, hint)


def _choose_assets(table: UserTable, known: Collection[str]) -> None:
    """'Holding' and 'Position' may head the names themselves."""
    for role in KINDS_OF_AMOUNT:
        names = [at for at in table.columns(role) if role != WEIGHT and _names_assets(table, at, known)]
        table.roles[role] = [at for at in table.columns(role) if at not in names]
        table.roles[ASSET] = table.columns(ASSET) + names
    table.choose_assets(known)


def _names_assets(table: UserTable, column: int, known: Collection[str]) -> bool:
    return not table.holds_numbers(column) and bool(match_identifiers(table.distinct(column), known))


def _names_no_cash(table: UserTable) -> bool:
    """A pandas table or our own output has the store's identifiers, and calls no cash by them."""
    return isinstance(table.header.sheet, FrameSheet) or table.header.has("riskshare", "strategy")


def _refuse_derivatives(table: UserTable, values: Floats) -> None:
    """An option is often listed under its stock's ticker, and has another risk."""
    for at in table.columns(CLASS):
        rows = np.flatnonzero(table.fits(at, _DERIVATIVE) & (values != 0))
        if len(rows):
            raise DataError(
                f"{table.name}: {table.quoted(rows, at)} is an option or a warrant, which the store's returns do not "
                "describe. List its equivalent in the stock instead, or list it as 'cash'."
            )


def _is_unlabelled_total(source: str, values: Floats, is_unnamed: Flags) -> Flags:
    """(rows,) An amount without an identifier must be the sum of the others."""
    is_total = is_unnamed & (np.nan_to_num(values) != 0)
    if not np.allclose(values[is_total], np.nansum(values[~is_unnamed]), rtol=_SUM_TOLERANCE):
        raise DataError(f"{source} has an amount without an identifier. Add it, or remove the row if it is a total.")
    return is_unnamed


def _several_portfolios(table: UserTable) -> str:
    """Accounts and sleeves add up to one portfolio. Where the total then is wrong, this says why."""
    headed = roles_in(table.header.cells, _PORTFOLIO_HEADINGS).get(_PORTFOLIO, [])
    several = [at for at in headed if at in table.without_role() and len(table.distinct(at)) > 1]
    table.roles[_PORTFOLIO] = several
    if not several:
        return ""
    names = table.distinct(several[0])
    return f" The column '{table.label(several[0])}' has {first_few(names, len(names))}: keep the rows of one."


def _wide_positions(table: UserTable, dates: list[int], known: Collection[str]) -> Positions:
    table.roles[DATE] = dates
    table.set_notes_aside()
    table.keep(np.array([not is_summary(text) for text in table.texts(DATE)], bool))
    columns = np.array(value_columns(table.header, dates))
    names = name_array(identifier(table.header.cells[at]) for at in columns)
    is_total = row_kinds.total_names(names, known)
    columns = columns[~is_total]
    names = names[~is_total]
    is_cash = row_kinds.cash_names(names, known)
    if not _names_no_cash(table):
        row_kinds.refuse_doubtful_cash(table.name, names, is_cash)
    table.roles[WEIGHT] = columns.tolist()
    values = np.column_stack([table.numbers(at) for at in table.columns(WEIGHT)])
    _refuse_spreadsheet_errors(table)
    days = table.row_days()
    rows, places = np.nonzero(~np.isnan(values))
    if not len(rows):
        raise DataError(f"{table.name} has a header but no positions.")
    table.log_roles()
    assets = np.where(is_cash, CASH, names)[places]
    return _matched(table.name, days[rows], assets, Amounts(values[rows, places]), known, "")


def _refuse_spreadsheet_errors(table: UserTable) -> None:
    """An empty cell of a wide table is a weight of 0. A formula that failed is not."""
    for at in table.columns(WEIGHT):
        rows = np.flatnonzero(table.fits(at, "^#"))
        if len(rows):
            raise DataError(f"{table.name}: {table.quoted(rows, at)} is no weight. Correct it, or write 0.")


def _matched(source: str, days: Ints, names: Names, amounts: Amounts, known: Collection[str], hint: str) -> Positions:
    """Under the store's identifiers, and in fractions or money. What the store lacks is refused unless it is 0."""
    if not np.isfinite(amounts.values).all():
        wrong = sorted(set(names[~np.isfinite(amounts.values)]))
        raise DataError(f"{source}: each position needs a finite number, unlike {first_few(wrong, len(wrong))}.")
    codes, distinct = pd.factorize(names)
    matches = match_identifiers(distinct, known) | {CASH: CASH}
    is_matched = np.array([name in matches for name in distinct], bool)[codes]
    _refuse_strangers(source, list(dict.fromkeys(names[~is_matched & (amounts.values != 0)])))
    assets = name_array(matches.get(name, CASH) for name in distinct)[codes]
    values = amounts.values if amounts.is_money else _as_fractions(amounts, days)
    return Positions(source, days[is_matched], assets[is_matched], values[is_matched], amounts.is_money, hint)


def _refuse_strangers(source: str, strangers: Sequence[str]) -> None:
    if strangers:
        raise DataError(
            f"The store has no asset named {first_few(strangers, len(strangers))}, which {source} lists. Use the "
            "store's identifiers, import their returns with --append, or list what you will sell anyway as 'cash'."
        )


def _as_fractions(amounts: Amounts, days: Ints) -> Floats:
    totals = pd.Series(amounts.values).groupby(days).sum()
    typical = float(totals[totals != 0].median())
    lowest, highest = _WHOLE_IN_PERCENT
    is_percent = lowest <= typical <= highest or (amounts.says_percent and typical > _HIGHEST_FRACTION)
    return amounts.values / PERCENT_IN_ONE if is_percent else amounts.values
