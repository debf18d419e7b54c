"""Jumps that come from bad prices: spikes that reverse, changes of unit, and unadjusted splits.

Real prices also fall by nine tenths. What marks an error is that it is undone at once, or that it is a round
ratio and the days around it are ordinary: a real crash is followed by turmoil.

A jump's size is its log return, so that a rise and the fall that undoes it are equal.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError
from backtest.core.time.compounding import growth
from backtest.data.audit.cells import Audit
from backtest.data.audit.splits import Trading
from backtest.data.audit.values import HIGHEST_RETURN
from backtest.data.fields import BAR_FIELDS
from backtest.data.observed import Origin
from backtest.data.store.rows import Rows


@dataclass(frozen=True)
class _Limits:
    """For one frequency. Sizes and SDs are of log returns.

    Attributes:
        neighbours: the periods on each side that show what is ordinary.
        calm, raw_sds: in prices that may be unadjusted, the SD under which even a halving stands out, and the
            number of SDs from which any fall does.
        large, large_sds: the size, and the number of SDs, from which a round ratio stands out in any asset.
        spike_sds: the number of SDs from which a small jump that is undone at once stands out.
    """

    neighbours: int
    calm: float
    raw_sds: float
    large: float
    large_sds: float
    spike_sds: float


_LIMITS = {
    "daily": _Limits(20, calm=0.025, raw_sds=36, large=log(3.5), large_sds=45, spike_sds=22),
    "weekly": _Limits(15, calm=0.045, raw_sds=20, large=log(3.5), large_sds=28, spike_sds=16),
    "monthly": _Limits(12, calm=0.07, raw_sds=12, large=log(7), large_sds=20, spike_sds=12),
}
_SMALLEST_RATIO = 1.8  # a 2-for-1 split on a day that rose by a tenth
_SPIKE = log(5)  # no real move so large is undone within days
_ABSURD = log(20)  # nor one so large ever, to within a third
_LONGEST_SPIKE = 5  # periods
_UNDONE = 0.15  # of the jump may be left, for the real moves meanwhile
_NEARLY_UNDONE = 0.3
_SPLITS = np.log([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50])
_UNITS = np.log([100, 1000, 10_000])  # pence and pounds, or a lost decimal mark
_NEAR_A_UNIT = 0.3  # leaves room for a bad month's own return
_AFTERMATH = 5  # periods in which a real crash stays turbulent
_FEWEST_AFTER = 3  # periods that can show turmoil
_FEWEST_NEIGHBOURS = 8  # periods that give a usable SD
_MOST_ZEROS = 0.25  # thinly traded penny stocks move by whole ticks
_EXACT = 2e-4  # a ratio that is round but for the rounding of returns
_ORDINARY_SDS = 3  # by which a split's jump may miss its ratio
_IF_REAL = ", or --keep-jumps if they are real"


@dataclass(frozen=True)
class _Jumps:
    """The large returns among sorted rows: their positions `at`, and their `sizes`."""

    rows: Rows
    at: Ints
    sizes: Floats
    origin: Origin
    limits: _Limits


def drop_false_jumps(rows: Rows, origin: Origin, audit: Audit) -> None:
    """A spike's prices are dropped, so that one return spans them. A lasting jump's return is dropped."""
    returns = rows["ret"]
    at = np.flatnonzero((returns > _SMALLEST_RATIO - 1) | (returns < 1 / _SMALLEST_RATIO - 1))
    _drop_zero_prices(rows, at[returns[at] == -1], audit)
    at = at[(returns[at] > -1) & np.isfinite(returns[at])]
    if not len(at):
        return
    jumps = _Jumps(rows, at, np.log1p(returns[at]), origin, _LIMITS[audit.frequency])

    is_judged = returns[at] > HIGHEST_RETURN if audit.options.keep_jumps else np.ones(len(at), bool)
    starts = _undone_by_next(jumps, is_judged)
    ends = starts + 1
    is_brief = at[ends] - at[starts] <= _LONGEST_SPIKE
    is_lasting = np.zeros(len(at), bool)
    if not (origin.is_crsp or audit.options.keep_jumps):
        is_lasting = _is_change_of_unit(jumps) | _is_split(jumps, audit)
    is_lasting[starts] = ~is_brief
    is_lasting[ends] = ~is_brief

    _drop_spikes(rows, at[starts[is_brief]], at[ends[is_brief]], audit)
    lasting = _not_stored(rows, at[is_lasting])
    if len(lasting):
        audit.reject("jumps like a change of unit or an unadjusted split", audit.cells(rows, lasting), _IF_REAL)
        returns[lasting] = np.nan


def _not_stored(rows: Rows, at: Ints) -> Ints:
    """Rows that are stored already were judged when they came."""
    return at[~rows["stored"][at]] if "stored" in rows.columns else at


def _drop_zero_prices(rows: Rows, wiped_out: Ints, audit: Audit) -> None:
    """A loss of 100% that is followed by an infinite or undefined return, and then by trading, was a price of zero."""
    at = _not_stored(rows, wiped_out[wiped_out < len(rows) - 1])
    has_next = rows.asset[at + 1] == rows.asset[at]
    at = at[has_next & ~rows["delisted"][at]]
    next_return = rows["ret"][at + 1]
    after_next = np.minimum(at + 2, len(rows) - 1)
    trades_again = (rows.asset[after_next] == rows.asset[at]) & (np.abs(rows["ret"][after_next]) > 0)
    at = at[(next_return > HIGHEST_RETURN) | (np.isnan(next_return) & trades_again)]
    if len(at):
        audit.reject("losses of 100% after which trading goes on", audit.cells(rows, at))
        rows["ret"][at] = np.nan


def _undone_by_next(jumps: _Jumps, is_judged: Flags) -> Ints:
    """The positions among the jumps of those that the asset's next jump undoes. None is in two pairs."""
    firsts = jumps.sizes[:-1]
    seconds = jumps.sizes[1:]
    smaller = np.minimum(np.abs(firsts), np.abs(seconds))
    left_over = np.abs(firsts + seconds)
    periods_apart = np.diff(jumps.at)
    is_brief = periods_apart <= _LONGEST_SPIKE
    is_nearly_undone = left_over <= _NEARLY_UNDONE * smaller

    is_absurd = (smaller >= _ABSURD) & is_nearly_undone
    if jumps.origin.is_crsp:
        is_certain = is_absurd & is_brief
    else:
        is_certain = is_absurd | ((smaller >= _SPIKE) & is_brief & (left_over <= _UNDONE * smaller))
    is_suspect = is_certain | ((periods_apart == 1) & is_nearly_undone)
    is_suspect &= np.diff(jumps.rows.asset[jumps.at]) == 0
    is_suspect &= firsts * seconds < 0
    is_suspect &= is_judged[:-1] | is_judged[1:]

    starts: list[int] = []
    for first in np.flatnonzero(is_suspect).tolist():
        if starts and starts[-1] == first - 1:
            continue
        sd = _ordinary_sd(jumps, jumps.at[first], jumps.at[first + 1])
        if is_certain[first] or smaller[first] >= jumps.limits.spike_sds * sd:
            starts.append(first)
    return np.array(starts, int)


