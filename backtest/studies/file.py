"""Reading a study file. Its keys and their types are those of the API's functions."""

import inspect
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_origin

from backtest.api.run import run
from backtest.core.errors import SettingsError, unknown
from backtest.core.options import Reading, Unsuitable, alternatives, convert
from backtest.data.importer import import_data
from backtest.reports.report import report

Keys = dict[str, Any]

_FROM_THE_COMMAND = {"data", "runs", "out", "append", "restate", "overwrite", "jobs", "scheduler", "progress", "figure"}


def _keys_of(function: Callable[..., Any]) -> Keys:
    parameters = inspect.signature(function).parameters
    return {name: one.annotation for name, one in parameters.items() if name not in _FROM_THE_COMMAND}


TYPES = {
    "data": _keys_of(import_data) | {"store": Path},
    "run": _keys_of(run),
    "report": _keys_of(report) | {"measures": tuple[str, ...]},
}


@dataclass
class StudyFile:
    """The tables of a study, with paths taken from the file's own folder. `grid` has each [[grid]] as written."""

    path: Path
    text: str
    data: Keys
    run: Keys
    report: Keys
    grid: list[Keys]


def read_study(path: Path) -> StudyFile:
    try:
        text = path.read_text("utf-8-sig")
        content = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise SettingsError(
            f'{path} is not valid TOML in UTF-8: {error}. Months need quotes, as in "1996-02".'
        ) from error
    study = StudyFile(path, text, data={}, run={}, report={}, grid=[])
    for heading, table in content.items():
        section = heading.lower()
        if section == "grid":
            study.grid = table if isinstance(table, list) else [table]
            if not study.grid or not all(isinstance(block, dict) for block in study.grid):
                raise SettingsError(f"In {path.name}, grid must be a table: [grid], then lines like seed = [0, 1].")
        elif section in TYPES and isinstance(table, dict):
            for written, value in table.items():
                key = plain_key(written)
                if key not in TYPES[section]:
                    raise misplaced(key) or unknown(f"[{section}] key", written, TYPES[section])
                getattr(study, section)[key] = checked(value, TYPES[section][key], f"[{section}] {written}", path)
        else:
            raise misplaced(plain_key(heading)) or unknown("table", heading, [*TYPES, "grid"])
    if "measures" in study.report and not study.grid:
        raise SettingsError(f"In {path.name}, [report] measures chooses what a [grid] is ranked on, and there is none.")
    return study


def plain_key(written: str) -> str:
    return written.lower().replace("-", "_")


def misplaced(key: str) -> SettingsError | None:
    home = next((section for section, keys in TYPES.items() if key in keys), None)
    return SettingsError(f"The key '{key}' belongs under [{home}].") if home else None


def checked(value: Any, kind: Any, where: str, file: Path) -> Any:
    """A TOML value as an argument of that type, with paths taken from the file's folder."""
    try:
        converted = convert(value, kind, Reading(separator=None, folder=file.parent))
    except Unsuitable as allowed:
        # Text such as '50,100' is a list only to the option itself, which knows whether commas part it.
        if isinstance(value, str) and any(get_origin(member) is tuple for member in alternatives(kind)):
            return value
        raise SettingsError(f"In {file.name}, {where} cannot be {value!r}. It must be {allowed}.") from None
    if not _has_paths(converted):
        return value  # as written, since a span must still show whether it had a unit
    if isinstance(converted, tuple):
        return list(converted) if isinstance(value, list) else converted[0]
    return converted


def _has_paths(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return any(map(_has_paths, items)) if isinstance(value, dict | list | tuple) else isinstance(value, Path)
