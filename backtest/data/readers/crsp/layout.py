"""Recognise a CRSP table, and give each of its columns a role."""

from dataclasses import dataclass
from typing import Literal

from backtest.core.errors import DataError
from backtest.data.fields import BAR_FIELDS
from backtest.data.observed import Meaning
from backtest.data.options import ImportOptions
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.header import Header, header_with
from backtest.data.readers.cells.headings import ASSET_NAMES, simplified
from backtest.data.readers.cells.vendors import Vendor, vendor_of
from backtest.data.readers.crsp.codes import COMMON_STOCK
from backtest.data.readers.detection.bars import CLOSE
from backtest.data.readers.detection.choice import as_told
from backtest.data.readers.detection.layout import ASSET, CAP, DATE, VALUE, Layout
from backtest.data.readers.files.sheets import Sheet

CRSP = Vendor("CRSP")
DELISTINGS = "delistings"
SECURITY_INFORMATION = "security information"

FILTERS = "common-stock filter"
EXCHANGE = "exchange"
PRICE = "price"
SHARES = "shares"
FLAG = "delisting flag"
PAYOFF = "delisting return"
CODE = "delisting code"
ACTION = "delisting action"
LEFT_ON = "delisting date"
PAID_ON = "payment date"
PRICED_LATER = "price after delisting"
_HEADINGS = {
    PRICE: ("mthprc", "dlyprc", "prc"),
    SHARES: ("shrout",),
    EXCHANGE: ("exchcd", "primaryexch"),
    FLAG: ("mthdelflg", "dlydelflg"),
    PAYOFF: ("dlret", "delret"),
    CODE: ("dlstcd",),
    ACTION: ("delactiontype",),
    LEFT_ON: ("dlstdt",),
    PAID_ON: ("dlpdt",),
    PRICED_LATER: ("dlprc",),
}
_BARS = {
    "open": ("dlyopen", "openprc"),
    "high": ("dlyhigh", "askhi"),
    "low": ("dlylow", "bidlo"),
    "close": ("dlyclose",),
    "volume": ("dlyvol", "vol"),
}
_RETURNS = ("mthret", "dlyret", "ret")
_CAPS = ("mthcap", "dlycap")
_DATES = ("mthcaldt", "dlycaldt", "date", "caldt", "yyyymm", "yyyymmdd")
_SPELL_STARTS = ("namedt", "secinfostartdt")
_DELISTING_DATES = ("dlstdt", "delistingdt")
_ONLY_IN_CRSP = ("dlret", "dlstcd", "shrcd", "mthret", "dlyret")
_ONLY_IN_CIZ = ("mthret", "dlyret", "mthdelflg", "dlydelflg")
_WITHOUT_DIVIDENDS = ("prc", "retx", "mthprc", "mthretx", "dlyprc", "dlyretx")
_THOUSANDS = 1e3  # CRSP's unit of caps and of shares


@dataclass
class CrspLayout(Layout):
    """Only a stock file has a `format`."""

    format: Literal["legacy", "CIZ"] | None = None


def detect_crsp(sheet: Sheet, options: ImportOptions) -> CrspLayout | None:
    """None for any other table."""
    dates = [*_DATES, *_SPELL_STARTS, *_DELISTING_DATES]
    header = header_with(sheet, ["permno"], dates) or header_with(sheet, ASSET_NAMES, dates, _ONLY_IN_CRSP)
    if header is None or options.kind == "prices" or vendor_of(header.cells).name:
        return None
    if options.asset_column in header.cells:
        asset = header.named(options.asset_column)
    else:
        asset = header.find(["permno", *ASSET_NAMES]) or 0
    is_unmistakable = header.has(*_ONLY_IN_CRSP)
    if not is_unmistakable and _was_reworked(header, options):
        return None
    roles = header.columns_of(_HEADINGS)
    roles[FILTERS] = [header.positions[name] for name in COMMON_STOCK if header.has(name)]
    value = _return_column(header, options) if header.has(*_DATES) else None
    if value is not None and (is_unmistakable or simplified(header.cells[value]) in _RETURNS):
        return _stock_layout(header, {ASSET: [asset], VALUE: [value], **roles}, options)
    for shape, names in {DELISTINGS: _DELISTING_DATES, SECURITY_INFORMATION: _SPELL_STARTS}.items():
        date = header.find(names)
        if date is not None:
            return CrspLayout(header, shape, {DATE: [date], ASSET: [asset], **roles}, vendor=CRSP)
    has_returns = options.value_column or any(map(_is_total_return, header.cells))
    if not has_returns and header.has(*_WITHOUT_DIVIDENDS):
        raise DataError(f"{sheet.name} is a CRSP export without total returns. Export RET, MthRet or DlyRet.")
    return None


