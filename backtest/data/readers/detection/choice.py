"""Choose the values and the caps among the fields that a file has for one asset."""

import re
from dataclasses import replace

from backtest.core.errors import DataError, UnclearColumnError, first_few, unknown
from backtest.data.observed import Meaning
from backtest.data.options import ImportOptions
from backtest.data.readers.cells import headings
from backtest.data.readers.cells.header import filled_cells, holds_text
from backtest.data.readers.cells.headings import simplified
from backtest.data.readers.cells.vendors import Vendor
from backtest.data.readers.files.sheets import Grid

Fields = dict[int, str]  # headings by column
_NAME_EACH = "Remove one or, if they are different assets, put each asset's name in a row above its columns."


def choose_value(
    source: str, fields: Fields, rows: Grid, vendor: Vendor, options: ImportOptions
) -> tuple[int, Meaning]:
    """The best column of returns or prices. It is refused where one that is not understood might be better."""
    if options.value_column:
        at = _named(source, fields, options.value_column)
        if headings.is_another_period(fields[at]) and options.shift is None:
            raise DataError(f"{source}: '{fields[at]}' belongs to another period. Export each period's own return.")
        return at, as_told(vendor.meaning_of(fields[at]) or headings.values_in(fields[at]) or Meaning(), options)
    meanings = {at: vendor.meaning_of(name) for at, name in fields.items()}
    offered = {at: meaning for at, meaning in meanings.items() if meaning}
    others = {at: name for at, name in fields.items() if at not in offered and not holds_text(rows, at)}
    if not offered:
        return _only_candidate(source, others), as_told(Meaning(), options)
    offered = {at: meaning for at, meaning in offered.items() if meaning.kind == options.kind} or offered
    at = _best(source, fields, offered, vendor)
    rivals = [name for other, name in others.items() if _is_rival(name, filled_cells(rows, other), offered[at], vendor)]
    if rivals:
        raise UnclearColumnError(
            f"{source}: {_quoted(rivals)} may hold or change the return, and is not understood. Pass --value-column "
            f"with the column that includes splits and dividends, which may be '{fields[at]}' itself. If none does, "
            "adjust the prices first, and head them 'adj close'."
        )
    return at, as_told(offered[at], options)


def choose_adjustments(fields: Fields, value: int, meaning: Meaning, vendor: Vendor) -> tuple[list[int], Meaning]:
    """The vendor's factors that apply to the chosen values, and what those then mean. Only its raw price has any."""
    is_raw_price = meaning.kind == "prices" and not meaning.is_adjusted and simplified(fields[value]) in vendor.values
    columns = [at for at, name in fields.items() if is_raw_price and simplified(name) in vendor.adjustments]
    if not columns:
        return [], meaning
    adjustments = [vendor.adjustments[simplified(fields[at])] for at in columns]
    return columns, replace(
        meaning,
        is_adjusted=any(one.covers_splits for one in adjustments),
        lacks_dividends=not any(one.covers_dividends for one in adjustments),
    )


def as_told(meaning: Meaning, options: ImportOptions) -> Meaning:
    """Options override headings."""
    if options.kind and options.kind != meaning.kind:
        meaning = Meaning(options.kind)
    if options.unit:
        meaning = replace(meaning, is_percent=options.unit == "percent", says_percent=False)
    return replace(meaning, is_log=meaning.is_log or options.log_returns, is_excess=meaning.is_excess or options.excess)


def _named(source: str, fields: Fields, wanted: str) -> int:
    found = [at for at, name in fields.items() if simplified(name) == simplified(wanted)]
    if not found:
        raise unknown(f"column of {source}", wanted, fields.values())
    best = max(found, key=lambda at: fields[at] == wanted)
    if sum(fields[at] == fields[best] for at in found) > 1:
        raise DataError(f"{source} has two columns named '{fields[best]}'. {_NAME_EACH}")
    return best


def _quoted(names: list[str]) -> str:
    return first_few((f"'{name}'" for name in names), len(names))


def _best(source: str, fields: Fields, offered: dict[int, Meaning], vendor: Vendor) -> int:
    vendors_order = list(vendor.values)

    def preference(at: int) -> tuple[object, ...]:
        name = simplified(fields[at])
        vendors_rank = vendors_order.index(name) if name in vendors_order else len(vendors_order)
        return headings.quality_of(offered[at]), vendors_rank, headings.drawbacks_of(fields[at], offered[at])

    best = min(offered, key=preference)
    tied = [fields[at] for at in offered if preference(at) == preference(best)]
    if len(tied) > len(set(tied)):
        raise DataError(f"{source} has two columns named '{fields[best]}'. {_NAME_EACH}")
    if len(tied) > 1:
        raise UnclearColumnError(f"{source} has {_quoted(tied)}, which are equally good. Pass --value-column with one.")
    return best


def _only_candidate(source: str, fields: Fields) -> int:
    """A lone column of numbers holds the values, unless its heading suggests something else."""
    misdated = [name for name in fields.values() if headings.is_another_period(name)]
    if any(map(headings.hints_at_returns, misdated)):
        raise DataError(f"{source}: {_quoted(misdated)} belongs to another period. Export each period's own return.")
    if len(fields) == 1:
        ((at, name),) = fields.items()
        is_change = headings.words_of(name) == {"change", "percent"}
        says_more = headings.is_field(name) or headings.hints_at_returns(name) or headings.is_beside_the_point(name)
        if is_change or not says_more:
            return at
    among = f", among {_quoted(list(fields.values()))}" if fields else ""
    raise UnclearColumnError(
        f"{source}: name the column of returns or prices with --value-column{among}. "
        "Add --kind prices, --log-returns or --excess if that is what it holds."
    )


def _is_rival(heading: str, cells: list[str], chosen: Meaning, vendor: Vendor) -> bool:
    """Whether a column of numbers that is not understood may be better than the `chosen` values, or change them."""
    if headings.is_beside_the_point(heading) or simplified(heading) in vendor.adjustments:
        return False
    if vendor.harmless and re.fullmatch(vendor.harmless, simplified(heading)):
        return False
    is_raw_price = chosen.kind == "prices" and not chosen.is_adjusted
    falls = [text for text in cells if re.match(r"-\d?[.,]", text)]
    moves_like_returns = is_raw_price and not vendor.name and 0 < len(falls) < len(cells)
    return moves_like_returns or headings.could_beat(heading, chosen)


def choose_cap(source: str, fields: Fields, vendor: Vendor, options: ImportOptions) -> tuple[list[int], float]:
    """The columns whose product is the market cap, if any, and its unit in money."""
    by_name = {simplified(name): at for at, name in fields.items()}
    vendors = [by_name[name] for name in vendor.cap if name in by_name]
    if options.cap_column:
        at = _named(source, fields, options.cap_column)
        return [at], vendor.cap_scale if vendors == [at] else headings.cap_scale(fields[at]) or 1.0
    if vendors and len(vendors) == len(vendor.cap):
        return vendors, vendor.cap_scale
    caps = [at for at, name in fields.items() if headings.cap_scale(name)]
    if not caps:
        return [], 1.0
    at = max(caps, key=lambda at: "cap" in simplified(fields[at]))
    return [at], headings.cap_scale(fields[at]) or 1.0
