"""CRSP's side tables applied to monthly rows: common-stock filters and delisting returns."""

from dataclasses import dataclass, field

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.time.months import last_day, month_name, month_of
from backtest.data.audit import values
from backtest.data.audit.cells import Audit
from backtest.data.options import ImportOptions
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, concatenate, row_keys, with_names

NO_EXCHANGE = 0
NYSE_OR_AMEX = 1
NASDAQ = 2

# Why a stock left, as far as imputation cares. Where files differ, the highest counts.
ACTIVE = 0
UNKNOWN_REASON = 1
OTHER_REASON = 2
PERFORMANCE = 3

# Whether a legacy DLRET holds the payoff, or only a partial month's trading. Again the highest counts.
UNDATED = 0
PERHAPS_PARTIAL = 1
PAID = 2
PARTIAL = 3


@dataclass
class CrspTables:
    """What the CRSP files of one import hold, beside the returns.

    Attributes:
        columns: simplified headings, over all files.
        spells: `eligible` and `exchange`, from each date on.
        delistings: each one's `payoff`, `reason` and `payment`.
        fates: the same from a CIZ stock file, where any row of a security may tell how it ends.
        stored_exchanges: in an update, each security's last exchange before it.
    """

    formats: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)
    spells: list[Rows] = field(default_factory=list)
    delistings: list[Rows] = field(default_factory=list)
    fates: list[Rows] = field(default_factory=list)
    stored_exchanges: dict[str, int] = field(default_factory=dict)


def apply_crsp_rules(rows: Rows, tables: CrspTables, source: str, options: ImportOptions, record: Record) -> None:
    """Mark the common stocks among sorted monthly `rows`, and put each delisting's payoff into its month's return."""
    if len(tables.formats) > 1:
        raise DataError("Legacy and CIZ stock files treat delistings differently. Import one format at a time.")
    if not len(rows):
        return
    if "eligible" not in rows.columns and any(tables.spells):
        _classify(rows, _on_assets_of(rows, tables.spells))
    if options.all_securities:
        rows.columns.pop("eligible", None)
    elif not tables.columns & {"shrcd", "sharetype", "securitytype", "securitysubtype"}:
        record.caveat("The CRSP files have no share codes, so funds, REITs and foreign shares may be held.")
    else:
        record.note("Only common stocks on NYSE, AMEX and Nasdaq are eligible. Every return is kept.")

    events = _delistings_by_month(rows, tables, Audit(f"{source} (delistings)", "monthly", options, record))
    if "CIZ" in tables.formats:
        _apply_ciz(rows, events, tables, options, record)
    elif tables.delistings:
        _apply_legacy(rows, events, tables, options, record)
    if not options.delistings_included:
        _account_for_silent_ends(rows, tables, source, record)


def _account_for_silent_ends(rows: Rows, tables: CrspTables, source: str, record: Record) -> None:
    """Refuse, or put in a caveat, the securities that end before the file does without a delisting."""
    finals = rows.lasts()
    ends_early = rows.time[finals] < rows.time[finals].max()
    is_silent = ends_early & ~rows["delisted"][finals]
    ended = rows.names[rows.asset[finals[is_silent]]]
    if not len(ended):
        return
    is_informed = tables.delistings or tables.fates or "delisted" in rows.columns
    if not is_informed and "legacy" in tables.formats:
        raise DataError(
            f"{source} has no delisting returns, so the last losses of {len(ended):,} securities that end early "
            f"({first_few(ended, len(ended), 3)}) would vanish. Export DLRET and DLSTCD, add the msedelist table as "
            "another FILE, or pass --delistings-included if RET already holds them."
        )
    advice = "" if tables.delistings or "unpaid" in rows.columns else " Export MthDelFlg, or add the stkdelists table."
    record.caveat(
        f"{len(ended):,} securities end early with no delisting record, so a last loss may be missing.{advice}"
    )


def _on_assets_of(rows: Rows, parts: list[Rows]) -> Rows:
    table = with_names(concatenate([part.take(slice(None)) for part in parts]), rows.names)
    table.sort()
    return table


