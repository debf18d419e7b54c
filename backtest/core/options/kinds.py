"""The types that options and parameters may have, and how a message describes one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

_PERCENT = "may carry a percent sign"
Fraction = Annotated[float, _PERCENT]  # 0.08, or '8%'
LISTS = (tuple, list, Sequence, Iterable)
_REMOTE = 2**31  # a bound this high is worth naming only to someone who passed it


@dataclass(frozen=True)
class Between:
    """Inclusive bounds on a number, for use in `Annotated`."""

    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Reading:
    """What a type leaves unsaid about how its values are read.

    Attributes:
        separator: what parts the items of a list in text. With None, text is one item.
        folder: where relative paths start. With None, they stay relative.
        is_typed: values are text that a user typed. So 'none' is None, and text of no declared type is guessed.
    """

    bounds: Between = Between()
    separator: str | None = ","
    folder: Path | None = None
    is_typed: bool = False
    takes_percent: bool = False

    def with_marks(self, marks: Sequence[object]) -> Self:
        """With what the marks of an `Annotated` type add."""
        bounds = next((mark for mark in marks if isinstance(mark, Between)), self.bounds)
        return replace(self, bounds=bounds, takes_percent=self.takes_percent or _PERCENT in marks)


def is_union(kind: Any) -> bool:
    return get_origin(kind) in (Union, UnionType)


def alternatives(kind: Any) -> list[Any]:
    """The members of a union other than None, or the type itself."""
    members = get_args(kind) if is_union(kind) else (kind,)
    return [member for member in members if member is not NoneType]


def is_fixed_tuple(kind: Any) -> bool:
    return get_origin(kind) is tuple and Ellipsis not in get_args(kind)


def spell(value: Any) -> str:
    """A value as a user types it."""
    if isinstance(value, tuple | list):
        return "/".join(map(spell, value))
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value)


def describe(kind: Any, reading: Reading, *, is_too_high: bool = False, is_plural: bool = False) -> str:
    """What a type allows, in words that follow 'must be'."""

    def inner(part: Any, reading: Reading = reading, is_plural: bool = is_plural) -> str:
        return describe(part, reading, is_too_high=is_too_high, is_plural=is_plural)

    origin = get_origin(kind) or kind
    arguments = get_args(kind)
    if origin is Annotated:
        return inner(arguments[0], reading.with_marks(arguments[1:]))
    if is_union(kind):
        members = alternatives(kind)
        distinct = [member for member in members if not (member is str and Path in members)]
        return " or ".join(dict.fromkeys(map(inner, distinct)))
    if origin is Literal:
        return f"one of {', '.join(map(spell, arguments))}"
    if is_fixed_tuple(kind):
        wanted = "; ".join(dict.fromkeys(map(inner, arguments)))
        return f"{len(arguments)} values with {reading.separator} between them ({wanted})"
    if origin in LISTS:
        return inner(arguments[0], is_plural=True) if arguments else "a list"
    if origin is Mapping:
        return "NAME=VALUE pairs, each name once"
    if kind in (int, float):
        return _describe_number(kind, reading, is_too_high, is_plural)
    singular, plural = _NOUNS.get(kind) or _nouns_of_class(kind)
    return plural if is_plural else singular


_NOUNS: dict[Any, tuple[str, str]] = {
    bool: ("true or false", "true or false"),
    str: ("text", "names"),
    Path: ("a path", "paths"),
    Any: ("a value", "a list"),
}


def _nouns_of_class(kind: Any) -> tuple[str, str]:
    if hasattr(kind, "parse"):
        try:
            kind.parse("")
        except ValueError as refusal:  # it says what is allowed
            return str(refusal), str(refusal)
    name = getattr(kind, "_public_name", None) or getattr(kind, "__name__", str(kind))
    return f"a {name}", f"a list of {name}"


def _describe_number(kind: type, reading: Reading, is_too_high: bool, is_plural: bool) -> str:
    low = reading.bounds.low
    high = reading.bounds.high
    noun = "whole number" if kind is int else "number"
    words = f"{noun}s" if is_plural else f"a {noun}"
    if is_too_high or high < _REMOTE:
        words += f" from {low:,.12g} to {high:,.12g}"
    elif low == 0:
        words += " that are not negative" if is_plural else " that is not negative"
    elif low > -math.inf:
        words += f" of at least {low:g}"
    return f"{words}, such as 0.08 or 8%" if reading.takes_percent else words
