import numpy as np
import pandas as pd
import pytest

from backtest import Panel, compare, run, synthetic_market
from backtest.core.errors import SettingsError
from backtest.core.time.months import last_day, parse_month
from backtest.reports.comparison.measures.performance import break_even, drawdowns_within
from backtest.reports.comparison.periods import Period, Timeline
from tests.helpers import SAMPLES


def test_the_whole_run_equals_its_summary(result):
    found = compare(result)[list(result.summary)].sort_values(["strategy", "top"], ignore_index=True)
    pd.testing.assert_frame_equal(found, result.summary.sort_values(["strategy", "top"], ignore_index=True))


def test_a_period_and_another_cost_equal_runs_of_their_own(market, result):
    row = compare(result, "2001-03:2005-08", costs=[10]).set_index(["strategy", "top"]).loc["lw", 15]
    alone = run(market, "lw", top=15, window=48, start="2001-03", end="2005-08", cost_bps=10, jobs=1)
    assert row[["sd", "turnover", "sr_net_10bps"]].tolist() == pytest.approx(
        alone.summary.loc[0, ["sd", "turnover", "sr_net"]].tolist()
    )
    held = alone.weights[alone.weights["date"] < "2005-08-01"]
    exposure = held["weight"].abs().groupby(held["date"]).sum()
    expected = [exposure.mean(), held["weight"].max(), held["weight"].min()]
    assert row[["gross_exposure", "max_weight", "min_weight"]].tolist() == pytest.approx(expected)
    assert 0.5 < row["predicted_sd"] / row["sd"] < 1.2


def test_tests_against_a_baseline(result):
    table = compare(result, ["all", "2001"], baseline="ew").set_index(["period", "top", "strategy"])
    tested = table.loc["all"].drop("ew", level="strategy")
    assert tested["p_sd"].between(1 / 5000, 1).all()
    assert (tested["p_sd_holm"] >= tested["p_sd"]).all()
    assert tested.groupby("top")["p_sr_holm"].min().tolist() == pytest.approx(
        np.minimum(2 * tested.groupby("top")["p_sr"].min(), 1).tolist()
    )
    assert table.loc["all"].xs("ew", level="strategy")["effective_assets"].tolist() == pytest.approx([8, 15])
    assert table.loc["2001"][["p_sd", "p_sr", "mcs_p"]].isna().all(axis=None)
    assert table.loc["2001"]["note"].str.contains("too short").all()


def test_sharpe_ratios_meet_at_the_break_even_cost(result):
    table = compare(result, "years", baseline="ew").dropna(subset="break_even_bps")
    row = table.iloc[0]
    again = compare(result, row["period"], costs=[row["break_even_bps"]])
    sharpe = again[again["top"] == row["top"]].set_index("strategy").filter(regex="sr_net_.*bps").iloc[:, 0]
    assert sharpe[row["strategy"]] == pytest.approx(sharpe["ew"], abs=1e-8)


def test_several_runs_are_compared_on_their_common_months(market, result):
    other = run(market, "lw,oas", top=8, window=60, end="2005-12", jobs=1)
    table = compare({"short": result, "long": other}, baseline="short/lw")
    assert set(table["months"]) == {72}
    assert list(table.query("top == 8")["strategy"]) == ["ew", "short/lw", "ff3f", "long/lw", "oas"]
    assert list(table[table["p_sd"].isna()]["strategy"].unique()) == ["short/lw"]
    with pytest.raises(SettingsError, match="ambiguous: it fits short/lw and long/lw"):
        compare({"short": result, "long": other}, baseline="lw")
    with pytest.raises(SettingsError, match="raw returns"):
        compare([result, run(market.returns, "ew")])


def test_runs_on_different_terms_are_labelled_and_ranked_apart(market, result):
    other = run(market, "oas", top=8, window=60, long_only=True, jobs=1)
    table = compare([result, other]).query("top == 8").set_index("strategy")
    assert table.loc["oas", "terms"] == "60-month window; long only"
    assert table.loc["lw", "terms"] == "48-month window; unconstrained"
    assert table.groupby("terms")["mcs_p"].max().tolist() == [1, 1]
    assert "terms" not in compare([result, other], strategies="lw,ew")


def test_strategies_are_picked_in_order_and_renamed(market):
    saved = run(market, "ew,lw,poet:k=1,ff3f", top=8, window=48, jobs=1)
    table = compare(saved, strategies=["POET one", "LW"], baseline="1/N", rename=["poet:k=1=POET one", "ew=1/N"])
    assert table["strategy"].tolist() == ["1/N", "POET one", "lw"]
    assert table["sd"].tolist() == pytest.approx(saved.summary["sd"][[0, 2, 1]].tolist())
    assert compare(saved, strategies="ff3f,ew", rename={"ff3f": "a=b"})["strategy"].tolist() == ["a=b", "ew"]


