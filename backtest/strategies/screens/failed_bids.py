"""The calm stretch that a failed takeover bid leaves in a window.

The stock is ordinary again and may be held, but that stretch makes it look safe and uncorrelated. So estimators see
stand-ins for it.
"""

import math

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.time.spans import Span
from backtest.strategies.numerics.completion import completed
from backtest.strategies.screens.collapse import CERTAIN, HARMFUL_SHARE, STEP, STILL, sums_by_step

_LONGEST = Span(2, "y")  # regulators have decided by then
_LEAST_PINNED = 6  # periods; fewer are calm by chance
_LEAST_OUTSIDE = 12  # periods of ordinary moves to compare with
_PINNED_BELOW = 0.3  # of the universe's moves
_ORDINARY_ABOVE = 0.5  # the same, outside the stretch; utilities are at about 0.6
_PART_BELOW = 0.4  # the same, for a part of the stretch, in root mean squares
_MOST_CALM_ASSETS = 0.1  # share of the universe
_SAMPLED_ASSETS = 64  # enough to know the universe's moves by
_TINY = float(np.finfo(float).tiny)


def failed_bids(returns: Floats, per_year: float) -> dict[int, slice]:
    """By asset of (n, J) returns, the rows in which its price was pinned, if they are a harmful share and are over.

    Its mean absolute return must have collapsed there, both beside the universe's and from its own in the other rows.
    """
    periods = len(returns)
    shortest = max(round(HARMFUL_SHARE * periods), _LEAST_PINNED)
    longest = min(_LONGEST.whole_periods(per_year), periods - _LEAST_OUTSIDE)
    if shortest >= longest:
        return {}
    suspects = _with_calm_part(returns, shortest // 2)
    if not len(suspects):  # many windows end here, at little cost
        return {}

    step = STEP.whole_periods(per_year)
    skipped = periods % step
    lengths = np.arange(math.ceil(shortest / step), longest // step + 1)
    if not len(lengths):
        return {}
    sampled = returns[skipped:, :: 1 + returns.shape[1] // _SAMPLED_ASSETS]
    universe = _running_sums(np.abs(sampled).mean(axis=1), step)
    own = _running_sums(np.abs(returns[skipped:, suspects].T), step)
    is_ever_pinned = _are_ever_pinned(own, universe, lengths[0])
    found = {}
    for asset, sums in zip(suspects[is_ever_pinned], own[is_ever_pinned], strict=True):
        stretch = _pinned_stretch(sums, universe, lengths, step)
        if stretch:
            found[int(asset)] = slice(skipped + step * stretch.start, skipped + step * stretch.stop)
    return found


def _are_ever_pinned(own: Floats, universe: Floats, steps: int) -> Flags:
    """(K,) from running sums: whether each asset is calm enough over some run of so many steps."""
    own_inside = own[:, steps:] - own[:, :-steps]
    universe_inside = universe[steps:] - universe[:-steps]
    return np.asarray((own_inside < _PINNED_BELOW * universe_inside).any(axis=1))


def _pinned_stretch(own: Floats, universe: Floats, lengths: Ints, step: int) -> range | None:
    """The steps in which an asset was pinned, from the running sums of its moves and the universe's."""
    steps = len(own) - 1
    starts, length_places = np.nonzero(np.arange(steps)[:, None] + lengths < steps)
    steps_inside = lengths[length_places]
    stops = starts + steps_inside
    own_inside = own[stops] - own[starts]
    universe_inside = universe[stops] - universe[starts]
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = own_inside / universe_inside
        outside = (own[-1] - own_inside) / (universe[-1] - universe_inside)
        has_collapsed = inside < CERTAIN.bound(steps_inside * step) * outside
        is_pinned = has_collapsed & (inside < _PINNED_BELOW) & (outside > _ORDINARY_ABOVE)
        calm = np.maximum(inside, STILL * outside)
        misfit = steps_inside * np.log(calm) + (steps - steps_inside) * np.log(outside)
    if not is_pinned.any():
        return None
    best = np.where(is_pinned, misfit, np.inf).argmin()  # the bid began and ended where two breaks fit best
    return range(starts[best], stops[best])


def _with_calm_part(returns: Floats, length: int) -> Ints:
    """The assets worth a search: a pinned stretch of twice this length holds one of the parts that rows are cut into.

    There are none where calm assets are common, as among bond and stock funds. Calm is no sign of a bid there.
    """
    periods, assets = returns.shape
    parts = returns[periods % length :].T.reshape(assets, -1, length)
    sizes = np.sqrt(np.einsum("jpt,jpt->jp", parts, parts))
    relative = sizes / np.maximum(sizes.mean(axis=0), _TINY)
    calm_parts = (relative < _PART_BELOW).sum(axis=1)
    mostly_calm = np.count_nonzero(2 * calm_parts > parts.shape[1])
    if mostly_calm > max(1, _MOST_CALM_ASSETS * assets):
        return np.zeros(0, int)
    return np.flatnonzero((calm_parts > 0) & (relative.max(axis=1) > _ORDINARY_ABOVE))


def _running_sums(moves: Floats, step: int) -> Floats:
    """(..., steps + 1) from zero, at the end of each step of the (..., n) moves."""
    by_step = sums_by_step(moves, step)
    sums = np.zeros((*by_step.shape[:-1], by_step.shape[-1] + 1))
    np.cumsum(by_step, axis=-1, out=sums[..., 1:])
    return sums


def with_stand_ins(returns: Floats, pinned_rows: dict[int, slice]) -> Floats:
    """(n, J) returns in which those rows of those assets are completed, and at least as large as the universe's."""
    if not pinned_rows:
        return returns
    with_gaps = returns.copy(order="K")
    for asset, rows in pinned_rows.items():
        with_gaps[rows, asset] = np.nan
    stand_ins = completed(with_gaps)
    for asset, rows in pinned_rows.items():
        own = stand_ins[rows, asset]
        shortfall = np.abs(stand_ins[rows]).mean() / np.abs(own).mean()
        with_gaps[rows, asset] = own * max(1, shortfall)
    return with_gaps
