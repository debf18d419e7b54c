"""Command-line options, made from the declarations in `Options` classes."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from typer import Option

from backtest.core.options import Function, Options, alternatives, declared, fields_of, flag_of, with_parameters


def with_options(*groups: type[Options], without: Iterable[str] = ()) -> Callable[[Function], Function]:
    """Give a command of `**options` a flag for each option of the groups."""

    def decorate(command: Function) -> Function:
        added = [_parameter(one) for one in fields_of(groups, without)]
        vars(command).update(__signature__=with_parameters(command, added))
        return command

    return decorate


def _parameter(one: Field[Any]) -> inspect.Parameter:
    rules, kind, flag = declared(one), alternatives(one.type)[0], flag_of(one)
    default: Any = one.default
    if get_origin(kind) is tuple and rules.repeatable:
        kind, default = list[Path] if get_args(kind)[0] is Path else list[str], None
    elif get_origin(kind) is tuple:
        kind, default = str, ",".join(map(str, default)) if default else None
    elif kind not in (bool, int, float, Path) and get_origin(kind) is not Literal:
        kind, default = str, None if default is None else str(default)
    if default is True:
        flag += f"/--no-{flag[2:]}"
    annotation = Annotated[kind | None, Option(flag, help=rules.help, metavar=rules.metavar)]  # type: ignore[valid-type]
    return inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
