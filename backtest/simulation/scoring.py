"""One task of the study: draw a replication, and score estimators against the truth."""

from dataclasses import dataclass, replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.simulation.designs import Cell, Draw, draw
from backtest.strategies.covariance import Covariance, cholesky
from backtest.strategies.forecast import forecast
from backtest.strategies.registry import AssetFit
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Window

METRICS = ("covariance_error", "precision_error", "gmv_ratio", "indefinite")
SCORES = ("function_error", "repair", *METRICS, *(f"{name}_unrepaired" for name in METRICS))
DESIGN = -1  # stands beside strategies' indices, for the properties of the design itself


@dataclass(frozen=True)
class Study:
    strategies: list[Strategy]
    seed: int
    device: str


@dataclass(frozen=True)
class Task:
    cell: Cell
    replication: int
    wanted: tuple[int, ...]


def run_task(study: Study, task: Task) -> list[Floats | str]:
    """The numbers for each of `wanted`, or the cause of its failure."""
    sample = draw(task.cell, task.replication, study.seed)
    names = np.array([f"{asset:05d}" for asset in range(task.cell.assets)], object)
    window = Window(sample.returns, sample.factors, names, seed=sample.seed)
    fits: dict[AssetFit, Floats] = {}
    outcomes: list[Floats | str] = []
    for index in task.wanted:
        if index == DESIGN:
            outcomes.append(np.array(list(sample.properties().values())))
            continue
        strategy = study.strategies[index]
        try:
            if strategy.fit and strategy.fit not in fits:
                fits[strategy.fit] = strategy.fit.fit([window], study.device)[0]
            seen = replace(window, fitted=fits[strategy.fit]) if strategy.fit else window
            outcomes.append(score(forecast(strategy, seen), sample))
        except (EstimationError, np.linalg.LinAlgError) as error:
            outcomes.append(str(error))
    return outcomes


def score(estimate: Covariance | Floats, sample: Draw) -> Floats:
    """The values of SCORES. Those that do not apply to an estimator are NaN."""
    if not isinstance(estimate, Covariance):
        return np.array([np.nan, 0, *[np.nan, np.nan, _gmv_ratio(estimate, sample), np.nan] * 2])
    function = np.nan if estimate.fitted is None else ((estimate.fitted - sample.truth) ** 2).mean(axis=0).max()
    errors = _errors(estimate, sample)
    return np.array(
        [
            function,
            estimate.repair,
            *errors,
            *(_errors(estimate.unrepaired, sample) if estimate.unrepaired else errors),
        ]
    )


def _errors(estimate: Covariance, sample: Draw) -> list[float]:
    matrix, is_indefinite = estimate.matrix(), False
    try:
        cholesky(matrix)
    except EstimationError:
        is_indefinite = True
    try:
        precision = estimate.solve(np.eye(len(matrix)))
    except EstimationError:
        precision = np.linalg.inv(matrix)
    gap = precision - sample.precision
    spectral = np.sqrt(np.linalg.eigvalsh(gap.T @ gap)[-1])
    ratio = _gmv_ratio(precision.sum(axis=1) / precision.sum(), sample)
    return [np.abs(matrix - sample.covariance).max(), spectral, ratio, is_indefinite]


def _gmv_ratio(weights: Floats, sample: Draw) -> float:
    """The portfolio's true variance over that of the best one."""
    return float(weights @ sample.covariance @ weights * sample.precision.sum())
