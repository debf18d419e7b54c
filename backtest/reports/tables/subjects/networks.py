"""Inside the networks: how their fits compare with least squares."""

import math

import pandas as pd

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.tables.cells import USUAL_DIGITS, Cell, Number, Table, with_best

_NOTE = (
    "A fit is one asset's network on the factors in one window, and OLS is least squares on the same factors. "
    "In sample: the mean R² of the fits. Out of sample: 1 less the summed squared errors over the following holding "
    "period, as a share of the summed squares about each window's mean. The highest is bold. Wins: the share of fits "
    "with a smaller error than OLS. Epoch: the median epoch at which training stopped. L1: the penalty chosen most "
    "often, and how often. Fits of every size are pooled."
)
_LIKE_FOR_LIKE = (
    "OLS is fitted on the whole window, but a network holds part of it back to decide when to stop. "
    "OLS, same data: least squares on only the periods that the network trained on, which is the like-for-like rival."
)
_SAME_DATA = "sse_out_ols_train"  # runs of release 0.2.0 lack it
_SHARE_DIGITS = 2


def networks_table(lineup: Lineup) -> Table:
    """A row for each strategy that fits networks, over the whole run."""
    fits = lineup.details.fits
    errors = {"Network": "sse_out", "OLS": "sse_out_ols"}
    notes = [_NOTE]
    if _SAME_DATA in fits and fits[_SAME_DATA].notna().any():
        errors["OLS, same data"] = _SAME_DATA
        notes.append(_LIKE_FOR_LIKE)
    table = Table(
        "networks",
        f"The networks beside least squares: {lineup.whole.dates}",
        ["Strategy", "Fits", "Network", "OLS", *errors, "Wins", "Epoch", "L1", "Chosen"],
        notes=notes + lineup.caveats,
        groups=[("", 2), ("R² in sample", 2), ("R² out of sample", len(errors) + 1), ("Training", 3)],
    )
    for label in lineup.entrants:
        own = fits[fits["strategy"] == label]
        if len(own):
            cells = _cells(own, list(errors.values()), lineup.options.digits or USUAL_DIGITS)
            table.rows.append([lineup.name(label), *cells])
    return table


def _cells(fits: pd.DataFrame, errors: list[str], digits: int) -> list[Cell]:
    tested = fits.dropna(subset=["sse_out", "sse_out_ols", "sst_out"])
    total = tested["sst_out"].sum() or math.nan
    inside = [fits["r2_in"].mean(), fits["r2_in_ols"].mean()]
    outside = [1 - tested[name].sum(skipna=False) / total for name in errors]
    penalties = fits["l1"].fillna(0).value_counts(normalize=True)
    return [
        f"{len(fits):,}",
        *with_best(inside, lowest=False, digits=digits),
        *with_best(outside, lowest=False, digits=digits),
        Number((tested["sse_out"] < tested["sse_out_ols"]).mean(), _SHARE_DIGITS),
        Number(fits["epoch"].median(), 0),
        f"{penalties.index[0]:.3g}",
        Number(penalties.iloc[0], _SHARE_DIGITS),
    ]
