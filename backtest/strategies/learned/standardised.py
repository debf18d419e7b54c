"""A history of returns, freed of its units and of its changes in volatility.

An asset's *reference volatility* is an exponential mean of its absolute returns, scaled to an SD. A *standardised*
return is divided by the reference volatility of the period before. The *market* is the mean standardised return, and
an asset's *own* return is what its slope on the market leaves.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from backtest.strategies.learned.designs import HISTORY, ModelDesign
from backtest.strategies.learned.tensors import TINY

CLIP = 4.0  # in SDs, so that one jump does not decide a correlation
PRIOR_PERIODS = 2.0  # the weight of a long-run value in each estimate, which steadies a short history
WORST_RETURN = -0.95  # a total loss has no logarithm
_SD_PER_MEAN_ABSOLUTE = 1.35  # 1.25 for normal returns, and more for fat-tailed ones
_LEAST_REFERENCE = 0.3  # of the long-run volatility, so that a lull does not make the next return look huge
_START_WEIGHT = 0.25  # in half-lives: that of the long-run value from which a running mean starts
_BY_PERIOD = ("seen", "references", "scaled", "scaled_own", "market", "own", "completed")


class Standardised(NamedTuple):
    """T periods of J assets, oldest first. An unknown return is 0 unless it is said to be completed.

    Attributes:
        seen: (T, J) 1 where the return is known, and else 0.
        counts: (J,) of known returns.
        volatility: (J,) the latest reference volatility, in the units of returns.
        references: (T, J) that of the period before each one, as a multiple of the latest.
        scaled: (T, J) log returns over the latest reference volatility.
        scaled_own: (T, J) the own part of those.
        market: (T,).
        betas: (J,) slopes on it.
        own: (T, J) standardised own returns.
        own_variance: (J,) of the clipped `own`.
        completed: (T, J) clipped standardised returns. An unknown one is the market's part alone.
    """

    seen: Tensor
    counts: Tensor
    volatility: Tensor
    references: Tensor
    scaled: Tensor
    scaled_own: Tensor
    market: Tensor
    betas: Tensor
    own: Tensor
    own_variance: Tensor
    completed: Tensor

    def latest(self, periods: int) -> "Standardised":
        """Only the last rows."""
        rows = {name: getattr(self, name)[-periods:] for name in _BY_PERIOD}
        return self._replace(counts=rows["seen"].sum(0), **rows)


def standardise(returns: Tensor, design: ModelDesign) -> Standardised:
    """`returns` is (T, J), oldest first, with NaN where unknown. Every asset needs one return."""
    seen = torch.eq(returns, returns, out=torch.empty_like(returns))  # ten times as quick as converting isnan
    first_known = int(seen.amax(1).argmax())
    first = max(first_known, len(seen) - design.periods(HISTORY))
    seen = seen[first:]
    counts = seen.sum(0)
    logs = returns[first:].nan_to_num(0.0).clamp_(min=WORST_RETURN).log1p_()

    # Dividing by each asset's usual size keeps single precision safe in any units.
    sizes = logs.abs()
    usual = (sizes.sum(0) / counts.clamp(min=1)).clamp(min=TINY)
    logs.div_(usual)
    sizes.div_(usual)
    references = _running_mean(sizes, seen, design.reference)
    references.clamp_(min=_LEAST_REFERENCE).mul_(_SD_PER_MEAN_ABSOLUTE)
    before = references[:-1]
    latest = references[-1]

    standard = logs / before
    spare = sizes  # a new table of this size takes longer to allocate than to fill
    market, betas = _market(torch.clamp(standard, -CLIP, CLIP, out=spare), seen)
    explained = market[:, None] * betas
    own = standard.sub_(explained).mul_(seen)
    own_squares = torch.clamp(own, -CLIP, CLIP, out=spare).square_().sum(0)
    scaled_own = torch.mul(own, before, out=spare).div_(latest)
    return Standardised(
        seen=seen,
        counts=counts,
        volatility=latest * usual,
        references=before.div_(latest),
        scaled=logs.div_(latest),
        scaled_own=scaled_own,
        market=market,
        betas=betas,
        own=own,
        own_variance=(own_squares + PRIOR_PERIODS) / (counts + PRIOR_PERIODS),
        completed=explained.add_(own).clamp_(-CLIP, CLIP),
    )


def _running_mean(sizes: Tensor, seen: Tensor, half_life: float) -> Tensor:
    """(T + 1, J) exponential means of the rows before each row, which start from 1."""
    growth = 2 ** (torch.arange(len(sizes), device=sizes.device)[:, None] / half_life)
    start = torch.full_like(sizes[:1], half_life * _START_WEIGHT)
    if seen.amin() > 0:  # then every asset has the same total weight
        seen = seen[:, :1]
    weights = torch.cat([start[:, : seen.shape[1]], seen * growth]).cumsum_(0)
    return torch.cat([start, sizes * growth]).cumsum_(0).div_(weights)


def _market(standard: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """(T,) the mean standardised return, and (J,) each asset's slope on it, drawn toward 1."""
    market = standard.sum(1) / seen.sum(1).clamp(min=1)
    prior = PRIOR_PERIODS * market.square().mean() + TINY
    betas = (market @ standard + prior) / (market.square() @ seen + prior)
    return market, betas
