"""Tables as HTML, for the page and for notebooks."""

from html import escape

from backtest.reports.tables.cells import Cell, Table


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return escape(cell)
    text = f"<strong>{cell.text}</strong>" if cell.is_best else escape(cell.text)
    return text + (f"<sup>{escape(cell.marks)}</sup>" if cell.marks else "") + cell.suffix


def grid_html(table: Table) -> str:
    """The cells alone, without title or notes."""
    lines = ["<table><thead>"]
    if table.groups:
        spans = (f'<th colspan="{span}" scope="colgroup">{escape(text)}</th>' for text, span in table.groups)
        lines.append(f'<tr class="groups">{"".join(spans)}</tr>')
    headings = (f'<th scope="col">{escape(text)}</th>' for text in table.header)
    lines.append(f"<tr>{''.join(headings)}</tr></thead><tbody>")
    for row in table.rows:
        if isinstance(row, str):
            across = f'<td colspan="{len(table.header)}" style="text-align:left"><em>{escape(row)}</em></td>'
            lines.append(f"<tr>{across}</tr>")
        else:
            name = f"<span>{_cell(row[0])}</span>" if row[0] else ""
            cells = "".join(f"<td>{_cell(cell)}</td>" for cell in row[1:])
            lines.append(f'<tr><th scope="row">{name}</th>{cells}</tr>')
    return "\n".join([*lines, "</tbody></table>"])


def to_html(table: Table) -> str:
    notes = escape(" ".join(table.notes))
    return f"<p><strong>{escape(table.title)}</strong></p>{grid_html(table)}<p><small>{notes}</small></p>"
