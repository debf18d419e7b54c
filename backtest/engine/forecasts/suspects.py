"""One look at about a year of windows, which clears most assets of the screens for all of them.

It saves a tenth of a daily run of `lw` on real stocks.
"""

from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.engine.job import Job
from backtest.engine.market.timing import WindowSpec
from backtest.strategies.screens.copies import possible_copies, sample_rows
from backtest.strategies.screens.stale import HALTED_PERIODS, unchanged

_SHARED_PART = 8  # windows that share a look differ by at most this part of their length


class Suspects(NamedTuple):
    """For each asset of the market, where it has no gap in the window. The screens themselves still decide."""

    stale: Flags
    copies: Flags


def shared_stops(job: Job, window_spec: WindowSpec, stop: int) -> range:
    """The ends of the windows that share a look with the one that ends at `stop`."""
    year = round(job.timing.calendars[window_spec.frequency].per_year)
    step = max(1, min(year, window_spec.periods // _SHARED_PART))
    first = stop - stop % step
    return range(first, first + step)


def find_suspects(job: Job, window_spec: WindowSpec, stops: range, is_held: Flags) -> Suspects:
    """Among the assets that `is_held` marks, for the windows that end at `stops`."""
    assets = np.flatnonzero(is_held)
    suspects = Suspects(stale=np.zeros_like(is_held), copies=np.zeros_like(is_held))
    suspects.stale[assets] = _may_be_stale(job, window_spec, stops, assets)
    suspects.copies[assets] = _may_be_copies(job, window_spec, stops, assets)
    return suspects


def _may_be_stale(job: Job, window_spec: WindowSpec, stops: range, assets: Ints) -> Flags:
    returns = job.market.returns[window_spec.frequency]
    may_be_stale = 2 * returns.total.zeros[assets] > window_spec.periods
    if may_be_stale.any():
        start = 0 if window_spec.expands else stops[0] - window_spec.periods
        total = returns.total.block(assets[may_be_stale], start, stops[-1])
        may_be_stale[may_be_stale] = 2 * (total == 0).sum(axis=0) > window_spec.periods
    halted = min(HALTED_PERIODS[window_spec.frequency], window_spec.periods)
    for series in (returns.total, returns.excess):
        recent = series.block(assets, stops[0] - halted, stops[-1])
        may_be_stale |= unchanged(np.diff(recent, axis=0)).sum(axis=0) >= halted - 1
    return may_be_stale


def _may_be_copies(job: Job, window_spec: WindowSpec, stops: range, assets: Ints) -> Flags:
    """Judged on the periods that all the windows have in common."""
    excess = job.market.returns[window_spec.frequency].excess
    common = range(max(stops[-1] - window_spec.periods, 0), stops[0])
    sampled_periods = np.array(common[sample_rows(len(common))])
    return possible_copies(
        excess.at(assets, sampled_periods[:, None]),
        lambda chosen: excess.block(assets[chosen], common.start, common.stop),
        job.settings.max_correlation,
    )
