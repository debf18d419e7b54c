"""Index membership: as spells, as dated additions and removals, or as the members on each date."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from backtest.core.arrays import Ints
from backtest.core.errors import DataError
from backtest.core.time.months import day_name, last_day, month_of
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.importing.membership import OPEN_END
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.batches import TRUTH
from backtest.data.readers.cells.dated_header import find_dated_table
from backtest.data.readers.cells.dates import NO_DATE, parse_dates
from backtest.data.readers.cells.header import header_with
from backtest.data.readers.cells.headings import ASSET_NAMES, DATE_NAMES
from backtest.data.readers.cells.names import identifier, identifiers
from backtest.data.readers.cells.numbers import MISSING
from backtest.data.readers.detection.layout import ASSET, DATE, Layout
from backtest.data.readers.detection.wide_tables import value_columns
from backtest.data.readers.files.sheets import NoTableError, Sheet
from backtest.data.store.attributes import ALWAYS
from backtest.data.store.provenance import Record
from backtest.data.store.rows import Rows, name_array

_DATES = (*DATE_NAMES, "effectivedate", "asof", "asofdate")
_START = "start"
_END = "end"
_ADDED = "added"
_REMOVED = "removed"
_ACTION = "action"
_LIST = "members"
_FLAG = "member"
_HEADINGS = {
    DATE: _DATES,
    ASSET: ASSET_NAMES,
    _START: ("mbrstartdt", "start", "startdate", "from", "fromdate", "added", "dateadded", "begin"),
    _END: ("mbrenddt", "ending", "end", "enddate", "thru", "thrudate", "to", "removed", "dateremoved"),
    _ADDED: ("add", "added", "additions", "addition", "addedticker", "in"),
    _REMOVED: ("remove", "removed", "removals", "removal", "removedticker", "deleted", "deletions", "out"),
    _ACTION: ("action", "change", "event", "type", "status"),
    _LIST: ("tickers", "symbols", "members", "constituents", "assets", "components"),
    _FLAG: ("member", "ismember", "inindex"),
}
_SPELLS = "membership spells"
_CHANGES = "additions and removals"
_LISTS = "members by date"
_GRID = "members by date, wide"
_SHAPES = (
    (_SPELLS, (ASSET, _START, _END)),
    (_CHANGES, (DATE, _ADDED, _REMOVED)),
    (_CHANGES, (DATE, ASSET, _ACTION)),
    (_LISTS, (DATE, _LIST)),
    (_LISTS, (DATE, ASSET, _FLAG)),
    (_LISTS, (DATE, ASSET)),
)
_JOINS = r"add|in(c|$)|join|enter|\+"
_LEAVES = r"rem|del|drop|out|ex[ci]|leave|-"

_Spell = tuple[str, int, int]


def detect_members(sheet: Sheet, _: ImportOptions) -> Layout:
    for shape, roles in _SHAPES:
        if header := header_with(sheet, *(_HEADINGS[role] for role in roles)):
            return Layout(header, shape, {role: [header.find(_HEADINGS[role]) or 0] for role in roles})
    if not header_with(sheet, ASSET_NAMES):
        header, dates = find_dated_table(sheet, None)
        columns = value_columns(header, dates)
        if all(
            identifier(text.lower()) in (*TRUTH, "")
            for row in header.first_rows(dates[0])
            for text in row[columns[0] :]
        ):
            return Layout(header, _GRID, {DATE: dates, _FLAG: columns})
    raise NoTableError(
        f"{sheet.name} is not a membership table. It needs columns such as ticker, start and end; date, ticker and "
        "action; or date and tickers. For one fixed list, use `backtest run --assets`."
    )


def read_spells(layout: Layout, options: ImportOptions, record: Record) -> Rows:
    """One row per spell, dated at its start, with its last day in `end`."""
    columns = [at for role in layout.roles for at in layout.columns(role)]
    texts = dict(zip(columns, (one.to_list() for one in layout.header.texts(columns)), strict=True))
    cells = {role: texts[layout.only(role)] for role in layout.roles}
    if ASSET in cells:
        cells[ASSET] = identifiers(cells[ASSET], layout.label(layout.only(ASSET)))
    if layout.shape == _SPELLS:
        spells = _stated_spells(cells, layout, options)
    else:
        days = _days(cells[DATE], layout, options).tolist()
        if layout.shape == _CHANGES:
            spells = _spells_of_changes(_changes(cells, days, layout.name))
        else:
            spells = _spells_of_lists(_lists(cells, texts, days, layout), layout.name, record)
    if not spells:
        raise NoTableError(f"{layout.name} names no member.")
    assets, starts, ends = zip(*spells, strict=True)
    names, codes = np.unique(name_array(assets), return_inverse=True)
    return Rows(names, codes.astype("int32"), np.array(starts, "int32"), {"end": np.array(ends, "int32")})


def _days(texts: Sequence[str], layout: Layout, options: ImportOptions) -> Ints:
    """NO_DATE for an empty cell, a far-off date, or a word such as 'present'."""
    distinct, at = np.unique(name_array(texts), return_inverse=True)
    days = parse_dates(list(distinct), options.date_order, layout.name, bool(layout.header.sheet.separator))
    for text in distinct[days == NO_DATE]:
        is_note = layout.shape != _SPELLS and len(text.split()) > 1
        if not (is_note or re.match(MISSING, text) or re.match(r"(?i)9999|.*9999$|present|current|now", text)):
            raise DataError(f"{layout.name}: '{text}' is not a date. Write YYYY-MM-DD, or leave an open end empty.")
    return days[at]


def _stated_spells(cells: dict[str, list[str]], layout: Layout, options: ImportOptions) -> list[_Spell]:
    # Both columns decide between day-first and month-first.
    starts, ends = _days([*cells[_START], *cells[_END]], layout, options).reshape(2, -1).tolist()
    spells = []
    for asset, start, end in zip(cells[ASSET], starts, ends, strict=True):
        if start != NO_DATE and NO_DATE < end < start:
            raise DataError(f"{layout.name}: a spell of {asset} ends before its start, {day_name(start)}. Correct it.")
        if not asset and (start, end) != (NO_DATE, NO_DATE):
            raise DataError(f"{layout.name}: a spell has no identifier. Add it, or remove the row.")
        if asset:
            spells.append((asset, ALWAYS if start == NO_DATE else start, OPEN_END if end == NO_DATE else end))
    return spells


def _listed(text: str) -> list[str]:
    names = re.split(r"[,;|]" if re.search(r"[,;|]", text) else r"\s+", text.strip("[]{}"))
    return identifiers([name for one in names if (name := one.strip(" '\""))], "")


def _changes(cells: dict[str, list[str]], days: list[int], source: str) -> list[tuple[int, bool, str]]:
    """Each change's day, whether it is an addition, and its asset."""
    changes = []
    for row, day in enumerate(days):
        if _ACTION not in cells:
            found = [(role == _ADDED, name) for role in (_ADDED, _REMOVED) for name in _listed(cells[role][row])]
        elif re.match(f"{_JOINS}|{_LEAVES}", action := cells[_ACTION][row].lower()):
            found = [(bool(re.match(_JOINS, action)), cells[ASSET][row])]
        elif cells[ASSET][row]:
            raise DataError(f"{source}: the action '{action}' for {cells[ASSET][row]} is neither 'add' nor 'remove'.")
        else:
            found = []
        changes += [(ALWAYS if day == NO_DATE else day, joins, name) for joins, name in found if name != "-"]
    return changes


