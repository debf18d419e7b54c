"""What a table's note says that an estimator read."""

from functools import cache

import pytest

from backtest.engine.prepare.preparation import prepare
from backtest.engine.settings import Settings
from tests.helpers import market_frames, panel_of


@cache
def panel():
    return panel_of(market_frames(4, 80))


@pytest.mark.parametrize(
    ("strategy", "frequency", "window", "words"),
    [
        ("dcc-nl", "daily", "300d", ""),
        ("dcc-nl:days=500", "daily", "300d", "up to 500 days of daily returns"),
        ("afm1-dcc-nl:days=9000", "daily", "300d", "up to 10 years of daily returns"),
        ("dcc-nl", "monthly", "72m", "up to 1,260 days of daily returns"),
        ("ewvol-nl:days=2000", "monthly", "72m", "daily returns"),
        ("ewma", "daily", "300d", ""),
        ("ensemble", "daily", "300d", "up to 10 years of monthly returns"),
        ("ensemble", "monthly", "72m", "up to 1,260 days of daily returns"),
        ("average-oracle", "daily", "300d", "up to 10 years of daily returns"),
    ],
)
def test_the_note_has_the_span_that_is_estimated_from(strategy, frequency, window, words):
    job = prepare(panel(), strategy, (), Settings(frequency=frequency, window=window)).job
    assert job.reads_in_words(0) == words
