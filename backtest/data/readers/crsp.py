"""CRSP exports, legacy and CIZ: stock files, and the name and delisting tables that go with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.data.importing import crsp_rules as rules
from backtest.data.importing.crsp_rules import CrspTables
from backtest.data.observed import Meaning, Observed
from backtest.data.options import ImportOptions
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.body import Body, RowBatch
from backtest.data.readers.cells.dates import NO_DATE
from backtest.data.readers.cells.header import Header, header_with
from backtest.data.readers.cells.headings import ASSET_NAMES, simplified
from backtest.data.readers.cells.numbers import LETTER_OR_MISSING
from backtest.data.readers.cells.sheets import Sheet
from backtest.data.readers.cells.vendors import Vendor, vendor_of
from backtest.data.readers.detection.choice import as_told
from backtest.data.readers.detection.layout import ASSET, CAP, DATE, VALUE, Layout
from backtest.data.store.rows import Rows, concatenate

CRSP = Vendor("CRSP")
_RETURNS = ("mthret", "dlyret", "ret")
_DATES = ("mthcaldt", "dlycaldt", "date", "caldt", "yyyymm", "yyyymmdd")
_SPELL_STARTS, _DELISTING_DATES = ("namedt", "secinfostartdt"), ("dlstdt", "delistingdt")
_ONLY_IN_CRSP = ("dlret", "dlstcd", "shrcd", "mthret", "dlyret")
_MISSING_CODES = (-44, -55, -66, -77, -88, -99)
_THOUSAND = 1e3

_FILTERS, _EXCHANGE = "common-stock filter", "exchange"
_PRICE, _SHARES = "price", "shares"
_FLAG, _PAYOFF, _CODE, _ACTION = "delisting flag", "delisting return", "delisting code", "delisting action"
_LEFT_ON, _PAID_ON, _PRICED_LATER = "delisting date", "payment date", "price after delisting"
_HEADINGS = {
    _PRICE: ("mthprc", "dlyprc", "prc"),
    _SHARES: ("shrout",),
    _EXCHANGE: ("exchcd", "primaryexch"),
    _FLAG: ("mthdelflg", "dlydelflg"),
    _PAYOFF: ("dlret", "delret"),
    _CODE: ("dlstcd",),
    _ACTION: ("delactiontype",),
    _LEFT_ON: ("dlstdt",),
    _PAID_ON: ("dlpdt",),
    _PRICED_LATER: ("dlprc",),
}


def _spellings(meanings: dict[int, int]) -> dict[str, int]:
    return {str(code): meaning for code, meaning in meanings.items()}


_EXCHANGES = _spellings(dict.fromkeys([1, 2, 31, 32], rules.NYSE_OR_AMEX) | dict.fromkeys([3, 33], rules.NASDAQ))
_EXCHANGES |= {"n": rules.NYSE_OR_AMEX, "a": rules.NYSE_OR_AMEX, "q": rules.NASDAQ}
_COMMON_STOCK = {
    "shrcd": _spellings({10: 1, 11: 1}),
    "exchcd": _spellings({1: 1, 2: 1, 3: 1}),
    **{
        column: dict.fromkeys(allowed.split(), 1)
        for column, allowed in {
            "sharetype": "ns", "securitytype": "eqty", "securitysubtype": "com", "usincflg": "y",
            "issuertype": "acor corp", "primaryexch": "n a q", "conditionaltype": "rw nw", "tradingstatusflg": "a",
        }.items()
    },
}  # fmt: skip
_REASON_OF_CODE = _spellings(
    dict.fromkeys(range(100, 200), rules.ACTIVE)
    | dict.fromkeys(range(200, 1000), rules.OTHER_REASON)
    | dict.fromkeys([500, *range(520, 585)], rules.PERFORMANCE)
)
_UNSTATED = -1
_REASON_OF_ACTION = {"gdr": rules.PERFORMANCE, "n/a": rules.ACTIVE, "na": rules.ACTIVE, "": _UNSTATED}
_UNKNOWN_PAYOFFS = dict.fromkeys(["s", "t", "p", ".s", ".t", ".p"], 1) | _spellings({-55: 1, -66: 1, -99: 1})
_LISTED, _PAYOFF_INCLUDED, _PAYOFF_EXCLUDED = 0, 1, 2
_STATUS_OF_FLAG = {"n": _LISTED, "": _LISTED, "m": _PAYOFF_EXCLUDED, "g": _PAYOFF_EXCLUDED}


@dataclass
class CrspLayout(Layout):
    format: str = ""  # of a stock file: legacy or CIZ


def detect_crsp(sheet: Sheet, options: ImportOptions) -> CrspLayout | None:
    dates = [*_DATES, *_SPELL_STARTS, *_DELISTING_DATES]
    header = header_with(sheet, ["permno"], dates) or header_with(sheet, ASSET_NAMES, dates, _ONLY_IN_CRSP)
    if header is None or options.kind == "prices" or vendor_of(header.cells).name:
        return None
    asset = (
        header.named(options.asset_column)
        if options.asset_column in header.cells
        else header.find(["permno", *ASSET_NAMES])
    )
    is_unmistakable = header.has(*_ONLY_IN_CRSP)
    has_caps = any(map(headings.cap_scale, header.cells))
    if not is_unmistakable and (has_caps or header.has("delisted") or options.asset_column or options.cap_column):
        return None  # someone's cleaned table that kept CRSP's identifier
    roles = {role: [at] for role, names in _HEADINGS.items() if (at := header.find(names)) is not None}
    roles[_FILTERS] = [header.positions[name] for name in _COMMON_STOCK if header.has(name)]
    value = _return_column(header, options) if header.has(*_DATES) else None
    if value is not None and (is_unmistakable or simplified(header.cells[value]) in _RETURNS):
        return _stock_layout(header, {ASSET: [asset or 0], VALUE: [value], **roles}, options)
    for names, shape in ((_DELISTING_DATES, "delistings"), (_SPELL_STARTS, "security information")):
        if (date := header.find(names)) is not None:
            return CrspLayout(header, shape, {DATE: [date], ASSET: [asset or 0], **roles}, vendor=CRSP)
    has_returns = options.value_column or any(_is_total_return(name) for name in header.cells)
    if not has_returns and header.has("prc", "retx", "mthprc", "mthretx", "dlyprc", "dlyretx"):
        raise DataError(f"{sheet.name} is a CRSP export without total returns. Export RET, MthRet or DlyRet.")
    return None


def _is_total_return(heading: str) -> bool:
    meaning = headings.meaning_of(heading)
    return meaning is not None and meaning.kind == "returns" and not meaning.lacks_dividends


def _return_column(header: Header, options: ImportOptions) -> int | None:
    """RET, perhaps renamed. An adjusted return is the user's own work, with delistings already in it."""
    if options.value_column:
        columns = [header.named(options.value_column)]
    elif (own := header.find(_RETURNS)) is not None:
        return own
    else:
        columns = list(range(len(header.cells)))
    names = {at: header.cells[at] for at in columns}
    plain = [at for at, name in names.items() if _is_total_return(name) and "adjusted" not in headings.words_of(name)]
    return plain[0] if len(plain) == 1 else None


