"""The notes under a table: what was run, on what, and what was repaired."""

from collections.abc import Sequence

from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.names import listed, sentence
from backtest.reports.comparison.terms import differences
from backtest.reports.tables.columns import Measures, assets_held, by_size

_OWN_CLOCK = ("frequency", "window")
_REPAIRS = (
    "Repairs: an estimate that could not be inverted safely was moved toward a safe one. "
    "The share of the whole run's windows repaired, and the mean size of the move:"
)


def costs_phrase(lineup: Lineup) -> str:
    """Such as 'costs of 50 bp'."""
    phrases = {one.terms["costs"] for one in lineup.strategies}
    return phrases.pop() if len(phrases) == 1 else "each run's costs"


def basis_phrase(lineup: Lineup, basis: str) -> str:
    return f"after {costs_phrase(lineup)}" if basis == "net" else "before costs"


def setting_notes(lineup: Lineup, records: Sequence[Measures]) -> list[str]:
    """For the records of one period."""
    repairs = repairs_note(lineup, list(by_size(records)))
    return list(filter(None, [terms_note(lineup, records), unlike_note(lineup), repairs]))


def terms_note(lineup: Lineup, records: Sequence[Measures]) -> str:
    terms = [one.terms for one in lineup.strategies]
    unsaid = {"data", *differences(terms)}
    shared = [phrase for topic, phrase in terms[0].items() if phrase and topic not in unsaid]
    kind = "raw returns" if "raw returns" in lineup.labels else "returns in excess of the risk-free rate"
    parts = [sentence("; ".join(shared))] if shared else []
    parts.append(f"Measured on {lineup.frequency} {kind}, in decimals.")
    if ranges := [held for group in by_size(records).values() if (held := assets_held(group))]:
        parts.append(f"Number of assets, J: {'; '.join(ranges)}.")
    if exceptions := [f"{one.name} ({own})" for one in lineup.strategies if (own := _own_clock(one))]:
        parts.append(f"With settings of their own: {listed(exceptions)}.")
    return " ".join(parts)


def _own_clock(one: Entrant) -> str:
    """A strategy's own frequency and window, unless its name gives them."""
    settings = [f"{name}={one.parameters[name]}" for name in _OWN_CLOCK if name in one.parameters]
    return ", ".join(setting for setting in settings if setting not in one.name)


def unlike_note(lineup: Lineup) -> str:
    topics = differences([one.terms for one in lineup.strategies])
    if not topics:
        return ""
    return (
        f"These runs differ in {listed(topics)}, as each row says. A strategy is ranked only among those on the same "
        "terms, and a gap from the baseline may come from the terms."
    )


def repairs_note(lineup: Lineup, sizes: Sequence[int | None]) -> str:
    repaired = []
    for one in lineup.strategies:
        counts = [
            row for row in lineup.infos[one.run]["counts"] if row["strategy"] == one.strategy and row["top"] in sizes
        ]
        if repairs := sum(row["repairs"] for row in counts):
            share = repairs / sum(row["windows"] for row in counts)
            size = sum(row["repairs"] * row["mean_repair"] for row in counts) / repairs
            repaired.append(f"{one.name} {_share(share)}, by {_share(size)}")
    return f"{_REPAIRS} {'; '.join(repaired)}." if repaired else "No estimate was repaired."


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def stars_note(lineup: Lineup, records: Sequence[Measures]) -> list[str]:
    is_tested = any(record.get("p_sd_holm", -1) >= 0 for record in records)
    if not lineup.baseline or not is_tested:
        return []
    name = lineup.entrants[lineup.baseline].name
    return [f"*, **, ***: differs from {name} at 10%, 5%, 1% (Ledoit-Wolf block bootstrap, Holm-adjusted)."]


def untested_notes(records: Sequence[Measures]) -> list[str]:
    return [sentence(note) for note in dict.fromkeys(record.get("note") for record in records) if note]
