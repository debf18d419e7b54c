import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import socket
from types import SimpleNamespace

import pytest

import backtest
from backtest.cli import main


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and check its exit code."""

    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, err
        return SimpleNamespace(out=out, err=err)

    return call


@pytest.fixture(scope="session")
def market():
    return backtest.synthetic_market(30, 150, seed=3, start="1995-01")


@pytest.fixture(scope="session")
def store(market, tmp_path_factory):
    path = tmp_path_factory.mktemp("market") / "store"
    market.save(path)
    return path


@pytest.fixture(scope="session")
def result(market):
    return backtest.run(market, "ew,lw,ff3f", top=[8, 15], window=48, jobs=1)


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find


@pytest.fixture
def write(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
