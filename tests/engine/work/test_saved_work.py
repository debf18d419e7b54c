"""Saved work is reused exactly when the data that a window reads, and every choice behind it, is unchanged."""

import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run
from backtest.engine.forecasts import forecasts as forecasting
from backtest.engine.work import dispatch
from backtest.strategies.networks.network import Network
from tests.helpers import bars_of, market_frames

PLUGIN = """
import numpy as np
from backtest import estimator

@estimator("reader", uses=("factors", "daily"))
def reader(window):
    extra = window.factors.var() + np.nanvar(window.daily, axis=0) + window.attributes["tilt"] / 100
    return np.cov(window.returns.T) + np.diag(extra + window.attributes["mcap"] / window.attributes["mcap"].sum() / 100)
"""


@cache
def frames():
    tilts = pd.DataFrame({"tilt": np.linspace(0.1, 1, 6)}, market_frames(6, 24)["daily"].columns)
    return market_frames(6, 24) | {"attributes": tilts}


def panel(end=None, **changed):
    given = {name: table if name == "attributes" else table.loc[:end] for name, table in (frames() | changed).items()}
    factors = [given["factors"], given["fine_factors"]]
    return Panel.from_frames(given["daily"], mcap=given["mcap"], factors=factors, attributes=given["attributes"])


@pytest.fixture
def rerun(tmp_path, monkeypatch, write):
    """Runs into one folder, checks the result against a fresh run, and returns the dates forecast and fitted."""
    forecasts = []
    fits = []
    forecast = forecasting.forecast
    train = Network.train
    monkeypatch.setattr(forecasting, "forecast", lambda *given: forecasts.append(given[1].date) or forecast(*given))
    monkeypatch.setattr(Network, "train", lambda *given: fits.extend(one.date for one in given[1]) or train(*given))
    defaults = {"window": 14, "start": "1991-08", "jobs": 1, "plugins": [write(PLUGIN, "reader.py")]}

    def call(data=None, strategies="reader", **options):
        forecasts.clear()
        fits.clear()
        data = data or panel()
        options = defaults | options
        saved = run(data, strategies, out=tmp_path / "run", overwrite=True, figure=False, **options)
        done = list(forecasts), list(fits)
        fresh = run(data, strategies, **options)
        for table in ("returns", "weights", "fits", "responses"):
            pd.testing.assert_frame_equal(getattr(saved, table), getattr(fresh, table), rtol=1e-9)
        return done

    return call


@pytest.mark.parametrize(
    "options", [{}, {"cost_aware": True}, {"long_only": True}, {"frequency": "daily", "window": "200d"}], ids=str
)
def test_one_more_month_computes_one_more_window(rerun, options):
    assert len(rerun(panel("1991-11"), **options)[0]) == 5
    assert [date[:7] for date in rerun(**options)[0]] == ["1991-12"]


@pytest.mark.parametrize("table", ["daily", "factors", "mcap"])
def test_restated_data_recomputes_the_windows_that_read_it(rerun, table):
    rerun()
    changed = frames()[table].copy()
    changed.loc["1991-10", changed.columns[1]] *= 1.01
    assert rerun(panel(**{table: changed}))[0] == (
        ["1991-10"] if table == "mcap" else ["1991-10", "1991-11", "1991-12"]
    )


def test_days_that_trade_places_within_a_month_count_as_other_data(rerun):
    rerun(frequency="daily", window="200d")
    changed = frames()["daily"].copy()
    changed.iloc[[-3, -2], 0] = changed.iloc[[-2, -3], 0].to_numpy()
    assert len(rerun(panel(daily=changed), frequency="daily", window="200d")[0]) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"factors": "SMB"}),
        ({}, {"expanding": True}),
        ({}, {"max_correlation": 0.5}),
        ({}, {"objective": "risk-parity"}),
        ({}, {"score": True}),
        ({}, {"data": "attributes"}),
        ({"cost_aware": True}, {"start": "1991-10"}),
        ({"cost_aware": True}, {"accounting": "paper"}),
        ({"cost_aware": True}, {"rebalance": 2}),
        ({"cost_aware": True}, {"cost_bps": 20}),
        ({"cost_aware": True}, {"cost_attribute": "tilt"}),
    ],
    ids=str,
)
def test_a_changed_choice_is_recomputed(rerun, before, after):
    rerun(**before)
    if "data" in after:
        after = {"data": panel(attributes=2 * frames()["attributes"])}
    assert len(rerun(**before | after)[0]) >= 3


