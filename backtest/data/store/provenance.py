"""Where data came from, and what import found and did."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from backtest.core.errors import DataError

log = logging.getLogger("backtest")

SURVIVORSHIP_BIASED = "Survivorship-biased"


@dataclass
class Provenance:
    """Where a panel came from. Caveats follow the data into every result."""

    sources: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    read_as: dict[str, Any] = field(default_factory=dict)  # the options that matter to an update

    def joined(self, update: "Provenance") -> "Provenance":
        """After an update. The notes are the update's own: earlier ones speak of ends that have since moved."""
        sources = [*self.sources, *(source for source in update.sources if source not in self.sources)]
        caveats = list(dict.fromkeys([*self.caveats, *update.caveats]))
        return Provenance(sources, update.notes, caveats, self.read_as | update.read_as)


@dataclass
class Record:
    """An import's account of itself, told to the user as it goes."""

    provenance: Provenance = field(default_factory=Provenance)
    faults: list[str] = field(default_factory=list)
    is_silent: bool = False

    def note(self, text: str) -> None:
        if text not in self.provenance.notes and not (self.is_silent or self.faults):
            self.provenance.notes.append(text)
            log.info(text)

    def caveat(self, text: str) -> None:
        if text not in self.provenance.caveats:
            self.provenance.caveats.append(text)
            log.info(f"Caveat: {text}")

    def fault(self, text: str) -> None:
        """A reason to refuse the import. The audit goes on, so that the user hears of all of them at once."""
        if text not in self.faults:
            self.faults.append(text)

    @contextmanager
    def refusing_faults(self) -> Iterator[None]:
        try:
            yield
        except DataError:
            if not self.faults:  # otherwise it may only be their consequence
                raise
        if len(self.faults) == 1:
            raise DataError(self.faults[0])
        if self.faults:
            raise DataError("\n- ".join([f"The data has {len(self.faults)} faults:", *self.faults]))
