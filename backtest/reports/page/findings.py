"""What a comparison shows, in plain words. Each rival gets one verdict."""

import math
from collections.abc import Sequence

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.measures import BASES
from backtest.reports.comparison.names import listed
from backtest.reports.comparison.terms import differences
from backtest.reports.statistics.inference import LEAST_MONTHS, MCS_SIZE, SIGNIFICANCE
from backtest.reports.tables.cells import digits_for, p_phrase
from backtest.reports.tables.columns import Measures, assets_held, value_of
from backtest.reports.tables.notes import basis_phrase


def finding(lineup: Lineup, records: Sequence[Measures], basis: str, when: str) -> list[str]:
    """A headline and then paragraphs, for the records of one period and size. `when` names the period."""
    suffix = BASES[basis]
    by_label = {record["strategy"]: record for record in records}
    if math.isnan(records[0][f"sd{suffix}"]):
        return ["One return is too little to measure risk."]
    count = assets_held(records) or records[0]["top"] or "all eligible"
    scope = f"{lineup.frequency.title()} returns {basis_phrase(lineup, basis)}, holding {count} assets. {when}."
    groups = lineup.peers(by_label)
    verdicts = [_verdict(lineup, peers, by_label, suffix) for peers in groups]
    if len(groups) == 1:
        headline, *rest = verdicts[0]
        return [headline, *filter(None, [" ".join(rest)]), scope]
    topics = listed(differences([one.terms for one in lineup.strategies]))
    paragraphs = [
        f"[{lineup.entrants[peers[0]].own_terms}] {' '.join(verdict)}"
        for peers, verdict in zip(groups, verdicts, strict=True)
    ]
    return [f"These runs differ in {topics}, so each is ranked on its own.", *paragraphs, scope]


def _verdict(lineup: Lineup, peers: list[str], records: dict[str, Measures], suffix: str) -> list[str]:
    sd = {label: record[f"sd{suffix}"] for label, record in records.items()}
    names = {label: lineup.entrants[label].name for label in records}
    digits = digits_for(sd.values())
    (best, *rivals) = sorted(peers, key=sd.__getitem__)
    claim = "the lowest risk: " if rivals else ""
    sentences = [f"{names[best]} had {claim}an annual standard deviation of {sd[best]:.{digits}f}."]

    def pairwise_p(rival: str) -> float:
        """Holm's p-value of the best against this rival, which exists where either is the baseline."""
        tested = {rival: best, best: rival}.get(lineup.baseline or "")
        return value_of(records[tested], f"p_sd{suffix}_holm") if tested else math.nan

    def is_beaten(rival: str) -> bool:
        """By the test that gives the table its stars where the pair has one, and else by the confidence set."""
        if math.isnan(pairwise_p(rival)):
            return value_of(records[rival], f"mcs_p{suffix}") <= MCS_SIZE
        return pairwise_p(rival) < SIGNIFICANCE

    base = lineup.baseline
    if base in sd and base != best and (base in peers or lineup.entrants[base].is_factor) and sd[base] > 0:
        gap = sd[best] / sd[base] - 1
        text = f"That is {abs(gap):.1%} {'above' if gap > 0 else 'below'} the {sd[base]:.{digits}f} of {names[base]}"
        if not math.isnan(pairwise_p(base)):
            verdict = "more than noise" if is_beaten(base) else "within what noise could produce"
            text += f", a gap that is {verdict} (Holm-adjusted {p_phrase(pairwise_p(base))})"
        sentences.append(f"{text}.")
    if records[best]["months"] < LEAST_MONTHS:
        sentences.append("The period is too short to test the gaps.")
    elif close := [names[rival] for rival in rivals if not is_beaten(rival)]:
        sentences.append(f"{listed(close)} could be as good.")
    elif rivals:
        sentences.append("The tests rule out every other strategy.")
    sharpe = {label: value for label in peers if not math.isnan(value := records[label][f"sr{suffix}"])}
    if len(sharpe) > 1:
        leader = max(sharpe, key=sharpe.__getitem__)
        sentences.append(f"The highest Sharpe ratio was {sharpe[leader]:.3f}, by {names[leader]}.")
    return sentences
