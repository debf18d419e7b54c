"""Stages one and two: per-asset fits and covariances, for one calendar block of windows."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import BacktestError, EstimationError
from backtest.core.months import month_name
from backtest.engine.market import Market, Screen
from backtest.execution.checkpoint import Piece
from backtest.strategies.covariance import Covariance, Dense
from backtest.strategies.portfolio.rules import minimum_variance
from backtest.strategies.registry import AssetFit
from backtest.strategies.strategy import Strategy

Track = tuple[int, int | None]  # a strategy's index, and a portfolio size
Block = tuple[int, ...]  # months at which portfolios are formed
_Fits = dict[tuple[int, int], tuple[Ints, Floats]]  # by month and window length: rows, fitted values


@dataclass(frozen=True)
class Job:
    market: Market
    strategies: list[Strategy]


@dataclass(frozen=True)
class Task:
    """Tracks that share their per-asset fits, if they have any."""

    block: Block
    tracks: tuple[Track, ...]


@dataclass
class Decision:
    """A portfolio over the month's universe. A cost-aware one still carries what stage three needs."""

    weights: Floats
    variance: float
    repair: float
    stale: int
    merged: int
    pending: tuple[Floats, Screen] | None = None


Outcome = list[Decision] | str  # the text names a failure
_NUMBERS = ("variance", "repair", "stale", "merged")


def calendar_blocks(months: list[int], length: int) -> list[Block]:
    return [tuple(block) for _, block in groupby(months, lambda month: month // length)]


def run_task(job: Job, task: Task) -> list[Outcome]:
    fit = job.strategies[task.tracks[0][0]].fit if job.market.factor_names else None
    try:
        fits = _fit_assets(job.market, fit, task) if fit else None
    except EstimationError as error:
        return [failure(job, track, task.block[0], error) for track in task.tracks]
    return [_run_track(job, track, task.block, fits) for track in task.tracks]


def failure(job: Job, track: Track, month: int, cause: object) -> str:
    index, top = track
    size = top or len(job.market.universe.ranked.get(month, ())) or "all"
    where = f"in {month_name(month)} (J = {size}, window {job.market.settings.window})"
    return f"{job.strategies[index].label} failed {where}: {str(cause).rstrip('.')}."


def _fit_assets(market: Market, fit: AssetFit, task: Task) -> _Fits:
    """One fit of each asset and window, for all portfolio sizes at once."""
    needed: dict[tuple[int, int], Ints] = {}
    for month in task.block:
        for top in sorted({top for _, top in task.tracks}, key=lambda top: top or 0):
            needed[month, market.length(month, top)] = market.universe.held(month, top)  # sizes are nested
    windows = [
        market.window(month, rows, market.excess(rows, length), {"factors"}) for (month, length), rows in needed.items()
    ]
    fitted = fit.fit(windows, market.settings.device)
    return {key: (rows, values) for (key, rows), values in zip(needed.items(), fitted, strict=True)}


def _run_track(job: Job, track: Track, block: Block, fits: _Fits | None) -> Outcome:
    market, (index, top) = job.market, track
    rows = market.universe.rows
    previous = np.zeros(len(rows.names))  # warm starts reset at each block
    decisions = []
    for month in block:
        held = market.universe.held(month, top)
        try:
            decision = _decide(market, job.strategies[index], month, top, held, fits, previous[rows.asset[held]])
        except (BacktestError, np.linalg.LinAlgError) as error:
            return failure(job, track, month, error)
        previous[:] = 0
        previous[rows.asset[held]] = decision.weights
        decisions.append(decision)
    return decisions


def _decide(
    market: Market,
    strategy: Strategy,
    month: int,
    top: int | None,
    rows: Ints,
    fits: _Fits | None,
    warm: Floats,
) -> Decision:
    length = market.length(month, top)
    returns = market.excess(rows, length)
    screen = Screen.everything(len(rows)) if strategy.estimator.ignores_risk else market.screen(rows, returns)
    shown, stale = len(screen.shown), int((screen.group < 0).sum())
    decision = Decision(warm, np.nan, 0.0, stale, merged=len(rows) - stale - shown)
    if shown < len(rows):
        rows, returns = rows[screen.shown], returns[:, screen.shown]
    if shown == 1 and strategy.estimator.gives != "weights":  # there is nothing to choose
        estimate: Covariance | Floats = Dense(returns.var(ddof=1).reshape(1, 1))
    else:
        fitted_rows, fitted = fits[month, length] if fits else (rows, None)
        if fitted is not None:
            fitted = np.asfortranarray(fitted[:, np.searchsorted(fitted_rows, rows)])
        estimate = strategy.estimate(market.window(month, rows, returns, strategy.inputs, fitted))

    rule = market.settings.rule
    if not isinstance(estimate, Covariance):
        return replace(decision, weights=screen.spread(rule.nearest(estimate, screen.copies)))
    weights, decision.variance = minimum_variance(estimate, shown)
    if not rule.allows(weights, screen.copies) and not rule.trade_penalty:
        matrix = estimate.matrix()
        weights = rule.optimise(matrix, screen.copies, screen.gather(warm) if warm.any() else None)
        decision.variance = float(weights @ matrix @ weights)
    decision.weights, decision.repair = screen.spread(weights), estimate.repair
    decision.pending = (estimate.matrix(), screen) if rule.trade_penalty else None
    return decision


def to_piece(decisions: list[Decision]) -> Piece:
    numbers = [[len(one.weights), *(getattr(one, name) for name in _NUMBERS)] for one in decisions]
    return {
        "weights": np.concatenate([one.weights for one in decisions]),
        "numbers": np.array(numbers, float),
    }


def from_piece(piece: Piece) -> list[Decision]:
    weights = np.split(piece["weights"], np.cumsum(piece["numbers"][:-1, 0]).astype(int))
    return [
        Decision(part, variance, repair, int(stale), int(merged))
        for part, (_, variance, repair, stale, merged) in zip(weights, piece["numbers"].tolist(), strict=True)
    ]
