"""Numbers that cannot be right are refused or corrected, and real ones are kept."""

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from backtest.core.errors import DataError
from tests.data.made_up import CASES, DAYS, MONTHS, by_month, fine_table, long, market, notes, prices_of, same
from tests.helpers import REAL, needs_real_data

RETURNS, FACTORS = market()
DAILY, DAILY_FACTORS = market(DAYS)


def as_kind(prices, kind):
    return prices if kind == "prices" else prices.pct_change().iloc[1:]


@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize(("factor", "length"), [(100, 1), (0.01, 1), (1000, 3), (10, 1), (0.1, 4), (2, 1)])
def test_a_spike_is_refused_and_dropping_it_restores_the_month(save, kind, factor, length):
    prices = prices_of(DAILY)
    prices.iloc[50 : 50 + length, 1] *= factor
    file = save(as_kind(prices, kind))
    with pytest.raises(DataError, match=r"spikes that reverse: S01 2014-03-12.*--drop-invalid"):
        import_data(file, kind=kind)
    same(import_data(file, kind=kind, drop_invalid=True).returns["2014-02":], by_month(DAILY)["2014-02":])


def test_a_monthly_spike_leaves_one_return_across_the_gap(save):
    prices = prices_of(RETURNS)
    prices.iloc[20, 0] /= 100
    panel = import_data(save(as_kind(prices, "returns")), drop_invalid=True)
    own = panel.table.set_index(["asset", "date"]).loc["S00"]
    assert MONTHS[20] not in own.index
    assert own.loc[MONTHS[21], "ret"] == pytest.approx(prices.iloc[21, 0] / prices.iloc[19, 0] - 1)
    assert own.index[own["spans_gap"]].tolist() == [MONTHS[21]]


@pytest.mark.parametrize(
    ("returns", "kind", "factor", "stretch"),
    [
        *(
            (table, kind, factor, slice(30, None))
            for table in (RETURNS, DAILY)
            for kind in ("prices", "returns")
            for factor in (0.01, 100, 0.1)
        ),
        (DAILY, "prices", 0.5, slice(30, None)),
        (DAILY, "returns", 0.25, slice(30, None)),
        (RETURNS, "prices", 0.5, slice(30, None)),
        (RETURNS, "prices", 100, slice(1)),
        (RETURNS, "prices", 0.01, slice(-1, None)),
        (RETURNS, "returns", 300, slice(10, 40)),
    ],
)
def test_a_change_of_unit_or_a_split_is_refused_and_never_becomes_a_loss(save, returns, kind, factor, stretch):
    prices = prices_of(returns)
    prices.iloc[stretch, 2] *= factor
    file = save(as_kind(prices, kind))
    with pytest.raises(DataError, match="unadjusted split: S02"):
        import_data(file, kind=kind)
    assert import_data(file, kind=kind, drop_invalid=True).table["ret"].abs().max() < 0.25
    if factor < 1:
        assert import_data(file, kind=kind, keep_jumps=True).table["ret"].min() < -0.4


def test_all_findings_come_in_one_message(save):
    with pytest.raises(DataError, match=r"(?s)3 faults.*RF runs from.*A 2020-01-31.*B 2020-02-14"):
        import_data(CASES / "unit-glitch-and-split", kind="prices", factors=CASES / "rf-annual-percent/rf.csv")
    fixed = import_data(CASES / "drop-invalid-spike", kind="prices", drop_invalid=True)
    assert fixed.returns.loc["2020-02-29", "A"] == pytest.approx(49.79 / 49.55 - 1)


@pytest.mark.parametrize("kind", ["prices", "returns"])
def test_a_price_of_zero_is_no_loss(save, kind):
    prices = prices_of(RETURNS)
    prices.iloc[20, 0] = 0
    file = save(as_kind(prices, kind))
    with pytest.raises(DataError, match="S00 2001-09"):
        import_data(file, kind=kind)
    assert import_data(file, kind=kind, drop_invalid=True).table["ret"].min() > -0.25


@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize(
    "path", [[-0.899, 0.15, -0.2, 0.1, 0.12], [-0.497, -0.1, 0.08, 0.1], [-0.63], [-0.7, 1.1], [2.4, -0.3]]
)
def test_real_crashes_and_rebounds_are_kept(save, kind, path):
    returns = DAILY.copy()
    returns.iloc[100 : 100 + len(path), 0] = path
    panel = import_data(save(as_kind(prices_of(returns), kind)), kind=kind)
    same(panel.returns["2014-02":], by_month(returns)["2014-02":])


def test_a_last_loss_is_kept_whatever_its_size(save):
    returns = RETURNS.copy()
    returns.iloc[30, :2], returns.iloc[31:, :2] = [-0.99, -0.9], np.nan
    same(import_data(save(prices_of(returns)), kind="prices").returns, returns.iloc[1:])


