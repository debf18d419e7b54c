"""Which column is read, and as what."""

import gzip

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from backtest.core.errors import DataError
from backtest.data.readers.cells.dates import parse_dates
from tests.data.made_up import CASES, DAYS, by_month, fine_table, long, market, notes, prices_of, same

RETURNS, FACTORS = market(assets=2)
ADJUSTED = prices_of(RETURNS)
RAW = prices_of(RETURNS - 0.003)
LATER = RETURNS.iloc[1:]


def fields(**columns):
    return pd.concat(
        [long(table, name).set_index(["date", "asset"]) for name, table in columns.items()], axis=1
    ).reset_index()


def bars(close, names):
    columns = [close * 1.001, close * 1.02, close * 0.98, close, pd.Series(range(900, 900 + len(close)), close.index)]
    return pd.concat(columns, axis=1, keys=names).round(10)


@pytest.mark.parametrize(
    ("best", "others"),
    [
        ({"total_returns": RETURNS}, {"price": RAW, "Adj Close": RAW}),
        ({"Total Return": RETURNS}, {"ret": RETURNS - 0.003, "retx": RETURNS - 0.003}),
        ({"monthlyReturn": RETURNS}, {"ret_lead1m": RETURNS * 2, "mkt_ret": RETURNS * 3, "ret_12_1": RETURNS * 4}),
        ({"Return (%)": RETURNS * 100}, {"close": RAW}),
        ({"log_return": np.log1p(RETURNS)}, {"close": RAW}),
        ({"adjClose": ADJUSTED}, {"close": RAW, "adjOpen": RAW, "divCash": RAW * 0, "splitFactor": RAW * 0 + 1}),
        ({"close_adj": ADJUSTED}, {"Price Return": RETURNS - 0.003, "Excess Return": RETURNS - 0.002}),
        ({"Total Return Index": ADJUSTED}, {"PX_LAST": RAW}),
        ({"Close": ADJUSTED}, {"Last": RAW, "Prev Close": RAW, "VWAP": RAW}),
        ({"Clôture": ADJUSTED}, {"Volume": RAW * 1000}),
    ],
    ids=lambda columns: next(iter(columns)),
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_best_value_wins_wherever_it_stands(save, best, others, order):
    table = fields(**dict([*best.items(), *others.items()][::order]))
    same(import_data(save(table)).returns.iloc[-59:], LATER)


@pytest.mark.parametrize(
    ("columns", "advice", "remedy"),
    [
        ({"price": RAW, "ret_incl_div": RETURNS}, "'ret_incl_div'.*--value-column", {"value_column": "ret_incl_div"}),
        ({"price": RAW, "zwrot": RETURNS}, "'zwrot'.*--value-column", {"value_column": "zwrot"}),
        ({"ret": RETURNS - 0.003, "ret_w_divs": RETURNS}, "'ret_w_divs'", {"value_column": "ret_w_divs"}),
        ({"close": RAW, "TRI": ADJUSTED}, "'TRI'", {"value_column": "TRI", "kind": "prices"}),
        ({"close": ADJUSTED, "dividend": RAW * 0}, "may be 'close' itself", {"value_column": "close"}),
        ({"ret_usd": RETURNS, "ret_eur": RETURNS * 2}, "equally good", {"value_column": "ret_usd"}),
        ({"logret_c2c": np.log1p(RETURNS)}, "--log-returns", {"value_column": "logret_c2c", "log_returns": True}),
        ({"xret": RETURNS}, "--excess", {"value_column": "xret"}),
        ({"Return %": RETURNS}, "--unit decimal", {"unit": "decimal"}),
        ({"ret": 1 + RETURNS}, "--kind gross-returns", {"kind": "gross-returns"}),
    ],
)
def test_a_doubt_is_refused_and_its_advice_gives_the_right_returns(save, columns, advice, remedy):
    file = save(fields(**columns))
    with pytest.raises(DataError, match=advice):
        import_data(file)
    same(import_data(file, **remedy).returns.iloc[-59:], LATER)


@pytest.mark.parametrize("heading", ["ret_exc_lead1m", "fwd_ret", "Next Month Return", "return_t_plus_1"])
def test_another_periods_return_is_never_this_ones(save, heading):
    for options in ({}, {"value_column": heading}):
        with pytest.raises(DataError, match="another period"):
            import_data(save(fields(**{heading: RETURNS})), **options)


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Excess Returns", RETURNS.sub(FACTORS["RF"], axis=0)),
        ("log_excess_ret", np.log1p(RETURNS).sub(np.log1p(FACTORS["RF"]), axis=0)),
    ],
)
def test_excess_returns_are_converted_or_refused(save, heading, values):
    file = save(fields(**{heading: values}))
    with pytest.raises(DataError, match="RF through --factors"):
        import_data(file)
    same(import_data(file, factors=save(FACTORS, "f.csv")).returns, RETURNS)


