"""`learned` as users meet it: which weights a date gets, and what it makes of awkward histories."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from backtest import Window, run, synthetic_market
from backtest.core.errors import EstimationError, SettingsError
from backtest.core.time.months import day_name
from backtest.core.time.spans import Span
from backtest.strategies.learned import weights
from backtest.strategies.learned.designs import DESIGNS
from backtest.strategies.numerics.kernels.threads import one_torch_thread
from backtest.strategies.past import GivenPast
from tests.helpers import distance, estimate
from tests.strategies.screens.test_takeovers import weight_of_first, with_bid
from tests.strategies.windows import DAYS, correlation, market_returns, summed, window_of

LATE = "2025-06"
SHIPPED = sorted(weights.SHIPPED.glob("*.npz"))
EACH_STORE = pytest.mark.parametrize("frequency", DESIGNS)


def learned(daily, frequency="daily", stored=(), date=LATE, **fields):
    return estimate("learned", window_of(daily, frequency, stored=stored, date=date, **fields))


def test_large_windows_run_on_threads_with_the_same_weights(monkeypatch):
    monkeypatch.delattr("backtest.execution.pool.execute_on_processes")
    market = synthetic_market(170, 66, start="2010-01", daily=True, churn=0)
    two, one = (run(market, "learned", frequency="daily", jobs=jobs).weights for jobs in (2, 1))
    assert two.equals(one)


def test_overlapping_forecasts_leave_torch_its_own_threads(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second, ThreadPoolExecutor(1) as later:
        contexts = {first: one_torch_thread(), second: one_torch_thread()}
        for thread, context in contexts.items():
            thread.submit(context.__enter__).result()
        for thread, context in contexts.items():
            assert thread.submit(torch.get_num_threads).result() == 1
            thread.submit(context.__exit__, None, None, None).result()
        assert later.submit(torch.get_num_threads).result() == 3


def test_shipped_files_come_at_least_every_five_years_and_are_named_by_their_cut_offs():
    files = [weights.load(path) for path in SHIPPED]
    assert [weights.shipped_name(one.cut_off) for one in files] == [path.name for path in SHIPPED]
    assert all(set(one.arrays) == set(DESIGNS) for one in files)
    years = [int(day_name(one.cut_off)[:4]) for one in files]
    assert years[0] < 1990 and years[-1] >= 2024 and np.diff(years).max() <= 5


@pytest.mark.parametrize(
    ("date", "name"),
    [
        ("", "untrained"),
        ("1989-11", "untrained"),
        ("1989-12-28", "untrained"),
        ("1989-12-29", "markets-1989-12-29.npz"),
        ("2009-12-30", "markets-2004-12-31.npz"),
        ("2009-12", "markets-2009-12-31.npz"),
        ("2040-01", SHIPPED[-1].name),
    ],
)
def test_a_date_gets_the_latest_weights_from_before_it(date, name):
    assert learned(market_returns(300, 4), date=date).model == name


def test_no_later_file_is_touched_and_the_run_records_the_rest(tmp_path, monkeypatch):
    panel = synthetic_market(8, 64, seed=1, churn=0)
    expected = run(panel, "learned", window=57, jobs=1).weights
    monkeypatch.setattr(weights, "SHIPPED", shutil.copytree(weights.SHIPPED, tmp_path / "shipped"))
    for path in SHIPPED[2:]:
        (weights.SHIPPED / path.name).write_bytes(b"the future")
    assert run(panel, "learned", window=57, jobs=1, out=tmp_path / "run", figure=False).weights.equals(expected)
    assert json.loads((tmp_path / "run/run.json").read_text())["models"]["learned"] == [p.name for p in SHIPPED[:2]]
    with pytest.raises(EstimationError, match="is not a model"):
        learned(market_returns(300, 4), date="2000-01")


def test_a_given_model_refuses_earlier_dates_and_unknown_ones():
    daily, spec = market_returns(300, 4), f"learned:model={weights.SHIPPED / 'markets-2009-12-31.npz'}"
    given = estimate(spec, window_of(daily, "daily", date=LATE))
    assert np.array_equal(given.matrix(), learned(daily, date="2009-12-31").matrix())
    assert not np.allclose(given.matrix(), learned(daily).matrix(), rtol=1e-3, atol=0)
    with pytest.raises(EstimationError, match="trained on data up to 2009-12-31"):
        estimate(spec, window_of(daily, "daily", date="2009-12-30"))
    with pytest.raises(EstimationError, match="no dates"):
        estimate(spec, window_of(daily, "daily"))


@pytest.mark.parametrize(
    "change",
    [
        {"daily.readout": np.array([{}], object)},
        {"daily.readout": np.zeros((2, 2))},
        {"format": 99},
        {"cut_off": "soon"},
        {"cut_off": "NaT"},
    ],
    ids=["pickle", "shape", "format", "date", "no date"],
)
def test_other_files_are_refused(tmp_path, change):
    np.savez(tmp_path / "odd.npz", **dict(np.load(SHIPPED[0])) | change)
    with pytest.raises((SettingsError, EstimationError), match="backtest train"):
        estimate(f"learned:model={tmp_path / 'odd.npz'}", window_of(market_returns(300, 4), "daily", date=LATE))


@EACH_STORE
@pytest.mark.parametrize("date", ["", LATE])
def test_it_finds_a_known_covariance(frequency, date):
    daily = market_returns(2520, 30) * np.linspace(0.6, 1.6, 30)
    found = learned(daily, frequency, date=date).matrix() / DAYS[frequency]
    assert 0.5 < np.median(found.diagonal() / daily.var(axis=0)) < 2
    assert correlation(found).mean() == pytest.approx(correlation(np.cov(daily.T)).mean(), abs=0.15)
    direction = np.linalg.solve(found, np.ones(30))
    assert (daily @ direction / direction.sum()).std() < 0.8 * daily.mean(axis=1).std()


def test_it_reads_ten_years_of_the_finest_returns_whatever_the_window():
    daily = market_returns(2700, 6)
    by_day = learned(daily, span="60d")
    assert np.array_equal(by_day.matrix(), learned(daily[-2520:]).matrix())
    assert not np.array_equal(by_day.matrix(), learned(daily[-2400:]).matrix())
    by_month = learned(daily, "monthly", stored=["daily"], span="24m")
    solved = by_day.solve(np.ones(6)), by_month.solve(np.ones(6))
    assert solved[0] / solved[0].sum() == pytest.approx(solved[1] / solved[1].sum(), abs=1e-6)
    assert 10 < by_month.matrix().trace() / by_day.matrix().trace() < 30


def test_an_asset_without_daily_returns_calls_for_the_monthly_model():
    daily = market_returns(1260, 6)
    monthly, partial = summed(daily, "monthly"), daily.copy()
    partial[:, 0] = np.nan
    window = Window(monthly, date=LATE, past=GivenPast({"daily": partial, "monthly": monthly}))
    assert np.array_equal(estimate("learned", window).matrix(), learned(daily, "monthly").matrix())


def test_the_monthly_model_leaves_a_share_of_the_portfolio_to_nonlinear_shrinkage(monkeypatch):
    window = window_of(market_returns(2520, 12), "monthly", stored=(), date=LATE)

    def held(spec):
        direction = estimate(spec, window).solve(np.ones(12))
        return direction / direction.sum()

    blended = held("learned")
    monkeypatch.setitem(DESIGNS, "monthly", replace(DESIGNS["monthly"], anchor_share=0))
    assert blended == pytest.approx(0.6 * held("learned") + 0.4 * held("sf-nl-lw"))


@EACH_STORE
def test_order_and_units_do_not_matter(frequency):
    daily, order = market_returns(1260, 12) / 100, np.random.default_rng(0).permutation(12)
    expected = learned(daily, frequency).matrix()
    assert distance(learned(daily[:, order], frequency).matrix(), expected[np.ix_(order, order)]) < 1e-3
    assert distance(learned(daily / 1e4, frequency).matrix() * 1e8, expected) < 0.01


@pytest.mark.parametrize("days", [5, 60, 250])
def test_a_young_stock_keeps_its_volatility_and_is_no_hedge(days):
    daily = market_returns(1260, 30)
    daily[:, 0] *= 2
    grown = learned(daily).matrix()
    daily[:-days, 0] = np.nan
    young = learned(daily).matrix()
    assert 0.7 < (young[0, 0] / grown[0, 0]) ** 0.5 < 1.5
    assert correlation(young)[0, 1:].mean() > 0.6 * correlation(grown)[0, 1:].mean()


def test_a_stock_that_starts_calmly_does_not_draw_the_portfolio():
    daily = market_returns(1260, 30)
    daily[:, 0] = np.nan
    daily[-3:, 0] = 0.001, -0.002, 0.0
    assert weight_of_first("learned", window_of(daily, "daily", date=LATE)) < 0.25


@pytest.mark.parametrize("date", ["", "2012-06", LATE])
@pytest.mark.parametrize(("months", "depth", "jump"), [(1, 0.02, 0), (2, 0.2, 0.3), (6, 0.05, 0), (12, 0.2, 0.3)])
def test_a_takeover_target_does_not_draw_the_portfolio(months, depth, jump, date):
    assert abs(weight_of_first("learned", window_of(with_bid(months, depth, jump), "daily", date=date))) < 0.25


@pytest.mark.parametrize("frequency", ["weekly", "monthly"])
def test_nor_without_daily_returns(frequency):
    window = window_of(with_bid(12, 0.05, jump=0, days=2520), frequency, stored=(), date=LATE)
    assert abs(weight_of_first("learned", window)) < 0.25


def test_earnings_that_are_due_in_the_holding_period_raise_the_forecast():
    daily = market_returns(1260, 20)
    reports = np.random.default_rng(1).choice([-0.07, 0.07], 20)
    daily[10::63, 0] += reports  # next in 11 days
    daily[35::63, 1] += reports
    month, quarter = (learned(daily, holding=Span(months, "m")).matrix().diagonal() for months in (1, 3))
    assert month[0] / quarter[0] > 1.05 * month[1] / quarter[1]


@EACH_STORE
@pytest.mark.parametrize("periods", [2, 3, 30])
def test_a_few_periods_and_a_total_loss_still_give_a_covariance(frequency, periods):
    daily = market_returns(periods * DAYS[frequency], 40)
    daily[-1, 0] = -1
    assert np.linalg.eigvalsh(learned(daily, frequency).matrix()).min() > 0
