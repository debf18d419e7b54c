"""Near-copies share one weight equally, but a cap on turnover must not be spent on making them equal."""

from dataclasses import replace

import numpy as np

from backtest.core.arrays import Floats
from backtest.strategies.covariance import Covariance, Dense, Estimate
from backtest.strategies.portfolio.facts import Facts
from backtest.strategies.screens.screen import Screen

_DRIFT = 0.05  # of the cap. Copies that were bought equally drift apart by less, and are evened out.
_OWN_VARIANCE = 0.01  # of a copy's variance: what a correlation of 0.99 leaves to it alone


def are_held_unequally(screen: Screen, held: Floats, cap: float) -> bool:
    """Whether evening out the (J,) holdings of near-copies would take a real part of the cap on turnover."""
    evened = screen.spread(screen.gather(held))
    return bool(np.abs(evened - held)[screen.group >= 0].sum() > _DRIFT * cap)


def taken_apart(estimate: Estimate, facts: Facts) -> tuple[Estimate, Facts]:
    """The same with a weight for each copy. Equal weights keep their risk, and unequal ones have a little more."""
    screen = facts.screen
    visible = np.flatnonzero(facts.visible)
    group = np.full(len(screen.group), -1)
    group[visible] = np.arange(len(visible))
    facts = replace(facts, screen=replace(screen, shown=visible, group=group, copies=np.ones(len(visible), int)))
    if not isinstance(estimate, Covariance):
        return screen.spread(estimate)[visible], facts
    groups = screen.group[visible]
    matrix = estimate.matrix()[np.ix_(groups, groups)]
    for members in screen.merged:
        block = np.ix_(group[members], group[members])
        matrix[block] *= 1 + _OWN_VARIANCE * (np.eye(len(members)) - 1 / len(members))
    return Dense(matrix), facts