def test_daily_excess_returns_get_the_daily_rate(save):
    returns, factors = market(DAYS, 2)
    panel = import_data(save(returns.sub(factors["RF"], axis=0)), excess=True, factors=save(factors, "f.csv"))
    same(panel.returns, by_month(returns))


@pytest.mark.parametrize(
    "form", ["{asset}.{field}", "{asset}_{field}", "{field}_{asset}", "{asset} {field}", "above", "below"]
)
def test_a_price_field_is_never_an_asset(save, form):
    names = {"S00": "BRK.B", "S01": "LOW"}
    parts = {"Open": RAW, "Low": RAW * 0.9, "Close": RAW, "Adj Close": ADJUSTED, "Volume": RAW * 1e4}
    table = pd.concat({field: part.rename(columns=names) for field, part in parts.items()}, axis=1)
    if form == "above":
        table = table.swaplevel(axis=1).sort_index(axis=1)
    elif form != "below":
        table.columns = [form.format(field=field, asset=asset) for field, asset in table.columns]
    same(import_data(save(table)).returns, LATER.rename(columns=names))


def test_bars_in_an_unknown_language_are_refused_until_the_close_is_named(save):
    file = save(bars(ADJUSTED["S00"], ["Avaus", "Ylin", "Alin", "Päätös", "Vaihto"]), "S00.csv")
    with pytest.raises(DataError, match="--value-column"):
        import_data(file, kind="prices")
    same(import_data(file, kind="prices", value_column="Päätös").returns, LATER[["S00"]])


def test_a_volume_under_an_unknown_heading_is_refused(save):
    volumes = np.random.default_rng(0).integers(10**5, 10**6, 60)
    file = save(pd.DataFrame({"Cena": ADJUSTED["S00"], "Obrot": volumes}), "S00.csv")
    with pytest.raises(DataError, match=r"Obrot .* like volumes.*--value-column"):
        import_data(file, kind="prices")
    same(import_data(file, kind="prices", value_column="Cena").returns, LATER[["S00"]])
    assert len(import_data(save((ADJUSTED * 1000).round()), kind="prices").assets) == 2


def test_returns_that_start_late_in_the_file_still_beat_prices(save):
    returns = market(DAYS, 2)[0]
    table = fields(close=prices_of(returns - 0.001), ret=returns[["S01"]]).sort_values(["asset", "date"])
    same(import_data(save(table)).returns, by_month(returns[["S01"]]))


def test_stacked_fields_are_refused(save):
    with pytest.raises(DataError, match="stacks several fields"):
        import_data(save(long(ADJUSTED, "value").assign(field="close")), kind="prices", duplicates="last")


def test_a_stray_volume_is_no_asset_and_tickers_that_look_like_fields_are(save):
    table = ADJUSTED.set_axis(["LOW", "OPEN"], axis=1).assign(
        **{"Volume": 1e6, "LOW Volume": 1e6, "Market Cap": 1e9, "VOL": RAW["S00"], "KO": RAW["S01"]}
    )
    assert list(import_data(save(table), kind="prices").assets) == ["KO", "LOW", "OPEN", "VOL"]


