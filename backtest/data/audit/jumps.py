"""Jumps that come from bad prices: spikes that reverse, changes of unit, and unadjusted splits.

Real prices also fall by nine tenths. What marks an error is that it is undone at once, or that it is a round
ratio and the days around it are ordinary: a real crash is followed by turmoil.
"""

from dataclasses import dataclass
from math import log

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.data.audit.cells import Audit
from backtest.data.audit.values import HIGHEST_RETURN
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
_SMALLEST = 1.8  # ratio
_SPIKE, _ABSURD = log(5), log(20)
_LONGEST_SPIKE = 5  # periods
_UNDONE = 0.15  # of the jump
_SPLITS = np.log([2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50])
_UNITS, _NEAR_A_UNIT = np.log([100, 1000, 10_000]), 0.3
_AFTERMATH, _FEWEST_AFTER, _FEWEST_NEIGHBOURS = 5, 3, 8  # periods
_MOST_ZEROS = 0.25  # thinly traded penny stocks move by whole ticks
_EXACT, _ORDINARY_SDS = 2e-4, 3  # by which a jump misses its ratio


def drop_false_jumps(rows: Rows, origin: Origin, audit: Audit) -> None:
    """A spike's prices are dropped, so that one return spans them. A lasting jump's return is dropped."""
    returns = rows["ret"]
    at = np.flatnonzero((returns > _SMALLEST - 1) | (returns < 1 / _SMALLEST - 1))
    at = at[returns[at] >= -1]
    _drop_zero_prices(rows, at[returns[at] == -1], audit)
    at = at[(returns[at] > -1) & np.isfinite(returns[at])]
    if not len(at):
        return
    sizes, limits = np.log1p(returns[at]), _LIMITS[audit.frequency]
    is_judged = returns[at] > HIGHEST_RETURN if audit.options.keep_jumps else np.ones(len(at), bool)
    starts, ends = _reversals(rows, at, sizes, is_judged, origin, limits)
    is_brief = at[ends] - at[starts] <= _LONGEST_SPIKE
    is_lasting = np.zeros(len(at), bool)
    if not (origin.is_crsp or audit.options.keep_jumps):
        is_lasting = _is_round_ratio(rows, at, sizes, origin, limits)
    is_lasting[starts], is_lasting[ends] = ~is_brief, ~is_brief
    _drop_spikes(rows, at[starts[is_brief]], at[ends[is_brief]], audit)
    lasting = _new(rows, at[is_lasting])
    if len(lasting):
        what = "jumps like a change of unit or an unadjusted split"
        audit.reject(what, audit.cells(rows, lasting), ", or --keep-jumps if they are real")
        returns[lasting] = np.nan


def _new(rows: Rows, at: Ints) -> Ints:
    """Rows that are stored already were judged when they came."""
    return at[~rows["stored"][at]] if "stored" in rows.columns else at


def _drop_zero_prices(rows: Rows, wiped_out: Ints, audit: Audit) -> None:
    """A loss of 100% that is followed by an infinite or undefined return, and then by trading, was a price of zero."""
    at = _new(rows, wiped_out[wiped_out < len(rows) - 1])
    at = at[(rows.asset[at + 1] == rows.asset[at]) & ~rows["delisted"][at]]
    then = np.minimum(at + 2, len(rows) - 1)
    goes_on = (rows.asset[then] == rows.asset[at]) & (np.abs(rows["ret"][then]) > 0)
    at = at[(rows["ret"][at + 1] > HIGHEST_RETURN) | (np.isnan(rows["ret"][at + 1]) & goes_on)]
    if len(at):
        audit.reject("losses of 100% after which trading goes on", audit.cells(rows, at))
        rows["ret"][at] = np.nan


