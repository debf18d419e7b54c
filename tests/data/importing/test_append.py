"""Updates give the store that one import would have, and leave its history alone."""

import shutil

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from backtest.core.errors import BacktestError, DataError, OutputError
from backtest.core.time.months import days_of
from tests.data.made_up import DAYS, MONTHS, by_month, fine_table, long, market, notes, prices_of, same
from tests.helpers import ROOT, SAMPLES

RETURNS, FACTORS = market()
DAILY, DAILY_FACTORS = market(DAYS)
WEEKLY = market(pd.date_range("2014-01-03", "2015-06-26", freq="W-FRI", name="date"))[0]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "store"


def with_comings_and_goings(returns):
    returns, count = returns.copy(), len(returns)
    returns.iloc[: int(count * 0.8), 0] = returns.iloc[int(count * 0.7) :, 1] = np.nan
    return returns


@pytest.mark.parametrize(("kind", "overlap"), [("returns", 0), ("returns", 9), ("prices", 1), ("prices", 9)])
@pytest.mark.parametrize("returns", [RETURNS, DAILY, WEEKLY], ids=["monthly", "daily", "weekly"])
def test_updates_add_up_to_one_import(save, out, returns, kind, overlap):
    table = with_comings_and_goings(returns)
    table = prices_of(table) if kind == "prices" else table
    half = len(table) // 2
    import_data(save(table.iloc[:half]), out, kind=kind)
    for start, end in ((half, half + 1), (half + 1, half + 14), (half + 14, None)):
        before = Panel.open(out).returns
        panel = import_data(save(table.iloc[start - overlap : end]), out, append=True, kind=kind)
        pd.testing.assert_frame_equal(panel.returns.loc[before.index, before.columns], before, check_exact=True)
        assert "restates" not in notes(panel)
    panel, whole = Panel.open(out), import_data(save(table), kind=kind)
    pd.testing.assert_frame_equal(panel.table, whole.table, atol=1e-14)
    if returns is not RETURNS:
        same(fine_table(panel), fine_table(whole), 0)
    assert not panel.provenance.caveats


def test_prices_adjusted_anew_join_at_their_overlap(save, out):
    import_data(save(prices_of(DAILY)[:"2015-03-17"]), out, kind="prices")
    panel = import_data(save(prices_of(DAILY)["2015-03-17":] / 10), out, append=True, kind="prices")
    same(panel.returns, by_month(DAILY).iloc[1:])


@pytest.mark.parametrize("heading", ["Adj Close", "Close"])
def test_prices_that_do_not_overlap_are_refused_with_a_start_that_works(save, out, heading):
    prices = long(prices_of(DAILY), heading)
    rescaled = long(prices_of(DAILY) * [0.5, 0.99, 1, 1, 1, 1], heading)  # a split and a dividend
    import_data(save(prices[prices["date"] <= "2015-05-29"]), out)
    with pytest.raises(DataError, match=r"split or dividend .* start on or before 2015-05-29"):
        import_data(save(rescaled[rescaled["date"] > "2015-05-29"]), out, append=True)
    same(import_data(save(rescaled[rescaled["date"] >= "2015-05-29"]), out, append=True).returns, by_month(DAILY)[1:])


def test_adjusted_prices_need_the_last_one_before_a_halt(save, out):
    table = prices_of(DAILY)
    table.loc["2015-05-20":"2015-06-05", "S00"] = np.nan
    import_data(save(long(table[:"2015-05"], "Adj Close")), out)
    table["S00"] *= 1.2
    with pytest.raises(DataError, match=r"S00 2015-05-19 .* start on or before 2015-05-19"):
        import_data(save(long(table["2015-05-29":], "Adj Close")), out, append=True)
    panel = import_data(save(long(table["2015-05-19":], "Adj Close")), out, append=True)
    same(panel.returns, table.resample("ME").last().pct_change()[1:])


