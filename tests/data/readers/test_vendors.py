"""Vendors' files whose plain reading gives wrong returns."""

import numpy as np
import pandas as pd
import pytest

from backtest import import_data
from backtest.core.errors import DataError
from tests.data.made_up import DAYS, fine_table, long, market, notes, prices_of, same

RETURNS = market(assets=3)[0].head(24)
PRICES = prices_of(RETURNS)
TICKERS = [f"{name} US Equity" for name in RETURNS]


def workbook(tmp_path, heading_rows, *fields):
    body = [[date, *(field.loc[date, name] for name in RETURNS for field in fields)] for date in RETURNS.index]
    padded = [row + [None] * (len(body[0]) - len(row)) for row in heading_rows]
    pd.DataFrame([*padded, *body]).to_excel(tmp_path / "book.xlsx", header=False, index=False)
    return tmp_path / "book.xlsx"


def spanning(width):
    return [None, *(text for ticker in TICKERS for text in [ticker, *[None] * (width - 1)])]


@pytest.mark.parametrize("other", ["PE_RATIO", "RETURN_COM_EQY", "BETA_ADJ_OVERRIDABLE"])
@pytest.mark.parametrize("descriptions", [[], [[None, *["Last Price", "Something", "Current Market Cap"] * 3]]])
def test_bloombergs_other_fields_are_ignored(tmp_path, other, descriptions):
    rows = [spanning(3), *descriptions, ["Dates", *["PX_LAST", other, "CUR_MKT_CAP"] * 3]]
    panel = import_data(workbook(tmp_path, rows, PRICES, RETURNS * 9, PRICES * 0 + 7))
    same(panel.returns, RETURNS.iloc[1:].set_axis(TICKERS, axis=1))
    assert set(panel.table["mcap"]) == {7e6}


def test_bloombergs_total_return_is_in_percent(tmp_path):
    rows = [spanning(2), ["Dates", *["PX_LAST", "DAY_TO_DAY_TOT_RETURN_GROSS_DVDS"] * 3]]
    same(import_data(workbook(tmp_path, rows, PRICES**2, RETURNS * 100)).returns, RETURNS.set_axis(TICKERS, axis=1))


@pytest.mark.parametrize(
    "rows",
    [
        [spanning(1), ["Dates"]],
        [spanning(1), [None, "Alpha", "Beta", "Gamma"], ["Dates"]],
        [spanning(1), ["Dates", "PX_MID", "PX_MID", "PX_MID"]],
        [spanning(1), ["Currency", "USD", "USD", "USD"]],
    ],
)
def test_the_names_may_stand_above_the_header(tmp_path, rows):
    panel = import_data(workbook(tmp_path, rows, PRICES), kind="prices")
    same(panel.returns, RETURNS.iloc[1:].set_axis(TICKERS, axis=1))


def test_naming_a_field_never_leaves_one_asset_of_three(tmp_path):
    fields = ["Dates", *["PX_MID", "OTHER"] * 3]
    options = {"kind": "prices", "value_column": "PX_MID"}
    assert list(import_data(workbook(tmp_path, [spanning(2), fields], PRICES, PRICES), **options).assets) == TICKERS
    with pytest.raises(DataError, match="row above its columns"):
        import_data(workbook(tmp_path, [fields], PRICES, PRICES), **options)


@pytest.mark.parametrize("names", ["prccm ajexm trfm cshom", "prccd ajexdi trfd cshoc"])
@pytest.mark.parametrize("named", [False, True])
def test_compustats_prices_are_adjusted(write, names, named):
    text = f"""gvkey,iid,datadate,{names.replace(" ", ",")}
1,01,2020-03-31,30,1,,30
1,01,2020-01-31,45,1.5,1,20
1,01,2020-02-28,30,1,1.1,30
2,01,2020-01-31,10,1,,5
2,01,2020-02-28,12,1,,5
2,01,2020-03-31,9,1,,5
"""
    panel = import_data(write(text), value_column=names.split()[0] if named else None)
    np.testing.assert_allclose(panel.returns, [[0.1, 0.2], [0, -0.25]], atol=1e-12)
    assert panel.table["mcap"].tolist() == [900, 900, 60, 45]
    assert "Dividends are left out" not in notes(panel)


def test_compustat_without_its_dividend_factor_says_so(write):
    panel = import_data(write("gvkey,datadate,prccm,ajexm\n1,2020-01-31,45,1.5\n1,2020-02-28,33,1\n"))
    assert panel.returns.iloc[0, 0] == pytest.approx(0.1)
    assert "Dividends are left out" in notes(panel)


def test_datastream_on_wrds(save):
    table = long(PRICES, "ri").rename(columns={"asset": "infocode", "date": "marketdate"})
    same(import_data(save(table)).returns, RETURNS.iloc[1:])


def test_caps_in_several_currencies_are_never_ranked(save):
    table = long(RETURNS).assign(mcap=5.0, currency=lambda rows: rows["asset"].map({"S00": "JPY"}).fillna("USD"))
    panel = import_data(save(table))
    assert "mcap" not in panel.columns and "several currencies (JPY; USD)" in notes(panel)
    with pytest.raises(DataError, match=r"several currencies.*mcap_usd"):
        import_data(save(RETURNS), caps=save(table.drop(columns="ret"), "caps.csv"))
    assert "mcap" in import_data(save(table.rename(columns={"mcap": "mcap_usd"}))).columns
    assert "mcap" in import_data(save(table.assign(currency="JPY"))).columns


