"""The terms on which a run was made, in words. Runs on different terms are not ranked together."""

from dataclasses import Field, fields
from typing import Any, get_args

from backtest.engine.settings import Settings
from backtest.engine.settings.declaration import Saved, Term, Topic, term_of

Terms = dict[str, str]  # by topic, a phrase that is empty where there is nothing to say
CHECKSUM_NOTE = "The code after the word data is a checksum of the store: the start of data_hash in run.json."
_CHECKSUM_DIGITS = 6  # enough to tell a few runs apart
_JOINTS = {"costs": " and "}
_WHEN_SILENT = {"rules": "unconstrained"}


def terms_of(info: dict[str, Any]) -> Terms:
    """From a run's run.json. Its frequency is that of the run, even when it is measured monthly."""
    saved = Settings().as_json() | info["settings"]  # an option that is newer than the run was at its default
    said: dict[str, list[str]] = {topic: [] for topic in get_args(Topic)}
    for one in fields(Settings):
        term = term_of(one)
        if term is None:
            continue
        words = _words(one, term, saved)
        if words and words not in said[term.topic]:  # several options may share one phrase
            said[term.topic].append(words)
    terms = {topic: _joined(topic, parts) for topic, parts in said.items()}
    return terms | {"data": f"data {info['data_hash'][:_CHECKSUM_DIGITS]}"}


def _words(one: Field[Any], term: Term, saved: Saved) -> str:
    if callable(term.words):
        return term.words(saved)
    value = saved[one.name]
    return "" if value == one.default else term.words.format(value)


def _joined(topic: str, parts: list[str]) -> str:
    return _JOINTS.get(topic, ", ").join(parts) or _WHEN_SILENT.get(topic, "")


def differences(all_terms: list[Terms]) -> list[str]:
    """The topics on which some runs differ."""
    return [topic for topic in all_terms[0] if len({terms[topic] for terms in all_terms}) > 1]


def phrases(terms: Terms, topics: list[str]) -> str:
    return "; ".join(terms[topic] or f"standard {topic}" for topic in topics)
