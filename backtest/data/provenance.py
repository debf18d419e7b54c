"""Where data came from, and what import did to it."""

import logging
from dataclasses import dataclass, field

log = logging.getLogger("backtest")

SURVIVORSHIP_BIASED = "Survivorship-biased"


@dataclass
class Provenance:
    """Where a panel came from. Caveats follow the data into every result."""

    sources: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


class Record(Provenance):
    """Provenance that also tells the user as it goes."""

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            log.info(text)

    def caveat(self, text: str) -> None:
        if text not in self.caveats:
            self.caveats.append(text)
            log.info(f"Caveat: {text}")
