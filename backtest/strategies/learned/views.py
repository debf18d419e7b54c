"""Views: correlation matrices of one history, each with its own memory and its own length of return."""

import torch
from torch import Tensor

from backtest.strategies.learned.bars import Days
from backtest.strategies.learned.designs import ModelDesign, View
from backtest.strategies.learned.standardised import Standardised
from backtest.strategies.learned.tensors import TINY, age_weights, gram

_SUMS_A_LENGTH = 3  # overlapping sums say much the same, so only this many start within the length of one
_CALM = 2.0  # in mean turbulences. The larger, the less a turbulent period is damped
_RIDGE = 1e-3  # of the own variance, so that no view is singular
_PART_WEIGHTS = (1.0, 0.5, 0.5)  # after the overnight return, the intraday one and the wick each measure the same thing


def views_of(history: Standardised, days: Days, design: ModelDesign) -> tuple[Tensor, Tensor]:
    """(K, J, J) correlations, and (K, J) SDs in reference volatilities. Turbulent periods count for less."""
    turbulence = history.completed.square().mean(1)
    damping = (turbulence + _CALM * turbulence.mean() + TINY).rsqrt()
    correlations, spreads = zip(*(_view(history, days, damping, view, design) for view in design.views), strict=True)
    return torch.stack(correlations), torch.stack(spreads)


def weighted_sums(rows: Tensor, view: View, design: ModelDesign) -> tuple[Tensor, Tensor]:
    """The (n, J) sums that a view takes of (T, J) rows, and the (n,) weight of each."""
    kept = rows[-_periods_kept(view, design) :]
    sums = _sums(kept, view.summed)
    half_life = view.half_life * len(sums) / len(kept)
    return sums, age_weights(len(sums), [half_life], rows)[0]


def _periods_kept(view: View, design: ModelDesign) -> int:
    return round(design.half_lives_kept * view.half_life)


def _sums(rows: Tensor, summed: int) -> Tensor:
    """Overlapping sums, the last of which ends at the last row."""
    if summed == 1:
        return rows
    summed = min(summed, len(rows))
    step = max(1, round(summed / _SUMS_A_LENGTH))
    first = (len(rows) - summed) % step
    return rows.new_ones(summed) @ rows[first:].unfold(0, summed, step).mT  # a product is quicker than a sum


def _view(history: Standardised, days: Days, damping: Tensor, view: View, design: ModelDesign) -> tuple[Tensor, Tensor]:
    kept = _periods_kept(view, design)
    damping = damping[-kept:]
    by_age = age_weights(len(damping), [view.half_life], damping)[0]
    by_period = by_age * damping.square()
    if view.reads_bars:
        weights = by_age
        moments = gram(_rows_of_bars(history, days, by_period))
    else:
        sums, weights = weighted_sums(history.completed[-kept:] * damping[:, None], view, design)
        moments = gram(sums.mul_(weights.sqrt()[:, None]))

    # `total` is what the moments would be for a return of unit variance.
    mean_damping = by_period.sum() / by_age.sum()
    total = mean_damping * weights.sum() * min(view.summed, len(damping))

    # Where a return is missing, only its market part was filled in. Its own part goes on the diagonal.
    missing = (1 - by_period @ history.seen[-kept:] / by_period.sum()).clamp(min=0)
    moments.diagonal().add_(total * history.own_variance * (missing + _RIDGE))
    scale = moments.diagonal().sqrt()
    return moments.div_(scale).div_(scale[:, None]), scale / total.sqrt()


def _rows_of_bars(history: Standardised, days: Days, by_period: Tensor) -> Tensor:
    """(n, J) weighted rows for the last days: the parts of a day that has bars, and the return of any other."""
    kept = len(by_period)
    recent = min(kept, len(days.is_shared))
    is_shared = torch.zeros_like(by_period, dtype=torch.bool)
    is_shared[-recent:] = days.is_shared[-recent:]
    roots = by_period.sqrt()[:, None]
    shared = days.is_shared[-recent:].nonzero()[:, 0] - recent  # counted from the end, as both tables are
    others = (~is_shared).nonzero()[:, 0] - kept
    rows = [history.completed[others].mul_(roots[others])]
    for part, weight in zip(days.parts, _PART_WEIGHTS, strict=True):
        rows.append(part[shared].mul_(roots[shared] * weight**0.5))
    return torch.cat(rows)
