"""From what the user asked for to an experiment and its cells, refusing what cannot work before any of it starts."""

import logging
from itertools import product

import numpy as np

from backtest.core.errors import SettingsError
from backtest.core.time.spans import DEFAULT_WINDOWS, Frequency
from backtest.engine.settings import Execution
from backtest.engine.work.purity import check_one_answer, may_keep_state
from backtest.execution.memory import jobs_that_fit
from backtest.execution.pool import core_count
from backtest.simulation import gpu
from backtest.simulation.designs import Design, choose_design, collecting
from backtest.simulation.draws import Cell, Draw
from backtest.simulation.settings import SimulationSettings
from backtest.simulation.tasks import Experiment, window_of
from backtest.strategies.naming import StrategyChoice, choose_strategies
from backtest.strategies.plugins import load_files
from backtest.strategies.strategy import Strategy

log = logging.getLogger("backtest")

PAPER_SIX = ("sfm-poet", "dnn-fm", "sdnn-fm", "nl-lw", "sf-nl-lw", "rn-fm")
_WITHOUT_FACTORS = ("ew", "lw", "nl-lw", "poet")
_FOR_DAILY = ("dcc-nl", "learned")
_INPUT_WORDS = {"factors": "factors", "daily": "daily returns", "bars": "daily bars", "caps": "market caps"}
_PROCESS_BYTES = 600e6  # with torch loaded
_FLOAT_BYTES = 8
_MATRICES = 12  # a task holds at most this many (J, J) arrays
_TABLES = 20  # and this many (n, J) ones
_ODD_SCALE = 8  # a ratio of variances; that of a year to a month is 12


def plan(
    strategies: StrategyChoice | None, settings: SimulationSettings, execution: Execution
) -> tuple[Experiment, list[Cell]]:
    with collecting() as own_designs:
        own_estimators = load_files(execution.plugins, may_be_empty=True)
    if execution.plugins and not (own_designs or own_estimators):
        name = execution.plugins[0].name
        raise SettingsError(f'{name} registers nothing. Put @design("name") or @estimator("name") above a function.')
    designs = {text: choose_design(text, own_designs) for text in settings.design if isinstance(text, str)}
    cells = [cell for one in settings.design for cell in _cells(one, designs.get(str(one)), settings)]
    if strategies is None:
        strategies = [*_usual_strategies(settings, designs), *own_estimators]
    return Experiment(choose_strategies(strategies, own_estimators), settings.seed, designs), cells


def _cells(name: int | str, design: Design | None, settings: SimulationSettings) -> list[Cell]:
    frequency: Frequency = design.frequency if design else "monthly"
    sizes = settings.n or (DEFAULT_WINDOWS[frequency].count,)
    factors = settings.factors if design is None or design.takes_factors else (0,)
    return [Cell(name, *values) for values in product(sizes, settings.assets, factors)]


def _usual_strategies(settings: SimulationSettings, designs: dict[str, Design]) -> tuple[str, ...]:
    if not designs:
        return PAPER_SIX
    daily = [one for one in designs.values() if one.frequency == "daily"]
    return _WITHOUT_FACTORS + _FOR_DAILY if len(daily) == len(settings.design) else _WITHOUT_FACTORS


def affordable_jobs(cells: list[Cell], device: str, jobs: int | None) -> int:
    assets = max(cell.assets for cell in cells)
    periods = max(cell.n for cell in cells)
    each = _PROCESS_BYTES + _FLOAT_BYTES * assets * (_MATRICES * assets + _TABLES * periods)
    once = 0 if device == "cpu" else gpu.BATCH_BYTES
    return jobs_that_fit(core_count(jobs), each, once, "Use fewer --assets.")


def try_out(experiment: Experiment, cells: list[Cell]) -> None:
    """Draw each design's smallest cell, and check it and the strategies against each other."""
    for name in dict.fromkeys(cell.design for cell in cells):
        cell = min(cell for cell in cells if cell.design == name)
        sample = experiment.draw(cell, 0)
        if isinstance(name, str):
            _check_design(name, sample, experiment.draw(cell, 0))
        for strategy in experiment.strategies:
            _check_strategy(strategy, name, sample)
        for strategy in filter(may_keep_state, experiment.strategies):
            first, second = (window_of(experiment.draw(cell, replication))[0] for replication in (0, 1))
            check_one_answer(strategy, first, second, f"one draw of design {name}")


def _check_design(name: str, sample: Draw, again: Draw) -> None:
    if not (np.array_equal(sample.returns, again.returns) and np.array_equal(sample.covariance, again.covariance)):
        raise SettingsError(
            f"The design {name} gave two samples for one seed. Take every random number from `rng`, and keep no state."
        )
    ratio = np.median(sample.covariance.diagonal()) / np.median(sample.returns.var(axis=0))
    if not 1 / _ODD_SCALE < ratio < _ODD_SCALE:
        log.warning(
            f"The true variances of design {name} are {ratio:.3g} times those of its first sample. "
            "They must be for one period, in the units of the returns."
        )


def _check_strategy(strategy: Strategy, design: int | str, sample: Draw) -> None:
    label = strategy.label
    if strategy.is_combination:
        raise SettingsError(f"{label} goes by its members' past results, which one draw lacks. Simulate the members.")
    available = {"factors": sample.factors is not None, "daily": sample.frequency == "daily"}
    for name, words in _INPUT_WORDS.items():
        if name in strategy.estimator.needs and not available.get(name):
            remedy = "Leave it out, or use --design dynamic." if name in available else "Leave it out."
            raise SettingsError(f"{label} needs {words}, which design {design} does not have. {remedy}")
    if strategy.frequency not in (None, sample.frequency):
        raise SettingsError(
            f"{label} sets a {strategy.frequency} frequency, but design {design} is {sample.frequency}. Drop it."
        )
    if strategy.window is not None:
        raise SettingsError(f"{label} sets a window, but each estimate uses the whole sample. Set --n instead.")
    if strategy.estimator.name == "learned" and sample.returns.min() <= -1:
        log.warning(
            f"Design {design} draws returns below -100%, which {label} clips, so its scores there mean little. "
            "Use --design dynamic."
        )
