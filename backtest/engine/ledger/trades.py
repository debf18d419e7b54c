"""The trades that lead from one portfolio to the next."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.engine.job import Job


class Handover(NamedTuple):
    """Drifted weights w+, divided between the assets of the next portfolio and those that leave.

    Attributes:
        kept: (J,) w+ of the next portfolio's assets, with 0 for those that enter.
        exits, exit_weights: the codes of the assets that leave, and their w+.
    """

    kept: Floats
    exits: Ints
    exit_weights: Floats


def hand_over(assets: Ints, drifted: Floats, next_assets: Ints) -> Handover:
    """Both lists of codes are in order. `drifted` has the weight of each of `assets`."""
    if np.array_equal(assets, next_assets):
        return Handover(drifted, assets[:0], drifted[:0])
    position = next_assets.searchsorted(assets)
    stays = np.append(next_assets, -1)[position] == assets  # -1 is no code, for a position past the end
    kept = np.zeros(len(next_assets))
    kept[position[stays]] = drifted[stays]
    leaves = ~stays & (drifted != 0)
    return Handover(kept, assets[leaves], drifted[leaves])


def counted_exits(job: Job, handover: Handover) -> Floats:
    """What each exit adds to turnover: |w+|, or nothing in the paper, which sums over the new portfolio alone."""
    if job.settings.accounting == "paper":
        return np.zeros(len(handover.exits))
    return np.abs(handover.exit_weights)
