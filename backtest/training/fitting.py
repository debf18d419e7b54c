"""Training of one frequency's model: gradient steps on its shape, and then regressions for its level."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from backtest.core.arrays import Floats
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency, Span
from backtest.strategies.learned import model
from backtest.strategies.learned.designs import ModelDesign
from backtest.strategies.learned.forecast import starting_parameters
from backtest.strategies.learned.universe import universe_of
from backtest.training.episodes import target_periods
from backtest.training.levels import calibrated
from backtest.training.loss import risk_and_likelihood, without_jumps
from backtest.training.sampling import Batch, Sampler
from backtest.training.scenes import Scene

_PEAK_RATE = 0.005  # Adam's. It rises to this in a straight line, and then falls to nothing
_WARM_UP_SHARE = 0.1  # of the steps
_BATCHES_A_STEP = 4  # each has one size of universe, and alone gives a gradient that is mostly noise
_LARGEST_GRADIENT = 1.0  # so that one crash does not undo what was learned
_SUMMED = Span(2, "w")  # the longer returns that a model judged on single periods must also suit
_SUM_STRIDE = 2  # periods; neighbouring sums say much the same
_SHARED_PULL = 0.1  # on the few weights that all assets share, as the design's `readout_pull` is on the rest


class Fit:
    """A training in progress. Each step's draws depend only on the seed and its number, so it resumes exactly.

    The scenes' futures are at the frequency `targets`. `start` is trained weights, or None for the untrained start.
    """

    def __init__(
        self,
        scenes: Sequence[Scene],
        design: ModelDesign,
        start: Mapping[str, Floats] | None,
        *,
        targets: Frequency,
        steps: int,
        seed: int,
    ) -> None:
        self.design = design
        self.targets = targets
        self.steps = steps
        self.seed = seed
        self.done = 0
        self.sampler = Sampler(scenes, in_pairs=design.turnover_weight > 0)
        self.dates = len({(scene.store, scene.month) for scene in scenes})
        self.start = starting_parameters(design, start, str(scenes[0].future.device))
        self.trained = {name: self.start[name].clone().requires_grad_() for name in model.untrained(design)}
        self.optimiser = torch.optim.Adam(self.trained.values(), fused=True)

    def step(self) -> None:
        """One gradient step, on new batches."""
        first = self.done * _BATCHES_A_STEP
        losses = [self._loss(self._batch(number)) for number in range(first, first + _BATCHES_A_STEP)]
        loss = torch.stack(losses).mean() + self._pull()
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.trained.values(), _LARGEST_GRADIENT, error_if_nonfinite=True)
        progress = (self.done + 0.5) / self.steps
        rate = _PEAK_RATE * min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))
        self.optimiser.param_groups[0]["lr"] = rate
        self.optimiser.step()
        self.done += 1

    def state(self) -> dict[str, Floats]:
        """All that `restore` needs, after at least one step."""
        tensors = {
            f"{name}.{part}": tensor
            for name, values in self.trained.items()
            for part, tensor in {"values": values, **self.optimiser.state[values]}.items()
        }
        return _arrays(tensors)

    def restore(self, state: Mapping[str, Floats]) -> None:
        """Go on from where `state` was taken."""
        for name, values in self.trained.items():
            parts = {
                key.partition(".")[2]: torch.tensor(array, device=values.device)
                for key, array in state.items()
                if key.startswith(f"{name}.")
            }
            values.data.copy_(parts.pop("values"))
            self.optimiser.state[values] = parts
            self.done = int(parts["step"])

    def finish(self) -> dict[str, Floats]:
        """The trained weights, with their level calibrated on batches that no step has seen."""
        first = self.steps * _BATCHES_A_STEP
        batches = map(self._batch, range(first, first + self.steps))
        parameters = self.start | self.trained
        with torch.no_grad():
            levels = calibrated(parameters, batches, self.design, targets=self.targets, dates=self.dates)
        return _arrays(parameters | levels)

    def _batch(self, number: int) -> Batch:
        return self.sampler.draw(np.random.default_rng([self.seed, number]))

    def _loss(self, batch: Batch) -> Tensor:
        shape = model.shape(self.trained, batch.summary, universe_of(batch.summary, self.design), self.design)
        future, summed = self._judged(batch.future)
        losses, weights = risk_and_likelihood(shape, without_jumps(future, shape), summed)
        if not len(batch.pairs):
            return losses.mean()
        traded = (weights[batch.pairs] - weights[batch.pairs + 1]).abs().sum(1)
        return losses.mean() + self.design.turnover_weight * traded.mean()

    def _pull(self) -> Tensor:
        """Toward the starting weights, over the number of dates, so that a short store moves them less."""
        pulls = []
        for name, values in self.trained.items():
            strength = self.design.readout_pull if name.endswith("readout") else _SHARED_PULL
            pulls.append(strength * (values - self.start[name]).square().sum())
        return torch.stack(pulls).sum() / self.dates

    def _judged(self, future: Tensor) -> tuple[Tensor, int]:
        """The returns that the loss sees, and how many of them make its longer sums."""
        per_year = PERIODS_A_YEAR[self.targets]
        future = future[..., : target_periods(self.targets)]
        length = self.design.judged_on.whole_periods(per_year)
        if length == 1:
            return future, _SUMMED.whole_periods(per_year)
        return future.unfold(2, length, _SUM_STRIDE).sum(-1), 1


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, Floats]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
