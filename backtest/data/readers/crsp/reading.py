"""Read a CRSP table by its layout."""

from typing import Any

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.time.months import first_day, month_of
from backtest.core.time.trading_days import frequency_of
from backtest.data.fields import BAR_FIELDS
from backtest.data.importing import crsp_rules as rules
from backtest.data.importing.crsp_rules import CrspTables
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.batches import RowBatch
from backtest.data.readers.cells.body import Body
from backtest.data.readers.cells.dates import NO_DATE
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.numbers import LETTER_OR_MISSING
from backtest.data.readers.crsp import codes
from backtest.data.readers.crsp.layout import (
    ACTION,
    CODE,
    DELISTINGS,
    EXCHANGE,
    FILTERS,
    FLAG,
    LEFT_ON,
    PAID_ON,
    PAYOFF,
    PRICE,
    PRICED_LATER,
    SHARES,
    CrspLayout,
)
from backtest.data.readers.detection.bars import CLOSE
from backtest.data.readers.detection.layout import ASSET, CAP, DATE, VALUE
from backtest.data.store.rows import Rows, concatenate, distinct

_NO_BAR = np.float32("nan")
_SIGNS_OF_DELISTING = (PAYOFF, CODE, ACTION)
_DETAILS_OF_DELISTING = (PAID_ON, LEFT_ON, PRICED_LATER)


def read_crsp(layout: CrspLayout, options: ImportOptions, tables: CrspTables) -> Observed | None:
    """A stock file's returns, with caps in dollars. Delistings and security information go into `tables`."""
    numeric = layout.columns(VALUE, CAP, PRICE, SHARES, PAYOFF)
    others = layout.columns(*(role for role in layout.roles if role not in BAR_FIELDS))
    bars = layout.columns(*BAR_FIELDS)
    body = Body(layout.header, layout.only(DATE), numeric, others, options, bars=bars, may_be_empty=not layout.format)
    tables.columns |= set(layout.header.positions)
    if layout.format:
        tables.formats.add(layout.format)
        return _read_stock_file(layout, body, tables)
    describe = _delistings if layout.shape == DELISTINGS else _classification
    for batch in body:
        body.keep_rows(batch, layout.only(ASSET), describe(layout, batch))
    rows = body.take_rows(layout.only(ASSET))
    if layout.shape == DELISTINGS:
        tables.delistings.append(_with_payment(rows, layout, body, dated_by_day=True))
    else:
        tables.spells.append(rows)
    return None


def _read_stock_file(layout: CrspLayout, body: Body, tables: CrspTables) -> Observed:
    signs = layout.columns(*_SIGNS_OF_DELISTING)
    events = []
    for batch in body:
        if signs:  # nearly all rows are blank there
            filled = batch.filled(signs)
            telling = batch.take(filled, [*signs, *layout.columns(*_DETAILS_OF_DELISTING)])
            events.append((body.kept_rows + filled, _delistings(layout, telling)))
        body.keep_rows(batch, layout.only(ASSET), _stock_columns(layout, batch))
    rows = body.take_rows(layout.only(ASSET))
    if events:
        found = concatenate([Rows(rows.names, rows.asset[at], rows.time[at], columns) for at, columns in events])
        home = tables.fates if layout.format == "CIZ" else tables.delistings
        is_daily = frequency_of(np.diff(distinct(rows.time))) == "daily"
        home.append(_with_payment(found, layout, body, dated_by_day=is_daily))
    is_decimal = layout.only(VALUE) in body.percent_columns
    return Observed(layout.name, rows, layout.meaning, is_decimal=is_decimal, is_crsp=True)


def _stock_columns(layout: CrspLayout, batch: RowBatch) -> dict[str, Any]:
    returns = _returns(batch, layout.only(VALUE))
    signed_prices = batch.numbers(layout.column(PRICE), LETTER_OR_MISSING)  # a minus marks a quote's midpoint
    prices = np.abs(signed_prices)
    columns = {"ret": returns, **_classification(layout, batch), "priced": prices > 0}
    columns |= _bars(layout, batch, signed_prices)
    if layout.columns(CAP, SHARES):
        if layout.columns(CAP):
            sizes = batch.numbers(layout.only(CAP), LETTER_OR_MISSING)
        else:
            sizes = prices * batch.numbers(layout.only(SHARES), LETTER_OR_MISSING)
        columns["mcap"] = np.where(sizes > 0, sizes * layout.cap_scale, np.nan)
    if FLAG in layout.roles:
        status = batch.lookup(layout.only(FLAG), codes.STATUS_OF_FLAG, codes.PAYOFF_INCLUDED)
        columns["delisted"] = status != codes.LISTED
        columns["unpaid"] = (status == codes.PAYOFF_EXCLUDED) | (columns["delisted"] & np.isnan(returns))
    return columns


