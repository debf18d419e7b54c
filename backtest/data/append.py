"""Later data joined to a store. What the store lacks is added, and what it holds stays bit for bit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from backtest.core.arrays import Flags, Ints
from backtest.core.calendar import DAYS_A_WEEK
from backtest.core.errors import DataError, first_few
from backtest.core.months import day_name, last_day, month_name, month_of
from backtest.core.spans import Frequency
from backtest.data import trading_days
from backtest.data.attributes import ALWAYS, Attributes
from backtest.data.audit.cells import Audit
from backtest.data.compounding import LONGEST_GAP, months_between
from backtest.data.contents import Contents
from backtest.data.identifiers import match_identifiers, refuse_many_unmatched
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.provenance import Record
from backtest.data.rows import Rows, blank_column, concatenate, distinct, name_array, on_names, row_keys

_CONTEXT_MONTHS = {"monthly": 36, "weekly": 12, "daily": 12}  # enough for the audit, and to see any gap
_SAME = {"rtol": 1e-6, "atol": 1e-6}  # single precision, and prices that were adjusted again
_WHAT = {
    "ret": "returns",
    "mcap": "caps",
    "member": "memberships",
    "eligible": "eligibility flags",
    "delisted": "delistings",
}


@dataclass
class Past:
    """The store that an update goes into."""

    contents: Contents
    options: ImportOptions
    record: Record

    @cached_property
    def last_month(self) -> int:
        return int(self.contents.monthly.time.max())

    @cached_property
    def live(self) -> set[str]:
        """The assets with a return in the last month, and no delisting."""
        rows = self.contents.monthly
        return set(rows.names[rows.asset[(rows.time == self.last_month) & ~np.isnan(rows["ret"]) & ~rows["delisted"]]])

    @property
    def ended(self) -> set[str]:
        return set(self.contents.monthly.names) - self.live

    def frequency_of_update(self, found: Frequency | None, files: list[Observed], is_attached: bool) -> Frequency:
        """One date alone is daily or weekly if it comes straight after the store's last."""
        finest = self.contents.finest
        if found is None:
            stored = self._recent(finest).time if finest != "monthly" else np.zeros(0, int)
            is_next = len(stored) and min(one.rows.time.max() for one in files) <= stored.max() + DAYS_A_WEEK
            found = "daily" if is_attached and finest == "monthly" else finest if is_next or is_attached else "monthly"
        if (found == "weekly") != (finest == "weekly"):
            raise DataError(
                f"{files[0].name} is {found} and the store is {finest}. Append data of the store's frequency."
            )
        return found

    def adopt_names(self, rows: Rows, audit: Audit) -> None:
        """Spell the update's identifiers as the store does."""
        known = self.contents.monthly.names
        matches = match_identifiers(rows.names, known)
        spelt = name_array(matches.get(name, name) for name in rows.names)
        rows.names, codes = np.unique(spelt, return_inverse=True)
        rows.asset = codes.astype("int32")[rows.asset]
        new, absent = sorted(set(rows.names) - set(known)), sorted(self.live - set(rows.names))
        end = self.last_month if audit.frequency == "monthly" else int(last_day(self.last_month))
        if (month_of(rows.time).max() if audit.frequency == "monthly" else rows.time.max()) > end:
            refuse_many_unmatched(new, absent, len(self.live), audit.source, self.options)
            if absent:
                self.record.note(f"{audit.source} has nothing for {first_few(absent, len(absent))}.")
        if new:
            self.record.note(f"{audit.source} adds the assets {first_few(new, len(new))}.")

    def _recent(self, frequency: Frequency) -> Rows:
        """The last stored rows at a frequency, with the tail's prices and later returns."""
        held = self.contents.monthly if frequency == "monthly" else self.contents.fine
        names = self.contents.monthly.names
        if held is None:
            held = Rows(names, np.zeros(0, "int32"), np.zeros(0, "int32"), {"ret": np.zeros(0)})
        since = self.last_month if frequency == "monthly" or not len(held) else int(month_of(held.time).max())
        since -= _CONTEXT_MONTHS[frequency]
        recent = held.take(
            (held.time > (since if frequency == "monthly" else last_day(since))) & ~np.isnan(held["ret"])
        )
        recent.columns = {"ret": recent["ret"].astype(float), "spans_gap": recent["spans_gap"]}
        tail = self.contents.tails.get(frequency)
        return recent if tail is None else _union(*on_names(tail, recent))[0]

    def continued_by(self, update: Rows, audit: Audit) -> Rows:
        """The update among the stored rows around it, which are marked `stored`, so that the join is audited too."""
        stored, update = on_names(self._recent(audit.frequency), update)
        if audit.frequency != "monthly" and len(stored):
            self._refuse_missing_days(distinct(stored.time), int(update.time.min()), audit)
        first, last = np.full(len(update.names), np.iinfo("int32").max), np.full(len(update.names), ALWAYS)
        with_return = ~np.isnan(update["ret"])
        np.minimum.at(first, update.asset[with_return], update.time[with_return])
        np.maximum.at(last, update.asset, update.time)
        stored.keep((stored.time < first[stored.asset]) | (stored.time > last[stored.asset]))
        is_repeat = np.isin(update.keys(), stored.keys())
        if "price" in update.columns:  # the overlapping price is on the update's scale
            stored.columns["price"] = stored.columns.get("price", np.full(len(stored), np.nan))
            stored["price"][np.searchsorted(stored.keys(), update.keys()[is_repeat])] = update["price"][is_repeat]
        update.keep(~is_repeat)
        stored.columns |= {"stored": np.ones(len(stored), bool), "priced": np.ones(len(stored), bool)}
        is_prices = "price" in update.columns
        if not is_prices:
            stored.columns.pop("price", None)
        rows = concatenate([stored, update])
        rows.sort()
        if is_prices:
            self._join_prices(rows, audit)
        return rows

    def _refuse_missing_days(self, calendar: Ints, first: int, audit: Audit) -> None:
        last = int(calendar[-1])
        if audit.frequency == "weekly":
            is_joined = first - last < 2 * DAYS_A_WEEK - 2
        else:
            whole = calendar if self.contents.fine is None else np.union1d(calendar, distinct(self.contents.fine.time))
            is_joined = trading_days.all_closed(last + 1, first - 1, whole)
        if not is_joined:
            raise DataError(
                f"{audit.source} starts on {day_name(first)}, and the stored data ends on {day_name(last)}. "
                f"Let the update start on or before {day_name(last)}."
            )

    def _join_prices(self, rows: Rows, audit: Audit) -> None:
        """A first price that has no overlap runs from the last stored one."""
        at = np.flatnonzero(
            rows.same_asset() & np.roll(rows["stored"], 1) & ~rows["stored"] & np.isnan(rows["ret"]) & rows["priced"]
        )
        at = at[months_between(rows.time[at - 1], rows.time[at], audit.frequency) <= LONGEST_GAP]
        if len(unpriced := at[np.isnan(rows["price"][at - 1])]):
            cells = (f"{rows.names[rows.asset[i]]} {audit.when(rows.time[i - 1])}" for i in unpriced)
            raise DataError(
                f"The store has no price for {audit.source} to start from. "
                f"Add the prices of {first_few(cells, len(unpriced))} to the update."
            )
        if len(at):
            rows["ret"][at] = rows["price"][at] / rows["price"][at - 1] - 1
            self.record.caveat(
                "An update's first prices were set against the last stored ones, which misses any dividend adjusted "
                "for since. An update that starts with the last stored date is exact."
            )

    def drop_stored(self, monthly: Rows, fine: Rows | None) -> None:
        """Take out again what `continued_by` put in, except for a month that was still running."""
        monthly.keep(~monthly.columns.pop("stored") | (monthly.time > self.last_month))
        if fine is not None:
            is_stored, held = fine.columns.pop("stored"), self.contents.fine
            fine.keep(~is_stored | (fine.time > (ALWAYS if held is None else held.time.max())))

    def refuse_lost_columns(self, update: Rows, source: str) -> None:
        """Stale flags are not carried on, and without them every asset would count as a member, or as eligible."""
        held = self.contents.monthly
        if not len(update) or update.time.max() <= self.last_month:
            return
        if "member" in held.columns and "member" not in update.columns and not self.options.members:
            raise DataError(f"The store has index membership, and {source} has none. Pass --members again, up to date.")
        is_screened = (~held["eligible"] & ~np.isin(held.asset, held.asset[held["delisted"]])).any()
        if is_screened and "eligible" not in update.columns:
            raise DataError(
                f"The store marks some assets as not eligible, and {source} does not say which are. Give it the same columns as the first import."
            )

    def refuse_days_without_membership(self, fine: Rows | None) -> None:
        held = self.contents.fine
        if held is not None and fine is not None and "member" in held.columns and len(fine) > len(held):
            raise DataError("The store has index membership, and the new days have none. Pass --members again.")

    def merged(self, old: Rows, new: Rows, frequency: Frequency, replaced: Flags | None = None) -> Rows:
        """Every row of both. `replaced` marks new rows that win without restating anything."""
        old, new = on_names(old, new)
        rows, old_at, new_at = _union(old, new)
        _, ours, theirs = np.intersect1d(old_at, new_at, assume_unique=True, return_indices=True)
        at, when = old_at[ours], month_name if frequency == "monthly" else day_name
        wins = np.zeros(len(at), bool) if replaced is None else replaced[theirs]
        if "ret" in new.columns:
            wins |= np.isnan(old["ret"][ours]) & ~np.isnan(new["ret"][theirs])
        for name in [name for name in new.columns if name in old.columns]:
            before, after = old[name][ours], new[name][theirs]
            differs = _differs(before, after)
            if name != "spans_gap":
                cells = (
                    f"{rows.names[rows.asset[at[i]]]}{'' if rows.time[at[i]] == ALWAYS else ' ' + when(rows.time[at[i]])} ({_text(before[i])} to {_text(after[i])})"
                    for i in _largest_first(np.flatnonzero(differs & ~wins), before, after)
                )
                what = _WHAT.get(name, name) if frequency == "monthly" or name != "ret" else f"{frequency} returns"
                self._name_restated(what, first_few(cells, count := int((differs & ~wins).sum())), count)
            is_taken = differs & (wins | self.options.restate)
            rows[name][at[is_taken]] = after[is_taken]
        return rows

    def _name_restated(self, what: str, cells: str, count: int) -> None:
        if count:
            outcome = (
                "They replace the stored ones."
                if self.options.restate
                else "The stored ones are kept; --restate replaces them."
            )
            self.record.note(f"The update restates {count:,} {what}: {cells}. {outcome}")

    def merged_factors(self, old: pd.DataFrame, new: pd.DataFrame, frequency: Frequency) -> pd.DataFrame:
        if old.empty or new.empty:
            return new if old.empty else old
        before, after = old.align(new)
        differs = _differs(before.to_numpy(), after.to_numpy())
        form = "%Y-%m" if frequency == "monthly" else "%Y-%m-%d"
        cells = (
            f"{before.columns[column]} {before.index[row]:{form}} ({before.iat[row, column]:.6g} to {after.iat[row, column]:.6g})"
            for row, column in np.argwhere(differs)
        )
        self._name_restated(f"{frequency} factor returns", first_few(cells, int(differs.sum())), int(differs.sum()))
        whole = before.mask(before.isna() | (differs & self.options.restate), after)
        return whole[list(dict.fromkeys([*old.columns, *new.columns]))].rename_axis("date")

    def merged_attributes(self, new: Attributes) -> Attributes:
        old = self.contents.attributes
        tables = old.tables | new.tables
        for name in [name for name in new.names if name in old.names]:
            if old.is_text(name) != new.is_text(name):
                raise DataError(
                    f"The attribute {name} is text in one place and numbers in another. Rename the new column."
                )
            parts = (replace(one.tables[name], columns={name: one.tables[name]["value"]}) for one in (old, new))
            tables[name] = self.merged(*parts, "daily")  # type: ignore[call-arg]
            tables[name].columns = {"value": tables[name][name]}
        return Attributes(tables)

    def completed_months(self, monthly: Rows, fine: Rows) -> Flags:
        """The monthly rows that gain days: what is stored for them covered only part of the month."""
        if self.contents.fine is None:
            return np.zeros(len(monthly), bool)
        held, fine = on_names(self.contents.fine, fine)
        last = np.full(len(held.names), np.iinfo("int32").max)
        last[held.asset[held.ends_asset()]] = held.time[held.ends_asset()]
        later = fine.take(
            (fine.time > last[fine.asset]) & (month_of(fine.time) == month_of(last[fine.asset].clip(max=fine.time)))
        )
        codes = np.searchsorted(held.names, monthly.names)[monthly.asset]
        return np.isin(row_keys(codes, monthly.time), row_keys(later.asset, month_of(later.time)))


