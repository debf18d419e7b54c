"""The syntax of 'LABEL=best(lw,poet:k=1|3|5):memory=5y'. A mistake is shown with a mark under its place."""

import math
import re
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from backtest.core.errors import SettingsError

MOST_MEMBERS = 64  # each costs a backtest, and among many more, chance picks the winner
NO_NESTING = "best, mix and auto cannot be members. List their members here instead."

# A label may have brackets too, as in 'best (1y)=lw'. An = after them tells it from a call.
_CALL = re.compile(r"\s*(?:(?P<label>[^=:,]*)=)??\s*(?P<name>best|mix)\s*\((?![^()=:,]*\)[^=:,]*=)", re.IGNORECASE)
_COLON = re.compile(r"(?<!=[A-Za-z])(?<!\|[A-Za-z]):|:(?![\\/])")  # but not the one in C:\
_CONTEXT = 50  # characters shown on each side of a mistake


@dataclass(frozen=True)
class Call:
    """`text` has the members between its brackets, which are at `opens` and `closes`."""

    text: str
    label: str | None
    name: str
    opens: int
    closes: int

    @property
    def members(self) -> str:
        return self.text[self.opens + 1 : self.closes]

    @property
    def parameters(self) -> str:
        """Such as ':memory=5y'."""
        return self.text[self.closes + 1 :].strip()

    def error_at(self, member: str, message: str, part: str = "") -> SettingsError:
        """The error for that member, or for that part of it."""
        head = re.escape(member.partition(":")[0] if member not in self.members else member)
        found = re.search(rf"[(,]\s*({head})\s*[:,)]", self.text[self.opens :])
        start = self.opens + (found.start(1) if found else 1)
        return _error(self.text, max(self.text.find(part, start), start), message)


class Candidate(NamedTuple):
    """A member with one value for each parameter. `suffix` has those that were listed, as in ':k=3'."""

    text: str
    suffix: str


def find_call(text: str) -> Call | None:
    """The call that one strategy's text is, if it is one."""
    match = _CALL.match(text)
    if not match:
        return None
    label = match["label"]
    if label is not None and not label.strip():
        raise _error(text, match.end("label"), "A label is missing before this =.")
    opens = match.end() - 1
    call = Call(text, label and label.strip(), match["name"].lower(), opens, _closing(text, opens))
    if call.parameters and not call.parameters.startswith(":"):
        place = len(text.rstrip()) - len(call.parameters)
        raise _error(text, place, "After the closing bracket comes a comma, or a colon and a parameter.")
    gap = re.search(r"[(,]\s*[,)]", text[opens : call.closes + 1])
    if gap:
        raise _error(text, opens + gap.end() - 1, "A member is missing here.")
    return call


def _closing(text: str, opens: int) -> int:
    depth = 0
    for place in range(opens, len(text)):
        depth += {"(": 1, ")": -1}.get(text[place], 0)
        if not depth:
            return place
    raise _error(text, opens, "This bracket is never closed.")


def split_at_commas(text: str) -> list[str]:
    """The parts that are not blank. A call stays whole."""
    parts = []
    start = 0
    while start <= len(text):
        match = _CALL.match(text, start)
        comma = text.find(",", _closing(text, match.end() - 1) if match else start)
        stop = len(text) if comma < 0 else comma
        parts.append(text[start:stop].strip())
        start = stop + 1
    return [part for part in parts if part]


def split_at_colons(spec: str) -> list[str]:
    """A strategy's name, and each of its 'key=value'."""
    return [part.strip() for part in _COLON.split(spec)]


def without_members(spec: str) -> str:
    call = find_call(spec)
    return call.name + call.parameters if call else spec


def candidates_of(specs: list[str], call: Call) -> list[list[Candidate]]:
    """For each of the call's members, every combination of the values that it lists."""
    listed = [_listed(spec, call) for spec in specs]
    total = 0
    for spec, parts in zip(specs, listed, strict=True):
        total += math.prod(map(len, parts))
        if total > MOST_MEMBERS:
            message = f"This makes {total:,} members, and the limit is {MOST_MEMBERS}. List fewer candidates."
            raise call.error_at(spec, message)
    return [[_candidate(parts, picks) for picks in product(*parts)] for parts in listed]


def _listed(spec: str, call: Call) -> list[list[str]]:
    """'poet:k=1|3' gives [['poet'], ['k=1', 'k=3']]."""
    if _CALL.match(spec):
        raise call.error_at(spec, NO_NESTING)
    name, *assignments = split_at_colons(spec)
    if "|" in name:
        raise call.error_at(spec, "Commas part the members. | parts only the values of a parameter.", "|")
    parts = [[name]]
    for assignment in assignments:
        key, equals, listed = assignment.partition("=")
        values = [value.strip() for value in listed.split("|")]
        if not equals or not all(values):
            raise call.error_at(spec, f"A value of {key} is missing. Write parameters as poet:k=1|3:c=1.", assignment)
        parts.append([f"{key.strip()}={value}" for value in dict.fromkeys(values)])
    return parts


def _candidate(parts: list[list[str]], picks: tuple[str, ...]) -> Candidate:
    varied = [pick for pick, options in zip(picks, parts, strict=True) if len(options) > 1]
    return Candidate(":".join(picks), "".join(f":{pick}" for pick in varied))


def refuse_stray_brackets(name: str) -> None:
    """Explain an unknown name that has a bracket."""
    if "(" in name:
        raise _error(name, name.index("("), "Only best and mix take members in brackets. Parameters follow a colon.")
    if ")" in name:
        raise _error(name, name.index(")"), "This bracket closes nothing.")


def _error(text: str, place: int, message: str) -> SettingsError:
    start = max(place - _CONTEXT, 0)
    shown = re.sub(r"\s", " ", text[start : place + _CONTEXT])
    return SettingsError(f"{message}\n  {shown}\n  {' ' * (place - start)}^")
