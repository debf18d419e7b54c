"""What a finished run counts for each track, and says about it."""

from typing import Any

import numpy as np

from backtest.core.errors import first_few
from backtest.engine.job import Job
from backtest.engine.market.exclusions import NAMES_SHOWN
from backtest.engine.prepare.mandate import excess_note
from backtest.engine.record.tracks import Track


def counts_of(track: Track) -> dict[str, Any]:
    """Its row of `counts` in run.json."""
    decisions = track.decisions
    repairs = [one.repair for one in decisions if one.repair]
    sizes = [len(one.assets) for one in track.holdings if one.stop.trades]
    excesses = [one.excess_turnover for one in decisions if one.excess_turnover > 0]
    stakes = track.account.stakes
    return {
        "strategy": track.label,
        "top": track.top,
        "windows": len(sizes),
        "fewest_assets": min(sizes),
        "most_assets": max(sizes),
        "repairs": len(repairs),
        "mean_repair": float(np.mean(repairs)) if repairs else 0.0,
        "indefinite": sum(bool(one.was_indefinite) for one in decisions),
        "over_turnover": len(excesses),
        "excess_turnover": float(sum(excesses)),
        "stale_assets": int(sum(one.hidden for one in decisions)),
        "merged_assets": int(sum(one.merged for one in decisions)),
        "missing_closed_later": len(stakes.moved_again),
        "missing_earned_zero": len(stakes.never_moved),
    }


def notes_on(job: Job, tracks: list[Track]) -> list[str]:
    """On repairs, on trades over the cap on turnover, and on positions that could not be sold."""
    notes = [note for track in tracks for note in _repairs(track)]
    notes += [note for track in tracks for note in excess_note(_named(track), track.decisions)]
    return notes + _stakes(job, tracks)


def _named(track: Track) -> str:
    return f"{track.label} at J = {track.top}" if track.top else track.label


def _repairs(track: Track) -> list[str]:
    """An indefinite matrix has no minimum-variance portfolio. One that is merely near it does, and is only shrunk."""
    repairs = [one.repair for one in track.decisions if one.repair]
    if not repairs:
        return []
    indefinite = sum(bool(one.was_indefinite) for one in track.decisions)
    cause = "The published formula was positive definite in all of them."
    if indefinite:
        cause = f"The published formula was indefinite in {indefinite:,} of them."
    windows = f"{len(repairs):,} of {len(track.decisions):,} windows"
    return [f"Shrunk {_named(track)} in {windows}, by {np.mean(repairs):.0%} on average. {cause}"]


def _stakes(job: Job, tracks: list[Track]) -> list[str]:
    moved = sorted({asset for track in tracks for asset in track.account.stakes.moved_again})
    still = sorted({asset for track in tracks for asset in track.account.stakes.never_moved})
    notes = []
    if moved:
        notes.append(
            f"Could not be sold while halted: {first_few(job.market.names[moved], len(moved), NAMES_SHOWN)}. "
            "Each stake left at its last price, and all that it earned until it could be sold was booked."
        )
    if still:
        notes.append(
            f"Stopped trading while held, with no later return: "
            f"{first_few(job.market.names[still], len(still), NAMES_SHOWN)}. Each left at its last price. "
            "If any failed, import its delisting return, or the results are too good."
        )
    return notes