def _ordinary_sd(jumps: _Jumps, first: int, last: int) -> float:
    """Around these rows, or just after them if that is higher. Infinite where too little is known."""
    rows = jumps.rows
    count = jumps.limits.neighbours
    before = _sizes_in(rows, slice(max(first - count, 0), first), rows.asset[first])
    after = _sizes_in(rows, slice(last + 1, last + 1 + count), rows.asset[first])
    around = np.concatenate([before, after])
    aftermath = after[:_AFTERMATH]
    if len(around) < _FEWEST_NEIGHBOURS or len(aftermath) < _FEWEST_AFTER:
        return np.inf
    if (around == 0).mean() > _MOST_ZEROS:
        return np.inf
    around = around[np.abs(around) < _SPIKE]  # another error is no measure of the ordinary
    if not len(around):
        return np.inf
    return float(np.sqrt(max(np.mean(around**2), np.mean(aftermath**2))))


def _sizes_in(rows: Rows, span: slice, asset: int) -> Floats:
    returns = rows["ret"][span][rows.asset[span] == asset]
    return np.log1p(returns[(returns > -1) & (returns < HIGHEST_RETURN)])


def _distance(sizes: Floats, ratios: Floats) -> Floats:
    """From each jump, up or down, to the nearest of these log ratios."""
    return np.abs(np.abs(sizes)[:, None] - ratios).min(axis=1)


