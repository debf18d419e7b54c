"""Active weights and tracking error are against the whole of a given benchmark, whatever part of it can be held."""

import re

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, risk, run, weights
from backtest.core.errors import DataError, SettingsError
from backtest.engine.forecasts.signals import facts_of
from backtest.engine.prepare.preparation import prepare
from backtest.engine.settings import Settings
from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.benchmark import OutsideRisk
from backtest.strategies.screens.screen import Screen

NAMES = pd.Index(list("ABCDEFGHIJ"), name="asset")
INSIDE = list(NAMES[:-2])
INDEX = pd.Series([0.2, 0.15, 0.1, 0.1, 0.1, 0.1, 0.07, 0.06, 0.07, 0.05], NAMES, name="weight")
SECTORS = pd.Series(list("xxxyyyzzzz"), NAMES, name="sector")
OPTIONS = {"window": 60, "jobs": 1}


def returns():
    rng = np.random.default_rng(0)
    market = rng.normal(0, 0.04, (64, 1)) * np.linspace(0.5, 1.8, 10)
    of_sector = rng.normal(0, 0.03, (64, 1)) * (SECTORS == "z").to_numpy()
    dates = pd.date_range("2010-01-31", periods=64, freq="ME")
    return pd.DataFrame(market + of_sector + rng.normal(0, 0.04, (64, 10)), dates, NAMES)


def panel(table=None, sectors=SECTORS):
    attributes = sectors.to_frame().assign(value=np.arange(10.0))
    return Panel.from_frames(returns() if table is None else table, attributes=attributes)


def held(data=None, index=INDEX, **options):
    table = weights(data or panel(), "sample", benchmark=index.reset_index(), **OPTIONS, **options)
    return table.set_index("asset")["weight"].reindex(NAMES, fill_value=0.0), table.attrs["tracking_error"]


def active(on, name, bound):
    return pd.DataFrame({"on": [f"active {on}"], "name": name, "min": -bound, "max": bound})


def sample_error(portfolio, index):
    return (returns().tail(60) @ (portfolio - index)).std() * 12**0.5


@pytest.mark.parametrize("cap", [None, 0.06])
def test_tracking_error_covers_the_members_outside_the_universe(cap):
    portfolio, error = held(assets=INSIDE, max_tracking_error=cap)
    assert error == pytest.approx(sample_error(portfolio, INDEX), rel=1e-3)
    assert error == pytest.approx(cap or error)


def test_a_benchmarks_cash_is_not_invested():
    with_cash = pd.concat([0.7 * INDEX, pd.Series({"cash": 0.3})]).rename_axis("asset").rename("weight")
    portfolio, error = held(index=with_cash, max_tracking_error=0.04)
    assert (error, sample_error(portfolio, 0.7 * INDEX)) == pytest.approx((0.04, 0.04))


def test_young_members_are_covered_as_risk_covers_them():
    young = returns()
    young.iloc[:-12, -2] = np.nan
    young.iloc[:-1, -1] = np.nan
    portfolio, error = held(panel(young), max_tracking_error=0.025, limits=active("beta", "", 0.5))
    found = risk(panel(young), "sample", holdings=portfolio, benchmark=INDEX, **OPTIONS)
    assert error == pytest.approx(0.025)
    assert found.attrs["tracking_error"] == pytest.approx(0.025, rel=0.03)
    with pytest.raises(SettingsError, match="cannot be held leave a tracking error of at least"):
        held(panel(young), max_tracking_error=0.002)


def test_a_member_that_is_almost_old_enough_refuses_no_cap():
    young = returns()
    young.iloc[:6, -2:] = np.nan
    portfolio, error = held(panel(young), max_tracking_error=0.025)
    assert (error, sample_error(portfolio, INDEX)) == pytest.approx((0.025, 0.025), rel=0.02)


def test_members_that_have_stopped_trading_leave_their_weight_to_the_rest():
    ended = returns()
    ended.iloc[-5:, -1] = np.nan
    portfolio, _ = held(panel(ended), objective="tracking-error")
    assert portfolio[:-1].to_numpy() == pytest.approx(INDEX[:-1] / 0.95)
    with pytest.raises(DataError, match="no member of --benchmark is trading"):
        held(panel(ended), index=INDEX[-1:] / 0.05, limits=active("sector", "*", 0.5))


