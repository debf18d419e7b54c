"""`backtest train`: what it may read, what it learns, and how it resumes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from backtest import Panel, run, synthetic_market, train
from backtest.cli.app import app
from backtest.core.errors import EstimationError, OutputError, SettingsError
from backtest.core.time.months import day_name, parse_day, parse_month
from backtest.core.time.spans import Span
from backtest.strategies.learned import weights
from backtest.strategies.learned.calibration import gap_place
from backtest.strategies.learned.designs import DESIGNS
from backtest.strategies.learned.summary import summarise
from backtest.training import runner
from backtest.training.episodes import TrainingData
from backtest.training.fitting import Fit
from backtest.training.sampling import Sampler
from backtest.training.scenes import Scene
from tests.helpers import by_month, estimate, market_frames, panel_of
from tests.strategies.windows import window_of

UNTIL = "1992-09"
QUICK = {"until": UNTIL, "steps": 3}


@pytest.fixture(scope="module")
def frames():
    return market_frames(assets=8, months=38)


@pytest.fixture(scope="module")
def monthly():
    return synthetic_market(8, 70, seed=1, churn=0)


@pytest.fixture(scope="module")
def model(frames, tmp_path_factory):
    return train(panel_of(frames), out=tmp_path_factory.mktemp("model") / "mine.npz", **QUICK)


def episodes_of(panel, until, frequency):
    return {one.month: one for one in TrainingData.of(panel, parse_day(until), 0).episodes(DESIGNS[frequency])}


def test_nothing_from_the_cut_off_on_is_read(frames, model, tmp_path):
    daily = frames["daily"].copy()
    daily.loc["1992-09-30":] *= -2
    daily.loc["1992-10-01":, "S00003"] = np.nan
    assert (
        train(panel_of(frames | {"daily": daily}), out=tmp_path / "a.npz", **QUICK).read_bytes() == model.read_bytes()
    )
    daily.loc["1992-08-03"] *= -2
    assert (
        train(panel_of(frames | {"daily": daily}), out=tmp_path / "b.npz", **QUICK).read_bytes() != model.read_bytes()
    )


def test_training_clips_jumps(frames, model, tmp_path, monkeypatch):
    monkeypatch.setattr("backtest.training.fitting.without_jumps", lambda future, _: future)
    assert train(panel_of(frames), out=tmp_path / "a.npz", **QUICK).read_bytes() != model.read_bytes()


def test_the_last_targets_end_before_the_cut_off(monthly):
    episodes = episodes_of(monthly, "1995-06", "monthly")
    assert max(episodes) == parse_month("1994-05")
    assert episodes[max(episodes)].future == pytest.approx(monthly.returns.loc["1994-06":"1995-05"].to_numpy())


@pytest.mark.parametrize("frequency", ["daily", "weekly", "monthly"])
def test_an_episode_is_split_at_its_month_end(frames, frequency):
    daily = frames["daily"]
    episodes = episodes_of(panel_of(frames), UNTIL, frequency)
    assert max(episodes) == parse_month("1992-08" if len(daily.loc["1992-09"]) > 21 else "1992-07")
    rule = {"daily": "B", "weekly": "W-FRI", "monthly": "ME"}[frequency]
    expected = ((1 + daily).resample(rule).prod() - 1).loc[:"1992-03-31"]
    episode = episodes[parse_month("1992-03")]
    assert episode.history == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert episode.future == pytest.approx(daily.loc["1992-04-01":].to_numpy()[:63], abs=1e-7)
    assert episodes[parse_month("1992-07")].future == pytest.approx(daily.loc["1992-08":"1992-09-29"], abs=1e-7)


def test_a_stock_that_is_about_to_die_is_in_the_pool_and_a_dead_one_is_not(frames):
    daily = frames["daily"].copy()
    daily.loc["1992-04-03", "S00000"], daily.loc["1992-04-06":, "S00000"] = -0.6, np.nan
    episodes = episodes_of(panel_of(frames | {"daily": daily}), UNTIL, "daily")
    assert episodes[parse_month("1992-03")].future[2, 0] == pytest.approx(-0.6)
    assert episodes[parse_month("1992-05")].future.shape == (63, 7)


def test_the_model_serves_from_its_cut_off_and_not_before(frames, model):
    panel, spec = panel_of(frames), f"mine=learned:model={model}"
    assert day_name(weights.load(model).cut_off) == "1992-09-30"
    for frequency in ("monthly", "weekly", "daily"):
        result = run(panel, spec, frequency=frequency, window="2y", start="1992-11", jobs=1)
        assert result.info["models"]["mine"] == ["mine.npz"]
    run(panel, spec, frequency="daily", window="2y", start="1992-10", jobs=1)
    with pytest.raises(EstimationError, match="trained on data up to 1992-09-30"):
        run(panel, spec, window=24, start="1992-09", jobs=1)


def test_training_learns_what_the_untrained_start_misses(tmp_path):
    """Here each asset is far riskier in one month of every quarter."""
    days = pd.bdate_range("1955-01", "1962-12")
    scale = np.where(days.month.to_numpy()[:, None] % 3 == np.arange(24) % 3, 0.03, 0.008)
    noise = scale * np.random.default_rng(0).normal(size=scale.shape)
    panel = Panel.from_frames(pd.DataFrame(noise, days).rename(columns="S{}".format))
    file = train(panel, until="1960-12", out=tmp_path / "m.npz", steps=40)
    result = run(panel, ["learned", f"learned:model={file}"], frequency="daily", start="1961-01", score=True, jobs=1)
    untrained, trained = result.summary.itertuples()
    assert trained.sd < 0.9 * untrained.sd
    assert (trained.bias, trained.bias_ew) == pytest.approx((1, 1), abs=0.15)


def test_an_interrupted_training_resumes_to_the_same_file(monthly, tmp_path, monkeypatch):
    options = {"until": "1995-06", "steps": 7}
    expected = train(monthly, out=tmp_path / "whole.npz", **options).read_bytes()
    assert train(monthly, out=tmp_path / "other.npz", seed=1, **options).read_bytes() != expected
    taken, step = [], Fit.step

    def interrupted(fit):
        taken.append(fit.done)
        if len(taken) == 6:
            raise KeyboardInterrupt
        step(fit)

    monkeypatch.setattr(Fit, "step", interrupted)
    monkeypatch.setattr(runner, "_STEPS_BETWEEN_SAVES", 2)
    with pytest.raises(KeyboardInterrupt):
        train(monthly, out=tmp_path / "resumed.npz", **options)
    assert train(monthly, out=tmp_path / "resumed.npz", **options).read_bytes() == expected
    assert taken == [0, 1, 2, 3, 4, 5, 4, 5, 6]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other.npz", "resumed.npz", "whole.npz"]


def test_fine_tuning_starts_from_weights_that_do_not_pass_the_cut_off(monthly, tmp_path):
    tuned = train(monthly, until="1994-11", out=tmp_path / "tuned.npz", fine_tune=True, steps=1)
    readout = weights.load(tuned).arrays["monthly"]["readout"]
    earlier, later = (weights.latest_shipped(parse_day(date)) for date in ("1990-01", "1995-01"))
    assert 0 < np.abs(readout - earlier.arrays["monthly"]["readout"]).max() < 0.01
    assert np.abs(readout - later.arrays["monthly"]["readout"]).max() > 0.01
    again = train(monthly, until="1995-06", out=tmp_path / "again.npz", model=tuned, steps=1)
    assert 0 < np.abs(readout - weights.load(again).arrays["monthly"]["readout"]).max() < 0.01
    with pytest.raises(SettingsError, match="1994-11-30, which is after --until"):
        train(monthly, until="1994-10", out=tmp_path / "early.npz", model=tuned)
    with pytest.raises(OutputError, match="is an input"):
        train(monthly, until="1995-06", out=tuned, model=tuned, overwrite=True)


def test_a_model_of_months_cannot_serve_days(frames, tmp_path):
    returns = np.random.default_rng(0).normal(0, 0.05, (60, 6))
    file = train(
        by_month(dict(zip("ABCDEF", returns.T, strict=True)), "1985-01"), until="1989-12", out=tmp_path / "m", steps=1
    )
    run(panel_of(frames), f"learned:model={file}", window=36, jobs=1)
    with pytest.raises(EstimationError, match="coarser than daily"):
        run(panel_of(frames), f"learned:model={file}", frequency="daily", window="3y", jobs=1)


def test_a_weekly_store_trains_and_runs(frames, tmp_path):
    panel = Panel.from_frames((1 + frames["daily"]).resample("W-FRI").prod() - 1)
    file = train(panel, out=tmp_path / "w.npz", **QUICK)
    assert set(weights.load(file).arrays) == {"weekly", "monthly"}
    assert 0 < run(panel, f"learned:model={file}", window="2y", start="1992-10", jobs=1).summary["sd"][0] < 1


@pytest.mark.parametrize(
    ("until", "message"), [("1980-01", "too little"), ("1992-06", "too little"), ("1994-02-30", "not a date")]
)
def test_an_impossible_cut_off_gets_a_message(monthly, tmp_path, until, message):
    with pytest.raises(SettingsError, match=message):
        train(monthly, until=until, out=tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def test_the_command_equals_the_function_and_keeps_an_existing_file(monthly, tmp_path):
    monthly.save(tmp_path / "store")
    command = ["train", str(tmp_path / "store"), "--until", "1995-06", "--steps", "2", "--out", str(tmp_path / "a.npz")]
    assert "Training: 100%" in CliRunner().invoke(app, command).stderr
    expected = train(monthly, until="1995-06", steps=2, out=tmp_path / "b.npz")
    assert (tmp_path / "a.npz").read_bytes() == expected.read_bytes()
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)


def test_an_episode_has_the_bars_of_its_last_days_and_no_later_ones():
    panel = synthetic_market(6, 44, seed=1, churn=0, daily=True, bars=True)
    episode = episodes_of(panel, "1993-08", "daily")[parse_month("1993-03")]
    for table, name in zip(episode.bars, ("overnight", "high", "low"), strict=True):
        assert table == pytest.approx(panel.bars[name].loc[:"1993-03-31"].to_numpy()[-756:], nan_ok=True)


def test_a_price_that_a_bid_has_pinned_is_not_trained_on(frames):
    daily = frames["daily"].copy()
    daily.loc["1992-01":, "S00002"] /= 30
    episodes = episodes_of(panel_of(frames | {"daily": daily}), UNTIL, "daily")
    assert 2 in episodes[parse_month("1991-12")].assets
    assert 2 not in episodes[parse_month("1992-04")].assets


def test_several_stores_all_count_and_none_is_read_from_the_cut_off_on(monthly, tmp_path):
    ended = synthetic_market(6, 50, seed=2, churn=0).returns

    def trained(*stores):
        return train(stores, until="1995-06", steps=6, out=tmp_path / "m.npz", overwrite=True).read_bytes()

    both = trained(ended, monthly.returns)
    assert day_name(weights.load(tmp_path / "m.npz").cut_off) == "1995-06-30"
    assert len({both, trained(ended), trained(monthly.returns), trained(ended / 2 + 0.01, monthly.returns)}) == 4
    changed = monthly.returns.copy()
    changed.loc["1995-06":] *= -1
    assert trained(ended, changed) == both


def test_the_command_takes_several_stores_and_names_one_that_cannot_serve(monthly, frames, tmp_path):
    panels = {
        "first": monthly,
        "second": synthetic_market(6, 60, seed=2, churn=0),
        "late": synthetic_market(6, 30, start="1995-01"),
        "days": panel_of(frames),
    }
    for name, panel in panels.items():
        panel.save(tmp_path / name)

    def invoked(*names):
        options = ["--until", "1995-06", "--steps", "1", "--out", str(tmp_path / "m.npz")]
        return CliRunner().invoke(app, ["train", *(str(tmp_path / name) for name in names), *options])

    assert f"too little to train on in {tmp_path / 'late'}" in str(invoked("first", "late").exception)
    assert "days has daily ones" in str(invoked("first", "days").exception)
    assert "Give each store once" in str(invoked("first", "second", "first").exception)
    assert invoked("first", "second").exit_code == 0


def test_the_level_of_a_longer_holding_period_is_learned_from_its_own_days(tmp_path):
    """Here every month starts with ten calm days."""
    days = pd.bdate_range("1955-01", "1960-12")
    is_wild = days.day > 10
    noise = np.where(is_wild, 0.02, 0.005)[:, None] * np.random.default_rng(0).normal(size=(len(days), 8))
    file = train(pd.DataFrame(noise, days).rename(columns="S{}".format), until="1960-12", out=tmp_path / "m", steps=5)
    past = noise[days < "1960-07"]
    week, month, quarter = (
        estimate(f"learned:model={file}", window_of(past, "daily", date="1961-01", holding=Span.parse(held))).matrix()
        for held in ("1w", "1m", "3m")
    )
    assert np.sqrt(week.trace() / 8) == pytest.approx(0.005, rel=0.35)
    assert np.sqrt([month.trace() / 8, quarter.trace() / 8]) == pytest.approx(noise.std(), rel=0.15)


def test_no_level_is_fitted_to_the_gap_between_the_minimum_and_equal_weights(model):
    for frequency, arrays in weights.load(model).arrays.items():
        is_fitted = arrays["levels"].any(axis=0)
        gap = gap_place(DESIGNS[frequency])
        assert not is_fitted[gap]
        assert is_fitted[[gap - 1, gap + 1]].any()


def test_scenes_are_drawn_by_their_size_and_more_often_with_bars():
    def scene(month, assets, has_bars):
        summary = summarise(torch.randn(30, assets), DESIGNS["monthly"])
        future = torch.zeros(assets, 1)
        return Scene(0, month, summary, future, holds_portfolios=False, assets=None, has_bars=has_bars)

    sampler = Sampler([scene(0, 5, False), scene(1, 5, False), scene(2, 5, True), scene(3, 10, False)], in_pairs=False)
    rng = np.random.default_rng(0)
    months = np.concatenate([sampler.draw(rng).months for _ in range(100)])
    assert np.bincount(months) / len(months) == pytest.approx([0.1, 0.1, 0.6, 0.2], abs=0.03)


def test_fine_tuning_a_file_of_an_earlier_release_keeps_its_design(monthly, tmp_path):
    released = Path(__file__).parents[1] / "formats/2/trained/model.npz"
    tuned = weights.load(train(monthly, until="1995-06", model=released, steps=1, out=tmp_path / "m.npz"))
    assert tuned.format == 1
    assert np.array_equal(tuned.arrays["daily"]["readout"], weights.load(released).arrays["daily"]["readout"])
    assert len(run(monthly, f"learned:model={tmp_path / 'm.npz'}", window=36, start="1995-07", jobs=1).returns)


def test_a_frozen_price_leaves_the_pool_and_is_not_taken_for_a_safe_one(frames):
    daily = frames["daily"].copy()
    daily.loc["1992-04-01":"1992-05-15", "S00001"] = 0.0
    episodes = episodes_of(panel_of(frames | {"daily": daily}), UNTIL, "daily")
    assert np.isnan(episodes[parse_month("1992-03")].future[4:21, 1]).all()
    assert 1 not in episodes[parse_month("1992-04")].assets
