"""Index membership: as spells, as dated additions and removals, or as the members on each date."""

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from backtest.core.errors import DataError, first_few
from backtest.core.time.months import day_name
from backtest.data.importing.membership import OPEN_END
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.batches import TRUTH
from backtest.data.readers.cells.dated_header import find_dated_table
from backtest.data.readers.cells.dates import NO_DATE
from backtest.data.readers.cells.header import Header
from backtest.data.readers.cells.headings import ASSET_NAMES
from backtest.data.readers.cells.names import identifier, identifiers
from backtest.data.readers.detection.layout import ASSET, DATE
from backtest.data.readers.detection.wide_tables import value_columns
from backtest.data.readers.files.sheets import GridSheet, NoTableError, Sheet
from backtest.data.readers.user_tables import spells as rules
from backtest.data.readers.user_tables.assets import listed_assets
from backtest.data.readers.user_tables.roles import (
    ASSET_HEADINGS,
    DATE_HEADINGS,
    END_HEADINGS,
    START_HEADINGS,
    find_header,
    key_of,
)
from backtest.data.readers.user_tables.spells import Change, Spell
from backtest.data.readers.user_tables.table import TieBreaks, UserTable, load_table
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows

_START = "start"
_END = "end"
_ADDED = "added"
_REMOVED = "removed"
_ACTION = "action"
_LIST = "members"
_FLAG = "member"
_HEADINGS = {
    DATE: DATE_HEADINGS,
    ASSET: tuple(pattern.removesuffix("s?") for pattern in ASSET_HEADINGS),  # a plural heads lists
    _START: ("mbrstartdt", *START_HEADINGS, "added|dateadded|datefirstadded"),
    _END: ("mbrenddt", *END_HEADINGS, "removed|dateremoved"),
    _ADDED: ("(add|added|additions?|in)(ticker|symbol)?",),
    _REMOVED: ("(removed?|removals?|deleted|deletions?|out)(ticker|symbol)?",),
    _ACTION: ("action", "change", "event", "type", "status"),
    _LIST: ("tickers|symbols|members|constituents|assets|components",),
    _FLAG: ("member|ismember|inindex",),
}
_INDEX_HEADINGS = "(index|benchmark)(name|id|code|ticker)?|indno|gvkeyx"

_SPELLS = "membership spells"
_CHANGES = "additions and removals"
_LISTS = "members by date"
_GRID = "members by date, wide"
_CURRENT = "today's members"
_SHAPES = (
    (_SPELLS, (ASSET, _START, _END)),
    (_CHANGES, (DATE, _ADDED, _REMOVED)),
    (_CHANGES, (DATE, ASSET, _ACTION)),
    (_LISTS, (DATE, _LIST)),
    (_LISTS, (DATE, ASSET, _FLAG)),
    (_LISTS, (DATE, ASSET)),
    (_CURRENT, (ASSET, _START)),
)
_JOINS = r"add|in(c|$)|join|enter|\+"
_LEAVES = r"rem|del|drop|out|ex[ci]|leave|-"
_FORMS = "It needs columns such as ticker, start and end; date, ticker and action; or date and tickers."


def detect_members(sheet: Sheet, options: ImportOptions, known: Collection[str]) -> UserTable:
    """The `known` assets show which column identifies them."""
    tie_breaks = TieBreaks(options.decimal, options.date_order)
    for shape, needed in _SHAPES:
        roles = {role: _HEADINGS[role] for role in needed}
        header = find_header(sheet, roles, *([role] for role in needed))
        if header is None:
            continue
        table = load_table(header, shape, roles, tie_breaks)
        if ASSET in roles:
            table.choose_assets(known)
        table.roles = {role: columns[:1] for role, columns in table.roles.items()}
        table.set_notes_aside(known)
        _refuse_several_indexes(table)
        return table
    return _grid(sheet, tie_breaks) or _bare_list(sheet, known, tie_breaks)


def _refuse_several_indexes(table: UserTable) -> None:
    for at in table.without_role():
        names = table.distinct(at)
        counts_rows = len(names) == len(table) and table.holds_numbers(at)
        if re.fullmatch(_INDEX_HEADINGS, key_of(table.label(at))) and len(names) > 1 and not counts_rows:
            raise DataError(
                f"{table.name} has the members of several indexes ({first_few(names, len(names), 3)}). Keep the rows "
                f"of one, or remove the column '{table.label(at)}' to hold the members of any."
            )


def _grid(sheet: Sheet, tie_breaks: TieBreaks) -> UserTable | None:
    """0 and 1 under each ticker."""
    try:
        header, dates = find_dated_table(sheet, None)
    except NoTableError:
        return None
    if header.has(*ASSET_NAMES):
        return None
    columns = value_columns(header, dates)
    texts = (text for row in header.first_rows(dates[0]) for text in row[columns[0] :])
    if not all(identifier(text.lower()) in (*TRUTH, "") for text in texts):
        raise NoTableError(f"{sheet.name} is not a membership table. {_FORMS}")
    table = load_table(header, _GRID, {}, tie_breaks)
    table.roles = {DATE: dates, _FLAG: columns}
    table.set_notes_aside()
    return table


def _bare_list(sheet: Sheet, known: Collection[str], tie_breaks: TieBreaks) -> UserTable:
    rows = [[ASSET], *([name] for name in listed_assets(sheet, known))]
    header = Header(GridSheet(sheet.name, rows), 0, rows[0])
    return load_table(header, _CURRENT, {ASSET: ASSET_HEADINGS}, tie_breaks)


