"""The strategies that a comparison shows: their labels, names and terms, and how users pick and rename them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from backtest.core.errors import SettingsError, unknown
from backtest.core.time.spans import Span
from backtest.engine.record.run_record import RunRecord
from backtest.reports.comparison.names import display_name, listed
from backtest.reports.comparison.terms import Terms, differences, phrases, terms_of
from backtest.strategies.registry import built_in

_BETWEEN_NAMES = re.compile(r"\s*,\s*(?![^()]*\))")  # not within brackets, as in run/best(lw,poet)


@dataclass(frozen=True)
class Entrant:
    """A strategy of one run, or a factor that serves as the baseline.

    Attributes:
        label: in comparison.csv. It is `RUN/strategy` where runs share a strategy.
        name: in tables and figures.
        strategy: its label within its run.
        reads: the data that it read, in words, where that is not the run's window at the run's frequency.
        members: the strategies that it chooses among or mixes.
        own_terms: those of its run's terms that differ among the runs shown.
        is_named_by_run: its run's name stands for those terms, which a note then gives.
    """

    label: str
    name: str
    run: str = ""
    strategy: str = ""
    estimator: str = ""
    summary: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    terms: Terms = field(default_factory=dict)
    reads: str = ""
    members: tuple[str, ...] = ()
    own_terms: str = ""
    is_named_by_run: bool = False
    is_factor: bool = False

    @property
    def full_name(self) -> str:
        """Its name, with what sets it apart from strategies on other terms."""
        if self.is_named_by_run:
            return f"{self.run}/{self.name.removeprefix(f'{self.run}/')}"
        return f"{self.name} [{self.own_terms}]" if self.own_terms else self.name


def entrants_of(records: Mapping[str, RunRecord]) -> list[Entrant]:
    """Every strategy that has a result, in the order of the runs."""
    pairs = [(run, str(one)) for run, record in records.items() for one in record.returns["strategy"].unique()]
    uses = Counter(strategy for _, strategy in pairs)
    readings = Counter(display_name(strategy) for strategy in uses)
    entrants = []
    for run, strategy in pairs:
        info = records[run].info
        prefix = f"{run}/" if uses[strategy] > 1 else ""
        name = display_name(strategy) if readings[display_name(strategy)] == 1 else strategy
        entrants.append(
            Entrant(
                label=prefix + strategy,
                name=prefix + name,
                run=run,
                strategy=strategy,
                estimator=info["estimators"][strategy],
                summary=info["summaries"][strategy] or _built_in_summary(info["estimators"][strategy]),
                parameters=info["strategies"][strategy],
                terms=terms_of(info),
                reads=data_read(info, strategy),
                members=tuple(info.get("members", {}).get(strategy, ())),
            )
        )
    return entrants


def data_read(info: dict[str, Any], strategy: str) -> str:
    """`Entrant.reads`, from run.json. Runs of release 0.2.0 and earlier saved only a strategy's own settings."""
    if "reads" in info:
        return info["reads"].get(strategy, "")
    own = info["strategies"][strategy]
    if "frequency" not in own and "window" not in own:
        return ""
    returns = f"{own.get('frequency', info['frequency'])} returns"
    return f"{Span.parse(own['window']).words} of {returns}" if "window" in own else returns


def _built_in_summary(estimator: str) -> str:
    """Runs of format 1 saved no descriptions."""
    return built_in()[estimator].summary if estimator in built_in() else ""


def factor_entrant(name: str) -> Entrant:
    summary = "A factor, held at no cost. It is the baseline, and is not ranked."
    return Entrant(name, name, summary=summary, is_factor=True)


def matching(entrants: list[Entrant], text: str) -> list[Entrant]:
    """Those with this label, or else those that it names in any case, with or without their run."""

    def spellings(one: Entrant) -> set[str]:
        bare = (one.strategy, display_name(one.strategy))
        return {name.lower() for name in (one.label, one.name, *bare, f"{one.run}/{one.strategy}") if name}

    exact = [one for one in entrants if one.label == text]
    return exact or [one for one in entrants if text.lower() in spellings(one)]


def only_match(entrants: list[Entrant], text: str, role: str) -> Entrant:
    """The one that `text` names. `role`, such as 'baseline', is for the message when there is not just one."""
    found = matching(entrants, text)
    if not found:
        raise unknown(role, text, [one.label for one in entrants])
    if len(found) > 1:
        choices = listed([f"the factor {one.label}" if one.is_factor else one.label for one in found])
        remedy = "Rename the strategy with --rename." if found[-1].is_factor else "Name one of them in full."
        raise SettingsError(f"The {role} '{text}' is ambiguous: it fits {choices}. {remedy}")
    return found[0]


def renamed(entrants: list[Entrant], requests: Iterable[str]) -> list[Entrant]:
    """After requests such as 'ew=1/N'. A new name is the label too."""
    by_label = {one.label: one for one in entrants}
    new_names = []
    for request in requests:
        old, new = _old_and_new(entrants, request)
        entrant = only_match(entrants, old, "strategy to rename")
        by_label[entrant.label] = replace(entrant, label=new, name=new)
        new_names.append(new)
    result = list(by_label.values())
    for name in new_names:
        if sum(name in (one.label, one.name) for one in result) > 1:
            raise SettingsError(f"--rename would give two strategies the name '{name}'. Choose another.")
    return result


def _old_and_new(entrants: list[Entrant], request: str) -> tuple[str, str]:
    """Either name may hold '=' itself, as 'poet:k=3' does. The longest old name wins."""
    splits = [(request[:at].strip(), request[at + 1 :].strip()) for at, mark in enumerate(request) if mark == "="]
    known = [(old, new) for old, new in splits if matching(entrants, old)]
    candidates = known or splits
    if not candidates or not candidates[-1][1]:
        raise SettingsError(f"--rename takes OLD=NEW, such as ew=1/N, not '{request}'.")
    return candidates[-1]


def chosen(entrants: list[Entrant], requests: Iterable[str], baseline: Entrant | None) -> list[Entrant]:
    """The requested strategies in their order, or all of them, and the baseline."""
    picked = []
    for request in requests:
        is_one_name = bool(matching(entrants, request))
        for text in [request] if is_one_name else _BETWEEN_NAMES.split(request.strip()):
            found = matching(entrants, text)
            if not found:
                raise unknown("strategy", text, [one.label for one in entrants])
            picked += found
    shown = {one.label: one for one in picked or entrants}
    if baseline and baseline.label not in shown:
        shown = {baseline.label: baseline} | shown
    return list(shown.values())


def with_own_terms(entrants: list[Entrant]) -> list[Entrant]:
    """Each labelled with those of its terms that differ among them.

    One term fits beside a name. Several would bury it, and a hash of the data tells a reader nothing.
    """
    topics = differences([one.terms for one in entrants if not one.is_factor])
    by_run = len(topics) > 1 or "data" in topics
    return [
        one if one.is_factor else replace(one, own_terms=phrases(one.terms, topics), is_named_by_run=by_run)
        for one in entrants
    ]