def test_a_hidden_member_is_followed_by_its_beta_and_leaves_its_own_variance():
    fit = OutsideRisk(0.0, 0.0, np.zeros(3), betas=np.array([1, 1, 2]), variances=np.full(3, 0.09), left_out_sd=0.0)
    screen = Screen(np.array([0, 1]), np.array([0, 1, -1]), np.ones(2, int))
    replica = fit.replica(np.array([0.6, 0.3, 0.1]), screen, Dense(np.eye(2)), 12)
    assert (*replica.weights, replica.floor) == pytest.approx((0.7, 0.4, 0, 0.03**2))


def test_a_cap_that_the_members_outside_would_decide_is_refused_with_ways_that_work(caplog):
    caplog.set_level("INFO", "backtest")
    with pytest.raises(SettingsError, match="too risky") as refusal:
        held(assets=INSIDE, max_tracking_error=0.02)
    looser = re.search(r"--max-tracking-error ([\d.]+)%", str(refusal.value))[1]
    assert held(assets=INSIDE, max_tracking_error=f"{looser}%")[1] == pytest.approx(float(looser) / 100)
    barred = pd.DataFrame({"on": "asset", "name": ["I", "J"], "min": 0, "max": 0})
    assert sample_error(held(limits=barred, max_tracking_error=0.02)[0], INDEX) == pytest.approx(0.02)
    assert np.isnan(held(assets=INSIDE, objective="tracking-error")[1])
    assert "use `risk`" in caplog.text


def test_active_bounds_are_against_the_whole_benchmark():
    portfolio, _ = held(assets=INSIDE, limits=active("sector", "*", 0.01))
    assert (portfolio - INDEX).groupby(SECTORS).sum().abs().max() == pytest.approx(0.01)
    portfolio, _ = held(assets=INSIDE, limits=active("value", "", 0))
    assert (portfolio - INDEX) @ np.arange(10) == pytest.approx(0, abs=1e-9)
    result = run(
        panel(), "lw", benchmark=INDEX.reset_index(), assets=INSIDE, limits=active("sector", "z", 0), **OPTIONS
    )
    in_sector = result.weights.query("strategy == 'lw' and asset in ['G', 'H']").groupby("date")["weight"].sum()
    assert in_sector.to_numpy() == pytest.approx(0.25)


def test_a_group_that_cannot_be_held_or_told_is_refused():
    with pytest.raises(SettingsError, match=r"no sector 'z' to hold, which is 25\.0% of the benchmark"):
        held(assets=INSIDE[:-2], limits=active("sector", "*", 0.2))
    with pytest.raises(DataError, match=r"no sector: J\. They are in --benchmark"):
        held(panel(sectors=SECTORS.mask(NAMES == "J")), assets=INSIDE, limits=active("sector", "*", 0.2))


@pytest.mark.parametrize("rule", [{"max_tracking_error": 0.08}, {"limits": active("sector", "*", 0.1)}])
def test_saved_work_depends_on_the_members_outside(rule):
    def content(data):
        settings = Settings.among({"window": 60, "assets": INSIDE, "benchmark": INDEX.reset_index(), **rule})
        job = prepare(data, "lw", (), settings).job
        return facts_of(job, job.universe.formations[0], None).content()

    changed = panel(returns().assign(J=lambda table: table["J"] / 2), SECTORS.mask(NAMES == "J", "x"))
    assert content(panel()) == content(panel()) != content(changed)


def test_the_members_outside_are_never_more_than_perfectly_hedged():
    fit = OutsideRisk(0.0, 0.0012, np.array([0.024, 0]), betas=np.ones(2), variances=np.ones(2), left_out_sd=0.0)
    replica = fit.replica(np.zeros(2), Screen.everything(2), Dense(np.eye(2) / 100), 12)
    assert (*replica.weights, replica.floor) == pytest.approx((0.1, 0, 0))
