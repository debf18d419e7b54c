"""How much of each position a table gives, after its units, currencies and sides."""

import re
from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import DataError, first_few
from backtest.data.readers.cells.currencies import CURRENCY, CURRENCY_CODES, CURRENCY_HEADINGS, currencies_among
from backtest.data.readers.cells.numbers import MISSING
from backtest.data.readers.detection.layout import ASSET
from backtest.data.readers.user_tables.roles import key_of, rank_of
from backtest.data.readers.user_tables.table import UserTable

WEIGHT = "weight"
MONEY = "money"
SHARE = "share of the total"
COUNT = "quantity"
PRICE = "price"
VAGUE = "amount"
SIDE = "side"
_MULTIPLIER = "multiplier"
_EXCHANGE_RATE = "exchange rate"

_CODES = CURRENCY_CODES.lower()
_SCALES = {"000s?|k|thousands?": 1e3, "mm?|mn|millions?": 1e6, "bn|billions?": 1e9}
_SCALE = f"(in)?({'|'.join(_SCALES)})?"
_VALUE = "(current|market|mkt|position|total|net|fair)*(value|val|dollars|mv|exposure)(marketvalue)?"
_ONE_CURRENCY = f"(in)?(base|reporting|fund|account|{_CODES})(currency|ccy)?"
WEIGHT_WORDS = "(weight|weights|weighting|wt|wgt|allocation)"
WEIGHT_UNIT = "(in)?(pct|bps?)?"
AMOUNT_ROLES = {
    WEIGHT: (f"(pct)?(current|portfolio|fund|net)?{WEIGHT_WORDS}{WEIGHT_UNIT}", f"(w|held){WEIGHT_UNIT}"),
    MONEY: (
        f"{_ONE_CURRENCY}{_VALUE}{_SCALE}|{_VALUE}{_SCALE}{_ONE_CURRENCY}{_SCALE}",
        f"{_VALUE}{_SCALE}",
        f"local{_VALUE}|{_VALUE}(in)?local(currency|ccy)?",
    ),
    SHARE: ("(pct)?(of)(the)?(account|portfolio|fund|nav|netassets|assets|total|index)|pct(nav|netassets|assets)?",),
    COUNT: ("(numberof|noof)?(shares|quantity|qty|units|contracts)(held)?", "positions?"),
    PRICE: ("(last|current|market|close|closing)price|last", "price|close"),
    VAGUE: ("amount", "holdings?"),
    SIDE: ("side|longshort|longorshort|ls|direction|positionside",),
    CURRENCY: CURRENCY_HEADINGS,
    _EXCHANGE_RATE: ("(fx|exchange)rate(tobase)?|fx",),
    _MULTIPLIER: ("(contract|price)?(multiplier|mult)|contractsize|pointvalue",),
}
KINDS_OF_AMOUNT = (WEIGHT, MONEY, SHARE, COUNT, VAGUE)

_LONG = r"(?i)^(long|l|\+?1(\.0+)?|\+)\.?$"
_SHORT = r"(?i)^(short|s|sh|-1(\.0+)?|short sale|sold short|sell short)\.?$"
_MAY_HOLD_SIDES = "(position|holding)?(type|s)?"  # headings that name sides only if their cells do
_LENGTHS_OF_TIME = ".*(term|period|duration|maturity|horizon|name|description|interest).*"  # long or short in no side
_CURRENCY_IN_CELL = f"({CURRENCY_CODES}|[A-Z]{{0,2}}[$€£¥])"
_BASIS_POINTS = 1e4
_MOST_WORDS_IN_A_TITLE = 5


@dataclass
class Amounts:
    """(rows,) `values`, negative for shorts. A cell with a percent sign is a fraction already."""

    values: Floats
    is_money: bool = False
    says_percent: bool = False


def read_amounts(table: UserTable, is_cash: Flags) -> Amounts:
    """The best amounts that the table has. The columns that were not needed lose their roles."""
    _find_sides(table)
    for role in KINDS_OF_AMOUNT:  # 'Holding' and 'Position' may head names
        table.roles[role] = [at for at in table.columns(role) if role in (WEIGHT, MONEY) or table.holds_numbers(at)]
    used = _roles_of_amount(table)
    currencies = _currencies(table, used, is_cash) if _is_money(table, used[0]) else []
    if len(currencies) > 1:
        if not table.columns(SHARE):
            raise DataError(
                f"{table.name} has amounts in several currencies ({first_few(currencies, len(currencies))}), which "
                "cannot be added. Give a column 'weight', or put all values in one currency and head them with it, "
                "as in 'value (USD)'."
            )
        used = [SHARE]
    values = np.prod([_numbers(table, role, is_cash) for role in used], axis=0)
    values = _signed(table, values, is_cash)
    is_money = _is_money(table, used[0])
    needed = {*used, SIDE, CURRENCY} if is_money else {*used, SIDE}
    if (values < 0).any():
        needed.add(COUNT)  # it may have given the signs
    for role in AMOUNT_ROLES:
        table.roles[role] = table.columns(role)[:1] if role in needed else []
    column = table.only(used[0])
    key = key_of(table.label(column))
    if is_money:
        return Amounts(values * _scale(key) if used == [MONEY] else values, is_money=True)
    if re.search("bps?$", key):
        return Amounts(values / _BASIS_POINTS)
    return Amounts(values, says_percent="pct" in key and not table.fits(column, "%").any())


