import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from backtest import Panel, Result, import_data, run, synthetic_market
from backtest.core.errors import DataError, OutputError
from backtest.data.store import files as store_module
from tests.helpers import SAMPLES

CRSP = SAMPLES / "crsp_legacy/msf_web.csv"


def test_a_store_holds_everything_and_reads_only_what_is_asked(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "GROUP_ROWS", 100)
    panel = synthetic_market(20, 50, daily=True)
    panel.save(tmp_path / "store")
    opened = Panel.open(tmp_path / "store")
    pd.testing.assert_frame_equal(opened.table, panel.table)
    pd.testing.assert_frame_equal(opened.factors, panel.factors, check_freq=False)
    assert np.array_equal(opened.fine_days, np.unique(panel.fine_rows().time))
    assert opened.fine_day_counts.tolist() == panel.fine_day_counts.tolist() == panel.daily.count(axis=1).tolist()
    wanted = np.isin(np.arange(20), [3, 17])
    for read in (Panel.rows, Panel.fine_rows):
        found, expected = (read(one, panel.first_month + 5, panel.first_month + 40, wanted) for one in (opened, panel))
        assert np.array_equal(found.keys(), expected.keys())
        assert np.array_equal(found["ret"], expected["ret"])
        assert set(found.asset) <= {3, 17}
    assert list(pd.read_parquet(tmp_path / "store/monthly.parquet")) == [
        "date",
        "asset",
        "ret",
        "mcap",
        "member",
        "eligible",
        "delisted",
        "spans_gap",
    ]


def test_the_synthetic_market_has_what_tests_rely_on():
    panel = synthetic_market(80, 400)
    assert panel.data_hash == synthetic_market(80, 400).data_hash != synthetic_market(80, 400, seed=1).data_hash
    assert panel.table["delisted"].sum() > 5
    assert panel.returns.iloc[0].isna().sum() > 5
    assert panel.table["ret"].kurtosis() > 2
    assert (panel.returns.abs().mean(axis=1)).autocorr() > 0.2


def test_export_round_trips(tmp_path, write):
    odd = import_data(write('date,=1+1,"a,b",NA\n2019-01-31,0.1,0.1234567890123456,-0.2\n'))
    for at, panel in enumerate((odd, synthetic_market(10, 30))):
        panel.export(tmp_path / f"{at}.csv", flags=True)
        pd.testing.assert_frame_equal(import_data(tmp_path / f"{at}.csv").table, panel.table, check_exact=True)
    assert "2019-01-31,'=1+1,0.1," in (tmp_path / "0.csv").read_text()


def test_nothing_is_replaced_unless_asked(tmp_path, market, write):
    out = tmp_path / "store"
    synthetic_market(3, 5, daily=True).save(out)
    (out / "notes.txt").write_text("mine")
    stale = Panel.open(out)
    with pytest.raises(OutputError, match="--overwrite"):
        import_data(CRSP, out)
    with pytest.raises(DataError):
        import_data(write("nonsense"), out, overwrite=True)
    assert Panel.open(out).has_daily
    import_data(CRSP, out, overwrite=True)
    assert {file.name for file in out.iterdir()} == {
        ".work",
        "store.json",
        "monthly.parquet",
        "factors.parquet",
        "exchanges_tail.parquet",
        "notes.txt",
    }
    with pytest.raises(OutputError, match="replaced"):
        stale.rows()
    write("mine", "summary.csv")
    with pytest.raises(OutputError, match=r"summary\.csv exists"):
        run(market, "ew", out=tmp_path, figure=False)
    assert (tmp_path / "summary.csv").read_text() == "mine"


@pytest.mark.parametrize(("dies_in", "assets"), [("write_text", 3), ("rename", 3), ("replace", 6)])
def test_a_killed_import_leaves_one_whole_store(tmp_path, dies_in, assets):
    synthetic_market(3, 5).save(tmp_path)
    script = f"""
import os, pathlib, sys, backtest.data.importer as importer
pathlib.Path.{dies_in} = lambda *arguments: os.kill(os.getpid(), 9)
importer.import_data(sys.argv[1], sys.argv[2], overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", script, CRSP, tmp_path]).returncode == -9
    assert Panel.open(tmp_path).returns.shape[1] == assets
    assert len(import_data(CRSP, tmp_path, overwrite=True).assets) == 6


def test_a_run_opens_whole(result, tmp_path):
    result.save(tmp_path)
    opened = Result.open(tmp_path)
    for name in ("summary", "returns", "weights"):
        pd.testing.assert_frame_equal(getattr(opened, name), getattr(result, name), check_exact=True)
    assert opened.info == result.info


def test_newer_or_damaged_folders_are_refused(tmp_path):
    with pytest.raises(OutputError, match="not a store"):
        Panel.open(tmp_path)
    import_data(CRSP, tmp_path)
    (tmp_path / "monthly.parquet").write_bytes(b"PAR1")
    with pytest.raises(OutputError, match="damaged"):
        Panel.open(tmp_path).rows()
    manifest = json.loads((tmp_path / "store.json").read_text())
    (tmp_path / "store.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(OutputError, match="newer"):
        Panel.open(tmp_path)


def test_one_flipped_bit_in_any_file_is_refused_by_name(tmp_path):
    synthetic_market(4, 4, daily=True, bars=True, sectors=True).save(tmp_path)
    rng = np.random.default_rng(0)
    files = [file for file in sorted(tmp_path.iterdir()) if file.is_file()]
    assert len(files) == 7
    for file in files:
        whole = file.read_bytes()
        for at in rng.integers(len(whole), size=60 if file.suffix == ".json" else 3):
            damaged = bytearray(whole)
            damaged[at] ^= 1 << rng.integers(8)
            file.write_bytes(damaged)
            with pytest.raises(OutputError, match=file.name):
                Panel.open(tmp_path).contents()
        file.write_bytes(whole)
    manifest = tmp_path / "store.json"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert Panel.open(tmp_path).contents().digest() == Panel.open(tmp_path).data_hash


def test_share_classes_and_bars_leave_the_other_returns_alone():
    plain = synthetic_market(10, 40, daily=True)
    panel = synthetic_market(10, 40, daily=True, bars=True, share_classes=2)
    pd.testing.assert_frame_equal(panel.daily.iloc[:, :10], plain.daily)
    assert panel.daily["S00011"].corr(panel.daily["S00001"]) == pytest.approx(0.995, abs=0.002)
    bars = panel.bars
    assert bars["low"].max(axis=None) <= 0 <= bars["high"].min(axis=None)


def test_info():
    info = import_data(CRSP).info(window=3)
    assert info["Span"] == "2019-01 to 2019-06 (6 months)"
    assert info["Assets per month"].startswith("2 to 5")
    assert info["Lowest returns"].startswith("-70.0% 900006 2019-02")
    assert info["Delistings"] == "3"
    assert info["Largest J"] == "1 from 2019-04; at most 3 (window 3)"
