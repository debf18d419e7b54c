"""CRSP, S&P 500 membership and factors from WRDS, over PostgreSQL.

libpq finds the credentials itself. Its errors may quote them, so none of its text is passed on.
"""

import logging
import os
import tempfile
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple

from backtest.core.errors import DataError, SettingsError, unknown
from backtest.core.options import takes
from backtest.core.output.folders import output_folder
from backtest.core.time.months import day_name, first_day, last_day, parse_month
from backtest.data.importer import import_data
from backtest.data.options import NOT_FOR_WRDS, AuditOptions, CrspOptions
from backtest.data.panel import Panel

try:
    import psycopg
    from psycopg import sql
except ImportError:
    raise SettingsError('WRDS needs psycopg. In the checkout, run: pip install ".[wrds]"') from None

log = logging.getLogger("backtest")

CrspFormat = Literal["ciz", "legacy"]
_WRDS = {"host": "wrds-pgdata.wharton.upenn.edu", "port": 9737, "dbname": "wrds", "sslmode": "require"}
_LOGIN_SECONDS = 60  # time to approve a two-factor prompt
_VARIABLES = {"host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE", "sslmode": "PGSSLMODE"}


class Query(NamedTuple):
    """`role` is the argument of import_data that takes it. Of the columns of `bars`, a table may lack any."""

    role: str
    table: str
    columns: str
    dated_by: str | None = None
    bars: str = ""


_CLASSES = "primaryexch conditionaltype tradingstatusflg usincflg issuertype securitytype securitysubtype sharetype"
_CIZ_BARS = "dlyprc dlyopen dlyhigh dlylow dlyclose dlyvol"
_LEGACY_BARS = "prc openprc askhi bidlo vol"
_FACTORS = Query("factors", "ff.factors_monthly", "date mktrf smb hml umd rf")
_DAILY_FACTORS = Query("factors", "ff.factors_daily", "date mktrf smb hml umd rf")
_QUERIES = {
    "ciz": [
        Query("files", "crsp.msf_v2", f"permno mthcaldt mthret mthprc mthcap mthdelflg {_CLASSES}", "mthcaldt"),
        Query("files", "crsp.stkdelists", "permno delistingdt delret delactiontype"),
        Query("members", "crsp.msp500list_v2", "permno mbrstartdt mbrenddt"),
        Query("daily", "crsp.dsf_v2", "permno dlycaldt dlyret", "dlycaldt", _CIZ_BARS),
    ],
    "legacy": [
        Query("files", "crsp.msf", "permno date ret prc shrout", "date"),
        Query("files", "crsp.msenames", "permno namedt nameendt shrcd exchcd"),
        Query("files", "crsp.msedelist", "permno dlstdt dlstcd dlpdt dlret"),
        Query("members", "crsp.msp500list", "permno start ending"),
        Query("daily", "crsp.dsf", "permno date ret", "date", _LEGACY_BARS),
    ],
}