def _classify(rows: Rows, spells: Rows) -> None:
    """Each month takes the latest spell begun by its end, so a name that ends mid-month still applies."""
    at = np.searchsorted(spells.keys(), row_keys(rows.asset, last_day(rows.time)), "right") - 1
    found = np.append(spells.asset, -1)[at] == rows.asset
    for name, column in spells.columns.items():
        rows.columns[name] = np.append(column, column.dtype.type(0))[np.where(found, at, -1)]


def _delistings_by_month(rows: Rows, tables: CrspTables, audit: Audit) -> Rows:
    kinds = {"payoff": float, "reason": "int8", "payment": "int8", "lacks_payoff": bool}
    nothing = Rows(rows.names, rows.asset[:0], rows.time[:0], {name: np.zeros(0, kind) for name, kind in kinds.items()})
    events = _on_assets_of(rows, [nothing, *tables.delistings])
    events.time = month_of(events.time)
    if tables.fates:
        fates = _on_assets_of(rows, tables.fates)
        fates.time = rows.time[_final_rows(rows)[fates.asset]]
        # A security that lasts as long as the file leaves later, unless its flag says otherwise.
        fates.keep(np.isin(fates.asset, rows.asset[rows["delisted"]]) | (fates.time < rows.time.max()))
        events = _on_assets_of(rows, [events, fates.take(~np.isin(fates.asset, events.asset))])
    events.keep((events["reason"] != ACTIVE) & (events.time >= rows.time.min()) & (events.time <= rows.time.max()))
    events.columns["ret"] = events.columns.pop("payoff")
    values.drop_impossible(events, "ret", audit)
    values.collapse_duplicates(events, audit)
    return events


def _final_rows(rows: Rows) -> Ints:
    """By asset code."""
    finals = rows.lasts()
    by_asset = np.zeros(len(rows.names), int)
    by_asset[rows.asset[finals]] = finals
    return by_asset


def _positions(rows: Rows, events: Rows) -> Ints:
    """Where each event belongs among the rows. Nearly all lie at their asset's end, so the search starts there."""
    first = rows.asset.searchsorted(events.asset, "left")
    at = rows.asset.searchsorted(events.asset, "right")
    while True:
        lies_earlier = (at > first) & (rows.time[at - 1] >= events.time)
        if not lies_earlier.any():
            return at
        at[lies_earlier] -= 1


def _apply_legacy(rows: Rows, events: Rows, tables: CrspTables, options: ImportOptions, record: Record) -> None:
    """RET leaves the delisting out, so it is compounded in, on a new row if the month has none."""
    at = _positions(rows, events)
    found = at.clip(max=len(rows) - 1)
    is_new = (rows.asset[found] != events.asset) | (rows.time[found] != events.time)
    if is_new.any():
        rows.asset = np.insert(rows.asset, at[is_new], events.asset[is_new])
        rows.time = np.insert(rows.time, at[is_new], events.time[is_new])
        for name, column in rows.columns.items():
            rows.columns[name] = np.insert(column, at[is_new], np.nan if column.dtype.kind == "f" else 0)
        at += np.cumsum(is_new) - is_new
    rows.add_flag("delisted")
    rows["delisted"][at] = True
    if options.delistings_included:
        return
    _refuse_doubtful_payoffs(events)
    is_known = ~np.isnan(events["ret"])
    _compound(rows, at[is_known], events["ret"][is_known])
    record.note(f"Compounded {int(is_known.sum()):,} delisting returns into RET.")
    is_partial = np.isin(events["payment"], (PARTIAL, PERHAPS_PARTIAL)) & (events["reason"] == PERFORMANCE)
    _impute(rows, at[~is_known | is_partial], events["reason"][~is_known | is_partial], tables, options, record)


