"""Typed estimator parameters, read from signatures and parsed from text."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from backtest.core.errors import SettingsError
from backtest.core.options import alternatives
from backtest.core.time.spans import Span


@dataclass(frozen=True)
class Between:
    """Inclusive bounds, for use in `Annotated`."""

    low: float
    high: float = math.inf


NonNegative = Annotated[float, Between(0)]
Floor = Annotated[float, Between(0, 1)] | None
_TRUTH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Any
    default: Any

    def parse(self, text: str, owner: str) -> Any:
        try:
            return _parse(text.strip(), self.kind)
        except ValueError as error:
            raise SettingsError(f"{owner}: {self.name} must be {error}, not '{text}'.") from None


def parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The arguments that have defaults. One whose annotation says nothing usable takes its default's type."""
    return {
        name: Parameter(name, _type_of(one, getattr(function, "__globals__", {})), one.default)
        for name, one in inspect.signature(function).parameters.items()
        if one.default is not one.empty
    }


def _type_of(argument: inspect.Parameter, names: dict[str, Any]) -> Any:
    kind, default = argument.annotation, argument.default
    if isinstance(kind, str):
        try:
            kind = get_type_hints(SimpleNamespace(__annotations__={"it": kind}), names, include_extras=True)["it"]
        except (NameError, AttributeError, TypeError, SyntaxError):
            kind = argument.empty
    return type(default) if kind is argument.empty else kind


def spell(value: Any) -> str:
    """A value as a user types it."""
    if isinstance(value, tuple | list):
        return "/".join(map(spell, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def guess_value(text: str) -> Any:
    """The value of text whose type nothing declares."""
    for kind in (int, float, bool | None):
        try:
            return _parse(text, kind)
        except ValueError:
            continue
    return text


def _parse(text: str, kind: Any) -> Any:
    """Raises ValueError with a description of what is allowed."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        value, bounds = _parse(text, arguments[0]), arguments[1]
        if isinstance(bounds, Between) and not bounds.low <= value <= bounds.high:
            raise ValueError(
                f"at least {bounds.low:g}" if bounds.high == math.inf else f"from {bounds.low:g} to {bounds.high:g}"
            )
        return value
    if origin in (Union, UnionType):
        return None if NoneType in arguments and text.lower() == "none" else _parse_any_of(text, alternatives(kind))
    if (origin or kind) in (tuple, list, Sequence):
        parts = text.split("/")
        is_fixed = origin is tuple and Ellipsis not in arguments
        if is_fixed and len(parts) != len(arguments):
            raise ValueError(f"{len(arguments)} values with / between them")
        kinds = arguments if is_fixed else repeat(arguments[0] if arguments else Any)
        return (list if (origin or kind) is list else tuple)(map(_parse, parts, kinds))
    if origin is Literal:
        spellings = {spell(choice).lower(): choice for choice in arguments} | {spell(one): one for one in arguments}
        for spelling in (text, text.lower()):
            if spelling in spellings:
                return spellings[spelling]
        raise ValueError(f"one of {', '.join(map(spell, arguments))}")
    if isinstance(kind, type) and issubclass(kind, Path):
        return Path(text).expanduser().absolute()
    if kind is Span:
        return Span.parse(text)
    if kind is bool:
        if text.lower() not in _TRUTH:
            raise ValueError("true or false")
        return _TRUTH[text.lower()]
    if kind in (int, float):
        try:
            if math.isfinite(number := kind(text)):
                return number
        except ValueError:
            pass
        raise ValueError("a whole number" if kind is int else "a number")
    return text if kind is str else guess_value(text)


def _parse_any_of(text: str, kinds: list[Any]) -> Any:
    wanted = []
    for kind in sorted(kinds, key=lambda kind: kind is str):  # any text is a str, so that goes last
        try:
            return _parse(text, kind)
        except ValueError as error:
            wanted.append(str(error))
    raise ValueError(" or ".join(wanted))
