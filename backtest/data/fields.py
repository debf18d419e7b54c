"""What a row can hold. Reading, compounding, saving, updating and export all follow this table."""

from dataclasses import dataclass, replace
from typing import Literal

Compounding = Literal["product", "any", "all", "last", "last positive"]
Table = Literal["monthly", "fine", "bars"]


@dataclass(frozen=True)
class Field:
    """One value for each asset and date.

    Attributes:
        plural: what a message calls several of them.
        dtype: the NumPy type in which a reader hands it over.
        headings: how files head its column, in lower case and without punctuation.
        compounding: how a month's value follows from its days'. None if a month has none.
        scales_with_prices: it is quoted like the close, so it is saved as its ratio to the close, less 1.
        default: a flag's value where the source is silent.
        saved_in: the store's tables that keep it. 'fine' is that of days or weeks.
        is_bar: it describes a period's trading. A bad one is read as missing, and never refuses a file.
    """

    name: str
    plural: str
    dtype: str
    headings: tuple[str, ...] = ()
    compounding: Compounding | None = None
    scales_with_prices: bool = False
    default: bool | None = None
    saved_in: tuple[Table, ...] = ()
    is_bar: bool = False


def _flag(name: str, plural: str, compounding: Compounding, *saved_in: Table, default: bool = False) -> Field:
    return Field(name, plural, "bool", compounding=compounding, default=default, saved_in=saved_in)


def _bar(name: str, plural: str, headings: str, *, is_saved: bool = True) -> Field:
    return Field(name, plural, "float32", tuple(headings.split()), saved_in=("bars",) if is_saved else (), is_bar=True)


def _price(name: str, plural: str, headings: str) -> Field:
    return replace(_bar(name, plural, headings), scales_with_prices=True)


_TABLE = (
    Field("ret", "returns", "float64", compounding="product", saved_in=("monthly", "fine")),
    Field("price", "prices", "float64"),  # the price that returns are made from
    Field("mcap", "caps", "float64", compounding="last positive", saved_in=("monthly",)),
    _flag("member", "memberships", "last", "monthly", "fine", default=True),
    _flag("eligible", "filters", "last", "monthly", default=True),
    _flag("delisted", "delistings", "any", "monthly", "fine"),
    _flag("spans_gap", "returns across gaps", "any", "monthly", "fine"),
    _flag("untraded", "periods without a trade", "all", "monthly", "fine"),
    _flag("padding", "repeated last values", "all", "monthly", "fine"),  # known only with hindsight: no run may read it
    _flag("dead", "last moves of dead assets", "any", "monthly", "fine"),  # likewise. Tables show it as a delisting
    _flag("priced", "prices", "any"),  # the period has a price, though perhaps no return
    _flag("stored", "stored rows", "last"),  # in an update, a row that an earlier import audited
    Field("unpaid", "unpaid delistings", "bool", compounding="any"),  # CRSP's return lacks the payoff
    Field("exchange", "exchanges", "int8", compounding="last positive"),
    _price("open", "opens", "open openprice opening otwarcie eroffnung ouverture apertura 开盘 开盘价 始値 시가"),
    _price("high", "highs", "high highprice najwyzszy hoch plushaut maximo massimo 最高 最高价 高値 고가"),
    _price("low", "lows", "low lowprice najnizszy tief plusbas minimo 最低 最低价 安値 저가"),
    _bar("close", "closes", "close", is_saved=False),  # on the scale of the open, the high and the low
    _bar("volume", "volumes", "volume vol sharestraded wolumen volumen 成交量 出来高 거래량", is_saved=False),  # shares
    _bar("traded", "amounts traded", "traded valuetraded tradedvalue dollarvolume 成交额"),  # money
)

FIELDS = {one.name: one for one in _TABLE}
BAR_FIELDS = {one.name: one for one in _TABLE if one.is_bar}


def saved_in(table: Table) -> tuple[str, ...]:
    """The names of the fields that one of a store's tables keeps, in the order of its columns."""
    return tuple(one.name for one in _TABLE if table in one.saved_in)
