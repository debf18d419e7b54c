"""One task of the study: draw a replication, and score some strategies on it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.simulation.designs import Design, draw
from backtest.simulation.draws import Cell, Draw
from backtest.simulation.scoring import score
from backtest.strategies import plugins
from backtest.strategies.covariance import Covariance, Dense, Estimate
from backtest.strategies.forecast import forecast, shown_to
from backtest.strategies.past import GivenPast
from backtest.strategies.registry import AssetFit
from backtest.strategies.screens.applying import for_every_asset, screened_alone
from backtest.strategies.screens.screen import HIDDEN, Screen
from backtest.strategies.strategy import Strategy
from backtest.strategies.window import Window

DESIGN = -1  # stands beside strategies' indices, for the properties of the design itself
# No trained weights can have seen a draw, so it is dated after all of them, and `learned` takes its latest.
_LAST_DAY = "2199-12-31"


class Failure(NamedTuple):
    cause: str


Outcome = Floats | Failure
FitKey = tuple[AssetFit | None, int | None]  # strategies with the same one share their per-asset fits


class Trial(NamedTuple):
    """One strategy, by its index, on one draw."""

    cell: Cell
    replication: int
    strategy: int


@dataclass(frozen=True)
class Experiment:
    """What every task shares. `designs` has those that are not the paper's, as cells name them."""

    strategies: list[Strategy]
    seed: int
    designs: dict[str, Design] = field(default_factory=dict)

    @property
    def files(self) -> list[Path]:
        """Those that parameters name."""
        of_designs = [file for design in self.designs.values() for file in design.files]
        return of_designs + [file for strategy in self.strategies for file in strategy.files]

    def draw(self, cell: Cell, replication: int) -> Draw:
        return draw(cell, replication, self.seed, self.designs)


@dataclass(frozen=True)
class SimulationTask:
    cell: Cell
    replication: int
    wanted: tuple[int, ...]
    fits: dict[FitKey, Outcome] = field(default_factory=dict)  # those made already


def run_task(experiment: Experiment, task: SimulationTask) -> dict[Trial, Outcome]:
    sample = experiment.draw(task.cell, task.replication)
    window, screen = window_of(sample)
    fits = dict(task.fits)

    def outcome(index: int) -> Outcome:
        if index == DESIGN:
            return np.array(list(sample.properties().values()))
        strategy = experiment.strategies[index]
        if strategy.fit and fit_key(strategy) not in fits:
            fits[fit_key(strategy)] = fit_windows(strategy, [window], "cpu")[0]
        fitted = fits.get(fit_key(strategy))
        if isinstance(fitted, Failure):
            return fitted
        try:
            return score(_unscreened(forecast(strategy, window, fitted), sample, screen), sample)
        except (EstimationError, np.linalg.LinAlgError) as error:
            return Failure(str(error))

    return {Trial(task.cell, task.replication, index): outcome(index) for index in task.wanted}


def window_of(sample: Draw) -> tuple[Window, Screen]:
    """The draw as a backtest would show it."""
    window = Window(
        returns=sample.returns,
        factors=sample.factors,
        factor_names=sample.factor_names,
        assets=np.array([f"{asset:05d}" for asset in range(sample.returns.shape[1])], object),
        date=_LAST_DAY[: len("YYYY-MM")] if sample.frequency == "monthly" else _LAST_DAY,
        seed=sample.seed,
        frequency=sample.frequency,
        per_year=PERIODS_A_YEAR[sample.frequency],
        holding=sample.holding,
        past=GivenPast({sample.frequency: sample.returns}),
    )
    return screened_alone(window)


def fit_key(strategy: Strategy) -> FitKey:
    return strategy.fit, strategy.seed


def fit_windows(strategy: Strategy, windows: list[Window], device: str) -> list[Outcome]:
    """The strategy's (n, J) per-asset fits of all the windows at once. A failure is traced to its own window."""
    assert strategy.fit is not None
    try:
        with plugins.named_failures():
            return list(strategy.fit.fit([shown_to(strategy, window) for window in windows], device))
    except EstimationError as error:
        if len(windows) == 1:
            return [Failure(str(error))]
    return [fit_windows(strategy, [window], device)[0] for window in windows]


def _unscreened(estimate: Estimate, sample: Draw, screen: Screen) -> Estimate:
    """The truth is about every asset, so all that is scored is spread over them. A hidden one is fitted by its mean."""
    whole = for_every_asset(estimate, sample.returns, screen)
    if whole is estimate or not isinstance(estimate, Covariance):
        return whole
    assert isinstance(whole, Covariance)
    unrepaired = None
    if estimate.unrepaired:  # it may be indefinite, and then has no minimum from which to make up a hidden asset
        repair = estimate.matrix() - estimate.unrepaired.matrix()
        seen = np.flatnonzero(screen.group != HIDDEN)
        groups = screen.group[seen]
        matrix = whole.matrix().copy()
        matrix[np.ix_(seen, seen)] -= repair[np.ix_(groups, groups)]
        unrepaired = Dense(matrix)
    fitted = estimate.fitted
    if fitted is not None:
        fitted = np.where(screen.group == HIDDEN, sample.returns.mean(axis=0), fitted[:, screen.group])
    return replace(whole, fitted=fitted, unrepaired=unrepaired)
