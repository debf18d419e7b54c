"""The one rule for a price that a takeover bid has pinned.

Such a stock looks riskless and uncorrelated, and would draw the whole portfolio, until the bid fails and it is a
stock again. Estimators that track volatility see what it would have done without the bid. Once the collapse is
beyond doubt, and long enough to mislead the others too, the stock is hidden from them all.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.numerics.completion import completed
from backtest.strategies.window import Window


class Collapse(NamedTuple):
    """Over k periods, moves have collapsed if they are below depth exp(-chance / k) of their earlier size."""

    depth: float
    chance: float


LOOKBACK = Span(4, "y")
_LIKELY = Collapse(0.55, 7.0)  # ordinary stocks do this in about two months of a thousand
_CERTAIN = Collapse(0.42, 12.0)
_STEP, _SHORTEST_STEPS, _LONGEST = Span(1, "w"), 2, Span(18, "m")
_LEAST_BEFORE, _LEAST_PERIODS_BEFORE = Span(3, "m"), 12
_HARMFUL_SHARE, _LONG = 0.2, Span(6, "m")  # pinned for less of a window than both, a stock does it little harm
_STILL = 1e-6  # of the usual moves; stands in for none at all, which has no logarithm
# Shares of the universe's moves:
_CALM = 0.65  # a wild stock that has merely settled down stays above this
_HIDDEN_BELOW, _LONG_HIDDEN_BELOW = 0.5, 0.35  # in a short window, and in a long one, which a bid harms less
_CALM_CHANCE = 4.0  # lowers those two over few periods, as in a Collapse
_LOW_RISK = 0.35  # an asset that was always below this is a fund, not a target


def pinned_periods(
    returns: Floats, per_year: float, collapse: Collapse = _LIKELY, among: Flags | slice = slice(None)
) -> Ints:
    """For each asset `among` the (n, J) returns, which may hold NaN, how many of its last periods are pinned.

    Its mean absolute return must have collapsed, both from its own past and by more than the universe's did.
    """
    step = _STEP.whole_periods(per_year)
    steps = min(len(returns), LOOKBACK.whole_periods(per_year)) // step
    lengths = np.zeros(returns.shape[1], int)[among]
    if steps <= _SHORTEST_STEPS:
        return lengths
    moves = np.abs(returns[-steps * step :].T)
    is_missing = np.isnan(moves)
    moves[is_missing] = 0.0
    stretches = slice(_SHORTEST_STEPS - 1, _LONGEST.whole_periods(per_year) // step)

    def since_and_before(values: Floats | Flags) -> tuple[Floats, Floats]:
        """Sums over the last few steps, and over the time before them. A last row is the universe's."""
        rows = np.vstack([values[among], values.sum(axis=0)], dtype=float)
        sums = np.cumsum((rows.reshape(-1, step) @ np.ones(step)).reshape(-1, steps)[:, ::-1], axis=1)
        return sums[:, stretches], sums[:, -1:] - sums[:, stretches]

    (since, before), (count_since, count_before) = since_and_before(moves), since_and_before(~is_missing)
    with np.errstate(divide="ignore", invalid="ignore"):
        now, usual = since / count_since, before / count_before
        bound = collapse.depth * np.exp(-collapse.chance / count_since) * np.minimum(now[-1] / usual[-1], 1)
        is_pinned = (
            (now < bound * usual)
            & (now < _CALM * now[-1])
            & (usual > _LOW_RISK * usual[-1])
            & (count_before >= max(_LEAST_BEFORE.periods(per_year), _LEAST_PERIODS_BEFORE))
        )
        for asset in np.flatnonzero(is_pinned[:-1].any(axis=1)):  # the bid came where a break fits best
            calm = np.maximum(now[asset], _STILL * usual[asset])
            misfit = count_since[asset] * np.log(calm) + count_before[asset] * np.log(usual[asset])
            lengths[asset] = step * (_SHORTEST_STEPS + np.where(is_pinned[asset], misfit, np.inf).argmin())
    return lengths


def takeover_targets(returns: Floats, per_year: float, history: Callable[[], Floats]) -> Flags:
    """The assets of a window's (n, J) returns that are pinned for so long that no estimator should see them.

    `history` gives their returns over `LOOKBACK`, and is called only if the window is shorter.
    """
    harmful, long = max(1, round(_HARMFUL_SHARE * len(returns))), _LONG.whole_periods(per_year)
    least, level = (harmful, _HIDDEN_BELOW) if harmful < long else (long, _LONG_HIDDEN_BELOW)
    moves = np.abs(returns[-least:]).sum(axis=0)
    is_calm = moves < level * math.exp(-_CALM_CHANCE / least) * float(moves.sum()) / len(moves)
    if not np.count_nonzero(is_calm):  # most windows end here, at little cost
        return is_calm
    evidence = history() if len(returns) < LOOKBACK.periods(per_year) else returns
    is_target = np.zeros_like(is_calm)
    is_target[is_calm] = pinned_periods(evidence, per_year, _CERTAIN, among=is_calm) >= least
    return is_target


def unpinned(window: Window, returns: Floats, frequency: Frequency) -> Floats:
    """`returns`, which are at `frequency` and end at the window's date, with stand-ins for the pinned periods.

    Stand-ins are those of a short history, and at least as large as the universe's returns. If no asset is pinned,
    `returns` itself comes back. The caller declares a `history` of at least `LOOKBACK`.
    """
    per_year = per_year_at(window, frequency)
    enough = LOOKBACK.whole_periods(per_year)
    past = window.history(frequency, LOOKBACK) if len(returns) < enough else None
    evidence = past if past is not None and len(past) > len(returns) else returns[-enough:]
    lengths = pinned_periods(evidence, per_year)
    if not lengths.any():
        return returns
    stand_ins = completed(np.where(np.arange(len(evidence), 0, -1)[:, None] <= lengths, np.nan, evidence))
    restored = returns.copy(order="K")
    for asset in np.flatnonzero(lengths):
        since = stand_ins[-min(lengths[asset], len(returns)) :]
        restored[-len(since) :, asset] = since[:, asset] * max(1, np.abs(since).mean() / np.abs(since[:, asset]).mean())
    return restored


def per_year_at(window: Window, frequency: Frequency) -> float:
    """Periods a year at the window's own frequency, or at one that it `has`."""
    if frequency == window.frequency:
        return window.per_year
    assert window.past is not None
    per_year = window.past.per_year(frequency)
    assert per_year is not None
    return per_year
