"""From a history of returns to the model's inputs. Nothing here is trained, and no feature has units."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from backtest.core.time.spans import MONTH, YEAR, Span
from backtest.strategies.learned.designs import HISTORY, CorrelationView, Design

_WORST_RETURN = -0.95  # a total loss has no logarithm
_CLIP = 4.0  # in SDs
_SD_PER_MEAN_ABSOLUTE = 1.35
_CALM = 2.0  # the larger, the less a turbulent period is damped
_HALF_LIVES_KEPT = 6
_PRIOR_PERIODS = 2.0  # the weight of a long-run value in each estimate, which steadies a short history
_LEAST_SHARE = 0.3  # of its long-run volatility, for an asset's reference volatility
_QUARTER, _SEASONS = Span(3, "m"), Span(3, "y")
_WIDEST_PLAIN_PRODUCT, _STRIP = 400, 96
_TINY = 1e-12


class Summary(NamedTuple):
    """J assets' history. In training, each tensor has a leading dimension for the batch.

    Attributes:
        volatility: (J,) reference SD of one period's return.
        features: (J, F).
        spreads: (J, K) each view's SD, as a multiple of the reference.
        recent: (J, T) the last year's returns, completed.
        correlations: (K, J, J), one for each view.
        length: the share of a full history that there is.
    """

    volatility: Tensor
    features: Tensor
    spreads: Tensor
    recent: Tensor
    correlations: Tensor
    length: Tensor

    def of(self, assets: Tensor) -> "Summary":
        pairs = (assets[:, None] * len(self.volatility) + assets).flatten()
        chosen = self.correlations.flatten(1).gather(1, pairs.expand(len(self.correlations), -1))
        by_asset = {name: getattr(self, name)[assets] for name in ("volatility", "features", "spreads", "recent")}
        return self._replace(correlations=chosen.unflatten(1, (len(assets), -1)), **by_asset)


def batched(summaries: Sequence[Summary]) -> Summary:
    return Summary(*map(torch.stack, zip(*summaries, strict=True)))


def decay(length: int, half_lives: Sequence[float], like: Tensor) -> Tensor:
    """(half-lives, length) weights, oldest first. The latest is 1."""
    ages = torch.arange(length - 1, -1, -1, device=like.device)
    # Smaller weights would be subnormal numbers, which are slow.
    return 0.5 ** (ages / like.new_tensor(half_lives)[:, None]).clamp(max=40)


def summarise(returns: Tensor, design: Design, holding: Span = MONTH) -> Summary:
    """`returns` is (T, J), oldest first, with NaN where unknown. Every asset needs one return."""
    seen = returns.isnan().logical_not_().to(returns.dtype)
    full = design.periods(HISTORY)
    rows = slice(max(int(seen.amax(1).argmax()), len(seen) - full), None)
    seen, logs = seen[rows], returns[rows].nan_to_num(0.0).clamp_(min=_WORST_RETURN).log1p_()

    sizes, counts = logs.abs(), seen.sum(0)
    usual = (sizes.sum(0) / counts.clamp(min=1)).clamp(min=_TINY)
    # Dividing by each asset's usual size keeps single precision safe in any units.
    logs, sizes = logs.div_(usual), sizes.div_(usual)
    running = _running_mean(sizes, seen, design.reference).clamp_(min=_LEAST_SHARE).mul_(_SD_PER_MEAN_ABSOLUTE)
    reference = running[-1]
    standard = logs / running[:-1]
    spare = sizes  # a new table of this size takes longer to allocate than to fill
    market, beta = _market(torch.clamp(standard, -_CLIP, _CLIP, out=spare), seen)
    explained = market[:, None] * beta
    own = standard.sub_(explained).mul_(seen)
    completed = explained.add_(own).clamp_(-_CLIP, _CLIP)

    own_squares = torch.clamp(own, -_CLIP, _CLIP, out=spare).square_().sum(0)
    own_variance = (own_squares + _PRIOR_PERIODS) / (counts + _PRIOR_PERIODS)
    turbulence = torch.square(completed, out=spare).mean(1)
    damping = (turbulence + _CALM * turbulence.mean() + _TINY).rsqrt()
    views = [_view(completed, seen, own_variance, damping, view) for view in design.correlations]
    correlations, spreads = (torch.stack(parts) for parts in zip(*views, strict=True))

    scaled, year = logs.div_(reference), design.periods(YEAR)
    features = [
        *_volatility_features(scaled, torch.mul(own, running[:-1], out=spare).div_(reference), seen, design),
        *_trend_features(scaled, design),
        *_market_features(completed, market, design),
        *_season_features(own, seen, design, holding),
        (counts / len(seen) + 1 / full).log() / 2,
    ]
    recent = torch.where(seen[-year:] > 0, scaled[-year:], completed[-year:]) * (reference * usual)
    return Summary(
        volatility=reference * usual,
        features=torch.stack(features, dim=1).clamp(-3, 3),
        spreads=spreads.T.contiguous(),
        recent=recent.T.contiguous(),
        correlations=correlations,
        length=logs.new_tensor(len(logs) / full),
    )


def _running_mean(sizes: Tensor, seen: Tensor, half_life: float) -> Tensor:
    """(T + 1, J) exponential means of the rows before each row, which start from 1."""
    growth = 2 ** (torch.arange(len(sizes), device=sizes.device)[:, None] / half_life)
    start = torch.full_like(sizes[:1], half_life / 4)
    if seen.amin() > 0:  # then every asset has the same total weight
        seen = seen[:, :1]
    weights = torch.cat([start[:, : seen.shape[1]], seen * growth]).cumsum_(0)
    return torch.cat([start, sizes * growth]).cumsum_(0).div_(weights)


def _market(standard: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The mean standardised return, and each asset's slope on it, drawn toward 1."""
    market = standard.sum(1) / seen.sum(1).clamp(min=1)
    prior = _PRIOR_PERIODS * market.square().mean() + _TINY
    return market, (market @ standard + prior) / (market.square() @ seen + prior)


