"""Designs by name: those that we ship, and those that users register."""

import inspect
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from backtest.core.arrays import Floats
from backtest.core.digests import digest
from backtest.core.errors import SettingsError, in_short, unknown
from backtest.core.options import takes
from backtest.core.time.spans import MONTH, Frequency, Span
from backtest.simulation.draws import Cell, Draw, estimators_seed, numbered_factors
from backtest.simulation.dynamic import dynamic
from backtest.simulation.paper import paper_draw
from backtest.strategies.expressions import split_at_colons
from backtest.strategies.parameters import parameters_of
from backtest.strategies.plugins import describe, own_source

Function = TypeVar("Function", bound=Callable[..., Any])

_FROM_THE_GRID = ("rng", "n", "assets", "factors")
_SIGNATURE = "def my_design(rng, n, assets)"
_RETURNS = "(returns, covariance) or (returns, covariance, factors)"
_ASYMMETRY = 1e-8  # as a share of the largest entry; more is not rounding


@dataclass(frozen=True)
class Design:
    """A function that draws a sample and gives its true covariance, with any parameters chosen."""

    name: str
    function: Callable[..., Any]
    frequency: Frequency = "monthly"
    holding: Span = MONTH
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def takes_factors(self) -> bool:
        return "factors" in inspect.signature(self.function).parameters

    @property
    def files(self) -> list[Path]:
        """Those that its parameters name."""
        return [value for value in self.arguments.values() if isinstance(value, Path)]

    @cached_property
    def fingerprint(self) -> str:
        """Changes with its code, the values that its code reads, its parameters and their files."""
        import cloudpickle

        try:
            pickled = cloudpickle.dumps(self.function)
        except Exception as error:
            raise SettingsError(f"The design {self.name} cannot be sent to worker processes: {error}.") from error
        contents = [file.read_bytes() for file in self.files if file.is_file()]
        return digest(pickled, own_source(), self.frequency, self.holding, self.arguments, *contents)

    def draw(self, cell: Cell, replication: int, seed: int) -> Draw:
        """Its parameters do not enter the seed, so that two values of one are compared on the same shocks."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode()), *map(int, cell[1:]), replication])
        for_estimators = estimators_seed(rng)
        sizes = {"n": cell.n, "assets": cell.assets} | ({"factors": cell.factors} if self.takes_factors else {})
        where = f"In {cell}, replication {replication}, the design"
        try:
            output = self.function(rng=rng, **sizes, **self.arguments)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise SettingsError(f"{where} raised {describe(error)}") from error
        try:
            sample = _checked(output, cell, for_estimators)
        except (TypeError, ValueError) as error:
            raise SettingsError(f"{where} gave what cannot be used: {error}.") from None
        return replace(sample, frequency=self.frequency, holding=self.holding)


_SHIPPED = {"dynamic": Design("dynamic", dynamic, "daily")}
_registries: list[dict[str, Design]] = [{}]  # the first lasts; later ones hold the designs of one job's plug-ins


@takes()
def design(name: str, *, frequency: Frequency = "monthly", holding: Span = MONTH) -> Callable[[Function], Function]:
    """Register a function as a design for `simulate`.

    It takes `rng`, `n`, `assets` and, if it wants the grid's d, `factors`. Other arguments with defaults become
    parameters. It returns (n, J) returns and their true (J, J) covariance, and may add (n, d) observed factors.

    Args:
        frequency: of the rows.
        holding: the time after the sample, such as '1m'. The true covariance is that of one period, on average over it.
    """
    if not re.fullmatch(r"[^\W\d][\w-]*", name) or name in _SHIPPED:
        raise SettingsError(f"A design cannot be named '{name}'. Use a new name of letters, digits and hyphens.")

    def register(function: Function) -> Function:
        entry = Design(name, function, frequency.lower(), Span.parse(holding))  # type: ignore[arg-type]
        passed = [one for one in _FROM_THE_GRID if one != "factors" or entry.takes_factors]
        try:
            inspect.signature(function).bind(**dict.fromkeys(passed))
        except TypeError as error:
            raise SettingsError(f"The design {name} must begin as in `{_SIGNATURE}`: {error}.") from None
        _registries[-1][name] = entry
        return function

    return register


@contextmanager
def collecting() -> Iterator[dict[str, Design]]:
    """Catch registrations, so that a plug-in's designs last only as long as the job that asked for them."""
    _registries.append({})
    try:
        yield _registries[-1]
    finally:
        _registries.pop()


def choose_design(text: str, extra: Mapping[str, Design]) -> Design:
    """From 'name' or 'name:key=value'. `extra` holds the plug-ins' designs."""
    known = _SHIPPED | _registries[0] | dict(extra)
    name, *assignments = (part.strip() for part in split_at_colons(text))
    if name not in known:
        raise unknown("design", name, ["1", "2", "3", *known])
    parameters = {key: one for key, one in parameters_of(known[name].function).items() if key not in _FROM_THE_GRID}
    arguments = {}
    for assignment in assignments:
        key, _, value = (part.strip() for part in assignment.partition("="))
        if key not in parameters:
            raise unknown(f"{name} parameter", key, parameters)
        arguments[key] = parameters[key].parse(value, name)
    return replace(known[name], arguments=arguments)


def draw(cell: Cell, replication: int, seed: int, designs: Mapping[str, Design] | None = None) -> Draw:
    """The same numbers for the same cell, replication and seed. `designs` has the named ones, as cells name them."""
    if isinstance(cell.design, int):
        return paper_draw(cell, replication, seed)
    return (designs or _SHIPPED)[cell.design].draw(cell, replication, seed)


def _checked(output: Any, cell: Cell, seed: int) -> Draw:
    if not isinstance(output, tuple | list) or len(output) not in (2, 3):
        raise ValueError(f"it must return {_RETURNS}, not {in_short(output)}")
    returns = _finite_table(output[0], "returns", cell.n, cell.assets)
    covariance = _finite_table(output[1], "covariance", cell.assets, cell.assets)
    if np.abs(covariance - covariance.T).max() > _ASYMMETRY * np.abs(covariance).max():
        raise ValueError("the covariance is not symmetric")
    if np.linalg.matrix_rank(covariance, hermitian=True) < cell.assets or np.linalg.eigvalsh(covariance)[0] <= 0:
        raise ValueError("the covariance is not positive definite")
    sample = Draw(returns=returns, covariance=covariance, seed=seed)
    if len(output) == 2 or output[2] is None:
        return sample
    factors = np.array(output[2], float)
    factors = factors[:, None] if factors.ndim == 1 else factors
    factors = _finite_table(factors, "factors", cell.n, factors.shape[-1] if factors.ndim else 1)
    names = getattr(output[2], "columns", numbered_factors(factors.shape[1]))
    return replace(sample, factors=factors, factor_names=tuple(map(str, names)))


def _finite_table(values: Any, name: str, rows: int, columns: int) -> Floats:
    table = np.array(values, float)
    if table.shape != (rows, columns):
        raise ValueError(f"the {name} must have shape {(rows, columns)}, not {table.shape}")
    if not np.isfinite(table).all():
        raise ValueError(f"there are NaN or infinite values in the {name}")
    return table
