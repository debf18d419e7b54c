"""Tables as text, Markdown and CSV, and saved in every format. Names stay text in all."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich.cells import cell_len

from backtest.core.output.spreadsheets import FORMULA_START
from backtest.reports.tables.cells import Cell, Number, Table, plain_text
from backtest.reports.tables.latex import document, to_latex
from backtest.reports.tables.workbook import write_workbook

_GAP = "  "
NOTE_WIDTH = 100  # characters


def _with_room_for_stars(column: Sequence[Cell]) -> list[str]:
    counts = [len(cell.marks) if isinstance(cell, Number) else 0 for cell in column]
    most = max(counts)
    return [plain_text(cell) + " " * (most - count) for cell, count in zip(column, counts, strict=True)]


def to_text(table: Table) -> str:
    """Widths are those on a terminal, where a Chinese character takes two places."""
    cells = [row for row in table.rows if not isinstance(row, str)]
    columns = [_with_room_for_stars(column) for column in zip(table.header, *cells, strict=True)]
    widths = [max(map(cell_len, column)) for column in columns]
    above = []
    start = 0
    for heading, span in table.groups:
        room = sum(widths[start : start + span]) + len(_GAP) * (span - 1)
        widths[start] += max(cell_len(heading) - room, 0)
        has_room_for_dashes = 0 < len(heading) <= room - len("-  -")
        above.append(f" {heading} ".center(room, "-") if has_room_for_dashes else heading.center(room))
        start += span

    def line(row: Sequence[str]) -> str:
        pads = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        right_aligned = [pad + text for pad, text in zip(pads[1:], row[1:], strict=True)]
        return _GAP.join([row[0] + pads[0], *right_aligned]).rstrip()

    lines = map(line, zip(*columns, strict=True))
    head = [_GAP.join(above).rstrip(), next(lines)] if above else [next(lines)]
    rule = "-" * (sum(widths) + len(_GAP) * (len(widths) - 1))
    body = [row if isinstance(row, str) else next(lines) for row in table.rows]
    return "\n".join([table.title, rule, *head, rule, *body, rule, *map(filled, table.notes)])


def filled(paragraph: str) -> str:
    """In lines for a terminal. A name such as NL-LW stays whole."""
    return textwrap.fill(paragraph, NOTE_WIDTH, break_on_hyphens=False)


def to_markdown(table: Table) -> str:
    """A pipe table under its title, with the best values in bold."""

    def escaped(text: str) -> str:
        entities = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\n", " ")
        return re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", entities)

    def spelled(cell: Cell) -> str:
        if isinstance(cell, str):
            return escaped(cell)
        return (f"**{cell.text}**" if cell.is_best else cell.text) + escaped(cell.marks) + cell.suffix

    blanks = [""] * (len(table.header) - 1)
    grid = [
        [escaped(name) for name in table.flat_header],
        [":--", *["--:"] * len(blanks)],
        *([f"*{escaped(row)}*", *blanks] if isinstance(row, str) else map(spelled, row) for row in table.rows),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in grid)
    return "\n\n".join([f"**{escaped(table.title)}**", body, *map(escaped, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    """The cells as they print, with their stars, and then the notes."""

    def spelled(cell: Cell) -> str:
        if isinstance(cell, str):
            return re.sub(f"^({FORMULA_START})", r"'\1", cell)
        if math.isnan(cell.value):
            return ""
        # A spreadsheet would read (0.005) as a negative number.
        return cell.text.strip("()") if cell.form == "bracketed" else plain_text(cell)

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    for row in (table.flat_header, *table.rows, *table.notes):
        cells = [row] if isinstance(row, str) else row
        writer.writerow([*map(spelled, cells), *[""] * (len(table.header) - len(cells))])
    return file.getvalue()


TEXT_FORMATS = {"tex": to_latex, "md": to_markdown, "csv": to_csv}  # by file suffix


def save_tables(tables: Iterable[Table], folder: Path) -> list[str]:
    """Each table as .tex, .md and .csv, and all of them in tables.xlsx and tables.tex. Returns the files' names."""
    tables = list(tables)
    folder.mkdir(exist_ok=True)
    texts = {f"{table.name}.{suffix}": spell(table) for table in tables for suffix, spell in TEXT_FORMATS.items()}
    texts["tables.tex"] = document([rf"\input{{{one.name}}}\clearpage" for one in tables])
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8", newline="\n")
    write_workbook(tables, folder / "tables.xlsx")
    return [*texts, "tables.xlsx"]
