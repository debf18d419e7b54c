"""Tables of limits. No column is passed over, since a bound that is dropped shows nowhere."""

import re

import numpy as np
import pandas as pd
import polars as pl

from backtest.core.arrays import Flags, Floats
from backtest.core.errors import DataError
from backtest.data.options import Decimal
from backtest.data.readers.cells.headings import REMARK_NAMES
from backtest.data.readers.cells.names import identifiers
from backtest.data.readers.files.sheets import NoTableError, Sheet, cell
from backtest.data.readers.user_tables.roles import ASSET_HEADINGS, Roles, find_header, key_of, rank_of
from backtest.data.readers.user_tables.table import Source, TieBreaks, UserTable, load_table, read_source

_ON = "on"
_NAME = "name"
_MIN = "min"
_MAX = "max"
_BASIS = "basis"
_REMARKS = "remarks"
_ACTIVE = "(active|relative)"
_BOUND = f"{_ACTIVE}?(weight)?({{}}){_ACTIVE}?(bound|limit|weight|exposure)?(in)?(pct|bps?)?"
_ROLES: Roles = {
    _ON: ("on", "attribute|dimension|field|level|category|scope|type|kind"),
    _NAME: ("name", "group", *ASSET_HEADINGS),
    _MIN: (_BOUND.format("min|minimum|lower|low|lb|floor"),),
    _MAX: (_BOUND.format("max|maximum|upper|high|ub|cap|ceiling"),),
    _BASIS: ("basis|relative|relativeto|versus|vs",),
    _REMARKS: (*REMARK_NAMES, "note|description|reason|rationale|source|reference|owner|rule|unnamed0|no|row"),
}
_RELATIVE = r"(?i)^(active|relative|benchmark|index|true|yes|y|1)$"
_ABSOLUTE = r"(?i)^(absolute|abs|portfolio|none|false|no|n|0|-|)$"
_UNITS = {"pct": 100.0, "bp": 1e4, "bps": 1e4}
_FORM = "the columns on, name, min and max, with rows such as sector,*,,0.25"


def read_limits(source: Source, *, decimal: Decimal | None = None) -> pd.DataFrame:
    """Columns on and name as text, and min and max as fractions that are NaN where there is no bound.

    A limit on the difference from the benchmark is on 'active asset', 'active sector' and so on.
    """
    return read_source(source, "limits", lambda sheet: _read(sheet, TieBreaks(decimal)))


def _read(sheet: Sheet, tie_breaks: TieBreaks) -> pd.DataFrame:
    header = find_header(sheet, _ROLES, [_MIN, _MAX])
    if header is None:
        raise NoTableError(f"{sheet.name} needs {_FORM}.")
    table = load_table(header, "limits", _ROLES, tie_breaks)
    table.set_notes_aside()
    subjects = _subjects(table)
    _refuse_other_columns(table)
    names = identifiers(table.texts(_NAME).to_list(), "")
    is_on_weights = np.array(names, object) != ""
    as_active = "active " + subjects.str.replace(r"(?i)^active ", "")
    subjects = as_active.zip_with(pl.Series(_is_active(table)), subjects)
    bounds = {role: _bounds(table, role, is_on_weights) for role in (_MIN, _MAX)}
    table.log_roles()
    return pd.DataFrame({_ON: list(subjects), _NAME: names, **bounds}).astype({_ON: "str", _NAME: "str"})


def _subjects(table: UserTable) -> pl.Series:
    """What each limit is on. Without that column, the heading of the names says it: ticker,max or sector,max."""
    if _ON in table.roles:
        return table.texts(_ON).str.normalize("NFKC").str.strip_chars_end(".:")
    texts = [at for at in table.without_role() if not table.holds_numbers(at)]
    names = table.columns(_NAME) or texts
    if not names or key_of(table.label(names[0])) == "group":
        raise DataError(f"{table.name} needs {_FORM}.")
    column = min(names, key=lambda at: key_of(table.label(at)) == "name")  # a ticker before a company's name
    table.roles[_NAME] = [column]
    table.roles[_REMARKS] = table.columns(_REMARKS) + [at for at in names if at != column and at not in texts]
    is_on_assets = rank_of(table.label(column), ASSET_HEADINGS) is not None or not cell(table.header.cells, column)
    return pl.repeat("asset" if is_on_assets else table.label(column), len(table), eager=True)


def _refuse_other_columns(table: UserTable) -> None:
    seconds = [at for role in (_ON, _NAME, _MIN, _MAX, _BASIS) for at in table.columns(role)[1:]]
    for at in [*table.without_role(), *seconds]:
        is_unheaded = not cell(table.header.cells, at)
        counts_rows = is_unheaded and at == 0
        if table.distinct(at) and not counts_rows and not (is_unheaded and not table.holds_numbers(at)):
            raise DataError(
                f"{table.name}: the column '{table.label(at)}' is not understood, and may change the limits. A table "
                "of limits has on, name, min and max once each. Give it one of those headings, or head it 'notes'."
            )


def _is_active(table: UserTable) -> Flags:
    """(rows,) whether each limit is on the difference from the benchmark."""
    by_heading = {bool(re.search(_ACTIVE, key_of(table.label(at)))) for at in table.columns(_MIN, _MAX)}
    if len(by_heading) > 1:
        raise DataError(f"{table.name} has one active bound and one that is not. Give each kind its own rows.")
    basis = table.column(_BASIS)
    if basis is None:
        return np.full(len(table), True in by_heading)
    is_active = table.fits(basis, _RELATIVE)
    is_unclear = ~is_active & ~table.fits(basis, _ABSOLUTE)
    if is_unclear.any():
        cells = table.quoted(np.flatnonzero(is_unclear), basis)
        raise DataError(f"{table.name}: {cells} is neither active nor absolute. Write one of those.")
    return is_active | (True in by_heading)


def _bounds(table: UserTable, role: str, is_on_weights: Flags) -> Floats:
    """(rows,) A unit in the heading applies to weights, and not to a beta or another exposure."""
    column = table.column(role)
    if column is None:
        return np.full(len(table), np.nan)
    failed = np.flatnonzero(table.fits(column, r"^(#|\$\$)"))
    if len(failed):
        cells = table.quoted(failed, column)
        raise DataError(f"{table.name}: {cells} is a failed formula. Correct it, or leave it empty for no bound.")
    key = key_of(table.label(column))
    unit = next((size for word, size in _UNITS.items() if key.endswith(word)), 1.0)
    has_unit = is_on_weights & ~table.fits(column, "%")
    return table.numbers(column) / np.where(has_unit, unit, 1.0)
