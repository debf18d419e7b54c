"""Files of trained weights, and which of them a date may use. A file holds plain arrays, never pickles."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError
from backtest.core.time.months import day_name, parse_day
from backtest.core.time.spans import PERIODS_A_YEAR, Frequency
from backtest.strategies.learned.designs import DESIGNS_BY_FORMAT, ModelDesign

SHIPPED = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Weights:
    """What a file holds.

    Attributes:
        cut_off: a day number. Training read only returns dated before it, so a portfolio may be formed on it.
        arrays: a model's parameters, by the frequency of the returns that it reads.
        format: says which designs the parameters belong to.
    """

    name: str
    cut_off: int
    arrays: Mapping[Frequency, Mapping[str, Floats]]
    format: int

    @property
    def designs(self) -> Mapping[Frequency, ModelDesign]:
        return DESIGNS_BY_FORMAT[self.format]

    def save(self, path: Path) -> None:
        named = {f"{frequency}.{name}": one for frequency, group in self.arrays.items() for name, one in group.items()}
        with path.open("wb") as file:
            np.savez(file, format=self.format, cut_off=day_name(self.cut_off), **named)  # type: ignore[arg-type]


def load(path: Path) -> Weights:
    """A file that this release or an earlier one wrote."""
    try:
        return _parsed(path.name, path.read_bytes())
    except OSError as error:
        raise SettingsError(f"Cannot read the model {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile, SettingsError) as error:
        raise SettingsError(
            f"{path} is not a model that this release can read. Make one with `backtest train`."
        ) from error


@lru_cache(maxsize=16)
def _parsed(name: str, content: bytes) -> Weights:
    with np.load(BytesIO(content), allow_pickle=False) as file:
        number = int(file["format"])
        if number not in DESIGNS_BY_FORMAT:
            raise ValueError("another format")
        arrays = {
            frequency: {key.partition(".")[2]: file[key] for key in file if key.startswith(f"{frequency}.")}
            for frequency in PERIODS_A_YEAR
        }
        trained = {frequency: group for frequency, group in arrays.items() if group}
        return Weights(name, parse_day(file["cut_off"]), trained, number)


def shipped_name(cut_off: int) -> str:
    return f"markets-{day_name(cut_off)}.npz"


def latest_shipped(day: int) -> Weights | None:
    """The newest whose data ended before `day`. Names carry the cut-offs, so no later file is even opened."""
    allowed = [path for path in SHIPPED.glob("markets-*.npz") if path.name <= shipped_name(day)]
    return load(max(allowed)) if allowed else None
