"""Run the study's grid."""

import logging
import warnings
from contextlib import closing, nullcontext
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from backtest.core.errors import EstimationError, StrategyFailedWarning
from backtest.core.invocation import current_command
from backtest.core.options import takes
from backtest.core.output.folders import output_folder
from backtest.engine.record.replication import hashes_of, public_settings
from backtest.engine.settings import Execution
from backtest.execution.checkpoint import Checkpoint, open_checkpoint
from backtest.execution.fingerprint import package_versions
from backtest.execution.pool import execute
from backtest.execution.progress import progress_bar
from backtest.simulation import gpu
from backtest.simulation.draws import PROPERTIES, Cell
from backtest.simulation.output.files import save_simulation
from backtest.simulation.planning import affordable_jobs, plan, try_out
from backtest.simulation.results import CELL, Simulation
from backtest.simulation.scoring import SCORES
from backtest.simulation.settings import SimulationSettings
from backtest.simulation.tasks import DESIGN, Experiment, Failure, Outcome, SimulationTask, Trial, run_task
from backtest.strategies.naming import StrategyChoice
from backtest.strategies.networks.network import check_device
from backtest.strategies.strategy import Strategy

log = logging.getLogger("backtest")

_Outcomes = dict[Trial, Outcome]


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

    Each of those takes one value or several. `strategies`, `out`, `overwrite` and `progress` are as in `run`.
    By default the strategies are the paper's six on its designs, and a few that need no factors on others.
    """
    settings = SimulationSettings.among(options)
    execution = Execution.among(options)
    check_device(settings.device)
    experiment, cells = plan(strategies, settings, execution)
    jobs = affordable_jobs(cells, settings.device, execution.jobs)
    try_out(experiment, cells)
    inputs = [*execution.plugins, *experiment.files]
    replication = {"command": current_command(), "plugins": hashes_of(execution.plugins)}

    with nullcontext() if out is None else output_folder(out, "simulation", overwrite, inputs) as output:
        with open_checkpoint(output.work if output else None) as checkpoint:
            outcomes = _compute(experiment, cells, settings, checkpoint, jobs, execution.scheduler, progress)
        simulation = _collect(experiment.strategies, cells, settings.reps, outcomes)
        if output:
            save_simulation(simulation, output.staged)
            output.commit(
                {
                    "cells": [cell._asdict() for cell in cells],
                    **settings.as_json(),
                    "n": sorted({cell.n for cell in cells}),
                    "strategies": {strategy.label: public_settings(strategy) for strategy in experiment.strategies},
                    "replication": replication,
                    "versions": package_versions(),
                    "failures": simulation.failures,
                }
            )
    for message in simulation.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=3)
    return simulation


def _key(trial: Trial, experiment: Experiment, device: str) -> object:
    """All that a trial's saved scores depend on."""
    design = experiment.designs.get(str(trial.cell.design))
    drawn = (trial.cell, trial.replication, experiment.seed, design and design.fingerprint)
    if trial.strategy == DESIGN:
        return drawn
    strategy = experiment.strategies[trial.strategy]
    return drawn, strategy.fingerprint, device if strategy.fit else None


def _compute(
    experiment: Experiment,
    cells: list[Cell],
    settings: SimulationSettings,
    checkpoint: Checkpoint,
    jobs: int,
    scheduler: str | None,
    progress: bool,
) -> _Outcomes:
    outcomes: _Outcomes = {}
    tasks = []
    indices = [DESIGN, *range(len(experiment.strategies))]
    for replication, cell in product(range(settings.reps), cells):  # interleaved, so that early progress is typical
        trials = [Trial(cell, replication, index) for index in indices]
        keys = {trial: _key(trial, experiment, settings.device) for trial in trials}
        saved = checkpoint.get_many(keys.values())
        outcomes |= {trial: saved[key]["scores"] for trial, key in keys.items() if key in saved}
        wanted = tuple(trial.strategy for trial in trials if trial not in outcomes)
        if wanted:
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
            scored = {trial: one for trial, one in found.items() if not isinstance(one, Failure)}
            checkpoint.put({_key(trial, experiment, settings.device): {"scores": one} for trial, one in scored.items()})
            outcomes |= found
            advance(sum(trial.cell.assets * trial.cell.n for trial in found))
    return outcomes


def _collect(strategies: list[Strategy], cells: list[Cell], reps: int, outcomes: _Outcomes) -> Simulation:
    """A strategy that fails in one replication is left out of that cell, never averaged over fewer."""
    rows = []
    failures = []
    for cell, (index, strategy) in product(cells, enumerate(strategies)):
        scored = []
        for replication in range(reps):
            outcome = outcomes[Trial(cell, replication, index)]
            if isinstance(outcome, Failure):
                cause = outcome.cause.rstrip(".")
                failures.append(f"{strategy.label} failed in {cell}, replication {replication}: {cause}.")
                break
            scored.append((*cell, replication, strategy.label, *outcome))
        else:
            rows += scored
    if not rows:
        raise EstimationError("\n".join(failures))
    properties = [(*cell, at, *outcomes[Trial(cell, at, DESIGN)]) for cell, at in product(cells, range(reps))]
    replications = pd.DataFrame(rows, columns=[*CELL, "replication", "strategy", *SCORES])
    draws = pd.DataFrame(properties, columns=[*CELL, "replication", *PROPERTIES])
    if any(isinstance(cell.design, str) for cell in cells):  # a column has one type
        return Simulation(replications.astype({"design": str}), draws.astype({"design": str}), failures)
    return Simulation(replications, draws, failures)
