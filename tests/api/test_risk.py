from functools import cache

import numpy as np
import pandas as pd
import pytest

import backtest
from backtest import Panel
from backtest.core.errors import BacktestError, DataError, OutputError
from backtest.engine.forecasts.tails import tail_of
from tests.helpers import market_frames

HELD = pd.Series({"A": 0.5, "B": 0.4, "C": -0.1, "D": 0.15})
INDEX = pd.Series({"A": 0.2, "B": 0.3, "E": 0.5})
SECTORS = pd.DataFrame({"sector": ["x", "x", "y", "y", "=z", "=z"]}, pd.Index(list("ABCDEF"), name="asset"))


@cache
def frames():
    """2001 to 2012. F has a beta of 2."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2001-01-31", periods=144, freq="ME")
    factors = pd.DataFrame(rng.normal(0.003, 0.04, (144, 2)), dates, ["Mkt-RF", "SMB"])
    loadings = np.array([[1, 0.8, 1.2, 1, 0.9, 2], [0.5, 0, -0.5, 0, 0.3, 0]])
    returns = pd.DataFrame(factors.to_numpy() @ loadings + rng.normal(0, 0.03, (144, 6)), dates, list("ABCDEF"))
    return returns.round(4), factors.round(4).assign(RF=0.001)


def panel(returns=None):
    usual, factors = frames()
    return Panel.from_frames(usual if returns is None else returns, factors=factors, attributes=SECTORS)


def window():
    return frames()[0].tail(120) - 0.001


def over(weights):
    return weights.reindex(window().columns, fill_value=0.0)


@pytest.fixture(scope="module")
def found():
    return backtest.risk(panel(), "sample", holdings=HELD, benchmark=INDEX)


def test_totals_and_shares_by_hand(found):
    held, index = window() @ over(HELD), window() @ over(INDEX)
    assert found.attrs["predicted_sd"] == pytest.approx(held.std() * 12**0.5, rel=1e-6)
    assert found.attrs["tracking_error"] == pytest.approx((held - index).std() * 12**0.5, rel=1e-6)
    assert found.attrs["beta"] == pytest.approx(held.cov(index) / index.var(), rel=1e-6)
    assert found.attrs["cash"] == pytest.approx(0.05)
    rows = found.set_index("asset")
    assert list(found.columns[:4]) == ["date", "asset", "weight", "risk_share"]
    assert rows["active_weight"].to_dict() == pytest.approx({"A": 0.3, "B": 0.1, "C": -0.1, "D": 0.15, "E": -0.5})
    assert rows.loc["C", "risk_share"] == pytest.approx(-0.1 * window()["C"].cov(held) / held.var(), rel=1e-5)
    assert found.attrs["groups"]["sector"]["x"]["risk_share"] == pytest.approx(rows["risk_share"][["A", "B"]].sum())


@pytest.mark.parametrize("column", ["risk_share", "active_risk_share"])
def test_the_parts_add_up(found, column):
    for parts in (found.to_dict("index"), found.attrs["groups"]["sector"], found.attrs["factors"]):
        assert sum(part[column] for part in parts.values()) == pytest.approx(1)


def test_factors_are_a_regression(found):
    held, factors = window() @ over(HELD), frames()[1].tail(120)[["Mkt-RF", "SMB"]]
    slopes, residual, *_ = np.linalg.lstsq(factors.assign(one=1), held, rcond=None)
    assert [found.attrs["factors"][name]["exposure"] for name in factors] == pytest.approx(slopes[:2], rel=1e-5)
    assert found.attrs["factors"]["(the rest)"]["risk_share"] == pytest.approx(residual[0] / 119 / held.var(), rel=1e-5)
    assert found.attrs["market_beta"] == pytest.approx(np.polyfit(factors["Mkt-RF"], held, 1)[0], rel=1e-5)


def test_value_at_risk_is_the_past_tail_at_the_forecast():
    def doubled(window):
        return 4 * np.cov(window.returns.T)

    models = backtest.risk(panel(), ["sample", doubled], holdings=HELD).attrs["models"]
    held = window() @ over(HELD)
    tail = tail_of(held.to_numpy(), 0.95)
    assert models["sample"]["value_at_risk_95"] == pytest.approx(tail.value_at_risk * held.std(), rel=1e-5)
    assert models["doubled"]["expected_shortfall_95"] == pytest.approx(2 * tail[1] * held.std(), rel=1e-5)


def test_crises_are_bought_and_held(found):
    wealth = 1 + ((1 + frames()[0]["2007-11":"2009-02"]).cumprod() - 1) @ over(HELD)
    crisis = found.attrs["crises"]["Financial crisis"]
    assert crisis["return"] == pytest.approx(wealth.iloc[-1] - 1, abs=1e-6)
    assert crisis["drawdown"] == pytest.approx((1 - wealth / wealth.cummax().clip(lower=1)).max(), abs=1e-6)
    assert found.attrs["crises"]["Dot-com crash"]["first"] == "2001-01"
    assert [one["is_whole"] for one in found.attrs["crises"].values()] == [False, True]
    assert "Covid-19" not in found.attrs["crises"]


@pytest.mark.parametrize(("date", "last"), [("2020-06-30", "2020-03-23"), ("2020-03-10", "2020-03-10")])
def test_a_daily_replay_runs_from_the_peak_to_the_trough_or_the_date(date, last):
    days = pd.bdate_range("2019-01-01", "2020-06-30")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (len(days), 4)), days, list("ABCD"))
    found = backtest.risk(returns, "lw", holdings={"A": 1}, frequency="daily", window="6m", date=date)
    crisis = found.attrs["crises"]["Covid-19"]
    assert crisis["return"] == pytest.approx((1 + returns["A"]["2020-02-20":last]).prod() - 1, abs=1e-6)
    assert (crisis["first"], crisis["last"], crisis["is_whole"]) == ("2020-02-20", last, last != date)


def test_a_day_that_is_moved_to_its_month_end_is_reported(caplog):
    caplog.set_level("INFO", "backtest")
    backtest.risk(panel(), "lw", holdings=HELD, date="2012-06")
    assert "as of" not in caplog.text
    backtest.risk(panel(), "lw", holdings=HELD, date="2012-06-12")
    assert "as of 2012-06-30" in caplog.text


def test_an_asset_listed_after_a_crisis_moves_with_its_beta():
    returns = frames()[0].copy()
    returns.loc[:"2009-06", "F"] = np.nan
    crisis = backtest.risk(panel(returns), "lw", holdings={"F": 1}).attrs["crises"]["Financial crisis"]
    market = returns.drop(columns="F")["2007-11":"2009-02"].mean(axis=1)
    low, high = sorted((1 + beta * market).prod() - 1 for beta in (1.4, 2.1))
    assert crisis["estimated"] == 1
    assert low < crisis["return"] < high


def test_nothing_after_the_date_is_read():
    changed = frames()[0].copy()
    changed["2008-07":] *= -1
    one, other = (
        backtest.risk(panel(table), "nl-lw", holdings=HELD, date="2008-06", window=60) for table in (None, changed)
    )
    pd.testing.assert_frame_equal(one, other)
    assert repr(one.attrs) == repr(other.attrs)


@pytest.mark.parametrize(("date", "is_stale"), [("2012-11-30", False), ("2010-06-30", True)])
def test_old_weights_of_a_benchmark_are_pointed_out(date, is_stale, caplog):
    index = INDEX.rename_axis("asset").reset_index(name="weight").assign(date=date)
    backtest.risk(panel(), "lw", holdings=HELD, benchmark=index)
    assert (f"latest weights are of {date}" in caplog.text) == is_stale


def test_it_agrees_with_weights_on_its_own_target(market):
    target = backtest.weights(market, "nl-lw", top=12, long_only=True)
    explained = backtest.risk(market, "nl-lw", holdings=target.set_index("asset")["weight"], top=12)
    assert explained.attrs["predicted_sd"] == pytest.approx(target.attrs["predicted_sd"])


@pytest.mark.parametrize(
    ("months", "value", "note", "tolerance"),
    [
        (slice("2012-09", None), np.nan, "is not trading", 0.05),
        (slice("2012-07", None), 0.0, "is not trading", 0.05),
        (slice(None, "2008-12"), np.nan, "has its history completed", 0.2),
        (slice(None, "2011-03"), np.nan, "has a short history", 0.3),
    ],
)
def test_a_halted_or_young_holding_keeps_its_own_risk(months, value, note, tolerance):
    returns = frames()[0].copy()
    returns.loc[months, "F"] = value
    covered = backtest.risk(panel(returns), "sample", holdings={"F": 1}, benchmark=INDEX)
    whole = backtest.risk(panel(), "sample", holdings={"F": 1}, benchmark=INDEX)
    assert covered.set_index("asset").loc["F", "note"] == note
    for name in ("predicted_sd", "beta"):
        assert covered.attrs[name] == pytest.approx(whole.attrs[name], rel=2 * tolerance)


def test_a_new_listing_is_a_typical_asset_and_a_bill_fund_is_not():
    returns = frames()[0].assign(NEW=np.nan, BILLS=0.001 + np.random.default_rng(1).normal(0, 2e-4, 144))
    returns.loc["2012-12", "NEW"] = 0.001
    new, bills = (backtest.risk(panel(returns), "lw", holdings={name: 1}) for name in ("NEW", "BILLS"))
    assert 0.15 < new.attrs["predicted_sd"] < 0.25
    assert bills.attrs["predicted_sd"] == pytest.approx(2e-4 * 12**0.5, rel=0.2)


def test_a_holding_outside_the_universe_is_forecast():
    inside = backtest.risk(panel(), "sample", holdings=HELD)
    outside = backtest.risk(panel(), "sample", holdings=HELD, assets=["E", "F"])
    assert outside.attrs["predicted_sd"] == pytest.approx(inside.attrs["predicted_sd"])


def test_what_cannot_be_priced_is_refused_by_name():
    returns = frames()[0].copy()
    returns.loc["2009-01":, "A"] = np.nan
    returns.loc[:"2012-06", "B"] = np.nan
    with pytest.raises(DataError, match="A has no returns after 2008-12; B has no returns by 2012-03"):
        backtest.risk(panel(returns), "lw", holdings=HELD, date="2012-03")


@pytest.mark.parametrize(
    ("strategy", "options", "message"),
    [
        ("ew", {}, "gives weights and no covariance"),
        ("lw", {"holdings": {"A": 0.5, "NOPE": 0.5}}, "NOPE"),
        ("lw", {"holdings": {"A": 0, "cash": 1}}, "all cash"),
        ({"mine": lambda window: 1 - np.eye(6)}, {}, "mine failed.*positive definite"),
        ("lw", {"holdings": 5}, "holdings must be"),
        ("lw", {"long_only": True}, "Unknown argument"),
        ("lw", {"report": "page.doc"}, r"\.pdf"),
        ("lw,poet", {"covariance": "matrix.csv"}, "one strategy"),
    ],
)
def test_bad_requests_are_refused(strategy, options, message):
    with pytest.raises(BacktestError, match=message):
        backtest.risk(panel(), strategy, **{"holdings": HELD} | options)


def test_the_command_prints_one_screen_and_writes_its_files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    panel().save("store")
    HELD.rename("weight").to_csv("held.csv", index_label="asset")
    INDEX.rename("weight").to_csv("index.csv", index_label="asset")
    given = ("risk", "store", "--holdings", "held.csv", "--benchmark", "index.csv")
    said = cli(*given, "-s", "sample,<i>=lw", "--out", "rows.csv", "--breakdown", "all.csv", "--report", "page.html")
    assert len(said.out.splitlines()) <= 40
    assert all(words in said.out for words in ("Tracking error", "By sector", "Mkt-RF", "Financial crisis"))
    assert pd.read_csv("rows.csv").groupby("strategy")["risk_share"].sum().tolist() == pytest.approx([1, 1])
    assert "'=z" in set(pd.read_csv("all.csv")["name"])
    assert "<i>" not in (tmp_path / "page.html").read_text()

    cli(*given, "-s", "sample", "--covariance", "matrix.csv")
    expected = 12 * window().drop(columns="F").cov().to_numpy()
    assert pd.read_csv("matrix.csv", index_col=0).to_numpy() == pytest.approx(expected, rel=1e-5)
    with pytest.raises(OutputError, match="is an input"):
        backtest.risk("store", "lw", holdings="held.csv", out="held.csv", overwrite=True)


def test_a_delisted_holding_is_refused_and_a_delisted_member_leaves_its_weight_to_the_rest(market):
    table = market.table
    died = table[table["delisted"] & (table["date"] > "2005-06")].iloc[0]
    alive = market.returns.dropna(axis=1).columns[0]
    both, date = {died["asset"]: 0.5, alive: 0.5}, f"{died['date']:%Y-%m}"
    with pytest.raises(DataError, match=f"{died['asset']} was delisted"):
        backtest.risk(market, "lw", holdings=both, date=date)
    attrs = backtest.risk(market, "lw", holdings={alive: 1}, benchmark=both, date=date).attrs
    assert attrs["tracking_error"] == 0


def test_daily_risk_covers_a_stale_holding():
    daily = market_frames()["daily"].iloc[:, :6].copy()
    stale = daily.columns[0]
    growth = (1 + daily[stale]).cumprod()
    daily[stale] = growth.where(np.arange(len(daily)) % 3 == (len(daily) - 1) % 3).ffill().pct_change().fillna(0)
    found = backtest.risk(daily, "sample", holdings={stale: 0.2, daily.columns[1]: 0.8}, frequency="daily", window="2y")
    assert found["note"].tolist() == ["has a stale price", ""]
    past = daily.tail(504).iloc[:, :2] @ [0.2, 0.8]
    assert found.attrs["predicted_sd"] == pytest.approx(past.std() * 252**0.5, rel=0.03)
