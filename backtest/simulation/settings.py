"""The options of a Monte Carlo study. Each is declared here, once."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Literal

from backtest.core.errors import SettingsError
from backtest.core.options import Options, option

_PAPER_GRID = {"design": (1, 2, 3), "n": (60, 120, 240), "assets": (50, 100, 200), "factors": (1, 3, 5, 7)}
_ONE_CELL = {"design": (1,), "n": (120,), "assets": (50,), "factors": (3,)}
_MOST_REPLICATIONS = 2_000_000  # over all cells; the paper has 54,000


@dataclass(frozen=True, kw_only=True)
class SimulationSettings(Options):
    """Every choice that shapes a study's numbers."""

    design: tuple[int, ...] = option((), "Of 1, 2, 3. By default 1.", metavar="LIST", low=1, high=3)
    n: tuple[int, ...] = option((), "Sample sizes. By default 120.", metavar="LIST", low=15, high=100_000)
    assets: tuple[int, ...] = option((), "Values of J. By default 50.", metavar="LIST", low=2, high=100_000)
    factors: tuple[int, ...] = option((), "Values of d. By default 3.", metavar="LIST", low=1, high=50)
    reps: int = option(500, "Replications of each cell.", low=1)
    paper: bool = option(False, "The paper's whole grid, for every list not given.")
    seed: int = option(0, "The same seed gives the same results.", low=0)
    device: Literal["cpu", "cuda"] = option("cpu", "Where the networks are trained.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, default in (_PAPER_GRID if self.paper else _ONE_CELL).items():
            object.__setattr__(self, name, tuple(sorted(set(getattr(self, name)))) or default)
        most = _MOST_REPLICATIONS // prod(len(getattr(self, name)) for name in _ONE_CELL)
        if self.reps > most:
            raise SettingsError(f"--reps must be at most {most:,} on a grid of this size.")

    @property
    def grid(self) -> list[tuple[int, int, int, int]]:
        return list(product(self.design, self.n, self.assets, self.factors))
