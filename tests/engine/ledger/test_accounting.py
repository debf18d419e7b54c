import numpy as np
import pandas as pd
import pytest

from backtest import Panel, run, weights
from backtest.core.errors import DataError, EstimationError, SettingsError, StrategyFailedWarning
from backtest.engine.record.metrics import drawdowns, paper_metrics
from backtest.strategies.registry import collecting, estimator
from tests.helpers import by_month

PAST = [0.01, -0.02, 0.015]
NAN = np.nan


def equal(panel, **options):
    return run(panel, "ew", window=3, jobs=1, **options)


def flagged(columns, **flags):
    """A panel in which each flag holds for one (asset, month number)."""
    table = by_month(columns).rename_axis(index="date", columns="asset").stack().rename("ret").reset_index()
    for flag, (asset, month) in flags.items():
        is_cell = (table["asset"] == asset) & (table["date"].dt.month == month)
        table[flag] = ~is_cell if flag in ("member", "eligible") else is_cell
    return Panel.from_frames(table)


def holdings(result):
    return ["".join(assets) for _, assets in result.weights.groupby("date")["asset"]]


def test_holdings_drift_before_turnover_is_measured():
    row = equal(by_month({"A": [*PAST, 0.1], "B": [*PAST, -0.1]})).returns.iloc[0]
    assert (row["gross"], row["turnover"], row["net"]) == pytest.approx((0, 0.1, -0.0005))


def test_exits_are_not_free_except_in_the_papers_accounting():
    caps = by_month({"A": [9] * 4, "B": [5, 5, 5, 1], "C": [2] * 4})
    panel = Panel.from_frames(by_month({name: [*PAST, 0] for name in "ABC"}), mcap=caps)
    assert equal(panel, top=2).returns.loc[0, ["turnover", "net"]].tolist() == pytest.approx([1, -0.005])
    assert equal(panel, top=2, accounting="paper").returns.loc[0, "turnover"] == pytest.approx(0.5)


def test_rf_is_subtracted_once_and_only_the_paper_drifts_by_it():
    rf = by_month({"RF": [0.004] * 4})
    panel = Panel.from_frames(
        by_month({"A": [*PAST, 0.11], "B": [*PAST, -0.09]}), factors=rf.set_axis(rf.index.to_period().to_timestamp())
    )
    assert equal(panel).returns.loc[0, ["gross", "turnover", "net"]].tolist() == pytest.approx(
        [0.006, 0.1 / 1.01, 0.0055]
    )
    assert equal(panel, accounting="paper").returns.loc[0, "turnover"] == pytest.approx(0.1 / 1.006)


def test_annualised_metrics():
    found = paper_metrics(*[np.array([0.01, 0.03])] * 3, months=2, per_year=12)
    assert (found["av"], found["sd"], found["sr"]) == pytest.approx((0.24, 0.04899, 4.899), rel=1e-4)
    assert drawdowns(np.array([-0.1, 0])).max() == pytest.approx(0.1)


def test_a_last_loss_is_booked_and_a_missing_return_is_no_reason_to_sell_early():
    result = equal(by_month({"A": [*PAST, 0, 0, 0], "B": [*PAST, -0.3, NAN, NAN]}))
    assert list(result.returns["gross"]) == pytest.approx([-0.15, 0, 0])
    assert holdings(result) == ["AB", "AB", "A", "A"]
    assert result.info["counts"][0]["missing_earned_zero"] == 1


def test_a_delisted_stock_is_not_bought_again():
    result = equal(flagged({"A": [*PAST, 0, 0, 0], "B": [*PAST, -0.3, 0.1, 0.1]}, delisted=("B", 4)))
    assert holdings(result) == ["AB", "A", "A", "A"]


@pytest.mark.parametrize("flag", ["spans_gap", "delisted"])
def test_a_return_across_a_gap_is_booked_when_it_arrives_on_the_stake_sold(flag):
    panel = flagged({"A": [*PAST, 0, 0.25, 0], "B": [*PAST, NAN, NAN, -0.1]}, **{flag: ("B", 6)})
    result = equal(panel)
    assert list(result.returns["gross"]) == pytest.approx([0, 0.25, -0.05 / 1.25])
    assert result.info["counts"][0]["missing_closed_later"] == 1
    assert list(equal(panel, end="2000-05").returns["gross"]) == [0, 0.25]