def test_a_currency_or_a_row_number_does_not_name_the_asset(save):
    file = save(ADJUSTED[["S00"]].set_axis(["Close"], axis=1).assign(Currency="USD"), "S00.csv")
    same(import_data(file).returns, LATER[["S00"]])
    table = long(RETURNS).rename(columns={"asset": "ticker"}).reset_index(names="id")
    same(import_data(save(table)).returns, RETURNS)


def test_an_identifier_may_take_two_columns(save):
    file = save(long(RETURNS).assign(ticker="X").rename(columns={"asset": "listing"}))
    with pytest.raises(DataError, match="--asset-column A,B"):
        import_data(file)
    same(import_data(file, asset_column="ticker,listing").returns, RETURNS.add_prefix("X-"))


@pytest.mark.parametrize("shape", ["wide", "long", "prices"])
def test_factors_among_assets_become_factors(save, shape):
    factors = FACTORS.rename(columns={"Mkt-RF": "MKT"}).assign(HML=FACTORS["SMB"] / 2)
    assets = (ADJUSTED if shape == "prices" else RETURNS).rename(columns={"S01": "CMA"})
    table = assets.join(factors)
    panel = import_data(save(long(table) if shape == "long" else table), kind="prices" if shape == "prices" else None)
    assert list(panel.assets) == ["CMA", "S00"]
    same(panel.factors[list(FACTORS)], FACTORS)


def test_regions_financial_is_an_asset_beside_factors(save):
    table = RETURNS.rename(columns={"S01": "RF"}).join(FACTORS.drop(columns="RF"))
    assert list(import_data(save(table)).assets) == ["RF", "S00"]
    assert list(import_data(save(table[["RF", "S00"]].abs().head(3))).assets) == ["RF", "S00"]
    assert list(import_data(save(RETURNS.join(FACTORS["RF"]))).factors) == ["RF"]


@pytest.mark.parametrize(
    ("case", "assets", "first"),
    [
        ("total-returns-heading", ["1", "2"], 0.01),
        ("quantmod", ["AAPL", "KO"], None),
        ("ohlcv-as-assets", ["aaa_d", "bbb_d"], 49.55 / 51.03 - 1),
        ("investing-com", ["index", "stock"], 49.55 / 51.03 - 1),
        ("jkp/mixed.csv", ["100100401", "10107", "14593"], 0.0168),
        ("compustat", ["001690-01", "160329-01", "160329-03"], 0.036546),
        ("dates-across-two-labels", ["XX01", "XX02"], 0.01),
        ("csmar-three-header-rows", ["000001", "600000"], -0.022),
        ("write-zoo-quotes", ["AAA", "BBB"], 0.01),
        ("stub-ticker-file", ["AAA"], 49.55 / 51.03 - 1),
        ("crsp-letter-renamed-columns", ["1", "2"], np.nan),
        ("utc-monthly-bars", ["NYC", "TOK.T"], 0.1),
    ],
)
def test_vendors_files_need_no_option(case, assets, first):
    returns = import_data(CASES / case).returns
    assert list(returns) == assets
    assert first is None or returns.iloc[0, 0] == pytest.approx(first, nan_ok=True)


def test_vendors_own_meanings():
    prices = pd.read_csv(CASES / "sharadar/SEP.csv", parse_dates=["date"]).pivot(
        index="date", columns="ticker", values="closeadj"
    )
    same(import_data(CASES / "sharadar").returns, prices.resample("ME").last().pct_change().iloc[1:])
    assert set(import_data(CASES / "jkp/mixed.csv").table["mcap"]) == {1234.5e6}
    assert import_data(CASES / "compustat").table["mcap"][0] == pytest.approx(50.0905e8)
    assert "Dividends are left out" in notes(import_data(CASES / "investing-com"))
    assert import_data(CASES / "utc-monthly-bars").returns.loc["2020-02-29"].tolist() == pytest.approx([0.1, 0.1])
    with pytest.raises(DataError, match="another period"):
        import_data(CASES / "jkp/lead_only.csv")


