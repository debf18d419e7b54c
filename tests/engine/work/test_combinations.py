"""best, mix and auto in a backtest, against the manual's formulas worked by hand."""

from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

from backtest import Panel, run, synthetic_market, weights
from backtest.core.errors import SettingsError, StrategyFailedWarning
from backtest.engine.forecasts import forecasts
from backtest.engine.work.track_record import _without_gaps
from backtest.execution import workers
from backtest.sklearn import CovarianceEstimator
from backtest.strategies.estimators.combined.shares import mix
from tests.helpers import market_frames, panel_of
from tests.strategies.windows import market_returns

MEMBERS = ["lw", "sample", "poet:k=1", "lw:window=12"]
LISTED = ",".join(MEMBERS)
FLAKY = """
import numpy as np
from backtest import estimator

@estimator("flaky")
def flaky(window, month="03"):
    if window.date.endswith(month):
        raise ValueError("not this month")
    return np.cov(window.returns.T)
"""


@cache
def panel():
    return synthetic_market(8, 70, seed=5, churn=0, start="2000-01")


def backtest(strategies, data=None, **options):
    return run(panel() if data is None else data, strategies, **{"window": 24, "jobs": 1} | options)


def wide(table, strategy, columns, values):
    return table[table["strategy"] == strategy].pivot(index="date", columns=columns, values=values)


def held(result, strategy):
    return wide(result.weights, strategy, "asset", "weight").fillna(0)


def shares(result, strategy):
    return wide(result.choices, strategy, "name", "value")


@cache
def together():
    return backtest(f"{LISTED},B=best({LISTED}):memory=18m,M=mix({LISTED}):memory=18m")


def record_at(date):
    """The members' last 18 excess returns, from their own backtests."""
    return together().returns.pivot(index="date", columns="strategy", values="gross").loc[:date, MEMBERS].iloc[-18:]


@pytest.fixture
def made(monkeypatch):
    """How often each forecast is made."""
    counts = Counter()
    forecast = forecasts.forecast

    def counted(strategy, window, *given):
        counts[strategy.label, window.date] += 1
        return forecast(strategy, window, *given)

    monkeypatch.setattr(forecasts, "forecast", counted)
    return counts


def test_best_holds_the_member_with_the_lowest_past_risk():
    winners = []
    for date, found in held(together(), "B").iterrows():
        record = record_at(date)
        winners.append(record.std().idxmin() if len(record) >= 12 else MEMBERS[0])
        assert found.to_numpy() == pytest.approx(held(together(), winners[-1]).loc[date].to_numpy(), abs=1e-12)
    assert shares(together(), "B").idxmax(axis=1).tolist() == winners
    assert len(set(winners)) > 1


def test_mix_holds_the_shares_with_the_lowest_past_risk():
    for date, found in shares(together(), "M")[MEMBERS].iloc[::3].iterrows():
        record = record_at(date)
        expected = np.full(4, 0.25)
        if len(record) >= 12:
            turbulence = record.abs().mean(axis=1).rolling(7, center=True, min_periods=1).mean()
            matrix = record.div(turbulence, axis=0).cov().to_numpy()
            whole = {"type": "eq", "fun": lambda s: s.sum() - 1}
            expected = minimize(
                lambda s, matrix=matrix: s @ matrix @ s, expected, bounds=[(0, 1)] * 4, constraints=whole, tol=1e-14
            ).x
        assert found.to_numpy() == pytest.approx(expected, abs=1e-5)
        portfolios = np.array([held(together(), member).loc[date] for member in MEMBERS])
        assert held(together(), "M").loc[date].to_numpy() == pytest.approx(found.to_numpy() @ portfolios, abs=1e-12)


def test_a_crash_does_not_decide_a_daily_mix():
    record = np.random.default_rng(0).normal(size=(756, 2)) * [0.005, 0.01]
    record[300:310, 0] *= 40
    record[300:310, 1] *= 5
    assert record.var(axis=0).argmin() == 1
    assert mix(record, 252) == pytest.approx([0.77, 0.23], abs=0.05)


def exported(strategy, folder, data=None, **options):
    file = folder / "covariance.csv"
    options = {"window": 24, "covariance": file, "overwrite": True, "jobs": 1} | options
    table = weights(panel() if data is None else data, strategy, **options)
    return table, pd.read_csv(file, index_col="asset").to_numpy()


