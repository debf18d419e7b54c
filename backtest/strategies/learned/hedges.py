"""Hedges that are closer than the model believes, such as a currency's cross rate and its two legs.

The model shrinks every asset's risk toward what is usual, and so overstates that of a portfolio whose parts all but
cancel. Whiten a view by the shape. If the shape were right, n periods of J assets would leave no eigenvalue below the
Marchenko-Pastur edge, (1 - sqrt(J / n))^2 times their mean. In a direction that falls below it, the view is believed.
"""

import math

import torch
from torch import Tensor

from backtest.strategies.learned.designs import HISTORY, MIDDLING, ModelDesign
from backtest.strategies.learned.summary import Summary
from backtest.strategies.learned.tensors import diagonal_of

_HIGHEST_EDGE = 0.3  # the shape may rightly put a risk a few times above its past, as when a stock has just turned wild
_LOWEST_EDGE = 0.01  # no view has an eigenvalue much below this, so the search would be wasted
_STEEPNESS = 4  # of the passage from the view, far below the edge, to the shape, at it
_LEAST_VARIANCE = 1e-3  # of the shape's, in any direction, since prices may have stood still
_LEAST_OWN = 1e-4  # of each asset's variance, which no hedge removes. Single precision could not solve with less


def with_hedges(shape: Tensor, summary: Summary, design: ModelDesign) -> Tensor:
    """(B, J, J) shapes, with less variance in such directions. Training takes the directions as given."""
    with torch.no_grad():
        edges = _edges(summary, design).to(shape.dtype)[:, None]
        if edges.max() < _LOWEST_EDGE:
            return shape
        factor = torch.linalg.cholesky(shape)
        half = torch.linalg.solve_triangular(factor, _viewed(summary).to(shape.dtype), upper=False)
        whitened = torch.linalg.solve_triangular(factor, half.mT, upper=False)
        whitened /= diagonal_of(whitened).mean(1)[:, None, None]

        # Most universes have no such direction, and one factorisation shows it.
        identity = torch.eye(shape.shape[-1], dtype=shape.dtype, device=shape.device)
        failures = torch.linalg.cholesky_ex(whitened - edges[..., None] * identity).info
        hedged = ((failures > 0) & (edges[:, 0] >= _LOWEST_EDGE)).nonzero()[:, 0]
        if not len(hedged):
            return shape
        narrowing = _narrowing(whitened[hedged], factor[hedged], edges[hedged]).double()
    narrowed = narrowing @ shape[hedged].double() @ narrowing.mT  # most of the digits cancel
    narrowed = narrowed + _LEAST_OWN * diagonal_of(narrowed).diag_embed()
    return shape.index_copy(0, hedged, narrowed.to(shape.dtype))


def _edges(summary: Summary, design: ModelDesign) -> Tensor:
    """(B,) from the number of equally weighted periods that would be as informative as the view."""
    memory = 2 * design.views[MIDDLING].half_life / math.log(2)
    periods = memory * (summary.length * design.periods(HISTORY) / memory).tanh()
    assets = summary.volatility.shape[1]
    return (1 - (assets / periods).sqrt()).clamp(min=0).square().clamp(max=_HIGHEST_EDGE)


def _viewed(summary: Summary) -> Tensor:
    """(B, J, J) the view's covariances, in the shape's units."""
    sds = summary.spreads[..., MIDDLING] * summary.volatility / summary.volatility.mean(1, keepdim=True)
    return summary.correlations[:, MIDDLING] * sds[..., None] * sds[:, None]


def _narrowing(whitened: Tensor, factor: Tensor, edges: Tensor) -> Tensor:
    """(B, J, J) maps T, such that T shape T' has the wanted variance in each of the whitened view's directions."""
    values, vectors = torch.linalg.eigh(whitened)
    values = values.clamp(min=_LEAST_VARIANCE)
    trust = (values / edges).clamp(max=1) ** _STEEPNESS
    wanted = values + (1 - values) * trust
    exposures = factor @ vectors
    portfolios = torch.linalg.solve_triangular(factor.mT, vectors, upper=True)
    identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    return identity - exposures * (1 - wanted.sqrt())[:, None] @ portfolios.mT