def _stock_layout(header: Header, roles: dict[str, list[int]], options: ImportOptions) -> CrspLayout:
    date = header.named(options.date_column) if options.date_column else header.find(_DATES)
    own_caps = [at for at, name in enumerate(header.cells) if headings.cap_scale(name)]
    if options.cap_column:
        caps = [header.named(options.cap_column)]
    else:
        caps = [header.positions[name] for name in ("mthcap", "dlycap") if header.has(name)][:1] or own_caps[:1]
    is_crsps_cap = not caps or simplified(header.cells[caps[0]]) in ("mthcap", "dlycap")
    if caps or _PRICE not in roles:
        roles.pop(_SHARES, None)
    form = "CIZ" if header.has("mthret", "dlyret", "mthdelflg", "dlydelflg") else "legacy"
    meaning = headings.meaning_of(header.cells[roles[VALUE][0]]) or Meaning("returns")
    return CrspLayout(
        header,
        f"a {form} stock file",
        {DATE: [date or 0], **roles, CAP: caps},
        as_told(meaning, options),
        CRSP,
        cap_scale=_THOUSAND if is_crsps_cap else headings.cap_scale(header.cells[caps[0]]) or 1.0,
        format=form,
    )


def read_crsp(layout: CrspLayout, options: ImportOptions, tables: CrspTables) -> Observed | None:
    """A stock file's returns. Delistings and security information go into `tables`."""
    numeric = [at for role in (VALUE, CAP, _PRICE, _SHARES, _PAYOFF) for at in layout.columns(role)]
    others = [at for columns in layout.roles.values() for at in columns]
    body = Body(layout.header, layout.only(DATE), numeric, others, options)
    body.may_be_empty = not layout.format
    tables.columns |= set(layout.header.positions)
    if layout.format:
        return _read_stock_file(layout, body, tables)
    describes_delistings = layout.shape == "delistings"
    for batch in body:
        columns = _delistings(layout, batch)[1] if describes_delistings else _classification(layout, batch)
        body.keep_rows(batch, layout.only(ASSET), columns)
    rows = body.take_rows(layout.only(ASSET))
    if describes_delistings:
        tables.delistings.append(_with_payment(rows, layout, body))
    else:
        tables.spells.append(rows)
    return None


