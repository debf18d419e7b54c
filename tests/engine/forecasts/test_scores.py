import numpy as np
import pytest

from backtest.engine.forecasts.scores import LOSSES, losses
from backtest.strategies.screens.screen import Screen
from tests.strategies.windows import market_returns


def test_the_frobenius_losses_so_far_average_to_the_loss_so_far():
    matrix = np.cov(market_returns(50, 4).T)
    later = market_returns(6, 4, seed=1)
    found = losses(matrix, later, Screen.everything(4))[:, LOSSES.index("frobenius")]
    for days in range(1, 7):
        realised = later[:days].T @ later[:days] / days
        assert found[:days].mean() == pytest.approx(((matrix - realised) ** 2).mean(), rel=1e-9, abs=0)
