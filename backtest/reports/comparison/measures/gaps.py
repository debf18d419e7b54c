"""Why a strategy wins: the dates and assets behind its lead in variance over its nearest rival."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats, Ints
from backtest.core.time.calendar import period_name
from backtest.engine.record.metrics import annual_sd
from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.periods import Period
from backtest.reports.statistics.multiple import are_same

_MAJORITY = 0.5  # of the gap: causes are named until they make up more than this
_MOST_NAMED = 5  # dates, and assets
MOVES_AN_ASSET = 5  # taking all of them out would only show how the two weigh it
_LEAST_RETURNS = 12  # so that an SD is left to measure without the named dates
_WORTH_NAMING = 0.01  # of the gap


class Cause(NamedTuple):
    """A date or an asset.

    Attributes:
        share: of the gap in variance. It exceeds 1 where the rest of the period favours the rival.
        sds_without: the winner's and the rival's annual SD without this cause and the larger ones of its kind.
        date, asset, asset_return: the one move that mattered most. They are empty where the run saved none.
    """

    name: str
    share: float
    sds_without: tuple[float, float]
    date: str = ""
    asset: str = ""
    asset_return: float = np.nan


@dataclass(frozen=True)
class Gap:
    """Between the strategy with the lowest SD and the peer with the next.

    Attributes:
        sds: the winner's and the rival's annual SD.
        dates, assets: the largest causes first.
        dates_for_most: how many dates it takes to make up more than half of the gap.
        has_moves: whether the run saved its assets' largest moves. Older runs did not.
    """

    winner: str
    rival: str
    sds: tuple[float, float]
    dates: list[Cause]
    dates_for_most: int
    assets: list[Cause]
    has_moves: bool


def lead(sds: tuple[float, float]) -> float:
    """How far the winner's SD is below the rival's, as a share of the rival's."""
    winner, rival = sds
    return 1 - winner / rival if rival else np.nan


def gaps_of(lineup: Lineup, top: int | None, period: Period, basis: str) -> list[Gap]:
    """One for each group of peers that has two distinct strategies."""
    gaps = (gap_among(lineup, peers, top, period, basis) for peers in lineup.peers(lineup.by_size[top]))
    return [gap for gap in gaps if gap]


def gap_among(lineup: Lineup, peers: list[str], top: int | None, period: Period, basis: str) -> Gap | None:
    """None where the period is too short, or no peer is riskier than the winner."""
    if period.inside.sum() < _LEAST_RETURNS:
        return None
    returns = {label: lineup.by_size[top][label][basis][period.inside] for label in peers}
    winner, *others = sorted(peers, key=lambda label: returns[label].var())
    rivals = [label for label in others if not are_same(returns[winner], returns[label])]
    if not rivals or not returns[rivals[0]].var() > returns[winner].var():
        return None
    pair = np.column_stack([returns[winner], returns[rivals[0]]])
    return _explained(lineup, top, period, winner, rivals[0], pair)


def _explained(lineup: Lineup, top: int | None, period: Period, winner: str, rival: str, pair: Floats) -> Gap:
    """`pair` (T, 2) has the winner's and the rival's returns in the period."""
    deviations = pair - pair.mean(axis=0)
    by_date = _advantage(deviations)
    total = by_date.sum()
    moves = _moves(lineup, top, period, winner, rival)
    rows = moves["row"].to_numpy(int)
    without_move = deviations[rows] - moves[["winner", "rival"]].to_numpy(float)
    moves["share"] = (by_date[rows] - _advantage(without_move)) / total

    shares = by_date / total
    order = np.argsort(-by_date, kind="stable")
    dates_for_most = _count_for_most(shares[order])
    dates = []
    for count, row in enumerate(order[: min(dates_for_most, _MOST_NAMED)], 1):
        rest = np.delete(pair, order[:count], axis=0)
        cause = Cause(_date_name(lineup, period, row), shares[row], _sds(rest, lineup.per_year))
        dates.append(_with_largest_move(cause, moves[rows == row]))
    assets = _asset_causes(pair, moves, lineup.per_year)
    return Gap(winner, rival, _sds(pair, lineup.per_year), dates, dates_for_most, assets, has_moves=not moves.empty)


