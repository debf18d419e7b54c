"""docs/reference/cli.md, from the commands themselves."""

import re
from collections.abc import Iterator
from typing import Any

import typer

from backtest.cli.app import app
from scripts.manual.markup import GENERATED, page, prose, table

_OPENING = "Every command takes `-h` or `--help`. `backtest --version` shows the version."
_PLAIN_TYPES = {"<str>": "TEXT", "<int>": "N", "<float>": "X", "<path>": "PATH"}


def commands(group: Any = None, name: str = "backtest") -> Iterator[tuple[str, Any]]:
    """Each command that does something, by its whole name."""
    group = group or typer.main.get_command(app)
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def cli_reference() -> str:
    every = dict(commands())
    rows = [(f"[`{name}`](#{name.replace(' ', '-')})", prose(_summary(one))) for name, one in every.items()]
    parts = [GENERATED, "# Commands", _OPENING, table(["Command", "What it does"], rows)]
    first_shown: dict[str, str] = {}
    for name, command in every.items():
        context = typer.Context(command, info_name=name)
        arguments = [one.metavar or one.name.upper() for one in command.params if _is_argument(one)]
        parts += [f"## {name}", f"`{' '.join([name, *arguments])} [OPTIONS]`"]
        parts += map(prose, command.help.split("\n\n"))
        for group, options in _groups(command).items():
            shown = table([group, "Meaning", "Default"], [_row(one, context) for one in options])
            first = first_shown.setdefault(shown, name)
            parts.append(shown if first == name else _as_for(group, options, first))
    return page(parts)


def _summary(command: Any) -> str:
    return re.split(r"(?<=\.)\s", command.help)[0]


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _groups(command: Any) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {}
    for parameter in command.params:
        if not parameter.hidden:
            groups.setdefault(parameter.rich_help_panel or "Option", []).append(parameter)
    return groups


def _as_for(group: str, options: list[Any], command: str) -> str:
    flags = ", ".join(f"`{one.opts[-1]}`" for one in options)
    return f"**{group}**, as for [`{command}`](#{command.replace(' ', '-')}): {flags}."


def _row(parameter: Any, context: Any) -> tuple[str, str, str]:
    meaning = prose(parameter.help or "")
    if _is_argument(parameter):
        return f"`{parameter.metavar or parameter.name.upper()}`", meaning, _default(parameter)
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    value = "" if parameter.is_flag else parameter.get_help_record(context)[0].split()[-1]
    if "|" in value:
        choices = ", ".join(f"`{choice}`" for choice in value.strip("<>[]").split("|"))
        meaning += f" One of {choices}."
        value = "CHOICE"
    usage = f"{flags} {_PLAIN_TYPES.get(value, value)}".strip()
    return f"`{usage}`", meaning.strip(), _default(parameter)


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if parameter.default is True:
        return "on"
    if parameter.default is None or parameter.default is False or parameter.default == "":
        return ""
    return f"`{parameter.default}`"