def _reversals(
    rows: Rows, at: Ints, sizes: Floats, is_judged: np.ndarray, origin: Origin, limits: _Limits
) -> tuple[Ints, Ints]:
    """The positions in `at` of jumps that an asset's next jump undoes, and of those next jumps."""
    smaller = np.minimum(np.abs(sizes[:-1]), np.abs(sizes[1:]))
    left, apart = np.abs(sizes[:-1] + sizes[1:]), np.diff(at)
    may_pair = (
        (rows.asset[at[:-1]] == rows.asset[at[1:]]) & (sizes[:-1] * sizes[1:] < 0) & (is_judged[:-1] | is_judged[1:])
    )
    is_certain = (
        (smaller >= _ABSURD) & (left <= 2 * _UNDONE * smaller) & ((apart <= _LONGEST_SPIKE) | (not origin.is_crsp))
    )
    if not origin.is_crsp:
        is_certain |= (smaller >= _SPIKE) & (apart <= _LONGEST_SPIKE) & (left <= _UNDONE * smaller)
    starts: list[int] = []
    for first in np.flatnonzero(may_pair & (is_certain | ((apart == 1) & (left <= 2 * _UNDONE * smaller)))).tolist():
        if starts and starts[-1] == first - 1:
            continue
        if is_certain[first] or smaller[first] >= limits.spike_sds * _ordinary_sd(
            rows, at[first], at[first + 1], limits
        ):
            starts.append(first)
    return np.array(starts, int), np.array(starts, int) + 1


def _ordinary_sd(rows: Rows, first: int, last: int, limits: _Limits) -> float:
    """Around these rows, or just after them if that is higher. Infinite where too little is known."""
    sides = []
    for span in (slice(max(first - limits.neighbours, 0), first), slice(last + 1, last + 1 + limits.neighbours)):
        returns = rows["ret"][span][rows.asset[span] == rows.asset[first]]
        sides.append(np.log1p(returns[(returns > -1) & (returns < HIGHEST_RETURN)]))
    around, after = np.concatenate(sides), sides[1][:_AFTERMATH]
    if len(around) < _FEWEST_NEIGHBOURS or len(after) < _FEWEST_AFTER or (around == 0).mean() > _MOST_ZEROS:
        return np.inf
    around = around[np.abs(around) < _SPIKE]  # another error is no measure of the ordinary
    return float(np.sqrt(max(np.mean(around**2) if len(around) else np.inf, np.mean(after**2))))


def _is_round_ratio(rows: Rows, at: Ints, sizes: Floats, origin: Origin, limits: _Limits) -> np.ndarray:
    goes_on = ~np.isin(at, rows.lasts())
    is_unit = np.abs(np.abs(sizes)[:, None] - _UNITS).min(axis=1) < _NEAR_A_UNIT
    is_final_loss = (
        (sizes < 0) & ~goes_on & (rows["delisted"][at] | (not origin.is_prices) | (rows.time[at] < rows.time.max()))
    )
    is_round = is_unit & ~is_final_loss
    miss = np.abs(np.abs(sizes)[:, None] - _SPLITS).min(axis=1)
    may_halve = origin.is_prices and not origin.is_adjusted
    may_split = (np.abs(sizes) >= limits.large) | (may_halve & (sizes < 0))
    if not origin.is_prices:
        # An exact ratio or a whole percentage is a move between ticks: a split comes with its day's return.
        may_split &= (miss > _EXACT) & ~np.isclose(rows["ret"][at], rows["ret"][at].round(2), rtol=0, atol=1e-7)
    for one in np.flatnonzero(may_split & ~is_round).tolist():
        sd, size = _ordinary_sd(rows, at[one], at[one], limits), abs(sizes[one])
        stands_out = size >= limits.large and size >= limits.large_sds * sd
        stands_out |= may_halve and sizes[one] < 0 and (sd <= limits.calm or size >= limits.raw_sds * sd)
        is_round[one] = stands_out and miss[one] <= _ORDINARY_SDS * sd
    return is_round


def _drop_spikes(rows: Rows, starts: Ints, ends: Ints, audit: Audit) -> None:
    is_new = np.isin(ends, _new(rows, ends))
    starts, ends = starts[is_new], ends[is_new]
    if not len(starts):
        return
    if len(stored := np.setdiff1d(starts, _new(rows, starts))):
        raise DataError(
            f"{audit.source} undoes a jump that is in the store: {audit.cells(rows, stored)}. Pass --keep-jumps if "
            "both are real. If not, import the whole history again with --drop-invalid."
        )
    audit.reject("price spikes that reverse", audit.cells(rows, starts), ", or --keep-jumps if they are real")
    rows.columns["spans_gap"] = rows["spans_gap"]
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        rows["ret"][end] = np.nanprod(1 + rows["ret"][start : end + 1]) - 1
        rows["ret"][start:end] = np.nan
        rows["spans_gap"][end] = True
        if "priced" in rows.columns:
            rows["priced"][start:end] = False
