"""A pooled comparison, as a finding and a table for each period."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from backtest.core.errors import counted
from backtest.reports.comparison.names import file_name
from backtest.reports.comparison.pooled import PooledLineup, PooledMarket, markets_in
from backtest.reports.comparison.terms import differences, phrases
from backtest.reports.statistics.multiple import MCS_SIZE
from backtest.reports.tables.cells import USUAL_DIGITS, Number, Table, p_phrase, p_value, stars, with_best
from backtest.reports.tables.columns import Measures
from backtest.reports.tables.findings import set_verdict
from backtest.reports.tables.notes import bootstrap_note, reads_note, shared_terms, untested_notes


def pooled_sections(pooled: PooledLineup, comparison: pd.DataFrame) -> Iterator[str | Table]:
    """Before costs."""
    for period, rows in comparison.groupby("period", sort=False):
        records: list[Any] = rows.to_dict("records")
        yield _finding(pooled, records)
        yield _table(pooled, markets_in(pooled, str(period)), records)


def _finding(pooled: PooledLineup, records: Sequence[Measures]) -> str:
    names = {label: one.name for label, one in pooled.entrants.items()}
    ranked = [record for record in records if not pooled.entrants[record["strategy"]].is_factor]
    best, *rivals = sorted(ranked, key=lambda record: record["sd_ratio"])
    markets = best["markets"]
    sentences = [f"{names[best['strategy']]} had the lowest risk over {counted(markets, 'market')}."]
    if best["strategy"] != pooled.baseline:
        gap = best["sd_ratio"] - 1
        side = "above" if gap > 0 else "below"
        test = "" if math.isnan(best["p_sd_holm"]) else f" (Holm-adjusted {p_phrase(best['p_sd_holm'])})"
        sentences.append(f"On average its SD was {abs(gap):.1%} {side} that of {names[pooled.baseline]}{test}.")
    if math.isnan(best["mcs_p"]):
        sentences.append("The period is too short to test the gaps.")
    elif rivals:
        sentences.append(set_verdict([names[one["strategy"]] for one in rivals if one["mcs_p"] > MCS_SIZE]))
    return " ".join(sentences)


def _table(pooled: PooledLineup, markets: list[PooledMarket], records: Sequence[Measures]) -> Table:
    first = records[0]
    baseline = pooled.entrants[pooled.baseline].name
    digits = pooled.options.digits or USUAL_DIGITS
    table = Table(
        f"pooled-{file_name(first['period'])}",
        f"SD over that of {baseline}, before costs: {first['first']} to {first['last']} ({first['months']} months)",
        ["Strategy", *(one.name for one in markets), "Mean", "Low", "High", "Boot.", "Holm", "MCS"],
        notes=_notes(pooled, markets, records),
        groups=[("", 1), ("In each market", len(markets)), ("Pooled", 3), ("p-values", 3)],
    )
    keys = [*(f"sd_ratio_in_{one.name}" for one in markets), "sd_ratio"]
    ratios = [with_best([record[key] for record in records], lowest=True, digits=digits) for key in keys]
    for record, *cells in zip(records, *ratios, strict=True):
        cells[-1].marks = stars(record["p_sd_holm"])
        interval = [Number(record[key], digits) for key in ("sd_ratio_low", "sd_ratio_high")]
        tests = [p_value(record[key]) for key in ("p_sd", "p_sd_holm", "mcs_p")]
        table.rows.append([pooled.entrants[record["strategy"]].name, *cells, *interval, *tests])
    return table


def _notes(pooled: PooledLineup, markets: list[PooledMarket], records: Sequence[Measures]) -> list[str]:
    meaning = (
        "Mean: the geometric mean over the markets, which weigh the same. Low, High: its 95% interval. Boot.: the "
        "p-value that it is 1, from a block bootstrap that draws the same months in every market. Holm: the same, "
        "adjusted for the number of strategies, with stars at 10%, 5% and 1%. MCS: above 0.10, the strategy is in "
        "the 90% model confidence set for the lowest mean."
    )
    terms = [one.lineup.strategies[0].terms for one in markets]
    topics = [topic for topic in differences(terms) if topic != "data"]
    described = []
    for market, own_terms in zip(markets, terms, strict=True):
        period = market.periods[records[0]["period"]]
        facts = [f"{market.lineup.frequency} returns", period.dates, phrases(own_terms, topics)]
        described.append(f"{market.name} has {', '.join(filter(None, facts))}.")
    shared = shared_terms(terms)
    entrants = [one.lineup.entrants[label] for one in markets for label in pooled.entrants]
    notes = [
        meaning,
        *bootstrap_note(pooled.options, records),
        *untested_notes(records),
        " ".join(described),
        shared and f"In every market: {shared}.",
        reads_note((one.name, one.reads) for one in entrants),
        *dict.fromkeys(caveat for one in markets for caveat in one.lineup.caveats),
    ]
    return list(filter(None, notes))
