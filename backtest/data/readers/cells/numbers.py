"""Numbers as people and vendors write them."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from backtest.core.arrays import Floats
from backtest.core.errors import DataError
from backtest.data.options import Decimal
from backtest.data.readers.files.sheets import Sheet

MISSING = r"(?i)^(|na|n/a|n\.a\.|nan|<na>|nat|null|none|\.|-+|–|—|#n/a.*|#na|\$\$er.*|#error|#value!|#div/0!|#num!)$"
LETTER_OR_MISSING = MISSING.replace("^(|", r"^(|\.?[a-z]|")  # CRSP gives its reason for a missing value
LIKE_A_NUMBER = r"(?i)^[\s(+\-−$€£¥]*(inf|[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?)[\s%)$€£¥-]*$"
_DECORATION = r"[\s$€£¥'’%]"
_WELL_FORMED = {
    "point": r"^[-+]?(\d{1,3}(,\d\d)*(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?$",  # India writes 12,34,567
    "comma": r"^[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?$",
}
_EXPONENTS = {"K": "e3", "M": "e6", "B": "e9"}
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


@dataclass
class Parsed:
    """Floats, the positions of cells that are no numbers, and how many cells had a percent sign."""

    values: pl.Series
    unreadable: list[int]
    percent_signs: int = 0


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with a plain minus for (1.5) and 1.5-."""
    cells = cells.str.normalize("NFKC").str.replace_all(_DECORATION, "").str.replace("−", "-", literal=True)
    return cells.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([\d.,]+)-$", "-$1")


def decimal_mark(cells: pl.Series, sheet: Sheet, tie_break: Decimal | None = None) -> Decimal:
    """Decided by the cells that can be read only one way. 1,234 alone decides nothing."""
    may_have_commas = sheet.separator == ";" or (tie_break == "comma" and sheet.is_text_file)
    if not may_have_commas and not cells.str.contains(r",|\.\d+\.").any():
        return "point"
    bare = _bare(cells.drop_nulls())
    marked = bare.filter(bare.str.contains(r"^[-+]?[\d.,]*[.,]\d+([eE][-+]?\d+)?$"))
    clear = marked.filter(~marked.str.contains(_EITHER_WAY))
    if tie_break and not len(clear):
        return tie_break
    if len(marked) and not len(clear):
        raise DataError(
            f"{sheet.name}: in numbers such as '{marked[0]}' the mark could be decimal or for thousands. "
            "Pass --decimal point or --decimal comma."
        )
    points = clear.str.contains(_WELL_FORMED["point"]).sum()
    commas = clear.str.contains(_WELL_FORMED["comma"]).sum()
    return "comma" if commas > points else "point"


def numbers_in(
    cells: pl.Series, labels: Sequence[str] | pl.Series, sheet: Sheet, tie_break: Decimal | None = None
) -> Floats:
    """(cells,) floats from a whole column of text, NaN where missing. `labels` say whose number each is."""
    parsed = parse_numbers(cells, decimal_mark(cells, sheet, tie_break))
    if parsed.unreadable:
        at = parsed.unreadable[0]
        raise DataError(f"{sheet.name}: '{cells[at]}', for {labels[at]}, is not a number. Correct it.")
    return parsed.values.to_numpy()


def parse_numbers(cells: pl.Series, mark: Decimal, missing: str = MISSING) -> Parsed:
    """Floats, with nulls for missing cells. A percent sign divides its cell by 100."""
    if cells.dtype != pl.String:
        if cells.dtype.is_numeric() or cells.dtype == pl.Null:
            return Parsed(cells.cast(pl.Float64), [])
        cells = cells.cast(pl.String)
    if mark == "point":  # nearly every cell is then plain, and only the odd ones need the work below
        values = cells.cast(pl.Float64, strict=False)
    else:
        values = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    if values.null_count() == cells.null_count():
        return Parsed(values, [])
    positions = (values.is_null() & cells.is_not_null()).arg_true()
    odd = cells.gather(positions).str.strip_chars()
    present = ~odd.str.contains(missing)
    positions = positions.filter(present)
    odd = odd.filter(present)
    if not len(odd):
        return Parsed(values, [])
    bare = _bare(odd)
    is_percent = odd.str.contains("%", literal=True)
    thousands_mark = "," if mark == "point" else "."
    plain = bare.str.replace_all(thousands_mark, "", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    unreadable = positions.filter(numbers.is_null() | ~bare.str.contains(_WELL_FORMED[mark]))
    # Moving the exponent gives the very float that the decimal spelling would.
    hundredths = (plain + "e-2").cast(pl.Float64, strict=False)
    hundredths = hundredths.zip_with(hundredths.is_not_null(), numbers / 100)
    values = values.scatter(positions, hundredths.zip_with(is_percent, numbers))
    return Parsed(values, unreadable.to_list(), int(is_percent.sum()))


def leniently(cells: pl.Series, mark: Decimal) -> pl.Series:
    """Floats from text, with nulls for whatever is no number. Volumes may be written as 1.08M."""
    parsed = parse_numbers(cells, mark)
    if not parsed.unreadable:
        return parsed.values
    odd = cells.gather(parsed.unreadable).str.strip_chars().str.to_uppercase()
    retried = parse_numbers(odd.str.replace_many(_EXPONENTS), mark)
    return parsed.values.scatter(parsed.unreadable, retried.values.scatter(retried.unreadable, None))
