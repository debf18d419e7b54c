"""The steps from what readers observed to a store's contents. Files and pandas tables take the same ones."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from backtest.core.errors import DataError, first_few
from backtest.core.months import first_day, last_day, month_name, months_of
from backtest.data import dating, side_files
from backtest.data.append import Past
from backtest.data.attributes import AttributeTable
from backtest.data.audit import rates, values
from backtest.data.contents import Contents, no_factors
from backtest.data.crsp_rules import CrspTables, apply_crsp_rules
from backtest.data.delistings import date_delistings
from backtest.data.factor_names import factors_among, looks_like_a_rate
from backtest.data.factors import Factors, FactorTable, factor_table, join_factors, months_of_factors, table_of_rows
from backtest.data.membership import membership
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.provenance import Record
from backtest.data.rows import FINE_COLUMNS, MONTHLY_COLUMNS, Rows, with_names
from backtest.data.series import to_series


@dataclass
class Inputs:
    main: list[Observed] = field(default_factory=list)
    crsp: CrspTables = field(default_factory=CrspTables)
    factors: list[FactorTable] = field(default_factory=list)
    daily: list[Observed] = field(default_factory=list)
    caps: list[Observed] = field(default_factory=list)
    spells: Rows | None = None
    attributes: list[AttributeTable] = field(default_factory=list)


def assemble(inputs: Inputs, options: ImportOptions, record: Record, past: Past | None = None) -> Contents:
    """Add `inputs` to the `past`, if there is one."""
    factors = _factors(inputs, past, options, record)
    contents = _main_rows(inputs, factors, past, options, record)
    is_update, source = past is not None, inputs.main[0].name if inputs.main else "the store"
    if inputs.caps:
        caps = side_files.caps_for(contents.monthly, inputs.caps, is_update, options, record)
        contents.monthly = _with_column(contents.monthly, caps, past)
    _finish_months(contents.monthly, source, keeps_blanks=bool(inputs.crsp.formats))
    if inputs.daily:
        _attach_daily(contents, inputs, factors, past, options, record)
    _finish_fine_rows(contents)
    if past and inputs.spells is None:
        past.refuse_days_without_membership(contents.fine)
    if inputs.spells is not None:
        _apply_membership(contents, inputs.spells, past, options, record)
    attributes = side_files.attributes_for(contents.monthly, inputs.attributes, is_update, options, record)
    contents.attributes = past.merged_attributes(attributes) if past else attributes
    for name, rows in contents.attributes.tables.items():
        contents.attributes.tables[name] = with_names(rows, contents.monthly.names)
    _set_factors(contents, factors, past, record)
    _note_what_is_lacking(contents, inputs, record)
    return contents


def _factors(inputs: Inputs, past: Past | None, options: ImportOptions, record: Record) -> Factors:
    among_assets = [table for one in inputs.main + inputs.daily if (table := _factors_apart(one, options, record))]
    factors = join_factors(inputs.factors + among_assets, record)
    if past and past.contents.finest != "weekly":
        factors.monthly = past.merged_factors(past.contents.factors, factors.monthly, "monthly")
        factors.daily = past.merged_factors(past.contents.fine_factors, factors.daily, "daily")
    return factors


def _factors_apart(observed: Observed, options: ImportOptions, record: Record) -> FactorTable | None:
    """Take any factors out from among a file's assets."""
    rows = observed.rows
    if observed.is_crsp:
        return None
    column = next(iter(name for name in ("ret", "price") if name in rows.columns))
    codes = factors_among(
        rows.names.tolist(), lambda code: looks_like_a_rate(rows[column][rows.asset == code].tolist())
    )
    if not codes:
        return None
    if len(codes) == len(rows.names):
        raise DataError(f"{observed.name} holds factors, not assets. Pass it through --factors.")
    is_factor = np.isin(rows.asset, codes)
    written = table_of_rows(observed.name, replace(rows, columns={column: rows[column]}).take(is_factor))
    written.is_signed[:] = observed.is_decimal
    rows.keep(~is_factor)
    record.note(f"{observed.name}: {first_few(written.names, len(codes))} count as factors, and not as assets.")
    return factor_table(rates.in_decimals(written, options, record))


