"""Attributes: a column of assets, an optional date from which each row is known, and any others."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import polars as pl

from backtest.core.arrays import Ints, Names
from backtest.core.errors import DataError, first_few
from backtest.data.options import ImportOptions
from backtest.data.readers.cells.dates import NO_DATE
from backtest.data.readers.cells.headings import STACKED_FIELD_NAMES, simplified
from backtest.data.readers.cells.numbers import MISSING
from backtest.data.readers.detection.layout import ASSET, DATE
from backtest.data.readers.files.sheets import NoTableError, Sheet, cell
from backtest.data.readers.user_tables import row_kinds
from backtest.data.readers.user_tables.roles import (
    ASSET_HEADINGS,
    DATE_HEADINGS,
    END_HEADINGS,
    START_HEADINGS,
    Roles,
    find_header,
)
from backtest.data.readers.user_tables.table import TieBreaks, UserTable, load_table
from backtest.data.store.attributes import ALWAYS, AttributeTable
from backtest.data.store.provenance import Record

_ATTRIBUTES = "attributes"
_END = "last day"
_GROUPS = r".*(sector|industry|group|country|region|exchange|class|gics|naics|icb)(code|id)?|sic(cd)?(code|id)?"
_PUBLISHED = "(available|known|published|publication|release|filing|filed|announce(ment|d)?)(date|from|on|at)?|rdq"
_ROLES: Roles = {
    DATE: (_PUBLISHED, *DATE_HEADINGS, *START_HEADINGS),  # a figure is known when published, not when its period ends
    _END: END_HEADINGS,
    ASSET: ASSET_HEADINGS,
    _ATTRIBUTES: (_GROUPS,),
}
_MUST_BE_NUMBERS = "cost|bps|fee|spread|signal|score|alpha|beta"


def detect_attributes(sheet: Sheet, options: ImportOptions, known: Collection[str]) -> UserTable:
    """The `known` assets show which column identifies them. Every other column is an attribute, or dates them."""
    header = find_header(sheet, _ROLES, [ASSET])
    failure = NoTableError(f"{sheet.name} needs a column 'asset', optionally 'date', and a column for each attribute.")
    if header is None:
        raise failure
    if header.has("year") and header.has("month") and not header.has("date"):
        header = header.joining([header.positions["month"], header.positions["year"]])
    table = load_table(header, "", _ROLES, TieBreaks(options.decimal, options.date_order))
    table.choose_assets(known)
    table.set_notes_aside(known)
    table.keep(~row_kinds.total_rows(table, known) & ~row_kinds.cash_rows(table, known))
    _choose_dates(table)
    taken = table.columns(ASSET, DATE, _END)
    table.roles[_ATTRIBUTES] = [at for at in table.cells if cell(header.cells, at) and at not in taken]
    if not table.columns(_ATTRIBUTES):
        raise failure
    _refuse_hidden_keys(table)
    table.shape = "attributes by date" if table.columns(DATE) else "undated attributes"
    return table


def _choose_dates(table: UserTable) -> None:
    """Such headings as 'available' and 'to' date the rows only if dates stand under them."""
    for role in (DATE, _END):
        sure = [at for at in table.columns(role) if table.holds_dates(at) or _heads_only_dates(table.label(at))]
        table.roles[role] = sure[:1]
    table.take_lone_dates()


def _heads_only_dates(heading: str) -> bool:
    return bool(re.search("date|dt$|month|yyyy|period|eom|asof|time|^day$|valid|from|thru", simplified(heading)))


def _refuse_hidden_keys(table: UserTable) -> None:
    """Repeats of an asset that a year or a field's name tells apart are no duplicates, of which one could be kept."""
    keys = pl.DataFrame({"asset": table.texts(ASSET), "date": table.texts(DATE)})
    if not keys.is_duplicated().any():
        return
    for at in table.columns(_ATTRIBUTES):
        name = simplified(table.label(at))
        if len(table.distinct(at)) < 2:
            continue
        if name in STACKED_FIELD_NAMES:
            raise DataError(f"{table.name} stacks several fields in '{table.label(at)}'. Give each its own column.")
        if re.fullmatch("(fiscal|f)?(year|quarter|qtr)", name):
            raise DataError(
                f"{table.name} has a row for each {table.label(at)}. Add a column 'date', with the day from which "
                "each row was known."
            )


