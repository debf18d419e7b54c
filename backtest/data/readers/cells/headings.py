"""What a heading says its column holds. A heading is understood only if every word in it is."""

import re
import unicodedata
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from backtest.data.fields import BAR_FIELDS
from backtest.data.observed import Meaning

DATE_NAMES = (
    "date", "dates", "datetime", "observationdate", "caldt", "datadate", "tradedate", "monthend", "eom", "trdmnt",
    "trddt", "yyyymmdd", "yyyymm", "yearmonth", "month", "period", "time", "timestamp", "day", "datum", "fecha",
)  # fmt: skip
ASSET_NAMES = (
    "asset", "permno", "assetid", "securityid", "id", "isin", "cusip", "sedol", "ric", "gvkey", "stkcd", "tscode",
    "ticker", "symbol", "tic", "security", "stock", "instrument", "identifier", "code", "portfolio", "name", "company",
)  # fmt: skip
REMARK_NAMES = ("remarks", "remark", "notes", "comments", "comment")
STACKED_FIELD_NAMES = ("field", "variable", "attribute", "attributes", "measure", "item")
TICKER_ROW_NAMES = ("ticker", "tickers", "symbol", "symbols")
ROW_NUMBER_NAMES = ("unnamed0", "row", "no", "")
DESCRIPTIVE_NAMES = ("currency", "ccy", "exchange", "series", "sector", "industry", "country", "source", "type", "per")