def _refuse_doubtful_payoffs(events: Rows) -> None:
    """Imputing on top of a real payoff would count the loss twice, and not imputing could miss it."""
    is_reported = np.abs(events["ret"]) > 0
    doubtful = np.flatnonzero(is_reported & (events["payment"] == PERHAPS_PARTIAL) & (events["reason"] == PERFORMANCE))
    if len(doubtful):
        cells = (
            f"{events.names[events.asset[at]]} {month_name(events.time[at])} ({events['ret'][at]:g})" for at in doubtful
        )
        raise DataError(
            f"The CRSP files cannot show whether these delisting returns hold the payoff or only the month's trading: "
            f"{first_few(cells, len(doubtful))}. Export DLSTDT or DLPRC too, or add the msedelist table as another "
            "FILE. To take DLRET as it is, remove the column DLPDT."
        )


def _apply_ciz(rows: Rows, events: Rows, tables: CrspTables, options: ImportOptions, record: Record) -> None:
    """MthRet holds the payoff unless its flag says otherwise. Without flags, it lacks only unknown payoffs."""
    if "unpaid" not in rows.columns and len(events):
        finals = _final_rows(rows)[events.asset]
        rows.columns["delisted"] = np.zeros(len(rows), bool)
        rows.columns["unpaid"] = np.zeros(len(rows), bool)
        rows["delisted"][finals] = True
        rows["unpaid"][finals] = (events["lacks_payoff"] & np.isnan(events["ret"])) | np.isnan(rows["ret"][finals])
    if "unpaid" not in rows.columns or options.delistings_included:
        return
    reasons = np.full(len(rows.names), UNKNOWN_REASON)
    payoffs = np.full(len(rows.names), np.nan)
    reasons[events.asset] = events["reason"]
    payoffs[events.asset] = events["ret"]
    at = np.flatnonzero(rows["unpaid"])
    at = at[np.diff(rows.asset[at], append=-1) != 0]  # each asset's last
    is_known = ~np.isnan(payoffs[rows.asset[at]])
    _compound(rows, at[is_known], payoffs[rows.asset[at[is_known]]])
    if is_known.any():
        record.note(f"Compounded {int(is_known.sum()):,} delisting returns that CIZ returns leave out.")
    _impute(rows, at[~is_known], reasons[rows.asset[at[~is_known]]], tables, options, record)


def _impute(rows: Rows, at: Ints, reasons: Ints, tables: CrspTables, options: ImportOptions, record: Record) -> None:
    """Shumway's substitutes. A delisting of unknown reason counts as a failure, so that no loss is dropped."""
    failed: Flags = (reasons == PERFORMANCE) | (reasons == UNKNOWN_REASON)
    if not failed.any():
        return
    at = at[failed]
    on_nasdaq = np.zeros(int(failed.sum()), bool)
    if "exchange" in rows.columns:
        exchanges = _last_exchange(rows, at)
        stored = [tables.stored_exchanges.get(name, NO_EXCHANGE) for name in rows.names[rows.asset[at]]]
        on_nasdaq = np.where(exchanges == NO_EXCHANGE, stored, exchanges) == NASDAQ
    else:
        record.caveat("The CRSP files name no exchange, so every imputed delisting return is the NYSE one.")
    nyse, nasdaq = options.impute
    _compound(rows, at, np.where(on_nasdaq, nasdaq, nyse))
    record.note(f"Imputed {len(at):,} missing delisting returns: {nyse:.0%} on NYSE and AMEX, {nasdaq:.0%} on Nasdaq.")
    unexplained = int((reasons == UNKNOWN_REASON).sum())
    if unexplained:
        record.caveat(
            f"{unexplained:,} delistings have neither a return nor a reason, and were imputed as failures. "
            "DLSTCD or the stkdelists table gives the reason."
        )


def _last_exchange(rows: Rows, at: Ints) -> Ints:
    """A delisting row often has none, so look back through the asset's rows."""
    at = at.copy()
    while True:
        has_earlier_row = (at > 0) & (rows.asset[at - 1] == rows.asset[at])
        looks_back = has_earlier_row & (rows["exchange"][at] == NO_EXCHANGE)
        if not looks_back.any():
            return rows["exchange"][at]
        at[looks_back] -= 1


def _compound(rows: Rows, at: Ints, payoffs: Floats) -> None:
    traded = rows["ret"][at]
    rows["ret"][at] = np.where(np.isnan(traded), payoffs, (1 + traded) * (1 + payoffs) - 1)
