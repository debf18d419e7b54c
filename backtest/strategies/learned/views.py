"""Views: correlation matrices of one history, each with its own memory and its own length of return."""

import torch
from torch import Tensor

from backtest.strategies.learned.designs import Design, View
from backtest.strategies.learned.standardised import Standardised
from backtest.strategies.learned.tensors import TINY, decay, gram

_HALF_LIVES_KEPT = 6  # older periods hold under 2% of the weight
_SUMS_A_LENGTH = 3  # overlapping sums say much the same, so only this many start within the length of one
_CALM = 2.0  # in mean turbulences. The larger, the less a turbulent period is damped
_RIDGE = 1e-3  # of the own variance, so that no view is singular


def views_of(history: Standardised, design: Design) -> tuple[Tensor, Tensor]:
    """(K, J, J) correlations, and (K, J) SDs in reference volatilities. Turbulent periods count for less."""
    turbulence = history.completed.square().mean(1)
    damping = (turbulence + _CALM * turbulence.mean() + TINY).rsqrt()
    correlations, spreads = zip(*(_view(history, damping, view) for view in design.views), strict=True)
    return torch.stack(correlations), torch.stack(spreads)


def weighted_sums(rows: Tensor, view: View) -> tuple[Tensor, Tensor]:
    """The (n, J) sums that a view takes of (T, J) rows, and the (n,) weight of each."""
    kept = rows[-_periods_kept(view) :]
    sums = _sums(kept, view.summed)
    half_life = view.half_life * len(sums) / len(kept)
    return sums, decay(len(sums), [half_life], rows)[0]


def _periods_kept(view: View) -> int:
    return round(_HALF_LIVES_KEPT * view.half_life)


def _sums(rows: Tensor, summed: int) -> Tensor:
    """Overlapping sums, the last of which ends at the last row."""
    if summed == 1:
        return rows
    summed = min(summed, len(rows))
    step = max(1, round(summed / _SUMS_A_LENGTH))
    first = (len(rows) - summed) % step
    return rows[first:].unfold(0, summed, step).sum(-1)


def _view(history: Standardised, damping: Tensor, view: View) -> tuple[Tensor, Tensor]:
    kept = _periods_kept(view)
    damping = damping[-kept:]
    sums, weights = weighted_sums(history.completed[-kept:] * damping[:, None], view)
    moments = gram(sums.mul_(weights.sqrt()[:, None]))

    # `total` is what the moments would be for a return of unit variance.
    by_age = decay(len(damping), [view.half_life], damping)[0]
    by_period = by_age * damping.square()
    mean_damping = by_period.sum() / by_age.sum()
    total = mean_damping * weights.sum() * min(view.summed, len(damping))

    # Where a return is missing, only its market part was filled in. Its own part goes on the diagonal.
    missing = (1 - by_period @ history.seen[-kept:] / by_period.sum()).clamp(min=0)
    moments.diagonal().add_(total * history.own_variance * (missing + _RIDGE))
    scale = moments.diagonal().sqrt()
    return moments.div_(scale).div_(scale[:, None]), scale / total.sqrt()
