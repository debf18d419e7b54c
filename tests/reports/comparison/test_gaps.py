"""Why a strategy wins."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, compare, run
from backtest.reports.comparison.lineup import load_lineup
from backtest.reports.comparison.measures.gaps import Cause, Gap, gaps_of
from backtest.reports.tables.findings import finding
from backtest.reports.tables.formats import to_text
from backtest.reports.tables.subjects.gaps import gap_in_words, gap_table

CRASH = "2003-06-30"


@pytest.fixture(scope="module")
def returns():
    """`lw` holds mostly the calm asset, and is less risky than `ew` until that asset crashes once."""
    dates = pd.date_range("1995-01-31", "2003-08-31", freq="ME")
    shocks = np.random.default_rng(0).normal(size=(len(dates), 8)) * [0.01, *[0.07] * 7]
    table = pd.DataFrame(shocks, dates, ["calm", *"bcdefgh"])
    table.loc[CRASH, "calm"] = -0.5
    return table


@pytest.fixture(scope="module")
def crashed(returns):
    return run(Panel.from_frames(returns), "ew,lw", window=48, jobs=1)


def test_one_bad_return_is_named_and_the_gap_given_without_it(crashed):
    row = compare(crashed).set_index("strategy").loc["ew"]
    gross = crashed.returns.pivot(index="date", columns="strategy", values="gross")
    moves = crashed.movers.query("asset == 'calm'").pivot(index="date", columns="strategy", values="contribution")
    weights = crashed.weights.query("asset == 'calm' and '2003-05-01' < date < '2003-06-01'").set_index("strategy")[
        "weight"
    ]
    assert moves.loc[CRASH].to_dict() == pytest.approx((-0.5 * weights).to_dict())

    def lead(table):
        return 1 - table["ew"].std() / table["lw"].std()

    mended = gross.sub(moves.loc[moves["ew"].abs().nlargest(5).index], fill_value=0)
    assert row[["rival", "lead_dates", "lead_assets"]].tolist() == ["lw", "2003-06", "calm"]
    assert row["lead"] == pytest.approx(lead(gross))
    assert row["lead_without_dates"] == pytest.approx(lead(gross.drop(CRASH)))
    assert row["lead_without_assets"] == pytest.approx(lead(mended))
    assert row["lead_without_dates"] < 0 < row["lead"]
    excluded = compare(crashed, exclude="2003-06").set_index("strategy")
    assert excluded.loc["lw", "rival"] == "ew"


def test_the_table_and_the_finding_tell_it(crashed):
    lineup = load_lineup(crashed)
    text = to_text(gap_table("why", "Why", lineup, {"All assets": gaps_of(lineup, None, lineup.whole, "gross")}))
    assert "EW against LW" in text
    assert "calm, -50%" in text
    assert "2003-06-30, -50%" in text
    records = compare(crashed).assign(top=None).to_dict("records")
    words = " ".join(finding(lineup, records, "gross", lineup.whole))
    assert "Most of their gap in variance comes from 2003-06: without it, LW is ahead" in words


def test_a_share_says_what_it_is_a_share_of(crashed):
    dates = [Cause("2001-01", 0.1, (0.092, 0.1)), Cause("2001-02", 0.08, (0.093, 0.1))]
    gap = Gap("ew", "lw", (0.09, 0.1), dates, 9, [Cause("b", 0.57, (0.096, 0.1))], has_moves=True)
    assert gap_in_words(load_lineup(crashed), gap) == (
        "EW leads LW, its nearest rival, by 10.0%. It takes 9 dates to make up half of their gap in variance. "
        "The largest 2 make up 18% of that gap: without them, the lead is 7.0%. "
        "The largest moves of b make up 57% of that gap: without them alone, the lead is 4.0%."
    )


def test_a_tiny_lead_gives_no_huge_share(crashed):
    lineup = load_lineup(crashed)
    cause = Cause("b", 43.21, (0.102, 0.1))
    gap = Gap("ew", "lw", (0.09995, 0.1), [cause._replace(name="2001-01")], 1, [cause], has_moves=True)
    text = to_text(gap_table("why", "Why", lineup, {"All assets": [gap]}))
    assert "4321" not in text
    assert sum(line.startswith(("2001-01", "Asset b")) and "over 100" in line for line in text.splitlines()) == 2
    assert "The largest moves of b make up all of that gap: without them alone, LW is ahead" in gap_in_words(
        lineup, gap
    )


def test_moves_are_matched_to_the_dates_of_a_later_period(crashed):
    row = compare(crashed, "2002-01:").set_index("strategy").loc["ew"]
    assert row[["lead_dates", "lead_assets"]].tolist() == ["2003-06", "calm"]
    assert row["lead_without_assets"] < 0


def test_a_copy_is_no_rival(returns):
    twins = run(Panel.from_frames(returns), {"ew": "ew", "again": "ew", "lw": "lw"}, window=48, jobs=1)
    assert compare(twins)["rival"].dropna().tolist() == ["lw"]
