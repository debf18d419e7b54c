"""The steps from what readers observed to a store's contents. Files and pandas tables take the same ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from backtest.core.errors import DataError, first_few
from backtest.core.factor_names import RISK_FREE, factors_among
from backtest.core.time.months import first_day, last_day, month_name, months_of
from backtest.core.time.spans import Frequency
from backtest.data.audit import bars as bar_audit
from backtest.data.audit import rates, values
from backtest.data.audit.padding import Padding
from backtest.data.fields import FIELDS, saved_in
from backtest.data.importing import bars, dating, side_files
from backtest.data.importing.crsp_rules import CrspTables, apply_crsp_rules
from backtest.data.importing.delistings import date_delistings
from backtest.data.importing.factors import (
    Factors,
    FactorTable,
    factor_table,
    join_factors,
    months_of_factors,
    table_of_rows,
)
from backtest.data.importing.membership import membership
from backtest.data.importing.returns import ImportedReturns, import_returns
from backtest.data.importing.updates import crsp_tails
from backtest.data.importing.updates.append import ExistingStore
from backtest.data.importing.updates.merging import Merger, wait_in
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.store.attributes import Attributes, AttributeTable
from backtest.data.store.contents import Contents, no_factors
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, with_names


@dataclass
class Inputs:
    """What the readers found in the files of each role. `spells` are those of index membership."""

    main: list[Observed] = field(default_factory=list)
    crsp: CrspTables = field(default_factory=CrspTables)
    factors: list[FactorTable] = field(default_factory=list)
    daily: list[Observed] = field(default_factory=list)
    caps: list[Observed] = field(default_factory=list)
    spells: Rows | None = None
    attributes: list[AttributeTable] = field(default_factory=list)


def assemble(inputs: Inputs, options: ImportOptions, record: Record, stored: Contents | None = None) -> Contents:
    """The contents that `inputs` give, added to what is `stored` if anything is."""
    return _Assembly(inputs, options, record, stored).contents()


class _Assembly:
    def __init__(self, inputs: Inputs, options: ImportOptions, record: Record, stored: Contents | None) -> None:
        self.inputs = inputs
        self.options = options
        self.record = record
        self.stored = stored
        self.existing = ExistingStore(stored, options, record) if stored else None
        self.merge = Merger(options.restate, record)
        self.source = inputs.main[0].name if inputs.main else "the store"
        self.matcher = side_files.SideFiles(options, record, is_update=stored is not None)
        self.spans_closures = False  # whether the main files' returns are sure to cover a month without rows

    def contents(self) -> Contents:
        inputs = self.inputs
        factors = self._factors()
        contents = self._main_rows(factors)
        if inputs.caps:
            caps = self.matcher.caps(contents.monthly, inputs.caps)
            contents.monthly = self._with_column(contents.monthly, "mcap", caps, "monthly")
        _finish_months(contents.monthly, self.source, keeps_blanks=bool(inputs.crsp.formats))
        self._account_for_empty_months(contents.monthly)
        if inputs.daily:
            self._attach_daily(contents, factors)
        _finish_fine_rows(contents, self.record)
        self._apply_membership(contents)
        attributes = self.matcher.attributes(contents.monthly, inputs.attributes)
        if self.stored:
            attributes = self.merge.attributes(self.stored.attributes, attributes)
        names = contents.monthly.names
        contents.attributes = Attributes({name: with_names(rows, names) for name, rows in attributes.tables.items()})
        self._set_factors(contents, factors)
        self._note_what_is_lacking(contents)
        return contents

    def _factors(self) -> Factors:
        found = map(self._factors_apart, self.inputs.main + self.inputs.daily)
        among_assets = [table for table in found if table]
        factors = join_factors(self.inputs.factors + among_assets, self.record)
        if self.stored and self.stored.finest != "weekly":
            factors.monthly = self.merge.factors(self.stored.factors, factors.monthly, "monthly")
            factors.daily = self.merge.factors(self.stored.fine_factors, factors.daily, "daily")
        return factors

    def _factors_apart(self, observed: Observed) -> FactorTable | None:
        """Take any factors out from among a file's assets."""
        rows = observed.rows
        column = "price" if "price" in rows.columns else "ret"
        if observed.is_crsp:
            return None
        codes = factors_among(list(rows.names), lambda code: rows[column][rows.asset == code])
        if not codes:
            return None
        if len(codes) == len(rows.names):
            raise DataError(f"{observed.name} holds factors, not assets. Pass it through --factors.")
        is_factor = np.isin(rows.asset, codes)
        written = table_of_rows(observed.name, rows.only([column]).take(is_factor))
        written.is_signed[:] = observed.is_decimal
        rows.keep(~is_factor)
        observed.names = np.delete(rows.names, codes)
        self.record.note(f"{observed.name}: {first_few(written.names, len(codes))} count as factors, not as assets.")
        return factor_table(rates.in_decimals(written, self.options, self.record))

    def _main_rows(self, factors: Factors) -> Contents:
        inputs = self.inputs
        existing = self.existing
        held = self.stored.copy() if self.stored else None
        if held and not inputs.main:
            return held
        series = import_returns(inputs.main, factors, existing, self.options, self.record)
        if inputs.crsp.formats:
            if held:
                crsp_tails.recall(held.tails, inputs.crsp)
            apply_crsp_rules(series.monthly, inputs.crsp, series.name, self.options, self.record)
        if inputs.daily and series.fine is not None:
            raise DataError(f"{series.name} is {series.frequency} already. Drop --daily.")
        monthly = series.monthly
        fine = series.fine
        dating.cut(monthly, self.options, "monthly")
        exchanges = monthly.only(["exchange"])
        monthly.columns = monthly.only(saved_in("monthly")).columns
        if held and existing:
            existing.refuse_lost_columns(monthly, series.name)
            completes = None if fine is None else existing.completed_months(monthly, fine)
            held.monthly = self.merge.rows(held.monthly, monthly, "monthly", completes)
        contents = held or Contents(monthly=monthly)
        contents.tails[series.frequency] = series.tail
        if inputs.crsp.formats and len(contents.monthly):
            crsp_tails.remember(contents.tails, inputs.crsp, exchanges, int(contents.monthly.time.max()))
        self.spans_closures = fine is not None and series.origin.is_prices
        if fine is None:
            _settle_padding(contents.monthly, None, series)
        else:
            self._add_fine_rows(contents, fine, series.frequency)
            _settle_padding(_within_months(contents), contents.monthly, series)
        return contents

    def _account_for_empty_months(self, monthly: Rows) -> None:
        empty = values.empty_months(monthly)
        if self.stored:
            empty = np.setdiff1d(empty, values.empty_months(self.stored.monthly))
        values.settle_empty_months(empty, self.spans_closures, self.source, self.record)

    def _add_fine_rows(self, contents: Contents, fine: Rows, frequency: Frequency) -> None:
        held = contents.fine
        contents.finest = frequency
        contents.fine = fine if held is None else self.merge.rows(held, fine, frequency)
        lacks_membership = "member" not in fine.columns and self.inputs.spells is None
        if held and "member" in held.columns and lacks_membership and len(contents.fine) > len(held):
            raise DataError("The store has index membership, and the new days have none. Pass --members again.")

    def _with_column(self, rows: Rows, name: str, column: np.ndarray, frequency: Frequency) -> Rows:
        """A side file's column takes the place of the main files' own, and yields to the store's."""
        held = self.stored.rows_at(frequency) if self.stored else None
        if held and name in held.columns:
            held = with_names(held.only([name]), rows.names)
            whole = self.merge.rows(held, replace(rows, columns={name: column}), frequency)
            column = whole[name][np.searchsorted(whole.keys(), rows.keys())]
        return replace(rows, columns=rows.columns | {name: column})

    def _attach_daily(self, contents: Contents, factors: Factors) -> None:
        options = self.options.for_daily_files()
        until = int(contents.monthly.time.max())
        series = import_returns(self.inputs.daily, factors, self.existing, options, self.record, until)
        is_crsp = bool(self.inputs.crsp.formats)
        fine = self.matcher.daily(contents.monthly, series, self.source, is_crsp, self._rf_added_back(factors))
        self._add_fine_rows(contents, fine, "daily")
        contents.tails["daily"] = series.tail
        _settle_padding(_within_months(contents), None, series)

    def _rf_added_back(self, factors: Factors) -> pd.Series | None:
        """By month number. None unless some returns came in excess of it, now or when the store was made."""
        has_excess = any(one.meaning.is_excess for one in self.inputs.main + self.inputs.daily)
        had_excess = self.stored is not None and self.stored.provenance.read_as.get("excess")
        if not (has_excess or had_excess) or RISK_FREE not in factors.monthly:
            return None
        return factors.monthly[RISK_FREE].set_axis(months_of(factors.monthly.index))

    def _apply_membership(self, contents: Contents) -> None:
        monthly = contents.monthly
        fine = contents.fine
        spells = self.inputs.spells
        if spells is None:
            return
        by_month, by_day = membership(monthly, fine, spells, self.options, self.record)
        contents.monthly = self._with_column(monthly, "member", by_month, "monthly")
        if fine is not None and by_day is not None:
            contents.fine = self._with_column(fine, "member", by_day, contents.finest)

    def _set_factors(self, contents: Contents, factors: Factors) -> None:
        if contents.finest != "weekly" or contents.fine is None:
            if not factors.weekly.empty:
                raise DataError("Weekly factors fit only weekly returns. Use the daily or monthly file.")
            contents.factors = factors.monthly
            contents.fine_factors = factors.daily
            return
        weekly = self.merge.factors(contents.fine_factors, factors.on("weekly", contents.fine.time), "weekly")
        # A month of a weekly store is the weeks that end in it, so its factors are those weeks' too.
        monthly = no_factors() if weekly.empty else months_of_factors(weekly, "weekly")
        others = factors.monthly.columns.difference(monthly.columns, sort=False)
        if len(others):
            monthly = factors.monthly if monthly.empty else monthly.join(factors.monthly[others], how="outer")
            if others.tolist() != [RISK_FREE]:
                self.record.caveat(
                    "Monthly factors are up to six days out of step with months of weeks. Use daily ones."
                )
        contents.factors = self.merge.factors(contents.factors, monthly, "monthly")
        contents.fine_factors = weekly

    def _note_what_is_lacking(self, contents: Contents) -> None:
        if not (self.inputs.crsp.formats or self.stored):
            _note_short_assets(self.inputs.main, contents.monthly, self.record)
        _note_months_without_factors(contents, self.record)
        side_files.note_months_without_caps(contents.monthly, self.record)
        if contents.fine is not None:
            side_files.note_early_ends(contents.monthly, contents.fine, self.record)


