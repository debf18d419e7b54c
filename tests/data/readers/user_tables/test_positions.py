"""Holdings, weights and benchmarks, as people type them and as brokers and funds export them."""

import numpy as np
import pandas as pd
import pytest

from backtest.core.errors import DataError
from backtest.core.time.months import day_name
from backtest.data.readers.user_tables.holdings import read_holdings
from backtest.data.readers.user_tables.weights import read_benchmark, read_weights
from backtest.data.store.attributes import ALWAYS

KNOWN = ["A", "B", "CASH", "SUM", "W"]
FUND = """Example Equity Fund
Positions at,"Dec 31, 2020"
Stock,"-"
Cash,"-"
\xa0
Name,SEDOL,Ticker,Asset Class,Market Value,Weight (%),Shares,Price,Currency
"ALPHA","B000011","A","Equity","6,000.00","60.00","100.00","60.00",USD
"BETA","B000022","B","Equity","4,000.00","40.00","100.00","4,000.00",JPY
"INDEX MAR 21","-","ESH1","Futures","0.00","0.00","1.00","3,700.00",USD
\xa0
"A legal note, which runs
over two lines."
Holdings change, and so do weights, values, prices, shares, sectors, classes, names, tickers, rates, and more
"""


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("asset,weight\nA,0.6\nB,0.4\n", None),
        ("asset,weight\nA,60\nB,40\n", None),
        (",weight\nA,0.6\nB,0.4\n", None),
        ("asset,Weight (bps)\nA,6000\nB,4000\n", None),
        ("Ticker;Weight\nA;60,0%\nB;40,0%\nTotal;100,0%\n", None),
        ("Holding,Value\nA,600\nB,400\n,1000\n", 1000),
        ("Name,Ticker,Value\nAlpha,a,600\nBeta,b,400\nTotal equities,,1000\n", 1000),
        ("Symbol,Position,Mkt Value\nA,1,600\nB,90,400\n", 1000),
        ('Symbol,% of Account,Current Value\nA,20,$200\nB,40,"$400.00"\nA,40,$400\n\nSource: my broker\n', 1000),
        ("symbol,shares,price\nA,6,100\nB,80,5\n", 1000),
        ("symbol,contracts,price,multiplier\nA,6,10,10\nB,80,5,\n", 1000),
        ("symbol,Market value ($000s)\nA,0.6\nB,0.4\n", 1000),
        ("symbol,value\nEquities\nA,600 USD\nB,400 USD\n", 1000),
        ("symbol,value,currency\nA,600,usd\nB,400,USD\n", 1000),
        ("symbol,value,value (EUR),currency\nA,1,600,USD\nB,90000,400,JPY\n", 1000),
        ("symbol,value,% of NAV,currency\nA,1,60,USD\nB,90000,40,JPY\n", None),
        ("account,symbol,value,term\nIRA,A,600,Long\nJoint,B,400,Short\n", 1000),
        ('symbol,value,price\nA,"6,000",1.50\nB,"4,000",2.25\n', 10_000),
        ("date,A,B\n2020-01-31,0.6,0.4\n", None),
        (FUND, None),
    ],
)
def test_one_portfolio_however_it_is_written(write, text, value):
    held = read_holdings(write(text), KNOWN)
    assert held.weights.to_dict() == pytest.approx({"A": 0.6, "B": 0.4})
    assert held.value == pytest.approx(value)


@pytest.mark.parametrize(
    "text",
    [
        "Symbol,Side,Market Value\nA,Long,13000\nB,Short,3000\n",
        "Symbol,L/S,Market Value\nA,L,13000\nB,S,-3000\n",
        "Symbol,Position,Weight\nA,long,130%\nB,SHORT,30%\n",
        "Symbol,Quantity,Market Value\nA,100,13000\nB,-50,3000\n",
        "Symbol,Market Value\nLong positions\nA,13000\nShort positions\nB,(3000)\n",
    ],
)
def test_a_short_is_negative_however_it_is_marked(write, text):
    assert read_holdings(write(text), KNOWN).weights.to_dict() == pytest.approx({"A": 1.3, "B": -0.3})


