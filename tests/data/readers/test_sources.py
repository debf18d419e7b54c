import numpy as np
import pandas as pd
import pytest

from backtest import import_data, run
from backtest.core.errors import DataError
from tests.data.made_up import CASES, by_month, fine_table, long
from tests.helpers import SAMPLES

LEGACY, CIZ, FRENCH, YAHOO = (SAMPLES / name for name in ("crsp_legacy", "crsp_ciz", "french", "yahoo"))
AAAX = [0.1, 54 / 53.9 - 1, 44 / 54 - 1, 46 / 44 - 1, 48 / 46 - 1]


def assert_expected(panel, folder):
    expected = pd.read_csv(folder / "expected.csv", dtype={"asset": str}).sort_values(["asset", "month"])
    table = panel.table
    assert list(zip(table["date"].dt.strftime("%Y-%m"), table["asset"], strict=True)) == list(
        zip(expected["month"], expected["asset"], strict=True)
    )
    np.testing.assert_allclose(
        table[["ret", "mcap"]], expected[["total_return", "market_cap_usd"]], rtol=1e-12, atol=1e-9
    )


def where(panel, column, value=True):
    table = panel.table[panel.table[column] == value]
    return [f"{asset} {date:%m}" for asset, date in zip(table["asset"], table["date"], strict=True)]


def without(path, write, *columns):
    return write(pd.read_csv(path, dtype=str, keep_default_na=False).drop(columns=list(columns)).to_csv(index=False))


@pytest.mark.parametrize(
    "files",
    [*([file] for file in sorted(LEGACY.glob("msf_*"))), sorted(LEGACY.glob("sql_*"))],
    ids=lambda files: files[0].name,
)
def test_legacy_samples(files):
    panel = import_data(files)
    assert_expected(panel, LEGACY)
    assert where(panel, "delisted") == ["900003 03", "900004 04", "900006 02"]
    assert where(panel, "spans_gap") == ["900002 05"]
    assert where(panel, "eligible", False) == ["900002 06", "900005 04", "900006 01", "900006 02"]


@pytest.mark.parametrize("stock_file", ["msf_v2_web.csv", "sql_msf_v2.csv"])
@pytest.mark.parametrize("side_tables", [[], ["sql_stkdelists.csv", "sql_stksecurityinfohist.csv"]])
def test_ciz_samples(stock_file, side_tables):
    panel = import_data([CIZ / name for name in (stock_file, *side_tables)])
    assert_expected(panel, CIZ)
    assert where(panel, "eligible", False) == ["910005 05", "910005 06"]
    assert any("imputed as failures" in caveat for caveat in panel.provenance.caveats) == (not side_tables)


def test_crsp_in_parquet(tmp_path):
    pd.read_csv(LEGACY / "msf_numeric_codes.csv").to_parquet(tmp_path / "msf.parquet")
    assert_expected(import_data(tmp_path / "msf.parquet"), LEGACY)


def test_no_loss_is_dropped_for_lack_of_a_reason_or_a_table(write):
    with pytest.raises(DataError, match=r"no delisting returns.*900003"):
        import_data(LEGACY / "sql_msf.csv")
    assert import_data(LEGACY / "sql_msf.csv", delistings_included=True).returns["900003"].iloc[2] == -0.2
    assert_expected(import_data(without(LEGACY / "msf_web.csv", write, "DLSTCD")), LEGACY)
    assert_expected(import_data([without(CIZ / "sql_msf_v2.csv", write, "mthdelflg"), CIZ / "sql_stkdelists.csv"]), CIZ)
    assert (
        "a last loss may be missing"
        in import_data(without(CIZ / "sql_msf_v2.csv", write, "mthdelflg")).provenance.caveats[0]
    )


def test_a_delisting_is_compounded_in_legacy_and_not_in_ciz(write):
    legacy = write("PERMNO,date,RET,DLRET,DLSTCD\n1,2019-01-31,.1,-.3,552\n")
    assert import_data(legacy).returns.iloc[0, 0] == pytest.approx(-0.23)
    ciz = write("PERMNO,MthCalDt,MthRet,MthDelFlg,DelRet\n1,2019-01-31,-.3,P,-.3\n")
    assert import_data(ciz).returns.iloc[0, 0] == pytest.approx(-0.3)
    assert import_data(CIZ / "msf_v2_web.csv", impute=(0, 0)).returns["910003"].iloc[2] == pytest.approx(-0.2)


