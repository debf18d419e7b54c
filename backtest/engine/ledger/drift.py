"""How holdings grow between two stops: w+ = w (1 + R) / (1 + Rp). Many are carried at once, side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import EstimationError
from backtest.engine.job import Job
from backtest.engine.ledger.earnings import Earnings
from backtest.engine.market.schedule import Stop

_NOTHING_LEFT = 1e-12


class Holding(NamedTuple):
    """The portfolio after a stop, with its predicted variance for a year."""

    stop: Stop
    assets: Ints
    weights: Floats
    variance: float


class Drift:
    """Holdings carried to the stops that follow them. A column is one position, and a row one period since its stop.

    Attributes:
        sizes, offsets: each holding's number of columns, and its first.
        starts, lengths: each holding's first period, and its number of them. Later rows change nothing.
        returns: total returns, 0 where `is_known` is false.
        weights: at the start of each period and, in the last row, at the next stop.
    """

    def __init__(self, job: Job, earnings: Earnings, holdings: Sequence[Holding], until: Stop) -> None:
        bounds = np.array([*(one.stop.elapsed for one in holdings), until.elapsed])
        self.starts, self.lengths = bounds[:-1], bounds[1:] - bounds[:-1]
        self.sizes = np.array([len(one.assets) for one in holdings])
        self.offsets = self.sizes.cumsum() - self.sizes
        self.assets = np.concatenate([one.assets for one in holdings])
        steps = np.arange(self.lengths.max())[:, None]
        self.is_held = steps < self.lengths
        periods = (self.starts + np.minimum(steps, self.lengths - 1)).repeat(self.sizes, axis=1)
        returns, is_held = earnings.at(self.assets, periods), self.is_held.repeat(self.sizes, axis=1)
        self.is_known = is_held & (returns == returns)
        self.returns = np.where(self.is_known, returns, 0.0)

        growth = 1 + self.returns
        if job.settings.accounting == "paper":  # it drifts by excess returns
            growth -= np.where(is_held, job.market.returns[job.timing.ledger].rf[periods], 0)
        self.weights = np.empty((len(steps) + 1, len(self.assets)))
        np.concatenate([one.weights for one in holdings], out=self.weights[0])
        for step, factor in enumerate(growth):
            np.multiply(self.weights[step], factor, out=self.weights[step + 1])
        worth = self.sums(self.weights[1:])
        if worth.min() <= _NOTHING_LEFT:
            self._refuse_ruin(job, worth)
        self.weights[1:] /= worth.repeat(self.sizes, axis=1)

    def sums(self, values: Floats) -> Floats:
        """Over each holding's positions."""
        return np.add.reduceat(values, self.offsets, axis=-1)

    def _refuse_ruin(self, job: Job, worth: Floats) -> None:
        holding, step = np.argwhere(worth.T <= _NOTHING_LEFT)[0]
        calendar, before = job.timing.of_ledger, worth[step - 1, holding] if step else 1
        raise EstimationError(
            f"the portfolio lost everything in {calendar.name(calendar.ends[self.starts[holding] + step])} (a return "
            f"of {worth[step, holding] / before - 1:.0%}). "
            "Limit its positions with --long-only, --gross or --max-weight"
        )