def test_a_changed_limit_refits_no_network_and_sizes_share_their_fits(rerun):
    assert len(rerun(strategies="dnn-fm:epochs=5", top=[3, 6])[1]) == 6
    forecasts, fits = rerun(strategies="dnn-fm:epochs=5,dnn-fm:epochs=5:c=1", top=[3, 6], max_weight=0.4)
    assert (len(forecasts), fits) == (24, [])


def test_a_new_month_completes_the_last_fits_diagnostics(rerun):
    rerun(panel("1991-11"), "dnn-fm:epochs=5")
    assert rerun(strategies="dnn-fm:epochs=5")[1] == ["1991-11", "1991-12"]


def test_out_of_sample_sums_cover_the_month_held():
    data = panel()
    fits = run(data, "dnn-fm:epochs=5", window=14, start="1991-12", jobs=1).fits.set_index(["date", "asset"])
    excess = data.returns.sub(data.factors["RF"], axis=0)
    expected = (excess.iloc[-1] - excess.iloc[-15:-1].mean()) ** 2
    assert fits.loc["1991-11-30", "sst_out"].to_numpy() == pytest.approx(expected.to_numpy())
    assert fits.loc["1991-12-31", "sst_out"].isna().all()


def test_training_in_one_process_gives_the_same_result(rerun, monkeypatch):
    batches = []
    monkeypatch.setattr(dispatch, "trains_centrally", lambda job: not batches)
    make_fits = dispatch.make_fits
    monkeypatch.setattr(dispatch, "make_fits", lambda *given: batches.append(len(given[2])) or make_fits(*given))
    rerun(strategies="lw,dnn-fm:epochs=5,sdnn-fm:epochs=5", start="1991-03", window=13, top=[3, 6], jobs=2)
    assert batches == [44]


@pytest.mark.parametrize("line", ["import far", "def later():\n    import far"])
def test_an_edited_helper_anywhere_is_recomputed(rerun, write, tmp_path_factory, monkeypatch, line):
    folder = tmp_path_factory.mktemp("elsewhere")
    monkeypatch.setattr(sys, "path", list(sys.path))
    plugin = write(f"import sys\nsys.path.insert(0, {str(folder)!r})\n{line}\n{PLUGIN}", "mine.py")
    for body, windows in (("A = 1", 6), ("A = 1", 0), ("A = 2", 6)):
        (folder / "far.py").write_text(body)
        assert len(rerun(plugins=[plugin])[0]) == windows


def test_a_window_longer_than_the_screens_look_back_is_keyed_on_all_of_it(rerun, market):
    options = {"data": market, "strategies": "lw", "window": 60, "start": "2007-05"}
    rerun(**options)
    assert len(rerun(**options | {"expanding": True})[0]) == 3
    table = market.table.copy()
    table.loc[(table["asset"] == "S00001") & (table["date"] == "2002-06-30"), "ret"] += 0.01
    assert len(rerun(**options | {"data": Panel.from_frames(table, factors=market.factors)})[0]) == 2


def test_restated_bars_recompute_only_the_strategies_that_read_them(rerun, write):
    source = PLUGIN.replace('"daily")', '"bars")').replace("window.daily", "window.bars().high")
    options = {"strategies": "reader,ewvol-nl", "plugins": [write(source, "bars.py")]}
    daily = frames()["daily"]
    bars = bars_of(daily)
    assert len(rerun(Panel.from_frames(daily, bars=bars, **beside_returns()), **options)[0]) == 12
    bars["high"].loc["1991-11", daily.columns[0]] *= 1.01
    assert rerun(Panel.from_frames(daily, bars=bars, **beside_returns()), **options)[0] == ["1991-11", "1991-12"]


def beside_returns():
    given = frames()
    return {
        "mcap": given["mcap"],
        "factors": [given["factors"], given["fine_factors"]],
        "attributes": given["attributes"],
    }
