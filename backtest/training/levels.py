"""Calibration of a trained shape: regressions of realised over forecast variance, on many universes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import GammaRegressor
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, UNIT_OF, Frequency, Span
from backtest.strategies.learned import calibration, model
from backtest.strategies.learned.designs import ModelDesign
from backtest.strategies.learned.tensors import diagonal_of
from backtest.strategies.learned.universe import universe_of
from backtest.training.sampling import Batch

_PULL = 10.0  # toward the starting weights, over the number of dates
_LEVEL_HALF_LIFE = 20  # years
_LEAD_LAG_HALF_LIFE = 6  # years; autocorrelation has fallen from decade to decade
_LEAST_RATIO = 1e-6  # a gamma regression takes no zeros
_MOST_ITERATIONS = 1000


class _Outcomes(NamedTuple):
    """N universes' features, and (N, 3) realised over forecast variances under the name of the weights to fit."""

    years_ago: Floats
    features: Tensor
    lead_lag: Tensor
    ratios: dict[str, Tensor]


def calibrated(
    parameters: model.Parameters, batches: Iterable[Batch], design: ModelDesign, *, targets: Frequency, dates: int
) -> model.Parameters:
    """The weights of `calibration`, refitted from those in `parameters`.

    The batches' futures are at the frequency `targets`, and are drawn from so many `dates`.
    """
    outcomes = _outcomes(parameters, batches, design, targets)
    # The gap's weight stays as it starts. Hedged assets have gaps far beyond those of stocks, where its slope fails.
    without_gap = outcomes.features.clone()
    without_gap[..., calibration.gap_place(design)] = 0

    def regressed(name: str, ratios: Tensor) -> Tensor:
        start = parameters[name]
        if name in PERIODS_A_YEAR:
            missed = ratios / calibration.corrections(start, outcomes.lead_lag)
            inputs = outcomes.lead_lag
            half_life = _LEAD_LAG_HALF_LIFE
        else:
            missed = ratios / calibration.corrections(start, outcomes.features)
            inputs = without_gap
            half_life = _LEVEL_HALF_LIFE
        importance = 0.5 ** (outcomes.years_ago / half_life)
        return start + _slopes(inputs, missed, importance, _PULL / dates)

    levels = regressed("levels", outcomes.ratios[targets])
    expected = calibration.corrections(levels, outcomes.features)
    return {"levels": levels} | {name: regressed(name, ratios / expected) for name, ratios in outcomes.ratios.items()}


def _slopes(features: Tensor, ratios: Tensor, importance: Floats, pull: float) -> Tensor:
    """(3, F) from (N, 3, F) features and (N, 3) realised over forecast variances.

    A gamma regression makes those ratios 1 on average, which is a bias statistic of 1.
    """
    missed = ratios.cpu().double().numpy() + _LEAST_RATIO
    inputs = features.cpu().double().numpy()
    has_outcome = np.isfinite(missed).all(axis=1)  # a long horizon may reach the cut-off
    weights = torch.zeros_like(features[0])
    if not has_outcome.any():
        return weights
    for level in range(len(weights)):
        regression = GammaRegressor(alpha=pull, fit_intercept=False, max_iter=_MOST_ITERATIONS)
        regression.fit(inputs[has_outcome, level], missed[has_outcome, level], importance[has_outcome])
        weights[level] = weights.new_tensor(regression.coef_)
    return weights


def _outcomes(
    parameters: model.Parameters, batches: Iterable[Batch], design: ModelDesign, targets: Frequency
) -> _Outcomes:
    measures = _measures(design, targets)
    in_target_periods = PERIODS_A_YEAR[design.frequency] / PERIODS_A_YEAR[targets]
    months = []
    features = []
    lead_lag = []
    ratios: dict[str, list[Tensor]] = {name: [] for name in measures}
    for batch in batches:
        universe = universe_of(batch.summary, design)
        shape = model.shape(parameters, batch.summary, universe, design)
        found = calibration.portfolios(shape, batch.summary, universe.context, design)
        months.append(batch.months)
        features.append(found.features)
        lead_lag.append(found.lead_lag)
        for name, (held, summed) in measures.items():
            sums = batch.future[..., :held].unfold(2, summed, 1).sum(-1)
            realised = calibration.level_squares(sums, found.weights, diagonal_of(shape)).mean(2) / summed
            ratios[name].append(realised / (found.variances * found.unit * in_target_periods))
    every_month = np.concatenate(months)
    return _Outcomes(
        years_ago=(every_month.max() - every_month) / PERIODS_A_YEAR["monthly"],
        features=torch.cat(features),
        lead_lag=torch.cat(lead_lag),
        ratios={name: torch.cat(parts) for name, parts in ratios.items()},
    )


def _measures(design: ModelDesign, targets: Frequency) -> dict[str, tuple[int, int]]:
    """For each set of weights that the targets can fit: the periods held, and those summed into one return."""
    per_year = PERIODS_A_YEAR[targets]
    measures = {}
    for frequency, count in PERIODS_A_YEAR.items():
        if count <= per_year:
            summed = Span(1, UNIT_OF[frequency]).whole_periods(per_year)
            measures[str(frequency)] = (MONTH.whole_periods(per_year), summed)
    for horizon in design.horizons:
        measures[calibration.held_for(horizon)] = (horizon.whole_periods(per_year), 1)
    return measures
