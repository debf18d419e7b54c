"""Daily and weekly runs, and the scores of their forecasts."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backtest import compare, report, run, synthetic_market
from backtest.core.errors import SettingsError
from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.figures.painter import Painter
from backtest.reports.figures.subplots import SubplotMaker
from backtest.reports.statistics.blocks import Draws
from backtest.reports.statistics.inference import Pair, diebold_mariano_p
from backtest.reports.statistics.multiple import plain_set_p, studentised_set_p
from backtest.reports.tables.notes import unlike_note

COMMON = {"top": 8, "start": "1999-01", "jobs": 1}


@pytest.fixture(scope="module")
def panel():
    return synthetic_market(12, 84, seed=2, start="1996-01", churn=0, daily=True)


@pytest.fixture(scope="module")
def daily(panel):
    return run(panel, "ew,lw,sample:window=12d", frequency="daily", window="250d", score=True, **COMMON)


@pytest.fixture(scope="module")
def weekly(panel):
    return run(panel, "oas", frequency="weekly", window="52w", **COMMON)


@pytest.mark.parametrize("name", ["daily", "weekly"])
def test_the_whole_run_equals_its_summary(request, name):
    result = request.getfixturevalue(name)
    assert "sd_monthly" in result.summary
    pd.testing.assert_frame_equal(compare(result)[list(result.summary)], result.summary)


def test_a_period_is_measured_on_its_days(daily):
    row = compare(daily, "2001", baseline="ew").set_index("strategy").loc["lw"]
    own = daily.returns.query("strategy == 'lw' and date.dt.year == 2001")
    wealth = np.append(1, np.cumprod(1 + own["gross"] + own["rf"]))
    expected = {
        "months": 12,
        "sd": 252**0.5 * own["gross"].std(),
        "turnover": own["turnover"].sum() / 12,
        "max_drawdown": (1 - wealth / np.maximum.accumulate(wealth)).max(),
        "predicted_sd": (252 * own["predicted_variance"].mean()) ** 0.5,
        "qlike": own["qlike"].mean(),
        "frobenius": own["frobenius"].mean(),
        "bias": own["standardised"].std(),
        "bias_ew": own["standardised_ew"].std(),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-6, abs=0)
    assert row["note"].startswith("too short to test: 12 months")


def test_forecasts_are_tested_against_the_first_that_has_scores(daily):
    table = compare(daily, baseline="ew").set_index("strategy")
    losses = daily.returns.pivot(index="date", columns="strategy", values="qlike")
    months = (12 * losses.index.year + losses.index.month).to_numpy()
    poor = table.loc["sample:window=12d"]
    assert poor["score_baseline"] == "lw"
    assert poor["p_qlike"] == pytest.approx(diebold_mariano_p(*losses[[poor.name, "lw"]].to_numpy().T, months))
    assert max(poor["p_qlike_holm"], poor["mcs_p_qlike"], table.loc["lw", "mcs_p_qlike"] - 1) < 0.05
    assert table.loc["ew", ["qlike", "p_qlike", "mcs_p_qlike"]].isna().all()


def test_the_monthly_view(daily, weekly):
    monthly = compare(daily, frequency="monthly")
    assert monthly["sd"].tolist() == pytest.approx(daily.summary["sd_monthly"].tolist())
    together = compare({"days": daily, "weeks": weekly})
    assert together["sd"].tolist() == pytest.approx([*monthly["sd"], *weekly.summary["sd_monthly"]])
    assert together["terms"].str.extract(r"(\w+) data")[0].tolist() == ["daily"] * 3 + ["weekly"]
    with pytest.raises(SettingsError, match="weekly run has no daily returns"):
        compare([daily, weekly], frequency="daily")


def test_runs_with_different_holidays_meet_on_their_months(daily):
    holiday = daily.returns["date"].iloc[100]
    runs = [daily, replace(daily, returns=daily.returns[daily.returns["date"] != holiday])]
    assert compare(runs)["sd"].tolist() == pytest.approx(daily.summary["sd_monthly"].tolist() * 2)
    with pytest.raises(SettingsError, match=r"different days.*--frequency monthly"):
        compare(runs, frequency="daily")


def test_a_period_by_the_day_has_those_days_alone(daily):
    row = compare(daily, "2001-02-20:2001-04-10").set_index("strategy").loc["lw"]
    own = daily.returns.query("strategy == 'lw'").set_index("date")
    asked = own["2001-02-20":"2001-04-10"]
    months = sum(len(asked.loc[month]) / len(own.loc[month]) for month in ("2001-02", "2001-03", "2001-04"))
    assert (row["first"], row["last"]) == ("2001-02-20", "2001-04-10")
    assert row["sd"] == pytest.approx(252**0.5 * asked["gross"].std())
    assert row["turnover"] == pytest.approx(asked["turnover"].sum() / months)
    assert np.isnan(row["sd_monthly"])  # only March is whole


def test_what_is_excluded_reaches_no_number_and_no_figure(daily):
    exclude = ["2000-03-10", "2001-02:2001-04"]
    dates = daily.returns["date"]
    is_out = (dates == "2000-03-10") | dates.between("2001-02-01", "2001-04-30")
    spoilt = daily.returns.copy()
    spoilt.loc[is_out, ["gross", "net", "turnover", "qlike"]] = 0.5
    table, other = (
        compare(one, ["all", "1999"], exclude=exclude, baseline="ew", draws=99)
        for one in (daily, replace(daily, returns=spoilt))
    )
    pd.testing.assert_frame_equal(table, other)
    kept = daily.returns[~is_out].query("strategy == 'ew'")
    assert table.loc[0, ["sd", "months"]].tolist() == pytest.approx([252**0.5 * kept["gross"].std(), 45])
    assert table["excluded"][[0, 3]].tolist() == ["2000-03-10 and 2001-02 to 2001-04", ""]
    for kind in ("cumulative-sd", "rolling-sd"):
        clean, dirty = (
            one.plot(kind, exclude=exclude).axes[0].lines[0] for one in (daily, replace(daily, returns=spoilt))
        )
        np.testing.assert_array_equal(clean.get_ydata(), dirty.get_ydata())


def test_a_scored_run_and_an_unscored_one_share_a_report(daily, panel, tmp_path):
    monthly = run(panel, "ew,lw", window=24, top=[5, 8], jobs=1)
    report({"a": monthly, "b": daily}, tmp_path, "all", formats=(), jobs=1, draws=99)
    scores = pd.read_csv(tmp_path / "tables/scores-all.csv")["Strategy"]
    assert scores[:3].tolist() == ["J = 8", "b/LW", "b/Sample (window=12d)"]


def test_thinned_lines_keep_the_last_value_and_the_deepest_drawdown(daily):
    lineup, table = load_lineup(daily), compare(daily, "expansions")
    (period,) = lineup.timeline.periods("expansions")
    view = SubplotMaker(lineup, 8, period, "net", stride=17)
    assert [line.y[-1] for line in view.cumulative_sd().lines] == pytest.approx(table["sd_net"].tolist())
    assert [-np.nanmin(line.y) for line in view.drawdown().lines] == pytest.approx(table["max_drawdown_net"].tolist())
    assert np.isnan(view.wealth().lines[0].y).sum() == 1  # no line crosses the recession of 2001


@pytest.mark.parametrize(("basis", "suffix"), [("gross", ""), ("net", "_net")])
def test_each_p_value_comes_from_its_own_test_on_blocks_of_months(daily, basis, suffix):
    row = compare(daily, baseline="ew", draws=499, seed=4).set_index("strategy").loc["lw"]
    returns = daily.returns.pivot(index="date", columns="strategy", values=basis)
    months = (12 * returns.index.year + returns.index.month).to_numpy()
    pair = Pair(returns["lw"].to_numpy(), returns["ew"].to_numpy(), months=months)
    expected = pair.bootstrap_p(Draws.random(48, 499, 4, block=7))
    assert (row[f"p_sd{suffix}"], row[f"p_sr{suffix}"]) == (expected["variance"], expected["sharpe"])
    assert row[f"in_mcs{suffix}"] == (row[f"mcs_p{suffix}"] > 0.1)


def test_the_figures_of_a_daily_run(daily):
    lineup = load_lineup(daily, needs_baseline=True)
    view = SubplotMaker(lineup, 8, lineup.whole)
    own, base = (daily.returns[daily.returns["strategy"] == name] for name in ("lw", "ew"))
    assert view.wealth().lines[1].y[-1] == pytest.approx((1 + own["gross"] + own["rf"]).prod())
    assert view.rolling_sd().lines[1].y[-1] == pytest.approx(252**0.5 * own["gross"].tail(252).std())
    assert view.sd_against_turnover().lines[1].x == pytest.approx(daily.summary["turnover"][1])
    costs = view.sharpe_against_cost().lines[1]
    assert costs.y[costs.x == 50] == pytest.approx(daily.summary["sr_net"][1])
    _, error = Pair(own["gross"].to_numpy(), base["gross"].to_numpy(), months=lineup.months).estimate("variance")
    low, high = view.relative_sd().lines[0].band
    assert np.log(high[-1] / low[-1]) == pytest.approx(2.4 * error, rel=0.35)  # Student's t, with 7 blocks


def test_the_scores_of_a_daily_run_get_its_own_confidence_set_when_it_is_compared_by_month(panel):
    close_rivals = run(panel, "lw,oas,nl-lw", frequency="daily", window="250d", score=True, **COMMON)
    returns = close_rivals.at_frequency("monthly").returns
    table = compare(close_rivals, block=6, frequency="monthly")
    losses = returns.pivot(index="date", columns="strategy", values="frobenius")[table["strategy"]].to_numpy()
    studentised = studentised_set_p(losses.mean(axis=0), losses, block=6, seed=0)
    assert table["mcs_p_frobenius"].tolist() == pytest.approx(studentised)
    assert studentised != pytest.approx(plain_set_p(losses, block=6, seed=0))


def test_runs_that_differ_in_several_terms_lend_their_names_and_notes_give_the_terms(cli, daily, weekly, tmp_path):
    daily.save(tmp_path / "days")
    weekly.save(tmp_path / "weeks")
    runs = [tmp_path / "days", tmp_path / "weeks"]
    key = "Run days: 250-day window; daily data. Run weeks: 52-week window; weekly data."
    printed = cli("compare", *runs, "--period", "2001", "--rename", "lw=Mine").out
    names = [line.split("  ")[0] for line in printed.splitlines() if re.search(r"  \d\.\d{3}", line)]
    assert names == ["days/EW", "days/Mine", "days/Sample (window=12d)", "weeks/OAS"]
    words = " ".join(printed.split())
    assert key in words
    assert "[weeks: 52-week window; weekly data]" in words
    assert words.lower().count("too short") == 1
    assert Painter.of(load_lineup(runs)).footnote.startswith(key)
    twins = load_lineup({"a": daily, "b": replace(daily, info=daily.info | {"data_hash": "other data"})})
    assert twins.name("b/lw") == "b/LW"
    assert "checksum" not in words
    for text in (Painter.of(twins).footnote, unlike_note(twins)):
        assert f"Run a: data {daily.info['data_hash'][:6]}." in text
        assert "a checksum of the store: the start of data_hash in run.json." in text
