"""`weights`: trade lists, and data that is not up to date."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, synthetic_market, weights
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
    for wrong, message in (({"IBM": 1}, "no asset named IBM"), ({"S00001": 60, "S00002": 40}, "sum to 100")):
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
    assert "stop in 1994-11: S00002" in caplog.text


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
    panel = Panel.from_frames(whole.returns, factors=whole.factors.iloc[:-2])
    pd.testing.assert_frame_equal(weights(panel, "lw", window=36), weights(whole.returns, "lw", window=36))
    with pytest.raises(DataError, match="--date 1994-10"):
        weights(panel, "ff3f", window=36)
    assert len(weights(panel, "ff3f", window=36, date="1994-10")) == 12


def test_copies_and_halted_assets_are_in_the_exported_matrix(whole, tmp_path):
    table = whole.returns.assign(
        twin=whole.returns["S00001"], halted=whole.returns["S00002"] * (np.arange(60) % 3 == 2)
    )
    held = weights(table, "lw", window=36, covariance=tmp_path / "matrix.csv").set_index("asset")["weight"]
    matrix = pd.read_csv(tmp_path / "matrix.csv", index_col="asset")
    direction = np.linalg.solve(matrix, np.ones(14))
    assert direction / direction.sum() == pytest.approx(held[matrix.index].to_numpy(), abs=1e-7)
    assert held["halted"] == 0


def test_no_file_is_lost(store, write, tmp_path):
    file = write("asset,weight\nS00001,1\n")
    for out, message in ((file, "is an input"), (tmp_path, "is a folder"), (store / "monthly.parquet", "of the store")):
        with pytest.raises(OutputError, match=message):
            weights(store, "lw", holdings=file, out=out, overwrite=True)
    with pytest.raises(SettingsError, match="no covariance"):
        weights(store, "ew", covariance=tmp_path / "matrix.csv")
