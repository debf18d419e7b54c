"""`train`: from stores to a file of weights."""

import shutil
from collections.abc import Callable, Mapping, Sequence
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
from backtest.core.time.spans import PERIODS_A_YEAR
from backtest.data.panel import Panel, PanelSource, as_panel
from backtest.execution.checkpoint import Checkpoint, open_checkpoint
from backtest.execution.progress import progress_bar
from backtest.execution.tasks import one_thread
from backtest.strategies.learned import weights
from backtest.strategies.learned.designs import DESIGNS_BY_FORMAT, FORMAT, ModelDesign
from backtest.strategies.networks.network import check_device
from backtest.strategies.numerics.kernels.threads import one_torch_thread
from backtest.training.episodes import TooLittleError, TrainingData, future_periods
from backtest.training.fitting import Fit
from backtest.training.options import TrainingOptions
from backtest.training.scenes import Scene, scenes_of

_STEPS_BETWEEN_SAVES = 50
# Rough costs, for the progress bar.
_STEPS_A_DATE = 1
_CALIBRATION_SHARE = 0.15  # of the steps

Advance = Callable[[float], None]


@takes(TrainingOptions)
def train(
    data: PanelSource | Sequence[PanelSource],
    *,
    until: str,
    out: str | Path,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Path:
    """Train `learned` on one store or several, and save weights for `learned:model=FILE`. Returns the file's path.

    There is a model for the stores' finest frequency and for each coarser one. Repeat an interrupted call to resume.

    Args:
        data: a store, a panel or a table of returns, or a list of them. A universe never spans two.
        until: the cut-off, such as '2009-12' or '2009-12-15'. Inputs and targets both end before it.
        out: the file to write, usually ending in .npz.
    """
    chosen = TrainingOptions.among(options)
    out = Path(out)
    check_device(chosen.device)
    panels = _panels(data)
    inputs = [path for path in (*(panel.folder for panel in panels), chosen.model) if path]
    refuse_existing(out, overwrite, inputs)
    stores = [TrainingData.of(panel, parse_day(until), chosen.seed) for panel in panels]
    start = _starting_weights(chosen, parse_day(until))
    file_format = start.format if start else FORMAT  # fine-tuning keeps a file's designs
    per_year = PERIODS_A_YEAR[panels[0].finest]
    designs = [one for one in DESIGNS_BY_FORMAT[file_format].values() if PERIODS_A_YEAR[one.frequency] <= per_year]

    work = out.with_name(f".{out.name}.work")
    work.mkdir(parents=True, exist_ok=True)
    arrays = dict(start.arrays) if start else {}
    with (
        open_checkpoint(work) as checkpoint,
        progress_bar("Training", len(designs) * _work_of(stores, chosen), progress) as advance,
        one_torch_thread(),
        one_thread(),
    ):
        for design in designs:
            before = arrays.get(design.frequency)
            arrays[design.frequency] = train_one(stores, design, before, chosen, checkpoint, advance)

    cut_off = max(source.cut_off for source in (*stores, start) if source)
    with output_file(out, overwrite, inputs) as partial:
        weights.Weights(out.name, cut_off, arrays, file_format).save(partial)
    shutil.rmtree(work)
    return out


def _panels(data: PanelSource | Sequence[PanelSource]) -> list[Panel]:
    sources = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    panels = [as_panel(source) for source in sources]
    if not panels:
        raise SettingsError("There is no store to train on. Give at least one.")
    names = [str(panel.folder or f"store {place}") for place, panel in enumerate(panels, 1)]
    first_with: dict[str, str] = {}
    for name, panel in zip(names, panels, strict=True):
        if panel.data_hash in first_with:
            raise SettingsError(f"{name} holds the same data as {first_with[panel.data_hash]}. Give each store once.")
        first_with[panel.data_hash] = name
        if panel.finest != panels[0].finest:
            raise SettingsError(
                f"{names[0]} has {panels[0].finest} returns and {name} has {panel.finest} ones, so their risks are "
                "measured differently. Train on the finer stores, and then on the coarser ones with --model FILE."
            )
    return panels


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


def _work_of(stores: Sequence[TrainingData], chosen: TrainingOptions) -> float:
    dates = sum(len(store.pools) for store in stores)
    return _STEPS_A_DATE * dates + (1 + _CALIBRATION_SHARE) * chosen.steps


def train_one(
    stores: Sequence[TrainingData],
    design: ModelDesign,
    start: Mapping[str, Floats] | None,
    chosen: TrainingOptions,
    checkpoint: Checkpoint,
    advance: Advance,
) -> dict[str, Floats]:
    """One design's weights, from the `start` given or else the untrained one."""
    origin = digest(*(values.tobytes() for values in start.values())) if start else None
    sources = tuple((store.panel.data_hash, store.cut_off) for store in stores)
    key = (sources, design, replace(chosen, model=None), origin)
    finished = checkpoint.get((key, "finished"))
    if finished:
        advance(_work_of(stores, chosen))
        return finished

    scenes = [scene for place, store in enumerate(stores) for scene in _scenes(store, place, design, chosen, advance)]
    fit = Fit(scenes, design, start, targets=stores[0].panel.finest, steps=chosen.steps, seed=chosen.seed)
    saved = checkpoint.get((key, "state"))
    if saved:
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


def _scenes(
    store: TrainingData, place: int, design: ModelDesign, chosen: TrainingOptions, advance: Advance
) -> list[Scene]:
    ahead = future_periods(store.panel.finest, design)
    scenes: list[Scene] = []
    for episode in store.episodes(design):
        rng = np.random.default_rng([chosen.seed, place, episode.month - store.panel.first_month])
        scenes += scenes_of(episode, design, rng, store=place, ahead=ahead, device=chosen.device)
        advance(_STEPS_A_DATE)
    if not scenes:
        raise TooLittleError(store.panel, store.cut_off)
    return scenes
