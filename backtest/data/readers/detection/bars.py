"""Choose an asset's bars among its fields: an open, a high, a low, a close and a volume, all on one scale."""

import re
from collections import defaultdict
from collections.abc import Iterable

from backtest.core.time.trading_days import FRIDAY, MONDAY
from backtest.data.fields import BAR_FIELDS
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.vendors import Vendor
from backtest.data.readers.detection.choice import Fields

CLOSE = "close"
_FIELD_OF_HEADING = {heading: field.name for field in BAR_FIELDS.values() for heading in field.headings}
_ADJUSTED = re.compile("^adj(usted)?|adj(usted)?$|^[前后]?复权")
_FILLER = re.compile("^(daily|dly|day|px|price|prc|unadj(usted)?|raw)+|(price|prc|px|unadj(usted)?|raw)+$")
_MONEY = "traded"  # it needs no close, so it goes with either scale
_MAY_BE_VOLATILITY = "vol"


def choose_bars(fields: Fields, value: int, vendor: Vendor) -> dict[str, int]:
    """The column of each field of bars that the file has. What is in doubt is left out, and never refused.

    A file may have both raw and adjusted prices. Those of one scale are taken, so that their ratios hold.
    """
    scales = [_bars_on_scale(fields, value, vendor, is_adjusted) for is_adjusted in (False, True)]
    bars = max(scales, key=len)
    if not (vendor.bars or any(BAR_FIELDS[name].scales_with_prices for name in bars)):
        bars = {name: at for name, at in bars.items() if simplified(fields[at]) != _MAY_BE_VOLATILITY}
    return {} if bars.keys() == {CLOSE} else bars


def _bars_on_scale(fields: Fields, value: int, vendor: Vendor, is_adjusted: bool) -> dict[str, int]:
    found = defaultdict(list)
    for at, heading in fields.items():
        name = field_of(heading, vendor)
        if name and name != CLOSE and at != value and (_says_adjusted(heading) == is_adjusted or name == _MONEY):
            found[name].append(at)
    bars = {name: columns[0] for name, columns in found.items() if len(columns) == 1}
    close = _close(fields, value, vendor, is_adjusted)
    if close is None:
        return {name: at for name, at in bars.items() if name == _MONEY}
    return bars | {CLOSE: close}


def field_of(heading: str, vendor: Vendor) -> str | None:
    """The field of bars that a heading names, such as 'high' for adjHigh or PX_HIGH."""
    name = simplified(headings.without_accents(heading))
    if name in vendor.bars:
        return vendor.bars[name]
    return _FIELD_OF_HEADING.get(name) or _FIELD_OF_HEADING.get(_FILLER.sub("", _ADJUSTED.sub("", name)))


def _says_adjusted(heading: str) -> bool:
    return bool(_ADJUSTED.search(simplified(heading))) and "unadj" not in simplified(heading)


def _close(fields: Fields, value: int, vendor: Vendor, is_adjusted: bool) -> int | None:
    """The vendor's own, or else the price with the plainest heading. A total-return index is on no bar's scale."""
    stated = [at for at, heading in fields.items() if vendor.bars.get(simplified(heading)) == CLOSE]
    if stated and not is_adjusted:
        return stated[0]
    drawbacks = {}
    for at, heading in fields.items():
        meaning = headings.meaning_of(heading)
        is_price = meaning is not None and meaning.kind == "prices" and "total" not in headings.words_of(heading)
        if meaning and is_price and meaning.is_adjusted == is_adjusted:
            drawbacks[at] = (headings.drawbacks_of(heading, meaning), at != value)
    return min(drawbacks, key=lambda at: drawbacks[at], default=None)


def opening_weekdays(names: Iterable[str], vendor: Vendor) -> tuple[int, ...]:
    """The weekdays on which a weekly bar of this source may begin. Others date theirs by the close, on Fridays."""
    has_opens = any(field_of(name, vendor) == "open" for name in set(names))
    if vendor.any_day_starts_weeks:
        return tuple(range(MONDAY, FRIDAY + 1 if has_opens else FRIDAY))
    return tuple(range(MONDAY, FRIDAY)) if has_opens and not vendor.name else ()
