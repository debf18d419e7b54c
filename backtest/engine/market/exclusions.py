"""Who was left out of a run's universe, and the notes that say so."""

from typing import NamedTuple, Self

import numpy as np

from backtest.core.arrays import Ints, Names
from backtest.core.errors import counted, first_few
from backtest.data.store.eligibility import DELISTED, NO_CAP
from backtest.engine.market import eligibility
from backtest.engine.market.eligibility import REASONS, Verdict
from backtest.engine.market.schedule import Stop

NAMES_SHOWN = 4  # in a note, which should fit on a line or two
_REMEDIES = {
    eligibility.ONLY_MONTHLY: "Import the days or weeks that are missing.",
    eligibility.STOPPED: "If the data is only out of date, import the rest with --append.",
    eligibility.TOO_YOUNG: "A shorter --min-history admits them sooner.",
    eligibility.GAPS: "A shorter --min-history admits them sooner.",
    NO_CAP: "Import caps with --caps.",
    eligibility.CASH: "--keep-cash holds them.",
}


class Exclusions(NamedTuple):
    """One entry for each trade and asset left out: the day, the asset's code, and a position in REASONS."""

    days: Ints
    assets: Ints
    reasons: Ints

    @classmethod
    def of(cls, verdicts: dict[Stop, Verdict]) -> Self:
        """Without the assets that --assets does not list, which the user left out."""
        days = np.repeat(
            np.array([stop.day for stop in verdicts], np.int32), [len(one.left_out) for one in verdicts.values()]
        )
        assets = np.concatenate([np.zeros(0, np.int32), *(one.left_out for one in verdicts.values())])
        reasons = np.concatenate([np.zeros(0, np.int8), *(one.reasons for one in verdicts.values())])
        is_kept = reasons != REASONS.index(eligibility.NOT_CHOSEN)
        return cls(days[is_kept], assets[is_kept], reasons[is_kept])

    def notes(self, names: Names, trades: int) -> list[str]:
        """One for each reason, over so many trades."""
        notes = []
        for code in np.flatnonzero(np.bincount(self.reasons)).tolist():
            reason = REASONS[code]
            assets = self.assets[self.reasons == code]
            # The dead stay on the list for a while, so their number at a trade says little.
            has_ended = reason in (eligibility.STOPPED, DELISTED)
            text = f"Left out, since each {reason}: {who(assets, names, 1 if has_ended else trades)}."
            notes.append(f"{text} {_REMEDIES[reason]}" if reason in _REMEDIES else text)
        return notes


def who(assets: Ints, names: Names, trades: int) -> str:
    """Such as '12 assets, about 3 at a time (A; B and 10 more)'. Those that count most often are named.

    `assets` has an asset's code once for each of the trades at which it counts.
    """
    times = np.bincount(assets)
    distinct = np.argsort(-times, kind="stable")[: np.count_nonzero(times)]
    text = counted(len(distinct), "asset")
    at_a_time = round(len(assets) / trades)
    if 0 < at_a_time < len(distinct) and trades > 1:
        text += f", about {at_a_time:,} at a time"
    return f"{text} ({first_few(names[distinct], len(distinct), NAMES_SHOWN)})"
