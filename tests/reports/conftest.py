from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, report, run, synthetic_market
from tests.helpers import market_frames

LONG = "a_very_long_name_that_goes_on_and_on_without_any_space_at_all:and=more"


@pytest.fixture(scope="session")
def names():
    """Labels that every format must keep as text."""
    return {"ew": "ew", "A&B_1%": "lw", "<b>": "ff3f", "=1+1": "oas", "_$x^{é 中</script>\\": "hrp", LONG: "lw-corr"}


@pytest.fixture(scope="session")
def bias():
    return "Survivorship-biased: made so for this test."


@pytest.fixture(scope="session")
def folder(tmp_path_factory, names, bias):
    """A report."""
    out, panel = tmp_path_factory.mktemp("report"), synthetic_market(20, 130, start="1995-01")
    panel.provenance.caveats.append(bias)
    result = run(panel, names, top=[6, 12], window=40, jobs=1)
    report(result, out, ["all", "<i>&=2001-01:2004-12"], draws=1999, jobs=1)
    return out


@pytest.fixture(scope="session")
def mixed_run():
    """A scored weekly run with a mix, on assets whose industries have long names. Wealth grows more than tenfold."""
    frames = market_frames(9, 132)
    daily = frames["daily"] + 0.001
    industries = np.array(["Oil", "Semiconductors, Semiconductor Equipment and Other Electronic Components", "Food"])
    attributes = pd.DataFrame({"industry": industries[np.arange(9) % 3]}, index=daily.columns).rename_axis("asset")
    panel = Panel.from_frames(daily, attributes=attributes)
    return run(panel, "ew,lw,mix(lw,sample:window=26w|52w)", frequency="weekly", window="52w", score=True, jobs=1)


@pytest.fixture(scope="session")
def several(tmp_path_factory, mixed_run):
    """A report of that run, beside one on other terms."""
    out = tmp_path_factory.mktemp("several")
    other = replace(mixed_run, info=mixed_run.info | {"settings": mixed_run.info["settings"] | {"long_only": True}})
    runs = {"a": mixed_run, "b": other}
    strategies = ["a/ew", "a/lw", "a/mix(lw,sample:window=26w|52w)", "b/lw"]
    report(runs, out, ["all", "years"], strategies=strategies, formats=(), draws=99, jobs=1)
    return out


@pytest.fixture(scope="session")
def short_names(tmp_path_factory, mixed_run):
    """A report whose names leave little room to the left of a figure."""
    out = tmp_path_factory.mktemp("short")
    years = mixed_run.returns["date"].dt.year.unique()
    report(mixed_run, out, ["all", str(years[1]), str(years[2])], strategies=["ew", "lw"], formats=(), draws=99, jobs=1)
    return out
