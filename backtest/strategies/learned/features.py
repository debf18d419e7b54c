"""What one asset's history says of it. No feature has units.

Each function gives (n, J): n features of J assets. A design names those that it reads, from `FEATURES`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.core.time.spans import MONTH, YEAR, Span
from backtest.strategies.learned.designs import HISTORY, Design
from backtest.strategies.learned.standardised import CLIP, PRIOR_PERIODS, Standardised
from backtest.strategies.learned.tensors import TINY, decay
from backtest.strategies.learned.views import weighted_sums

LARGEST_FEATURE = 3.0  # an odd asset must not take the linear readout far from what it was trained on
_LEAST_RATIO = 0.01  # added before a logarithm, since a price may stand still
_MEAN_PRIOR = PRIOR_PERIODS / 4  # in periods; more would swamp the shortest half-life
_QUICK_BETA = 5  # times as quick as the reference volatility
_SLOW_BETA = 6  # times as slow
_QUARTER = Span(3, "m")
_SEASONS = Span(3, "y")  # firms move their reporting dates, so older ones mislead
_LARGEST_REPORT = 2 * CLIP  # in SDs; here the jumps are what is sought


class Evidence(NamedTuple):
    """What features are made from. `holding` is the time that the forecast is for."""

    history: Standardised
    design: Design
    holding: Span


def features_of(evidence: Evidence) -> Tensor:
    """(J, F) the features that the design names, in its order."""
    groups = []
    for name in evidence.design.features:
        feature = FEATURES[name]
        groups.append(feature.scale * feature.compute(evidence))
    return torch.cat(groups).T.contiguous().clamp_(-LARGEST_FEATURE, LARGEST_FEATURE)


def _log(ratio: Tensor) -> Tensor:
    return (ratio + _LEAST_RATIO).log()


def _log_means(values: Tensor, history: Standardised, half_lives: Sequence[float]) -> Tensor:
    """Of exponential means of the known (T, J) values, drawn slightly toward each asset's plain mean."""
    weights = decay(len(values), half_lives, values)
    prior = _MEAN_PRIOR * values.sum(0) / history.counts.clamp(min=1)
    return _log((weights @ values + prior) / (weights @ history.seen + _MEAN_PRIOR))


def _absolute(evidence: Evidence) -> Tensor:
    history = evidence.history
    return _log_means(history.scaled.abs(), history, evidence.design.half_lives)


def _own_absolute(evidence: Evidence) -> Tensor:
    history = evidence.history
    return _log_means(history.scaled_own.abs(), history, evidence.design.half_lives)


def _squares(evidence: Evidence) -> Tensor:
    """Squares are too noisy for the shortest half-life."""
    history = evidence.history
    return _log_means(history.scaled.square(), history, evidence.design.half_lives[1:])


def _losses(evidence: Evidence) -> Tensor:
    history = evidence.history
    return _log_means(history.scaled.clamp(max=0).square_(), history, evidence.design.half_lives[1::2])


def _squared_sums(evidence: Evidence) -> Tensor:
    """Variances of sums, which see the lead and lag that single periods miss."""
    variances = []
    for view in evidence.design.summed:
        sums, weights = weighted_sums(evidence.history.scaled, view)
        known, _ = weighted_sums(evidence.history.seen, view)
        variances.append(_log((weights @ sums.square() + 1) / (weights @ known + 1)))
    return torch.stack(variances)


def _trends(evidence: Evidence) -> Tensor:
    """Past returns, in their SDs."""
    scaled = evidence.history.scaled
    return torch.stack([scaled[-length:].sum(0) / length**0.5 for length in evidence.design.trends])


def _drawdown(evidence: Evidence) -> Tensor:
    """The fall from the year's peak, in annual SDs."""
    year = evidence.design.periods(YEAR)
    path = evidence.history.scaled[-year:].cumsum(0)
    return (path.amax(0) - path[-1])[None] / year**0.5


def _beta_weights(evidence: Evidence) -> Tensor:
    """(2, T) quick and slow."""
    market = evidence.history.market
    reference = evidence.design.reference
    return decay(len(market), [reference / _QUICK_BETA, reference * _SLOW_BETA], market)


def _betas(evidence: Evidence) -> Tensor:
    """Slopes on the market: of late, when it falls, and when it moves most."""
    market = evidence.history.market
    quick, slow = _beta_weights(evidence)
    against = torch.stack([quick * market, slow * market.clamp(max=0), slow * market**3])
    return against @ evidence.history.completed / ((against @ market)[:, None] + TINY)


def _lagged_beta(evidence: Evidence) -> Tensor:
    """The slope on the market's previous return."""
    market = evidence.history.market
    _, slow = _beta_weights(evidence)
    previous = torch.cat([market.new_zeros(1), market[:-1]])
    return ((slow * previous) @ evidence.history.completed / (slow @ previous.square() + TINY))[None]


def _seasons(evidence: Evidence) -> Tensor:
    """The asset's own risk over the holding period in past quarters and years, when it tends to report earnings."""
    design = evidence.design
    span = design.periods(_SEASONS)
    squares = evidence.history.own[-span:].square().clamp(max=_LARGEST_REPORT**2)
    seen = evidence.history.seen[-span:]
    usual = squares.sum(0) / seen.sum(0).clamp(min=1) + TINY
    offsets = torch.arange(-len(squares), 0, device=squares.device)
    held = max(design.periods(evidence.holding), design.periods(MONTH))
    ratios = []
    for cycle in (_QUARTER, YEAR):
        is_due = (offsets % design.periods(cycle) < held).to(squares.dtype)
        ratios.append(_log((is_due @ squares / usual + PRIOR_PERIODS) / (is_due @ seen + PRIOR_PERIODS)))
    return torch.stack(ratios)


def _age(evidence: Evidence) -> Tensor:
    """The log share of the periods in which the asset has a return."""
    history = evidence.history
    least = 1 / evidence.design.periods(HISTORY)
    return (history.counts / len(history.seen) + least).log()[None]


class Feature(NamedTuple):
    """`scale` brings its spread across assets near the others', since training pulls on all their weights alike."""

    compute: Callable[[Evidence], Tensor]
    scale: float = 1.0


FEATURES = {
    "absolute": Feature(_absolute, scale=2),
    "own absolute": Feature(_own_absolute, scale=2),
    "squares": Feature(_squares),
    "losses": Feature(_losses),
    "squared sums": Feature(_squared_sums),
    "trends": Feature(_trends, scale=0.5),
    "drawdown": Feature(_drawdown),
    "betas": Feature(_betas),
    "lagged beta": Feature(_lagged_beta, scale=2),
    "seasons": Feature(_seasons),
    "age": Feature(_age, scale=0.5),
}