def _is_change_of_unit(jumps: _Jumps) -> Flags:
    return (_distance(jumps.sizes, _UNITS) < _NEAR_A_UNIT) & ~_is_final_loss(jumps)


def _is_final_loss(jumps: _Jumps) -> Flags:
    """A dead asset's last fall may be of any size. A price on the file's last date is no sign of death."""
    rows = jumps.rows
    is_last_fall = (jumps.sizes < 0) & np.isin(jumps.at, rows.lasts())
    if not jumps.origin.is_prices:
        return is_last_fall
    return is_last_fall & (rows["delisted"][jumps.at] | (rows.time[jumps.at] < rows.time.max()))


def _is_split(jumps: _Jumps, audit: Audit) -> Flags:
    """By the returns around it. In prices that may be unadjusted, bars can overrule them."""
    is_split = _stands_out_at_a_ratio(jumps)
    has_bars = not jumps.rows.columns.keys().isdisjoint(BAR_FIELDS)
    if has_bars and jumps.origin.may_be_unadjusted:
        for one, at in enumerate(jumps.at.tolist()):
            trading = Trading.around(jumps.rows, at, audit.frequency)
            if trading.shows_split(_SPLITS, _ordinary_sd(jumps, at, at)):
                is_split[one] = True
            elif trading.shows_crash():
                is_split[one] = False
    return is_split


def _stands_out_at_a_ratio(jumps: _Jumps) -> Flags:
    """Near a split's ratio, and far beyond the returns around it."""
    limits = jumps.limits
    misses = _distance(jumps.sizes, _SPLITS)
    is_large = np.abs(jumps.sizes) >= limits.large
    is_raw_fall = (jumps.sizes < 0) & jumps.origin.may_be_unadjusted
    is_suspect = is_large | is_raw_fall
    if not jumps.origin.is_prices:
        # An exact ratio or a whole percentage is a move between ticks: a split comes with its day's return.
        returns = jumps.rows["ret"][jumps.at]
        is_whole_percent = np.isclose(returns, returns.round(2), rtol=0, atol=1e-7)
        is_suspect &= (misses > _EXACT) & ~is_whole_percent

    is_split = np.zeros(len(jumps.at), bool)
    for one in np.flatnonzero(is_suspect).tolist():
        sd = _ordinary_sd(jumps, jumps.at[one], jumps.at[one])
        size = abs(jumps.sizes[one])
        stands_out = is_large[one] and size >= limits.large_sds * sd
        stands_out_if_raw = is_raw_fall[one] and (sd <= limits.calm or size >= limits.raw_sds * sd)
        is_split[one] = (stands_out or stands_out_if_raw) and misses[one] <= _ORDINARY_SDS * sd
    return is_split


def _drop_spikes(rows: Rows, starts: Ints, ends: Ints, audit: Audit) -> None:
    is_new = np.isin(ends, _not_stored(rows, ends))
    starts = starts[is_new]
    ends = ends[is_new]
    if not len(starts):
        return
    stored = np.setdiff1d(starts, _not_stored(rows, starts))
    if len(stored):
        raise DataError(
            f"{audit.source} undoes a jump that is in the store: {audit.cells(rows, stored)}. Pass --keep-jumps if "
            "both are real. If not, import the whole history again with --drop-invalid."
        )
    audit.reject("price spikes that reverse", audit.cells(rows, starts), _IF_REAL)
    rows.add_flag("spans_gap")
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        rows["ret"][end] = growth(rows["ret"][start : end + 1]) - 1
        rows["ret"][start:end] = np.nan
        rows["spans_gap"][end] = True
        if "priced" in rows.columns:
            rows["priced"][start:end] = False