@pytest.mark.parametrize(
    "row", ["cash,,", "Cash & bills,,", "$CASH,,", "USD,,", "USD Cash,,", ",Cash,", "X,Fund,Money Market", "CASH,,Cash"]
)
def test_cash_counts_toward_the_total_and_is_never_the_stock(write, row):
    held = read_holdings(write(f"asset,name,asset class,value\nA,Alpha,Equity,900\n{row},100\n"), KNOWN)
    assert held.weights.to_dict() == {"A": 0.9}


def test_stocks_may_be_named_like_cash_or_a_total(write):
    held = read_holdings(write("asset,value\nCASH,500\nSUM,300\ncash balance,200\nSum,1000\n"), KNOWN)
    assert held.weights.to_dict() == {"CASH": 0.5, "SUM": 0.3}
    assert read_holdings(write("asset,value,type\nCASH,5,Equity\n"), KNOWN).weights.to_dict() == {"CASH": 1}
    assert read_holdings(pd.Series({"CASH": 0.5, "b": 0.3}), KNOWN).weights.to_dict() == {"CASH": 0.5, "B": 0.3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Symbol,Position\nA,10\n", "need a column 'price'"),
        ("A,0.6\nB,0.4\n", "needs a header"),
        ("Symbol,Position,Mkt Value\nA,1,\nB,2,5\n", "no amount for A"),
        ("asset,value\nA,1\n,5\n", "amount without an identifier"),
        ("asset,value\nA,1\nThe Very Long Name Company,5\n", "no asset named The Very"),
        ("asset,value\nA,1\nTotal System Services,5\n", "no asset named Total System"),
        ("asset,value\nA,1\nNOK,5\n", "no asset named NOK"),
        ("asset,value,type\nA,1,Cash\nZZ,5,Cash\n", "no asset named ZZ"),
        ("asset,value,currency\nA,1,USD\nB,1,\n,5,USD\n", "amount without an identifier"),
        (",weight\nIBM,1\n", "no asset named IBM"),
        ("asset,value\nA,1,000\nB,5\n", "line 2: more cells"),
        ("asset,value,currency\nA,10000,USD\nB,1500000,JPY\n", r"several currencies \(USD; JPY\)"),
        ("asset,shares,price,ccy\nA,1,2,GBP\nB,1,200,GBp\n", "several currencies"),
        ("asset,value\nA,$100\nB,€100\n", "several currencies"),
        ("asset,value,FX rate\nA,100,1\nB,100,150\n", "several currencies"),
        ("asset,value\nA,100\nUSD,100\nJPY,100\n", "several currencies"),
        ("asset,value,side\nA,100,buy\n", "neither long nor short"),
        ("asset,value,side\nA,300,long\nB,-100,long\n", "beside a negative amount"),
        ("asset,value,is_short\nA,300,no\nB,100,yes\n", "Head it 'side'"),
        ("asset,value,book\nA,300,long\nB,100,short\n", "Head it 'side'"),
        ("asset,value\nA,300\nSecurities sold short\nB,100\n", "are positive"),
        ("asset,value,put/call\nA,300,\nA,100,Put\n", "is an option"),
        ("date,asset,value\n2020-01-31,A,300\n2020-02-28,A,310\n", "several dates"),
        ("Stichtag,asset,value\n2020-01-31,A,300\n2020-02-28,A,310\n", "several dates"),
        ("fund,asset,weight\nx,A,1\ny,A,1\n", "sum to 2.*'fund' has x; y"),
        ("asset,value\nA,900\nCASH,100\n", "could be cash"),
        ("asset,weight,weight\nA,0.9,1\n", "two columns"),
    ],
)
def test_what_changes_the_meaning_is_never_passed_over(write, text, message):
    with pytest.raises(DataError, match=message):
        read_holdings(write(text), KNOWN)


def test_the_decimal_mark_can_be_told(write):
    file = write("asset;value\nA;1.500\nB;500\n")
    with pytest.raises(DataError, match="--decimal"):
        read_holdings(file, KNOWN)
    assert read_holdings(file, KNOWN, decimal="comma").value == 2000
    assert read_holdings(file, KNOWN, decimal="point").value == 501.5


