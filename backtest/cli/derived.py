"""Command-line options, made from the declarations in `Options` classes."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, Literal, get_origin

from typer import Option
from typer.core import TyperCommand

from backtest.core.options import Function, Options, alternatives, declared, fields_of, flag_of, with_parameters

_METAVARS = {int: "N", float: "X", str: "X"}  # text without a metavar of its own is a number, such as 5%


def with_options(
    *groups: type[Options], without: Iterable[str] = (), reworded: Mapping[str, str] | None = None
) -> Callable[[Function], Function]:
    """Give a command of `**options` a flag for each option of the groups. `reworded` has its own help, by name."""

    def decorate(command: Function) -> Function:
        added = [_parameter(one, (reworded or {}).get(one.name)) for one in fields_of(groups, without)]
        vars(command).update(__signature__=with_parameters(command, added))
        return command

    return decorate


def _parameter(one: Field[Any], own_help: str | None) -> inspect.Parameter:
    rules = declared(one)
    kind, default = _as_typed(alternatives(one.type)[0], one.default, rules.repeatable)
    flag = flag_of(one)
    if default is True:
        flag += f"/--no-{flag.removeprefix('--')}"
    metavar = rules.metavar or _METAVARS.get(kind)
    described = Option(flag, help=own_help or rules.help, metavar=metavar, rich_help_panel=rules.group)
    annotation = Annotated[kind | None, described]  # type: ignore[valid-type]
    return inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _as_typed(kind: Any, default: Any, is_repeatable: bool) -> tuple[Any, Any]:
    """The type and default that typer gets. Whatever it cannot read goes on as text, for the converter."""
    if is_repeatable:
        return list[str], None
    if get_origin(kind) is tuple:
        return str, ",".join(map(str, default or ())) or None
    if kind in (bool, int, float, Path) or get_origin(kind) is Literal:
        return kind, default
    return str, None if default is None else str(default)


class GroupedCommand(TyperCommand):
    """Lists its options under their groups' headings. typer does so only when it draws with rich, which is slow."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record is None:
                continue
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)
