"""What every registered strategy must do."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run, synthetic_market, weights
from backtest.core.errors import EstimationError, SettingsError
from backtest.strategies.registry import built_in
from tests import helpers
from tests.helpers import market_frames

pytestmark = pytest.mark.parametrize("name", built_in())
WINDOW = 40
panel_of = partial(helpers.panel_of, with_bars=True)


def held(panel, name, **options):
    return run(panel, name, window=WINDOW, jobs=1, **options).weights


@pytest.mark.parametrize(
    "options",
    [
        {"top": 8, "window": WINDOW},
        {"cost_aware": True, "rebalance": 2, "window": WINDOW},
        {"frequency": "daily", "window": "300d", "start": "1993-06", "score": True},
        {"frequency": "weekly", "window": "100w", "start": "1993-06", "rebalance": "5w"},
    ],
    ids=["monthly", "cost-aware", "daily", "weekly"],
)
def test_the_future_changes_no_earlier_weight_or_return(name, options):
    cut = market_frames()["mcap"].index[WINDOW + 2]
    before, after = (run(panel, name, jobs=1, **options) for panel in two_futures(cut))
    for table in ("weights", "returns"):
        old, new = (getattr(one, table) for one in (before, after))
        pd.testing.assert_frame_equal(old[old["date"] <= cut], new[new["date"] <= cut], check_exact=True)
        assert not old.equals(new)
    ratio = before.returns["predicted_variance"].mean() * before.per_year / 0.15**2
    assert np.isnan(ratio) or 0.1 < ratio < 10  # the forecast is for one period of the run


@cache
def two_futures(cut):
    frames, changed = market_frames(), market_frames()
    for key, table in market_frames(seed=2).items():
        changed[key].loc[table.index > cut] = table[table.index > cut]
    changed["daily"].loc[changed["daily"].index > cut, "S00003"] = np.nan
    return panel_of(frames), panel_of(changed)


@pytest.mark.parametrize("options", [{"window": WINDOW}, {"frequency": "daily", "window": "500d"}], ids=str)
def test_young_assets_get_sane_weights(name, options):
    frames = market_frames()
    frames["daily"].loc[:"1992-06", ["S00001", "S00005"]] = np.nan
    weights = run(panel_of(frames), name, min_history="1y", start="1993-09", jobs=1, **options).weights
    assert weights.groupby("date").size().eq(12).all()
    assert weights["weight"].abs().max() < 0.9


def test_column_order_changes_nothing(name):
    frames = market_frames()
    shuffled = {key: table if "factors" in key else table.iloc[::-1, ::-1] for key, table in frames.items()}
    pd.testing.assert_frame_equal(
        held(panel_of(frames), name, top=8), held(panel_of(shuffled), name, top=8), check_exact=True
    )


def test_limits_hold_and_weights_equal_the_backtests(name):
    panel, limits = panel_of(market_frames()), {"max_weight": 0.15, "gross": 1.2}
    table = held(panel, name, **limits).pivot(index="date", columns="asset", values="weight")
    assert table.sum(axis=1).to_numpy() == pytest.approx(1)
    if name == "vw":  # a benchmark is never constrained
        assert table.equals(held(panel, name).pivot(index="date", columns="asset", values="weight"))
    else:
        assert table.abs().max(axis=None) <= 0.15 + 1e-9
    assert table.abs().sum(axis=1).max() <= 1.2 + 1e-9
    assert weights(panel, name, window=WINDOW, **limits)["weight"].to_numpy() == pytest.approx(
        table.iloc[-1].to_numpy(), abs=1e-8
    )


def test_awkward_assets_get_sane_weights(name):
    frames = market_frames(assets=14)
    daily = frames["daily"]
    daily["S00000"] = 0.0  # constant
    daily["S00001"] = daily["S00002"]  # identical
    daily["S00009"] = daily["S00008"].round(6)
    daily.loc[daily.index.month % 4 != 0, "S00003"] = 0.0  # stale
    daily.loc["1992-09":, "S00004"] = 0.0  # halted
    daily.loc["1993-02":, "S00007"] = 0.0  # halted of late
    daily.loc["1992-03-10", "S00005"] = 16.0
    daily.loc["1993-06-10", "S00006"] = -1.0
    result = run(panel_of(frames), name, window=WINDOW, jobs=1)
    table = result.weights.pivot(index="date", columns="asset", values="weight")
    assert np.isfinite(result.summary.drop(columns=["strategy", "top"]).to_numpy()).all()
    assert table.abs().max(axis=None) < 0.9
    if not built_in()[name].ignores_risk:
        assert table["S00001"].equals(table["S00002"])
        assert (table.reindex(columns=["S00000", "S00003", "S00004"]).fillna(0) == 0).all(axis=None)


@pytest.mark.parametrize("top", [1, 2, 3])
def test_tiny_portfolios(name, top):
    table = held(panel_of(market_frames()), name, top=top)
    assert table.groupby("date")["weight"].sum().to_numpy() == pytest.approx(1)
    assert table["weight"].abs().max() < 2


def test_impossible_requests_get_a_message(name):
    panel = panel_of(market_frames())
    with pytest.raises(SettingsError, match="Only 12 assets are eligible"):
        held(panel, name, top=13)
    with pytest.raises(SettingsError, match="46 months, too few for a window of 120"):
        run(panel, name)


def test_a_tiny_window_gives_a_result_or_a_message(name):
    try:
        summary = run(panel_of(market_frames(months=9)), name, window=4, jobs=1).summary
    except EstimationError as error:
        assert f"{name} failed in" in str(error)
        assert "it raised" not in str(error)
    else:
        assert 0 < summary["sd"][0] < 1


@cache
def wide_market() -> Panel:
    return synthetic_market(60, 80, seed=5, churn=0, daily=True, bars=True)


def test_stable_where_assets_equal_the_window(name):
    if name == "sample":
        pytest.skip("singular by definition")
    result = run(wide_market(), name, window=WINDOW, top=[33, 38, 39, 40, 41, 47], jobs=1)
    sd, exposure = result.summary["sd"], result.returns.groupby("top")["gross_exposure"].max()
    assert sd.iloc[1:-1].max() < 1.15 * sd.iloc[[0, -1]].max()
    assert exposure.iloc[1:-1].max() < 1.5 * exposure.iloc[[0, -1]].max()
