"""Each numbered folder holds a store and a run as a release saved them. They are never written again."""

from pathlib import Path

import pandas as pd
import pytest

from backtest import Panel, Result, compare, run
from backtest.core.output.manifests import FORMAT_VERSIONS

SAVED = sorted(Path(__file__).parent.glob("[0-9]*"))


def test_the_current_formats_have_a_sample():
    assert int(SAVED[-1].name) == max(FORMAT_VERSIONS["store"], FORMAT_VERSIONS["run"])


def test_format_1_opens_whole():
    folder = SAVED[0]
    panel, saved = Panel.open(folder / "store"), Result.open(folder / "run")
    assert (len(panel.table), len(panel.fine_rows()), panel.factors.shape) == (64, 1388, (16, 4))
    again = run(panel, "ew,lw", top=3, window=12)
    pd.testing.assert_frame_equal(saved.returns, again.returns[list(saved.returns)])
    pd.testing.assert_frame_equal(saved.weights, again.weights)
    assert saved.info["settings"] == again.info["settings"]
    for then, now in zip(saved.info["counts"], again.info["counts"], strict=True):
        assert then.items() <= now.items()  # later releases count more
    assert compare(saved)["sd"].tolist() == pytest.approx(pd.read_csv(folder / "run/summary.csv")["sd"].tolist())


def test_format_2_opens_whole():
    panel, saved = Panel.open(SAVED[1] / "store"), Result.open(SAVED[1] / "run")
    assert (len(panel.table), len(panel.fine_rows()), panel.fine_factors.shape) == (32, 700, (175, 4))
    assert panel.attributes.names == ["sector"]
    again = run(panel, "ew,lw,dnn-fm:epochs=3", top=3, frequency="daily", window="100d", score=True)
    for view, other in ((saved, again), (saved.at_frequency("monthly"), again.at_frequency("monthly"))):
        for table in ("returns", "weights", "factors", "exposures", "fits", "responses"):
            expected = getattr(view, table)
            assert len(expected)
            pd.testing.assert_frame_equal(expected, getattr(other, table)[list(expected)], rtol=1e-3, atol=1e-5)
    assert compare(saved)["sd"].tolist() == pytest.approx(pd.read_csv(SAVED[1] / "run/summary.csv")["sd"].tolist())


def test_format_3_opens_whole():
    panel, saved = Panel.open(SAVED[2] / "store"), Result.open(SAVED[2] / "run")
    assert (len(panel.table), len(panel.fine_rows()), panel.bars.shape) == (32, 700, (175, 16))
    again = run(panel, "ew,mix(lw,oas)", top=3, frequency="daily", window="60d", score=True)
    for table in ("returns", "weights", "choices", "movers"):
        expected = getattr(saved, table)
        assert len(expected)
        pd.testing.assert_frame_equal(expected, getattr(again, table)[list(expected)], rtol=1e-6)
    assert saved.excluded.empty
