"""The join between a store and an update: names, last prices, and the days of a month that was still running."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time import trading_days
from backtest.core.time.calendar import DAYS_A_WEEK
from backtest.core.time.months import day_name, last_day, month_of
from backtest.core.time.spans import Frequency
from backtest.data.audit.cells import Audit
from backtest.data.fields import saved_in
from backtest.data.identifiers import looks_misspelt, match_identifiers, refuse_unmatched
from backtest.data.importing.compounding import months_between
from backtest.data.importing.merging import union
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.contents import Contents
from backtest.data.store.provenance import Record
from backtest.data.store.rows import LONGEST_GAP, Rows, concatenate, distinct, name_array, on_names, row_keys

_CONTEXT_MONTHS = {"monthly": 36, "weekly": 12, "daily": 12}  # enough for the audit, and to see any gap
_HOLIDAY = 2  # days by which a week may end early


@dataclass
class ExistingStore:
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
        if found is None and is_attached:
            found = "daily"
        elif found is None:
            stored = self._recent(finest).time
            is_next = finest != "monthly" and min(one.rows.time.max() for one in files) <= stored.max() + DAYS_A_WEEK
            found = finest if is_next else "monthly"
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
        if rows.time.max() > last_day(self.last_month) and absent:
            if looks_misspelt(new, absent, len(self.live)):
                refuse_unmatched(new, absent, audit)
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
        bars = recent.only(saved_in("bars")).columns
        recent.columns = {"ret": recent["ret"].astype(float), "spans_gap": recent["spans_gap"], **bars}
        tail = self.contents.tails.get(frequency)
        return recent if tail is None else union(*on_names(tail, recent))[0]

    def continued_by(self, update: Rows, audit: Audit) -> Rows:
        """The update among the stored rows around it, which are marked `stored`, so that the join is audited too."""
        stored, update = on_names(self._recent(audit.frequency), update)
        goes_on = np.isin(update.asset, distinct(stored.asset))
        if audit.frequency != "monthly" and goes_on.any():
            self._refuse_missing_days(distinct(stored.time), int(update.time[goes_on].min()), audit)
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
            is_joined = first - last < 2 * DAYS_A_WEEK - _HOLIDAY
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
                f"The store marks some assets as not eligible, and {source} does not say which are. "
                "Give it the same columns as the first import."
            )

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
