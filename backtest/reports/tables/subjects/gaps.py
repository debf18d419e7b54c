"""Why a strategy wins, as a table and in words."""

import math
from collections.abc import Iterable

from backtest.reports.comparison.lineup import Lineup
from backtest.reports.comparison.measures.gaps import MOVES_AN_ASSET, Cause, Gap, lead
from backtest.reports.comparison.names import listed
from backtest.reports.tables.cells import Cell, Number, Row, Table, digits_for, digits_to_tell_apart

_NOTE = (
    "The winner has the lowest SD, and its rival the next. Share: of their gap in variance. It is over 100% where the "
    "rest of the period favours the rival. SD without it: less this row and those above it of its kind. "
    "Lead: how far the winner's SD is then below the rival's. A date is left out for both. An asset's "
    f"{MOVES_AN_ASSET} largest moves are set to zero for both. "
    "The rows are picked because they favour the winner, so the lead without them shows "
    "how much rests on them, and is no better estimate."
)
_NO_MOVES = "No asset is named where a run did not save its assets' moves. Run it again to name them."


def gap_table(name: str, title: str, lineup: Lineup, gaps: dict[str, list[Gap]]) -> Table:
    """`gaps` are under a heading that gives their size, and any period."""
    header = ["Cause", "Share, %", "Largest move", "Winner", "Rival", "Lead, %"]
    table = Table(name, title, header, notes=[_NOTE], groups=[("", 3), ("SD without it", 3)])
    for heading, own in gaps.items():
        for gap in own:
            table.rows.append(f"{heading}: {lineup.name(gap.winner)} against {lineup.name(gap.rival)}")
            table.rows += _rows(gap, lineup.options.digits or digits_to_tell_apart([gap.sds], digits_for(gap.sds)))
    if not all(gap.has_moves for own in gaps.values() for gap in own):
        table.notes.append(_NO_MOVES)
    return table


def _rows(gap: Gap, digits: int) -> list[Row]:
    def row(title: str, share: float, move: str, sds: tuple[float, float]) -> Row:
        return [title, _share_cell(share), move, *(Number(sd, digits) for sd in sds), Number(100 * lead(sds), 2)]

    rows = [row("Nothing left out", math.nan, "", gap.sds)]
    rows += [row(one.name, one.share, _move(one, one.asset), one.sds_without) for one in gap.dates]
    rows += [row(f"Asset {one.name}", one.share, _move(one, one.date), one.sds_without) for one in gap.assets]
    return rows


def _share_cell(share: float) -> Cell:
    """A share grows without bound as the gap shrinks, so past the whole its size says nothing."""
    return "over 100" if share > 1 else Number(100 * share, 0)


def _move(cause: Cause, subject: str) -> str:
    return f"{subject}, {cause.asset_return:+.0%}" if subject else ""


def gap_in_words(lineup: Lineup, gap: Gap) -> str:
    """Two or three sentences for a finding."""
    rival = lineup.entrants[gap.rival].name
    winner = lineup.entrants[gap.winner].name
    sentences = [f"{winner} leads {rival}, its nearest rival, by {_percent(lead(gap.sds))}."]
    if gap.dates_for_most == len(gap.dates):
        them = "it" if len(gap.dates) == 1 else "them"
        sentences.append(
            f"Most of their gap in variance comes from {_names(gap.dates)}: "
            f"without {them}, {_outcome(gap.dates, rival)}."
        )
    else:
        share = sum(one.share for one in gap.dates)
        sentences.append(
            f"It takes {gap.dates_for_most:,} dates to make up half of their gap in variance. "
            f"The largest {len(gap.dates)} make up {_part_of_gap(share)}: without them, {_outcome(gap.dates, rival)}."
        )
    if gap.assets:
        share = sum(one.share for one in gap.assets)
        moves = f"The largest moves of {_names(gap.assets)}"
        sentences.append(f"{moves} make up {_part_of_gap(share)}: without them alone, {_outcome(gap.assets, rival)}.")
    return " ".join(sentences)


def _part_of_gap(share: float) -> str:
    return "all of that gap" if share >= 1 else f"{share:.0%} of that gap"


def _names(causes: Iterable[Cause]) -> str:
    return listed([one.name for one in causes])


def _outcome(causes: list[Cause], rival: str) -> str:
    left = lead(causes[-1].sds_without)
    return f"the lead is {_percent(left)}" if left >= 0 else f"{rival} is ahead, by {_percent(-left)}"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 else f"{share:.2%}"
