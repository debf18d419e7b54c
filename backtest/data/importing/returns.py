"""From the files of one frequency to audited returns."""

from dataclasses import dataclass

import numpy as np

from backtest.core.arrays import Flags, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.factor_names import RISK_FREE
from backtest.core.time import trading_days
from backtest.core.time.calendar import month_of_day
from backtest.core.time.months import last_day
from backtest.core.time.spans import Frequency
from backtest.data.audit import bars as bar_audit
from backtest.data.audit import jumps, padding, units, values
from backtest.data.audit.cells import Audit
from backtest.data.audit.misdating import check_dating
from backtest.data.audit.subtracted_dividends import drop_subtracted
from backtest.data.fields import saved_in
from backtest.data.importing import bars, dating
from backtest.data.importing.compounding import mark_gaps, returns_from_prices, to_months
from backtest.data.importing.factors import Factors
from backtest.data.importing.updates.append import ExistingStore
from backtest.data.observed import Observed, Origin
from backtest.data.options import ImportOptions
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, concatenate, distinct

_THIN = 0.5  # of a month's days


@dataclass
class ImportedReturns:
    """Monthly rows, and the daily or weekly ones that they came from, if they did.

    Attributes:
        tail: what a later update needs: each last price and trade, and the rows of a month that is still running.
        dead: assets that the files call delisted.
    """

    monthly: Rows
    fine: Rows | None
    tail: Rows
    origin: Origin
    dead: frozenset[str]
    audit: Audit

    @property
    def name(self) -> str:
        return self.audit.source

    @property
    def frequency(self) -> Frequency:
        return self.audit.frequency


def import_returns(
    files: list[Observed],
    factors: Factors,
    existing: ExistingStore | None,
    options: ImportOptions,
    record: Record,
    until: int | None = None,
) -> ImportedReturns:
    """`until` is the last month of the rows that these are attached to, if they are."""
    name = files[0].name + (f" with {len(files) - 1:,} other files" if len(files) > 1 else "")
    for one in files:
        if options.no_bars:
            bars.drop_bars(one.rows)
        bars.to_ratios(one.rows)
    files = _sorted_and_filled(files, name)
    origin = Origin.of(files)
    frequency = dating.shared_frequency(files)
    if existing:
        frequency = existing.frequency_of_update(frequency, files, is_attached=until is not None)
    audit = Audit(name, frequency or "monthly", options, record, is_attached=until is not None)
    dead = _called_dead(files, existing)
    rows = _in_one_table(files, existing, audit)
    calendar = distinct(rows.time)
    is_mid_month = audit.frequency == "monthly" and dating.is_mid_month(calendar)
    if is_mid_month and origin.is_prices:
        dating.settle_mid_month_prices(calendar, not factors.monthly.empty, audit)
    dating.to_periods(rows, calendar, all(one.dates_are_exact for one in files), audit)
    dating.cut(rows, options, audit.frequency, margin=1)
    _to_total_returns(rows, files, factors, audit)
    if existing and len(rows):
        rows = existing.continued_by(rows, origin, audit)

    bar_audit.drop_impossible_bars(rows, record)
    bar_audit.mark_untraded(rows)
    jumps.drop_false_jumps(rows, origin, audit)
    values.drop_impossible(rows, "ret", audit)
    if not len(rows):
        raise DataError(f"{name} has no values within --start and --end.")
    check_dating(
        rows,
        factors.on(audit.frequency, rows.time),
        audit,
        is_mid_month=is_mid_month,
        each_asset=audit.frequency == "monthly" and not origin.is_crsp,
    )
    if audit.frequency == "monthly":
        mark_gaps(rows, np.arange(rows.time.min(), rows.time.max() + 1), "monthly")
        imported = ImportedReturns(rows, None, _tail(rows, int(rows.time.max())), origin, dead, audit)
    else:
        monthly, last_month = _whole_months(rows, existing, origin, until, audit)
        tail = _tail(rows, int(last_day(last_month)))
        _keep_fine_columns(rows, origin)
        imported = ImportedReturns(monthly, rows, tail, origin, dead, audit)
    if existing:
        existing.drop_stored(imported.monthly, imported.fine)
    return imported


def _sorted_and_filled(files: list[Observed], name: str) -> list[Observed]:
    for one in files:
        if "price" in one.rows.columns:
            one.rows.keep(~np.isnan(one.rows["price"]) | one.rows["delisted"])
        one.rows.sort()
    files = [one for one in files if len(one.rows)]
    if not files:
        raise DataError(f"{name} has no values in the column that was read. --value-column names another.")
    kinds = {("price" in one.rows.columns, one.meaning.is_excess): one for one in files}
    if len(kinds) > 1:
        listing = " and ".join(f"{one.name} holds {one.meaning.words}" for one in kinds.values())
        raise DataError(f"{listing}. Import files of one kind, or choose with --kind or --value-column.")
    return files


def _called_dead(files: list[Observed], existing: ExistingStore | None) -> frozenset[str]:
    """By a file's description or by their names, which are spelt as the store spells them."""
    names = {name for one in files for name in one.rows.names}
    dead = {name for one in files for name in one.dead} | set(filter(padding.says_dead, names))
    spellings = existing.spellings(names) if existing and dead else {}
    return frozenset(spellings.get(name, name) for name in dead)


