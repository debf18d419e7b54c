"""Dates in the spellings that people use, decided from the whole column."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError
from backtest.core.time.months import last_day, month_of, parse_month
from backtest.data.options import DateOrder

_NAMES = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES, 1) for length in (3, 4, None)}
_TIME = re.compile(r"[ t:]\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d(:?\d\d)?)?$")
_FILLER = re.compile(r"^'|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+|(?<=\d)(st|nd|rd|th)\b|(?<=\d{5})\.0+$|\.$")
_PLAIN = r"^[0-9]{4}(-[0-9]{2}-[0-9]{2}|[0-9]{4})$"
_FORMS = [
    re.compile(pattern.replace("_", r"[-/.,' ]"))
    for pattern in (
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)?",
        r"(?P<y>\d{4})_+(?P<m>\d\d?)_+(?P<d>\d\d?)",
        r"(?P<y>\d{4})[-/m:](?P<m>\d\d?)",
        r"(?P<m>\d\d?)[-/](?P<y>\d{4})",
        r"(?P<either>\d\d?)_+(?P<other>\d\d?)_+(?P<y>\d{4}|\d\d)",
        r"(?P<y>\d{4})_*(?P<name>[a-z]+)(_*(?P<d>\d\d?))?",
        r"((?P<d>\d\d?)_*)?(?P<name>[a-z]+)_*(?P<y>\d{4}|\d\d)",
        r"(?P<name>[a-z]+)_*(?P<d>\d\d?)_+(?P<y>\d{4}|\d\d)",
    )
]
_FIRST_YEAR = 1700
_LAST_YEAR = 2200
_LONGEST_DATE = 60  # characters, with a weekday, a time and an offset
_LONGEST_MONTH = 31
_CENTURY = 100
_NEARLY_A_CENTURY = 95  # distinct years, past which no break shows where two-digit years begin
_HORIZON = 2040  # a date that could be read two ways is taken to lie before this year
_EPOCH = date(1970, 1, 1).toordinal()
_EXCEL_EPOCH = date(1899, 12, 30).toordinal()
_SAS_EPOCH = date(1960, 1, 1).toordinal()
NO_DATE = np.iinfo("int32").min


class Spelled(NamedTuple):
    """The parts of a date as one cell has them. `serial` is the number, if it is a count of days."""

    year: int
    month: int  # where the order is open, the first of the two numbers
    day: int  # 0 if only the month is given
    order_is_open: bool = False
    year_is_short: bool = False
    serial: int = 0


@lru_cache(maxsize=1 << 16)
def spelled(text: str) -> Spelled | None:
    """The parts of anything that looks like a date."""
    if text.startswith(("-", "0.")):  # a quick end for most returns
        return None
    text = _FILLER.sub("", _TIME.sub("", text[:_LONGEST_DATE].strip().lower()))
    if re.fullmatch(r"[1-9]\d{4}", text):
        day = date.fromordinal(_EXCEL_EPOCH + int(text))
        return Spelled(day.year, day.month, day.day, serial=int(text))
    for form in _FORMS:
        match = form.fullmatch(text)
        found = _from_groups(match.groupdict()) if match else None
        if found:
            return found
    return None


def _from_groups(groups: dict[str, str]) -> Spelled | None:
    year = int(groups["y"])
    year_is_short = len(groups["y"]) == 2
    if year_is_short:
        year += 2000 if year + 2000 < _HORIZON else 1900
    order_is_open = "either" in groups
    month = _MONTHS.get(groups["name"], 0) if "name" in groups else int(groups.get("m") or groups["either"])
    day = int(groups.get("d") or groups.get("other") or 0)
    highest_month = _LONGEST_MONTH if order_is_open else len(_NAMES)
    if _FIRST_YEAR <= year <= _LAST_YEAR and 1 <= month <= highest_month:
        return Spelled(year, month, day, order_is_open, year_is_short)
    return None


def _plain_days(texts: Sequence[str]) -> Ints:
    """(texts,) day numbers of 2019-01-31 and 20190131, all at once, and NO_DATE for any other spelling."""
    if not len(texts):  # as in most batches of a long table
        return np.zeros(0, "int32")
    cells = pl.Series(texts, dtype=pl.String)
    dates = cells.str.replace_all("-", "", literal=True).str.to_date("%Y%m%d", strict=False)
    is_plain = cells.str.contains(_PLAIN) & dates.dt.year().is_between(_FIRST_YEAR, _LAST_YEAR)
    return np.where(is_plain.fill_null(False), dates.to_physical().fill_null(0), NO_DATE).astype("int32")


def are_dates(texts: Sequence[str]) -> Flags:
    """(texts,) whether each looks like a date."""
    found = _plain_days(texts) != NO_DATE
    for at in np.flatnonzero(~found).tolist():
        found[at] = spelled(texts[at]) is not None
    return found


def parse_dates(texts: Sequence[str], order: DateOrder | None, source: str, is_text_file: bool) -> Ints:
    """(texts,) day numbers of a column's distinct texts, or NO_DATE. A month alone stands for its last day."""
    days = _plain_days(texts)
    others = np.flatnonzero(days == NO_DATE).tolist()
    days[others] = _spelled_days([texts[at] for at in others], order, source, is_text_file)
    return days


