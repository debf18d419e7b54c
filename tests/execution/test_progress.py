from types import SimpleNamespace

from backtest.execution import progress


def test_progress_shows_the_time_remaining(capsys, monkeypatch):
    clock = iter([0, 60, 60, 600])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.progress_bar("Job", 10, visible=True) as advance:
        advance(1)
    assert capsys.readouterr().err == "Job: 10%, 9 min remaining\nJob: 100% in 10 min\n"