def _roles_of_amount(table: UserTable) -> list[str]:
    """The roles whose product is the amount."""
    for role in (WEIGHT, MONEY, SHARE):
        if table.columns(role):
            _refuse_twins(table, role)
            return [role]
    if table.columns(COUNT) and table.columns(PRICE):
        return [COUNT, PRICE, _MULTIPLIER] if table.columns(_MULTIPLIER) else [COUNT, PRICE]
    if table.columns(VAGUE) and not table.columns(PRICE):
        return [VAGUE]
    raise needs_amounts(table.name)


def needs_amounts(name: str, kind: type[DataError] = DataError) -> DataError:
    """The error for a table without amounts."""
    return kind(
        f"{name} needs a header with a column 'asset', and a column 'weight' or 'value' in money. "
        "Numbers of shares need a column 'price'."
    )


def _refuse_twins(table: UserTable, role: str) -> None:
    best, *others = table.columns(role)
    for other in others:
        is_twin = key_of(table.label(other)) == key_of(table.label(best))
        if is_twin and not table.cells[other].equals(table.cells[best]):
            raise DataError(f"{table.name} has two columns named '{table.label(best)}'. Remove one.")


def _is_money(table: UserTable, role: str) -> bool:
    column = table.only(role)
    if role == VAGUE:
        return key_of(table.label(column)) == "amount" and not table.fits(column, "%").any()
    return role == COUNT or (role == MONEY and not table.fits(column, "%").any())


def _scale(key: str) -> float:
    units = re.sub(f"{_VALUE}|{_ONE_CURRENCY}", "", key).removeprefix("in")
    return next((scale for pattern, scale in _SCALES.items() if re.fullmatch(pattern, units)), 1.0)


def _currencies(table: UserTable, used: list[str], is_cash: Flags) -> list[str]:
    """Those that the amounts are in, as far as headings, a column of them, signs in cells or exchange rates show."""
    column = table.only(PRICE if PRICE in used else used[0])
    in_cells = table.cells[column].str.extract(_CURRENCY_IN_CELL).drop_nulls().unique(maintain_order=True).to_list()
    table.cells[column] = table.cells[column].str.replace(_CURRENCY_IN_CELL, "").str.strip_chars()
    says_one_currency = used == [MONEY] and rank_of(table.label(column), AMOUNT_ROLES[MONEY]) == 0
    if len(in_cells) > 1 or says_one_currency:
        return in_cells
    if table.columns(CURRENCY):
        return currencies_among(table.distinct(table.only(CURRENCY)))
    if table.columns(_EXCHANGE_RATE):
        rates = table.numbers(table.only(_EXCHANGE_RATE))
        return [f"at a rate of {rate:g}" for rate in np.unique(rates[~np.isnan(rates)])]
    of_cash = table.texts(ASSET).filter(is_cash).str.extract(f"({CURRENCY_CODES})")
    return of_cash.drop_nulls().unique(maintain_order=True).to_list()


def _numbers(table: UserTable, role: str, is_cash: Flags) -> Floats:
    values = table.numbers(table.only(role))
    is_blank = np.isnan(values)
    if role == _MULTIPLIER:
        values[is_blank] = 1.0
    if role == PRICE:
        values[is_blank & is_cash] = 1.0
    return values


def _find_sides(table: UserTable) -> None:
    """Long and short may stand under another heading. Shorts that are marked in any other way are refused."""
    for at in [*table.without_role(), *table.columns(COUNT, VAGUE)]:
        key = key_of(table.label(at))
        if re.fullmatch(_LENGTHS_OF_TIME, key):
            continue
        has_sides = table.fits(at, r"(?i)^(short|short sale|sold short|sell short)$").any()
        if has_sides and re.fullmatch(_MAY_HOLD_SIDES, key) and SIDE not in table.roles:
            table.roles[SIDE] = [at]
        elif (has_sides or "short" in key) and SIDE not in table.roles:
            raise DataError(
                f"{table.name}: the column '{table.label(at)}' seems to mark short positions. Head it 'side', with "
                "long or short in each row. If it means something else, remove it."
            )


def _signed(table: UserTable, values: Floats, is_cash: Flags) -> Floats:
    """A short is negative, whether its side, its quantity or its own sign says so."""
    is_short = values < 0
    if table.columns(COUNT):
        is_short |= table.parsed(table.only(COUNT)).values.to_numpy() < 0
    side = table.column(SIDE)
    if side is None:
        _refuse_short_sections(table, is_short)
        return np.where(is_short, -np.abs(values), values)
    says_long = table.fits(side, _LONG)
    says_short = table.fits(side, _SHORT)
    is_unclear = ~(says_long | says_short | table.fits(side, MISSING) | is_cash) & (values != 0)
    if is_unclear.any():
        cells = table.quoted(np.flatnonzero(is_unclear), side)
        raise DataError(f"{table.name}: {cells} is neither long nor short. Write one of those.")
    contradicts = says_long & is_short & ~is_cash
    if contradicts.any():
        cells = table.quoted(np.flatnonzero(contradicts), side)
        raise DataError(f"{table.name}: {cells} stands beside a negative amount. Correct one of them.")
    return np.where(says_short | is_short, -np.abs(values), values)


def _refuse_short_sections(table: UserTable, is_short: Flags) -> None:
    """A statement may list its shorts as positive amounts, under a title."""
    for line, text in table.notes.items():
        is_title = len(text.split()) <= _MOST_WORDS_IN_A_TITLE and re.search(r"(?i)\bshorts?\b(?!.term)", text)
        is_below = table.line_numbers > line
        if is_title and is_below.any() and not is_short[is_below.argmax()]:
            raise DataError(
                f"{table.name}, line {line}: the amounts under '{text}' are positive. Make shorts negative, or add a "
                "column 'side' with long or short in each row."
            )