def read_spells(tables: list[UserTable], known: Collection[str], options: ImportOptions, record: Record) -> Rows:
    """One row per spell, dated at its start, with its last day in `end`.

    The `tables` are one history and, beside a list of changes, perhaps a list of today's members.
    """
    is_current = [table.shape == _CURRENT or (len(tables) > 1 and _is_one_list(table)) for table in tables]
    current = [table for table, flag in zip(tables, is_current, strict=True) if flag]
    histories = [table for table, flag in zip(tables, is_current, strict=True) if not flag]
    if not histories:
        raise DataError(
            f"{tables[0].name} is not a membership table. {_FORMS} For one fixed list, use `backtest run --assets`."
        )
    history = histories[0]
    if len(histories) > 1 or len(current) > (history.shape == _CHANGES):
        raise DataError(
            f"--members has {first_few((table.name for table in tables), len(tables))}. It takes one history, and a "
            "list of today's members only beside a list of changes. Combine them."
        )
    if history.shape == _SPELLS:
        spells = _stated_spells(history)
    elif history.shape != _CHANGES:
        spells = rules.spells_of_lists(_lists(history), history.name, record)
    elif current:
        spells = rules.completed_by(_changes(history), _entries(current[0]), history.name, record)
    else:
        changes = _changes(history)
        if not options.allow_unmatched:
            rules.refuse_unknown_opening(changes, known, history.name)
        spells = rules.spells_of_changes(changes)
    if not spells:
        raise NoTableError(f"{history.name} names no member.")
    return rules.as_rows(spells, end_by_removal=history.shape != _SPELLS)


def _is_one_list(table: UserTable) -> bool:
    return table.shape in (_LISTS, _GRID) and len(table.distinct(table.only(DATE))) == 1


def _entries(table: UserTable) -> dict[str, int]:
    """Today's members, each with the day on which it joined, or ALWAYS if the table does not say."""
    if table.shape != _CURRENT:
        return dict.fromkeys(set().union(*_lists(table).values()), ALWAYS)
    if _START not in table.roles:
        return dict.fromkeys(table.assets(), ALWAYS)
    starts = table.days(table.only(_START))[0]
    return dict(zip(table.assets(), np.where(starts == NO_DATE, ALWAYS, starts).tolist(), strict=True))


def _stated_spells(table: UserTable) -> list[Spell]:
    starts, ends = table.days(table.only(_START), table.only(_END)).tolist()
    spells = []
    for asset, start, end in zip(table.assets(), starts, ends, strict=True):
        if start != NO_DATE and NO_DATE < end < start:
            raise DataError(f"{table.name}: a spell of {asset} ends before its start, {day_name(start)}. Correct it.")
        if not asset and (start, end) != (NO_DATE, NO_DATE):
            raise DataError(f"{table.name}: a spell has no identifier. Add it, or remove the row.")
        if asset:
            spells.append(Spell(asset, ALWAYS if start == NO_DATE else start, OPEN_END if end == NO_DATE else end))
    return spells


def _names_in(text: str) -> list[str]:
    """The identifiers in one cell."""
    separator = r"[,;|]" if re.search(r"[,;|]", text) else r"\s+"
    names = (name.strip(" '\"") for name in re.split(separator, text.strip("[]{}")))
    return identifiers([name for name in names if name not in ("", "-")], "")


def _changes(table: UserTable) -> list[Change]:
    """An undated change holds from the beginning."""
    written = table.days(table.only(DATE))[0]
    days = np.where(written == NO_DATE, ALWAYS, written).tolist()
    changes = []
    if _ACTION not in table.roles:
        for role in (_ADDED, _REMOVED):
            for day, text in zip(days, table.texts(role), strict=True):
                changes += [Change(day, role == _ADDED, name) for name in _names_in(text)]
        return changes
    for day, action, asset in zip(days, table.texts(_ACTION).str.to_lowercase(), table.assets(), strict=True):
        if asset in ("", "-"):
            continue
        if not re.match(f"{_JOINS}|{_LEAVES}", action):
            raise DataError(f"{table.name}: the action '{action}' for {asset} is neither 'add' nor 'remove'.")
        changes.append(Change(day, bool(re.match(_JOINS, action)), asset))
    return changes


def _lists(table: UserTable) -> dict[int, set[str]]:
    """The members on each day."""
    days = table.days(table.only(DATE))[0]
    if table.shape != _GRID and (days != NO_DATE).any():
        names_members = table.texts(_LIST if _LIST in table.roles else ASSET) != ""
        table.keep(names_members.to_numpy() | (days != NO_DATE))
        days = table.row_days()
    lists: dict[int, set[str]] = defaultdict(set, {day: set() for day in days.tolist()})
    if table.shape == _GRID:
        for at in table.columns(_FLAG):
            for day in days[table.flags(at)].tolist():
                lists[day].add(table.label(at))
    elif _LIST in table.roles:
        for day, text in zip(days.tolist(), table.texts(_LIST), strict=True):
            lists[day].update(_names_in(text))
    else:
        is_member = table.flags(table.only(_FLAG)) if _FLAG in table.roles else np.ones(len(table), bool)
        for day, text in zip(days[is_member].tolist(), table.assets()[is_member], strict=True):
            lists[day].update(name.strip() for name in text.split(",") if name)
    lists.pop(NO_DATE, None)
    return lists
