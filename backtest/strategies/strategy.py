"""An estimator with its parameters chosen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from backtest.core.digests import digest
from backtest.core.errors import SettingsError
from backtest.core.options import alternatives
from backtest.core.time.spans import Frequency
from backtest.strategies import plugins
from backtest.strategies.parameters import Between, Parameter, spell
from backtest.strategies.registry import AssetFit, Estimator

# Every strategy takes these, in place of the run's, unless its estimator has a parameter of the same name.
COMMON_PARAMETERS = {
    "frequency": Parameter("frequency", Frequency, None),
    "window": Parameter("window", str, None),
    "seed": Parameter("seed", Annotated[int, Between(0, 2**32 - 1)], None),
}


@dataclass(frozen=True)
class Strategy:
    """An estimator under a label. `frequency`, `window` and `seed` are None where they are the run's.

    `members` are the strategies that a combination such as `mix` is made of. `text` is how the user named it,
    without the label, or None if it was given as an object.
    """

    label: str
    estimator: Estimator
    arguments: Mapping[str, Any] = field(default_factory=dict)
    fit: AssetFit | None = None
    frequency: Frequency | None = None
    window: str | None = None
    seed: int | None = None
    members: tuple["Strategy", ...] = ()
    text: str | None = None

    @property
    def is_combination(self) -> bool:
        return self.estimator.gives == "shares"

    @cached_property
    def inputs(self) -> frozenset[str]:
        """What it declares that it reads. Bars come with the daily returns that they describe."""
        declared = frozenset({*self.estimator.needs, *self.estimator.uses})
        return declared | {"daily"} if "bars" in declared else declared

    @property
    def reads_every_frequency(self) -> bool:
        return "daily" in self.inputs

    @property
    def reads_history(self) -> bool:
        return self.reads_every_frequency or self.estimator.history is not None

    @cached_property
    def reads_attributes(self) -> bool:
        return "caps" in self.inputs or not self.estimator.is_built_in

    @property
    def parameters(self) -> dict[str, str]:
        """The value of each of the estimator's parameters, defaults included."""
        chosen = {**(vars(self.fit) if self.fit else {}), **self.arguments}
        return {name: spell(chosen.get(name, one.default)) for name, one in self.estimator.parameters.items()}

    @property
    def settings(self) -> dict[str, str]:
        """`parameters`, and those of frequency, window and seed that are its own."""
        own = {name: getattr(self, name) for name in COMMON_PARAMETERS}
        return self.parameters | {name: spell(value) for name, value in own.items() if value is not None}

    @property
    def files(self) -> list[Path]:
        """Those that its parameters name, by default too, and its members'."""
        given = _paths_among(self.arguments.values())
        defaults = [path for path in self._default_paths() if path.is_file()]
        return [*given, *defaults, *(file for member in self.members for file in member.files)]

    def _default_paths(self) -> list[Path]:
        paths = []
        for name, parameter in self.estimator.parameters.items():
            if name in self.arguments:
                continue
            if isinstance(parameter.default, str) and Path in alternatives(parameter.kind):
                paths.append(Path(parameter.default))
            paths += _paths_among([parameter.default])
        return paths

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the strategy's code or parameters do, or a file or folder that they name."""
        entry = self.estimator
        paths = [*_paths_among(self.arguments.values()), *self._default_paths()]
        members = [(one.label, one.fingerprint, one.frequency, one.window) for one in self.members]
        chosen = self.parameters, self.seed, [_content_of(path) for path in paths], members
        if entry.is_built_in:
            return digest(entry.name, chosen)
        import cloudpickle

        # Pickling by value catches the globals and closures that a function reads.
        try:
            pickled = cloudpickle.dumps((entry.function, self.fit))
        except Exception as error:
            raise SettingsError(f"{self.label} cannot be sent to worker processes: {error}.") from error
        declared = entry.name, entry.summary, entry.gives, entry.ignores_risk
        return digest(declared, chosen, entry.source or plugins.own_source(), pickled)


def _paths_among(values: Iterable[Any]) -> list[Path]:
    parts = [part for value in values for part in (value if isinstance(value, tuple | list) else [value])]
    return [part for part in parts if isinstance(part, Path)]


def _content_of(path: Path) -> object:
    """A file's bytes. A folder may be huge, so only the names, sizes and times of the files directly in it count."""
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file())
        return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return digest(path.read_bytes()) if path.is_file() else None
