"""A study's strategies as text, to which a grid adds parameters."""

import re
from collections.abc import Iterable, Mapping
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from backtest.core.errors import SettingsError
from backtest.engine.prepare.given import BENCHMARK
from backtest.engine.record.building import GIVEN
from backtest.engine.settings import Settings
from backtest.reports.comparison.entrants import Entrant, chosen, factor_entrant, only_match, renamed
from backtest.reports.comparison.names import display_name
from backtest.reports.options import ReportOptions
from backtest.strategies.expressions import without_members
from backtest.strategies.naming import choose_strategies, split_specs
from backtest.strategies.plugins import load_files
from backtest.strategies.registry import PAPER_STRATEGIES, registered
from backtest.strategies.strategy import COMMON_PARAMETERS, Strategy
from backtest.studies.file import plain_key


@dataclass(frozen=True)
class Entry:
    """`text` is what the engine is given, under the strategy's label."""

    strategy: Strategy
    text: str

    @property
    def parameters(self) -> list[str]:
        return list(dict.fromkeys([*self.strategy.estimator.parameters, *COMMON_PARAMETERS]))

    def sets(self, parameter: str) -> bool:
        assignments = without_members(self.text).split(":")[1:]
        return parameter.lower() in (plain_key(part.partition("=")[0].strip()) for part in assignments)

    def with_parameter(self, parameter: str, value: object) -> Self:
        return replace(self, text=f"{self.text}:{parameter}={value}")


def entries_of(choice: Any, plugins: Iterable[Path], folder: Path) -> dict[str, Entry]:
    """By label. A file that a parameter names is found from `folder`."""
    extra = load_files(plugins)
    if choice is None:
        choice = [*PAPER_STRATEGIES, *extra]
    if isinstance(choice, str):
        choice = [choice]
    items = choice.values() if isinstance(choice, Mapping) else choice
    if not all(isinstance(item, str) for item in items):
        raise SettingsError('[run] strategies must be names in quotes, such as ["ew", "poet:k=3"].')
    known = registered() | extra
    texts = items if isinstance(choice, Mapping) else [text for item in items for text in split_specs(item, known)]
    with chdir(folder):
        strategies = choose_strategies(choice, extra)
    entries = {}
    for strategy, text in zip(strategies, texts, strict=True):
        entry = Entry(strategy, _with_members_files(text, strategy, folder))
        for parameter, value in strategy.arguments.items():
            if isinstance(value, Path):
                entry = entry.with_parameter(parameter, value)
        entries[strategy.label] = entry
    return entries


def _with_members_files(text: str, strategy: Strategy, folder: Path) -> str:
    """The text of a combination, in which the files of its members no longer depend on the working folder."""

    def absolute(found: re.Match[str]) -> str:
        files = [name.strip() for name in found["files"].split("|")]
        paths = [name if name.lower() == "none" else (folder / Path(name).expanduser()).absolute() for name in files]
        return found["key"] + "|".join(map(str, paths))

    arguments = [pair for member in strategy.members for pair in member.arguments.items()]
    for name in {name for name, value in arguments if isinstance(value, Path)}:
        text = re.sub(rf"(?P<key>[:,]\s*{name.replace('_', '[_-]')}\s*=)(?P<files>[^:,)]+)", absolute, text)
    return text


def shown_in_report(
    entries: Mapping[str, Entry], options: ReportOptions, factors: Iterable[str], runs: Iterable[Settings] = ()
) -> tuple[list[Entrant], Entrant | None]:
    """The strategies that [report] picks, under their names, and its baseline. Refuses names that match none.

    Portfolios that all the `runs` are given, by `weights` or `benchmark`, count as strategies.
    """
    estimators = {label: entry.strategy.estimator.name for label, entry in entries.items()}
    estimators |= dict.fromkeys(_given_to_all(runs), GIVEN)
    names = [display_name(label) for label in estimators]
    everyone = [
        Entrant(label, name if names.count(name) == 1 else label, "run", label, estimator)
        for name, (label, estimator) in zip(names, estimators.items(), strict=True)
    ]
    everyone = renamed(everyone, options.rename)
    baseline = None
    if options.baseline:
        baseline = only_match([*everyone, *map(factor_entrant, factors)], options.baseline, "baseline")
    return [one for one in chosen(everyone, options.strategies, baseline) if not one.is_factor], baseline


def _given_to_all(runs: Iterable[Settings]) -> list[str]:
    given = [[*([] if one.benchmark is None else [BENCHMARK]), *one.given_weights] for one in runs]
    return [name for name in given[0] if all(name in names for names in given)] if given else []
