"""Shrink each sample eigenvalue by its own amount. `guard=false` gives the bare formula near J = n."""

from backtest.strategies.covariance import Covariance
from backtest.strategies.numerics import moments
from backtest.strategies.numerics.quest import quest
from backtest.strategies.numerics.shrinkage import (
    LEAST_PERIODS,
    Shrinker,
    analytical,
    quadratic_inverse,
    shrink_around_market,
    shrink_spectrum,
)
from backtest.strategies.registry import estimator
from backtest.strategies.window import Window


def _plain(window: Window, shrinker: Shrinker, guard: bool) -> Covariance:
    moments.require(window, LEAST_PERIODS, "nonlinear shrinkage")
    return shrink_spectrum(moments.spectrum(window), shrinker, guard)


def _around_market(window: Window, shrinker: Shrinker, guard: bool) -> Covariance:
    moments.require(window, LEAST_PERIODS, "nonlinear shrinkage")
    periods, assets = window.returns.shape
    if assets > periods:
        return shrink_around_market(moments.centred(window), shrinker, guard)
    return shrink_around_market(window.returns, shrinker, guard, moments.gram(window))


@estimator("nl-lw", citation="Ledoit and Wolf (2017, 2020)", low_rank=True)
def nonlinear(window: Window, *, guard: bool = True) -> Covariance:
    """Nonlinear shrinkage by the analytical 2020 formula, a substitute for the paper's QuEST (see quest)."""
    return _plain(window, analytical, guard)


@estimator("sf-nl-lw", citation="Ledoit and Wolf (2017, 2020)", low_rank=True)
def single_factor_nonlinear(window: Window, *, guard: bool = True) -> Covariance:
    """The analytical formula after removing one market factor, a substitute for sf-quest."""
    return _around_market(window, analytical, guard)


@estimator("qis", citation="Ledoit and Wolf (2022)", low_rank=True)
def qis(window: Window, *, guard: bool = True) -> Covariance:
    """Quadratic-inverse shrinkage."""
    return _plain(window, quadratic_inverse, guard)


@estimator("quest", citation="Ledoit and Wolf (2017)")
def exact_nonlinear(window: Window, *, guard: bool = True) -> Covariance:
    """Nonlinear shrinkage by inverting the QuEST function: the paper's NL-LW."""
    return _plain(window, quest, guard)


@estimator("sf-quest", citation="Ledoit and Wolf (2017)")
def single_factor_exact(window: Window, *, guard: bool = True) -> Covariance:
    """QuEST after removing one market factor: the paper's SF-NL-LW."""
    return _around_market(window, quest, guard)
