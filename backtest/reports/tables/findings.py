"""What a comparison shows, in plain words. One rule gives each rival its verdict: the model confidence set."""

import math
from collections.abc import Mapping, Sequence

from backtest.reports.comparison.lineup import BASES, Lineup
from backtest.reports.comparison.measures.gaps import gap_among
from backtest.reports.comparison.names import listed
from backtest.reports.comparison.periods import Period
from backtest.reports.comparison.terms import differences
from backtest.reports.statistics.inference import SIGNIFICANCE
from backtest.reports.statistics.multiple import MCS_SIZE
from backtest.reports.tables.cells import USUAL_DIGITS, digits_for, digits_to_tell_apart, p_phrase
from backtest.reports.tables.columns import Measures, assets_held, value_of
from backtest.reports.tables.notes import basis_phrase
from backtest.reports.tables.subjects.gaps import gap_in_words

_SET = f"the {1 - MCS_SIZE:.0%} model confidence set"
_ONE_RETURN = "One return is too little to measure risk."
_TOO_SHORT = "The period is too short to test the gaps."


def finding(lineup: Lineup, records: Sequence[Measures], basis: str, period: Period) -> list[str]:
    """A headline and then paragraphs, for the records of one period and size."""
    suffix = BASES[basis]
    if math.isnan(records[0][f"sd{suffix}"]):
        return [_ONE_RETURN]
    by_label = {record["strategy"]: record for record in records}
    returns = f"{lineup.frequency.title()} returns {basis_phrase(lineup, basis)}"
    scope = f"{returns}, holding {_asset_count(records)} assets. {period.caption}."
    groups = lineup.peers(by_label)
    paragraphs = []
    for peers in groups:
        headline, *rest = _verdict(lineup, peers, by_label, suffix)
        why = _why(lineup, peers, records[0]["top"], period, basis)
        sharpe = _best_sharpe(lineup, peers, by_label, suffix)
        if len(groups) == 1:
            return list(filter(None, [headline, " ".join(rest), *why, sharpe, scope]))
        paragraphs.append(" ".join([_terms_of_peers(lineup, peers), headline, *rest, *why, sharpe]).strip())
    topics = listed(differences([one.terms for one in lineup.strategies]))
    return [f"These runs differ in {topics}, so each is ranked on its own.", *paragraphs, scope]


def brief_finding(lineup: Lineup, records: Sequence[Measures], period: Period) -> list[str]:
    """The same before costs, less what a table beside it shows: one paragraph for each group of peers."""
    if math.isnan(records[0]["sd"]):
        return [_ONE_RETURN]
    by_label = {record["strategy"]: record for record in records}
    paragraphs = []
    for peers in lineup.peers(by_label):
        terms = _terms_of_peers(lineup, peers)
        count = _asset_count([by_label[label] for label in peers])
        opening = f"With {count} assets {terms}," if terms else f"With {count} assets,"
        sentences = _verdict(lineup, peers, by_label, BASES["gross"])
        verdict = [one for one in sentences if one != _TOO_SHORT]  # the table's note says so, with the months
        why = _why(lineup, peers, records[0]["top"], period, "gross")
        paragraphs.append(" ".join([opening, *verdict, *why]))
    return paragraphs


def _terms_of_peers(lineup: Lineup, peers: list[str]) -> str:
    """Such as '[60-month window]', with the runs first where names use them. Nothing where all runs are alike."""
    first = lineup.entrants[peers[0]]
    if first.is_named_by_run:
        runs = dict.fromkeys(lineup.entrants[label].run for label in peers)
        return f"[{', '.join(runs)}: {first.own_terms}]"
    return f"[{first.own_terms}]" if first.own_terms else ""


def _asset_count(records: Sequence[Measures]) -> str:
    return assets_held(records) or str(records[0]["top"] or "all eligible")


def _why(lineup: Lineup, peers: list[str], top: int | None, period: Period, basis: str) -> list[str]:
    """One paragraph, or none where the winner among these peers has no rival."""
    gap = gap_among(lineup, peers, top, period, basis)
    return [gap_in_words(lineup, gap)] if gap else []


def _verdict(lineup: Lineup, peers: list[str], records: Mapping[str, Measures], suffix: str) -> list[str]:
    sd = {label: record[f"sd{suffix}"] for label, record in records.items()}
    names = {label: lineup.entrants[label].name for label in records}
    best, *rivals = sorted(peers, key=sd.__getitem__)
    two_lowest = [sd[label] for label in [best, *rivals[:1]]]
    digits = lineup.options.digits or digits_to_tell_apart([two_lowest], digits_for(sd.values()))
    claim = "the lowest risk: " if rivals else ""
    sentences = [f"{names[best]} had {claim}an annual standard deviation of {sd[best]:.{digits}f}."]

    base = lineup.baseline
    paired_p = value_of(records[best], f"p_sd{suffix}_holm")
    if base in sd and sd[base] > 0 and (base in rivals or lineup.entrants[base].is_factor):
        gap = sd[best] / sd[base] - 1
        side = "above" if gap > 0 else "below"
        test = "" if math.isnan(paired_p) else f" (paired test, Holm-adjusted {p_phrase(paired_p)})"
        sentences.append(f"That is {abs(gap):.1%} {side} the {sd[base]:.{digits}f} of {names[base]}{test}.")

    set_p = {label: value_of(records[label], f"mcs_p{suffix}") for label in peers}
    if math.isnan(set_p[best]):
        return [*sentences, _TOO_SHORT]
    if rivals:
        sentences.append(set_verdict([names[label] for label in rivals if set_p[label] > MCS_SIZE]))
    if base in rivals and _do_tests_disagree(paired_p, set_p[base]):
        sentences.append(_disagreement(names[base], is_in_set=set_p[base] > MCS_SIZE))
    return sentences


def _do_tests_disagree(paired_p: float, set_p: float) -> bool:
    """Whether just one of the paired test and the confidence set rules a rival out."""
    return not math.isnan(paired_p) and (paired_p < SIGNIFICANCE) != (set_p <= MCS_SIZE)


def _disagreement(baseline: str, is_in_set: bool) -> str:
    place = "in" if is_in_set else "outside"
    outcome = "is" if is_in_set else "is not"
    return (
        f"{baseline} is {place} the set, although the paired test against it {outcome} significant at "
        f"{SIGNIFICANCE:.0%}. The verdict follows the set, which allows for the winner having been picked afterwards."
    )


def set_verdict(close_rivals: list[str]) -> str:
    """From the names of the rivals that are in the confidence set."""
    if not close_rivals:
        return f"Every other strategy is outside {_SET}."
    subject = "it is" if len(close_rivals) == 1 else "they are"
    return f"{listed(close_rivals)} could be as good: {subject} in {_SET}."


def _best_sharpe(lineup: Lineup, peers: list[str], records: Mapping[str, Measures], suffix: str) -> str:
    ratios = {label: records[label][f"sr{suffix}"] for label in peers}
    known = [label for label in peers if not math.isnan(ratios[label])]
    if len(known) < 2:
        return ""
    leader = max(known, key=ratios.__getitem__)
    digits = lineup.options.digits or USUAL_DIGITS
    return f"The highest Sharpe ratio was {ratios[leader]:.{digits}f}, by {lineup.entrants[leader].name}."
