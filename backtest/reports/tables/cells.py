"""A table of formatted cells."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

USUAL_DIGITS = 3
_MOST_DIGITS = 7
_MOST_EXTRA_DIGITS = 2  # to tell values apart: a smaller gap means nothing, and would widen every column
_SMALL = 0.05  # three decimals would leave a smaller value less than two significant figures
_EXPONENT_FROM = 1e5
_SAME = 1e-9  # relative: closer values differ only by rounding
_SMALLEST_P = 0.001
_STAR_LEVELS = (0.1, 0.05, 0.01)


@dataclass
class Number:
    value: float
    digits: int = USUAL_DIGITS
    is_best: bool = False
    marks: str = ""
    error: float | None = None  # a standard error, shown in brackets
    form: Literal["plain", "p-value", "bracketed"] = "plain"

    @property
    def is_below_print(self) -> bool:
        return self.form == "p-value" and self.value < _SMALLEST_P

    @property
    def text(self) -> str:
        if self.is_below_print:
            return f"< {_SMALLEST_P}"
        if self.form == "bracketed":
            return "" if math.isnan(self.value) else f"({_spell(self.value, self.digits)})"
        return _spell(self.value, self.digits)

    @property
    def suffix(self) -> str:
        if self.error is None or math.isnan(self.value + self.error):
            return ""
        return f" ({_spell(self.error, self.digits)})"


def _spell(value: float, digits: int) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.1e}" if abs(value) >= _EXPONENT_FROM else f"{value:z.{digits}f}"


Cell = str | Number
Row = list[Cell] | str  # text alone is a heading across the table


@dataclass
class Table:
    """`groups` are headings above `header`, each with the number of columns that it spans."""

    name: str  # of its files
    title: str
    header: list[str]
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    groups: list[tuple[str, int]] = field(default_factory=list)

    @property
    def flat_header(self) -> list[str]:
        """For formats that have one line of headings."""
        above = [heading for heading, span in self.groups for _ in range(span)] or [""] * len(self.header)
        return [f"{group}: {name}" if group else name for group, name in zip(above, self.header, strict=True)]


def plain_text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text + cell.marks + cell.suffix


def p_value(p: float) -> Number:
    return Number(p, form="p-value")


def p_phrase(p: float) -> str:
    """'p = 0.031' or 'p < 0.001'."""
    cell = p_value(p)
    return f"p {cell.text}" if cell.is_below_print else f"p = {cell.text}"


def stars(p: float) -> str:
    """One each for 10%, 5% and 1%."""
    return "".join("*" for level in _STAR_LEVELS if p < level)


def digits_for(values: Iterable[float]) -> int:
    """Three decimals, or for small values as many as give the middle one three significant figures."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    middle = statistics.median_low(sizes or [1])
    leading_zeros = -math.floor(math.log10(middle)) - 1 if middle < _SMALL else 0
    return min(USUAL_DIGITS + leading_zeros, _MOST_DIGITS)


def digits_to_tell_apart(groups: Iterable[Iterable[float]], least: int) -> int:
    """The fewest decimals, from `least`, at which the distinct values within each group print differently."""
    ordered = [sorted(value for value in group if math.isfinite(value)) for group in groups]
    neighbours = [pair for values in ordered for pair in pairwise(values) if not math.isclose(*pair, rel_tol=_SAME)]
    for digits in range(least, least + _MOST_EXTRA_DIGITS):
        if all(_spell(low, digits) != _spell(high, digits) for low, high in neighbours):
            return digits
    return least + _MOST_EXTRA_DIGITS


def with_best(values: Sequence[float], lowest: bool, digits: int = USUAL_DIGITS) -> list[Number]:
    """Cells in which the best value, and any that prints the same, is marked."""
    known = [round(value, digits) for value in values if not math.isnan(value)]
    extreme = min if lowest else max
    best = extreme(known) if len(known) > 1 else None
    return [Number(value, digits, not math.isnan(value) and round(value, digits) == best) for value in values]
