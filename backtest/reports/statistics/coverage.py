"""Tests of a value at risk, from the (T,) flags of the periods whose loss went beyond it."""

import math

import numpy as np

from backtest.core.arrays import Flags


def coverage_p(is_beyond: Flags, share: float) -> float:
    """That each period has the chance `share`: Kupiec's (1995) hypothesis, by the exact binomial test.

    His chi-squared form rejects too often on the few breaches that a short sample expects.
    """
    from scipy.stats import binomtest

    return float(binomtest(int(is_beyond.sum()), len(is_beyond), share).pvalue)


def clustering_p(is_beyond: Flags) -> float:
    """That a breach is no likelier after a breach: Christoffersen's (1998) hypothesis, by Fisher's exact test."""
    from scipy.stats import hypergeom

    before = is_beyond[:-1]
    after = is_beyond[1:]
    if not before.any():
        return math.nan
    repeats = np.count_nonzero(before & after)
    return float(hypergeom.sf(repeats - 1, len(after), after.sum(), before.sum()))
