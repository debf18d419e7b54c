"""A price that a takeover bid has pinned.

Such a stock looks riskless and uncorrelated, and would draw the whole portfolio, until the bid fails and it is a
stock again. Estimators that track volatility see what it would have done without the bid. Once the collapse is
beyond doubt, and long enough to mislead the others too, the stock is hidden from them all.
"""

import math
from collections.abc import Callable

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.screens.collapse import CERTAIN, HARMFUL_SHARE, LIKELY, STEP, STILL, Collapse, sums_by_step
from backtest.strategies.screens.failed_bids import with_stand_ins
from backtest.strategies.window import Window

LOOKBACK = Span(4, "y")  # the history that a bid is looked for in
_SHORTEST_STEPS = 2  # of a pinned stretch
_LONGEST = Span(18, "m")  # few bids are open for longer
_LEAST_BEFORE = Span(3, "m")  # of usual moves to compare with
_LEAST_PERIODS_BEFORE = 12  # the same, where three months are few returns
_LONG = Span(6, "m")  # a bid that has lasted this long harms any window

# Shares of the universe's moves.
_LOW_RISK = 0.35  # an asset that was always below this is a fund, not a target
_CALM = 0.65  # a wild stock that has merely settled down stays above this
_HIDDEN_BELOW = 0.5  # in a short window
_LONG_HIDDEN_BELOW = 0.35  # in a long one, which a bid harms less
_CALM_CHANCE = 4.0  # lowers those two over few periods, as in a Collapse


def pinned_periods(
    returns: Floats, per_year: float, collapse: Collapse = LIKELY, among: Flags | slice = slice(None)
) -> Ints:
    """For each asset `among` the (n, J) returns, which may hold NaN, how many of its last periods are pinned.

    Its mean absolute return must have collapsed, both from its own past and by more than the universe's did.
    """
    step = STEP.whole_periods(per_year)
    steps = min(len(returns), LOOKBACK.whole_periods(per_year)) // step
    lengths = np.zeros(returns.shape[1], int)[among]
    if steps <= _SHORTEST_STEPS:
        return lengths
    moves, counts = _by_step(returns[-steps * step :], step)
    longest = _LONGEST.whole_periods(per_year) // step

    def since_and_before(by_step: Floats) -> tuple[Floats, Floats]:
        """Sums over the last few steps, and over the time before them. A last row is the universe's."""
        rows = np.vstack([by_step[among], by_step.sum(axis=0)])
        latest_first = rows[:, ::-1][:, :longest]
        since = np.cumsum(latest_first, axis=1)[:, _SHORTEST_STEPS - 1 :]
        return since, rows.sum(axis=1, keepdims=True) - since

    moves_since, moves_before = since_and_before(moves)
    count_since, count_before = since_and_before(counts)
    least_before = max(_LEAST_BEFORE.periods(per_year), _LEAST_PERIODS_BEFORE)
    with np.errstate(divide="ignore", invalid="ignore"):
        now = moves_since / count_since
        usual = moves_before / count_before
        universe_calming = np.minimum(now[-1] / usual[-1], 1)
        has_collapsed = now < collapse.bound(count_since) * universe_calming * usual
        is_calm = now < _CALM * now[-1]
        was_a_stock = usual > _LOW_RISK * usual[-1]
        is_pinned = has_collapsed & is_calm & was_a_stock & (count_before >= least_before)
        for asset in np.flatnonzero(is_pinned[:-1].any(axis=1)):  # the bid came where a break fits best
            calm = np.maximum(now[asset], STILL * usual[asset])
            misfit = count_since[asset] * np.log(calm) + count_before[asset] * np.log(usual[asset])
            best = np.where(is_pinned[asset], misfit, np.inf).argmin()
            lengths[asset] = step * (_SHORTEST_STEPS + best)
    return lengths


def _by_step(returns: Floats, step: int) -> tuple[Floats, Floats]:
    """(J, steps) sums of the absolute returns in each `step` rows, and how many of them are not NaN."""
    moves = np.abs(returns.T)
    sums = sums_by_step(moves, step)
    counts = np.full(sums.shape, float(step))
    has_gap = np.isnan(sums).any(axis=1)
    if has_gap.any():
        is_known = ~np.isnan(moves[has_gap])
        sums[has_gap] = sums_by_step(np.where(is_known, moves[has_gap], 0.0), step)
        counts[has_gap] = sums_by_step(is_known, step)
    return sums, counts


def takeover_targets(returns: Floats, per_year: float, history: Callable[[], Floats]) -> Flags:
    """(J,) assets of a window's (n, J) returns that are pinned for so long that no estimator should see them.

    `history` gives their returns over `LOOKBACK`, and is called only if the window is shorter.
    """
    harmful = max(1, round(HARMFUL_SHARE * len(returns)))
    long = _LONG.whole_periods(per_year)
    least = min(harmful, long)
    level = _HIDDEN_BELOW if harmful < long else _LONG_HIDDEN_BELOW
    moves = np.abs(returns[-least:]).sum(axis=0)
    universe_moves = float(moves.sum()) / len(moves)
    is_calm = moves < level * math.exp(-_CALM_CHANCE / least) * universe_moves
    if not np.count_nonzero(is_calm):  # most windows end here, at little cost
        return is_calm
    evidence = history() if len(returns) < LOOKBACK.periods(per_year) else returns
    is_target = np.zeros_like(is_calm)
    is_target[is_calm] = pinned_periods(evidence, per_year, CERTAIN, among=is_calm) >= least
    return is_target


def unpinned(window: Window, returns: Floats, frequency: Frequency) -> Floats:
    """The (n, J) `returns`, at `frequency` and up to the window's date, with stand-ins for the pinned periods.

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
    pinned = np.flatnonzero(lengths)
    stand_ins = with_stand_ins(evidence, {int(asset): slice(-lengths[asset], None) for asset in pinned})
    restored = returns.copy(order="K")
    for asset in pinned:
        since = min(lengths[asset], len(returns))
        restored[-since:, asset] = stand_ins[-since:, asset]
    return restored


def per_year_at(window: Window, frequency: Frequency) -> float:
    """Periods a year at the window's own frequency, or at one that it `has`."""
    if frequency == window.frequency:
        return window.per_year
    assert window.past is not None
    per_year = window.past.per_year(frequency)
    assert per_year is not None
    return per_year
