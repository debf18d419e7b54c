"""Dataclasses whose fields are options."""

import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self

from backtest.core.errors import SettingsError, in_short
from backtest.core.options.conversion import Unsuitable, convert
from backtest.core.options.kinds import Between, Reading

A_TABLE = "a table in memory"  # begins what a record says of an option that was given a pandas object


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

    @property
    def reading(self) -> Reading:
        return Reading(Between(self.low, self.high), separator=None if self.repeatable else ",")


def option(default: Any, help: str, *, notes: Mapping[str, Any] | None = None, **details: Any) -> Any:
    """A field of an `Options` dataclass. `details` are those of `Declaration`, and `notes` join its metadata."""
    return field(default=default, metadata={"declared": Declaration(help, **details), **(notes or {})})


def declared(one: Field[Any]) -> Declaration:
    return one.metadata["declared"]


def flag_of(one: Field[Any]) -> str:
    return declared(one).flag or f"--{one.name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class Options:
    """Base of frozen dataclasses whose fields are `option`s. Values are converted to their types and checked."""

    def __post_init__(self) -> None:
        for one in fields(self):
            value = getattr(self, one.name)
            if value is one.default:
                continue
            try:
                object.__setattr__(self, one.name, convert(value, one.type, declared(one).reading))
            except Unsuitable as allowed:
                raise SettingsError(f"{flag_of(one)} must be {allowed}, not {in_short(value)}.") from None

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> Self:
        """From those of the given values that are this class's options."""
        return cls(**{one.name: given[one.name] for one in fields(cls) if one.name in given})

    def as_json(self) -> dict[str, Any]:
        return {one.name: _plain(getattr(self, one.name)) for one in fields(self)}


def fields_of(groups: Iterable[type[Options]], without: Iterable[str] = ()) -> list[Field[Any]]:
    by_name = {one.name: one for group in groups for one in fields(group)}
    return [one for name, one in by_name.items() if name not in without]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if hasattr(value, "to_csv"):
        return f"{A_TABLE} (digest {zlib.crc32(value.to_csv().encode()):08x})"
    return str(value)
