"""One pass from a history of returns to a covariance."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.covariance import inverse
from backtest.strategies.learned import calibration, model
from backtest.strategies.learned.designs import Design
from backtest.strategies.learned.summary import batched, summarise
from backtest.strategies.learned.tensors import symmetric
from backtest.strategies.learned.universe import universe_of
from backtest.strategies.numerics.completion import completed, mostly_listed
from backtest.strategies.numerics.kernels.threads import one_torch_thread
from backtest.strategies.numerics.shrinkage import LEAST_PERIODS, analytical, shrink_around_market


def starting_parameters(design: Design, arrays: Mapping[str, Floats] | None, device: str) -> model.Parameters:
    """Copies of trained `arrays`, or without them the untrained start."""
    start: Mapping[str, Any] = {**model.untrained(design), **calibration.uncalibrated()}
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
    design: Design,
    arrays: Mapping[str, Floats] | None,
    *,
    period: Frequency,
    holding: Span,
    device: str,
) -> Floats:
    """The (J, J) covariance of a return over `period`, divided by the number of rows of `history` that it spans.

    `history` is (T, J) returns at the design's frequency, in decimals and oldest first, with NaN where unknown.
    `arrays` are trained weights, or None for the untrained start.
    """
    with one_torch_thread(), torch.inference_mode():
        parameters = starting_parameters(design, arrays, device)
        returns = torch.from_numpy(np.array(history, np.float32, order="C")).to(device)
        summary = batched([summarise(returns, design, holding)])
        universe = universe_of(summary, design)
        shape = symmetric(model.shape(parameters, summary, universe).double())
        found = calibration.portfolios(shape, summary, universe.context, design)
        if design.anchor_share:
            shape = _anchored(shape, history, design.anchor_share)
        wanted = calibration.forecast_variances(parameters, found, period)
        return symmetric(calibration.with_variances(shape, wanted))[0].cpu().numpy()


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
