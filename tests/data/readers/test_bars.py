"""Every source of one history of bars gives the same bars, and the same returns as without them."""

import numpy as np
import pandas as pd
import pytest

from backtest import import_data
from tests.data.made_up import market, same

DAYS = pd.bdate_range("2013-12-31", "2014-03-31", name="date")
RETURNS = market(DAYS, 1)[0]["S00"]
RNG = np.random.default_rng(1)
OVERNIGHT = pd.Series(RNG.uniform(-0.004, 0.004, len(DAYS)), DAYS)
TRADED = pd.Series(RNG.uniform(1e6, 2e6, len(DAYS)), DAYS)

ADJUSTED = 50 * (1 + RETURNS).cumprod()
SPLITS = pd.Series(np.where(DAYS < "2014-02-12", 1.5, 1), DAYS)
DIVIDENDS = pd.Series(np.where(DAYS < "2014-03-05", 1, 1.02), DAYS)
SPLIT_ONLY = ADJUSTED / DIVIDENDS
RAW = SPLIT_ONLY * SPLITS


def quotes(close, names, unit=1):
    """Open, high, low, close and volume on the scale of `close`. A name of - leaves one out."""
    columns = [close * (1 + OVERNIGHT) / (1 + RETURNS), close * 1.04, close * 0.97, close, TRADED / close / unit]
    return {name: column for name, column in zip(names.split(","), columns, strict=True) if name != "-"}


def two_rows(fields, *tickers):
    return pd.concat(dict.fromkeys(tickers, pd.DataFrame(fields)), axis=1)


YAHOO = quotes(SPLIT_ONLY, "Open,High,Low,Close,Volume") | {"Adj Close": ADJUSTED}
SOURCES = {
    "plain": {"asset": "A", "ret": RETURNS} | quotes(RAW, "open,high,low,close,volume"),
    "one security": quotes(ADJUSTED, "Open,High,Low,Close,Volume"),
    "German": quotes(ADJUSTED, "Eröffnung,Hoch,Tief,Schluss,Volumen"),
    "Yahoo": YAHOO,
    "yfinance": two_rows(YAHOO, "A", "B").swaplevel(axis=1).rename_axis(columns=["Price", "Ticker"]),
    "quantmod": {f"A.{name}": column for name, column in YAHOO.items()},
    "both scales": quotes(RAW, "open,high,low,close,volume") | quotes(ADJUSTED, "adjOpen,adjHigh,adjLow,adjClose,-"),
    "adjusted bars": {"close": RAW} | quotes(ADJUSTED, "adj_open,adj_high,adj_low,adj_close,adj_volume"),
    "Sharadar": {"ticker": "A", "closeunadj": RAW, "closeadj": ADJUSTED}
    | quotes(SPLIT_ONLY, "open,high,low,close,volume"),
    "Bloomberg": two_rows(
        quotes(SPLIT_ONLY, "PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME") | {"TOT_RETURN_INDEX_GROSS_DVDS": ADJUSTED},
        "A US Equity",
        "B US Equity",
    ),
    "Datastream": pd.DataFrame(
        quotes(SPLIT_ONLY, "A(PO),A(PH),A(PL),A(P),A(VO)", 1000) | {"A(RI)": ADJUSTED}
    ).rename_axis("Code"),
    "Compustat": {"gvkey": "001", "iid": "01", "ajexdi": SPLITS, "trfd": DIVIDENDS}
    | quotes(RAW, "prcod,prchd,prcld,prccd,cshtrd"),
    "CSMAR": {"Stkcd": "000001", "Dretwd": RETURNS} | quotes(RAW, "Opnprc,Hiprc,Loprc,Clsprc,Dnshrtrd"),
    "Tushare": {"ts_code": "A.SZ", "adj_factor": DIVIDENDS / SPLITS} | quotes(RAW, "open,high,low,close,vol", 100),
    "CRSP legacy": {"PERMNO": 1, "RET": RETURNS} | quotes(RAW, "OPENPRC,ASKHI,BIDLO,PRC,VOL"),
    "CRSP CIZ": {"PERMNO": 1, "DlyRet": RETURNS} | quotes(RAW, "DlyOpen,DlyHigh,DlyLow,DlyClose,DlyVol"),
}


def bars_of(panel):
    return panel.bars.xs(panel.assets[0], axis=1, level=1)["2014":]


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_bars(save, source):
    file = save(pd.DataFrame(SOURCES[source]))
    panel = import_data(file)
    bars = bars_of(panel)
    np.testing.assert_allclose(panel.daily.iloc[:, 0]["2014":], RETURNS["2014":], atol=1e-7)
    np.testing.assert_allclose(bars["overnight"], OVERNIGHT["2014":], atol=1e-6)
    np.testing.assert_allclose(bars[["high", "low"]], [[0.04, -0.03]] * len(bars), atol=1e-6)
    np.testing.assert_allclose(bars["traded"], TRADED["2014":], rtol=1e-6)
    without = import_data(file, no_bars=True)
    assert not without.has_bars
    same(without.returns, panel.returns, 0)


def test_volumes_with_letters_and_decimal_commas(save):
    table = pd.DataFrame(quotes(ADJUSTED, "Open,High,Low,Price,-") | {"Vol.": "1,08M", "Change %": "1%"})
    bars = bars_of(import_data(save(table, sep=";", decimal=",")))
    np.testing.assert_allclose(bars["traded"], 1.08e6 * ADJUSTED["2014":], rtol=1e-6)
    np.testing.assert_allclose(bars["high"], 0.04, atol=1e-6)


def test_a_bad_cell_or_a_doubtful_column_costs_only_its_bar(save):
    table = pd.DataFrame(YAHOO).astype({"High": object})
    table.loc["2014-01-15", "High"] = "1,2,3 oops"
    table.insert(0, "Volume", 1.0, allow_duplicates=True)
    bars = bars_of(import_data(save(table)))
    assert bars.index[bars["high"].isna()].tolist() == [pd.Timestamp("2014-01-15")]
    assert bars["traded"].isna().all()


@pytest.mark.parametrize(
    "columns",
    [
        quotes(RAW, "Open,High,Low,-,Volume") | {"Adj Close": ADJUSTED},
        quotes(RAW, "open,high,low,-,-") | {"Total Return Index": ADJUSTED},
        {"ret": RETURNS, "price": RAW, "vol": 0.2},
    ],
    ids=["raw beside adjusted", "an index", "volatility"],
)
def test_bars_need_a_close_on_their_own_scale(save, columns):
    assert not import_data(save(pd.DataFrame(columns))).has_bars


def test_crsps_quotes_on_a_day_without_trades_are_no_bar(save):
    table = pd.DataFrame(SOURCES["CRSP legacy"])
    table.loc["2014-01-15", ["PRC", "VOL"]] *= [-1, 0]
    table.loc["2014-01-16", "VOL"] = -99
    bars = bars_of(import_data(save(table)))
    assert bars.loc["2014-01-15", ["overnight", "high", "low"]].isna().all()
    assert bars["traded"].isna()["2014-01-16"]
    assert bars["high"].count() == len(bars) - 1
