"""Who was left out of a run's universe, and the notes that say so."""

from typing import NamedTuple, Self

import numpy as np

from backtest.core.arrays import Ints, Names
from backtest.core.errors import first_few
from backtest.engine.market import eligibility
from backtest.engine.market.eligibility import REASONS, Verdict
from backtest.engine.market.schedule import Stop

_NAMES_SHOWN = 4
_REMEDIES = {
    eligibility.ONLY_MONTHLY: "Import the days or weeks that are missing.",
    eligibility.STOPPED: "If the data is only out of date, import the rest with --append.",
    eligibility.TOO_YOUNG: "A shorter --min-history admits them sooner.",
    eligibility.GAPS: "A shorter --min-history admits them sooner.",
    eligibility.NO_CAP: "Import caps with --caps.",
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
            remedy = f" {_REMEDIES[reason]}" if reason in _REMEDIES else ""
            notes.append(
                f"Left out, since each {reason}: {who(self.assets[self.reasons == code], names, trades)}.{remedy}"
            )
        return notes


def who(assets: Ints, names: Names, trades: int) -> str:
    """Such as '12 assets, 3.5 at a typical trade (A; B and 10 more)', from an asset's code for each time it counts.

    Those that count most often are named.
    """
    times = np.bincount(assets)
    distinct = np.argsort(-times, kind="stable")[: np.count_nonzero(times)]
    count = f"{len(distinct):,} asset{'' if len(distinct) == 1 else 's'}"
    how_often = f", {len(assets) / trades:,.2g} a trade on average" if trades > 1 else ""
    if trades > 1 and len(assets) >= 10 * trades:
        how_often = f", {len(assets) / trades:,.0f} a trade on average"
    return f"{count}{how_often} ({first_few(names[distinct], len(distinct), _NAMES_SHOWN)})"
