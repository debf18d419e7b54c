"""The function `verify`, and its answer."""

import logging
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.api.verification.differences import COLUMNS, ONLY_IN_ONE, changed_inputs, changed_tables
from backtest.api.verification.recipe import find_data, recipe_of
from backtest.core.errors import OutputError, SettingsError, counted
from backtest.core.options import Options, takes
from backtest.core.output.folders import verify_file
from backtest.data.panel import PanelSource, as_panel
from backtest.engine.backtest import backtest
from backtest.engine.record.run_record import RunRecord
from backtest.engine.settings import Execution, Settings

log = logging.getLogger("backtest")

TOLERANCE = 1e-9  # well above the rounding by which machines differ, and below anything that a table prints
_MOST_LINES = 20  # of differences in print


@dataclass(repr=False)
class Verification:
    """What `verify` found. It is true if every strategy was computed again and gave the saved results.

    Attributes:
        checked: the labels of the strategies that were computed again.
        unchecked: by label, why each of the others was not.
        differences: table, strategy, top, column, how many rows differ, the first one's date and the largest gap.
        edited: a message for each saved file that is no longer as the run wrote it.
        changes: in the data, files, options and libraries. They may explain a difference, and are not one.
    """

    checked: list[str]
    unchecked: dict[str, str]
    differences: pd.DataFrame
    tolerance: float
    edited: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.differences.empty and not self.unchecked and not self.edited

    def __repr__(self) -> str:
        lines = [self._verdict(), *self.edited, *self.changes]
        lines += [f"{label} was not checked: {why}" for label, why in self.unchecked.items()]
        lines += [f"  {_in_words(row)}" for row in self._shown().to_dict("records")]
        return "\n".join(lines)

    def _verdict(self) -> str:
        if self:
            return f"Verified: {', '.join(self.checked)} gave the saved results, to {self.tolerance:g}."
        if not self.differences.empty:
            return "Not verified: the results differ."
        same = f" No result of {', '.join(self.checked)} differs." if self.checked else ""
        return f"Not verified.{same}"

    def _shown(self) -> pd.DataFrame:
        """One column of each table and strategy: the first that differs."""
        return self.differences.drop_duplicates(["table", "strategy", "top"]).head(_MOST_LINES)


def _in_words(row: Mapping[Any, Any]) -> str:
    whose = "" if pd.isna(row["strategy"]) else f" of {row['strategy']}"
    size = "" if pd.isna(row["top"]) else f" at J = {row['top']}"
    rows = f"{counted(row['rows'], 'row')} from {row['first']:%Y-%m-%d}"
    if row["column"] == ONLY_IN_ONE:
        return f"{row['table']}{whose}{size}: only one of the two runs has {rows}."
    return f"{row['table']}{whose}{size}: {row['column']} differs in {rows}, by up to {row['largest']:.2g}."


@takes(Settings, Execution)
def verify(
    run: RunRecord | str | Path,
    data: PanelSource | None = None,
    *,
    strategies: Mapping[str, Any] | None = None,
    tolerance: float = TOLERANCE,
    progress: bool = False,
    **options: Any,
) -> Verification:
    """Compute a run again from its record, with no saved work, and compare all its tables. Nothing is written.

    A plug-in is run only if it is where it was and its hash is the same, or if `plugins` names it.

    Args:
        run: a `Result`, or the path of a run.
        data: where the run's store has moved, or its data was in memory.
        strategies: by label, those that the run was given as functions or objects.
        tolerance: numbers agree if they differ by at most this much times 1 + |saved number|.
        options: in place of the run's, such as `device`, or `limits` that were a DataFrame.
    """
    if not tolerance >= 0:
        raise SettingsError(f"--tolerance must be a number that is not negative, not {tolerance}.")
    if strategies is not None and not isinstance(strategies, Mapping):
        raise SettingsError("In verify, strategies must be a dict of functions or objects by their labels in the run.")
    folder = None if isinstance(run, RunRecord) else Path(run)
    saved = run if isinstance(run, RunRecord) else RunRecord.open(run)
    execution = Execution.among(options)
    given = _own_settings(options)
    recipe = recipe_of(saved.info, strategies or {}, [path.absolute() for path in execution.plugins], given)
    panel = find_data(saved.info, folder, recipe.folder) if data is None else as_panel(data)
    if recipe.unchecked or panel.data_hash != saved.info["data_hash"]:  # either may move the default dates
        first, last = saved.info["months"]
        recipe.options |= {"start": first, "end": last} | given

    found = Verification(list(recipe.strategies), recipe.unchecked, pd.DataFrame(columns=COLUMNS), tolerance)
    found.edited = _edited(folder) if folder else []
    if not recipe.strategies:
        return found
    for plugin in recipe.plugins:
        log.info(f"Running the plug-in {plugin}{' as it is now' if execution.plugins else ', which is unchanged'}.")
    running = Execution(plugins=tuple(recipe.plugins), jobs=execution.jobs, scheduler=execution.scheduler)
    with chdir(recipe.folder):
        fresh = backtest(panel, recipe.strategies, Settings.among(recipe.options), running, progress=progress)
    if fresh.frequency != saved.frequency:  # the monthly view of a finer run
        fresh = fresh.at_frequency(saved.frequency)
    found.changes = [*changed_inputs(saved.info, fresh.info), *(f"{name} was given anew." for name in given)]
    found.changes += [failure for failure in fresh.info["failures"] if failure not in saved.failures]
    found.checked = list(fresh.info["strategies"])  # with the portfolios that options give
    found.differences = changed_tables(saved, fresh, recipe.unchecked, tolerance)
    return found


def _own_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among the options. Their paths start from here, and not from the run's working folder."""
    names = [name for name in options if name not in Options.as_json(Execution())]
    converted = Settings.among(options)
    return {name: _absolute(getattr(converted, name)) for name in names}


def _absolute(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _absolute(item) for name, item in value.items()}
    return value.absolute() if isinstance(value, Path) else value


def _edited(folder: Path) -> list[str]:
    """The tables were checked when the run was opened. People quote from summary.csv, so that counts too."""
    try:
        verify_file(folder, "run", "summary.csv")
    except OutputError:
        return [f"{folder / 'summary.csv'} is not as the run wrote it."]
    return []