@pytest.mark.parametrize("returns", [RETURNS, DAILY], ids=["monthly", "daily"])
@pytest.mark.parametrize("layout", ["wide", "long", "prices"])
def test_padding_is_cut_in_any_layout(save, returns, layout):
    true, third = returns.copy(), len(returns) // 3
    true.iloc[:third, 0] = true.iloc[-third:, 1] = np.nan
    padded = true.fillna(0)
    table = {"wide": padded, "long": long(padded), "prices": prices_of(padded)}[layout]
    panel = import_data(save(table), kind="prices" if layout == "prices" else None)
    same(panel.returns["2000-02" if returns is RETURNS else "2014-02" :], Panel.from_frames(true).returns.iloc[1:])
    assert "S00 until" in notes(panel) and "S01 from" in notes(panel)


def test_quiet_spells_are_not_padding():
    returns = DAILY.copy()
    returns.iloc[-20:, 0] = returns.iloc[:10, 1] = returns.iloc[100:300, 2] = 0
    returns.iloc[:30, 3], returns.iloc[30:130, 3] = np.nan, 0
    same(fine_table(Panel.from_frames(returns)), returns, 1e-8)
    months = RETURNS.assign(BILL=np.where(np.arange(60) < 20, 0.002, 0), CASH=0.0).sort_index(axis=1)
    same(Panel.from_frames(months).returns, months)
    few = pd.DataFrame({"A": [0, 0, 0, 0.1], "B": [0.1, 0, 0, 0]}, MONTHS[:4])
    same(Panel.from_frames(few).returns, few)


def test_a_name_that_says_dead_marks_the_delisting(save):
    table = import_data(CASES / "dead-padding-plain-table", kind="prices").table
    assert table.groupby("asset")["date"].max().dt.strftime("%Y-%m").tolist() == ["2003-12"] * 2 + ["2000-11"] * 2
    assert table["delisted"].sum() == 2
    prices = prices_of(RETURNS).rename(columns={"S00": "S00 DEAD"})
    prices.iloc[-1, 0], prices.iloc[:10, 1] = prices.iloc[-2, 0], 0
    assert import_data(save(prices), kind="prices").returns.count().tolist()[:3] == [58, 49, 59]


@pytest.mark.parametrize(("missing", "resumes"), [(9, True), (10, False)])
@pytest.mark.parametrize("frequency", ["monthly", "daily"])
def test_a_price_after_ten_months_starts_a_new_history(save, missing, resumes, frequency):
    prices = prices_of(
        market(MONTHS if frequency == "monthly" else pd.bdate_range("2000", "2002-06-30", name="date"), 2)[0]
    )
    prices.loc["2000-07" : f"{MONTHS[5 + missing]:%Y-%m}", "S00"] = np.nan
    own = import_data(save(prices), kind="prices").table.query("asset == 'S00' and date > '2000-07'")
    closes = prices["S00"].resample("ME").last().dropna().pct_change()
    assert own["date"].iloc[0] == MONTHS[6 + missing + (not resumes)]
    assert own["ret"].tolist() == pytest.approx(closes[own["date"]].tolist())
    assert own["spans_gap"].sum() == resumes


def test_a_days_gap_is_flagged_on_its_day_and_not_its_month(save):
    prices = prices_of(DAILY)
    prices.loc["2014-03-03", "S00"] = np.nan
    panel = import_data(save(prices), kind="prices")
    assert fine_table(panel, "spans_gap").eq(True).stack().loc[lambda flags: flags].index.tolist() == [
        (pd.Timestamp("2014-03-04"), "S00")
    ]
    assert not panel.table["spans_gap"].any()


@pytest.mark.parametrize("error", [-1, 1])
@pytest.mark.parametrize(("returns", "factors"), [(RETURNS, FACTORS), (DAILY, DAILY_FACTORS)], ids=["monthly", "daily"])
def test_misdated_returns_are_refused_with_the_shift_that_mends_them(save, returns, factors, error):
    file, factor_file = save(returns.shift(error).dropna()), save(factors, "f.csv")
    with pytest.raises(DataError, match=f"Pass --shift {-error},"):
        import_data(file, factors=factor_file)
    mended = import_data(file, factors=factor_file, shift=-error).returns.iloc[1:-1]
    same(mended, by_month(returns).loc[mended.index])
    as_given = import_data(file, factors=factor_file, shift=0).returns.iloc[1:-1]
    same(as_given, by_month(returns.shift(error)).loc[as_given.index])


def test_one_misdated_asset_is_named():
    with pytest.raises(DataError, match=r"returns of S03 follow .* one month early"):
        Panel.from_frames(RETURNS.assign(S03=RETURNS["S03"].shift(-1)), factors=FACTORS)


