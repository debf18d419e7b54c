"""Bars and volume tell a split in a raw close from a crash, where the closes alone cannot."""

import numpy as np
import pandas as pd
import pytest

from backtest import import_data
from backtest.core.errors import DataError
from tests.data.made_up import quotes_of

PRICES = ["open", "high", "low", "close"]


def halved(sd, at=100, periods=130, step="B"):
    """One stock whose returns swing by `sd`, and whose price halves overnight while as much money is traded."""
    dates = pd.date_range("2014-01-01", periods=periods, freq=step, name="date")
    returns = pd.DataFrame({"A": sd * (-1.0) ** np.arange(periods)}, dates)
    returns.iloc[at] = 0.005
    table = quotes_of(returns)
    table[["high", "low"]] *= [1 + sd / 5, 1 - sd / 5]
    table.loc[at:, PRICES] /= 2
    table["volume"] = (1e7 / table["close"]).round()
    return table


def is_refused(save, table):
    try:
        import_data(save(table))
    except DataError as error:
        assert "unadjusted split: A" in str(error)
        return True
    return False


@pytest.mark.parametrize("lacking", [[], ["open"], ["volume"], ["open", "high", "low"]])
def test_a_split_in_a_lively_stock_needs_bars_to_be_seen(save, lacking):
    table = halved(0.03)
    assert not is_refused(save, table[["date", "asset", "close"]])
    assert is_refused(save, table.drop(columns=lacking))


def test_a_split_on_the_last_day_is_seen(save):
    assert is_refused(save, halved(0.03, at=128))


@pytest.mark.parametrize("sign", ["volume soars", "it falls in the session", "a wide range", "no ratio", "a halt"])
def test_a_crash_is_no_split(save, sign):
    table = halved(0.03)
    if sign == "volume soars":
        table.loc[100, "volume"] *= 8
    if sign == "it falls in the session":
        table.loc[100, ["open", "high"]] = table.loc[99, "close"] * 0.98
    if sign == "a wide range":
        table.loc[100, "low"] *= 0.8
    if sign == "no ratio":
        table.loc[100:, PRICES] *= 0.82
    if sign == "a halt":
        table = table.drop(range(88, 100))
    assert not is_refused(save, table)


def test_bars_clear_a_crash_that_the_closes_take_for_a_split(save):
    table = halved(0.01)
    table.loc[100, ["volume", "high"]] *= [30, 1.2]
    assert is_refused(save, table[["date", "asset", "close"]])
    assert not is_refused(save, table)


def test_an_adjusted_close_has_no_split_to_find(save):
    table = halved(0.03)
    assert not is_refused(save, table.assign(**{"Adj Close": table["close"]}))


@pytest.mark.parametrize(("step", "sd"), [("W-FRI", 0.06), ("ME", 0.09)])
def test_a_split_within_a_week_or_a_month(save, step, sd):
    table = halved(sd, at=30, periods=50, step=step)
    table.loc[30, ["open", "high", "volume"]] *= [2, 2, 0.75]
    assert not is_refused(save, table[["date", "asset", "close"]])
    assert is_refused(save, table)
    table.loc[30, "volume"] *= 3
    assert not is_refused(save, table)
