"""Long and wide tables of returns, prices or caps."""

import re
from pathlib import Path

import numpy as np

from backtest.core.arrays import Floats, Ints
from backtest.core.errors import DataError
from backtest.data.factors import FACTOR_NAMES, canonical_name
from backtest.data.options import ImportOptions, Observed, Record
from backtest.data.readers.body import Body, Header, identifier, simplified
from backtest.data.readers.layout import ASSET_NAMES, REMARK_NAMES, cell, named_column
from backtest.data.readers.numbers import MISSING
from backtest.data.rows import FLAG_DEFAULTS, from_wide

RETURN_NAMES = (
    "ret",
    "totalreturn",
    "return",
    "returns",
    "totalret",
    "monthlyreturn",
    "dailyreturn",
    "retadj",
    "r",
)
EXCESS_NAMES = ("excessreturn", "exret", "retexcess", "excessret")
ADJUSTED_NAMES = ("adjclose", "adjustedclose", "adjusted", "adjprice", "adjustedprice", "totalreturnindex")
PRICE_NAMES = (
    *ADJUSTED_NAMES,
    "close",
    "closelast",
    "closingprice",
    "price",
    "prices",
    "prc",
    "pxlast",
    "nav",
    "last",
)
CAP_NAMES = (
    "mcap",
    "marketcap",
    "mktcap",
    "marketcapusd",
    "marketcapitalization",
    "marketcapitalisation",
    "marketvalue",
    "marketequity",
    "cap",
    "me",
    "mv",
)
_CAP_WITH_UNIT = re.compile(
    r"(mcap|marketcap|mktcap)(in)?(usd)?(?P<scale>k|thousands|m[mn]?|millions?|bn?|billions?)?(usd)?"
)
_ROW_NUMBERS = ("unnamed0", "row", "no", "")


def read_table(header: Header, date: int, options: ImportOptions, record: Record) -> Observed:
    columns = _long_columns(header, date, options)
    return _read_long(header, date, *columns, options, record) if columns else _read_wide(header, date, options, record)


def _long_columns(header: Header, date: int, options: ImportOptions) -> tuple[int | None, int] | None:
    """The asset and value columns of a long table, or None for a wide one. One security has no asset column."""
    body = [row for row in header.sheet.head[header.row + 1 :] if any(row)]
    cap = _cap_column(header, options)
    ignored = ("", *REMARK_NAMES, *map(simplified, FLAG_DEFAULTS))
    others = [at for at, name in enumerate(header.cells) if at not in (date, cap) and simplified(name) not in ignored]
    is_text = [at for at in others[:50] if any(_is_word(cell(row, at)) for row in body[:20])]
    is_whole = [at for at in others[:50] if all(re.fullmatch(r"\d+([.,]0+)?", cell(row, at)) for row in body[:20])]
    names = [*PRICE_NAMES * (options.kind == "prices"), *RETURN_NAMES, *EXCESS_NAMES, *PRICE_NAMES]
    value = named_column(header, options.value_column) if options.value_column else header.find(names)
    repeats = 2 * len({cell(row, date) for row in body}) <= len(set(map(tuple, body))) > 3

    asset = named_column(header, options.asset_column) if options.asset_column else header.find(ASSET_NAMES)
    if not (options.asset_column or repeats or asset in is_text or asset in is_whole):
        asset = None  # a ticker such as ID may head a column of returns
    if asset is None and len(is_text) == 1 and (len(others) == 2 or value is not None):
        asset = is_text[0]
    if asset is None:
        is_one_security = header.has(*ADJUSTED_NAMES, "close", "closelast") and len(others) < 12
        has_numbered_assets = header.has("ret", "return") and set(is_whole) - {value}
        if len(others) > 1 and (repeats or (has_numbered_assets and not is_one_security)):
            raise DataError(f"{header.sheet.name} looks like a long table. Pass --asset-column and --value-column.")
        is_long = options.value_column or is_one_security or (len(others) == 1 and not header.has("r"))
        return (None, value) if is_long and value is not None else None
    if value is not None:
        return asset, value
    rest = [at for at in others if at != asset and at not in is_text] or ([] if cap is None else [cap])
    if len(rest) != 1:
        raise DataError(f"{header.sheet.name}: name the column of returns or prices with --value-column.")
    return asset, rest[0]


def _cap_column(header: Header, options: ImportOptions) -> int | None:
    if options.cap_column:
        return named_column(header, options.cap_column)
    return header.find([*CAP_NAMES, *(name for name in header.positions if _CAP_WITH_UNIT.fullmatch(name))])


