"""Backtests that share their data, against each one alone."""

import pandas as pd
import pytest

from backtest import synthetic_market
from backtest.core.errors import SettingsError
from backtest.engine.backtest import backtest, backtests
from backtest.engine.prepare import variants
from backtest.engine.settings import Execution, Settings

STRATEGIES = "ew,lw,mix(lw,oas)"
ONE_CORE = Execution(jobs=1)


@pytest.fixture(scope="module")
def panel():
    return synthetic_market(8, 42, seed=5, churn=0, start="2000-01")


def settings(**options):
    return Settings(window=24, top=6, expanding=True, **options)


def test_each_is_as_it_is_alone_and_the_data_is_read_once(panel, monkeypatch):
    fund = pd.DataFrame({"date": "2002-10-31", "asset": panel.assets[:2], "weight": 0.5})
    each = [
        settings(cost_aware=True),
        settings(max_weight=0.2, cost_bps=10, score=True),
        settings(benchmark=fund),
        settings(target_vol=0.02),
    ]
    calls = []
    prepare = variants.prepare
    monkeypatch.setattr(variants, "prepare", lambda *given: calls.append(given) or prepare(*given))
    together = backtests(panel, STRATEGIES, [each[0], each[1], each[3]], ONE_CORE)
    assert len(calls) == 1
    for found, own in zip(together, [each[0], each[1], each[3]], strict=True):
        alone = backtest(panel, STRATEGIES, own, ONE_CORE)
        pd.testing.assert_frame_equal(found.returns, alone.returns)
        assert (found.info["notes"], found.info["settings"]) == (alone.info["notes"], alone.info["settings"])
    given = [list(one.job.given) for one in variants.prepare_each(panel, STRATEGIES, (), each[1:])]
    assert given == [[], ["benchmark"], []]


def test_a_later_ones_limits_are_checked(panel):
    with pytest.raises(SettingsError, match="max-weight"):
        list(variants.prepare_each(panel, "lw", (), [settings(), settings(max_weight=0.1)]))
