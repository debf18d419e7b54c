"""Which process touches the GPU. No GPU is needed: the checks for one are stood in for."""

import numpy as np
import pytest

from backtest import run
from backtest.core.errors import SettingsError
from backtest.engine.work import dispatch, tasks

OPTIONS = {"top": 5, "start": "2007-06", "device": "cuda"}


def own(window):
    return np.cov(window.returns.T)


class Stop(Exception):
    pass


def no_gpu(device):
    raise SettingsError("no GPU here")


def test_a_plugin_beside_learned_starts_no_other_process(market, monkeypatch):
    def execute(*given, threads):
        raise Stop(threads)

    monkeypatch.setattr("backtest.engine.backtest.check_device", lambda device: None)
    monkeypatch.setattr(dispatch, "execute", execute)
    for strategies in (["learned", own], ["mix(learned,lw)", own]):
        with pytest.raises(Stop, match="True"):
            run(market, strategies, jobs=8, **OPTIONS)


def test_with_a_scheduler_the_workers_need_the_gpu_and_not_the_client(market, monkeypatch):
    def in_this_process(function, shared, given, *others, threads):
        yield from ((index, function(shared, task)) for index, task in enumerate(given))

    monkeypatch.setattr("backtest.engine.backtest.check_device", no_gpu)
    monkeypatch.setattr(tasks, "check_device", no_gpu)
    monkeypatch.setattr(dispatch, "execute", in_this_process)
    assert len(run(market, "lw", scheduler="stand-in", **OPTIONS).summary) == 1
    for strategy, scheduler in (("learned", "stand-in"), ("lw", None)):
        with pytest.raises(SettingsError, match="no GPU here"):
            run(market, strategy, scheduler=scheduler, **OPTIONS)