def _read_stock_file(layout: CrspLayout, body: Body, tables: CrspTables) -> Observed:
    events = []
    for batch in body:
        columns = {"ret": _returns(batch, layout.only(VALUE)), **_classification(layout, batch)}
        prices = np.abs(batch.numbers(layout.column(_PRICE), LETTER_OR_MISSING))
        columns["priced"] = prices > 0
        if layout.columns(CAP) or layout.columns(_SHARES):
            size = batch.numbers(layout.column(CAP) if layout.columns(CAP) else layout.only(_SHARES), LETTER_OR_MISSING)
            caps = size * layout.cap_scale if layout.columns(CAP) else prices * size * layout.cap_scale
            columns["mcap"] = np.where(caps > 0, caps, np.nan)
        if _FLAG in layout.roles:
            status = batch.lookup(layout.only(_FLAG), _STATUS_OF_FLAG, _PAYOFF_INCLUDED)
            columns["delisted"] = status != _LISTED
            columns["unpaid"] = (status == _PAYOFF_EXCLUDED) | (columns["delisted"] & np.isnan(columns["ret"]))
        body.keep_rows(batch, layout.only(ASSET), columns)
        if layout.roles.keys() & {_PAYOFF, _CODE, _ACTION}:
            at, delistings = _delistings(layout, batch)
            events.append((body.kept_rows - len(batch) + at, delistings))
    rows = body.take_rows(layout.only(ASSET))
    if events:
        found = concatenate([Rows(rows.names, rows.asset[at], rows.time[at], one) for at, one in events])
        (tables.fates if layout.format == "CIZ" else tables.delistings).append(_with_payment(found, layout, body))
    tables.formats.add(layout.format)
    is_decimal = layout.only(VALUE) in body.percent_columns
    return Observed(layout.name, rows, layout.meaning, is_decimal=is_decimal, is_crsp=True)


def _returns(batch: RowBatch, column: int | None) -> Floats:
    values = batch.numbers(column, LETTER_OR_MISSING)
    return np.where(np.isin(values, _MISSING_CODES), np.nan, values) if (values < -1).any() else values


def _classification(layout: Layout, batch: RowBatch) -> dict[str, Any]:
    columns = {}
    if tests := [batch.lookup(at, _COMMON_STOCK[simplified(layout.label(at))], 0) for at in layout.columns(_FILTERS)]:
        columns["eligible"] = np.logical_and.reduce(tests)
    if _EXCHANGE in layout.roles:
        columns["exchange"] = batch.lookup(layout.only(_EXCHANGE), _EXCHANGES, 0)
    return columns


def _delistings(layout: CrspLayout, batch: RowBatch) -> tuple[Ints, dict[str, Any]]:
    """The rows that may tell of a delisting, and for each its payoff and reason. ACTIVE means that there was none."""
    at: Ints = np.arange(len(batch))
    if layout.format:  # nearly all rows of a stock file are blank here
        at = batch.filled([column for role in (_PAYOFF, _CODE, _ACTION) for column in layout.columns(role)])
        roles = (_PAYOFF, _CODE, _ACTION, _PAID_ON, _LEFT_ON, _PRICED_LATER)
        batch = batch.take(at, [column for role in roles for column in layout.columns(role)])
    payoff = _returns(batch, layout.column(_PAYOFF))
    is_event = ~np.isnan(payoff) if layout.format else np.ones(len(batch), bool)
    if _PAYOFF in layout.roles and _CODE not in layout.roles:
        is_event |= batch.lookup(layout.only(_PAYOFF), _UNKNOWN_PAYOFFS, 0) > 0
    reason = np.where(is_event, rules.UNKNOWN_REASON, rules.ACTIVE).astype("int8")
    for role, reasons, otherwise in (
        (_CODE, _REASON_OF_CODE, _UNSTATED),
        (_ACTION, _REASON_OF_ACTION, rules.OTHER_REASON),
    ):
        if role in layout.roles:
            stated = batch.lookup(layout.only(role), reasons, otherwise)
            reason = np.where(stated == _UNSTATED, reason, stated)
    columns = {"payoff": payoff, "reason": reason, "lacks_payoff": np.isnan(payoff) & (_PAYOFF in layout.roles)}
    if _PAID_ON in layout.roles:
        columns |= {
            role: batch.codes(layout.only(role))
            for role in (_PAID_ON, _LEFT_ON)
            if role in layout.roles and layout.only(role) != layout.only(DATE)
        }
        columns[_PRICED_LATER] = np.abs(batch.numbers(layout.column(_PRICED_LATER), LETTER_OR_MISSING)) > 0
    return at, columns


def _with_payment(events: Rows, layout: Layout, body: Body) -> Rows:
    """A legacy DLRET that is paid by the delisting date holds only the month's trading, and not the payoff."""

    def days(role: str) -> Ints:
        return body.days_in(layout.only(role))[events.columns.pop(role)]

    payment = np.full(len(events), rules.UNDATED, "int8")
    if _PAID_ON in events.columns:
        paid, left = days(_PAID_ON), days(_LEFT_ON) if _LEFT_ON in events.columns else events.time
        is_partial = (paid <= np.where(left == NO_DATE, events.time, left)) & ~events.columns.pop(_PRICED_LATER)
        partial = rules.PARTIAL if _LEFT_ON in layout.roles else rules.PERHAPS_PARTIAL
        payment = np.select([paid == NO_DATE, is_partial], [rules.UNDATED, partial], rules.PAID).astype("int8")
    events.columns["payment"] = payment
    return events
