"""Currencies, which keep amounts of money from being added or ranked."""

CURRENCY = "currency"
# Patterns of simplified headings, best first. The last are Compustat's.
CURRENCY_HEADINGS = (
    "(currency|ccy|cur|curr|crncy)(code|iso)?|währung|devise|moneda",
    "(local|trading|trade|price|pricing|quote|market|security|asset|position)(currency|ccy)",
    "curcd[dm]?",
)
CURRENCY_CODES = "USD|EUR|GBP|GBX|GBp|JPY|CHF|CAD|AUD|NZD|HKD|SGD|CNY|CNH|KRW|TWD|INR|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|ILS"
_PENCE = "GBp"


def currency_named(text: str) -> str:
    """One spelling for each. Letter case makes no difference, except that GBp is pence."""
    return "GBX" if text == _PENCE else text.upper()
