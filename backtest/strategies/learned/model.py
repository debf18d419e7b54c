"""The trained map from a universe to the *shape* of its covariance: the matrix before `calibration` sets its level.

    shape = loading loading' + own (residual correlations + diagonal) own

Every term is positive semi-definite, so the result needs no repair. Tensors lead with the batch, B.
"""

from collections.abc import Mapping
from functools import cache

import torch
from torch import Tensor

from backtest.strategies.learned.designs import QUICKEST, STEADIEST, ModelDesign
from backtest.strategies.learned.hedges import with_hedges
from backtest.strategies.learned.summary import Summary, batched, summarise
from backtest.strategies.learned.tensors import constant, diagonal_of, inverse_of
from backtest.strategies.learned.universe import TYPICAL_SIZE, SplitViews, universe_of

Parameters = dict[str, Tensor]

# What the readout sets for each asset, and how far one unit of weight moves it. Loadings overfit soonest.
_GAINS = {"volatility": 0.3, "own": 0.3, "diagonal": 0.3, "loading": 0.2, "shift": 0.1}
# A mix is a weighted mean of the views: of their residual correlations, or of their values for each asset.
_MATRIX_MIXES = ("plain", "thresholded", "spectral", "filter", "filtered")
_MIXES = (*_MATRIX_MIXES, "own", "loading")
_TERMS = ("plain", "thresholded", "spectral", "filtered", "diagonal")


_RIDGES = {"spectral": 1.0, "filter": 5.0}  # eigenvalues that pass by half, untrained and at the typical size
_FILTERED_GAIN = 2  # makes up for what the filter takes from the directions that it keeps
_PACE = 2.0  # of the few weights that all assets share, beside the readout's
_LEAST_DIAGONAL = 0.03  # share of the own variance, which keeps the shape far from singular


@cache
def untrained(design: ModelDesign) -> Mapping[str, Tensor]:
    """The weights at which no feature counts, and the views and terms have nearly equal shares."""
    example = universe_of(batched([summarise(torch.eye(3), design)]), design)
    traits = len(design.context)
    mixes = torch.zeros(traits, len(_MIXES), len(design.views))
    always = mixes[design.context.index("constant")]
    always[_MIXES.index("filter"), STEADIEST] = 1.0
    always[_MIXES.index("filtered"), QUICKEST] = 1.0
    readouts = ("readout", "bar_readout") if design.reads_bars else ("readout",)
    return {
        **{name: torch.zeros(example.features.shape[-1], len(_GAINS)) for name in readouts},
        "offsets": torch.zeros(traits, len(_GAINS)),
        "mixes": mixes,
        "terms": torch.zeros(traits, len(_TERMS)),
        "ridges": torch.zeros(traits, len(_RIDGES)),
    }


def shape(parameters: Parameters, summary: Summary, universe: SplitViews, design: ModelDesign) -> Tensor:
    """(B, J, J) covariances, in units of the square of the universe's mean reference volatility."""
    output = _readout(parameters, summary, universe, design)
    mixes = (_PACE * torch.einsum("bc,cmk->bmk", universe.context, parameters["mixes"])).softmax(-1)

    def mixed(name: str, by_view: Tensor) -> Tensor:
        return (mixes[:, _MIXES.index(name), :, None] * by_view).sum(1)

    volatility = summary.volatility / summary.volatility.mean(1, keepdim=True) * output["volatility"].exp()
    own = volatility * (mixed("own", universe.own) + output["own"]).exp()
    measured = mixed("loading", universe.loadings)
    loading = volatility * (measured * output["loading"].exp() + output["shift"] * measured.mean(1, keepdim=True))

    residual = _residual(parameters, universe, mixes[:, : len(_MATRIX_MIXES)])
    diagonal = (1 - diagonal_of(residual)).clamp(min=_LEAST_DIAGONAL) * output["diagonal"].exp()
    rest = (residual + diagonal.diag_embed()) * (own[..., None] * own[:, None])
    total = torch.baddbmm(rest, loading[..., None], loading[:, None])
    return with_hedges(total, summary, design) if design.finds_hedges else total


def _readout(parameters: Parameters, summary: Summary, universe: SplitViews, design: ModelDesign) -> dict[str, Tensor]:
    """(B, J) adjustments, by the names of `_GAINS`. All but the shift are in logs."""
    gains = constant(list(_GAINS.values()), universe.features)
    by_asset = universe.features @ parameters["readout"] * gains
    if design.reads_bars:  # closes count for less where there are bars
        cover = summary.climate[..., design.climate.index("cover"), None]
        by_asset = by_asset + cover * (universe.features @ parameters["bar_readout"]) * gains
    shared = universe.context @ parameters["offsets"]
    return dict(zip(_GAINS, (by_asset + shared[:, None]).unbind(-1), strict=True))


def _residual(parameters: Parameters, universe: SplitViews, mixes: Tensor) -> Tensor:
    """(B, J, J) denoised correlations of what the market leaves, before their diagonal is filled."""
    context = universe.context
    assets = universe.residuals.shape[-1]
    matrices = (mixes @ universe.residuals.flatten(2)).unflatten(2, (assets, assets))
    mix = dict(zip(_MATRIX_MIXES, matrices.unbind(1), strict=True))
    share = _by_name(_TERMS, (_PACE * context @ parameters["terms"]).softmax(-1))
    typical_ridges = (_PACE * context @ parameters["ridges"]).exp() * constant(list(_RIDGES.values()), context)
    ridge = _by_name(tuple(_RIDGES), typical_ridges * (assets / TYPICAL_SIZE) ** 0.5)

    total = share["plain"] * mix["plain"]
    # E^2 (1 + E) / 2, element by element, keeps large correlations and all but drops small ones.
    half = share["thresholded"] / 2
    total = total + mix["thresholded"].square() * torch.addcmul(half, mix["thresholded"], half)
    # E (E + cI)^-1 E does the same for eigenvalues.
    spectral = mix["spectral"] - ridge["spectral"] * _filter(mix["spectral"], ridge["spectral"])
    total = total + share["spectral"] * spectral
    # Years of data say which directions are real, and the last weeks say how risky they are now.
    directions = _filter(mix["filter"], ridge["filter"])
    return total + _FILTERED_GAIN * share["filtered"] * (directions @ mix["filtered"] @ directions)


def _by_name(names: tuple[str, ...], values: Tensor) -> dict[str, Tensor]:
    """The columns of (B, n) values, each as (B, 1, 1) to multiply matrices."""
    return dict(zip(names, values[..., None, None].unbind(1), strict=True))


def _filter(matrix: Tensor, ridge: Tensor) -> Tensor:
    """E (E + cI)^-1, which passes eigenvalues far above c and stops those far below."""
    identity = torch.eye(matrix.shape[-1], device=matrix.device)
    return identity - ridge * inverse_of(torch.addcmul(matrix, ridge, identity))
