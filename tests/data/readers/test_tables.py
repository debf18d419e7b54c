import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, import_data
from backtest.core.errors import DataError
from backtest.data.readers.files import text as text_files
from tests.helpers import by_month, market_frames

DATES = [
    "%Y-%m-%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d%b%Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%Y/%m/%d",
    "%Y-%m",
    "%Y%m",
    "%b %Y",
    "%F 00:00:00-05:00",
]
NAMES = ["007", "NA", "Nestlé", "null", "=1+1", "A B"]


def clean_returns(rng, months=14):
    table = by_month(dict(zip(NAMES, rng.normal(0.01, 0.06, (6, months)).round(4), strict=True)), "1998-06")
    table.iloc[:3, 1] = table.iloc[6, 2] = np.nan
    return table


def typed_by_someone(table, rng):
    """The table as text, with every habit drawn at random."""

    def pick(*options):
        return options[rng.integers(len(options))]

    separator, spelling, percent, blank = (
        pick(",", ";", "\t", "|"),
        pick(*DATES),
        pick(0, 1),
        pick("", "NA", "#N/A N/A", "NaN"),
    )
    mark = "." if separator == "," else pick(".", ",")

    def number(value):
        return blank if np.isnan(value) else (f"{100 * value:.2f}%" if percent else f"{value:.4f}").replace(".", mark)

    case, table = pick(str.lower, str.upper, str.title), table.iloc[:: pick(1, -1)]
    if pick(0, 1):
        rows = [
            [case("date"), *table.columns],
            *([f"{date:{spelling}}", *map(number, row)] for date, row in table.iterrows()),
        ]
    else:
        cells = [[name, f"{date:{spelling}}", number(value)] for (date, name), value in table.stack().items()]
        rows = [
            [case(pick("asset", "ticker")), case("date"), case(pick("ret", "total return"))],
            *rng.permutation(cells).tolist(),
        ]
    quote = pick(0, 1)
    lines = [separator.join(f'"{cell}"' if quote or separator in cell else cell for cell in row) for row in rows]
    for _ in range(pick(0, 3)):
        lines.insert(rng.integers(len(lines) + 1), pick("", separator * 2))
    lines = [*pick([], ["Monthly returns, 1998 to 1999", ""]), *lines, *pick([], ["", "Source: made up"])]
    return pick("\n", "\r\n", "\r").join(lines).encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))


@pytest.mark.parametrize("seed", range(200))
def test_any_habit_gives_the_same_store(seed, write, monkeypatch):
    rng = np.random.default_rng(seed)
    table = clean_returns(rng)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 256 if seed % 4 == 0 else 1 << 20)
    assert import_data(write(typed_by_someone(table, rng))).data_hash == Panel.from_frames(table).data_hash


@pytest.mark.parametrize("seed", range(60))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(seed, write):
    rng = np.random.default_rng(seed)
    content = bytearray(typed_by_someone(clean_returns(rng), rng))
    for at in rng.integers(len(content), size=3):
        content[at] = rng.choice(list(b'",;\n-.e9\x00\xff'))
    try:
        returns = import_data(write(bytes(content[: rng.integers(1, 2 * len(content))]))).table["ret"]
    except DataError as error:
        assert "data.csv" in str(error)
    else:
        assert returns.between(-1, 100).all()


def test_other_containers_and_shapes(tmp_path):
    table = clean_returns(np.random.default_rng(0)).rename(columns={"=1+1": "X"})
    table.to_parquet(tmp_path / "wide.parquet")
    table.rename_axis(index="date", columns="asset").stack().rename("ret").to_frame().to_parquet(
        tmp_path / "long.parquet"
    )
    table.to_excel(tmp_path / "wide.xlsx", startrow=2)
    table.to_csv(tmp_path / "wide.csv.gz")
    table.to_csv(tmp_path / "wide.zip")
    table.T.to_csv(tmp_path / "turned.csv")
    table.reset_index(names="date").to_csv(tmp_path / "indexed.csv")
    assert {import_data(file).data_hash for file in tmp_path.iterdir()} == {Panel.from_frames(table).data_hash}


def test_options_name_what_guessing_cannot(write):
    table = clean_returns(np.random.default_rng(0)).iloc[:, [0, 3]]
    long = table.rename_axis(index="wann", columns="was").stack().rename("x").reset_index().assign(y=1.0, z=5e9)
    file = write(long.to_csv(index=False))
    with pytest.raises(DataError, match="--value-column"):
        import_data(file)
    panel = import_data(file, date_column="wann", asset_column="was", value_column="X", cap_column="z")
    assert panel.data_hash == Panel.from_frames(table, mcap=table * 0 + 5e9).data_hash
    assert (
        import_data(write(table.to_csv()), caps=write((table * 0 + 5e9).to_csv(), "caps.csv")).data_hash
        == panel.data_hash
    )