def _within_months(contents: Contents) -> Rows:
    """The fine rows, less those before the first month with a return and after the last."""
    fine = contents.fine
    assert fine is not None
    months = contents.monthly.time[~np.isnan(contents.monthly["ret"])]
    if len(months):
        fine.keep((fine.time >= first_day(months.min())) & (fine.time <= last_day(months.max())))
    return fine


def _settle_padding(rows: Rows, months: Rows | None, series: ImportedReturns) -> None:
    Padding(rows, months, series.origin, series.dead, series.audit).settle()


def _note_short_assets(files: list[Observed], monthly: Rows, record: Record) -> None:
    """A file that holds one asset is called by its own name."""
    kept = {name.casefold() for name in monthly.names}
    lost = [(one, name) for one in files for name in one.names if name.casefold() not in kept]
    short = list(dict.fromkeys(one.name if len(one.names) == 1 else name for one, name in lost))
    if short:
        record.note(f"Too short to give a month's return, and left out: {first_few(short, len(short))}.")


def _note_months_without_factors(contents: Contents, record: Record) -> None:
    months = range(contents.monthly.time.min(), contents.monthly.time.max() + 1)
    covered = contents.factors.set_axis(months_of(contents.factors.index)).reindex(months)
    lacking = covered.isna().to_numpy()
    gaps = np.flatnonzero(lacking.any(axis=1))
    if len(gaps):
        names = ", ".join(covered.columns[lacking[gaps[0]]])
        record.note(f"No {names} for {month_name(months[gaps[0]])}. A run that needs that month will be refused.")


