"""The level of risk: three forecasts of variance, imposed on a covariance without moving its minimum.

With minimum-variance weights w of variance v, equal weights e, and x = Se - v1, the covariance splits as

    S = v 11' + xx' / (e'Se - v) + the rest.

The first part is all of w's risk, the first two are all of e's, and each part is positive semi-definite. So each
may be scaled by any positive number, and w stays the minimum.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, Frequency, Span
from backtest.strategies.learned.designs import STEADIEST, ModelDesign
from backtest.strategies.learned.model import Parameters
from backtest.strategies.learned.summary import Summary
from backtest.strategies.learned.tensors import age_weights, diagonal_of

LEVELS = ("assets", "minimum", "equal")  # whose variance is forecast: a typical asset's, w's and e's
_LEAD_LAG_FEATURES = 2
_QUICK_HALF_LIVES = 3  # how many of the design's half-lives measure the risk of late
_SHARED_LATELY = [0, _QUICK_HALF_LIVES - 1]  # the assets' risk at these of them helps to forecast every level
_OTHER_FEATURES = 1 + len(_SHARED_LATELY) + _QUICK_HALF_LIVES  # after the context and the climate; 1 is the gap
_LEAST_RATIO = 0.02  # added before a logarithm, since prices may stand still
_LARGEST_LEAD_LAG = 1.0  # in logs; beyond it the ratio is noise
_LARGEST_CORRECTION = 2.5  # in logs
# The second part's correction, as a multiple of the assets'. The forecasts of w and e may cross, and it stays positive.
_LEAST_SPREAD = 0.1
_MOST_SPREAD = 10.0
_LEAST_EXCESS = 1e-9  # of e's variance, for when e is the minimum itself


class ImpliedPortfolios(NamedTuple):
    """What a covariance's shape says, before calibration.

    Attributes:
        weights: (B, J) of least variance.
        variances: (B, 3) for the `LEVELS`, in the shape's units. That of assets is a geometric mean.
        unit: (B, 1) the shape's unit, as a variance of returns.
        features: (B, 3, F) from which each is corrected.
        lead_lag: (B, 3, 2) a constant, and the log variance ratio of the market's sums to its single periods.
    """

    weights: Tensor
    variances: Tensor
    unit: Tensor
    features: Tensor
    lead_lag: Tensor


def uncalibrated(design: ModelDesign) -> Parameters:
    """Weights that correct nothing.

    `levels` corrects every forecast for a month, and a horizon's weights change that for its own holding period.
    Each frequency's weights allow for lead and lag within its period.
    """
    features = gap_place(design) + _OTHER_FEATURES
    levels = {name: torch.zeros(len(LEVELS), features) for name in ("levels", *map(held_for, design.horizons))}
    periods: Parameters = {period: torch.zeros(len(LEVELS), _LEAD_LAG_FEATURES) for period in PERIODS_A_YEAR}
    return levels | periods


def gap_place(design: ModelDesign) -> int:
    """Where the features have the gap: the log of w's variance over e's."""
    return len(design.context) + len(_climate_places(design))


def held_for(horizon: Span) -> str:
    """The name of a horizon's weights."""
    return f"held_{horizon}"


def _climate_places(design: ModelDesign) -> list[int]:
    return [place for place, name in enumerate(design.climate) if name not in design.context]