def test_a_new_listing_waits_for_its_first_whole_month(save, out):
    returns = DAILY.copy()
    returns.loc[:"2015-02-04", "S00"] = np.nan
    assert "S00" not in import_data(save(returns[:"2015-02"]), out).assets
    same(import_data(save(returns["2015-03":]), out, append=True).daily, returns, 1e-8)


def test_every_side_file_appends(save, out):
    def files(span):
        caps = prices_of(by_month(DAILY))[span]
        return {
            "files": save(by_month(DAILY)[span]),
            "daily": save(DAILY[span], "d.csv"),
            "caps": save(caps, "c.csv"),
            "factors": save(DAILY_FACTORS[span], "f.csv"),
            "attributes": save(long(caps, "signal"), "a.csv"),
            "members": save(
                pd.DataFrame({"ticker": ["S00", "S01"], "from": "2014-02-05", "to": ["2015-02-11", ""]}), "m.csv"
            ),
        }

    whole = import_data(**files(slice(None)))
    import_data(**files(slice("2014-12")), out=out)
    shutil.copytree(out, out.with_name("piecemeal"))
    update = files(slice("2015", None))
    assert import_data(**update, out=out, append=True).data_hash == whole.data_hash
    members = update.pop("members")
    for name, file in update.items():
        panel = import_data(**{name: file}, members=members, out=out.with_name("piecemeal"), append=True)
    assert panel.data_hash == whole.data_hash


def test_restated_history_is_named_and_kept_unless_asked(save, out, write):
    caps, sectors = prices_of(RETURNS), write("asset,sector\nS00,old\n", "a.csv")
    import_data(
        save(RETURNS[:50]), out, factors=save(FACTORS[:50], "f.csv"), caps=save(caps[:50], "c.csv"), attributes=sectors
    )
    before, returns, factors = Panel.open(out).table, RETURNS + 1e-9, FACTORS.copy()
    returns.iloc[40, 2], factors.iloc[41, 1], caps.iloc[42, 3] = 0.123, 0.05, 7
    write("asset,sector\nS00,new\n", "a.csv")
    update = {
        "files": save(returns),
        "factors": save(factors, "f.csv"),
        "caps": save(caps, "c.csv"),
        "attributes": sectors,
    }
    panel = import_data(**update, out=out, append=True)
    for named in ("monthly returns: S02 2003-05", "SMB 2003-06", "caps: S03 2003-07", "S00 (old to new)"):
        assert named in notes(panel)
    pd.testing.assert_frame_equal(
        panel.table[panel.table["date"] <= MONTHS[49]].reset_index(drop=True), before, check_exact=True
    )
    same(panel.factors, FACTORS, 1e-15)
    panel = import_data(**update, out=out, append=True, restate=True)
    after = panel.table[panel.table["date"] <= MONTHS[49]].reset_index(drop=True)
    assert after[after["ret"] != before["ret"]]["ret"].tolist() == [0.123]
    assert after[after["mcap"] != before["mcap"]]["mcap"].tolist() == [7]
    assert panel.factors["SMB"].iloc[41] == 0.05
    assert panel.attributes.known_on(days_of(MONTHS)[0], [0])["sector"][0] == "new"


@pytest.mark.parametrize(
    ("first", "update", "options", "message"),
    [
        (RETURNS[:50], RETURNS[51:], {}, "no returns at all for 2004-03"),
        (DAILY[:"2015-03-17"], DAILY["2015-03-19":], {}, "start on or before 2015-03-17"),
        (RETURNS[:50], WEEKLY, {}, "weekly and the store is monthly"),
        (RETURNS[:50], RETURNS[50:].add_suffix(".N"), {}, "match no asset"),
        (RETURNS[:50], prices_of(RETURNS)[50:], {"kind": "prices"}, "Add the prices of S00 2004-02"),
        (long(RETURNS[:50]).assign(member=lambda rows: rows.index > 3), RETURNS[50:], {}, "Pass --members again"),
        (long(RETURNS[:50]).assign(eligible=lambda rows: rows.index > 3), RETURNS[50:], {}, "not eligible"),
        (RETURNS[:50], RETURNS[50:].assign(S00=[-2] + [0.1] * 9), {}, "below -100%"),
    ],
)
def test_a_bad_update_changes_nothing(save, out, first, update, options, message):
    import_data(save(first), out)
    before = {file.name: file.read_bytes() for file in out.glob("*.*") if file.is_file()}
    with pytest.raises(DataError, match=message):
        import_data(save(update), out, append=True, **options)
    assert {file.name: file.read_bytes() for file in out.glob("*.*") if file.is_file()} == before


