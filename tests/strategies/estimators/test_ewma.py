"""`ewma` with mean returns taken to be zero."""

import pytest

from backtest import Window
from tests.helpers import distance, estimate
from tests.strategies.windows import market_returns


@pytest.mark.parametrize("assets", [6, 50])
def test_without_a_mean_it_is_the_riskmetrics_recursion(assets):
    returns = market_returns(40, assets) + 0.02
    expected = 0
    for row in returns:
        expected = 0.97 * expected + 0.03 * row[:, None] * row
    expected /= 1 - 0.97**40  # the recursion starts from zero
    assert distance(estimate("ewma:shrink=0:demean=false", Window(returns)).matrix(), expected) < 1e-12
