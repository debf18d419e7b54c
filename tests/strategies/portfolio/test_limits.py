"""The limits table, and limits on screened, absent and undescribed assets."""

import io

import numpy as np
import pandas as pd
import pytest

from backtest.core.errors import DataError, SettingsError
from backtest.data.readers.user_tables.limits import read_limits
from backtest.strategies.covariance import Dense
from backtest.strategies.portfolio.limit_table import TableLimit, limits_from_table
from backtest.strategies.portfolio.rules import Rule
from tests.strategies.portfolio.portfolios import facts_of


def limits(*rows):
    return limits_from_table(read_limits(pd.read_csv(io.StringIO("\n".join(["on,name,min,max", *rows])))))


def weights_under(rows, facts, **rule):
    """For uncorrelated assets of equal risk."""
    return Rule.of(limits=limits(*rows), **rule).choose(Dense(np.eye(len(facts.screen.shown))), facts)[0]


def test_the_table_is_read_as_written():
    assert limits("Asset, IBM ,0.01,5%", "sector,*,,0.25", ",,,", "beta,,0.8,1.2", "sector,*,,0.25") == (
        TableLimit("asset", "IBM", 0.01, 0.05),
        TableLimit("sector", "*", None, 0.25),
        TableLimit("beta", "", 0.8, 1.2),
    )
    assert limits("asset,10107,,0.05", "beta,,,1")[0].name == "10107"  # pandas read it as 10107.0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("sector,*,,25", "percentage"),
        ("asset,IBM,0.05,0.01", "min above its max"),
        ("asset,,,0.1", "names no asset"),
        ("beta,IBM,,1", "whole portfolio"),
        ("sector,*,,", "no min and no max"),
        ("sector,*,,inf", "not finite"),
        (",IBM,,0.1", "what it is on"),
        (",,,", "no rows"),
    ],
)
def test_bad_rows_are_refused(row, message):
    with pytest.raises(SettingsError, match=message):
        limits(row)


def test_groups_and_exposures():
    facts = facts_of(4, sector=["Tech", "Tech", "Tech", "Oil"], code=[45, 45, 45, 10], beta=[0, 1, 1, 2])
    for row in ("sector,*,,0.6", "sector,tech,,0.6", "sector,Oil,0.4,", "code,45,,0.6", "code,*,0.4,"):
        assert weights_under([row], facts) == pytest.approx([0.2, 0.2, 0.2, 0.4])
    assert weights_under(["beta,,,0.8"], facts) == pytest.approx([0.35, 0.25, 0.25, 0.15])


@pytest.mark.parametrize("row", ["sector,*,,0.5", "sector,Utilities,,0.5", "sector,utilities.,,0.5"])
def test_no_spelling_of_a_group_escapes_its_limit(row):
    facts = facts_of(4, sector=["Utilities", "Utilities.", "UTILITIES", "Energy"])
    assert weights_under([row], facts) == pytest.approx([1 / 6, 1 / 6, 1 / 6, 0.5])


def test_ratings_that_differ_by_a_sign_are_different_groups():
    facts = facts_of(3, rating=["A+", "A", "A-"])
    assert weights_under(["rating,A,,0.2"], facts) == pytest.approx([0.4, 0.2, 0.4])


@pytest.mark.parametrize("on", ["active sector", "Active_sector", "active: sector"])
def test_an_active_bound_is_on_the_difference_from_the_benchmark(on):
    facts = facts_of(3, sector=list("xxy"), mcap=[1, 1, 8])
    assert weights_under([f"{on},*,-10%,10%"], facts) == pytest.approx([0.15, 0.15, 0.7])


def test_limits_hold_for_each_of_a_merged_group():
    facts = facts_of(4, [0, 1, 2, 0], sector=list("xxxy"))
    assert weights_under(["asset,A3,,0.1"], facts) == pytest.approx([0.1, 0.4, 0.4, 0.1])
    assert weights_under(["asset,A3,0.3,"], facts) == pytest.approx([0.3, 0.2, 0.2, 0.3])
    assert weights_under(["sector,y,,0.1"], facts) == pytest.approx([0.1, 0.4, 0.4, 0.1])
    with pytest.raises(SettingsError, match=r"asset,A0,,0.1; asset,A3,0.2,.*Near-copies.*A0; A3"):
        weights_under(["asset,A0,,0.1", "asset,A3,0.2,"], facts)


