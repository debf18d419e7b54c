"""CRSP's side tables applied to monthly rows: common-stock filters and delisting returns."""

import numpy as np

from backtest.core.arrays import Flags, Floats, Ints
from backtest.core.errors import DataError, first_few
from backtest.core.months import last_day, month_name, month_of
from backtest.data import checks
from backtest.data.options import ImportOptions, Record
from backtest.data.readers.crsp import ACTIVE, NASDAQ, PERFORMANCE, UNKNOWN_REASON, CrspTables
from backtest.data.rows import Rows, codes_in, concatenate, row_keys


def apply_crsp_rules(rows: Rows, tables: CrspTables, source: str, options: ImportOptions, record: Record) -> None:
    if len(tables.formats) > 1:
        raise DataError("Legacy and CIZ stock files treat delistings differently. Import one format at a time.")
    if "eligible" not in rows.columns and any(tables.spells):
        _classify(rows, _on_assets_of(rows, tables.spells))
    if options.all_securities:
        rows.columns.pop("eligible", None)
    elif not tables.columns & {"shrcd", "sharetype", "securitytype", "securitysubtype"}:
        record.caveat("The CRSP files have no share codes, so funds, REITs and foreign shares may be held.")
    else:
        record.note("Only common stocks on NYSE, AMEX and Nasdaq are eligible. Every return is kept.")

    events = _delistings_by_month(rows, tables, source, options, record)
    if "CIZ" in tables.formats:
        _apply_ciz(rows, events, options, record)
    elif tables.delistings:
        _apply_legacy(rows, events, options, record)
    is_informed = tables.delistings or "delisted" in rows.columns
    ended = rows.names[rows.asset[rows.ends_asset() & (rows.time < rows.time.max()) & ~rows["delisted"]]]
    if not len(ended) or options.delistings_included:
        return
    if not is_informed and "legacy" in tables.formats:
        raise DataError(
            f"{source} has no delisting returns, so the last losses of {len(ended):,} securities that end early "
            f"({first_few(ended, len(ended), 3)}) would vanish. Export DLRET and DLSTCD, add the msedelist table as "
            "another FILE, or pass --delistings-included if RET already holds them."
        )
    advice = "" if is_informed else " Export MthDelFlg, or add the stkdelists table."
    record.caveat(
        f"{len(ended):,} securities end early with no delisting record, so a last loss may be missing.{advice}"
    )


def _on_assets_of(rows: Rows, parts: list[Rows]) -> Rows:
    table = concatenate([part.take(slice(None)) for part in parts])
    table.asset, table.names = codes_in(rows.names, table.names)[table.asset], rows.names
    table.keep(table.asset >= 0)
    table.sort()
    return table


def _classify(rows: Rows, spells: Rows) -> None:
    """Each month takes the latest spell begun by its end, so a name that ends mid-month still applies."""
    at = np.searchsorted(spells.keys(), row_keys(rows.asset, last_day(rows.time)), "right") - 1
    found = np.append(spells.asset, -1)[at] == rows.asset
    for name, values in spells.columns.items():
        rows.columns[name] = np.append(values, values.dtype.type(0))[np.where(found, at, -1)]


def _delistings_by_month(rows: Rows, tables: CrspTables, source: str, options: ImportOptions, record: Record) -> Rows:
    nothing = Rows(rows.names, rows.asset[:0], rows.time[:0], {"payoff": np.zeros(0), "reason": np.zeros(0, "int8")})
    events = _on_assets_of(rows, [nothing, *tables.delistings])
    events.time = month_of(events.time)
    events.keep((events["reason"] != ACTIVE) & (events.time >= rows.time.min()) & (events.time <= rows.time.max()))
    events.columns["ret"] = events.columns.pop("payoff")
    checks.check_values(events, f"{source} (delistings)", options, record, month_name)
    checks.collapse_duplicates(events, f"{source} (delistings)", options, Record(caveats=record.caveats), month_name)
    return events


