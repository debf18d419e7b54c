"""One task of the study: draw a replication, and score some strategies on it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.simulation.designs import Cell, Draw, draw
from backtest.simulation.scoring import score
from backtest.strategies import plugins
from backtest.strategies.covariance import Covariance
from backtest.strategies.forecast import Estimate, for_every_asset, forecast, screened_alone, shown_to
from backtest.strategies.registry import AssetFit
from backtest.strategies.screens.screen import Screen
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import GivenPast, Window

DESIGN = -1  # stands beside strategies' indices, for the properties of the design itself

Outcome = Floats | str  # numbers, or the cause of a failure
FitKey = tuple[AssetFit | None, int | None]  # strategies with the same one share their per-asset fits


class Place(NamedTuple):
    cell: Cell
    replication: int
    strategy: int


@dataclass(frozen=True)
class Experiment:
    strategies: list[Strategy]
    seed: int


@dataclass(frozen=True)
class SimulationTask:
    cell: Cell
    replication: int
    wanted: tuple[int, ...]
    fits: dict[FitKey, Outcome] = field(default_factory=dict)  # those made already


def run_task(experiment: Experiment, task: SimulationTask) -> dict[Place, Outcome]:
    sample = draw(task.cell, task.replication, experiment.seed)
    window, screen = window_of(sample)
    fits = dict(task.fits)

    def outcome(index: int) -> Outcome:
        if index == DESIGN:
            return np.array(list(sample.properties().values()))
        strategy = experiment.strategies[index]
        if strategy.fit and fit_key(strategy) not in fits:
            (fits[fit_key(strategy)],) = fit_windows(strategy, [window], "cpu")
        fitted = fits.get(fit_key(strategy))
        if isinstance(fitted, str):
            return fitted
        try:
            return score(_unscreened(forecast(strategy, window, fitted), sample, screen), sample)
        except (EstimationError, np.linalg.LinAlgError) as error:
            return str(error)

    return {Place(task.cell, task.replication, index): outcome(index) for index in task.wanted}


def window_of(sample: Draw) -> tuple[Window, Screen]:
    """The draw as a backtest would show it, with its periods as months."""
    assets = np.array([f"{asset:05d}" for asset in range(sample.returns.shape[1])], object)
    names = tuple(f"X{factor + 1}" for factor in range(sample.factors.shape[1]))
    past = GivenPast({"monthly": sample.returns})
    return screened_alone(
        Window(sample.returns, sample.factors, assets, seed=sample.seed, factor_names=names, past=past)
    )


def fit_key(strategy: Strategy) -> FitKey:
    return strategy.fit, strategy.seed


def fit_windows(strategy: Strategy, windows: list[Window], device: str) -> list[Outcome]:
    """The strategy's per-asset fits of all the windows at once. A failure is traced to its own window."""
    assert strategy.fit is not None
    try:
        with plugins.named_failures():
            return list(strategy.fit.fit([shown_to(strategy, window) for window in windows], device))
    except EstimationError as error:
        if len(windows) == 1:
            return [str(error)]
    return [fit_windows(strategy, [window], device)[0] for window in windows]


def _unscreened(estimate: Estimate, sample: Draw, screen: Screen) -> Estimate:
    """The truth is about every asset, so all that is scored is spread over them. A hidden one is fitted by its mean."""
    whole = for_every_asset(estimate, sample.returns, screen)
    if whole is estimate or not isinstance(estimate, Covariance):
        return whole
    unrepaired = estimate.unrepaired and for_every_asset(estimate.unrepaired, sample.returns, screen)
    assert isinstance(whole, Covariance) and isinstance(unrepaired, Covariance | None)
    fitted = estimate.fitted
    if fitted is not None:
        fitted = np.where(screen.group < 0, sample.returns.mean(axis=0), fitted[:, screen.group])
    return replace(whole, fitted=fitted, unrepaired=unrepaired)
