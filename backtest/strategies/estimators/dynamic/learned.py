from pathlib import Path

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import EstimationError
from backtest.core.time.months import day_name, parse_day
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span
from backtest.strategies.covariance import Covariance, Dense
from backtest.strategies.learned import weights
from backtest.strategies.learned.designs import DESIGNS, HISTORY, Design
from backtest.strategies.numerics.completion import completed, well_known
from backtest.strategies.registry import estimator
from backtest.strategies.screens.takeovers import per_year_at, unpinned
from backtest.strategies.window import Window

UNTRAINED = "untrained"
_LEAST_SHARE_OF_REFERENCE = 0.5
_LATELY, _LEAST_COVERAGE = Span(1, "y"), 0.5


@estimator("learned", citation="This project: docs/learned.md", uses=("daily", "device"), history=str(HISTORY))
def learned(window: Window, *, model: Path | None = None) -> Covariance:
    """Our own: a small model trained on realised portfolio risk, with weights from before each formation date.

    It reads ten years of the finest returns that the store has, whatever the window. `model` is a file from
    `backtest train`, in place of the shipped weights.
    """
    from backtest.strategies.learned.forecast import forecast

    trained = _weights_for(window.date, model)
    frequency, history = _finest_history(window, trained)
    matrix = forecast(
        _with_least_history(unpinned(window, history, frequency), DESIGNS[frequency]),
        DESIGNS[frequency],
        trained.arrays[frequency] if trained else None,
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
        if PERIODS_A_YEAR[frequency] > window.per_year and (finer := window.history(frequency, HISTORY)) is not None:
            covered = _years_known(finer, per_year_at(window, frequency))
            if np.all(covered >= _LEAST_COVERAGE * _years_known(own, window.per_year)):
                return frequency, finer
    assert trained is not None
    raise EstimationError(
        f"{trained.name} was trained on returns coarser than {window.frequency} ones. "
        f"Train it on a store of {window.frequency} returns, or use a coarser --frequency"
    )


def _with_least_history(history: Floats, design: Design) -> Floats:
    """Without others' holidays, and with a few periods completed for the newest assets. Training saw none so young."""
    history, least = well_known(history), round(_LEAST_SHARE_OF_REFERENCE * design.reference)
    is_new = np.isfinite(history).sum(axis=0) < min(least, len(history))
    if not is_new.any():
        return history
    history = history.copy()
    history[-least:, is_new] = completed(history[-design.periods(_LATELY) :])[-least:, is_new]
    return history


def _years_known(returns: Floats, per_year: float) -> Floats:
    """How much of the last year each asset has returns for."""
    return np.isfinite(returns[-_LATELY.whole_periods(per_year) :]).sum(axis=0) / per_year