_SPELLINGS = {
    "return": "return returns ret rets rtn rendite rendement retorno rentabilidad rendimento 收益率 回报率",
    "close": "close closing zamkniecie schluss cloture cierre fechamento chiusura 收盘 收盘价 終値 종가",
    "price": "price prices prc px nav kurs cours precio preco prezzo",
    "last": "last zuletzt dernier ultimo",
    "adjusted": "adj adjusted 复权 后复权 前复权",
    "unadjusted": "unadj unadjusted",
    "total": "total tot tr",
    "index": "index ind",
    "log": "log ln logarithmic",
    "excess": "excess exc ex xs",
    "percent": "pct percent percentage %",
    "no dividends": "exdiv exdividend exdividends splitadjusted",
    "change": "change chg",
    "another period": "lead fwd forward next future lag lagged prev pre previous prior cum cumulative ytd annual",
    "another field": "bid ask vwap turnover openint",
    "event": "dividend dividends div split splits factor coefficient",
    "": "monthly weekly daily month week day mth dly 1m 1d simple raw stock share usd eur gbp local in dvds gross net",
}
_BAR_WORDS = {spelling: "another field" for field in BAR_FIELDS.values() for spelling in field.headings}
_WORDS = _BAR_WORDS | {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_CAP = re.compile(
    r"(mcap|m(ar)?ke?tcap(itali[sz]ation)?|marketvalue|marketequity|cap|me|mv)(in)?(usd)?"
    r"(?P<scale>k|thousands|m[mn]?|millions?|bn?|billions?)?(usd)?"
)
_LONGEST_HEADING = 60  # letters. Splitting into words is recursive.
_ACCENTS = re.compile("[\u0300-\u036f]")
_SCALES = {"k": 1e3, "t": 1e3, "m": 1e6, "b": 1e9}
_OTHER_PERIODS = re.compile(r"lead|fwd|forward|next|future|lag|prev|cum|ytd|annual|expected|tplus")
_NOT_ITS_OWN = re.compile(r"mkt|market|bench|^[ve]wret|^sprtrn|abnormal|yield|volum|volat|^dlret|^delret")
_LIKE_A_RETURN = re.compile(r"ret(?!ai)|rtn|^tri?$|^ri$|perf|rend(?!$)|excess|^log|log$|^ln|.rf$|^r[xe]$")
_LIKE_A_TOTAL_RETURN = re.compile(r"(tot|adj|div).*(ret|rtn)|(ret|rtn).*(tot|adj|div)")
_LIKE_AN_ADJUSTMENT = re.compile(r"adj|aju|div|split|factor|close")


@lru_cache(maxsize=1 << 12)
def simplified(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def without_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


@lru_cache(maxsize=1 << 12)
def words_of(heading: str) -> frozenset[str]:
    """The telling words of a heading such as 'adjClose' or 'Total return (%)'. Empty if any part is unknown."""
    plain = without_accents(heading.lower())
    letters = re.sub(r"[^\w%]|_", "", plain).replace("retx", "retexdiv")  # CRSP's return without dividends
    return frozenset(_split(letters[:_LONGEST_HEADING]) or ()) - {""}


@lru_cache(maxsize=1 << 12)
def _split(text: str) -> tuple[str, ...] | None:
    if not text:
        return ()
    for length in range(len(text), 0, -1):
        rest = _split(text[length:]) if text[:length] in _WORDS else None
        if rest is not None:
            return (_WORDS[text[:length]], *rest)
    return None


def meaning_of(heading: str) -> Meaning | None:
    """For a heading of this period's own returns or prices."""
    words = words_of(heading)
    return None if words & {"another period", "another field", "event", "change"} else values_in(heading)


def values_in(heading: str) -> Meaning | None:
    """What a heading says of returns or prices, of whichever period."""
    words = words_of(heading)
    is_price = bool(words & {"close", "price", "last"})
    if {"total", "index"} <= words:
        return Meaning("prices", is_adjusted=True)
    if "return" in words and "index" not in words:
        return Meaning(
            "returns",
            says_percent="percent" in words,
            is_log="log" in words,
            is_excess="excess" in words,
            is_adjusted=True,
            lacks_dividends="no dividends" in words or (is_price and "adjusted" not in words),
        )
    if (is_price or words == {"adjusted"}) and not words & {"log", "percent", "excess"}:
        lacks_dividends = bool(words & {"unadjusted", "no dividends"})
        return Meaning("prices", is_adjusted=bool(words & {"adjusted", "total"}), lacks_dividends=lacks_dividends)
    return None


class Quality(IntEnum):
    """How nearly some values give the total return. The lowest is the best."""

    TOTAL_RETURN = auto()
    ADJUSTED_PRICE = auto()
    EXCESS_RETURN = auto()
    WITHOUT_DIVIDENDS = auto()
    RAW_PRICE = auto()


def quality_of(meaning: Meaning) -> Quality:
    if meaning.kind == "prices" and not meaning.is_adjusted:
        return Quality.RAW_PRICE
    if meaning.lacks_dividends:
        return Quality.WITHOUT_DIVIDENDS
    if meaning.is_excess:
        return Quality.EXCESS_RETURN
    return Quality.ADJUSTED_PRICE if meaning.kind == "prices" else Quality.TOTAL_RETURN


class Drawbacks(NamedTuple):
    """What counts against a heading among others of its quality, weightiest first."""

    says_unadjusted: bool
    is_log: bool
    claims_no_adjustment: bool
    is_no_close: bool
    is_last_trade: bool
    has_more_words: bool


def drawbacks_of(heading: str, meaning: Meaning) -> Drawbacks:
    words = words_of(heading)
    return Drawbacks(
        says_unadjusted="unadjusted" in words,
        is_log=meaning.is_log,
        claims_no_adjustment=not words & {"total", "adjusted"},
        is_no_close="close" not in words,
        is_last_trade="last" in words,
        has_more_words=simplified(heading) not in _WORDS,
    )


def is_field(heading: str) -> bool:
    """Whether it names something about an asset, such as 'Open' or 'Market cap', and not an asset."""
    return bool(words_of(heading) - {"index", "total", "no dividends", "excess"}) or cap_scale(heading) is not None


def is_summary(text: str) -> bool:
    """Whether a cell in a column of dates heads a row of totals or averages."""
    return text.lower().rstrip(":") in ("total", "totals", "grand total", "sum", "average", "mean")


def could_be_ticker(heading: str) -> bool:
    return bool(re.fullmatch(r"[A-Z]{1,4}|[a-z]{1,2}", heading))


def cap_scale(heading: str) -> float | None:
    """The units of money in one unit of a column of market caps, or None for any other heading."""
    match = _CAP.fullmatch(simplified(heading))
    if not match:
        return None
    if not match["scale"]:
        return 1.0
    is_ticker = len(match[1]) < len("mcap") and heading.isalpha()  # MEM, MVB, CAPM
    return None if is_ticker else _SCALES[match["scale"][0]]


def is_another_period(heading: str) -> bool:
    return bool(_OTHER_PERIODS.search(simplified(heading)))


def hints_at_returns(heading: str) -> bool:
    return bool(_LIKE_A_RETURN.search(simplified(heading)))


def is_beside_the_point(heading: str) -> bool:
    """Whether it plainly is not this asset's value for this period."""
    is_other_field = bool(words_of(heading) & {"another field", "change"})
    return is_other_field or is_another_period(heading) or bool(_NOT_ITS_OWN.search(simplified(heading)))


def could_beat(heading: str, chosen: Meaning) -> bool:
    """Whether a heading that is not understood may hold something better than the chosen values."""
    name = simplified(heading)
    if chosen.kind == "returns" and not (chosen.lacks_dividends or chosen.is_excess):
        return bool(_LIKE_A_TOTAL_RETURN.search(name))
    is_whole = chosen.is_adjusted and not chosen.lacks_dividends
    return hints_at_returns(heading) or (not is_whole and bool(_LIKE_AN_ADJUSTMENT.search(name)))
