"""`weights`: trade lists, and data that is not up to date."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run, synthetic_market, weights
from backtest.core.errors import DataError, OutputError, SettingsError


@pytest.fixture(scope="module")
def whole():
    return synthetic_market(12, 60, seed=1, churn=0)


def test_a_trade_list_comes_from_holdings(market, write):
    file = write("My book\n\nTicker;Value\ns00001;6.000,00\nS00002;3.000,00\nCash;1.000,00\n")
    trades = weights(market, "lw", top=15, long_only=True, holdings=file).set_index("asset")
    assert trades.loc[["S00001", "S00002"], "held"].tolist() == pytest.approx([0.6, 0.3])
    assert (trades["held"] + trades["trade"]).to_numpy() == pytest.approx(trades["weight"].to_numpy())
    assert trades["trade_value"].sum() == pytest.approx(1000)
    assert (trades["trade"] != 0).all()
    turnover = trades["trade"].abs().sum()
    assert (trades.attrs["turnover"], trades.attrs["cost"]) == pytest.approx((turnover, 0.005 * turnover))
    stuck = weights(market, "lw", holdings=pd.Series({"S00001": 0.6, "S00002": 0.4}), trade_penalty=1.0)
    assert stuck["trade"].tolist() == [0, 0]
    for wrong, message in (({"S00001": 0.5, "IBM": 0.5}, "IBM"), ({"S00001": 6, "S00002": 4}, "sum to 10")):
        with pytest.raises(DataError, match=message):
            weights(market, "lw", holdings=pd.Series(wrong))


def test_a_holding_whose_data_is_out_of_date_is_refused(whole, caplog):
    table = whole.returns.copy()
    table.iloc[-1, 2] = np.nan
    held = pd.Series({"S00001": 0.5, "S00002": 0.5})
    with pytest.raises(DataError, match=r"S00002 \(1994-11\)"):
        weights(table, "lw", window=36, holdings=held)
    assert len(weights(table, "lw", window=36, holdings=held, date="1994-11")) == 12
    with caplog.at_level("INFO", "backtest"):
        weights(table, "lw", window=36)
    assert re.search("stopped trading.*S00002", caplog.text)


def test_a_halted_holding_is_told_from_one_whose_file_is_out_of_date():
    days = pd.bdate_range("2007-01-02", "2008-06-30")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (len(days), 4)), days, list("ABCD"))
    options = {"frequency": "daily", "window": "1y", "holdings": pd.Series({"A": 0.5, "B": 0.5})}
    returns.loc["2008-06-10":, "A"] = 0
    trades = weights(returns, "lw", **options).set_index("asset")
    assert (trades["weight"]["A"], trades["reason"]["A"]) == (0, "is halted: sell it when it trades again")
    returns.loc["2008-06-10":, "A"] = np.nan
    with pytest.raises(DataError, match=r"A \(2008-06-09\)"):
        weights(returns, "lw", **options)


def test_each_forced_sale_gives_its_reason(whole):
    table = whole.table.copy()
    is_last = table["date"] == table["date"].max()
    table = table[(table["asset"] != "S00000") | (table["date"] > "1994")]
    table.loc[is_last & (table["asset"] == "S00001"), "delisted"] = True
    table["member"] = ~(is_last & (table["asset"] == "S00002"))
    table.loc[table["asset"] == "S00003", "mcap"] = 1.0
    held = pd.Series(0.2, [f"S0000{number}" for number in range(5)])
    table.loc[table["asset"] == "S00004", "mcap"] = 1e13
    reasons = weights(table, "lw", window=36, top=6, holdings=held).set_index("asset")["reason"]
    assert reasons[held.index].tolist() == [
        "has too short a history",
        "was delisted",
        "is not a member",
        "is not among the largest",
        "",
    ]


def test_prices_may_run_past_the_factor_file(whole):
    panel = Panel.from_frames(whole.returns, factors=whole.factors.iloc[:-5])
    pd.testing.assert_frame_equal(weights(panel, "lw", window=36), weights(whole.returns, "lw", window=36))
    with pytest.raises(DataError, match="--date 1994-07"):
        weights(panel, "ff3f", window=36)
    assert len(weights(panel, "ff3f", window=36, date="1994-07")) == 12


def test_copies_and_halted_assets_are_in_the_exported_matrix(whole, tmp_path):
    table = whole.returns.assign(
        twin=whole.returns["S00001"], halted=whole.returns["S00002"] * (np.arange(60) % 3 == 2)
    )
    held = weights(table, "lw", window=36, covariance=tmp_path / "matrix.csv").set_index("asset")["weight"]
    matrix = pd.read_csv(tmp_path / "matrix.csv", index_col="asset")
    direction = np.linalg.solve(matrix, np.ones(14))
    assert direction / direction.sum() == pytest.approx(held[matrix.index].to_numpy(), abs=1e-7)
    assert held["halted"] == 0


@pytest.mark.parametrize("strategy", ["lw", "hrp"])
@pytest.mark.parametrize("options", [{}, {"max_names": 3}])
def test_a_cap_on_turnover_is_not_spent_on_evening_out_copies(whole, strategy, options):
    table = whole.returns.assign(twin=whole.returns["S00001"])
    held = {"S00001": 0.4, "S00002": 0.3, "S00003": 0.3}
    trades = weights(table, strategy, window=36, holdings=pd.Series(held), max_turnover=0.02, **options)
    assert trades.attrs["turnover"] == pytest.approx(0.02)
    assert trades.attrs["excess_turnover"] == 0


def test_copies_held_unequally_reach_the_usual_portfolio_if_the_cap_allows(whole):
    table = whole.returns.assign(twin=whole.returns["S00001"])
    free = weights(table, "lw", window=36).set_index("asset")["weight"]
    capped = weights(table, "lw", window=36, holdings=pd.Series({"S00001": 1.0}), max_turnover=4)
    assert capped.set_index("asset")["weight"].to_dict() == pytest.approx(free.to_dict(), abs=1e-7)


def test_no_file_is_lost(store, write, tmp_path):
    file = write("asset,weight\nS00001,1\n")
    for out, message in ((file, "is an input"), (tmp_path, "is a folder"), (store / "monthly.parquet", "of the store")):
        with pytest.raises(OutputError, match=message):
            weights(store, "lw", holdings=file, out=out, overwrite=True)
    with pytest.raises(SettingsError, match="no covariance"):
        weights(store, "ew", covariance=tmp_path / "matrix.csv")


def test_an_asset_may_be_named_asset(whole, tmp_path):
    table = whole.table.replace({"asset": {"S00000": "asset"}})
    weights(table, "lw", window=36, covariance=tmp_path / "matrix.csv")
    matrix = pd.read_csv(tmp_path / "matrix.csv", index_col=0)
    assert "asset" in matrix.index
    assert matrix.index.tolist() == matrix.columns.tolist()


def test_the_cash_row_is_never_the_stock_cash(whole, write):
    file = write("asset,value\nS00001,90000\ncash,10000\n")
    with suppress(DataError):
        trades = weights(whole.returns.rename(columns={"S00002": "CASH"}), "lw", window=36, holdings=file)
        assert trades.set_index("asset")["held"]["CASH"] == 0


def test_between_trades_the_portfolio_has_drifted(whole):
    options = {"window": 36, "rebalance": "3m", "start": "1994-01", "jobs": 1}
    traded, later = (
        weights(whole.returns, "lw", date=date, **options).set_index("asset")["weight"]
        for date in ("1994-03", "1994-05")
    )
    grown = traded * (1 + whole.returns.loc["1994-04":"1994-05"]).prod()
    assert later.to_numpy() == pytest.approx((grown / grown.sum()).to_numpy())


def test_a_stock_that_died_since_the_last_trade_has_no_weight():
    days = pd.bdate_range("2007-01-02", "2008-06-30")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (len(days), 4)), days, list("ABCD"))
    table = returns.stack().rename("ret").rename_axis(["date", "asset"]).reset_index()
    table["delisted"] = (table["asset"] == "A") & (table["date"] == "2008-05-09")
    table.loc[table["delisted"], "ret"] = -1.0
    table = table[(table["asset"] != "A") | (table["date"] <= "2008-05-09")]
    options = {"frequency": "daily", "window": "1y", "max_turnover": 0.1, "jobs": 1}
    traded, later = (
        weights(table, "lw", date=date, **options).set_index("asset")["weight"] for date in ("2008-04-30", "2008-05-20")
    )
    grown = (traded * (1 + returns.loc["2008-05-01":"2008-05-20"]).prod()).drop("A")
    assert later.to_dict() == pytest.approx((grown / grown.sum()).to_dict())


def test_a_trade_list_keeps_within_turnover_and_counts_forced_sales(whole):
    caps = whole.table[whole.table["date"] == whole.table["date"].max()].set_index("asset")["mcap"].sort_values()
    held = pd.Series([0.1, 0.9], caps.index[[0, -1]])  # the first is not among the largest
    for cap, turnover in ((0.3, 0.3), (0.05, 0.2)):
        totals = weights(whole, "lw", window=36, top=6, holdings=held, max_turnover=cap).attrs
        assert (totals["turnover"], totals["excess_turnover"]) == pytest.approx((turnover, turnover - cap))


@pytest.mark.parametrize("name", ["best(lw,nl-lw)", "mix(lw,nl-lw)", "auto"])
def test_a_combination_gives_what_its_backtest_holds(whole, name):
    options = {"window": 36, "long_only": True, "jobs": 1}
    past = run(whole, name, start="1994-10", **options).weights
    expected = past[past["date"] == "1994-11-30"].set_index("asset")["weight"]
    found = weights(whole, name, date="1994-11", **options).set_index("asset")["weight"]
    assert found[expected.index].to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-9)
