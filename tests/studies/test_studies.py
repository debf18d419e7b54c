"""Study files without a grid."""

import pytest

from backtest import Result, study
from backtest.core.errors import OutputError, SettingsError
from backtest.studies import read_study
from backtest.studies.entries import entries_of
from tests.helpers import ROOT


def test_a_study_does_everything(cli, market, write, tmp_path):
    market.export(tmp_path / "returns.csv")
    text = f"""
        [data]
        files = ["returns.csv"]
        [run]
        strategies = ["ew", "blend:share=0.2"]
        plugins = ['{ROOT}/strategies/blend.py']
        top = 10
        Cost-Bps = 10
        start = 2005-06-30
        [report]
        periods = ["2006"]
        formats = ["png"]
    """
    cli("study", write(text, "study.toml"), "--out", tmp_path / "out")
    result = Result.open(tmp_path / "out/run")
    assert (result.info["settings"]["cost_bps"], result.info["months"][0]) == (10, "2005-06")
    assert "blend:share=0.2" in (tmp_path / "out/tables/performance-2006.md").read_text()
    assert {file.suffix for file in (tmp_path / "out/figures").iterdir()} == {".png"}
    assert "Span" in cli("data", "info", tmp_path / "out/store").out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[run]\nwindwo = 60", "Did you mean 'window'"),
        ("[reprot]", "Did you mean 'report'"),
        ("[run]\nbaseline = 'ew'", r"belongs under \[report\]"),
        ("window = 60", r"belongs under \[run\]"),
        ("[run]\nlong_only = 'no'", "cannot be 'no'"),
        ("[run]\ntop = ['50']", "cannot be"),
        ("[run]\nstart = 1996-02", "Months need quotes"),
        ("[report]\nperiods = ['covd']", "Did you mean 'covid'"),
        ("[report]\nbaseline = 'poat'", "Did you mean 'poet'"),
        ("[run]\nstrategies = [3]", "names in quotes"),
        ("[report]\nmeasures = ['sd']", "there is none"),
        ("[run]", "needs either store"),
    ],
)
def test_a_study_is_checked_before_any_work(write, tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        study(write(text, "study.toml"), tmp_path / "out")


def test_paths_start_from_the_files_folder(write, tmp_path):
    text = """
        [data]
        files = "a.csv"
        factors = ["f.csv"]
        caps = "c.csv"
        [run]
        assets = "list.csv"
        limits = "limits.csv"
        plugins = "mine.py"
        factors = "Mkt-RF,SMB"
    """
    asked = read_study(write(text, "study.toml"))
    assert asked.data == {"files": tmp_path / "a.csv", "factors": [tmp_path / "f.csv"], "caps": tmp_path / "c.csv"}
    assert asked.run == {
        "assets": tmp_path / "list.csv",
        "limits": tmp_path / "limits.csv",
        "plugins": tmp_path / "mine.py",
        "factors": "Mkt-RF,SMB",
    }
    assert read_study(write("[run]\nassets = ['IBM']", "study.toml")).run == {"assets": ["IBM"]}
    assert entries_of("Mine=learned:model=w.npz", [], tmp_path)["Mine"].text.endswith(f"model={tmp_path / 'w.npz'}")


def test_a_study_never_replaces_its_inputs(store, write, tmp_path):
    write("asset\nS00001\nS00002", "comparison.csv")
    with pytest.raises(OutputError, match="is an input"):
        study(write("[run]\nassets = 'comparison.csv'", "study.toml"), tmp_path, store=store, overwrite=True)


def test_the_shipped_study_is_the_papers():
    asked = read_study(ROOT / "reports/paper.toml")
    assert (asked.run["top"], len(asked.run["strategies"])) == ([50, 100, 200], 8)
    assert asked.report["periods"] == ["paper-1", "paper-2"]


def test_a_study_takes_given_weights_and_finds_its_members_files(market, store, tmp_path):
    held = market.returns.dropna(axis=1).columns[:4]
    (tmp_path / "fund.csv").write_text("date,asset,weight\n" + "".join(f"2006-06-30,{name},0.25\n" for name in held))
    (tmp_path / "ridge.txt").write_text("0.01")
    (tmp_path / "mine.py").write_text(
        "from pathlib import Path\nimport numpy as np, backtest\n"
        "@backtest.estimator('mine')\n"
        "def mine(window, file: Path | None = None):\n"
        "    return np.cov(window.returns.T) + float(file.read_text()) * np.eye(window.returns.shape[1])"
    )
    (tmp_path / "study.toml").write_text(
        "[run]\nstrategies = 'B=best(lw,mine:file=ridge.txt)'\nplugins = 'mine.py'\ntop = 5\n"
        "weights = { fund = 'fund.csv' }\n[grid]\nmax_weight = ['30%', 'none']\n"
        "[report]\nbaseline = 'fund'\nformats = []"
    )
    grid = study(tmp_path / "study.toml", tmp_path / "out", store=store, jobs=1)
    assert set(grid.cells["strategy"]) == {"B", "fund"}
    choices = Result.open(tmp_path / "out/runs/1").choices
    assert not choices["name"].str.startswith("failed").any()
