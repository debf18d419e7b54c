"""Every asset that a run left out, hid or merged: excluded.parquet, and the notes on the screens."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from backtest.core.arrays import Ints
from backtest.core.time.calendar import timestamps
from backtest.engine.job import Job
from backtest.engine.market.eligibility import REASONS
from backtest.engine.market.exclusions import who
from backtest.engine.record.tracks import Track

STALE = "has a stale price"
UNDER_BID = "is under a takeover bid"
COPY = "is a near-copy"
_FAILED_BID = "failed bid"  # such an asset is still held
_NOTES = {
    STALE: "Given no weight by estimators, since each has a stale price: {}.",
    UNDER_BID: "Given no weight by estimators, since a takeover bid has pinned each price: {}.",
    COPY: "Sharing one weight with a near-copy: {}. --max-correlation 1 keeps them apart.",
    _FAILED_BID: "Held, with the calm stretch of a failed takeover bid replaced by ordinary returns: {}.",
}


class Screened:
    """What the screens did to any strategy's window, at any size."""

    def __init__(self, job: Job, tracks: list[Track]) -> None:
        self._job = job
        self._found: dict[str, set[tuple[int, int]]] = defaultdict(set)  # by reason: days and assets
        self._originals: dict[tuple[int, int], int] = {}  # for each near-copy, the first asset of its group
        for track in tracks:
            for formation, decision in zip(job.universe.formations, track.decisions, strict=False):
                if decision.hidden or decision.merged or len(decision.failed_bids):
                    assets = formation.held(track.top)
                    day = formation.stop.day
                    self._add(STALE, day, assets[decision.stale])
                    self._add(UNDER_BID, day, assets[decision.under_bid])
                    self._add(_FAILED_BID, day, assets[decision.failed_bids])
                    self._add(COPY, day, assets[decision.copies[:, 0]])
                    self._originals |= {(day, copy): original for copy, original in assets[decision.copies].tolist()}

    def _add(self, reason: str, day: int, assets: Ints) -> None:
        self._found[reason].update((day, asset) for asset in assets.tolist())

    def notes(self) -> list[str]:
        """One for each screen that did anything."""
        names = self._job.market.names
        trades = len(self._job.universe.formations)
        notes = []
        for reason, text in _NOTES.items():
            if self._found[reason]:
                shown = names.copy()
                if reason == COPY:
                    for (_, copy), original in self._originals.items():
                        shown[copy] = f"{names[copy]} with {names[original]}"
                assets = np.array([asset for _, asset in self._found[reason]])
                notes.append(text.format(who(assets, shown, trades)))
        return notes

    def rows(self) -> list[tuple[int, int, str]]:
        """The day, the asset's code and the reason, for each asset that was hidden or merged."""
        names = self._job.market.names
        hidden = [(day, asset, reason) for reason in (STALE, UNDER_BID) for day, asset in self._found[reason]]
        merged = [(day, copy, f"{COPY} of {names[original]}") for (day, copy), original in self._originals.items()]
        return hidden + merged


def excluded_table(job: Job, screened: Screened) -> pa.Table:
    """date, asset and reason, in order of date and asset."""
    exclusions = job.universe.exclusions
    assert exclusions is not None
    rows = screened.rows()
    of_screens = sorted({reason for _, _, reason in rows})
    codes = {reason: code for code, reason in enumerate([*REASONS, *of_screens])}
    days = np.append(exclusions.days, np.array([day for day, _, _ in rows], np.int32))
    assets = np.append(exclusions.assets, np.array([asset for _, asset, _ in rows], np.int32))
    reasons = np.append(exclusions.reasons, np.array([codes[reason] for _, _, reason in rows], np.int32))
    order = np.lexsort([reasons, assets, days])
    return pa.table(
        {
            "date": timestamps(days[order]),
            "asset": pa.DictionaryArray.from_arrays(assets[order], pa.array(job.market.names, pa.string())),
            "reason": pa.DictionaryArray.from_arrays(reasons[order], pa.array(list(codes), pa.string())),
        }
    )
