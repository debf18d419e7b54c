"""Exposures by attribute, the risk of given portfolios, and the inside of the networks."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from backtest import Panel, compare, estimator, report, run, synthetic_market
from backtest.core.errors import SettingsError
from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.tables.subjects.networks import networks_table
from tests.helpers import market_frames


@pytest.fixture(scope="module")
def attributes():
    numbers = np.arange(9)
    return pd.DataFrame({"sector": np.array(["Oil", "<b>", "Food"])[numbers % 3], "value": np.sin(numbers)})


@pytest.fixture(scope="module")
def panel(attributes):
    frames = market_frames(9, 40)
    table = attributes.set_axis(frames["daily"].columns).rename_axis("asset")
    return Panel.from_frames(frames["daily"], mcap=frames["mcap"], factors=frames["factors"], attributes=table)


@pytest.mark.parametrize(
    "options", [{"window": 12}, {"frequency": "daily", "window": "100d"}, {"frequency": "weekly", "window": "30w"}]
)
def test_a_periods_exposure_is_that_of_the_portfolios_formed_for_it(panel, attributes, options):
    result = run(panel, "lw,vw", jobs=1, **options)
    held = result.weights.query("strategy == 'lw' and '1991-12-01' < date < '1992-12-01'")
    held = held.join(attributes.set_axis(panel.returns.columns), on="asset")
    assert held["date"].nunique() == 12
    row = compare(result, "1992", baseline="vw", frequency="monthly").iloc[0]
    assert row["exposure_sector_Oil"] == pytest.approx(held.query("sector == 'Oil'")["weight"].sum() / 12)
    assert row["exposure_value"] == pytest.approx((held["weight"] * held["value"]).sum() / 12)


def test_monthly_factors_serve_a_daily_run_only_by_month(panel):
    result = run(panel, "lw", frequency="daily", window="100d", jobs=1)
    with pytest.raises(SettingsError, match="needs --frequency monthly"):
        compare(result, baseline="Mkt-RF")
    table = compare(result, baseline="Mkt-RF", frequency="monthly").set_index("strategy")
    assert table.loc["lw", ["tracking_error", "alpha"]].notna().all()


def test_exposures_are_drawn_and_tabulated(panel, tmp_path):
    result = run(panel, "ew,lw", window=12, jobs=1)
    axes = {one.get_title(): one for one in result.plot("exposure-by-sector").axes}
    expected = result.exposures.query("strategy == 'lw' and group == 'Food'")["exposure"]
    assert axes["Food"].lines[1].get_ydata() == pytest.approx(expected[:28].to_numpy())
    report(result, tmp_path, "all", formats=(), jobs=1)
    table = pd.read_csv(tmp_path / "tables/exposure-sector-all.csv").set_index("Strategy")
    assert table.loc["EW", "<b>"] == 0.333


def test_each_estimator_is_judged_as_the_risk_model_of_a_given_portfolio(panel, tmp_path):
    fund = pd.DataFrame({"date": "1990-06-29", "asset": panel.returns.columns[:2], "weight": [0.7, 0.3]})
    result = run(panel, "ew,lw,sample", frequency="daily", window="100d", weights={"fund": fund}, score=True, jobs=1)
    own = result.risk_forecasts.query("strategy == 'lw' and date.dt.year == 1992")
    breaches = int(own["beyond"].sum())
    expected = {
        "bias_of_fund": own["standardised"].std(),
        "share_beyond_of_fund": breaches / len(own),
        "p_coverage_of_fund": binomtest(breaches, len(own), 0.05).pvalue,
    }
    assert breaches > 0
    for frequency in (None, "monthly"):
        row = compare(result, "1992", frequency=frequency).set_index("strategy").loc["lw"]
        assert row[list(expected)].to_dict() == pytest.approx(expected)
    report(result, tmp_path, ["1992", "all"], formats=(), jobs=1)
    table = pd.read_csv(tmp_path / "tables/risk-models.csv").set_index("Estimator")
    in_all = result.risk_forecasts.query("strategy == 'lw'")["beyond"].sum()
    assert table.loc["LW", "Beyond the 95% value at risk: Breaches"].tolist() == [breaches, in_all]
    assert table.index[0].startswith("Portfolio fund, 1992-01 to 1992-12")
    assert all(text in result._repr_html_() for text in ("Portfolio fund", "not made on these terms: fund."))


def test_shares_are_drawn_only_while_they_were_held(panel):
    result = run(panel, "mix(lw,sample)", frequency="daily", window="100d", jobs=1)
    first_member = result.choices.query("name == 'lw'").set_index("date")["value"]
    days = pd.DatetimeIndex(result.returns["date"])
    area = result.plot("choices").axes[0].collections[0].get_paths()[0]
    assert first_member.nunique() > 1
    for day in days[1:-1]:
        held = first_member[first_member.index < day].iloc[-1]
        noon = (day - pd.Timestamp("1970-01-01")).days + 0.5
        assert not area.contains_point((noon, held + 1e-6))
        assert held < 1e-6 or area.contains_point((noon, held - 1e-6))


def test_recorded_values_are_drawn(panel):
    @estimator("recording")
    def recording(window):
        window.record(last=window.returns[-1, 0], mood="up" if window.returns[-1, 0] > 0 else "down")
        return np.eye(window.returns.shape[1])

    result = run(panel, [recording], window=12, jobs=1)
    lines = {one.get_title(): one.lines[0].get_ydata() for one in result.plot("recorded").axes}
    assert lines["last"] == pytest.approx(result.choices.query("name == 'last'")["value"].to_numpy()[:-1])
    assert lines["mood=up"].tolist() == (lines["last"] > 0).tolist()


def test_the_networks_table_and_figure():
    result = run(synthetic_market(4, 64, churn=0), "ew,sdnn-fm:epochs=8", window=60, jobs=1)
    fits = result.fits.dropna(subset="sse_out")
    ((name, count, *cells),) = networks_table(load_lineup(result)).rows
    assert (name, count) == ("SDNN-FM (epochs=8)", "16")
    outside = 1 - fits[["sse_out", "sse_out_ols", "sse_out_ols_train"]].sum() / fits["sst_out"].sum()
    wins = (fits["sse_out"] < fits["sse_out_ols"]).mean()
    expected = [*fits[["r2_in", "r2_in_ols"]].mean(), *outside, wins, fits["epoch"].median()]
    assert [cell.value for cell in cells[:7]] == pytest.approx(expected)
    assert (fits["l1"].round(6) == float(cells[7])).mean() == pytest.approx(cells[8].value)

    axes = result.plot("networks").axes
    assert [one.get_xlabel().partition(",")[0] for one in axes] == ["Mkt-RF", "SMB", "HML"]
    responses = result.responses[result.responses["date"].isin(fits["date"])].query("factor == 'SMB'")
    assert axes[1].lines[0].get_ydata() == pytest.approx(responses.groupby("z")["median"].mean().to_numpy())
