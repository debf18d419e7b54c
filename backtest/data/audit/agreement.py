"""Attached daily returns must compound to the monthly ones, asset by asset and month by month."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags
from backtest.core.errors import first_few
from backtest.core.time.months import month_name, month_of
from backtest.data.audit.cells import Audit, name_cells
from backtest.data.store.rows import Rows, look_up, row_keys

# Rounding and the day on which dividends are reinvested explain less. A shift of one day explains more.
_ROUNDING, _SHARE_OF_TYPICAL = 0.002, 0.1
_GROSS, _WHOLE_MARKET = 0.05, 0.01
_ENOUGH_DAYS = 0.8  # of the month's
_FEWEST, _MOSTLY = 5, 0.6
_STRETCH, _OFF_IN_STRETCH = 12, 10


def drop_disagreements(
    monthly: Rows, compounded: Rows, daily: Rows, both_are_crsp: bool, source: str, audit: Audit
) -> None:
    """All three share their names. `compounded` has each month's `coverage`, the share of its days with a return."""
    stated = look_up(compounded, monthly.take(~monthly["delisted"] & ~monthly["spans_gap"]), "ret")
    is_whole = compounded["coverage"] == 1
    is_whole[1:] &= is_whole[:-1] | ~compounded.consecutive()[1:]
    compounded.columns |= {"stated": stated, "gap": compounded["ret"] - stated, "is_whole": is_whole}
    rows = compounded.take(~np.isnan(compounded["gap"]) & (compounded["coverage"] >= _ENOUGH_DAYS))
    if not len(rows):
        return
    gaps = np.abs(rows["gap"])
    typical = _medians(np.abs(rows["stated"]), rows.asset)
    is_off = gaps > np.maximum(_ROUNDING, _SHARE_OF_TYPICAL * typical)
    assets = _assets_at_odds(rows, is_off)
    if len(rows) >= _STRETCH and is_off.mean() > _MOSTLY:
        assets = np.unique(rows.asset)
    is_odd = (_medians(gaps, rows.time) > _WHOLE_MARKET) & (
        np.bincount(rows.time - rows.time.min())[rows.time - rows.time.min()] >= _FEWEST
    )
    if not both_are_crsp:  # its monthly and daily files are known to differ in a few cells
        is_odd |= rows["is_whole"] & (gaps > _GROSS * (1 + np.abs(rows["stated"])))
    cells = np.flatnonzero(is_odd & ~np.isin(rows.asset, assets))
    findings = [f"for {first_few(rows.names[assets], len(assets))}"] if len(assets) else []
    if len(cells):
        findings.append(f"by these amounts in {name_cells(rows, cells, 'gap', month_name)}")
    if not findings:
        return
    finding = f"{audit.source} does not compound to the returns in {source}. They differ {', and '.join(findings)}."
    if audit.options.drop_invalid:
        audit.record.caveat(f"{finding} Those daily returns were left out.")
        in_cells = np.isin(row_keys(daily.asset, month_of(daily.time)), rows.keys()[cells])
        daily.keep(~np.isin(daily.asset, assets) & ~in_cells)
        return
    if 2 * len(assets) > len(np.unique(rows.asset)):
        advice = (
            "Check --daily-kind and --daily-unit. Pass --daily-shift 1 if the dates are a day early, or -1 if late."
        )
    else:
        advice = "Correct them, or pass --drop-invalid to leave those daily returns out."
    audit.record.fault(f"{finding} {advice}")


def _medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return pd.Series(values).groupby(groups).transform("median").to_numpy()


def _assets_at_odds(rows: Rows, is_off: Flags) -> np.ndarray:
    """Those that are off in most of their months, or in nearly all of a year's."""
    counts, off = np.bincount(rows.asset), np.bincount(rows.asset, is_off)
    totals = np.append(0, np.cumsum(is_off))
    starts = np.flatnonzero(totals[_STRETCH:] - totals[:-_STRETCH] >= _OFF_IN_STRETCH)
    stretches = rows.asset[starts][rows.asset[starts] == rows.asset[starts + _STRETCH - 1]]
    return np.union1d(np.flatnonzero((counts >= _FEWEST) & (2 * off > counts)), stretches)
