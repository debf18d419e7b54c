"""A bill fund is cash in every window, and a short bond fund is an asset in every window."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run


def funds():
    """Bills' rate swings from 2 to 14%, and their price bounces. The bond fund's SD falls from 1.8 to 0.6% and back."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2005-01-03", "2019-12-31")
    returns = rng.normal(0, 0.006, (len(days), 6)) + rng.normal(0, 0.01, (len(days), 1))
    table = pd.DataFrame(returns, days, list("ABCDEF"))
    rate = 0.08 + 0.06 * np.sin(np.arange(len(days)) / 300)
    table["BILLS"] = rate / 252 + np.diff(rng.normal(0, 0.0002, len(days) + 1))
    sd = np.where((days.year < 2010) | (days.year > 2016), 0.018, 0.006)
    table["BONDS"] = 1e-4 + rng.normal(size=len(days)) * sd / 252**0.5
    return Panel.from_frames(table)


@pytest.mark.parametrize(
    ("frequency", "window"), [("daily", "1y"), ("daily", "3y"), ("weekly", "2y"), ("monthly", "5y")]
)
def test_neither_changes_sides(frequency, window):
    weights = run(funds(), "ew", frequency=frequency, window=window, jobs=1).weights
    dates_held = weights.groupby("asset").size()
    assert "BILLS" not in dates_held
    assert dates_held["BONDS"] == dates_held["A"]
