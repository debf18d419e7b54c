"""Errors that a user can mend. Each message names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_LONGEST_VALUE = 200  # characters


class BacktestError(Exception):
    """Base of every error that the command line shows without a traceback."""


class DataError(BacktestError):
    """A file or table cannot be read without guessing, or holds impossible values."""


class UnclearColumnError(DataError):
    """Its remedy is an option that names a column."""


class SettingsError(BacktestError):
    """An option is invalid, or the data cannot serve it."""


class EstimationError(BacktestError):
    """A strategy has no usable portfolio for one window."""


class OutputError(BacktestError):
    """A folder cannot be written or opened safely."""


class StrategyFailedWarning(UserWarning):
    """A strategy failed and is left out of a result that holds the others."""


def unknown(kind: str, name: str, known: Iterable[str]) -> SettingsError:
    """The error for a mistyped name, with the nearest real one."""
    by_lower = {option.lower(): option for option in known}
    near = get_close_matches(name.lower(), by_lower, n=1)
    if near:
        return SettingsError(f"Unknown {kind} '{name}'. Did you mean '{by_lower[near[0]]}'?")
    choices = f"Choose from: {', '.join(by_lower.values())}." if by_lower else "There are none."
    return SettingsError(f"Unknown {kind} '{name}'. {choices}")


def first_few(items: Iterable[object], total: int, most: int = 8) -> str:
    """A short list for a message: 'a; b and 3 more'."""
    shown = [str(item) for item in islice(items, most)]
    rest = f" and {total - len(shown):,} more" if total > len(shown) else ""
    return "; ".join(shown) + rest


def counted(count: int, noun: str) -> str:
    """Such as '1 day' or '1,260 days'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_short(value: object) -> str:
    """A value for a message. One that would not fit on a line, such as a table, is named by its type."""
    text = repr(value)
    return text if len(text) <= _LONGEST_VALUE and "\n" not in text else f"a {type(value).__name__}"
