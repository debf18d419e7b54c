"""What one asset's history says of it. No feature has units.

Each function gives (n, J): n features of J assets. A design names those that it reads, from `FEATURES`.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.core.time.spans import MONTH, YEAR, Span
from backtest.strategies.learned.bars import OVERNIGHT, WICK, Days
from backtest.strategies.learned.designs import HISTORY, ModelDesign
from backtest.strategies.learned.standardised import CLIP, PRIOR_PERIODS, Standardised
from backtest.strategies.learned.tensors import TINY, age_weights
from backtest.strategies.learned.views import weighted_sums

LARGEST_FEATURE = 3.0  # an odd asset must not take the linear readout far from what it was trained on
_LEAST_RATIO = 0.01  # added before a logarithm, since a price may stand still
_MEAN_PRIOR = PRIOR_PERIODS / 4  # in periods; more would swamp the shortest half-life
_QUICK_BETA = 5  # times as quick as the reference volatility
_SLOW_BETA = 6  # times as slow
_QUARTER = Span(3, "m")
_SEASONS = Span(3, "y")  # firms move their reporting dates, so older ones mislead
_LARGEST_REPORT = 2 * CLIP  # in SDs; here the jumps are what is sought
_BAR_HALF_LIVES = (2, 5, 20, 60, 250)  # days; a bar is exact enough for a shorter one than a return is
_QUICK_AND_SLOW = (10, 120)  # days, for what is noisier
# Rough means for a stock, in reference volatilities, so that an asset without bars counts as a typical one.
_TYPICAL = {"volatility": 0.9, "own volatility": 0.7, "range": 1.3, "own overnight": 0.3, "own wick": 0.6}


class Evidence(NamedTuple):
    """What features are made from. `holding` is the time that the forecast is for."""

    history: Standardised
    days: Days
    design: ModelDesign
    holding: Span


def features_of(evidence: Evidence, names: Sequence[str]) -> Tensor:
    """(J, F) the features under those names, in their order."""
    groups = [evidence.history.seen[:0]]
    for name in names:
        feature = FEATURES[name]
        groups.append(feature.scale * feature.compute(evidence))
    return torch.cat(groups).T.contiguous().clamp_(-LARGEST_FEATURE, LARGEST_FEATURE)


def _log(ratio: Tensor) -> Tensor:
    return (ratio + _LEAST_RATIO).log()


def _log_means(values: Tensor, history: Standardised, half_lives: Sequence[float]) -> Tensor:
    """Of exponential means of the known (T, J) values, drawn slightly toward each asset's plain mean."""
    weights = age_weights(len(values), half_lives, values)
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
        sums, weights = weighted_sums(evidence.history.scaled, view, evidence.design)
        known, _ = weighted_sums(evidence.history.seen, view, evidence.design)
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
    return age_weights(len(market), [reference / _QUICK_BETA, reference * _SLOW_BETA], market)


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
    span = evidence.design.periods(_SEASONS)
    return _due_over_usual(evidence.history.own[-span:], evidence.history.seen[-span:], evidence)


def _due_over_usual(own: Tensor, seen: Tensor, evidence: Evidence) -> Tensor:
    """(2, J) log mean squares of the (T, J) `own` at this time of the quarter and of the year, over their usual."""
    design = evidence.design
    squares = own.square().clamp(max=_LARGEST_REPORT**2)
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


def _lull(evidence: Evidence) -> Tensor:
    """How far the reference volatility is below the mean of its own past, to which it tends to return."""
    return evidence.history.references.mean(0, keepdim=True).log()


def _heat(evidence: Evidence) -> Tensor:
    """How far the last moves are above the last years'."""
    history = evidence.history
    reference = evidence.design.reference
    quick, slow = _log_means(history.scaled.abs(), history, [reference / _QUICK_BETA, reference * _SLOW_BETA])
    return (quick - slow)[None]


