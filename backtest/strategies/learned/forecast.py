"""One pass from a history of returns to a covariance."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.covariance import inverse
from backtest.strategies.learned import calibration, model
from backtest.strategies.learned.designs import ModelDesign
from backtest.strategies.learned.summary import batched, summary_on
from backtest.strategies.learned.tensors import exclusive_use_of, symmetric, warm_up
from backtest.strategies.learned.universe import universe_of
from backtest.strategies.numerics.completion import completed, mostly_listed
from backtest.strategies.numerics.kernels.threads import one_torch_thread
from backtest.strategies.numerics.shrinkage import LEAST_PERIODS, analytical, shrink_around_market


def starting_parameters(design: ModelDesign, arrays: Mapping[str, Floats] | None, device: str) -> model.Parameters:
    """Copies of trained `arrays`, or without them the untrained start."""
    start: Mapping[str, Any] = {**model.untrained(design), **calibration.uncalibrated(design)}
    if arrays is not None:
        shapes = {name: values.shape for name, values in arrays.items()}
        if shapes != {name: tuple(values.shape) for name, values in start.items()}:
            raise SettingsError("These weights do not fit this release's model. Make new ones with `backtest train`.")
        start = arrays
    return {
        name: torch.asarray(values, dtype=torch.float32, device=device, copy=True) for name, values in start.items()
    }


def forecast(
    history: Floats,
    design: ModelDesign,
    arrays: Mapping[str, Floats] | None,
    *,
    bars: Floats | None,
    period: Frequency,
    holding: Span,
    device: str,
) -> Floats:
    """The (J, J) covariance of a return over `period`, divided by the number of rows of `history` that it spans.

    `history` is (T, J) returns at the design's frequency, in decimals and oldest first, with NaN where unknown.
    `arrays` are trained weights, or None for the untrained start. `bars` are those of `summarise`.
    """
    warm_up(device)
    with one_torch_thread(), torch.inference_mode():
        with exclusive_use_of(device):
            parameters = starting_parameters(design, arrays, device)
            summary = batched([summary_on(device, history, design, holding, bars)])
            universe = universe_of(summary, design)
            shape = symmetric(model.shape(parameters, summary, universe, design).double())
            found = calibration.portfolios(shape, summary, universe.context, design)
        variances = found.variances
        if design.anchor_share:
            shape = _anchored(shape, history, design.anchor_share)
            _, variances = calibration.minimum(shape)
        wanted = calibration.forecast_variances(parameters, found, design, period=period, holding=holding)
        return symmetric(calibration.with_variances(shape, variances, wanted))[0].cpu().numpy()


def _anchored(shape: Tensor, history: Floats, share: float) -> Tensor:
    """Averaging precision matrices, each divided by 1'P1, averages their minimum-variance weights."""
    known = mostly_listed(history)
    if len(known) < LEAST_PERIODS:
        return shape
    returns = completed(known)
    anchor = shrink_around_market(returns - returns.mean(axis=0), analytical).matrix()
    own = inverse(shape[0].cpu().numpy())
    other = inverse(anchor)
    return shape.new_tensor(inverse((1 - share) * own / own.sum() + share * other / other.sum()))[None]
