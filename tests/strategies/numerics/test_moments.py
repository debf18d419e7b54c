from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Window, run
from backtest.strategies.numerics import moments
from tests.helpers import distance, estimate
from tests.strategies.windows import market_returns


@pytest.mark.parametrize(
    ("kept", "shift"), [(range(40), 21), (range(40), 0), (range(35), 5), ([1, 2, 40, *range(5, 38), 41, 42], 21)]
)
@pytest.mark.parametrize("spec", ["sample", "lw", "sf-nl-lw", "ewma:decay=0.999"])
def test_moments_updated_from_the_window_before_equal_fresh_ones(kept, shift, spec):
    table = market_returns(500, 43) + np.linspace(-0.01, 0.01, 43)
    table[3, 2] = 16.0  # to leave the window, or not
    kept = np.array(kept)
    earlier = Window(table[:400, :40])
    estimate(spec, earlier)
    window = Window(table[shift : 400 + shift, kept])
    moments.follow(window, earlier, shift, np.where(kept < 40, kept, -1))
    assert distance(estimate(spec, window).matrix(), estimate(spec, Window(window.returns)).matrix()) < 1e-9
    assert "centred" not in window.memo


@pytest.mark.parametrize(
    ("spec", "update"),
    [
        ("lw", "_updated_gram"),
        ("ewma", "_updated_fading_gram"),
        ("ewma:decay=0.9:demean=false", "_updated_fading_gram"),
    ],
)
def test_a_backtest_that_updates_its_moments_follows_entries_exits_copies_and_gaps(monkeypatch, spec, update):
    daily = pd.DataFrame(market_returns(1700, 100), pd.bdate_range("2000-01-03", periods=1700)).add_prefix("S")
    daily.iloc[:150, 3] = np.nan
    daily.iloc[1500:, 5] = np.nan
    daily["S7"] = daily["S8"]
    daily.iloc[:300, 10] = np.nan  # completed anew in each window, until its listing leaves the window
    panel = Panel.from_frames(daily)
    updates = Mock(wraps=getattr(moments, update))
    monkeypatch.setattr(moments, update, updates)
    found = run(panel, spec, frequency="daily", min_history="500d", jobs=1).weights
    monkeypatch.setattr(moments, "_MOST_UPDATED", 0)
    assert updates.call_count >= 15
    pd.testing.assert_frame_equal(
        found, run(panel, spec, frequency="daily", min_history="500d", jobs=1).weights, rtol=0, atol=1e-11
    )
