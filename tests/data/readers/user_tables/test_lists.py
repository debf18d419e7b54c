"""Lists of assets, and limits."""

import numpy as np
import pandas as pd
import pytest

from backtest.core.errors import DataError
from backtest.data.readers.user_tables.assets import read_assets
from backtest.data.readers.user_tables.limits import read_limits

KNOWN = ["NA", "007", "A B", "ID"]


@pytest.mark.parametrize(
    "text",
    [
        "NA\n007\nA B\n",
        "ticker\nNA\n007\n\nA B\nNA",
        "Ticker Symbol\nNA\n007\nA B\n",
        "NA, 007, A B",
        "Name,Symbol\nx,NA\ny,007\nz,A B\n",
        "x,NA\ny,007\nz,A B\n",
        "My fund\nStock,-\n\nTicker,SEDOL\nx,NA\ny,007\nz,A B\nCash,\nTotal,\n\nPast results are no guide.\n",
        "ticker,include\nNA,yes\nID,no\n007,1\nA B,x\n",
        "ticker,restricted\nNA,\nID,TRUE\n007,\nA B,FALSE\n",
    ],
)
def test_lists_of_assets(write, text):
    assert read_assets(write(text), KNOWN) == ["NA", "007", "A B"]


def test_a_ticker_is_no_heading(write):
    assert read_assets(write("NA\nID\n007\n"), KNOWN) == ["NA", "ID", "007"]


@pytest.mark.parametrize("text", ["date,ticker\n2019-01-31,NA\n2020-01-31,ID\n", "ticker,from\nNA,2019-01-31\n"])
def test_a_history_of_members_is_no_fixed_list(write, text):
    with pytest.raises(DataError, match="--members"):
        read_assets(write(text), KNOWN)


LIMITS = pd.DataFrame(
    {
        "on": ["asset", "sector", "beta"],
        "name": ["NA", "*", ""],
        "min": [0.01, np.nan, 0.8],
        "max": [0.05, 0.25, np.nan],
    }
)


@pytest.mark.parametrize(
    "source",
    [
        "on,name,min,max\nasset,NA,0.01,0.05\nsector,*,,0.25\nbeta,,0.8,\n",
        "My limits\nOn;Name;Min;Max\nasset;NA;1%;0,05\n\nsector;*;;25%\nbeta;;0,8;\nAgreed in March\n",
        "type,name,Lower bound (%),Maximum (%),reason\nasset,NA,1,5%,x\nsector,*,NA,25,y\nbeta,,0.8,-,z\n",
        LIMITS,
    ],
)
def test_limits(write, source):
    pd.testing.assert_frame_equal(read_limits(write(source) if isinstance(source, str) else source), LIMITS)


@pytest.mark.parametrize(
    ("text", "on"),
    [
        ("ticker,max\nX,0.1\n", "asset"),
        ("sector,max weight\nX,0.1\n", "sector"),
        ("on,name,active max\nsector,X,0.1\n", "active sector"),
        ("on,name,max,basis\nasset,X,0.1,relative\n", "active asset"),
        ("on,name,max,basis\nasset,X,0.1,absolute\n", "asset"),
    ],
)
def test_headings_may_say_what_a_limit_is_on(write, text, on):
    assert read_limits(write(text))[["on", "name", "max"]].to_numpy().tolist() == [[on, "X", 0.1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("on,name,min,mxa\nasset,*,0.01,0.1\n", "'mxa' is not understood"),
        ("on,name,min,\nasset,*,0.01,0.1\n", "'column 4' is not understood"),
        ("on,name,max,upper\nasset,*,0.2,0.1\n", "'upper' is not understood"),
        ("on,name,max,from\nasset,*,0.2,2020-01-01\n", "'from' is not understood"),
        ("on,name,min,max\nasset,*,0.01,#N/A\n", "failed formula"),
        ("on,name,min\nasset,*,0.01,0.1\n", "more cells"),
        ("on,name,max,basis\nasset,*,0.1,soft\n", "neither active nor absolute"),
    ],
)
def test_no_bound_is_dropped(write, text, message):
    with pytest.raises(DataError, match=message):
        read_limits(write(text))