def test_copies_of_a_strategy_leave_holm_unchanged(market, result):
    twins = {"ew": "ew", "lw": "lw", "ff3f": "ff3f", "lw again": "lw", "ew again": "ew"}
    swollen = compare(run(market, twins, top=[8, 15], window=48, jobs=1), baseline="ew").set_index(["strategy", "top"])
    plain = compare(result, baseline="ew").set_index(["strategy", "top"]).filter(regex="^p_s._holm")
    assert (plain < 1).any(axis=None)
    pd.testing.assert_frame_equal(swollen.loc[plain.index, plain.columns], plain)


def test_a_drawdown_never_joins_separate_recessions():
    period = Period("recessions", np.array([1, 1, 0, 1, 1], bool), np.arange(5))
    np.testing.assert_allclose(drawdowns_within(np.array([-0.1, -0.1, -0.2, 0.5]), period), [0.1, 0.19, 0.2, 0])
    table = compare(run(synthetic_market(8, 480, start="1970-01"), "ew", window=12), "all,recessions")
    assert 0 < table["max_drawdown"][1] <= table["max_drawdown"][0]


@pytest.mark.parametrize(
    ("edge", "trading", "expected"),
    [(0.001, 0.5, (20, "below")), (-0.001, -0.5, (20, "above")), (0.001, 0, (np.nan, "always")),
     (-0.001, 0.5, (np.nan, "never")), (0, 0, (np.nan, "")), (0.001, 0.01, (np.nan, "always"))],
)  # fmt: skip
def test_break_even_says_on_which_side_a_strategy_wins(edge, trading, expected):
    base = {"gross": np.array([0.02, -0.01, 0.03]), "cost_base": np.full(3, 0.6), "borrow_cost": np.zeros(3)}
    one = base | {"gross": base["gross"] + edge, "cost_base": base["cost_base"] + trading}
    assert break_even(one, base, 12) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("mean", "expected"), [(0.01, (20, "below")), (0.001, (np.nan, "always")), (-0.01, (np.nan, ""))]
)
def test_costs_at_which_both_lose_money_give_no_break_even(mean, expected):
    base = {"gross": mean + np.array([0.02, -0.02, 0]), "cost_base": np.full(3, 0.6), "borrow_cost": np.zeros(3)}
    one = base | {"gross": base["gross"] + 0.001, "cost_base": base["cost_base"] + 0.5}
    assert break_even(one, base, 12) == pytest.approx(expected, nan_ok=True)


def test_each_run_is_set_against_the_factors_of_its_own_data(result):
    other = run(synthetic_market(10, 150, seed=9, start="1995-01"), "oas", window=48, jobs=1)
    together = compare([result, other]).set_index("strategy")
    assert together.loc["oas", "beta_Mkt-RF"] == pytest.approx(compare(other)["beta_Mkt-RF"][0])


def test_the_block_length_is_an_option(result):
    usual, longer, too_long = (compare(result, baseline="ew", block=block, draws=499) for block in (None, 12, 24))
    assert (set(usual["block"]), set(longer["block"])) == ({6}, {12})
    assert not usual["p_sr"].equals(longer["p_sr"])
    assert not usual["mcs_p"].equals(longer["mcs_p"])
    assert too_long[["p_sd", "mcs_p"]].isna().all(axis=None)
    assert too_long["note"][0] == "too short to test: 102 months, and a test on blocks of 24 months needs 144"


@pytest.mark.parametrize("spec", ["2001-03-01:2005-04-30", "2001-03-31:2005-04-29", "20010301:20050430"])
def test_days_at_the_edges_of_months_serve_a_monthly_run(result, spec):
    assert compare(result, spec)[["first", "last", "months"]].iloc[0].tolist() == ["2001-03", "2005-04", 50]


