"""Typed estimator parameters, read from signatures and parsed from text."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from backtest.core.errors import SettingsError
from backtest.core.options import Between, Reading, Unsuitable, convert, spell

__all__ = ["Between", "Floor", "NonNegative", "Parameter", "guess_value", "parameters_of", "spell"]

NonNegative = Annotated[float, Between(0)]
Floor = Annotated[float, Between(0, 1)] | None


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Any
    default: Any

    def parse(self, text: str, owner: str) -> Any:
        try:
            return _parse(text.strip(), self.kind)
        except Unsuitable as allowed:
            raise SettingsError(f"{owner}: {self.name} must be {allowed}, not '{text}'.") from None


def parameters_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    """The arguments that have defaults. One whose annotation says nothing usable takes its default's type."""
    return {
        name: Parameter(name, _type_of(one, getattr(function, "__globals__", {})), one.default)
        for name, one in inspect.signature(function).parameters.items()
        if one.default is not one.empty
    }


def _type_of(argument: inspect.Parameter, names: dict[str, Any]) -> Any:
    kind = argument.annotation
    if isinstance(kind, str):
        try:
            kind = get_type_hints(SimpleNamespace(__annotations__={"it": kind}), names, include_extras=True)["it"]
        except (NameError, AttributeError, TypeError, SyntaxError):
            kind = argument.empty
    return type(argument.default) if kind is argument.empty else kind


def guess_value(text: str) -> Any:
    """The value of text whose type nothing declares."""
    return _parse(text, Any)


def _parse(text: str, kind: Any) -> Any:
    """Commas part strategies, so a slash parts a list. A path is made absolute, since workers may start elsewhere."""
    return convert(text, kind, Reading(separator="/", folder=Path.cwd(), is_typed=True))
