"""What a window offers to an estimator that builds on others, and what it keeps from it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Window, estimator, run, synthetic_market, weights
from backtest.core.errors import EstimationError, SettingsError
from backtest.strategies.numerics import moments
from backtest.strategies.past import Bars, GivenPast
from backtest.strategies.plugins import load_files
from backtest.strategies.registry import built_in, collecting
from tests.helpers import estimate
from tests.strategies.windows import market_returns

HEADER = "import numpy as np\nfrom pathlib import Path\nfrom backtest import estimator\n"


@cache
def with_bars():
    return synthetic_market(6, 30, seed=2, churn=0, daily=True, bars=True)


def declared(function, monkeypatch, **declarations):
    """The function as a registered estimator, for this test alone."""
    with collecting() as found:
        estimator(function.__name__, **declarations)(function)
    monkeypatch.setattr("backtest.strategies.plugins.load_files", lambda files: found)
    monkeypatch.setattr("backtest.engine.work.dispatch.check_pure", lambda *given: None)  # it calls copies
    return function.__name__


def held(result, strategy):
    return result.weights.loc[result.weights["strategy"] == strategy, "weight"].to_numpy()


def test_a_replaced_window_shares_nothing():
    window = Window(market_returns(50, 4))
    moments.means(window)
    assert moments.means(replace(window, returns=window.returns + 1)) == pytest.approx(moments.means(window) + 1)


def test_no_plugin_changes_another_strategys_result(market):
    def vandal(window):
        lw = built_in()["lw"].function
        shorter = lw(replace(window, returns=window.returns[-12:])).matrix()
        window.memo["means"] = np.ones(len(shorter))
        window.attributes["mcap"][0] *= 9
        window.returns.setflags(write=True)  # as compiled code may, without asking
        window.returns[:] = 0
        return shorter

    options = {"top": 6, "start": "2007-01", "jobs": 1}
    together = run(market, [vandal, "lw", "vw"], **options)
    for name in ("lw", "vw"):
        assert held(together, name).tolist() == held(run(market, name, **options), name).tolist()


@pytest.mark.parametrize(("frequency", "window", "shorter"), [("monthly", "24m", "22m"), ("daily", "300d", "250d")])
def test_an_earlier_window_knows_nothing_later(monkeypatch, frequency, window, shorter):
    seen = []

    def spy(window):
        seen.append((window, window.earlier("2m" if frequency == "monthly" else "50d")))
        return np.eye(6)

    name = declared(spy, monkeypatch, uses=("bars", "factors"), history="3y")
    run(with_bars(), name, frequency=frequency, window=window, start="1992-06", jobs=1)
    now, before = seen[0]
    kept = round(now.periods(shorter))
    assert np.array_equal(before.returns, now.returns[:kept])
    assert np.array_equal(before.factors, now.factors[:kept])
    days = with_bars().daily
    assert before.date == ("1992-03" if frequency == "monthly" else f"{days.loc[:'1992-05'].index[-51]:%Y-%m-%d}")
    known = days.loc[: before.date].to_numpy(float)
    assert np.array_equal(before.history("daily", "3y"), known)
    assert np.array_equal(before.bars("3y").high, now.bars("3y").high[: len(known)])


def test_an_earlier_window_of_given_arrays():
    daily = market_returns(63, 3)
    past = GivenPast({"daily": daily, "monthly": daily[:3]}, daily_bars=Bars(daily, daily + 1, daily, daily))
    before = Window(daily, frequency="daily", per_year=252, past=past).earlier("22d")
    assert np.array_equal(before.bars().high, daily[:41] + 1)
    assert len(before.history("monthly")) == 1  # the second month was not over
    with pytest.raises(EstimationError, match="longer --window"):
        before.earlier("40d")


@pytest.mark.parametrize("spec", ["lw", "poet:k=2", "lw:window=24", "ff3f", "ewvol-nl:window=18"])
def test_a_forecast_within_a_plugin_is_that_of_the_run(monkeypatch, spec):
    def borrower(window):
        matrix = window.forecast(spec)
        matrix *= 1  # it is the caller's own
        return matrix

    name = declared(borrower, monkeypatch, uses=("factors", "daily"), history="10y")
    result = run(with_bars(), {"borrowed": name, "own": spec}, window=27, jobs=1)
    assert held(result, "borrowed") == pytest.approx(held(result, "own"), abs=1e-10)


def test_a_forecast_that_reads_more_than_is_declared_is_refused():
    with pytest.raises(EstimationError, match=r"Add uses=\('daily',\), history='10y' to its @estimator"):
        run(with_bars(), [lambda window: window.forecast("dcc-nl")], window=27, jobs=1)
    with pytest.raises(EstimationError, match="needs factors"):
        Window(market_returns(50, 4)).forecast("ff3f")


def test_a_bare_window_forecasts_too():
    window = Window(market_returns(50, 4))
    assert np.array_equal(window.forecast("lw"), estimate("lw", window).matrix())
    assert window.forecast("ew").tolist() == [0.25] * 4


def test_a_plugin_builds_on_its_neighbour_and_records_what_it_chose(market, write):
    source = HEADER + (
        "@estimator('inner')\ndef inner(window, ridge=0.0):\n"
        "    window.record(hidden=1)\n    return np.cov(window.returns.T) + ridge * np.eye(5)\n"
        "@estimator('outer')\ndef outer(window):\n"
        "    window.record(month=int(window.date[-2:]), kind='ridge')\n    return window.forecast('inner:ridge=0.1')\n"
    )
    result = run(market, "outer,A=inner:ridge=0.1", top=5, start="2007-06", plugins=[write(source, "two.py")], jobs=1)
    assert held(result, "outer").tolist() == held(result, "A").tolist()
    choices = result.choices[result.choices["strategy"] == "outer"]
    assert choices[["name", "value"]].to_numpy().tolist() == [
        ["month", 5],
        ["kind=ridge", 1],
        ["month", 6],
        ["kind=ridge", 1],
    ]
    with pytest.raises(EstimationError, match="one number or one text"):
        Window(market_returns(5, 2)).record(shares=np.ones(2))


def test_bars_match_the_daily_returns_through_a_screen(monkeypatch):
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2000-01-03", periods=150)
    close = pd.DataFrame(100 * (1 + market_returns(150, 4)).cumprod(axis=0), days, list("ABCD"))
    close["B"] = close["A"]
    bars = {
        "open": close.shift() * (1 + rng.normal(0, 0.002, close.shape)),
        "high": close * (1.1 + rng.uniform(0, 0.01, close.shape)),
        "low": close * (0.9 - rng.uniform(0, 0.01, close.shape)),
        "close": close,
        "volume": 1000 / close,
    }
    seen = {}

    def spy(window):
        seen[window.date] = window.bars(), window.daily
        return np.eye(3)

    panel = Panel.from_frames(close.pct_change().iloc[1:], bars=bars)
    run(panel, declared(spy, monkeypatch, needs="bars"), frequency="daily", window="60d", jobs=1)
    found, daily = seen["2000-05-31"]
    high = (bars["high"] / close - 1).loc[:"2000-05-31"].iloc[-60:]
    assert daily.shape == (60, 3)
    assert found.high == pytest.approx(np.column_stack([high[["A", "B"]].mean(axis=1), high["C"], high["D"]]), rel=1e-5)
    assert found.traded == pytest.approx(np.tile([2000, 1000, 1000], (60, 1)))
    run(panel, declared(spy, monkeypatch, needs="daily"), frequency="daily", window="60d", jobs=1)
    assert seen["2000-05-31"][0] is None


@pytest.mark.parametrize(
    "body",
    [
        "kept['s'] = 0.9 * kept.get('s', 0) + sample\n    return kept['s']",
        "return kept.setdefault('first', sample)",
        "return sample + np.diag(np.random.default_rng().uniform(size=len(sample)))",
    ],
    ids=["running", "first", "unseeded"],
)
@pytest.mark.parametrize("choice", ["own", "mix(own,lw)"])
def test_a_plugin_with_state_is_refused(market, write, body, choice):
    source = (
        f"{HEADER}kept = {{}}\n@estimator('own')\ndef own(window):\n    sample = np.cov(window.returns.T)\n    {body}"
    )
    with pytest.raises(SettingsError, match="own gave two answers"):
        run(market, choice, top=5, plugins=[write(source, "own.py")], jobs=1)


def test_a_plugin_that_only_remembers_is_accepted(market, write):
    source = f"{HEADER}kept = {{}}\n@estimator('own')\ndef own(window):\n"
    source += "    noise = np.diag(np.random.default_rng(window.seed).uniform(size=5))\n"
    source += "    return kept.setdefault(window.date, np.cov(window.returns.T) + noise)"
    assert len(weights(market, "own", top=5, plugins=[write(source, "own.py")])) == 5


@pytest.mark.parametrize("default", ["Path = Path({!r})", "Path = {!r}", "tuple[Path, ...] = (Path({!r}),)"])
def test_a_file_that_a_default_names_is_tracked(market, write, tmp_path, default):
    source = f"{HEADER}@estimator('own')\ndef own(window, table: {default.format(str(tmp_path / 'ridge'))}):\n"
    source += f"    return np.cov(window.returns.T) + float(open({str(tmp_path / 'ridge')!r}).read()) * np.eye(5)"
    options = {"top": 5, "start": "2007-05", "plugins": [write(source, "own.py")], "jobs": 1}
    for ridge in ("0", "1"):
        write(ridge, "ridge")
        saved = run(market, "own", out=tmp_path / "run", overwrite=True, figure=False, **options)
    assert held(saved, "own").tolist() == held(run(market, "own", **options), "own").tolist()


def test_a_function_without_a_module_is_an_estimator():
    scope = {"np": np}
    exec("def own(window): return np.cov(window.returns.T)", scope)
    found = run(with_bars(), [scope["own"], "sample"], window=27, jobs=1).returns
    gross = found.pivot(index="date", columns="strategy", values="gross")
    assert gross["own"].to_numpy() == pytest.approx(gross["sample"].to_numpy())


def test_a_cached_kernel_loads_again(write):
    from numba.core.environment import Environment

    source = f"{HEADER}from numba import njit\n@njit(cache=True)\ndef grown(x):\n    return np.ones(2) + x\n"
    source += "@estimator('own')\ndef own(window):\n    return np.cov(window.returns.T) * grown(1.0)[0]"
    plugin = write(source, "own.py")
    for _ in range(2):
        entry = load_files([plugin])["own"]
        grown = entry.function.__globals__["grown"]
        assert grown(1.0).tolist() == [2, 2]
        for name in [name for name in Environment._memo if "grown" in name]:  # as in a new process
            del Environment._memo[name]
    assert grown.stats.cache_hits


def test_the_record_says_what_each_strategy_read():
    strategies = "lw,A=lw:window=12,B=lw:frequency=daily:window=90d,dcc-nl,idr-dcc-nl,M=mix(lw,lw:window=12)"
    assert run(with_bars(), strategies, window=27, start="1992-06", jobs=1).info["reads"] == {
        "lw": "",
        "A": "a window of 12 months",
        "B": "a window of 90 days",
        "dcc-nl": "daily returns",
        "idr-dcc-nl": "daily returns and bars",
        "M": "the members' past results (they read a window of 12 months)",
    }


def test_equal_and_cap_weights_build_no_window(monkeypatch):
    expected = run(with_bars(), "ew,vw,lw", window=27, jobs=1).weights.query("strategy != 'lw'")
    monkeypatch.delattr("backtest.engine.forecasts.windows.WindowMaker._completed")
    assert run(with_bars(), "ew,vw", window=27, jobs=1).weights["weight"].tolist() == expected["weight"].tolist()
