"""`learned` in a window: which weights its date may use, and which history the model reads."""

from pathlib import Path

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.months import day_name, parse_day
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span
from backtest.strategies.covariance import Covariance, Dense
from backtest.strategies.learned import weights
from backtest.strategies.learned.designs import BAR_HISTORY, DESIGNS, HISTORY, ModelDesign
from backtest.strategies.numerics.completion import completed, is_well_known
from backtest.strategies.registry import estimator
from backtest.strategies.screens.takeovers import per_year_at, unpinned
from backtest.strategies.window import Window

UNTRAINED = "untrained"
_LEAST_SHARE_OF_REFERENCE = 0.5  # of its half-life: the history that the newest asset is given
_LATELY = Span(1, "y")
_LEAST_COVERAGE = 0.5  # finer returns must cover this much of what an asset has lately at the window's frequency


@estimator("learned", citation="This project: docs/learned.md", uses=("bars", "device"), history=str(HISTORY))
def learned(window: Window, *, model: Path | None = None) -> Covariance:
    """Our own: a small model trained on realised portfolio risk, with weights from before each formation date.

    It reads ten years of the finest returns that the store has, whatever the window, and daily bars where there
    are any. `model` is a file from `backtest train`, in place of the shipped weights.
    """
    from backtest.strategies.learned.forecast import forecast

    trained = _weights_for(window.date, model)
    frequency, history = _finest_history(window, trained)
    design = (trained.designs if trained else DESIGNS)[frequency]
    returns = unpinned(window, history, frequency)
    bars = _bars(window, history, returns) if design.reads_bars else None
    is_kept = is_well_known(returns)
    if not is_kept.all():  # the others are holidays for nearly all
        returns = returns[is_kept]
        bars = None if bars is None else bars[:, is_kept[-bars.shape[1] :]]
    matrix = forecast(
        _with_least_history(returns, design),
        design,
        trained.arrays[frequency] if trained else None,
        bars=bars,
        period=window.frequency,
        holding=window.holding,
        device=window.device,
    )
    matrix *= per_year_at(window, frequency) / window.per_year
    return Dense(matrix, model=trained.name if trained else UNTRAINED)


def _weights_for(date: str, model: Path | None) -> weights.Weights | None:
    """Without a date, any trained weights might have seen the future."""
    if model is None:
        return weights.latest_shipped(parse_day(date)) if date else None
    trained = weights.load(model)
    cut_off = day_name(trained.cut_off)
    if not date:
        raise EstimationError(
            f"{model} may be used only from {cut_off}, and these returns have no dates. Give them some"
        )
    if parse_day(date) < trained.cut_off:
        raise EstimationError(
            f"{model} was trained on data up to {cut_off}, so it has seen what followed {date}. "
            "Start after its cut-off, or train with an earlier --until"
        )
    return trained


def _finest_history(window: Window, trained: weights.Weights | None) -> tuple[Frequency, Floats]:
    """The finest returns that cover every asset, and for which there is a model."""
    own = window.history(window.frequency, HISTORY)
    own = window.returns if own is None else own
    for frequency in sorted(DESIGNS, key=PERIODS_A_YEAR.__getitem__, reverse=True):
        if trained and frequency not in trained.arrays:
            continue
        if frequency == window.frequency:
            return frequency, own
        finer = window.history(frequency, HISTORY) if PERIODS_A_YEAR[frequency] > window.per_year else None
        if finer is not None:
            covered = _years_known(finer, per_year_at(window, frequency))
            if np.all(covered >= _LEAST_COVERAGE * _years_known(own, window.per_year)):
                return frequency, finer
    assert trained is not None
    raise EstimationError(
        f"{trained.name} was trained on returns coarser than {window.frequency} ones. "
        f"Train it on a store of {window.frequency} returns, or use a coarser --frequency"
    )


def _bars(window: Window, history: Floats, returns: Floats) -> Floats | None:
    """(3, days, J) for the last days of `history`. A day whose return was replaced in `returns` has no bar."""
    found = window.bars(BAR_HISTORY)
    if found is None:
        return None
    bars = np.array([found.overnight, found.high, found.low], np.float32)
    if returns is not history:
        days = bars.shape[1]
        bars[:, returns[-days:] != history[-days:]] = np.nan
    return bars


def _with_least_history(history: Floats, design: ModelDesign) -> Floats:
    """With a few periods completed for the newest assets. Training saw none so young."""
    least = round(_LEAST_SHARE_OF_REFERENCE * design.reference)
    is_new = np.isfinite(history).sum(axis=0) < min(least, len(history))
    if not is_new.any():
        return history
    history = history.copy()
    history[-least:, is_new] = completed(history[-design.periods(_LATELY) :])[-least:, is_new]
    return history


def _years_known(returns: Floats, per_year: float) -> Floats:
    """How much of the last year each asset has returns for."""
    return np.isfinite(returns[-_LATELY.whole_periods(per_year) :]).sum(axis=0) / per_year
