"""What must not take over a result: near-copies, cash, takeover targets and one-asset months."""

from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run, synthetic_market
from backtest.core.errors import DataError, SettingsError


@cache
def stocks():
    return synthetic_market(30, 140, seed=7, churn=0).returns


def held(table, name="nl-lw", **options):
    result = run(table, name, **{"jobs": 1} | options)
    return result.weights.pivot(index="date", columns="asset", values="weight"), result


def noise(sd, seed=0):
    return np.random.default_rng(seed).normal(0, sd, len(stocks()))


def test_near_copies_share_one_weight():
    table = stocks().assign(twin=stocks()["S00004"] + noise(0.0003))
    weights, alone = held(table)[0], held(stocks())[0]
    assert weights["twin"].equals(weights["S00004"])
    assert 2 * weights["twin"].to_numpy() == pytest.approx(alone["S00004"].to_numpy(), abs=1e-3)
    assert not held(table, max_correlation=1)[0]["twin"].equals(weights["twin"])


def test_a_young_copy_is_found_on_the_months_that_it_has():
    table = stocks().assign(twin=(stocks()["S00004"] + noise(0.0003))[90:])
    weights = held(table, min_history=24)[0]
    assert weights["twin"].equals(weights["S00004"])


@pytest.mark.parametrize("name", ["lw", "ew"])
def test_cash_is_left_out_in_every_month_and_named(name):
    bills = np.where(np.isin(np.arange(140), range(50, 135)), 0, 0.004 + noise(0.0005))  # for years it looks stale
    assert "BIL" not in held(stocks().assign(BIL=bills), name, window=24)[0]
    weights, result = held(stocks().assign(BIL=bills), name)
    pd.testing.assert_frame_equal(weights, held(stocks(), name)[0])
    assert any("cash" in note and "BIL" in note for note in result.info["notes"])
    assert held(stocks().assign(BIL=bills), "sample", keep_cash=True)[0]["BIL"].min() > 0.9


def test_low_risk_funds_are_not_cash_among_their_like():
    assert held(stocks() / 60)[0].shape[1] == 30


@pytest.mark.parametrize("name", ["sample", "lw", "ewma", "ensemble"])
def test_a_takeover_target_draws_no_large_weight(name):
    table = stocks().copy()
    table.iloc[-13:, 3] = [0.3, *noise(0.003)[:12] + 0.003]
    assert held(table, name, window=48, start="2000-08")[0]["S00003"].max() < 0.25


def test_a_run_starts_at_ten_assets_or_half_of_those_listed():
    table = stocks().iloc[:60].copy()
    for column in range(30):
        table.iloc[:column, column] = np.nan
    _, result = held(table, "ew", window=12)
    assert (result.info["counts"][0]["fewest_assets"], result.info["counts"][0]["most_assets"]) == (10, 30)
    assert held(table.iloc[:, :8], "ew", window=12)[1].returns["assets"][0] == 4
    assert held(table, "ew", window=12, end="1991-11")[1].returns["assets"][0] == 10
    assert held(table, "ew", window=12, start="1991-01")[1].returns["assets"][0] == 1


def test_assets_that_list_later_do_not_move_a_runs_start():
    table = stocks().iloc[:60, :12].copy()
    table.iloc[:30, 2:] = np.nan
    whole, part = (held(one, "ew", window=12)[1] for one in (table, table.iloc[:28, :2]))
    assert whole.returns.head(16).equals(part.returns)
    assert "only 2 of the assets. --start 1993-07 begins with 12." in " ".join(whole.info["notes"])


def test_a_random_universe_is_seeded_steady_and_blind_to_the_future(market):
    def drawn(panel, **options):
        table = run(panel, "ew", window=24, random=8, start="1998-01", jobs=1, **options).weights
        return [set(assets) for _, assets in table.groupby("date")["asset"]]

    first = drawn(market)
    assert all(len(assets) == 8 for assets in first)
    assert drawn(market, seed=1) != first == drawn(market)
    assert np.mean([len(one & other) for one, other in pairwise(first)]) > 7.5
    early = drawn(Panel.from_frames(market.table[market.table["date"] < "2000-01"]))
    assert early == first[: len(early)]


def test_a_fixed_universe_is_matched_by_name(write):
    file = write("ticker\ns00001\nS00002\nS00007\nIBM\n")
    weights, result = held(stocks(), "ew", assets=file)
    assert list(weights) == ["S00001", "S00002", "S00007"]
    assert any("IBM" in note for note in result.info["notes"])
    with pytest.raises(DataError, match="IBM; KO"):
        held(stocks(), "ew", assets=["S00001", "IBM", "KO"])


def test_an_expanding_window_with_young_assets_runs_from_the_command_line(cli, tmp_path):
    synthetic_market(120, 300, seed=1, churn=0.8, lifetime=200).save(tmp_path / "store")
    options = ["--expanding", "--window", 60, "--top", 30, "--start", "2014-07", "--no-figure", "--jobs", 1]
    assert "DNN-FM" in cli("run", tmp_path / "store", "-s", "dnn-fm", *options, "--out", tmp_path / "run").out.upper()


def test_too_few_assets_are_explained_with_a_start_that_works():
    table = stocks().iloc[:40, :6].copy()
    table.iloc[:10, 0] = np.nan
    caps = (1e9 * (1 + table).cumprod()).assign(S00001=lambda caps: caps["S00001"].iloc[15:])
    panel = Panel.from_frames(table, mcap=caps)
    with pytest.raises(SettingsError, match=r"history \(1\) or has no market cap \(1\).*from --start 1991-11"):
        run(panel, "ew", top=6, window=12, start="1991-01")
    assert run(panel, "ew", top=6, window=12, start="1991-11").summary["months"][0] == 18
