"""From a finished walk to the record of a run: what was done, and to what data."""

from typing import Any

import numpy as np

from backtest.core.time.months import month_name
from backtest.data.panel import Panel
from backtest.engine.job import Book, Job
from backtest.engine.ledger.ledger import Ledger
from backtest.engine.record.replication import public_settings
from backtest.engine.record.run_record import RunRecord, to_frame
from backtest.engine.record.tabulation import tabulate
from backtest.engine.work.walk import Walk
from backtest.execution.fingerprint import package_versions

RAW_RETURNS = "Raw returns: the data has no risk-free rate, so AV and SR are not in excess of one."
_COUNTS = {
    "missing_closed_later": "holdings had no return and were sold; the return across the gap was booked when it came",
    "missing_earned_zero": "holdings had no return, were sold at their last price, and earned 0",
    "stale_assets": "times an asset was halted, stale or under a takeover bid, and got no weight",
    "merged_assets": "times an asset was a near-copy of another, and shared its weight",
}


def build_record(
    panel: Panel, job: Job, walk: Walk, notes: list[str], failures: list[str], replication: dict[str, Any]
) -> RunRecord:
    bounds = job.universe.bounds
    counts = [_counts(job, book, ledger) | walk.accounts[book].unpriced for book, ledger in walk.ledgers.items()]
    factors = [name for returns in job.market.returns.values() for name in returns.factor_names]
    rule = {"limits": [str(limit) for limit in job.rule.limits] or None, "signal": job.rule.signal}
    info = {
        "settings": job.settings.as_json() | rule,
        "frequency": job.timing.window_spec.frequency,
        "per_year": job.timing.of_run.per_year,
        "months": [month_name(bounds.first + 1), month_name(bounds.last)],
        "factors": list(dict.fromkeys(factors)),
        "returns": "excess" if job.market.has_rf else "raw",
        **_about_strategies(job, walk),
        "data_hash": panel.data_hash,
        "sources": panel.provenance.sources,
        "versions": package_versions(),
        "counts": counts,
        "notes": notes + _count_notes(counts),
        "caveats": [*panel.provenance.caveats, *([] if job.market.has_rf else [RAW_RETURNS])],
        "failures": failures,
        "replication": replication,
    }
    tables = tabulate(panel, job, walk.ledgers, walk.accounts)
    return RunRecord(to_frame(tables.pop("returns")), info, dict(tables))


def _about_strategies(job: Job, walk: Walk) -> dict[str, dict[str, Any]]:
    """Each by label. `models` names the trained weights that it used, and `reads` what it read beyond the window."""
    strategies = job.strategies
    models: dict[str, dict[str, None]] = {strategy.label: {} for strategy in strategies}
    for book, ledger in walk.ledgers.items():
        models[strategies[book.strategy].label] |= dict.fromkeys(one.model for one in ledger.decisions if one.model)
    return {
        "strategies": {one.label: public_settings(one) for one in strategies},
        "estimators": {one.label: one.estimator.name for one in strategies},
        "summaries": {one.label: one.estimator.summary for one in strategies},
        "models": {label: list(used) for label, used in models.items()},
        "reads": {one.label: job.reads_in_words(index) for index, one in enumerate(strategies)},
        "members": {one.label: [member.label for member in one.members] for one in strategies if one.members},
    }


def _counts(job: Job, book: Book, ledger: Ledger) -> dict[str, Any]:
    decisions = ledger.decisions
    repairs = [one.repair for one in decisions if one.repair]
    sizes = [len(one.weights) for one in decisions]
    excesses = [one.excess_turnover for one in decisions if one.excess_turnover > 0]
    return {
        "strategy": job.strategies[book.strategy].label,
        "top": book.top,
        "windows": len(decisions),
        "fewest_assets": min(sizes),
        "most_assets": max(sizes),
        "repairs": len(repairs),
        "mean_repair": float(np.mean(repairs)) if repairs else 0.0,
        "indefinite": sum(bool(one.was_indefinite) for one in decisions),
        "over_turnover": len(excesses),
        "excess_turnover": float(sum(excesses)),
        "stale_assets": int(sum(one.hidden for one in decisions)),
        "merged_assets": int(sum(one.merged for one in decisions)),
    }


def _count_notes(counts: list[dict[str, Any]]) -> list[str]:
    notes = []
    for strategy in dict.fromkeys(row["strategy"] for row in counts):
        repairs = [
            f"{row['repairs']} of {row['windows']} windows{f' at J = {top}' if (top := row['top']) else ''}"
            f" (by {row['mean_repair']:.0%})"
            for row in counts
            if row["strategy"] == strategy and row["repairs"]
        ]
        if repairs:
            notes.append(f"Repaired {strategy} in {', '.join(repairs)}.")
    for name, text in _COUNTS.items():
        if most := max(row[name] for row in counts):
            notes.append(f"Up to {most:,} {text}. run.json has the counts by strategy.")
    return notes
