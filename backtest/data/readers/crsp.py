"""CRSP exports, legacy and CIZ: stock files, and the name and delisting tables that go with them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import DataError
from backtest.data.options import ImportOptions, Observed
from backtest.data.readers.body import Batch, Body, Header, header_with
from backtest.data.readers.numbers import MISSING
from backtest.data.readers.sheets import Sheet
from backtest.data.readers.tables import CAP_NAMES
from backtest.data.rows import Rows, concatenate

NYSE_OR_AMEX, NASDAQ = 1, 2
# Why a stock left, as far as imputation cares.
ACTIVE, OTHER_REASON, UNKNOWN_REASON, PERFORMANCE = 0, 1, 2, 3

_RETURNS, _DATES = (
    ("mthret", "dlyret", "ret"),
    ("mthcaldt", "dlycaldt", "date", "caldt", "yyyymm", "yyyymmdd"),
)
_SPELL_STARTS, _DELISTING_DATES = ("namedt", "secinfostartdt"), ("dlstdt", "delistingdt")
_LETTER_OR_MISSING = MISSING.replace("^(|", r"^(|\.?[a-z]|")
_MISSING_CODES = (-44, -55, -66, -77, -88, -99)


def _spellings(meanings: dict[int, int]) -> dict[str, int]:
    return {text: meaning for code, meaning in meanings.items() for text in (f"{code}", f"{code}.0")}


_EXCHANGES = _spellings({1: NYSE_OR_AMEX, 2: NYSE_OR_AMEX, 3: NASDAQ, 31: NYSE_OR_AMEX, 32: NYSE_OR_AMEX, 33: NASDAQ})
_EXCHANGES |= {"n": NYSE_OR_AMEX, "a": NYSE_OR_AMEX, "q": NASDAQ}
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
    {
        code: ACTIVE if code < 200 else PERFORMANCE if code == 500 or 520 <= code <= 584 else OTHER_REASON
        for code in range(100, 1000)
    }
)


@dataclass
class CrspTables:
    """What the CRSP files of one import hold, beside the returns."""

    formats: set[str] = field(default_factory=set)
    columns: set[str] = field(default_factory=set)  # simplified names, over all files
    spells: list[Rows] = field(default_factory=list)  # from each date on: eligible, exchange
    delistings: list[Rows] = field(default_factory=list)  # payoff, reason


def read_crsp(sheet: Sheet, options: ImportOptions, tables: CrspTables) -> Observed | str | None:
    """A stock file's returns, a description of a side table that went into `tables`, or None."""
    header = header_with(sheet, ["permno"], [*_DATES, *_SPELL_STARTS, *_DELISTING_DATES])
    if header is None or options.value_column or options.asset_column or options.kind == "prices":
        return None
    if header.has(*_RETURNS) and header.has(*_DATES):
        if header.has(*CAP_NAMES, "delisted") and not header.has("dlret", "dlstcd", "shrcd", "mthret", "dlyret"):
            return None  # someone's cleaned table that kept CRSP's identifier
        observed: Observed | str = _read_stock_file(header, options, tables)
    elif header.has(*_DELISTING_DATES):
        tables.delistings.append(_read_side_table(header, _DELISTING_DATES, options))
        observed = "CRSP delistings"
    elif header.has(*_SPELL_STARTS):
        tables.spells.append(_read_side_table(header, _SPELL_STARTS, options))
        observed = "CRSP security information"
    elif header.has("prc", "retx", "mthprc", "mthretx", "dlyprc", "dlyretx"):
        raise DataError(f"{sheet.name} is a CRSP export without total returns. Export RET, MthRet or DlyRet.")
    else:
        return None
    tables.columns |= set(header.positions)
    return observed


def _column(header: Header, *names: str) -> int:
    column = header.find(names)
    assert column is not None
    return column


def _body(header: Header, dates: tuple[str, ...], numeric: list[int | None], options: ImportOptions) -> Body:
    coded = ["permno", "dlstcd", "mthdelflg", "dlydelflg", "delactiontype", *_COMMON_STOCK]
    others = [_column(header, name) for name in coded if header.has(name)]
    return Body(header, _column(header, *dates), [at for at in numeric if at is not None], others, options)


def _returns(batch: Batch, column: int | None) -> Floats:
    values = batch.numbers(column, _LETTER_OR_MISSING)
    return np.where(np.isin(values, _MISSING_CODES), np.nan, values) if (values < -1).any() else values