def test_the_covariance_is_the_mean_of_scaled_precisions(tmp_path):
    date = shares(together(), "M").gt(0).sum(axis=1).iloc[13:].idxmax()
    own = shares(together(), "M").loc[date, MEMBERS].to_numpy()
    assert np.count_nonzero(own) > 1 and own.max() != 0.25
    precisions = [np.linalg.inv(exported(member, tmp_path, date=f"{date:%Y-%m}")[1]) for member in MEMBERS]
    variances = np.array([1 / one.sum() for one in precisions])
    expected = np.linalg.inv(np.tensordot(own * variances / (own @ variances), precisions, 1))
    table, matrix = exported(f"mix({LISTED}):memory=18m", tmp_path, date=f"{date:%Y-%m}")
    assert matrix == pytest.approx(expected, rel=1e-6)
    assert table["weight"].to_numpy() == pytest.approx(held(together(), "M").loc[date].to_numpy(), abs=1e-10)


@pytest.mark.parametrize(
    "options", [{"long_only": True, "score": True}, {"cost_aware": True}, {"objective": "risk-parity"}], ids=str
)
def test_every_rule_applies_and_changes_no_share(made, options):
    result = backtest(f"lw,best(lw),M=mix({LISTED}):memory=18m", start="2004-06", **options)
    assert set(made.values()) == {1}
    columns = result.returns.set_index(["strategy", "date"])
    pd.testing.assert_frame_equal(columns.loc["best(lw)"], columns.loc["lw"], rtol=1e-7)
    pd.testing.assert_frame_equal(shares(result, "M"), shares(together(), "M").loc["2004-05":], atol=1e-9)


def test_members_that_screen_differently_keep_their_weights(tmp_path):
    returns = pd.DataFrame(
        4 * market_returns(60, 7), pd.date_range("2000-01-31", periods=60, freq="ME"), list("ABCDEFG")
    )
    returns["B"] = returns["A"]  # a copy in both windows
    returns.iloc[-12:, 3] = returns.iloc[-12:, 2]  # only in the short one
    members = ["lw", "lw:window=12"]
    own = [exported(member, tmp_path, returns, window=54)[0].set_index("asset")["weight"] for member in members]
    assert own[0]["C"] != own[0]["D"] and own[1]["C"] == own[1]["D"]
    table, matrix = exported("mix(lw,lw:window=12)", tmp_path, returns, window=54)  # too early for a record
    expected = (own[0] + own[1]).to_numpy() / 2
    direction = np.linalg.solve(matrix, np.ones(7))
    assert table["weight"].to_numpy() == pytest.approx(expected, abs=1e-10)
    assert direction / direction.sum() == pytest.approx(expected, abs=1e-6)
    limited = exported("mix(lw,lw:window=12)", tmp_path, returns, window=54, objective="mean-variance")[0]
    assert limited["weight"][0] == limited["weight"][1]


@pytest.mark.parametrize(
    "options",
    [{}, {"rebalance": "3m"}, {"frequency": "daily", "window": "100d", "rebalance": "1w"}, {"frequency": "weekly"}],
    ids=str,
)
def test_neither_the_start_nor_company_nor_the_future_changes_a_choice(options):
    frames = market_frames(8, 40)
    options = {"window": "12m", "top": 5} | options
    strategy = "M=mix(lw,sample,ewvol-nl,lw:frequency=daily:window=400d):memory=6m"
    whole = shares(backtest(strategy, panel_of(frames), start="1991-01", **options), "M")
    for table in ("daily", "mcap"):
        frames[table].loc["1993-01":] *= np.linspace(0.5, 2, 8)
    late = backtest(f"{strategy},best(oas,qis:window=14m)", panel_of(frames), start="1992-07", **options)
    late = shares(late, "M").loc[
        "1992-07":"1992-12", whole.columns[:-1].drop("failed: lw:frequency=daily:window=400d", errors="ignore")
    ]
    assert len(late) >= 2
    assert late.nunique().max() > 1
    pd.testing.assert_frame_equal(late, whole.loc[late.index, late.columns], atol=1e-9)


