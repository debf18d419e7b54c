"""From finished ledgers to the tables and record of a RunRecord."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from backtest.core.arrays import Ints
from backtest.core.months import month_ends, month_name
from backtest.data.panel import Panel
from backtest.engine.blocks import Job, Track
from backtest.engine.ledger import Earned, Ledger
from backtest.engine.result import RunRecord, to_frame
from backtest.execution.fingerprint import package_versions

RAW_RETURNS = "Raw returns: the data has no risk-free rate, so AV and SR are not in excess of one."
_COUNTS = {
    "missing_closed_later": "holdings had no return in a month and were closed at their next known price",
    "missing_earned_zero": "holdings had no return in a month and no later price, and earned 0",
    "stale_assets": "asset-months were halted or stale, and got no weight",
    "merged_assets": "asset-months repeated another asset, and shared its weight",
}


def build_result(
    panel: Panel, job: Job, ledgers: dict[Track, Ledger], notes: list[str], failures: list[str]
) -> RunRecord:
    market, rows = job.market, job.market.universe.rows
    labels = pa.array([strategy.label for strategy in job.strategies], pa.string())
    names = pa.array(rows.names, pa.string())
    returns, weights, counts = [], [], []
    for (index, top), ledger in ledgers.items():
        months, *numbers = np.array(ledger.earned).T
        earned = dict(zip(Earned._fields[1:], numbers, strict=True))
        returns.append(_table(months.astype(int), labels, index, top, earned))
        held = ledger.holdings
        months = np.repeat([one.month for one in held], [len(one.rows) for one in held])
        assets = pa.DictionaryArray.from_arrays(rows.asset[np.concatenate([one.rows for one in held])], names)
        positions = {"asset": assets, "weight": np.concatenate([one.weights for one in held])}
        weights.append(_table(months, labels, index, top, positions))
        blend = float(np.mean(ledger.blends)) if ledger.blends else 0.0
        counts.append(
            {"strategy": job.strategies[index].label, "top": top, "windows": ledger.counts["windows"]}
            | {"repairs": len(ledger.blends), "mean_repair": blend}
            | {name: ledger.counts[name] for name in _COUNTS}
        )
    info = {
        "settings": {
            key: list(value) if isinstance(value, tuple) else value for key, value in asdict(market.settings).items()
        },
        "months": [month_name(market.universe.first + 1), month_name(market.universe.last)],
        "factors": market.factor_names,
        "returns": "excess" if market.has_rf else "raw",
        "strategies": {strategy.label: strategy.settings for strategy in job.strategies},
        "data_hash": panel.data_hash,
        "sources": panel.provenance.sources,
        "versions": package_versions(),
        "counts": counts,
        "notes": notes + _count_notes(counts),
        "caveats": panel.provenance.caveats + [RAW_RETURNS] * (not market.has_rf),
        "failures": failures,
    }
    return RunRecord(to_frame(pa.concat_tables(returns)), info, pa.concat_tables(weights))


def _table(months: Ints, labels: pa.Array, index: int, top: int | None, columns: dict[str, Any]) -> pa.Table:
    strategy = pa.DictionaryArray.from_arrays(np.full(len(months), index, "int32"), labels)
    sizes = pa.repeat(pa.scalar(top, pa.int64()), len(months))
    return pa.table({"date": month_ends(months), "strategy": strategy, "top": sizes, **columns})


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
