"""The shape of a network, and how it is trained."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Annotated, Any

from backtest.strategies.parameters import Between, NonNegative


@dataclass(frozen=True)
class Architecture:
    """Each L1 strength is trained, and the best on validation is kept."""

    depth: Annotated[int, Between(1, 16)] = 2
    width: Annotated[int, Between(1, 1024)] = 16
    lr: Annotated[float, Between(1e-6, 1)] = 0.01
    epochs: Annotated[int, Between(1, 100_000)] = 150
    patience: Annotated[int, Between(1)] = 15
    validation: Annotated[float, Between(0.05, 0.5)] = 0.2
    dropout: Annotated[float, Between(0, 0.9)] = 0.0
    l1: tuple[NonNegative, ...] = (0.0,)

    def training_periods(self, periods: int) -> int:
        return round(periods * (1 - self.validation))

    def layer_shapes(self, factors: int) -> list[tuple[int, int]]:
        """(outputs, inputs + 1) for each layer: the bias is the last column."""
        return [(fan_out, fan_in + 1) for fan_in, fan_out in pairwise([factors, *[self.width] * self.depth, 1])]


def split_layers(weights: Any, shapes: list[tuple[int, int]]) -> tuple[Any, ...]:
    """Views of each layer in an array or tensor that has a row of weights for each network."""
    edges = pairwise(accumulate((rows * columns for rows, columns in shapes), initial=0))
    return tuple(weights[:, start:end].reshape(-1, *shape) for (start, end), shape in zip(edges, shapes, strict=True))