def _apply_legacy(rows: Rows, events: Rows, options: ImportOptions, record: Record) -> None:
    """RET leaves the delisting out, so it is compounded in, on a new row if the month has none."""
    at = np.searchsorted(keys := rows.keys(), events.keys())
    is_new = keys[np.minimum(at, len(keys) - 1)] != events.keys()
    if is_new.any():
        rows.asset, rows.time = (
            np.insert(getattr(rows, name), at[is_new], getattr(events, name)[is_new]) for name in ("asset", "time")
        )
        for name, values in rows.columns.items():
            rows.columns[name] = np.insert(values, at[is_new], np.nan if values.dtype.kind == "f" else 0)
        at += np.cumsum(is_new) - is_new
    rows.columns["delisted"] = rows["delisted"]
    rows["delisted"][at] = True
    is_paid = ~np.isnan(events["ret"])
    if options.delistings_included:
        return
    _compound(rows, at[is_paid], events["ret"][is_paid])
    record.note(f"Compounded {int(is_paid.sum()):,} delisting returns into RET.")
    _impute(rows, at[~is_paid], events["reason"][~is_paid], options, record)


def _apply_ciz(rows: Rows, events: Rows, options: ImportOptions, record: Record) -> None:
    """MthRet already holds known payoffs. Only the unknown ones are imputed."""
    finals = np.flatnonzero(rows.ends_asset())
    final_of = np.zeros(len(rows.names), int)
    final_of[rows.asset[finals]] = finals
    if "delisted" not in rows.columns and len(events):
        rows.columns["delisted"], rows.columns["unpaid"] = np.zeros((2, len(rows)), bool)
        rows["delisted"][final_of[events.asset]] = True
        rows["unpaid"][final_of[events.asset]] = np.isnan(events["ret"])
    if "unpaid" in rows.columns and not options.delistings_included:
        reasons = np.full(len(rows.names), UNKNOWN_REASON)
        reasons[events.asset] = events["reason"]
        at = np.flatnonzero(rows["unpaid"])
        at = at[np.diff(rows.asset[at], append=-1) != 0]
        record.note("CIZ returns already include known delisting payoffs, so none is added.")
        _impute(rows, at, reasons[rows.asset[at]], options, record)


def _impute(rows: Rows, at: Ints, reasons: Ints, options: ImportOptions, record: Record) -> None:
    """Shumway's substitutes. A delisting of unknown reason counts as a failure, so that no loss is dropped."""
    failed: Flags = (reasons == PERFORMANCE) | (reasons == UNKNOWN_REASON)
    if not failed.any():
        return
    at, on_nasdaq = at[failed], np.zeros(int(failed.sum()), bool)
    if "exchange" in rows.columns:
        listed = np.flatnonzero(rows["exchange"] > 0)
        latest = np.append(listed, 0)[np.searchsorted(listed, at, "right") - 1]
        on_nasdaq = (rows["exchange"][latest] == NASDAQ) & (rows.asset[latest] == rows.asset[at])
    else:
        record.caveat("The CRSP files name no exchange, so every imputed delisting return is the NYSE one.")
    nyse, nasdaq = options.impute
    _compound(rows, at, np.where(on_nasdaq, nasdaq, nyse))
    record.note(f"Imputed {len(at):,} missing delisting returns: {nyse:.0%} on NYSE and AMEX, {nasdaq:.0%} on Nasdaq.")
    if unexplained := int((reasons == UNKNOWN_REASON).sum()):
        record.caveat(
            f"{unexplained:,} delistings have neither a return nor a reason, and were imputed as failures. "
            "DLSTCD or the stkdelists table gives the reason."
        )


def _compound(rows: Rows, at: Ints, payoffs: Floats) -> None:
    traded = rows["ret"][at]
    rows["ret"][at] = np.where(np.isnan(traded), payoffs, (1 + traded) * (1 + payoffs) - 1)
