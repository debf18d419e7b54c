"""Name the cells that a finding is about, and settle it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import first_few
from backtest.core.time.months import day_name, days_of, month_name, months_of
from backtest.core.time.spans import Frequency
from backtest.data.options import ImportOptions
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows

_MOST_CELLS = 12


def name_cells(rows: Rows, at: Ints, column: str, when: Callable[[int], str], most: int = _MOST_CELLS) -> str:
    """Some of these rows' cells, with one of each asset before a second of any."""
    firsts = at[np.unique(rows.asset[at], return_index=True)[1]]
    shown = sorted(list(dict.fromkeys([*firsts[:most], *at[:most]]))[:most])
    cells = (f"{rows.names[rows.asset[i]]} {when(rows.time[i])} ({rows[column][i]:.6g})" for i in shown)
    return first_few(cells, len(at), most)


@dataclass
class Audit:
    """What every check of one source needs. Monthly rows are timed in months, and others in days."""

    source: str
    frequency: Frequency
    options: ImportOptions
    record: Record
    is_attached: bool = False

    def flag(self, name: str) -> str:
        """The option by that name for this source: daily files that are attached have their own."""
        return f"--daily-{name}" if self.is_attached else f"--{name}"

    def when(self, time: int) -> str:
        return month_name(time) if self.frequency == "monthly" else day_name(time)

    def times_of(self, dates: Any) -> Ints:
        """Timestamps, as this source's rows are timed."""
        return months_of(dates) if self.frequency == "monthly" else days_of(dates)

    def cells(self, rows: Rows, at: Ints, column: str = "ret") -> str:
        return name_cells(rows, at, column, self.when)

    def reject(self, what: str, cells: str, otherwise: str = "") -> None:
        """Account for values that the caller now drops: a fault, unless the user asked for that."""
        if self.options.drop_invalid:
            self.record.caveat(f"Read as missing: {what}: {cells}.")
        else:
            self.record.fault(
                f"{self.source} has {what}: {cells}. "
                f"Correct them, or pass --drop-invalid to read them as missing{otherwise}."
            )