def _bars(layout: CrspLayout, batch: RowBatch, signed_prices: Floats) -> dict[str, Floats]:
    """On a day without a trade the high and the low are the ask and the bid, which make no bar."""
    names = [name for name in BAR_FIELDS if name in layout.roles]
    if not names:
        return {}
    bars = dict(zip(names, batch.bars(layout.columns(*names)), strict=True))
    prices = np.abs(signed_prices, dtype="float32")
    is_quote = signed_prices < 0
    for name, values in bars.items():
        if name == CLOSE:
            bars[name] = np.where(values > 0, values, prices)
        elif BAR_FIELDS[name].scales_with_prices:
            bars[name] = np.where(is_quote | (values <= 0), _NO_BAR, values)
        else:
            bars[name] = np.where(values < 0, _NO_BAR, values)  # CRSP's code for missing
    return {CLOSE: prices} | bars


def _returns(batch: RowBatch, column: int | None) -> Floats:
    values = batch.numbers(column, LETTER_OR_MISSING)
    may_have_codes = (values < -1).any()
    return np.where(np.isin(values, codes.MISSING_RETURNS), np.nan, values) if may_have_codes else values


def _classification(layout: CrspLayout, batch: RowBatch) -> dict[str, Any]:
    columns = {}
    tests = [batch.lookup(at, codes.COMMON_STOCK[simplified(layout.label(at))], 0) for at in layout.columns(FILTERS)]
    if tests:
        columns["eligible"] = np.logical_and.reduce(tests)
    if EXCHANGE in layout.roles:
        columns["exchange"] = batch.lookup(layout.only(EXCHANGE), codes.EXCHANGES, rules.NO_EXCHANGE)
    return columns


def _delistings(layout: CrspLayout, batch: RowBatch) -> dict[str, Any]:
    """Each row's payoff and reason. The reason ACTIVE means that there was no delisting."""
    payoff = _returns(batch, layout.column(PAYOFF))
    columns = {
        "payoff": payoff,
        "reason": _reasons(layout, batch, payoff),
        "lacks_payoff": np.isnan(payoff) & (PAYOFF in layout.roles),
    }
    if PAID_ON in layout.roles:
        for role in (PAID_ON, LEFT_ON):
            if role in layout.roles and layout.only(role) != layout.only(DATE):
                columns[role] = batch.codes(layout.only(role))
        columns[PRICED_LATER] = np.abs(batch.numbers(layout.column(PRICED_LATER), LETTER_OR_MISSING)) > 0
    return columns


def _reasons(layout: CrspLayout, batch: RowBatch, payoff: Floats) -> Ints:
    is_event = ~np.isnan(payoff) | (layout.shape == DELISTINGS)
    if PAYOFF in layout.roles and CODE not in layout.roles:
        is_event |= batch.lookup(layout.only(PAYOFF), codes.UNKNOWN_PAYOFFS, 0) > 0
    reasons = np.where(is_event, rules.UNKNOWN_REASON, rules.ACTIVE).astype("int8")
    statements = [batch.lookup(at, codes.REASON_OF_CODE, codes.UNSTATED) for at in layout.columns(CODE)]
    statements += [batch.lookup(at, codes.REASON_OF_ACTION, rules.OTHER_REASON) for at in layout.columns(ACTION)]
    for stated in statements:
        reasons = np.where(stated == codes.UNSTATED, reasons, stated)
    return reasons


def _with_payment(events: Rows, layout: CrspLayout, body: Body, dated_by_day: bool) -> Rows:
    """A legacy DLRET that is paid by the delisting date holds only the month's trading, and not the payoff.

    Unless the events are `dated_by_day`, a row's date is its month's end, and the delisting may lie before it.
    """

    def days(role: str) -> Ints:
        return body.days_in(layout.only(role))[events.columns.pop(role)]

    payment = np.full(len(events), rules.UNDATED, "int8")
    if PAID_ON in events.columns:
        paid = days(PAID_ON)
        stated = days(LEFT_ON) if LEFT_ON in events.columns else np.full(len(events), NO_DATE)
        has_own_date = stated != NO_DATE
        left = np.where(has_own_date, stated, events.time)
        is_partial = (paid <= left) & ~events.columns.pop(PRICED_LATER)
        is_shown = dated_by_day or PRICED_LATER in layout.roles
        is_sure = is_shown | (paid <= first_day(month_of(events.time))) | has_own_date
        partial = np.where(is_sure, rules.PARTIAL, rules.PERHAPS_PARTIAL)
        payment = np.select([paid == NO_DATE, is_partial], [rules.UNDATED, partial], rules.PAID).astype("int8")
    events.columns["payment"] = payment
    return events