def _union(old: Rows, new: Rows) -> tuple[Rows, Ints, Ints]:
    """The rows of both, with old values where they are known, and the positions of each one's rows."""
    old_keys, new_keys = old.keys(), new.keys()
    at = np.searchsorted(old_keys, new_keys)
    is_added = np.append(old_keys, 0)[at] != new_keys if len(old) else np.ones(len(new), bool)
    is_added |= at == len(old)
    new_at = at + np.cumsum(is_added) - is_added
    is_old = np.ones(len(old) + int(is_added.sum()), bool)
    is_old[new_at[is_added]] = False
    old_at = np.flatnonzero(is_old)
    asset, time = (
        np.insert(ours, at[is_added], theirs[is_added])
        for ours, theirs in ((old.asset, new.asset), (old.time, new.time))
    )
    rows = Rows(old.names, asset, time)
    for name, like in (new.columns | old.columns).items():
        rows.columns[name] = values = blank_column(name, like.dtype, len(rows))
        if name in new.columns:
            values[new_at] = new[name]
        if name in old.columns:
            is_known = ~pd.isna(old[name])
            values[old_at[is_known]] = old[name][is_known]
    return rows, old_at, new_at


def _differs(before: np.ndarray, after: np.ndarray) -> Flags:
    is_same = np.isclose(before, after, **_SAME) if before.dtype.kind == "f" else before == after
    return ~is_same & ~pd.isna(before) & ~pd.isna(after)


def _largest_first(at: Ints, before: np.ndarray, after: np.ndarray) -> Ints:
    return at[np.argsort(-np.abs(after[at] - before[at]), kind="stable")] if before.dtype.kind == "f" else at


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
