import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backtest.core.errors import DataError, SettingsError
from backtest.data.fetch_french import fetch_french
from tests.helpers import SAMPLES

NAME = "F-F_Research_Data_Factors_CSV.zip"
ARCHIVE = (SAMPLES / "french" / NAME).read_bytes()


class Library(BaseHTTPRequestHandler):
    """Answers as the server's script says, and normally once that runs out."""

    def do_GET(self):
        self.server.requests.append(self.path)
        step = self.server.script.pop(0) if self.server.script else 200 if self.path == f"/{NAME}" else 404
        if step == "stall":
            return time.sleep(0.5)
        body = b"<html>" if step == "page" else ARCHIVE
        self.send_response(step if isinstance(step, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:50] if step == "cut" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Library) as library:
        library.requests, library.script = [], []
        library.options = {"url": f"http://127.0.0.1:{library.server_port}", "cache": tmp_path / "cache"}
        threading.Thread(target=library.serve_forever, args=(0.01,), daemon=True).start()
        yield library
        library.shutdown()


def test_downloads_once_and_records_the_vintage(server, cli, tmp_path):
    arguments = (
        "data",
        "fetch",
        "french",
        "ff3",
        "--url",
        server.options["url"],
        "--cache",
        server.options["cache"],
        "--out",
        tmp_path,
    )
    assert cli(*arguments).out.strip() == str(tmp_path / NAME)
    assert "vintage 202511" in cli(*arguments).err
    assert len(server.requests) == 1
    assert (tmp_path / NAME).read_bytes() == ARCHIVE
    assert json.loads((tmp_path / NAME).with_suffix(".json").read_text())["vintage"] == "202511"
    cli(*arguments, "--refresh")
    assert len(server.requests) == 2


@pytest.mark.parametrize("trouble", [401, 503, "cut", "stall"])
def test_passing_trouble_is_retried(server, trouble):
    server.script = [trouble]
    assert fetch_french("ff3", timeout=0.2, **server.options).read_bytes() == ARCHIVE


@pytest.mark.parametrize(
    ("script", "message"), [([503, 503], "in 2 tries.*503"), ([404], "Check the name"), (["page"], "not a zip")]
)
def test_a_failure_leaves_the_cached_copy(server, script, message):
    path = fetch_french("ff3", **server.options)
    server.script = list(script)
    with pytest.raises(DataError, match=message):
        fetch_french("ff3", refresh=True, retries=1, **server.options)
    assert path.read_bytes() == ARCHIVE


def test_a_name_is_not_a_path(server):
    with pytest.raises(SettingsError, match="not the name"):
        fetch_french("../other", **server.options)
    assert not server.requests
