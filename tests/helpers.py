import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Window, synthetic_market
from backtest.strategies.forecast import forecast
from backtest.strategies.naming import choose_strategies

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "data" / "samples"
ORACLES = ROOT / "tests" / "oracles"
REAL = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "backtest"]

needs_real_data = pytest.mark.skipif(not REAL.is_dir(), reason="the real data is not distributed")


@cache
def oracle_window(assets):
    returns, factors = (
        np.loadtxt(ORACLES / f"{name}_p{assets}.csv", delimiter=",", skiprows=1) for name in ("returns", "factors")
    )
    return Window(returns, factors)


def oracle(assets, name):
    return np.load(ORACLES / f"p{assets}" / f"{name}.npy")


def estimate(spec, window):
    return forecast(choose_strategies(spec, {})[0], window)


def distance(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def by_month(columns, start="2000-01"):
    table = pd.DataFrame(columns, dtype=float)
    return table.set_axis(pd.date_range(start, periods=len(table), freq="ME"))


def market_frames(assets=12, months=46, seed=1):
    """Wide tables of a balanced synthetic market, to change and pass to `panel_of`."""
    panel = synthetic_market(assets, months, seed=seed, churn=0, daily=True)
    rows = panel.fine_rows()
    days = pd.DatetimeIndex(np.unique(rows.time).astype("datetime64[D]"))
    daily = pd.DataFrame(rows["ret"].reshape(assets, -1).T.astype(float), days, panel.returns.columns)
    caps = panel.table.pivot(index="date", columns="asset", values="mcap")
    return {"daily": daily, "mcap": caps, "factors": panel.factors.copy(), "fine_factors": panel.fine_factors.copy()}


def panel_of(frames, with_bars=False):
    factors = [frames["factors"], frames["fine_factors"]]
    bars = bars_of(frames["daily"]) if with_bars else None
    return Panel.from_frames(frames["daily"], mcap=frames["mcap"], factors=factors, bars=bars)


def bars_of(daily):
    """Bars that each depend on their own day's return alone, on a scale where every close is 100."""
    close = 100 + 0 * daily
    opening = close / (1 + 0.7 * daily)
    wick = 0.002 + 0.3 * daily.abs()
    high, low = np.maximum(opening, close) * (1 + wick), np.minimum(opening, close) / (1 + wick)
    return {"open": opening, "high": high, "low": low, "close": close, "volume": 1e6 * wick}


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
