"""What is known about each vendor's files. A vendor adds to the headings that are understood."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from backtest.data.observed import Meaning
from backtest.data.readers.cells.headings import meaning_of, simplified

_RETURNS = Meaning("returns", is_adjusted=True)
_WITH_DIVIDENDS = Meaning("prices", is_adjusted=True)
_SPLITS_ONLY = Meaning("prices", is_adjusted=True, lacks_dividends=True)
_RAW = Meaning("prices", lacks_dividends=True)
_PERCENT_RETURNS = Meaning("returns", is_percent=True, is_adjusted=True)
_THOUSANDS = 1e3
_MILLIONS = 1e6
_LOT = 100.0  # shares, in China


class Adjustment(NamedTuple):
    """A cumulative factor. The price is multiplied by it to this `power`."""

    power: int
    covers_splits: bool = False
    covers_dividends: bool = False
    is_unit_of_price: bool = False  # as when a price is for ten shares. It applies to caps and money traded too.


@dataclass(frozen=True)
class Vendor:
    """All headings are simplified.

    Attributes:
        signs: it is this vendor's file if it has all the headings of one of these.
        values: its value headings, best first.
        adjustments: headings of the factors that adjust its raw price.
        cap: headings whose product, times `cap_scale`, is the market cap.
        caps_are_dollars: whatever a column of currencies says.
        bars: the field of bars under each heading, where the general headings do not say.
        bar_units: the shares or the money in one unit of a field of bars.
        harmless: a pattern of the headings that only seem to be better values.
        dates_are_exact: a price is that of its date. Elsewhere, one dated at a period's start is that period's close.
        stamps_midnight: each row is stamped with local midnight, though perhaps in UTC.
        sundays_start_weeks: a weekly bar is dated by the Sunday before it.
        any_day_starts_weeks: a weekly bar is dated by its first day, which depends on the request.
    """

    name: str
    signs: tuple[str, ...] = ()
    values: Mapping[str, Meaning] = field(default_factory=dict)
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)
    asset: str | None = None
    date: str | None = None
    cap: tuple[str, ...] = ()
    cap_scale: float = 1.0
    caps_are_dollars: bool = False
    bars: Mapping[str, str] = field(default_factory=dict)
    bar_units: Mapping[str, float] = field(default_factory=dict)
    harmless: str = ""
    dates_are_exact: bool = False
    stamps_midnight: bool = False
    sundays_start_weeks: bool = False
    any_day_starts_weeks: bool = False

    def meaning_of(self, heading: str) -> Meaning | None:
        return self.values.get(simplified(heading)) or meaning_of(heading)


def bar_headings(**headings: str) -> dict[str, str]:
    """The field of each heading, from each field's headings with spaces between."""
    return {heading: name for name, listed in headings.items() for heading in listed.split()}


