"""The join between a store and an update: names, last prices, and the days of a month that was still running."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time import trading_days
from backtest.core.time.calendar import DAYS_A_WEEK, month_of_day
from backtest.core.time.months import day_name, last_day, month_of
from backtest.core.time.spans import Frequency
from backtest.data.audit.cells import Audit
from backtest.data.audit.padding import name_in_life
from backtest.data.fields import saved_in
from backtest.data.identifiers import looks_misspelt, match_identifiers, refuse_unmatched
from backtest.data.importing.compounding import months_between
from backtest.data.importing.updates.merging import union
from backtest.data.observed import Observed, Origin
from backtest.data.options import ImportOptions
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.contents import Contents
from backtest.data.store.provenance import Record
from backtest.data.store.rows import LONGEST_GAP, Rows, concatenate, distinct, name_array, on_names, row_keys

_CONTEXT_MONTHS = {"monthly": 36, "weekly": 12, "daily": 12}  # enough for the audit, and to see any gap
_HOLIDAY = 2  # days by which a week may end early
_NEVER = np.iinfo("int32").max
_ALWAYS_CARRIED = ("ret", "mcap", "delisted", "unpaid", "spans_gap", "untraded")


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
    def names(self) -> set[str]:
        return {name for rows in (self.contents.monthly, *self.contents.tails.values()) for name in rows.names}

    @cached_property
    def live(self) -> set[str]:
        """The assets with a return in the last month, and no delisting."""
        rows = self.contents.monthly
        return set(rows.names[rows.asset[(rows.time == self.last_month) & ~np.isnan(rows["ret"]) & ~rows["delisted"]]])

    @cached_property
    def fine_days(self) -> Ints:
        fine = self.contents.fine
        return np.zeros(0, "int32") if fine is None else distinct(fine.time)

    def frequency_of_update(self, found: Frequency | None, files: list[Observed], is_attached: bool) -> Frequency:
        """One date alone is daily or weekly if it comes straight after the store's last."""
        finest = self.contents.finest
        if found is None and is_attached:
            found = "daily"
        elif found is None and self.options.daily:
            found = "monthly"
        elif found is None:
            stored = self._recent(finest).time
            is_next = finest != "monthly" and min(one.rows.time.max() for one in files) <= stored.max() + DAYS_A_WEEK
            found = finest if is_next else "monthly"
        if (found == "weekly") != (finest == "weekly"):
            raise DataError(
                f"{files[0].name} is {found} and the store is {finest}. Append data of the store's frequency."
            )
        return found

    def spellings(self, names: Collection[str]) -> dict[str, str]:
        """The store's name for each of an update's, or its own. One that now says DEAD keeps its stored name."""
        matches = match_identifiers(names, self.names)
        unclaimed = self.names - set(matches.values())
        in_life = {name: name_in_life(name) for name in names if name not in matches}
        renamed = match_identifiers(in_life.values(), unclaimed)
        return {name: matches.get(name) or renamed.get(in_life[name], name) for name in names}

    def adopt_names(self, rows: Rows, audit: Audit) -> None:
        """Spell the update's identifiers as the store does."""
        spellings = self.spellings(rows.names)
        rows.names, codes = np.unique(name_array(spellings.values()), return_inverse=True)
        rows.asset = codes.astype("int32")[rows.asset]
        new = sorted(set(rows.names) - self.names)
        absent = sorted(self.live - set(rows.names))
        if rows.time.max() > last_day(self.last_month) and absent:
            if looks_misspelt(new, absent, len(self.live)):
                refuse_unmatched(new, absent, audit)
            self.record.note(f"{audit.source} has nothing for {first_few(absent, len(absent))}.")
        if new:
            self.record.note(f"{audit.source} adds the assets {first_few(new, len(new))}.")

    def _recent(self, frequency: Frequency) -> Rows:
        """The last stored rows at a frequency, with the tail's."""
        held = self.contents.rows_at(frequency)
        if held is None:
            nothing = np.zeros(0, "int32")
            held = Rows(self.contents.monthly.names, nothing, nothing, {"ret": np.zeros(0)})
        since = self.last_month - _CONTEXT_MONTHS[frequency]
        if frequency != "monthly" and len(held):
            since = int(last_day(month_of_day(self.fine_days[-1]) - _CONTEXT_MONTHS[frequency]))
        held = held.only(["ret", "spans_gap", "untraded", *saved_in("bars")])
        recent = held.take((held.time > since) & ~np.isnan(held["ret"]))
        recent.columns["ret"] = recent["ret"].astype(float)
        tail = self.contents.tails.get(frequency)
        return recent if tail is None else union(*on_names(tail, recent))[0]

    def continued_by(self, update: Rows, origin: Origin, audit: Audit) -> Rows:
        """The update among the stored rows around it, which are marked `stored`, so that the join is audited too."""
        stored, update = on_names(self._recent(audit.frequency), update)
        goes_on = np.isin(update.asset, distinct(stored.asset))
        if audit.frequency != "monthly" and goes_on.any():
            self._refuse_missing_days(distinct(stored.time), int(update.time[goes_on].min()), audit)
        start = int(update.time.min())
        overlaps = len(stored) > 0 and start <= stored.time.max()

        # A stale `member` or `eligible` must not pass for the update's own.
        stored = stored.only([*_ALWAYS_CARRIED, *saved_in("bars"), *update.columns])
        update.keep(~_precedes_listing(update, stored))
        stored.keep(~_is_covered(stored, update))
        is_repeat = np.isin(update.keys(), stored.keys())
        if origin.is_prices:  # the overlapping price is on the update's scale
            stored.columns.setdefault("price", np.full(len(stored), np.nan))
            stored["price"][stored.keys().searchsorted(update.keys()[is_repeat])] = update["price"][is_repeat]
        update.keep(~is_repeat)
        stored.columns["stored"] = np.ones(len(stored), bool)
        stored.columns["priced"] = ~np.isnan(stored["ret"]) | ~np.isnan(stored.columns.get("price", np.nan))
        rows = concatenate([stored, update])
        rows.sort()
        if origin.is_prices:
            self._join_prices(rows, start if overlaps else None, origin, audit)
        return rows

    def _refuse_missing_days(self, calendar: Ints, first: int, audit: Audit) -> None:
        last = int(calendar[-1])
        if audit.frequency == "weekly":
            is_joined = first - last < 2 * DAYS_A_WEEK - _HOLIDAY
        else:
            is_joined = trading_days.all_closed(last + 1, first - 1, np.union1d(calendar, self.fine_days))
        if not is_joined:
            raise DataError(
                f"{audit.source} starts on {day_name(first)}, and the stored data ends on {day_name(last)}. "
                f"Let the update start on or before {day_name(last)}."
            )

    def _join_prices(self, rows: Rows, overlap_start: int | None, origin: Origin, audit: Audit) -> None:
        """A vendor rescales past prices after each split and dividend, so only a shared date joins two downloads.

        An asset that had no price on the shared dates goes on from its last stored one. That is allowed where the
        price has not changed, or no heading calls it adjusted.
        """
        follows_stored = rows.same_asset() & np.roll(rows["stored"], 1) & ~rows["stored"]
        at = np.flatnonzero(follows_stored & np.isnan(rows["ret"]) & rows["priced"])
        at = at[months_between(rows.time[at - 1], rows.time[at], audit.frequency) <= LONGEST_GAP]
        returns = rows["price"][at] / rows["price"][at - 1] - 1
        was_halted = np.zeros(len(at), bool) if overlap_start is None else rows.time[at - 1] < overlap_start
        can_join = was_halted & ~np.isnan(returns) & ((returns == 0) | origin.may_be_unadjusted)
        lacking = at[~can_join] - 1
        if len(lacking):
            cells = (f"{rows.names[rows.asset[i]]} {audit.when(rows.time[i])}" for i in lacking)
            extent = "" if overlap_start is None else " for every asset"
            raise DataError(
                f"{audit.source} does not overlap the store{extent}, so a split or dividend between the two downloads "
                f"would pass for a loss. Add the prices of {first_few(cells, len(lacking))} to the update: let it "
                f"start on or before {audit.when(rows.time[lacking].min())}."
            )
        rows["ret"][at] = returns
        resumed = at[returns != 0]
        if len(resumed):
            self.record.caveat(
                f"These returns run from a stored price to one in an update, and are wrong if prices were adjusted in "
                f"between: {audit.cells(rows, resumed)}. An update that has both prices is exact."
            )

    def drop_stored(self, monthly: Rows, fine: Rows | None) -> None:
        """Take out again what `continued_by` put in, except for what was waiting in the tail."""
        monthly.keep(~monthly.columns.pop("stored") | (monthly.time > self.last_month))
        if fine is None:
            return
        is_stored = fine.columns.pop("stored")
        held = self.contents.fine
        if held is not None:
            has_days = np.isin(fine.names, held.names[held.asset[held.lasts()]])
            fine.keep(~is_stored | (fine.time > self.fine_days[-1]) | ~has_days[fine.asset])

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
        held, fine = on_names(self.contents.fine.only([]), fine.only([]))
        last_days = np.full(len(held.names), _NEVER)
        last_days[held.asset[held.lasts()]] = held.time[held.lasts()]
        later = fine.take(fine.time > last_days[fine.asset])
        later.keep(month_of(later.time) == month_of(last_days[later.asset]))
        codes = np.searchsorted(held.names, monthly.names)[monthly.asset]
        return np.isin(row_keys(codes, monthly.time), row_keys(later.asset, month_of(later.time)))


def _precedes_listing(update: Rows, stored: Rows) -> Flags:
    """For each row of the update, whether it is among the zeros before a history, which an earlier import has cut."""
    starts = np.full(len(update.names), ALWAYS)
    firsts = ~stored.same_asset()
    starts[stored.asset[firsts]] = stored.time[firsts]
    is_earlier = update.time < starts[update.asset]
    moved_earlier = update.asset[is_earlier & (np.abs(update["ret"]) > 0)]
    return is_earlier & ~np.isin(update.asset, moved_earlier)


def _is_covered(stored: Rows, update: Rows) -> Flags:
    """For each stored row, whether it lies between its asset's first return in the update and its last row there."""
    firsts = np.full(len(update.names), _NEVER)
    lasts = np.full(len(update.names), ALWAYS)
    has_return = ~np.isnan(update["ret"])
    np.minimum.at(firsts, update.asset[has_return], update.time[has_return])
    np.maximum.at(lasts, update.asset, update.time)
    return (stored.time >= firsts[stored.asset]) & (stored.time <= lasts[stored.asset])
