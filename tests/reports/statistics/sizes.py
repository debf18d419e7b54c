"""How often the tests reject true nulls. `python -m tests.reports.statistics.sizes` prints the manual's tables."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from backtest.reports.statistics.blocks import Draws, block_for, block_length, by_month
from backtest.reports.statistics.inference import Pair, diebold_mariano_p, running_ratio_margin
from backtest.reports.statistics.multiple import MCS_SIZE, lowest_variance_p, plain_set_p
from backtest.reports.statistics.pooling import pool_markets, pooled_test

DAYS_A_MONTH = 21


def clustered(rng, rows, per_month, months, spread):
    """Volatility whose logarithm has an SD of `spread` and a half-life of about six months."""
    memory = 0.9 ** (1 / per_month)
    warm_up = 30 * per_month
    shocks = rng.normal(size=(rows, months * per_month + warm_up)) * spread * np.sqrt(1 - memory**2)
    return np.exp(lfilter([1], [1, -memory], shocks)[:, warm_up:])


def exchangeable(rng, count, per_month, months, crash=False):
    """(T, count) returns with fat tails, correlation 0.8 and clustered volatility, part of which is each one's own.

    A crash is two months at five times the volatility, give or take a fifth for each series.
    """
    volatility = clustered(rng, 1, per_month, months, 0.35) * clustered(rng, count + 1, per_month, months, 0.1)
    if crash:
        start = rng.integers(months - 1) * per_month
        volatility[:, start : start + 2 * per_month] *= 5 * np.exp(0.2 * rng.normal(size=(count + 1, 1)))
    shocks = rng.standard_t(6, volatility.shape) * volatility * 0.025 / per_month**0.5
    return (0.006 / per_month + 0.8**0.5 * shocks[0] + 0.2**0.5 * shocks[1:]).T


def paired_sizes(per_month, months, samples=1000):
    """At 5%."""
    month = np.repeat(np.arange(months), per_month)
    rng = np.random.default_rng(months)
    draws = Draws.random(months, 199, 0, block_length(month))
    rejections = []
    for _ in range(samples):
        first, second = exchangeable(rng, 2, per_month, months).T
        pair = Pair(first, second, months=month)
        p_values = pair.bootstrap_p(draws)
        p_values |= {"hac": pair.sharpe_hac_p(), "dm": diebold_mariano_p(first**2, second**2, month)}
        squares = [by_month((one - one.mean()) ** 2, month)[:, None] for one in (first, second)]
        is_outside = abs(np.log(first.var() / second.var())) > running_ratio_margin(*squares, draws.block)[-1, 0]
        rejections.append({name: p <= 0.05 for name, p in p_values.items()} | {"band": is_outside})
    return pd.DataFrame(rejections).mean()


def set_sizes(per_month, months, crash=False, samples=1000):
    """At 10%: the paired test, and how often a set of two or of six equally good strategies rules one out."""
    month = np.repeat(np.arange(months), per_month)
    rng = np.random.default_rng(months)
    block = block_length(month)
    draws = Draws.random(months, 399, 0, block)
    p_values = []
    for _ in range(samples):
        returns = exchangeable(rng, 6, per_month, months, crash)
        squares = by_month((returns - returns.mean(axis=0)) ** 2, month)
        found = {"paired": Pair(*returns.T[:2], months=month).bootstrap_p(draws)["variance"]}
        for count in (2, 6):
            found[f"plain {count}"] = plain_set_p(squares[:, :count], block, 0).min()
            found[f"ours {count}"] = lowest_variance_p(returns[:, :count], month, block, 0).min()
        p_values.append(found)
    return (pd.DataFrame(p_values) <= MCS_SIZE).mean()


def pooled_size(months, crash=False, samples=1000):
    """At 5%, for three daily markets that share half of their variance. They start a sixth of the months apart."""
    rng = np.random.default_rng(months)
    month = np.repeat(np.arange(months), DAYS_A_MONTH)
    starts = [market * len(month) // 6 for market in range(3)]
    draws = Draws.random(months, 399, 0, block_for(months, is_finer=True))
    rejections = 0
    for _ in range(samples):
        world, *own = (exchangeable(rng, 2, DAYS_A_MONTH, months, crash) for _ in range(4))
        returns = [(world + one)[start:] for one, start in zip(own, starts, strict=True)]
        p_values, _ = pooled_test(pool_markets(returns, [month[start:] for start in starts]), 0, draws)
        rejections += p_values[1] <= 0.05
    return rejections / samples


if __name__ == "__main__":
    pairs = [(1, 36), (1, 120), (1, 311), (4, 240), (21, 36), (21, 120), (21, 360)]
    print(pd.DataFrame({case: paired_sizes(*case) for case in pairs}).T, flush=True)
    sets = [(1, 120, False), (1, 311, False), (21, 48, False), (21, 180, False), (21, 180, True), (21, 360, False)]
    print(pd.DataFrame({case: set_sizes(*case) for case in sets}).T, flush=True)
    print({case: pooled_size(*case) for case in [(60, False), (180, False), (180, True)]})
