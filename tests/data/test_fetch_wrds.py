import os
import shutil
import subprocess
import tempfile
import traceback
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from backtest import Panel, import_data
from backtest.core.errors import DataError
from backtest.data.fetch_wrds import connection_options, fetch_wrds, password_file
from tests.helpers import SAMPLES

USER, PASSWORD = "some_login", "hunter2-secret"
TABLES = {
    **{f"crsp.{file.stem[4:]}": file for file in SAMPLES.glob("crsp_*/sql_*.csv")},
    **{f"crsp.{file.stem}": file for file in SAMPLES.glob("sp500/*.csv")},
    "ff.factors_monthly": SAMPLES / "wrds_ff/factors_monthly.csv",
}
INITDB = next(iter(sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))), None) or shutil.which("initdb")
pytestmark = pytest.mark.skipif(INITDB is None, reason="PostgreSQL is not installed")


def load_samples(connection):
    connection.execute("CREATE SCHEMA crsp; CREATE SCHEMA ff")
    for table, file in TABLES.items():
        columns = []
        for name, cells in pd.read_csv(file, keep_default_na=False, na_values=[""]).items():
            is_date = cells.dropna().astype(str).str.fullmatch(r"\d{4}-\d\d-\d\d").all()
            columns.append(
                f'"{name}" {"date" if is_date else "double precision" if cells.dtype.kind in "if" else "text"}'
            )
        connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(file.read_bytes())


@pytest.fixture(scope="module")
def port(free_port):
    """A server on loopback that asks for a password. PostgreSQL will not run as root."""
    owner = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if owner:
            shutil.chown(folder, owner)
        port = free_port()

        def call(program, *arguments):
            command = [Path(INITDB).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", USER, "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user=USER, password=PASSWORD, dbname="postgres"
            ) as connection:
                load_samples(connection)
            yield port
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def login(port, write, monkeypatch):
    passwords = write(f"127.0.0.1:{port}:*:{USER}:{PASSWORD}\n", "pgpass")
    passwords.chmod(0o600)
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)
    for name, value in {
        "HOST": "127.0.0.1",
        "PORT": port,
        "USER": USER,
        "DATABASE": "postgres",
        "PASSFILE": passwords,
    }.items():
        monkeypatch.setenv(f"PG{name}", str(value))


@pytest.mark.parametrize(
    ("crsp_format", "file"), [("legacy", "crsp_legacy/msf_web.csv"), ("ciz", "crsp_ciz/msf_v2_web.csv")]
)
def test_a_fetch_equals_the_web_export_and_keeps_no_credential(login, cli, tmp_path, crsp_format, file):
    said = cli("data", "fetch", "wrds", "--format", crsp_format, "--out", tmp_path / "store")
    panel = Panel.open(tmp_path / "store")
    pd.testing.assert_frame_equal(panel.table, import_data(SAMPLES / file).table)
    assert panel.factors["RF"].iloc[0] == 0.002
    kept = [
        said.out.encode(),
        said.err.encode(),
        *(file.read_bytes() for file in (tmp_path / "store").rglob("*") if file.is_file()),
    ]
    assert not any(secret.encode() in content for content in kept for secret in (USER, PASSWORD))


def test_members_dates_and_daily_returns(login, tmp_path):
    panel = fetch_wrds(tmp_path / "store", sp500=True, daily=True, start="2025-02", end="2025-05")
    assert list(panel.assets) == ["910001", "910002", "910003", "910004"]
    assert len(panel.returns) == 4
    assert panel.table.groupby("asset")["member"].sum().tolist() == [4, 2, 0, 0]
    assert len(panel.fine_rows()) == 4


def test_crsp_options_and_payment_dates_reach_the_import(login, cli, tmp_path):
    with psycopg.connect(autocommit=True) as connection:
        connection.execute("UPDATE crsp.msedelist SET dlpdt = dlstdt WHERE permno = 900006")
        try:
            options = ("--format", "legacy", "--all-securities", "--impute", "-0.5,-0.5")
            cli("data", "fetch", "wrds", *options, "--out", tmp_path / "store")
        finally:
            connection.execute("UPDATE crsp.msedelist SET dlpdt = dlstdt + 1 WHERE permno = 900006")
    own = Panel.open(tmp_path / "store").table.query("asset == '900006'")
    assert own["eligible"].all()
    assert own["ret"].iloc[-1] == pytest.approx(0.6 * 0.5 * 0.5 - 1)


def test_the_password_file_is_the_systems_own():
    assert "pgpass.conf" in password_file("nt") and "600" not in password_file("nt")
    assert "~/.pgpass" in password_file("posix")


def test_daily_returns_come_with_the_bars_that_the_table_has(login, tmp_path):
    with psycopg.connect(host="127.0.0.1") as connection:
        connection.execute("ALTER TABLE crsp.dsf_v2 ADD dlyhigh float, ADD dlylow float, ADD dlyvol float")
        connection.execute("UPDATE crsp.dsf_v2 SET dlyhigh = 1.5 * dlyprc, dlylow = 0.75 * dlyprc, dlyvol = 100")
    prices = pd.read_csv(TABLES["crsp.dsf_v2"])["dlyprc"].round(4)
    bars = fetch_wrds(tmp_path / "with", daily=True).bars
    assert set(bars["high"].stack().dropna().round(6)) == {0.5}
    assert set(bars["traded"].stack().dropna()) <= set(100 * prices)
    assert bars["traded"].count().sum()
    assert not fetch_wrds(tmp_path / "without", daily=True, no_bars=True).has_bars


def test_errors_name_the_remedy_and_no_credential(login, tmp_path, monkeypatch, free_port):
    with pytest.raises(DataError, match=r"crsp\.dsf \(UndefinedTable\)"):
        fetch_wrds(tmp_path / "store", crsp_format="legacy", daily=True)
    with pytest.raises(DataError, match="Cannot connect"):
        fetch_wrds(tmp_path / "store", port=free_port())
    monkeypatch.setenv("PGPASSWORD", PASSWORD[::-1])
    with pytest.raises(DataError, match="refused the login") as refusal:
        fetch_wrds(tmp_path / "store")
    assert not any(secret in "".join(traceback.format_exception(refusal.value)) for secret in (USER, PASSWORD[::-1]))
    assert not (tmp_path / "store").exists()


def test_the_default_server_needs_tls(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert connection_options({"user": None})["sslmode"] == "require"
    assert connection_options({"host": "127.0.0.1"}) == {"host": "127.0.0.1"}
