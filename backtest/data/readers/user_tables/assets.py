"""Lists of assets: bare, or as one column of a table."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from backtest.core.arrays import Flags
from backtest.core.errors import DataError
from backtest.data.identifiers import match_identifiers
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.detection.layout import ASSET, DATE
from backtest.data.readers.files.sheets import Grid, Sheet, cell
from backtest.data.readers.user_tables import row_kinds
from backtest.data.readers.user_tables.roles import (
    ASSET_HEADINGS,
    DATE_HEADINGS,
    END_HEADINGS,
    START_HEADINGS,
    Roles,
    find_header,
    roles_in,
)
from backtest.data.readers.user_tables.row_kinds import CLASS, CLASS_HEADINGS
from backtest.data.readers.user_tables.table import TieBreaks, UserTable, load_table, read_source
from backtest.data.store.rows import name_array

_INCLUDED = "included"
_EXCLUDED = "excluded"
_PERIOD = "start or end"
_ROLES: Roles = {
    ASSET: ASSET_HEADINGS,
    DATE: DATE_HEADINGS,
    _PERIOD: (*START_HEADINGS, *END_HEADINGS),
    _INCLUDED: ("(is)?(included?|selected|member|eligible|investable|approved|inuniverse|inindex|use|keep|active)",),
    _EXCLUDED: ("(is)?(excluded?|restricted|banned|blocked|drop|removed?)",),
    CLASS: CLASS_HEADINGS,
}


def read_assets(path: str | Path, known: Collection[str]) -> list[str]:
    """The distinct identifiers that a file lists, as it spells them. The `known` assets show which column has them."""
    return read_source(path, "assets", lambda sheet: listed_assets(sheet, known))


def listed_assets(sheet: Sheet, known: Collection[str]) -> list[str]:
    """As `read_assets`, for one sheet."""
    header = find_header(sheet, _ROLES, [ASSET])
    if header is None or not _is_heading(header, known):
        names = _bare_list(sheet, sheet.cells(), "", known)
    elif sum(map(bool, header.cells)) == 1 or _is_one_heading_of_words(header):
        rows = [row for row in sheet.cells()[header.row + 1 :] if row != header.cells]
        names = _bare_list(sheet, rows, "".join(header.cells), known)
    else:
        names = _from_table(load_table(header, "a list of assets", _ROLES, TieBreaks()), known)
    return list(dict.fromkeys(names))


def _is_heading(header: Header, known: Collection[str]) -> bool:
    """ID and RIC are headings, and tickers too. A heading is no asset, and has none above it."""
    column = roles_in(header.cells, _ROLES)[ASSET][0]
    above = [cell(row, column) for row in header.sheet.head[: header.row + 1]]
    return not match_identifiers(above, known)


def _is_one_heading_of_words(header: Header) -> bool:
    """'Ticker Symbol' over one name a line looks like two columns parted by spaces."""
    return header.sheet.separator == " " and any(len(row) != len(header.cells) for row in header.first_rows()[:1])


def _bare_list(sheet: Sheet, rows: Grid, heading: str, known: Collection[str]) -> list[str]:
    """One name a line, or several. Of a table without headings, only the column that has the assets counts."""
    rows = [row for row in rows if any(row)]
    if sheet.separator == " " and len(rows) > 1:
        rows = [[" ".join(row)] for row in rows]  # such as IBM US Equity
    width = max(map(len, rows), default=0)
    matching = [at for at in range(width) if match_identifiers((cell(row, at) for row in rows), known)]
    if len(rows) > 1 and len(matching) == 1:
        rows = [[cell(row, matching[0])] for row in rows]
    texts = [name.strip() for row in rows for text in row for name in re.split(r"[,;]\s*(?!\d{3}$)", text)]
    names = name_array(identifiers([text for text in texts if text], heading))
    return list(names[~row_kinds.cash_names(names, known) & ~row_kinds.total_names(names, known)])


def _from_table(table: UserTable, known: Collection[str]) -> list[str]:
    table.choose_assets(known)
    table.set_notes_aside(known)
    table.keep(~row_kinds.total_rows(table, known) & ~row_kinds.cash_rows(table, known))
    _refuse_history(table)
    assets = table.assets()[_is_chosen(table)]
    table.log_roles()
    return [name for name in assets if name]


def _refuse_history(table: UserTable) -> None:
    """Everything that was ever listed would be held from the start, which is look-ahead."""
    for at in table.columns(DATE, _PERIOD):
        fewest_telling = 2 if at in table.columns(DATE) else 1
        if table.holds_dates(at) and len(table.distinct(at)) >= fewest_telling:
            raise DataError(
                f"{table.name} dates its assets in the column '{table.label(at)}', and --assets is one fixed list. "
                "Import the file with --members, or remove that column."
            )
    table.roles.pop(_PERIOD, None)


def _is_chosen(table: UserTable) -> Flags:
    is_chosen = np.ones(len(table), bool)
    for at in table.columns(_INCLUDED):
        is_chosen &= table.flags(at)
    for at in table.columns(_EXCLUDED):
        is_chosen &= ~table.flags(at)
    return is_chosen
