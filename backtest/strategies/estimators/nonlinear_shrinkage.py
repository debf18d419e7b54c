"""Shrink each sample eigenvalue by its own amount. `guard=false` gives the bare formula near J = n."""

from backtest.strategies.covariance import Covariance
from backtest.strategies.numerics.quest import quest
from backtest.strategies.numerics.shrinkage import (
    analytical,
    quadratic_inverse,
    shrink_around_market,
    shrink_nonlinearly,
)
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


@estimator("nl-lw", citation="Ledoit and Wolf (2017, 2020)", low_rank=True)
def nonlinear(window: Window, *, guard: bool = True) -> Covariance:
    """Nonlinear shrinkage by the analytical 2020 formula, a substitute for the paper's QuEST (see quest)."""
    return shrink_nonlinearly(window.centred, analytical, guard)


@estimator("sf-nl-lw", citation="Ledoit and Wolf (2017, 2020)", low_rank=True)
def single_factor_nonlinear(window: Window, *, guard: bool = True) -> Covariance:
    """The analytical formula after removing one market factor, a substitute for sf-quest."""
    return shrink_around_market(window.centred, analytical, guard)


@estimator("qis", citation="Ledoit and Wolf (2022)", low_rank=True)
def qis(window: Window, *, guard: bool = True) -> Covariance:
    """Quadratic-inverse shrinkage."""
    return shrink_nonlinearly(window.centred, quadratic_inverse, guard)


@estimator("quest", citation="Ledoit and Wolf (2017)")
def exact_nonlinear(window: Window, *, guard: bool = True) -> Covariance:
    """Nonlinear shrinkage by inverting the QuEST function: the paper's NL-LW."""
    return shrink_nonlinearly(window.centred, quest, guard)


@estimator("sf-quest", citation="Ledoit and Wolf (2017)")
def single_factor_exact(window: Window, *, guard: bool = True) -> Covariance:
    """QuEST after removing one market factor: the paper's SF-NL-LW."""
    return shrink_around_market(window.centred, quest, guard)