def _in_one_table(files: list[Observed], existing: ExistingStore | None, audit: Audit) -> Rows:
    units.refuse_mixed_files(files, audit)
    for one in files:
        if "ret" in one.rows.columns:
            units.to_decimal_returns(one, audit)
        elif one.meaning.is_excess or one.meaning.is_log:
            remedy = "Pass --daily-kind prices." if audit.is_attached else "Drop --excess and --log-returns."
            raise DataError(f"{one.name} holds prices, which are not log or excess returns. {remedy}")
        else:
            units.refuse_other_prices(one, audit)
    rows = concatenate([one.rows for one in files])
    has_moved = values.unify_letter_case(rows, audit.record) or len(files) > 1
    if existing:
        existing.adopt_names(rows, audit)
    if has_moved or existing:
        rows.sort()
    return rows


def _to_total_returns(rows: Rows, files: list[Observed], factors: Factors, audit: Audit) -> None:
    if "price" in rows.columns:
        drop_subtracted(rows, audit)
        padding.drop_leading_zero_prices(rows, audit)
    for column in ("price", "mcap"):
        values.drop_impossible(rows, column, audit)
    repeats = values.collapse_duplicates(rows, audit)
    if repeats:
        audit.record.note(f"Collapsed {repeats:,} repeated rows.")
    if not len(rows):
        raise DataError(f"{audit.source} has no complete month, within any --start and --end.")
    if "price" in rows.columns:
        returns_from_prices(rows, audit.frequency)
        if not all(one.meaning.is_adjusted or one.meaning.lacks_dividends for one in files):
            audit.record.note("Prices are taken to be adjusted for splits and dividends.")
    lacking = [one.name for one in files if one.meaning.lacks_dividends]
    if lacking:
        audit.record.caveat(
            f"Dividends are left out of {first_few(lacking, len(lacking), 3)}, so average returns are too low."
        )
    if files[0].meaning.is_excess or audit.frequency == "monthly":
        dating.cut(rows, audit.options, audit.frequency)
    if files[0].meaning.is_excess:
        _add_back_rf(rows, factors, files[0].meaning.is_log, audit)


def _add_back_rf(rows: Rows, factors: Factors, was_log: bool, audit: Audit) -> None:
    table = factors.on(audit.frequency, rows.time)
    if RISK_FREE not in table:
        raise DataError(
            f"{audit.source} holds excess returns, so it needs the risk-free rate. "
            f"Add a {'monthly' if audit.frequency == 'monthly' else 'daily'} file with RF through --factors."
        )
    rf = table[RISK_FREE].set_axis(audit.times_of(table.index)).reindex(rows.time).to_numpy()
    lacking = np.isnan(rf) & ~np.isnan(rows["ret"])
    if lacking.any():
        raise DataError(
            f"{audit.source} holds excess returns, and RF is missing for {audit.when(rows.time[lacking].min())}. "
            "Add factors that cover it, or pass --start or --end."
        )
    earns_rf = 1 + rows["ret"] if was_log else 1  # logarithms add, so their growths multiply
    rows.columns["ret"] = (rows["ret"] + rf * earns_rf).round(15)
    audit.record.note("Added RF back to the excess returns.")


def _whole_months(
    rows: Rows, existing: ExistingStore | None, origin: Origin, until: int | None, audit: Audit
) -> tuple[Rows, int]:
    """Monthly rows from daily or weekly ones, and the last month that they finish, up to `until`."""
    stored_days = existing.fine_days if existing else rows.time[:0]
    calendar = np.union1d(distinct(rows.time), stored_days)
    has_value = rows["priced"] | ~np.isnan(rows["ret"])
    open_days = calendar if has_value.all() else np.union1d(distinct(rows.time[has_value]), stored_days)
    mark_gaps(rows, open_days, audit.frequency)
    # The notes would be about months, which attached returns do not supply.
    monthly = to_months(rows, calendar, audit.frequency, audit.record if until is None else Record(is_silent=True))
    goes_on = ~monthly.ends_asset() & ~np.isnan(monthly["ret"])
    thin = int((goes_on & (monthly["coverage"] < _THIN)).sum())
    if thin and not origin.bridges_gaps:
        audit.record.caveat(f"{thin:,} monthly returns compound fewer than half of their month's days.")

    last = month_of_day(calendar[-1])
    if not trading_days.ends_month(calendar, audit.frequency):
        last -= 1
    return monthly, last if until is None else min(last, until)


def _keep_fine_columns(rows: Rows, origin: Origin) -> None:
    if origin.is_crsp:
        rows.columns["ends_listing"] = rows.ends_asset()
    rows.columns = rows.only([*saved_in("fine"), *saved_in("bars"), "stored", "ends_listing"]).columns
    rows.columns["ret"] = rows["ret"].astype("float32")
    rows.add_flag("delisted")
    rows.keep(~np.isnan(rows["ret"]) | rows["delisted"] | rows.columns.get("ends_listing", False))


def _tail(rows: Rows, end: int) -> Rows:
    """The rows after `end`, and before them each asset's last price and last trade."""
    is_needed = rows.time > end
    if "price" in rows.columns:
        is_needed[_last_of_each(rows, ~is_needed & ~np.isnan(rows["price"]))] = True
    if "traded" in rows.columns:
        is_needed[_last_of_each(rows, rows["traded"] > 0)] = True
    return rows.only(name for name in rows.columns if name not in ("stored", "priced")).take(is_needed)


def _last_of_each(rows: Rows, chosen: Flags) -> Ints:
    """The position of each asset's last chosen row."""
    ends_run = chosen & (rows.ends_asset() | ~np.roll(chosen, -1))
    at = np.flatnonzero(ends_run)
    return at[np.diff(rows.asset[at], append=-1) != 0]
