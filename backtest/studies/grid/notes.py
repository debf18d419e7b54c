"""The notes under a grid's table: what its cells share, and what was measured, repaired or failed."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from backtest.reports.comparison.entrants import Entrant, data_read
from backtest.reports.comparison.names import listed
from backtest.reports.comparison.terms import terms_of
from backtest.reports.options import ReportOptions
from backtest.reports.tables.columns import assets_held
from backtest.reports.tables.notes import reads_note, repairs_note, shared_terms
from backtest.strategies.parameters import spell

Infos = Mapping[int, dict[str, Any]]  # the run.json of each finished run, by its number
_MOST_FAILURES = 3  # in the notes


def terms_notes(infos: Infos, entrants: Sequence[Entrant]) -> list[str]:
    """The terms that every cell has, and what strategies read beyond them. Either may be empty."""
    shared = shared_terms([terms_of(info) for info in infos.values()])
    ran = [(one, info) for one in entrants for info in infos.values() if one.strategy in info["strategies"]]
    reads = reads_note((one.name, data_read(info, one.strategy)) for one, info in ran)
    return [f"In every cell: {shared}." if shared else "", reads]


def defaults_note(infos: Infos, settings: pd.DataFrame, axes: Iterable[str]) -> str:
    """What the axes were in the cells that leave them out. `settings` has a row for each cell."""
    defaults = []
    for axis in axes:
        silent_runs = settings.loc[settings[axis] == "", "run"]
        values = _values_of(axis, [infos[run] for run in silent_runs if run in infos])
        if values:
            defaults.append(f"{axis}={values}")
    return f"Where a cell does not say: {', '.join(defaults)}." if defaults else ""


def _values_of(axis: str, infos: list[dict[str, Any]]) -> str:
    """What a setting or a parameter was in those runs."""
    owner, _, name = axis.lower().rpartition(".")
    values = []
    for info in infos:
        own = [
            parameters[name]
            for label, parameters in info["strategies"].items()
            if name in parameters and owner in ("", label.lower(), info["estimators"][label])
        ]
        is_parameter = bool(owner and own) or name not in info["settings"]
        values += own if is_parameter else [info["settings"][name]]
    return " or ".join(dict.fromkeys(spell(value).removesuffix(".0") for value in values))


def sample_notes(infos: Infos, done: pd.DataFrame, options: ReportOptions) -> list[str]:
    """The returns, dates and assets behind the figures. `done` has a row for each cell and strategy that has them."""
    kind = next(iter(infos.values()))["returns"]
    frequencies = list(dict.fromkeys(options.frequency or info["frequency"] for info in infos.values()))
    spans = list(dict.fromkeys(done["first"] + " to " + done["last"]))
    when = spans[0] if len(spans) == 1 else "over the months that cells.csv gives"
    assets = assets_held([{"fewest_assets": done["fewest_assets"].min(), "most_assets": done["most_assets"].max()}])
    notes = [f"Annualised from {listed(frequencies)} {kind} returns, in decimals, {when}, with J = {assets} assets."]
    if options.exclude:
        notes.append(f"Left out of every cell: {listed(list(options.exclude))}.")
    return notes


def duplicate_notes(entrants: Sequence[Entrant], copies: Mapping[str, str]) -> list[str]:
    """From the label of each strategy that repeats another, and that other's."""
    names = {one.label: one.name for one in entrants}
    return [f"{names[copy]} equals {names[first]} in every cell, and counts once." for copy, first in copies.items()]


def all_repairs_note(infos: Infos, entrants: Sequence[Entrant]) -> str:
    """Over the windows of every run."""
    counts = [row for info in infos.values() for row in info["counts"]]
    return repairs_note({one.name: [row for row in counts if row["strategy"] == one.strategy] for one in entrants})


def failure_notes(failures: list[str]) -> list[str]:
    """The first few, and where the rest are."""
    notes = failures[:_MOST_FAILURES]
    if len(failures) > _MOST_FAILURES:
        notes.append(f"study.json has {len(failures) - _MOST_FAILURES:,} more failures.")
    return notes
