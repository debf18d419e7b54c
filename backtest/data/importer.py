"""Import: decide each file's layout, read it, audit the numbers, and save one store."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from backtest.core.errors import DataError, OutputError, SettingsError
from backtest.core.options import takes
from backtest.core.output.folders import output_folder
from backtest.core.output.manifests import own_manifest
from backtest.core.time.months import month_name, parse_month
from backtest.data.importing.assemble import Inputs, assemble
from backtest.data.importing.dating import MID_MONTH
from backtest.data.observed import Observed
from backtest.data.options import ImportOptions
from backtest.data.panel import Panel
from backtest.data.sources import MAIN, Sources
from backtest.data.store.provenance import Provenance, Record, log

Paths = str | Path | Iterable[str | Path]
# --overwrite is taken for a slip where it would replace so many months by so many times fewer.
_LONG_STORE = 24
_MUCH_SHORTER = 4
# An update must say again how its values are read, and it keeps the store's rules.
_DESCRIPTIONS = ("kind", "unit", "log_returns", "excess", "shift", "weighting", "value_column", "cap_column")
_RULES = ("all_securities", "impute", "delistings_included", "no_bars")


@takes(ImportOptions)
def import_data(
    files: Paths = (), out: str | Path | None = None, *, append: bool = False, overwrite: bool = False, **options: Any
) -> Panel:
    """Read returns or prices in any known layout, and save them as a store if `out` is given.

    Args:
        files: files or folders: CRSP exports with their side tables, French portfolios, vendors' files, or any
            long or wide table.
        append: add to the store in `out`, all or nothing. `files` may be left out where only side files are new.
    """
    chosen = ImportOptions.among(options)
    record = Record(Provenance(caveats=list(chosen.caveats)))
    sources = Sources.of(_paths(files), chosen, record)
    _check_request(sources, out, append, overwrite)
    with nullcontext() if out is None else output_folder(out, "store", overwrite or append, sources.paths) as output:
        stored = Panel.open(out) if append and out is not None else None
        with record.refusing_faults():
            try:
                inputs = sources.read(stored.assets if stored else ())
            finally:
                for layout in sources.describe():
                    log.info(layout)
            if stored:
                _refuse_unlike_update(stored.provenance, inputs, chosen)
                kept = {name: value for name, value in stored.provenance.read_as.items() if name in _RULES}
                chosen = replace(chosen, **(kept | _changed(chosen, _RULES)))
            contents = assemble(inputs, chosen, record, stored.contents() if stored else None)
        if inputs.main:
            record.provenance.read_as = _changed(chosen, _DESCRIPTIONS + _RULES)
        contents.provenance = stored.provenance.joined(record.provenance) if stored else record.provenance
        panel = Panel.from_contents(contents)
        if output:
            if not (append or chosen.start or chosen.end):
                _refuse_much_shorter(output.path, panel)
            panel.commit_to(output)
    return panel


@takes(ImportOptions)
def describe_files(files: Paths, **options: Any) -> list[str]:
    """The layout that `import_data` would read each file by. Nothing is imported."""
    sources = Sources.of(_paths(files), ImportOptions.among(options), Record())
    for role in sources.files:
        for _ in sources.layouts(role):
            pass
    return sources.describe()


def _paths(files: Paths) -> list[Path]:
    if hasattr(files, "columns"):  # it would be read as a list of its headings
        raise SettingsError("import_data reads files. For a pandas table, use Panel.from_frames.")
    return [Path(one) for one in ([files] if isinstance(files, str | os.PathLike) else files)]


def _check_request(sources: Sources, out: str | Path | None, append: bool, overwrite: bool) -> None:
    options = sources.options
    if not (sources.paths if append else sources.files[MAIN]):
        raise SettingsError("Name the files or folders to import.")
    if options.members_on and not options.members:
        raise SettingsError("--members-on needs the membership spells, through --members.")
    if append and overwrite:
        raise SettingsError("--append adds to a store and --overwrite replaces it. Pass one of them.")
    if options.restate and not append:
        raise SettingsError("--restate goes with --append.")
    if append and (out is None or not own_manifest(Path(out), "store")):
        raise OutputError(
            "--append adds to the store that --out names, and there is none. Import without --append first."
        )


def _changed(options: ImportOptions, names: tuple[str, ...]) -> dict[str, Any]:
    given = options.as_json()
    defaults = ImportOptions().as_json()
    return {name: given[name] for name in names if given[name] != defaults[name]}


def _refuse_unlike_update(stored: Provenance, inputs: Inputs, options: ImportOptions) -> None:
    """A few rows are too few to tell prices or percentages from returns."""
    for one in inputs.main:
        for name, plain in _left_unsaid(one, options).items():
            before = stored.read_as.get(name, plain)
            if before == plain:
                continue
            flag = f"--{name.replace('_', '-')}"
            again = flag if before is True else f"{flag} {before}"
            other = "--kind returns" if before is True else f"{flag} {plain or 'NAME'}"
            raise DataError(f"The store was imported with {again}. Pass that again, or {other} if the update differs.")
    if inputs.factors and any(caveat.startswith(MID_MONTH) for caveat in stored.caveats):
        raise DataError("The store's months run from mid-month, so factors do not match them. Use month-end prices.")


def _left_unsaid(observed: Observed, options: ImportOptions) -> dict[str, Any]:
    """The descriptions that neither the file nor an option gives, each with the value that would be assumed."""
    meaning = observed.meaning
    is_prices = meaning.kind == "prices"
    is_plain = options.kind == "returns" or is_prices
    unsaid: dict[str, Any] = {}
    if meaning.kind is None:
        unsaid["kind"] = "returns"
    if not (options.unit or observed.is_decimal or meaning.is_percent or is_prices):
        unsaid["unit"] = "decimal"
    if options.weighting is None:
        unsaid["weighting"] = "value"
    if options.value_column is None:
        unsaid["value_column"] = None
    if options.cap_column is None and "mcap" in observed.rows.columns:
        unsaid["cap_column"] = None
    if options.shift is None:
        unsaid["shift"] = 0
    if not (meaning.is_log or is_plain):
        unsaid["log_returns"] = False
    if not (meaning.is_excess or is_plain):
        unsaid["excess"] = False
    return unsaid


def _refuse_much_shorter(folder: Path, panel: Panel) -> None:
    manifest = own_manifest(folder, "store")
    if not manifest:
        return
    first, last = map(parse_month, manifest["months"])
    old = last - first + 1
    new = panel.last_month - panel.first_month + 1
    if old >= _LONG_STORE and _MUCH_SHORTER * new <= old:
        raise OutputError(
            f"{folder} holds {old:,} months, and --overwrite would leave only {new:,}. Pass --append in its place "
            f"to add them, or add --start {month_name(panel.first_month)} if you do mean to keep only these."
        )
