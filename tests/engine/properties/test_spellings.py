"""One history gives one result, however its files spell it."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from backtest import import_data, run
from tests.engine.properties.histories import (
    ASSETS,
    RUNS,
    assert_same,
    at_frequency,
    halted,
    history,
    prices_of,
)

ROUNDING = 2e-5  # days and weeks are stored in single precision
STORES = ["daily", "weekly", "monthly"]


def with_halts(seed):
    """A long halt, a short one, and an asset that stops for good."""
    rng = np.random.default_rng(seed)
    starts = pd.bdate_range("2018-10-08", "2018-11-30")[rng.integers(40, size=2)]
    returns = halted(history(seed).returns, "A", starts[0], starts[0] + pd.Timedelta(days=130))
    returns = halted(returns, "B", starts[1], starts[1] + pd.offsets.BDay(rng.integers(3, 12)), loss=-0.1)
    returns.loc["2019-03-12":, "C"] = np.nan
    return returns


def load(table, folder, kind, **options):
    table.to_csv(folder / "data.csv")
    return import_data(folder / "data.csv", kind=kind, keep_jumps=True, **options)


def results(panel, store, **options):
    return [
        run(panel, "ew,lw", frequency=frequency, window=window, rebalance=rebalance, start="2018-10", jobs=1, **options)
        for own, frequency, window, rebalance in RUNS
        if own == store
    ]


def assert_all_same(first, second):
    for one, other in zip(first, second, strict=True):
        assert_same(one, other, tolerance=ROUNDING)


@pytest.mark.parametrize("store", STORES)
def test_prices_or_returns(store, tmp_path):
    returns = with_halts(1)
    from_returns = results(load(at_frequency(returns, store), tmp_path, "returns"), store)
    assert_all_same(from_returns, results(load(prices_of(returns, store), tmp_path, "prices"), store))


@pytest.mark.parametrize("seed", range(2))
def test_blanks_repeated_prices_zero_returns_or_zero_volume_in_a_halt(seed, tmp_path):
    returns = with_halts(seed)
    prices = prices_of(returns, "daily")
    expected = results(load(prices, tmp_path, "prices"), "daily")
    assert_all_same(expected, results(load(prices.ffill(), tmp_path, "prices"), "daily"))
    assert_all_same(expected, results(load(returns.fillna(0), tmp_path, "returns"), "daily"))
    quotes = pd.concat({"close": prices.ffill().stack(), "volume": 1000 * prices.notna().stack()}, axis=1)
    assert_all_same(expected, results(load(quotes.rename_axis(["date", "ticker"]), tmp_path, "prices"), "daily"))


@pytest.mark.parametrize("store", ["weekly", "monthly"])
def test_the_loss_after_a_halt_is_paid_however_a_coarser_file_spells_it(store, tmp_path):
    """One repeated week or month may be chance, so the halt is seen up to two periods later than a blank one."""
    prices = prices_of(halted(history(2).returns, "A", "2018-10-10", "2019-04-17", loss=-0.45), store)
    calm = results(load(prices_of(history(2).returns, store), tmp_path, "prices"), store)
    blank, repeated = (results(load(table, tmp_path, "prices"), store) for table in (prices, prices.ffill()))
    for own in zip(calm, blank, repeated, strict=True):
        wealth = [(1 + one.returns.set_index("strategy")["gross"]["ew"]).prod() for one in own]
        assert wealth[2] == pytest.approx(wealth[1], rel=0.01)
        assert wealth[1] < 0.97 * wealth[0]


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("fill", ["blanks", "repeats"])
def test_one_import_or_many_updates(store, fill, tmp_path):
    prices = prices_of(with_halts(3), store)
    prices = prices.ffill() if fill == "repeats" else prices
    expected = results(load(prices, tmp_path, "prices"), store)
    ends = [prices[:end].index[-1] for end in ("2018-09-30", "2018-12-31", "2019-01-31", "2019-04-30", "2019-06-30")]
    panel = load(prices[: ends[0]], tmp_path, "prices", out=tmp_path / "store")
    for first, last in pairwise(ends):
        panel = load(prices[first:last], tmp_path, "prices", out=tmp_path / "store", append=True)
    assert_all_same(expected, results(panel, store))


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("choice", [{"assets": ASSETS}, {"top": 5}])
def test_with_or_without_assets_that_are_never_held(store, choice, tmp_path):
    """They are more than the others, older, smaller, and trade on every day of the year."""
    returns = with_halts(4).drop(pd.to_datetime(["2018-07-04", "2018-12-25", "2019-05-31"]))
    every_day = pd.date_range("2016-01-01", "2019-06-30", name="date")
    others = pd.DataFrame(np.random.default_rng(0).normal(0, 0.03, (len(every_day), 12)), every_day).add_prefix("X")
    others = at_frequency(others, store)[:"2019-06-30"]
    caps = history(4).caps

    def result(table):
        caps.reindex(columns=table.columns, fill_value=1e7).to_csv(tmp_path / "caps.csv")
        return results(load(table, tmp_path, "returns", caps=tmp_path / "caps.csv"), store, **choice)

    alone = at_frequency(returns, store)
    assert_all_same(result(alone), result(pd.concat([alone, others], axis=1, sort=True)))
