import json
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from backtest import Result
from backtest.strategies.registry import built_in
from tests.helpers import ROOT

SUMMARY = ["strategy", "top", "months", "sd", "av", "sr", "turnover", "sd_net", "av_net", "sr_net"]


def test_from_a_file_to_a_portfolio(cli, market, tmp_path):
    market.export(tmp_path / "returns.csv")
    store, run = tmp_path / "store", tmp_path / "run"
    assert "a long table" in cli("data", "import", tmp_path / "returns.csv", "--out", store).err
    assert "1995-01 to 2007-06" in cli("data", "info", store).out
    cli("data", "export", store, "--out", tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_text() == (tmp_path / "returns.csv").read_text()

    said = cli("run", store, "--window", 60, "--out", run, "--jobs", 1)
    assert "Left out dnn-fm, sdnn-fm, ff3f, rn-fm" in said.err
    assert "Raw returns" in said.out
    summary = pd.read_csv(run / "summary.csv")
    assert list(summary)[:10] == SUMMARY
    assert summary["top"].isna().all()
    assert f"{summary['sd'][1]:.3f}" in said.out
    assert list(pd.read_parquet(run / "returns.parquet"))[:6] == ["date", "strategy", "top", "gross", "net", "turnover"]
    held = pd.read_parquet(run / "weights.parquet")
    assert list(held) == ["date", "strategy", "top", "asset", "weight"]
    assert json.loads((run / "run.json").read_text())["settings"]["window"] == 60
    assert (run / "cumulative-sd.png").stat().st_size > 10_000

    cli(
        "compare",
        run,
        "--period",
        "2001-01:2005-12",
        "--period",
        "dotcom",
        "--baseline",
        "ew",
        "--out",
        tmp_path / "c.csv",
    )
    assert {*SUMMARY, "period", "p_sd", "p_sr"} <= set(pd.read_csv(tmp_path / "c.csv"))
    cli("weights", store, "-s", "poet", "--window", 60, "--date", "2003-05", "--out", tmp_path / "w.csv")
    expected = held[(held["strategy"] == "poet") & (held["date"] == "2003-05-31")]["weight"]
    assert pd.read_csv(tmp_path / "w.csv")["weight"].tolist() == pytest.approx(expected.tolist())
    assert "exists" in cli("weights", store, "-s", "ew", "--out", tmp_path / "w.csv", code=1).err


def test_the_demo(cli, tmp_path):
    assert "backtest data import" in cli("demo", "--out", tmp_path).out
    summary = Result.open(tmp_path).summary.set_index("strategy")
    assert summary["sd"].tolist() == pytest.approx([0.157, *[0.11] * 7], abs=0.007)
    assert summary["sd"].idxmin() in ("dnn-fm", "sdnn-fm")


def test_strategies_are_listed_with_citations(cli):
    listing = cli("strategies").out
    assert all(f"\n{name} " in f"\n{listing}" for name in built_in())
    assert listing.count("Citation:") == len(built_in()) + len(("best", "mix", "auto"))


def test_a_failed_strategy_fails_the_command_and_the_rest_is_saved(cli, store, tmp_path):
    said = cli(
        "run", store, "-s", "sample,ew", "--top", "5,15", "--window", 12, "--out", tmp_path, "--no-figure", code=1
    )
    assert "sample failed in 1995-12 (J = 15" in said.err
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nowhere"], "not a store"),
        (["run", "STORE", "--top", "many"], "whole numbers"),
        (["run", "STORE", "--device", "tpu"], "cpu or cuda"),
        (["run", "STORE", "--jobs", "0"], "--jobs"),
        (["report", "STORE"], "not a run"),
        (["study", "nothing.toml"], "No such file"),
        (["data", "import", "nothing.csv"], "does not exist"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(cli, store, tmp_path, arguments, message):
    said = cli(*(store if one == "STORE" else one for one in arguments), "--out", tmp_path / "out", code=1)
    assert message in said.err
    assert len(said.err.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def imported_by(*arguments):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import backtest.__main__"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_heavy_libraries_load_only_when_used(store, tmp_path):
    assert not imported_by("--help") & {"numpy", "pandas"}
    modules = imported_by(
        "run", store, "-s", "ew,lw,poet,rn-fm,linear-fm,ensemble", "--jobs", 1, "--no-figure", "--out", tmp_path
    )
    assert "scipy" in modules
    assert not modules & {"torch", "matplotlib", "polars", "sklearn"}


def test_the_wheel_holds_the_whole_package(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    sources = {
        file.relative_to(ROOT).as_posix() for file in ROOT.glob("backtest/**/*.*") if "__pycache__" not in file.parts
    }
    assert sources <= set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