NO_VENDOR = Vendor("")
# These three are also known by the rows above their fields.
YFINANCE = Vendor(
    "yfinance",
    ("close dividends stocksplits",),
    {"adjclose": _WITH_DIVIDENDS, "close": _WITH_DIVIDENDS},
    harmless="dividends|stocksplits|capitalgains",
    stamps_midnight=True,
    any_day_starts_weeks=True,
)
DATASTREAM = Vendor(
    "Datastream",
    values=dict.fromkeys(["ri", "totreturnind"], _WITH_DIVIDENDS)
    | dict.fromkeys(["p", "pi", "price", "priceindex"], _SPLITS_ONLY),
    cap=("mv",),
    cap_scale=_MILLIONS,
    bars=bar_headings(
        open="po", high="ph", low="pl", close="p", volume="vo turnoverbyvolume", traded="va turnoverbyvalue"
    ),
    bar_units={"volume": _THOUSANDS, "traded": _THOUSANDS},
    dates_are_exact=True,
)
BLOOMBERG_KEY = re.compile(r"(?i) (equity|index|comdty|curncy)$")  # ends each of its tickers
_BLOOMBERG_VALUES = {
    "daytodaytotreturngrossdvds": _PERCENT_RETURNS,
    "daytodaytotreturnnetdvds": _PERCENT_RETURNS,
    "totreturnindexgrossdvds": _WITH_DIVIDENDS,
    "totreturnindexnetdvds": _WITH_DIVIDENDS,
    "pxlast": _SPLITS_ONLY,
}
BLOOMBERG = Vendor(
    "Bloomberg",
    tuple(_BLOOMBERG_VALUES),
    _BLOOMBERG_VALUES,
    cap=("curmktcap",),
    cap_scale=_MILLIONS,
    bars=bar_headings(close="pxlast"),
    harmless="(?!.*(tot|tr).*(ret|rtn)).*",  # its thousands of fields, such as RETURN_COM_EQY, but for total returns
)
_COMPUSTAT_MONTHLY = Vendor(
    "Compustat",
    ("trt1m", "prccm gvkey", "prccm ajexm"),
    {"trt1m": _PERCENT_RETURNS, "prccm": _RAW},
    {"ajexm": Adjustment(-1, covers_splits=True), "trfm": Adjustment(1, covers_dividends=True)},
    cap=("prccm", "cshom"),
    bars=bar_headings(high="prchm", low="prclm", close="prccm", volume="cshtrm"),
)
_COMPUSTAT_DAILY = Vendor(
    "Compustat",
    ("prccd gvkey", "prccd ajexdi"),
    {"prccd": _RAW},
    {
        "ajexdi": Adjustment(-1, covers_splits=True),
        "trfd": Adjustment(1, covers_dividends=True),
        "qunit": Adjustment(-1, is_unit_of_price=True),
    },
    cap=("prccd", "cshoc"),
    bars=bar_headings(open="prcod", high="prchd", low="prcld", close="prccd", volume="cshtrd"),
    harmless=".*div.*",
)
VENDORS = (
    YFINANCE,
    BLOOMBERG,
    Vendor("Sharadar", ("closeadj closeunadj",), {"closeadj": _WITH_DIVIDENDS, "close": _SPLITS_ONLY}),
    _COMPUSTAT_MONTHLY,
    _COMPUSTAT_DAILY,
    Vendor(
        "Datastream on WRDS",
        ("infocode marketdate ri",),
        {"ri": _WITH_DIVIDENDS},
        asset="infocode",
        date="marketdate",
        dates_are_exact=True,
    ),
    Vendor(
        "JKP",
        ("eom me", "eom retexc"),
        asset="id",
        date="eom",
        cap=("me",),
        cap_scale=_MILLIONS,
        caps_are_dollars=True,
    ),
    Vendor(
        "CSMAR",
        ("mretwd",),
        {"mretwd": _RETURNS},
        cap=("msmvttl",),
        cap_scale=_THOUSANDS,
        bars=bar_headings(open="mopnprc", close="mclsprc", volume="mnshrtrd", traded="mnvaltrd"),
    ),
    Vendor(
        "CSMAR",
        ("dretwd",),
        {"dretwd": _RETURNS},
        cap=("dsmvtll",),
        cap_scale=_THOUSANDS,
        bars=bar_headings(
            open="opnprc", high="hiprc", low="loprc", close="clsprc", volume="dnshrtrd", traded="dnvaltrd"
        ),
    ),
    Vendor(
        "Tushare",
        ("tscode close", "tscode pctchg"),
        {"pctchg": Meaning("returns", says_percent=True, is_adjusted=True), "close": _RAW},
        {"adjfactor": Adjustment(1, covers_splits=True, covers_dividends=True)},
        bars=bar_headings(volume="vol", traded="amount"),
        bar_units={"volume": _LOT, "traded": _THOUSANDS},
    ),
    Vendor(
        "NSE India",
        ("series prevclose",),
        {"close": _RAW, "closeprice": _RAW},
        bars=bar_headings(volume="tottrdqty ttltrdqnty totaltradedquantity", traded="tottrdval"),
    ),
    Vendor("Investing.com", ("price open change",), {"price": _SPLITS_ONLY}, sundays_start_weeks=True),
    Vendor("Stooq", ("zamkniecie otwarcie",)),
    Vendor("Yahoo", ("adjclose open volume",), any_day_starts_weeks=True),
)


def vendor_of(headings: Iterable[str]) -> Vendor:
    names = set(map(simplified, headings))
    return next((one for one in VENDORS if any(set(sign.split()) <= names for sign in one.signs)), NO_VENDOR)
