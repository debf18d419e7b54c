"""A table of formatted cells, and its text, LaTeX, Markdown, CSV and Excel forms. Names stay text in all."""

import csv
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backtest.core.spreadsheets import FORMULA_START

_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ",
    **{mark: "\\" + mark for mark in "&%$#_{}"},
}  # fmt: skip


@dataclass
class Number:
    value: float
    digits: int = 3
    is_best: bool = False
    marks: str = ""
    error: float | None = None  # a standard error, shown in brackets

    @property
    def text(self) -> str:
        return _spell(self.value, self.digits)

    @property
    def suffix(self) -> str:
        return (
            "" if self.error is None or math.isnan(self.value + self.error) else f" ({_spell(self.error, self.digits)})"
        )


def _spell(value: float, digits: int) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.1e}" if abs(value) >= 1e5 else f"{value:z.{digits}f}"


Cell = str | Number
Row = list[Cell] | str  # text alone is a heading across the table


@dataclass
class Table:
    name: str  # of its files
    title: str
    header: list[str]
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def with_best(values: Sequence[float], lowest: bool, digits: int = 3) -> list[Number]:
    """Cells in which the best value, and any that prints the same, is marked."""
    known = [round(value, digits) for value in values if not math.isnan(value)]
    best = (min if lowest else max)(known) if len(known) > 1 else None
    return [Number(value, digits, not math.isnan(value) and round(value, digits) == best) for value in values]


def _plain(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text + cell.marks + cell.suffix


def to_text(table: Table) -> str:
    grid = [[_plain(cell) for cell in row] for row in (table.header, *table.rows) if not isinstance(row, str)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = iter("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in grid)
    header = next(lines)
    body = [row if isinstance(row, str) else next(lines) for row in table.rows]
    notes = [textwrap.fill(note, 100) for note in table.notes]
    return "\n".join([table.title, "-" * len(header), header, "-" * len(header), *body, "-" * len(header), *notes])


def to_markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        entities = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\n", " ")
        return re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", entities)

    def spelled(cell: Cell) -> str:
        if isinstance(cell, str):
            return escaped(cell)
        return (f"**{cell.text}**" if cell.is_best else cell.text) + escaped(cell.marks) + cell.suffix

    blanks = [""] * (len(table.header) - 1)
    grid = [
        [escaped(name) for name in table.header],
        [":--", *["--:"] * len(blanks)],
        *([f"*{escaped(row)}*", *blanks] if isinstance(row, str) else map(spelled, row) for row in table.rows),
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in grid)
    return "\n\n".join([f"**{escaped(table.title)}**", body, *map(escaped, table.notes)]) + "\n"


def to_latex(table: Table) -> str:
    """Needs the booktabs package, with graphicx for a wide table and longtable for a long one."""

    def spelled(cell: Cell) -> str:
        if isinstance(cell, str):
            return "".join(map(_latex_character, unicodedata.normalize("NFC", cell)))
        text = cell.text.replace("-", "--" if math.isnan(cell.value) else "$-$")
        marks = f"$^{{{cell.marks}}}$" if cell.marks else ""
        return (rf"\textbf{{{text}}}" if cell.is_best else text) + marks + cell.suffix

    width = len(table.header)
    columns = "l" + "r" * (width - 1)
    head = [r"\toprule", " & ".join(map(spelled, table.header)) + r" \\", r"\midrule"]
    body = [
        rf"\addlinespace\multicolumn{{{width}}}{{l}}{{\emph{{{spelled(row)}}}}} \\"
        if isinstance(row, str)
        else " & ".join(map(spelled, row)) + r" \\"
        for row in table.rows
    ]
    caption, notes = rf"\caption{{{spelled(table.title)}}}", spelled(" ".join(table.notes))
    if len(body) > 48:
        lines = [
            r"{\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{{columns}}}",
            caption + r" \\",
            *head,
            r"\endhead",
            *body,
        ]
        lines += [r"\bottomrule", r"\end{longtable}", rf"\noindent {notes}\par}}"]
    else:
        lines = [
            r"\begin{table}[p]",
            r"\centering\small",
            caption,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        ]
        lines += [rf"\begin{{tabular}}{{{columns}}}", *head, *body, r"\bottomrule", r"\end{tabular}}"]
        lines += [rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _latex_character(character: str) -> str:
    """pdfLaTeX sets accented Latin letters, and stops on most others, so those appear as code points."""
    if character in _LATEX:
        return _LATEX[character]
    is_settable = (
        character.isprintable() and unicodedata.normalize("NFD", character)[0].isascii() and ord(character) < 256
    )
    return character if is_settable or character in "ßøØæÆ" else f"{{[}}U+{ord(character):04X}{{]}}"


def _as_text(cell: str) -> str:
    return re.sub(f"^({FORMULA_START})", r"'\1", cell)


def _write_csv(table: Table, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in (table.header, *table.rows, *table.notes):
            cells = [row] if isinstance(row, str) else row
            spelled = [
                _as_text(cell) if isinstance(cell, str) else "" if math.isnan(cell.value) else _plain(cell)
                for cell in cells
            ]
            writer.writerow(spelled + [""] * (len(table.header) - len(cells)))


def _write_workbook(tables: Sequence[Table], path: Path) -> None:
    """Numbers stay numbers, at full precision. Marks and errors ride in the number format."""
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"in_memory": True, "nan_inf_to_errors": True})
    formats: dict[tuple[bool, str], Any] = {}

    def style(bold: bool, number: str = "@") -> Any:
        if (bold, number) not in formats:
            formats[bold, number] = book.add_format({"bold": bold, "num_format": number})
        return formats[bold, number]

    for number, table in enumerate(tables, 1):
        sheet = book.add_worksheet(f"{number} {table.name}"[:31])
        sheet.set_column(0, len(table.header), 14)
        for line, row in enumerate([table.title, table.header, *table.rows, *([note] for note in table.notes)]):
            for column, cell in enumerate([row] if isinstance(row, str) else row):
                if isinstance(cell, str):
                    sheet.write_string(line, column, cell, style(line < 2 or isinstance(row, str)))
                elif not math.isnan(cell.value):
                    shown = f'{0:.{cell.digits}f}"{cell.marks}{cell.suffix}"'
                    sheet.write_number(line, column, cell.value, style(cell.is_best, shown))
    book.close()


def save_tables(tables: Iterable[Table], folder: Path) -> None:
    """Each table as .tex, .md and .csv, and all of them in tables.xlsx and tables.tex."""
    tables = list(tables)
    folder.mkdir(exist_ok=True)
    for table in tables:
        (folder / f"{table.name}.tex").write_text(to_latex(table), "utf-8")
        (folder / f"{table.name}.md").write_text(to_markdown(table), "utf-8")
        _write_csv(table, folder / f"{table.name}.csv")
    _write_workbook(tables, folder / "tables.xlsx")
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx,longtable}",
    ]
    inputs = [rf"\input{{{table.name}}}\clearpage" for table in tables]
    (folder / "tables.tex").write_text(
        "\n".join([*preamble, r"\begin{document}", *inputs, r"\end{document}", ""]), "utf-8"
    )