def test_a_member_is_computed_once_and_only_as_far_back_as_is_remembered(made):
    backtest("lw,best(lw,oas):memory=18m,mix(L=lw,oas,qis):memory=12m", start="2005-06", max_weight=0.3)
    assert set(made.values()) == {1}
    assert Counter(label for label, _ in made) == {"lw": 24, "oas": 24, "qis": 18}


@pytest.mark.parametrize(("frequency", "least"), [("monthly", 12), ("weekly", 3), ("daily", 3)])
def test_a_memory_too_short_ever_to_choose_is_refused(frequency, least):
    data = panel_of(market_frames(8, 40))
    options = {"frequency": frequency, "window": "12m"}
    with pytest.raises(SettingsError, match=f"would never choose.*Use memory={least}m or more"):
        backtest(f"mix(lw,sample):memory={least - 1}m", data, **options)
    assert shares(backtest(f"M=mix(lw,sample):memory={least}m", data, **options), "M")["lw"].nunique() > 1


def test_the_record_waits_for_enough_assets(made):
    table = panel().table
    young = table[(table["asset"] < "S00005") | (table["date"] > "2001-06-30")]
    result = backtest("M=mix(lw,oas)", Panel.from_frames(young), top=7)
    assert min(date for _, date in made) == "2003-06" == f"{shares(result, 'M').index[0]:%Y-%m}"


def test_a_member_that_fails_is_left_out_and_counted(write):
    plugin = write(FLAKY, "flaky.py")
    with pytest.warns(StrategyFailedWarning, match="every member failed. flaky failed in 2002-03"):
        result = backtest("M=mix(flaky,lw),best(flaky,lw:window=30)", plugins=[plugin], end="2005-01")
    found = shares(result, "M")
    in_march = found.index.month == 3
    assert found["failed: flaky"].notna().tolist() == in_march.tolist()
    assert found.loc[in_march, "lw"].tolist() == [1, 1, 1]
    assert (found[["flaky", "lw"]].sum(axis=1) - 1).abs().max() < 1e-12
    assert "M left out members that failed: flaky on 3 of 38 dates." in result.info["notes"]


def test_failing_never_improves_a_members_record():
    record = np.array([[np.nan, 0.01, -0.03], [np.nan] * 3, [0.02, np.nan, 0.0]])
    assert _without_gaps(record).tolist() == [[-0.03, 0.01, -0.03], [0.02, 0.02, 0.0]]


def test_a_member_that_the_store_cannot_serve_is_refused():
    with pytest.raises(SettingsError, match="dcc-nl needs daily returns"):
        backtest("mix(lw,dcc-nl)")


@pytest.mark.parametrize("options", [{}, {"long_only": True}, {"cost_aware": True}], ids=str)
def test_saved_work_is_resumed(made, tmp_path, options):
    def rerun(**more):
        made.clear()
        given = {"start": "2005-01"} | options | more
        strategy = "M=mix(lw,sample):memory=24m"
        saved = backtest(strategy, out=tmp_path / "run", overwrite=True, figure=False, **given)
        dates = sorted({date for _, date in made})
        fresh = backtest(strategy, **given)
        for table in ("weights", "choices", "returns"):
            pd.testing.assert_frame_equal(getattr(saved, table), getattr(fresh, table), atol=1e-10)
        return dates

    assert len(rerun(end="2005-08")) == 24 + 9
    assert rerun() == ["2005-09", "2005-10"]
    assert rerun() == []


def test_restated_returns_that_only_the_record_reads_are_not_reused(market, tmp_path):
    options = {"window": 12, "top": 5, "start": "2007-06"}
    saving = {"out": tmp_path / "run", "overwrite": True, "figure": False}
    before = backtest("M=mix(lw,sample)", market, **options, **saving)
    table = market.table.copy()
    is_restated = table["date"].between("1998-01", "1999-12")
    table.loc[is_restated, "ret"] = table.loc[is_restated, "ret"].to_numpy()[::-1]
    restated = Panel.from_frames(table, factors=market.factors)
    after = backtest("M=mix(lw,sample)", restated, **options, **saving)
    pd.testing.assert_frame_equal(after.choices, backtest("M=mix(lw,sample)", restated, **options).choices)
    assert not after.choices.equals(before.choices)


