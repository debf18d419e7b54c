"""Inside the networks: how their fits compare with least squares."""

import math

import pandas as pd

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.tables.cells import Cell, Number, Table, with_best

_NOTES = [
    "A fit is one asset's network on the factors in one window, and OLS is least squares on the same factors. "
    "In sample: the mean R² of the fits. Out of sample: 1 less the summed squared errors over the following holding "
    "period, as a share of the summed squares about each window's mean. The higher is bold. Wins: the share of fits "
    "with a smaller error than OLS. Epoch: the median epoch at which training stopped. L1: the penalty chosen most "
    "often, and how often. Fits of every size are pooled."
]


def networks_table(lineup: Lineup) -> Table:
    table = Table(
        "networks",
        f"The networks beside least squares: {lineup.dates}",
        ["Strategy", "Fits", "Network", "OLS", "Network", "OLS", "Wins", "Epoch", "L1", "Chosen"],
        notes=_NOTES + lineup.caveats,
        groups=[("", 2), ("R² in sample", 2), ("R² out of sample", 3), ("Training", 3)],
    )
    by_strategy = dict(iter(lineup.fits.groupby("strategy")))
    table.rows += [
        [lineup.name(label), *_cells(by_strategy[label])] for label in lineup.entrants if label in by_strategy
    ]
    return table


def _cells(fits: pd.DataFrame) -> list[Cell]:
    tested = fits.dropna(subset=["sse_out", "sse_out_ols", "sst_out"])
    total = tested["sst_out"].sum() or math.nan
    inside = fits["r2_in"].mean(), fits["r2_in_ols"].mean()
    outside = 1 - tested["sse_out"].sum() / total, 1 - tested["sse_out_ols"].sum() / total
    choices = fits["l1"].fillna(0).value_counts(normalize=True)
    return [
        f"{len(fits):,}",
        *with_best(inside, lowest=False),
        *with_best(outside, lowest=False),
        Number((tested["sse_out"] < tested["sse_out_ols"]).mean(), 2),
        Number(fits["epoch"].median(), 0),
        f"{choices.index[0]:.3g}",
        Number(choices.iloc[0], 2),
    ]
