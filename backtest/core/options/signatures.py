"""Functions of the API that take declared options, and refuse arguments of a wrong name or type."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import Any, ForwardRef, TypeVar, get_args

from backtest.core.errors import SettingsError, in_short, unknown
from backtest.core.options.conversion import Unsuitable, convert
from backtest.core.options.declaration import Options, declared, fields_of
from backtest.core.options.kinds import Reading

Function = TypeVar("Function", bound=Callable[..., Any])


def with_parameters(function: Callable[..., Any], added: Iterable[inspect.Parameter]) -> inspect.Signature:
    """The function's signature, with `added` in place of its `**options`."""
    signature = inspect.signature(function)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    return signature.replace(parameters=[*own, *added])


def takes(*groups: type[Options], without: Iterable[str] = ()) -> Callable[[Function], Function]:
    """Show the groups' options in the signature and docstring of a function of `**options`, and refuse others.

    The function's own arguments are checked against their annotations, so `takes()` serves one without options.
    """
    chosen = fields_of(groups, without)
    added = [
        inspect.Parameter(one.name, inspect.Parameter.KEYWORD_ONLY, default=one.default, annotation=one.type)
        for one in chosen
    ]

    def decorate(function: Any) -> Any:
        signature = with_parameters(function, added)
        own = with_parameters(function, ()).parameters

        @wraps(function)
        def checked(*arguments: Any, **options: Any) -> Any:
            for name in options:
                if name not in signature.parameters:
                    raise unknown(f"argument of {function.__name__}", name, signature.parameters)
            call = signature.bind(*arguments, **options)
            for name in own.keys() & call.arguments.keys():
                call.arguments[name] = _checked(call.arguments[name], own[name], function.__name__)
            return function(*call.args, **call.kwargs)

        vars(checked).update(__signature__=signature)
        if chosen:
            lines = "".join(f"\n    {one.name}: {declared(one).help}" for one in chosen)
            checked.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{lines}"
        return checked

    return decorate


def _checked(value: Any, parameter: inspect.Parameter, function: str) -> Any:
    """The value as it was given, if it suits the annotation."""
    kind = parameter.annotation
    is_variadic = parameter.kind is parameter.VAR_POSITIONAL
    if value is parameter.default or is_variadic or _is_open(kind):
        return value
    if isinstance(value, Iterator):  # checking would use it up
        value = list(value)
    try:
        convert(value, kind, Reading())
    except Unsuitable as allowed:
        raise SettingsError(f"In {function}, {parameter.name} must be {allowed}, not {in_short(value)}.") from None
    return value


def _is_open(kind: Any) -> bool:
    """Whether the annotation leaves part of the type unsaid. The function then judges the value itself."""
    if kind is Any or kind is inspect.Parameter.empty or isinstance(kind, str | ForwardRef):
        return True
    return any(map(_is_open, get_args(kind)))
