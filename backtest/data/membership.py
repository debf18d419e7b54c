"""Index membership, tested when a portfolio is formed and never used to drop returns."""

import re

import numpy as np

from backtest.core.errors import DataError, SettingsError
from backtest.core.months import day_name, month_name, month_of, parse_month
from backtest.data.options import ImportOptions, Record
from backtest.data.provenance import SURVIVORSHIP_BIASED
from backtest.data.readers.body import Body, header_with
from backtest.data.readers.dates import NO_DATE
from backtest.data.readers.layout import ASSET_NAMES
from backtest.data.readers.numbers import MISSING
from backtest.data.readers.sheets import Sheet
from backtest.data.rows import Rows, codes_in, row_keys
from backtest.data.trading_days import last_trading_days

_STARTS = ("mbrstartdt", "start", "startdate", "from", "fromdate", "added", "dateadded", "begin")
_ENDS = ("mbrenddt", "ending", "end", "enddate", "thru", "thrudate", "to", "removed", "dateremoved")
_OPEN_END = np.iinfo("int32").max


def read_spells(sheet: Sheet, options: ImportOptions) -> Rows:
    """One row per spell, dated at its start, with its last day in `end`."""
    header = header_with(sheet, ASSET_NAMES, _STARTS, _ENDS)
    if header is None:
        raise DataError(f"{sheet.name} is not a membership table: it needs columns such as permno, start and ending.")
    asset, start, end = (header.find(names) or 0 for names in (ASSET_NAMES, _STARTS, _ENDS))
    body = Body(header, start, [], [asset, end], options)
    body.witnesses = [start, end]
    body.share_codes(end, start)  # both columns decide between day-first and month-first
    for batch in body:
        ends = batch.codes(end)
        body.keep_rows(batch, asset, {"end_code": ends})
    texts = body.codes_of(end).texts
    spells = body.take_rows(asset)
    codes = spells.columns.pop("end_code")
    ends = body.days_of_codes()[codes]
    for code in set(codes[ends == NO_DATE].tolist()):
        if not re.match(MISSING, texts[code]) and not re.match(r"9999|.*9999$", texts[code]):
            raise DataError(
                f"{sheet.name}: the end date '{texts[code]}' is not a date. Leave it empty for current members."
            )
    spells.columns["end"] = np.where(ends == NO_DATE, _OPEN_END, ends)
    for at in np.flatnonzero(spells["end"] < spells.time)[:1]:
        raise DataError(
            f"{sheet.name}: a spell of {spells.names[spells.asset[at]]} "
            f"ends before its start, {day_name(spells.time[at])}."
        )
    return spells


def apply_membership(rows: Rows, spells: Rows, on: str | None, record: Record) -> None:
    """Point in time or, with `on`, the paper's rule."""
    assets = codes_in(rows.names, spells.names)[spells.asset]
    if (assets < 0).all():
        raise DataError(f"The members ('{spells.names[0]}') and the returns ('{rows.names[0]}') share no identifier.")
    if strangers := len(set(spells.asset[assets < 0].tolist())):
        record.note(f"{strangers:,} members have no returns in these files.")
    assets, starts, ends = assets[assets >= 0], spells.time[assets >= 0], spells["end"][assets >= 0]
    first, last = int(rows.time.min()), int(rows.time.max())
    closes = last_trading_days(np.arange(first, last + 1))
    if on is None:
        # The spells of an asset that have begun by a date, less those that have ended before it.
        moments = row_keys(rows.asset, closes[rows.time - first])
        begun = np.searchsorted(np.sort(row_keys(assets, starts)), moments, "right")
        rows.columns["member"] = begun > np.searchsorted(np.sort(row_keys(assets, ends)), moments, "left")
        record.note("Membership is point in time: an asset is eligible only while it is a member.")
        if ends.max() < closes[-1]:
            record.note(
                f"Membership ends in {month_name(month_of(ends.max(keepdims=True))[0])}, before the returns do."
            )
        return
    day = _day_of(on)
    chosen = np.zeros(len(rows.names), bool)
    chosen[assets[(starts <= day) & (day <= ends)]] = True
    complete = np.bincount(rows.asset[~np.isnan(rows["ret"])], minlength=len(chosen)) == last - first + 1
    span = f"{month_name(first)} to {month_name(last)}"
    if not (chosen & complete).any():
        raise DataError(
            f"No member on {day_name(day)} has every return from {span}. Change --members-on, --start or --end."
        )
    rows.columns["member"] = (chosen & complete)[rows.asset]
    record.caveat(
        f"{SURVIVORSHIP_BIASED}: only the {int((chosen & complete).sum()):,} members on {day_name(day)} "
        f"with every return from {span} are held."
    )


def _day_of(text: str) -> int:
    """A month alone, or a weekend that ends one, means its last trading day."""
    close = int(last_trading_days(np.array([parse_month(text)]))[0])
    try:
        return min(close, int(np.datetime64(text, "D").astype(int))) if len(text) > 8 else close
    except ValueError:
        raise SettingsError(f"--members-on must be a date such as 2021-12-31, not '{text}'.") from None