def test_a_delisting_after_the_last_row_gets_a_row_of_its_own(write):
    table = write("permno,dlstdt,dlstcd,dlret\n900006,2019-04-02,574,-0.5\n900003,2019-04-01,233,0.1\n", "delist.csv")
    returns = import_data([LEGACY / "sql_msf.csv", table]).returns
    assert returns.loc["2019-04-30", ["900003", "900006"]].tolist() == [0.1, -0.5]


@pytest.mark.parametrize(
    ("header", "alive", "last"),
    [
        ("PERMNO,date,RET,PRC,SHROUT,EXCHCD,DLSTCD,DLRET", "1,,", "2,2019-02-14,,,,1,552,S"),
        ("PERMNO,DlyCalDt,DlyRet,DlyPrc,ShrOut,PrimaryExch,DlyDelFlg", "N,N", "2,2019-02-14,,,,X,Y"),
    ],
)
def test_daily_crsp_is_compounded_with_its_delistings(write, header, alive, last):
    days = pd.bdate_range("2019-01-02", "2019-03-12")
    rows = [
        f"{permno},{day:%F},0.01,-5,100,{alive}"
        for permno in (1, 2)
        for day in days
        if permno == 1 or day < pd.Timestamp("2019-02-14")
    ]
    panel = import_data(write("\n".join([header, *rows, last])))
    assert panel.returns.to_numpy() == pytest.approx(np.array([[1.01**22, 1.01**22], [1.01**20, 1.01**9 * 0.7]]) - 1)
    assert where(panel, "delisted") == ["2 02"]
    assert set(panel.table["mcap"]) == {500_000}
    assert fine_table(panel)["2"].dropna().iloc[-2:].tolist() == pytest.approx([0.01, -0.3])
    assert any("Left out 2019-03" in note for note in panel.provenance.notes)


def delisting_returns(*files, **options):
    table = import_data(files, **options).table
    return table[table["delisted"]].set_index("asset")["ret"].to_dict()


def test_ciz_flags_say_whether_the_payoff_is_in(write):
    stocks, events = CASES / "ciz-flag-g/msf_v2.csv", CASES / "ciz-flag-g/stkdelists.csv"
    expected = pytest.approx({"10002": -0.955, "10003": -0.37, "10004": -0.37, "10005": -0.1, "10006": -0.1})
    assert delisting_returns(stocks, events) == expected
    merged = pd.read_csv(stocks).merge(pd.read_csv(events), how="left").fillna({"delactiontype": "N/A"})
    assert delisting_returns(write(merged.to_csv(index=False))) == expected


def test_an_action_type_describes_the_security_and_not_the_row(write):
    file = CASES / "ciz-action-type/msf.csv"
    assert delisting_returns(file) == {"10004": -0.5}
    table = pd.read_csv(file, keep_default_na=False)
    assert delisting_returns(write(table[table["MthCalDt"] < "2017"].to_csv(index=False))) == {}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("2019-02-14,574,2019-02-14,-0.2", 0.8 * 0.7 - 1),
        ("2019-02-14,574,2019-02-15,-0.2", -0.2),
        ("2019-02-14,574,,-0.2", -0.2),
        ("2019-02-14,233,2019-02-14,-0.2", -0.2),
    ],
)
def test_a_legacy_return_paid_by_the_delisting_lacks_the_payoff(write, event, expected):
    rows = "1,2019-01-31,0.1,,,,\n2,2019-02-28,0.1,,,,\n1,2019-02-28,," + event
    joined = write("permno,date,ret,dlstdt,dlstcd,dlpdt,dlret\n" + rows)
    assert delisting_returns(joined) == pytest.approx({"1": expected})
    table = write(f"permno,dlstdt,dlstcd,dlpdt,dlret\n1,{event}\n", "msedelist.csv")
    assert delisting_returns(without(joined, write, "dlstdt"), table) == pytest.approx({"1": expected})


