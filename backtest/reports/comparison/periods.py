"""Named sets of dates."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import SettingsError, counted, unknown
from backtest.core.time.months import day_name, first_day, last_day, month_name, month_of, parse_day, parse_month
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span
from backtest.reports.comparison.names import listed

log = logging.getLogger("backtest")

# Peaks and troughs of the US business cycle, from the National Bureau of Economic Research.
_NBER = """
    1926-10:1927-11 1929-08:1933-03 1937-05:1938-06 1945-02:1945-10 1948-11:1949-10 1953-07:1954-05
    1957-08:1958-04 1960-04:1961-02 1969-12:1970-11 1973-11:1975-03 1980-01:1980-07 1981-07:1982-11
    1990-07:1991-03 2001-03:2001-11 2007-12:2009-06 2020-02:2020-04
"""
# The last days of the peak's month and of the trough's. A recession starts after the first, and ends with the second.
RECESSION_DAYS = [(parse_day(peak), parse_day(trough)) for peak, trough in (one.split(":") for one in _NBER.split())]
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
_REPORT_PARTS = ("nber", "crises", "decades")  # beside the whole run, a report has those that the run reaches
_NUMPY_FIRST_YEAR = 1970
_YEAR = re.compile(r"\d{4}")
_DECADE = re.compile(r"\d{4}s")
_DAY = re.compile(r"\d{4}[-/.]?\d{2}[-/.]?\d{2}")
_MONTH = re.compile(r"\d{4}[-/.]?\d{1,2}")
_TITLES = {
    "recessions": "NBER recessions",
    "expansions": "NBER expansions",
    "dotcom": "Dot-com crash",
    "gfc": "Financial crisis",
    "covid": "Covid-19",
}

Specs = str | Iterable[str] | None


@dataclass(frozen=True)
class Period:
    """Some of a lineup's returns.

    Attributes:
        inside: flags them among `days`, the dates of all the lineup's returns.
        title: what its dates do not say. It may be empty.
        is_by_day: it was asked for in days, and so is described in days.
        without: what `--exclude` took from it, in words.
    """

    name: str
    inside: Flags
    days: Ints
    title: str = ""
    is_by_day: bool = False
    without: str = ""

    @property
    def months(self) -> Ints:
        """The month of each of its returns."""
        return month_of(self.days[self.inside])

    @property
    def month_count(self) -> int:
        """The months in which it has a return."""
        return len(np.unique(self.months))

    @property
    def month_shares(self) -> dict[int, float]:
        """For each of those months, the share of the month's returns that it has."""
        months, own = np.unique(self.months, return_counts=True)
        everyone = month_of(self.days)
        totals = everyone.searchsorted(months, "right") - everyone.searchsorted(months)
        return dict(zip(months.tolist(), (own / totals).tolist(), strict=True))

    @property
    def length(self) -> float:
        """In months, with part of a month counted as that part."""
        return sum(self.month_shares.values())

    @property
    def stretches(self) -> list[slice]:
        """Its unbroken parts, as slices of its own returns."""
        rows = np.flatnonzero(self.inside)
        edges = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1), len(rows)]
        return [slice(start, end) for start, end in pairwise(edges)]

    @property
    def ends(self) -> tuple[str, str]:
        """Its first and last month, or day."""
        own = self.days[self.inside]
        if self.is_by_day:
            return day_name(own[0]), day_name(own[-1])
        first, last = month_of(own[[0, -1]])
        return month_name(first), month_name(last)

    @property
    def dates(self) -> str:
        """Such as '2010-01 to 2024-12 without 2020-02 to 2020-04'."""
        dates = " to ".join(self.ends)
        return f"{dates} without {self.without}" if self.without else dates

    @property
    def brief(self) -> str:
        """For the head of a column. A year or a decade that is whole needs no dates."""
        years = self.length / PERIODS_A_YEAR["monthly"]
        if (_YEAR.fullmatch(self.name) and years == 1) or (_DECADE.fullmatch(self.name) and years == 10):
            return self.name
        if self.title and len(self.stretches) > 1:
            return self.title
        return "\n".join(filter(None, [self.title, " to ".join(self.ends)]))

    @property
    def caption(self) -> str:
        """Such as 'Financial crisis, 2007-10 to 2009-03 (18 months)'."""
        count = int(self.inside.sum())
        length = counted(count, "return") if self.is_by_day else Span(self.month_count, "m").words
        if len(self.stretches) > 1:
            length += f" in {len(self.stretches)} stretches"
        return ", ".join(filter(None, [self.title, f"{self.dates} ({length})"]))


