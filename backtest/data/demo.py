"""Real data that works offline: the French portfolios that the linearmodels package ships."""

from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from backtest.core.factor_names import RISK_FREE
from backtest.data.panel import Panel

_FACTORS = ["MktRF", "SMB", "HML", "Mom", RISK_FREE]


def demo_panel() -> Panel:
    """30 portfolios by industry, size, value and momentum, with FF3 and RF, from 1949 to 2017."""
    package = find_spec("linearmodels")  # importing it would take seconds
    assert package is not None and package.origin is not None
    table = pd.read_csv(Path(package.origin).parent / "datasets/french/french.csv.bz2", index_col="dates")
    panel = Panel.from_frames(table.drop(columns=_FACTORS), factors=table[_FACTORS])
    panel.provenance.sources.append({"file": "linearmodels.datasets.french", "layout": "Kenneth French's Data Library"})
    return panel
