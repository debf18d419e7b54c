"""Seeded histories with listings, halts, deaths and bars give one store, however they are cut into updates."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from tests.data.made_up import long, market, quotes_of

DATES = {
    "daily": pd.bdate_range("2013-01-01", "2014-08-20", name="date"),
    "weekly": pd.date_range("2012-01-06", "2014-08-15", freq="W-FRI", name="date"),
    "monthly": pd.date_range("2010-01-31", periods=50, freq="ME", name="date"),
}
SEEDS = 1
PRICES = ["open", "high", "low", "close"]


def history(rng, dates):
    """A long table. Each asset after the first two meets one fate, at a random time."""
    count = len(dates)
    returns = market(dates, 11, seed=rng.integers(100))[0]
    is_there = pd.DataFrame(True, dates, returns.columns)
    is_still = ~is_there
    starts = dict(zip(returns, rng.integers(count // 5, count - 3, len(returns.columns)), strict=True))
    halt = {name: slice(start, start + rng.integers(2, count // 6)) for name, start in starts.items()}
    is_there.iloc[: starts["S02"], 2] = False  # a listing
    is_there.iloc[starts["S03"] :, 3] = False  # a delisting
    is_there.iloc[halt["S04"], 4] = False  # a halt in blanks
    is_still.iloc[halt["S05"], 5] = True  # a halt in repeated prices
    is_still.iloc[starts["S06"] :, 6] = True  # padding after a death
    is_still.iloc[: starts["S07"], 7] = True  # padding before a listing
    is_there.iloc[count // 8 : count // 8 + int(0.62 * count), 8] = False  # a ticker that is used again
    is_there.iloc[rng.random(count) < 0.1, 9] = False  # another market's holidays
    table = quotes_of(returns.mask(is_still, 0), seed=rng.integers(100))
    still = long(is_still)["ret"]
    table.loc[still, PRICES] = table.loc[still, ["close"] * 4].to_numpy()
    table.loc[still | ((table["asset"] == "S10") & table["date"].isin(dates[halt["S10"]])), "volume"] = 0
    table.loc[table["asset"] == "S10", ["open", "high", "low"]] = np.nan
    table["mcap"] = table["close"] * 1e6
    table["member"] = rng.random(len(table)) < 0.9
    table["delisted"] = (table["asset"] == "S03") & (table["date"] == dates[starts["S03"] - 1])
    table = table[long(is_there)["ret"]]
    return table.assign(ret=table.groupby("asset")["close"].pct_change()), starts


def pieces(rng, dates, starts, overlaps):
    """Cuts at random, at month-ends, and just after each event."""
    month_ends = np.flatnonzero(np.diff(dates.month))
    after_listing = month_ends[month_ends >= starts["S02"]][:1]
    after_padding = month_ends[month_ends >= starts["S07"]][:1]
    cuts = {*rng.integers(len(dates) // 5, len(dates) - 1, 3), *after_listing, *after_padding, starts["S03"]}
    firsts = [0, *(cut + 1 - rng.choice(overlaps) for cut in sorted(cuts))]
    return [(dates[first], dates[last]) for first, last in zip(firsts, [*sorted(cuts), -1], strict=True)]


def assert_same_store(found, expected):
    pd.testing.assert_frame_equal(found.table, expected.table, check_exact=True)
    for read in (Panel.rows, Panel.fine_rows, Panel.bar_rows)[: 1 if found.finest == "monthly" else 3]:
        ours, theirs = read(found), read(expected)
        np.testing.assert_array_equal(ours.keys(), theirs.keys())
        assert ours.columns.keys() == theirs.columns.keys()
        for name in ours.columns:
            np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    assert found.data_hash == expected.data_hash


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", ["returns", "prices"])
@pytest.mark.parametrize("frequency", DATES)
def test_one_import_or_many_updates(tmp_path, frequency, kind, seed):
    rng = np.random.default_rng([seed, len(frequency), len(kind)])
    table, starts = history(rng, DATES[frequency])
    if kind == "prices":
        table = table.drop(columns="ret")

    def load(rows, **options):
        rows.to_parquet(tmp_path / "rows.parquet")
        return import_data(tmp_path / "rows.parquet", **options)

    for number, span in enumerate(pieces(rng, DATES[frequency], starts, [1, 4] if kind == "prices" else [0, 1, 4])):
        load(table[table["date"].between(*span)], out=tmp_path / "store", append=number > 0)
    assert_same_store(Panel.open(tmp_path / "store"), load(table))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_daily_data_beside_months(tmp_path, save, seed):
    rng = np.random.default_rng(seed)
    table, starts = history(rng, DATES["daily"])
    table = table.drop(columns=["mcap", "member", "delisted"])
    months = Panel.from_frames(table).returns

    def load(first, last, **options):
        ended = months[first - pd.offsets.MonthEnd() : last]
        daily = save(table[table["date"].between(first, last)], "daily.csv")
        return import_data(save(long(ended)) if len(ended) else (), daily=daily, **options)

    spans = pieces(rng, DATES["daily"], starts, [0, 1, 4])
    for number, (first, last) in enumerate(spans):
        load(first, last, out=tmp_path / "store", append=number > 0)
    assert_same_store(Panel.open(tmp_path / "store"), load(spans[0][0], spans[-1][1]))
