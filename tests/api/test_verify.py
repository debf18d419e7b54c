import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import backtest
from backtest.core.errors import OutputError, SettingsError

PLUGIN = """
from pathlib import Path
import numpy as np
from backtest import estimator
from ridge_of_mine import RIDGE
Path(__file__).with_name("ran").touch()

@estimator("mine")
def mine(window, token: str = "default-secret"):
    return np.cov(window.returns.T) + RIDGE * np.eye(window.returns.shape[1])
"""
QUICK = ("--window", 36, "--top", 8, "--jobs", 1, "--no-figure")


@pytest.fixture(scope="module")
def panel():
    return backtest.synthetic_market(15, 60, seed=1)


@pytest.fixture
def project(panel, tmp_path, monkeypatch):
    folder = tmp_path / "project"
    panel.save(folder / "store")
    (folder / "mine.py").write_text(PLUGIN)
    (folder / "ridge_of_mine.py").write_text("RIDGE = 0.001")
    monkeypatch.chdir(folder)
    return folder


def test_a_run_records_its_command_and_verifies_from_elsewhere(cli, project, monkeypatch):
    (project / "assets.csv").write_text("asset\n" + "\n".join(backtest.Panel.open("store").assets[:14]))
    strategies = "A=lw:seed=4,best(lw,poet:k=1|2),mine"
    cli("run", "store", "-s", strategies, "--plugin", "mine.py", "--assets", "assets.csv", *QUICK, "--out", "run")
    record = json.loads((project / "run/run.json").read_text())["replication"]
    assert record["command"].startswith(f"backtest run store -s '{strategies}' --plugin mine.py")
    assert record["plugins"] == [
        {"file": str(project / "mine.py"), "sha256": hashlib.sha256(PLUGIN.encode()).hexdigest()}
    ]
    assert record["seeds"] == {"run": 0, "A": 4}
    monkeypatch.chdir(project.parent)
    assert cli("verify", "project/run", "--jobs", 1).out.startswith("Verified: A, best(lw,poet:k=1|2), mine")


@pytest.mark.parametrize("file", ["mine.py", "ridge_of_mine.py"])
def test_a_changed_plugin_is_run_only_when_asked(project, file):
    backtest.run("store", "ew,mine", plugins="mine.py", window=36, top=8, jobs=1, figure=False, out="run")
    (project / "ran").unlink()
    (project / file).write_text(
        (project / file).read_text().replace("RIDGE *", "2 * RIDGE *").replace("0.001", "0.002")
    )
    found = backtest.verify("run", jobs=1)
    assert not (project / "ran").exists()
    assert not found and found.checked == ["ew"] and found.differences.empty
    assert f"{file} has changed" in found.unchecked["mine"]

    found = backtest.verify("run", plugins="mine.py", jobs=1)
    assert not found and set(found.differences["strategy"]) == {"mine"}
    assert f"{file} is not the file that the run used" in str(found)


def test_a_plugin_that_came_with_a_moved_run_is_not_run_unasked(project, monkeypatch):
    backtest.run("store", "mine", plugins="mine.py", window=36, top=8, jobs=1, figure=False, out="run")
    (project / "ran").unlink()
    moved = shutil.move(project, project.with_name("moved"))
    monkeypatch.chdir(moved)
    assert "--plugin" in backtest.verify("run", jobs=1).unchecked["mine"]
    assert not (moved / "ran").exists()
    assert backtest.verify("run", plugins="mine.py", jobs=1)


def test_one_changed_return_is_found_and_dated():
    dates = pd.date_range("2000-01-31", periods=40, freq="ME")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.05, (40, 4)), dates, list("ABCD"))
    result = backtest.run(returns[:36], "ew", window=24, jobs=1)
    longer = backtest.verify(result, returns, jobs=1)
    assert longer and "The data has changed" in str(longer)
    returns.iloc[30, 0] += 0.04
    gross = backtest.verify(result, returns, jobs=1).differences.set_index("column").loc["gross"]
    assert (gross["rows"], gross["first"], gross["largest"]) == (1, dates[30], pytest.approx(0.01, abs=1e-6))


def test_rows_that_only_one_run_has_are_differences(panel):
    result = backtest.run(panel, "ew", window=36, top=8, jobs=1)
    assert "weights of ew at J = 8: only one of the two runs has" in str(backtest.verify(result, panel, top=7, jobs=1))


def test_what_was_in_memory_must_be_given_again(panel):
    def own(window):
        return np.diag(window.returns.var(axis=0))

    limits = pd.DataFrame({"on": ["asset"], "name": [panel.assets[0]], "min": [0.0], "max": [0.05]})
    result = backtest.run(panel, [own], limits=limits, window=36, jobs=1)
    with pytest.raises(SettingsError, match="no copy of the table in `limits`"):
        backtest.verify(result, panel)
    with pytest.raises(SettingsError, match="--store"):
        backtest.verify(result, limits=limits)
    assert list(backtest.verify(result, panel, limits=limits).unchecked) == ["own"]
    assert backtest.verify(result, panel, limits=limits, strategies={"own": own}, jobs=1)


def test_a_run_holds_no_secret(cli, project):
    cli("run", "store", "-s", "mine,mine:token=given-secret", "--plugin", "mine.py", *QUICK, "--out", "run")
    for file in (project / "run").glob("*.*"):
        if file.is_file():
            text = pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else file.read_text()
            assert "-secret" not in text, file
    assert list(backtest.verify("run", jobs=1).unchecked) == ["mine:token=HIDDEN"]


def test_a_studys_run_finds_the_store_beside_it(tmp_path):
    dates = pd.date_range("2000-01-31", periods=40, freq="ME", name="date")
    pd.DataFrame(np.random.default_rng(0).normal(0, 0.05, (40, 4)), dates, list("ABCD")).to_csv(tmp_path / "r.csv")
    data = '[data]\nfiles = "r.csv"\nkind = "returns"\nunit = "decimal"\n'
    grid = '[run]\nstrategies = "ew,lw"\nwindow = 24\n[grid]\nmax_weight = ["40%", 0.5]\n[report]\nformats = "svg"'
    (tmp_path / "study.toml").write_text(data + grid)
    backtest.study(tmp_path / "study.toml", tmp_path / "out", jobs=1)
    assert backtest.Result.open(tmp_path / "out/runs/1").info["settings"]["max_weight"] == 0.4
    assert backtest.verify(tmp_path / "out/runs/1", jobs=1)


def test_an_edited_summary_is_reported_and_a_damaged_table_refused(project):
    backtest.run("store", "ew", window=36, jobs=1, figure=False, out="run")
    (project / "run/summary.csv").write_text("strategy,sd\new,0.01\n")
    found = backtest.verify("run", jobs=1)
    assert not found and "summary.csv" in str(found)
    opened = backtest.Result.open("run")
    content = bytearray((project / "run/weights.parquet").read_bytes())
    content[len(content) // 2] ^= 1
    (project / "run/weights.parquet").write_bytes(content)
    for read in (lambda: opened.weights, lambda: backtest.Result.open("run")):
        with pytest.raises(OutputError, match=r"weights\.parquet is damaged"):
            read()
