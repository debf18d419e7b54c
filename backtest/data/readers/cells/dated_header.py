"""Find a dated table's header and its column of dates, under whatever stands above them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from backtest.data.readers.cells.dates import spelled
from backtest.data.readers.cells.header import Header, header_with
from backtest.data.readers.cells.headings import ASSET_NAMES, DATE_NAMES, TICKER_ROW_NAMES, simplified
from backtest.data.readers.cells.vendors import BLOOMBERG_KEY
from backtest.data.readers.files.sheets import Grid, GridSheet, NoTableError, Sheet, cell

# A very wide table has its dates near one of its sides.
_FIRST_COLUMNS_SEARCHED = 60
_LAST_COLUMNS_SEARCHED = 2
_MOST_SUBHEADINGS = 3  # rows of names and units under a header
_MOST_TITLE_ROWS = 20  # above a header of dates
_FEWEST_DATES_ACROSS = 3  # a title may well hold two, as the ends of a range


class _Candidate(NamedTuple):
    """A column's claim to hold the dates. The lowest is the best."""

    rank_of_heading: int
    lacks_header: bool
    holds_serials: bool
    other_cells: int
    column: int
    header_row: int
    first_row: int


def find_dated_table(sheet: Sheet, date_column: str | None) -> tuple[Header, list[int]]:
    """The header, and the column of dates. Where year, month and day stand apart, the first now holds them all."""
    apart = None if date_column else header_with(sheet, ["year"], ["month"])
    if apart and not apart.has(*(name for name in DATE_NAMES if name not in ("month", "day"))):
        parts = [apart.positions[name] for name in ("year", "month", "day") if apart.has(name)]
        joined = apart.joining(parts)
        if joined.first_rows(parts[0]):
            return joined, parts
    sheet = _with_dates_down(sheet)
    lines = [line for line, row in enumerate(sheet.head) if any(row)]
    rows = [sheet.head[line] for line in lines]
    names = (simplified(date_column),) if date_column else DATE_NAMES
    width = sheet.width
    searched = [at for at in range(width) if at < _FIRST_COLUMNS_SEARCHED or at >= width - _LAST_COLUMNS_SEARCHED]
    best = min(filter(None, (_date_candidate(rows, at, names) for at in searched)), default=None)
    if best is None:
        raise NoTableError(f"{sheet.name} has no column of dates. Write them as YYYY-MM-DD, under the heading 'date'.")
    if best.lacks_header:
        raise NoTableError(f"{sheet.name} has no header row above its dates. Add one that names the columns.")
    cells = rows[best.header_row]
    values = rows[best.first_row]
    is_one_short = len(values) == len(cells) + 1 and bool(values[-1])
    if best.column == 0 and is_one_short and simplified(cells[0]) not in names:
        cells = ["", *cells]  # R and French's text files give the date column no heading
    header = Header(sheet, lines[best.header_row], cells)
    return header, [header.named(date_column) if date_column else best.column]


def with_headings_above(header: Header, date: int) -> Header:
    """A header that names only its dates, or repeats one word, has the assets' names in a row above it."""
    headings = [text for at, text in enumerate(header.cells) if text and at != date]
    if len(headings) == 1 or len(set(headings)) > 1:
        return header
    above = [row for row in header.sheet.head[: header.row] if any(row[date + 1 :])][-_MOST_SUBHEADINGS:]
    distinct = [row for row in above if _has_distinct_names(row[date + 1 :])]
    if not distinct:
        return header
    names = max(reversed(distinct), key=lambda row: (_filled_count(row[date + 1 :]), _holds_tickers(row, date)))
    return Header(header.sheet, header.row, [*header.cells[: date + 1], *names[date + 1 :]])


def _has_distinct_names(cells: list[str]) -> bool:
    names = [text for text in cells if text]
    return len(set(names)) == len(names) and not any(spelled(text) and not text.isdigit() for text in names)


def _holds_tickers(row: list[str], date: int) -> bool:
    return simplified(cell(row, date)) in TICKER_ROW_NAMES or any(map(BLOOMBERG_KEY.search, row))


def _date_candidate(rows: Grid, column: int, names: Sequence[str]) -> _Candidate | None:
    """Dates start under a heading among `names`, or else where two stand in a row."""
    dates = [spelled(cell(row, column)) for row in rows]
    for first, date in enumerate(dates):
        if not date:
            continue
        above = _header_row(rows, first, column, names)
        heading = simplified(cell(rows[above], column)) if first else ""
        if heading in names or all(dates[first : first + 2]):
            rank = names.index(heading) if heading in names else len(names)
            return _Candidate(rank, first == 0, bool(date.serial), dates.count(None), column, above, first)
    return None


def _header_row(rows: Grid, first: int, column: int, names: Sequence[str]) -> int:
    """The nearest row above `first` that names the dates. Failing that, the nearest that is no row of units."""
    highest = max(first - 1 - _MOST_SUBHEADINGS, 0)
    for above in reversed(range(highest, first)):
        is_wide_enough = 2 * _filled_count(rows[above]) >= _filled_count(rows[first])
        if simplified(cell(rows[above], column)) in names and (above == first - 1 or is_wide_enough):
            return above
        if any(map(spelled, rows[above])):
            break
    return first - 2 if first > 1 and holds_units(rows[first - 1]) else first - 1


def _filled_count(row: list[str]) -> int:
    return sum(map(bool, row))


def holds_units(row: list[str]) -> bool:
    """Whether a row has nothing but such cells as % and (USD)."""
    return all(re.fullmatch(r"[-%$€£]?|[(\[].*[)\]]", text) for text in row)


def _with_dates_down(sheet: Sheet) -> Sheet:
    """Turn a table that has its dates along the header. Its other labels become rows above the identifiers."""
    for line, row in enumerate(sheet.head[:_MOST_TITLE_ROWS]):
        labels = next((column for column, text in enumerate(row) if spelled(text)), 0)
        dates = [spelled(text) for text in row[labels : labels + _FIRST_COLUMNS_SEARCHED] if text]
        has_dates_across = len(dates) >= _FEWEST_DATES_ACROSS and all(date and not date.serial for date in dates)
        if labels and has_dates_across and not _has_numbered_assets(sheet.head[line:]):
            return _turned(sheet, line, labels)
    return sheet


def _has_numbered_assets(rows: Grid) -> bool:
    """Identifiers such as 200012 pass for dates. The real dates then run down beside them."""
    has_dates_down = any(spelled(cell(row, 0)) for row in rows[:_FEWEST_DATES_ACROSS])
    return has_dates_down and all(map(str.isdigit, rows[0][1 : 1 + _FEWEST_DATES_ACROSS]))


def _turned(sheet: Sheet, line: int, labels: int) -> Sheet:
    """The table whose header is at `line`, with `labels` columns before its dates, transposed."""
    rows = [row for row in sheet.cells()[line:] if any(row)]
    turned = [[cell(row, column) for row in rows] for column in range(max(map(len, rows)))]
    asset = Header(sheet, line, rows[0][:labels]).find(ASSET_NAMES) or 0
    identifiers = turned.pop(asset)[1:]
    turned.insert(labels - 1, ["date", *identifiers])
    return GridSheet(sheet.name, turned, sheet.separator)
