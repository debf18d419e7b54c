"""The notes under a table: what was run, on what, and what was repaired."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from backtest.core.time.spans import Span
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.names import listed, sentence
from backtest.reports.comparison.terms import Terms, differences
from backtest.reports.options import CompareOptions
from backtest.reports.statistics.multiple import MCS_DRAWS
from backtest.reports.tables.columns import Measures, assets_held, by_size, has_value, value_of

Counts = Mapping[str, Any]  # what run.json counts for one strategy at one size
_REPAIRS = (
    "Repairs: an estimate is shrunk toward a safe one when it is indefinite, or too near to singular for its "
    "estimator's floor. In the whole run's windows:"
)


def costs_phrase(lineup: Lineup) -> str:
    """Such as 'costs of 50 bp'."""
    phrases = {one.terms["costs"] for one in lineup.strategies}
    return phrases.pop() if len(phrases) == 1 else "each run's costs"


def basis_phrase(lineup: Lineup, basis: str) -> str:
    """Such as 'after costs of 50 bp'."""
    return f"after {costs_phrase(lineup)}" if basis == "net" else "before costs"


def setting_notes(lineup: Lineup, records: Sequence[Measures]) -> list[str]:
    """For the records of one period."""
    repairs = repairs_note({one.name: counts_of(lineup, one, by_size(records)) for one in lineup.strategies})
    return list(filter(None, [terms_note(lineup, records), unlike_note(lineup), repairs]))


def shared_terms(all_terms: list[Terms]) -> str:
    """Those on which every run was made, such as '120-month window; monthly data'."""
    unsaid = {"data", *differences(all_terms)}
    return "; ".join(phrase for topic, phrase in all_terms[0].items() if phrase and topic not in unsaid)


def terms_note(lineup: Lineup, records: Sequence[Measures]) -> str:
    shared = shared_terms([one.terms for one in lineup.strategies])
    kind = "raw returns" if "raw returns" in lineup.caveat_labels else "returns in excess of the risk-free rate"
    ranges = "; ".join(filter(None, map(assets_held, by_size(records).values())))
    given = ", ".join(one.name for one in lineup.strategies if _is_given(lineup, one))
    parts = [
        shared and sentence(shared),
        reads_note((one.name, one.reads) for one in lineup.strategies),
        given and f"Weights given from outside, and not made on these terms: {given}.",
        f"Measured on {lineup.frequency} {kind}, in decimals.",
        ranges and f"Number of assets, J: {ranges}.",
    ]
    return " ".join(filter(None, parts))


def _is_given(lineup: Lineup, one: Entrant) -> bool:
    """Whether it came with `run --weights`."""
    return one.strategy in (lineup.infos[one.run]["settings"].get("weights") or {})


def reads_note(reads: Iterable[tuple[str, str]]) -> str:
    """From each strategy's name, and what it read in place of the run's window at the run's frequency."""
    readers: dict[str, list[str]] = {}
    for name, words in dict.fromkeys(reads):
        if words:
            readers.setdefault(words, []).append(name)
    return " ".join(f"{listed(names)} read {words}." for words, names in readers.items())


def unlike_note(lineup: Lineup) -> str:
    """How the runs differ, or nothing where they are alike."""
    topics = differences([one.terms for one in lineup.strategies])
    if not topics:
        return ""
    how = " ".join(lineup.terms_by_run) or "Each name has its terms in brackets."
    note = (
        f"These runs differ in {listed(topics)}. {how} A strategy is ranked only among those on the same terms, and a "
        "gap from the baseline may come from the terms."
    )
    if "data" in topics:
        note += " To test one strategy over several markets, use compare --pool."
    return note


def counts_of(lineup: Lineup, one: Entrant, sizes: Collection[int | None]) -> list[Counts]:
    """Its rows of `counts` in run.json, at these sizes."""
    return [row for row in lineup.infos[one.run]["counts"] if row["strategy"] == one.strategy and row["top"] in sizes]


def repairs_note(counts: Mapping[str, list[Counts]]) -> str:
    """From each strategy's name and its rows of `counts` in run.json."""
    repaired = []
    for name, rows in counts.items():
        repairs = sum(row["repairs"] for row in rows)
        if not repairs:
            continue
        windows = sum(row["windows"] for row in rows)
        size = sum(row["repairs"] * row["mean_repair"] for row in rows) / repairs
        words = f"{name} was shrunk in {_share(repairs / windows)}, by {_share(size)} on average"
        if all("indefinite" in row for row in rows):  # release 0.2.0 did not count them
            indefinite = sum(row["indefinite"] for row in rows)
            words += f", and was indefinite in {_share(indefinite / windows) if indefinite else 'none'}"
        repaired.append(words)
    return f"{_REPAIRS} {'; '.join(repaired)}." if repaired else "No estimate was repaired."


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def stars_note(lineup: Lineup, records: Sequence[Measures]) -> list[str]:
    """One note, or none where nothing was tested."""
    is_tested = any(has_value(record, "p_sd_holm") for record in records)
    if not lineup.baseline or not is_tested:
        return []
    return [stars_meaning(lineup.entrants[lineup.baseline].name)]


def stars_meaning(baseline: str, adjustment: str = "Holm-adjusted") -> str:
    """The sentence that explains the stars of tests against the baseline of this name."""
    return f"*, **, ***: differs from {baseline} at 10%, 5%, 1% (Ledoit-Wolf block bootstrap, {adjustment})."


def bootstrap_note(options: CompareOptions, records: Sequence[Measures]) -> list[str]:
    """What it takes to get the same p-values again."""
    block = value_of(records[0], "block")
    if math.isnan(block):
        return []
    return [
        f"The bootstrap takes blocks of {Span(int(block), 'm').words}, with seed {options.seed}: {options.draws:,} "
        f"draws for a paired test, and {MCS_DRAWS:,} for the confidence set."
    ]


def untested_notes(records: Sequence[Measures]) -> list[str]:
    """Why tests are missing."""
    return [sentence(note) for note in dict.fromkeys(record.get("note") for record in records) if note]
