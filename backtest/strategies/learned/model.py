"""The trained map from a summary to the shape of the covariance. `calibration` sets its level.

Every term is positive semi-definite, so the result needs no repair. Tensors have a leading dimension for the batch.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from backtest.strategies.learned.designs import QUICKEST, STEADIEST, Design
from backtest.strategies.learned.summary import Summary, summarise

Parameters = dict[str, Tensor]

# What the readout sets for each asset, and how far one unit of weight moves it. Loadings overfit soonest.
_GAINS = {"volatility": 0.3, "own": 0.3, "diagonal": 0.3, "loading": 0.2, "shift": 0.1}
# Each is a weighted mean of the views.
_MIXES = ("plain", "thresholded", "spectral", "filter", "filtered", "own", "loading")
_TERMS = ("plain", "thresholded", "spectral", "filtered", "diagonal")
_CONTEXT = ("constant", "size", "likeness", "length")
_RIDGES = (1.0, 5.0)  # at the typical size
_SMALLEST_SIZE, _TYPICAL_SIZE, _LARGEST_SIZE = 10, 150, 1000  # trends in size are not followed beyond these
_LEAST_LENGTH = 0.05
_ALIKE = 0.42  # stocks' mean correlation is below this, and portfolios' above
_LASTING = slice(QUICKEST + 1, STEADIEST + 1)
_NEIGHBOUR_GAIN, _FEW_NEIGHBOURS = 4.0, 0.05
_PACE = 2.0  # of the few weights that all assets share, beside the readout's
_LEAST_OWN, _LEAST_DIAGONAL = 1e-3, 0.03  # shares of a variance


class Split(NamedTuple):
    """Each view as a market factor and the rest.

    Attributes:
        loadings, own: (B, K, J) the SD that is the market's, and the log of the rest, in reference volatilities.
        residuals: (B, K, J, J) the correlations of the rest.
        features: (B, J, F) relative to the universe's mean.
        context: (B, C) what the shared weights depend on.
    """

    loadings: Tensor
    own: Tensor
    residuals: Tensor
    features: Tensor
    context: Tensor


@cache
def untrained(design: Design) -> Mapping[str, Tensor]:
    """No feature counts, and the views and terms have nearly equal weights."""
    example = summarise(torch.eye(3), design)
    features = split(Summary(*(part[None] for part in example)), design).features.shape[-1]
    mixes = torch.zeros(len(_CONTEXT), len(_MIXES), len(design.correlations))
    mixes[0, _MIXES.index("filtered"), QUICKEST] = mixes[0, _MIXES.index("filter"), STEADIEST] = 1.0
    return {
        "readout": torch.zeros(features, len(_GAINS)),
        "offsets": torch.zeros(len(_CONTEXT), len(_GAINS)),
        "mixes": mixes,
        "terms": torch.zeros(len(_CONTEXT), len(_TERMS)),
        "ridges": torch.zeros(len(_CONTEXT), len(_RIDGES)),
    }


def split(summary: Summary, design: Design) -> Split:
    """The market is the mean of the universe's standardised returns."""
    correlations, spreads = summary.correlations, summary.spreads.mT
    assets = correlations.shape[-1]
    totals = correlations.sum(-1)
    market = totals / totals.sum(-1, keepdim=True).sqrt()
    rest = (1 - market.square()).clamp(min=_LEAST_OWN).sqrt()
    residuals = torch.addcmul(correlations, market[..., None], market[..., None, :], value=-1)
    residuals.div_(rest[..., None]).div_(rest[..., None, :])

    diagonal = residuals.diagonal(dim1=-2, dim2=-1)
    diagonal.zero_()
    linked, closest = torch.linalg.vector_norm(residuals, dim=-1) / assets**0.5, residuals[:, _LASTING].amax(-1)
    diagonal.fill_(1.0)

    loadings, own = market * spreads, (rest * spreads).log()
    volatility = summary.volatility.log()[:, None]
    relative = torch.cat([3 * loadings, 3 * own, 2 * (linked + 0.01).log(), 3 * market, 3 * closest, volatility], 1)
    features = torch.cat([summary.features, relative.mT], dim=-1)
    features = (features - features.quantile(0.5, dim=1, keepdim=True)).clamp(-3, 3)
    features = features - features.mean(1, keepdim=True)
    if design.has_neighbours:
        features = torch.cat([features, _of_neighbours(features, residuals)], dim=-1)

    likeness = 4 * (market[:, STEADIEST].square().mean(-1) - 1 / assets - _ALIKE).clamp(min=0)
    size = torch.full_like(likeness, math.log(min(max(assets, _SMALLEST_SIZE), _LARGEST_SIZE) / _TYPICAL_SIZE))
    context = torch.stack(
        [torch.ones_like(size), size, likeness, summary.length.clamp(min=_LEAST_LENGTH).log() / 2], dim=1
    )
    return Split(loadings, own, residuals, features - features.mean(1, keepdim=True), context)


