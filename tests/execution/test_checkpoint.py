import sqlite3
from contextlib import closing

import numpy as np
import pytest

from backtest.execution.checkpoint import open_checkpoint
from backtest.execution.fingerprint import code_fingerprint

PIECE = {
    "flags": np.array([True, False, True]),
    "by columns": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "text": np.array(["", "Nestlé\n"]),
    "nothing": np.zeros((0, 3), np.int16),
    "scalar": np.array(np.nan, np.float32),
    "dates": np.array(["2001-02-03"], "datetime64[D]"),
}


def test_pieces_come_back_as_they_were_saved(tmp_path):
    with open_checkpoint(tmp_path) as checkpoint:
        assert checkpoint.is_kept
        checkpoint.put({("a", 1): PIECE} | {index: {"x": [index]} for index in range(2000)})
    with open_checkpoint(tmp_path) as checkpoint:
        found = checkpoint.get_many([("a", 1), ("a", 2), *range(1000, 3000)])
    for name, array in found.pop(("a", 1)).items():
        np.testing.assert_array_equal(array, PIECE[name], strict=True)
    assert {key: piece["x"][0] for key, piece in found.items()} == {index: index for index in range(1000, 2000)}


def test_without_a_folder_nothing_is_kept():
    with open_checkpoint(None) as checkpoint:
        checkpoint.put({1: PIECE})
        assert (checkpoint.is_kept, checkpoint.get(1), checkpoint.get_many([1])) == (False, None, {})


def test_objects_are_refused_with_the_rest_of_their_batch(tmp_path):
    with open_checkpoint(tmp_path) as checkpoint:
        with pytest.raises(TypeError, match="plain"):
            checkpoint.put({1: PIECE, 2: {"names": np.array(["a"], object)}})
        assert checkpoint.get_many([1, 2]) == {}


@pytest.mark.parametrize("damage", [lambda blob: blob[:-1] + b"\x07", lambda blob: blob[:9], lambda blob: b""])
def test_a_damaged_piece_counts_as_missing(tmp_path, damage):
    with open_checkpoint(tmp_path) as checkpoint:
        checkpoint.put({1: PIECE})
        with closing(sqlite3.connect(tmp_path / "checkpoint.sqlite")) as database, database:
            database.create_function("damage", 1, damage)
            database.execute("UPDATE piece SET arrays = damage(arrays)")
        assert checkpoint.get(1) is None


@pytest.mark.parametrize(
    ("name", "matters"),
    [("engine/a.py", True), ("strategies/a.npz", True), ("reports/a.py", False), ("cli/a.py", False)],
)
def test_the_fingerprint_covers_what_decides_the_numbers(tmp_path, monkeypatch, name, matters):
    monkeypatch.setattr("backtest.execution.fingerprint.__file__", str(tmp_path / "execution/fingerprint.py"))
    (tmp_path / name).parent.mkdir()
    prints = set()
    for content in ("before", "after"):
        (tmp_path / name).write_text(content)
        prints.add(code_fingerprint.__wrapped__())
    assert (len(prints) == 2) == matters
