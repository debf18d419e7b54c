"""Returns that follow the market factor of another period are misdated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import first_few
from backtest.core.factor_names import MARKET
from backtest.core.time.spans import PERIOD_NAMES
from backtest.data.audit.cells import Audit
from backtest.data.store.rows import Rows

_SHIFTS = (-2, -1, 1, 2)
_FEWEST_PERIODS = 18  # for the average return, which follows the market closely
_FEWEST_FOR_ONE_ASSET = 48
_CLIPPED_AT = 0.5  # so that one wild return decides nothing
# A correlation tells if it is high, and far from chance. Asian markets follow New York's previous day, with
# correlations of up to about 0.6. Single assets need a higher t, since thousands are tested.
_TELLING = {"monthly": 0.55, "weekly": 0.55, "daily": 0.7}
_TELLING_T = 3.5
_TELLING_FOR_ONE_ASSET = 0.4
_TELLING_T_FOR_ONE_ASSET = 6.0
_STRADDLING = 0.3  # a return from mid-month shares half its days with each month's factor
_STRADDLING_T = 2.5
_NO_SPREAD = 1e-12


@dataclass(frozen=True)
class _Sample:
    """Known returns, each with its asset and its position in the `market` factor."""

    assets: Ints
    periods: Ints
    returns: Floats
    market: Floats

    def market_at(self, periods: Ints, shift: int) -> Floats:
        """The factor `shift` periods later, and 0 beyond its ends."""
        return np.pad(self.market, max(_SHIFTS))[periods + max(_SHIFTS) + shift]


def check_dating(rows: Rows, factors: pd.DataFrame, audit: Audit, *, is_mid_month: bool, each_asset: bool) -> None:
    """`factors` are of the rows' frequency."""
    if MARKET not in factors or audit.options.shift is not None:
        return
    market = factors[MARKET].dropna()
    times = audit.times_of(market.index)
    if len(times) < _FEWEST_PERIODS:
        return
    rows = rows.only(["ret"]).take(~np.isnan(rows["ret"]) & (rows.time >= times[0]) & (rows.time <= times[-1]))
    period_of = times.searchsorted(np.arange(times[0], times[-1] + 1), "right") - 1
    returns = rows["ret"].clip(-_CLIPPED_AT, _CLIPPED_AT)
    sample = _Sample(rows.asset, period_of[rows.time - times[0]], returns, market.to_numpy())

    counts = np.bincount(sample.periods)
    seen = np.flatnonzero(counts)
    if len(seen) < _FEWEST_PERIODS:
        return
    average = np.bincount(sample.periods, returns)[seen] / counts[seen]
    one_group = np.zeros(len(seen), int)
    fits = {shift: _correlations(one_group, average, sample.market_at(seen, shift))[0] for shift in (0, *_SHIFTS)}
    best = max(_SHIFTS, key=fits.__getitem__)
    if _is_telling(fits[best], fits[0], len(seen), _TELLING[audit.frequency], _TELLING_T):
        flag = audit.flag("shift")
        audit.record.fault(
            f"{audit.source} seems to be dated {abs(best)} {PERIOD_NAMES[audit.frequency]}{'s' * (abs(best) > 1)} "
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
        _check_each_asset(sample, rows, audit)


def _check_each_asset(sample: _Sample, rows: Rows, audit: Audit) -> None:
    lengths = np.bincount(sample.assets)
    as_dated = _correlations(sample.assets, sample.returns, sample.market_at(sample.periods, 0))
    for shift, word in ((1, "early"), (-1, "late")):
        moved = _correlations(sample.assets, sample.returns, sample.market_at(sample.periods, shift))
        is_misdated = _is_telling(moved, as_dated, lengths, _TELLING_FOR_ONE_ASSET, _TELLING_T_FOR_ONE_ASSET)
        names = rows.names[np.flatnonzero(is_misdated & (lengths >= _FEWEST_FOR_ONE_ASSET))]
        if len(names):
            audit.record.fault(
                f"{audit.source}: the returns of {first_few(names, len(names))} follow the market factor only if "
                f"they are dated one {PERIOD_NAMES[audit.frequency]} {word}. Correct their dates, or pass "
                f"{audit.flag('shift')} 0 if they are right."
            )


def _is_telling(moved: Floats, as_dated: Floats, count: Ints | int, least: float, least_t: float) -> Flags:
    """Whether a correlation after moving the dates is high, twice that before, and beyond chance."""
    is_beyond_chance = moved * np.sqrt(count) > least_t * np.sqrt(1 - np.minimum(moved**2, 1))
    return (moved > least) & (as_dated < moved / 2) & is_beyond_chance


def _correlations(groups: Ints, x: Floats, y: Floats) -> Floats:
    """Within each group. Zero where either does not vary."""
    count = np.maximum(np.bincount(groups), 1)

    def mean(values: Floats) -> Floats:
        return np.bincount(groups, values) / count

    mean_x = mean(x)
    mean_y = mean(y)
    variance_x = mean(x * x) - mean_x**2
    variance_y = mean(y * y) - mean_y**2
    covariance = mean(x * y) - mean_x * mean_y
    spread = np.sqrt(np.maximum(variance_x * variance_y, 0))
    return np.divide(covariance, spread, out=np.zeros(len(count)), where=spread > _NO_SPREAD)