@pytest.mark.parametrize(
    ("spoil", "message", "remedy"),
    [
        (lambda table: table * 100, r"007 1998-.*--unit percent", {"unit": "percent"}),
        (lambda table: (1 + table).cumprod() * 20, "--kind prices", {"kind": "prices"}),
        (
            lambda table: table.mask(table == table.iloc[4, 0], -1.5),
            r"007 1998-10 \(-1.5\).*--drop-invalid",
            {"drop_invalid": True},
        ),
        (lambda table: table.mask(table == table.iloc[4, 0], 101), r"007 1998-10 \(101\)", {"drop_invalid": True}),
        (
            lambda table: pd.concat([table, table.iloc[[4]] + 0.01]),
            "conflicting.*007 1998-10.*--duplicates",
            {"duplicates": "first"},
        ),
        (lambda table: table.drop(table.index[2]), "no returns at all for 1998-08.*--start", {"start": "1998-09"}),
    ],
)
def test_bad_values_are_refused_with_the_option_that_resolves_them(write, spoil, message, remedy):
    table = clean_returns(np.random.default_rng(0))
    file = write(spoil(table).to_csv())
    with pytest.raises(DataError, match=message):
        import_data(file)
    assert import_data(file, **remedy).returns.iloc[-1].to_dict() == pytest.approx(table.iloc[-1].to_dict())


def test_one_column_of_prices_among_returns_is_refused(write):
    with pytest.raises(DataError, match="values of A B are all positive"):
        import_data(write(clean_returns(np.random.default_rng(0)).assign(**{"A B": 25.0}).to_csv()))


def test_real_extremes_are_accepted(write):
    table = clean_returns(np.random.default_rng(0))
    table.iloc[5, 0], table.iloc[-1, 3] = 16.0, -1.0
    assert import_data(write(table.to_csv())).table["ret"].agg(["min", "max"]).tolist() == [-1, 16]


def test_excess_returns_get_rf_back(write):
    file, rf = write("date,A\n2019-01-31,0.006\n"), write("date,RF\n2019-01-01,0.004\n", "rf.csv")
    assert import_data(file, factors=rf, excess=True).returns.iloc[0, 0] == 0.01
    with pytest.raises(DataError, match="needs the risk-free rate"):
        import_data(file, excess=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("date,A\n", "no column of dates"),
        ("2019-01-31,0.1\n2019-02-28,0.1\n", "no header"),
        ("date,A\n01/02/2019,0.1\n01/03/2019,0.1\n", "ambiguous.*--date-order"),
        ("date,A\n31/01/2019,0.1\n02/28/2019,0.1\n", "mixes day-first"),
        ("date,A\n2019-01-31,0.1\n2019-02-30,0.1\n", "'2019-02-30' is not a real date"),
        ("date,A\n21580,0.1\n21608,0.1\n", "from 1960"),
        ("date,A\n2019-01-31,0.1\n2019-02-28,0.1\nsoon,0.1\n", "line 4.*'soon' is not a date"),
        ("date,A\n2019-01-31,0.1\n2019-02-28,O.1\n", "line 3, column A: 'O.1' is not a number"),
        ("date,A\n2019-01-31,0.1\n2019-02-28,0,1\n", "line 3: more cells"),
        ("date,A\n2019-01-31,1.5%\n2019-02-28,0.5\n", "line 3.*lacks the percent sign"),
        ("date;price\n2019-01-31;1,234\n2019-02-28;1,300\n", "--decimal"),
        ("date,asset,ret\n2019-01-31,A,0.1\n2019-01-31,,0.1\n", "line 3.*identifier is empty"),
        ("date,asset,ret,ret\n2019-01-31,A,0.1,0.2\n", "two columns named 'ret'"),
        ("date,price\n2019-01-31,5\n2019-02-28,0\n", "not positive"),
    ],
)
def test_unreadable_tables_name_the_cause(write, text, message):
    with pytest.raises(DataError, match=message):
        import_data(write(text))


def test_first_of_month_dates_over_years_decide_their_own_order(write):
    table = clean_returns(np.random.default_rng(0))
    starts = table.set_axis(table.index.to_period().to_timestamp())
    for spelling in ("%d/%m/%Y", "%m/%d/%Y"):
        assert import_data(write(starts.to_csv(date_format=spelling))).data_hash == Panel.from_frames(table).data_hash


def test_daily_data_is_compounded_over_whole_months_only(write):
    daily = market_frames(assets=3, months=8)["daily"].loc["1990-01-10":"1990-08-20"]
    daily.loc[:"1990-03-14", "S00001"] = np.nan
    expected = ((1 + daily).resample("ME").prod() - 1).iloc[1:-1]
    expected.iloc[:2, 1] = np.nan
    for file, kind in ((daily, "returns"), ((1 + daily).cumprod(), "prices")):
        panel = import_data(write(file.to_csv()), kind=kind)
        np.testing.assert_allclose(panel.returns, expected, atol=1e-12)
        assert panel.has_daily
        assert any("Left out 1990-08" in note for note in panel.provenance.notes)


@pytest.mark.parametrize(
    ("last", "months"), [("2024-03-28", 3), ("2024-03-27", 2), ("2021-05-28", 3), ("2021-05-27", 2)]
)
def test_a_month_may_end_on_a_holiday(last, months):
    days = pd.bdate_range(pd.Timestamp(last) - pd.offsets.MonthBegin(3), last)
    assert len(Panel.from_frames(pd.DataFrame({"A": 0.001}, days)).returns) == months