def _main_rows(inputs: Inputs, factors: Factors, past: Past | None, options: ImportOptions, record: Record) -> Contents:
    old = past.contents if past else None
    if old and not inputs.main:
        return replace(old, monthly=old.monthly.copy(), fine=old.fine and old.fine.copy(), tails=dict(old.tails))
    series = to_series(inputs.main, factors, past, options, record)
    if inputs.crsp.formats:
        apply_crsp_rules(series.monthly, inputs.crsp, series.name, options, record)
    if inputs.daily and series.fine is not None:
        raise DataError(f"{series.name} is {series.frequency} already. Drop --daily.")
    monthly, fine, tails = series.monthly, series.fine, {series.frequency: series.tail}
    dating.cut(monthly, options, "monthly")
    monthly.columns = {name: monthly.columns[name] for name in MONTHLY_COLUMNS if name in monthly.columns}
    if not (past and old):
        return Contents(monthly=monthly, fine=fine, finest=series.frequency, tails=tails)
    past.refuse_lost_columns(monthly, series.name)
    monthly = past.merged(old.monthly, monthly, "monthly", fine and past.completed_months(monthly, fine))
    if fine is None:
        return Contents(monthly=monthly, fine=old.fine and old.fine.copy(), finest=old.finest, tails=old.tails | tails)
    fine = fine if old.fine is None else past.merged(old.fine, fine, series.frequency)
    return Contents(monthly=monthly, fine=fine, finest=series.frequency, tails=old.tails | tails)


def _with_column(rows: Rows, update: Rows, past: Past | None, frequency: str = "monthly") -> Rows:
    """`update` has the same rows and one column. A store's own values of it stay."""
    ((name, column),) = update.columns.items()
    held = past and (past.contents.monthly if frequency == "monthly" else past.contents.fine)
    if past and held and name in held.columns:
        held = with_names(replace(held, columns={name: held[name]}), rows.names)
        if column.dtype.kind == "f":
            update.columns[name] = np.where(np.isnan(column), rows[name], column)
        whole = past.merged(held, update, frequency)  # type: ignore[arg-type]
        column = whole[name][np.searchsorted(whole.keys(), rows.keys())]
    return replace(rows, columns=rows.columns | {name: column})


def _finish_months(rows: Rows, source: str, keeps_blanks: bool) -> None:
    if "mcap" in rows.columns and not (rows["mcap"] > 0).any():
        del rows.columns["mcap"]
    if not keeps_blanks:
        rows.keep(~np.isnan(rows["ret"]) | rows["delisted"] | (rows.columns.get("mcap", 0) > 0))
    if len(events := np.flatnonzero(rows["delisted"])):
        ended = np.full(len(rows.names), np.iinfo("int32").max, "int32")
        np.minimum.at(ended, rows.asset[events], rows.time[events])
        lasts = rows.lasts()
        if (rows.time[lasts] > ended[rows.asset[lasts]]).any():
            rows.columns["eligible"] = rows["eligible"] & (rows.time <= ended[rows.asset])
    values.trim_to_returns(rows, source)
    for name in ("eligible", "delisted", "spans_gap"):
        rows.columns[name] = rows[name]
    if "member" in rows.columns and rows["member"].all():
        del rows.columns["member"]
    rows.drop_unused_names()


