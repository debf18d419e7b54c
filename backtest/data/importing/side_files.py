"""Caps, daily returns and attributes, matched to the monthly rows asset by asset and date by date."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from backtest.core.arrays import Floats
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name, first_day, month_name, month_of
from backtest.data.audit import values
from backtest.data.audit.agreement import drop_disagreements, refuse_gap_of_rf
from backtest.data.audit.cells import Audit
from backtest.data.identifiers import match_identifiers, matched, renamed
from backtest.data.importing.returns import ImportedReturns
from backtest.data.importing.updates.merging import wait_in
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.store.attributes import ALWAYS, Attributes, AttributeTable
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, concatenate, distinct, look_up


@dataclass
class SideFiles:
    """An update's side files are not expected to have the store's dead assets."""

    options: ImportOptions
    record: Record
    is_update: bool

    def _audit(self, source: str) -> Audit:
        return Audit(source, "daily", self.options, self.record)

    def _matched(self, rows: Rows, monthly: Rows, source: str) -> Rows:
        live = monthly.asset[monthly.time == monthly.time.max()]
        expected = monthly.names[live] if self.is_update else monthly.names
        return matched(rows, monthly.names, expected, self._audit(source))

    def caps(self, monthly: Rows, files: list[Observed]) -> Floats:
        """For each monthly row, its month's last cap. None is carried into a later month."""
        audit = self._audit(files[0].name)
        rows = concatenate([one.rows for one in files])
        rows.columns = {"mcap": rows["mcap"]}
        rows.keep(~np.isnan(rows["mcap"]))
        rows = self._matched(rows, monthly, audit.source)
        values.drop_impossible(rows, "mcap", audit)
        values.collapse_duplicates(rows, audit)
        rows.keep(~np.isnan(rows["mcap"]))
        rows.time = month_of(rows.time)
        is_last_of_month = np.append(np.diff(rows.keys()) != 0, True)[: len(rows)]
        rows.keep(is_last_of_month)
        caps = look_up(monthly, rows, "mcap")
        is_for_running_month = self.is_update and (rows.time == monthly.time.max() + 1).any()
        if np.isnan(caps).all() and not is_for_running_month:
            raise DataError(f"{audit.source} shares no asset and month with the returns. Check its dates.")
        return caps

    def daily(self, monthly: Rows, daily: ImportedReturns, source: str, is_crsp: bool, rf: pd.Series | None) -> Rows:
        """The daily rows under the names of the monthly ones, which came from `source`.

        `rf` is by month number, and is given if it was added back to either.
        """
        if daily.frequency != "daily" or daily.fine is None:
            raise DataError(f"{daily.name} is {daily.frequency}, and --daily takes daily data.")
        audit = self._audit(daily.name)
        fine = self._matched(daily.fine, monthly, daily.name)
        values.collapse_duplicates(fine, audit)
        daily.tail = _with_new_listings(daily, monthly)
        compounded = renamed(daily.monthly, monthly.names)
        if rf is not None and not daily.origin.is_prices:
            refuse_gap_of_rf(monthly, compounded, rf, source, audit)
        drop_disagreements(monthly, compounded, fine, is_crsp and daily.origin.is_crsp, source, audit)
        if not np.isin(distinct(month_of(fine.time)), distinct(monthly.time)).any() and not self.is_update:
            raise DataError(f"{daily.name} shares no month with {source}. Check its dates.")
        self.record.note(f"Attached {np.count_nonzero(~np.isnan(fine['ret'])):,} daily returns.")
        return fine

    def attributes(self, monthly: Rows, tables: list[AttributeTable]) -> Attributes:
        """Each attribute's rows from all the tables, under the names of the monthly rows."""
        parts: dict[str, list[Rows]] = {}
        for table in tables:
            names, codes = np.unique(table.assets, return_inverse=True)
            rows = Rows(names, codes.astype("int32"), table.days.astype("int32"), dict(table.values))
            rows = self._matched(rows, monthly, table.source)
            for name, column in rows.columns.items():
                if column.dtype != object and np.isinf(column).any():
                    asset = rows.names[rows.asset[np.isinf(column).argmax()]]
                    raise DataError(f"{table.source}: {name} is infinite for {asset}. Correct it, or leave it empty.")
                if not pd.isna(column).all():
                    parts.setdefault(name, []).append(Rows(rows.names, rows.asset, rows.time, {"value": column}))
        attributes = Attributes()
        for name, pieces in parts.items():
            if len({piece["value"].dtype for piece in pieces}) > 1:
                raise DataError(f"The attribute {name} is text in one file and numbers in another. Rename one.")
            attributes.tables[name] = _one_per_date(concatenate(pieces), self._audit(f"The attribute {name}"))
        return attributes


def _with_new_listings(daily: ImportedReturns, monthly: Rows) -> Rows:
    """The tail under the monthly names, and the days of assets that are too new to have a month's return yet."""
    assert daily.fine is not None
    known = match_identifiers(daily.tail.names, monthly.names)
    is_old_move = (np.abs(daily.fine["ret"]) > 0) & (daily.fine.time < first_day(monthly.time.max()))
    is_new = ~np.isin(daily.fine.names, list(known))
    is_new[daily.fine.asset[is_old_move]] = False
    waiting = wait_in(daily.tail.take(is_new[daily.tail.asset]), daily.fine.take(is_new[daily.fine.asset]))
    return wait_in(renamed(daily.tail, monthly.names), waiting)


def _one_per_date(rows: Rows, audit: Audit) -> Rows:
    rows.sort()
    repeats = np.append(False, np.diff(rows.keys()) == 0)
    if repeats.any():
        grouped = pd.Series(rows["value"]).groupby(rows.keys())
        firsts = np.flatnonzero(~repeats)
        conflicts = firsts[grouped.nunique().to_numpy() > 1]
        if len(conflicts):
            cells = (
                rows.names[rows.asset[at]] + ("" if rows.time[at] == ALWAYS else f" {day_name(rows.time[at])}")
                for at in conflicts
            )
            values.settle_conflicts(first_few(cells, len(conflicts)), audit)
        chosen = grouped.last() if audit.options.duplicates == "last" else grouped.first()
        is_text = rows["value"].dtype == object
        rows = rows.take(firsts)
        rows.columns["value"] = chosen.to_numpy(object, na_value=None) if is_text else chosen.to_numpy()
    return rows


def note_months_without_caps(monthly: Rows, record: Record) -> None:
    if "mcap" in monthly.columns:
        lacking = distinct(monthly.time[np.isnan(monthly["mcap"])])
        if len(lacking):
            lacking = np.setdiff1d(lacking, distinct(monthly.time[monthly["mcap"] > 0]))
        if len(lacking):
            record.note(f"No caps for {first_few(map(month_name, lacking), len(lacking), 4)}. --top cannot rank there.")


def note_early_ends(monthly: Rows, fine: Rows, record: Record) -> None:
    """Name daily histories that stop while the monthly ones go on."""
    traded = monthly.only([]).take(~np.isnan(monthly["ret"]) & ~monthly["delisted"])
    last_month = np.full(len(monthly.names), ALWAYS)
    last_month[traded.asset[traded.ends_asset()]] = traded.time[traded.ends_asset()]
    ends = fine.only([]).take(fine.lasts())
    early = np.flatnonzero(month_of(ends.time) < last_month[ends.asset])
    if len(early):
        cells = (f"{ends.names[ends.asset[at]]} {day_name(ends.time[at])}" for at in early)
        record.note(
            f"Daily returns end before the monthly ones: {first_few(cells, len(early))}. "
            "A daily or weekly run leaves those assets out from then on."
        )
