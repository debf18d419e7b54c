"""The `backtest data` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import backtest
from backtest.cli import options as opt

_Kind = Literal["returns", "prices"] | None
_Unit = Literal["decimal", "percent"] | None
_Column = Annotated[str | None, Option(metavar="NAME", help="Name this column, if it is not recognised.")]


def import_files(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Returns or prices, and any CRSP side tables.")],
    out: opt.OutFolder,
    factors: Annotated[list[Path] | None, Option(metavar="FILE", help="Factors or T-bill rates. Repeatable.")] = None,
    daily: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Daily data to attach to monthly files. Repeatable.")
    ] = None,
    caps: Annotated[Path | None, Option(metavar="FILE", help="Market caps, long or wide.")] = None,
    members: Annotated[
        Path | None, Option(metavar="FILE", help="Index membership spells, applied point in time.")
    ] = None,
    members_on: opt.MembersOn = None,
    kind: Annotated[_Kind, Option(help="What the values are, if the headings do not say.")] = None,
    unit: Annotated[_Unit, Option(help="The unit of returns.")] = None,
    excess: Annotated[bool, Option("--excess", help="Returns are in excess of RF, which is added back.")] = False,
    daily_kind: Annotated[_Kind, Option(help="--kind for --daily, if it differs.")] = None,
    daily_unit: Annotated[_Unit, Option(help="--unit for --daily, if it differs.")] = None,
    date_column: _Column = None,
    asset_column: _Column = None,
    value_column: _Column = None,
    cap_column: _Column = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="A workbook's sheet. By default the first with a table.")
    ] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, Option(help="For dates such as 01/02/2024.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, Option(help="For numbers such as 1,234.")] = None,
    duplicates: Annotated[Literal["first", "last"] | None, Option(help="Keep this one of conflicting rows.")] = None,
    drop_invalid: Annotated[bool, Option("--drop-invalid", help="Read impossible values as missing.")] = False,
    start: opt.Start = None,
    end: opt.End = None,
    weighting: Annotated[
        Literal["value", "equal"] | None, Option(help="Of French portfolios. By default value.")
    ] = None,
    all_securities: Annotated[bool, Option("--all-securities", help="Apply no CRSP common-stock filter.")] = False,
    delistings_included: Annotated[
        bool, Option("--delistings-included", help="CRSP returns already hold all delisting returns.")
    ] = False,
    impute: Annotated[str, Option(metavar="NYSE,NASDAQ", help="Missing performance-delisting returns.")] = "-0.3,-0.55",
    caveat: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A caveat to print with every result. Repeatable.")
    ] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Read CRSP, French, Yahoo, Bloomberg, Datastream or plain tables into a store."""
    panel = backtest.import_data(
        files, out, factors=factors or (), daily=daily or (), caps=caps, members=members, members_on=members_on,
        kind=kind, unit=unit, excess=excess, daily_kind=daily_kind, daily_unit=daily_unit, date_column=date_column,
        asset_column=asset_column, value_column=value_column, cap_column=cap_column, sheet=sheet,
        date_order=date_order, decimal=decimal, duplicates=duplicates, drop_invalid=drop_invalid, start=start, end=end,
        weighting=weighting, all_securities=all_securities, delistings_included=delistings_included,
        impute=opt.numbers(impute, float, "--impute"), caveats=caveat or (), overwrite=overwrite,
    )  # fmt: skip
    print(f"Saved {panel.extent} in {out}.")


def info(store: opt.Store, window: opt.Window = 120) -> None:
    """Show what a store holds."""
    for name, text in backtest.Panel.open(store).info(window).items():
        print(f"{name!s:<21}" + text.replace("\n", "\n" + " " * 21))


def export(
    store: opt.Store,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The file to write.")],
    flags: Annotated[bool, Option("--flags", help="Add member, eligible, delisted and spans_gap.")] = False,
    overwrite: opt.Overwrite = False,
) -> None:
    """Write a store as CSV: date, asset, ret, mcap."""
    panel = backtest.Panel.open(store)
    panel.export(out, flags=flags, overwrite=overwrite)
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


def wrds(
    out: opt.OutFolder,
    crsp_format: Annotated[
        Literal["ciz", "legacy"], Option("--format", help="CRSP's tables. Legacy ends in 2024.")
    ] = "ciz",
    start: opt.Start = None,
    end: opt.End = None,
    sp500: Annotated[bool, Option("--sp500", help="S&P 500 members only, point in time.")] = False,
    members_on: opt.MembersOn = None,
    daily: Annotated[bool, Option("--daily", help="Attach daily returns.")] = False,
    user: Annotated[str | None, Option(help="By default PGUSER. The password comes from ~/.pgpass.")] = None,
    host: Annotated[str | None, Option(help="By default PGHOST, or else WRDS.")] = None,
    port: Annotated[int | None, Option(help="By default PGPORT, or else that of WRDS.")] = None,
    dbname: Annotated[str | None, Option(help="By default PGDATABASE, or else that of WRDS.")] = None,
    overwrite: opt.Overwrite = False,
) -> None:
    """Download CRSP, membership and factors from WRDS into a store."""
    from backtest.data.fetch_wrds import fetch_wrds

    panel = fetch_wrds(
        out, crsp_format=crsp_format, start=start, end=end, sp500=sp500, members_on=members_on, daily=daily,
        user=user, host=host, port=port, dbname=dbname, overwrite=overwrite,
    )  # fmt: skip
    print(f"Saved {panel.extent} in {out}.")
