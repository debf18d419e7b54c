"""Everything that a store holds, in memory."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from backtest.core.digests import digest
from backtest.core.time.spans import Frequency
from backtest.data.fields import Table, saved_in
from backtest.data.store.attributes import Attributes
from backtest.data.store.provenance import Provenance
from backtest.data.store.rows import Rows

Tail = Literal["monthly", "weekly", "daily", "delistings", "exchanges"]


def no_factors() -> pd.DataFrame:
    return pd.DataFrame(index=pd.DatetimeIndex([], name="date", dtype="datetime64[us]"))


@dataclass(kw_only=True)
class Contents:
    """Sorted and audited rows that share one list of names. `fine` rows are at the frequency `finest`, by day.

    `tails` are what an update goes on from: rows at each frequency, and CRSP's waiting delistings and last exchanges.
    They have their own names, and no result reads them.
    """

    monthly: Rows
    fine: Rows | None = None
    finest: Frequency = "monthly"
    factors: pd.DataFrame = field(default_factory=no_factors)
    fine_factors: pd.DataFrame = field(default_factory=no_factors)
    attributes: Attributes = field(default_factory=Attributes)
    tails: dict[Tail, Rows] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=Provenance)

    def rows_at(self, frequency: Frequency) -> Rows | None:
        return self.monthly if frequency == "monthly" else self.fine

    def copy(self) -> "Contents":
        """One whose rows an update may change."""
        fine = None if self.fine is None else self.fine.copy()
        return replace(self, monthly=self.monthly.copy(), fine=fine, tails=dict(self.tails))

    def columns(self, table: Table) -> list[str]:
        """The fields that it has for one of a store's tables."""
        rows = self.monthly if table == "monthly" else self.fine
        return [] if rows is None else list(rows.only(saved_in(table)).columns)

    def digest(self) -> str:
        """The data hash, which changes with any value that a result can read."""
        parts = [list(self.monthly.names), *_table_parts(self.factors), *_row_parts(self.monthly)]
        if self.fine is not None:
            parts += [self.finest, *_row_parts(self.fine)]
        if not self.fine_factors.empty:
            parts += _table_parts(self.fine_factors)
        for name, rows in self.attributes.tables.items():
            parts += [name, *_row_parts(rows)]
        return digest(*parts)


def _table_parts(table: pd.DataFrame) -> list[object]:
    return [list(table.columns), table.index.to_numpy().tobytes(), table.to_numpy(float).tobytes()]


def _row_parts(rows: Rows) -> list[object]:
    arrays = {"asset": rows.asset, "time": rows.time, **dict(sorted(rows.columns.items()))}
    contents = (one.tolist() if one.dtype == object else np.ascontiguousarray(one).data for one in arrays.values())
    return [list(arrays), *contents]