def _sums(rows: Tensor, summed: int) -> Tensor:
    """Overlapping sums that end at the last row. Neighbours say much the same, so some are skipped."""
    if summed == 1:
        return rows
    summed = min(summed, len(rows))
    step = max(1, round(summed / 3))
    return rows[(len(rows) - summed) % step :].unfold(0, summed, step).sum(-1)


def _weighted_sums(rows: Tensor, view: CorrelationView) -> tuple[Tensor, Tensor]:
    """A view's sums, and the weight of each."""
    kept = rows[-round(_HALF_LIVES_KEPT * view.half_life) :]
    sums = _sums(kept, view.summed)
    return sums, decay(len(sums), [view.half_life * len(sums) / len(kept)], rows)[0]


def _view(
    completed: Tensor, seen: Tensor, own_variance: Tensor, damping: Tensor, view: CorrelationView
) -> tuple[Tensor, Tensor]:
    """Correlations and SDs, in which turbulent periods count for less."""
    kept = round(_HALF_LIVES_KEPT * view.half_life)
    damping = damping[-kept:]
    sums, weights = _weighted_sums(completed[-kept:] * damping[:, None], view)
    moments = _gram(sums.mul_(weights.sqrt()[:, None]))
    # Where a return is missing, only its market part was filled in. Its own part goes on the diagonal.
    by_period = decay(len(damping), [view.half_life], damping)[0] * damping.square()
    total = by_period.sum() / decay(len(damping), [view.half_life], damping).sum() * weights.sum()
    total = total * min(view.summed, len(damping))
    missing = (1 - by_period @ seen[-kept:] / by_period.sum()).clamp(min=0)
    moments.diagonal().add_(total * own_variance * (missing + 1e-3))
    scale = moments.diagonal().sqrt()
    return moments.div_(scale).div_(scale[:, None]), scale / total.sqrt()


