"""The long layout that readers produce, stores hold and the engine reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints, Names
from backtest.data.fields import FIELDS

PIECE = 1 << 16  # rows that stay in the cache
LONGEST_GAP = 10  # months, as in CRSP. A price that comes later starts a new history.
MONTHLY_COLUMNS = ("ret", "mcap", "member", "eligible", "delisted", "spans_gap")  # of monthly.parquet and of export
_DEFAULTS = {name: one.default for name, one in FIELDS.items() if one.default is not None}
FLAG_DEFAULTS = {name: _DEFAULTS[name] for name in MONTHLY_COLUMNS if name in _DEFAULTS}  # those that a table may have


@dataclass
class Rows:
    """One row per asset and date.

    Attributes:
        names: (assets,) sorted identifiers.
        asset: (rows,) positions in `names`.
        time: (rows,) months or days, counted from 1970.
        columns: (rows,) for each field. A flag that is absent reads as its default.
    """

    names: Names
    asset: Ints
    time: Ints
    columns: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.asset)

    def __getitem__(self, column: str) -> Any:
        if column not in self.columns and column in _DEFAULTS:
            return np.full(len(self), _DEFAULTS[column])
        return self.columns[column]

    def add_flag(self, name: str) -> None:
        """Give a flag a column of its default, if it has none. What is written to an absent flag is lost."""
        self.columns[name] = self[name]

    def take(self, chosen: Any) -> "Rows":
        columns = {name: values[chosen] for name, values in self.columns.items()}
        return Rows(self.names, self.asset[chosen], self.time[chosen], columns)

    def only(self, names: Iterable[str]) -> "Rows":
        """The same rows with those of these columns that they have. Nothing is copied."""
        columns = {name: self.columns[name] for name in names if name in self.columns}
        return Rows(self.names, self.asset, self.time, columns)

    def without_padding(self) -> "Rows":
        """For tables that people read. A run must not use it: only hindsight tells padding from a halt."""
        if "padding" not in self.columns and "dead" not in self.columns:
            return self
        shown = self.take(~self["padding"])
        if "dead" in shown.columns:
            shown.columns["delisted"] = shown["delisted"] | shown.columns.pop("dead")
        return shown

    def copy(self) -> "Rows":
        return Rows(self.names, self.asset, self.time, {name: values.copy() for name, values in self.columns.items()})

    def keep(self, chosen: Any) -> None:
        """`take` in place, a column at a time, so that a huge table is never held twice."""
        if chosen.dtype == bool and chosen.all():
            return
        self.asset = self.asset[chosen]
        self.time = self.time[chosen]
        for name in self.columns:
            self.columns[name] = self.columns[name][chosen]

    def keys(self) -> Ints:
        """One number for each asset and time, which sorts as the rows do."""
        return row_keys(self.asset, self.time)

    def sort(self) -> None:
        """By asset, then time."""
        rising = self.asset[1:] > self.asset[:-1]
        rising |= (self.asset[1:] == self.asset[:-1]) & (self.time[1:] >= self.time[:-1])
        if not rising.all():
            self.keep(self._order())

    def _order(self) -> Ints:
        """A file that runs date by date needs only its assets sorted, which is far quicker on 16 bits."""
        is_by_date = bool((self.time[1:] >= self.time[:-1]).all())
        if is_by_date and len(self.names) <= np.iinfo("uint16").max:
            return np.argsort(self.asset.astype("uint16"), kind="stable")
        return np.argsort(self.keys(), kind="stable")

    def same_asset(self) -> Flags:
        """Whether each row has the asset of the row before it."""
        return np.concatenate([np.zeros(min(len(self), 1), bool), self.asset[1:] == self.asset[:-1]])

    def ends_asset(self) -> Flags:
        """Whether each row is its asset's last."""
        return np.roll(~self.same_asset(), -1)

    def bounds(self) -> Ints:
        """The rows of asset code i run from bounds[i] to bounds[i + 1]."""
        return self.asset.searchsorted(np.arange(len(self.names) + 1, dtype=self.asset.dtype))

    def lasts(self) -> Ints:
        """The last row of each asset that has one."""
        return np.unique(self.bounds())[1:] - 1

    def consecutive(self) -> Flags:
        """Whether each row continues the one before it: the same asset, one month later."""
        follows = self.same_asset()
        follows[1:] &= np.diff(self.time) == 1
        return follows

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each asset with its rows."""
        starts = np.flatnonzero(~self.same_asset())
        for start, end in zip(starts, [*starts[1:], len(self)], strict=False):
            yield int(self.asset[start]), slice(int(start), int(end))

    def chunks(self, size: int) -> Iterator["Rows"]:
        """Views of about `size` rows that never split an asset."""
        cuts = np.unique(np.searchsorted(self.asset, self.asset[::size]))
        for start, end in zip(cuts, [*cuts[1:], len(self)], strict=False):
            yield self.take(slice(start, end))

    def drop_unused_names(self) -> None:
        used = np.diff(self.bounds()) > 0
        if not used.all():
            new_codes = np.cumsum(used, dtype="int32") - 1
            self.names = self.names[used]
            self.asset = new_codes[self.asset]


def row_keys(asset: Ints, time: Ints) -> Ints:
    keys = asset.astype("int64")
    keys <<= 32
    keys += time
    return keys


def name_array(names: Iterable[Any]) -> Names:
    return np.array([str(name) for name in names], dtype=object)


def codes_in(names: Any, wanted: Any) -> Ints:
    """The position of each wanted name in `names`, or -1."""
    position = {name: index for index, name in enumerate(names)}
    return np.array([position.get(name, -1) for name in wanted], dtype="int32")


def with_names(rows: Rows, names: Names) -> Rows:
    """Under other sorted names, without the assets that are not among them."""
    if rows.names is names:
        return rows
    renamed = Rows(names, codes_in(names, rows.names)[rows.asset], rows.time, dict(rows.columns))
    renamed.keep(renamed.asset >= 0)
    return renamed


def on_names(first: Rows, second: Rows) -> tuple[Rows, Rows]:
    """Both under one list of names."""
    names = np.union1d(first.names, second.names)
    return with_names(first, names), with_names(second, names)


def look_up(rows: Rows, other: Rows, column: str) -> Floats:
    """A column of `other`, which has the same names, at the assets and times of `rows`, or NaN."""
    if not len(other):
        return np.full(len(rows), np.nan)
    keys = other.keys()
    wanted = rows.keys()
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, other[column][at], np.nan)


def from_wide(names: Sequence[Any], times: Ints, tables: Mapping[str, Floats]) -> Rows:
    """Rows of (times, assets) tables, from each asset's first value in the first table to its last."""
    unique, codes = np.unique(name_array(names), return_inverse=True)
    by_name = np.argsort(codes, kind="stable")
    by_time = np.argsort(times, kind="stable")
    ordered = {name: table.T[by_name][:, by_time] for name, table in tables.items()}
    known = ~np.isnan(next(iter(ordered.values())))
    has_begun = np.logical_or.accumulate(known, axis=1)
    goes_on = np.logical_or.accumulate(known[:, ::-1], axis=1)[:, ::-1]
    alive = has_begun & goes_on
    asset = np.repeat(codes[by_name].astype("int32"), alive.sum(axis=1))
    time = np.broadcast_to(times[by_time].astype("int32"), known.shape)[alive]
    return Rows(unique, asset, time, {name: table[alive] for name, table in ordered.items()})