@dataclass(frozen=True)
class Timeline:
    """The dates of returns, from which periods are chosen. A return belongs to a period when its date does."""

    days: Ints
    frequency: Frequency
    excluded: tuple[Period, ...] = ()

    def without(self, specs: Iterable[str]) -> "Timeline":
        """The same dates, on which no period has the returns that `specs` name."""
        excluded = []
        for spec in specs:
            found = self.periods(spec, skip_empty=True)
            if not found:
                log.info(f"--exclude {spec} leaves nothing out: the returns cover {self._extent}.")
            excluded += found
        return replace(self, excluded=tuple(excluded))

    @property
    def whole(self) -> Period:
        """Every return that is not excluded."""
        return self.periods("all")[0]

    def periods(self, specs: Specs, skip_empty: bool = False) -> list[Period]:
        """From 'all', presets, '2008', '1996-02:2019-12', '2020-02-19:2020-03-23' or 'name=1996-02:2019-12'."""
        specs = [specs] if isinstance(specs, str) else list(specs or ["all"])
        periods: dict[str, Period] = {}
        for spec in (str(spec).strip() for spec in specs):
            parts = [spec] if "=" in spec else spec.split(",")
            asked = [period for part in parts for period in self._expand(part.strip()) if period.inside.any()]
            found = [period for period in map(self._less_excluded, asked) if period.inside.any()]
            if not asked and not skip_empty:
                unit = "return" if _DAY.search(spec) else "month"
                raise SettingsError(f"The period {spec} has no {unit} from {self._extent}, which the run covers.")
            if not found and not skip_empty:
                raise SettingsError(f"--exclude leaves nothing of the period {spec}. Exclude less.")
            for period in found:
                earlier = periods.setdefault(period.name, period)
                if not np.array_equal(earlier.inside, period.inside):
                    raise SettingsError(f"Two different periods are named '{period.name}'.")
        return list(periods.values())

    def report_periods(self, specs: Specs) -> list[Period]:
        """By default those of the usual ones that the run reaches."""
        return self.periods(specs) if specs else [self.whole, *self.periods(_REPORT_PARTS, skip_empty=True)]

    @property
    def _extent(self) -> str:
        return " to ".join(map(month_name, month_of(self.days[[0, -1]])))

    def _less_excluded(self, period: Period) -> Period:
        inside = period.inside.copy()
        words = []
        for other in self.excluded:
            if (period.inside & other.inside).any():
                inside &= ~other.inside
                words.append(other.title if len(other.stretches) > 1 else " to ".join(dict.fromkeys(other.ends)))
        return replace(period, inside=inside, without=listed(words)) if words else period

    def _expand(self, spec: str) -> list[Period]:
        name = spec.lower().replace("dot-com", "dotcom")
        days = self.days
        years = days.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + _NUMPY_FIRST_YEAR
        if name in _GROUPS:
            return [period for member in _GROUPS[name] for period in self._expand(member)]
        if name == "all":
            return [Period(name, np.ones(len(days), bool), days)]
        if name in ("recessions", "expansions"):
            in_recession = np.any([(days > peak) & (days <= trough) for peak, trough in RECESSION_DAYS], axis=0)
            return [Period(name, in_recession == (name == "recessions"), days, _TITLES[name])]
        if name == "years":
            return [Period(str(year), years == year, days) for year in np.unique(years)]
        if name == "decades":
            return [Period(f"{decade}0s", years // 10 == decade, days) for decade in np.unique(years // 10)]
        if _YEAR.fullmatch(name):
            return [Period(name, years == int(name), days)]
        if _DECADE.fullmatch(name):
            return [Period(name, years // 10 * 10 == int(name[:-1]), days)]
        if name in RANGES:
            return [self._range(name, RANGES[name], _TITLES.get(name, ""))]
        label, _, bounds = (part.strip() for part in spec.rpartition("="))
        if _DAY.fullmatch(bounds) or _MONTH.fullmatch(bounds):
            return [self._range(label or bounds, f"{bounds}:{bounds}", label)]
        if bounds.count(":") != 1:
            raise unknown("period", spec, [*PRESETS, "YYYY-MM:YYYY-MM", "YYYY-MM-DD:YYYY-MM-DD"])
        return [self._range(label or bounds, bounds, label)]

    def _range(self, name: str, bounds: str, title: str) -> Period:
        """From 'START:END'. Each is a year, a month, a day or empty."""
        start, end = (text.strip() for text in bounds.split(":"))
        first = _first_day_of(start) if start else int(self.days[0])
        last = _last_day_of(end) if end else int(self.days[-1])
        if start and end and first > last:
            raise SettingsError(f"The period {name} ends before it starts.")
        first_month, last_month = month_of(np.array([first, last])).tolist()
        is_by_day = bool(_DAY.match(start) or _DAY.match(end))
        if is_by_day and self.frequency == "monthly":
            _check_whole_months(name, first, last)
            last = int(last_day(last_month))
            is_by_day = False
        period = Period(name, (self.days >= first) & (self.days <= last), self.days, title, is_by_day)
        own_first, own_last = month_of(self.days[[0, -1]])
        if period.inside.any() and (first_month < own_first or last_month > own_last):
            months = last_month - first_month + 1
            log.info(f"The run covers only {period.month_count} of the {months} months of {name}.")
        return period


def _first_day_of(text: str) -> int:
    if _DAY.match(text):
        return parse_day(text)
    return int(first_day(parse_month(f"{text}-01" if _YEAR.fullmatch(text) else text)))


def _last_day_of(text: str) -> int:
    return parse_day(f"{text}-12" if _YEAR.fullmatch(text) else text)


def _check_whole_months(name: str, first: int, last: int) -> None:
    """Monthly returns serve days only at a month's edges. A start on a month's last day names that month's return."""

    def has_weekday(start: int, stop: int) -> bool:
        return bool(np.busday_count(np.datetime64(int(start), "D"), np.datetime64(int(stop), "D")))

    months = month_of(np.array([first, last]))
    after = last_day(months) + 1
    starts_within = has_weekday(first_day(months)[0], first) and has_weekday(first + 1, after[0])
    ends_within = has_weekday(last + 1, after[1])
    if starts_within or ends_within:
        raise SettingsError(
            f"The period {name} splits a month, and these returns are monthly. Give whole months, such as "
            f"{month_name(months[0])}:{month_name(months[1])}, or compare a run made with --frequency daily."
        )


def period_names(
    specs: Specs, first_month: int, last_month: int, frequency: Frequency = "daily", exclude: Iterable[str] = ()
) -> list[str]:
    """Of the periods that a run over these months would have. Those that it could not serve are refused."""
    if frequency == "monthly":
        days = last_day(np.arange(first_month, last_month + 1))
    else:
        days = np.arange(int(first_day(first_month)), int(last_day(last_month)) + 1)
    return [period.name for period in Timeline(days, frequency).without(exclude).periods(specs)]


def check_periods(specs: Specs) -> None:
    """Refuse a mistyped period before any work is done."""
    last_days = last_day(np.arange(parse_month("1700-01"), parse_month("2200-12")))  # wider than any data
    Timeline(last_days, "daily").periods(specs, skip_empty=True)
