"""Stored and new values merged. What a store lacks is added, and what it holds stays bit for bit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name, month_name
from backtest.core.time.spans import Frequency
from backtest.data.fields import BAR_FIELDS, FIELDS
from backtest.data.store.attributes import ALWAYS, Attributes
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, blank_column, on_names

_ROUNDING = 1e-6  # of single precision, and of prices that were adjusted again


@dataclass
class Merger:
    """Names each stored value that an update restates, and replaces it only if asked to `restate`."""

    restate: bool
    record: Record

    def rows(self, old: Rows, new: Rows, frequency: Frequency, completes: Flags | None = None) -> Rows:
        """Every row of both. `completes` marks new rows that finish a stored one, and so restate nothing."""
        old, new = on_names(old, new)
        rows, old_at, new_at = union(old, new)
        shared, in_old, in_new = np.intersect1d(old_at, new_at, assume_unique=True, return_indices=True)
        wins = np.zeros(len(shared), bool) if completes is None else completes[in_new]
        if "ret" in new.columns:
            wins |= np.isnan(old["ret"][in_old]) & ~np.isnan(new["ret"][in_new])
        for name in [name for name in new.columns if name in old.columns]:
            before = old[name][in_old]
            after = new[name][in_new]
            differs = _differs(before, after)
            if name != "spans_gap" and name not in BAR_FIELDS:  # they go with the return
                at = _largest_first(np.flatnonzero(differs & ~wins), before, after)
                cells = (_change(_cell(rows, shared[one], frequency), before[one], after[one]) for one in at)
                noun = f"{frequency} {FIELDS[name].plural}" if name in FIELDS else f"values of {name}"
                self._name(noun, cells, len(at))
            is_taken = differs & (wins | self.restate)
            rows[name][shared[is_taken]] = after[is_taken]
        return rows

    def factors(self, old: pd.DataFrame, new: pd.DataFrame, frequency: Frequency) -> pd.DataFrame:
        """Every date and factor of both."""
        if old.empty or new.empty:
            return new if old.empty else old
        before, after = old.align(new)
        differs = _differs(before.to_numpy(), after.to_numpy())
        dates = before.index.strftime("%Y-%m" if frequency == "monthly" else "%Y-%m-%d")
        cells = (
            _change(f"{before.columns[column]} {dates[row]}", before.iat[row, column], after.iat[row, column])
            for row, column in np.argwhere(differs)
        )
        self._name(f"{frequency} factor returns", cells, int(differs.sum()))
        whole = before.mask(before.isna() | (differs & self.restate), after)
        return whole[list(dict.fromkeys([*old.columns, *new.columns]))].rename_axis("date")

    def attributes(self, old: Attributes, new: Attributes) -> Attributes:
        tables = old.tables | new.tables
        for name in [name for name in new.names if name in old.names]:
            if old.is_text(name) != new.is_text(name):
                raise DataError(f"The attribute {name} is text in one place and numbers in another. Rename one.")
            label = f"'{name}'"
            stored = replace(old.tables[name], columns={label: old.tables[name]["value"]})
            update = replace(new.tables[name], columns={label: new.tables[name]["value"]})
            merged = self.rows(stored, update, "daily")
            tables[name] = replace(merged, columns={"value": merged[label]})
        return Attributes(tables)

    def _name(self, noun: str, cells: Iterable[str], count: int) -> None:
        if count:
            outcome = (
                "They replace the stored ones" if self.restate else "The store keeps its own, unless you --restate"
            )
            self.record.note(f"The update restates {noun}: {first_few(cells, count)}. {outcome}.")


def union(old: Rows, new: Rows) -> tuple[Rows, Ints, Ints]:
    """The rows of both, with old values where they are known, and the positions of each one's rows."""
    old_keys = old.keys()
    new_keys = new.keys()
    at = np.searchsorted(old_keys, new_keys)
    is_added = np.searchsorted(old_keys, new_keys, "right") == at
    new_at = at + np.cumsum(is_added) - is_added
    old_at = np.delete(np.arange(len(old) + is_added.sum()), new_at[is_added])
    asset = np.insert(old.asset, at[is_added], new.asset[is_added])
    rows = Rows(old.names, asset, np.insert(old.time, at[is_added], new.time[is_added]))
    for name, like in (new.columns | old.columns).items():
        values = blank_column(name, like.dtype, len(rows))
        rows.columns[name] = values
        if name in new.columns:
            values[new_at] = new[name]
        if name in old.columns:
            is_known = ~pd.isna(old[name])
            values[old_at[is_known]] = old[name][is_known]
    return rows, old_at, new_at


def wait_in(tail: Rows, rows: Rows) -> Rows:
    """The tail with these rows too."""
    if not len(rows):
        return tail
    rows = rows.only(name for name in rows.columns if name in FIELDS)
    return union(*on_names(tail, rows))[0]


def _differs(before: np.ndarray, after: np.ndarray) -> Flags:
    is_same = np.isclose(before, after, _ROUNDING, _ROUNDING) if before.dtype.kind == "f" else before == after
    return ~is_same & ~pd.isna(before) & ~pd.isna(after)


def _largest_first(at: Ints, before: np.ndarray, after: np.ndarray) -> Ints:
    return at[np.argsort(-np.abs(after[at] - before[at]), kind="stable")] if before.dtype.kind == "f" else at


def _cell(rows: Rows, at: int, frequency: Frequency) -> str:
    name = rows.names[rows.asset[at]]
    time = rows.time[at]
    if time == ALWAYS:
        return name
    return f"{name} {month_name(time) if frequency == 'monthly' else day_name(time)}"


def _change(cell: str, before: object, after: object) -> str:
    texts = (f"{value:.6g}" if isinstance(value, float | np.floating) else str(value) for value in (before, after))
    return f"{cell} ({' to '.join(texts)})"
