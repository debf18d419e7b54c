"""The options of a Monte Carlo study. Each is declared here, once."""

from dataclasses import dataclass
from math import prod
from typing import Literal

from backtest.core.errors import SettingsError
from backtest.core.options import Options, option

PAPER_DESIGNS = (1, 2, 3)
_PAPER_GRID = {"design": PAPER_DESIGNS, "n": (60, 120, 240), "assets": (50, 100, 200), "factors": (1, 3, 5, 7)}
_ONE_CELL = {"design": (1,), "n": (), "assets": (50,), "factors": (3,)}  # n then follows the design's frequency
_MOST_REPLICATIONS = 2_000_000  # over all cells; the paper has 54,000


@dataclass(frozen=True, kw_only=True)
class SimulationSettings(Options):
    """Every choice that shapes a study's numbers."""

    design: tuple[int | str, ...] = option(
        (), "The paper's 1, 2 or 3, the daily design dynamic, or a plug-in's name. By default 1.", metavar="LIST"
    )
    n: tuple[int, ...] = option(
        (), "Sample sizes. By default 120 months, 260 weeks or 1260 days.", metavar="LIST", low=15, high=100_000
    )
    assets: tuple[int, ...] = option((), "Values of J. By default 50.", metavar="LIST", low=2, high=100_000)
    factors: tuple[int, ...] = option((), "Values of d. By default 3.", metavar="LIST", low=1, high=50)
    reps: int = option(500, "Replications of each cell.", low=1)
    paper: bool = option(False, "The paper's whole grid, for every list not given.")
    seed: int = option(0, "The same seed gives the same results.", low=0)
    device: Literal["cpu", "cuda"] = option("cpu", "Where the networks are trained.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "design", [one for given in self.design for one in _designs_in(given)])
        defaults = _PAPER_GRID if self.paper else _ONE_CELL
        for name, default in defaults.items():
            values = sorted(set(getattr(self, name)), key=lambda value: (isinstance(value, str), value))
            object.__setattr__(self, name, tuple(values) or default)
        most = _MOST_REPLICATIONS // prod(len(getattr(self, name)) or 1 for name in defaults)
        if self.reps > most:
            raise SettingsError(f"--reps must be at most {most:,} on a grid of this size.")


def _designs_in(given: int | str) -> list[int | str]:
    """The paper's are numbers, which spaces may part."""
    words = str(given).split()
    if not all(word.lstrip("-").isdecimal() for word in words):
        return [given]
    if any(int(word) not in PAPER_DESIGNS for word in words):
        raise SettingsError(f"--design must be numbers from 1 to 3, or names, not {given!r}.")
    return [int(word) for word in words]
