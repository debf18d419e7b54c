"""Each numbered folder holds a store and a run as a release saved them. They are never written again."""

from pathlib import Path

import pandas as pd
import pytest

from backtest import Panel, Result, compare, run
from backtest.core.manifests import FORMAT_VERSIONS

SAVED = sorted(Path(__file__).parent.glob("[0-9]*"))


def test_the_current_formats_have_a_sample():
    assert int(SAVED[-1].name) == max(FORMAT_VERSIONS["store"], FORMAT_VERSIONS["run"])


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_they_open_whole(folder):
    panel, saved = Panel.open(folder / "store"), Result.open(folder / "run")
    assert (len(panel.table), len(panel.fine_rows()), panel.factors.shape) == (64, 1388, (16, 4))
    again = run(panel, "ew,lw", top=3, window=12)
    pd.testing.assert_frame_equal(saved.returns, again.returns[list(saved.returns)])
    pd.testing.assert_frame_equal(saved.weights, again.weights)
    assert compare(saved)["sd"].tolist() == pytest.approx(pd.read_csv(folder / "run/summary.csv")["sd"].tolist())