@takes(CrspOptions, AuditOptions, without=NOT_FOR_WRDS)
def fetch_wrds(
    out: str | Path,
    *,
    crsp_format: CrspFormat = "ciz",
    sp500: bool = False,
    daily: bool = False,
    user: str | None = None,
    host: str | None = None,
    port: int | None = None,
    dbname: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Panel:
    """Download into a store, by the same rules as `import_data`.

    Args:
        sp500: only stocks that were ever in the S&P 500, eligible while they are members. `members_on` implies it.
        daily: attach daily returns, with their bars, and daily factors.
        user, host, port, dbname: these override the PG* variables, which override WRDS's address.
    """
    if crsp_format not in _QUERIES:
        raise unknown("--format", crsp_format, _QUERIES)
    chosen = CrspOptions.among(options)
    span = (
        day_name(int(first_day(parse_month(chosen.start or "1900-01")))),
        day_name(int(last_day(parse_month(chosen.end or "2200-12")))),
    )
    wanted = {"files": True, "factors": True, "members": sp500 or bool(chosen.members_on), "daily": daily}
    queries = [query for query in (_FACTORS, *_QUERIES[crsp_format]) if wanted[query.role]]
    if AuditOptions.among(options).no_bars:
        queries = [query._replace(bars="") for query in queries]
    members = next((query.table for query in queries if query.role == "members"), None)
    with (
        output_folder(out, "store", overwrite) as output,
        tempfile.TemporaryDirectory(dir=output.work) as folder,
    ):
        paths = {role: [Path(folder, f"{one.table}.csv") for one in queries if one.role == role] for role in wanted}
        with _connect({"user": user, "host": host, "port": port, "dbname": dbname}) as connection:
            for query in queries:
                _copy(connection, query, span, members, Path(folder, f"{query.table}.csv"))
            if daily:
                paths["factors"] += _daily_factors(connection, span, Path(folder))
        spells = paths["members"][0] if members else None
        panel = import_data(
            paths["files"],
            factors=paths["factors"],
            daily=paths["daily"],
            members=spells,
            factor_unit="decimal",
            rf_unit="decimal",
            allow_unmatched=True,  # a member may have no return within the dates
            **options,
        )
        for source in panel.provenance.sources:
            source.update(file=f"WRDS {source['file'].replace('.csv', '')}", fetched=date.today().isoformat())
        panel.commit_to(output)
    return Panel.open(out)


def _daily_factors(connection: Any, span: tuple[str, str], folder: Path) -> list[Path]:
    """They are fetched last, since a store is of use without them."""
    path = folder / f"{_DAILY_FACTORS.table}.csv"
    try:
        _copy(connection, _DAILY_FACTORS, span, None, path)
    except DataError as error:
        log.info(f"{error} The store gets monthly factors only.")
        return []
    return [path]


def connection_options(given: dict[str, Any]) -> dict[str, Any]:
    """WRDS's address and TLS apply unless the user points to another server."""
    options = {name: value for name, value in given.items() if value is not None}
    host = options.get("host") or os.environ.get("PGHOST") or os.environ.get("PGHOSTADDR")
    if host == _WRDS["host"] or not (host or "PGSERVICE" in os.environ):
        options = {name: value for name, value in _WRDS.items() if _VARIABLES[name] not in os.environ} | options
    return options


def password_file(system: str) -> str:
    """Where libpq looks on a system that `os.name` names."""
    return r"%APPDATA%\postgresql\pgpass.conf" if system == "nt" else "~/.pgpass, which needs mode 600"


def _connect(given: dict[str, Any]) -> Any:
    try:
        connection = psycopg.connect(
            **connection_options(given), connect_timeout=_LOGIN_SECONDS, options="-c datestyle=ISO"
        )
    except psycopg.Error as error:
        is_login = any(word in str(error) for word in ("password", "authentication", "role "))
        if is_login:
            advice = (
                f"The server refused the login. Check --user (or PGUSER) and the password in {password_file(os.name)}."
            )
        else:
            advice = (
                "Cannot connect to the database. Check the network, --host, --port and --dbname, "
                "and approve any two-factor prompt."
            )
    else:
        connection.read_only = True
        return connection
    raise DataError(advice)  # outside the handler, so that the original is not chained


def _copy(connection: Any, query: Query, span: tuple[str, str], members: str | None, path: Path) -> None:
    log.info(f"Fetching {query.table}.")
    try:
        statement = _statement(query, _columns(connection, query), span, members)
        with connection.cursor().copy(statement) as rows, path.open("wb") as file:
            file.writelines(rows)
        return
    except psycopg.Error as error:
        cause = type(error).__name__
    raise DataError(f"Cannot read {query.table} ({cause}). Check the connection, and that your subscription covers it.")


def _columns(connection: Any, query: Query) -> list[str]:
    if not query.bars:
        return query.columns.split()
    no_rows = connection.execute(sql.SQL("SELECT * FROM {} LIMIT 0").format(_table(query.table)))
    present = {column.name for column in no_rows.description}
    return query.columns.split() + [name for name in query.bars.split() if name in present]


def _statement(query: Query, columns: list[str], span: tuple[str, str], members: str | None) -> sql.Composed:
    conditions: list[sql.Composable] = [sql.SQL("true")]
    if query.dated_by:
        conditions.append(sql.SQL("{} BETWEEN {} AND {}").format(sql.Identifier(query.dated_by), *span))
    if members and query.role in ("files", "daily"):
        conditions.append(sql.SQL("permno IN (SELECT permno FROM {})").format(_table(members)))
    return sql.SQL("COPY (SELECT {} FROM {} WHERE {}) TO STDOUT (FORMAT csv, HEADER)").format(
        sql.SQL(", ").join(map(sql.Identifier, columns)), _table(query.table), sql.SQL(" AND ").join(conditions)
    )


def _table(name: str) -> sql.Identifier:
    return sql.Identifier(*name.split("."))
