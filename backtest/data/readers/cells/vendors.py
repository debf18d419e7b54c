"""What is known about each vendor's files. A vendor adds to the headings that are understood."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from backtest.data.observed import Meaning
from backtest.data.readers.cells.headings import meaning_of, simplified

_RETURNS = Meaning("returns", is_adjusted=True)
_WITH_DIVIDENDS = Meaning("prices", is_adjusted=True)
_SPLITS_ONLY = Meaning("prices", is_adjusted=True, lacks_dividends=True)
_RAW = Meaning("prices", lacks_dividends=True)


@dataclass(frozen=True)
class Vendor:
    """All headings are simplified.

    Attributes:
        signs: it is this vendor's file if it has all the headings of one of these.
        values: its value headings, best first.
        cap: headings whose product, times `cap_scale`, is the market cap.
        harmless: headings that only seem to be better values.
        dates_are_exact: a price is that of its date. Elsewhere, one dated at a period's start is that period's close.
        stamps_midnight: each row is stamped with local midnight, though perhaps in UTC.
        sundays_start_weeks: a weekly bar is dated by the Sunday before it.
    """

    name: str
    signs: tuple[str, ...] = ()
    values: Mapping[str, Meaning] = field(default_factory=dict)
    asset: str | None = None
    date: str | None = None
    cap: tuple[str, ...] = ()
    cap_scale: float = 1.0
    harmless: tuple[str, ...] = ()
    dates_are_exact: bool = False
    stamps_midnight: bool = False
    sundays_start_weeks: bool = False

    def meaning_of(self, heading: str) -> Meaning | None:
        return self.values.get(simplified(heading)) or meaning_of(heading)


NO_VENDOR = Vendor("")
# These three are also known by the rows above their fields.
YFINANCE = Vendor(
    "yfinance",
    ("close dividends stocksplits",),
    {"adjclose": _WITH_DIVIDENDS, "close": _WITH_DIVIDENDS},
    harmless=("dividends", "stocksplits", "capitalgains"),
    stamps_midnight=True,
)
DATASTREAM = Vendor(
    "Datastream",
    values=dict.fromkeys(["ri", "totreturnind"], _WITH_DIVIDENDS)
    | dict.fromkeys(["p", "pi", "price", "priceindex"], _SPLITS_ONLY),
    cap=("mv",),
    cap_scale=1e6,
    dates_are_exact=True,
)
BLOOMBERG = Vendor(
    "Bloomberg",
    ("totreturnindexgrossdvds", "totreturnindexnetdvds", "pxlast"),
    {"totreturnindexgrossdvds": _WITH_DIVIDENDS, "totreturnindexnetdvds": _WITH_DIVIDENDS, "pxlast": _SPLITS_ONLY},
    cap=("curmktcap",),
    cap_scale=1e6,
)
VENDORS = (
    YFINANCE,
    BLOOMBERG,
    Vendor("Sharadar", ("closeadj closeunadj",), {"closeadj": _WITH_DIVIDENDS, "close": _SPLITS_ONLY}),
    Vendor(
        "Compustat",
        ("trt1m",),
        {"trt1m": Meaning("returns", is_percent=True, is_adjusted=True)},
        cap=("prccm", "cshom"),
    ),
    Vendor("JKP", ("eom me", "eom retexc"), asset="id", date="eom", cap=("me",), cap_scale=1e6),
    Vendor("CSMAR", ("mretwd",), {"mretwd": _RETURNS}, cap=("msmvttl",), cap_scale=1e3),
    Vendor("CSMAR", ("dretwd",), {"dretwd": _RETURNS}, cap=("dsmvtll",), cap_scale=1e3),
    Vendor(
        "Tushare",
        ("tscode close", "tscode pctchg"),
        {"pctchg": Meaning("returns", says_percent=True, is_adjusted=True), "close": _RAW},
    ),
    Vendor("NSE India", ("series prevclose",), {"close": _RAW, "closeprice": _RAW}),
    Vendor("Investing.com", ("price open change",), {"price": _SPLITS_ONLY}, sundays_start_weeks=True),
    Vendor("Stooq", ("zamkniecie otwarcie",)),
    Vendor("Yahoo", ("adjclose open volume",)),
)


def vendor_of(headings: Iterable[str]) -> Vendor:
    names = set(map(simplified, headings))
    return next((one for one in VENDORS if any(set(sign.split()) <= names for sign in one.signs)), NO_VENDOR)
