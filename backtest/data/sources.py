"""The files of one import: found in folders and archives, each with the layout that detection gives it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from backtest.core.errors import DataError, UnclearColumnError, first_few
from backtest.core.output.manifests import KINDS, own_manifest
from backtest.data.importing.assemble import Inputs
from backtest.data.importing.crsp_rules import CrspTables
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.readers import french
from backtest.data.readers.crsp.layout import CrspLayout, detect_crsp
from backtest.data.readers.crsp.reading import read_crsp
from backtest.data.readers.detection.layout import Layout
from backtest.data.readers.factor_files import detect_factors, read_factors
from backtest.data.readers.files.opening import TABLE_SUFFIXES, first_table, open_sheets
from backtest.data.readers.files.sheets import NoTableError, Sheet
from backtest.data.readers.tables import detect_table, read_table
from backtest.data.readers.user_tables.attributes import detect_attributes, read_attributes
from backtest.data.readers.user_tables.members import detect_members, read_spells
from backtest.data.readers.user_tables.table import UserTable
from backtest.data.readers.weekly_bars import BarFile, date_by_closes
from backtest.data.store.provenance import Record

MAIN = ""  # the role of the files that no option names
_MATCHED_ROLES = ("daily", "caps", "members", "attributes")  # their assets must be those of the main files
_FEWEST_ROWS_OF_DATA = 2
_MOST_LISTED = 3  # files of one layout


def files_in(paths: Iterable[Path], others: Iterable[Path] = ()) -> list[Path]:
    """Each folder stands for the tables in it, without hidden files, our own output and the `others`."""
    files = []
    excluded = {path.resolve() for path in others}
    for path in paths:
        found = list(_tables_in(path, excluded)) if path.is_dir() else [path]
        if not found:
            raise DataError(f"{path} has no CSV, Excel, Parquet, Stata or SAS file to import.")
        files += found
    return files


def _tables_in(folder: Path, excluded: set[Path]) -> Iterator[Path]:
    manifests = filter(None, (own_manifest(folder, kind) for kind in KINDS))
    excluded = excluded | {(folder / name).resolve() for manifest in manifests for name in manifest["files"]}
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$", "__")) or path.resolve() in excluded:
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _tables_in(path, excluded)
        elif path.suffix.lower() in TABLE_SUFFIXES:
            yield path


class _Description(NamedTuple):
    """A layout in words, which many files may share."""

    title: str
    details: tuple[tuple[str, str], ...]
    lines: tuple[str, ...]


@dataclass
class Sources:
    """The files of each role, which is the option that takes them."""

    files: dict[str, list[Path]]
    options: ImportOptions
    record: Record
    _known: Collection[str] | None = None  # the assets that side files must match
    _by_layout: dict[_Description, list[str]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def of(cls, main: list[Path], options: ImportOptions, record: Record) -> "Sources":
        side = {
            "factors": options.factors,
            "daily": options.daily,
            "caps": (options.caps,) if options.caps else (),
            "members": options.members,
            "attributes": options.attributes,
        }
        files = {MAIN: files_in(main, [path for paths in side.values() for path in paths])}
        return cls(files | {role: files_in(paths) for role, paths in side.items()}, options, record)

    @property
    def paths(self) -> list[Path]:
        return [path for paths in self.files.values() for path in paths]

    def options_for(self, role: str) -> ImportOptions:
        if role == "daily":
            return self.options.for_daily_files()
        return self.options if role == MAIN else self.options.for_side_files()

    def layouts(self, role: str) -> Iterator[Layout]:
        """Of each file's first sheet that holds a table. Among several files, those without one are named."""
        options = self.options_for(role)
        skipped = []
        unread = []
        known = self._known_assets() if role in _MATCHED_ROLES and self.files[role] else ()
        for path in self.files[role]:
            with ExitStack() as cleanup:
                members = list(open_sheets(path, options.sheet, cleanup))
                may_skip = role in (MAIN, "daily") and max(len(self.files[role]), len(members)) > 1
                for name, sheets in members:
                    try:
                        layout, sheet = first_table(name, sheets, partial(_detect, role, options, known))
                    except NoTableError:
                        if not (may_skip and _has_few_numbers(sheets)):
                            raise
                        skipped.append(name)
                        continue
                    unread += [other.name for other in sheets if other is not sheet]
                    description = _Description(layout.title, tuple(layout.details.items()), tuple(layout.lines()))
                    self._by_layout[description].append(layout.name)
                    yield layout
        if skipped:
            self.record.note(f"Without a table, and left out: {first_few(skipped, len(skipped))}.")
        if unread:
            advice = " --sheet picks another sheet." if role == MAIN else ""
            self.record.note(f"Not read: {first_few(unread, len(unread))}.{advice}")

    def describe(self) -> list[str]:
        """The layouts found, each once however many files have it. They go on the record."""
        texts = []
        for (title, details, lines), names in self._by_layout.items():
            files = ", ".join(names) if len(names) <= _MOST_LISTED else f"{names[0]} and {len(names) - 1:,} other files"
            self.record.provenance.sources.append({"file": files, "layout": title, **dict(details)})
            facts = "".join(f", {key} {value}" for key, value in details)
            texts.append("\n  ".join([f"{files}: {title}{facts}", *lines]))
        return texts

    def read(self, stored_assets: Iterable[str] = ()) -> Inputs:
        """Every file's rows. `stored_assets` are those of the store that is being added to."""
        inputs = Inputs()
        side = self.options.for_side_files()
        record = self.record
        inputs.main = self._returns(MAIN, inputs.crsp)
        if inputs.crsp.columns and not inputs.crsp.formats:
            raise DataError("CRSP name and delisting tables need a CRSP stock file beside them.")
        self._known = {*stored_assets, *_assets_in(inputs.main)}
        inputs.daily = self._returns("daily", CrspTables())
        inputs.factors = [read_factors(layout, side, record) for layout in self.layouts("factors")]
        inputs.caps = [read_table(layout, side, record) for layout in self.layouts("caps")]
        inputs.attributes = [read_attributes(table, record) for table in self._user_tables("attributes")]
        if self.files["members"]:
            inputs.spells = read_spells(self._user_tables("members"), self._known, side, record)
        return inputs

    def _user_tables(self, role: str) -> list[UserTable]:
        return [layout for layout in self.layouts(role) if isinstance(layout, UserTable)]

    def _known_assets(self) -> Collection[str]:
        """A dry run has read nothing yet, and must show the column of identifiers that an import would take."""
        if self._known is None:
            unrecorded = Sources(self.files, self.options, Record(is_silent=True))
            self._known = _assets_in(unrecorded._returns(MAIN, CrspTables()))
        return self._known

    def _returns(self, role: str, crsp: CrspTables) -> list[Observed]:
        options = self.options_for(role)
        found = []
        for layout in self.layouts(role):
            if isinstance(layout, CrspLayout):
                observed = read_crsp(layout, options, crsp)
            elif isinstance(layout, french.PortfolioLayout):
                observed = french.read_portfolios(layout, options, self.record)
            else:
                observed = read_table(layout, options, self.record)
            if observed is not None:
                found.append(BarFile(observed, layout.opening_weekdays))
        if self.files[role] and not found and not crsp.columns:
            raise DataError("None of the files holds returns or prices.")
        if found:
            date_by_closes(found, options, self.record)
        return [one.observed for one in found]


