"""What the declaration of a run's option says beyond that of any option.

Keys of saved work, the labels of differing runs, the groups in `--help` and the options of `weights` derive from it.
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass
from pathlib import Path
from typing import Any, Literal

from backtest.core.options import option

Effect = Literal[
    "universe",  # which assets may be held, and on which dates
    "window",  # which returns an estimator is given
    "forecast",  # what is forecast from the same returns
    "inputs",  # something that only the strategies that ask for it read: factors, the seed, the device
    "portfolio",  # how a forecast becomes weights
    "accounting",  # what the same weights earn
    "scores",  # what is measured beside the returns
    "extent",  # where the run stops
    "reading",  # how the user's own tables are read; keys and labels follow what they hold
]
Topic = Literal[
    "window", "frequency", "rebalancing", "objective", "rules", "costs", "accounting", "universe", "factors", "seed"
]
Saved = Mapping[str, Any]  # every setting of a run, as run.json holds it

_HELP_GROUPS: dict[Effect, str] = {
    "universe": "Assets and dates",
    "extent": "Assets and dates",
    "window": "Estimation",
    "forecast": "Estimation",
    "inputs": "Estimation",
    "portfolio": "Objective and limits",
    "accounting": "Costs and measurement",
    "scores": "Costs and measurement",
    "reading": "Reading your tables",
}
_LONGEST_LIST = 3  # a longer one would crowd a table's label


@dataclass(frozen=True)
class Term:
    """How a table words an option. Runs whose words differ are not ranked together.

    Attributes:
        words: a template such as "weights up to {:g}", used when the option is not at its default.
            Or a function of all the run's settings, which returns "" when there is nothing to say.
    """

    topic: Topic
    words: str | Callable[[Saved], str]


def setting(default: Any, help: str, *, affects: Effect | tuple[Effect, ...], term: Term | None, **details: Any) -> Any:
    """A field of `Settings`. `details` are those of `option`.

    Args:
        affects: all that changes when the option does. The first gives its group in `--help`, unless `group` does.
        term: None only where runs that differ in the option may be ranked together without a label.
    """
    effects = (affects,) if isinstance(affects, str) else affects
    details.setdefault("group", _HELP_GROUPS[effects[0]])
    return option(default, help, notes={"affects": frozenset(effects), "term": term}, **details)


def effects_of(one: Field[Any]) -> frozenset[Effect]:
    return one.metadata["affects"]


def term_of(one: Field[Any]) -> Term | None:
    return one.metadata["term"]


def in_brief(given: str | list[str]) -> str:
    """A file's name or a short list. A long one gets a digest, so that different lists still read differently."""
    if isinstance(given, str):
        return f"in {Path(given).name}"
    if len(given) <= _LONGEST_LIST:
        return " and ".join(f"({item})" for item in given)
    return f"in a list of {len(given)} (digest {zlib.crc32(str(sorted(given)).encode()):08x})"
