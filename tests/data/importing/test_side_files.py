"""Daily data, caps, members, attributes, factors and holdings must match the returns."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data, synthetic_market
from backtest.core.errors import DataError
from backtest.core.time.months import days_of
from backtest.data.identifiers import match_identifiers
from tests.data.made_up import CASES, DAYS, by_month, fine_table, long, market, notes, prices_of, same

DAILY, DAILY_FACTORS = market(DAYS, 8)
MONTHLY = by_month(DAILY)
THREE = CASES / "membership/r.csv"


def test_the_matching_rule():
    known = ["BRK-B", "ko", "001690", "A", "a", "GOOGL"]
    names = ["BRK.B", "brk/b", "KO ", "1690.0", "A", "GOOG.L", "BRKB"]
    assert match_identifiers(names, known) == {
        "BRK.B": "BRK-B",
        "brk/b": "BRK-B",
        "KO ": "ko",
        "1690.0": "001690",
        "A": "A",
    }
    assert match_identifiers(["x.y"], ["X-Y", "X/Y"]) == {}


def spoilt(column, rows, change):
    daily = DAILY.copy()
    daily.loc[rows, column] = change(daily[column])
    return daily


@pytest.mark.parametrize(
    ("daily", "named"),
    [
        (spoilt(["S01", "S02"], slice(None), lambda days: days / 100), "for S01; S02\\."),
        (spoilt("S03", slice(None), lambda days: days.shift(-1)), "for S03"),
        (spoilt("S04", slice(None), lambda days: DAILY["S05"]), "for S04"),
        (spoilt("S05", "2014-05-14", lambda days: -0.3), "S05 2014-05"),
    ],
)
def test_daily_data_is_checked_asset_by_asset(daily, named):
    with pytest.raises(DataError, match=f"{named}.*--drop-invalid"):
        Panel.from_frames(MONTHLY, daily=daily)
    panel = Panel.from_frames(MONTHLY, daily=daily, drop_invalid=True)
    same(panel.returns, MONTHLY)
    kept = fine_table(panel)
    assert np.nanmax(np.abs(kept - DAILY[kept.columns])) < 1e-8
    assert kept["S00"].count() == len(DAYS)


def test_daily_data_is_checked_date_by_date():
    with pytest.raises(DataError, match="S00 2014-05"):
        Panel.from_frames(
            by_month(spoilt(list(DAILY), "2014-05-14", lambda days: -0.04)),
            daily=DAILY.drop(pd.Timestamp("2014-05-14")),
        )


@pytest.mark.parametrize(
    "early", [DAILY.shift(-1).dropna(), DAILY.shift(-1, freq="D")], ids=["a row", "a calendar day"]
)
def test_days_dated_early_are_refused_and_mended(early):
    with pytest.raises(DataError, match="--daily-shift 1"):
        Panel.from_frames(MONTHLY, daily=early)
    same(fine_table(Panel.from_frames(MONTHLY, daily=early, daily_shift=1))["2014-02":], DAILY["2014-02":], 1e-8)


def test_advice_for_a_daily_file_names_its_own_options(save):
    for daily, flag, remedy in ((DAILY * 100, "unit", "percent"), (prices_of(DAILY), "kind", "prices")):
        with pytest.raises(DataError, match=f"Pass --daily-{flag} {remedy}"):
            import_data(save(MONTHLY), daily=save(daily, "d.csv"))
        panel = import_data(save(MONTHLY), daily=save(daily, "d.csv"), **{f"daily_{flag}": remedy})
        same(fine_table(panel).iloc[-9:], DAILY.iloc[-9:], 1e-8)
    with pytest.raises(DataError, match="in a --daily file, keep just"):
        import_data(save(MONTHLY), daily=save(long(DAILY, "a").assign(b=0.1), "d.csv"))


def test_a_daily_tables_own_membership_is_kept():
    table = long(DAILY).assign(member=lambda rows: (rows["asset"] != "S00") | (rows["date"] < "2014-03-12"))
    assert fine_table(Panel.from_frames(table), "member")["S00"].idxmin() == pd.Timestamp("2014-03-12")
    assert Panel.from_frames(table.assign(member=True)).fine_columns == ["ret"]


def test_rounded_daily_data_under_other_spellings_may_end_early(save):
    daily = prices_of(DAILY)[:"2014-12"].round(2).rename(columns=str.lower)
    panel = import_data(save(MONTHLY), daily=save(daily, "d.csv"), daily_kind="prices")
    assert list(fine_table(panel)) == list(MONTHLY)
    assert "Daily returns end before the monthly ones: S00 2014-12-31" in notes(panel)


@pytest.mark.parametrize("option", ["caps", "daily", "members", "attributes"])
def test_strangers_are_named_and_many_are_refused(save, option):
    def side_file(misspelt):
        names = [f"{name}.N" if at < misspelt else name for at, name in enumerate(MONTHLY)]
        table = {
            "caps": (MONTHLY * 0 + 1e9).set_axis(names, axis=1),
            "daily": DAILY.set_axis(names, axis=1),
            "members": pd.DataFrame({"ticker": names, "from": "2000-01-01", "to": ""}),
            "attributes": pd.DataFrame({"asset": names, "sector": "x"}),
        }[option]
        return {option: save(table, "side.csv")}

    assert "have no S00.N." in notes(import_data(save(MONTHLY), **side_file(1)))
    with pytest.raises(DataError, match=r"3 identifiers in side.csv .*S02.N.*--allow-unmatched"):
        import_data(save(MONTHLY), **side_file(3))
    assert "S02.N" in notes(import_data(save(MONTHLY), **side_file(3), allow_unmatched=True))
    with pytest.raises(DataError, match="shares no identifier"):
        import_data(save(MONTHLY), **side_file(8), allow_unmatched=True)


def test_caps_are_each_months_last_and_never_carried_on(save):
    caps = prices_of(DAILY)[:"2014-06"]
    table = long(caps, "Market Cap ($M)").assign(price=1.0)
    for file, scale in ((save(table, "long.csv"), 1e6), (save(caps, "wide.csv"), 1)):
        panel = import_data(save(MONTHLY), caps=file)
        found = panel.table.pivot(index="date", columns="asset", values="mcap")
        same(found / scale, caps.resample("ME").last().reindex(MONTHLY.index))
        assert "No caps for 2014-07" in notes(panel)


def test_tie_breaks_reach_side_files_and_leave_clear_files_alone(write):
    returns = write("date,A\n01/31/2019,0.125\n02/28/2019,-0.1\n")
    caps = write("date;A\n01/02/2019;1,234\n", "caps.csv")
    with pytest.raises(DataError, match="--decimal"):
        import_data(returns, caps=caps)
    with pytest.raises(DataError, match="--date-order"):
        import_data(returns, caps=caps, decimal="comma")
    table = import_data(returns, caps=caps, decimal="comma", date_order="dmy").table
    np.testing.assert_array_equal(table[["ret", "mcap"]], [[0.125, np.nan], [-0.1, 1.234]])


def member_months(file, **options):
    return (
        import_data(THREE, members=file, **options)
        .table.groupby("asset")["member"]
        .agg(lambda flags: "".join(str(int(one)) for one in flags))
        .tolist()
    )


@pytest.mark.parametrize(
    "text",
    [
        "ticker,start,end\nKO,,2000-04-10\nPG,,\nbrk.b,2000-03-15,2000-08-09\nKO,2000-11-02,present\n",
        "date,ticker,action\n1990-01-02,PG,add\n2000-03-15,BRK.B,Added\n2000-04-11,KO,removed\n2000-08-10,BRK.B,drop\n2000-11-02,KO,add\n",
        'date,add,remove\n2000-11-02,KO,\n2000-08-10,,BRK.B\n2000-04-11,,KO\n2000-03-15,BRK.B,\n1990-01-02,"KO,PG",\n',
        'date,tickers\n1999-01-04,"KO,PG"\n2000-03-15,"BRK.B,KO,PG"\n2000-04-11,"BRK.B,PG"\n2000-08-10,PG\n2000-11-02,"KO,PG"\n',
        "date,BRK.B,KO,PG\n1999-01-04,0,1,1\n2000-03-15,1,1,1\n2000-04-11,1,0,1\n2000-08-10,0,0,1\n2000-11-02,0,1,1\n",
    ],
)
def test_every_form_of_membership_is_the_same(write, text):
    assert member_months(write(text)) == ["00111110000000", "11100000001111", "11111111111111"]


def test_the_last_list_of_members_goes_stale(write):
    monthly = "".join(f"2000-0{month},{name}\n" for month in (1, 2, 3) for name in ("KO", "PG"))
    assert member_months(write("date,ticker\n" + monthly))[1] == "11100000000000"
    assert member_months(write("date,tickers\n1999-06-30,KO PG\n"))[1] == "11111100000000"
    assert member_months(CASES / "membership/dot.csv") == ["1" * 14] * 3
    with pytest.raises(DataError, match="--assets"):
        member_months(write("ticker\nKO\n"))


def test_membership_counts_from_its_own_day(save, write):
    panel = import_data(save(DAILY), members=write("ticker,from,to\nS01,2014-03-12,2014-04-08\n", "m.csv"))
    is_member = fine_table(panel, "member")
    assert is_member.sum().sum() == is_member.loc["2014-03-12":"2014-04-08", "S01"].sum() == 20


def test_attributes_are_known_only_from_their_date(save, write, tmp_path):
    sectors = write("Ticker;Sector;SIC;Cost\ns00;Énergie;2911;1,5\nS01;#N/A;100;\nS02;ÉNERGIE;;\n", "sectors.csv")
    signals = write(
        "date,asset,signal\n2014-03-31,S00,-1\n2014-02-28,S00,0.5\n2014-04-30,S00,\n2014-03-31,S01,2\n", "signals.csv"
    )
    made = import_data(save(MONTHLY), tmp_path / "store", attributes=[sectors, signals])
    for panel in (made, Panel.open(tmp_path / "store")):
        dates = days_of(pd.to_datetime(["2014-02-27", "2014-02-28", "2014-04-29", "2014-04-30"]))
        known = [panel.attributes.known_on(day, np.array([0, 1, 2])) for day in dates]
        nan = np.nan
        np.testing.assert_array_equal(
            [one["signal"] for one in known], [[nan] * 3, [0.5, nan, nan], [-1, 2, nan], [nan, 2, nan]]
        )
        assert known[0]["Sector"].tolist() == ["Énergie", None, "Énergie"]
        assert known[0]["SIC"].tolist() == ["2911", "100", None]
        np.testing.assert_array_equal(known[0]["Cost"], [1.5, nan, nan])
        assert panel.contents().digest() == panel.data_hash
    assert (
        len(
            {
                made.data_hash,
                import_data(save(MONTHLY), attributes=sectors).data_hash,
                import_data(save(MONTHLY)).data_hash,
            }
        )
        == 3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,sector\nS00,a\nS00,b\n", "sector has conflicting duplicate rows: S00"),
        ("asset,cost\nS00,1\nS01,2\nS02,3O\n", "'3O', for the cost of S02"),
        ("asset,date,x\nS00,soon,1\n", "'soon' is not a date"),
        ("sector\na\n", "needs a column 'asset'"),
    ],
)
def test_bad_attributes_are_named(save, write, text, message):
    with pytest.raises(DataError, match=message):
        import_data(save(MONTHLY), attributes=write(text, "a.csv"))


def test_daily_factors_are_kept_and_complete_the_months_where_they_agree(save, tmp_path):
    total = DAILY_FACTORS.assign(**{"Mkt-RF": DAILY_FACTORS["Mkt-RF"] + DAILY_FACTORS["RF"]})
    compounded = by_month(total).assign(**{"Mkt-RF": lambda table: table["Mkt-RF"] - table["RF"]})
    stated = compounded[:"2014-12"].round(4).assign(SMB=lambda table: -table["SMB"])
    import_data(save(DAILY), tmp_path / "store", factors=[save(DAILY_FACTORS, "d.csv"), save(stated, "m.csv")])
    panel = Panel.open(tmp_path / "store")
    same(panel.fine_factors, DAILY_FACTORS)
    same(panel.factors, pd.concat([stated, compounded["2015":].assign(SMB=np.nan)]))
    assert "Daily SMB does not compound" in notes(panel)
    assert panel.data_hash != Panel.from_frames(DAILY, factors=panel.factors).data_hash


def test_a_bill_file_takes_the_place_of_the_daily_rate_too(save, write):
    panel = import_data(
        save(DAILY), factors=[save(DAILY_FACTORS, "d.csv"), write("DATE,TB3MS\n2014-01-01,6\n2014-02-01,6\n", "b.csv")]
    )
    assert panel.factors["RF"].dropna().tolist() == [0.005, 0.005]
    assert "RF" not in panel.fine_factors


@pytest.mark.parametrize(
    ("file", "first"),
    [
        ("q5.csv", {"RF": 0.0041, "Mkt-RF": -0.047, "R_ME": 0.051}),
        ("jkp.csv", {"size": 0.01, "value": 0.01}),
        ("liq.txt", {"Level": 0.01, "Traded": np.nan}),
    ],
)
def test_other_factor_layouts(file, first):
    factors = import_data(CASES / "factor-layouts/r.csv", factors=CASES / "factor-layouts" / file).factors
    assert factors.loc["2000-01-31"].to_dict() == pytest.approx(first, nan_ok=True)


def test_a_year_of_wrong_days_in_a_long_history_is_found():
    daily = market(pd.bdate_range("2010", "2013-12-31", name="date"))[0]
    monthly = by_month(daily)
    monthly.loc["2012", "S00"] += 0.02
    with pytest.raises(DataError, match="for S00"):
        Panel.from_frames(monthly, daily=daily)


def test_a_delisting_month_may_differ_from_its_days():
    table = long(MONTHLY).assign(delisted=lambda rows: rows.index == rows.index[-1])
    table.loc[table["delisted"], "ret"] = -0.6
    assert Panel.from_frames(table, daily=DAILY).returns.iloc[-1, -1] == -0.6


def test_a_file_of_a_wider_universe_or_of_other_years_is_no_misspelling(save):
    names = [*MONTHLY.columns[3:], *(f"X{at}" for at in range(20))]
    assert Panel.from_frames(MONTHLY, attributes=pd.DataFrame({"sector": "x"}, names)).attributes.names == ["sector"]
    spells = pd.DataFrame({"ticker": names, "from": "1990-01-01", "to": [""] * 5 + ["1999-12-31"] * 20})
    assert import_data(save(MONTHLY), members=save(spells, "m.csv")).table["member"].mean() == 5 / 8


def test_a_removal_holds_from_its_own_date(write):
    file = write("date,ticker,action\n2000-03-31,KO,remove\n")
    assert member_months(file, allow_unmatched=True)[1] == "11" + "0" * 12


def test_a_list_of_members_may_date_only_its_first_row(save, tmp_path):
    returns = save(market()[0])
    members = tmp_path / "members.csv"
    members.write_text("date,ticker\n2004-11-30,S00\n,S01\n2004-12-31,S01\n,S02\n")
    table = import_data(returns, members=members).table
    assert table.query("member").groupby("date")["asset"].agg(list).tolist() == [["S00", "S01"], ["S01", "S02"]]
    members.write_text("date,ticker\n2004-11-30,S00\n2004-11-30,S01\n,S03\n2004-12-31,S02\n")
    with pytest.raises(DataError, match="line 4: the date is missing"):
        import_data(returns, members=members)


def test_a_figure_without_its_date_of_publication_is_never_known(save, tmp_path):
    signals = tmp_path / "signals.csv"
    signals.write_text("asset,datadate,rdq,signal\nS00,2003-12-31,2004-02-10,1\nS01,2003-12-31,,2\n")
    panel = import_data(save(market()[0]), attributes=signals)
    assert panel.contents().attributes.tables["signal"]["value"].tolist() == [1]
    assert "no rdq: 3" in notes(panel)


@pytest.mark.parametrize("day", ["20041215", "2004-12-15"])
def test_members_on_a_day_however_it_is_written(save, tmp_path, day):
    members = tmp_path / "members.csv"
    members.write_text("ticker,from,to\nS00,2000-01-01,2004-12-20\nS01,2000-01-01,\n")
    table = import_data(save(market()[0]), members=members, members_on=day).table
    assert set(table.query("member")["asset"]) == {"S00", "S01"}


@pytest.mark.parametrize(
    ("are_excess", "said", "advice"),
    [
        ("months days", "months days", None),
        ("months", "months", None),
        ("days", "days", None),
        ("months days", "months", "pass --daily-excess"),
        ("", "months", "drop --excess"),
        ("months days", "days", "pass --excess"),
        ("months", "months days", "drop --daily-excess"),
    ],
)
def test_days_and_months_may_not_differ_by_the_risk_free_rate(save, are_excess, said, advice):
    total = synthetic_market(6, 24, daily=True, churn=0)
    months = total.returns.sub(total.factors["RF"] * ("months" in are_excess), axis=0)
    days = total.daily.sub(total.fine_factors["RF"] * ("days" in are_excess), axis=0).round(4)

    def imported():
        return import_data(
            save(months, "months.csv"),
            daily=save(days, "days.csv"),
            factors=[save(total.factors, "factors.csv"), save(total.fine_factors, "daily_factors.csv")],
            excess="months" in said,
            daily_excess="days" in said,
        )

    if advice:
        with pytest.raises(DataError, match=advice):
            imported()
    else:
        panel = imported()
        np.testing.assert_allclose(panel.returns, total.returns, atol=1e-12)
        assert abs((panel.daily - total.daily).to_numpy().mean()) < 5e-6  # a day's RF is twenty times that
