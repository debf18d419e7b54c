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
    """The (J, J) covariance of a return over `period`, for each row of `history` that it spans."""
    with one_torch_thread(), torch.inference_mode():
        parameters = starting_parameters(design, arrays, device)
        returns = torch.from_numpy(np.array(history, np.float32, order="C")).to(device)
        summary = batched([summarise(returns, design, holding)])
        views = model.split(summary, design)
        shape = model.shape(parameters, summary, views)[0].double()
        shape = ((shape + shape.T) / 2)[None]
        found = calibration.portfolios(shape, summary, views.context, design)
        if design.anchor_share and len(known := mostly_listed(history)) >= LEAST_PERIODS:
            shape = _anchored(shape, completed(known), design.anchor_share)
        matrix = calibration.with_variances(shape, calibration.forecast_variances(parameters, found, period))[0]
        return ((matrix + matrix.T) / 2).cpu().numpy()


def _anchored(shape: Tensor, returns: Floats, share: float) -> Tensor:
    """Averaging precision matrices, each divided by 1'P1, averages their minimum-variance weights."""
    anchor = shrink_around_market(returns - returns.mean(axis=0), analytical).matrix()
    own, other = inverse(shape[0].cpu().numpy()), inverse(anchor)
    return shape.new_tensor(inverse((1 - share) * own / own.sum() + share * other / other.sum()))[None]
