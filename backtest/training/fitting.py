"""Training of one frequency's model: gradient steps on its shape, and then a regression for its level."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.linear_model import GammaRegressor
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH, PERIODS_A_YEAR, UNIT_OF, Frequency, Span
from backtest.strategies.learned import calibration, model
from backtest.strategies.learned.designs import Design
from backtest.strategies.learned.forecast import starting_parameters
from backtest.strategies.learned.universe import universe_of
from backtest.training.loss import risk_and_likelihood
from backtest.training.scenes import Sampler, Scene

_PEAK_RATE, _WARM_UP_SHARE, _LARGEST_GRADIENT = 0.01, 0.1, 1.0
_ASSETS_A_STEP, _MOST_UNIVERSES = 900, 16
_SUMMED, _SUM_STRIDE = Span(2, "w"), 2
# Pulls toward the starting weights, over the number of dates: a short store moves them less.
_SHARED_PULL, _LEVEL_PULL = 0.1, 3.0
_CALIBRATION_SHARE = 0.4  # batches for each step
_LEVEL_HALF_LIFE, _LEAD_LAG_HALF_LIFE = 20, 6  # years; autocorrelation has fallen from decade to decade


class Fit:
    """A training in progress. Each step's draws depend only on the seed and its number, so it resumes exactly."""

    def __init__(
        self,
        scenes: Sequence[Scene],
        design: Design,
        start: Mapping[str, Floats] | None,
        *,
        targets: Frequency,
        steps: int,
        seed: int,
    ) -> None:
        self.design, self.targets, self.steps, self.seed, self.done = design, targets, steps, seed, 0
        self.sampler, self.dates = Sampler(scenes), len({scene.months_ago for scene in scenes})
        device = str(scenes[0].future.device)
        self.start = starting_parameters(design, start, device)
        self.shape = {name: self.start[name].clone().requires_grad_() for name in model.untrained(design)}
        self.optimiser = torch.optim.Adam(self.shape.values(), fused=True)

    def step(self) -> None:
        batch = self.sampler.draw(np.random.default_rng([self.seed, self.done]), _ASSETS_A_STEP, _MOST_UNIVERSES)
        shape = model.shape(self.shape, batch.summary, universe_of(batch.summary, self.design))
        losses, weights = risk_and_likelihood(shape, *self._judged(batch.future))
        traded = (weights[batch.pairs] - weights[batch.pairs + 1]).abs().sum()
        loss = losses.mean() + self.design.turnover_weight * traded / max(len(batch.pairs), 1)
        for name, values in self.shape.items():
            pull = self.design.readout_pull if name == "readout" else _SHARED_PULL
            loss = loss + pull / self.dates * (values - self.start[name]).square().sum()
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.shape.values(), _LARGEST_GRADIENT, error_if_nonfinite=True)
        progress = (self.done + 0.5) / self.steps
        rate = _PEAK_RATE * min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.done += 1

    def state(self) -> dict[str, Floats]:
        """All that `restore` needs, after at least one step."""
        tensors = {
            f"{name}.{part}": tensor
            for name, values in self.shape.items()
            for part, tensor in {"values": values, **self.optimiser.state[values]}.items()
        }
        return _arrays(tensors)

    def restore(self, state: Mapping[str, Floats]) -> None:
        for name, values in self.shape.items():
            parts = {
                key.partition(".")[2]: torch.tensor(array, device=values.device)
                for key, array in state.items()
                if key.startswith(f"{name}.")
            }
            values.data.copy_(parts.pop("values"))
            self.optimiser.state[values] = parts
            self.done = int(parts["step"])

    def finish(self) -> dict[str, Floats]:
        """The trained weights, with their level calibrated."""
        with torch.no_grad():
            return _arrays(self.start | self.shape | self._calibration())

    def _periods(self, span: Span) -> int:
        return span.whole_periods(PERIODS_A_YEAR[self.targets])

    def _judged(self, future: Tensor) -> tuple[Tensor, int]:
        """The returns that the loss sees, and how many of them make its longer sums."""
        length = self._periods(self.design.judged_on)
        if length == 1:
            return future, self._periods(_SUMMED)
        return future.unfold(2, length, _SUM_STRIDE).sum(-1), 1

    def _calibration(self) -> model.Parameters:
        years_ago, found, ratios = self._realised_over_forecast()
        levels = self._regressed("levels", found.features, ratios[self.targets], years_ago / _LEVEL_HALF_LIFE)
        expected, ages = calibration.corrections(levels, found.features), years_ago / _LEAD_LAG_HALF_LIFE
        periods: model.Parameters = {
            one: self._regressed(one, found.lead_lag, ratio / expected, ages) for one, ratio in ratios.items()
        }
        return {"levels": levels, **periods}

    def _regressed(self, name: str, features: Tensor, ratios: Tensor, half_lives_ago: Floats) -> Tensor:
        """A gamma regression makes realised over forecast variance 1 on average, which is a bias statistic of 1."""
        weights = self.start[name].clone()
        missed = (ratios / calibration.corrections(weights, features)).cpu().double() + 1e-6
        for level in range(len(weights)):
            regression = GammaRegressor(alpha=_LEVEL_PULL / self.dates, fit_intercept=False, max_iter=1000)
            regression.fit(features[:, level].cpu().double(), missed[:, level], 0.5**half_lives_ago)
            weights[level] += weights.new_tensor(regression.coef_)
        return weights

    def _realised_over_forecast(self) -> tuple[Floats, calibration.Portfolios, dict[Frequency, Tensor]]:
        """For many universes: their age, their forecasts, and the ratios over each period that the targets serve."""
        per_year = PERIODS_A_YEAR[self.targets]
        lengths = {
            one: self._periods(Span(1, UNIT_OF[one])) for one, count in PERIODS_A_YEAR.items() if count <= per_year
        }
        in_target_periods = PERIODS_A_YEAR[self.design.frequency] / per_year
        years_ago, forecasts, ratios = [], [], []
        for draw in range(self.steps, self.steps + 1 + round(_CALIBRATION_SHARE * self.steps)):
            batch = self.sampler.draw(np.random.default_rng([self.seed, draw]), _ASSETS_A_STEP, _MOST_UNIVERSES)
            universe = universe_of(batch.summary, self.design)
            shape = model.shape(self.shape, batch.summary, universe)
            found = calibration.portfolios(shape, batch.summary, universe.context, self.design)
            month, variances = batch.future[..., : self._periods(MONTH)], shape.diagonal(dim1=1, dim2=2)
            realised = [
                calibration.level_squares(month.unfold(2, length, 1).sum(-1), found.weights, variances).mean(2) / length
                for length in lengths.values()
            ]
            years_ago.append(batch.months_ago / PERIODS_A_YEAR["monthly"])
            forecasts.append(found._replace(weights=found.weights[:, :0]))
            ratios.append(torch.stack(realised) / (found.variances * in_target_periods))
        joined = calibration.Portfolios(*map(torch.cat, zip(*forecasts, strict=True)))
        return np.concatenate(years_ago), joined, dict(zip(lengths, torch.cat(ratios, dim=1), strict=True))


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, Floats]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
