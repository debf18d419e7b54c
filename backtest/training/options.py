"""The options of `backtest train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from backtest.core.options import Options, option


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    fine_tune: bool = option(False, "Start from the latest shipped weights that do not pass --until.")
    model: Path | None = option(None, "Fine-tune this file of weights, which must not pass --until.", metavar="FILE")
    steps: int = option(800, "Gradient steps for each frequency's model.", low=1)
    seed: int = option(0, "Seeds the choice of universes.", low=0)
    device: Literal["cpu", "cuda"] = option("cpu", "Where to train.")
