"""Run the study's grid."""

import logging
import warnings
from contextlib import closing, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.core.errors import EstimationError, SettingsError, StrategyFailedWarning
from backtest.core.options import takes
from backtest.core.output.folders import output_folder
from backtest.engine.settings import Execution
from backtest.execution.checkpoint import Checkpoint, open_checkpoint
from backtest.execution.fingerprint import package_versions
from backtest.execution.memory import jobs_that_fit
from backtest.execution.pool import core_count, execute
from backtest.execution.progress import progress_bar
from backtest.simulation import gpu
from backtest.simulation.designs import Cell
from backtest.simulation.output import save_simulation
from backtest.simulation.results import CELL, PROPERTIES, Simulation
from backtest.simulation.scoring import SCORES
from backtest.simulation.settings import SimulationSettings
from backtest.simulation.tasks import DESIGN, Experiment, Outcome, Place, SimulationTask, run_task
from backtest.strategies.networks.network import check_device
from backtest.strategies.plugins import load_files
from backtest.strategies.strategy import Strategy, StrategyChoice, choose_strategies

log = logging.getLogger("backtest")

PAPER_SIX = ("sfm-poet", "dnn-fm", "sdnn-fm", "nl-lw", "sf-nl-lw", "rn-fm")
_ABSENT = {"daily": "daily returns", "caps": "market caps"}
_PROCESS_BYTES = 600e6  # with torch loaded
_FLOAT_BYTES, _MATRICES, _TABLES = 8, 12, 20  # a task holds that many (J, J) and (n, J) arrays at most

_Outcomes = dict[Place, Outcome]


@takes(SimulationSettings, Execution)
def simulate(
    strategies: StrategyChoice | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Simulation:
    """Score estimators against a known truth, in every combination of design, n, assets and factors.

    Each of those takes one value or several. `strategies`, by default the paper's six and those of `plugins`,
    `out`, `overwrite` and `progress` are as in `run`.
    """
    settings, execution = SimulationSettings.among(options), Execution.among(options)
    cells = [Cell(*values) for values in settings.grid]
    check_device(settings.device)
    extra = load_files(execution.plugins)
    chosen = choose_strategies([*PAPER_SIX, *extra] if strategies is None else strategies, extra)
    for strategy in chosen:
        _check_usable(strategy)
    experiment, jobs = Experiment(chosen, settings.seed), _affordable_jobs(settings, execution)
    inputs = [*execution.plugins, *(file for strategy in chosen for file in strategy.files)]

    with nullcontext() if out is None else output_folder(out, "simulation", overwrite, inputs) as output:
        with open_checkpoint(output.work if output else None) as checkpoint:
            outcomes = _compute(experiment, cells, settings, checkpoint, jobs, execution.scheduler, progress)
        simulation = _collect(chosen, cells, settings.reps, outcomes)
        if output:
            save_simulation(simulation, output.staged)
            output.commit(
                {
                    "cells": [cell._asdict() for cell in cells],
                    **settings.as_json(),
                    "strategies": {strategy.label: strategy.settings for strategy in chosen},
                    "versions": package_versions(),
                    "failures": simulation.failures,
                }
            )
    for message in simulation.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=3)
    return simulation


def _check_usable(strategy: Strategy) -> None:
    label = strategy.label
    if absent := [words for name, words in _ABSENT.items() if name in strategy.estimator.needs]:
        raise SettingsError(f"{label} needs {absent[0]}, which the designs do not have. Leave it out.")
    if strategy.frequency not in (None, "monthly"):
        raise SettingsError(f"{label} sets a {strategy.frequency} frequency, but the designs are monthly. Drop it.")
    if strategy.window is not None:
        raise SettingsError(f"{label} sets a window, but each estimate uses the whole sample. Set --n instead.")


def _affordable_jobs(settings: SimulationSettings, execution: Execution) -> int:
    assets, periods = max(settings.assets), max(settings.n)
    each = _PROCESS_BYTES + _FLOAT_BYTES * assets * (_MATRICES * assets + _TABLES * periods)
    once = 0 if settings.device == "cpu" else gpu.BATCH_BYTES
    return jobs_that_fit(core_count(execution.jobs), each, once, "Use fewer --assets.")


def _compute(
    experiment: Experiment,
    cells: list[Cell],
    settings: SimulationSettings,
    checkpoint: Checkpoint,
    jobs: int,
    scheduler: str | None,
    progress: bool,
) -> _Outcomes:
    def key(place: Place) -> object:
        strategy = None if place.strategy == DESIGN else experiment.strategies[place.strategy]
        code = strategy and (strategy.fingerprint, settings.device if strategy.fit else None)
        return place.cell, place.replication, settings.seed, code

    outcomes: _Outcomes = {}
    tasks, indices = [], range(DESIGN, len(experiment.strategies))
    for replication, cell in product(range(settings.reps), cells):  # interleaved, so that early progress is typical
        keys = {place: key(place) for place in (Place(cell, replication, index) for index in indices)}
        saved = checkpoint.get_many(keys.values())
        outcomes |= {place: saved[one]["scores"] for place, one in keys.items() if one in saved}
        if wanted := tuple(place.strategy for place in keys if place not in outcomes):
            tasks.append(SimulationTask(cell, replication, wanted))
    if outcomes:
        total = settings.reps * len(cells) * len(indices)
        log.info(f"Reused {len(outcomes):,} of {total:,} pieces of finished work.")

    work = sum(task.cell.assets * task.cell.n * len(task.wanted) for task in tasks)
    ready = tasks if settings.device == "cpu" else gpu.fitted_ahead(experiment, tasks, settings.device)
    with (
        progress_bar("Simulation", work, progress) as advance,
        closing(execute(run_task, experiment, ready, jobs, scheduler)) as results,
    ):
        for _, found in results:
            checkpoint.put({key(place): {"scores": one} for place, one in found.items() if not isinstance(one, str)})
            outcomes |= found
            advance(sum(place.cell.assets * place.cell.n for place in found))
    return outcomes


def _collect(strategies: list[Strategy], cells: list[Cell], reps: int, outcomes: _Outcomes) -> Simulation:
    """A strategy that fails in one replication is left out of that cell, never averaged over fewer."""
    rows, failures = [], []
    for cell, (index, strategy) in product(cells, enumerate(strategies)):
        scores = [outcomes[Place(cell, replication, index)] for replication in range(reps)]
        if causes := [(at, one) for at, one in enumerate(scores) if isinstance(one, str)]:
            where = (
                f"design {cell.design}, n = {cell.n}, J = {cell.assets}, d = {cell.factors}, replication {causes[0][0]}"
            )
            failures.append(f"{strategy.label} failed in {where}: {causes[0][1].rstrip('.')}.")
        else:
            rows += [(*cell, at, strategy.label, *one) for at, one in enumerate(scores)]
    if not rows:
        raise EstimationError("\n".join(failures))
    draws = [(*cell, at, *outcomes[Place(cell, at, DESIGN)]) for cell, at in product(cells, range(reps))]
    replications = pd.DataFrame(rows, columns=[*CELL, "replication", "strategy", *SCORES])
    return Simulation(replications, pd.DataFrame(draws, columns=[*CELL, "replication", *PROPERTIES]), failures)