def minimum(shape: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, J) weights of least variance, and the (B, 3) variances of the `LEVELS`, under (B, J, J) shapes."""
    direction = torch.cholesky_solve(torch.ones_like(shape[..., :1]), torch.linalg.cholesky(shape))[..., 0]
    weights = direction / direction.sum(1, keepdim=True)
    typical = diagonal_of(shape).log().mean(1).exp()
    return weights, torch.stack([typical, 1 / direction.sum(1), shape.mean((1, 2))], dim=1)


def portfolios(shape: Tensor, summary: Summary, context: Tensor, design: ModelDesign) -> ImpliedPortfolios:
    """From (B, J, J) shapes, the batch of summaries that they came from, and their (B, C) context."""
    weights, variances = minimum(shape)
    unit = summary.volatility.mean(1)
    recent = (summary.recent / unit[:, None, None]).to(shape.dtype)
    past = level_squares(recent, weights, diagonal_of(shape)) / variances[..., None]
    ages = age_weights(past.shape[-1], design.half_lives[:_QUICK_HALF_LIVES], past)
    lately = (past @ (ages / ages.sum(1, keepdim=True)).T + _LEAST_RATIO).log()
    gap = (variances[:, 1] / variances[:, 2]).log()
    climate = summary.climate.mean(1)[:, _climate_places(design)]
    of_assets = lately[:, LEVELS.index("assets")][:, _SHARED_LATELY]
    shared = torch.cat([context, climate, gap[:, None], of_assets], dim=1)
    features = torch.cat([shared[:, None].expand(-1, len(LEVELS), -1), lately], dim=-1)

    spreads = summary.spreads.mT[:, :, None]
    market = (spreads @ summary.correlations @ spreads.mT)[..., 0, 0].log()
    ratio = (market[:, -1] - market[:, STEADIEST]).clamp(-_LARGEST_LEAD_LAG, _LARGEST_LEAD_LAG).to(shape.dtype)
    lead_lag = torch.stack([torch.ones_like(ratio), ratio], dim=1)[:, None].expand(-1, len(LEVELS), -1)
    return ImpliedPortfolios(weights, variances, unit.to(shape.dtype).square()[:, None], features, lead_lag)


def level_squares(returns: Tensor, weights: Tensor, asset_variances: Tensor) -> Tensor:
    """(B, 3, T) the squares that the `LEVELS` forecast, from (B, J, T) returns."""
    relative = asset_variances / asset_variances.log().mean(1, keepdim=True).exp()
    assets = (returns.square() / relative[..., None]).mean(1)
    return torch.stack([assets, (weights[:, None] @ returns)[:, 0].square(), returns.mean(1).square()], dim=1)


def corrections(weights: Tensor, features: Tensor) -> Tensor:
    """(B, 3) multiples of the shape's variances, from (3, F) weights and (B, 3, F) features."""
    return (features * weights).sum(-1).clamp(-_LARGEST_CORRECTION, _LARGEST_CORRECTION).exp()


def forecast_variances(
    parameters: Parameters, found: ImpliedPortfolios, design: ModelDesign, *, period: Frequency, holding: Span
) -> Tensor:
    """(B, 3) variances of a return over `period`, on average over `holding`, for each of the design's periods in it."""
    by_period = corrections(parameters[period], found.lead_lag)
    variances = found.variances * found.unit * corrections(parameters["levels"], found.features) * by_period
    for horizon in design.horizons:
        # In logs, how far the holding period is along the way from a month to this horizon.
        way = math.log(holding.years / MONTH.years) / math.log(horizon.years / MONTH.years)
        variances = variances * corrections(parameters[held_for(horizon)], found.features) ** min(max(way, 0), 1)
    return variances


def with_variances(shape: Tensor, variances: Tensor, wanted: Tensor) -> Tensor:
    """(B, J, J) covariances with the same minimum, whose `LEVELS` have `wanted` in place of the (B, 3) `variances`."""
    typical, least, mean = variances.unbind(1)
    wanted_typical, wanted_least, wanted_mean = wanted.unbind(1)
    scale = wanted_typical / typical
    excess = (mean - least).clamp(min=_LEAST_EXCESS * mean)
    spread = ((wanted_mean - wanted_least) / excess).clamp(_LEAST_SPREAD * scale, _MOST_SPREAD * scale)
    away = shape.mean(2) - least[:, None]
    total = scale[:, None, None] * shape + (wanted_least - scale * least)[:, None, None]
    return total.baddbmm_((((spread - scale) / excess)[:, None] * away)[..., None], away[:, None])
