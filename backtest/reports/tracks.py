"""The monthly series of one or more runs, on their common months."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import SettingsError, unknown
from backtest.core.months import month_name, months_of
from backtest.engine.result import RunRecord

log = logging.getLogger("backtest")

Run = RunRecord | str | Path
Runs = Run | Iterable[Run] | Mapping[str, Run]
Track = dict[str, Floats]  # the numeric columns of returns.parquet


@dataclass
class Tracks:
    months: Ints
    by_size: dict[int | None, dict[str, Track]]
    strategies: list[str]
    labels: list[str]
    caveats: list[str]
    infos: dict[str, dict]  # each run's run.json

    @property
    def costs(self) -> str:
        return " or ".join(
            f"{cost:g}" for cost in sorted({info["settings"]["cost_bps"] for info in self.infos.values()})
        )

    def find(self, name: str) -> str:
        """A strategy's label. Where runs share a name, it means the first run's."""
        for label in sorted(self.strategies, key=lambda label: label != name):
            if name.lower() in (label.lower(), label.lower().partition("/")[2]):
                return label
        raise unknown("baseline", name, self.strategies)


def load_tracks(runs: Runs) -> Tracks:
    results = _named(runs)
    if len({result.info["returns"] for result in results.values()}) > 1:
        raise SettingsError("Some of these runs have raw returns and some excess returns. Import RF for all of them.")
    months = reduce(np.intersect1d, (np.unique(months_of(result.returns["date"])) for result in results.values()))
    if not len(months):
        raise SettingsError("These runs have no month in common.")
    if len(results) > 1:
        log.info(f"Comparing on the {len(months)} common months, {month_name(months[0])} to {month_name(months[-1])}.")
    uses = Counter(name for result in results.values() for name in result.returns["strategy"].unique())
    by_size: dict[int | None, dict[str, Track]] = {}
    strategies: dict[str, None] = {}
    for run, result in results.items():
        for strategy, top, table in result.tracks():
            label = f"{run}/{strategy}" if uses[strategy] > 1 else strategy
            common = np.isin(months_of(table["date"]), months)
            by_size.setdefault(top, {})[label] = {name: table[name].to_numpy()[common] for name in table.columns[3:]}
            strategies[label] = None
    labels = list(dict.fromkeys(label for result in results.values() for label in result.labels))
    caveats = list(dict.fromkeys(caveat for result in results.values() for caveat in result.caveats))
    by_size = dict(sorted(by_size.items(), key=lambda item: item[0] or np.inf))
    return Tracks(months, by_size, list(strategies), labels, caveats, {run: one.info for run, one in results.items()})


def _named(runs: Runs) -> dict[str, RunRecord]:
    if not isinstance(runs, Mapping):
        given = [runs] if isinstance(runs, RunRecord | str | Path) else list(runs)
        names = ["run" if isinstance(run, RunRecord) else Path(run).resolve().name for run in given]
        names = [f"{name}-{at}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]
        runs = dict(zip(names, given, strict=True))
    if not runs:
        raise SettingsError("Name at least one run.")
    return {str(name): run if isinstance(run, RunRecord) else RunRecord.open(run) for name, run in runs.items()}


def net_at(track: Track, cost_bps: float) -> Floats:
    """Net returns of the same trades at another cost."""
    return track["gross"] - cost_bps / 1e4 * track["cost_base"] - track["borrow_cost"]


def size_name(top: int | None) -> str:
    return "All assets" if top is None else f"J = {top}"
