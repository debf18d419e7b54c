"""pydantic's validators for our types. Each first turns what people type into a plain value, then is strict."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, partial
from numbers import Integral, Real
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    PlainValidator,
    StrictBool,
    StrictStr,
    TypeAdapter,
)

from backtest.core.options.kinds import LISTS, Reading, alternatives, is_fixed_tuple, is_union, spell

# Not pydantic's own words, by which the 't' of dist=t would be true.
_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_GUESSED = int | float | bool | str | None


def validator(kind: Any, reading: Reading) -> TypeAdapter[Any]:
    try:
        return _remembered(kind, repr(kind), reading)
    except TypeError:  # a plug-in's annotation need not be hashable
        return TypeAdapter(_validated(kind, reading))


@lru_cache(maxsize=1024)
def _remembered(kind: Any, spelling: str, reading: Reading) -> TypeAdapter[Any]:
    """`spelling` tells `int | float` from `float | int`, which are equal."""
    return TypeAdapter(_validated(kind, reading))


def _validated(kind: Any, reading: Reading) -> Any:
    """The type as pydantic is to see it."""
    origin = get_origin(kind) or kind
    arguments = get_args(kind)
    if origin is Annotated:
        return _validated(arguments[0], reading.with_marks(arguments[1:]))
    if is_union(kind):
        return _union(kind, reading)
    if origin is Literal:
        return _prepared(kind, partial(_choice, arguments))
    if origin in LISTS:
        return _list(kind, reading)
    if origin is Mapping:
        values = _validated(arguments[1] if arguments else Any, reading)
        return _prepared(dict[StrictStr, values], _pairs)  # type: ignore[valid-type]
    if kind in (int, float):
        return _number(kind, reading)
    if kind is bool:
        return _prepared(StrictBool, partial(_truth, reading.is_typed))
    if kind is str:
        return _prepared(StrictStr, _text)
    if isinstance(kind, type) and issubclass(kind, Path):
        return Annotated[Any, PlainValidator(partial(_path, reading.folder))]
    if hasattr(kind, "parse"):
        return Annotated[Any, PlainValidator(lambda value: kind.parse(value))]
    if reading.is_typed:
        return _union(_GUESSED, reading)
    is_class = isinstance(origin, type) and origin is not Any
    return InstanceOf[origin] if is_class else Any  # type: ignore[misc, valid-type]


def _prepared(kind: Any, prepare: Callable[[Any], Any]) -> Any:
    return Annotated[kind, BeforeValidator(lambda value: prepare(value))]


def _union(kind: Any, reading: Reading) -> Any:
    """The first member that fits. Text and Any fit nearly everything, so they go last."""
    members = sorted(alternatives(kind), key=lambda member: (member is Any, member is str))
    tried = [_validated(member, reading) for member in members]
    if Path in members and str in members:  # a number may be a name, but is no path
        tried[members.index(str)] = StrictStr
    if NoneType in get_args(kind):
        tried.insert(0, _prepared(None, partial(_nothing, reading.is_typed)))
    return Annotated[Union[tuple(tried)], Field(union_mode="left_to_right")]  # noqa: UP007


def _list(kind: Any, reading: Reading) -> Any:
    arguments = get_args(kind) or (Any, ...)
    origin = get_origin(kind) or kind
    if origin is Iterable and not reading.is_typed:  # an argument of the API, which splits its own text
        return _prepared(list[_validated(arguments[0], reading)], _collection)  # type: ignore[misc]
    if is_fixed_tuple(kind):
        whole: Any = tuple[tuple(_validated(part, reading) for part in arguments)]  # type: ignore[misc]
    else:
        whole = tuple[_validated(arguments[0], reading), ...]  # type: ignore[misc]
    if arguments[0] is Path and not reading.is_typed:  # a file's name may have a comma
        reading = replace(reading, separator=None)
    whole = _prepared(whole, partial(_items, reading.separator, Any if is_fixed_tuple(kind) else arguments[0]))
    return Annotated[whole, AfterValidator(lambda items: list(items))] if origin is list else whole


def _number(kind: type, reading: Reading) -> Any:
    low = reading.bounds.low if reading.bounds.low > -math.inf else None
    high = reading.bounds.high if reading.bounds.high < math.inf else None
    rules = Field(strict=True, ge=low, le=high, allow_inf_nan=False if kind is float else None)
    return _prepared(Annotated[kind, rules], partial(_as_number, kind, reading))


def _as_number(kind: type, reading: Reading, value: Any) -> Any:
    if isinstance(value, str) and reading.takes_percent and value.strip().endswith("%"):
        return _from_percent(value)
    if isinstance(value, str) and (reading.is_typed or reading.takes_percent):
        return kind(value)
    is_number = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not is_number:
        raise ValueError
    return kind(value)


def _from_percent(text: str) -> float:
    """In decimal arithmetic, so that 0.7% is exactly what 0.007 is."""
    try:
        return float(Decimal(text.strip().removesuffix("%")) / 100)
    except ArithmeticError:
        raise ValueError from None


def _truth(is_typed: bool, value: Any) -> Any:
    """NumPy's booleans, 0 and 1 will do too."""
    if isinstance(value, str) and not is_typed:
        raise ValueError
    return _TRUTH.get(str(value).lower(), value)


def _nothing(is_typed: bool, value: Any) -> Any:
    return None if is_typed and str(value).lower() == "none" else value


def _text(value: Any) -> Any:
    """Numbers and dates name things too."""
    is_single = value is not None and not isinstance(value, bool | Iterable)
    return str(value) if is_single else value


def _choice(choices: tuple[Any, ...], value: Any) -> Any:
    """Case matters only where two choices differ in nothing else."""
    by_spelling = {spell(choice).lower(): choice for choice in choices} | {spell(choice): choice for choice in choices}
    for spelling in (str(value), str(value).lower()):
        if spelling in by_spelling:
            return by_spelling[spelling]
    raise ValueError


def _path(folder: Path | None, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ValueError
    path = Path(os.path.expanduser(value))
    return folder / path if folder else path


def _items(separator: str | None, kind: Any, value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, Mapping):
        return [f"{name}={item}" for name, item in value.items()]
    if isinstance(value, str) and separator and kind in (int, float):
        return [kind(part) for part in value.replace(separator, " ").split()]
    if isinstance(value, str) and separator:
        return [part.strip() for part in value.split(separator)]
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)


def _collection(value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise ValueError
    return list(value)


def _pairs(value: Any) -> dict[Any, Any]:
    """From a mapping, or from 'NAME=VALUE' alone or in a list. No name may come twice."""
    if isinstance(value, Mapping):
        return dict(value)
    pairs = {}
    for text in _items(None, str, value):
        name, sign, item = (part.strip() for part in str(text).partition("="))
        if not (name and sign and item) or name in pairs:
            raise ValueError
        pairs[name] = item
    return pairs