def test_a_partial_return_in_a_web_export(write):
    file = CASES / "legacy-partial-dlret/msf.csv"
    assert delisting_returns(file) == pytest.approx({"10002": -0.55})
    assert delisting_returns(write(pd.read_csv(file).to_csv(sep=";", decimal=","))) == pytest.approx({"10002": -0.55})
    assert delisting_returns(write(pd.read_csv(file).assign(DLPRC=3).to_csv(index=False))) == {"10002": 0}


def test_renaming_or_naming_columns_loses_no_delisting(write):
    expected, text = delisting_returns(LEGACY / "msf_web.csv"), (LEGACY / "msf_web.csv").read_text()
    assert delisting_returns(LEGACY / "msf_web.csv", value_column="RET", asset_column="PERMNO") == expected
    assert delisting_returns(write(text.replace(",RET,", ",total_return,").replace("PERMNO", "asset"))) == expected


def test_attached_days_lose_what_the_month_does(write):
    days = pd.bdate_range("2019-01-02", "2019-03-29")
    daily = pd.DataFrame({"1": 0.001, "2": pd.Series(-0.002, days[days <= "2019-02-14"])}, days)
    months = long(by_month(daily)).assign(dlret=np.nan).rename(columns={"asset": "permno"})
    months.loc[3, ["ret", "dlret"]] = np.nan, -0.6
    dsf = write(long(daily).rename(columns={"asset": "permno"}).to_csv(index=False), "dsf.csv")
    panel = import_data(write(months.to_csv(index=False)), daily=dsf)
    assert panel.returns["2"].iloc[1] == -0.6
    np.testing.assert_allclose(by_month(fine_table(panel).astype(float)), panel.returns, atol=1e-6)
    flagged = fine_table(panel, "delisted").eq(True).stack()
    assert flagged[flagged].index.tolist() == [(pd.Timestamp("2019-02-14"), "2")]


def test_daily_excerpts_attach():
    assert len(import_data(LEGACY / "msf_web.csv", daily=LEGACY / "dsf_web.csv").fine_rows()) == 4
    assert len(import_data(CIZ / "sql_msf_v2.csv", daily=CIZ / "sql_dsf_v2.csv").fine_rows()) == 4


def test_membership_is_point_in_time_and_drops_no_return():
    panel = import_data(LEGACY / "msf_web.csv", members=SAMPLES / "sp500/msp500list.csv")
    assert_expected(panel, LEGACY)
    expected = ["900002 01", "900002 05", "900004 01", "900004 02", "900004 03", "900005 06"]
    assert where(panel, "member") == [f"900001 0{month}" for month in range(1, 7)] + expected


def test_open_spells_and_day_first_dates(write):
    spells = write("Ticker;From;To\nAAAX;01/02/2019;15/04/2019\nBBB-B;01/05/2019;\n")
    assert where(import_data(YAHOO / "download_multi.csv", members=spells), "member") == [
        "AAAX 02",
        "AAAX 03",
        "BBB-B 05",
        "BBB-B 06",
    ]


def test_the_papers_membership_rule_is_labelled():
    panel = import_data(CIZ / "msf_v2_web.csv", members=SAMPLES / "sp500/msp500list_v2.csv", members_on="2025-06-30")
    result = run(panel, "ew", window=3)
    assert set(result.weights["asset"]) == {"910001"}
    assert "survivorship-biased" in result.summary["caveat"][0]


@pytest.mark.parametrize("file", sorted(FRENCH.glob("4_*")), ids=lambda file: file.name)
def test_french_portfolios(file):
    panel = import_data(file)
    assert sorted(panel.returns.iloc[0].dropna()) == pytest.approx([-0.001, 0.01, 0.0219])
    assert panel.returns.isna().sum(axis=None) == 2
    caps = panel.table[panel.table["asset"].isin(["Aaaaa", "SMALL LoBM"])]["mcap"]
    assert caps.iloc[[0, -1]].tolist() == pytest.approx([12 * 909e6, 12 * 865.82e6 * (1 - 0.0637)])
    assert import_data(file, weighting="equal").returns.iloc[0].max() == pytest.approx(0.02)
    assert panel.provenance.sources[0]["vintage"] == "202511"


def factors_of(*files):
    return import_data(YAHOO / "download_single.csv", factors=files).factors


