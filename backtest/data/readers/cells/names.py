"""Identifiers as they stand in cells, cleaned of what spreadsheets do to them."""

import re
import unicodedata

from backtest.core.output.spreadsheets import FORMULA_START
from backtest.data.readers.cells.headings import simplified

_FORMULA_GUARD = re.compile(f"^'(?={FORMULA_START})")


def identifiers(texts: list[str], heading: str) -> list[str]:
    """The cells of a column of identifiers, cleaned."""
    if simplified(heading) == "permno":
        return [text if text.isascii() and text.isdigit() else _permno(text) for text in texts]
    return list(map(identifier, texts))


def identifier(text: str) -> str:
    """With accents in one form, and without the apostrophe that keeps a name from running as a formula."""
    return _FORMULA_GUARD.sub("", unicodedata.normalize("NFC", without_zero_fraction(text)))


def without_zero_fraction(text: str) -> str:
    """574 for 574.0, as a column with blanks is often written."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _permno(text: str) -> str:
    """A PERMNO is a whole number, however a spreadsheet formatted it."""
    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"\d{2,3}[,. ]\d{3}", text):
        return re.sub(r"\D", "", text)
    return without_zero_fraction(text)