def test_a_monthly_table_that_stops_mid_month_loses_that_month(write):
    assert (
        len(import_data(write("date,A\n2019-01-31,.01\n2019-02-28,.02\n2019-03-29,.01\n2019-04-12,.03\n")).returns) == 3
    )


def test_attached_daily_data_must_agree_with_the_months():
    daily = market_frames(assets=3, months=12)["daily"]
    monthly = (1 + daily).resample("ME").prod() - 1
    assert Panel.from_frames(monthly, daily=daily).has_daily
    with pytest.raises(DataError, match="does not compound"):
        Panel.from_frames(monthly.shift(1), daily=daily)


def test_archives_past_the_limit_or_cut_short_are_refused(tmp_path, write):
    rows = b"date,A\n" + b"2019-01-31,0.1\n" * 3_000_000
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", rows)
    for file in (tmp_path / "bomb.zip", write(gzip.compress(rows), "bomb.csv.gz")):
        with pytest.raises(DataError, match="size limit"):
            import_data(file)
    with pytest.raises(DataError, match="cannot be unpacked"):
        import_data(write(gzip.compress(rows[:1000])[:-12], "short.csv.gz"))


@pytest.mark.parametrize(
    "names", [["ID", "RET", "A"], ["NAME", "B"], ["CODE", "R"], ["ME", "T"], ["R"], ["200001", "200002", "200003"]]
)
def test_tickers_that_look_like_headings_stay_assets(write, names):
    table = clean_returns(np.random.default_rng(0)).iloc[:, -len(names) :].set_axis(names, axis=1)
    assert import_data(write(table.to_csv(index_label="date"))).data_hash == Panel.from_frames(table).data_hash


def test_decimals_under_french_names_stay_decimals(write):
    table = clean_returns(np.random.default_rng(0)).rename(columns={"007": "NoDur"})
    assert import_data(write(table.to_csv(date_format="%Y%m"))).data_hash == Panel.from_frames(table).data_hash


@pytest.mark.parametrize(("typical", "spread", "message"), [(0.1, 0.01, "prices"), (0.25, 0.25, "percentages")])
def test_penny_prices_and_small_percentages_are_refused(typical, spread, message):
    with pytest.raises(DataError, match=message):
        Panel.from_frames(by_month({"A": np.random.default_rng(0).normal(typical, spread, 60)}))


def test_a_cap_heading_gives_its_unit(write):
    table = import_data(write("Date,Return,Market Cap ($M)\n2019-01-31,0.1,5\n", "IBM.csv")).table
    assert table.loc[0, ["asset", "ret", "mcap"]].tolist() == ["IBM", 0.1, 5e6]


def test_letter_case_parts_identifiers_only_where_both_trade(write):
    text = "date,asset,ret\n2019-01-31,ibm,.1\n2019-02-28,IBM,.2\n2019-01-31,BRKa,.1\n2019-01-31,BRKA,.3\n"
    assert import_data(write(text)).returns.count().to_dict() == {"BRKA": 1, "BRKa": 1, "IBM": 2}


def test_a_live_quote_ends_the_last_month_but_keeps_a_dead_stocks_loss(write):
    bars = (
        "date,A,B\n2019-01-01,10,10\n2019-02-01,11,9\n2019-02-12,,2\n2019-03-01,12,\n2019-04-01,13,\n2019-04-17,14,\n"
    )
    returns = import_data(write(bars), kind="prices").returns
    assert returns.iloc[0].tolist() == pytest.approx([0.1, -0.8])
    assert returns.index[-1] == pd.Timestamp("2019-03-31")


def test_percent_signs_in_one_column_do_not_vouch_for_the_others(write):
    dates = pd.date_range("2019-01-31", periods=24, freq="ME")
    lines = (f"{date:%F},{1.5 * (-1) ** at}%,{(2.4, -0.8, 3.1)[at % 3]}\n" for at, date in enumerate(dates))
    file = write("date,A,B\n" + "".join(lines))
    with pytest.raises(DataError, match="--unit percent"):
        import_data(file)
    assert import_data(file, unit="percent").returns.iloc[0].tolist() == pytest.approx([0.015, 0.024])


def test_caps_may_come_in_several_files_and_members_may_not(write, tmp_path):
    for option, text in {"caps": "date,{}\n2019-01-31,5e9\n", "members": "ticker,from,to\n{},2019-01-01,\n"}.items():
        with zipfile.ZipFile(tmp_path / f"{option}.zip", "w") as archive:
            for name in "AB":
                archive.writestr(f"{name}.csv", text.format(name))
    returns = write("date,A,B\n2019-01-31,0.01,-0.02\n")
    assert import_data(returns, caps=tmp_path / "caps.zip").table["mcap"].tolist() == [5e9, 5e9]
    with pytest.raises(DataError, match=r"A\.csv; B\.csv\. It takes one history"):
        import_data(returns, members=tmp_path / "members.zip")
