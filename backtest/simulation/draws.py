"""One replication of a design, and the cell of the grid that it belongs to."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.time.spans import MONTH, Frequency, Span

PROPERTIES = ("signal", "noise", "eigmin_f", "eigmax_f", "eigmin_u", "eigmax_u", "zero_matrix_error")


class Cell(NamedTuple):
    """`design` is the paper's number or a name. `factors` is 0 for a design that takes no number of them."""

    design: int | str
    n: int
    assets: int
    factors: int

    def __str__(self) -> str:
        where = f"design {self.design}, n = {self.n}, J = {self.assets}"
        return f"{where}, d = {self.factors}" if self.factors else where


@dataclass(kw_only=True)
class Draw:
    """A sample, and the truth that estimators are to find from it.

    Attributes:
        returns: (n, J), oldest first.
        covariance: (J, J), of one period, on average over the time `holding` that follows the sample.
        seed: for the estimators.
        factors: (n, d) observed factors, named `factor_names`.
        truth: (n, J), the part of the returns that the factors explain.
    """

    returns: Floats
    covariance: Floats
    seed: int
    factors: Floats | None = None
    factor_names: tuple[str, ...] = ()
    truth: Floats | None = None
    frequency: Frequency = "monthly"
    holding: Span = MONTH

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(self.covariance)

    def properties(self) -> dict[str, float]:
        """By the names of PROPERTIES. Any design has the last, which is the precision error of a matrix of zeros."""
        return dict.fromkeys(PROPERTIES, np.nan) | {"zero_matrix_error": 1 / np.linalg.eigvalsh(self.covariance)[0]}


def numbered_factors(count: int) -> tuple[str, ...]:
    return tuple(f"X{number}" for number in range(1, count + 1))


def estimators_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