DAILY = prices_of(market(DAYS, 2)[0])


def weekly_bars(asset, weekday):
    """As Yahoo has them, with the true closes by their own dates."""
    days = DAILY[asset]["2014-01-06":"2015-05-29"].iloc[weekday:]
    weeks = days.groupby((days.index - days.index[0]).days // 7)
    closes = weeks.tail(1).iloc[:-1]
    bars = pd.DataFrame({"Open": 1.0, "Close": closes, "Adj Close": closes, "Volume": 5})
    return bars.set_axis(weeks.head(1).index[:-1]), closes


@pytest.mark.parametrize("weekday", range(5))
def test_a_weekly_bar_is_dated_by_its_close_whatever_day_it_began(save, weekday):
    bars, closes = weekly_bars("S00", weekday)
    found = fine_table(import_data(save(bars, "S00.csv"), dated_by_start=weekday == 4))
    same(found, closes.pct_change().to_frame().loc[found.index], 1e-7)
    kept = fine_table(import_data(save(bars.set_axis(closes.index), "S00.csv"), shift=0))
    same(kept, found, 1e-7)


def test_weeks_that_begin_on_different_days_are_not_merged(save, tmp_path):
    save(weekly_bars("S00", 0)[0], "in/S00.csv")
    save(weekly_bars("S01", 2)[0], "in/S01.csv")
    with pytest.raises(DataError, match="on Monday for S00, and on Wednesday for S01"):
        import_data(tmp_path / "in")


def test_a_new_listings_one_bar_goes_along_with_the_others(save, tmp_path):
    save(weekly_bars("S00", 1)[0], "in/S00.csv")
    save(weekly_bars("S01", 1)[0].tail(1), "in/S01.csv")
    assert set(fine_table(import_data(tmp_path / "in")).index.day_of_week) == {0}


def test_wednesday_closes_without_bars_keep_their_dates(save):
    closes = DAILY[DAILY.index.day_of_week == 2]
    assert set(fine_table(import_data(save(closes), kind="prices")).index.day_of_week) == {2}


def test_prices_that_run_below_zero_spoil_their_whole_asset(save):
    prices = DAILY.assign(S00=DAILY["S00"] - DAILY["S00"].quantile(0.2))
    with pytest.raises(DataError, match=r"subtracted: every price of S00.*--drop-invalid"):
        import_data(save(prices), kind="prices")
    assert list(import_data(save(prices), kind="prices", drop_invalid=True).assets) == ["S01"]
    quoted = DAILY.copy()
    quoted.iloc[50:60, 0] *= -1
    assert list(import_data(save(quoted), kind="prices", drop_invalid=True).assets) == ["S00", "S01"]


def test_a_row_of_totals_is_no_date(write):
    assert import_data(write("date,A\n2020-01-31,0.1\n2020-02-28,-0.2\nTotal,-0.1\n")).returns["A"].tolist() == [
        0.1,
        -0.2,
    ]


def test_a_payment_date_alone_cannot_show_a_partial_return(write):
    text = (
        "PERMNO,date,RET,DLSTCD,DLRET,DLPDT,EXCHCD{0}\n1,20000131,0.1,,,,3{1}\n1,20000229,,574,-0.4,20000225,3{2}\n"
        "2,20000131,0.1,,,,3{1}\n2,20000229,-0.1,,,,3{1}\n"
    )
    with pytest.raises(DataError, match=r"1 2000-02 \(-0.4\).*DLSTDT or DLPRC"):
        import_data(write(text.format("", "", "")))
    partial = 0.6 * 0.45 - 1
    remedies = {
        ("DLSTDT", "20000210"): -0.4,
        ("DLSTDT", "20000225"): partial,
        ("DLPRC", "2"): -0.4,
        ("DLPRC", ""): partial,
    }
    for (column, value), expected in remedies.items():
        panel = import_data(write(text.format(f",{column}", ",", f",{value}")))
        assert panel.returns["1"].iloc[-1] == pytest.approx(expected)
    assert import_data(write(text.format("", "", "").replace("DLPDT", "x"))).returns["1"].iloc[-1] == -0.4


@pytest.mark.parametrize(
    ("code", "exchange", "expected"), [(500, 1, -0.3), (519, 1, 0), (520, 32, -0.3), (584, 33, -0.55), (585, 3, 0)]
)
def test_which_delistings_are_imputed_and_by_how_much(write, code, exchange, expected):
    text = f"PERMNO,date,RET,DLSTCD,DLRET,EXCHCD\n1,20000131,0.1,,,{exchange}\n1,20000229,0,{code},,{exchange}\n"
    assert import_data(write(text)).returns["1"].iloc[-1] == pytest.approx(expected)


def test_a_later_quote_closes_its_weekly_bar(save):
    bars, closes = weekly_bars("S00", 2)
    bars = bars[:"2015-04-22"]  # the last whole week of April
    bars.loc[pd.Timestamp("2015-04-27")] = [1, 60.0, 60.0, 5]
    assert fine_table(import_data(save(bars))).iloc[-1, 0] == pytest.approx(60 / closes["2015-04-21"] - 1)


def test_compustats_price_may_be_for_several_shares(write):
    text = "gvkey,datadate,prccd,ajexdi,qunit,cshoc\n1,2020-01-31,10,1,1,5\n1,2020-02-28,110,1,10,5\n"
    assert import_data(write(text)).table[["ret", "mcap"]].iloc[0].tolist() == pytest.approx([0.1, 55])