@pytest.mark.parametrize(("missing", "booked"), [(9, 1.0), (10, 0.0)])
def test_a_price_after_more_than_ten_months_starts_a_new_history(missing, booked):
    table = by_month({"A": PAST + [0] * (missing + 1), "B": PAST + [NAN] * missing + [2.0]})
    table = table.rename_axis(index="date", columns="asset").stack().rename("ret").reset_index()
    panel = Panel.from_frames(table.assign(spans_gap=table["ret"] == 2))
    assert list(equal(panel).returns["gross"]) == pytest.approx([0] * missing + [booked])


def test_a_return_after_a_gap_needs_no_flag_to_be_booked():
    gross = equal(by_month({"A": [*PAST, 0, 0], "B": [*PAST, NAN, 0.4]})).returns["gross"]
    assert list(gross) == pytest.approx([0, 0.2])


@pytest.mark.parametrize("options", [{"cost_aware": True}, {"rebalance": 3}])
def test_a_later_return_never_informs_a_decision(market, options):
    def weights_with(late_return):
        table = market.table.copy()
        is_asset = table["asset"] == "S00002"
        table.loc[is_asset & (table["date"] == "2005-03-31"), "ret"] = NAN
        table.loc[is_asset & (table["date"] == "2005-04-30"), ["ret", "spans_gap"]] = late_return, True
        return run(Panel.from_frames(table), "lw", jobs=1, **options).weights

    pd.testing.assert_frame_equal(weights_with(-0.9), weights_with(2.0), check_exact=True)


def test_missing_history_is_not_read_as_zero():
    assert holdings(equal(by_month({"A": [*PAST, 0, 0], "B": [0.02, NAN, 0.01, 0.01, 0.03]}))) == ["A", "A", "AB"]


@pytest.mark.parametrize("flag", ["member", "eligible"])
def test_history_survives_a_spell_outside_the_universe(flag):
    result = equal(flagged({"A": [*PAST, 0, 0], "B": [*PAST, -0.2, 0.1]}, **{flag: ("B", 4)}))
    assert holdings(result) == ["AB", "A", "AB"]
    assert list(result.returns["gross"]) == pytest.approx([-0.1, 0])


def test_missing_factors_name_the_first_month():
    panel = Panel.from_frames(by_month({"A": PAST * 3}), factors=by_month({"RF": [0.001] * 6}, "2000-04"))
    with pytest.raises(DataError, match="RF is missing for 2000-01"):
        equal(panel)
    assert len(equal(panel, start="2000-07").returns) == 3


def test_holdings_drift_between_rebalancings():
    result = equal(by_month({"A": [*PAST, 0.5, 0.1], "B": [*PAST, -0.5, 0]}), rebalance=2)
    assert list(result.weights["weight"]) == pytest.approx([0.5, 0.5, 0.75, 0.25, 0.5, 0.5])
    assert list(result.returns["gross"]) == pytest.approx([0, 0.075])
    assert list(result.returns["turnover"]) == pytest.approx([0, 0.575 / 1.075])


def leveraged(write):
    source = "from backtest import estimator\nestimator('lever', gives='weights')(lambda window: [3.0, -2.0])\n"
    return {"plugins": [write(source, "lever.py")], "window": 3, "jobs": 1}


def test_shorts_pay_a_yearly_fee(write):
    panel = by_month({"A": [*PAST, 0], "B": [0.02, 0.01, 0.03, 0]})
    assert run(panel, "lever", borrow_bps=120, **leveraged(write)).returns["net"][0] == pytest.approx(-0.002)


def test_losing_everything_is_a_named_failure(write):
    panel = by_month({"A": [*PAST, -0.2, 0], "B": [0.02, 0.01, 0.03, 0.25, 0]})
    with pytest.warns(StrategyFailedWarning, match="lost everything in 2000-04"):
        assert list(run(panel, "lever,ew", **leveraged(write)).summary["strategy"]) == ["ew"]


def test_sample_with_too_many_assets_names_the_case(market):
    with pytest.raises(EstimationError, match=r"sample failed in 1995-12 \(J = 15, window 12\)"):
        run(market, "sample", top=15, window=12)


@pytest.mark.parametrize(
    "options", [{}, {"cost_aware": True, "long_only": True}, {"rebalance": 5}, {"expanding": True}]
)
def test_a_shorter_run_is_an_exact_prefix_and_weights_agree(market, options):
    whole, part = (run(market, "lw", top=10, window=60, end=end, jobs=1, **options) for end in (None, "2003-07"))
    assert (len(whole.returns), whole.weights["date"].nunique()) == (90, 91)
    pd.testing.assert_frame_equal(whole.returns.head(len(part.returns)), part.returns, check_exact=True)
    expected = part.weights[part.weights["date"] == "2003-07-31"]
    found = weights(market, "lw", top=10, window=60, date="2003-07", jobs=1, **options)
    assert dict(found[["asset", "weight"]].values) == pytest.approx(
        dict(expected[["asset", "weight"]].values), abs=1e-12
    )


