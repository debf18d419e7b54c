"""Many strategies at once: Holm's adjustment, and the model confidence set of Hansen, Lunde and Nason (2011)."""

import math
from functools import lru_cache

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.reports.statistics.blocks import Draws, by_month, has_finer_returns, studentised, variance_influences

MCS_SIZE = 0.10
MCS_DRAWS = 1000
_ROUNDING = 1e-9  # relative to a series' largest value


def are_same(first: Floats, second: Floats) -> bool:
    """Whether two (T,) series differ only by rounding."""
    return bool(np.abs(first - second).max() <= _ROUNDING * np.abs(first).max())


def first_copies(series: Floats) -> Ints:
    """For each column of (T, K) series, the first column that holds the same numbers."""
    originals: list[int] = []
    copies = []
    for at, column in enumerate(series.T):
        original = next((one for one in originals if are_same(series[:, one], column)), at)
        if original == at:
            originals.append(at)
        copies.append(original)
    return np.array(copies)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment of (K,) p-values. NaNs are not tests, and stay NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    tests_left = np.arange(len(order), 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * tests_left), 1)
    return adjusted


def holm_over_distinct(p_values: Floats, copies: Ints, baseline: int) -> Floats:
    """Holm's adjustment in which copies of a strategy are one test, and copies of the baseline are none."""
    is_baseline = copies == copies[baseline]
    is_test = (copies == np.arange(len(copies))) & ~is_baseline
    adjusted = holm(np.where(is_test, p_values, np.nan))[copies]
    return np.where(is_baseline, p_values, adjusted)


def lowest_variance_p(returns: Floats, months: Ints, block: int, seed: int) -> Floats:
    """(K,) confidence-set p-values for the lowest variance, from (T, K) returns and each row's month."""
    if has_finer_returns(months):
        return studentised_set_p(*variance_influences(returns, months), block, seed)
    return plain_set_p((returns - returns.mean(axis=0)) ** 2, block, seed)


def lowest_loss_p(losses: Floats, months: Ints, block: int, seed: int, are_means: bool = False) -> Floats:
    """(K,) confidence-set p-values for the lowest mean loss, from (T, K) losses and each row's month.

    With `are_means`, each row is a month's mean of daily or weekly losses, and is tested as they would be.
    """
    if are_means or has_finer_returns(months):
        return studentised_set_p(losses.mean(axis=0), by_month(losses, months), block, seed)
    return plain_set_p(losses, block, seed)


def studentised_set_p(estimates: Floats, influences: Floats, block: int, seed: int) -> Floats:
    """Confidence-set p-values for the lowest of (K,) estimates, whose errors are means of (months, K) influences.

    Each draw has its own standard errors, as in the paired test. Daily returns measure a month's risk so well that
    slow swings make up most of the error. A sample holds few of those, so one fixed error would rule out too many.
    """
    distinct, position = np.unique(first_copies(np.vstack([estimates, influences])), return_inverse=True)
    first, second = (distinct[side] for side in np.triu_indices(len(distinct), 1))
    draws = _set_draws(len(influences), block, seed)
    errors, drawn = studentised(influences[:, first] - influences[:, second], draws)
    errors = np.maximum(errors, _ROUNDING * np.abs(estimates).max())
    return _eliminate((estimates[first] - estimates[second]) / errors, drawn, len(distinct))[position]


def plain_set_p(losses: Floats, block: int, seed: int) -> Floats:
    """The same for (months, K) losses, with one standard error for all draws.

    They equal those of `arch.bootstrap.MCS`, which takes longer to import than a whole comparison takes to run.
    """
    distinct, position = np.unique(first_copies(losses), return_inverse=True)  # copies would divide by zero
    means = losses[:, distinct].mean(axis=0)
    noise = _month_shares(len(losses), block, seed) @ (losses[:, distinct] - means)
    first, second = np.triu_indices(len(distinct), 1)
    gaps = np.abs(noise.T[first] - noise.T[second])
    errors = np.maximum(np.sqrt((gaps**2).mean(axis=1)), _ROUNDING * np.abs(means).max())
    return _eliminate((means[first] - means[second]) / errors, gaps / errors[:, None], len(distinct))[position]


def _eliminate(observed: Floats, drawn: Floats, count: int) -> Floats:
    """Drop the loser of the widest gap until one strategy is left. Each gets the highest p-value up to its turn.

    `observed` (pairs,) and `drawn` (pairs, draws) are t-values, for the pairs in the order of `np.triu_indices`.
    """
    first, second = np.triu_indices(count, 1)
    p_values = np.ones(count)
    highest = 0.0
    remaining = np.arange(len(first))
    while len(remaining):
        widest = remaining[np.abs(observed[remaining]).argmax()]
        loser = first[widest] if observed[widest] > 0 else second[widest]
        is_wider = drawn[remaining].max(axis=0) > abs(observed[widest])
        highest = max(highest, float(is_wider.mean()))
        p_values[loser] = highest
        remaining = remaining[(first[remaining] != loser) & (second[remaining] != loser)]
    return p_values


@lru_cache(maxsize=1)  # every set of a period uses the same
def _set_draws(months: int, block: int, seed: int) -> Draws:
    return Draws.random(months, MCS_DRAWS, seed, block)


@lru_cache(maxsize=1)
def _month_shares(months: int, block: int, seed: int) -> Floats:
    """(draws, months): each month's share of each sample. The last block is cut short, so that all have one length."""
    starts = np.random.default_rng(seed).integers(months, size=(MCS_DRAWS, math.ceil(months / block)))
    drawn = (starts[:, :, None] + np.arange(block)).reshape(MCS_DRAWS, -1)[:, :months] % months
    return Draws.from_starts(drawn, months, 1).counts / months
