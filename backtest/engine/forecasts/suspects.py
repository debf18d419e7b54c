"""One look at about a year of windows, which clears most assets of the screens for all of them."""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags
from backtest.engine.job import Job
from backtest.engine.market.timing import WindowSpec
from backtest.strategies.screens.screening import HALTED_PERIODS, possible_copies, sample_rows, unchanged

_SHARED_PART = 8  # windows that share a look differ by at most this part of their length


class Suspects(NamedTuple):
    """By asset, for windows without gaps. None where there is none. The screens themselves still decide."""

    stale: Flags | None
    copies: Flags | None


def shared_stops(job: Job, window_spec: WindowSpec, stop: int) -> range:
    """The ends of the windows that share a look with the one that ends at `stop`."""
    step = max(1, min(round(job.timing.calendars[window_spec.frequency].per_year), window_spec.periods // _SHARED_PART))
    return range(stop - stop % step, stop - stop % step + step)


def find_suspects(job: Job, window_spec: WindowSpec, stops: range, is_held: Flags) -> Suspects:
    returns, assets = job.market.returns[window_spec.frequency], np.flatnonzero(is_held)
    is_stale = 2 * returns.total.zeros[assets] > window_spec.periods
    if is_stale.any():
        total = returns.total.block(
            assets[is_stale], 0 if window_spec.expands else stops[0] - window_spec.periods, stops[-1]
        )
        is_stale[is_stale] = 2 * (total == 0).sum(axis=0) > window_spec.periods
    halted = min(HALTED_PERIODS[window_spec.frequency], window_spec.periods)
    for series in (returns.total, returns.excess):
        recent = series.block(assets, stops[0] - halted, stops[-1])
        is_stale |= unchanged(recent[1:] - recent[:-1]).sum(axis=0) >= halted - 1

    common = range(max(stops[-1] - window_spec.periods, 0), stops[0])
    is_copy = possible_copies(
        returns.excess.at(assets, np.array(common[sample_rows(len(common))])[:, None]),
        lambda chosen: returns.excess.block(assets[chosen], common.start, common.stop),
        job.settings.max_correlation,
    )
    return Suspects(
        *(np.isin(np.arange(len(is_held)), assets[one]) if one.any() else None for one in (is_stale, is_copy))
    )
