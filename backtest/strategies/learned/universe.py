"""What a summary says of its assets taken together. Nothing here is trained. Tensors lead with the batch, B."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.strategies.learned.designs import LASTING, STEADIEST, ModelDesign
from backtest.strategies.learned.features import LARGEST_FEATURE
from backtest.strategies.learned.summary import Summary
from backtest.strategies.learned.tensors import diagonal_of

TYPICAL_SIZE = 150  # assets
_SMALLEST_SIZE = 10  # trends in size are not followed far beyond the sizes that training sees
_LARGEST_SIZE = 1000
_LEAST_LENGTH = 0.05  # of a full history, for the same reason
_ALIKE = 0.42  # stocks' mean correlation is below this, and portfolios' above
_VARIED = 0.15  # the SD of stocks' correlations with their market is below this, and that of mixed assets' above
_LEAST_OWN = 1e-3  # share of a variance, for an asset that is the market
_LEAST_LINK = 0.01  # added before a logarithm, since a lone asset has no links
_FEW_NEIGHBOURS = 0.05  # in squared correlation. With less in all, neighbours' features fade to nothing

# These bring each input's spread near the others', since training pulls on all their weights alike.
_SCALES = {
    "loadings": 3,
    "own": 3,
    "links": 2,
    "market": 3,
    "closest": 3,
    "volatility": 1,
    "neighbours": 4.0,
    "constant": 1,
    "size": 1,
    "likeness": 4,
    "length": 0.5,
    "variety": 4,
    "heat": 1,
    "cover": 1,
}


class SplitViews(NamedTuple):
    """Each of K views as a market factor and the rest. The market is the mean of the standardised returns.

    Attributes:
        loadings: (B, K, J) the SD that is the market's, in reference volatilities.
        own: (B, K, J) the log of the SD of the rest, in the same units.
        residuals: (B, K, J, J) the correlations of the rest.
        features: (B, J, F) less their mean over the assets.
        context: (B, C) the traits of the whole universe, on which the weights that all assets share depend.
    """

    loadings: Tensor
    own: Tensor
    residuals: Tensor
    features: Tensor
    context: Tensor


def universe_of(summary: Summary, design: ModelDesign) -> SplitViews:
    """From a batch of summaries."""
    correlations = summary.correlations
    totals = correlations.sum(-1)
    market = totals / totals.sum(-1, keepdim=True).sqrt()  # each asset's correlation with it
    rest = (1 - market.square()).clamp(min=_LEAST_OWN).sqrt()
    residuals = torch.addcmul(correlations, market[..., None], market[..., None, :], value=-1)
    residuals.div_(rest[..., None]).div_(rest[..., None, :])
    loadings = market * summary.spreads.mT
    own = (rest * summary.spreads.mT).log()

    diagonal_of(residuals).zero_()
    links = torch.linalg.vector_norm(residuals, dim=-1) / residuals.shape[-1] ** 0.5
    closest = residuals[:, LASTING].amax(-1)
    diagonal_of(residuals).fill_(1.0)
    relative = {
        "loadings": loadings,
        "own": own,
        "links": (links + _LEAST_LINK).log(),
        "market": market,
        "closest": closest,
        "volatility": summary.volatility.log()[:, None],
    }
    scaled = [_SCALES[name] * values.mT for name, values in relative.items()]
    features = torch.cat([summary.features, *scaled], dim=-1)
    features = features - features.quantile(0.5, dim=1, keepdim=True)
    features = _centred(features.clamp(-LARGEST_FEATURE, LARGEST_FEATURE))
    if design.has_neighbours:
        features = torch.cat([features, _of_neighbours(features, residuals)], dim=-1)
    return SplitViews(loadings, own, residuals, _centred(features), _context(summary, market, design))


def _centred(features: Tensor) -> Tensor:
    return features - features.mean(1, keepdim=True)


def _of_neighbours(features: Tensor, residuals: Tensor) -> Tensor:
    """The features of the assets that each one moves with, which mostly means its industry."""
    closeness = residuals[:, LASTING].mean(1).clamp_(min=0).square_()
    diagonal_of(closeness).zero_()
    return _SCALES["neighbours"] * closeness @ features / (closeness.sum(-1, keepdim=True) + _FEW_NEIGHBOURS)


def _context(summary: Summary, market: Tensor, design: ModelDesign) -> Tensor:
    assets = market.shape[-1]
    mean_correlation = market[:, STEADIEST].square().mean(-1) - 1 / assets
    size = min(max(assets, _SMALLEST_SIZE), _LARGEST_SIZE)
    traits = {
        "constant": torch.ones_like(mean_correlation),
        "size": torch.full_like(mean_correlation, math.log(size / TYPICAL_SIZE)),
        "likeness": (mean_correlation - _ALIKE).clamp(min=0),
        "length": summary.length.clamp(min=_LEAST_LENGTH).log(),
        "variety": (market[:, STEADIEST].std(-1, correction=0) - _VARIED).clamp(min=0),
        **dict(zip(design.climate, summary.climate.mean(1).unbind(1), strict=True)),
    }
    return torch.stack([_SCALES[name] * traits[name] for name in design.context], dim=1)
