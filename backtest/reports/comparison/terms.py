"""The terms on which a run was made, in words. Runs on different terms are not ranked together."""

import zlib
from pathlib import Path
from typing import Any

from backtest.core.time.spans import Span

Terms = dict[str, str]  # by topic, a phrase that is empty where there is nothing to say
_LONGEST_LIST = 3


def terms_of(info: dict[str, Any]) -> Terms:
    """From a run's run.json. Its frequency is that of the run, even when it is measured monthly."""
    settings = info["settings"]
    window = Span.parse(settings["window"])
    cost = f"costs of {settings['cost_bps']:g} bp"
    if settings["cost_attribute"]:
        cost = f"each asset's own cost ({settings['cost_attribute']})"
    if settings["borrow_bps"]:
        cost += f" and {settings['borrow_bps']:g} bp a year on short positions"
    return {
        "window": f"{window.adjective} {'expanding window' if settings['expanding'] else 'window'}",
        "frequency": f"{settings['frequency']} data",
        "rebalancing": _rebalancing(Span.parse(settings["rebalance"])),
        "objective": _objective(settings),
        "rules": _rules(settings),
        "costs": cost,
        "accounting": "the paper's accounting" if settings["accounting"] == "paper" else "",
        "universe": _universe(settings, window),
        "data": f"data {info['data_hash'][:6]}",
    }


def _rebalancing(span: Span) -> str:
    return f"rebalanced every {span.words.removeprefix('1 ')}"


def _objective(settings: dict[str, Any]) -> str:
    objective = settings["objective"]
    if objective == "mean-variance":
        return f"mean-variance portfolios on {settings['signal'] or 'momentum'}"
    names = {"variance": "minimum-variance", "tracking-error": "minimum-tracking-error"}
    return f"{(names | {'diversification': 'maximum-diversification'}).get(objective, objective)} portfolios"


def _rules(settings: dict[str, Any]) -> str:
    rules = ["long only"] if settings["long_only"] else []
    if settings["max_weight"] is not None:
        rules.append(f"weights up to {settings['max_weight']:g}")
    if settings["gross"] is not None:
        rules.append(f"gross exposure up to {settings['gross']:g}")
    if settings["limits"]:
        rules.append(f"limits {_in_brief(settings['limits'])}")
    if settings["trade_penalty"] is not None:
        rules.append(f"trade penalty {settings['trade_penalty']:g}")
    elif settings["cost_aware"]:
        rules.append("cost-aware")
    return ", ".join(rules) or "unconstrained"


def _universe(settings: dict[str, Any], window: Span) -> str:
    parts = []
    if settings["assets"]:
        parts.append(f"only the assets {_in_brief(settings['assets'])}")
    if settings["random"]:
        parts.append(f"{settings['random']:,} random assets (seed {settings['seed']})")
    if (history := settings["min_history"]) and Span.parse(history) != window:
        parts.append(f"assets with {Span.parse(history).words} of history")
    if settings["keep_cash"]:
        parts.append("cash-like assets kept")
    return ", ".join(parts)


def _in_brief(given: str | list[str]) -> str:
    """A file's name or a short list. A long one gets a digest, so that different lists still read differently."""
    if isinstance(given, str):
        return f"in {Path(given).name}"
    if len(given) <= _LONGEST_LIST:
        return " and ".join(f"({item})" for item in given)
    return f"in a list of {len(given)} (digest {zlib.crc32(str(sorted(given)).encode()):08x})"


def differences(all_terms: list[Terms]) -> list[str]:
    """The topics on which some runs differ."""
    return [topic for topic in all_terms[0] if len({terms[topic] for terms in all_terms}) > 1]


def phrases(terms: Terms, topics: list[str]) -> str:
    return "; ".join(terms[topic] or f"standard {topic}" for topic in topics)