def _assets_in(files: list[Observed]) -> set[str]:
    return {name for one in files for name in one.names}


def _detect_returns(sheet: Sheet, options: ImportOptions, known: Collection[str]) -> Layout:
    crsp = detect_crsp(sheet, options)
    if crsp:
        return crsp
    return french.detect_portfolios(sheet, options) if french.is_french(sheet) else detect_table(sheet, options, known)


_DETECTORS: dict[str, Callable[[Sheet, ImportOptions, Collection[str]], Layout]] = {
    MAIN: _detect_returns,
    "daily": _detect_returns,
    "factors": lambda sheet, options, _: detect_factors(sheet, options),
    "caps": partial(detect_table, wants_caps=True),
    "members": detect_members,
    "attributes": detect_attributes,
}


def _detect(role: str, options: ImportOptions, known: Collection[str], sheet: Sheet) -> Layout:
    try:
        return _DETECTORS[role](sheet, options, known)
    except UnclearColumnError as error:
        if role == MAIN:
            raise
        raise DataError(
            f"{error} Those options reach only the main files: in a --{role} file, keep just the columns "
            "that are meant, headed date, asset, and ret, adj close or mcap."
        ) from None


def _has_few_numbers(sheets: list[Sheet]) -> bool:
    """A failed download or a note, and not data that we failed to understand."""
    rows = (row for sheet in sheets for row in sheet.head)
    return sum(any(re.fullmatch(r"[-+]?[\d.,]+", text) for text in row) for row in rows) < _FEWEST_ROWS_OF_DATA