def _asset_causes(pair: Floats, moves: pd.DataFrame, per_year: float) -> list[Cause]:
    """The assets whose largest moves make up most of the gap, from `_moves` with the `share` of each."""
    size_rank = moves["asset_return"].abs().groupby(moves["asset"]).rank(method="first", ascending=False)
    largest = moves[size_rank <= MOVES_AN_ASSET]
    shares = largest.groupby("asset")["share"].sum().sort_values(ascending=False, kind="stable")
    shares = shares[shares >= _WORTH_NAMING]
    count = min(_count_for_most(shares.to_numpy()), _MOST_NAMED)
    rest = pair.copy()
    causes = []
    for asset, share in shares.head(count).items():
        own = largest[largest["asset"] == asset]
        np.subtract.at(rest, own["row"].to_numpy(int), own[["winner", "rival"]].to_numpy(float))
        causes.append(_with_largest_move(Cause(str(asset), share, _sds(rest, per_year)), own))
    return causes


def _sds(pair: Floats, per_year: float) -> tuple[float, float]:
    return annual_sd(pair[:, 0], per_year), annual_sd(pair[:, 1], per_year)


def _date_name(lineup: Lineup, period: Period, row: int) -> str:
    return period_name(lineup.days[period.inside][row], lineup.frequency)


def _advantage(deviations: Floats) -> Floats:
    """The rival's squared deviation less the winner's, from (T, 2)."""
    return deviations[:, 1] ** 2 - deviations[:, 0] ** 2


def _count_for_most(shares: Floats) -> int:
    """How many of the shares, largest first, make up most of the gap. All of them, where they never do."""
    is_enough = np.cumsum(shares) > _MAJORITY
    return int(is_enough.argmax()) + 1 if is_enough.any() else len(shares)


def _with_largest_move(cause: Cause, moves: pd.DataFrame) -> Cause:
    if moves.empty or moves["share"].max() < _WORTH_NAMING:
        return cause
    move = moves.iloc[int(moves["share"].argmax())]
    return cause._replace(date=f"{move['date']:%Y-%m-%d}", asset=str(move["asset"]), asset_return=move["asset_return"])


def _moves(lineup: Lineup, top: int | None, period: Period, winner: str, rival: str) -> pd.DataFrame:
    """The assets' large moves: date, asset, asset_return, `row` in the period, and what each added to either return."""
    keys = ["date", "asset", "row"]
    saved = [lineup.details.movers.get((top, label)) for label in (winner, rival)]
    if saved[0] is None or saved[1] is None:
        return pd.DataFrame(columns=[*keys, "asset_return", "winner", "rival"], dtype=float)
    winners, rivals = (table[period.inside[table["row"].to_numpy()]] for table in (saved[0], saved[1]))
    # A move that only one of them saved is left out, since what it did to the other is unknown.
    both = winners[[*keys, "asset_return"]].assign(winner=winners["contribution"])
    both = both.merge(rivals[keys].assign(rival=rivals["contribution"]), on=keys)
    rows_in_period: Ints = np.cumsum(period.inside) - 1
    return both.assign(row=rows_in_period[both["row"].to_numpy(int)])


def gap_columns(gap: Gap) -> dict[str, str | float]:
    """For the winner's row of a comparison."""
    found: dict[str, str | float] = {"rival": gap.rival, "lead": lead(gap.sds)}
    for kind, causes in (("dates", gap.dates), ("assets", gap.assets)):
        found[f"lead_{kind}"] = "; ".join(cause.name for cause in causes)
        found[f"lead_without_{kind}"] = lead(causes[-1].sds_without) if causes else np.nan
    return found
