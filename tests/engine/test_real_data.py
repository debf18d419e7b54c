from functools import cache

import pandas as pd
import pytest

from backtest import compare, import_data, run
from backtest.core.errors import DataError
from tests.helpers import REAL, needs_real_data

pytestmark = needs_real_data
FF3 = REAL / "french/F-F_Research_Data_Factors_CSV.zip"


@cache
def sp500():
    return import_data(REAL / "sp500_monthly.csv.gz", factors=FF3)


def test_matches_an_independent_implementation():
    expected = pd.read_csv(REAL / "sp500_expected.csv").set_index(["strategy", "top", "months"])
    found = compare(run(sp500(), "ew,ff3f,lw,nl-lw,sf-nl-lw", top=[50, 100, 200], jobs=1), "paper")
    gaps = found.set_index(expected.index.names).loc[expected.index, expected.columns] - expected
    assert gaps.abs().max(axis=None) < 1e-6


def test_the_daily_protocol_matches_an_independent_implementation():
    expected = pd.read_csv(REAL / "sp500_daily_expected.csv").set_index(["strategy", "top"])
    panel = import_data(REAL / "sp500_monthly.csv.gz", daily=REAL / "sp500_daily.parquet")
    found = run(panel, "ew,lw,nl-lw,sf-nl-lw", frequency="daily", top=[50, 200], start="1996-02", jobs=1).summary
    gaps = found.set_index(expected.index.names).loc[expected.index, expected.columns] - expected
    assert gaps.abs().max(axis=None) < 1e-6


def test_the_network_has_low_risk():
    assert run(sp500(), "dnn-fm", top=50, jobs=1).summary["sd"][0] <= 0.121


@pytest.mark.parametrize("name", ["nl-lw", "qis"])
def test_nonlinear_shrinkage_is_stable_near_the_window(name):
    sd = run(sp500(), name, top=[100, 117, 119, 120, 140], jobs=1).summary["sd"]
    assert sd.max() <= 1.07 * max(sd[0], sd[4])


def test_the_corrupt_panel_is_refused_by_name():
    with pytest.raises(DataError, match=r"DXC.*WELL"):
        import_data(REAL / "corrupt_sp500_monthly.csv.gz")


def test_daily_returns_compound_to_the_monthly_file():
    assert (import_data(REAL / "sp500_daily.parquet").returns - sp500().returns).abs().max(axis=None) < 1e-5


@pytest.mark.parametrize(
    ("file", "assets"),
    [
        ("25_Portfolios_5x5_CSV.zip", 25),
        ("49_Industry_Portfolios_CSV.zip", 49),
        ("100_Portfolios_10x10_trimmed.CSV", 100),
    ],
)
def test_french_portfolios(file, assets):
    returns = import_data(REAL / "french" / file).returns
    assert returns.shape[1] == assets
    assert returns.min(axis=None) > -0.99
    assert 0.005 < returns.mean(axis=None) < 0.015


def test_french_factor_files_of_every_kind_agree():
    def factors(*names):
        return import_data(
            REAL / "hang_seng_monthly.csv.gz", factors=[REAL / "french" / name for name in names]
        ).factors.loc["1970":"2018"]

    joined = factors(FF3.name, "F-F_Research_Data_5_Factors_2x3.csv", "F-F_Momentum_Factor.csv")
    assert list(joined) == ["Mkt-RF", "SMB", "HML", "RF", "RMW", "CMA", "Mom"]
    for name in ("F-F_Research_Data_Factors_201905.txt", "F-F_Research_Data_Factors_daily_CSV.zip"):
        assert (factors(name)["Mkt-RF"] - joined["Mkt-RF"]).abs().mean() < 1e-3
