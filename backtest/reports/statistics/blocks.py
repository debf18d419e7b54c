"""Months, and the circular block bootstrap that resamples them.

Daily and weekly moments are summed within each month before their long-run variance is estimated or their blocks
are drawn. So blocks and bandwidths are lengths of time, and a daily test costs no more than a monthly one.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from backtest.core.arrays import Floats, Ints

BLOCK = 6  # months, as Ledoit and Wolf choose for monthly returns
LEAST_BLOCKS = 6  # a standard error from fewer is mostly noise
LEAST_MONTHS = BLOCK * LEAST_BLOCKS


def month_starts(months: Ints) -> Ints:
    """The first row of each month, from each row's month."""
    return np.flatnonzero(np.diff(months, prepend=months[0] - 1))


def by_month(values: Floats, months: Ints | None) -> Floats:
    """(T, ...) values summed within each month, scaled to keep their mean. Without `months`, each row is a month."""
    if months is None:
        return values
    starts = month_starts(months)
    return np.add.reduceat(values, starts) * (len(starts) / len(values))


def has_finer_returns(months: Ints) -> bool:
    """Whether some month has several returns, from each return's month."""
    return len(month_starts(months)) < len(months)


def block_for(months: int, is_finer: bool) -> int:
    """The usual length of a block. Daily and weekly returns show slow swings in risk, which need longer blocks."""
    return max(BLOCK, round(math.sqrt(months))) if is_finer else BLOCK


def block_length(months: Ints) -> int:
    """The same, from each return's month."""
    return block_for(len(month_starts(months)), has_finer_returns(months))


def months_needed(block: int) -> int:
    """For a test on blocks of this many months."""
    return max(LEAST_MONTHS, LEAST_BLOCKS * block)


def block_sums(values: Floats, block: int) -> Floats:
    """(months, ...): the sum over the block that starts in each month. The first month follows the last."""
    return np.sum([np.roll(values, -lag, axis=0) for lag in range(block)], axis=0)


@dataclass(frozen=True)
class Draws:
    """Circular block bootstrap samples. `counts` (draws, months) has how often each takes each month's block."""

    counts: Floats
    block: int

    @classmethod
    def from_starts(cls, starts: Ints, months: int, block: int) -> Self:
        """From the (draws, blocks) months in which the blocks start."""
        cells = starts + months * np.arange(len(starts))[:, None]
        counts = np.bincount(cells.ravel(), minlength=len(starts) * months)
        return cls(counts.reshape(-1, months).astype(float), block)

    @classmethod
    def random(cls, months: int, draws: int, seed: int, block: int = BLOCK) -> Self:
        """So many draws from a sample of so many months. Each is a whole number of blocks of `block` months."""
        starts = np.random.default_rng(seed).integers(months, size=(draws, months // block))
        return cls.from_starts(starts, months, block)


def studentised(influences: Floats, draws: Draws) -> tuple[Floats, Floats]:
    """The (P,) standard errors of P estimates, and their (P, draws) absolute t-values in the bootstrap.

    The error of each estimate is the mean of its column of the (months, P) `influences`. Each draw is divided by its
    own standard error, so the t-values show how uncertain the standard error itself is.
    """
    months = len(influences)
    blocks = months // draws.block
    means = block_sums(influences - influences.mean(axis=0), draws.block).T / draws.block
    errors = np.sqrt((means**2).mean(axis=1) * draws.block / months)
    shifts = means @ draws.counts.T / blocks
    spreads = means**2 @ draws.counts.T / blocks - shifts**2
    with np.errstate(divide="ignore", invalid="ignore"):
        t_values = np.abs(shifts) / np.sqrt(np.maximum(spreads, 0) / blocks)
    return errors, np.where(shifts == 0, 0.0, t_values)


def variance_influences(returns: Floats, months: Ints) -> tuple[Floats, Floats]:
    """The (K,) log variances of (T, K) returns, and their (months, K) influences."""
    squares = by_month((returns - returns.mean(axis=0)) ** 2, months)
    variances = np.maximum(squares.mean(axis=0), np.finfo(float).tiny)  # a strategy may have no risk
    return np.log(variances), squares / variances - 1