def test_a_workbook_may_open_with_a_cover_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "fund.xlsx") as book:
        pd.DataFrame({"About": ["Prepared for the board"]}).to_excel(book, sheet_name="Cover", index=False)
        pd.DataFrame({"Ticker": ["A"], "Value": [1.234]}).to_excel(book, sheet_name="Fund", startrow=2, startcol=1)
    assert read_holdings(tmp_path / "fund.xlsx", KNOWN).value == 1.234


WIDE = pd.DataFrame(
    {"A": [0.6, 0.5], "W": [0.4, np.nan], "cash": [0, 0.5]}, pd.to_datetime(["2020-01-31", "2020-02-28"])
)


@pytest.mark.parametrize(
    "source",
    [
        "date,asset,weight\n2020-01-31,A,0.6\n2020-01-31,W,0.4\n2020-02-28,A,0.5\n2020-02-28,cash,0.5\n",
        "Date;Ticker;Target weight (%)\n28.02.2020;Cash;50\n28.02.2020;a;50\n31.01.2020;W;40,0\n31.01.2020;A;60,0\n",
        "date,asset,weight\n2020-01-31,A,60%\n,W,40%\n,Total,100%\n2020-02-28,A,50%\n,cash,50%\n",
        "date,asset,value\n2020-01-31,A,6\n2020-01-31,W,4\n2020-02-28,A,11\n2020-02-28,cash,11\n",
        "date,A,W,Cash,Total\n2019-12-31,0,0,0,0\n2020-01-31,60,40,,100\n2020-02-28,50,,50,100\nMean,55,20,25,\n",
        "asset,2019-12-31,2020-01-31,2020-02-28\nA,,0.6,0.5\nW,,0.4,\ncash,,0,0.5\n",
        WIDE,
        WIDE.stack().dropna(),
        WIDE.rename_axis(index="date", columns="asset").stack().dropna().rename("weight").reset_index(),
    ],
)
def test_one_history_however_it_is_written(write, source):
    history = read_weights(write(source) if isinstance(source, str) else source, KNOWN)
    assert list(map(day_name, history.days)) == ["2020-01-31", "2020-02-28"]
    assert history.assets.tolist() == [0, 4]
    np.testing.assert_allclose(history.weights, [[0.6, 0.4], [0.5, 0]])
    np.testing.assert_allclose(history.cash, [0, 0.5])


def test_rounding_is_scaled_away_and_a_missing_row_is_not(write):
    rows = "date,asset,weight\n2020-01-31,A,{0}\n2020-01-31,B,{0}\n2020-01-31,W,{0}\n"
    np.testing.assert_allclose(read_weights(write(rows.format(0.33)), KNOWN).weights, [[1 / 3] * 3])
    with pytest.raises(DataError, match=r"0.969 on 2020-01-31.*'cash'"):
        read_weights(write(rows.format(0.323)), KNOWN)
    assert read_weights(write(rows.format(0.5) + "2020-01-31,cash,-0.5\n"), KNOWN).cash.tolist() == [-0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,weight\nA,1\n", "needs a column 'date'"),
        ("date,asset,weight\n2020-01-31,A,0.5\n2020-01-31,ZZ,0.5\n", "no asset named ZZ"),
        ("date,asset,weight\n01/02/2020,A,1\n", "--date-order"),
        ("date,asset,weight\n,A,1\n2020-01-31,A,1\n", "line 2: the date is missing"),
        ("date,A,B\n2020-01-31,1,#N/A\n", "is no weight"),
    ],
)
def test_a_doubtful_history_is_refused(write, text, message):
    with pytest.raises(DataError, match=message):
        read_weights(write(text), KNOWN)


@pytest.mark.parametrize(
    "text", [FUND, "ticker,market cap\nA,6e9\nB,4e9\n", "asset,weight,benchmark weight\nA,1,0.6\nB,0,0.4\n"]
)
def test_a_benchmark_may_be_undated(write, text):
    benchmark = read_benchmark(write(text), KNOWN)
    assert benchmark.days.tolist() == [ALWAYS]
    np.testing.assert_allclose(benchmark.weights, [[0.6, 0.4]])