def test_mid_month_values_never_pass_for_month_ends(save):
    returns, factors = market(pd.date_range("2000", "2009-12-31", name="date"))
    prices = prices_of(returns)[returns.index.day == 15]
    file, factor_file = save(prices), save(by_month(factors), "f.csv")
    with pytest.raises(DataError, match="do not match factors"):
        import_data(file, kind="prices", factors=factor_file, mid_month=True)
    for day in (6, 15, 25):
        with pytest.raises(DataError, match="--mid-month"):
            import_data(save(prices_of(returns)[returns.index.day == day], "other.csv"), kind="prices")
    assert "ends on about day 15" in import_data(file, kind="prices", mid_month=True).provenance.caveats[0]
    with pytest.raises(DataError, match="mid-month to mid-month"):
        import_data(save(prices.pct_change().iloc[1:]), factors=factor_file)
    labelled = by_month(returns).set_axis(prices.index)
    same(import_data(save(labelled), factors=factor_file).returns, by_month(returns))


RATES = pd.Series(np.linspace(0.0011, 0.0042, 60), MONTHS)


@pytest.mark.parametrize(
    ("written", "beside", "unit"),
    [
        (RATES * 1200, None, "annual-percent"),
        (RATES * 12, None, "annual-decimal"),
        (RATES * 100, None, "percent"),
        (RATES * 100, 1, "percent"),
        (RATES * 12, 1, "annual-decimal"),
        (RATES, 100, "decimal"),
        (RATES * 1200, 100, "annual-percent"),
        ((RATES * 1200).map("{:.10f}%".format), None, "annual-percent"),
    ],
)
def test_a_rate_in_doubt_is_refused_until_its_unit_is_given(save, written, beside, unit):
    table = (FACTORS * beside if beside else FACTORS[[]]).assign(RF=written)
    file, factor_file = save(RETURNS), save(table, "f.csv")
    with pytest.raises(DataError, match="--rf-unit"):
        import_data(file, factors=factor_file)
    found = import_data(file, factors=factor_file, rf_unit=unit).factors
    same(found, FACTORS.assign(RF=RATES)[list(table)])


def test_plain_units_need_no_option_and_low_rates_in_percent_do(save, write):
    table = FACTORS.assign(RF=RATES)
    for written in (table, table * 100, table[["RF"]]):
        same(import_data(save(RETURNS), factors=save(written, "f.csv")).factors, table[list(written)])
    for rates in (CASES / "rf-low-percent/rf.csv", write("date,RF\n2000-01,0\n2000-02,0\n2000-03,0.01\n", "rf.csv")):
        with pytest.raises(DataError, match="--rf-unit"):
            import_data(save(RETURNS), factors=rates)
    with pytest.raises(DataError, match="--rf-unit"):
        Panel.from_frames(RETURNS, factors=table.assign(RF=RATES * 12))


def test_factors_in_doubt_are_refused(save):
    with pytest.raises(DataError, match="Mkt-RF look like percentages and SMB like decimals"):
        import_data(save(RETURNS), factors=save(FACTORS[["Mkt-RF", "SMB"]] * [100, 1], "f.csv"))
    quiet = save(FACTORS[["SMB"]] * 8, "f.csv")
    with pytest.raises(DataError, match="--factor-unit"):
        import_data(save(RETURNS), factors=quiet)
    same(import_data(save(RETURNS), factors=quiet, factor_unit="percent").factors, FACTORS[["SMB"]] * 0.08)


def test_missing_codes_are_missing(save):
    table = RETURNS * 100
    table.iloc[5, 0], table.iloc[9, 1] = -99.99, -999
    same(import_data(save(table), unit="percent").returns, table.mask(table < -99) / 100)


def test_columns_in_another_unit_are_not_mended_by_converting_all(save):
    file = save(RETURNS * [1, 1, 1, 1, 100, 100])
    with pytest.raises(DataError, match=r"unlike the others.*S04; S05 look like percentages") as refusal:
        import_data(file)
    assert "--unit percent" not in str(refusal.value)
    same(import_data(file, drop_invalid=True).returns, RETURNS.iloc[:, :4])
    with pytest.raises(DataError, match="basis points"):
        import_data(save(RETURNS * 10_000), unit="percent")
    with pytest.raises(DataError, match="like returns and not prices"):
        import_data(save(RETURNS), kind="prices", drop_invalid=True)


def test_a_file_or_a_date_in_another_unit_is_named(save):
    files = [save(RETURNS.iloc[:, :3]), save(RETURNS.iloc[:, 3:] * 100, "other.csv")]
    with pytest.raises(DataError, match=r"other\.csv look like percentages, unlike"):
        import_data(files)
    table = DAILY.copy()
    table.iloc[50] = [-1.5, 0.4, 2.2, -0.7, 0.9, 0.1]
    assert len(import_data(save(table), drop_invalid=True).fine_days) == len(DAYS) - 1