def test_the_join_is_audited_and_one_row_is_not_guessed_at(save, out):
    prices = prices_of(RETURNS)
    import_data(save(prices[:59]), out, kind="prices")
    with pytest.raises(DataError, match="imported with --kind prices"):
        import_data(save(prices[59:] / 100), out, append=True)
    with pytest.raises(DataError, match="change of unit"):
        import_data(save(prices[58:].mul([1, 100], axis=0)), out, append=True, kind="prices")


def test_an_update_says_again_how_it_is_read(save, out):
    import_data(save(np.log1p(RETURNS[:59])), out, log_returns=True)
    with pytest.raises(DataError, match=r"with --log-returns\. Pass that again, or --kind returns"):
        import_data(save(RETURNS[59:]), out, append=True)
    same(import_data(save(RETURNS[59:]), out, append=True, kind="returns").returns, RETURNS)


def test_an_update_must_name_the_columns_that_the_first_import_chose(save, out):
    table = long(RETURNS).assign(mine=lambda rows: rows["ret"] / 2)
    import_data(save(table[table["date"] < MONTHS[50]]), out, value_column="mine")
    update = save(table[table["date"] >= MONTHS[50]])
    with pytest.raises(DataError, match=r"with --value-column mine\. Pass that again, or --value-column NAME"):
        import_data(update, out, append=True)
    same(import_data(update, out, append=True, value_column="mine").returns, RETURNS / 2)


def test_a_dead_stock_stays_dead(save, out):
    prices = prices_of(RETURNS)
    prices.iloc[40:, 0] = prices.iloc[39, 0]
    import_data(save(prices[:59]), out, kind="prices")
    assert import_data(save(prices[58:]), out, append=True, kind="prices").returns["S00"].count() == 39


def test_an_asset_called_dead_is_left_out_of_tables_however_the_updates_fall(save, out):
    prices = prices_of(DAILY).rename(columns={"S00": "S00 DEAD"})
    prices.loc["2015-02-27":, "S00 DEAD"] = prices.loc["2015-02-27", "S00 DEAD"]
    import_data(save(prices[:"2015-02-27"]), out, kind="prices")
    import_data(save(prices["2015-02-27":"2015-04-30"]), out, append=True, kind="prices")
    panel = import_data(save(prices["2015-04-30":]), out, append=True, kind="prices")
    assert panel.data_hash == import_data(save(prices), kind="prices").data_hash
    assert panel.table.query("delisted")["date"].tolist() == [pd.Timestamp("2015-02-28")]
    assert panel.daily["S00 DEAD"].last_valid_index() == pd.Timestamp("2015-02-27")


def test_a_quiet_day_at_the_end_of_a_download_is_no_death(save, out):
    prices = prices_of(DAILY).rename(columns={"S00": "S00 DEAD"})
    prices.loc["2015-02-27", "S00 DEAD"] = prices.loc["2015-02-26", "S00 DEAD"]
    first = import_data(save(prices[:"2015-02-27"]), out, kind="prices")
    assert not first.rows()["delisted"].any()  # which is what a run reads
    assert not first.fine_rows()["delisted"].any()
    panel = import_data(save(prices["2015-02-27":]), out, append=True, kind="prices")
    assert panel.data_hash == import_data(save(prices), kind="prices").data_hash


