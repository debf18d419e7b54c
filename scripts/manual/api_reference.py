"""docs/reference/api.md, from signatures and docstrings."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import backtest
from scripts.manual.markup import GENERATED, page, prose, table

_OPENING = Path(__file__).with_name("api_opening.md")
# With everything in `backtest.__all__`, these are the public names. Users meet the first three as results.
_RETURNED = (
    "backtest.simulation.results.Simulation",
    "backtest.studies.grid.robustness.Robustness",
    "backtest.api.verification.verify.Verification",
)
_IN_MODULES = (
    "backtest.data.demo.demo_panel",
    "backtest.data.fetch_french.fetch_french",
    "backtest.data.fetch_wrds.fetch_wrds",
    "backtest.sklearn.CovarianceEstimator",
    "backtest.sklearn.minimum_variance_score",
)
# The methods and properties that users may rely on. The others serve the engine.
_MEMBERS = {
    "Panel": "from_frames open save table returns daily bars info export",
    "Result": "open save summary returns weights factors exposures excluded choices movers risk_forecasts fits "
    "responses info failures caveats at_frequency plot",
    "Window": "periods has daily history bars earlier latest forecast record",
    "Simulation": "summary designs",
    "CovarianceEstimator": "fit score",
}
_SECTION = re.compile(r"^(Args|Attributes|Options|Returns|Raises):\n((?:    .*\n?)+)", re.MULTILINE)
_PARAMETERS = re.compile(r"(?:(?<=ndarray)|(?<=Callable))\[.*\]")  # they would say less than the docstring
_WIDTH = 88  # of a signature, so that it fits the site's column


def api_reference() -> str:
    public = {name: getattr(backtest, name) for name in backtest.__all__}
    public |= {path.rpartition(".")[2]: resolve_name(path) for path in _RETURNED}
    public |= {path: resolve_name(path) for path in _IN_MODULES}
    parts = [GENERATED, _OPENING.read_text("utf-8").strip(), "## Functions"]
    for name, function in public.items():
        if not inspect.isclass(function):
            parts += [f"### {function.__name__}", *_function(name if "." in name else f"backtest.{name}", function)]
    parts.append("## Classes")
    for name, kind in public.items():
        if inspect.isclass(kind):
            parts += [f"### {kind.__name__}", *_class(name, kind)]
    return page(parts)


def _function(name: str, function: Any) -> Iterator[str]:
    yield f"```text\n{_signature(name, function)}\n```"
    yield from _described(function)


def _class(name: str, kind: type) -> Iterator[str]:
    if "." in name:
        yield from _function(name, kind)
    else:
        yield from _described(kind)
    members = {one: _member(kind, one) for one in _MEMBERS.get(kind.__name__, "").split()}
    values = [(f"`{one}`", _meaning(kind, one)) for one, member in members.items() if not callable(member)]
    if values:
        yield table(["Property", "Meaning"], values)
    for one, member in members.items():
        if callable(member):
            yield f"#### {kind.__name__}.{one}"
            yield from _function(one, member)


def _member(kind: type, name: str) -> Any:
    """None for a field of a dataclass. A name that the class has lost raises AttributeError."""
    if name in getattr(kind, "__dataclass_fields__", {}):
        return None
    return getattr(kind, name)


def _meaning(kind: type, name: str) -> str:
    """From the property's docstring, or from that of the base class that has the field."""
    member = _member(kind, name)
    if member is not None:
        return prose(inspect.getdoc(member) or "")
    inherited = "\n".join(inspect.getdoc(base) or "" for base in kind.__mro__)
    return prose(re.findall(rf"^    {name}: (.*)", inherited, re.MULTILINE)[0])


def _signature(name: str, function: Any) -> str:
    """With defaults and without types, which the tables give in words."""
    signature = inspect.signature(function)
    words = []
    for one in signature.parameters.values():
        if one.kind is one.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        if one.name != "self":
            words.append(str(one.replace(annotation=one.empty, default=_plain(one.default))))
    call = f"{name}({', '.join(words)}){_returned(signature.return_annotation)}"
    return textwrap.fill(call, _WIDTH, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False)


def _plain(default: Any) -> Any:
    """A default as a user would type it: a span as '1m'."""
    is_ours = type(default).__module__.startswith("backtest")
    return str(default) if is_ours else default


def _returned(annotation: Any) -> str:
    if annotation is inspect.Signature.empty or annotation is None:
        return ""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    without_modules = re.sub(r"(\w+\.)+|~", "", text)
    return f" -> {_PARAMETERS.sub('', without_modules)}"


def _described(documented: Any) -> Iterator[str]:
    text = inspect.getdoc(documented) or ""
    yield from map(prose, _SECTION.sub("", text).split("\n\n"))
    for heading, body in _SECTION.findall(text):
        entries = re.split(r"\n(?=\S)", textwrap.dedent(body).strip())
        if heading in ("Returns", "Raises"):
            yield f"{heading}: {prose(body)}"
        else:
            column = "Attribute" if heading == "Attributes" else heading.replace("Args", "Argument").removesuffix("s")
            yield table([column, "Meaning"], map(_entry, entries))


def _entry(entry: str) -> tuple[str, str]:
    names, _, meaning = entry.partition(":")
    return ", ".join(f"`{name}`" for name in names.split(", ")), prose(meaning)
