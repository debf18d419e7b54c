"""Typed estimator parameters, read from signatures and parsed from text."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from backtest.core.errors import SettingsError
from backtest.core.spans import Span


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
    """The arguments that have defaults. One with no annotation, or a quoted one, takes its default's type."""
    return {
        name: Parameter(name, type(one.default) if _is_untyped(one) else one.annotation, one.default)
        for name, one in inspect.signature(function).parameters.items()
        if one.default is not one.empty
    }


def _is_untyped(argument: inspect.Parameter) -> bool:
    return argument.annotation is argument.empty or isinstance(argument.annotation, str)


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
        return None if NoneType in arguments and text.lower() == "none" else _parse(text, arguments[0])
    if origin is tuple:
        return tuple(_parse(part, arguments[0]) for part in text.split("/"))
    if origin is Literal:
        if text.lower() not in arguments:
            raise ValueError(f"one of {', '.join(arguments)}")
        return text.lower()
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
