"""Attributes, caps and members from users' own files."""

import numpy as np
import pytest

from backtest import import_data
from backtest.core.errors import DataError
from backtest.core.time.months import parse_day
from backtest.data.importer import describe_files
from tests.data.made_up import market, notes


@pytest.fixture
def returns(save):
    return save(market(assets=3)[0].head(6), "returns.csv")


def known(panel, name, date="2000-03-31"):
    return panel.attributes.known_on(parse_day(date), np.arange(3))[name].tolist()


def test_the_identifier_is_the_column_that_matches(returns, write):
    text = 'A fund\nStock,"-"\n\nTicker,SEDOL,Sector\nx,S00,a\ny,S01,b\nz,S02,a\nUSD,-,Cash\n\n'
    file = write(text + "Not advice, of any kind, at all, to anyone\n")
    panel = import_data(returns, attributes=file)
    assert known(panel, "Sector") == ["a", "b", "a"]
    assert "asset: SEDOL" in describe_files(returns, attributes=file)[1]
    caps = write("date,isin,ticker,mcap\n2000-01-31,X1,S00,5\n2000-01-31,X2,S01,6\n2000-01-31,X3,S02,7\n", "caps.csv")
    assert import_data(returns, caps=caps).table["mcap"].dropna().tolist() == [5, 6, 7]


def test_a_column_of_mixed_cells_is_text(returns, write):
    panel = import_data(returns, attributes=write("Symbol,Sector,Founded\nS00,a,1900\nS01,a,1907\nS02,b,2001 (1920)\n"))
    assert known(panel, "Founded") == ["1900", "1907", "2001 (1920)"]
    assert "Founded is text, because of '2001 (1920)'" in notes(panel)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("Utilities. utilities Energy", ["utilities", "utilities", "Energy"]),
        ("Oil&Gas oil_and_gas Oil", ["Oil&Gas", "Oil&Gas", "Oil"]),
        ("A+ A A-", ["A+", "A", "A-"]),
    ],
)
def test_one_group_has_one_spelling(returns, write, groups, expected):
    text = "asset,g\n" + "".join(f"S0{at},{group}\n" for at, group in enumerate(groups.split()))
    assert known(import_data(returns, attributes=write(text)), "g") == expected


def test_an_attribute_lapses_at_its_end(returns, write):
    text = "asset,from,to,x\nS00,2000-01-01,2000-02-29,1\nS01,2000-01-01,2000-02-29,2\nS01,2000-02-29,,3\nS02,,,4\n"
    panel = import_data(returns, attributes=write(text))
    assert known(panel, "x", "2000-02-29") == [1, 3, 4]
    np.testing.assert_array_equal(known(panel, "x", "2000-03-01"), [np.nan, 3, 4])


@pytest.mark.parametrize(
    "text",
    [
        "asset,date,filing date,x\nS00,1999-12-31,2000-03-31,1\nS00,2000-03-31,2000-05-31,2\n",
        "asset,Stichtag,x\nS00,2000-03-31,1\nS00,2000-05-31,2\n",
        "asset,year,month,x\nS00,2000,3,1\nS00,2000,5,2\n",
    ],
)
def test_an_attribute_counts_from_when_it_was_known(returns, write, text):
    panel = import_data(returns, attributes=write(text))
    found = [known(panel, "x", date)[0] for date in ("2000-03-30", "2000-03-31", "2000-05-31")]
    np.testing.assert_array_equal(found, [np.nan, 1, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [("asset,year,x\nS00,1999,1\nS00,2000,2\n", "column 'date'"), ("asset,field,x\nS00,a,1\nS00,b,2\n", "stacks")],
)
def test_keeping_one_duplicate_cannot_hide_a_key(returns, write, text, message):
    with pytest.raises(DataError, match=message):
        import_data(returns, attributes=write(text), duplicates="last")


def members(panel):
    return panel.table.groupby("asset")["member"].agg(lambda flags: "".join(str(int(one)) for one in flags)).tolist()


@pytest.mark.parametrize(
    ("today", "first"),
    [
        ("S00\nS02\n", "111111"),
        ('date,tickers\n2024-01-02,"S00,S02"\n', "111111"),
        ("Symbol,Security,Date added\nS00,Alpha,2000-02-10\nS02,Gamma,2000-03-20\n", "011111"),
    ],
)
def test_a_list_of_changes_needs_todays_members(returns, write, today, first):
    changes = write("date,add,remove\n2000-03-20,S02,S01\n", "changes.csv")
    with pytest.raises(DataError, match=r"whether S00 were members.*second --members"):
        import_data(returns, members=changes)
    assert members(import_data(returns, members=[changes, write(today, "today.csv")])) == [first, "110000", "001111"]


def test_a_list_of_changes_may_open_with_all_members(returns, write):
    file = write('date,add,remove\n1999-01-04,"S01,S02",\n2000-03-20,,S01\n')
    assert members(import_data(returns, members=file)) == ["000000", "110000", "111111"]


def test_a_list_dated_on_a_month_end_counts_from_that_months_close(returns, write):
    lists = "date,tickers\n1999-12-31,S00\n{},S01\n"  # April 2000 closed on Friday the 28th
    assert members(import_data(returns, members=write(lists.format("2000-04-30"))))[:2] == ["111000", "000111"]
    assert members(import_data(returns, members=write(lists.format("2000-04-29"))))[:2] == ["111100", "000011"]
    assert members(import_data(returns, members=write("ticker,from,to\nS00,,2000-04-29\n")))[0] == "111100"


def test_two_indexes_are_not_one(returns, write):
    with pytest.raises(DataError, match="several indexes"):
        import_data(returns, members=write("index,ticker,from,to\nlarge,S00,,\nsmall,S01,,\n"))
