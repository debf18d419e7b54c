"""From [grid] to the backtests that it asks for."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from backtest.core.errors import DataError, SettingsError, unknown
from backtest.core.options import alternatives
from backtest.engine.prepare.mandate import plain_rule
from backtest.engine.settings import Settings
from backtest.strategies.strategy import COMMON_PARAMETERS
from backtest.studies.entries import Entry
from backtest.studies.file import TYPES, Keys, StudyFile, checked, misplaced, plain_key

_SETTINGS = {one.name for one in fields(Settings)}
_UNSET = "none"  # TOML has no null
_MOST_VARIANTS = 10_000


@dataclass(frozen=True)
class Variant:
    """One backtest of a grid. Its sizes, which share their networks, are cells of their own.

    Attributes:
        choices: its value on each of the grid's axes but `top`, as text.
        strategies: text by label.
    """

    choices: dict[str, str]
    settings: Settings
    strategies: dict[str, str]

    @property
    def name(self) -> str:
        return _name(self.choices)


@dataclass(frozen=True)
class _Axis:
    """A run setting or, with `labels`, a parameter of those strategies. `values` are (text, argument)."""

    name: str
    key: str
    values: list[tuple[str, Any]]
    labels: tuple[str, ...] = ()


def variants_of(study: StudyFile, run: Keys, entries: Mapping[str, Entry]) -> list[Variant]:
    """Every combination within each [[grid]], on top of the settings `run`. One that recurs is kept once."""
    variants: dict[str, Variant] = {}
    for block in study.grid:
        axes = [_axis(name, values, study.path, entries) for name, values in _flattened(block)]
        _check_axes(axes)
        for picks in product(*(axis.values for axis in axes)):
            variant = _variant(list(zip(axes, picks, strict=True)), run, entries)
            variants.setdefault(repr((variant.settings, variant.strategies)), variant)
    if len(variants) == 1 and len(next(iter(variants.values())).settings.sizes) == 1:
        raise SettingsError("[grid] varies nothing. Give it a line such as window = [60, 120], or drop it.")
    return list(variants.values())


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which cell an error is about."""
    try:
        yield
    except (SettingsError, DataError) as error:
        raise type(error)(f"In the grid's cell with {name}: {error}") from error


def _name(choices: Mapping[str, str]) -> str:
    return ", ".join(f"{axis}={text}" for axis, text in choices.items()) or "the settings of [run]"


def _flattened(block: Keys) -> Iterator[tuple[str, Any]]:
    """TOML reads poet.k as a table within a table."""
    for name, values in block.items():
        if isinstance(values, dict):
            yield from ((f"{name}.{inner}", own) for inner, own in _flattened(values))
        else:
            yield name, values


def _axis(written: str, given: Any, file: Path, entries: Mapping[str, Entry]) -> _Axis:
    values = given if isinstance(given, list) else [given]
    key = plain_key(written)
    if not values:
        raise SettingsError(f"In {file.name}, [grid] {written} has no values.")
    if key == "top":
        sizes = [size for size in values if size != _UNSET]  # one run holds them all
        runs = [checked(sizes, TYPES["run"][key], "[grid] top", file)] if sizes else []
        if _UNSET in values:
            runs.append([])
        return _Axis(key, key, [("", own) for own in runs])
    if key in _SETTINGS:
        return _Axis(key, key, [(_text(value), _setting(key, value, file)) for value in values])
    return _parameter_axis(written, values, file, entries)


def _parameter_axis(written: str, values: list[Any], file: Path, entries: Mapping[str, Entry]) -> _Axis:
    """`written` is 'k', 'poet.k' or 'poet:k'."""
    at = max(written.rfind("."), written.rfind(":"))
    owner = written[: max(at, 0)]
    labels, parameter = _owners(owner, written[at + 1 :], entries)
    declared = entries[labels[0]].strategy.estimator.parameters.get(parameter)
    is_file = declared is not None and Path in alternatives(declared.kind)
    texts = [_text(value) for value in values]
    if any(":" in text for text in texts) and not is_file:
        raise SettingsError(f"In {file.name}, the values of [grid] {written} cannot hold a colon.")
    arguments = [(file.parent / text).absolute() if is_file and text != _UNSET else text for text in texts]
    name = f"{owner}.{parameter}" if owner else parameter
    return _Axis(name, parameter, list(zip(texts, arguments, strict=True)), labels)


def _setting(key: str, value: Any, file: Path) -> Any:
    kind = TYPES["run"][key]
    if value == _UNSET and NoneType in get_args(kind):
        return None
    return checked(value, kind, f"[grid] {key}", file)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _owners(owner: str, written: str, entries: Mapping[str, Entry]) -> tuple[tuple[str, ...], str]:
    """The labels of the strategies that a parameter is varied for, and its own spelling."""
    candidates = dict(entries)
    if owner:
        by_label = {label: one for label, one in entries.items() if label.lower() == owner.lower()}
        candidates = by_label or {
            label: one for label, one in entries.items() if one.strategy.estimator.name == owner.lower()
        }
        if not candidates:
            raise unknown("strategy in [grid]", owner, entries)
    known = list(dict.fromkeys(name for one in candidates.values() for name in one.parameters))
    parameter = written if written in known else plain_key(written)
    if parameter not in known:
        if owner:
            raise unknown(f"{owner} parameter", written, known)
        others = [name for name in known if name not in COMMON_PARAMETERS]
        raise misplaced(parameter) or unknown("[grid] key", written, [*sorted(_SETTINGS), *others])
    labels = tuple(
        label for label, one in candidates.items() if parameter in one.parameters and not one.sets(parameter)
    )
    if not labels:
        raise SettingsError(f"[grid] varies {parameter}, but [run] strategies already sets it. Drop one of the two.")
    return labels, parameter


def _check_axes(axes: list[_Axis]) -> None:
    varied = [(label, axis.key) for axis in axes for label in axis.labels or ("",)]
    twice = next((pair for pair in varied if varied.count(pair) > 1), None)
    if twice:
        raise SettingsError(f"[grid] varies {'.'.join(filter(None, twice))} twice. Drop one line.")
    count = math.prod(len(axis.values) for axis in axes)
    if count > _MOST_VARIANTS:
        raise SettingsError(
            f"[grid] asks for {count:,} backtests. To vary one thing at a time, split it into several [[grid]] tables."
        )


def _variant(picks: list[tuple[_Axis, tuple[str, Any]]], run: Keys, entries: Mapping[str, Entry]) -> Variant:
    choices = {}
    options = dict(run)
    own = dict(entries)
    for axis, (text, argument) in picks:
        if axis.name != "top":
            choices[axis.name] = text
        if not axis.labels:
            options[axis.key] = argument
        for label in axis.labels:
            own[label] = own[label].with_parameter(axis.key, argument)
    with naming(_name(choices)):
        settings = Settings(**options)
        plain_rule(settings)
    return Variant(choices, settings, {label: entry.text for label, entry in own.items()})


def on_months(variant: Variant, start: str, end: str) -> Variant:
    """Where a variant names no months of its own, it gets these."""
    settings = variant.settings
    return replace(variant, settings=replace(settings, start=settings.start or start, end=settings.end or end))