def _gram(rows: Tensor) -> Tensor:
    """rows' rows. torch has no symmetric product, so a wide one is made in strips that stop at the diagonal."""
    assets = rows.shape[1]
    if assets <= _WIDEST_PLAIN_PRODUCT:
        return rows.T @ rows
    product = rows.new_empty(assets, assets)
    for start in range(0, assets, _STRIP):
        end = start + _STRIP
        strip = rows[:, start:end].T @ rows[:, :end]
        product[start:end, :end], product[:start, start:end] = strip, strip[:, :start].T
    return product


def _means(values: Tensor, seen: Tensor, counts: Tensor, half_lives: Sequence[float]) -> Tensor:
    """(half-lives, J) exponential means of the known values, drawn slightly toward each asset's plain mean."""
    weights, prior = decay(len(values), half_lives, values), _PRIOR_PERIODS / 4
    return (weights @ values + prior * values.sum(0) / counts) / (weights @ seen + prior)


def _log(ratio: Tensor) -> Tensor:
    return (ratio + 0.01).log()


def _volatility_features(scaled: Tensor, own: Tensor, seen: Tensor, design: Design) -> list[Tensor]:
    """Log volatilities: absolute, squared, of the asset's own part, of losses, and of sums."""
    half_lives, counts, work = design.half_lives, seen.sum(0).clamp(min=1), scaled.abs()
    features = [
        *2 * _log(_means(work, seen, counts, half_lives)),
        *2 * _log(_means(own.abs_(), seen, counts, half_lives)),
        *_log(_means(work.square_(), seen, counts, half_lives[1:])),
        *_log(_means(torch.clamp(scaled, max=0, out=work).square_(), seen, counts, half_lives[1::2])),
    ]
    for view in design.summed:
        (sums, weights), (known, _) = _weighted_sums(scaled, view), _weighted_sums(seen, view)
        features.append(_log((weights @ sums.square() + 1) / (weights @ known + 1)))
    return features


def _trend_features(scaled: Tensor, design: Design) -> list[Tensor]:
    """Past returns, and the fall from the year's peak, in SDs."""
    year = design.periods(YEAR)
    path = scaled[-year:].cumsum(0)
    drawdown = (path.amax(0) - path[-1]) / year**0.5
    return [*(scaled[-length:].sum(0) / (2 * length**0.5) for length in design.trends), drawdown]


def _market_features(completed: Tensor, market: Tensor, design: Design) -> list[Tensor]:
    """Slopes on the market: of late, when it falls, when it moves most, and on its previous return."""
    quick, slow = decay(len(market), [design.reference / 5, design.reference * 6], market)
    previous = torch.cat([market.new_zeros(1), market[:-1]])
    against = torch.stack([quick * market, slow * market.clamp(max=0), slow * market**3])
    slopes = against @ completed / ((against @ market)[:, None] + _TINY)
    return [*slopes, 2 * (slow * previous) @ completed / (slow @ previous.square() + _TINY)]


def _season_features(own: Tensor, seen: Tensor, design: Design, holding: Span) -> list[Tensor]:
    """The asset's own risk over the holding period in past quarters and years, when it tends to report earnings."""
    span = design.periods(_SEASONS)
    squares, seen = own[-span:].square().clamp(max=(2 * _CLIP) ** 2), seen[-span:]
    offsets = torch.arange(-len(squares), 0, device=own.device)
    usual = squares.sum(0) / seen.sum(0).clamp(min=1) + _TINY
    features = []
    for cycle in (_QUARTER, YEAR):
        due = (offsets % design.periods(cycle) < max(design.periods(holding), design.periods(MONTH))).to(own.dtype)
        features.append(_log((due @ squares / usual + _PRIOR_PERIODS) / (due @ seen + _PRIOR_PERIODS)))
    return features