def read_attributes(table: UserTable, record: Record) -> AttributeTable:
    """Each attribute as floats or as text, by asset and by the day from which it holds."""
    columns = table.columns(_ATTRIBUTES)
    table.keep(np.any([(table.cells[at] != "").to_numpy() for at in [*columns, *table.columns(DATE)]], axis=0))
    _drop_unpublished(table, record)
    assets = table.assets()
    if (assets == "").any():
        line = table.line_numbers[(assets == "").argmax()]
        raise DataError(f"{table.name}, line {line}: a row without an identifier. Add it, or remove the row.")
    values = {table.header.cells[at]: _values(table, at, record) for at in columns}
    if len(values) < len(columns):
        raise DataError(f"{table.name} has two columns of one name. Rename one.")
    starts, ends = _first_and_last_days(table)
    lapses = _lapsing_rows(assets, starts, ends)
    for name, column in values.items():
        unknown = np.full(len(lapses), None if column.dtype == object else np.nan)
        values[name] = np.append(column, unknown)
    return AttributeTable(table.name, np.append(assets, assets[lapses]), np.append(starts, ends[lapses] + 1), values)


def _drop_unpublished(table: UserTable, record: Record) -> None:
    """A blank date of publication means that it is unknown, and not that the figure was always known."""
    if not table.columns(DATE):
        return
    heading = table.label(table.only(DATE))
    if not re.fullmatch(_PUBLISHED, simplified(heading)):
        return
    is_blank = table.days(table.only(DATE))[0] == NO_DATE
    if is_blank.any():
        lines = first_few(map(str, table.line_numbers[is_blank]), int(is_blank.sum()))
        record.note(f"{table.name}: left out the lines that have no {heading}: {lines}.")
        table.keep(~is_blank)


def _first_and_last_days(table: UserTable) -> tuple[Ints, Ints]:
    """Each (rows,). A row without a date holds from ALWAYS, and one without an end has NO_DATE."""
    dated = table.columns(DATE, _END)
    days = dict(zip(dated, table.days(*dated), strict=True)) if dated else {}
    undated = np.full(len(table), NO_DATE, "int32")
    starts = days[table.only(DATE)] if table.columns(DATE) else undated
    ends = days[table.only(_END)] if table.columns(_END) else undated
    return np.where(starts == NO_DATE, ALWAYS, starts).astype("int32"), ends


def _lapsing_rows(assets: Names, starts: Ints, ends: Ints) -> Ints:
    """The rows that end before their asset's next row begins."""
    if (ends == NO_DATE).all():
        return np.zeros(0, int)
    rows = pd.DataFrame({"asset": assets, "start": starts, "end": ends}).sort_values("start", kind="stable")
    following = rows.groupby("asset")["start"].shift(-1)
    lapses = (rows["end"] >= rows["start"]) & ~(following <= rows["end"] + 1)
    return rows.index[lapses].to_numpy()


def _values(table: UserTable, column: int, record: Record) -> np.ndarray:
    """Numbers where the cells are, except for the codes of a classification."""
    name = simplified(table.label(column))
    texts = table.cells[column]
    is_missing = texts.str.contains(MISSING)
    if re.search("country|region", name):
        is_missing &= texts != "NA"  # Namibia, or North America
    is_code = re.fullmatch(_GROUPS, name) and texts.filter(~is_missing).str.contains(r"^\d+(\.0)?$").all()
    if table.holds_numbers(column) and not is_code:
        unreadable = table.parsed(column).unreadable
        is_what_the_file_is_for = len(table.columns(_ATTRIBUTES)) == 1 or re.search(_MUST_BE_NUMBERS, name)
        if not unreadable or is_what_the_file_is_for:
            return table.numbers(column)
        record.note(f"{table.name}: {table.label(column)} is text, because of {table.quoted(unreadable, column)}.")
    labels = texts.str.strip_suffix(".0") if is_code else _one_spelling_each(texts)
    return np.where(is_missing.to_numpy(), None, labels.to_numpy())  # type: ignore[call-overload]


def _one_spelling_each(texts: pl.Series) -> pl.Series:
    """One group must not become two through letter case, spacing or a stray period. A+, A and A- stay three."""
    label = pl.col("label")
    between_words = label.str.to_lowercase().str.replace_all("&", " and ").str.replace_all(r"(\w)-(\pL)", "$1$2")
    group = between_words.str.replace_all(r"[\s_]|[.,;:]+(\s|$)", "")
    spaced = texts.str.normalize("NFKC").str.replace_all(r"\s+", " ").to_frame("label")
    distinct = spaced.unique(maintain_order=True)
    has_stray_mark = label.str.contains(r"[.,;:]$")
    spellings = distinct.select(label.sort_by(has_stray_mark, maintain_order=True).first().over(group))
    return spaced["label"].replace(distinct["label"], spellings["label"])
