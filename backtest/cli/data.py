"""The `backtest data` commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import backtest
from backtest.cli import options as opt
from backtest.cli.derived import with_options
from backtest.core.errors import SettingsError
from backtest.data.options import NOT_FOR_WRDS, AuditOptions, CrspOptions, ImportOptions


@with_options(ImportOptions)
def import_files(
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE_OR_FOLDER...", help="Returns or prices, and any CRSP side tables.")
    ] = None,
    out: Annotated[Path | None, Option("--out", metavar="DIR", help="The store to write.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print how each column would be read.")] = False,
    append: Annotated[bool, Option("--append", help="Add later data to the store in --out.")] = False,
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """Read CRSP, French, Yahoo, other vendors' files or plain tables into a store."""
    from backtest.data.importer import describe_files, import_data

    if dry_run:
        print("\n".join(describe_files(files or (), **options)))
    elif out is None:
        raise SettingsError("Name the store with --out, or pass --dry-run.")
    else:
        panel = import_data(files or (), out, append=append, overwrite=overwrite, **options)
        print(f"Saved {panel.extent} in {out}.")


def info(
    store: opt.Store,
    window: Annotated[str, Option(metavar="SPAN", help="The history that an asset needs, such as 10y.")] = "120m",
) -> None:
    """Show what a store holds."""
    for name, text in backtest.Panel.open(store).info(window).items():
        print(f"{name!s:<21}" + text.replace("\n", "\n" + " " * 21))


def export(
    store: opt.Store,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")],
    daily: Annotated[bool, Option("--daily", help="Write the days or weeks, with any bars.")] = False,
    flags: Annotated[bool, Option("--flags", help="Add member, eligible, delisted and spans_gap.")] = False,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write a store as CSV: date, asset, ret, mcap."""
    panel = backtest.Panel.open(store)
    panel.export(out, daily=daily, flags=flags, overwrite=overwrite)
    for caveat in panel.provenance.caveats:
        opt.say(f"Caveat: {caveat}")
    opt.say(f"Saved {out}.")


def french(
    names: Annotated[
        list[str], Argument(metavar="NAME...", help="Such as 49_Industry_Portfolios, ff3, ff5 or momentum.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="Copy the files here.")] = None,
    url: Annotated[
        str | None,
        Option("--url", envvar="BACKTEST_FRENCH_URL", metavar="URL", help="A mirror of the library's ftp folder."),
    ] = None,
    cache: Annotated[
        Path | None, Option(envvar="BACKTEST_CACHE", metavar="DIR", help="By default your user cache.")
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Download even if the cached copy is under a week old.")] = False,
    timeout: Annotated[float, Option(help="Seconds to wait for the server.")] = 30.0,
    retries: Annotated[int, Option(help="Further tries after a failure.")] = 3,
    overwrite: opt.Overwrite = False,
) -> None:
    """Download from Kenneth French's Data Library, and print each file's path."""
    from backtest.data.fetch_french import LIBRARY_URL, fetch_french

    for name in names:
        print(
            fetch_french(
                name,
                out,
                url=url or LIBRARY_URL,
                cache=cache,
                refresh=refresh,
                timeout=timeout,
                retries=retries,
                overwrite=overwrite,
            )
        )


@with_options(CrspOptions, AuditOptions, without=NOT_FOR_WRDS)
def wrds(
    out: opt.OutFolder,
    crsp_format: Annotated[
        Literal["ciz", "legacy"], Option("--format", help="CRSP's tables. Legacy ends in 2024.")
    ] = "ciz",
    sp500: Annotated[bool, Option("--sp500", help="S&P 500 members only, point in time.")] = False,
    daily: Annotated[bool, Option("--daily", help="Attach daily returns.")] = False,
    user: Annotated[
        str | None, Option(help="By default PGUSER. The password comes from ~/.pgpass, or pgpass.conf on Windows.")
    ] = None,
    host: Annotated[str | None, Option(help="By default PGHOST, or else WRDS.")] = None,
    port: Annotated[int | None, Option(help="By default PGPORT, or else that of WRDS.")] = None,
    dbname: Annotated[str | None, Option(help="By default PGDATABASE, or else that of WRDS.")] = None,
    overwrite: opt.Overwrite = False,
    **options: Any,
) -> None:
    """Download CRSP, membership and factors from WRDS into a store."""
    from backtest.data.fetch_wrds import fetch_wrds

    panel = fetch_wrds(
        out, crsp_format=crsp_format, sp500=sp500, daily=daily,
        user=user, host=host, port=port, dbname=dbname, overwrite=overwrite, **options,
    )  # fmt: skip
    print(f"Saved {panel.extent} in {out}.")
