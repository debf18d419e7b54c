"""Small made-up markets, and ways to read a panel back."""

from pathlib import Path

import numpy as np
import pandas as pd

CASES = Path(__file__).parent / "cases"
MONTHS = pd.date_range("2000-01-31", periods=60, freq="ME", name="date")
DAYS = pd.bdate_range("2014-01-01", "2015-06-30", name="date")


def market(dates=MONTHS, assets=6, seed=0):
    """Returns, and factors with the market that they follow."""
    rng, scale = np.random.default_rng(seed), np.sqrt((dates[-1] - dates[0]).days / len(dates) / 30)
    common = rng.normal(0, 0.04 * scale, len(dates))
    noise = rng.normal(0, 0.03 * scale, (len(dates), assets))
    returns = pd.DataFrame(common[:, None] + noise, dates, [f"S{at:02d}" for at in range(assets)])
    factors = pd.DataFrame({"Mkt-RF": common, "SMB": noise[::-1, 0], "RF": 0.00213 * scale**2}, dates)
    return returns, factors


def prices_of(returns):
    return 50 * (1 + returns).cumprod()


def by_month(fine):
    return (1 + fine).resample("ME").prod(min_count=1) - 1


def long(wide, name="ret"):
    return wide.rename_axis(index="date", columns="asset").stack().rename(name).dropna().reset_index()


def fine_table(panel, column="ret"):
    rows = panel.fine_rows()
    dates = pd.DatetimeIndex(rows.time.astype("datetime64[D]")).as_unit("us")
    return pd.Series(rows[column], [dates, rows.names[rows.asset]]).unstack()


def same(found, expected, atol=1e-9):
    assert list(found.columns) == list(expected.columns)
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol)


def notes(panel):
    return "\n".join([*panel.provenance.notes, *panel.provenance.caveats])


def quotes_of(returns, seed=0):
    """A long table of adjusted open, high, low, close and volume, whose closes have these returns."""
    rng = np.random.default_rng(seed)
    table = long(prices_of(returns), "close")
    size = returns.std(axis=None) / 2
    table["open"] = table["close"] / (1 + long(returns)["ret"] / 2) * np.exp(size * rng.standard_normal(len(table)))
    table["high"] = table[["open", "close"]].max(axis=1) * (1 + size * rng.random(len(table)))
    table["low"] = table[["open", "close"]].min(axis=1) / (1 + size * rng.random(len(table)))
    table["volume"] = rng.lognormal(12, 0.3, len(table)).round()
    return table


def wide(table, name):
    return table.pivot(index="date", columns="asset", values=name)