def _spells_of_changes(changes: Iterable[tuple[int, bool, str]]) -> list[_Spell]:
    """A change holds from its own date. An asset whose first change is a removal was a member from the beginning."""
    spells = []
    since = dict[str, int]()
    seen = set()
    for day, joins, asset in sorted(changes):
        if joins:
            since.setdefault(asset, day)
        elif asset in since or asset not in seen:
            spells.append((asset, since.pop(asset, ALWAYS), day - 1))
        seen.add(asset)
    return spells + [(asset, start, OPEN_END) for asset, start in since.items()]


def _is_true(text: str) -> bool:
    return bool(TRUTH.get(identifier(text.lower())))


def _lists(
    cells: dict[str, list[str]], texts: dict[int, list[str]], days: list[int], layout: Layout
) -> dict[int, set[str]]:
    lists: dict[int, set[str]] = defaultdict(set)
    for row, day in enumerate(days):
        if layout.shape == _GRID:
            names = [layout.label(at) for at in layout.columns(_FLAG) if _is_true(texts[at][row])]
        elif _FLAG in cells and not _is_true(cells[_FLAG][row]):
            names = []
        else:
            names = _listed(cells[_LIST][row]) if _LIST in cells else cells[ASSET][row].split(",")
        if day != NO_DATE:
            lists[day].update(name.strip() for name in names if name)
    return lists


def _spells_of_lists(lists: dict[int, set[str]], source: str, record: Record) -> list[_Spell]:
    """A list holds until the next. The last holds for its own month where lists are monthly, and else for a year."""
    days = sorted(lists)
    if not days:
        return []
    months = np.unique(month_of(np.array(days)))
    is_monthly = len(months) > 2 and np.diff(months).max() == 1
    lasts = 0 if is_monthly else int(np.diff(months).max(initial=PERIODS_A_YEAR["monthly"]))
    changes = []
    before = set[str]()
    for day, members in [*((day, lists[day]) for day in days), (int(last_day(months[-1] + lasts)) + 1, set())]:
        changes += [(day, name in members, name) for name in members ^ before]
        before = members
    record.note(f"{source}: each list of members holds until the next. The last is of {day_name(days[-1])}.")
    return _spells_of_changes(changes)
