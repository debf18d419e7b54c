"""What opens, highs and lows add to a day's return. All is in logs.

The return is the *overnight* return plus the *intraday* one, from open to close. With h and l the high and low over
the close, the *wick* is h + l + intraday. It is uncorrelated with the intraday return, yet wicks correlate across
assets much as returns do (Rogers and Zhou 2008). So a bar is nearly two observations.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.strategies.learned.standardised import CLIP, WORST_RETURN, Standardised

OVERNIGHT, INTRADAY, WICK = range(3)  # places among the parts of a day
_WICK_VARIANCE = 3 - 4 * math.log(2)  # of a Brownian motion's, over its own
_CLOSE_IN_RANGE = 2 * math.log(2) - 1  # Garman and Klass's weight on the squared intraday return


class Days(NamedTuple):
    """The last D days of J assets. The three parts of a day are overnight, intraday and wick.

    Attributes:
        has_bar: (D, J) 1 where there is a return, a high and a low, and else 0.
        ranges, volatilities: (D, J) high less low, and Garman and Klass's SD with the overnight return added. Both
            are in units of the latest reference volatility, and 0 without a bar.
        parts: (3, D, J) standardised, clipped and completed.
        markets: (3, D) their means over the assets that have a bar.
        own: (3, D, J) what the market leaves of them, and 0 without a bar.
        is_shared: (D,) whether most of the assets that traded have a bar. Only then can the rest be completed.
    """

    has_bar: Tensor
    ranges: Tensor
    volatilities: Tensor
    parts: Tensor
    markets: Tensor
    own: Tensor
    is_shared: Tensor


def days_of(bars: Tensor | None, history: Standardised) -> Days:
    """`bars` is (3, D, J): the overnight return, high and low of the history's last days, with NaN where unknown."""
    if bars is None or not bars.shape[1]:
        bars = history.seen.new_full((3, 1, len(history.counts)), torch.nan)
    count = min(bars.shape[1], len(history.seen))
    bars = bars[:, -count:]
    seen = history.seen[-count:]
    _, highs, lows = bars
    has_bar = seen * (highs + lows).isfinite()

    # Without an open, the day starts at the previous close, and its range reaches that price.
    logs = bars.nan_to_num(0.0).clamp_(min=WORST_RETURN).log1p_()
    overnight, high, low = logs.mul_(has_bar / history.volatility)
    intraday = history.scaled[-count:] * has_bar - overnight
    high = torch.maximum(high, -intraday).clamp_(min=0)
    low = torch.minimum(low, -intraday).clamp_(max=0)
    ranges = high - low
    variances = overnight.square() + ranges.square() / 2 - _CLOSE_IN_RANGE * intraday.square()
    wick = (high + low + intraday) / _WICK_VARIANCE**0.5

    parts = torch.stack([overnight, intraday, wick]).div_(history.references[-count:]).clamp_(-CLIP, CLIP)
    with_bars = has_bar.sum(1)
    markets = parts.sum(2) / with_bars.clamp(min=1)
    explained = markets[..., None] * history.betas
    own = (parts - explained).mul_(has_bar)

    # An asset without a bar follows the market's parts, and its own return stands for both of its own by day.
    own_by_day = (history.completed[-count:] - explained[OVERNIGHT] - explained[INTRADAY]).mul_(1 - has_bar)
    completed = explained.add_(own)
    completed[INTRADAY : WICK + 1] += own_by_day
    return Days(has_bar, ranges, variances.sqrt_(), completed, markets, own, is_shared=2 * with_bars > seen.sum(1))