def blank_column(name: str, kind: np.dtype[Any], length: int) -> Any:
    """Missing values, or a flag's default."""
    missing = {"f": np.nan, "O": None}.get(kind.kind, 0)
    return np.full(length, _DEFAULTS.get(name, missing), kind)


def concatenate(parts: list[Rows]) -> Rows:
    """Join tables, emptying them as it goes. A column that a part lacks is missing or has its default."""
    if len(parts) == 1:
        return parts[0]
    names = parts[0].names
    if any(part.names is not names for part in parts):
        names = np.unique(np.concatenate([part.names for part in parts]))
        for part in parts:
            part.asset = np.searchsorted(names, part.names).astype("int32")[part.asset]
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        kind = next(part.columns[name].dtype for part in parts if name in part.columns)
        columns[name] = np.concatenate(
            [part.columns.pop(name) if name in part.columns else blank_column(name, kind, len(part)) for part in parts]
        )
    asset = np.concatenate([part.asset for part in parts])
    time = np.concatenate([part.time for part in parts])
    parts.clear()
    return Rows(names, asset, time, columns)


def run_lengths(continues: Flags) -> Ints:
    """For each row, the length of the run that ends there, where a run starts at each False."""
    index = np.arange(len(continues), dtype="int32")
    return index - np.maximum.accumulate(np.where(continues, 0, index)) + 1


def distinct(times: Ints) -> Ints:
    """np.unique for many values in a narrow range."""
    if not len(times):
        return times
    low = int(times.min())
    seen = np.zeros(int(times.max()) - low + 1, bool)
    for start in range(0, len(times), PIECE):
        seen[times[start : start + PIECE] - low] = True
    return (np.flatnonzero(seen) + low).astype("int32")


def tally(pieces: Iterable[Ints]) -> tuple[Ints, Ints]:
    """The sorted, distinct times in all the pieces, and how often each occurs. One piece is held at a time."""
    times = []
    counts = []
    for piece in pieces:
        low = piece.min()
        own = np.bincount(piece - low)
        times.append(np.flatnonzero(own) + low)
        counts.append(own[own > 0])
    found, positions = np.unique(np.concatenate(times), return_inverse=True)
    return found.astype("int32"), np.bincount(positions, np.concatenate(counts)).astype("int64")
