"""What is known of each asset beside its returns: sectors, signals and costs."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.core.arrays import Ints, Names
from backtest.data.store.rows import Rows, row_keys

ALWAYS = -(2**30)  # the day from which an undated row is known


@dataclass
class AttributeTable:
    """One file's rows. `values` are floats, or objects for text."""

    source: str
    assets: Names
    days: Ints
    values: dict[str, NDArray[Any]]


@dataclass
class Attributes:
    """For each attribute, sorted rows whose `value` holds from their day until the asset's next row."""

    tables: dict[str, Rows] = field(default_factory=dict)
    _keys: dict[str, Ints] = field(default_factory=dict, repr=False, compare=False)

    @property
    def names(self) -> list[str]:
        return list(self.tables)

    def is_text(self, name: str) -> bool:
        return bool(self.tables[name]["value"].dtype == object)

    def known_on(self, day: int, assets: Ints) -> dict[str, NDArray[Any]]:
        """Each attribute of these asset codes, (J,): floats with NaN where unknown, or texts with None."""
        assets = np.asarray(assets)
        moments = row_keys(assets, np.full(len(assets), day))
        known = {}
        for name, rows in self.tables.items():
            if name not in self._keys:
                self._keys[name] = rows.keys()
            latest = np.searchsorted(self._keys[name], moments, "right") - 1
            found = (latest >= 0) & (rows.asset[latest] == assets)
            known[name] = np.full(len(assets), None if self.is_text(name) else np.nan)
            known[name][found] = rows["value"][latest[found]]
        return known
