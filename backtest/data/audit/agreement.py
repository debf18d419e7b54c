"""Attached daily returns must compound to the monthly ones, asset by asset and month by month."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import first_few
from backtest.core.time.months import month_name, month_of
from backtest.data.audit.cells import Audit, name_cells
from backtest.data.store.rows import Rows, look_up, row_keys

# A month is "off" by more than both of these. Rounding and the day on which dividends are reinvested explain less.
# A shift of one day explains more.
_ROUNDING = 0.002
_SHARE_OF_TYPICAL = 0.1  # of the asset's median monthly move
_GROSS = 0.05  # in one cell, which no dividend explains
_WHOLE_MARKET = 0.01  # in a month's median over assets
_ENOUGH_DAYS = 0.8  # of the month's, for a comparison to mean anything
_FEWEST = 5  # months of an asset, or assets in a month, from which a majority counts
_MOSTLY = 0.6  # of all months are off where the whole file is at fault
_STRETCH = 12  # months
_OFF_IN_STRETCH = 10
_LEAST_RF = 2e-4  # a month. A lower rate is lost in the rounding of returns
_NEAR_RF = 0.5  # of RF, so that such a gap is nearer to RF than to zero


def drop_disagreements(
    monthly: Rows, compounded: Rows, daily: Rows, both_are_crsp: bool, source: str, audit: Audit
) -> None:
    """All three share their names. `compounded` has each month's `coverage`, the share of its days with a return."""
    rows = _comparable(monthly, compounded)
    if not len(rows):
        return
    assets = _assets_at_odds(rows)
    cells = np.flatnonzero(_is_odd_cell(rows, both_are_crsp) & ~np.isin(rows.asset, assets))
    findings = []
    if len(assets):
        findings.append(f"for {first_few(rows.names[assets], len(assets))}")
    if len(cells):
        findings.append(f"by these amounts in {name_cells(rows, cells, 'gap', month_name)}")
    if not findings:
        return
    finding = f"{audit.source} does not compound to the returns in {source}. They differ {', and '.join(findings)}."
    if audit.options.drop_invalid:
        audit.record.caveat(f"{finding} Those daily returns were left out.")
        in_cells = np.isin(row_keys(daily.asset, month_of(daily.time)), rows.keys()[cells])
        daily.keep((month_of(daily.time) < _first_bad_months(rows, assets)[daily.asset]) & ~in_cells)
        return
    if 2 * len(assets) > len(np.unique(rows.asset)):
        advice = (
            "Check --daily-kind and --daily-unit. Pass --daily-shift 1 if the dates are a day early, or -1 if late."
        )
    else:
        advice = "Correct them, or pass --drop-invalid to leave those daily returns out."
    audit.record.fault(f"{finding} {advice}")


def refuse_gap_of_rf(monthly: Rows, compounded: Rows, rf: pd.Series, source: str, audit: Audit) -> None:
    """Where RF was added back to only one of the two, or to one that had it. `rf` is by month number.

    That gap is too small for `drop_disagreements` to see, yet it is in every return.
    """
    rows = _comparable(monthly, compounded)
    rates = rf.reindex(rows.time).to_numpy()
    is_telling = rows["is_whole"] & (rates >= _LEAST_RF)
    if np.count_nonzero(is_telling) < _FEWEST:
        return
    gaps_in_rf = rows["gap"][is_telling] / rates[is_telling]
    if (np.abs(gaps_in_rf + 1) < _NEAR_RF).mean() > _MOSTLY:
        audit.record.fault(
            f"{audit.source} compounds to about RF less than the total returns from {source}. If its days are excess "
            "returns, pass --daily-excess. If the months are total returns already, drop --excess."
        )
    elif (np.abs(gaps_in_rf - 1) < _NEAR_RF).mean() > _MOSTLY:
        audit.record.fault(
            f"{audit.source} compounds to about RF more than the total returns from {source}. If the months are excess "
            "returns, pass --excess. If its days are total returns already, drop --daily-excess."
        )


def _comparable(monthly: Rows, compounded: Rows) -> Rows:
    """The months that both have, with the `stated` return, the `gap` from it, and whether each `is_off`.

    A month `is_whole` if neither it nor the month before lacks a day.
    """
    ordinary = monthly.take(~monthly["delisted"] & ~monthly["spans_gap"])
    stated = look_up(compounded, ordinary, "ret")
    is_whole = compounded["coverage"] == 1
    is_whole[1:] &= is_whole[:-1] | ~compounded.consecutive()[1:]
    compounded.columns |= {"stated": stated, "gap": compounded["ret"] - stated, "is_whole": is_whole}
    rows = compounded.take(~np.isnan(compounded["gap"]) & (compounded["coverage"] >= _ENOUGH_DAYS))
    typical = _medians(np.abs(rows["stated"]), rows.asset)
    rows.columns["is_off"] = np.abs(rows["gap"]) > np.maximum(_ROUNDING, _SHARE_OF_TYPICAL * typical)
    return rows


def _medians(values: Floats, groups: Ints) -> Floats:
    """For each value, the median of its group."""
    return pd.Series(values).groupby(groups).transform("median").to_numpy()


def _assets_at_odds(rows: Rows) -> Ints:
    """Those that are off in most of their months, or in nearly all of a year's. All, if most months are off."""
    is_off = rows["is_off"]
    if len(rows) >= _STRETCH and is_off.mean() > _MOSTLY:
        return np.unique(rows.asset)
    months = np.bincount(rows.asset)
    months_off = np.bincount(rows.asset, is_off)
    mostly_off = np.flatnonzero((months >= _FEWEST) & (2 * months_off > months))
    totals = np.append(0, np.cumsum(is_off))
    starts = np.flatnonzero(totals[_STRETCH:] - totals[:-_STRETCH] >= _OFF_IN_STRETCH)
    is_one_asset = rows.asset[starts] == rows.asset[starts + _STRETCH - 1]
    return np.union1d(mostly_off, rows.asset[starts[is_one_asset]])


def _first_bad_months(rows: Rows, assets: Ints) -> Ints:
    """By asset code: the month from which its days are dropped. A later fault must not cost it its sound years."""
    first_bad = np.full(len(rows.names), np.iinfo("int32").max)
    bounds = rows.bounds()
    for asset in assets.tolist():
        own = rows.take(slice(bounds[asset], bounds[asset + 1]))
        off = np.flatnonzero(own["is_off"]).tolist()
        start = next((at for at in off if own["is_off"][at : at + _STRETCH].mean() > _MOSTLY), 0)
        first_bad[asset] = own.time[start] if start >= _FEWEST else np.iinfo("int32").min
    return first_bad


def _is_odd_cell(rows: Rows, both_are_crsp: bool) -> Flags:
    """In a month when the whole market differs, or grossly different by itself."""
    gaps = np.abs(rows["gap"])
    months = rows.time - rows.time.min()
    has_many_assets = np.bincount(months)[months] >= _FEWEST
    is_odd = has_many_assets & (_medians(gaps, months) > _WHOLE_MARKET)
    if not both_are_crsp:  # its monthly and daily files are known to differ in a few cells
        is_odd |= rows["is_whole"] & (gaps > _GROSS * (1 + np.abs(rows["stated"])))
    return is_odd