def test_a_stretch_in_percent_is_dropped_whole(save):
    table = RETURNS.copy()
    table.iloc[40:, 0] *= 100
    with pytest.raises(DataError, match="percentages: S00 from 2003-05-31 to 2004-12-31"):
        import_data(save(table))
    same(import_data(save(table), drop_invalid=True).returns, RETURNS.mask(table != RETURNS))


@needs_real_data
@pytest.mark.parametrize(
    ("monthly", "daily"), [("sp500_monthly.csv.gz", "sp500_daily.parquet"), ("us_monthly.parquet", "us_daily.parquet")]
)
def test_real_panels_raise_no_false_alarm(monthly, daily):
    factors = [REAL / f"french/F-F_Research_Data_Factors{one}_CSV.zip" for one in ("", "_daily")]
    panel = import_data(REAL / monthly, daily=REAL / daily, factors=factors, attributes=REAL / "us_sectors.csv")
    given = (pd.read_parquet if "parquet" in monthly else pd.read_csv)(REAL / monthly)["ret"]
    np.testing.assert_allclose(np.sort(panel.rows()["ret"]), np.sort(given), rtol=1e-12)
    assert not panel.provenance.caveats


@needs_real_data
def test_the_corrupt_panel_is_refused():
    with pytest.raises(DataError, match=r"(?s)DXC.*WELL"):
        import_data(REAL / "corrupt_sp500_monthly.csv.gz")


def test_turmoil_an_odd_ratio_or_thin_trading_make_a_jump_real(save):
    def is_kept(returns):
        return import_data(save(prices_of(returns)), kind="prices").table["ret"].min() < -0.4

    turmoil, odd, thin = DAILY.copy(), DAILY.copy(), DAILY.copy()
    turmoil.iloc[100:105, 0] = [-0.5, 0.05, -0.05, 0.05, -0.05]
    odd.iloc[100, 0] = -0.59
    thin.iloc[::2, 0], thin.iloc[101, 0] = 0, -0.5
    assert is_kept(turmoil) and is_kept(odd) and is_kept(thin)


def test_crsps_own_crashes_and_quiet_spells_are_kept(save):
    returns = RETURNS.set_axis([f"1000{at}" for at in range(6)], axis=1)
    returns.iloc[30, 0], returns.iloc[20:40, 1], returns.iloc[40:, 1] = -0.9007, 0, np.nan
    file = save(long(returns).rename(columns={"asset": "permno"}))
    same(import_data(file, delistings_included=True).returns, returns)


def test_a_market_that_stands_still_as_a_whole_is_not_padded():
    returns = RETURNS.copy()
    returns.iloc[40:] = 0
    same(Panel.from_frames(returns).returns, returns)


def test_smoothed_returns_are_not_misdated():
    smoothed = (RETURNS + RETURNS.shift()).dropna() / 2
    same(Panel.from_frames(smoothed, factors=FACTORS).returns, smoothed)


def test_a_lone_rate_above_a_tenth_a_year_needs_its_unit(save):
    with pytest.raises(DataError, match="--rf-unit"):
        import_data(save(RETURNS), factors=save((RATES + 0.009).to_frame("RF"), "f.csv"))


def test_a_new_historys_partial_first_month_has_no_return():
    daily = DAILY.copy()
    daily.loc["2014-03":"2015-02-10", "S00"] = np.nan
    assert Panel.from_frames(daily).returns["S00"].dropna().index[2] == pd.Timestamp("2015-03-31")


@pytest.mark.parametrize(
    ("kind", "sd", "path", "is_refused"),
    [
        ("prices", 0.04, [-0.5], True),  # a halving in a calm stock
        ("prices", 0.05, [-0.5], False),
        ("prices", 0.05, [-0.665], True),  # 22 SDs
        ("prices", 0.06, [-0.665], False),
        ("returns", 0.045, [-0.745], True),  # 30 SDs
        ("returns", 0.055, [-0.745], False),
        ("returns", 0.04, [1, -0.5], True),  # a spike of 17 SDs
        ("returns", 0.05, [1, -0.5], False),
    ],
)
def test_weekly_jumps_are_judged_by_weekly_limits(save, kind, sd, path, is_refused):
    weeks = pd.date_range("2014-01-03", periods=80, freq="W-FRI", name="date")
    returns = pd.DataFrame({"A": np.expm1(sd * (-1) ** np.arange(80))}, weeks)
    returns.iloc[40 : 40 + len(path), 0] = path
    file = save(as_kind(prices_of(returns), kind))
    if is_refused:
        with pytest.raises(DataError, match="A 2014-10-10"):
            import_data(file, kind=kind)
    else:
        assert import_data(file, kind=kind).daily["A"].min() == pytest.approx(min(path))
