"""Find a table's header and date column under whatever stands above them."""

from backtest.core.errors import DataError, unknown
from backtest.data.options import ImportOptions
from backtest.data.readers.body import Header, simplified
from backtest.data.readers.dates import spelled
from backtest.data.readers.sheets import GridSheet, Sheet

DATE_NAMES = (
    "date", "dates", "datetime", "observationdate", "caldt", "datadate", "tradedate", "monthend", "eom",
    "yyyymmdd", "yyyymm", "yearmonth", "month", "period", "time", "timestamp", "day", "datum",
)  # fmt: skip
ASSET_NAMES = (
    "asset", "permno", "assetid", "securityid", "id", "isin", "cusip", "sedol", "ric", "gvkey", "ticker",
    "symbol", "tic", "security", "stock", "instrument", "identifier", "code", "portfolio", "name", "company",
)  # fmt: skip
REMARK_NAMES = ("remarks", "remark", "notes", "comments", "comment")
_COLUMNS_SEARCHED = 60


class NoTableError(DataError):
    """A sheet holds no dated rows, so the next sheet may be tried."""


def cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def named_column(header: Header, name: str) -> int:
    exact = [at for at, text in enumerate(header.cells) if text == name]
    column = exact[0] if exact else header.find([simplified(name)])
    if column is None:
        raise unknown(f"column of {header.sheet.name}", name, filter(None, header.cells[:50]))
    return column


def find_dated_table(sheet: Sheet, options: ImportOptions) -> tuple[Header, int]:
    """The header, and the number of the date column."""
    sheet = _with_dates_down(sheet)
    filled = [at for at, row in enumerate(sheet.head) if any(row)]
    names = (simplified(options.date_column),) if options.date_column else DATE_NAMES
    candidates = []
    for column in range(sheet.width):
        if _COLUMNS_SEARCHED <= column < sheet.width - 2:
            continue
        texts = [cell(sheet.head[at], column) for at in filled]
        dates = [spelled(text) for text in texts]
        for first, date in enumerate(dates):
            # A row of units may lie between the header and the data.
            has_units = first > 1 and not texts[first - 1] and simplified(texts[first - 2]) in names
            above = first - 1 - has_units
            heading = simplified(texts[above]) if first else ""
            if date and (heading in names or all(dates[first : first + 2])):
                rank = names.index(heading) if heading in names else len(names)
                candidates.append((rank, not first, bool(date.serial), -sum(map(bool, dates)), column, above, first))
                break
    if not candidates:
        raise NoTableError(f"{sheet.name} has no column of dates. Write them as YYYY-MM-DD, under the heading 'date'.")
    *_, column, above, first = min(candidates)
    if first == 0:
        raise NoTableError(f"{sheet.name} has no header row above its dates. Add one that names the columns.")
    cells, values = sheet.head[filled[above]], sheet.head[filled[first]]
    if column == 0 and len(values) == len(cells) + 1 and values[-1] and simplified(cells[0]) not in names:
        cells = ["", *cells]  # R and French's text files give the date column no heading
    header = Header(sheet, filled[above], cells)
    return header, named_column(header, options.date_column) if options.date_column else column


def _with_dates_down(sheet: Sheet) -> Sheet:
    """Turn a table that has its dates along the header."""
    for at, row in enumerate(sheet.head[:20]):
        dates = [spelled(text) for text in row[1:_COLUMNS_SEARCHED] if text]
        runs_down = any(spelled(cell(below, 0)) for below in sheet.head[at : at + 3]) and all(
            map(str.isdigit, row[1:4])
        )
        if len(dates) >= 3 and all(date and not date.serial for date in dates) and not (runs_down or spelled(row[0])):
            rows = [one for one in sheet.cells()[at:] if any(one)]
            turned = [[cell(one, column) for one in rows] for column in range(max(map(len, rows)))]
            turned[0][0] = "date"
            return GridSheet(sheet.name, turned)
    return sheet
