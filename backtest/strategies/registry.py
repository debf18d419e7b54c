"""Names for estimators, with their parameters, needs and citations."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from backtest.core.arrays import Floats
from backtest.core.errors import SettingsError
from backtest.core.time.spans import Frequency, Span
from backtest.strategies.parameters import Parameter, parameters_of
from backtest.strategies.window import Window

PAPER_STRATEGIES = ("ew", "dnn-fm", "sdnn-fm", "poet", "ff3f", "nl-lw", "sf-nl-lw", "rn-fm")
_BUILT_INS = "backtest.strategies.estimators"  # found by name, since each of its modules imports this one

Function = TypeVar("Function", bound=Callable[..., Any])
Gives = Literal["covariance", "precision", "weights", "shares"]


class AssetFit(Protocol):
    """A frozen dataclass that fits each asset on its own, so that one fit serves every portfolio."""

    def fit(self, windows: Sequence[Window], device: str) -> list[Floats]:
        """(n, J) fitted values for each window."""


class DataAtHand(NamedTuple):
    """What a store offers to a run at `frequency`."""

    frequency: Frequency
    has_daily: bool


class Offered(NamedTuple):
    """What a run offers to an estimator: a window of `years` at `frequency`, and returns down to the `finest`."""

    frequency: Frequency
    years: float
    finest: Frequency


# From what is offered and a strategy's arguments, the longest span that it estimates from at each frequency.
# None stands for the window's own dates.
SpansRead = Callable[[Offered, Mapping[str, Any]], dict[Frequency, Span | None]]


def only_the_window(offered: Offered, arguments: Mapping[str, Any]) -> dict[Frequency, Span | None]:
    """The `SpansRead` of an estimator whose `history` serves only to check the window."""
    return {offered.frequency: None}


@dataclass(frozen=True)
class Estimator:
    """A registered function, with what `estimator` or `combination` was told about it."""

    name: str
    function: Callable[..., Any]
    summary: str = ""
    citation: str = ""
    needs: tuple[str, ...] = ()
    uses: tuple[str, ...] = ()
    gives: Gives = "covariance"
    fit: AssetFit | None = None
    ignores_risk: bool = False
    low_rank: bool = False
    history: Span | None = None
    reads: SpansRead | None = None
    source: str | None = None  # digest of a plug-in's files
    source_files: tuple[Path, ...] = ()  # of a plug-in file: itself, and the modules of the user's that it imports
    neighbours: Mapping[str, "Estimator"] = field(default_factory=dict, repr=False)  # in its plug-in file
    members_for: "Callable[[DataAtHand], str] | None" = None  # of a combination that picks its own

    @property
    def parameters(self) -> dict[str, Parameter]:
        if self.gives == "shares":
            return {"memory": Parameter("memory", Span | None, None)}
        return self.fit_parameters | parameters_of(self.function)

    @property
    def fit_parameters(self) -> dict[str, Parameter]:
        declared = parameters_of(type(self.fit)) if self.fit else {}
        return {name: replace(one, default=getattr(self.fit, name)) for name, one in declared.items()}

    @cached_property
    def is_built_in(self) -> bool:
        module = getattr(self.function, "__module__", None) or ""  # a function made by exec may have none
        return module.startswith(f"{_BUILT_INS}.")


@dataclass(frozen=True)
class SklearnFit:
    """Runs any object whose `fit(X)` sets `covariance_`."""

    prototype: Any

    def estimate(self, window: Window) -> Floats:
        from sklearn.base import clone

        model = clone(self.prototype)
        if model.get_params(deep=False).get("random_state", 0) is None:
            model.set_params(random_state=window.seed)
        return model.fit(window.returns.copy()).covariance_


_registry: dict[str, Estimator] = {}
_combinations: dict[str, Estimator] = {}
_collectors: list[dict[str, Estimator]] = []


def estimator(
    name: str,
    *,
    citation: str = "",
    needs: str | Sequence[str] = (),
    uses: str | Sequence[str] = (),
    gives: Gives = "covariance",
    fit: AssetFit | None = None,
    ignores_risk: bool = False,
    low_rank: bool = False,
    history: str | None = None,
    reads: SpansRead | None = None,
) -> Callable[[Function], Function]:
    """Register a function of a `Window` under `name`. Its arguments with defaults become parameters.

    A scikit-learn estimator may stand in for the function.

    Args:
        needs: 'factors', 'daily', 'bars' or 'caps', where it cannot work without them.
        uses: the same, where it reads them if the store has them; 'device', where it computes on `window.device`.
        gives: what it returns: a (J, J) covariance or precision matrix, or (J,) weights.
        fit: per-asset fits to compute first. They arrive as `window.fitted`.
        ignores_risk: it reads no returns, so stale and repeated assets need no screening.
        low_rank: it forms no array larger than its window, which lowers the memory estimate.
        history: the longest span, such as '10y', that it asks of `window.history`.
        reads: what tables say that it read, where that is not all of its `history` at the finest frequency.
    """
    if not isinstance(name, str) or not name.strip() or "," in name or ":" in name:
        raise SettingsError('An estimator needs a name without commas or colons: @estimator("my-name").')
    needs = (needs,) if isinstance(needs, str) else tuple(needs)
    uses = (uses,) if isinstance(uses, str) else tuple(uses)
    if not {*needs, *uses} <= {"factors", "daily", "bars", "caps", "device"}:
        raise SettingsError(f"{name}: needs and uses may name only 'factors', 'daily', 'bars', 'caps' and 'device'.")
    if gives not in ("covariance", "precision", "weights"):
        raise SettingsError(f"{name}: gives must be 'covariance', 'precision' or 'weights'.")

    try:
        reach = Span.parse(history) if history else None
    except ValueError as error:
        raise SettingsError(f"{name}: history must be {error}.") from None

    def register(function: Function) -> Function:
        work = SklearnFit(function).estimate if hasattr(function, "fit") else function
        entry = Estimator(
            name,
            work,
            _summary(function),
            citation=citation,
            needs=needs,
            uses=uses,
            gives=gives,
            fit=fit,
            ignores_risk=ignores_risk,
            low_rank=low_rank,
            history=reach,
            reads=reads,
        )
        if not entry.is_built_in and name in built_in() | combinations():
            raise SettingsError(f"'{name}' is a built-in strategy. Give your estimator another name.")
        home = _collectors[-1] if _collectors and not entry.is_built_in else _registry
        home[name] = entry
        return function

    return register


def combination(
    name: str, *, citation: str, members_for: Callable[[DataAtHand], str] | None = None
) -> Callable[[Function], Function]:
    """Register a function from M members' (periods, M) past returns and the periods a year to their (M,) shares.

    Users name the members, as in `name(a,b)`, unless `members_for` does.
    """

    def register(function: Function) -> Function:
        summary = _summary(function)
        _combinations[name] = Estimator(name, function, summary, citation, gives="shares", members_for=members_for)
        return function

    return register


def _summary(function: object) -> str:
    """The first paragraph of its docstring."""
    return " ".join((inspect.getdoc(function) or "").partition("\n\n")[0].split())


@cache
def built_in() -> dict[str, Estimator]:
    """The paper's strategies first, then the rest by name."""
    for module in pkgutil.walk_packages(import_module(_BUILT_INS).__path__, f"{_BUILT_INS}."):
        import_module(module.name)
    names = [*PAPER_STRATEGIES, *sorted(name for name, entry in _registry.items() if entry.is_built_in)]
    return {name: _registry[name] for name in names}


def combinations() -> dict[str, Estimator]:
    """The strategies that combine others by their past results. No single window is enough for them."""
    built_in()
    return _combinations


def registered() -> dict[str, Estimator]:
    """Built-in estimators, and those that this program registered itself."""
    return built_in() | _registry


@contextmanager
def collecting() -> Iterator[dict[str, Estimator]]:
    """Catch registrations, so that a plug-in lasts only as long as the job that asked for it."""
    _collectors.append({})
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()
