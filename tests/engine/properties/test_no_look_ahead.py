"""Changing or cutting anything dated after a day moves no weight, return or score before it."""

import numpy as np
import pandas as pd
import pytest

from tests.engine.properties.histories import RUNS, assert_same, backtest, halted, history, imported

# Each is a Friday. March ends on the Sunday after the second, and the month's label counts from that Friday.
CLOSES = {"2019-02-22": "2019-02-22", "2019-03-29": "2019-03-31"}
STORES = ["daily", "weekly", "monthly"]


def eventful(seed):
    """B is halted by blanks and C by zeros, both across the closes."""
    returns = halted(history(seed).returns, "B", "2019-02-21", "2019-04-17")
    returns.loc["2019-03-28":"2019-04-24", "C"] = 0.0
    return history(seed).changed(returns=returns)


def rewritten(one, name, close, label):
    """One input with other values on every date after the close."""
    table = getattr(one, name).copy()
    is_later = (table.index > close) & (table.index != label)
    other = getattr(history(99), name)[is_later]
    table[is_later] = 1 - table[is_later] if name == "members" else other
    if name == "members":
        table.loc[is_later, list("ABCDEF")] = [0, 1, 1, 1, 1, 1]
        table.loc[is_later, list("GH")] = 1
    if name == "returns":
        table.loc[is_later, "D"] = 0.0
        table.loc[table.index[is_later][1:], "E"] = np.nan
        table[["D", "E"]] = table[["D", "E"]].where(table.index.to_series() < "2019-05", other[["D", "E"]], axis=0)
    return one.changed(**{name: table})


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    options = {"top": 3}
    panels = {store: imported(eventful(0), store, tmp_path_factory.mktemp(store)) for store in STORES}
    return {kind: backtest(panels[kind[0]], kind, **options) for kind in RUNS}, options


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("name", ["returns", "caps", "signal", "cost", "members", "factors"])
def test_later_values_of_each_input_move_nothing(results, name, store, tmp_path):
    expected, options = results
    closes = CLOSES if name in ("returns", "caps") else dict([CLOSES.copy().popitem()])
    for close, label in closes.items():
        panel = imported(rewritten(eventful(0), name, close, label), store, tmp_path)
        for kind in (kind for kind in RUNS if kind[0] == store):
            found = backtest(panel, kind, **options)
            assert_same(found, expected[kind], through=label)
            with pytest.raises(AssertionError):  # the run does read this input
                assert_same(found, expected[kind])


@pytest.mark.parametrize("store", STORES)
def test_files_that_end_sooner_give_the_start_of_the_same_result(results, store, tmp_path):
    expected, options = results
    whole = eventful(0)
    cut = whole.changed(**{name: table[: pd.Timestamp("2019-03-31")] for name, table in vars(whole).items()})
    panel = imported(cut, store, tmp_path)
    for kind in (kind for kind in RUNS if kind[0] == store):
        found = backtest(panel, kind, **options)
        assert found.info["months"][1] == "2019-03"
        assert_same(found, expected[kind], through="2019-03-28")