def test_a_choice_within_a_month_reads_none_of_its_later_days():
    frames = market_frames(6, 20)
    options = {"frequency": "daily", "window": "100d", "rebalance": "1w", "start": "1991-06"}
    before = shares(backtest("M=mix(lw,ewma,lw:window=20d)", panel_of(frames), **options), "M")
    frames["daily"].loc["1991-07-15":] *= np.linspace(0.5, 2, 6)
    after = shares(backtest("M=mix(lw,ewma,lw:window=20d)", panel_of(frames), **options), "M")
    pd.testing.assert_frame_equal(after.loc[:"1991-07-14"], before.loc[:"1991-07-14"], check_exact=True)
    assert not after.loc["1991-07-19"].equals(before.loc["1991-07-19"])


def test_a_member_of_another_frequency_is_scaled_to_the_runs():
    member = "lw:frequency=daily:window=200d"
    result = backtest(f"A={member},B=best({member})", panel_of(market_frames(6, 28)))
    variances = result.returns.pivot(index="date", columns="strategy", values="predicted_variance")
    assert variances["B"].to_numpy() == pytest.approx(variances["A"].to_numpy())


def test_the_record_begins_where_the_risk_free_rate_does():
    late = Panel.from_frames(panel().table, factors=panel().factors.loc["2002-01":])
    found = shares(backtest("M=mix(lw,sample)", late, start="2004-06"), "M")
    has_record = (found["lw"] != 0.5).tolist()
    assert has_record == [date >= pd.Timestamp("2004-12-31") for date in found.index]  # a window, then 12 months


@pytest.mark.parametrize(("member", "lacking"), [("sample:window=40", "RF"), ("ff3f:window=40", "a factor")])
def test_a_member_whose_window_lacks_a_factor_is_left_out_and_told_why(member, lacking, caplog):
    late = Panel.from_frames(panel().table, factors=panel().factors.loc["2002-01":])
    with caplog.at_level("INFO", "backtest"):
        found = shares(backtest(f"M=mix(lw,Long={member})", late, start="2004-06"), "M")
    assert found["failed: Long"].dropna().index[-1] == pd.Timestamp("2005-03-31")
    assert f"{lacking} is missing in its window" in caplog.text


@pytest.mark.parametrize("options", [{}, {"long_only": True}], ids=str)
def test_the_number_of_cores_changes_nothing(monkeypatch, options):
    monkeypatch.setattr("backtest.engine.work.dispatch.uses_threads", lambda *given: bool(options))
    monkeypatch.setattr(workers, "_HELP_AFTER_SECONDS", 0)
    one, many = (backtest(f"mix({LISTED})", top=[4, 8], jobs=jobs, **options) for jobs in (1, 3))
    pd.testing.assert_frame_equal(one.weights, many.weights, check_exact=True)


def test_results_may_arrive_in_any_order(monkeypatch):
    def backwards(function, shared, tasks, *given, **named):
        yield from reversed([(index, function(shared, task)) for index, task in enumerate(tasks)])

    options = {"strategies": f"lw,mix({LISTED})", "cost_aware": True, "top": [4, 8]}
    expected = backtest(**options).weights
    monkeypatch.setattr("backtest.engine.work.dispatch.execute", backwards)
    pd.testing.assert_frame_equal(backtest(**options).weights, expected, check_exact=True)


@pytest.mark.parametrize(
    ("stored", "frequency"),
    [("monthly", "monthly"), ("weekly", "weekly"), ("daily", "monthly"), ("daily", "weekly"), ("daily", "daily")],
)
def test_auto_serves_every_kind_of_data_with_no_failure(stored, frequency):
    daily = market_frames(6, 46)["daily"]
    data = daily if stored == "daily" else (1 + daily).resample("ME" if stored == "monthly" else "W-FRI").prod() - 1
    result = backtest("auto", data, frequency=frequency, window="40m", start="1993-09", end="1993-09")
    found = shares(result, "auto")
    assert found.columns.tolist() == sorted(result.info["members"]["auto"])
    assert found.sum(axis=1).to_numpy() == pytest.approx(1)


def test_one_window_is_not_enough():
    with pytest.raises(SettingsError, match="past results"):
        CovarianceEstimator("best(lw,oas)").fit(market_returns(30, 3))
