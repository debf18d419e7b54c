"""2/trained holds a file that `backtest train` wrote in 0.2.0, and its forecasts there. Never write them again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from backtest.core.time.spans import Span
from backtest.strategies.past import Bars
from tests.helpers import distance, estimate
from tests.strategies.windows import window_of

FOLDER = Path(__file__).parent / "2" / "trained"
SAVED = dict(np.load(FOLDER / "forecasts.npz"))
DAILY = SAVED.pop("daily").astype(float)  # with a young asset, a gap, and a pair that hedges
SPEC = f"learned:model={FOLDER / 'model.npz'}"
SINGLE_PRECISION = 2e-5  # the model's sums differ by this much from one processor to another


@pytest.mark.parametrize("case", SAVED)
def test_a_file_trained_with_0_2_0_gives_the_same_forecasts(case):
    finest, frequency, holding = case.split()
    window = window_of(DAILY, frequency, stored=[finest], date="2001-06", holding=Span.parse(holding))
    found = estimate(SPEC, window).matrix()
    assert distance(found, SAVED[case]) < SINGLE_PRECISION
    assert distance(np.linalg.inv(found), np.linalg.inv(SAVED[case])) < 10 * SINGLE_PRECISION


def test_and_it_reads_no_bars():
    window = window_of(DAILY, "daily", date="2001-06")
    sizes = np.abs(DAILY)
    past = replace(window.past, daily_bars=Bars(DAILY / 2, sizes, -sizes, sizes))
    assert distance(estimate(SPEC, replace(window, past=past)).matrix(), SAVED["daily daily 1m"]) < SINGLE_PRECISION
