"""Returns that follow the market factor of another period are misdated."""

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import first_few
from backtest.core.time.months import days_of, months_of
from backtest.core.time.spans import PERIOD_NAMES
from backtest.data.audit.cells import Audit
from backtest.data.store.rows import Rows

_SHIFTS = (-2, -1, 1, 2)
_FEWEST_PERIODS, _FEWEST_FOR_ONE_ASSET = 18, 48
_CLIPPED_AT = 0.5
# Asian markets follow New York's previous day, with correlations of up to about 0.6.
_TELLING = {"monthly": 0.55, "weekly": 0.55, "daily": 0.7}
_TELLING_T = {"average": 3.5, "asset": 6.0}
_TELLING_FOR_ONE_ASSET = 0.4
_STRADDLING, _STRADDLING_T = 0.3, 2.5


def check_dating(rows: Rows, factors: pd.DataFrame, audit: Audit, *, is_mid_month: bool, each_asset: bool) -> None:
    """`factors` are of the rows' frequency."""
    if "Mkt-RF" not in factors or audit.options.shift is not None:
        return
    market, flag = factors["Mkt-RF"].dropna(), audit.flag("shift")
    times = months_of(market.index) if audit.frequency == "monthly" else days_of(market.index)
    if len(times) < _FEWEST_PERIODS:
        return
    rows = rows.take(~np.isnan(rows["ret"]) & (rows.time >= times[0]) & (rows.time <= times[-1]))
    if not len(rows):
        return
    periods = (np.searchsorted(times, np.arange(times[0], times[-1] + 1), "right") - 1)[rows.time - times[0]]
    returns, padded = rows["ret"].clip(-_CLIPPED_AT, _CLIPPED_AT), np.pad(market.to_numpy(), max(_SHIFTS))
    counts = np.bincount(periods)
    if len(seen := np.flatnonzero(counts)) < _FEWEST_PERIODS:
        return
    average = np.bincount(periods, returns)[seen] / counts[seen]

    def moved(at: Ints, shift: int) -> Floats:
        return padded[at + max(_SHIFTS) + shift]

    one_group = np.zeros(len(seen), int)
    fits = {shift: _correlations(one_group, average, moved(seen, shift))[0] for shift in (0, *_SHIFTS)}
    best, period = max(_SHIFTS, key=fits.__getitem__), PERIOD_NAMES[audit.frequency]
    if _is_telling(fits[best], fits[0], len(seen), _TELLING[audit.frequency], _TELLING_T["average"]):
        audit.record.fault(
            f"{audit.source} seems to be dated {abs(best)} {period}{'s' if abs(best) > 1 else ''} "
            f"{'early' if best > 0 else 'late'}: its average return has a correlation of {fits[0]:.2f} with the "
            f"market factor, and of {fits[best]:.2f} when moved. Pass {flag} {best}, or correct the factors' dates, "
            f"or pass {flag} 0 if both are right."
        )
    elif is_mid_month and fits[-1] > max(_STRADDLING, fits[0] / 2, _STRADDLING_T / np.sqrt(len(seen))):
        audit.record.fault(
            f"{audit.source} has returns that run from mid-month to mid-month, so they do not match the factors: their "
            f"correlation with the market is {fits[0]:.2f}, and {fits[-1]:.2f} with its previous month. Use returns "
            "over calendar months, or import without factors."
        )
    elif each_asset:
        lengths, own = np.bincount(rows.asset), _correlations(rows.asset, returns, moved(periods, 0))
        for shift, word in ((1, "early"), (-1, "late")):
            other = _correlations(rows.asset, returns, moved(periods, shift))
            is_misdated = _is_telling(other, own, lengths, _TELLING_FOR_ONE_ASSET, _TELLING_T["asset"]) & (
                lengths >= _FEWEST_FOR_ONE_ASSET
            )
            if len(names := rows.names[np.flatnonzero(is_misdated)]):
                audit.record.fault(
                    f"{audit.source}: the returns of {first_few(names, len(names))} follow the market factor only if "
                    f"they are dated one {period} {word}. Correct their dates, or pass {flag} 0 if they are right."
                )


def _is_telling(moved: Floats, own: Floats, count: Ints | int, least: float, least_t: float) -> np.ndarray:
    return (
        (moved > least) & (own < moved / 2) & (moved * np.sqrt(count) > least_t * np.sqrt(1 - np.minimum(moved**2, 1)))
    )


def _correlations(groups: Ints, x: Floats, y: Floats) -> Floats:
    """Within each group. Zero where either does not vary."""
    count = np.maximum(np.bincount(groups), 1)
    mean_x, mean_y, xx, yy, xy = (np.bincount(groups, one) / count for one in (x, y, x * x, y * y, x * y))
    spread = np.sqrt(np.maximum((xx - mean_x**2) * (yy - mean_y**2), 0))
    return np.divide(xy - mean_x * mean_y, spread, out=np.zeros(len(count)), where=spread > 1e-12)
