"""What strategies chose on each date: a combination's shares, or whatever an estimator recorded."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from backtest.engine.forecasts.decisions import Decision
from backtest.execution.checkpoint import Piece

FAILED = "failed: "  # before the label of a member that was left out on that date
_NAMES = "choice_names"
_VALUES = "choice_values"


def as_details(choices: Mapping[str, float]) -> Piece:
    """The choices as plain arrays, which a decision can save."""
    return {_NAMES: np.array(list(choices)), _VALUES: np.array(list(choices.values()), float)} if choices else {}


def choices_of(decision: Decision) -> dict[str, float]:
    """By name. Most strategies have none."""
    if _NAMES not in decision.details:
        return {}
    return dict(zip(decision.details[_NAMES].tolist(), decision.details[_VALUES].tolist(), strict=True))


def failed_members(decisions: Iterable[Decision]) -> Counter[str]:
    """On how many dates each member of a combination was left out."""
    names = (name for decision in decisions for name in choices_of(decision))
    return Counter(name.removeprefix(FAILED) for name in names if name.startswith(FAILED))