def _spelled_days(texts: Sequence[str], order: DateOrder | None, source: str, is_text_file: bool) -> Ints:
    parts = {text: part for text, part in zip(texts, map(spelled, texts), strict=True) if part}
    _refuse_open_centuries(parts, source, is_text_file)
    parts = _in_one_century(parts)
    open_parts = {text: part for text, part in parts.items() if part.order_is_open}
    if open_parts:
        order = _decide_order(open_parts, source, order)
    days = {text: _day(part, order) for text, part in parts.items()}
    for text, day in days.items():
        if day is None:
            raise DataError(f"{source}: '{text}' is not a real date. Correct it.")
    return np.array([days.get(text, NO_DATE) for text in texts], "int32")


def _in_one_century(parts: dict[str, Spelled]) -> dict[str, Spelled]:
    """Two-digit years that run without a break up to the 1940s, such as CRSP's from 26, are all of that century."""
    years = {part.year for part in parts.values() if part.year_is_short}
    earliest = _HORIZON
    while _HORIZON - _CENTURY in years and earliest - 1 in years:
        earliest -= 1
    return {
        text: part._replace(year=part.year - _CENTURY) if part.year_is_short and part.year >= earliest else part
        for text, part in parts.items()
    }


def _day(part: Spelled, order: DateOrder | None) -> int | None:
    is_day_first = part.order_is_open and order == "dmy"
    month = part.day if is_day_first else part.month
    day = part.month if is_day_first else part.day
    if not day and not part.order_is_open:
        return int(last_day(parse_month(f"{part.year}-{month}")))
    try:
        return date(part.year, month, day).toordinal() - _EPOCH
    except ValueError:
        return None


def _decide_order(parts: dict[str, Spelled], source: str, tie_break: DateOrder | None) -> DateOrder:
    day_first = next((text for text, part in parts.items() if part.month > len(_NAMES)), None)
    month_first = next((text for text, part in parts.items() if part.day > len(_NAMES)), None)
    if day_first and month_first:
        raise DataError(f"{source} mixes day-first ('{day_first}') and month-first ('{month_first}') dates.")
    if day_first or month_first or all(part.month == part.day for part in parts.values()):
        return "dmy" if day_first else "mdy"
    if tie_break:
        return tie_break
    # Firsts of months over several years leave whole months empty when read the wrong way round.
    orders: list[DateOrder] = ["dmy", "mdy"]
    unbroken = [order for order in orders if _fills_every_month(parts.values(), order)]
    if len(unbroken) == 1 and len({part.year for part in parts.values()}) > 1:
        return unbroken[0]
    example = next(text for text, part in parts.items() if part.month != part.day)
    raise DataError(
        f"{source}: dates such as '{example}' are ambiguous between day-first and month-first. "
        "Pass --date-order dmy or --date-order mdy."
    )


def _fills_every_month(parts: Iterable[Spelled], order: DateOrder) -> bool:
    days = np.array([_day(part, order) or 0 for part in parts])
    return bool((np.diff(np.unique(month_of(days))) == 1).all())


def _refuse_open_centuries(parts: dict[str, Spelled], source: str, is_text_file: bool) -> None:
    if len({part.year for part in parts.values() if part.year_is_short}) > _NEARLY_A_CENTURY:
        raise DataError(f"{source}: two-digit years are ambiguous over a whole century. Export four digits.")
    latest = max((part.serial for part in parts.values()), default=0)
    if is_text_file and 0 < latest <= date(_HORIZON, 1, 1).toordinal() - _SAS_EPOCH:
        raise DataError(
            f"{source}: dates such as '{latest}' could count days from 1900 (Excel) or from 1960 (SAS, Stata). "
            "Export them as YYYY-MM-DD."
        )
