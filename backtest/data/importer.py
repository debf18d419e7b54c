"""Import: recognise each file, read it, and save one validated store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from backtest.core.errors import DataError, SettingsError
from backtest.core.folders import output_folder
from backtest.data import assemble
from backtest.data.crsp_rules import apply_crsp_rules
from backtest.data.factors import FactorTable, join_factors, join_fine_factors
from backtest.data.membership import apply_membership, read_spells
from backtest.data.options import (
    DateOrder,
    Decimal,
    Duplicates,
    ImportOptions,
    Kind,
    Observed,
    Record,
    Unit,
    Weighting,
)
from backtest.data.panel import Panel
from backtest.data.readers import french
from backtest.data.readers.crsp import CrspTables, read_crsp
from backtest.data.readers.factor_files import read_factor_sheet
from backtest.data.readers.layout import NoTableError, find_dated_table
from backtest.data.readers.sheets import Sheet, open_sheets
from backtest.data.readers.tables import read_table
from backtest.data.readers.vendors import read_vendor_sheet

Paths = str | Path | Iterable[str | Path]
Found = TypeVar("Found")
_FILES_LISTED = 12


def import_data(
    files: Paths,
    out: str | Path | None = None,
    *,
    factors: Paths = (),
    daily: Paths = (),
    caps: str | Path | None = None,
    members: str | Path | None = None,
    members_on: str | None = None,
    kind: Kind | None = None,
    unit: Unit | None = None,
    excess: bool = False,
    daily_kind: Kind | None = None,
    daily_unit: Unit | None = None,
    date_column: str | None = None,
    asset_column: str | None = None,
    value_column: str | None = None,
    cap_column: str | None = None,
    sheet: str | None = None,
    date_order: DateOrder | None = None,
    decimal: Decimal | None = None,
    duplicates: Duplicates | None = None,
    drop_invalid: bool = False,
    start: str | None = None,
    end: str | None = None,
    weighting: Weighting | None = None,
    all_securities: bool = False,
    delistings_included: bool = False,
    impute: Iterable[float] = (-0.30, -0.55),
    caveats: Iterable[str] = (),
    overwrite: bool = False,
) -> Panel:
    """Read returns or prices in any known layout, and save them as a store if `out` is given.

    Args:
        files: CRSP exports with their side tables, French portfolios, Yahoo, Bloomberg or Datastream
            files, or any long or wide table.
        factors, daily, caps, members: files of factors or T-bill rates, of daily data to attach, of market
            caps, and of membership spells.
        members_on: the paper's survivorship-biased rule: hold only members on this date that have every return.
        kind, unit: what the values are. `daily_kind` and `daily_unit` say so for `daily`, where it differs.
        excess: the returns are in excess of RF, which is added back.
        date_column, asset_column, value_column, cap_column, sheet: where to look, if guessing cannot tell.
        date_order, decimal: how to read dates and numbers that are ambiguous.
        duplicates: which of conflicting rows to keep, in place of refusing them.
        drop_invalid: read impossible values as missing, in place of refusing them.
        start, end: keep only these months.
        weighting: which block of a French portfolio file to read. By default the value-weighted one.
        all_securities: apply no CRSP common-stock filter.
        delistings_included: CRSP returns already hold every delisting return.
        impute: missing performance-delisting returns on NYSE or AMEX, and on Nasdaq.
        caveats: your own, to go with every result.
    """
    options = ImportOptions(
        kind, unit, excess, date_column, asset_column, value_column, cap_column, sheet, date_order, decimal,
        duplicates, drop_invalid, start, end, weighting, all_securities, delistings_included, tuple(impute),
    )  # fmt: skip
    if members_on and not members:
        raise SettingsError("--members-on needs the membership spells, through --members.")
    # Options that name columns or units describe the main files. The others are recognised afresh.
    plain = ImportOptions(date_order=date_order, duplicates=duplicates, drop_invalid=drop_invalid, start=start, end=end)
    with (
        nullcontext() if out is None else output_folder(out, "store", overwrite) as output,
        ExitStack() as cleanup,
    ):
        reader = _Reader(Record(caveats=[caveats] if isinstance(caveats, str) else list(caveats)), cleanup)
        record, crsp = reader.record, CrspTables()
        tables = list(reader.each(factors, read_factor_sheet, plain))
        joined = join_factors(tables, record)
        series = assemble.to_months(reader.returns(files, options, crsp), options, record)
        if crsp.formats:
            apply_crsp_rules(series.monthly, crsp, series.name, options, record)
        elif crsp.columns:
            raise DataError("CRSP name and delisting tables need a CRSP stock file beside them.")
        if caps:
            observed = _only(reader.returns(caps, plain, CrspTables()), caps, "--caps")
            assemble.attach_caps(series, observed, options, record)
        if daily:
            as_daily = replace(plain, kind=daily_kind or kind, unit=daily_unit or unit, decimal=decimal)
            assemble.attach_daily(series, reader.returns(daily, as_daily, CrspTables()), as_daily, record)
        assemble.finish_rows(series, joined, options, record, keeps_blanks=bool(crsp.formats))
        if members:
            spells = list(reader.each(members, lambda one, how, _: read_spells(one, how), plain))
            apply_membership(series.monthly, _only(spells, members, "--members"), members_on, record)
        panel = Panel.from_contents(assemble.to_contents(series, joined, join_fine_factors(tables, record), record))
        if output:
            panel.commit_to(output)
    return panel


def _only(found: list[Found], path: str | Path, option: str) -> Found:
    if len(found) > 1:
        raise DataError(f"{path} holds {len(found)} files, and {option} takes one. Combine them into one table.")
    return found[0]


class _Reader:
    def __init__(self, record: Record, cleanup: ExitStack) -> None:
        self.record, self._cleanup = record, cleanup

    def returns(self, paths: Paths, options: ImportOptions, crsp: CrspTables) -> list[Observed]:
        found = [one for one in self.each(paths, partial(_read_returns, crsp), options) if isinstance(one, Observed)]
        if not found:
            raise DataError("None of the files holds returns or prices.")
        return found

    def each(
        self, paths: Paths, read: Callable[[Sheet, ImportOptions, Record], Found], options: ImportOptions
    ) -> Iterator[Found]:
        """Read each file's first sheet that holds a table."""
        for path in [paths] if isinstance(paths, str | Path) else paths:
            for sheets in open_sheets(Path(path), options.sheet, self._cleanup):
                for sheet in sheets:
                    try:
                        found = read(sheet, options, self.record)
                    except NoTableError:
                        if sheet is sheets[-1]:
                            raise
                        continue
                    self._report(sheet, found, [other.name for other in sheets if other is not sheet])
                    yield found
                    break

    def _report(self, sheet: Sheet, found: object, unread: list[str]) -> None:
        described = isinstance(found, Observed | FactorTable)
        layout = getattr(found, "layout", found if isinstance(found, str) else "membership spells")
        details = found.details if isinstance(found, Observed | FactorTable) else {}
        self.record.sources.append({"file": sheet.name, "layout": str(layout), **details})
        if len(self.record.sources) <= _FILES_LISTED or not described:
            self.record.note(f"{sheet.name}: {layout}{''.join(f', {key} {value}' for key, value in details.items())}.")
        if unread:
            self.record.note(f"Not read: {', '.join(unread)}. --sheet picks another sheet.")


def _read_returns(crsp: CrspTables, sheet: Sheet, options: ImportOptions, record: Record) -> Observed | str:
    if found := read_crsp(sheet, options, crsp):
        return found
    if french.is_french(sheet):
        return french.read_portfolios(sheet, options, record)
    header, date = find_dated_table(sheet, options)
    return read_vendor_sheet(header, date, options, record) or read_table(header, date, options, record)
