"""An estimator that carries something from draw to draw."""

import numpy as np
import pytest

from backtest import simulate
from backtest.core.errors import SettingsError


def test_it_is_refused():
    first = {}

    def cached(window):
        return first.setdefault("covariance", np.cov(window.returns.T))

    with pytest.raises(SettingsError, match="cached gave two answers for one draw of design 1"):
        simulate([cached], assets=8, reps=2, jobs=1)