def _finish_months(rows: Rows, source: str, keeps_blanks: bool) -> None:
    """Drop the rows and columns that say nothing."""
    if "mcap" in rows.columns and not (rows["mcap"] > 0).any():
        del rows.columns["mcap"]
    if not keeps_blanks:
        has_cap = rows.columns.get("mcap", 0) > 0
        rows.keep(~np.isnan(rows["ret"]) | rows["delisted"] | has_cap)
    _end_eligibility_at_delisting(rows)
    values.trim_to_returns(rows, source)
    for name in ("eligible", "delisted", "spans_gap"):
        rows.add_flag(name)
    _drop_silent_flags(rows, ("member", "untraded", "padding", "dead"))
    rows.drop_unused_names()


def _end_eligibility_at_delisting(rows: Rows) -> None:
    events = np.flatnonzero(rows["delisted"])
    if not len(events):
        return
    delisted_in = np.full(len(rows.names), np.iinfo("int32").max, "int32")
    np.minimum.at(delisted_in, rows.asset[events], rows.time[events])
    lasts = rows.lasts()
    if (rows.time[lasts] > delisted_in[rows.asset[lasts]]).any():
        rows.columns["eligible"] = rows["eligible"] & (rows.time <= delisted_in[rows.asset])


def _finish_fine_rows(contents: Contents, record: Record) -> None:
    """Keep the days or weeks of the months' own assets and span, with the columns that say anything."""
    monthly = contents.monthly
    if contents.fine is None:
        return
    fine = _within_months(contents)
    contents.fine = None  # or its columns would be held twice
    is_too_new = ~np.isin(fine.names, monthly.names)
    if is_too_new.any():  # an asset without a month's return may yet get one
        waiting = fine.take(is_too_new[fine.asset])
        tail = contents.tails.get(contents.finest, waiting.only([]))
        contents.tails[contents.finest] = wait_in(tail, waiting)
    fine = with_names(fine, monthly.names)
    date_delistings(monthly, fine)
    if not len(fine):
        contents.finest = "monthly"
        return
    if contents.finest != "daily":
        bars.drop_bars(fine)
    bar_audit.drop_copies(fine, record)
    bars.drop_empty(fine)
    contents.fine = fine.only([*saved_in("fine"), *saved_in("bars")])
    _drop_silent_flags(contents.fine, [name for name in saved_in("fine") if FIELDS[name].default is not None])


def _drop_silent_flags(rows: Rows, flags: Iterable[str]) -> None:
    for name in flags:
        if name in rows.columns and (rows[name] == FIELDS[name].default).all():
            del rows.columns[name]
