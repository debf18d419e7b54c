"""Lengths of time, which mean the same at every frequency."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from backtest.core.errors import counted

Frequency = Literal["monthly", "weekly", "daily"]

PERIODS_A_YEAR: dict[Frequency, int] = {"monthly": 12, "weekly": 52, "daily": 252}
PERIOD_NAMES: dict[Frequency, str] = {"monthly": "month", "weekly": "week", "daily": "day"}
UNIT_OF: dict[Frequency, str] = {"monthly": "m", "weekly": "w", "daily": "d"}
_UNITS_A_YEAR = {"d": 252, "w": 52, "m": 12, "y": 1}
_UNIT_NAMES = {"d": "day", "w": "week", "m": "month", "y": "year"}


@dataclass(frozen=True)
class Span:
    """A number of trading days (d), weeks (w), months (m) or years (y)."""

    count: int
    unit: str

    @classmethod
    def parse(cls, value: object) -> Self:
        """From text such as '1260d'. A bare number means months. ValueError says what is allowed."""
        if isinstance(value, cls):
            return value
        match = re.fullmatch(r"(\d{1,6}) *([dwmy]?)", str(value).strip().lower())
        if not match or not int(match[1]):
            raise ValueError("a whole number of at least 1 with d, w, m or y, such as 1260d or 10y")
        return cls(int(match[1]), match[2] or "m")

    @property
    def years(self) -> float:
        return self.count / _UNITS_A_YEAR[self.unit]

    def periods(self, per_year: float) -> float:
        """Its length on a calendar with `per_year` periods a year. Where weekends trade, they count as days."""
        if self.unit == "d" and per_year >= _UNITS_A_YEAR["d"]:
            return self.count
        return self.count * per_year / _UNITS_A_YEAR[self.unit]

    def whole_periods(self, per_year: float) -> int:
        return max(1, round(self.periods(per_year)))

    @property
    def words(self) -> str:
        """Such as '1,260 days'."""
        return counted(self.count, _UNIT_NAMES[self.unit])

    @property
    def adjective(self) -> str:
        """Such as '120-month'."""
        return f"{self.count:,}-{_UNIT_NAMES[self.unit]}"

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"


MONTH = Span(1, "m")
YEAR = Span(1, "y")
DEFAULT_WINDOWS: dict[Frequency, Span] = {"monthly": Span(120, "m"), "weekly": Span(260, "w"), "daily": Span(1260, "d")}
