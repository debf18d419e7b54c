"""Options, each declared once with its type, default, bounds and help.

The command line, the API's signatures, study files and saved records all derive from the declarations.
This module imports little, so that `backtest --help` stays quick.
"""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Self, TypeVar, Union, get_args, get_origin

from backtest.core.errors import SettingsError, unknown

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declaration:
    """What an option's type and default leave unsaid.

    Attributes:
        low, high: inclusive bounds on a number, or on each number of a tuple.
        flag: the command line's name, where it is not the field's.
        repeatable: a tuple is given by repeating the flag, so commas do not split its text.
        group: the heading under which `--help` lists it.
    """

    help: str
    metavar: str | None = None
    low: float = -math.inf
    high: float = math.inf
    flag: str | None = None
    repeatable: bool = False
    group: str | None = None


def option(default: Any, help: str, *, notes: Mapping[str, Any] | None = None, **details: Any) -> Any:
    """A field of an `Options` dataclass. `details` are those of `Declaration`, and `notes` join its metadata."""
    return field(default=default, metadata={"declared": Declaration(help, **details), **(notes or {})})


def declared(one: Field[Any]) -> Declaration:
    return one.metadata["declared"]


def flag_of(one: Field[Any]) -> str:
    return declared(one).flag or f"--{one.name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of frozen dataclasses whose fields are `option`s. Values are converted to their types and checked.

    A type is bool, int, float, str, Path, Any, a Literal, a class with `parse`, a tuple of one, or a union.
    """

    def __post_init__(self) -> None:
        for one in fields(self):
            value = getattr(self, one.name)
            try:
                object.__setattr__(self, one.name, _converted(value, one.type, declared(one)))
            except ValueError as error:
                raise SettingsError(f"{flag_of(one)} must be {error}, not {value!r}.") from None

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        """From those of the given values that are this class's options."""
        return cls(**{one.name: given[one.name] for one in fields(cls) if one.name in given})

    def as_json(self) -> dict[str, Any]:
        return {one.name: _plain(getattr(self, one.name)) for one in fields(self)}


def fields_of(groups: Iterable[type[Options]], without: Iterable[str] = ()) -> list[Field[Any]]:
    by_name = {one.name: one for group in groups for one in fields(group)}
    return [one for name, one in by_name.items() if name not in without]


def with_parameters(function: Callable[..., Any], added: Iterable[inspect.Parameter]) -> inspect.Signature:
    """The function's signature, with `added` in place of its `**options`."""
    signature = inspect.signature(function)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    return signature.replace(parameters=[*own, *added])


def takes(*groups: type[Options], without: Iterable[str] = ()) -> Callable[[Function], Function]:
    """Show the groups' options in the signature and docstring of a function of `**options`, and refuse others."""
    chosen = fields_of(groups, without)

    def decorate(function: Any) -> Any:
        keyword = inspect.Parameter.KEYWORD_ONLY
        signature = with_parameters(
            function, (inspect.Parameter(one.name, keyword, default=one.default, annotation=one.type) for one in chosen)
        )

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            for name in options:
                if name not in signature.parameters:
                    raise unknown(f"argument of {function.__name__}", name, signature.parameters)
            return function(*arguments, **options)

        lines = "".join(f"\n    {one.name}: {declared(one).help}" for one in chosen)
        vars(checked).update(__signature__=signature)
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{lines}"
        return checked

    return decorate


def alternatives(kind: Any) -> list[Any]:
    """The members of a union other than None, or the type itself."""
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    return [member for member in members if member is not NoneType]


def _converted(value: Any, kind: Any, rules: Declaration) -> Any:
    """Raises ValueError with a description of what is allowed."""
    if value is None and NoneType in get_args(kind):
        return None
    wanted = []
    for member in alternatives(kind):
        try:
            return _as_one_type(value, member, rules)
        except ValueError as error:
            wanted.append(str(error))
    raise ValueError(" or ".join(wanted))


def _as_one_type(value: Any, kind: Any, rules: Declaration) -> Any:
    if kind is Any:
        return value
    if get_origin(kind) is tuple:
        return _as_tuple(value, get_args(kind)[0], rules)
    if get_origin(kind) is Literal:
        if str(value).lower() in get_args(kind):
            return str(value).lower()
        raise ValueError(f"one of {', '.join(get_args(kind))}")
    if kind in (int, float):
        return _as_number(value, kind, rules)
    if kind is bool:
        if value in (True, False):
            return bool(value)
        raise ValueError("true or false")
    if kind is Path:
        if isinstance(value, str | os.PathLike):
            return Path(value)
        raise ValueError("a path")
    if kind is str:
        if value is None or isinstance(value, bool | list | tuple | dict):
            raise ValueError("text")
        return str(value)
    return kind.parse(value)


def _as_tuple(value: Any, kind: Any, rules: Declaration) -> tuple[Any, ...]:
    if isinstance(value, str) and kind in (int, float):
        items: Any = [_number_or_text(part, kind) for part in value.replace(",", " ").split()]
    elif isinstance(value, str) and kind is not Path and not rules.repeatable:
        items = [part.strip() for part in value.split(",")]
    elif isinstance(value, Iterable) and not isinstance(value, str):
        items = value
    else:
        items = () if value is None else (value,)
    if kind in (int, float):
        return tuple(_as_number(item, kind, rules, is_one_of_several=True) for item in items)
    return tuple(_converted(item, kind, rules) for item in items)


def _number_or_text(text: str, kind: type) -> Any:
    try:
        return kind(text)
    except ValueError:
        return text


def _as_number(value: Any, kind: type, rules: Declaration, is_one_of_several: bool = False) -> Any:
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if is_number and math.isfinite(value) and rules.low <= value <= rules.high:
        return kind(value)
    noun = "whole number" if kind is int else "number"
    noun, verb = (f"{noun}s", "are") if is_one_of_several else (f"a {noun}", "is")
    if is_number and value > rules.high:
        raise ValueError(f"{noun} from {rules.low:,.12g} to {rules.high:,.12g}")
    if rules.low == 0:
        raise ValueError(f"{noun} that {verb} not negative")
    raise ValueError(f"{noun} of at least {rules.low:g}" if rules.low > -math.inf else noun)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)