def test_an_expanding_window_starts_with_the_shared_history():
    lengths = []
    with collecting():
        spy = estimator("spy")(lambda window: lengths.append(len(window.returns)) or np.eye(2))
    run(
        by_month({"A": PAST * 2, "B": [NAN, *PAST[::-1], 0, 0.03]}),
        [spy],
        window=3,
        start="2000-05",
        expanding=True,
        jobs=1,
    )
    assert lengths == [3, 4, 5]


def test_the_engine_equals_a_plain_loop(market):
    returns, rf = market.returns, market.factors["RF"]
    caps, delisted = (market.table.pivot(index="date", columns="asset", values=name) for name in ("mcap", "delisted"))
    rows, old = [], None
    for at in range(47, len(returns)):
        past = returns.iloc[at - 47 : at + 1].dropna(axis=1)
        chosen = caps.iloc[at][past.columns][~delisted.iloc[at][past.columns].astype(bool)].nlargest(22).index
        new = pd.Series(np.linalg.solve(past[chosen].sub(rf[past.index], axis=0).cov(), np.ones(len(chosen))), chosen)
        new /= new.sum()
        if old is not None:
            earned = old @ returns.iloc[at][old.index]
            turnover = new.sub(old * (1 + returns.iloc[at][old.index]) / (1 + earned), fill_value=0).abs().sum()
            rows.append((earned - rf.iloc[at], turnover, earned - rf.iloc[at] - 0.005 * (1 + earned) * turnover))
        old = new
    found = run(market, "sample", top=22, window=48, jobs=1).returns[["gross", "turnover", "net"]]
    assert found.to_numpy() == pytest.approx(np.array(rows), abs=1e-9)


def test_cost_aware_trades_less_and_is_gmv_when_trading_is_free(market):
    plain, aware, free = (
        run(market, "lw", window=60, jobs=1, **options).summary["turnover"][0]
        for options in ({}, {"cost_aware": True}, {"cost_aware": True, "cost_bps": 0})
    )
    assert aware < 0.8 * plain
    assert free == plain


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "1996-01"}, "2005-01 to 2007-06"),
        ({"end": "2030-01"}, "outside"),
        ({"start": "2006-05", "end": "2006-01"}, "after"),
        ({"start": "May"}, "YYYY-MM"),
        ({"top": 0}, "at least 1"),
        ({"max_weight": 5}, "percentage"),
        ({"gross": 130}, "percentage"),
        ({"windo": 5}, "Did you mean 'window'"),
        ({"window": "2m"}, "at least 3 months"),
        ({"window": "5 fortnights"}, "d, w, m or y"),
        ({"frequency": "daily", "window": 252}, "needs a unit"),
        ({"frequency": "daily"}, "needs daily returns"),
        ({"rebalance": "1w"}, "needs daily or weekly data"),
        ({"random": 5, "top": 6}, "cannot be chosen"),
        ({"cost_attribute": "spread"}, "--attributes"),
        ({"cost_bps": -1}, "not negative"),
        ({"cost_bps": float("nan")}, "not negative"),
        ({"factors": "Mkt-RF,SBM"}, "Did you mean 'SMB'"),
    ],
)
def test_bad_settings_are_explained(market, options, message):
    with pytest.raises(SettingsError, match=message):
        run(market, "ew", **options)


def test_factor_columns_can_be_chosen(market):
    one, three = (run(market, "ff3f", factors=names, jobs=1) for names in ("mktrf", None))
    assert (one.info["factors"], three.info["factors"]) == (["Mkt-RF"], ["Mkt-RF", "SMB", "HML"])
    assert one.summary["sd"][0] != three.summary["sd"][0]


def test_a_job_that_cannot_fit_is_refused_with_the_estimate(market, monkeypatch):
    monkeypatch.setattr("backtest.execution.memory.available_bytes", lambda: 1e8)
    with pytest.raises(SettingsError, match=r"needs about 0\.2 GB"):
        run(market, "lw")


def test_the_largest_moves_are_saved_with_what_they_contributed():
    later = dict(zip("ABCDEF", [0.01, -0.4, 0.2, 0.03, -0.05, 0.06], strict=True))
    movers = equal(by_month({name: [*PAST, move] for name, move in later.items()})).movers.set_index("asset")
    assert movers["contribution"].to_dict() == pytest.approx({name: later[name] / 6 for name in "BCDEF"})
