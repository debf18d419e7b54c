"""Currencies, which keep amounts of money from being added or ranked."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.numbers import MISSING

CURRENCY = "currency"
# Patterns of simplified headings, best first. The last are Compustat's.
CURRENCY_HEADINGS = (
    "(currency|ccy|cur|curr|crncy)(code|iso)?|währung|devise|moneda",
    "(local|trading|trade|price|pricing|quote|market|security|asset|position)(currency|ccy)",
    "curcd[dm]?",
)
CURRENCY_CODES = "USD|EUR|GBP|GBX|GBp|JPY|CHF|CAD|AUD|NZD|HKD|SGD|CNY|CNH|KRW|TWD|INR|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|ILS"
_PENCE = "GBp"


def _currency_named(text: str) -> str:
    """One spelling for each. Letter case makes no difference, except that GBp is pence."""
    plain = unicodedata.normalize("NFKC", text).rstrip(".")
    return "GBX" if plain == _PENCE else plain.upper()


def currencies_among(texts: Iterable[str]) -> list[str]:
    """The distinct currencies that some cells name."""
    return list(dict.fromkeys(_currency_named(text) for text in texts if not re.match(MISSING, text)))


def names_a_currency(heading: str) -> bool:
    """Whether a heading such as 'Market cap (USD)' settles the currency of its column."""
    return "$" in heading or bool(re.search(f"(?i)(^|[^a-z])({CURRENCY_CODES})|({CURRENCY_CODES})$", heading))


def currency_column(headings: Mapping[int, str]) -> list[int]:
    """The best column of currencies, if there is one."""
    for pattern in CURRENCY_HEADINGS:
        for at, heading in headings.items():
            if re.fullmatch(pattern, simplified(heading)):
                return [at]
    return []