def test_factor_files_agree_and_join(write):
    french = factors_of(FRENCH / "F-F_Research_Data_Factors_CSV.zip", FRENCH / "F-F_Momentum_Factor_CSV.zip")
    assert french.iloc[0].to_dict() == pytest.approx(
        {"Mkt-RF": 0.015, "SMB": -0.005, "HML": 0.0025, "RF": 0.002, "Mom": 0.01}
    )
    pd.testing.assert_frame_equal(factors_of(SAMPLES / "wrds_ff/factors_monthly.csv"), french)
    resaved = (FRENCH / "factors_resaved_by_excel.csv").read_text()
    for text in (resaved, "One, two\nthree, 4, five\n6, seven\n" + resaved, "\n".join(resaved.splitlines()[3:10])):
        pd.testing.assert_frame_equal(factors_of(write(text)), french.drop(columns="Mom"))
    with pytest.raises(DataError, match="--factors"):
        import_data(FRENCH / "F-F_Research_Data_Factors_CSV.zip")


def test_bills_give_next_months_rate():
    assert factors_of(SAMPLES / "fred/TB3MS.csv").loc["2019-03-31", "RF"] == pytest.approx(3.12 / 1200)
    for name in ("DTB3.csv", "DTB3_old.csv"):
        assert factors_of(SAMPLES / "fred" / name).loc["2019-02-28", "RF"] == pytest.approx(3.005 / 1200)
    with pytest.raises(DataError, match="not a T-bill rate"):
        factors_of(SAMPLES / "fred/USREC.csv")


@pytest.mark.parametrize("file", sorted(YAHOO.glob("*")), ids=lambda file: file.name)
def test_yahoo(file):
    returns = import_data(file).returns
    assert returns.index[0] == pd.Timestamp("2019-02-28")
    assert returns.iloc[:, 0].tolist() == pytest.approx(AAAX[:4] if "website" in file.name else AAAX)
    assert returns.shape[1] == 1 or list(returns) == ["AAAX", "BBB-B", "CCCX", "^IDXX"]


@pytest.mark.parametrize("sheet", ["wide", "date_value_pairs"])
def test_bloomberg(sheet):
    panel = import_data(SAMPLES / "excel/bloomberg.xlsx", sheet=sheet)
    assert panel.returns["AAAX US Equity"].tolist() == pytest.approx([0.1, 0.03, -0.2, 0.05, 0.1])
    assert panel.returns["BBBX US Equity"].dropna().tolist() == pytest.approx([0.02, 53 / 51 - 1])
    assert where(panel, "spans_gap") == ["BBBX US Equity 06"]


def test_datastream_padding_is_not_read_as_zero_returns():
    panel = import_data(SAMPLES / "excel/datastream.xlsx")
    assert panel.returns["U:CCCX"].dropna().tolist() == pytest.approx([-0.5, -0.64])
    assert where(panel, "delisted") == ["U:CCCX 03"]


def test_datastreams_first_of_the_month_ends_the_month_before(write):
    text = "Name,X - TOT RETURN IND\nCode,X(RI)\n2019-01-01,10\n2019-02-01,11\n2019-03-01,12\n"
    assert import_data(write(text)).returns["X"]["2019-01-31"] == pytest.approx(0.1)


def test_the_last_known_exchange_decides_what_is_imputed(write):
    text = "permno,date,ret,exchcd,dlstcd,dlret\n1,2019-01-31,0.1,3,,\n1,2019-02-28,,0,,\n1,2019-03-29,,,574,\n"
    assert delisting_returns(write(text + "2,2019-02-28,0.1,1,,\n2,2019-03-29,0.1,1,,\n")) == {"1": -0.55}


def test_a_payoff_on_the_next_months_first_day_is_counted_once(write):
    monthly = write("permno,mthcaldt,mthret,mthdelflg\n1,2019-01-31,0.1,M\n2,2019-01-31,0,N\n2,2019-02-28,0,N\n")
    days = pd.bdate_range("2019-01-02", "2019-02-28")
    rows = [f"2,{day:%F},0,N" for day in days] + [f"1,{day:%F},{0.1 * (day.day == 31)},N" for day in days[:22]]
    daily = write("\n".join(["permno,dlycaldt,dlyret,dlydelflg", *rows, "1,2019-02-01,,Y"]), "dsf.csv")
    assert fine_table(import_data(monthly, daily=daily))["1"].dropna().iloc[-2:].tolist() == pytest.approx([0.1, -0.3])
