"""The one converter of options, estimators' parameters and study files."""

from typing import Any

from backtest.core.options.kinds import Reading, describe


class Unsuitable(ValueError):
    """A value that its type does not allow. The message says what it allows, in words that follow 'must be'."""


def convert(value: Any, kind: Any, reading: Reading) -> Any:
    """The value as that type, or `Unsuitable`.

    A type is bool, int, float, `Fraction`, str, Path, Any, a Literal, a class with `parse`, or any other class.
    Or it is a list, tuple, Mapping or union of those, perhaps `Annotated` with `Between`.
    """
    from pydantic import ValidationError

    from backtest.core.options.validators import validator

    try:
        return validator(kind, reading).validate_python(value)
    except ValidationError as error:
        is_too_high = any(one["type"] == "less_than_equal" for one in error.errors())
        raise Unsuitable(describe(kind, reading, is_too_high=is_too_high)) from None