def _attach_daily(
    contents: Contents, inputs: Inputs, factors: Factors, past: Past | None, options: ImportOptions, record: Record
) -> None:
    monthly, options = contents.monthly, options.for_daily_files()
    series = to_series(inputs.daily, factors, past, options, record, until=int(monthly.time.max()))
    source, is_crsp = inputs.main[0].name if inputs.main else "the store", bool(inputs.crsp.formats)
    fine = side_files.checked_daily(monthly, source, is_crsp, series, past is not None, options, record)
    contents.fine = past.merged(contents.fine, fine, "daily") if past and contents.fine else fine
    contents.finest, contents.tails["daily"] = "daily", series.tail


def _finish_fine_rows(contents: Contents) -> None:
    monthly, fine = contents.monthly, contents.fine
    if fine is not None:
        fine = with_names(fine, monthly.names)
        fine.keep((fine.time >= first_day(monthly.time.min())) & (fine.time <= last_day(monthly.time.max())))
        date_delistings(monthly, fine)
        is_kept = {name: name in ("ret", "member") or fine[name].any() for name in FINE_COLUMNS if name in fine.columns}
        fine.columns = {name: fine[name] for name, keeps in is_kept.items() if keeps}
    contents.fine, contents.finest = (fine, contents.finest) if fine else (None, "monthly")


def _apply_membership(
    contents: Contents, spells: Rows, past: Past | None, options: ImportOptions, record: Record
) -> None:
    monthly, fine = contents.monthly, contents.fine
    by_month, by_day = membership(
        monthly, fine, spells, options.members.name if options.members else "members", options, record
    )
    contents.monthly = _with_column(monthly, replace(monthly, columns={"member": by_month}), past)
    if fine is not None and by_day is not None:
        contents.fine = _with_column(fine, replace(fine, columns={"member": by_day}), past, contents.finest)


def _set_factors(contents: Contents, factors: Factors, past: Past | None, record: Record) -> None:
    if contents.finest != "weekly" or contents.fine is None:
        if not factors.weekly.empty:
            raise DataError("Weekly factors fit only weekly returns. Use the daily or monthly file.")
        contents.factors, contents.fine_factors = factors.monthly, factors.daily
        return
    weekly = factors.on("weekly", contents.fine.time)
    if past:
        weekly = past.merged_factors(past.contents.fine_factors, weekly, "weekly")
    # A month of a weekly store is the weeks that end in it, so its factors are those weeks' too.
    monthly = no_factors() if weekly.empty else months_of_factors(weekly, "weekly")
    if len(others := factors.monthly.columns.difference(monthly.columns, sort=False)):
        monthly = factors.monthly if monthly.empty else monthly.join(factors.monthly[others], how="outer")
        if others.tolist() != ["RF"]:
            record.caveat("Monthly factors are up to six days out of step with months made of weeks. Daily ones fit.")
    contents.factors = past.merged_factors(past.contents.factors, monthly, "monthly") if past else monthly
    contents.fine_factors = weekly


def _note_what_is_lacking(contents: Contents, inputs: Inputs, record: Record) -> None:
    monthly = contents.monthly
    first, last = int(monthly.time.min()), int(monthly.time.max())
    if len(inputs.main) > 1:
        kept = set(monthly.names)
        if short := [one.name for one in inputs.main if kept.isdisjoint(one.names)]:
            record.note(f"Too short to give a month's return, and left out: {first_few(short, len(short))}.")
    elif inputs.main and (short := sorted(set(inputs.main[0].names) - set(monthly.names))) and not inputs.crsp.formats:
        record.note(f"Without a month's return, and left out: {first_few(short, len(short))}.")
    covered: pd.DataFrame = contents.factors.set_axis(months_of(contents.factors.index)).reindex(range(first, last + 1))
    lacking = covered.isna().to_numpy()
    if len(gaps := np.flatnonzero(lacking.any(axis=1))):
        names = ", ".join(covered.columns[lacking[gaps[0]]])
        record.note(f"No {names} for {month_name(first + gaps[0])}. A run that needs that month will be refused.")
    side_files.note_months_without_caps(monthly, record)
    if contents.fine is not None:
        side_files.note_early_ends(monthly, contents.fine, record)
