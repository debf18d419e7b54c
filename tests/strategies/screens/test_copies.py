"""Near-copies are alike in volatility as well as correlated, and each is one of every other in its group."""

import numpy as np
import pytest

from backtest.strategies.screens.copies import (
    first_of_each_group,
    possible_copies,
    possible_copies_with_gaps,
    sample_rows,
)


def firsts(returns, max_correlation=0.99):
    return first_of_each_group(returns, np.arange(returns.shape[1]), max_correlation).tolist()


def with_correlations(correlations, sd):
    """Returns whose sample correlations and SDs are exactly these."""
    noise = np.random.default_rng(0).normal(size=(500, len(correlations)))
    basis = np.linalg.qr(noise - noise.mean(axis=0))[0]
    return basis @ np.linalg.cholesky(correlations).T * sd


@pytest.mark.parametrize(("ratio", "expected"), [(1.0, [0, 0]), (1.08, [0, 0]), (1.12, [0, 1]), (2.0, [0, 1])])
def test_correlated_assets_are_copies_only_if_alike_in_volatility(ratio, expected):
    assert firsts(with_correlations([[1, 0.998], [0.998, 1]], [1, ratio])) == expected


def test_a_chain_is_no_group_and_its_closest_pair_is_merged():
    chain = [[1, 0.992, 0.98], [0.992, 1, 0.996], [0.98, 0.996, 1]]
    assert firsts(with_correlations(chain, 1)) == [0, 1, 1]
    assert firsts(with_correlations(chain, 1), 0.97) == [0, 0, 0]


def test_a_repeated_column_is_merged_at_any_setting():
    returns = with_correlations([[1, 0.999], [0.999, 1]], 1)[:, [0, 1, 0]]
    returns[:, 2] = returns[:, 2].round(4)
    assert firsts(returns, 1) == [0, 1, 0]


def test_each_pair_is_judged_on_the_rows_that_it_shares():
    returns = np.random.default_rng(0).normal(size=(200, 4))
    returns[-20:, 1] = returns[-20:, 0] + 0.01 * returns[-20:, 1]  # alike only of late
    returns[:, 3] = returns[:, 2] + 0.01 * returns[:, 3]
    returns[:-20, 3] = np.nan
    assert firsts(returns) == [0, 1, 2, 2]
    assert possible_copies_with_gaps(returns, np.arange(4) == 3, 0.99).tolist() == [False, False, True, True]


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_search_finds_what_the_whole_matrix_does(seed):
    rng = np.random.default_rng(seed)
    rows, assets = rng.choice([24, 120, 1260]), rng.choice([5, 300, 600])
    returns = rng.standard_t(4, (rows, assets)) + rng.standard_t(4, (rows, 1))
    for column in rng.choice(assets - 1, 3) + 1:
        returns[:, column] = returns[:, rng.integers(column)] + rng.standard_t(4, rows) * rng.uniform(0.025, 0.25)
    suspects = possible_copies(returns[sample_rows(rows)], lambda chosen: returns[:, chosen], 0.99)
    assert first_of_each_group(returns, np.flatnonzero(suspects), 0.99).tolist() == firsts(returns)