def test_an_asset_that_is_renamed_at_its_death_stays_one_asset(save, out):
    prices = prices_of(RETURNS)
    prices.iloc[50:, 0] = prices.iloc[49, 0]
    import_data(save(prices[:48]), out, kind="prices")
    renamed = prices.rename(columns={"S00": "S00 DEAD - DELIST.15/03/04"})
    import_data(save(renamed[:55]), out, append=True, kind="prices")
    panel = import_data(save(prices[54:]), out, append=True, kind="prices")
    same(panel.returns, RETURNS.assign(S00=RETURNS["S00"][:50])[1:])
    assert panel.table.query("delisted")["date"].tolist() == [MONTHS[49]]


@pytest.mark.parametrize(
    ("headings", "alive", "event", "payoff"),
    [
        (["permno", "date", "ret", "dlstcd", "dlret"], [None, None], [574, -0.5], -0.5),
        (["permno", "date", "ret", "dlstcd", "dlret"], [None, None], [574, None], -0.3),
        (["permno", "dlycaldt", "dlyret", "dlydelflg", "delactiontype"], ["N", None], ["M", "MER"], 0),
    ],
)
def test_a_delisting_in_an_unfinished_month_waits_for_its_end(save, out, headings, alive, event, payoff):
    rows = long(DAILY.set_axis(range(6), axis=1)).query("asset > 0 or date <= '2015-03-11'")
    is_last = (rows["asset"] == 0) & (rows["date"] == "2015-03-11")
    details = pd.DataFrame([event if last else alive for last in is_last], rows.index)
    table = rows[["asset", "date", "ret"]].join(details).set_axis(headings, axis=1)
    for number, span in enumerate([("2014", "2015-03-13"), ("2015-03-16", "2015-03-20"), ("2015-03-23", "2016")]):
        import_data(save(table[rows["date"].between(*span)]), out, append=number > 0)
    panel = Panel.open(out)
    traded = (1 + DAILY.loc["2015-03-01":"2015-03-11", "S00"]).prod()
    assert panel.returns.loc["2015-03-31", "0"] == pytest.approx(traded * (1 + payoff) - 1, abs=1e-6)
    whole = import_data(save(table))
    pd.testing.assert_frame_equal(panel.table, whole.table)
    same(panel.daily, whole.daily, atol=1e-6)
    assert not (out / "delistings_tail.parquet").exists()


@pytest.mark.parametrize("returns", [RETURNS[:18].set_axis(pd.date_range("2014", periods=18, freq="ME")), DAILY])
def test_a_delisting_after_the_last_stored_month_is_imputed_for_its_exchange(save, out, returns):
    table = long(returns.set_axis(range(6), axis=1)).rename(columns={"asset": "permno"}).assign(exchcd=3)
    table = table[(table["permno"] > 0) | (table["date"] < "2015-03")]
    events = pd.DataFrame({"permno": [0], "dlstdt": ["2015-03-03"], "dlstcd": [574], "dlret": [np.nan]})
    import_data([save(table[table["date"] < "2015-03"]), save(events[:0], "events.csv")], out)
    panel = import_data([save(table[table["date"] >= "2015-03"]), save(events, "events.csv")], out, append=True)
    assert panel.returns.loc["2015-03-31", "0"] == pytest.approx(-0.55)


def test_caps_may_come_with_an_update_that_finishes_no_month(save, out):
    caps = 1e9 * prices_of(DAILY)
    for number, days in enumerate([slice("2015-02-27"), slice("2015-03-02", "2015-03-13"), slice("2015-03-16", None)]):
        panel = import_data(save(DAILY[days]), out, caps=save(caps[days], "caps.csv"), append=number > 0)
    assert panel.data_hash == import_data(save(DAILY), caps=save(caps, "caps.csv")).data_hash


def test_a_store_of_the_second_format_takes_bars(save, out):
    shutil.copytree(ROOT / "tests/formats/2/store", out)
    days = Panel.open(out).daily
    bars = long(days).assign(high=101, low=98, close=100)
    panel = import_data(daily=save(bars), out=out, append=True)
    same(panel.daily, days, 0)
    same(Panel.open(out).bars["low"], days * 0 - 0.02, 1e-8)


