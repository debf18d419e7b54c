"""Tables as the sheets of an Excel workbook. Names stay text."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from backtest.reports.tables.cells import Number, Table

_LONGEST_SHEET_NAME = 31  # that Excel opens
_NARROWEST_COLUMN = 14  # characters: a number with its stars and error
_PADDING = 2  # characters beside a heading


def _number_format(cell: Number) -> str:
    digits = f"{0:.{cell.digits}f}"
    if cell.is_below_print:
        return f'"{cell.text}"'
    return f'"("{digits}")"' if cell.form == "bracketed" else f'{digits}"{cell.marks}{cell.suffix}"'


def write_workbook(tables: Sequence[Table], path: Path) -> None:
    """Numbers stay numbers, at full precision. Marks and errors ride in the number format."""
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"in_memory": True, "nan_inf_to_errors": True})
    formats: dict[tuple[bool, str], Any] = {}

    def style(bold: bool, number: str = "@") -> Any:
        if (bold, number) not in formats:
            formats[bold, number] = book.add_format({"bold": bold, "num_format": number})
        return formats[bold, number]

    for number, table in enumerate(tables, 1):
        sheet = book.add_worksheet(f"{number} {table.name}"[:_LONGEST_SHEET_NAME])
        for column, heading in enumerate(table.flat_header):
            sheet.set_column(column, column, max(len(heading) + _PADDING, _NARROWEST_COLUMN))
        heads: list[Any] = [table.title, table.flat_header]
        notes = [[note] for note in table.notes]
        for line, row in enumerate([*heads, *table.rows, *notes]):
            is_heading = line < len(heads) or isinstance(row, str)
            for column, cell in enumerate([row] if isinstance(row, str) else row):
                if isinstance(cell, str):
                    sheet.write_string(line, column, cell, style(is_heading))
                elif not math.isnan(cell.value):
                    sheet.write_number(line, column, cell.value, style(cell.is_best, _number_format(cell)))
    book.close()
