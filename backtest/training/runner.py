"""`train`: from a store to a file of weights."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.digests import digest
from backtest.core.errors import SettingsError
from backtest.core.options import takes
from backtest.core.output.folders import output_file, refuse_existing
from backtest.core.time.months import day_name, parse_day
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency
from backtest.data.panel import PanelSource, as_panel
from backtest.execution.checkpoint import Checkpoint, open_checkpoint
from backtest.execution.progress import progress_bar
from backtest.execution.tasks import one_thread
from backtest.strategies.learned import weights
from backtest.strategies.learned.designs import DESIGNS
from backtest.strategies.networks.network import check_device
from backtest.strategies.numerics.kernels.threads import one_torch_thread
from backtest.training.episodes import TrainingData, too_little
from backtest.training.fitting import Fit
from backtest.training.options import TrainingOptions
from backtest.training.scenes import Scene, scenes_of

_STEPS_BETWEEN_SAVES = 50
_STEPS_A_DATE, _CALIBRATION_SHARE = 3, 0.2  # rough costs, for the progress bar


@takes(TrainingOptions)
def train(
    data: PanelSource, *, until: str, out: str | Path, overwrite: bool = False, progress: bool = False, **options: Any
) -> Path:
    """Train `learned` on a store's returns, and save weights for `learned:model=FILE`. Returns the file's path.

    There is a model for the store's finest frequency and for each coarser one. Repeat an interrupted call to resume.

    Args:
        until: the cut-off, such as '2009-12' or '2009-12-15'. Inputs and targets both end before it.
        out: the file to write, usually ending in .npz.
    """
    chosen, out = TrainingOptions.among(options), Path(out)
    check_device(chosen.device)
    panel = as_panel(data)
    inputs = [path for path in (panel.folder, chosen.model) if path]
    refuse_existing(out, overwrite, inputs)
    training = TrainingData.of(panel, parse_day(until), chosen.seed)
    start = _starting_weights(chosen, parse_day(until))
    frequencies = [one for one in DESIGNS if PERIODS_A_YEAR[one] <= PERIODS_A_YEAR[panel.finest]]
    work = out.with_name(f".{out.name}.work")
    work.mkdir(parents=True, exist_ok=True)
    arrays = dict(start.arrays) if start else {}
    total = len(frequencies) * _work_of(training, chosen)
    with (
        open_checkpoint(work) as checkpoint,
        progress_bar("Training", total, progress) as advance,
        one_torch_thread(),
        one_thread(),
    ):
        for frequency in frequencies:
            arrays[frequency] = _train_one(training, frequency, arrays.get(frequency), chosen, checkpoint, advance)
    with output_file(out, overwrite, inputs) as partial:
        weights.Weights(out.name, max(training.cut_off, start.cut_off if start else training.cut_off), arrays).save(
            partial
        )
    shutil.rmtree(work)
    return out


def _starting_weights(chosen: TrainingOptions, until: int) -> weights.Weights | None:
    if chosen.model:
        given = weights.load(chosen.model)
        if given.cut_off > until:
            raise SettingsError(
                f"{chosen.model} was trained on data up to {day_name(given.cut_off)}, which is after --until. "
                "Start from an earlier model, or use a later --until."
            )
        return given
    if not chosen.fine_tune:
        return None
    shipped = weights.latest_shipped(until)
    if shipped is None:
        raise SettingsError(f"No shipped weights are as early as {day_name(until)}. Drop --fine-tune.")
    return shipped


def _work_of(training: TrainingData, chosen: TrainingOptions) -> float:
    return _STEPS_A_DATE * len(training.pools) + (1 + _CALIBRATION_SHARE) * chosen.steps


def _train_one(
    training: TrainingData,
    frequency: Frequency,
    start: Mapping[str, Floats] | None,
    chosen: TrainingOptions,
    checkpoint: Checkpoint,
    advance: Callable[[float], None],
) -> dict[str, Floats]:
    origin = digest(*(values.tobytes() for values in start.values())) if start else None
    key = (training.panel.data_hash, training.cut_off, frequency, replace(chosen, model=None), origin)
    if finished := checkpoint.get((key, "finished")):
        advance(_work_of(training, chosen))
        return finished

    design = DESIGNS[frequency]
    scenes: list[Scene] = []
    for month, episode in training.episodes(frequency):
        rng = np.random.default_rng([chosen.seed, month - training.panel.first_month])
        scenes += scenes_of(episode, design, rng, chosen.device)
        advance(_STEPS_A_DATE)
    if not scenes:
        raise too_little(training.cut_off)

    fit = Fit(scenes, design, start, targets=training.panel.finest, steps=chosen.steps, seed=chosen.seed)
    if saved := checkpoint.get((key, "state")):
        fit.restore(saved)
        advance(fit.done)
    while fit.done < chosen.steps:
        fit.step()
        advance(1)
        if fit.done % _STEPS_BETWEEN_SAVES == 0:
            checkpoint.put({(key, "state"): fit.state()})
    arrays = fit.finish()
    checkpoint.put({(key, "finished"): arrays})
    advance(_CALIBRATION_SHARE * chosen.steps)
    return arrays
