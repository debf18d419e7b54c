"""Give each heading of a user's table its role, and find the row of headings among titles."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.header import HEADINGS_SEARCHED, Header
from backtest.data.readers.cells.headings import ASSET_NAMES, DATE_NAMES, simplified
from backtest.data.readers.cells.numbers import LIKE_A_NUMBER, MISSING
from backtest.data.readers.detection.layout import ASSET
from backtest.data.readers.files.sheets import Sheet

# For each role, patterns of its headings as `key_of` spells them, best first. A heading takes the first role that fits.
Roles = Mapping[str, Sequence[str]]

_SURE_IDENTIFIERS = "assets?|tickers?|symbols?|isin|cusip|sedol|permno"  # no title or cell has these by chance
ASSET_HEADINGS = (
    "assets?",
    "tickers?",
    "symbols?",
    *ASSET_NAMES,
    ".+(ticker|symbol|isin|cusip|sedol|identifier)|(ticker|symbol|isin|cusip|sedol)(code|number|no|id)",
    "(security|stock|asset|instrument|local|company|issuer|holding)(code|id|name)",
)
DATE_HEADINGS = ("(asof|effective|rebalance|rebalancing|valuation|position|holdings?)date|asof", *DATE_NAMES)
START_HEADINGS = ("(valid|effective|known)?from(date)?|start(date)?|begin(date)?",)
END_HEADINGS = ("(valid|effective)?(to|thru|through|until)(date)?|end(ing|date)?",)


def key_of(heading: str) -> str:
    """A heading in lower case, without punctuation, and with 'pct' for a percent sign."""
    plain = unicodedata.normalize("NFKC", heading).lower()
    return simplified(re.sub("%|percent(age)?", "pct", plain))


def rank_of(heading: str, patterns: Sequence[str]) -> int | None:
    """The position of the first pattern that a heading fits."""
    key = key_of(heading)
    return next((rank for rank, pattern in enumerate(patterns) if re.fullmatch(pattern, key)), None)


def roles_in(cells: list[str], roles: Roles) -> dict[str, list[int]]:
    """The columns of each role that has any, best first."""
    free = {at: text for at, text in enumerate(cells[:HEADINGS_SEARCHED]) if _is_a_word(text)}
    found = {}
    for role, patterns in roles.items():
        ranks = {at: rank_of(text, patterns) for at, text in free.items()}
        columns = [at for _, at in sorted((rank, at) for at, rank in ranks.items() if rank is not None)]
        if columns:
            found[role] = columns
            free = {at: text for at, text in free.items() if at not in columns}
    return found


def find_header(sheet: Sheet, roles: Roles, *needs: Sequence[str]) -> Header | None:
    """The row most like a header, of those that have one role from each of the `needs`.

    A fund's titles often start with a word such as Stock or Portfolio, so the first such row will not do.
    """
    likeness = {}
    for row, cells in enumerate(sheet.head):
        found = roles_in(cells, roles)
        if all(found.keys() & set(need) for need in needs):
            is_sure = any(re.fullmatch(_SURE_IDENTIFIERS, key_of(cells[at])) for at in found.get(ASSET, ()))
            likeness[row] = (is_sure, sum(map(len, found.values())), not holds_data(cells), sum(map(_is_a_word, cells)))
    if not likeness:
        return None
    best = max(likeness, key=lambda row: likeness[row])
    return Header(sheet, best, sheet.head[best])


def holds_data(cells: list[str]) -> bool:
    """Whether a row has a number or a date."""
    return any(re.match(LIKE_A_NUMBER, text) or spelled(text) for text in cells[:HEADINGS_SEARCHED])


def _is_a_word(text: str) -> bool:
    return not re.match(LIKE_A_NUMBER, text) and not re.match(MISSING, text)
