"""Named sets of months."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import SettingsError, unknown
from backtest.core.time.months import last_day, month_name, parse_month
from backtest.core.time.spans import PERIODS_A_YEAR, Span

log = logging.getLogger("backtest")

# Peaks and troughs of the US business cycle, from the National Bureau of Economic Research.
_NBER = """
    1926-10:1927-11 1929-08:1933-03 1937-05:1938-06 1945-02:1945-10 1948-11:1949-10 1953-07:1954-05
    1957-08:1958-04 1960-04:1961-02 1969-12:1970-11 1973-11:1975-03 1980-01:1980-07 1981-07:1982-11
    1990-07:1991-03 2001-03:2001-11 2007-12:2009-06 2020-02:2020-04
"""
# First and last months. A recession starts in the month after its peak.
RECESSIONS = [(parse_month(pair[:7]) + 1, parse_month(pair[8:])) for pair in _NBER.split()]
RECESSION_DAYS = [(int(last_day(first - 1)), int(last_day(last))) for first, last in RECESSIONS]
RANGES = {
    "paper-1": "1996-02:2019-12",
    "paper-2": "1996-02:2021-12",
    "dotcom": "2000-03:2002-10",
    "gfc": "2007-10:2009-03",
    "covid": "2020-02:2021-12",
}
_GROUPS = {
    "paper": ("paper-1", "paper-2"),
    "nber": ("recessions", "expansions"),
    "crises": ("dotcom", "gfc", "covid"),
}
PRESETS = ("all", *_GROUPS, *RANGES, "recessions", "expansions", "years", "decades")
_YEAR_OR_DECADE = re.compile(r"\d{4}s?")
_TITLES = {
    "recessions": "NBER recessions",
    "expansions": "NBER expansions",
    "dotcom": "Dot-com crash",
    "gfc": "Financial crisis",
    "covid": "Covid-19",
}


class Period(NamedTuple):
    """`inside` flags the returns of a comparison. `title` says what its dates do not, and may be empty."""

    name: str
    inside: Flags
    title: str = ""

    @property
    def stretches(self) -> list[slice]:
        """Its unbroken parts, as slices of its own returns."""
        rows = np.flatnonzero(self.inside)
        edges = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1), len(rows)]
        return [slice(start, end) for start, end in pairwise(edges)]

    def dates(self, months: Ints) -> str:
        own = months[self.inside]
        return f"{month_name(own[0])} to {month_name(own[-1])}"

    def brief(self, months: Ints) -> str:
        """For the head of a column. A year or a decade that is whole needs no dates."""
        own = np.unique(months[self.inside])
        if _YEAR_OR_DECADE.fullmatch(self.name):
            whole = Span(10 if self.name.endswith("s") else 1, "y").whole_periods(PERIODS_A_YEAR["monthly"])
            if len(own) == whole:
                return self.name
        return self.title if len(self.stretches) > 1 else "\n".join(filter(None, [self.title, self.dates(months)]))

    def caption(self, months: Ints) -> str:
        """Such as 'Financial crisis, 2007-10 to 2009-03 (18 months)'."""
        length = Span(len(np.unique(months[self.inside])), "m").words
        if len(self.stretches) > 1:
            length += f" in {len(self.stretches)} stretches"
        return ", ".join(filter(None, [self.title, f"{self.dates(months)} ({length})"]))


def choose_periods(specs: str | Iterable[str] | None, months: Ints, skip_empty: bool = False) -> list[Period]:
    """Periods from 'all', presets, '2008', '1996-02:2019-12' or 'name=1996-02:2019-12'.

    `months` holds the month of each return.
    """
    specs = [specs] if isinstance(specs, str) else list(specs or ["all"])
    periods: dict[str, Period] = {}
    for spec in (str(spec).strip() for spec in specs):
        parts = [spec] if "=" in spec else spec.split(",")
        found = [period for part in parts for period in _expand(part.strip(), months) if period.inside.any()]
        if not found and not skip_empty:
            raise SettingsError(
                f"The period {spec} has no month from {month_name(months[0])} to {month_name(months[-1])}, "
                f"which the run covers."
            )
        for period in found:
            if not np.array_equal(periods.setdefault(period.name, period).inside, period.inside):
                raise SettingsError(f"Two different periods are named '{period.name}'.")
    return list(periods.values())


def report_periods(specs: Sequence[str], months: Ints) -> list[Period]:
    """A report's periods: by default those of the usual ones that the run reaches."""
    return choose_periods(specs or ("all", "nber", "crises", "decades"), months, skip_empty=not specs)


def _expand(spec: str, months: Ints) -> list[Period]:
    name = spec.lower().replace("dot-com", "dotcom")
    years = months.astype("datetime64[M]").astype("datetime64[Y]").astype(int) + 1970
    if name in _GROUPS:
        return [period for member in _GROUPS[name] for period in _expand(member, months)]
    if name == "all":
        return [Period(name, np.ones(len(months), bool))]
    if name in ("recessions", "expansions"):
        inside = np.any([(months >= first) & (months <= last) for first, last in RECESSIONS], axis=0)
        return [Period(name, inside == (name == "recessions"), _TITLES[name])]
    if name == "years":
        return [Period(str(year), years == year) for year in np.unique(years)]
    if name == "decades":
        return [Period(f"{decade}0s", years // 10 == decade) for decade in np.unique(years // 10)]
    if _YEAR_OR_DECADE.fullmatch(name):
        return [Period(name, years // 10 * 10 == int(name[:4]) if name.endswith("s") else years == int(name))]
    label, _, bounds = f"{name}={RANGES[name]}".rpartition("=") if name in RANGES else spec.rpartition("=")
    if bounds.count(":") != 1:
        raise unknown("period", spec, [*PRESETS, "YYYY-MM:YYYY-MM"])
    start, end = (text.strip() for text in bounds.split(":"))
    first = parse_month(f"{start}-01" if len(start) == 4 else start) if start else months[0]
    last = parse_month(f"{end}-12" if len(end) == 4 else end) if end else months[-1]
    if start and end and first > last:
        raise SettingsError(f"The period {spec} ends before it starts.")
    inside = (months >= first) & (months <= last)
    covered = len(np.unique(months[inside]))
    label = label.strip()
    if 0 < covered <= last - first:
        log.info(f"The run covers only {covered} of the {last - first + 1} months of {label or bounds}.")
    return [Period(label or bounds, inside, _TITLES.get(name, "") if name in RANGES else label)]


def check_periods(specs: str | Iterable[str] | None) -> None:
    """Refuse a mistyped period before any work is done."""
    choose_periods(specs, np.arange(parse_month("1700-01"), parse_month("2200-12")))