def _is_word(text: str) -> bool:
    return bool(re.search(r"[^\W\deE_]|^[eE]", text)) and not re.match(MISSING, text)


def _read_long(
    header: Header, date: int, asset: int | None, value: int, options: ImportOptions, record: Record
) -> Observed:
    name, title = simplified(header.cells[value]), header.cells[value]
    if name in EXCESS_NAMES and not options.excess and not options.value_column:
        raise DataError(
            f"{header.sheet.name}: '{title}' holds excess returns. Pass --excess, and RF through --factors."
        )
    is_prices = options.kind == "prices" or (options.kind is None and name in PRICE_NAMES)
    if is_prices and name not in ADJUSTED_NAMES:
        record.note(f"Prices in '{title}' are taken to be adjusted for splits and dividends.")
    cap = _cap_column(header, options)
    numbers = {"price" if is_prices else "ret": value} | ({} if cap is None else {"mcap": cap})
    flags = {flag: at for flag in FLAG_DEFAULTS if (at := header.find([simplified(flag)])) is not None}
    body = Body(header, date, list(numbers.values()), [*flags.values(), *([] if asset is None else [asset])], options)
    for batch in body:
        columns = {column: batch.numbers(at) for column, at in numbers.items()}
        body.keep_rows(
            batch, asset, columns | {flag: batch.flags(at, FLAG_DEFAULTS[flag]) for flag, at in flags.items()}
        )
    rows = body.take_rows(Path(header.sheet.name).stem if asset is None else asset)
    if cap is not None and (unit := _CAP_WITH_UNIT.fullmatch(simplified(header.cells[cap]))) and unit["scale"]:
        rows.columns["mcap"] = rows["mcap"] * {"k": 1e3, "t": 1e3, "m": 1e6, "b": 1e9}[unit["scale"][0]]
    is_yahoo = asset is None and header.has("open") and header.has("volume")
    layout = "Yahoo prices" if is_yahoo else f"a long table ({', '.join(header.cells[at] for at in numbers.values())})"
    return Observed(header.sheet.name, layout, rows, unit_is_known=value in body.percent_columns)


def read_columns(
    header: Header, date: int, columns: list[int], options: ImportOptions
) -> tuple[Ints, Floats, set[int]]:
    """Days, (days, columns) values, and the columns that had percent signs."""
    body = Body(header, date, columns, [], options)
    for batch in body:
        body.keep(date=batch.date, values=batch.table(columns))
    return body.take_days(), body.take("values").reshape(-1, len(columns)), body.percent_columns


def value_columns(header: Header, date: int) -> list[int]:
    """Every column beside the date, except empty ones, remarks and a saved row index."""
    body = [row for row in header.sheet.head[header.row + 1 :] if any(row)]
    for at, name in enumerate(header.cells):
        if not name and at > date and any(cell(row, at) for row in body):
            raise DataError(f"{header.sheet.name}: column {at + 1} has values but no heading. Name it or remove it.")
    columns = [
        at
        for at, name in enumerate(header.cells)
        if name
        and at != date
        and simplified(name) not in REMARK_NAMES
        and not (at < date and simplified(name) in _ROW_NUMBERS)
    ]
    if not columns:
        raise DataError(f"{header.sheet.name} has dates but no column of values.")
    return columns


def note_empty(source: str, empty: list[str], record: Record) -> None:
    if empty:
        record.note(f"{source}: no values for {', '.join(empty[:10])}{' and others' * (len(empty) > 10)}.")


def _read_wide(header: Header, date: int, options: ImportOptions, record: Record) -> Observed:
    source, columns = header.sheet.name, value_columns(header, date)
    if header.has("mktrf"):  # RF alone could be a ticker
        factors = [at for at in columns if canonical_name(header.cells[at]) in FACTOR_NAMES.values()]
        columns = [at for at in columns if at not in factors]
        if not columns or header.has("dateff"):
            raise DataError(f"{source} holds factors, not assets. Pass it through --factors.")
        record.note(
            f"{source}: {', '.join(header.cells[at] for at in factors)} are factors, and are not held as assets."
        )
    days, values, percent = read_columns(header, date, columns, options)
    if percent and options.unit == "percent":
        values[:, [at not in percent for at in columns]] /= 100
    names = [identifier(header.cells[at]) for at in columns]
    empty = [name for name, column in zip(names, values.T, strict=True) if np.isnan(column).all()]
    note_empty(source, empty, record)
    rows = from_wide(names, days, values, "price" if options.kind == "prices" else "ret")
    is_settled = options.unit == "percent" or len(percent) + len(empty) >= len(columns)
    return Observed(source, "a wide table", rows, unit_is_known=bool(percent) and is_settled)