def _month(evidence: Evidence) -> Tensor:
    """The last month's return, in its SDs. Risk rises after a fall."""
    month = evidence.design.periods(MONTH)
    return evidence.history.scaled[-month:].sum(0, keepdim=True) / month**0.5


# The features of bars are all 0 for an asset that has none, and fade to 0 as its last bar recedes.


def _log_means_of_bars(values: Tensor, days: Days, half_lives: Sequence[float], typical: float) -> Tensor:
    """`values` is (D, J), and 0 without a bar."""
    weights = age_weights(len(values), half_lives, values)
    return ((weights @ values / typical + _MEAN_PRIOR) / (weights @ days.has_bar + _MEAN_PRIOR)).log()


def _bar_volatility(evidence: Evidence) -> Tensor:
    return _log_means_of_bars(evidence.days.volatilities, evidence.days, _BAR_HALF_LIVES, _TYPICAL["volatility"])


def _last_bars(evidence: Evidence) -> Tensor:
    return _log_means_of_bars(evidence.days.volatilities, evidence.days, _BAR_HALF_LIVES[:1], _TYPICAL["volatility"])


def _own_bar_volatility(evidence: Evidence) -> Tensor:
    overnight, intraday, wick = evidence.days.own.square()
    references = evidence.history.references[-len(overnight) :]
    sizes = (overnight + (intraday + wick) / 2).sqrt_().mul_(references)
    return _log_means_of_bars(sizes, evidence.days, _BAR_HALF_LIVES, _TYPICAL["own volatility"])


def _range(evidence: Evidence) -> Tensor:
    return _log_means_of_bars(evidence.days.ranges, evidence.days, (1, *_QUICK_AND_SLOW), _TYPICAL["range"])


def _own_overnight(evidence: Evidence) -> Tensor:
    return _log_means_of_bars(
        evidence.days.own[OVERNIGHT].abs(), evidence.days, _QUICK_AND_SLOW, _TYPICAL["own overnight"]
    )


def _own_wick(evidence: Evidence) -> Tensor:
    return _log_means_of_bars(evidence.days.own[WICK].abs(), evidence.days, _QUICK_AND_SLOW, _TYPICAL["own wick"])


def _bar_betas(evidence: Evidence) -> Tensor:
    """How far each part's slope on the market's is above the slope of returns, of late and over a year."""
    days = evidence.days
    weights = age_weights(len(days.has_bar), _QUICK_AND_SLOW, days.has_bar)
    against = weights * days.markets[:, None]
    squares = (against * days.markets[:, None]) @ days.has_bar
    return (against @ days.own / (squares + _MEAN_PRIOR)).flatten(0, 1)


def _overnight_seasons(evidence: Evidence) -> Tensor:
    """Most firms report while the market is closed."""
    days = evidence.days
    return _due_over_usual(days.own[OVERNIGHT], days.has_bar, evidence) - math.log(1 + _LEAST_RATIO)


def _cover(evidence: Evidence) -> Tensor:
    """The share of the asset's recent returns that have a bar."""
    has_bar = evidence.days.has_bar
    weights = age_weights(len(evidence.history.seen), [evidence.design.reference], has_bar)
    return weights[:, -len(has_bar) :] @ has_bar / (weights @ evidence.history.seen + TINY)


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
    "lull": Feature(_lull, scale=2),
    "heat": Feature(_heat, scale=2),
    "month": Feature(_month, scale=0.5),
    "bar volatility": Feature(_bar_volatility, scale=3),
    "last bars": Feature(_last_bars, scale=2),
    "own bar volatility": Feature(_own_bar_volatility, scale=3),
    "range": Feature(_range, scale=2),
    "own overnight": Feature(_own_overnight),
    "own wick": Feature(_own_wick, scale=2),
    "bar betas": Feature(_bar_betas),
    "overnight seasons": Feature(_overnight_seasons),
    "cover": Feature(_cover),
}