def _classification(header: Header, batch: Batch) -> dict[str, Any]:
    columns = {}
    if tests := [
        batch.lookup(_column(header, name), codes, 0) for name, codes in _COMMON_STOCK.items() if header.has(name)
    ]:
        columns["eligible"] = np.logical_and.reduce(tests)
    if header.has("exchcd", "primaryexch"):
        columns["exchange"] = batch.lookup(_column(header, "exchcd", "primaryexch"), _EXCHANGES, 0)
    return columns


def _delisting(header: Header, batch: Batch) -> dict[str, Any]:
    """The payoff of each row's delisting, and its reason. ACTIVE means that there was none."""
    payoff_column = header.find(["dlret", "delret"])
    payoff = _returns(batch, payoff_column)
    is_event = np.ones(len(batch), bool) if not header.has(*_RETURNS) else ~np.isnan(payoff)
    if payoff_column is not None and header.has("dlret") and not header.has("dlstcd"):
        unknown = dict.fromkeys(["s", "t", "p", ".s", ".t", ".p"], 1) | _spellings({-55: 1, -66: 1, -99: 1})
        is_event |= batch.lookup(payoff_column, unknown, 0) > 0
    reason = np.where(is_event, UNKNOWN_REASON, ACTIVE).astype("int8")
    if header.has("dlstcd"):
        coded = batch.lookup(_column(header, "dlstcd"), _REASON_OF_CODE, -1)
        reason = np.where(coded >= 0, coded, reason)
    elif header.has("delactiontype"):
        coded = batch.lookup(_column(header, "delactiontype"), {"gdr": PERFORMANCE, "": -1}, OTHER_REASON)
        reason = np.where(coded >= 0, coded, reason)
    return {"payoff": payoff, "reason": reason}


def _read_stock_file(header: Header, options: ImportOptions, tables: CrspTables) -> Observed:
    is_ciz = header.has("mthret", "dlyret")
    permno, ret, flag = (
        _column(header, "permno"),
        _column(header, *_RETURNS),
        header.find(["mthdelflg", "dlydelflg"]),
    )
    cap, price = header.find(["mthcap", "dlycap", *CAP_NAMES]), header.find(["mthprc", "dlyprc", "prc"])
    shares = header.find(["shrout"]) if cap is None and price is not None else None
    body = _body(header, _DATES, [ret, cap, price, shares, header.find(["dlret", "delret"])], options)
    events = []
    for batch in body:
        columns = {"ret": _returns(batch, ret), **_classification(header, batch)}
        prices = np.abs(batch.numbers(price, _LETTER_OR_MISSING))
        columns["priced"] = prices > 0
        if cap is not None or shares is not None:
            thousands = batch.numbers(cap) if cap is not None else prices * batch.numbers(shares, _LETTER_OR_MISSING)
            columns["mcap"] = np.where(thousands > 0, thousands * (1 if header.has(*CAP_NAMES) else 1000), np.nan)
        if flag is not None:
            status = batch.lookup(flag, {"n": 0, "": 0, "m": 2}, 1)
            columns["delisted"] = status > 0
            columns["unpaid"] = (status == 2) | (columns["delisted"] & np.isnan(columns["ret"]))
        body.keep_rows(batch, permno, columns)
        if header.has("dlret", "dlstcd", "delret", "delactiontype"):
            delisting = _delisting(header, batch)
            at = np.flatnonzero(delisting["reason"] != ACTIVE)
            events.append((body.kept_rows - len(batch) + at, {name: values[at] for name, values in delisting.items()}))
    rows = body.take_rows(permno)
    if events:
        tables.delistings.append(
            concatenate([Rows(rows.names, rows.asset[at], rows.time[at], one) for at, one in events])
        )
    tables.formats.add("CIZ" if is_ciz else "legacy")
    layout = f"a CRSP {'CIZ' if is_ciz else 'legacy'} stock file"
    return Observed(header.sheet.name, layout, rows, unit_is_known=ret in body.percent_columns, bridges_gaps=True)


def _read_side_table(header: Header, dates: tuple[str, ...], options: ImportOptions) -> Rows:
    permno = _column(header, "permno")
    body = _body(header, dates, [header.find(["dlret", "delret"])], options)
    body.may_be_empty = True
    for batch in body:
        body.keep_rows(batch, permno, (_classification if dates == _SPELL_STARTS else _delisting)(header, batch))
    return body.take_rows(permno)