def _of_neighbours(features: Tensor, residuals: Tensor) -> Tensor:
    """The features of the assets that each one moves with, which mostly means its industry."""
    closeness = residuals[:, _LASTING].mean(1).clamp_(min=0).square_()
    closeness.diagonal(dim1=1, dim2=2).zero_()
    return _NEIGHBOUR_GAIN * closeness @ features / (closeness.sum(-1, keepdim=True) + _FEW_NEIGHBOURS)


def shape(parameters: Parameters, summary: Summary, views: Split) -> Tensor:
    """(B, J, J) covariances, in units of the universe's mean reference volatility."""
    context = views.context
    outputs = views.features @ parameters["readout"] * context.new_tensor(list(_GAINS.values()))
    output = dict(zip(_GAINS, (outputs + (context @ parameters["offsets"])[:, None]).unbind(-1), strict=True))
    mixes = (_PACE * torch.einsum("bc,cmk->bmk", context, parameters["mixes"])).softmax(-1)

    volatility = summary.volatility / summary.volatility.mean(1, keepdim=True) * output["volatility"].exp()
    own = volatility * ((mixes[:, -2, :, None] * views.own).sum(1) + output["own"]).exp()
    loading = (mixes[:, -1, :, None] * views.loadings).sum(1)
    loading = volatility * (loading * output["loading"].exp() + output["shift"] * loading.mean(1, keepdim=True))

    residual = _residual(parameters, context, mixes[:, :-2], views.residuals)
    diagonal = (1 - residual.diagonal(dim1=1, dim2=2)).clamp(min=_LEAST_DIAGONAL) * output["diagonal"].exp()
    total = (residual + diagonal.diag_embed()) * (own[..., None] * own[:, None])
    return torch.baddbmm(total, loading[..., None], loading[:, None])


def _residual(parameters: Parameters, context: Tensor, mixes: Tensor, residuals: Tensor) -> Tensor:
    """Denoised correlations of what the market leaves, before their diagonal is filled."""
    assets = residuals.shape[-1]
    mixed = (mixes @ residuals.flatten(2)).unflatten(2, (assets, assets))
    plain, thresholded, spectral, slow, quick = mixed.unbind(1)
    shares = (_PACE * context @ parameters["terms"]).softmax(-1)[..., None, None]
    share = dict(zip(_TERMS, shares.unbind(1), strict=True))
    ridges = (_PACE * context @ parameters["ridges"]).exp() * context.new_tensor(_RIDGES)
    light, heavy = (ridges * (assets / _TYPICAL_SIZE) ** 0.5)[..., None, None].unbind(1)

    half = share["thresholded"] / 2
    total = share["plain"] * plain + thresholded.square() * torch.addcmul(half, thresholded, half)
    total = total + share["spectral"] * (spectral - light * _filter(spectral, light))
    # Years of data say which directions are real, and the last weeks say how risky they are now.
    directions = _filter(slow, heavy)
    return total + 2 * share["filtered"] * (directions @ quick @ directions)


def _filter(matrix: Tensor, ridge: Tensor) -> Tensor:
    """E (E + cI)^-1, which passes eigenvalues far above c and stops those far below."""
    identity = torch.eye(matrix.shape[-1], device=matrix.device)
    return identity - ridge * _Inverse.apply(torch.addcmul(matrix, ridge, identity))


class _Inverse(torch.autograd.Function):
    """Of a positive definite matrix. Differentiating through the factorisation would take several times as long."""

    @staticmethod
    def forward(context: Any, matrix: Tensor) -> Tensor:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(matrix)).mT
        context.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (inverse,) = context.saved_tensors
        return -(inverse @ gradient @ inverse)
