"""Run the study's grid."""

import logging
import warnings
from collections.abc import Iterable
from contextlib import closing, nullcontext
from itertools import product
from pathlib import Path

import pandas as pd

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError, SettingsError, StrategyFailedWarning
from backtest.core.folders import output_folder
from backtest.execution.checkpoint import Checkpoint, open_checkpoint
from backtest.execution.fingerprint import package_versions
from backtest.execution.memory import jobs_that_fit
from backtest.execution.pool import core_count, execute
from backtest.execution.progress import progress_bar
from backtest.simulation.designs import Cell
from backtest.simulation.output import save_simulation
from backtest.simulation.results import CELL, PROPERTIES, Simulation
from backtest.simulation.scoring import DESIGN, SCORES, Study, Task, run_task
from backtest.strategies.numerics.networks import check_device
from backtest.strategies.plugins import load_files
from backtest.strategies.strategy import StrategyChoice, choose_strategies

log = logging.getLogger("backtest")

Values = int | Iterable[int] | None
PAPER_SIX = ("sfm-poet", "dnn-fm", "sdnn-fm", "nl-lw", "sf-nl-lw", "rn-fm")
_PAPER_GRID = {"design": (1, 2, 3), "n": (60, 120, 240), "assets": (50, 100, 200), "factors": (1, 3, 5, 7)}
_ONE_CELL = {"design": 1, "n": 120, "assets": 50, "factors": 3}
_LIMITS = {"design": (1, 3), "n": (15, 100_000), "assets": (2, 100_000), "factors": (1, 50)}
_MOST_REPLICATIONS = 2_000_000  # over all cells; the paper has 54,000

_Outcomes = dict[tuple[Cell, int, int], Floats | str]  # by cell, replication and strategy


def simulate(
    strategies: StrategyChoice | None = None,
    *,
    design: Values = None,
    n: Values = None,
    assets: Values = None,
    factors: Values = None,
    reps: int = 500,
    paper: bool = False,
    seed: int = 0,
    plugins: Iterable[str | Path] = (),
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Simulation:
    """Score estimators against a known truth, in every combination of design, n, assets and factors.

    Each of those takes one value or several. Unset ones are design 1, n = 120, 50 assets and 3 factors or,
    with `paper`, all the paper's values. The other arguments are those of `run`.
    """
    cells = _grid({"design": design, "n": n, "assets": assets, "factors": factors}, paper)
    if not 1 <= reps * len(cells) <= _MOST_REPLICATIONS or seed < 0:
        raise SettingsError(
            f"--reps must be from 1 to {_MOST_REPLICATIONS // len(cells):,} here, and --seed not negative."
        )
    check_device(device)
    extra = load_files(plugins)
    study = Study(choose_strategies([*PAPER_SIX, *extra] if strategies is None else strategies, extra), seed, device)
    for strategy in study.strategies:
        if "daily" in strategy.estimator.needs:
            raise SettingsError(f"{strategy.label} needs daily returns, which the designs do not have.")
    largest = max(8 * cell.assets * (12 * cell.assets + 20 * cell.n) for cell in cells)
    workers = jobs_that_fit(core_count(jobs), 600e6 + largest, 0, "Use fewer --assets.")

    with nullcontext() if out is None else output_folder(out, "simulation", overwrite) as output:
        with open_checkpoint(output.work if output else None) as checkpoint:
            outcomes = _compute(study, cells, reps, checkpoint, workers, scheduler, progress)
        simulation = _collect(study, cells, reps, outcomes)
        if output:
            save_simulation(simulation, output.staged)
            settings = {
                "cells": [cell._asdict() for cell in cells],
                "reps": reps,
                "seed": seed,
                "device": device,
            }
            chosen = {strategy.label: strategy.settings for strategy in study.strategies}
            output.commit(
                settings | {"strategies": chosen, "versions": package_versions(), "failures": simulation.failures}
            )
    for message in simulation.failures:
        warnings.warn(message, StrategyFailedWarning, stacklevel=2)
    return simulation


def sizes_from(values: Values) -> list[int]:
    return sorted(set(values if isinstance(values, Iterable) else () if values is None else (values,)))


def _grid(given: dict[str, Values], paper: bool) -> list[Cell]:
    axes = []
    for name, values in given.items():
        axes.append(sizes_from(values) or sizes_from(_PAPER_GRID[name] if paper else _ONE_CELL[name]))
        low, high = _LIMITS[name]
        if not all(isinstance(value, int) and low <= value <= high for value in axes[-1]):
            raise SettingsError(f"--{name} takes whole numbers from {low} to {high:,}.")
    return [Cell(*values) for values in product(*axes)]


def _compute(
    study: Study,
    cells: list[Cell],
    reps: int,
    checkpoint: Checkpoint,
    jobs: int,
    scheduler: str | None,
    progress: bool,
) -> _Outcomes:
    def key(cell: Cell, replication: int, index: int) -> object:
        return (
            cell,
            replication,
            study.seed,
            index == DESIGN or (study.strategies[index].fingerprint, study.device),
        )

    outcomes: _Outcomes = {}
    tasks = []
    for replication, cell in product(range(reps), cells):  # cells interleaved, so that early progress is typical
        everything = range(DESIGN, len(study.strategies))
        for index in everything:
            if piece := checkpoint.get(key(cell, replication, index)):
                outcomes[cell, replication, index] = piece["scores"]
        if wanted := tuple(index for index in everything if (cell, replication, index) not in outcomes):
            tasks.append(Task(cell, replication, wanted))
    if outcomes:
        log.info(
            f"Reused {len(outcomes):,} of {reps * len(cells) * (len(study.strategies) + 1):,} pieces of finished work."
        )

    costs = [task.cell.assets * task.cell.n * len(task.wanted) for task in tasks]
    with (
        progress_bar("Simulation", sum(costs), progress) as advance,
        closing(execute(run_task, study, tasks, jobs, scheduler)) as results,
    ):
        for at, found in results:
            task = tasks[at]
            new = {(task.cell, task.replication, index): one for index, one in zip(task.wanted, found, strict=True)}
            checkpoint.put({key(*place): {"scores": one} for place, one in new.items() if not isinstance(one, str)})
            outcomes |= new
            advance(costs[at])
    return outcomes


def _collect(study: Study, cells: list[Cell], reps: int, outcomes: _Outcomes) -> Simulation:
    """A strategy that fails in one replication is left out of that cell, never averaged over fewer."""
    rows, failures = [], []
    for cell, (index, strategy) in product(cells, enumerate(study.strategies)):
        scores = [outcomes[cell, replication, index] for replication in range(reps)]
        if causes := [(at, one) for at, one in enumerate(scores) if isinstance(one, str)]:
            where = (
                f"design {cell.design}, n = {cell.n}, J = {cell.assets}, d = {cell.factors}, replication {causes[0][0]}"
            )
            failures.append(f"{strategy.label} failed in {where}: {causes[0][1]}.")
        else:
            rows += [(*cell, at, strategy.label, *one) for at, one in enumerate(scores)]
    if not rows:
        raise EstimationError("\n".join(failures))
    draws = [(*cell, at, *outcomes[cell, at, DESIGN]) for cell, at in product(cells, range(reps))]
    replications = pd.DataFrame(rows, columns=[*CELL, "replication", "strategy", *SCORES])
    return Simulation(replications, pd.DataFrame(draws, columns=[*CELL, "replication", *PROPERTIES]), failures)
