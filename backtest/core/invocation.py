"""The command line that is being carried out, for the records that it writes."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

HIDDEN = "HIDDEN"
_PRIVATE_FLAGS = ("--scheduler",)  # an address says nothing about results, and may hold a password
_SECRET_NAME = r"[\w-]*(?:password|passwd|secret|token|credentials?|api[_-]?key|access[_-]?key|private[_-]?key|auth)"
_SECRET_ASSIGNMENT = re.compile(rf"(?i)\b({_SECRET_NAME}\s*=)[^,:&)]*")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)")
_commands: list[str] = []


@contextmanager
def carrying_out(arguments: Sequence[str]) -> Iterator[None]:
    shown = ["backtest"]
    for word in arguments:
        flag = word.partition("=")[0]
        if shown[-1] in _PRIVATE_FLAGS:
            shown.append(HIDDEN)
        elif flag in _PRIVATE_FLAGS and flag != word:
            shown.append(f"{flag}={HIDDEN}")
        else:
            shown.append(without_secrets(word))
    _commands.append(shlex.join(shown))
    try:
        yield
    finally:
        _commands.pop()


def current_command() -> str | None:
    """As a shell would take it, less any secret. None in a call from Python."""
    return _commands[-1] if _commands else None


def without_secrets(text: str) -> str:
    """Hides the login in a URL, and the value of a parameter with a name such as token or api_key."""
    return _SECRET_ASSIGNMENT.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(HIDDEN, text))


def is_secret(parameter: str) -> bool:
    return re.fullmatch(_SECRET_NAME, parameter, re.IGNORECASE) is not None