@pytest.mark.parametrize("objective", ["variance", "risk-parity", "diversification", "tracking-error"])
def test_a_hidden_asset_is_held_at_its_minimum_and_counts_in_its_group(objective):
    facts = facts_of(3, [0, 1, -1], sector=list("xyy"), mcap=[1, 1, 1])
    assert weights_under(["asset,*,0.1,"], facts, objective=objective) == pytest.approx([0.45, 0.45, 0.1])
    weights = weights_under(["asset,*,0.1,", "sector,y,,0.4"], facts, objective=objective)
    assert weights == pytest.approx([0.6, 0.3, 0.1])


def test_what_is_absent_meets_a_maximum_but_not_a_minimum():
    facts = facts_of(3, [0, 1, -1], sector=["Energy", "Tech", "Mining"])
    assert weights_under(["asset,IBM,,0.1", "sector,Banks,0,0.1", "sector,*,0.1,"], facts) == pytest.approx(
        [0.5, 0.5, 0]
    )
    for row, words in [
        ("asset,IBM,0.01,", "no asset 'IBM'"),
        ("sector,Enrgy,0.1,", "'Energy'"),
        ("sector,Mining,0.1,", ""),
    ]:
        with pytest.raises(SettingsError, match=f"2020-01-31.*{row}.*{words}"):
            weights_under([row], facts)


def test_a_mistyped_group_gets_a_suggestion():
    values = {"sector": np.array(["Energy", None, "Tech"], object), "code": np.array([45.0, np.nan])}
    Rule.of(limits=limits("sector,tech,,0.1", "code,45,,0.1", "sector,*,,0.5")).check_groups(values)
    with pytest.raises(SettingsError, match="Did you mean 'Energy'"):
        Rule.of(limits=limits("sector,Enrgy,,0.1")).check_groups(values)


@pytest.mark.parametrize("row", ["sector,*,,0.9", "sector,x,,0.9", "beta,,,2"])
def test_assets_that_lack_an_attribute_are_named(row):
    values = {"sector": ["x", None, "y", None], "beta": [1, np.nan, 1, np.nan]}
    with pytest.raises(DataError, match=r"2020-01-31.*: A1; A3\."):
        weights_under([row], facts_of(4, **values))
    assert weights_under([row], facts_of(4, [0, -1, 1, -1], **values)) == pytest.approx([0.5, 0, 0.5, 0])


def test_text_has_no_exposure():
    with pytest.raises(SettingsError, match=r"sector,\*,,0.25"):
        weights_under(["sector,,,0.5"], facts_of(2, sector=["x", "y"]))


@pytest.mark.parametrize(
    ("rows", "rule", "named"),
    [
        (["sector,*,,0.4", "beta,,0,2", "asset,A0,,0.5"], {"long_only": True}, "sector,*,,0.4"),
        (["beta,,0,2", "sector,x,0.7,"], {"long_only": True, "max_weight": 0.3}, "--max-weight 0.3; sector,x,0.7,"),
        (["beta,,1.6,", "sector,*,,1"], {"long_only": True, "gross": 2}, "--long-only; beta,,1.6,"),
        (["beta,,1.7,", "asset,A1,,0.5"], {"gross": 1.2}, "--gross 1.2; beta,,1.7,"),
        (["asset,A0,,-0.1"], {"objective": "risk-parity"}, "--objective risk-parity (no shorts); asset,A0,,-0.1"),
        (["asset,*,0.3,"], {"objective": "mean-variance", "signal": "beta"}, "asset,*,0.3,"),
    ],
)
def test_only_the_limits_that_clash_are_named(rows, rule, named):
    with pytest.raises(SettingsError) as raised:
        weights_under(rows, facts_of(4, sector=list("xxyy"), beta=[0.5, 1, 1, 1.5]), **rule)
    assert str(raised.value).startswith("On 2020-01-31")
    assert f"sum to 1: {named}. Loosen" in str(raised.value)


def test_a_hidden_asset_counts_toward_gross_exposure():
    facts = facts_of(3, [0, 1, -1])
    rule = Rule.of(gross=1.2, limits=limits("asset,A2,0.1,"))
    assert rule.choose(Dense(np.array([[1.0, 1.56], [1.56, 3.12]])), facts)[0] == pytest.approx([1, -0.1, 0.1])