def test_tushares_change_beats_its_unadjusted_close(save):
    table = fields(close=RAW, pre_close=RAW, pct_chg=RETURNS * 100).rename(
        columns={"asset": "ts_code", "date": "trade_date"}
    )
    same(import_data(save(table, date_format="%Y%m%d")).returns, RETURNS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_local_midnights_in_utc_keep_their_own_day(tmp_path, suffix):
    returns = market(DAYS, 2)[0]
    stamped = returns.tz_localize("Europe/Berlin").tz_convert("UTC")
    getattr(stamped, f"to_{suffix}")(tmp_path / f"r.{suffix}")
    same(fine_table(import_data(tmp_path / f"r.{suffix}")), returns, 1e-8)
    closes = returns.set_axis(returns.index + pd.Timedelta(hours=21)).tz_localize("UTC")
    getattr(closes, f"to_{suffix}")(tmp_path / f"r.{suffix}")
    same(fine_table(import_data(tmp_path / f"r.{suffix}")), returns, 1e-8)


def test_monthly_stamps_in_utc_are_refused_until_the_zone_is_named(save):
    starts = ADJUSTED.index.to_period().to_timestamp().tz_localize("Asia/Tokyo").tz_convert("UTC")
    file = save(ADJUSTED.set_axis(starts))
    with pytest.raises(DataError, match="--timezone"):
        import_data(file, kind="prices")
    same(import_data(file, kind="prices", timezone="Asia/Tokyo").returns, LATER)


def test_a_folder_is_read_whole_and_summarised(cli, save, tmp_path):
    returns, factors = market(assets=20)
    for name, prices in prices_of(returns).items():
        save(bars(prices, ["Open", "High", "Low", "Close", "Volume"]), f"in/{name}.csv")
    save(bars(ADJUSTED["S00"].tail(1), ["Open", "High", "Low", "Close", "Volume"]), "in/NEW.csv")
    for name, text in {"GONE.csv": "Date,Close\n", "EMPTY.csv": "", "README.md": "1,2", ".hidden.csv": "1"}.items():
        (tmp_path / "in" / name).write_text(text)
    command = (
        "data",
        "import",
        tmp_path / "in",
        "--factors",
        save(factors, "in/ff.csv"),
        "--out",
        tmp_path / "in/store",
    )
    said = cli(*command).err
    assert (
        "NEW.csv and 20 other files" in said and "left out: EMPTY.csv; GONE.csv" in said and "left out: NEW.csv" in said
    )
    assert len(said.splitlines()) < 15
    assert "20 assets" in cli(*command, "--overwrite").out
    assert len(cli("data", "info", tmp_path / "in/store").out.splitlines()) < 25


def test_one_file_for_each_date(save, tmp_path):
    for date, rows in long(RETURNS.head(5)).groupby("date"):
        save(rows, f"in/{date:%Y%m}.csv")
    same(import_data(tmp_path / "in").returns, RETURNS.head(5))


def test_a_dry_run_prints_every_columns_role_and_writes_nothing(cli, tmp_path):
    said = cli("data", "import", CASES / "sharadar", "--dry-run", "--out", tmp_path / "store").out
    assert said.splitlines() == [
        "SEP.csv: Sharadar, a long table",
        "  date: date",
        "  asset: ticker",
        "  adjusted prices: closeadj",
        *(f"  {field}: {field}" for field in ("open", "high", "low", "close", "volume")),
        "  ignored: closeunadj; lastupdated",
    ]
    assert not (tmp_path / "store").exists()
    said = cli("data", "import", CASES / "sharadar", "--dry-run", "--value-column", "close").out
    assert "prices without dividends: close\n" in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_one_sign_outside_ascii_is_enough(write, encoding):
    text = "date,€\n2019-01-31,−0.1\n2019-02-28,0.1\n"
    assert import_data(write(text.encode(encoding))).returns["€"].tolist() == [-0.1, 0.1]


@pytest.mark.parametrize(
    ("content", "name", "what"),
    [
        (gzip.compress(b"X\n\0\0\0\3"), "a.bin", "R data"),
        (b"RDX3\nX\n", "a", "R data"),
        (b"MATLAB 5.0 MAT-file", "a", "MATLAB"),
    ],
)
def test_other_programs_files_are_named(write, content, name, what):
    with pytest.raises(DataError, match=f"{what}.*Export the table as CSV"):
        import_data(write(content, name))


def test_two_digit_years_are_read_from_the_column_alone():
    def years(*short):
        days = parse_dates([f"31-Jan-{year:02d}" for year in short], None, "", True)
        return days.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970

    assert years(99, 0, 30, 39).tolist() == [1999, 2000, 2030, 2039]
    assert years(*range(26, 100), 0).tolist() == list(range(1926, 2001))


WEEKS = pd.date_range("2014-01-03", "2015-06-26", freq="W-FRI", name="date")


@pytest.mark.parametrize("days_early", [0, 4])
def test_weekly_prices_dated_by_friday_or_by_monday(save, days_early):
    returns = market(WEEKS, 2)[0]
    panel = import_data(save(prices_of(returns).shift(-days_early, freq="D")), kind="prices")
    assert panel.finest == "weekly"
    same(fine_table(panel), returns["2014-02":], 1e-8)
    same(panel.returns, by_month(returns["2014-02":]))


def test_weekly_returns_get_their_own_weeks_factors(save, tmp_path):
    returns, factors = (table["2014-01-04":"2015-06-26"] for table in market(DAYS, 2))
    weekly, expected = ((1 + table).resample("W-FRI").prod() - 1 for table in (returns, factors[["SMB", "RF"]]))
    for given in (factors, expected):
        panel = import_data(save(weekly), tmp_path / "s", factors=save(given, "f.csv"), overwrite=True).open(
            tmp_path / "s"
        )
        same(panel.fine_factors.loc["2014-02":, ["SMB", "RF"]], expected["2014-02":])
        same(panel.factors[["SMB", "RF"]].loc["2014-02":], by_month(expected["2014-02":]))
    with pytest.raises(DataError, match="different weekdays"):
        import_data(save(weekly.shift(-2, freq="D")), factors=save(expected, "f.csv"))
    with pytest.raises(DataError, match="only weekly returns"):
        import_data(save(returns), factors=save(expected, "f.csv"))


def test_a_week_has_one_date_and_only_whole_weeks_have_factors():
    returns, factors = market(WEEKS, 2)[0], market(DAYS, 2)[1][:"2015-03-18"]
    table = long(returns)
    table.loc[20, "date"] -= pd.Timedelta(days=1)
    panel = Panel.from_frames(table, factors=factors, shift=0)
    same(fine_table(panel), returns, 1e-8)
    assert panel.fine_factors.index[-1] == pd.Timestamp("2015-03-13")


def test_investing_coms_weeks_start_on_sunday(save):
    returns = market(WEEKS, 2)[0][["S00"]]
    table = pd.DataFrame({"Price": prices_of(returns)["S00"], "Open": 1, "Change %": "1%"}).shift(-5, freq="D")
    same(fine_table(import_data(save(table, "S00.csv"))), returns["2014-02":], 1e-8)


def test_where_weekends_trade_a_month_needs_its_last_days():
    returns = market(pd.date_range("2020-01-01", "2020-02-28", name="date"), 2)[0]
    assert len(Panel.from_frames(returns).returns) == 1