def _was_reworked(header: Header, options: ImportOptions) -> bool:
    """Whether it is someone's cleaned table that kept CRSP's identifier."""
    has_own_columns = any(map(headings.cap_scale, header.cells)) or header.has("delisted")
    return has_own_columns or bool(options.asset_column or options.cap_column)


def _is_total_return(heading: str) -> bool:
    meaning = headings.meaning_of(heading)
    return meaning is not None and meaning.kind == "returns" and not meaning.lacks_dividends


def _return_column(header: Header, options: ImportOptions) -> int | None:
    """RET, perhaps renamed. An adjusted return is the user's own work, with delistings already in it."""
    if options.value_column:
        columns = [header.named(options.value_column)]
    elif header.has(*_RETURNS):
        return header.find(_RETURNS)
    else:
        columns = list(range(len(header.cells)))
    totals = [at for at in columns if _is_total_return(header.cells[at])]
    plain = [at for at in totals if "adjusted" not in headings.words_of(header.cells[at])]
    return plain[0] if len(plain) == 1 else None


def _stock_layout(header: Header, roles: dict[str, list[int]], options: ImportOptions) -> CrspLayout:
    date = header.named(options.date_column) if options.date_column else header.find(_DATES)
    caps, cap_scale = _cap_column(header, options)
    if caps or PRICE not in roles:
        roles.pop(SHARES, None)
    crsp_format: Literal["legacy", "CIZ"] = "CIZ" if header.has(*_ONLY_IN_CIZ) else "legacy"
    meaning = headings.meaning_of(header.cells[roles[VALUE][0]]) or Meaning("returns")
    return CrspLayout(
        header,
        f"a {crsp_format} stock file",
        {DATE: [date or 0], **roles, CAP: caps, **({} if options.no_bars else _bar_columns(header, roles))},
        as_told(meaning, options),
        CRSP,
        cap_scale=cap_scale,
        format=crsp_format,
    )


def _bar_columns(header: Header, roles: dict[str, list[int]]) -> dict[str, list[int]]:
    """Under CRSP's headings or the general ones. Without a price they are of no use."""
    bars = {}
    for name, field in BAR_FIELDS.items():
        found = [
            header.positions[heading] for heading in (*_BARS.get(name, ()), *field.headings) if header.has(heading)
        ]
        if found:
            bars[name] = found[:1]
    has_close = PRICE in roles or CLOSE in bars
    return bars if has_close and bars.keys() - {CLOSE} else {}


def _cap_column(header: Header, options: ImportOptions) -> tuple[list[int], float]:
    """The column of caps, if there is one, and the unit of that column or else of shares."""
    if options.cap_column:
        caps = [header.named(options.cap_column)]
    else:
        crsps = [header.positions[name] for name in _CAPS if header.has(name)]
        users = [at for at, name in enumerate(header.cells) if headings.cap_scale(name)]
        caps = (crsps + users)[:1]
    if not caps or simplified(header.cells[caps[0]]) in _CAPS:
        return caps, _THOUSANDS
    return caps, headings.cap_scale(header.cells[caps[0]]) or 1.0
