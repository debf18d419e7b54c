"""Tables as LaTeX. They need the booktabs and graphicx packages."""

import math
import re
import textwrap
import unicodedata
from functools import lru_cache

from backtest.reports.tables.cells import Cell, Number, Row, Table

_ESCAPES = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "²": "$^2$",
    "–": "--", "’": "'", **{mark: "\\" + mark for mark in "&%$#_{}"},
}  # fmt: skip
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)([A-Z]+)")
_UNBROKEN = re.compile(r"[^\s:/._]{1,20}[\s:/._]*|[\s:/._]+")
_ROWS_A_PAGE = 38  # with room left for the notes
# In characters. Anything wider wraps, since a wide table is shrunk to fit the page.
_WIDEST_NAME = 36
_WIDEST_HEADING = 11
_NUMBER_WIDTH = 8


@lru_cache(maxsize=1024)  # names and notes repeat from table to table
def escaped(text: str) -> str:
    """LaTeX source that prints as the text."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    """pdfLaTeX sets accented Latin letters, and stops on most others, so those appear as code points."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    greek = _GREEK.fullmatch(unicodedata.name(character, ""))
    if greek:
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    is_latin = character.isprintable() and unicodedata.normalize("NFD", character)[0].isascii() and ord(character) < 256
    return character if is_latin or character in "ßøØæÆ" else rf"{{[}}U+{ord(character):04X}{{]}}\allowbreak{{}}"


def _name(text: str) -> str:
    """A long name wraps, so that it does not shrink the whole table."""
    spelled = escaped(text)
    if len(re.sub(r"\\[a-z]+|[{}\\]", "", spelled)) <= _WIDEST_NAME:
        return spelled
    breakable = r"\allowbreak{}".join(map(escaped, _UNBROKEN.findall(text)))
    return rf"\parbox[t]{{17em}}{{\raggedright\hangindent1em\strut {breakable}\strut}}"


def _heading(text: str, widest: int = _WIDEST_HEADING, align: str = "r") -> str:
    """A long heading takes several lines, so that it does not widen its columns."""
    if len(text) <= widest:
        return escaped(text)
    lines = r"\\".join(map(escaped, textwrap.wrap(text.replace("/", "/ "), widest, break_long_words=False)))
    return rf"\begin{{tabular}}[b]{{@{{}}{align}@{{}}}}{lines}\end{{tabular}}"


def _cell(cell: Cell, most_digits: int) -> str:
    """Stars and closing brackets take no room, and missing digits do, so decimal points line up."""
    if isinstance(cell, str):
        return _name(cell)
    if math.isnan(cell.value):
        return "" if cell.form == "bracketed" else "--"
    text = cell.text.replace("-", "$-$").replace("< ", r"$<$\,").replace(")", r"\rlap{)}")
    if cell.is_best:
        text = rf"{{\fontseries{{b}}\selectfont {text}}}"  # unlike \textbf, as wide as the plain digits
    if cell.marks:
        text += f"$^{{{cell.marks}}}$" if cell.suffix else rf"\rlap{{$^{{{cell.marks}}}$}}"
    if cell.digits < most_digits:
        point = "" if cell.digits else "."
        missing = point + "0" * (most_digits - cell.digits)
        text += rf"\phantom{{{missing}}}"
    return text + cell.suffix


def _tabular(table: Table, rows: list[Row]) -> list[str]:
    width = len(table.header)
    cells = [row for row in table.rows if not isinstance(row, str)]
    numbers = [
        [cell for cell in column if isinstance(cell, Number)] for column in zip(table.header, *cells, strict=True)
    ]
    digits = [max((cell.digits for cell in column), default=0) for column in numbers]
    columns = ["r@{\\hspace{1.9em}}" if any(cell.marks for cell in column) else "r" for column in numbers]
    lines = [rf"\begin{{tabular}}{{l{''.join(columns[1:])}}}", r"\toprule"]
    if table.groups:
        spans = [(_heading(text, span * _NUMBER_WIDTH, "c"), span) for text, span in table.groups]
        lines.append(" & ".join(rf"\multicolumn{{{span}}}{{c}}{{{text}}}" for text, span in spans) + r" \\")
        start = 1
        for text, span in table.groups:
            if text:
                lines.append(rf"\cmidrule(lr){{{start}-{start + span - 1}}}")
            start += span
    lines += [" & ".join(map(_heading, table.header)) + r" \\", r"\midrule"]
    for at, row in enumerate(rows):
        if isinstance(row, str):
            space = r"\addlinespace" if at else ""
            lines.append(rf"{space}\multicolumn{{{width}}}{{l}}{{\emph{{{escaped(row)}}}}} \\")
        else:
            lines.append(" & ".join(map(_cell, row, digits)) + r" \\")
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _pages(rows: list[Row]) -> list[list[Row]]:
    """A long table breaks before a heading where it can. Otherwise the heading is repeated."""
    pages = []
    while len(rows) > _ROWS_A_PAGE:
        headings = [at for at in range(_ROWS_A_PAGE + 1) if isinstance(rows[at], str)]
        breaks = [at for at in headings if at > _ROWS_A_PAGE // 3 and at - 1 not in headings]
        if breaks:
            end = breaks[-1]
            repeated = []
        else:
            next_row = rows[_ROWS_A_PAGE]
            is_errors = not isinstance(next_row, str) and next_row[0] == ""  # they stay with their estimates
            end = _ROWS_A_PAGE - 1 if is_errors else _ROWS_A_PAGE
            repeated = [rows[at] for at in headings[-1:]]
        pages.append(rows[:end])
        rows = [*repeated, *rows[end:]]
    return [*pages, rows]


def to_latex(table: Table) -> str:
    """The table is measured in a box, which also gives its notes their width."""
    pages = _pages(table.rows)
    lines = []
    for number, rows in enumerate(pages, 1):
        caption = rf"\caption{{{escaped(table.title)}}}\label{{tab:{table.name}}}"
        if number > 1:
            caption = rf"\addtocounter{{table}}{{-1}}\caption[]{{{escaped(table.title)}, continued}}"
        lines += [r"\begin{table}[p]", r"\centering\small", caption, r"\smallskip"]
        lines += [r"\sbox0{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *_tabular(table, rows)]
        lines += ["}}", r"\begin{minipage}{\wd0}", r"\usebox0\par"]
        if number == len(pages):
            lines.append(rf"\smallskip\footnotesize\sloppy {escaped(' '.join(table.notes))}")
        lines += [r"\end{minipage}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def document(body: list[str]) -> str:
    """A file that pdfLaTeX compiles, around lines of LaTeX."""
    preamble = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}", r"\usepackage{booktabs,graphicx}"]
    return "\n".join([*preamble, r"\begin{document}", *body, r"\end{document}", ""])