def test_a_file_that_was_out_of_date_completes_its_month(save, out):
    stale = DAILY.copy()
    stale.loc["2015-06-11":, "S00"] = np.nan
    import_data(save(stale), out)
    panel = import_data(save(DAILY.loc["2015-06-11":, ["S00"]]), out, append=True)
    same(panel.returns, by_month(DAILY), 1e-7)


def test_crsp_appends_with_its_delistings(save, out):
    table = pd.read_csv(SAMPLES / "crsp_legacy/msf_web.csv", dtype=str, keep_default_na=False)
    rules = {"all_securities": True, "impute": (-0.1, -0.2)}
    import_data(save(table[table["date"] < "2019-03"]), out, **rules)
    panel = import_data(save(table[table["date"] > "2019-03"]), out, append=True)
    pd.testing.assert_frame_equal(panel.table, import_data(save(table), **rules).table)


def test_a_store_of_the_first_format_takes_an_update(save, out):
    shutil.copytree(ROOT / "tests/formats/1/store", out)
    old = Panel.open(out)
    before, days = old.returns, fine_table(old)
    update = before.iloc[-2:].dropna(axis=1).shift(2, freq="ME")
    panel = import_data(save(update), out, append=True)
    same(panel.returns, pd.concat([before, update]), 1e-15)
    same(fine_table(panel), days, 0)


def test_overwrite_with_a_much_shorter_store_points_to_append(cli, save, out):
    import_data(save(RETURNS[:58]), out)
    command = ("data", "import", save(RETURNS[58:]), "--out", out)
    assert "Pass --append" in cli(*command, "--overwrite", code=1).err
    assert "2000-01 to 2004-12" in cli(*command, "--append").out
    assert "2004-11 to 2004-12" in cli(*command, "--overwrite", "--start", "2004-11").out
    with pytest.raises(BacktestError, match="without --append first"):
        import_data(save(RETURNS), out.with_name("nowhere"), append=True)


def test_no_input_and_no_store_is_written_over(save, tmp_path, out):
    long(RETURNS).to_parquet(tmp_path / "monthly.parquet")
    with pytest.raises(OutputError, match="is an input"):
        import_data(tmp_path / "monthly.parquet", tmp_path, overwrite=True)
    import_data(save(RETURNS), out)
    with pytest.raises(OutputError, match="is an input"):
        import_data(out / "monthly.parquet", out, overwrite=True)
    with pytest.raises(OutputError, match="part of the store"):
        Panel.open(out).export(out / "monthly.parquet", overwrite=True)
    same(Panel.open(out).returns, RETURNS)


def test_an_update_may_spell_names_otherwise_and_need_not_defend_stored_jumps(save, out):
    prices = prices_of(RETURNS)
    prices.iloc[40:, 0] /= 10
    import_data(save(prices[:55]), out, kind="prices", keep_jumps=True)
    panel = import_data(save(prices[54:].rename(columns=str.lower)), out, append=True, kind="prices")
    same(panel.returns, prices.pct_change().iloc[1:])


def test_new_days_need_membership_too(save, out, write):
    members = write("ticker,from,to\nS00,2014-02-05,\n", "m.csv")
    import_data(save(by_month(DAILY)), out, daily=save(DAILY[:"2014-12"], "d.csv"), members=members)
    with pytest.raises(DataError, match="Pass --members again"):
        import_data(out=out, append=True, daily=save(DAILY["2015":], "d.csv"))


@pytest.mark.parametrize(("missing", "resumes"), [(9, True), (10, False)])
def test_a_price_after_ten_months_starts_a_new_history_at_the_join_too(save, out, missing, resumes):
    prices = prices_of(RETURNS)
    prices.iloc[40 : 40 + missing, 0] = np.nan
    import_data(save(prices[:45]), out, kind="prices")
    found = import_data(save(prices[44:]), out, append=True, kind="prices").returns["S00"][MONTHS[40 + missing]]
    across = prices.iloc[40 + missing, 0] / prices.iloc[39, 0] - 1
    assert found == pytest.approx(across if resumes else np.nan, nan_ok=True)
