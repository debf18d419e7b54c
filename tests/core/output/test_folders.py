"""--overwrite replaces only what we wrote, and never an input."""

import json

import pytest

import backtest
from backtest.core.errors import OutputError
from backtest.core.output.folders import output_file, output_folder


def save(folder, names, kind="run", **options):
    with output_folder(folder, kind, overwrite=True, **options) as output:
        for name in names:
            (output.staged / name).parent.mkdir(exist_ok=True)
            (output.staged / name).write_text("ours")
        output.commit({})


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["summary.csv", "weights.parquet", "run.json", "cumulative-sd.png"])
def test_a_users_file_is_refused_before_any_work(market, tmp_path, name):
    (tmp_path / name).write_text("mine")
    calls = []
    with pytest.raises(OutputError, match=f"{name} exists and is not part of a run"):
        backtest.run(market, lambda window: calls.append(1), out=tmp_path, overwrite=True)
    assert not calls
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


@pytest.mark.parametrize("extra", [{}, {"format_version": 1}])
def test_another_programs_manifest_deletes_nothing(tmp_path, extra):
    (tmp_path / "thesis.tex").write_text("mine")
    (tmp_path / "run.json").write_text(json.dumps({"files": ["thesis.tex"], **extra}))
    before = contents(tmp_path)
    with pytest.raises(OutputError, match=r"run\.json"):
        save(tmp_path, ["a.csv"])
    assert contents(tmp_path) == before


def test_our_own_files_are_replaced_and_the_rest_kept(tmp_path):
    save(tmp_path, ["a.csv", "b.csv"])
    (tmp_path / "c.csv").write_text("mine")
    save(tmp_path, ["a.csv"])
    assert sorted(file.name for file in tmp_path.glob("*.csv")) == ["a.csv", "c.csv"]
    with pytest.raises(OutputError, match=r"c\.csv"):
        save(tmp_path, ["c.csv"])
    assert (tmp_path / "c.csv").read_text() == "mine"


@pytest.mark.parametrize("read", ["store/a.csv", "store"])
def test_an_input_is_neither_replaced_nor_removed(tmp_path, read):
    save(tmp_path, ["store/a.csv"], "study")
    with pytest.raises(OutputError, match="is an input"):
        save(tmp_path, ["b.csv"], "study", inputs=[tmp_path / read])
    assert (tmp_path / "store/a.csv").exists()


@pytest.mark.parametrize(("name", "message"), [(".", "is a folder"), ("a.csv", "part of the run"), ("in", "an input")])
def test_a_single_file_harms_nothing_else(tmp_path, name, message):
    save(tmp_path, ["a.csv"])
    (tmp_path / "in").touch()
    with pytest.raises(OutputError, match=message), output_file(tmp_path / name, True, [tmp_path / "in"]):
        pass
