"""Bars reach estimators free of splits and dividends, and bad ones are missing."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from backtest.core.errors import DataError, SettingsError
from tests.data.made_up import DAYS, by_month, long, market, notes, quotes_of, same, wide

DAILY = market(DAYS, 3)[0]
QUOTES = quotes_of(DAILY)
TABLE = QUOTES.assign(ret=long(DAILY)["ret"])
PRICES = ["open", "high", "low", "close"]


def expected_bars(quotes):
    opens, highs, lows, closes, volumes = (wide(quotes, name) for name in [*PRICES, "volume"])
    ratios = {"overnight": opens / closes.shift() - 1, "high": highs / closes - 1, "low": lows / closes - 1}
    return ratios | {"traded": volumes * closes}


def assert_bars(panel, expected, since="2014-01-02"):
    for name, table in expected.items():
        found = panel.bars[name][since:]
        np.testing.assert_allclose(found, table[since:], rtol=3e-7, atol=3e-7, err_msg=name)


def own(table, day, asset="S01"):
    return (table["asset"] == asset) & (table["date"] == day)


def test_a_bar_worked_by_hand():
    table = TABLE.copy()
    table.loc[own(table, "2014-03-04"), [*PRICES, "volume", "ret"]] = [51, 55, 48, 50, 1000, -0.2]
    bar = Panel.from_frames(table).bars.xs("S01", axis=1, level="asset").loc["2014-03-04"]
    assert bar.to_dict() == pytest.approx({"overnight": 51 / 62.5 - 1, "high": 0.1, "low": -0.04, "traded": 50_000})


@pytest.mark.parametrize("layout", ["adjusted", "raw", "beside returns", "beside months"])
def test_bars_are_the_same_however_the_source_adjusts(save, tmp_path, layout):
    raw = TABLE.copy()
    scale = np.where(raw["date"] < "2014-06-10", 3, 1) * np.where(raw["date"] < "2015-02-03", 1.02, 1)
    raw[PRICES] = raw[PRICES].mul(scale, axis=0)
    raw["volume"] /= scale
    files = {
        "adjusted": {"files": QUOTES},
        "raw": {"files": raw.drop(columns="ret").assign(**{"Adj Close": QUOTES["close"]})},
        "beside returns": {"files": raw.sample(frac=1, random_state=0)},
        "beside months": {"files": by_month(DAILY), "daily": raw},
    }[layout]
    import_data(**{role: save(table, f"{role}.csv") for role, table in files.items()}, out=tmp_path / "store")
    assert_bars(Panel.open(tmp_path / "store"), expected_bars(QUOTES), "2014-02")


@pytest.mark.parametrize("layout", ["dictionary", "two levels", "long"])
def test_frames_take_bars_in_any_shape(layout):
    tables = {name.title(): wide(QUOTES, name) for name in [*PRICES, "volume"]}
    bars = {"dictionary": tables, "two levels": pd.concat(tables, axis=1), "long": QUOTES[::-1]}[layout]
    assert_bars(Panel.from_frames(DAILY, bars=bars), expected_bars(QUOTES))
    assert_bars(Panel.from_frames(by_month(DAILY), daily=DAILY, bars=bars), expected_bars(QUOTES))


def test_a_panel_s_own_bars_make_another():
    panel = Panel.from_frames(TABLE)
    assert_bars(Panel.from_frames(panel.daily, bars=panel.bars), expected_bars(QUOTES))


def test_bars_that_cannot_be_used_are_refused_from_frames():
    with pytest.raises(DataError, match="needs close"):
        Panel.from_frames(DAILY, bars={"high": wide(QUOTES, "high"), "traded": wide(QUOTES, "volume")})
    with pytest.raises(DataError, match="needs close"):
        Panel.from_frames(DAILY, bars={"high": wide(QUOTES, "high")})
    with pytest.raises(DataError, match="over the close"):
        Panel.from_frames(DAILY, bars={"overnight": DAILY, "high": wide(QUOTES, "high"), "low": wide(QUOTES, "low")})
    with pytest.raises(DataError, match="go with daily returns"):
        Panel.from_frames(by_month(DAILY), bars=QUOTES)
    with pytest.raises(DataError, match="shares no asset and date"):
        Panel.from_frames(DAILY, bars=QUOTES.assign(asset=QUOTES["asset"] + ".L"))


def test_bars_change_no_return_and_can_be_left_out(save):
    plain = Panel.from_frames(DAILY)
    same(Panel.from_frames(TABLE).daily, plain.daily, 0)
    assert Panel.from_frames(TABLE).data_hash != plain.data_hash
    assert Panel.from_frames(TABLE, no_bars=True).data_hash == plain.data_hash
    assert not import_data(save(TABLE), no_bars=True).has_bars
    assert np.isnan(plain.bar_rows()["overnight"]).all()
    with pytest.raises(SettingsError, match="no bars"):
        _ = plain.bars


def test_chosen_bars_match_the_chosen_returns(tmp_path):
    Panel.from_frames(TABLE).save(tmp_path)
    panel = Panel.open(tmp_path)
    chosen = (panel.first_month + 2, panel.first_month + 2, np.array([False, True, False]))
    bars = panel.bar_rows(*chosen)
    assert np.array_equal(bars.keys(), panel.fine_rows(*chosen).keys())
    np.testing.assert_allclose(bars["high"], expected_bars(QUOTES)["high"].loc["2014-03", "S01"], atol=2e-7)


def test_bars_survive_export(tmp_path):
    Panel.from_frames(TABLE).export(tmp_path / "days.csv", daily=True)
    assert list(pd.read_csv(tmp_path / "days.csv")) == ["date", "asset", "ret", *PRICES, "volume"]
    again = import_data(tmp_path / "days.csv")
    assert_bars(again, expected_bars(QUOTES))
    same(again.daily, DAILY, 1e-8)


@pytest.mark.parametrize(
    ("column", "ratio", "lost"),
    [
        ("high", 0.99, "overnight high low"),
        ("low", 1.01, "overnight high low"),
        ("open", 1.3, "overnight high low"),
        ("high", 100, "overnight high low"),
        ("low", 0, "overnight high low"),
        ("high", np.inf, "overnight high low"),
        ("close", 0, "overnight high low traded"),
        ("high", np.nan, "high low"),
        ("open", 0, "overnight"),
        ("volume", -1, "traded"),
        ("volume", 0, "traded"),
    ],
)
def test_an_impossible_bar_is_missing(column, ratio, lost):
    table = TABLE.copy()
    table.loc[own(table, "2014-03-04"), column] = ratio * table["close"]
    expected = expected_bars(QUOTES)
    for name in lost.split():
        expected[name].loc["2014-03-04", "S01"] = np.nan
    assert_bars(Panel.from_frames(table), expected)


def test_repeated_rows_whose_bars_differ_lose_only_those():
    repeat = TABLE[own(TABLE, "2014-03-04")].assign(volume=7)
    expected = expected_bars(QUOTES)
    expected["traded"].loc["2014-03-04", "S01"] = np.nan
    assert_bars(Panel.from_frames(pd.concat([TABLE, repeat])), expected)


def test_opens_that_copy_the_close_before_are_missing_and_a_chance_one_is_not():
    table = TABLE.copy()
    previous = table["close"] / (1 + table["ret"])
    table["open"] = previous.where((table["date"] < "2014-07") | own(table, "2015-01-06"), table["open"])
    table["high"] = table[["high", "open"]].max(axis=1).where(table["date"] > "2014-07", table["high"])
    table["low"] = table[["low", "open"]].min(axis=1).where(table["date"] > "2014-07", table["low"])
    expected = expected_bars(table)
    expected["overnight"][:"2014-06"] = np.nan
    panel = Panel.from_frames(table)
    assert_bars(panel, expected)
    assert "opens that copy a close" in notes(panel)


def test_a_day_locked_at_its_limit_is_real_and_a_filled_one_is_not():
    table = TABLE.copy()
    is_flat = own(table, "2014-03-04") | own(table, "2014-03-05") | (table["asset"] == "S02")
    table.loc[is_flat, ["open", "high", "low"]] = table["close"][is_flat].to_numpy()[:, None].repeat(3, 1)
    table.loc[own(table, "2014-03-05"), "volume"] = 0
    copied = [*PRICES, "volume"]
    table.loc[own(table, "2014-05-07"), [*copied, "ret"]] = [*table.loc[own(table, "2014-05-06"), copied].iloc[0], 0]
    highs = Panel.from_frames(table).bars["high"]
    assert highs.loc["2014-03-04", "S01"] == 0
    assert highs.index[highs["S01"].isna()].strftime("%m-%d").tolist() == ["03-05", "05-07"]
    assert highs["S02"].isna().all()


def test_a_volume_that_is_always_zero_is_unknown():
    assert not Panel.from_frames(TABLE[["date", "asset", "ret", "close"]].assign(volume=0)).has_bars
