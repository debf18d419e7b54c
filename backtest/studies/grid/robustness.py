"""Strategies ranked in each cell of a grid: a run, at one size, over one period."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.core.errors import EstimationError, SettingsError, unknown
from backtest.core.output.spreadsheets import write_csv
from backtest.core.time.months import parse_month
from backtest.engine.record.run_record import RunRecord, size_of
from backtest.engine.settings import Settings
from backtest.reports.comparison.compare import compare_lineup
from backtest.reports.comparison.entrants import Entrant
from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.comparison.periods import period_names
from backtest.reports.options import ReportOptions
from backtest.reports.tables.cells import Table
from backtest.reports.tables.formats import save_tables, to_text
from backtest.studies.grid.notes import (
    all_repairs_note,
    defaults_note,
    duplicate_notes,
    failure_notes,
    sample_notes,
    terms_notes,
)
from backtest.studies.grid.ranks import MEASURES, Ranking, duplicates_among
from backtest.studies.grid.table import grid_table

FILES = (
    "cells.csv",
    "wins.csv",
    "robustness.txt",
    *(f"tables/{name}" for name in ("robustness.tex", "robustness.md", "robustness.csv", "tables.tex", "tables.xlsx")),
)
_USUAL_MEASURES = ("sd", "sr_net")
_OWN_COLUMNS = ("cell", "run", "top", "period", "strategy")


def check_measures(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """The measures that a grid ranks by, from a list or from text such as 'sd,sr_net'."""
    if given is None:
        return _USUAL_MEASURES
    names = given.split(",") if isinstance(given, str) else given
    measures = tuple(dict.fromkeys(name.strip().lower() for name in names))
    for name in measures:
        if name not in MEASURES:
            raise unknown("measure", name, MEASURES)
    if not measures:
        raise SettingsError(f"[report] measures is empty. Choose from: {', '.join(MEASURES)}.")
    return measures


@dataclass(repr=False)
class Robustness:
    """What a grid found. It prints as its table.

    Attributes:
        cells: a row for each cell and strategy: the cell's settings, `failed`, the columns of `compare`, and for each
            measure its `rank_`, its `gap_` from the best, and whether the cell is `counted_`.
        wins: a row for each measure and strategy: its share of wins, and its ranks and gaps across the cells.
        failures: a message for each cell and strategy that failed.
    """

    cells: pd.DataFrame
    wins: pd.DataFrame
    failures: list[str]
    table: Table
    _rankings: list[Ranking]
    _settings: pd.DataFrame
    _entrants: list[Entrant]
    _footnote: str

    def __repr__(self) -> str:
        return to_text(self.table)

    def save_in(self, folder: Path, formats: Iterable[str]) -> None:
        write_csv(self.cells, folder / "cells.csv")
        write_csv(self.wins, folder / "wins.csv")
        (folder / "robustness.txt").write_text(f"{self!r}\n", "utf-8", newline="\n")
        save_tables([self.table], folder / "tables")
        if formats:
            from backtest.studies.grid.figure import save_grid_figure

            (folder / "figures").mkdir()
            stem = folder / "figures" / self.table.name
            save_grid_figure(self._rankings, self._settings, self._entrants, stem, self._footnote, formats)


@dataclass
class GridCells:
    """Collects a grid's runs one at a time, and keeps only their figures."""

    entrants: list[Entrant]
    baseline: Entrant | None
    options: ReportOptions
    measures: tuple[str, ...]
    _settings: list[dict[str, Any]] = field(default_factory=list)  # of each cell
    _rows: list[dict[str, Any]] = field(default_factory=list)
    _infos: dict[int, dict[str, Any]] = field(default_factory=dict)  # by run
    _failures: list[str] = field(default_factory=list)

    def add(self, run: int, name: str, choices: Mapping[str, str], record: RunRecord) -> None:
        """A finished run, by its number. `choices` are its values on the grid's axes, and `name` spells them."""
        self._infos[run] = record.info
        self._failures += [f"With {name}, {message}" for message in record.failures]
        sizes = record.info["settings"]["top"] or [None]
        found = {}
        finished = set(record.returns["strategy"])
        present = [one.strategy for one in self.entrants if one.strategy in finished]
        if present:
            options = replace(self.options, strategies=tuple(present), rename=(), baseline=self._baseline_in(present))
            lineup = load_lineup(record, options)
            comparison = compare_lineup(lineup, lineup.timeline.periods(options.periods))
            for row in comparison.to_dict("records"):
                period = row.pop("period")
                top = size_of(row.pop("top"))
                found[period, top, row.pop("strategy")] = row
        self._add_cells(run, choices, record.info["months"], sizes, found)

    def _baseline_in(self, present: list[str]) -> str | None:
        if self.baseline is None:
            return None
        if self.baseline.is_factor:
            return self.baseline.label
        return self.baseline.strategy if self.baseline.strategy in present else None

    def add_failed(
        self, run: int, name: str, choices: Mapping[str, str], settings: Settings, causes: list[str]
    ) -> None:
        """A run in which every strategy failed. Its cells are shown, and not counted."""
        self._failures += [f"With {name}, {cause}" for cause in causes]
        self._add_cells(run, choices, [settings.start, settings.end], settings.sizes, {})

    def _add_cells(
        self, run: int, choices: Mapping[str, str], span: list[Any], sizes: Iterable[int | None], found: dict[Any, Any]
    ) -> None:
        first, last = map(parse_month, span)
        periods = period_names(self.options.periods, first, last, exclude=self.options.exclude)
        choices = {f"{axis}_setting" if axis in _OWN_COLUMNS else axis: text for axis, text in choices.items()}
        for top in sizes:
            for period in periods:
                cell = len(self._settings) + 1
                self._settings.append({"run": run, **choices, "top": str(top or "all"), "period": period})
                for one in self.entrants:
                    row = found.get((period, top, one.strategy), {})
                    self._rows.append({"cell": cell, "strategy": one.label, "failed": not row, **row})

    def ranked(self) -> Robustness:
        """What the grid found, once every run has been added."""
        rows = pd.DataFrame(self._rows)
        if rows["failed"].all():
            raise EstimationError("\n".join(self._failures))
        settings = pd.DataFrame(self._settings, index=pd.RangeIndex(1, len(self._settings) + 1, name="cell"))
        axes = [name for name in settings if name not in ("top", "period")]
        settings = settings[[*axes, "top", "period"]].fillna("")
        labels = [one.label for one in self.entrants]

        def by_cell(column: str) -> pd.DataFrame:
            known = rows if column in rows else rows.assign(**{column: np.nan})
            return known.pivot(index="cell", columns="strategy", values=column)[labels]

        copies = duplicates_among(pd.concat([by_cell(name) for name in ("sd", "av", "av_net")]))
        entrants = [one for one in self.entrants if one.label not in copies]
        distinct = [one.label for one in entrants]
        rankings = [
            Ranking(name, by_cell(name)[distinct], by_cell("failed")[distinct], by_cell(f"p_{name}_holm")[distinct])
            for name in self.measures
        ]
        cells = settings.reset_index().merge(rows, on="cell", suffixes=("_setting", ""))
        cells["duplicate_of"] = cells["strategy"].map(copies)
        for ranking in rankings:
            cells = cells.merge(ranking.by_cell_and_strategy(), how="left", on=["cell", "strategy"])
        wins = pd.concat([ranking.summary.reset_index() for ranking in rankings], ignore_index=True)

        shown = [name for name in settings if name != "run" and settings[name].nunique() > 1]
        caveats = list(dict.fromkeys(caveat for info in self._infos.values() for caveat in info["caveats"]))
        notes = [
            *terms_notes(self._infos, self.entrants),
            defaults_note(self._infos, settings, shown),
            *sample_notes(self._infos, rows[~rows["failed"]], self.options),
            *duplicate_notes(self.entrants, copies),
            all_repairs_note(self._infos, self.entrants),
            *failure_notes(self._failures),
            *caveats,
        ]
        notes = [note for note in notes if note]
        table = grid_table(rankings, settings[shown], entrants, self.baseline, notes, self.options.digits)
        return Robustness(cells, wins, self._failures, table, rankings, settings[shown], entrants, " ".join(caveats))