def test_a_factor_baseline_with_alpha_and_tracking_error(market, result):
    statsmodels = pytest.importorskip("statsmodels.api")
    table = compare(result, baseline="mkt-rf").query("top == 15").set_index("strategy")
    own = result.returns.query("strategy == 'lw' and top == 15").set_index("date")
    factors = market.factors.loc[own.index, ["Mkt-RF", "SMB", "HML"]]
    assert table.loc["Mkt-RF", ["sd", "sd_net"]].tolist() == pytest.approx([12**0.5 * factors["Mkt-RF"].std()] * 2)
    assert np.isnan(table.loc["Mkt-RF", "mcs_p"])
    assert table["p_sd"].drop("Mkt-RF").notna().all()
    for basis, suffix in (("gross", ""), ("net", "_net")):
        active, errors = own[basis] - factors["Mkt-RF"], {"maxlags": 4, "use_correction": True}
        fit = statsmodels.OLS(own[basis], statsmodels.add_constant(factors)).fit(cov_type="HAC", cov_kwds=errors)
        expected = {
            f"tracking_error{suffix}": 12**0.5 * active.std(),
            f"information_ratio{suffix}": 12**0.5 * active.mean() / active.std(),
            f"alpha{suffix}": 12 * fit.params["const"],
            f"alpha{suffix}_se": 12 * fit.bse["const"],
            f"p_alpha{suffix}": fit.pvalues["const"],
            f"beta_HML{suffix}": fit.params["HML"],
            f"beta_HML{suffix}_se": fit.bse["HML"],
        }
        assert table.loc["lw", list(expected)].to_dict() == pytest.approx(expected)
    assert "beta_SMB" not in compare(result, factors="Mkt-RF")


def test_other_costs_keep_the_borrowing_fee(market):
    table = compare(run(market, "sample", top=15, window=24, borrow_bps=300, jobs=1), costs=[50])
    assert table["av_net_50bps"][0] == pytest.approx(table["av_net"][0])


def test_a_factor_that_ends_early_cuts_the_comparison_only_as_a_baseline(market):
    factors = market.factors.copy()
    factors.loc["2006-01-01":, "HML"] = np.nan
    result = run(Panel.from_frames(market.returns, factors=factors), "ew", window=12, jobs=1)
    assert compare(result)[["months", "alpha_months"]].to_numpy().tolist() == [[138, 120]]
    assert compare(result, baseline="HML")["last"].tolist() == ["2005-12"] * 2


def test_raw_returns_get_no_alpha(market):
    result = run(Panel.from_frames(market.returns, factors=market.factors.drop(columns="RF")), "ew", jobs=1)
    assert "Mkt-RF" in result.factors
    assert "alpha" not in compare(result)


def test_presets():
    months = np.arange(parse_month("1990-01"), parse_month("2022-01"))
    counts = {
        period.name: period.inside.sum()
        for period in Timeline(last_day(months), "monthly").periods(["paper,nber,decades", "late=2020:", "gfc"])
    }
    assert counts == {
        "paper-1": 287,
        "paper-2": 311,
        "recessions": 36,
        "expansions": 348,
        "1990s": 120,
        "2000s": 120,
        "2010s": 120,
        "2020s": 24,
        "late": 24,
        "gfc": 18,
    }
    flags = pd.read_csv(SAMPLES / "fred/USREC.csv")
    timeline = Timeline(last_day(flags["observation_date"].map(parse_month).to_numpy()), "monthly")
    assert list(timeline.periods("recessions")[0].inside) == list(flags["USREC"] == 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"periods": "recesions"}, "Did you mean 'recessions'"),
        ({"periods": "1950-01:1960-12"}, "has no month from 1999-01"),
        ({"periods": "2005-01:2001-12"}, "ends before"),
        ({"periods": "2001-03-15:2004-12"}, "splits a month.*2001-03:2004-12"),
        ({"periods": "2001-03:2004-12-01"}, "splits a month"),
        ({"periods": "2001-02-30:2004-12"}, "not a date"),
        ({"periods": "2001", "exclude": "2000s"}, "leaves nothing of the period 2001"),
        ({"exclude": "covvid"}, "Did you mean 'covid'"),
        ({"digits": 99}, "--digits"),
        ({"baseline": "ff3"}, "Did you mean 'ff3f'"),
        ({"draws": 10**9}, "--draws"),
        ({"costs": [-1]}, "--costs"),
        ({"strategies": "ew,lww"}, "Did you mean 'lw'"),
        ({"rename": "lw"}, "OLD=NEW"),
        ({"rename": "lww=A"}, "Did you mean 'lw'"),
        ({"rename": "lw=ew"}, "two strategies the name 'ew'"),
        ({"rename": "lw=SMB", "baseline": "SMB"}, "ambiguous.*the factor SMB"),
        ({"baseline": "RF"}, "Unknown baseline"),
        ({"factors": "Mkt"}, "Did you mean 'Mkt-RF'"),
        ({"frequency": "daily"}, "monthly run has no daily returns"),
    ],
)
def test_bad_requests_are_explained(result, options, message):
    with pytest.raises(SettingsError, match=message):
        compare(result, **options)
