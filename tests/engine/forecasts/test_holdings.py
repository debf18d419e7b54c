"""Estimators' forecasts of a given portfolio's risk, against NumPy on the same returns."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from backtest import run, synthetic_market

HELD = {"S00001": 0.7, "S00004": 0.5, "S00006": -0.2}


@cache
def panel():
    return synthetic_market(8, 40, seed=5, churn=0, start="2000-01")


def forecast_variances(strategies, held=HELD, **options):
    """By date and strategy, recovered from the standardised returns. The universe is smaller than the holdings."""
    rows = [(date, asset, weight) for date in panel().returns.index for asset, weight in held.items()]
    given = {"Fund": pd.DataFrame(rows, columns=["date", "asset", "weight"])}
    result = run(panel(), strategies, weights=given, score=True, top=2, window=24, start="2002-11", jobs=1, **options)
    standardised = result.risk_forecasts.pivot(index="date", columns="strategy", values="standardised")
    earned = excess()[list(held)] @ pd.Series(held)
    return standardised.rdiv(earned[standardised.index], axis=0) ** 2, result


def excess():
    return panel().returns.astype(float).sub(panel().factors["RF"], axis=0)


def sample_before(date, months):
    return excess().loc[:date, list(HELD)].iloc[-months - 1 : -1].cov().to_numpy()


def test_each_estimator_sees_exactly_the_assets_held():
    found, _ = forecast_variances("sample,M=mix(sample,sample:window=12),ew", end="2002-12")  # before any record
    assert sorted(found) == ["M", "sample"]
    weights = np.array(list(HELD.values()))
    for date in found.index:
        assert found.loc[date, "sample"] == pytest.approx(weights @ sample_before(date, 24) @ weights, rel=1e-5)
        precisions = [np.linalg.inv(sample_before(date, months)) for months in (24, 12)]
        variances = [1 / one.sum() for one in precisions]
        mixed = np.linalg.inv(np.average(precisions, axis=0, weights=variances))
        assert found.loc[date, "M"] == pytest.approx(weights @ mixed @ weights, rel=1e-5)


def test_an_estimator_that_fails_on_the_holdings_keeps_its_own_backtest():
    found, result = forecast_variances("S=sample:window=3,lw")
    assert found["S"].isna().all()
    assert found["lw"].notna().all()
    assert not result.failures


def test_changed_holdings_are_not_served_from_saved_work(tmp_path):
    saving = {"out": tmp_path / "run", "overwrite": True, "figure": False}
    other = dict(zip(HELD, [0.2, 0.3, 0.5], strict=True))
    forecast_variances("lw,best(lw,oas)", **saving)
    saved = forecast_variances("lw,best(lw,oas)", other, **saving)[0]
    pd.testing.assert_frame_equal(saved, forecast_variances("lw,best(lw,oas)", other)[0])
