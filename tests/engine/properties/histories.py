"""One made-up history as raw files of any frequency, and every kind of run on it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from backtest import import_data, run

DAYS = pd.bdate_range("2016-12-30", "2019-06-28")
ASSETS = list("ABCDEFGH")
PERIOD_ENDS = {"weekly": "W-FRI", "monthly": "ME"}

# The store's frequency, and the run's frequency, window and time between trades.
RUNS = [
    ("daily", "daily", "6m", "2w"),
    ("daily", "weekly", "30w", "1m"),
    ("daily", "monthly", "12m", "1m"),
    ("daily", "monthly", "12m", "3w"),
    ("weekly", "weekly", "30w", "1m"),
    ("weekly", "weekly", "30w", "1w"),
    ("monthly", "monthly", "12m", "2m"),
]


@dataclass(frozen=True)
class History:
    """Wide tables by date. `returns` and `factors` are daily, and NaN is a day without a price."""

    returns: pd.DataFrame
    caps: pd.DataFrame
    signal: pd.DataFrame
    cost: pd.DataFrame
    members: pd.DataFrame
    factors: pd.DataFrame

    def changed(self, **tables):
        return replace(self, **tables)


@cache
def history(seed):
    """Attributes change on any day of the week, and members on any trading day."""
    rng = np.random.default_rng(seed)

    def table(values, dates, columns=ASSETS):
        return pd.DataFrame(values((len(dates), len(columns))), pd.DatetimeIndex(dates, name="date"), columns)

    factors = table(lambda shape: rng.normal(0, 0.006, shape), DAYS[1:], ["Mkt-RF", "SMB", "HML", "RF"])
    factors["RF"] = rng.uniform(4e-5, 8e-5, len(factors))
    returns = table(lambda shape: rng.normal(0, 0.01, shape), DAYS[1:]).add(factors["Mkt-RF"], axis=0)
    every_day = pd.date_range(DAYS[0], "2019-06-30")
    members = table(np.ones, DAYS)
    for asset in ASSETS[-2:]:
        members[asset] = (rng.random(len(DAYS)) < 0.03).cumsum() % 2
    return History(
        returns=returns,
        caps=table(
            lambda shape: 1e9 * rng.uniform(1, 1.3, shape), pd.date_range("2016-12-31", "2019-06-30", freq="ME")
        ),
        signal=table(lambda shape: rng.normal(0, 0.01, shape), every_day),
        cost=table(lambda shape: rng.uniform(5, 60, shape), every_day),
        members=members,
        factors=factors,
    )


def halted(returns, asset, first, last, loss=-0.3):
    """Without prices from `first` to `last`, and then a loss."""
    returns = returns.copy()
    returns.loc[first:last, asset] = np.nan
    returns.loc[returns.index[returns.index > last][:1], asset] = loss
    return returns


def at_frequency(returns, frequency):
    if frequency == "daily":
        return returns
    return (1 + returns).resample(PERIOD_ENDS[frequency]).prod(min_count=1) - 1


def prices_of(returns, frequency):
    """With the price that the first return starts from."""
    coarse = at_frequency(returns, frequency)
    start = pd.Timestamp("2016-12-31" if frequency == "monthly" else "2016-12-30")
    prices = 100 * (1 + coarse).cumprod()
    return pd.concat([pd.DataFrame(100.0, [start], coarse.columns), prices]).rename_axis("date")


def side_files(one, frequency, folder):
    """The options that import every input but the returns."""
    one.caps.to_csv(folder / "caps.csv")
    attributes = pd.concat({"signal": one.signal.stack(), "cost": one.cost.stack()}, axis=1)
    attributes.rename_axis(["date", "asset"]).to_csv(folder / "attributes.csv", float_format="%.6g")
    one.members.astype(int).to_csv(folder / "members.csv")
    one.factors.to_csv(folder / "factors.csv")
    return {name: folder / f"{name}.csv" for name in ("caps", "attributes", "members", "factors")}


def imported(one, frequency, folder):
    at_frequency(one.returns, frequency).to_csv(folder / "returns.csv")
    return import_data(folder / "returns.csv", kind="returns", keep_jumps=True, **side_files(one, frequency, folder))


def backtest(panel, kind, **options):
    """A run that reads every input."""
    _, frequency, window, rebalance = kind
    reads_everything = {"top": 4, "objective": "mean-variance", "signal": "signal", "cost_attribute": "cost"}
    timing = {"frequency": frequency, "window": window, "rebalance": rebalance, "start": "2018-10"}
    return run(panel, "vw,ff3f", score=True, long_only=True, jobs=1, **reads_everything | timing | options)


def assert_same(first, second, through=None, tolerance=0.0):
    """Weights, returns and scores, on the dates up to `through`."""
    for name in ("weights", "returns"):
        tables = [getattr(result, name) for result in (first, second)]
        if through is not None:
            tables = [table[table["date"] <= through].reset_index(drop=True) for table in tables]
        assert len(tables[0])
        pd.testing.assert_frame_equal(*tables, check_exact=not tolerance, rtol=tolerance, atol=tolerance)
